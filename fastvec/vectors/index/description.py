"""Facts about an index that the commands need, and that its public methods do not give cheaply."""

from typing import Any

from fastvec.vectors.index.index import Index


def has_integer_keys(index: Index) -> bool:
    """Return `index.keys().integer`, without gathering the keys."""
    return index._snapshot._keys.integer


def describe(index: Index) -> dict[str, Any]:
    """Return an index's options, and how it is built. None means that it has no such fact."""
    keys = index.keys()
    segments = index._snapshot.segments
    ivfs = [segment.ivf for segment in segments if segment.ivf]
    sample = index._settings.goal.queries
    return {
        "dim": index.dim,
        "metric": index.metric,
        "recall": index.recall,
        "storage": index.storage,
        "keys": len(keys),
        "key_type": ("int" if keys.integer else "str") if keys else None,
        "first": keys[:5],
        "segments": [segment.n_rows for segment in segments],
        "ivf_rows": sum(ivf.n_rows for ivf in ivfs) or None,
        "ivf_cells": sum(len(ivf.cells.sizes) for ivf in ivfs) or None,
        "calibration_queries": None if sample is None else len(sample),
    }
