"""Correlation with the similarities that people gave to pairs of words."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec.analysis.evaluate.columns import Columns
from fastvec.analysis.evaluate.conventions import (
    DEFAULT_LIMIT,
    EVALUATION_ENTRIES,
    Z_95,
    match_words,
    to_frame,
)
from fastvec.analysis.evaluate.reading import SetSource, read_pairs
from fastvec.core.docstrings import fill_docstring
from fastvec.core.formatting import Table, TabularResult
from fastvec.core.logging import log_info
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import read_rows
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    import pandas

SPEARMAN_VARIANCE = 1.06  # relative to Pearson's, after Fisher's transform
MAX_CORRELATION = 1 - 1e-12  # Fisher's transform of 1 is infinite.


@dataclass(frozen=True, repr=False)
class SimilarityReport(TabularResult):
    r"""How cosines correlate with given scores, as `similarity` returns it. It prints as a table.

    Attributes
    ----------
    spearman : float
        The correlation of the ranks, which is the figure that papers give.
    interval : (float, float)
        A 95% interval for `spearman`.
    pearson : float
        The correlation of the values.
    known : int
        The number of pairs whose words are both known.
    total : int
        The number of pairs.

    Examples
    --------
    >>> import fastvec as fv
    >>> from pathlib import Path
    >>> vectors = fv.Vectors(["cat", "dog", "car"], [[4, 1], [3, 2], [0, 1]])
    >>> _ = Path("pairs.txt").write_text("cat dog 8\ncat car 1\ndog car 2\ncar bus 7")
    >>> report = fv.evaluate.similarity(vectors, "pairs.txt")
    >>> report.known, report.total, report.coverage
    (3, 4, 0.75)
    """

    spearman: float
    interval: tuple[float, float]
    pearson: float
    known: int
    total: int

    @property
    def coverage(self) -> float:
        """The share of pairs whose words are both known."""
        return self.known / self.total

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values, which JSON can hold.

        Returns
        -------
        dict
            An entry for each attribute, and the coverage.
        """
        return asdict(self) | {"coverage": self.coverage}

    def to_pandas(self) -> pandas.DataFrame:
        """Return the figures as a table of one row.

        Returns
        -------
        pandas.DataFrame
            The columns of `to_dict`, with the interval as `low` and `high`.
        """
        return to_frame([self.to_dict()])

    def _table(self) -> Table:
        columns = {
            "spearman": f"{self.spearman:.3f}",
            "95% interval": "{:.3f} - {:.3f}".format(*self.interval),
            "pearson": f"{self.pearson:.3f}",
            "pairs": f"{self.known}/{self.total}",
            "coverage": f"{self.coverage:.0%}",
        }
        return Table([list(columns), list(columns.values())])


@fill_docstring(EVALUATION_ENTRIES)
def similarity(
    vectors: Vectors,
    path: SetSource,
    limit: int | None = DEFAULT_LIMIT,
    *,
    columns: Columns = None,
    encoding: str = "utf-8",
    fold_case: bool = True,
    skip_unknown: bool = True,
) -> SimilarityReport:
    r"""Correlate the cosines of word pairs with the scores that people gave them.

    Parameters
    ----------
    {vectors}
    path : str, os.PathLike, table or list
        A file or URL whose lines hold two words and a score, such as WordSim-353 or SimLex-999,
        or such rows in a DataFrame or a list.
    {limit}
    columns : list of str or int, optional
        The columns of the two words and the score, by name or by position from 0. They are needed
        only if the table leaves them open, and an error then says so.
    {encoding}
    {fold_case}
    skip_unknown : bool, default True
        Whether to leave out a pair with an unknown word. Otherwise its cosine is 0.

    Returns
    -------
    SimilarityReport
        Spearman's and Pearson's correlations, and the coverage.

    Examples
    --------
    >>> import fastvec as fv
    >>> from pathlib import Path
    >>> vectors = fv.Vectors(["cat", "dog", "car"], [[4, 1], [3, 2], [0, 1]])
    >>> _ = Path("pairs.txt").write_text("cat dog 8\ncat car 1\ndog car 2")
    >>> round(fv.evaluate.similarity(vectors, "pairs.txt").spearman, 2)
    1.0
    """
    pairs = read_pairs(path, columns, encoding)
    rows = match_words(vectors, pairs.words, limit, fold_case).rows.reshape(-1, 2)
    is_known = (rows >= 0).all(axis=1)
    n_known = int(is_known.sum())
    log_info("the vectors know %d of %d word pairs", n_known, len(rows))
    unit_vectors = l2_normalize(read_rows(vectors, rows[is_known].ravel()))
    cosines: np.ndarray = np.zeros(len(rows))
    cosines[is_known] = (unit_vectors[0::2] * unit_vectors[1::2]).sum(axis=1)
    scores = np.array(pairs.scores)
    if skip_unknown:
        scores = scores[is_known]
        cosines = cosines[is_known]
    if len(set(scores)) < 2 or len(set(cosines)) < 2:
        raise ValueError(
            f"a correlation needs pairs that differ, and the vectors know {n_known} of the "
            f"{len(rows)} in {pairs.name}"
        )
    spearman = float(np.corrcoef(_average_ranks(scores), _average_ranks(cosines))[0, 1])
    return SimilarityReport(
        spearman=spearman,
        interval=_spearman_interval(spearman, len(scores)),
        # Scaling the scores keeps their squares in range.
        pearson=float(np.corrcoef(scores / np.abs(scores).max(), cosines)[0, 1]),
        known=n_known,
        total=len(rows),
    )


def _average_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, counted from 1. Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[inverse]


def _spearman_interval(spearman: float, n_pairs: int) -> tuple[float, float]:
    """Return a 95% interval for Spearman's correlation, by Fisher's z-transform."""
    z = math.atanh(max(-MAX_CORRELATION, min(MAX_CORRELATION, spearman)))
    margin = Z_95 * math.sqrt(SPEARMAN_VARIANCE / (n_pairs - 3)) if n_pairs > 3 else math.inf
    return math.tanh(z - margin), math.tanh(z + margin)
