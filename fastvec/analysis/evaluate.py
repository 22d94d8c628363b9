"""Judging vectors on analogy questions and on word pairs that people have scored.

The conventions are gensim's, so the figures can be compared. Only the first `limit` keys take
part. With `fold_case`, words are compared in upper case, and of keys that then look alike the
first stands for all. Words match keys in any Unicode form, as in a look-up. An item with an
unknown word is left out, or with `skip_unknown=False` counts as a wrong answer or a cosine of 0.
"""

import math
import os
import unicodedata
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np

from fastvec.core.formatting import format_table
from fastvec.core.memory import row_blocks
from fastvec.core.validation import check_choice, check_integer
from fastvec.io.files import PathLike
from fastvec.io.formats.evaluation_sets import read_analogies, read_pairs
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.analogy import METHODS, answer_analogies
from fastvec.vectors.internal import index_of, read_rows
from fastvec.vectors.vectors import Vectors

__all__ = ["AnalogyReport", "AnalogyScore", "SimilarityReport", "analogies", "similarity"]

DEFAULT_LIMIT = 300_000
Z_95 = 1.959964
SPEARMAN_VARIANCE = 1.06  # relative to Pearson's, after Fisher's transform
BLOCK_VALUES = 1 << 19  # of one word of each question: small enough to reuse memory that is warm


