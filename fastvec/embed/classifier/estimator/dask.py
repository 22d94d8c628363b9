"""Classifies Dask's collections lazily, with one copy of a model on each machine."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

import numpy as np

from fastvec.core.state import State
from fastvec.distributed.collections import SharedModel, as_bag_or_series
from fastvec.embed.classifier.estimator.fitted import FittedClassifier
from fastvec.embed.classifier.estimator.predictions import Predictions
from fastvec.text.splitters import FunctionSplitter

Classifier = Any  # a `TextClassifier`, whose module imports this one


def classify_lazily(classifier: Classifier, method: str, texts: Any, *arguments: Any) -> Any:
    """Return a collection like `texts` that holds the result of a method for each of them."""
    # Tasks use a copy, which a later fit cannot change. It has one thread, as Dask runs its own.
    frozen = copy.copy(classifier).set_params(n_jobs=1, init=None)
    texts = as_bag_or_series(texts)
    task = SharedClassifier(frozen).as_task()
    if not hasattr(texts, "dtype"):
        return texts.map_partitions(_classify_list, task, method, arguments)
    empty = _to_pandas(frozen, method, getattr(frozen, method)([], *arguments), texts._meta.index)
    return texts.map_partitions(
        _classify_series, task, method, arguments, meta=empty, enforce_metadata=False
    )


class SharedClassifier(SharedModel[Classifier]):
    """A classifier on its way to the workers."""

    kind = "classifier"

    def _state_of(self, model: Classifier) -> State:
        return model._fit.state()

    def _with_state(self, model: Classifier, state: State) -> Classifier:
        mapped = FittedClassifier.from_state(state)
        tokenizer = model._fit.model.features.tokenizer
        if tokenizer and isinstance(tokenizer.splitter, FunctionSplitter):  # No file holds that.
            features = dataclasses.replace(mapped.model.features, tokenizer=tokenizer)
            mapped = mapped.with_model(dataclasses.replace(mapped.model, features=features))
        model._fit = mapped
        return model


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
