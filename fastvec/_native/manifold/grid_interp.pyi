from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Floats: TypeAlias = NDArray[np.float32]

@disjoint_base
class Task:
    def capsule(self) -> object: ...

@disjoint_base
class GridTask(Task):
    def __init__(
        self, points: _Floats, n_points: int, nodes: _Floats, origin: _Floats, spacing: float
    ) -> None: ...

@final
class Spreading(GridTask):
    def __init__(
        self,
        points: _Floats,
        n_points: int,
        nodes: _Floats,
        origin: _Floats,
        spacing: float,
        n_bands: int = 1,
    ) -> None: ...

@final
class Interpolation(GridTask):
    def __init__(
        self,
        points: _Floats,
        n_points: int,
        nodes: _Floats,
        origin: _Floats,
        spacing: float,
        *,
        offset: float,
        gradient_scale: float,
        self_force: float,
        values: _Floats,
        gradients: _Floats,
    ) -> None: ...
