from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]

def spread(points: _Floats, n: int, grid: _Floats, origin: _Floats, spacing: float) -> None: ...
def sample(
    points: _Floats,
    start: int,
    stop: int,
    grid: _Floats,
    origin: _Floats,
    spacing: float,
    scale: float,
    ripple: float,
    values: _Floats,
    gradients: _Floats,
) -> None: ...
