from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.alphabet import Alphabet

@final
class InputLayer:
    def __new__(cls, features: Any, rows: Any, other_labels: Any) -> InputLayer: ...

@final
class Spelling:
    def __new__(
        cls,
        alphabet: Alphabet | None = None,
        spell: Callable[[str], str] | None = None,
        map_character: Callable[..., tuple[int, bool] | None] | None = None,
    ) -> Spelling: ...

@final
class OutputLayer:
    def __new__(
        cls,
        weights: NDArray[np.float32],
        loss: int,
        rounds_like_fasttext: bool,
        children: NDArray[np.int32] | None,
    ) -> OutputLayer: ...

@final
class Predictor:
    def __new__(
        cls,
        inputs: InputLayer,
        outputs: OutputLayer | None,
        spelling: Spelling,
        run_jobs: Callable[[Callable[[Any], None], list[Any], int | None], None],
    ) -> Predictor: ...
    def means(self, texts: Iterable[Any], n_threads: int | None) -> NDArray[np.float32]: ...
    def probabilities(self, texts: Iterable[Any], n_threads: int | None) -> NDArray[np.float32]: ...
    def top_k(
        self, texts: Iterable[Any], k: int, threshold: float, n_threads: int | None
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...

@final
class SubwordSums: ...

@final
class WordCache: ...

@final
class Worker: ...

@final
class Job:
    def __call__(self, run: tuple[int, int]) -> None: ...

def are_strings(items: list[Any]) -> bool: ...
