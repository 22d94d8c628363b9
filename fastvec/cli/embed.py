"""The command that turns texts into vectors, a batch at a time."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np

import fastvec as fv
from fastvec.cli.common import (
    SOURCES_HELP,
    CommandReport,
    Subparsers,
    add_command,
    check_file_outputs,
    parse_column,
    source_files,
    vectors_in,
)
from fastvec.cli.train import TEXT_OPTIONS
from fastvec.core.formatting import printable
from fastvec.io import paths
from fastvec.vectors.internal import tokenizer_of

BATCH_VALUES = 1 << 21  # A batch has at most about this many numbers in its vectors.
FORMATS = ["npy", "parquet", "arrow", "csv", "tsv", "jsonl"]


def register(commands: Subparsers) -> None:
    parser = add_command(commands, embed)
    parser.add_argument(
        "model", help="vectors, a static model or hf://owner/name, a TextEmbedder or a Doc2Vec"
    )
    parser.add_argument("sources", nargs="*", default=["-"], help=f"{SOURCES_HELP} (the default)")
    parser.add_argument(
        "-o", "--output", default="-", help="default: tab-separated lines on stdout"
    )
    parser.add_argument("--format", choices=FORMATS, help="default: by the suffix")
    parser.add_argument("--field", type=parse_column, help=TEXT_OPTIONS["field"])
    parser.add_argument(
        "--header", action=BooleanOptionalAction, help="of CSV (default: by content)"
    )
    parser.add_argument("--delimiter", help=TEXT_OPTIONS["delimiter"])
    parser.add_argument("--encoding", default="utf-8", help=TEXT_OPTIONS["encoding"])
    add_embedding_options(parser)


def add_embedding_options(parser: ArgumentParser) -> None:
    """Add the flags that `open_model` reads, besides the model itself."""
    parser.add_argument(
        "--tokenizer", help="whitespace, words, chinese or icu (default: the model's)"
    )
    parser.add_argument("--tokenizer-file", help="the tokenizer.json of a safetensors table")
    parser.add_argument("--lowercase", action="store_true", default=None)
    parser.add_argument("--weighting", choices=["mean", "sif"], help="default: mean")
    parser.add_argument("--n-jobs", type=int, default=-1, help="threads (default: every CPU)")


def embed(args: Namespace) -> CommandReport | None:
    """Write a vector for each line of text, or each row of a table.

    Every text gets a row, in order. One that is empty or has no known word gets zeros.
    """
    from fastvec.io.outputs import atomic_output
    from fastvec.text.sources.batches import in_batches
    from fastvec.text.sources.fields import make_field
    from fastvec.text.sources.reading import read_source

    format = _choose_format(args)
    files = [file for source in args.sources for file in source_files(source)]
    check_file_outputs([*model_files(args), *files], [args.output])
    embed_batch, dim = open_model(args)
    field = make_field(args.field, args.header, args.delimiter)
    texts = chain.from_iterable(
        read_source(file, field, args.encoding, blocks=False) for file in files
    )
    matrices = map(embed_batch, in_batches(texts, max(1, BATCH_VALUES // dim)))
    is_stream = paths.is_stream(args.output)
    with atomic_output(args.output) as file:
        if is_stream and format in ("tsv", "csv"):
            n_texts = _write_lines(file, format, matrices)
        elif format == "npy":
            n_texts = _write_npy(file, matrices, dim)
        else:
            n_texts = _write_table(file, format, matrices, dim)
    if is_stream and not args.json:
        return None
    text = f"wrote {n_texts:,} vectors of {dim} dimensions to {printable(args.output)}"
    return CommandReport({"output": args.output, "texts": n_texts, "dim": dim}, text)


def _choose_format(args: Namespace) -> str:
    from fastvec.io.files import uncompressed_suffix
    from fastvec.io.tables.recognition import FORMAT_OF_SUFFIX

    format = args.format or (FORMAT_OF_SUFFIX | {".npy": "npy"}).get(
        uncompressed_suffix(args.output)
    )
    if format is None and not paths.is_stream(args.output):
        raise ValueError(
            f"cannot tell a format from the name {args.output!r}; end it in "
            f".{', .'.join(FORMATS)}, or give --format"
        )
    return format or "tsv"


def model_files(args: Namespace) -> list[str | None]:
    """Return the files that `open_model` reads."""
    return [None if str(args.model).startswith("hf://") else args.model, args.tokenizer_file]


def open_model(args: Namespace) -> tuple[Callable[[list[Any]], np.ndarray], int]:
    """Return the function that embeds a list of texts, and the number of dimensions."""
    model = fv.load(args.model, tokenizer=args.tokenizer_file)
    if model._kind == "Index":
        raise ValueError(
            f"{args.model} holds an Index, which cannot embed texts; give the model that made its "
            "vectors"
        )
    vectors = vectors_in(model, args.model)
    given = {name: getattr(args, name) for name in ("tokenizer", "lowercase", "weighting")}
    options = {name: value for name, value in given.items() if value is not None}
    if model._kind in ("TextEmbedder", "Doc2Vec"):
        if options:
            raise ValueError(
                f"a {model._kind} has its own options; leave out --{next(iter(options))}"
            )
        if model._kind == "Doc2Vec":
            model.set_params(progress=False)  # It would show a bar for each batch.
        return model.set_params(n_jobs=args.n_jobs).transform, vectors.dim
    if args.tokenizer is None and not tokenizer_of(vectors).splitter.is_known:
        raise ValueError(
            f"{args.model} does not say how its text was split; give --tokenizer words or "
            "whitespace, and --lowercase if its keys are in lower case"
        )
    return partial(vectors.embed, n_jobs=args.n_jobs, **options), vectors.dim


def _write_lines(file: IO[bytes], format: str, matrices: Iterable[np.ndarray]) -> int:
    """Write each matrix as soon as it comes, with no header, and return the number of rows."""
    from fastvec.io.tables.writing import write_table

    n_rows = 0
    for matrix in matrices:
        write_table(file, format, [], matrix, None)
        n_rows += len(matrix)
    return n_rows


def _write_npy(file: IO[bytes], matrices: Iterable[np.ndarray], dim: int) -> int:
    """Write one array, and return its number of rows.

    The header needs that number, so the values wait in a temporary file.
    """
    import shutil
    import tempfile

    from numpy.lib.format import write_array_header_1_0

    from fastvec.io.files import explain_full_temporary_folder

    n_rows = 0
    with tempfile.TemporaryFile(prefix="fastvec-") as values:
        for matrix in matrices:
            with explain_full_temporary_folder():
                values.write(matrix.data)
            n_rows += len(matrix)
        values.seek(0)
        write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (n_rows, dim)}
        )
        shutil.copyfileobj(values, file, 1 << 20)
    return n_rows


def _write_table(file: IO[bytes], format: str, matrices: Iterable[np.ndarray], dim: int) -> int:
    """Write the table that `Vectors.save` would, with row numbers as keys. Return its length."""
    from fastvec.io.tables.writing import to_arrow, write_table
    from fastvec.vectors.exchange import table_columns as names

    is_delimited = format in ("csv", "tsv")
    key_name = names.INTEGER_KEY_NAME if is_delimited else names.KEY_NAME
    no_keys = [(key_name, np.arange(0))]
    no_rows = np.empty((0, dim), np.float32)
    n_rows = 0
    with ExitStack() as stack:
        writer = None
        if is_delimited:
            write_table(file, format, no_keys, no_rows, names.DIMENSION_PREFIX)  # the header
        elif format != "jsonl":
            from pyarrow import ipc, parquet

            schema = to_arrow(no_keys, no_rows, names.VECTOR_NAME).schema
            # A dictionary of floats only costs time.
            open_parquet = partial(parquet.ParquetWriter, use_dictionary=False)
            open_writer = open_parquet if format == "parquet" else ipc.new_file
            writer = stack.enter_context(open_writer(file, schema))
        for matrix in matrices:
            keys = [(key_name, np.arange(n_rows, n_rows + len(matrix)))]
            if writer is None:
                write_table(file, format, keys, matrix, None if is_delimited else names.VECTOR_NAME)
            else:
                writer.write_table(to_arrow(keys, matrix, names.VECTOR_NAME))
            n_rows += len(matrix)
    return n_rows
