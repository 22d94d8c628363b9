"""Turns a static sentence model's files into vectors with its tokenizer."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastvec.core.state import State
from fastvec.core.threads import count_threads, run_threads
from fastvec.core.validation import MAX_DIM, check_integer
from fastvec.io import paths
from fastvec.io.formats import static_model
from fastvec.io.formats.static_model import ModelFiles, StaticModel
from fastvec.text.subword.definition import Definition
from fastvec.text.subword.encoder import SubwordEncoder
from fastvec.text.subword.parsing import parse_definition
from fastvec.text.subword.splitter import NO_LIMIT, SubwordSplitter
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.exchange.options import LoadOptions
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage import STORAGES
from fastvec.vectors.validation import check_finite

V = TypeVar("V", bound=VectorMapping)

MAX_PADDING_ROWS = 512


class _ReadyTokenizer(NamedTuple):
    document: State
    definition: Definition
    table_rows: NDArray[np.int64]  # for each token
    encoder: SubwordEncoder


def load_static_model(
    vectors_class: type[V], source: paths.PathOrFile, options: LoadOptions
) -> V | None:
    """Return the static model that a folder, a hub's name or `options.tokenizer` gives, if any."""
    name = paths.name_of(source)
    if name.startswith("hf://") and static_model.HUB_MODEL.fullmatch(name):
        files = static_model.find_files(static_model.download(name), options.tokenizer)
    elif paths.is_folder(name) and static_model.is_model_folder(paths.resolve(name)):
        files = static_model.find_files(paths.resolve(name), options.tokenizer)
    elif options.tokenizer is not None:
        files = ModelFiles(source, options.tokenizer)
    else:
        return None
    options.refuse_table_options()
    tensors, tokenizer = _read_files(files)
    model = static_model.assemble(files, tensors, tokenizer.document)
    vectors = _to_vectors(vectors_class, model, tokenizer)
    return vectors if options.limit is None else vectors.head(options.limit)


def _read_files(files: ModelFiles) -> tuple[dict[str, np.ndarray], _ReadyTokenizer]:
    """Read the table on a second thread, which needs no GIL, while the tokenizer is set up.

    A download stays on this thread, where Ctrl-C stops it and `storage_options` apply.
    """
    is_remote = any(paths.is_url(paths.name_of(file)) for file in (files.table, files.tokenizer))
    jobs: list[Callable[[], Any]] = [
        partial(static_model.read_table, files.table),
        partial(_set_up, files.tokenizer),
    ]
    results = run_threads(lambda job: job(), jobs, 1 if is_remote else count_threads(-1))
    return results[0], results[1]


def _set_up(source: paths.PathOrFile) -> _ReadyTokenizer:
    """Read a tokenizer and build its encoder, which finds out if the library refuses it."""
    content = static_model.read_tokenizer(source)
    definition, table_rows = parse_definition(content)
    return _ReadyTokenizer(content.document, definition, table_rows, SubwordEncoder(definition))


def _to_vectors(vectors_class: type[V], model: StaticModel, tokenizer: _ReadyTokenizer) -> V:
    _, definition, table_rows, encoder = tokenizer
    table = model.table
    check_integer("the dimension", table.shape[1], 1, MAX_DIM)
    n_needed = int(table_rows.max(initial=-1)) + 1
    # Some tables are padded to a round number of rows. More rows than that mean another tokenizer.
    if not 0 < n_needed <= len(table) <= n_needed + MAX_PADDING_ROWS or table_rows.min() < 0:
        raise ValueError(
            f"its table has {len(table):,} rows, and the tokenizer has {n_needed:,} tokens; "
            "they belong to different models"
        )

    keys = definition.tokens
    ids = np.flatnonzero(~np.isin(table_rows, model.placeholder_ids))
    if len(ids) < len(keys):
        keys = keys.take(ids)
    if not np.array_equal(table_rows[ids], np.arange(len(table))):
        table = table[table_rows[ids]]
    check_finite(keys, table)
    rows = np.full(len(table_rows), -1, np.int32)
    rows[ids] = np.arange(len(ids))

    max_tokens = max_characters = NO_LIMIT
    if model.max_tokens is not None:
        max_tokens = check_integer("max_length", model.max_tokens, 0, NO_LIMIT)
        if model.owner == "model2vec":  # It cuts the text first, to save tokenizing the rest.
            max_characters = min(max_tokens * definition.median_token_length(), NO_LIMIT)
    splitter = SubwordSplitter(
        definition,
        rows,
        max_characters,
        max_tokens,
        skips_unknown=model.owner == "model2vec",
        unit_length=model.unit_length,
    )
    splitter.prepare(encoder)
    storage = STORAGES[table.dtype.name].encode(table, keys)
    return vectors_class._from_parts(
        keys, storage, counts=None, tokenizer=Tokenizer(splitter), subwords=None
    )
