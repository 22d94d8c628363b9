"""Compresses vectors and their n-grams, and prunes both so that the saved file fits a size."""

from __future__ import annotations

import math
import warnings
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys, count_slots
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.io.checksums import verify_mapped
from fastvec.io.container import file_size
from fastvec.search.compressed.encoding import compress_rows, find_axis
from fastvec.search.compressed.rows import N_CENTROIDS, CompressedRows, Rows, code_width
from fastvec.search.exact import GROUP_ROWS
from fastvec.search.product_quantizer import row_lengths
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage import STORAGES
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.storage.compressed import CompressedStorage
from fastvec.vectors.subwords.subwords import Subwords
from fastvec.vectors.subwords.transformed import append_steps, ngrams_and_steps

V = TypeVar("V", bound=VectorMapping)

HEADER_GROWTH = 1024  # bytes that the entries of one compressed matrix add to a header, at most
CHECKSUM_SHARE = 1 << 20  # A file has a byte of checksums for every so many bytes.
MIN_NGRAM_SHARE = 0.25  # of the file, which the words leave to the n-grams
# Rows are dropped before their codes get shorter than two bits a column. A word's key and count
# take some 35 bytes, so dropping words also comes before codes of under this many bytes.
MIN_WORD_CODE_BYTES = 48
# An n-gram that one known word has is far less likely to recur than one that two have. This is
# taken off each count, as in absolute discounting (Ney, Essen and Kneser 1994).
DISCOUNT = 0.7
UNSEEN_COUNT = 0.1  # stands for the count of an n-gram that no stored word has


class Plan(NamedTuple):
    """The storage of a matrix, its bytes of codes in a row, how many rows stay, and their size."""

    name: str
    width: int
    n_rows: int
    n_bytes: int


class RankedRows:
    """A matrix whose rows can be dropped, and its size in each storage.

    Attributes:
        order: the rows, from the one that is kept longest.
        key_bytes: gives what the first `n` of these take in a file beside their values.
        min_width: the fewest bytes of product codes for a row.
        is_searched: whether float16 rows come with 8-bit codes for searching.
    """

    def __init__(
        self,
        matrix: Rows,
        order: NDArray[np.intp],
        key_bytes: Callable[[int], int],
        min_width: int,
        is_searched: bool,
    ) -> None:
        self.matrix = matrix
        self.order = order
        self.key_bytes = key_bytes
        self.min_width = min_width
        self.is_searched = is_searched
        self._has_axis = find_axis([matrix]) is not None

    def plan(self, storage: str, budget: float) -> Plan:
        """Return the most precise codes that let all rows fit, or else those that keep the most."""
        dim = self.matrix.shape[1]
        # Rows that are compressed already would gain nothing from longer codes.
        max_width = self.matrix.codec.width if isinstance(self.matrix, CompressedRows) else math.inf
        names = [storage]
        if storage == "auto":
            names = [name for name in ("int8", "int4") if code_width(name, dim) <= max_width]
            names.append("pq")
        plans = []
        for name in names:
            widths: Sequence[int] = [code_width(name, dim)]
            if name == "pq":
                widest = int(min(ceil_div(dim, 2), max_width))
                widths = range(widest, min(self.min_width, widest) - 1, -1)
            for width in widths:
                if self._size(name, width, len(self.order)) <= budget:
                    return self._plan(name, width, budget)
            plans.append(self._plan(name, widths[-1], budget))
        return max(plans, key=lambda plan: plan.n_rows)

    def kept_rows(self, plan: Plan) -> NDArray[np.intp]:
        return np.sort(self.order[: plan.n_rows])

    def _plan(self, name: str, width: int, budget: float) -> Plan:
        """Return the plan that keeps as many rows in these codes as fit."""
        rows = range(1, len(self.order) + 1)
        n_rows = bisect_right(rows, budget, key=lambda n: self._size(name, width, n))
        return Plan(name, width, n_rows, self._size(name, width, n_rows))

    def _size(self, name: str, width: int, n_rows: int) -> int:
        dim = self.matrix.shape[1]
        if name == "float16":
            n_coded = ceil_div(n_rows, GROUP_ROWS) * GROUP_ROWS * self.is_searched
            values = 2 * dim * n_rows + (4 * ceil_div(dim, 4) + 12) * n_coded
        else:
            values = (width + 4) * n_rows + 4 * (n_rows + dim) * self._has_axis
            values += N_CENTROIDS * dim * (name == "pq")
        return self.key_bytes(n_rows) + values


