import numpy as np
from numpy.typing import NDArray

from fastvec.linalg.sparse import SparseRows

def transpose(
    graph: SparseRows,
    start: int,
    stop: int,
    ends: NDArray[np.int64],
    columns: NDArray[np.int32] | None = None,
    weights: NDArray[np.float32] | None = None,
) -> None: ...
def union(
    graph: SparseRows,
    transposed: SparseRows,
    mix_ratio: float,
    min_weight: float,
    start: int,
    stop: int,
    ends: NDArray[np.int64],
    columns: NDArray[np.int32] | None = None,
    weights: NDArray[np.float32] | None = None,
) -> None: ...
