"""Merging many results in a tree of tasks, so that no worker has to hold them all."""

from collections.abc import Callable
from typing import TypeVar

Task = TypeVar("Task")

FAN_IN = 8  # results that one task merges


def tree_reduce(parts: list[Task], merge: Callable[[list[Task]], Task]) -> Task:
    """Return the task for all of one part or more. `merge` makes that for a few, in order."""
    while len(parts) > 1:
        parts = [merge(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0]
