"""Embeds the texts of a Dask bag, Series or DataFrame lazily, where they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.state import State
from fastvec.distributed.collections import SharedModel, as_bag_or_series

Vectors = Any  # The module of that class imports this one.
Embed = Callable[[Vectors, Any], NDArray[np.float32]]
"""Returns a row for each text, given the vectors and the texts. It must pickle."""


class SharedVectors(SharedModel[Vectors]):
    """Vectors on their way to the workers."""

    kind = "vectors"

    def _state_of(self, model: Vectors) -> State:
        return model._state()

    def _with_state(self, model: Vectors, state: State) -> Vectors:
        mapped = model._from_state(state)
        return model._from_parts(
            mapped._keys,
            mapped._storage,
            counts=mapped._counts,
            tokenizer=model._tokenizer,  # It may split with a function, which no file holds.
            subwords=mapped._subwords,
        )


def embed_lazily(vectors: Vectors, texts: Any, embed: Embed) -> Any:
    """Return a bag of rows for a bag, and otherwise a DataFrame with the index of the texts."""
    texts = as_bag_or_series(texts)
    no_rows = embed(vectors, [])  # This checks the options now, and not in the first task.
    task = SharedVectors(vectors).as_task()
    if not hasattr(texts, "dtype"):
        return texts.map_partitions(partial(_embed_list, embed), task)
    import pandas

    empty = pandas.DataFrame(no_rows, texts._meta.index)
    return texts.map_partitions(
        partial(_embed_series, embed), task, meta=empty, enforce_metadata=False
    )


def _embed_list(embed: Embed, texts: Any, shared: SharedVectors) -> list[NDArray[np.float32]]:
    """Return a row for each text of a bag's partition. This runs on a worker."""
    return list(embed(shared.open(), list(texts)))


def _embed_series(embed: Embed, texts: Any, shared: SharedVectors) -> Any:
    """Return the rows of a partition of a Series, with its index. This runs on a worker."""
    import pandas

    return pandas.DataFrame(embed(shared.open(), texts), texts.index)
