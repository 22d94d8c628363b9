"""Accuracy on a file of analogy questions."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastvec.analysis.evaluate.columns import PAIRS_HINT, Columns
from fastvec.analysis.evaluate.conventions import (
    DEFAULT_LIMIT,
    EVALUATION_ENTRIES,
    Z_95,
    WordMatches,
    match_words,
    to_frame,
)
from fastvec.analysis.evaluate.reading import SetSource, read_analogies, right_answers
from fastvec.core.docstrings import fill_docstring
from fastvec.core.formatting import Table, TabularResult
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.validation import check_choice
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.analogy import METHODS, answer_analogies
from fastvec.vectors.internal import index_of, read_rows
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    import pandas

BLOCK_SIZE = 1 << 19  # questions times `dim`: small enough that blocks reuse memory in the cache
SCORE_HEADER = "accuracy", "95% interval", "correct", "coverage"
SCORE_ENTRIES = {
    "counts": """
        correct : int
            The number of questions that were answered correctly.
        scored : int
            The number that count for the accuracy: `known`, or with `skip_unknown=False` `total`.
        known : int
            The number whose four words are all known.
        total : int
            The number of questions.
    """
}


@fill_docstring(SCORE_ENTRIES)
@dataclass(frozen=True)
class AnalogyScore(TabularResult):
    """The counts for one section of a file of analogy questions.

    Attributes
    ----------
    {counts}

    Examples
    --------
    >>> import fastvec as fv
    >>> score = fv.evaluate.AnalogyScore(correct=30, scored=40, known=40, total=50)
    >>> score.accuracy, score.coverage
    (0.75, 0.8)
    """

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
        z_squared = Z_95**2
        denominator = self.scored + z_squared
        center = (self.correct + z_squared / 2) / denominator
        margin = Z_95 * math.sqrt(self.correct * (1 - self.accuracy) + z_squared / 4) / denominator
        return max(0.0, center - margin), min(1.0, center + margin)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values, which JSON can hold.

        Returns
        -------
        dict
            An entry for each attribute and property.
        """
        names = "accuracy", "interval", "coverage", "correct", "scored", "known", "total"
        return {name: getattr(self, name) for name in names}

    def to_pandas(self) -> pandas.DataFrame:
        """Return the figures as a table of one row.

        Returns
        -------
        pandas.DataFrame
            The columns of `to_dict`, with the interval as `low` and `high`.
        """
        return to_frame([self.to_dict()])

    def _cells(self) -> list[str]:
        """Return the text under each of `SCORE_HEADER`."""
        accuracy = ["-", "-"]
        if self.interval:
            accuracy = [f"{self.accuracy:.1%}", "{:.1%} - {:.1%}".format(*self.interval)]
        return [*accuracy, f"{self.correct}/{self.scored}", f"{self.coverage:.0%}"]

    def _table(self) -> Table:
        return Table([SCORE_HEADER, self._cells()], n_flush_left=0)


