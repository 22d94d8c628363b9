from collections.abc import Sequence

import numpy as np

class Update:
    def __init__(
        self,
        method: str,
        summary: np.ndarray,
        l1: float,
        l2: float,
        n_sweeps: int,
        tolerance: float,
        momentum: float,
        order: Sequence[int] | None = None,
    ) -> None: ...
    @property
    def divergence(self) -> bool: ...

def summarize(factor: np.ndarray, divergence: bool) -> np.ndarray: ...
def update_rows(
    update: Update, rows: np.ndarray, solved: np.ndarray, products: np.ndarray
) -> float: ...
def dense_pass(
    update: Update,
    rows: np.ndarray,
    solved: np.ndarray,
    data: np.ndarray,
    other: np.ndarray,
    sums: np.ndarray | None,
) -> float: ...
def ratio_products(
    row_starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    other: np.ndarray,
    products: np.ndarray,
) -> float: ...
