from typing import Protocol, final, type_check_only

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

BATCH_EXAMPLES: int

@type_check_only
class ExampleSource(Protocol):
    @property
    def capsule(self) -> object: ...
    def open(self, tokens: NDArray[np.int32], segments: NDArray[np.int64]) -> None: ...

@type_check_only
class _HotRows(Protocol):
    @property
    def level_stops(self) -> NDArray[np.int64]: ...
    @property
    def curvatures(self) -> NDArray[np.float32]: ...

@disjoint_base
class Worker:
    def __init__(self, source: ExampleSource, dim: int) -> None: ...
    def train(
        self,
        tokens: NDArray[np.int32],
        segments: NDArray[np.int64],
        learning_rates: NDArray[np.float32],
        seed: int,
    ) -> tuple[float, int]: ...
    def open(self, tokens: NDArray[np.int32], segments: NDArray[np.int64]) -> None: ...
    def flush(self) -> None: ...

@disjoint_base
class HogwildWorker(Worker):
    def __init__(
        self,
        source: ExampleSource,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        dim: int,
        hot_inputs: _HotRows | None = None,
        hot_outputs: _HotRows | None = None,
        is_frozen: NDArray[np.uint8] | None = None,
        is_replica: bool = False,
    ) -> None: ...
    @property
    def replica(self) -> object: ...

@final
class LogisticWorker(HogwildWorker):
    def __init__(
        self,
        source: ExampleSource,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        alias_table: NDArray[np.uint32] | None = None,
        negatives: int = 0,
        paths: tuple[NDArray[np.int64], NDArray[np.uint32]] | None = None,
        **options: object,
    ) -> None: ...
