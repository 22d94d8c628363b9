"""Classifies Dask's collections lazily, with one copy of a model on each machine."""

from __future__ import annotations

import copy
import dataclasses
import fcntl
import os
import threading
import uuid
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from fastvec.core.state import State
from fastvec.embed.classifier.estimator.fitted import FittedClassifier
from fastvec.embed.classifier.estimator.predictions import Predictions
from fastvec.io.container import read_state, write_state
from fastvec.text.splitters import FunctionSplitter

Classifier = Any  # a `TextClassifier`, whose module imports this one

_mapping_lock = threading.Lock()


def classify_lazily(classifier: Classifier, method: str, texts: Any, *arguments: Any) -> Any:
    """Return a collection like `texts` that holds the result of a method for each of them."""
    import dask

    # Tasks use a copy, which a later fit cannot change. It has one thread, as Dask runs its own.
    frozen = copy.copy(classifier).set_params(n_jobs=1, init=None)
    if not hasattr(texts, "map_partitions"):
        raise TypeError(f"expected a Dask bag, Series or DataFrame; got {type(texts).__name__}")
    if getattr(texts, "ndim", 1) == 2:
        if len(texts.columns) != 1:
            raise TypeError("expected texts; got a table, so pick its column of text")
        texts = texts[texts.columns[0]]
    shared = SharedClassifier(frozen)
    task = dask.delayed(shared, name=shared.name, traverse=False)
    if not hasattr(texts, "dtype"):
        return texts.map_partitions(_classify_list, task, method, arguments)
    empty = _to_pandas(frozen, method, getattr(frozen, method)([], *arguments), texts._meta.index)
    return texts.map_partitions(
        _classify_series, task, method, arguments, meta=empty, enforce_metadata=False
    )


class SharedClassifier:
    """Carries a classifier to the workers. Those of one machine then map it from one file.

    Each worker has a link to that file in its own folder, which Dask removes however the worker
    ends. The link goes earlier, with this object, when no task needs it any more.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.name = f"fastvec-classifier-{uuid.uuid4().hex}"
        self._classifier = classifier
        self._is_mapped = False

    def __dask_tokenize__(self) -> str:
        return self.name

    def __getstate__(self) -> State:
        return vars(self) | {"_is_mapped": False}

    def open(self) -> Classifier:
        """Return the classifier. On a cluster, the first call gives up this process's own copy."""
        with _mapping_lock:
            if not self._is_mapped and (folder := _worker_folder()):
                self._map_file(folder / f"{self.name}.{uuid.uuid4().hex}")
                self._is_mapped = True
        return self._classifier

    def _map_file(self, path: Path) -> None:
        """Link or write the machine's file at `path`, and put its arrays in place of our own."""
        own = self._classifier._fit
        machine_folder = path.parent.parent
        descriptor = os.open(machine_folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # Closing the descriptor releases it.
            if not any(_link(other, path) for other in machine_folder.glob(f"*/{self.name}.*")):
                write_state(path, "TextClassifier", own.state())
        finally:
            os.close(descriptor)
        weakref.finalize(self, path.unlink, missing_ok=True)
        with open(path, "rb") as file:
            mapped = FittedClassifier.from_state(read_state(file)[1])
        tokenizer = own.model.features.tokenizer
        if tokenizer and isinstance(tokenizer.splitter, FunctionSplitter):  # No file holds that.
            features = dataclasses.replace(mapped.model.features, tokenizer=tokenizer)
            mapped = mapped.with_model(dataclasses.replace(mapped.model, features=features))
        self._classifier._fit = mapped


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


def _classify_list(
    texts: Any, shared: SharedClassifier, method: str, arguments: tuple[Any, ...]
) -> list[Any]:
    """Return a result for each text of a bag's partition. This runs on a worker."""
    result = getattr(shared.open(), method)(texts, *arguments)
    if isinstance(result, Predictions):
        return [Predictions(own, row[: len(own)]) for own, row in zip(*result, strict=True)]
    return result.tolist() if getattr(result, "ndim", 0) == 1 else list(result)


def _classify_series(
    texts: Any, shared: SharedClassifier, method: str, arguments: tuple[Any, ...]
) -> Any:
    """Return the results for a partition of a Series, with its index. This runs on a worker."""
    classifier = shared.open()
    result = getattr(classifier, method)(texts, *arguments)
    return _to_pandas(classifier, method, result, texts.index)


def _to_pandas(classifier: Classifier, method: str, result: Any, index: Any) -> Any:
    """Return the result of a method as a Series or a DataFrame with a row for each text."""
    import pandas

    if isinstance(result, Predictions):
        probabilities = [row[: len(own)].tolist() for own, row in zip(*result, strict=True)]
        columns = {"labels": result.labels, "probabilities": probabilities}
        return pandas.DataFrame(columns, index, dtype=object)
    if isinstance(result, list):
        return pandas.Series(result, index, object, "labels")
    if np.ndim(result) == 1:
        return pandas.Series(result, index, name="label" if method == "predict" else "score")
    return pandas.DataFrame(result, index, None if method == "embed" else classifier.classes_)
