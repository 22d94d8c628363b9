"""Exact nearest neighbours by cosine, dot product or distance, in bounded memory."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search import exact_topk as kernel
from fastvec.core.memory import align_arrays, aligned_zeros, row_blocks
from fastvec.core.state import State, checked_array
from fastvec.core.threads import count_threads, run_threads

GROUP = int(kernel.GROUP)
QUERY_BLOCK = 192  # their bytes stay in the first cache while the rows stream past
SUM_BLOCK = 1024  # queries that share the scans of their terms
BYTES_PER_THREAD = 6 << 20  # a shorter scan is over before another thread has started
BYTES_PER_RESULT = 6000  # that a scan reads in the time it takes to rank one
MAX_JOB = 1 << 34  # products; about a tenth of a second, which keeps Ctrl-C prompt
METRICS = {
    "cosine": kernel.Metric.COSINE,
    "dot": kernel.Metric.DOT,
    "euclidean": kernel.Metric.EUCLIDEAN,
    "multiply": kernel.Metric.MULTIPLY,
    "direction": kernel.Metric.DIRECTION,
}

RowLists = Sequence[Sequence[int]] | NDArray[np.int64]
Found = tuple[NDArray[np.int64], NDArray[np.float32]]


class ExactIndex:
    """A float32 or float16 matrix, with its norms and the bytes that a scan reads."""

    def __init__(self, matrix: np.ndarray, state: State | None = None) -> None:
        matrix = align_arrays(matrix)
        n_groups, dim = -(-len(matrix) // GROUP), matrix.shape[1]
        if state is None:
            self.codes = aligned_zeros((n_groups, -(-dim // 4), GROUP, 4), np.uint8)
            self.directions = aligned_zeros((3, n_groups * GROUP), np.float32)
        else:
            self.codes = checked_array(state["codes"], np.uint8, n_groups, None, GROUP, 4)
            self.directions = checked_array(state["directions"], np.float32, 3, None)
        self.matrix = matrix
        self._kernel = kernel.Index(matrix, self.codes, self.directions)
        if state is None:
            blocks = row_blocks(len(matrix), dim, 1 << 20)
            run_threads(lambda b: self._kernel.build(b.start, b.stop), blocks, count_threads(-1))

    def state(self) -> State:
        return {"codes": self.codes, "directions": self.directions}

    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        *,
        metric: str = "cosine",
        n_negative: int = 0,
        exclude: RowLists | None = None,
        limit: int | None = None,
        terms: tuple[NDArray[np.float32], NDArray[np.int64]] | None = None,
        n_jobs: int | None = -1,
    ) -> Found:
        """Return the rows and scores of the best `k` of the first `limit` rows, for each query.

        A "euclidean" score is minus the squared distance. For "multiply" and "direction", each
        query is a matrix of examples, as `src_c/vector/search.pyx` describes.
        Ties go to the lower row. Places that exclusions leave empty hold -1 and minus infinity.
        `terms` are vectors, and for each query the three of them that add up to it. If they are
        far fewer than the queries, a search by cosine is faster for knowing them.
        """
        queries = align_arrays(queries[:, None] if queries.ndim == 2 else queries)
        n, n_rows, size = len(queries), len(self.matrix[:limit]), math.prod(queries.shape[1:])
        k = min(k, n_rows)
        if n == 0 or k == 0:
            return np.empty((n, k), np.int64), np.empty((n, k), np.float32)
        excluded, offsets = _pack(exclude, n)
        scanning = n_rows * (n * size + 3 * queries.shape[2]) // 4  # examples share one reading
        ranking = (n - 1) * k * BYTES_PER_RESULT
        n_threads = max(1, (scanning + ranking) // BYTES_PER_THREAD)
        if n_threads > 1 or n_jobs != -1:  # counting the CPUs takes as long as a small scan
            n_threads = min(n_threads, count_threads(n_jobs))
        # Threads that shared a query's rows would each rank `k` of them.
        n_blocks = -(-n // (QUERY_BLOCK if terms is None else SUM_BLOCK))
        n_blocks = max(n_blocks, min(n, n_threads) if ranking > scanning or terms else 1)
        if n_blocks > n_threads:  # equal shares for all threads
            n_blocks += -n_blocks % n_threads
        block = -(-n // n_blocks)
        n_parts = max(-(-n_threads // n_blocks), -(-block * n_rows * size // MAX_JOB))
        part = -(-n_rows // (n_parts * GROUP)) * GROUP

        def scan(job: tuple[int, int]) -> Found:
            first, start = job
            return self._kernel.search(
                queries[first : first + block],
                k,
                METRICS[metric],
                n_negative,
                excluded,
                offsets[first : first + block + 1],
                np.array([[start, min(start + part, n_rows)]]),
                terms and _own_terms(terms[0], terms[1][first : first + block]),
            )

        if block == n and part >= n_rows:
            return scan((0, 0))
        rows, scores = np.empty((n, k), np.int64), np.empty((n, k), np.float32)
        starts = range(0, n_rows, part)
        # Enough blocks at a time to keep the threads busy, and few enough to bound the memory.
        for wave in range(0, n, 16 * n_threads * block):
            firsts = range(wave, min(n, wave + 16 * n_threads * block), block)
            found = run_threads(scan, [(f, s) for f in firsts for s in starts], n_threads)
            for i, first in enumerate(firsts):
                parts = found[i * len(starts) : (i + 1) * len(starts)]
                rows[first : first + block], scores[first : first + block] = merge_best(parts, k)
        return rows, scores

    def nearest_in(self, queries: NDArray[np.float32], k: int, ranges: NDArray[np.int64]) -> Found:
        """Search by distance in `(start, stop)` ranges of whole groups, on this thread."""
        return self._kernel.search(
            queries[:, None], k, METRICS["euclidean"], 0, *_pack(None, len(queries)), ranges
        )


def merge_best(parts: Sequence[Found], k: int) -> Found:
    """Return each query's best `k` among results whose rows rise from one part to the next."""
    if len(parts) == 1:
        return parts[0]
    rows, scores = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    best = np.arange(len(rows))[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return rows[best], scores[best]


def _own_terms(vectors: NDArray[np.float32], places: NDArray[np.int64]) -> kernel.Terms:
    used, own = np.unique(places, return_inverse=True)
    return kernel.Terms(vectors[used], own.reshape(places.shape))


def _pack(lists: RowLists | None, n: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(lists, np.ndarray):
        return np.sort(lists).ravel(), np.arange(n + 1) * lists.shape[1]
    offsets, flat = [0] * (n + 1), []
    for i, rows in enumerate(lists or ()):
        flat += sorted(rows)
        offsets[i + 1] = len(flat)
    return np.array(flat, np.int64), np.array(offsets, np.int64)
