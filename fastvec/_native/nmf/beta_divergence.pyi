import numpy as np
from numpy.typing import NDArray

def add_dense_terms(
    beta: float, data: np.ndarray, w: np.ndarray, h: np.ndarray, for_h: bool, terms: np.ndarray
) -> float: ...
def add_sparse_terms(
    beta: float,
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: np.ndarray,
    w: np.ndarray,
    h: np.ndarray,
    terms: np.ndarray,
) -> float: ...
def multiplicative_update(
    extrapolated: np.ndarray,
    current: np.ndarray,
    terms: np.ndarray,
    l1: float,
    l2: float,
    exponent: float,
    min_share: float,
    momentum: float,
) -> None: ...
