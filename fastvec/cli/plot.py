"""`fastvec plot`."""

from argparse import Namespace
from typing import Any

import fastvec as fv
from fastvec.cli.common import Output, add_command, add_vectors, as_keys, check_paths, open_vectors
from fastvec.core.formatting import printable


def register(commands: Any) -> None:
    parser = add_command(commands, plot)
    add_vectors(parser)
    parser.add_argument(
        "-o", "--output", required=True, help="a .png, .svg or .html file, or - for PNG on stdout"
    )
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--top", type=int, default=2000, help="how many words (default: 2000)")
    shown.add_argument("--words", nargs="+", metavar="WORD", help="map these")
    shown.add_argument("--near", nargs="+", metavar="WORD", help="colour their neighbours")
    shown.add_argument("--pair", nargs=2, action="append", metavar="WORD", help="draw an arrow")
    parser.add_argument("-k", type=int, default=30, help="neighbours for --near (default: 30)")
    parser.add_argument("--title", default="")
    parser.add_argument("--random-state", type=int, default=0)


def plot(args: Namespace) -> Output:
    """Draw a map of words."""
    from fastvec.plot.picture import check_picture_path

    check_picture_path(args.output)
    check_paths([args.vectors], [args.output])
    vectors = open_vectors(args.vectors, args.limit)
    options = {"title": args.title, "random_state": args.random_state}
    if args.pair:
        pairs = [as_keys(vectors, pair) for pair in args.pair]
        picture = fv.plot.analogies(vectors, pairs, title=args.title)
    elif args.near:
        groups = {word: word for word in as_keys(vectors, args.near)}
        for word in list(groups):
            for key, _ in vectors.most_similar(word, args.k):
                groups.setdefault(key, word)
        picture = fv.plot.words(vectors, keys=groups, labels=groups.values(), **options)
    else:
        keys = args.words and as_keys(vectors, args.words)
        picture = fv.plot.words(vectors, args.top, keys=keys, **options)
    picture.save(args.output)
    n = len(picture.points)
    return {"output": args.output, "points": n}, f"drew {n:,} words in {printable(args.output)}"
