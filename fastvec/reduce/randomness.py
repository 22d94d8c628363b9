"""Random matrices that are the same on any number of threads."""

import numpy as np

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import FloatType


def random_matrix(
    shape: tuple[int, int],
    scale: float,
    dtype: FloatType,
    seed: int,
    n_threads: int,
    cauchy: bool = False,
) -> np.ndarray:
    """Return normal or Cauchy numbers, the same for either type and any number of threads."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    check_fits_memory(
        size, f"a random matrix of {shape[0]:,} x {shape[1]:,}", "ask for fewer components"
    )
    matrix = np.empty(shape, dtype)

    def fill(rows: slice) -> None:
        rng, part = np.random.default_rng([seed, rows.start + 1]), matrix[rows]
        if cauchy:
            draws = np.tan(np.pi * (rng.random(part.shape) - 0.5))
        else:
            draws = rng.standard_normal(part.shape, np.float32)
        np.multiply(draws, scale, out=part)

    run_threads(fill, row_blocks(*shape), n_threads)
    return matrix