def compress_vectors(vectors: V, storage: str, max_bytes: int | None) -> V:
    """Do the work of `Vectors.compress`, whose options have been checked."""
    for array in vectors._mapped_arrays():
        verify_mapped(array)
    if max_bytes is None:
        name = "int8" if storage == "auto" else storage
        return _with_ngrams(_encode_words(vectors, name, None), name, None)
    if storage == "auto" and _file_size(vectors) <= max_bytes:
        return vectors
    words = _rank_words(vectors)
    ngrams = _rank_ngrams(vectors)
    n_matrices = 2 if ngrams else 1
    fixed = _file_size(_with_ngrams(vectors.head(0), "float16", None, np.arange(0)))
    budget = max_bytes - fixed - n_matrices * HEADER_GROWTH - max_bytes // CHECKSUM_SHARE
    while True:
        word_plan, ngram_plan = _share_budget(words, ngrams, storage, budget)
        if word_plan.n_rows < min(len(vectors), 1) or budget < 0:
            raise ValueError(
                f"max_bytes={max_bytes:,} leaves no room for a single vector, since the file takes "
                f"about {max_bytes - budget:,} bytes without any; raise it"
                + ', or choose a storage without centroids, such as "int4"'
                * (storage == "pq")
            )
        result = vectors
        if word_plan.n_rows < len(vectors):
            rows = words.kept_rows(word_plan)
            result = vectors._take(vectors.keys().take(rows), rows)
        result = _encode_words(result, word_plan.name, word_plan.width)
        if ngrams and ngram_plan:
            rows = ngrams.kept_rows(ngram_plan)
            result = _with_ngrams(result, ngram_plan.name, ngram_plan.width, rows)
        # The plan cannot foresee a tokenizer that grows with the keys, or that only the kept rows
        # need an axis.
        if (excess := _file_size(result) - max_bytes) <= 0:
            return result
        budget = min(budget, word_plan.n_bytes + (ngram_plan.n_bytes if ngram_plan else 0)) - excess


def _share_budget(
    words: RankedRows, ngrams: RankedRows | None, storage: str, budget: int
) -> tuple[Plan, Plan | None]:
    """Plan the words, and then the n-grams in what the words leave."""
    if ngrams is None:
        return words.plan(storage, budget), None
    reserved = min(MIN_NGRAM_SHARE * budget, ngrams.plan(storage, math.inf).n_bytes)
    word_plan = words.plan(storage, budget - reserved)
    ngram_plan = ngrams.plan(storage, budget - word_plan.n_bytes)
    if not ngram_plan.n_rows:  # Centroids may not fit where other codes do.
        ngram_plan = ngrams.plan("int4", budget - word_plan.n_bytes)
    return word_plan, ngram_plan


def _file_size(vectors: VectorMapping) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It is for `save` to say what a file cannot hold.
        return file_size(vectors._kind, vectors._state())


def _rank_words(vectors: VectorMapping) -> RankedRows:
    """Rank the keys by their counts, or without counts by their rows."""
    counts = vectors.counts
    order = np.arange(len(vectors)) if counts is None else np.argsort(-counts, kind="stable")
    entries = np.diff(vectors.keys().offsets)[order] + (8 if counts is None else 16)
    totals = np.append([0], entries.cumsum())

    def key_bytes(n_keys: int) -> int:
        return int(totals[n_keys]) + 4 * count_slots(totals[: n_keys + 1])

    min_width = max(ceil_div(vectors.dim, 4), min(MIN_WORD_CODE_BYTES, ceil_div(vectors.dim, 2)))
    return RankedRows(vectors._storage.kernel_rows, order, key_bytes, min_width, is_searched=True)


def _rank_ngrams(vectors: VectorMapping) -> RankedRows | None:
    """Rank the n-gram rows by their length times the number of words that have them.

    Each word counts once, since unseen words are more like the rare ones than like running text.
    """
    if not vectors._subwords:
        return None
    ngrams = ngrams_and_steps(vectors._subwords)[0]
    counts = _count_words(ngrams, vectors.keys())
    usefulness = np.maximum(counts - DISCOUNT, UNSEEN_COUNT) * row_lengths(ngrams.matrix)
    order = np.argsort(-usefulness, kind="stable")
    min_width = ceil_div(ngrams.dim, 4)
    return RankedRows(ngrams.matrix, order, lambda n: 4 * n, min_width, is_searched=False)


def _count_words(ngrams: Subwords, keys: Keys) -> NDArray[np.int64]:
    """Return how often each row of the n-grams occurs among the keys."""
    counts = np.zeros(len(ngrams.matrix), np.int64)
    for block in row_blocks(len(keys) if len(counts) else 0, 1):
        buckets, _ = ngrams.hash_ngrams(keys.text, keys.offsets[block.start : block.stop + 1])
        rows, is_used = ngrams.find_buckets(buckets)
        counts += np.bincount(rows[is_used], minlength=len(counts))
    return counts


def _encode_words(vectors: V, name: str, width: int | None) -> V:
    """Return the vectors with their own rows in another storage, and their n-grams as they are."""
    kind = STORAGES[name]
    if issubclass(kind, CompressedStorage):
        storage: Storage = kind.compress([vectors._storage.kernel_rows], vectors.keys(), width)
    else:
        storage = kind.concatenate([vectors._storage], vectors.keys())
    return vectors._with_storage(storage, vectors._subwords)


def _with_ngrams(
    vectors: V, name: str, width: int | None, rows: NDArray[np.intp] | None = None
) -> V:
    """Return the vectors with any n-grams in another storage, and with only some `rows` of them."""
    if not vectors._subwords:
        return vectors
    ngrams, steps = ngrams_and_steps(vectors._subwords)
    if rows is not None and len(rows) < len(ngrams.matrix):
        matrix = ngrams.matrix
        ngrams = replace(
            ngrams,
            matrix=matrix.take(rows) if isinstance(matrix, CompressedRows) else matrix[rows],
            used=rows.astype(np.int32) if ngrams.used is None else ngrams.used[rows],
        )
    if name == "float16":
        ngrams = ngrams.astype(name)
    else:
        ngrams = replace(ngrams, matrix=compress_rows([ngrams.matrix], name, width))
    return vectors._with_storage(vectors._storage, append_steps(ngrams, *steps))
