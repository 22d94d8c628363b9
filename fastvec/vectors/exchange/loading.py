"""Opens a file by its content. Vectors come in many formats, and all else only as `.fv`."""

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
from fastvec.core.validation import check_choice, check_integer
from fastvec.io.container import FileVersion
from fastvec.io.files import is_regular_file
from fastvec.vectors.mapping import VectorMapping

LOAD_ENTRIES = {
    "load_options": """
        path : str or os.PathLike
            A file or URL, compressed or not.
        limit : int or None, default None
            Keep only this many of the first vectors. A model's file then gives its vectors.
        key_type : str or int, default str
            With `int`, keys that the file stores as text are read as integers.
        verify : bool, default False
            Whether to compare the whole of a large, mapped `.fv` file with its checksums, as after
            a download. A small or compressed file, a URL or a pipe always is.
    """
}


def check_load_options(limit: int | None, key_type: type, verify: bool) -> None:
    check_choice("key_type", key_type, [str, int])
    check_choice("verify", verify, [False, True])
    if limit is not None:
        check_integer("limit", limit, 0)


def load_opened(
    vectors_class: type[VectorMapping],
    name: str,
    file: io.BufferedReader,
    *,
    limit: int | None = None,
    key_type: type = str,
    verify: bool = False,
    only_vectors: bool = False,
) -> Any:
    """Return the object in a file that `open_single` opened. The options are those of `fv.load`.

    With `only_vectors` or a `limit`, a model's file gives its `vectors_`, and a file without
    vectors is refused.
    """
    with naming_file(name):
        if is_saved_object(file):
            kind, state = read_saved_object(file, verify)
            loaded = vectors_class._rebuild(state) if kind == "Vectors" else rebuild(kind, state)
            if only_vectors or limit is not None:
                loaded = _vectors_in(loaded, limit)
            if kind == "Vectors" and limit is None and _is_local(name, file):
                loaded._source_file = FileVersion.of(name, file)
        else:
            from fastvec.vectors.exchange.files import read_vectors

            loaded = read_vectors(vectors_class, name, file, None if limit is None else int(limit))
        if key_type is int and isinstance(loaded, VectorMapping) and not loaded.keys().integer:
            from fastvec.vectors.exchange.files import with_integer_keys

            loaded = with_integer_keys(loaded)
    return loaded


def _vectors_in(loaded: Any, limit: int | None) -> VectorMapping:
    """Return the first `limit` of some vectors, or of a model's."""
    vectors = getattr(loaded, "vectors_", loaded)
    if isinstance(vectors, VectorMapping):
        return vectors if limit is None else vectors.head(limit)
    if limit is None:
        raise ValueError(wrong_kind_message(loaded._kind, "Vectors"))
    raise ValueError(f"limit applies to vectors, and it holds a {loaded._kind}")


def _is_local(name: str, file: io.BufferedReader) -> bool:
    """Return whether an open file is a plain one on this machine, which others can map by name."""
    return is_regular_file(file) and os.path.isfile(name)
