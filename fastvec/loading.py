"""`fv.load`: opens any supported file by its content."""

import io
import os
from typing import IO, Any

import fastvec
from fastvec.core.validation import check_choice, check_integer
from fastvec.io.container import HEADER_ERRORS, FileVersion, is_container, read_state
from fastvec.io.files import PEEK, PathLike, is_regular_file, open_single, seekable
from fastvec.vectors.internal import set_source_file
from fastvec.vectors.vectors import Vectors

# A file can only pick from these public classes, so loading runs no code of its choosing.
KINDS = [name for name in fastvec.__all__ if name[0].isupper() and name != "TextEmbedder"]


def load(
    path: PathLike, limit: int | None = None, key_type: type = str, *, verify: bool = False
) -> Any:
    """Open a file or URL, compressed or not.

    A `.fv` file gives back the kind of object that was saved, mapped and not read. word2vec text
    and binary, GloVe text and fastText's `.vec` and `.bin` give `Vectors`. `limit` keeps only the
    first vectors, of a trainer too. `key_type=int` reads keys without a type as integers.

    `verify=True` compares all of a `.fv` file with its checksums, and raises `ValueError` if it is
    damaged. That always happens to a file that is read and not mapped: a small or compressed one,
    a URL or a pipe. For example, `fv.load("vectors.fv", verify=True)` checks a fresh download.
    """
    check_choice("key_type", key_type, [str, int])
    check_choice("verify", verify, [False, True])
    if limit is not None:
        limit = check_integer("limit", limit, 0)
    with open_single(path) as (name, file):
        return load_opened(name, file, limit, key_type, verify)


def load_opened(
    name: str, file: io.BufferedReader, limit: int | None, key_type: type, verify: bool
) -> Any:
    """Do what `load` does, with what `open_single` gave."""
    try:
        if is_container(file.peek(PEEK)):
            loaded = _open_container(name, file, limit, verify)
        else:
            from fastvec.vectors.files import read

            loaded = read(Vectors, name, file, limit)
        if key_type is int and isinstance(loaded, Vectors) and not loaded.keys().integer:
            from fastvec.vectors.files import with_integer_keys

            loaded = with_integer_keys(loaded)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {str(error).removeprefix(name + ' is ')}") from None
    return loaded


def _open_container(name: str, file: IO[bytes], limit: int | None, verify: bool) -> Any:
    try:
        with seekable(file) as local:
            kind, state = read_state(local, verify=verify or not is_regular_file(file))
        if kind == "Checkpoint":
            raise ValueError("it is a checkpoint; pass it as checkpoint= to the run that wrote it")
        if kind not in KINDS:
            raise ValueError(
                f"it holds a {kind!r:.40}, which this version of fastvec does not know"
            )
        loaded = getattr(fastvec, kind)._from_state(state)
    except HEADER_ERRORS as error:
        raise ValueError(f"its header is damaged ({type(error).__name__}: {error})") from None
    if limit is not None:
        loaded = getattr(loaded, "vectors_", loaded)
        if not isinstance(loaded, Vectors):
            raise ValueError(f"limit applies to vectors, and it holds a {kind}")
        return loaded.head(limit)
    if isinstance(loaded, Vectors) and is_regular_file(file) and os.path.isfile(name):
        set_source_file(loaded, FileVersion.of(name, file))
    return loaded
