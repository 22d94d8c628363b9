from typing import final

import numpy as np
from numpy.typing import NDArray

def salted_hashes(
    salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> NDArray[np.int64]: ...

@final
class HashIndex:
    def __init__(self, salt: bytes, hashes: NDArray[np.int64]) -> None: ...
    def __contains__(self, key: object, /) -> bool: ...
    def find_hashes(self, hashes: NDArray[np.int64]) -> NDArray[np.int64]: ...
    def find_substrings(
        self, text: bytes, lengths: NDArray[np.int64], wanted: NDArray[np.uint8]
    ) -> dict[int, str]: ...
