"""Dense random matrices that are the same on any number of threads."""

import numpy as np

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import FloatType


def random_matrix(
    shape: tuple[int, int],
    scale: float,
    dtype: FloatType,
    *,
    seed: int,
    n_threads: int,
    cauchy: bool = False,
) -> np.ndarray:
    """Return standard normal or Cauchy numbers times `scale`. Both types get the same draws."""
    n_rows, n_columns = shape
    check_fits_memory(
        n_rows * n_columns * np.dtype(dtype).itemsize,
        f"a random matrix of {n_rows:,} x {n_columns:,}",
        "ask for fewer components",
    )
    matrix = np.empty(shape, dtype)

    def fill_block(rows: slice) -> None:
        rng = np.random.default_rng([seed, rows.start + 1])  # Each block has a stream of its own.
        block = matrix[rows]
        if cauchy:
            draws = np.tan(np.pi * (rng.random(block.shape) - 0.5))
        else:
            draws = rng.standard_normal(block.shape, np.float32)
        np.multiply(draws, scale, out=block)

    run_threads(fill_block, row_blocks(n_rows, n_columns), n_threads)
    return matrix
