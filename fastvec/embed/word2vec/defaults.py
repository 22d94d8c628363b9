"""What `Word2Vec` chooses for the options that are "auto". docs/topics/word2vec.md says why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.state import State
from fastvec.embed.word2vec.records import CLASSIC_RATES, MINIBATCH
from fastvec.embed.word2vec.word_order import measure_word_order
from fastvec.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fastvec.text.corpus.shards import Shards

# The defaults of the C tool, gensim and fastText, which skip-gram and plain CBOW keep.
CLASSIC = {"window": 5, "negatives": 5, "noise_exponent": 0.75, "subsample": 1e-3, "epochs": 5}
CLASSIC_SUBWORD_RATE = 0.05

MINIBATCH_CONSTANTS = {"negatives": 16, "noise_exponent": 0.5}
RATE = 0.16
# These are interpolated between texts of so many tokens, on a logarithmic scale.
SIZES = [1e6, 2e7, 1e8]
EPOCHS = [24, 8, 5]
WINDOWS = [14, 10, 10]
SUBSAMPLES = [2e-4, 1e-4, 1e-4]
SUBWORD_RATES = [0.04, 0.16, 0.16]  # On a short text, large steps drown what spelling tells.
# Outside these bounds the method is untried, or skip-gram is as good.
MIN_MINIBATCH_DIM = 16
MIN_MINIBATCH_WORDS = 100
MIN_WORD_ORDER = 0.15  # Languages have 0.4 to 0.8, and baskets and walks about 0.

# An update keeps these from the earlier fit, since they define what its scores mean.
KEPT_IN_UPDATES = ["window", "negatives", "noise_exponent", "subsample"]


def choose_for_fit(given: State, words: Vocabulary, tokens: NDArray[np.int32] | Shards) -> State:
    """Return a value for each option that may be "auto", given the others and the text."""
    architecture = given.get("architecture")
    if architecture is None:
        suits_minibatches = (
            _allows_minibatches(given)
            and given["dim"] >= MIN_MINIBATCH_DIM
            and _is_language(words.keys, tokens)
        )
        architecture = MINIBATCH if suits_minibatches else "skipgram"
    return _defaults_of(architecture, given, words.n_tokens)


def choose_for_update(given: State, earlier: State, counts: NDArray[np.int64]) -> State:
    """Do `choose_for_fit` after a fit with the `earlier` options. `counts` cover all the texts."""
    architecture = (earlier | given)["architecture"]
    if architecture == MINIBATCH and "architecture" not in given and not _allows_minibatches(given):
        architecture = "cbow"  # The earlier weights are those of a plain CBOW model too.
    kept = {name: earlier[name] for name in KEPT_IN_UPDATES}
    return _defaults_of(architecture, given, int(counts.sum())) | kept


def _allows_minibatches(given: State) -> bool:
    """Return whether the given options have their usual meaning in minibatches.

    A given rate is one of plain SGD, and `init` has no column for the bias.
    """
    return (
        given["objective"] == "negative"
        and given.get("window", 1) is not None
        and "learning_rate" not in given
        and given["init"] is None
    )


def _is_language(keys: Keys, tokens: NDArray[np.int32] | Shards) -> bool:
    """Return whether the tokens are words. Letters are too few, and ids of items have digits."""
    if len(keys) < MIN_MINIBATCH_WORDS:
        return False
    n_ids = sum(any(map(str.isdigit, str(key))) for key in keys[:MIN_MINIBATCH_WORDS])
    return 2 * n_ids < MIN_MINIBATCH_WORDS and measure_word_order(tokens) >= MIN_WORD_ORDER


def _defaults_of(architecture: str, given: State, n_tokens: int) -> State:
    if architecture != MINIBATCH:
        rate = CLASSIC_SUBWORD_RATE if given["subwords"] else CLASSIC_RATES[architecture]
        return {"architecture": architecture, **CLASSIC, "learning_rate": rate}

    def by_size(values: Sequence[float]) -> float:
        return float(np.exp(np.interp(np.log(n_tokens), np.log(SIZES), np.log(values))))

    epochs = round(by_size(EPOCHS))
    rate = RATE
    if given["subwords"]:  # Fewer epochs than the chosen ones need larger steps.
        rate = min(RATE, by_size(SUBWORD_RATES) * (epochs / given.get("epochs", epochs)) ** 0.5)
    return {
        "architecture": architecture,
        "window": round(by_size(WINDOWS)),
        "subsample": round(by_size(SUBSAMPLES), 5),
        "epochs": epochs,
        "learning_rate": round(rate, 4),
        **MINIBATCH_CONSTANTS,
    }
