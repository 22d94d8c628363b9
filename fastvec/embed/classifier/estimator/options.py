"""The checks of the options of `TextClassifier`, and the options that a fitted model implies."""

from collections.abc import Mapping

from fastvec.base.auto_options import is_auto
from fastvec.core.random import check_random_state
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import MAX_DIM, check_choice, check_integer, check_number
from fastvec.embed.classifier.features import MAX_NGRAM
from fastvec.embed.classifier.model import LOSSES, ClassifierModel
from fastvec.text.splitters import SPLITTER_NAMES
from fastvec.vectors.subwords.subwords import MAX_BUCKETS, check_ngram_lengths

DEFAULT_BUCKETS = 2_000_000  # fastText's. Its files say 0 where a model has no n-grams.
INTEGER_RANGES: dict[str, tuple[int, float]] = {
    "dim": (1, MAX_DIM),
    "word_ngrams": (1, MAX_NGRAM),
    "buckets": (1, MAX_BUCKETS),
    "epochs": (1, 2**31 - 1),
    "min_count": (0, float("inf")),
}


def check_options(options: State) -> None:
    """Raise if an option is wrong."""
    given = {name: value for name, value in options.items() if not is_auto(value)}
    for name in INTEGER_RANGES.keys() & given.keys():
        check_integer(name, given[name], *INTEGER_RANGES[name])
    if "learning_rate" in given:
        check_number("learning_rate", given["learning_rate"], above=0, high=1e30)
    if given.get("subwords") is not None:
        check_ngram_lengths(given["subwords"])
    if options["max_vocab"] is not None:
        check_integer("max_vocab", options["max_vocab"], 1)
    check_choice("loss", options["loss"], ["auto", *LOSSES])
    if not callable(options["tokenizer"]):
        check_choice("tokenizer", options["tokenizer"], ["auto", *SPLITTER_NAMES])
    check_choice("lowercase", options["lowercase"], ["auto", True, False])
    check_choice("progress", options["progress"], ["auto", True, False])
    count_threads(options["n_jobs"])
    check_random_state(options["random_state"])
    _check_class_weight(options["class_weight"])
    prefix = options["label_prefix"]
    if not isinstance(prefix, str) or prefix.split() != [prefix]:
        raise ValueError(f"label_prefix must be a string without white space; got {prefix!r:.60}")
    if (init := options["init"]) is not None:
        from fastvec.embed.pretrained import check_init

        check_init(init, False, given.get("dim", getattr(init, "dim", 0)))


def _check_class_weight(class_weight: object) -> None:
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            check_number(f"the class_weight of {label!r:.60}", weight, low=0)
    elif class_weight is not None and not (
        type(class_weight) is str and class_weight == "balanced"
    ):
        raise ValueError(
            f'class_weight must be a dictionary, "balanced" or None; got {class_weight!r:.60}'
        )


def options_of(model: ClassifierModel) -> State:
    """Return the options that shape a model's weights, and so cannot change in an update."""
    features = model.features
    return {
        "dim": model.dim,
        "word_ngrams": features.word_ngrams,
        "subwords": features.subwords,
        "buckets": features.n_buckets or DEFAULT_BUCKETS,
        "loss": model.loss,
    }
