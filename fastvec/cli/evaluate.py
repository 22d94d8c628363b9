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


def register(commands: Subparsers) -> None:
    parser = add_command(commands, evaluate)
    add_vectors_arguments(parser)
    parser.add_argument("sets", nargs="+", help="files of analogies or of scored word pairs")
    parser.add_argument("--method", default="add", help="add (default), multiply or direction")
    parser.add_argument("--keep-case", action="store_true", help="do not fold letter case")
    parser.add_argument("--count-unknown", action="store_true", help="score unknown words as wrong")


def evaluate(args: Namespace) -> CommandReport:
    """Score vectors on analogies and word pairs."""
    from fastvec.io.formats.evaluation_sets import holds_analogies

    limit = fv.evaluate.DEFAULT_LIMIT if args.limit is None else args.limit
    vectors = open_vectors(args.vectors, limit)
    options = {"fold_case": not args.keep_case, "skip_unknown": not args.count_unknown}
    reports: dict[str, Any] = {
        path: fv.evaluate.analogies(vectors, path, limit, method=args.method, **options)
        if holds_analogies(path)
        else fv.evaluate.similarity(vectors, path, limit, **options)
        for path in args.sets
    }
    for path, report in reports.items():
        if getattr(report, "scored", None) == 0:
            raise ValueError(f"the vectors know no question of the {report.total:,} in {path}")
    text = "\n\n".join(f"{printable(path)}\n{report}" for path, report in reports.items())
    return CommandReport({path: report.to_dict() for path, report in reports.items()}, text)
