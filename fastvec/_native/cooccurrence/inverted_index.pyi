import numpy as np
from numpy.typing import NDArray

def keep_words(tokens: NDArray[np.int32], n_words: int) -> NDArray[np.int32]: ...
def first_words(tokens: NDArray[np.int32], n_words: int, length: int) -> NDArray[np.int32]: ...
def count_words(words: NDArray[np.int32], counts: NDArray[np.int32]) -> None: ...
def list_positions(
    words: NDArray[np.int32],
    start: int,
    stop: int,
    first_word: int,
    cursors: NDArray[np.int32],
    positions: NDArray[np.int32],
) -> None: ...
