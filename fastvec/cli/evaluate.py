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
    parse_column,
)
from fastvec.core.formatting import join_tables
from fastvec.io.paths import without_credentials


def columns(text: str) -> list[str | int]:
    """Parse --columns, in which a whole number is a position."""
    return [parse_column(name.strip()) for name in text.split(",")]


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

    sets = {}
    for number, path in enumerate(dict.fromkeys(args.sets), 1):
        name = without_credentials(path)  # Two URLs may differ only in their queries.
        name = f"{name} ({number})" if name in sets else name
        sets[name] = read_test_set(path, args.columns, args.sets_encoding)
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
    text = join_tables({path: repr(report) for path, report in reports.items()}, "set")
    return CommandReport({path: report.to_dict() for path, report in reports.items()}, text)
