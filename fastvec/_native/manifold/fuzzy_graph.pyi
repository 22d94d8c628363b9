import numpy as np
from numpy.typing import NDArray

def calibrate_memberships(
    distances: NDArray[np.float32], total: float, local_connectivity: float
) -> None: ...
def find_reverse_weights(
    neighbors: NDArray[np.int32],
    weights: NDArray[np.float32],
    reverse: NDArray[np.float32],
    start: int,
    stop: int,
) -> None: ...
def fuzzy_union(
    neighbors: NDArray[np.int32],
    weights: NDArray[np.float32],
    reverse: NDArray[np.float32],
    mix_ratio: float,
    ends: NDArray[np.int64],
    columns: NDArray[np.int32] | None,
    values: NDArray[np.float32] | None,
    start: int,
    stop: int,
) -> None: ...
def grow_aggregates(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    labels: NDArray[np.int32],
    grown: NDArray[np.int32],
    start: int,
    stop: int,
) -> int: ...
def sum_between_aggregates(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    labels: NDArray[np.int32],
    n_labels: int,
    start: int,
    stop: int,
) -> NDArray[np.float64]: ...
