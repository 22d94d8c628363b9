"""What `TextClassifier` chooses for the options that are "auto"."""

import numpy as np

from fastvec.core.state import State
from fastvec.embed.classifier.training.records import Targets
from fastvec.text.corpus.corpus import Corpus

MAX_DIM = 128  # Up to this, each label has a dimension of its own.
MAX_SUBWORD_DIM = 32  # A text then has ten times the rows, which make up for fewer columns.
SUBWORDS = 2, 4
# Subwords serve where so large a share of the tokens are words that occur once. By Good and
# Turing's rule, that is the share of unknown words in a new text.
MIN_UNKNOWN_SHARE = 0.15
BUCKETS_PER_TOKEN = 16
BUCKET_RANGE = 10_000, 2_000_000
# Epochs are interpolated between so many features in all, on a logarithmic scale.
EPOCHS = {10**5: 16, 5 * 10**6: 6, 2 * 10**7: 3}
LEARNING_RATE = 0.5


def choose_options(given: State, corpus: Corpus, targets: Targets) -> State:
    """Return a value for each option that may be "auto", given the others and the data.

    `given` has the options that are not "auto". An update gives the earlier model's `dim`,
    `word_ngrams`, `subwords`, `buckets` and `loss`, which cannot change.
    """
    n_tokens = max(1, corpus.n_tokens)
    unknown_share = np.count_nonzero(corpus.counts == 1) / n_tokens
    subwords = given.get("subwords", SUBWORDS if unknown_share >= MIN_UNKNOWN_SHARE else None)
    word_ngrams = given.get("word_ngrams", 1 if subwords else 2)
    n_features = n_tokens * word_ngrams
    if subwords:
        n_bytes = int(np.diff(corpus.keys.offsets) @ corpus.counts)
        n_features += n_bytes * (subwords[1] - subwords[0] + 1)
    epochs = np.interp(np.log(n_features), np.log([*EPOCHS]), np.log([*EPOCHS.values()]))
    dim = min(targets.n_labels, MAX_SUBWORD_DIM if subwords else MAX_DIM)
    return {
        "dim": dim if given.get("init") is None else given["init"].dim,
        "word_ngrams": word_ngrams,
        "subwords": subwords,
        "buckets": int(np.clip(BUCKETS_PER_TOKEN * n_features, *BUCKET_RANGE)),
        "loss": "one-vs-all" if targets.is_multilabel else "softmax",
        "epochs": round(float(np.exp(epochs))),
        "learning_rate": LEARNING_RATE,
        "min_count": 1,
    }
