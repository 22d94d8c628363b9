"""The summary of earlier rows that lets `PCA.partial_fit` give the result of one whole fit."""

import numpy as np
import scipy.sparse

from fastvec.core.logging import log_info
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads
from fastvec.distributed.arrays import dask_moments, dask_scatter_root, is_dask_array
from fastvec.linalg.moments import Moments
from fastvec.linalg.principal_axes import are_axes_accurate, axes_from_moments, axes_from_root
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.linalg.spectrum import AxesRequest, PrincipalAxes

RowSummary = Moments | ScatterRoot


def axes_with_batch(
    earlier: RowSummary | None, batch: DenseOrCsr, request: AxesRequest, n_threads: int
) -> PrincipalAxes:
    """Return the axes of the earlier rows and a batch, which may be a Dask array, with a summary.

    The summary is the scatter matrix while that gives the requested axes accurately. What its
    rounding has hidden by then can never matter, because further rows only raise the eigenvalues.
    Otherwise, and while there are fewer rows than columns, the summary is the scatter's root.
    """
    n, d = batch.shape
    if isinstance(earlier, ScatterRoot):
        needs_root = earlier.dropped > 0 or earlier.count + n < d
    else:
        needs_root = earlier is None and n < d
    with blas_threads(1):
        if not needs_root:
            log_info("principal axes: adding %d rows to the covariance", n)
            moments = _batch_moments(batch, n_threads)
            if earlier is not None:
                moments += earlier if isinstance(earlier, Moments) else earlier.to_moments()
            axes = axes_from_moments(moments, request, n_threads)
            if are_axes_accurate(axes, moments.count, request):
                return axes
        log_info("principal axes: adding %d rows to a QR", n)
        if is_dask_array(batch):
            root = dask_scatter_root(batch)
        else:
            root = ScatterRoot.from_rows(batch, n_threads=n_threads)
        if isinstance(earlier, Moments):
            earlier = ScatterRoot.from_moments(earlier)
        if earlier is not None:
            root = ScatterRoot.sum([earlier, root])
        return axes_from_root(root, request, n_threads)


def summarize_rows(rows: DenseOrCsr, request: AxesRequest, n_threads: int) -> RowSummary:
    """Return the summary that `axes_with_batch` would leave after these rows."""
    if rows.shape[0] < rows.shape[1]:
        return ScatterRoot.from_rows(rows, n_threads=n_threads)
    summary = axes_with_batch(None, rows, request, n_threads).summary
    assert summary is not None
    return summary


def _batch_moments(batch: DenseOrCsr, n_threads: int) -> Moments:
    if is_dask_array(batch):
        return dask_moments(batch)
    if scipy.sparse.issparse(batch):
        return Moments.from_sparse(batch, n_threads)
    return Moments.from_rows(batch, n_threads=n_threads)


def summary_from_axes(axes: PrincipalAxes, n_rows: int) -> ScatterRoot:
    """Return a summary that holds the axes alone, as in the incremental PCA of Ross et al. 2008."""
    factor = axes.components * np.sqrt(axes.eigenvalues)[:, None]
    return ScatterRoot(n_rows, axes.mean, factor, dropped=axes.residual)


def summary_state(summary: RowSummary) -> State:
    """Return the entry of a `.fv` file that holds the summary."""
    return {"moments" if isinstance(summary, Moments) else "root": vars(summary)}


def summary_from_state(state: State, n: int, d: int) -> RowSummary | None:
    """Return and check the summary of `n` rows of `d` features, if a file's state holds one."""
    summary: RowSummary
    if "moments" in state:
        summary = Moments(**state["moments"])
        check_stored_array(summary.counts, np.int64, 1)
        arrays = (
            check_stored_array(summary.means, np.float64, 1, d),
            check_stored_array(summary.scatter, np.float64, d, d),
        )
        is_valid = bool((summary.scatter.diagonal() >= 0).all())
    elif "root" in state:
        summary = ScatterRoot(**state["root"])
        arrays = (
            check_stored_array(summary.mean, np.float64, d),
            check_stored_array(summary.factor, np.float64, None, d),
        )
        is_valid = len(summary.factor) <= d and 0 <= summary.dropped < np.inf
    else:
        return None
    if not (is_valid and 0 < summary.count == n and all(np.isfinite(a).all() for a in arrays)):
        raise ValueError("its moments are damaged")
    return summary
