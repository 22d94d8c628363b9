"""The scatter of rows as a square root, which keeps small directions that squaring would lose."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, map_threads
from fastvec.linalg.matmul import CACHED
from fastvec.linalg.moments import Moments, center, check_squares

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
    def from_rows(cls, *views: Any, n_threads: int = 1) -> "ScatterRoot":
        """Summarise the rows of dense or CSR matrices that stand side by side."""
        n = views[0].shape[0]
        d = sum(view.shape[1] for view in views)
        if n == 0:
            return cls(0, np.zeros(d), np.zeros((0, d)))
        blocks = row_blocks(n, d, max(CACHED, ROWS_PER_COLUMN * d * d))
        n_threads = min(n_threads, len(blocks))
        size = 24 * blocks[0].stop * d * n_threads
        check_fits_memory(
            size, f"the centred rows of {d:,} features", "pass fewer rows or features"
        )

        def work(state: None, rows: slice) -> "ScatterRoot":
            with np.errstate(all="ignore"):
                _, means, centred = center([view[rows] for view in views], np.float64)
                check_squares(np.einsum("ij,ij->", centred, centred))
            return cls(len(centred), means[0], _shortened(centred))

        with blas_threads(1), map_threads(work, blocks, [None] * n_threads) as parts:
            return cls.sum(parts)

    @classmethod
    def of_moments(cls, moments: Moments) -> "ScatterRoot":
        """Factorise a scatter by pivoted Cholesky, in standard units so that each column counts."""
        lengths = np.sqrt(moments.scatter.diagonal())
        scales = np.where(lengths > 0, lengths, 1)
        triangle, order, rank, _ = scipy.linalg.lapack.dpstrf(
            moments.scatter / scales / scales[:, None]
        )
        factor = np.triu(triangle[:rank])[:, np.argsort(order)] * lengths
        return cls(moments.count, moments.mean, factor)

    @classmethod
    def sum(cls, parts: Iterable["ScatterRoot"]) -> "ScatterRoot":
        """Merge one part or more. The gap between two means adds one row to their factors."""
        parts = iter(parts)
        first = next(parts)
        count, mean, dropped = first.count, first.mean, first.dropped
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
                stack = [_shortened(np.vstack(stack))]
        return cls(count, mean, _shortened(np.vstack(stack)), dropped)

    def moments(self) -> Moments:
        return Moments(np.array([self.count]), self.mean[None], self.factor.T @ self.factor)

    def triangular(self) -> "ScatterRoot":
        """Return an equal root from which the rows cannot be read back, as a short one's can."""
        return replace(self, factor=_triangle(self.factor))


def _triangle(rows: np.ndarray) -> Any:
    return np.linalg.qr(rows, "r")


def _shortened(rows: np.ndarray) -> np.ndarray:
    return _triangle(rows) if len(rows) > rows.shape[1] else rows
