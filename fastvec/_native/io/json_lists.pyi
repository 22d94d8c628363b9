import numpy as np
from numpy.typing import NDArray

def cut_lists(
    data: bytes, holder: bytes, names: list[bytes]
) -> tuple[
    bytes, dict[bytes, tuple[int, NDArray[np.uint8], NDArray[np.int64], NDArray[np.float64]]]
]: ...
