from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fastvec._native.alphabet import Alphabet

class Tokens:
    has_strings: bool
    has_integers: bool
    def __len__(self) -> int: ...
    def add_line(self, line: Iterable[str | int]) -> None: ...

class Encoder:
    def __len__(self) -> int: ...
    def encode_tokens(self, tokens: Tokens) -> NDArray[np.int32]: ...
    def encode_spans(
        self, text: NDArray[np.uint8], spans: NDArray[np.int64]
    ) -> NDArray[np.int32]: ...
    def find_spans(
        self, text: NDArray[np.uint8], spans: NDArray[np.int64]
    ) -> NDArray[np.int32]: ...
    def encode_text(self, text: bytes, alphabet: Alphabet, breaks: bytes) -> NDArray[np.int32]: ...
    def add(
        self, text: NDArray[np.uint8], offsets: NDArray[np.int64], counts: NDArray[np.int64]
    ) -> NDArray[np.int32]: ...
    def vocabulary(self) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]: ...

def renumber(
    tokens: NDArray[np.int32],
    start: int,
    stop: int,
    n_kept: int,
    new_ids: NDArray[np.int32],
    keep_empty_lines: bool,
) -> int: ...
