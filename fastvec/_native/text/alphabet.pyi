from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import final

import numpy as np
from numpy.typing import NDArray

class Kind(IntEnum):
    SPACE = 0
    LETTER = 1
    MARK = 2
    JOINER = 3
    MID_LETTER = 4
    HEBREW_QUOTE = 5

@final
class Alphabet:
    @property
    def kinds(self) -> NDArray[np.uint8]: ...
    @property
    def classify(self) -> Callable[[str], Kind]: ...
    def __new__(cls, classify: Callable[[str], Kind]) -> Alphabet: ...
    def split(self, text: NDArray[np.uint8], breaks: bytes) -> NDArray[np.int64]: ...
    def tokens(self, line: str) -> list[str]: ...
    def keys_with_other_characters(
        self, text: NDArray[np.uint8], offsets: NDArray[np.int64]
    ) -> NDArray[np.int64]: ...
    def respell(self, tokens: Iterable[object], spell: Callable[[str], str]) -> list[str]: ...
    def keep_letters(self, text: str) -> str: ...

def fold_width(text: str) -> str: ...
