"""What a search needs from `Vectors`, or from a snapshot of an `Index`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key

if TYPE_CHECKING:
    from fastvec._native.search.knn import RowSet
    from fastvec.search.exact import ExactIndex
    from fastvec.search.segmented import SegmentedSearch


class KeyFinder(Protocol):
    """These methods of `Keys`."""

    integer: bool

    def find(self, keys: Iterable[Any]) -> NDArray[np.int64]: ...
    def rows(self, keys: Iterable[Any], skip_unknown: bool = False) -> NDArray[np.int64]: ...
    def lists_at(self, rows: NDArray[np.int64]) -> list[list[Key]]: ...
    def list_in_order(self, keys: Any) -> list[Any]: ...


class RowReader(Protocol):
    def rows(self, rows: NDArray[np.int64]) -> NDArray[np.float32]: ...


class Searchable(Protocol):
    """Keys, a storage and a search structure, which number the rows alike."""

    @property
    def dim(self) -> int: ...
    @property
    def _keys(self) -> KeyFinder: ...
    @property
    def _storage(self) -> RowReader: ...
    @property
    def _index(self) -> ExactIndex | SegmentedSearch: ...
    @property
    def _live_rows(self) -> RowSet:
        """The rows that have not been removed."""

    def __getitem__(self, key: Key) -> NDArray[np.float32]: ...
    def _look_up(self, keys: list[Any]) -> NDArray[np.float32]: ...
    def _has_vectors(self, keys: list[Any]) -> NDArray[np.bool_]: ...
