"""An object that gensim's `save` wrote: its class, its attributes and its side files."""

from __future__ import annotations

import io
import math
import os
import re
from typing import NamedTuple

from fastvec._native.io.inert_pickle import Kind
from fastvec.core.logging import log_info
from fastvec.core.patterns import lazy_pattern
from fastvec.core.validation import MAX_DIM
from fastvec.io import paths
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.formats.gensim import values
from fastvec.io.formats.gensim.arrays import StoredArray, read_array, read_numbers, read_side_file
from fastvec.io.formats.gensim.signature import OLD_PROTOCOL
from fastvec.io.formats.gensim.values import Values
from fastvec.io.formats.other_kinds import describe_other_kind

# The classes that can be read, by the name that gensim 4 has for each.
KINDS = {
    "KeyedVectors": "KeyedVectors",
    "EuclideanKeyedVectors": "KeyedVectors",
    "Word2VecKeyedVectors": "KeyedVectors",
    "WordEmbeddingsKeyedVectors": "KeyedVectors",
    "FastTextKeyedVectors": "KeyedVectors",
    "Word2Vec": "Word2Vec",
    "FastText": "FastText",
    "Doc2Vec": "Doc2Vec",
    "Phrases": "Phrases",
    "Phraser": "FrozenPhrases",
    "FrozenPhrases": "FrozenPhrases",
}
READABLE = "gensim's KeyedVectors, Word2Vec, FastText, Doc2Vec and Phrases"
# The module and name of the first class, under protocols 2 and 3 or under 4 and 5.
FIRST_CLASS = lazy_pattern(
    rb"..\(?c([\w.]+)\n([\w.]+)\n|..(?:\x95.{8})?\x8c.([\w.]+)\x94?\x8c.([\w.]+)\x94?\x93",
    re.DOTALL,
)
HEAD_BYTES = 600  # They hold the name of the first class.
MAX_SIDE_FILES = 100  # of one object
# What follows the file's own name in a URL: a web address's query, or the archive around it.
URL_TAIL = lazy_pattern(r"(https?://[^?#]*|.*?://.*?(?=::)|.*)(.*)", re.DOTALL)


def read_object(name: str, file: io.BufferedReader) -> SavedObject:
    """Parse the pickle in the open file `name`. Raises `ValueError`, without the file's name."""
    with FileBuffer(file) as content:
        head = content.head(HEAD_BYTES)
        if OLD_PROTOCOL.match(head):
            raise ValueError("it is a pickle of protocol 0 or 1; save it with gensim's own save()")
        if other_kind := describe_other_kind(head):
            raise ValueError(f"it is {other_kind}")
        if first := FIRST_CLASS.match(head):  # Another kind is refused before the rest is read.
            _kind_of(*(part.decode() for part in first.groups() if part))
        data = content.read()
    try:
        root = values.parse(data)
    except ValueError:
        if re.search(rb"joblib\.numpy_pickle", data.data):
            raise ValueError("joblib.dump wrote it; save it with gensim's own save()") from None
        raise
    if not root.callable().are(Kind.NAME)[0]:
        raise ValueError(f"it is a pickle of no model; the only pickles that open are {READABLE}")
    kind = _kind_of(*root.callable().items().strings())
    log_info("read gensim's %s from a pickle of %d bytes", kind, len(data))
    return SavedObject(kind, root.state(), getattr(name, "location", name))


def _kind_of(module: str, name: str) -> str:
    """Return which of `KINDS` a class is, or raise."""
    if module.startswith("gensim.") and name in KINDS:
        return KINDS[name]
    advice = "; write it with its save() method" if module.startswith("fastvec.") else ""
    raise ValueError(
        f"it is a pickle of {f'{module}.{name}'!r:.100}, and the only pickles that open are "
        f"{READABLE}{advice}"
    )


class SavedObject(NamedTuple):
    """The `attributes` of a model in the file `path`, or of the part that `prefix` leads to.

    Methods take the names that an attribute has had over gensim's versions, and use the first that
    is set. Only those names go into the paths of side files, and nothing from the file does.
    """

    kind: str
    attributes: Values
    path: str
    prefix: str = ""  # such as ".wv"
    encoding: str | None = None  # of keys that Python 2 saved as bytes

    def get(self, *names: str) -> Values:
        """Return an attribute, which is None if the object lacks it."""
        found = (self.attributes.get(name) for name in names)
        return next((value for value in found if not value.is_none), self.attributes.get(names[0]))

    def part(self, name: str) -> SavedObject:
        """Return an inner object, or this one for a version that keeps its attributes here."""
        if (inner := self.get(name)).is_none:
            return self
        return self._replace(attributes=inner.state(), prefix=f"{self.prefix}.{name}")

    def number(self, *names: str, default: float | None = None) -> float:
        """Return a finite number. Without a `default`, the object must have it."""
        value = self.get(*names)
        if value.is_none and default is not None:
            return default
        number = read_numbers(value)[0].item()
        if value.is_none or not math.isfinite(number):
            raise value.damaged()
        return number

    def integer(self, *names: str, default: int | None = None) -> int:
        return math.ceil(self.number(*names, default=default))

    def array(self, *names: str) -> StoredArray | None:
        """Return an array from the pickle or from its side file, or None if there is none."""
        listed = self.get("__numpys").items()
        if len(listed) > MAX_SIDE_FILES or not all(map(str.isidentifier, listed.strings())):
            raise ValueError("its list of side files is damaged")
        for name in names:
            if listed.spell(name).any():
                return self._read_side_file(name)
            if not (record := self.get(name)).is_none:
                return StoredArray(read_array(record), is_stable=True)
        return None

    def matrix(self, *names: str, dim: int | None = None) -> StoredArray | None:
        """Return an array as `array` does, and check that it is a matrix with `dim` columns."""
        if (stored := self.array(*names)) is None:
            return None
        shape = stored.array.shape
        if len(shape) != 2 or not 0 < shape[1] <= MAX_DIM or dim not in (None, shape[1]):
            columns = dim or f"1 to {MAX_DIM:,}"
            raise ValueError(f"its {names[0]} has the shape {shape}, and needs {columns} columns")
        return stored

    def _read_side_file(self, name: str) -> StoredArray:
        is_url = paths.is_url(self.path)
        stem, tail = URL_TAIL.findall(self.path)[0] if is_url else (self.path, "")
        suffix = "npz" if stem.endswith((".gz", ".bz2")) else "npy"
        path = f"{stem}{self.prefix}.{name}.{suffix}{tail}"
        shown = paths.without_credentials(path)
        missing = ValueError(
            f"its side file {shown} is missing; gensim saves large arrays in such files, which "
            "must be copied and renamed with the model"
        )
        if not is_url and not os.path.isfile(path):  # Opening a pipe would wait for ever.
            raise missing
        try:
            return read_side_file(path)
        except (FileNotFoundError, KeyError):  # fsspec raises the latter inside an archive.
            raise missing from None
        except ValueError as error:
            raise ValueError(f"in its side file {shown}: {error}") from None
