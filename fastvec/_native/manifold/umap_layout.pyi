from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

BLOCK: int
GROUP: int
JOB_BLOCKS: int

def sample_neighbors(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    samples: NDArray[np.int32],
    degrees: NDArray[np.float32],
    start: int,
    stop: int,
) -> None: ...

@disjoint_base
class Task:
    def capsule(self) -> object: ...

@final
class Descent(Task):
    def __init__(
        self,
        positions: NDArray[np.float32],
        fixed: NDArray[np.float32] | None,
        n_sources: int,
        samples: NDArray[np.int32],
        degrees: NDArray[np.float32],
        step_sizes: NDArray[np.float32],
        *,
        a: float,
        b: float,
        repulsion: float,
        n_negative_groups: int,
        seed: int,
        n_threads: int,
    ) -> None: ...
    def start_epoch(self, number: int) -> None: ...
