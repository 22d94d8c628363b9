"""Builds and calibrates the IVF of a matrix."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf.encoding import encode_cells
from fastvec._native.ivf.probing import SLOTS_IN_BLOCK
from fastvec._native.vectors.convert import to_float16
from fastvec.core.logging import log_info
from fastvec.core.memory import aligned_zeros, row_blocks
from fastvec.core.threads import blas_threads, run_threads
from fastvec.search.exact import ExactIndex
from fastvec.search.ivf.axes import WORD_BITS, Axes, fit_axes
from fastvec.search.ivf.byte_vectors import ByteVectors
from fastvec.search.ivf.calibration import Truth, calibrate, find_truth
from fastvec.search.ivf.inverted_file import Cells, Goal, InvertedFile
from fastvec.search.ivf.partition import Groups, Partitioner

# The cells number so many times the square root of the rows, for each number of bits in a code.
# Data that take 2 bits have many dimensions and need long scans, which finer cells shorten.
CELLS_PER_ROOT = {4: 3.5, 2: 6}
MIN_CELL_ROWS = 80  # on average
SAMPLE_QUERIES = 1024  # At a recall of 0.95 among ten, they give a standard error of about 0.003.
AXES_SAMPLE = 2048  # rows that give the principal components
AXES_QUERIES = 48  # whose neighbours tell how many components are needed
SPREAD_SHARE = 1 / 8  # of a point's squared distance from its centroid; see routing.pxi
JOB_VALUES = 1 << 19  # of the rows that one job projects
JOB_CELLS = 32  # that one job encodes


ReadRows = Callable[[NDArray[np.int64]], NDArray[np.float32]]


def build_ivf(
    exact: ExactIndex, read_rows: ReadRows, goal: Goal, may_spill: bool, n_threads: int
) -> InvertedFile | None:
    """Return the calibrated IVF of the rows that `exact` searches, or None if nearly all are zero.

    If it `may_spill`, a row may be in two cells. That takes twice the memory, and can halve a scan.
    """
    rng = np.random.default_rng(exact.n_rows)
    truth = sample_truth(exact, read_rows, goal, n_threads, rng)
    if len(truth.queries) < AXES_QUERIES:
        return None
    sample = read_rows(rng.choice(exact.n_rows, min(exact.n_rows, AXES_SAMPLE), replace=False))
    neighbors = truth.neighbors[1][:AXES_QUERIES]
    with blas_threads(1, with_scipy=False):
        axes, bits = fit_axes(
            sample,
            truth.queries[:AXES_QUERIES],
            read_rows(neighbors.ravel()).reshape(*neighbors.shape, -1),
            goal.metric,
            rng,
        )
        points, squared_norms = _project(exact, axes, goal.metric, n_threads)
        held_out = truth.own_rows[truth.own_rows >= 0].astype(np.int32)
        is_trained = squared_norms >= 0
        is_trained[held_out] = False
        rows = np.flatnonzero(is_trained).astype(np.int32)
        if len(rows) < SAMPLE_QUERIES:
            return None
        partitioner = Partitioner(points, squared_norms, n_threads)
        n_cells = min(int(CELLS_PER_ROOT[bits] * len(rows) ** 0.5), len(rows) // MIN_CELL_ROWS)
        nearest = truth.neighbors[1][:, :10] if may_spill else None
        groups, centroids = partitioner.partition(rows, held_out, n_cells, nearest, rng)
    cells = _encode(points, groups, centroids, bits, goal.metric != "dot", n_threads)
    spread = _spread(points, groups, centroids, goal.metric, rng)
    ivf = InvertedFile(goal.metric, exact.n_rows, axes, cells, spread)
    ivf = ivf.calibrated(calibrate(ivf, truth, goal.recall, n_threads))
    log_info("IVF of %d rows: %d cells, %d components", exact.n_rows, len(centroids), axes.width)
    return ivf


def sample_truth(
    exact: ExactIndex, read_rows: ReadRows, goal: Goal, n_threads: int, rng: np.random.Generator
) -> Truth:
    """Return the true neighbours of the goal's queries, or else of some rows."""
    if goal.queries is None:
        own_rows = rng.choice(exact.n_rows, min(exact.n_rows, SAMPLE_QUERIES), replace=False)
        queries = read_rows(own_rows)
    else:
        queries, own_rows = goal.queries, np.full(len(goal.queries), -1)
    if goal.metric != "euclidean":  # A zero query gives all rows the same score.
        is_nonzero = queries.any(axis=1)
        queries, own_rows = queries[is_nonzero], own_rows[is_nonzero]
    return find_truth(exact, goal.metric, queries, own_rows, n_threads, rng)


def _project(
    exact: ExactIndex, axes: Axes, metric: str, n_threads: int
) -> tuple[NDArray[np.float16], NDArray[np.float32]]:
    """Return the point of each row, and its squared norm, or -1 if it has no direction."""
    projection = axes.for_rows(metric)
    points = aligned_zeros((exact.n_rows, axes.width), np.float16)
    squared_norms = np.empty(exact.n_rows, np.float32)

    def project(rows: slice) -> None:
        block, squared_norms[rows] = projection.transform(exact.matrix, rows.start, rows.stop)
        to_float16(block.ravel(), points[rows].ravel().view(np.uint16))

    run_threads(project, row_blocks(exact.n_rows, projection.dim, JOB_VALUES), n_threads)
    return points, squared_norms


def _encode(
    points: NDArray[np.float16],
    groups: Groups,
    centroids: NDArray[np.float32],
    bits: int,
    by_distance: bool,
    n_threads: int,
) -> Cells:
    """Quantise the centroids to bytes, and the points' residuals from those to `bits`."""
    n_cells, width = centroids.shape
    rounded = ByteVectors.round(centroids, by_distance)
    centroids = rounded.values[:n_cells]
    sizes = np.diff(groups.offsets).astype(np.int32)
    first_blocks = np.append(0, np.cumsum(-(-sizes // SLOTS_IN_BLOCK), dtype=np.int64))
    n_blocks = int(first_blocks[-1])
    blocks = aligned_zeros((n_blocks, width * bits // WORD_BITS + 1, SLOTS_IN_BLOCK), np.int32)
    rows = aligned_zeros((n_blocks, SLOTS_IN_BLOCK), np.int32)
    anchors = np.empty(n_cells, np.float32)

    def encode(cells: slice) -> None:
        offsets, firsts = groups.offsets[cells.start :], first_blocks[cells.start :]
        encode_cells(
            points,
            groups.members,
            offsets,
            centroids[cells],
            firsts,
            by_distance,
            blocks,
            rows,
            anchors[cells],
        )

    run_threads(encode, row_blocks(n_cells, 1, JOB_CELLS), n_threads)
    return Cells(*rounded[1:], anchors, sizes, blocks, rows)


def _spread(
    points: NDArray[np.float16],
    groups: Groups,
    centroids: NDArray[np.float32],
    metric: str,
    rng: np.random.Generator,
) -> float:
    """Return the usual gap between the scores of two cells that are both worth probing."""
    slots = rng.integers(len(groups.members), size=SAMPLE_QUERIES)
    residuals = (
        points[groups.members[slots]] - centroids[groups.offsets.searchsorted(slots, "right") - 1]
    )
    squared_distance = max(
        float(np.sort(np.einsum("ij,ij->i", residuals, residuals))[len(slots) // 2]), 1e-6
    )
    return squared_distance**0.5 if metric == "dot" else SPREAD_SHARE * squared_distance
