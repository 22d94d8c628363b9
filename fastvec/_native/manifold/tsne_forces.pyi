from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Points: TypeAlias = NDArray[np.float32]

PADDING: int

@disjoint_base
class Task:
    def capsule(self) -> object: ...

@disjoint_base
class TargetTask(Task): ...

@disjoint_base
class PairTask(TargetTask):
    def __init__(
        self,
        targets: _Points,
        n_targets: int,
        sources: _Points,
        n_sources: int,
        forces: _Points,
        sums: _Points,
    ) -> None: ...

@final
class Attraction(TargetTask):
    def __init__(
        self,
        row_starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        affinities: NDArray[np.float32],
        targets: _Points,
        sources: _Points,
        forces: _Points,
        *,
        student_t: bool,
        with_loss: bool,
    ) -> None: ...
    @property
    def losses(self) -> NDArray[np.float64]: ...

@final
class Repulsion(PairTask): ...

@final
class GaussianLogSums(PairTask): ...

@final
class GaussianRepulsion(PairTask): ...

@final
class GradientStep(TargetTask):
    attraction_rate: float
    repulsion_rate: float
    def __init__(
        self,
        points: _Points,
        *,
        velocities: _Points,
        gains: _Points,
        attraction: _Points,
        repulsion: _Points,
        scales: _Points,
        momentum: float,
        max_step: float,
    ) -> None: ...

def repel_near(
    points: _Points,
    runs: NDArray[np.int64],
    cells: NDArray[np.int64],
    radius: float,
    forces: _Points,
    kernel_sums: _Points,
    start: int,
    stop: int,
) -> None: ...
