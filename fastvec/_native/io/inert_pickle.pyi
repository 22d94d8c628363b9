from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Kind(IntEnum):
    NONE = 0
    INTEGER = 1
    FLOAT = 2
    TEXT = 3
    BYTES = 4
    LIST = 5
    DICT = 6
    NAME = 7
    RECORD = 8
    OTHER = 9

def parse(
    data: NDArray[np.uint8], max_opcodes: int
) -> tuple[int, NDArray[np.uint8], NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]: ...
