from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Floats: TypeAlias = NDArray[np.float32]

PADDING: int

@disjoint_base
class Task:
    def capsule(self) -> object: ...

@final
class Hartley:
    def __init__(self, n: int, n_threads: int) -> None: ...

@final
class ColumnPass(Task):
    def __init__(self, hartley: Hartley, planes: _Floats, n_read: int, n_written: int) -> None: ...

@final
class RowPass(Task):
    def __init__(self, hartley: Hartley, rows: _Floats, length: int, spectra: _Floats) -> None: ...
