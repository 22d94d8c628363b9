"""What `TextClassifier` chooses for the options that are "auto"."""

import math

import numpy as np

from fastvec.core.state import State
from fastvec.embed.classifier.training.records import Targets
from fastvec.text.corpus.corpus import Corpus

MAX_DIM = 128  # Up to this, each label has a dimension of its own.
# Subwords serve where so large a share of the tokens are words that occur once. By Good and
# Turing's rule, that is the share of unknown words in a new text.
MIN_UNKNOWN_SHARE = 0.15
SHORT_SUBWORDS = 2, 4
# They also serve a small set of short texts, each of which has few words to go by.
MAX_SMALL_TOKENS = 200_000
MAX_SHORT_WORDS = 30
LONG_SUBWORDS = 3, 5
# In a larger set, subwords stand in for rare words and bigrams, and make up for fewer columns.
MAX_SUBWORD_DIM = 32
BUCKETS_PER_FEATURE = 16
BUCKET_RANGE = 10_000, 2_000_000
# Epochs are interpolated between so many features in all, on a logarithmic scale.
EPOCHS = {10**5: 16, 5 * 10**6: 6, 2 * 10**7: 2.5}
MULTILABEL_EPOCHS = 0.4  # times as many; such labels are noisier, and sooner overfitted
LEARNING_RATE = 0.5


def choose_options(given: State, corpus: Corpus, targets: Targets) -> State:
    """Return a value for each option that may be "auto", given the others and the data.

    `given` has the options that are not "auto". An update gives the earlier model's `dim`,
    `word_ngrams`, `subwords`, `buckets` and `loss`, which cannot change.
    """
    n_tokens = max(1, corpus.n_tokens)
    is_small = n_tokens <= MAX_SMALL_TOKENS
    subwords = None
    if np.count_nonzero(corpus.counts == 1) >= MIN_UNKNOWN_SHARE * n_tokens:
        subwords = SHORT_SUBWORDS
    elif is_small and n_tokens <= MAX_SHORT_WORDS * corpus.n_documents:
        subwords = LONG_SUBWORDS
    subwords = given.get("subwords", subwords)
    rests_on_subwords = subwords and not is_small
    word_ngrams = given.get("word_ngrams", 1 if rests_on_subwords else 2)
    n_features = n_tokens * word_ngrams
    if subwords:
        n_bytes = int(np.diff(corpus.keys.offsets) @ corpus.counts)
        n_features += n_bytes * (subwords[1] - subwords[0] + 1)
    epochs = math.exp(np.interp(np.log(n_features), np.log([*EPOCHS]), np.log([*EPOCHS.values()])))
    epochs *= MULTILABEL_EPOCHS if targets.is_multilabel else 1
    dim = min(targets.n_labels, MAX_SUBWORD_DIM if rests_on_subwords else MAX_DIM)
    return {
        "dim": dim if given.get("init") is None else given["init"].dim,
        "word_ngrams": word_ngrams,
        "subwords": subwords,
        "buckets": int(np.clip(BUCKETS_PER_FEATURE * n_features, *BUCKET_RANGE)),
        "loss": "one-vs-all" if targets.is_multilabel else "softmax",
        "epochs": max(2, round(epochs)),
        "learning_rate": LEARNING_RATE,
        "min_count": 2 if rests_on_subwords else 1,
    }
