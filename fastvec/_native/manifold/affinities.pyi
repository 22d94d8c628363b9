import numpy as np
from numpy.typing import NDArray

def calibrate_perplexity(distances: NDArray[np.float32], perplexity: float) -> None: ...
