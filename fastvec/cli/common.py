"""What the commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import fastvec as fv
from fastvec.core.formatting import printable
from fastvec.io import paths

Output = tuple[Any, str]
"""What a command prints with `--json`, and without."""

FORMAT_HELP = "fv, text, binary, glove, spacy, projector or model2vec (default: by the suffix)"
SOURCES_HELP = "files, folders, globs, URLs, or - for stdin"


def add_command(commands: Any, run: Callable[[Namespace], Output]) -> ArgumentParser:
    """Add a command under the name and docstring of its function."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(run.__name__, help=summary, description=run.__doc__)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run, parser=parser)
    return parser


def add_vectors(parser: ArgumentParser) -> None:
    parser.add_argument("vectors", help="a file or URL in any format that fastvec reads")
    parser.add_argument("--limit", type=int, help="use only this many of the first rows")


def open_vectors(path: str, limit: int | None = None, verify: bool = False) -> "fv.Vectors":
    """Open vectors, or those of a saved trainer."""
    loaded = fv.load(path, limit, verify=verify)
    vectors = getattr(loaded, "vectors_", loaded)
    if not isinstance(vectors, fv.Vectors):
        raise ValueError(f"{path} holds a {type(loaded).__name__}, which has no vectors")
    return vectors


def source_files(source: str) -> list[str]:
    from fastvec.text.sources.reading import find_files

    return ["/dev/stdin"] if source == "-" else find_files(source)


def saved(vectors: "fv.Vectors", path: str) -> Output:
    text = f"wrote {len(vectors):,} vectors of {vectors.dim} dimensions to {printable(path)}"
    return {"output": path, "keys": len(vectors), "dim": vectors.dim}, text


def as_keys(vectors: "fv.Vectors", words: Iterable[str]) -> list[Any]:
    integer = vectors.keys().integer
    return [int(w) if integer and w.removeprefix("-").isdecimal() else w for w in words]


def check_outputs(args: Namespace, inputs: Iterable[str | None], *others: str | None) -> None:
    """Refuse before the work an output that could not be saved, or would replace a needed file."""
    from fastvec.io.outputs import check_writable, check_writable_folder
    from fastvec.vectors.files import FOLDER_FILES, choose_format

    names = FOLDER_FILES.get(choose_format(args.output, args.format))
    if names is None:
        return check_paths(inputs, [args.output, *others])
    check_writable_folder(args.output, names)
    for path in filter(None, others):
        check_writable(path)
    members = [paths.join(args.output, name) for name in names]
    _check_distinct(inputs, [args.output, *members, *others])


def check_paths(inputs: Iterable[str | None], outputs: list[str | None]) -> None:
    """Do the same for outputs that are single files, in any format."""
    from fastvec.io.outputs import check_writable

    for path in filter(None, outputs):
        check_writable(path)
    _check_distinct(inputs, outputs)


def output_identity(path: str) -> Hashable | None:
    descriptor = paths.output_descriptor(path)
    return paths.identity(path if descriptor is None else descriptor)


def _check_distinct(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    # An option such as --labels may name something that is not a file.
    files = [path for path in inputs if path and (paths.is_url(path) or paths.exists(path))]
    taken = {paths.identity(path): path for path in files}
    for path in filter(None, outputs):
        file = output_identity(path)
        if file is not None and file in taken:
            also = "" if taken[file] == path else f" (also as {taken[file]})"
            raise ValueError(
                f"{path} is named twice{also}, and would be overwritten; choose another output"
            )
        taken[file] = path
