"""Reads keyed vectors for the commands: from files of vectors, or from texts through a model."""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np

import fastvec as fv
from fastvec.cli.common import parse_column, source_files, vectors_in
from fastvec.cli.embed import BATCH_VALUES, add_embedding_options, model_files, open_model
from fastvec.cli.files import add_reading_options, load_options
from fastvec.cli.train import TEXT_OPTIONS
from fastvec.core.keys import Key, Keys
from fastvec.core.patterns import parse_int64
from fastvec.vectors.index.description import has_integer_keys

SOURCES_HELP = "files of vectors, .npy matrices or indexes; with --model, texts; - is stdin"
METRIC_HELP = "cosine (default), dot or euclidean"
MODEL_FLAGS = ["field", "tokenizer", "tokenizer_file", "lowercase", "weighting"]
# The flags of `add_reading_options`, as they are when none is given.
NO_READING_OPTIONS = {"integer_keys": False, "number_rows": False} | dict.fromkeys(
    ["encoding", "key_column", "keys", "columns", "header", "delimiter"]
)


def add_source_options(parser: ArgumentParser) -> None:
    """Add the flags that `read_sources` reads."""
    parser.add_argument(
        "--model", help="embed texts with these vectors, static model, TextEmbedder or Doc2Vec"
    )
    parser.add_argument(
        "--field", type=parse_column, help=f"{TEXT_OPTIONS['field']} (default: text)"
    )
    add_embedding_options(parser)
    add_reading_options(parser)


def check_source_options(args: Namespace) -> None:
    """Refuse flags that would have no effect."""
    if args.model is None:
        refuse_flags(args, MODEL_FLAGS, "is for texts, and needs --model")
    else:
        refuse_flags(args, ["keys", "columns"], "is for vectors, and --model reads texts")
    if args.number_rows:
        refuse_flags(args, ["key_column", "keys"], "and --number-rows both give the keys")


def refuse_flags(args: Namespace, names: Iterable[str], reason: str) -> None:
    """End with a usage error if any of these flags was given."""
    for name in names:
        if (value := getattr(args, name)) is not NO_READING_OPTIONS.get(name):
            negation = "no-" if value is False else ""
            args.parser.error(f"--{negation}{name.replace('_', '-')} {reason}")


def input_files(args: Namespace, sources: list[str]) -> list[str | None]:
    """Return the files that `read_sources` reads."""
    if args.model is None:
        return [args.keys, *map(input_path, sources)]
    return [*model_files(args), *(file for source in sources for file in source_files(source))]


def read_sources(args: Namespace, sources: list[str]) -> fv.Vectors | fv.Index:
    """Return the rows of all the sources. One that is an index, and is alone, stays an index."""
    if args.model is not None:
        return _embed_sources(args, sources)
    loaded = [_load_source(source, args) for source in sources]
    if len(loaded) == 1:
        return searchable_in(loaded[0], sources[0])
    parts = list(map(vectors_in, loaded, sources))
    for source, part in zip(sources, parts, strict=True):
        check_dim(source, part.dim, sources[0], parts[0].dim)
    matrix = np.concatenate([part.matrix for part in parts])
    if args.number_rows or all(has_row_numbers(part) for part in parts):
        return fv.Vectors(range(len(matrix)), matrix)
    return fv.Vectors([key for part in parts for key in part], matrix)


def input_path(name: str) -> str:
    return "/dev/stdin" if name == "-" else name


def _load_source(source: str, args: Namespace) -> Any:
    """Load vectors, and point to --model if the file seems to be a table of texts."""
    from fastvec.vectors.exchange.table_columns import NO_NUMBERS

    try:
        loaded = fv.load(input_path(source), **load_options(args))
    except ValueError as error:
        if str(error).endswith(NO_NUMBERS):
            raise ValueError(f"{error}; texts need --model") from None
        raise
    if args.columns is None and isinstance(loaded, fv.Vectors) and loaded.dim == 1:
        warnings.warn(
            f"the vectors of {source} are single numbers; texts need --model", stacklevel=1
        )
    return loaded


def searchable_in(loaded: Any, path: str) -> fv.Vectors | fv.Index:
    """Return what `fv.load` gave if it is an index, or else its vectors."""
    return loaded if isinstance(loaded, fv.Index) else vectors_in(loaded, path)


def metric_of(target: fv.Vectors | fv.Index) -> str:
    return target.metric if isinstance(target, fv.Index) else "cosine"


def has_row_numbers(vectors: fv.Vectors) -> bool:
    """Return whether the keys are 0, 1, 2 and so on, as those of a file without keys are."""
    keys = vectors.keys()
    return keys.integer and keys[-1:] == [len(keys) - 1] and keys == list(range(len(keys)))


def check_dim(name: str, dim: int, other_name: str, other_dim: int) -> None:
    if dim != other_dim:
        raise ValueError(f"{name} has {dim} dimensions, and {other_name} has {other_dim}")


def _embed_sources(args: Namespace, sources: list[str]) -> fv.Vectors:
    """Return a vector for each text, under the key in its row or else under its number."""
    from fastvec.cli.indexes.texts import pack_keys, read_keyed_texts
    from fastvec.text.sources.batches import in_batches

    embed, dim = open_model(args)
    files = [file for source in sources for file in source_files(source)]
    cells: list[Any] = []
    batches = in_batches(read_keyed_texts(files, args, cells), max(1, BATCH_VALUES // dim))
    matrix = np.concatenate([np.empty((0, dim), np.float32), *map(embed, batches)])
    keys = pack_keys(cells, len(matrix), args.integer_keys)
    if len(empty := np.flatnonzero(~matrix.any(axis=1))):
        warnings.warn(
            f"{len(empty):,} of the texts have no known word, and get zeros; the first has the "
            f"key {keys[empty[0]]!r}",
            stacklevel=1,
        )
    return fv.Vectors(keys, matrix)


def as_keys_of(target: fv.Vectors | fv.Index, words: Iterable[Key]) -> list[Key]:
    """Return words with the type of the target's keys. Any that is no numeral stays a string."""
    if not (has_integer_keys(target) if isinstance(target, fv.Index) else target.keys().integer):
        return list(map(str, words))
    return [word if (number := parse_int64(str(word))) is None else number for word in words]


def read_keys(target: fv.Vectors | fv.Index, flag: str, path: str) -> list[Key]:
    """Return the lines of a file as the target's keys, each once."""
    from fastvec.text.tokenizer import read_word_list

    words = read_word_list(flag, input_path(path))
    return list(dict.fromkeys(as_keys_of(target, words)))


def read_mask(target: fv.Vectors | fv.Index, args: Namespace) -> np.ndarray | None:
    """Return the mask of the keys in the file of --among, or None without that flag."""
    if args.among is None:
        return None
    keys: Keys = target.keys()
    mask = np.zeros(len(keys), bool)
    try:
        mask[keys.rows(read_keys(target, "--among", args.among), args.skip_unknown)] = True
    except KeyError as error:
        raise unknown_key_error(error, "in --among") from None
    return mask


def unknown_key_error(error: KeyError, role: str) -> ValueError:
    return ValueError(
        f"the key {error.args[0]!r:.80} {role} is not in the index; --skip-unknown passes over it"
    )
