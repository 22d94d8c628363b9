"""The flags of fastText's commands that train, with its defaults."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

LOSSES = {
    "ns": "negative",
    "hs": "hierarchical",
    "softmax": "softmax",
    "ova": "one-vs-all",
    "one-vs-all": "one-vs-all",
}
# Each flag's default, which also gives its type, and its help. False stands for a switch.
FLAGS: dict[str, tuple[Any, str]] = {
    "verbose": (2, "0 is silent, 1 gives a summary, and 2 also a progress bar"),
    "minCount": (5, "drop rarer words"),
    "minCountLabel": (0, "drop rarer labels"),
    "wordNgrams": (1, "the most words in an n-gram"),
    "bucket": (2_000_000, "n-grams are hashed into this many rows"),
    "minn": (3, "the shortest character n-gram"),
    "maxn": (6, "the longest character n-gram, or 0 for none"),
    "t": (1e-4, "thin out words with a larger share of the text"),
    "label": ("__label__", "the prefix of a label"),
    "lr": (0.05, "the learning rate"),
    "lrUpdateRate": (100, "has no effect"),
    "dim": (100, "the length of a vector"),
    "ws": (5, "the words on either side"),
    "epoch": (5, "passes over the text"),
    "neg": (5, "negative samples for each prediction"),
    "loss": ("ns", "ns, hs, softmax or one-vs-all"),
    "thread": (12, "threads, up to the number of CPUs"),
    "pretrainedVectors": ("", "a file of word vectors to start from"),
    "saveOutput": (False, "also write the output rows, to OUTPUT.output"),
    "seed": (0, "makes the run repeatable, as -thread 1 does"),
    "autotune-validation": ("", "if given, the flags that are left out follow the training data"),
    "autotune-metric": ("f1", "has no effect"),
    "autotune-predictions": (1, "has no effect"),
    "autotune-duration": (300, "has no effect"),
    "autotune-modelsize": ("", "with -autotune-validation, write OUTPUT.ftz of this size, as 2M"),
    "cutoff": (0, "quantize: keep only this many words and n-grams"),
    "retrain": (False, "quantize: has no effect"),
    "qnorm": (False, "quantize: code the norms separately"),
    "qout": (False, "quantize: also quantise the output rows"),
    "dsub": (2, "quantize: the length of a sub-vector"),
}
SUPERVISED_DEFAULTS = {"loss": "softmax", "minCount": 1, "minn": 0, "maxn": 0, "lr": 0.1}


def parse_flags(
    command: str, arguments: list[str], parser_class: type[ArgumentParser]
) -> Namespace:
    """Return the value of every flag, and as `given` the names of those that were given."""
    defaults = {name: default for name, (default, _) in FLAGS.items()}
    if command == "supervised":
        defaults |= SUPERVISED_DEFAULTS
    parser = parser_class(f"fastvec fasttext {command}", argument_default=SUPPRESS)
    parser.add_argument("-input", required=command != "quantize", help="the training text")
    parser.add_argument("-output", required=True, help="the model's name, without .bin")
    for name, default in defaults.items():
        description = FLAGS[name][1] + (f" (default: {default})" if default else "")
        if default is False:
            parser.add_argument(f"-{name}", action="store_true", help=description)
        else:
            choices = list(LOSSES) if name == "loss" else None
            parser.add_argument(
                f"-{name}", type=type(default), choices=choices, metavar="X", help=description
            )
    given = vars(parser.parse_args(arguments))
    values = {name.replace("-", "_"): default for name, default in defaults.items()} | given
    return Namespace(**values, given=set(given))
