"""Checks of a matrix of counts that a caller passes to GloVe."""

import numpy as np

from fastvec.linalg.sparse import SciPyCsr, SparseRows

N_PROBES = 16
SYMMETRY_TOLERANCE = 1e-3


def is_dense_matrix(source: object) -> bool:
    """Return whether this is a NumPy matrix of numbers, which could be counts or tokens."""
    return isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "iuf"


def check_counts(matrix: SciPyCsr) -> SparseRows:
    """Return a sparse matrix as float32 CSR, or raise unless it is a square matrix of counts."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a matrix of counts must be square; got shape {matrix.shape}")
    counts = SparseRows.from_scipy(matrix)
    if not 0 <= counts.values.min(initial=0) <= counts.values.max(initial=0) < np.inf:
        entry = int(np.argmin((counts.values >= 0) & np.isfinite(counts.values)))
        row = np.searchsorted(counts.row_starts, entry, side="right") - 1
        raise ValueError(
            f"counts must be finite and not negative, but row {row}, column "
            f"{counts.columns[entry]} holds {counts.values[entry]}"
        )
    if not counts.values.any():
        raise ValueError("the matrix of counts is all zeros, so there are no pairs to learn from")
    return counts


def is_symmetric(counts: SparseRows, n_threads: int) -> bool:
    """Return whether square counts equal their transpose, to within about `SYMMETRY_TOLERANCE`.

    This compares `x @ counts @ y` with `y @ counts @ x` for a few random vectors, and so needs no
    transposed copy. Those are scaled so that rare words weigh as much as common ones.
    """
    totals = counts.row_sums()
    scales = np.where(totals > 0, totals, totals.mean()) ** -0.5
    probes = np.random.default_rng(0).standard_normal((len(totals), N_PROBES), np.float32)
    probes *= scales.astype(np.float32)[:, None]
    products = counts.multiply(probes, n_threads)
    if not np.isfinite(products).all():  # Those of symmetric counts cannot overflow.
        return False
    form = probes.T.astype(np.float64) @ products
    return bool(abs(form - form.T).max() <= SYMMETRY_TOLERANCE * abs(form).max())
