"""Saving an object as a `.fv` file, and opening one as the class that wrote it."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, ClassVar

import fastvec
from fastvec.base.layouts import ESTIMATOR, LAYOUTS
from fastvec.base.registry import class_names
from fastvec.core.state import State, check_layout
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_choice
from fastvec.io.container import is_container, read_state, write_state
from fastvec.io.files import PEEK, is_regular_file, open_single, seekable
from fastvec.io.paths import PathOrFile, hide_credentials, without_credentials

if TYPE_CHECKING:
    from typing_extensions import Self

KINDS = class_names()  # A file can pick only from these, so loading runs no code of its choosing.


class Saveable:
    """An object that a `.fv` file can hold. A subclass defines `_state` and `_from_state`."""

    _kind: ClassVar[str]  # the name of its class in a file

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("fastvec."):  # A user's subclass is saved as its parent.
            cls._kind = cls.__name__

    def save(self, path: PathOrFile) -> None:
        """Write this object as a `.fv` file, which `load` and `fv.load` open.

        If that fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str, os.PathLike or file object
            The file or URL to write. A suffix such as `.gz` compresses it.
        """
        with ThreadLimit(getattr(self, "n_jobs", -1)):
            write_state(path, self._kind, self._state())

    @classmethod
    def load(cls, path: PathOrFile, *, verify: bool = False) -> Self:
        """Open a file that `save` of this class wrote. Loading runs no code from the file.

        `Word2Vec`, `Doc2Vec` and `Phrases` also open gensim's files, and `Word2Vec` opens
        fastText's `.bin`.

        Parameters
        ----------
        path : str, os.PathLike or file object
            A `.fv` file or URL, compressed or not.
        verify : bool, default False
            Whether to compare the whole of a large, mapped file with its checksums. Any other
            file always is.

        Returns
        -------
        object
            An instance of this class.

        Raises
        ------
        ValueError
            If the file is damaged, or holds an object of another class.
        """
        check_choice("verify", verify, [False, True])
        with open_single(path) as (name, file), naming_file(name):
            if not is_saved_object(file):
                return cls._load_foreign(name, file)
            kind, state = read_saved_object(file, verify)
            if kind != cls._kind:
                raise ValueError(wrong_kind_message(kind, cls._kind))
            loaded = cls._rebuild(state)
            loaded._note_source(name, file)
            return loaded

    def _note_source(self, name: str, file: io.BufferedReader) -> None:
        """Take note of the open `.fv` file that this object came from, for other processes."""

    @classmethod
    def _load_foreign(cls, name: str, file: io.BufferedReader) -> Self:
        """Read an open file that is not `.fv`. A class that knows other formats overrides this."""
        raise ValueError(f"it is not a .fv file, and so holds no {cls._kind}")

    @classmethod
    def _rebuild(cls, state: State) -> Self:
        """Rebuild an object from a state that comes from a file, whose structure may be wrong."""
        check_layout(state, LAYOUTS.get(cls._kind, ESTIMATOR))
        return cls._from_state(state)

    def _state(self) -> State:
        """Return all that the file holds."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """Rebuild an object from a state that fits its layout. Wrong values raise `ValueError`."""
        raise NotImplementedError


def is_saved_object(file: io.BufferedReader) -> bool:
    """Return whether an open file begins as a `.fv` file does, without moving in it."""
    return is_container(file.peek(PEEK))


def read_saved_object(file: IO[bytes], verify: bool) -> tuple[str, State]:
    """Return the kind of an open `.fv` file, which is one of `KINDS`, and its state."""
    with seekable(file) as local:
        kind, state = read_state(local, verify=verify or not is_regular_file(file))
    if kind == "Checkpoint":
        raise ValueError("it is a checkpoint; pass it as checkpoint= to the run that wrote it")
    if kind not in KINDS:
        raise ValueError(f"it holds a {kind!r:.40}, which this version of fastvec does not know")
    return kind, state


def rebuild(kind: str, state: State) -> Any:
    """Return the object of a public class that a state describes."""
    check_choice("the kind of a saved object", kind, KINDS)
    return getattr(fastvec, kind)._rebuild(state)


def wrong_kind_message(found: str, wanted: str) -> str:
    article = "an" if found[0] in "AEI" else "a"
    return f"it holds {article} {found}, and no {wanted}; open it with fv.{found}.load or fv.load"


@contextmanager
def naming_file(name: str) -> Iterator[None]:
    """Put a file's name before the message of any `ValueError` that reading it raises."""
    try:
        yield
    except ValueError as error:
        name = without_credentials(name)
        cause = hide_credentials(str(error)).removeprefix(f"{name} is ")
        raise ValueError(f"cannot load {name}: {cause}") from None
