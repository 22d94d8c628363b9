from collections.abc import Iterable
from enum import IntEnum
from typing import Any, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

class PieceRule(IntEnum):
    WHOLE_WORD = 0
    BERT = 1
    GPT2 = 2

@final
class IdTable: ...

@disjoint_base
class Model:
    def tokenize(self, piece: str) -> list[int] | None: ...

@final
class WordPiece(Model):
    def __init__(
        self,
        text: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        unknown: int,
        prefix: bytes,
        max_characters: int,
    ) -> None: ...

@final
class Unigram(Model):
    def __init__(
        self,
        text: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        unknown: int,
        scores: NDArray[np.float64],
    ) -> None: ...

@final
class BytePairs(Model):
    def __init__(
        self,
        text: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        unknown: int,
        merges: NDArray[np.int32],
        byte_ids: NDArray[np.int32],
        prefers_whole: bool,
    ) -> None: ...

@final
class PlainWords:
    def __new__(
        cls,
        model: Model,
        normalized: NDArray[np.uint8],
        is_reserved: NDArray[np.uint8],
        rule: PieceRule,
        marker: bytes,
        marks_all: bool,
    ) -> Self: ...

@final
class WordCache:
    def __new__(
        cls,
        plain_words: PlainWords | None,
        separators: bytes,
        word_starts: bytes,
        keeps_space: bool,
        max_words: int,
        max_bytes: int,
    ) -> Self: ...
    def __len__(self) -> int: ...

def plan_jobs(texts: Iterable[object], max_characters: int) -> list[slice] | None: ...

@disjoint_base
class Encoder:
    def __init__(self, by_words: bool, max_caches: int) -> None: ...
    @property
    def idle_caches(self) -> list[WordCache]: ...
    def encode(
        self, texts: list[str], row_of_id: NDArray[np.int32], max_characters: int, max_tokens: int
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...

@final
class TextPooler:
    def __new__(
        cls,
        encoder: Encoder,
        matrix: Any,
        row_of_id: NDArray[np.int32],
        max_characters: int,
        max_tokens: int,
        unit_length: bool,
    ) -> Self: ...
    def mean(self, text: str) -> NDArray[np.float32]: ...
    def means(self, texts: list[str], means: NDArray[np.float32]) -> None: ...
