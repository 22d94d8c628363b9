import numpy as np
from numpy.typing import NDArray

CONTRASTS: list[str]

def apply_cosine(block: np.ndarray, offsets: np.ndarray, scale: float) -> None: ...
def apply_rbf(
    block: np.ndarray, left_squares: np.ndarray, right_squares: np.ndarray, gamma: float
) -> None: ...
def apply_contrast(
    block: np.ndarray, derivative_sums: NDArray[np.float64], name: str, alpha: float
) -> None: ...
