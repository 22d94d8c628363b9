"""What `TextClassifier` chooses for the options that are "auto"."""

from fastvec.core.state import State
from fastvec.embed.classifier.training.records import Targets
from fastvec.text.corpus.corpus import Corpus


def choose_options(given: State, corpus: Corpus, targets: Targets) -> State:
    """Return a value for each option that may be "auto", given the others and the data.

    `given` has the options that are not "auto". An update gives the earlier model's `dim`,
    `word_ngrams`, `subwords`, `buckets` and `loss`, which cannot change.
    """
    return {
        "dim": given["init"].dim if given.get("init") is not None else targets.n_labels,
        "word_ngrams": 2,
        "subwords": None,
        "buckets": 2_000_000,
        "loss": "one-vs-all" if targets.is_multilabel else "softmax",
        "epochs": 10,
        "learning_rate": 0.5,
        "min_count": 1,
    }
