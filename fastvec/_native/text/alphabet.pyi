from collections.abc import Callable, Iterable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Kind(IntEnum):
    SPACE = 0
    LETTER = 1
    MARK = 2
    JOINER = 3

class Alphabet:
    kinds: NDArray[np.uint8]
    classify: Callable[[str], Kind]
    def __init__(self, classify: Callable[[str], Kind]) -> None: ...
    def split(self, text: NDArray[np.uint8], breaks: bytes) -> NDArray[np.int64]: ...
    def tokens(self, line: str) -> list[str]: ...
    def keys_with_other_characters(
        self, text: NDArray[np.uint8], offsets: NDArray[np.int64]
    ) -> NDArray[np.int64]: ...
    def respell(self, tokens: Iterable[object], spell: Callable[[str], str]) -> list[str]: ...
    def keep_letters(self, text: str) -> str: ...

def fold_width(text: str) -> str: ...
