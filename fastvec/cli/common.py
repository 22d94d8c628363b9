"""What the commands share: their arguments, their reports, and the checks of their outputs.

Each module of commands has `register(commands)`, which adds their parsers. A command is a function
from the parsed arguments to a `CommandReport`, or to None if it prints as it goes. Tables come from
`format_table`, which aligns them only for a terminal. Heavy modules are imported inside the
commands, so that the others start quickly.
"""

from __future__ import annotations

import glob
import os
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import fastvec as fv
from fastvec.core.formatting import printable
from fastvec.core.progress import Progress
from fastvec.core.validation import check_integer
from fastvec.io import paths

Subparsers: TypeAlias = "_SubParsersAction[Any]"

FORMAT_HELP = (
    "fv, text, binary, glove, fasttext, spacy, csv, tsv, parquet, arrow, jsonl, npy, projector or "
    "model2vec (default: by the suffix)"
)
SIDE_FILES = ".*.np[yz]"  # as gensim extends a model's name for its large arrays
SOURCES_HELP = "files, folders, globs, URLs, or - for stdin"


class CommandReport(NamedTuple):
    """What a command prints: `data` with --json, and `text` without."""

    data: Any
    text: str


def add_command(
    commands: Subparsers, run: Callable[[Namespace], CommandReport | None]
) -> ArgumentParser:
    """Add a command under the name and docstring of its function, and return its parser."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(run.__name__, help=summary, description=run.__doc__)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--verbose", action="store_true", help="log the work to stderr")
    parser.set_defaults(run=run, parser=parser)
    return parser


def add_vectors_arguments(parser: ArgumentParser) -> None:
    """Add the two arguments that `open_vectors` takes: the file, and --limit."""
    parser.add_argument("vectors", help="a file or URL in any format that fastvec reads")
    parser.add_argument("--limit", type=int, help="use only this many of the first rows")


def print_diagnostic(severity: str, message: object) -> None:
    """Print a "warning" or an "error" as one line on standard error."""
    print(f"fastvec: {severity}: {paths.hide_credentials(printable(message))}", file=sys.stderr)


def progress_option(args: Namespace) -> Progress:
    """Return a model's `progress`. --verbose hides the bar, which the log's lines would break."""
    return False if args.verbose or vars(args).get("quiet") else "auto"


def open_vectors(path: str, limit: int | None = None, **options: Any) -> fv.Vectors:
    """Open a file of vectors, or those of a trainer or an index, with the options of `fv.load`."""
    if limit is not None and path.endswith(".fv"):  # `fv.load` takes no limit for an index.
        return open_vectors(path, **options).head(check_integer("limit", limit, 0))
    return vectors_in(fv.load(path, limit, **options), path)


def vectors_in(loaded: Any, path: str) -> fv.Vectors:
    """Return the vectors of what `fv.load` gave for `path`."""
    if loaded._kind == "Index":
        return loaded.to_vectors()
    vectors = getattr(loaded, "vectors_", loaded)
    if not isinstance(vectors, fv.Vectors):
        raise ValueError(f"{path} holds a {type(loaded).__name__}, which has no vectors")
    return vectors


def source_files(source: str) -> list[str]:
    """Return the files that a path, folder, glob or URL stands for. "-" is standard input."""
    from fastvec.text.sources.reading import find_files

    return ["/dev/stdin"] if source == "-" else find_files(source)


def report_saved_vectors(vectors: fv.Vectors, path: str) -> CommandReport:
    """Return the report of a command that has written `vectors` to `path`."""
    path = paths.without_credentials(path)
    text = f"wrote {len(vectors):,} vectors of {vectors.dim} dimensions to {printable(path)}"
    return CommandReport({"output": path, "keys": len(vectors), "dim": vectors.dim}, text)


def parse_column(text: str) -> str | int:
    """Parse a table's column: digits are a position, and anything else is a name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def parse_keys(vectors: fv.Vectors, words: Iterable[str | int]) -> list[str | int]:
    """Turn arguments into keys: numerals into any integer keys, and words as `word_keys` does.

    What a static model splits stays as it was typed, since it may be a token such as "##ing".
    """
    listed = list(words)
    if vectors.keys().integer:
        return [int(word) if str(word).removeprefix("-").isdecimal() else word for word in listed]
    return [key or word for key, word in zip(vectors.word_keys(listed), listed, strict=True)]