@dataclass(frozen=True)
class AnalogyScore:
    correct: int
    scored: int
    known: int
    total: int

    @property
    def accuracy(self) -> float | None:
        """The share of scored questions that were answered correctly; None if there are none."""
        return self.correct / self.scored if self.scored else None

    @property
    def coverage(self) -> float:
        """The share of questions whose four words are all known."""
        return self.known / self.total

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for the accuracy, if there is one."""
        if self.accuracy is None:
            return None
        n, square = self.scored, Z_95**2
        centre = (self.correct + square / 2) / (n + square)
        half = Z_95 * math.sqrt(self.correct * (1 - self.accuracy) + square / 4) / (n + square)
        return max(0.0, centre - half), min(1.0, centre + half)

    def to_dict(self) -> dict[str, Any]:
        names = "accuracy", "interval", "coverage", "correct", "scored", "known", "total"
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, repr=False)
class AnalogyReport(AnalogyScore):
    sections: dict[str, AnalogyScore]
    n_candidates: int

    def to_dict(self) -> dict[str, Any]:
        sections = {name: score.to_dict() for name, score in self.sections.items()}
        return super().to_dict() | {"n_candidates": self.n_candidates, "sections": sections}

    def __repr__(self) -> str:
        rows = [["section", "accuracy", "95% interval", "correct", "coverage"]]
        named = [(name, score) for name, score in self.sections.items() if name]
        for name, score in [*named, (f"all, among {self.n_candidates:,} keys", self)]:
            figures = ["-", "-"]
            if score.interval:
                figures = [f"{score.accuracy:.1%}", "{:.1%} - {:.1%}".format(*score.interval)]
            tally = [f"{score.correct}/{score.scored}", f"{score.coverage:.0%}"]
            rows.append([name, *figures, *tally])
        return format_table(rows)


@dataclass(frozen=True, repr=False)
class SimilarityReport:
    spearman: float
    interval: tuple[float, float]  # 95%, for Spearman's
    pearson: float
    known: int
    total: int

    @property
    def coverage(self) -> float:
        return self.known / self.total

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"coverage": self.coverage}

    def __repr__(self) -> str:
        figures = f"{self.spearman:.3f}", "{:.3f} - {:.3f}".format(*self.interval)
        counts = f"{self.known}/{self.total}", f"{self.coverage:.0%}"
        header = "spearman", "95% interval", "pearson", "pairs", "coverage"
        return format_table([header, (*figures, f"{self.pearson:.3f}", *counts)])


def analogies(
    vectors: Vectors,
    path: PathLike,
    limit: int | None = DEFAULT_LIMIT,
    *,
    method: str = "add",
    fold_case: bool = True,
    skip_unknown: bool = True,
) -> AnalogyReport:
    """Answer each line `a b c d` of a file, whose lines `: name` open sections."""
    check_choice("method", method, METHODS)
    sections = read_analogies(path)
    words = list(chain.from_iterable(sections.values()))
    rows, variants, first_rows = _find_words(vectors, words, limit, fold_case)
    questions = rows.reshape(-1, 4)
    known = questions.min(axis=1) >= 0
    correct = np.zeros(len(questions), bool)
    answerable = np.flatnonzero(known)
    used = np.array(sorted(variants), np.int64)
    directions = l2_normalize(read_rows(vectors, used))
    most = max(map(len, variants.values()), default=0)
    spellings = np.array([(variants[row] * most)[:most] for row in used.tolist()], np.int64)
    for block in row_blocks(len(answerable), vectors.dim, BLOCK_VALUES):
        asked = questions[answerable[block]]
        places = np.searchsorted(used, asked[:, :3])
        exclude = spellings[places].reshape(len(asked), -1)
        answers = answer_analogies(
            index_of(vectors), directions, places, method=method, exclude=exclude, limit=limit
        )
        correct[answerable[block]] = (answers >= 0) & (first_rows[answers] == asked[:, 3])

    def tally(part: slice) -> tuple[int, int, int, int]:
        n_known, total = int(known[part].sum()), len(known[part])
        return int(correct[part].sum()), n_known if skip_unknown else total, n_known, total

    ends = np.cumsum([0, *map(len, sections.values())]) // 4
    scores = {
        name: AnalogyScore(*tally(slice(*ends[i : i + 2]))) for i, name in enumerate(sections)
    }
    return AnalogyReport(*tally(slice(None)), scores, len(first_rows))


def similarity(
    vectors: Vectors,
    path: PathLike,
    limit: int | None = DEFAULT_LIMIT,
    *,
    fold_case: bool = True,
    skip_unknown: bool = True,
) -> SimilarityReport:
    """Correlate cosines with the scores in a file whose lines are `word word score`."""
    pairs = read_pairs(path)
    words = [word for pair in pairs for word in pair[:2]]
    rows = _find_words(vectors, words, limit, fold_case)[0].reshape(-1, 2)
    known = (rows >= 0).all(axis=1)
    scores = np.array([pair[2] for pair in pairs])
    cosines: np.ndarray = np.zeros(len(pairs))
    cosines[known] = l2_normalize(read_rows(vectors, rows[known])).prod(axis=1).sum(axis=1)
    if skip_unknown:
        scores, cosines = scores[known], cosines[known]
    if len(set(scores)) < 2 or len(set(cosines)) < 2:
        raise ValueError(
            f"a correlation needs pairs that differ, and the vectors know {known.sum()} of the "
            f"{len(pairs)} in {os.fspath(path)}"
        )
    spearman = float(np.corrcoef(_ranks(scores), _ranks(cosines))[0, 1])
    centre = math.atanh(max(-1 + 1e-12, min(1 - 1e-12, spearman)))
    half = Z_95 * math.sqrt(SPEARMAN_VARIANCE / (len(scores) - 3)) if len(scores) > 3 else math.inf
    interval = math.tanh(centre - half), math.tanh(centre + half)
    pearson = float(np.corrcoef(scores / np.abs(scores).max(), cosines)[0, 1])
    return SimilarityReport(spearman, interval, pearson, int(known.sum()), len(pairs))


def _find_words(
    vectors: Vectors, words: list[str], limit: int | None, fold_case: bool
) -> tuple[np.ndarray, dict[int, list[int]], np.ndarray]:
    """Return the row of each word or -1, all rows that fold like each of those, and the row that
    stands for each candidate."""
    if not isinstance(vectors, Vectors):
        raise TypeError(
            f"expected Vectors, such as a trainer's vectors_; got {type(vectors).__name__}"
        )
    if limit is not None:
        check_integer("limit", limit, 1)
    if not fold_case:
        keys = vectors.keys().first(limit or len(vectors)).as_strings()
        rows = keys.find(words)
        return rows, {row: [row] for row in rows[rows >= 0].tolist()}, np.arange(len(keys))
    folded = {word: _folded(word) for word in set(words)}
    groups: dict[str, list[int]] = {form: [] for form in folded.values()}
    candidates = vectors.keys()[:limit]
    first_rows = np.arange(len(candidates))
    for row, form in enumerate(map(_folded, map(str, candidates))):
        if form in groups:
            groups[form].append(row)
            first_rows[row] = groups[form][0]
    row_of = {word: [*groups[form], -1][0] for word, form in folded.items()}
    rows = np.fromiter(map(row_of.__getitem__, words), np.int64, len(words))
    return rows, {group[0]: group for group in groups.values() if group}, first_rows


def _folded(word: str) -> str:
    """Return a form that words share if they differ only in case, or in Unicode form."""
    if word.isascii():
        return word.upper()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", word).upper())


def _ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[inverse]
