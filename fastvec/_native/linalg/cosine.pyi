import numpy as np
from numpy.typing import NDArray

def cosine(a: NDArray[np.float32], b: NDArray[np.float32]) -> float: ...
def scale_to_unit(rows: NDArray[np.float32], units: NDArray[np.float32]) -> None: ...
def remove_subspace(
    matrix: NDArray[np.float32],
    rows: NDArray[np.int64],
    basis: NDArray[np.float64],
    negligible: float,
) -> None: ...
