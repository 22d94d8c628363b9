"""Matrices of counts, here or on a cluster, and their products with dense factors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence import margins as kernel
from fastvec.core.memory import aligned_empty
from fastvec.core.threads import run_threads
from fastvec.embed.cooccurrence.pmi import PmiFactors, positive_pmi
from fastvec.embed.cooccurrence.quantized import QuantizedRows
from fastvec.io.spill_array import release_pages
from fastvec.linalg.sparse import SparseRows, balanced_ranges

if TYPE_CHECKING:
    from typing_extensions import Self

JOB_ENTRIES = 1 << 17  # in each block of a job
THREAD_ENTRIES = 1 << 15  # Fewer take less time than starting a thread.
ROW_ENTRIES = 8  # Writing a row of a product takes as long as this many entries.
RELEASE_JOBS = 64  # Spilled counts leave the process's memory again after this many jobs.

Layout: TypeAlias = Sequence[Sequence[int]]
"""The rows of a block matrix. Each block is given as the number of a counted matrix."""

DenseFactor: TypeAlias = NDArray[np.float32] | QuantizedRows
Finish: TypeAlias = Callable[[slice, NDArray[np.float32]], object]
"""Is called with the place and the values of each piece of a product, which it may change."""


class CountMatrix(Protocol):
    """A sparse matrix of counts, in this process or on a cluster.

    It is a block matrix of those that one `PairCounter` has counted, and at first is only the first
    of them. Its transpose is counted separately.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    @property
    def n_pairs(self) -> int:
        """The number of counts that are not zero."""

    def with_layout(self, layout: Layout) -> Self:
        """Return another block matrix of the same counted matrices."""

    def with_ppmi(self, factors: PmiFactors) -> Self:
        """Return a view of a single block, whose entries are the PPMI of its counts."""

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row's entries."""

    def matmat(
        self,
        dense: DenseFactor,
        out: NDArray[np.float32] | None = None,
        finish: Finish | None = None,
    ) -> NDArray[np.float32]:
        """Return `self @ dense`, which is written to `out` if that is given."""


class LocalCountMatrix(NamedTuple):
    """A `CountMatrix` in this process. The counted `matrices` have one shape."""

    matrices: Sequence[SparseRows]
    n_threads: int
    layout: Layout = ((0,),)
    pmi: PmiFactors | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        n_rows, n_columns = self.matrices[0].shape
        return len(self.layout) * n_rows, len(self.layout[0]) * n_columns

    @property
    def n_pairs(self) -> int:
        """The number of counts that are not zero."""
        return sum(len(self.matrices[number].values) for row in self.layout for number in row)

    def with_layout(self, layout: Layout) -> LocalCountMatrix:
        """Return another block matrix of the same counted matrices."""
        return self._replace(layout=layout)

    def with_ppmi(self, factors: PmiFactors) -> LocalCountMatrix:
        """Return a view of a single block, whose entries are the PPMI of its counts."""
        return self._replace(pmi=factors)

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row's entries."""
        sums = np.zeros(self.shape[0])

        def sum_rows(rows: slice, blocks: list[SparseRows]) -> None:
            for block in blocks:
                kernel.add_row_sums(block.row_starts, block.values, sums[rows])

        self._run_on_rows(sum_rows)
        return sums

    def matmat(
        self,
        dense: DenseFactor,
        out: NDArray[np.float32] | None = None,
        finish: Finish | None = None,
    ) -> NDArray[np.float32]:
        """Return `self @ dense`, which is written to `out` if that is given."""
        if dense.shape[0] != self.shape[1]:
            raise ValueError(f"cannot multiply shapes {self.shape} and {dense.shape}")
        product = aligned_empty((self.shape[0], dense.shape[1]), np.float32) if out is None else out
        width = self.matrices[0].n_columns
        factors = [dense[start : start + width] for start in range(0, self.shape[1], width)]

        def multiply_rows(rows: slice, blocks: list[SparseRows]) -> None:
            piece = product[rows]
            for number, (block, factor) in enumerate(zip(blocks, factors, strict=True)):
                if isinstance(factor, QuantizedRows):
                    factor.multiply(block, piece, adds=number > 0)
                else:
                    block.multiply_into(factor, piece, adds=number > 0)
            if finish:
                finish(rows, piece)

        self._run_on_rows(multiply_rows)
        return product

    def _run_on_rows(self, work: Callable[[slice, list[SparseRows]], None]) -> None:
        """Call `work` on threads, with each range of rows and those rows of each of its blocks."""
        n_rows = self.matrices[0].shape[0]
        used = [self.matrices[number] for number in sorted(set().union(*self.layout))]
        # A word's row is of a like length in every block, so one block stands for all.
        row_costs = np.arange(0, ROW_ENTRIES * (n_rows + 1), ROW_ENTRIES)
        ranges = balanced_ranges(used[0].row_starts + row_costs, JOB_ENTRIES)
        jobs = [(rows, i) for rows in ranges for i in range(len(self.layout))]

        def run_job(number: int) -> None:
            rows, i = jobs[number]
            blocks = [_slice_rows(self.matrices[matrix], rows) for matrix in self.layout[i]]
            if self.pmi is not None:
                blocks = [positive_pmi(block, self.pmi.select_rows(rows)) for block in blocks]
            work(slice(i * n_rows + rows.start, i * n_rows + rows.stop), blocks)
            if (len(jobs) - 1 - number) % RELEASE_JOBS == 0:
                for matrix in used:
                    release_pages(matrix.columns)
                    release_pages(matrix.values)

        n_threads = min(self.n_threads, 1 + self.n_pairs // THREAD_ENTRIES)
        run_threads(run_job, range(len(jobs)), n_threads)


def _slice_rows(matrix: SparseRows, rows: slice) -> SparseRows:
    """Return a view of some rows for the kernels, whose row starts need not begin at 0."""
    return SparseRows(matrix.row_starts[rows.start : rows.stop + 1], *matrix[1:])
