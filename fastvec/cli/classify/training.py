"""`fastvec classify train`."""

from __future__ import annotations

import time
from argparse import SUPPRESS, BooleanOptionalAction, Namespace
from collections.abc import Callable

import fastvec as fv
from fastvec.cli.classify.arguments import (
    add_source_options,
    all_files,
    source_paths,
    table_options,
)
from fastvec.cli.common import (
    SOURCES_HELP,
    CommandReport,
    Subparsers,
    add_command,
    check_file_outputs,
    open_vectors,
    progress_option,
)
from fastvec.cli.train import lengths
from fastvec.core.formatting import printable
from fastvec.core.validation import check_bytes
from fastvec.io import paths


def subwords(text: str) -> tuple[int, ...] | None:
    """Parse --subwords: two lengths, or "none". argparse shows this name in its errors."""
    return None if text.lower() == "none" else lengths(text)


# Options of `TextClassifier`, with their parsers and their help.
MODEL_OPTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "dim": (int, "the length of a row"),
    "word_ngrams": (int, "the most words in an n-gram"),
    "subwords": (subwords, "the lengths of character n-grams, such as 2-4, or none"),
    "buckets": (int, "n-grams are hashed into this many rows"),
    "loss": (str, "softmax, hierarchical or one-vs-all"),
    "epochs": (int, "passes over the texts"),
    "learning_rate": (float, "the rate at the start"),
    "min_count": (int, "drop rarer words"),
    "max_vocab": (int, "keep only this many of the commonest words (default: all)"),
    "tokenizer": (str, "whitespace, words, chinese or icu"),
    "class_weight": (str, "balanced gives all labels the same total weight (default: none)"),
    "random_state": (int, "a seed (default: none)"),
}


def register(commands: Subparsers) -> None:
    parser = add_command(commands, train)
    parser.add_argument("sources", nargs="+", help=SOURCES_HELP)
    parser.add_argument("-o", "--output", required=True, help="where to save the classifier")
    parser.add_argument(
        "--format", choices=["fv", "fasttext"], help="default: fasttext for .bin and .ftz, else fv"
    )
    parser.add_argument("--max-bytes", help="compress the classifier to this size, such as 2MB")
    parser.add_argument("--update", metavar="FILE", help="go on training a saved classifier")
    parser.add_argument("--init", metavar="FILE", help="word vectors to start from")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    add_source_options(parser, has_labels=True)
    model = parser.add_argument_group(
        "model",
        "The defaults follow the data, and --verbose shows them.",
        argument_default=SUPPRESS,
    )
    model.add_argument("--lowercase", action=BooleanOptionalAction)
    for name, (parse, description) in MODEL_OPTIONS.items():
        model.add_argument(f"--{name.replace('_', '-')}", type=parse, help=description)


def train(args: Namespace) -> CommandReport:
    """Train a classifier on lines with __label__ words, or on a table of texts and labels."""
    start = time.perf_counter()
    model = _make_model(args)
    if args.max_bytes is not None:
        check_bytes("--max-bytes", args.max_bytes, 1)
    check_file_outputs([*all_files(args), args.init, args.update], [args.output])
    model.partial_fit(source_paths(args), **table_options(args))
    if args.max_bytes is not None:
        model = model.compress(args.max_bytes)
    model.save(args.output, args.format)
    seconds = time.perf_counter() - start
    output = paths.without_credentials(args.output)
    n_labels = len(model.classes_)
    return CommandReport(
        {"output": output, "labels": n_labels, "seconds": seconds, "options": model.options_},
        f"wrote a classifier of {n_labels:,} labels to {printable(output)} in {seconds:.1f} s",
    )


def _make_model(args: Namespace) -> fv.TextClassifier:
    """Construct the classifier, or load it for --update, and set and check the options given."""
    from fastvec.embed.classifier.classifier import choose_format

    model = fv.TextClassifier()
    if args.update:
        model = fv.TextClassifier.load(args.update, label_prefix=args.label_prefix)
    given = {name: getattr(args, name) for name in [*MODEL_OPTIONS, "lowercase"] if name in args}
    if choose_format(args.output, args.format) == "fasttext":
        # Say so now, and not after the training.
        if given.get("tokenizer", "whitespace") != "whitespace" or given.get("lowercase"):
            raise ValueError(
                "fastText splits at white space and keeps letter case, so its format takes neither "
                "--lowercase nor another --tokenizer; save the classifier as .fv"
            )
        if not args.update:
            given |= {"tokenizer": "whitespace", "lowercase": False}
    if args.label_prefix is not None:
        given["label_prefix"] = args.label_prefix
    if args.init:
        given["init"] = open_vectors(args.init)
    model.set_params(**given, n_jobs=args.n_jobs, progress=progress_option(args))
    model._check_options()
    return model
