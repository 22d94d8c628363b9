"""Opens a file by its content. Vectors come in many formats, and most else only as `.fv`."""

import io
import os
from typing import Any

from fastvec.base.saving import (
    is_saved_object,
    naming_file,
    read_saved_object,
    rebuild,
    wrong_kind_message,
)
from fastvec.io.files import open_single
from fastvec.io.formats.gensim.signature import is_pickle
from fastvec.io.paths import PathOrFile, is_folder, name_of, resolve, using_storage_options
from fastvec.vectors.exchange.options import LoadOptions
from fastvec.vectors.mapping import VectorMapping


def load_source(
    vectors_class: type[VectorMapping],
    source: PathOrFile,
    options: LoadOptions,
    only_vectors: bool = False,
) -> Any:
    """Return the object at a path or URL, or in an open file.

    With `only_vectors` or a limit, a model's file gives its `vectors_`, and a file without vectors
    is refused.
    """
    options = options.checked()
    with using_storage_options(options.storage_options):
        is_path = isinstance(source, str | os.PathLike)
        name = name_of(source)
        if (
            options.tokenizer is not None
            or name.startswith("hf://")
            or (is_path and is_folder(name))
        ):
            from fastvec.vectors.exchange.static_models import load_static_model

            with naming_file(name):
                if (model := load_static_model(vectors_class, source, options)) is not None:
                    return _with_key_type(model, options)
        if is_path and is_folder(name):
            from fastvec.vectors.exchange.readers import read_folder

            with naming_file(name := resolve(name)):
                return _with_key_type(read_folder(vectors_class, name, options), options)
        with open_single(source) as (name, file):
            return load_opened(vectors_class, name, file, options, only_vectors)


def load_opened(
    vectors_class: type[VectorMapping],
    name: str,
    file: io.BufferedReader,
    options: LoadOptions,
    only_vectors: bool = False,
) -> Any:
    """Do as `load_source`, for a file that `open_single` opened."""
    limit = options.limit
    with naming_file(name):
        if is_saved_object(file):
            options.refuse_table_options()
            kind, state = read_saved_object(file, options.verify)
            loaded = vectors_class._rebuild(state) if kind == "Vectors" else rebuild(kind, state)
            loaded._note_source(name, file)
            if only_vectors or limit is not None:
                loaded = _vectors_in(loaded, limit)
        elif is_pickle(file):
            from fastvec.vectors.exchange.gensim import load_pickle

            options.refuse_table_options()
            loaded = load_pickle(vectors_class, name, file, options, only_vectors)
        else:
            from fastvec.vectors.exchange.readers import read_vectors

            loaded = read_vectors(vectors_class, name, file, options)
        return _with_key_type(loaded, options)


def _with_key_type(loaded: Any, options: LoadOptions) -> Any:
    if options.key_type is int and isinstance(loaded, VectorMapping) and not loaded.keys().integer:
        from fastvec.vectors.exchange.readers import with_integer_keys

        return with_integer_keys(loaded)
    return loaded


def _vectors_in(loaded: Any, limit: int | None) -> VectorMapping:
    """Return the first `limit` of some vectors, or of a model's."""
    vectors = getattr(loaded, "vectors_", loaded)
    if isinstance(vectors, VectorMapping):
        return vectors if limit is None else vectors.head(limit)
    if limit is None:
        raise ValueError(wrong_kind_message(loaded._kind, "Vectors"))
    raise ValueError(f"limit applies to vectors, and it holds a {loaded._kind}")
