"""Lazy results for the texts of a Dask collection, with one copy of a model on each machine."""

from __future__ import annotations

import fcntl
import os
import threading
import uuid
import weakref
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from fastvec.core.state import State
from fastvec.io.container import read_state, write_state

Model = TypeVar("Model")

_mapping_lock = threading.Lock()


def as_bag_or_series(texts: Any) -> Any:
    """Return a Dask bag or Series as it is, and a DataFrame's only column."""
    if not hasattr(texts, "map_partitions"):
        raise TypeError(f"expected a Dask bag, Series or DataFrame; got {type(texts).__name__}")
    if getattr(texts, "ndim", 1) == 1:
        return texts
    if len(texts.columns) != 1:
        raise TypeError("expected texts; got a table, so pick its column of text")
    return texts[texts.columns[0]]


class SharedModel(ABC, Generic[Model]):
    """Carries a model to the workers. Those of one machine then map it from one file.

    Each worker has a link to that file in its own folder, which Dask removes however the worker
    ends. The link goes earlier, with this object, when no task needs it any more.
    """

    kind: ClassVar[str]  # names the file

    def __init__(self, model: Model) -> None:
        self.name = f"fastvec-{self.kind}-{uuid.uuid4().hex}"
        self._model = model
        self._is_mapped = False

    @abstractmethod
    def _state_of(self, model: Model) -> State:
        """Return what the file holds of the model."""

    @abstractmethod
    def _with_state(self, model: Model, state: State) -> Model:
        """Return the model with the arrays of a state, which are mapped, in place of its own."""

    def __dask_tokenize__(self) -> str:
        return self.name

    def __getstate__(self) -> State:
        return vars(self) | {"_is_mapped": False}

    def as_task(self) -> Any:
        """Return this object as one task, which the tasks of all partitions can take."""
        import dask

        return dask.delayed(self, name=self.name, traverse=False)

    def open(self) -> Model:
        """Return the model. On a cluster, the first call gives up this process's own copy."""
        with _mapping_lock:
            if not self._is_mapped and (folder := _worker_folder()):
                self._map_file(folder / f"{self.name}.{uuid.uuid4().hex}")
                self._is_mapped = True
        return self._model

    def _map_file(self, path: Path) -> None:
        """Link or write the machine's file at `path`, and put its arrays in place of our own."""
        machine_folder = path.parent.parent
        descriptor = os.open(machine_folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # Closing the descriptor releases it.
            if not any(_link(other, path) for other in machine_folder.glob(f"*/{self.name}.*")):
                write_state(path, self.kind, self._state_of(self._model))
        finally:
            os.close(descriptor)
        weakref.finalize(self, path.unlink, missing_ok=True)
        with open(path, "rb") as file:
            self._model = self._with_state(self._model, read_state(file)[1])


def _worker_folder() -> Path | None:
    """Return the scratch folder of the worker that runs this task, or None outside a cluster."""
    try:
        from distributed import get_worker

        return Path(get_worker().local_directory)
    except (ImportError, ValueError):
        return None


def _link(existing: Path, path: Path) -> bool:
    """Give another worker's file a second name. It may have been removed since it was listed."""
    try:
        os.link(existing, path)
    except OSError:
        return False
    return True
