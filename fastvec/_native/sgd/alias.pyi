import numpy as np
from numpy.typing import NDArray

def alias_table(probabilities: NDArray[np.float64]) -> NDArray[np.uint32]: ...
