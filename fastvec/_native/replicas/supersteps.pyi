from collections.abc import Iterable
from typing import final

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd.logistic import Worker

@final
class Supersteps:
    def __init__(self, workers: Iterable[Worker]) -> None: ...
    def start(
        self,
        tokens: NDArray[np.int32],
        segments: NDArray[np.int64],
        learning_rates: NDArray[np.float32],
        task_starts: NDArray[np.int64],
        seed: int,
    ) -> None: ...
    @property
    def totals(self) -> NDArray[np.float64]: ...
    def run(self, n_supersteps: int) -> bool: ...
