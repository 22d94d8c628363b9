"""Counts the terms of documents, on several threads, and builds the sparse matrix.

Each batch of documents gives one block of the matrix's rows, as `TermCounts`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.keys.key_sort import sort_keys
from fastvec._native.text.encoder import Encoder
from fastvec._native.text.term_rows import TermCounts
from fastvec.core.threads import map_threads, run_threads
from fastvec.text import unspaced_scripts
from fastvec.text.splitters import STRING_SEPARATOR, WordSplitter
from fastvec.text.vectorizers.analyzer import Analyzer, Spans, decode_spans
from fastvec.text.vectorizers.terms import Terms
from fastvec.text.word_counts import invert_order, merge_encoders

Result = TypeVar("Result")


class _SegmentationCheck:
    """Notices unsegmented text, which lies mostly in tokens that are too long to be words.

    Any `known` terms are accepted, however long they are.
    """

    def __init__(
        self,
        known: Terms | None = None,
        weights: unspaced_scripts.Weights = unspaced_scripts.ALL_WEIGHTS,
    ) -> None:
        self.known = known
        self.weights = weights
        self.examples: list[str] = []
        # For each batch, the bytes in such clauses and in all words. Threads append to it.
        self.sizes: list[tuple[int, int]] = []

    def add_batch(self, words: Spans) -> None:
        """Measure how much of a batch lies in clauses."""
        text, spans = words
        scripts = np.flatnonzero(unspaced_scripts.count_scripts(text) * self.weights[:-1])
        if not len(scripts):
            self.sizes.append((0, len(text)))
            return
        if any(unspaced_scripts.SCRIPTS[number].has_vowel_marks for number in scripts):
            # The default pattern cuts a clause at every mark, into pieces as short as words.
            spans = WordSplitter.alphabet.split(text, STRING_SEPARATOR)
        spans = spans[spans[:, 1] > 0]
        stops = spans[:, 0] + spans[:, 1]
        clauses = spans[unspaced_scripts.are_clauses(text, spans[:, 0], stops, self.weights)]
        if self.known:
            clauses = clauses[self.known.table.find_spans(text, clauses) < 0]
        self.sizes.append((clauses[:, 1].sum(), spans[:, 1].sum()))
        if len(clauses) > len(self.examples):
            self.examples = decode_spans(text, unspaced_scripts.sample_rows(clauses))

    def check(self) -> None:
        """Raise if clauses make up over half of all batches."""
        if sum(2 * in_clauses - in_all for in_clauses, in_all in self.sizes) > 0:
            raise unspaced_scripts.unsegmented_error(self.examples)


def _map_batches(
    analyzer: Analyzer,
    documents: Iterable[Any],
    work: Callable[[Encoder, Spans], Result],
    encoders: Sequence[Encoder],
    segmentation: _SegmentationCheck | None,
) -> list[Result]:
    """Return `work(encoder, terms)` for each batch of documents, with a thread for each encoder."""
    if not analyzer.splits_words_natively:  # The user's own way of splitting is trusted.
        segmentation = None

    def analyze(encoder: Encoder, batch: tuple[Any, ...]) -> Result:
        words = analyzer.split_words(batch)
        if segmentation:
            segmentation.add_batch(words)
        return work(encoder, analyzer.ngrams(words))

    with map_threads(analyze, analyzer.batches(documents), encoders) as results:
        found = list(results)
    if segmentation:
        segmentation.check()
    return found


def count_known_terms(
    analyzer: Analyzer, documents: Iterable[Any], terms: Terms, n_threads: int
) -> list[TermCounts]:
    """Count the given terms in each document."""

    def count(table: Encoder, spans: Spans) -> TermCounts:
        return TermCounts(table.find_spans(*spans), len(table))

    segmentation = None
    if terms.script_counts.any():
        weights = unspaced_scripts.weights_for_model(terms.script_counts, analyzer.rules_version)
        segmentation = _SegmentationCheck(terms, weights)
    return _map_batches(analyzer, documents, count, [terms.table] * n_threads, segmentation)


def count_all_terms(
    analyzer: Analyzer, documents: Iterable[Any], n_threads: int, min_df: Callable[[int], float]
) -> tuple[list[TermCounts], Terms, NDArray[np.int64]]:
    """Return the counts in each document, the terms in sorted order, and each term's total.

    `min_df(n_documents)` is the number of documents that a term needs. Terms whose total is lower
    cannot reach it, and are dropped here so that they need not be sorted.
    """

    def encode(encoder: Encoder, spans: Spans) -> tuple[int, NDArray[np.int32]]:
        return encoders.index(encoder), encoder.encode_spans(*spans)

    encoders = [Encoder() for _ in range(n_threads)]
    batches = _map_batches(analyzer, documents, encode, encoders, _SegmentationCheck())
    (text, offsets, totals), id_maps = merge_encoders(encoders)
    encoders.clear()  # This frees their tables.
    if not len(totals):
        raise ValueError("empty vocabulary: the documents hold no terms, or only stop words")
    n_documents = sum(int(np.count_nonzero(ids < 0)) for _, ids in batches)
    order = sort_keys(text, offsets, np.flatnonzero(totals >= min_df(n_documents)))
    columns = invert_order(order, len(totals))
    columns_by_encoder = [columns[id_map] for id_map in id_maps]

    def count(batch: tuple[int, NDArray[np.int32]]) -> TermCounts:
        encoder_number, ids = batch
        return TermCounts(ids, len(order), columns_by_encoder[encoder_number])

    return run_threads(count, batches, n_threads), Terms(text, offsets).take(order), totals[order]


def document_frequencies(
    blocks: list[TermCounts], n_terms: int, n_threads: int
) -> NDArray[np.int64]:
    """Return how many documents have each term."""
    n_threads = max(1, min(n_threads, len(blocks)))
    partial_sums = np.zeros((n_threads, n_terms), np.int64)

    def count(thread: int) -> None:
        for block in blocks[thread::n_threads]:
            block.count_documents(partial_sums[thread])

    run_threads(count, range(n_threads), n_threads)
    return partial_sums.sum(axis=0)


def keep_columns(
    blocks: list[TermCounts], kept: NDArray[np.int64], n_terms: int, n_threads: int
) -> None:
    """Reduce the blocks, in place, to the sorted columns `kept` of their `n_terms`."""
    new_columns = invert_order(kept, n_terms)
    run_threads(lambda block: block.keep_columns(new_columns, len(kept)), blocks, n_threads)


def stack_blocks(
    blocks: list[TermCounts],
    dtype: DTypeLike,
    write_values: Callable[[TermCounts, np.ndarray], None],
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `(data, indices, indptr)` of the CSR matrix that has all the blocks' rows.

    `write_values(block, values)` fills in the value of each of a block's entries.
    """
    jobs = []
    n_rows = n_entries = 0
    for block in blocks:
        jobs.append((block, n_rows, n_entries))
        n_rows += block.n_rows
        n_entries += block.n_entries
    index_type = np.int32 if max(n_entries, n_rows) < 2**31 else np.int64
    data = np.empty(n_entries, dtype)
    indices = np.empty(n_entries, index_type)
    indptr = np.zeros(n_rows + 1, index_type)

    def write_block(job: tuple[TermCounts, int, int]) -> None:
        block, first_row, first_entry = job
        entries = slice(first_entry, first_entry + block.n_entries)
        _, columns, row_ends = block.arrays()
        indices[entries] = columns
        indptr[first_row + 1 : first_row + 1 + block.n_rows] = row_ends + first_entry
        write_values(block, data[entries])

    run_threads(write_block, jobs, n_threads)
    return data, indices, indptr
