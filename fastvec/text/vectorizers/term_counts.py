"""Counts the terms of documents, on several threads, and builds the sparse matrix."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import sort_keys
from fastvec._native.text.encoder import Encoder
from fastvec._native.text.term_rows import Rows
from fastvec.core.keys import unpack
from fastvec.core.state import State, checked_array, is_sorted
from fastvec.core.threads import map_threads, run_threads
from fastvec.text.chinese import has_han, starts_han, too_long, unsegmented
from fastvec.text.vectorizers.analyzer import Analyzer, Spans, strings
from fastvec.text.word_counts import invert_order, merge_encoders


def _noting_change(name: str) -> Callable[..., Any]:
    def method(self: "Columns", /, *arguments: Any, **options: Any) -> Any:
        self.is_changed = True
        return getattr(dict, name)(self, *arguments, **options)

    return method


class Columns(dict[str, int]):
    """A vectorizer's `vocabulary_`, which notes when it is changed in place."""

    is_changed = False

    __setitem__ = _noting_change("__setitem__")
    __delitem__ = _noting_change("__delitem__")
    __ior__ = _noting_change("__ior__")
    clear = _noting_change("clear")
    pop = _noting_change("pop")
    popitem = _noting_change("popitem")
    setdefault = _noting_change("setdefault")
    update = _noting_change("update")

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Terms:
    """The term of each column, packed. There is no object per term until `names` is asked for."""

    def __init__(self, text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> None:
        self.text, self.offsets = text, offsets

    @classmethod
    def of(cls, vocabulary: Any) -> "Terms":
        """Pack a mapping from term to column, a sequence of terms, or a set."""
        if isinstance(vocabulary, str) or not isinstance(vocabulary, Iterable):
            raise TypeError(f"vocabulary must hold terms; got {vocabulary!r:.60}")
        names = sorted(vocabulary) if isinstance(vocabulary, set | frozenset) else list(vocabulary)
        if isinstance(vocabulary, Mapping):
            if set(vocabulary.values()) != set(range(len(names))):
                raise ValueError(f"vocabulary must use each column from 0 to {len(names) - 1} once")
            names.sort(key=vocabulary.__getitem__)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("the terms of a vocabulary must be strings")
        return cls(*key_table.pack(names, False))._checked()

    def _checked(self) -> "Terms":
        if len(self) < 1:
            raise ValueError("the vocabulary is empty")
        if self.offsets[0] or not is_sorted(self.offsets):
            raise ValueError("the table of terms is damaged")
        if len(self.table) < len(self):
            ((repeated, _),) = Counter(self.names()).most_common(1)
            raise ValueError(f"the vocabulary repeats {repeated!r}")
        return self

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        self.apply_changes()
        return Terms, (self.text, self.offsets)

    def apply_changes(self) -> None:
        """Pack the terms anew if `columns` has been changed in place."""
        columns = vars(self).get("columns")
        if columns is not None and columns.is_changed:
            self.__dict__ = vars(Terms.of(columns)) | {"columns": columns}
            columns.is_changed = False

    def take(self, rows: NDArray[np.int64]) -> "Terms":
        return Terms(*key_table.gather(self.text, self.offsets[rows], self.offsets[rows + 1]))

    def names(self) -> list[Any]:
        return unpack(self.text, self.offsets)

    @cached_property
    def columns(self) -> Columns:
        return Columns(zip(self.names(), range(len(self)), strict=True))

    @cached_property
    def table(self) -> Encoder:
        table = Encoder()
        table.add(self.text, self.offsets, np.ones(len(self), np.int64))
        return table

    @cached_property
    def is_chinese(self) -> bool:
        """Whether Han, of three bytes each, are most of the terms' text."""
        return 3 * int(np.count_nonzero(starts_han(self.text))) > len(self.text) / 2

    def state(self) -> State:
        return {"text": self.text, "offsets": self.offsets}

    @classmethod
    def from_state(cls, state: State) -> "Terms":
        text, offsets = state["text"], state["offsets"]
        return cls(
            checked_array(text, np.uint8, None), checked_array(offsets, np.int64, None)
        )._checked()


class _HanRuns:
    """Notices text that lies mostly in unknown words with too many Han to be words."""

    def __init__(self, known: Terms | None = None) -> None:
        self.known, self.example = known, ""
        self.sizes: list[tuple[int, int]] = []  # bytes of each batch, in such words and in all

    def note(self, words: Spans) -> None:
        text, spans = words
        if not has_han(text):
            self.sizes.append((0, len(text)))
            return
        spans = spans[spans[:, 1] > 0]
        runs = spans[too_long(text, spans[:, 0], spans[:, 0] + spans[:, 1])]
        if self.known:
            runs = runs[self.known.table.find_spans(text, runs) < 0]
        self.sizes.append((runs[:, 1].sum(), spans[:, 1].sum()))
        self.example = self.example or "".join(strings(text, runs[:1]))

    def check(self) -> None:
        if sum(2 * in_runs - in_all for in_runs, in_all in self.sizes) > 0:
            raise unsegmented(self.example)


def _analyze(
    analyzer: Analyzer,
    documents: Iterable[Any],
    work: Callable[[Any, Spans], Any],
    states: list[Any],
    runs: _HanRuns | None,
) -> list[Any]:
    """Return `work(state, terms)` for each batch of documents."""
    runs = runs if analyzer.splits_words_natively else None

    def analyze(state: Any, batch: tuple[Any, ...]) -> Any:
        words = analyzer.words(batch)
        if runs:
            runs.note(words)
        return work(state, analyzer.ngrams(words))

    with map_threads(analyze, analyzer.batches(documents), states) as results:
        found = list(results)
    if runs:
        runs.check()
    return found


def count_known(
    analyzer: Analyzer, documents: Iterable[Any], terms: Terms, n_threads: int
) -> list[Rows]:
    """Count the given terms in each document."""

    def count(table: Encoder, spans: Spans) -> Rows:
        return Rows(table.find_spans(*spans), len(table))

    # To a vocabulary of another language, a Chinese text is merely unknown.
    runs = _HanRuns(terms) if terms.is_chinese else None
    return _analyze(analyzer, documents, count, [terms.table] * n_threads, runs)


def count_all(
    analyzer: Analyzer, documents: Iterable[Any], n_threads: int, min_df: Callable[[int], float]
) -> tuple[list[Rows], Terms, NDArray[np.int64]]:
    """Return the counts, their terms in sorted order, and each term's total.

    `min_df` gets the number of documents. Terms with a lower total are spared the sorting.
    """

    def encode(number: int, spans: Spans) -> tuple[int, NDArray[np.int32]]:
        return number, encoders[number].encode_spans(*spans)

    encoders = [Encoder() for _ in range(n_threads)]
    pieces = _analyze(analyzer, documents, encode, list(range(n_threads)), _HanRuns())
    (text, offsets, totals), merged_ids = merge_encoders(encoders)
    encoders.clear()
    if not len(totals):
        raise ValueError("empty vocabulary: the documents hold no terms, or only stop words")
    least = min_df(sum(int(np.count_nonzero(ids < 0)) for _, ids in pieces))
    order = sort_keys(text, offsets, np.flatnonzero(totals >= least))
    columns = invert_order(order, len(totals))
    new_ids = [columns[ids] for ids in merged_ids]
    blocks = run_threads(lambda p: Rows(p[1], len(order), new_ids[p[0]]), pieces, n_threads)
    return blocks, Terms(text, offsets).take(order), totals[order]


def document_counts(blocks: list[Rows], n_terms: int, n_threads: int) -> NDArray[np.int64]:
    """Return how many documents have each term."""
    totals = np.zeros((max(1, min(n_threads, len(blocks))), n_terms), np.int64)

    def count(part: int) -> None:
        for block in blocks[part :: len(totals)]:
            block.count_documents(totals[part])

    run_threads(count, range(len(totals)), n_threads)
    return totals.sum(axis=0)


def keep_columns(blocks: list[Rows], kept: NDArray[np.int64], n_terms: int, n_threads: int) -> None:
    new_columns = invert_order(kept, n_terms)
    run_threads(lambda block: block.keep(new_columns, len(kept)), blocks, n_threads)


def join_rows(
    blocks: list[Rows], dtype: Any, fill: Callable[[Rows, np.ndarray], None], n_threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the three arrays of a CSR matrix. `fill` writes a block's values."""
    jobs, n_rows, n_entries = [], 0, 0
    for block in blocks:
        jobs.append((block, n_rows + 1, n_entries))
        n_rows, n_entries = n_rows + block.n_rows, n_entries + block.n_entries
    index = np.int32 if max(n_entries, n_rows) < 2**31 else np.int64
    values, columns = np.empty(n_entries, dtype), np.empty(n_entries, index)
    offsets = np.zeros(n_rows + 1, index)

    def write(job: tuple[Rows, int, int]) -> None:
        block, row, start = job
        entries = slice(start, start + block.n_entries)
        _, columns[entries], ends = block.arrays()
        offsets[row : row + block.n_rows] = ends + start
        fill(block, values[entries])

    if len(jobs) == 1:
        write(jobs[0])
    else:
        run_threads(write, jobs, n_threads)
    return values, columns, offsets
