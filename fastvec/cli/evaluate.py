"""The command that scores a file of vectors on test sets."""

from argparse import Namespace
from typing import Any

import fastvec as fv
from fastvec.cli.common import (
    CommandReport,
    Subparsers,
    add_command,
    add_vectors_arguments,
    open_vectors,
)
from fastvec.core.formatting import printable


def columns(text: str) -> list[str | int]:
    """Parse --columns, in which a whole number is a position."""
    names = map(str.strip, text.split(","))
    return [int(name) if name.removeprefix("-").isdecimal() else name for name in names]


def register(commands: Subparsers) -> None:
    parser = add_command(commands, evaluate)
    add_vectors_arguments(parser)
    parser.add_argument(
        "sets", nargs="+", help="files or folders of analogies, or files of scored word pairs"
    )
    parser.add_argument(
        "--columns",
        type=columns,
        help="names or positions from 0, between commas: two words and a score, or four words",
    )
    parser.add_argument("--sets-encoding", default="utf-8", help="of the sets (default: utf-8)")
    parser.add_argument("--method", default="add", help="add (default), multiply or direction")
    parser.add_argument("--keep-case", action="store_true", help="do not fold letter case")
    parser.add_argument("--count-unknown", action="store_true", help="score unknown words as wrong")


def evaluate(args: Namespace) -> CommandReport:
    """Score vectors on analogies and word pairs."""
    from fastvec.analysis.evaluate.reading import AnalogySet, read_test_set

    sets = {path: read_test_set(path, args.columns, args.sets_encoding) for path in args.sets}
    limit = fv.evaluate.DEFAULT_LIMIT if args.limit is None else args.limit
    vectors = open_vectors(args.vectors, limit)
    options: dict[str, Any] = {
        "fold_case": not args.keep_case,
        "skip_unknown": not args.count_unknown,
    }
    reports: dict[str, Any] = {
        path: fv.evaluate.analogies(vectors, items, limit, method=args.method, **options)
        if isinstance(items, AnalogySet)
        else fv.evaluate.similarity(vectors, items, limit, **options)
        for path, items in sets.items()
    }
    for path, report in reports.items():
        if not report.known:
            raise ValueError(f"the vectors know no question of the {report.total:,} in {path}")
    text = "\n\n".join(f"{printable(path)}\n{report}" for path, report in reports.items())
    return CommandReport({path: report.to_dict() for path, report in reports.items()}, text)
