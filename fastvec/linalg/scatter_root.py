"""The scatter of rows as a square root, which keeps small directions that squaring would lose."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, map_threads
from fastvec.linalg.matmul import CACHE_VALUES
from fastvec.linalg.moments import Moments, center_rows, check_sum_of_squares
from fastvec.linalg.sparse import DenseOrCsr

ROWS_PER_COLUMN = 8  # in one QR; with fewer, merging the triangles takes most of the time


@dataclass(frozen=True, eq=False)
class ScatterRoot:
    """Rows summarised by a tall-skinny QR. It merges as `Moments` does, at a few times the cost.

    Attributes:
        factor: a matrix with no more rows than columns, whose `factor.T @ factor` is the scatter.
        dropped: the sum of squares along any directions that `factor` leaves out.
    """

    count: int
    mean: NDArray[np.float64]
    factor: NDArray[np.float64]
    dropped: float = 0.0

    @classmethod
    def from_rows(cls, *views: DenseOrCsr, n_threads: int = 1) -> ScatterRoot:
        """Summarise the rows of matrices that stand side by side."""
        n = views[0].shape[0]
        d = sum(view.shape[1] for view in views)
        if n == 0:
            return cls(0, np.zeros(d), np.zeros((0, d)))
        blocks = row_blocks(n, d, max(CACHE_VALUES, ROWS_PER_COLUMN * d * d))
        n_threads = min(n_threads, len(blocks))
        check_fits_memory(
            24 * blocks[0].stop * d * n_threads,
            f"the centred rows of {d:,} features",
            "pass fewer rows or features",
        )

        def factorize_block(_: None, rows: slice) -> ScatterRoot:
            with np.errstate(all="ignore"):
                _counts, means, centered = center_rows([view[rows] for view in views], np.float64)
                check_sum_of_squares(np.einsum("ij,ij->", centered, centered))
            return cls(len(centered), means[0], _compress_rows(centered))

        with blas_threads(1), map_threads(factorize_block, blocks, [None] * n_threads) as parts:
            return cls.sum(parts)

    @classmethod
    def from_moments(cls, moments: Moments) -> ScatterRoot:
        """Factorise a scatter by pivoted Cholesky.

        The columns are scaled to unit length first, so that a small one is not taken for rounding.
        """
        lengths = np.sqrt(moments.scatter.diagonal())
        scales = np.where(lengths > 0, lengths, 1)
        correlations = moments.scatter / scales / scales[:, None]
        triangle, pivots, rank, _ = scipy.linalg.lapack.dpstrf(correlations)
        factor = np.triu(triangle[:rank])[:, np.argsort(pivots)] * lengths
        return cls(moments.count, moments.mean, factor)

    @classmethod
    def sum(cls, parts: Iterable[ScatterRoot]) -> ScatterRoot:
        """Merge one part or more, by stacking their factors and their means' weighted gaps."""
        parts = iter(parts)
        first = next(parts)
        count = first.count
        mean = first.mean
        dropped = first.dropped
        stack = [first.factor]
        for part in parts:
            if part.count == 0:
                continue
            share = part.count / (count + part.count)
            gap = part.mean - mean
            stack += [part.factor, gap[None] * np.sqrt(count * share)]
            mean = mean + gap * share
            count += part.count
            dropped += part.dropped
            if sum(map(len, stack)) > ROWS_PER_COLUMN * len(mean):
                stack = [_compress_rows(np.vstack(stack))]
        return cls(count, mean, _compress_rows(np.vstack(stack)), dropped)

    def to_moments(self) -> Moments:
        return Moments(np.array([self.count]), self.mean[None], self.factor.T @ self.factor)

    def to_triangular(self) -> ScatterRoot:
        """Return an equal root with a triangular factor, from which no row can be read back.

        With fewer rows than columns, the factor is otherwise the centred rows themselves.
        """
        return replace(self, factor=np.asarray(np.linalg.qr(self.factor, "r")))


def _compress_rows(rows: np.ndarray) -> np.ndarray:
    """Return a matrix with the same `rows.T @ rows`, and with no more rows than columns."""
    return np.asarray(np.linalg.qr(rows, "r")) if len(rows) > rows.shape[1] else rows
