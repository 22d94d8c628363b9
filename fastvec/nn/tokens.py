"""The vocabulary of a language model, which has special tokens for line ends and unknown words."""

from __future__ import annotations

from itertools import count, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.nn.parameters import NetworkParameters

if TYPE_CHECKING:
    from fastvec.text.corpus.corpus import Corpus
    from fastvec.text.encoded_text import EncodedText

END_TOKEN = "</s>"
UNKNOWN_TOKEN = "<unk>"


class SpecialIds(NamedTuple):
    """The rows of a vocabulary that stand for the end of a line, and for an unknown word."""

    end: int
    unknown: int


def with_special_tokens(keys: Keys, n_words: int) -> Keys:
    """Return the first `n_words` keys, followed by whichever special tokens they lack.

    Among integer keys, the special tokens are the first two negative numbers that are not in use.
    """
    words = keys[:n_words]
    if keys.integer:
        unused_negatives = (number for number in count(-1, -1) if number not in keys)
        return Keys.of([*words, *islice(unused_negatives, 2)])
    return Keys.of([*dict.fromkeys([*words, END_TOKEN, UNKNOWN_TOKEN])])


def special_ids(vocabulary: Keys) -> SpecialIds:
    """Find the special tokens in a vocabulary that `with_special_tokens` made."""
    if vocabulary.integer:
        return SpecialIds(end=len(vocabulary) - 2, unknown=len(vocabulary) - 1)
    if END_TOKEN not in vocabulary or UNKNOWN_TOKEN not in vocabulary:
        raise ValueError(f"the vocabulary is damaged: it lacks {END_TOKEN} or {UNKNOWN_TOKEN}")
    return SpecialIds(end=vocabulary.row(END_TOKEN), unknown=vocabulary.row(UNKNOWN_TOKEN))


def token_ids(vocabulary: Keys, text: Corpus | EncodedText) -> NDArray[np.int32]:
    """Return each token of a text as a row of `vocabulary`, with the end token after each line."""
    if len(text.keys) and text.keys.integer != vocabulary.integer:
        kind = "integers" if vocabulary.integer else "strings"
        raise TypeError(f"this model's tokens are {kind}; got {text.keys[0]!r}")
    special = special_ids(vocabulary)
    rows = vocabulary.find(text.keys)
    # The text marks the end of a line by the id -1, which indexes the last entry.
    row_of_id = np.append(np.where(rows < 0, special.unknown, rows), [special.end]).astype(np.int32)
    tokens = np.empty(len(text.ids), np.int32)
    for block in row_blocks(len(tokens), 1):
        if not -1 <= text.ids[block].min() <= text.ids[block].max() < len(rows):
            raise ValueError("the corpus is damaged: it has an id without a key")
        tokens[block] = row_of_id[text.ids[block]]
    return tokens


def unigram_entropy(counts: np.ndarray) -> float:
    """Return the mean of -log P under a model that knows only how often each token occurs."""
    return float(entr(counts / counts.sum()).sum())


def word_logits(
    parameters: NetworkParameters, name: str, inputs: np.ndarray
) -> NDArray[np.float32]:
    """Return the logits that the softmax layer `name` gives each word, a row for each of `inputs`.

    An input is a hidden state, or a window of embeddings with the shape (window_size, dim).
    """
    weights = parameters[name]
    if inputs.ndim == 2:
        logits = inputs @ weights.T
    else:  # One product for each position, since flattening the padded weights would copy them.
        logits = sum(inputs[:, i] @ weights[:, i].T for i in range(inputs.shape[1]))
    logits += parameters[f"{name}_bias"].T
    return logits
