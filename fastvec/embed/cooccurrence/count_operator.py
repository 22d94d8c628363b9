"""The operator through which an SVD sees a matrix of counts: scaled, and maybe centred."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence.margins import centre_and_scale
from fastvec.embed.cooccurrence.count_matrix import CountMatrix
from fastvec.embed.cooccurrence.counting import OnProgress
from fastvec.embed.cooccurrence.quantized import QuantizedRows, is_worth_quantizing
from fastvec.linalg.svd import SvdFactors, map_row_blocks, randomized_svd, sum_in_float64


class Margin(NamedTuple):
    """How a `CountOperator` treats its rows, or its columns."""

    scales: NDArray[np.float32]  # a factor for each, which is 0 only if it has no entries
    # To centre the matrix, the product of a row's and a column's term is subtracted from an entry.
    terms: NDArray[np.float32]

    @classmethod
    def uncentred(cls, scales: NDArray[np.float32]) -> Margin:
        """Return a margin that only scales."""
        return cls(scales, np.zeros_like(scales))

    @classmethod
    def centred(cls, scales: NDArray[np.float32], sums: NDArray[np.float64]) -> Margin:
        """Return a margin that subtracts what the `sums` of the rows and of the columns predict."""
        return cls(scales, (sums / (np.sqrt(sums.sum()) or 1)).astype(np.float32))


class CountOperator(NamedTuple):
    """The `LinearOperator` of a count matrix whose rows and columns are scaled, and maybe centred.

    A product rounds a large argument to bytes. With `overwrites`, it may destroy the argument.
    """

    matrix: CountMatrix
    transposed: CountMatrix
    rows: Margin
    columns: Margin
    n_threads: int
    on_progress: OnProgress  # in products
    overwrites: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.matrix.shape

    def svd(
        self,
        k: int,
        n_iterations: int,
        rng: np.random.Generator,
        start_scales: NDArray[np.float32] | None = None,
    ) -> SvdFactors:
        """Return the `randomized_svd` of this operator. BLAS must be held to one thread."""
        return randomized_svd(
            self,
            k,
            n_iterations,
            rng,
            start_scales=start_scales,
            overwriting=self._replace(overwrites=True),
            n_threads=self.n_threads,
        )

    def matmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self @ block`."""
        return self._multiply(self.matrix, block, inner=self.columns, outer=self.rows)

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        """Return `self.T @ block`."""
        return self._multiply(self.transposed, block, inner=self.rows, outer=self.columns)

    def _multiply(
        self, counts: CountMatrix, block: np.ndarray, inner: Margin, outer: Margin
    ) -> np.ndarray:
        """Return `counts @ block`, where `inner` is for the columns and `outer` for the rows.

        A block can take gigabytes, so it is never copied. Unless it is rounded, it is scaled in
        place, and scaled back afterwards if it is to be kept.
        """
        rounded = QuantizedRows.empty(*block.shape) if is_worth_quantizing(block) else None

        def prepare(rows: slice) -> np.ndarray:
            """Scale some rows of the factor, and return their product with the inner terms."""
            scales = inner.scales[rows]
            centre = (inner.terms[rows] * scales) @ block[rows]
            if rounded is None:
                block[rows] *= scales[:, None]
            else:
                rounded[rows].assign(block[rows], scales)
            return centre

        centre = sum_in_float64(map_row_blocks(prepare, block, self.n_threads)).astype(np.float32)

        def finish(rows: slice, piece: np.ndarray) -> None:
            """Centre and scale some rows of the product."""
            centre_and_scale(piece, outer.terms[rows], centre, outer.scales[rows])

        if rounded is not None:
            out = block if self.overwrites and counts.shape[0] == len(block) else None
            product = counts.matmat(rounded, out, finish)
        else:
            product = counts.matmat(block, finish=finish)
            if not self.overwrites:
                scale_rows(block, 1 / np.where(inner.scales > 0, inner.scales, 1), self.n_threads)
        self.on_progress(1)
        return product


def scale_rows(matrix: np.ndarray, factors: np.ndarray, n_threads: int) -> None:
    """Multiply each row of a matrix by its factor, in place."""

    def scale_block(rows: slice) -> None:
        matrix[rows] *= factors[rows, None]

    map_row_blocks(scale_block, matrix, n_threads)
