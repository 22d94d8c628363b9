"""The vocabulary of a model that gives every token a probability."""

from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.nn.weights import Weights

END, UNKNOWN = "</s>", "<unk>"


def with_marks(keys: Keys, n_words: int) -> Keys:
    """Return the first keys, then the marks that they lack: for integers, unused negative ones."""
    words = keys[:n_words]
    if keys.integer:
        return Keys.of([*words, *islice((n for n in count(-1, -1) if n not in keys), 2)])
    return Keys.of([*dict.fromkeys([*words, END, UNKNOWN])])


def marks(vocabulary: Keys) -> tuple[int, int]:
    """Return the rows of the end of a line, and of an unknown word."""
    if vocabulary.integer:
        return len(vocabulary) - 2, len(vocabulary) - 1
    if END not in vocabulary or UNKNOWN not in vocabulary:
        raise ValueError(f"the vocabulary is damaged: it lacks {END} or {UNKNOWN}")
    return vocabulary.row(END), vocabulary.row(UNKNOWN)


def token_rows(vocabulary: Keys, text: Any) -> NDArray[np.int32]:
    """Turn a `Corpus` or `EncodedText` into vocabulary rows, with the end mark after a line."""
    if len(text.keys) and text.keys.integer != vocabulary.integer:
        kind = "integers" if vocabulary.integer else "strings"
        raise TypeError(f"this model's tokens are {kind}; got {text.keys[0]!r}")
    end, unknown = marks(vocabulary)
    rows = vocabulary.find(text.keys)
    table = np.append(np.where(rows < 0, unknown, rows), end).astype(np.int32)
    tokens = np.empty(len(text.ids), np.int32)
    for block in row_blocks(len(tokens), 1):
        if not -1 <= text.ids[block].min() <= text.ids[block].max() < len(rows):
            raise ValueError("the corpus is damaged: it has an id without a key")
        tokens[block] = table[text.ids[block]]
    return tokens


def unigram_loss(counts: np.ndarray) -> float:
    """Return the mean of -log P under a model that knows only how often each token occurs."""
    return float(entr(counts / counts.sum()).sum())


def word_scores(weights: Weights, name: str, states: np.ndarray) -> NDArray[np.float32]:
    """Return the scores that the softmax layer `name` gives each word, for each row of states."""
    scores = states @ weights[name].T
    scores += weights[f"{name}_bias"].T
    return scores