def check_vector_outputs(
    args: Namespace, inputs: Iterable[str | None], other_outputs: Iterable[str | None] = ()
) -> None:
    """Do as `check_file_outputs`, for a command that saves vectors to `args.output`.

    Some formats of vectors are folders, and then each file in the folder counts as an output.
    """
    from fastvec.io.outputs import check_writable, check_writable_folder
    from fastvec.vectors.exchange.files import FOLDER_FORMATS, choose_format, folder_files

    other_paths = list(filter(None, other_outputs))
    if (format := choose_format(args.output, args.format)) not in FOLDER_FORMATS:
        check_file_outputs(inputs, [args.output, *other_paths])
        return
    file_names = folder_files(format)
    check_writable_folder(args.output, file_names)
    for path in other_paths:
        check_writable(path)
    files_in_folder = [paths.join(args.output, name) for name in file_names]
    _check_nothing_is_overwritten(inputs, [args.output, *files_in_folder, *other_paths])


def check_file_outputs(inputs: Iterable[str | None], outputs: list[str | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace a needed file.

    None stands for an option that was not given.
    """
    from fastvec.io.outputs import check_writable

    for path in filter(None, outputs):
        check_writable(path)
    _check_nothing_is_overwritten(inputs, outputs)


def output_identity(path: str) -> Hashable | None:
    """Identify the file that a write to `path` reaches, also through "-" or /dev/fd/N."""
    descriptor = paths.output_descriptor(path)
    return paths.identity(path if descriptor is None else descriptor)


def _check_nothing_is_overwritten(
    inputs: Iterable[str | None], outputs: Iterable[str | None]
) -> None:
    """Refuse an output that is the same file as an input or another output, however it is named."""
    # An option such as --labels may name something that is not a file.
    input_files = [path for path in inputs if path and (paths.is_url(path) or paths.exists(path))]
    path_of_file = {paths.identity(path): path for path in input_files}
    input_of_part = {paths.identity(part): path for path in input_files for part in _parts_of(path)}
    for path in filter(None, outputs):
        file = output_identity(path)
        if file is not None and file in path_of_file:
            also = "" if path_of_file[file] == path else f" (also as {path_of_file[file]})"
            raise ValueError(
                f"{path} is named twice{also}, and would be overwritten; choose another output"
            )
        if file is not None and file in input_of_part:
            raise ValueError(
                f"{path} belongs to the input {input_of_part[file]}, and would be overwritten; "
                "choose another output"
            )
        path_of_file[file] = path


def _parts_of(path: str) -> list[str]:
    """Return the files below an input folder, or the side files of a gensim model."""
    name = paths.resolve(path)
    is_folder = paths.is_folder(name)
    if paths.is_url(name):
        if name.startswith(paths.WEB_URLS) or "::" in name:  # Such a name cannot be listed.
            return []
        system, inner = paths.file_system(name)
        with paths.hiding_credentials(name):
            found = system.find(inner) if is_folder else system.glob(inner + SIDE_FILES)
        parts = list(map(system.unstrip_protocol, found))
    elif is_folder:
        parts = [os.path.join(top, file) for top, _, files in os.walk(name) for file in files]
    else:  # A pipe has no side files, and can be opened only once.
        parts = glob.glob(glob.escape(name) + SIDE_FILES) if os.path.isfile(name) else []
    return parts if is_folder or (parts and _is_pickle(name)) else []


def _is_pickle(path: str) -> bool:
    from fastvec.io.files import open_single
    from fastvec.io.formats.gensim.signature import is_pickle

    with open_single(path) as (_, file):
        return is_pickle(file)
