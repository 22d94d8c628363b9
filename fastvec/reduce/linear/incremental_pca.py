"""Principal axes of rows that come in batches, from a summary of the earlier ones."""

from typing import Any

import numpy as np
import scipy.sparse

from fastvec.core.state import State, checked_array
from fastvec.core.threads import blas_threads
from fastvec.distributed.arrays import dask_moments, dask_scatter_root, is_dask_array
from fastvec.linalg.moments import Moments
from fastvec.linalg.principal_axes import axes_of_moments, axes_of_root, is_resolved
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.spectrum import Axes, Request

Summary = Moments | ScatterRoot


def axes_with_batch(earlier: Summary | None, batch: Any, request: Request, n_threads: int) -> Axes:
    """Return the axes of the earlier rows and a batch, dense, CSR or Dask, with their summary.

    The scatter serves while it resolves what is wanted. What its rounding has hidden by then can
    never matter, because further rows only raise the eigenvalues. Otherwise, and while there are
    fewer rows than columns, the summary is the scatter's square root.
    """
    n, d = batch.shape
    if isinstance(earlier, ScatterRoot):
        needs_root = earlier.dropped > 0 or earlier.count + n < d
    else:
        needs_root = earlier is None and n < d
    with blas_threads(1):
        if not needs_root:
            moments = _moments_of(batch, n_threads)
            if earlier is not None:
                moments += earlier if isinstance(earlier, Moments) else earlier.moments()
            axes = axes_of_moments(moments, request, n_threads)
            if is_resolved(axes, moments.count, request):
                return axes
        root = (
            dask_scatter_root(batch)
            if is_dask_array(batch)
            else ScatterRoot.from_rows(batch, n_threads=n_threads)
        )
        if isinstance(earlier, Moments):
            earlier = ScatterRoot.of_moments(earlier)
        if earlier is not None:
            root = ScatterRoot.sum([earlier, root])
        return axes_of_root(root, request, n_threads)


def summarise(rows: Any, request: Request, n_threads: int) -> Summary:
    """Return the summary that `axes_with_batch` would leave after these rows."""
    if rows.shape[0] < rows.shape[1]:
        return ScatterRoot.from_rows(rows, n_threads=n_threads)
    summary = axes_with_batch(None, rows, request, n_threads).summary
    assert summary is not None
    return summary


def _moments_of(batch: Any, n_threads: int) -> Moments:
    if is_dask_array(batch):
        return dask_moments(batch)
    if scipy.sparse.issparse(batch):
        return Moments.of_sparse(batch, n_threads)
    return Moments.from_rows(batch, n_threads=n_threads)


def root_of_axes(axes: Axes, n: int) -> ScatterRoot:
    """Return the summary that holds the axes alone, as in the incremental PCA of Ross et al."""
    factor = axes.components * np.sqrt(axes.squares)[:, None]
    return ScatterRoot(n, axes.mean, factor, axes.rest)


def summary_state(summary: Summary) -> State:
    if isinstance(summary, Moments):
        return {"moments": vars(summary)}
    return {"root": vars(summary)}


def summary_from_state(state: State, n: int, d: int) -> Summary | None:
    """Return the summary of `n` rows that a file holds, if it holds one."""
    summary: Summary
    if "moments" in state:
        summary = Moments(**state["moments"])
        checked_array(summary.counts, np.int64, 1)
        arrays = (
            checked_array(summary.means, np.float64, 1, d),
            checked_array(summary.scatter, np.float64, d, d),
        )
        is_valid = bool((summary.scatter.diagonal() >= 0).all())
    elif "root" in state:
        summary = ScatterRoot(**state["root"])
        arrays = (
            checked_array(summary.mean, np.float64, d),
            checked_array(summary.factor, np.float64, None, d),
        )
        is_valid = len(summary.factor) <= d and 0 <= summary.dropped < np.inf
    else:
        return None
    if not (is_valid and 0 < summary.count == n and all(np.isfinite(a).all() for a in arrays)):
        raise ValueError("its moments are damaged")
    return summary
