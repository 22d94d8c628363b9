"""The positive pointwise mutual information (PPMI) of counts, which is never stored whole.

Each product works out the PPMI of a few rows at a time, in the cache. That is no slower than
reading a stored matrix, needs no memory for a transpose, and leaves the counts as they are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence.pmi import ratios_above_one
from fastvec.linalg.sparse import SparseRows

MAX_FACTOR = 1e30  # Only a caller's extreme counts reach this, and they must not overflow float32.


class PmiFactors(NamedTuple):
    """The PMI of entry `(i, j)` is `log(count * of_rows[i] * of_columns[j])`."""

    of_rows: NDArray[np.float32]
    of_columns: NDArray[np.float32]

    @classmethod
    def from_totals(cls, totals: NDArray[np.float64], smoothing: float, shift: float) -> PmiFactors:
        """Return the factors of a symmetric matrix with these row sums.

        PMI(w, c) is `log(count(w, c) / (count(w) * P(c))) + shift`, where `P(c)` is proportional to
        `count(c) ** smoothing`.
        """
        has_pairs = totals > 0
        totals = np.where(has_pairs, totals, 1)  # No entry uses the factors of the other words.
        smoothed = totals**smoothing
        return cls(
            of_rows=(np.exp(shift) / totals).clip(max=MAX_FACTOR).astype(np.float32),
            of_columns=(smoothed[has_pairs].sum() / smoothed)
            .clip(max=MAX_FACTOR)
            .astype(np.float32),
        )

    def transpose(self) -> PmiFactors:
        """Return the factors that give the transposed PMI from the same symmetric counts."""
        return PmiFactors(self.of_columns, self.of_rows)

    def select_rows(self, rows: slice | NDArray[np.intp]) -> PmiFactors:
        """Return the factors for a matrix of only these rows."""
        return self._replace(of_rows=self.of_rows[rows])


def positive_pmi(counts: SparseRows, factors: PmiFactors) -> SparseRows:
    """Return `max(0, PMI)` of some counts. A pair that never occurs has a PPMI of 0."""
    if counts.n_columns != len(factors.of_columns):
        raise ValueError(f"the factors do not fit the shape {counts.shape}")
    starts, columns, ratios = ratios_above_one(*counts[:3], factors.of_rows, factors.of_columns)
    return SparseRows(starts, columns, np.log(ratios, out=ratios), counts.n_columns)
