import numpy as np
from numpy.typing import NDArray

def calibrate(squares: NDArray[np.float32], perplexity: float) -> None: ...
