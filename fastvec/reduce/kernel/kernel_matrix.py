"""The kernel matrix of a set of rows, as a linear operator that fits in memory at any size."""

import numpy as np

from fastvec.core.memory import check_fits_memory, padded_rows, row_blocks
from fastvec.core.resources import installed_memory
from fastvec.core.threads import blas_threads, map_threads
from fastvec.linalg.matmul import add_skinny_product, dense_block, run_blas_jobs, with_padded_rows
from fastvec.linalg.operators import SymmetricOperator
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.reduce.kernel.kernels import Kernel, check_kernel_finite, tile_slices

MAX_STORED_BYTES = 1700 << 20  # all that the kernel matrix of 20,000 rows takes in float64


class KernelMatrix(SymmetricOperator):
    """The kernel of each pair of rows of `data`. With "precomputed", `data` is that matrix itself.

    Tile `(i, j)` has the rows `slices[i]` and the columns `slices[j]`, and only those with `i <= j`
    are computed. Strip `j` is the tiles `(0, j)` to `(j, j)`. The first strips are stored, as many
    as `MAX_STORED_BYTES` allows, and the tiles of the others are computed again for each product.
    """

    def __init__(self, kernel: Kernel, data: DenseOrCsr, n_threads: int) -> None:
        self.kernel = kernel
        self.data = data
        self.n_threads = n_threads
        self.dtype = kernel.dtype
        self.slices = tile_slices(data.shape[0])
        is_precomputed = kernel.function == "precomputed"
        self.blocks = [] if is_precomputed else [kernel.prepare(data[rows]) for rows in self.slices]
        self.offsets: np.ndarray | None = None  # that `center` subtracts from rows and columns
        stored_values = np.cumsum([side.stop * (side.stop - side.start) for side in self.slices])
        max_bytes = min(MAX_STORED_BYTES, installed_memory() // 4)
        max_values = max_bytes // np.dtype(self.dtype).itemsize
        n_stored = max(1, int(np.count_nonzero(stored_values <= max_values)))
        self.is_stored = n_stored == len(self.slices)
        longest_first = range(n_stored)[::-1]
        self.strips = run_blas_jobs(self._compute_strip, longest_first, n_threads)[::-1]

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape[0], self.data.shape[0]

    def matmat(self, block: np.ndarray) -> np.ndarray:
        if len(self.slices) == 1:
            with np.errstate(all="ignore"):
                return self.strips[0] @ block
        width = block.shape[1]
        block = with_padded_rows(block)

        def multiply_strip(_: None, j: int) -> np.ndarray:
            """Return what strip `j` and its mirror image add to the first rows of the product."""
            columns = self.slices[j]
            result = padded_rows(columns.stop, width, self.dtype)
            add_skinny_product(self._tile(j, j), block[columns], result[columns])
            for i, rows in enumerate(self.slices[:j]):
                tile = self._tile(i, j)
                # Half a tile stays in the cache for both of its products.
                for half in row_blocks(len(tile), 1, len(tile) // 2):
                    add_skinny_product(tile[half], block[columns], result[rows][half])
                    add_skinny_product(tile[half].T, block[rows][half], result[columns])
            return result

        longest_first = range(len(self.slices))[::-1]
        with (
            blas_threads(1),
            map_threads(multiply_strip, longest_first, [None] * self.n_threads) as parts,
        ):
            total = next(parts)
            for part in parts:
                total[: len(part)] += part
        return total[:, :width]

    def center(self, row_means: np.ndarray) -> None:
        """Centre the feature space: subtract row and column means, and add the overall mean."""
        self.offsets = row_means - row_means.mean() / 2

        def center_strip(j: int) -> None:
            for i in range(j + 1):
                self._center_tile(i, j, self._tile(i, j))

        run_blas_jobs(center_strip, range(len(self.strips))[::-1], self.n_threads)

    def diagonal(self) -> np.ndarray:
        return np.concatenate([self._tile(i, i).diagonal().copy() for i in range(len(self.slices))])

    def to_dense(self) -> np.ndarray:
        """Return the whole matrix, if there is also room to factorise it."""
        n = self.shape[0]
        check_fits_memory(
            4 * n**2 * np.dtype(self.dtype).itemsize,
            f"the kernel matrix of {n:,} rows",
            "set n_components or n_landmarks",
        )
        matrix = np.empty((n, n), self.dtype)
        for j, columns in enumerate(self.slices):
            for i, rows in enumerate(self.slices[:j]):
                matrix[rows, columns] = self._tile(i, j)
                matrix[columns, rows] = matrix[rows, columns].T
            matrix[columns, columns] = self._tile(j, j)
        return matrix

    def _tile(self, i: int, j: int) -> np.ndarray:
        """Return tile `(i, j)`, for `i <= j`: a view if its strip is stored, or else a new one."""
        rows = self.slices[i]
        if j < len(self.strips):
            return self.strips[j][rows]
        columns = self.slices[j]
        tile = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        self._fill_tile(i, j, tile)
        return tile

    def _compute_strip(self, j: int) -> np.ndarray:
        columns = self.slices[j]
        strip = np.empty((columns.stop, columns.stop - columns.start), self.dtype)
        for i, rows in enumerate(self.slices[: j + 1]):
            self._fill_tile(i, j, strip[rows])
        return strip

    def _fill_tile(self, i: int, j: int, tile: np.ndarray) -> None:
        """Write the values of tile `(i, j)` to `tile`, centred if the matrix is."""
        if self.blocks:
            self.kernel.fill_tile(self.blocks[i], self.blocks[j], tile)
        else:
            tile[:] = dense_block(self.data[self.slices[i], self.slices[j]], self.dtype)
        self._center_tile(i, j, tile)

    def _center_tile(self, i: int, j: int, tile: np.ndarray) -> None:
        """Subtract the `offsets` of a tile's rows and columns in place, if there are any."""
        if self.offsets is not None:
            tile -= self.offsets[self.slices[i], None]
            tile -= self.offsets[self.slices[j]]


def dense_kernel_matrix(kernel: Kernel, rows: DenseOrCsr, n_threads: int) -> np.ndarray:
    """Return the kernel of each pair of rows, and refuse values that are not finite."""
    matrix = KernelMatrix(kernel, rows, n_threads).to_dense()
    check_kernel_finite(matrix)
    return matrix
