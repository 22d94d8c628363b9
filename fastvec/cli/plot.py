"""`fastvec plot`."""

from argparse import Namespace

import fastvec as fv
from fastvec.cli.common import (
    CommandReport,
    Subparsers,
    add_command,
    add_vectors_arguments,
    check_file_outputs,
    open_vectors,
    parse_keys,
)
from fastvec.core.formatting import printable


def register(commands: Subparsers) -> None:
    parser = add_command(commands, plot)
    add_vectors_arguments(parser)
    parser.add_argument(
        "-o", "--output", required=True, help="a .png, .svg, .pdf or .html file; - is PNG on stdout"
    )
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--top", type=int, default=2000, help="how many words (default: 2000)")
    selection.add_argument("--words", nargs="+", metavar="WORD", help="map these")
    selection.add_argument("--near", nargs="+", metavar="WORD", help="colour their neighbours")
    selection.add_argument("--pair", nargs=2, action="append", metavar="WORD", help="draw an arrow")
    parser.add_argument("-k", type=int, default=30, help="neighbours for --near (default: 30)")
    parser.add_argument("--title", default="")
    parser.add_argument("--random-state", type=int, default=0)


def plot(args: Namespace) -> CommandReport:
    """Draw a map of words."""
    from fastvec.plot.picture import check_picture_path

    check_picture_path(args.output)
    check_file_outputs([args.vectors], [args.output])
    vectors = open_vectors(args.vectors, args.limit)
    options = {"title": args.title, "random_state": args.random_state}
    if args.pair:
        pairs = [parse_keys(vectors, pair) for pair in args.pair]
        picture = fv.plot.analogies(vectors, pairs, title=args.title)
    elif args.near:
        # Each word is labelled with the first query of which it is a neighbour.
        query_of = {query: query for query in parse_keys(vectors, args.near)}
        for query in list(query_of):
            for neighbor, _ in vectors.most_similar(query, args.k):
                query_of.setdefault(neighbor, query)
        picture = fv.plot.words(vectors, keys=query_of, labels=query_of.values(), **options)
    else:
        keys = args.words and parse_keys(vectors, args.words)
        picture = fv.plot.words(vectors, args.top, keys=keys, **options)
    picture.save(args.output)
    n_words = len(picture.points)
    text = f"drew {n_words:,} words in {printable(args.output)}"
    return CommandReport({"output": args.output, "points": n_words}, text)
