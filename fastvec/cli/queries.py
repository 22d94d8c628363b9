"""Commands that ask something of a file of vectors."""

from argparse import Namespace
from typing import Any

from fastvec.cli.common import (
    CommandReport,
    Subparsers,
    add_command,
    add_vectors_arguments,
    open_vectors,
    parse_keys,
)
from fastvec.core.formatting import format_table


def register(commands: Subparsers) -> None:
    parser = add_command(commands, similar)
    add_vectors_arguments(parser)
    parser.add_argument("words", nargs="+", help="several words are added together")
    parser.add_argument("-k", type=int, default=10, help="how many to list (default: 10)")
    parser.add_argument("--negative", nargs="+", default=[], metavar="WORD", help="to subtract")
    parser.add_argument("--method", default="add", help="add (default) or multiply")

    parser = add_command(commands, analogy)
    add_vectors_arguments(parser)
    for name in "abc":
        parser.add_argument(name, metavar=name.upper())
    parser.add_argument("-k", type=int, default=5, help="how many to list (default: 5)")
    parser.add_argument("--method", default="add", help="add (default), multiply or direction")


def similar(args: Namespace) -> CommandReport:
    """List the nearest neighbours of a word."""
    vectors = open_vectors(args.vectors, args.limit)
    words = parse_keys(vectors, args.words)
    negative = parse_keys(vectors, args.negative)
    return _report_neighbors(
        vectors.most_similar(words, args.k, negative=negative, method=args.method)
    )


def analogy(args: Namespace) -> CommandReport:
    """Answer: A is to B as C is to what?"""
    vectors = open_vectors(args.vectors, args.limit)
    a, b, c = parse_keys(vectors, [args.a, args.b, args.c])
    return _report_neighbors(vectors.analogy(a, b, c, args.k, method=args.method))


def _report_neighbors(neighbors: list[tuple[Any, float]]) -> CommandReport:
    data = [{"key": key, "score": score} for key, score in neighbors]
    return CommandReport(data, format_table([(key, f"{score:.4f}") for key, score in neighbors]))
