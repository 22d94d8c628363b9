from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Floats: TypeAlias = NDArray[np.float32]

@disjoint_base
class Task:
    def capsule(self) -> object: ...

@disjoint_base
class RowTask(Task):
    def __init__(
        self,
        row_starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        weights: NDArray[np.float32],
    ) -> None: ...

@final
class AggregateGrowth(RowTask):
    def __init__(
        self,
        row_starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        weights: NDArray[np.float32],
        labels: NDArray[np.int32],
        grown: NDArray[np.int32],
    ) -> None: ...

@final
class WalkStep(RowTask):
    def __init__(
        self,
        row_starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        weights: NDArray[np.float32],
        positions: _Floats,
        means: _Floats,
    ) -> None: ...

def calibrate_memberships(
    distances: NDArray[np.float32], total: float, local_connectivity: float
) -> None: ...
def weaken_between_labels(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    labels: NDArray[np.int32],
    unlabeled_factor: float,
    between_factor: float,
    result: _Floats,
    start: int,
    stop: int,
) -> None: ...
def sum_between_aggregates(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    labels: NDArray[np.int32],
    n_labels: int,
    start: int,
    stop: int,
) -> NDArray[np.float64]: ...
