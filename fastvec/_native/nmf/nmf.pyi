from collections.abc import Sequence
from typing import final

import numpy as np

METHODS: dict[str, int]

@final
class FactorUpdate:
    def __new__(
        cls,
        method: str,
        summary: np.ndarray,
        l1: float,
        l2: float,
        n_sweeps: int,
        tolerance: float,
        momentum: float,
        order: Sequence[int] | None = None,
    ) -> FactorUpdate: ...
    @property
    def is_kl(self) -> bool: ...

def summarize_factor(factor: np.ndarray, for_kl: bool) -> np.ndarray: ...
def update_rows(
    update: FactorUpdate, extrapolated: np.ndarray, current: np.ndarray, products: np.ndarray
) -> float: ...
def dense_pass(
    update: FactorUpdate,
    extrapolated: np.ndarray,
    current: np.ndarray,
    data: np.ndarray,
    other: np.ndarray,
    other_products: np.ndarray | None,
) -> float: ...
def sparse_kl_products(
    row_starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    other: np.ndarray,
    products: np.ndarray,
) -> float: ...
