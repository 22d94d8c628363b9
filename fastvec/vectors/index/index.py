"""`Index`: vectors that change by key while they are being searched."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.base.saving import Saveable
from fastvec.base.spellings import ExplainsNames
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys, as_keys
from fastvec.core.memory import call_aligned
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import MAX_DIM, check_choice, check_integer, check_number
from fastvec.io.checksums import verify_mapped
from fastvec.search.ivf.inverted_file import Goal
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.vectors.index import changes
from fastvec.vectors.index.segment import KeyedRows, Segment, join_rows
from fastvec.vectors.index.snapshot import Snapshot
from fastvec.vectors.index.validation import as_matrix, check_stored_rows, copy_rows, pack_keys
from fastvec.vectors.queries.filters import QUERY_ENTRIES, Among
from fastvec.vectors.queries.ranking import search_batch
from fastvec.vectors.queries.results import ScoredPairs, SearchResult
from fastvec.vectors.queries.terms import Query, resolve_each
from fastvec.vectors.queries.thresholds import find_duplicates, search_within
from fastvec.vectors.storage import STORAGES
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from typing_extensions import Self

METRICS = ["cosine", "dot", "euclidean"]
MIN_SAMPLE = 100  # queries that `calibrate` needs
MAX_SAMPLE = 2048  # queries that it keeps


@fill_docstring()
class Index(Saveable, ExplainsNames):
    """Vectors that can be added, replaced and removed by key, and searched all the while.

    Any number of threads may query and change an index. A query sees a whole change or none of it,
    and never waits for one. Keys are all strings or all integers, and are compared exactly, as a
    dictionary's are.

    Parameters
    ----------
    dim : int
        The number of values in each vector.
    metric : "cosine", "dot" or "euclidean", default "cosine"
        The score. A Euclidean score is the distance, so that the lowest is best.
    recall : float, default 1.0
        The share of the true nearest keys that a search finds, on average. 1 is exact. Below that,
        the index measures its own recall, and does the least work that reaches this one. Scores
        are always exact.
    storage : "float32", "float16", "int8", "int4" or "pq", default "float32"
        How the rows are held, as in `Vectors.compress`. Scores and recall refer to the rows as they
        are held. The last three apply once there are some thousands of new rows, or on `compact`.

    Attributes
    ----------
    dim, metric, recall, storage
        The parameters, which cannot be changed.

    Examples
    --------
    >>> import fastvec as fv
    >>> index = fv.Index(2)
    >>> index.add(["east", "north", "west"], [[1, 0], [0, 1], [-1, 0]])
    >>> index.remove("east")
    >>> index.search([3.0, 4.0], k=1)
    SearchResult of 1 query, k=1
    0: 'north' 0.8000
    """

    def __init__(
        self, dim: int, *, metric: str = "cosine", recall: float = 1.0, storage: str = "float32"
    ) -> None:
        check_choice("metric", metric, METRICS)
        check_choice("storage", storage, STORAGES)
        goal = Goal(metric, check_number("recall", recall, above=0, high=1))
        self._settings = changes.Settings(storage, goal)
        self._snapshot = Snapshot.of(check_integer("dim", dim, 1, MAX_DIM), [])
        self._locks: dict[int, threading.Lock] = {}

    @property
    def _change_lock(self) -> threading.Lock:
        """This process's lock. A forked child inherits one that may be held for ever."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    @property
    def dim(self) -> int:
        """The number of values in each vector."""
        return self._snapshot.dim

    @property
    def metric(self) -> str:
        """The score by which rows are ranked."""
        return self._settings.goal.metric

    @property
    def recall(self) -> float:
        """The share of the true nearest keys that a search finds, on average."""
        return self._settings.goal.recall

    @property
    def storage(self) -> str:
        """How the rows are held."""
        return self._settings.storage

    def __repr__(self) -> str:
        return (
            f"<Index of {len(self):,} x {self.dim}, metric={self.metric!r}, "
            f"recall={self.recall}, storage={self.storage!r}>"
        )

    def __len__(self) -> int:
        return self._snapshot._live_rows.size

    def __contains__(self, key: object) -> bool:
        return bool(self._snapshot._keys.find([key])[0] >= 0)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys())

    def __getitem__(self, key: Key | Iterable[Key]) -> NDArray[np.float32]:
        """Return a key's vector, or a matrix for a list of keys."""
        if isinstance(key, str) or not isinstance(key, Iterable):
            return self._snapshot[key]
        return self._snapshot._look_up(as_keys(key))

    def keys(self) -> Keys:
        """Return the keys, in the order in which they were last added.

        Returns
        -------
        Keys
            A sequence that is also a set. Later changes leave it as it is.
        """
        return self._snapshot.live_keys

    @fill_docstring()
    def add(self, keys: Key | Iterable[Key], matrix: ArrayLike, *, n_jobs: int | None = -1) -> None:
        """Add vectors, replacing those of any keys that are there. An error changes nothing.

        Now and then a call also merges earlier rows, and takes as long as adding those would.

        Parameters
        ----------
        keys : key or iterable of keys
            None may be given twice. A replaced key moves to the end of `keys()`.
        matrix : array-like of shape (n_keys, dim), or (dim,) for one key
            The vectors, which are copied. A table's column of lists, an iterator of rows and a
            sparse matrix will do too.
        {n_jobs}
        """
        keys = pack_keys(keys)
        matrix = as_matrix(matrix)
        if not keys and not matrix.size:
            return
        with ThreadLimit(n_jobs):
            rows = copy_rows(keys, matrix, self.dim, self.metric, self.storage)
            with self._change_lock:
                self._snapshot = changes.add_rows(self._snapshot, keys, rows, self._settings)

    @fill_docstring()
    def remove(
        self, keys: Key | Iterable[Key], *, skip_unknown: bool = False, n_jobs: int | None = -1
    ) -> None:
        """Remove keys and their vectors. An error changes nothing.

        Parameters
        ----------
        keys : key or iterable of keys
            None may be given twice.
        {skip_unknown}
        {n_jobs}
        """
        listed = pack_keys(keys)[:]
        with ThreadLimit(n_jobs), self._change_lock:
            rows = self._snapshot._keys.rows(listed, skip_unknown)
            self._snapshot = changes.remove_rows(self._snapshot, rows, self._settings)

    @fill_docstring(QUERY_ENTRIES)
    def search(
        self,
        queries: Query,
        k: int = 10,
        *,
        among: Among | None = None,
        exclude: Iterable[Iterable[Key]] | None = None,
        skip_unknown: bool = False,
        n_jobs: int | None = -1,
    ) -> SearchResult:
        """Return the nearest keys to each of many queries.

        Parameters
        ----------
        {queries}
        k : int, default 10
            The number of results for each query, at most.
        {among}
        {exclude}
        {skip_unknown_queries}
        {n_jobs}

        Returns
        -------
        SearchResult
            The named tuple `(keys, rows, scores)`, best first. Rows are places in `keys()`.
        """
        snapshot, metric = self._snapshot, self._settings.goal.metric
        is_plain = among is None and exclude is None and type(k) is int and n_jobs != 0
        if is_plain and (found := snapshot.search_one(queries, k, metric)):
            return found
        return search_batch(
            snapshot,
            queries,
            check_integer("k", k, 0),
            metric=metric,
            among=among,
            exclude=exclude,
            skip_unknown=skip_unknown,
            n_jobs=n_jobs,
        )

    @fill_docstring(QUERY_ENTRIES)
    def within(
        self,
        queries: Query,
        threshold: float,
        *,
        among: Among | None = None,
        skip_unknown: bool = False,
        n_jobs: int | None = -1,
    ) -> SearchResult:
        """Return all the keys whose score with each query reaches a threshold.

        Parameters
        ----------
        {queries}
        threshold : float
            The least cosine or dot product, or the greatest distance.
        {among}
        {skip_unknown_queries}
        {n_jobs}

        Returns
        -------
        SearchResult
            The results, best first. Its arrays are as wide as the longest list of keys.
        """
        return search_within(
            self._snapshot, queries, threshold, self.metric, among, skip_unknown, n_jobs
        )

    @fill_docstring(QUERY_ENTRIES)
    def duplicates(
        self, threshold: float, *, among: Among | None = None, n_jobs: int | None = -1
    ) -> ScoredPairs:
        """Return each pair of keys whose score reaches a threshold, once.

        Parameters
        ----------
        threshold : float
            The least cosine or dot product, or the greatest distance.
        {among}
        {n_jobs}

        Returns
        -------
        ScoredPairs
            A list of `(key, later key, score)`, best first, which has `to_pandas`.
        """
        return find_duplicates(self._snapshot, threshold, self.metric, among, n_jobs)

    @fill_docstring()
    def calibrate(self, queries: ArrayLike, *, n_jobs: int | None = -1) -> None:
        """Measure the recall on these queries, now and after every later change.

        Without this, the index takes its own rows for queries. Call it if yours are of another
        kind, such as questions for passages or users for items. It rebuilds the index, and the
        sample is saved with it. Calling it before adding the rows saves one build.

        Parameters
        ----------
        queries : array-like of shape (n_queries, dim)
            At least 100 real queries. A thousand are better, and 2,048 are kept at most.
        {n_jobs}
        """
        sample = resolve_each(self._snapshot, as_matrix(queries).astype(float), False).matrix
        if (n_nonzero := sample.any(axis=1).sum()) < MIN_SAMPLE:
            raise ValueError(
                f"calibrating needs {MIN_SAMPLE} or more nonzero queries; got {n_nonzero}"
            )
        if self.recall == 1:
            return
        sample = sample[np.random.default_rng(0).permutation(len(sample))[:MAX_SAMPLE]]
        settings = self._settings._replace(goal=Goal(self.metric, self.recall, sample))
        with ThreadLimit(n_jobs), self._change_lock:
            self._snapshot, self._settings = changes.merge_all(self._snapshot, settings), settings

    @fill_docstring()
    def compact(self, *, n_jobs: int | None = -1) -> None:
        """Rebuild the index in one piece, as if all its rows had been added in one call.

        After many changes it makes queries faster and frees memory. It also compresses any new
        rows that `storage` has not yet applied to.

        Parameters
        ----------
        {n_jobs}
        """
        with ThreadLimit(n_jobs), self._change_lock:
            self._snapshot = changes.merge_all(self._snapshot, self._settings)

    def to_vectors(self) -> Vectors:
        """Return the present keys and rows as immutable `Vectors`.

        Returns
        -------
        Vectors
            In the order of `keys()`, and in the same kind of storage.
        """
        snapshot = self._snapshot
        live = snapshot._live_rows
        parts = [segment.live_rows(live, first) for segment, first in snapshot.placed_segments()]
        if not parts:
            return Vectors([], np.empty((0, self.dim)))
        return Vectors._from_parts(
            *join_rows(parts, self.storage), counts=None, tokenizer=UNKNOWN_TOKENIZER, subwords=None
        )

    def _fill(self, keys: Keys, storage: Storage, n_jobs: int | None) -> None:
        """Give a new index the rows of `Vectors`, with no copy if they are of its kind."""
        verify_mapped(storage.state())
        with ThreadLimit(n_jobs):
            check_stored_rows(keys, storage, self.metric, self.storage)
            if keys:
                rows = join_rows([KeyedRows(keys, storage)], self.storage)
                self._snapshot = Snapshot.of(self.dim, [Segment.build(rows, self._settings.goal)])

    def _state(self) -> State:
        snapshot = self._snapshot
        segments = [
            segment.purged(snapshot._live_rows, first)
            for segment, first in snapshot.placed_segments()
        ]
        return {
            "dim": self.dim,
            "storage": self.storage,
            **self._settings.goal._asdict(),
            "segments": {str(place): each.state() for place, each in enumerate(segments)},
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        index = cls(
            state["dim"], metric=state["metric"], recall=state["recall"], storage=state["storage"]
        )
        if (sample := state["queries"]) is not None:
            check_stored_array(sample, np.float32, None, index.dim)
            goal = Goal(
                index.metric, index.recall, resolve_each(index._snapshot, sample, False).matrix
            )
            index._settings = index._settings._replace(goal=goal)
        segments = [
            Segment.from_state(state["segments"][str(place)], index.dim, index.metric)
            for place in range(len(state["segments"]))
        ]
        if len({segment.keys.integer for segment in segments}) > 1:
            raise ValueError("its keys are both strings and integers")
        index._snapshot = Snapshot.of(index.dim, segments)
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle or copy what a file would hold. The copy changes apart from this index."""
        state = self._state()
        verify_mapped(state)  # A copy has no checksums to show damage later.
        return call_aligned, (self._from_state, state)
