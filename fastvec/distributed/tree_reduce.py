"""Merging many results in a tree of tasks, so that no worker has to hold them all."""

from collections.abc import Callable
from typing import TypeVar

Pending = TypeVar("Pending")  # a Dask future or delayed value

FAN_IN = 8  # results that one task merges


def tree_reduce(parts: list[Pending], merge: Callable[[list[Pending]], Pending]) -> Pending:
    """Return the pending result of merging all `parts`, of which there must be at least one.

    `merge` makes the task that merges a list of up to `FAN_IN` consecutive parts.
    """
    while len(parts) > 1:
        parts = [merge(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0]