@fill_docstring(SCORE_ENTRIES)
@dataclass(frozen=True, repr=False)
class AnalogyReport(AnalogyScore):
    r"""The score of a whole file, as `analogies` returns it. It prints as a table.

    Attributes
    ----------
    {counts}
    sections : dict of str to AnalogyScore
        The score of each section, by its name. A file without sections has one, named "".
    n_candidates : int
        The number of keys that could be an answer.

    Examples
    --------
    >>> import fastvec as fv
    >>> from pathlib import Path
    >>> vectors = fv.Vectors(["man", "woman", "king", "queen"], [[1, 0], [1, 1], [3, 1], [2, 3]])
    >>> _ = Path("questions.txt").write_text(": family\nman woman king queen\nman woman boy girl")
    >>> fv.evaluate.analogies(vectors, "questions.txt").sections
    {'family': AnalogyScore(correct=1, scored=1, known=1, total=2)}
    """

    sections: dict[str, AnalogyScore]
    n_candidates: int

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values, which JSON can hold.

        Returns
        -------
        dict
            An entry for each attribute and property, with a dictionary for each section.
        """
        sections = {name: score.to_dict() for name, score in self.sections.items()}
        return super().to_dict() | {"n_candidates": self.n_candidates, "sections": sections}

    def to_pandas(self) -> pandas.DataFrame:
        """Return a table with a row for each section.

        Returns
        -------
        pandas.DataFrame
            A column `section`, and those of `AnalogyScore.to_pandas`. No row holds the totals.
        """
        sections = self.sections.items()
        return to_frame([{"section": name} | score.to_dict() for name, score in sections])

    def __repr__(self) -> str:  # The dataclass above has a `repr` of its fields.
        return self._table().to_text()

    def _table(self) -> Table:
        named = [(name, score) for name, score in self.sections.items() if name]
        named.append((f"all, among {self.n_candidates:,} keys", self))
        rows = [[name, *score._cells()] for name, score in named]
        return Table([["section", *SCORE_HEADER], *rows])


@fill_docstring(EVALUATION_ENTRIES)
def analogies(
    vectors: Vectors,
    path: SetSource,
    limit: int | None = DEFAULT_LIMIT,
    *,
    columns: Columns = None,
    encoding: str = "utf-8",
    method: str = "add",
    fold_case: bool = True,
    skip_unknown: bool = True,
) -> AnalogyReport:
    r"""Answer the analogy questions of a file, and report the accuracy.

    Parameters
    ----------
    {vectors}
    path : str, os.PathLike, table, list or dict
        A file or URL. A line `a b c d` says that a is to b as c is to d, and a line `: name` opens
        a section. Lines of two words, as in BATS, give a question for every two lines. The rows
        may also be in a DataFrame or a list. Each file of a folder, or value of a dict, is a
        section.
    {limit}
    columns : list of str or int, optional
        The columns of a, b, c and d, and of a section if there is one, by name or by position from
        0. They are needed only if the table leaves them open, and an error then says so.
    {encoding}
    method : "add", "multiply" or "direction", default "add"
        How answers are scored, as in `Vectors.analogy`.
    {fold_case}
    skip_unknown : bool, default True
        Whether to leave out a question with an unknown word. Otherwise it counts as wrong.

    Returns
    -------
    AnalogyReport
        The accuracy, its interval and the coverage, in all and for each section.

    Examples
    --------
    >>> import fastvec as fv
    >>> from pathlib import Path
    >>> vectors = fv.Vectors(["man", "woman", "king", "queen"], [[1, 0], [1, 1], [3, 1], [2, 3]])
    >>> _ = Path("questions.txt").write_text("man woman king queen\nman woman boy girl")
    >>> report = fv.evaluate.analogies(vectors, "questions.txt")
    >>> report.accuracy, report.coverage
    (1.0, 0.5)
    """
    check_choice("method", method, METHODS)
    name, sections, may_be_pairs = read_analogies(path, columns, encoding)
    words = list(chain.from_iterable(sections.values()))
    answer_cells = {cell: i for i, cell in enumerate(dict.fromkeys(words[3::4]))}
    cell_of_question = np.array([answer_cells[cell] for cell in words[3::4]])
    answers = list(map(right_answers, answer_cells))
    del words[3::4]
    matches = match_words(vectors, [*words, *chain.from_iterable(answers)], limit, fold_case)
    questions = matches.rows[: len(words)].reshape(-1, 3)
    answer_rows = matches.rows[len(words) :]
    cell_of_answer = np.repeat(np.arange(len(answers)), list(map(len, answers)))
    has_known_answer = np.bincount(cell_of_answer, answer_rows >= 0) > 0  # for each cell
    is_known = (questions.min(axis=1) >= 0) & has_known_answer[cell_of_question]
    log_info("the vectors know %d of %d analogy questions", is_known.sum(), len(questions))
    if may_be_pairs and not is_known.any():
        raise ValueError(f"{name} has numbers, and no question that the vectors know{PAIRS_HINT}")

    given = np.full(len(questions), -1)
    given[is_known] = _answer(vectors, questions[is_known], matches, method, limit)
    # A row and a cell make one number, so that one search finds each answer among its cell's.
    right = np.sort(answer_rows * len(answers) + cell_of_answer)
    sought = given * len(answers) + cell_of_question
    is_correct = (given >= 0) & (right.take(right.searchsorted(sought), mode="clip") == sought)

    def score(start: int, stop: int) -> AnalogyScore:
        n_known = int(is_known[start:stop].sum())
        return AnalogyScore(
            correct=int(is_correct[start:stop].sum()),
            scored=n_known if skip_unknown else stop - start,
            known=n_known,
            total=stop - start,
        )

    section_scores = {}
    start = 0
    for name, section_words in sections.items():
        stop = start + len(section_words) // 4
        section_scores[name] = score(start, stop)
        start = stop
    return AnalogyReport(
        **asdict(score(0, len(questions))),
        sections=section_scores,
        n_candidates=len(matches.representatives),
    )


def _answer(
    vectors: Vectors,
    questions: NDArray[np.int64],
    matches: WordMatches,
    method: str,
    limit: int | None,
) -> NDArray[np.int64]:
    """Return the row that answers each question, the rows of a, b and c, or -1 if none is left.

    No variant of a, b or c may answer, and an answer is given as its representative.
    """
    used_rows = np.array(sorted(matches.variants), np.int64)
    unit_vectors = l2_normalize(read_rows(vectors, used_rows))
    # Each word's variants are repeated up to one length, so that they form a matrix.
    width = max(map(len, matches.variants.values()), default=0)
    variant_rows = np.array(
        [(matches.variants[row] * width)[:width] for row in used_rows.tolist()], np.int64
    )
    given = np.empty(len(questions), np.int64)
    for block in row_blocks(len(questions), vectors.dim, BLOCK_SIZE):
        terms = np.searchsorted(used_rows, questions[block])
        exclude = variant_rows[terms].reshape(len(terms), -1)
        answers = answer_analogies(
            index_of(vectors), unit_vectors, terms, method=method, exclude=exclude, limit=limit
        )
        given[block] = np.where(answers >= 0, matches.representatives[answers], -1)
    return given
