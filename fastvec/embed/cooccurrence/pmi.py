"""Multiplies by the positive pointwise mutual information (PPMI) of counts, without storing it.

Each product works out the PPMI of a few rows at a time, in the cache. That is no slower than
reading a stored matrix, needs no memory for a transpose, and leaves the counts as they are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence.pmi import ratios_above_one
from fastvec._native.linalg import sparse_matmul
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows, balanced_ranges

JOB_ENTRIES = 1 << 15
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

    def select_rows(self, rows: NDArray[np.intp]) -> PmiFactors:
        """Return the factors for a matrix of only these rows."""
        return self._replace(of_rows=self.of_rows[rows])


def multiply_ppmi(
    counts: SparseRows, factors: PmiFactors, dense: np.ndarray, n_threads: int, out: np.ndarray
) -> None:
    """Set `out` to `max(0, PMI) @ dense`. A pair that never occurs has a PPMI of 0."""
    if not counts.n_columns == len(factors.of_columns) == len(dense):
        raise ValueError(f"cannot multiply shapes {counts.shape} and {dense.shape}")

    def multiply_rows(rows: slice) -> None:
        starts, columns, ratios = ratios_above_one(
            counts.row_starts[rows.start : rows.stop + 1],
            counts.columns,
            counts.values,
            factors.of_rows[rows],
            factors.of_columns,
        )
        sparse_matmul.multiply(starts, columns, np.log(ratios, out=ratios), dense, out[rows])

    run_threads(multiply_rows, balanced_ranges(counts.row_starts, JOB_ENTRIES), n_threads)
