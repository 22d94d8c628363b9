"""The arguments that the commands of `fastvec classify` share."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from fastvec.cli.common import parse_column, source_files
from fastvec.cli.train import TEXT_OPTIONS

MODEL_HELP = "a classifier: a .fv file, or fastText's .bin or .ftz"


def add_source_options(parser: ArgumentParser, has_labels: bool) -> None:
    """Add the flags that say how the sources are read, and --n-jobs."""
    parser.add_argument("--n-jobs", type=int, default=-1, help="threads (default: every CPU)")
    group = parser.add_argument_group("sources")
    group.add_argument(
        "--field", type=parse_column, help=f"{TEXT_OPTIONS['field']} (default: text)"
    )
    if has_labels:
        group.add_argument(
            "--label",
            type=parse_column,
            action="append",
            help="the column of labels (default: label); repeat it for columns of 0 and 1",
        )
        group.add_argument("--label-prefix", help="of the labels in lines (default: __label__)")
    group.add_argument(
        "--header", action=BooleanOptionalAction, help="of CSV (default: by content)"
    )
    group.add_argument("--delimiter", help=TEXT_OPTIONS["delimiter"])
    group.add_argument("--encoding", default="utf-8", help=TEXT_OPTIONS["encoding"])


def table_options(args: Namespace) -> dict[str, Any]:
    """Return the keywords of `TextClassifier.fit` that the flags stand for."""
    label = args.label[0] if args.label and len(args.label) == 1 else args.label
    names = "field", "header", "delimiter", "encoding"
    return {name: getattr(args, name) for name in names} | {"label": label}


def all_files(args: Namespace) -> list[str]:
    """Return the files of all sources."""
    return [file for source in args.sources for file in source_files(source)]


def source_paths(args: Namespace) -> list[Any]:
    """Return the sources as path objects. A folder stays one, since its names may hold labels."""
    from fastvec.text.sources.reading import FileName

    return [FileName("/dev/stdin" if source == "-" else source) for source in args.sources]
