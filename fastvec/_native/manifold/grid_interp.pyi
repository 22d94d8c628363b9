from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]

def spread(
    points: _Floats, n_points: int, nodes: _Floats, origin: _Floats, spacing: float
) -> None: ...
def interpolate(
    points: _Floats,
    start: int,
    stop: int,
    nodes: _Floats,
    origin: _Floats,
    spacing: float,
    gradient_scale: float,
    self_force: float,
    values: _Floats,
    gradients: _Floats,
) -> None: ...
