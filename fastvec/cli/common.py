"""What the commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from typing import Any

import fastvec as fv

Output = tuple[Any, str]
"""What a command prints with `--json`, and without."""

FORMAT_HELP = "fv, text, binary, glove, spacy, projector or model2vec (default: by the suffix)"


def add_command(commands: Any, run: Callable[[Namespace], Output]) -> ArgumentParser:
    """Add a command under the name and docstring of its function."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(run.__name__, help=summary, description=run.__doc__)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)
    return parser


def add_vectors(parser: ArgumentParser) -> None:
    parser.add_argument("vectors", help="a file or URL in any format that fastvec reads")
    parser.add_argument("--limit", type=int, help="use only this many of the first rows")


def open_vectors(args: Namespace) -> "fv.Vectors":
    """Open vectors, or those of a saved trainer."""
    loaded = fv.load(args.vectors, args.limit)
    vectors = getattr(loaded, "vectors_", loaded)
    if not isinstance(vectors, fv.Vectors):
        raise ValueError(f"{args.vectors} holds a {type(loaded).__name__}, which has no vectors")
    return vectors


def as_keys(vectors: "fv.Vectors", words: Iterable[str]) -> list[Any]:
    integer = vectors.keys().integer
    return [int(w) if integer and w.removeprefix("-").isdecimal() else w for w in words]


def check_output(path: str, format: str | None, sources: Iterable[str] = ()) -> None:
    """Refuse before the work a path that could not be saved to, or whose text would be lost."""
    import os

    from fastvec.core.files import check_writable
    from fastvec.vectors.files import choose_format

    if choose_format(path, format) not in ("projector", "model2vec"):
        check_writable(path)
    if os.path.isfile(path) and any(os.path.isfile(s) and os.path.samefile(s, path) for s in sources):
        raise ValueError(f"{path} is an input too, and would be overwritten; choose another output")
