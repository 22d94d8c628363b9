"""UMAP's weighted graph: its weights, and the coarse copy and random walk of the spectral start.

Callers pass only columns that are rows of the graph. Threads pass disjoint ranges of rows.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t

from common.simd cimport (
    LANES, v_at_most, v_exp, v_fill, v_load, v_load_some, v_mask_ge, v_select, v_store,
    v_store_some, v_sum, v_zero, vfloat,
)

include "../threads/task.pxi"

cdef enum:
    JOB_ROWS = 512
    MAX_STEPS = 60
    MAX_EXPONENT = 30  # Weights below exp(-30) are set to zero, so that products stay normal.

cdef float SUM_TOLERANCE = 1e-5
cdef float MIN_BANDWIDTH = 1e-3  # of a row's mean distance, as in umap-learn


def calibrate_memberships(float[:, ::1] distances, float total, float local_connectivity):
    """Replace each ascending row of squared distances by weights that sum to `total`.

    A distance `d` becomes `exp(-max(d - rho, 0) / sigma)`, where `rho` is the distance to the
    `local_connectivity`-th neighbour that is not at zero. An infinite distance gets a weight of 0.
    """
    cdef Py_ssize_t k = distances.shape[1]
    cdef Py_ssize_t n_vectors = (k + LANES - 1) // LANES
    cdef float[:, ::1] scratch = np.full((2, n_vectors * LANES), np.inf, np.float32)
    cdef float* gaps = &scratch[0, 0]
    cdef float* weights = &scratch[1, 0]
    cdef Py_ssize_t row, i, n_zero, n_finite
    cdef float mean, rho
    with nogil:
        for row in range(distances.shape[0]):
            n_zero = 0
            n_finite = 0
            mean = 0
            for i in range(k):
                gaps[i] = sqrtf(distances[row, i])
                n_zero += gaps[i] == 0
                if gaps[i] < INFINITY:
                    n_finite += 1
                    mean += gaps[i]
            mean = mean / (n_finite + 1) if mean > 0 else 1  # The point itself counts too.
            rho = interpolate(gaps + n_zero, n_finite - n_zero, local_connectivity)
            for i in range(k):
                gaps[i] = max(gaps[i] - rho, 0) / mean
            fit_exponential_weights(gaps, weights, n_vectors, total)
            for i in range(k):
                distances[row, i] = weights[i]


cdef inline float interpolate(const float* values, Py_ssize_t n, float rank) noexcept nogil:
    """Return the value of a fractional rank among `n`. Rank 1 is the first value, and 0 is zero."""
    if rank >= n:
        return values[n - 1] if n else 0
    cdef Py_ssize_t whole = <Py_ssize_t>rank
    cdef float below = values[whole - 1] if whole else 0
    return below + (rank - whole) * (values[whole] - below)


cdef void fit_exponential_weights(
    const float* gaps, float* weights, Py_ssize_t n_vectors, float total
) noexcept nogil:
    """Set `weights` to `exp(-rate * gaps)`, with the rate at which they sum to `total`.

    The sum is convex and falls with the rate, so Newton's method from zero never overshoots.
    """
    cdef float rate = 1e-6
    cdef float excess, slope
    cdef vfloat exponent, weight, sums, moments
    cdef vfloat limit = v_fill(MAX_EXPONENT)
    cdef Py_ssize_t i
    for _ in range(MAX_STEPS):
        sums = moments = v_zero()
        for i in range(n_vectors):
            exponent = v_at_most(v_load(gaps + i * LANES) * v_fill(rate), limit)
            weight = v_select(v_mask_ge(exponent, limit), v_zero(), v_exp(-exponent))
            v_store(weights + i * LANES, weight)
            sums = sums + weight
            moments = moments + weight * exponent
        excess = v_sum(sums) - total
        slope = v_sum(moments) / rate
        if excess < SUM_TOLERANCE or slope == 0 or rate >= 1 / MIN_BANDWIDTH:
            break
        rate = min(rate + excess / slope, 1 / MIN_BANDWIDTH)


def weaken_between_labels(
    const int64_t[::1] row_starts,
    const int32_t[::1] columns,
    const float[::1] weights,
    const int32_t[::1] labels,
    double unlabeled_factor,
    double between_factor,
    float[::1] result,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write some rows' weights times their factors to `result`, scaled to a largest weight of 1.

    The factor is `unlabeled_factor` for an edge with a negative label at either end, and otherwise
    `between_factor` if the two labels differ.
    """
    cdef double[3] factors = [1, between_factor, unlabeled_factor]
    cdef Py_ssize_t row, entry
    cdef double largest, weight
    check_range(start, stop, min(row_starts.shape[0] - 1, labels.shape[0]))
    if row_starts[stop] > min(columns.shape[0], weights.shape[0], result.shape[0]):
        raise ValueError("the graph's arrays do not fit together")
    with nogil:
        for row in range(start, stop):
            largest = 0
            for entry in range(row_starts[row], row_starts[row + 1]):
                weight = weights[entry] * factors[edge_kind(labels[row], labels[columns[entry]])]
                largest = max(largest, weight)
            for entry in range(row_starts[row], row_starts[row + 1]):
                weight = weights[entry] * factors[edge_kind(labels[row], labels[columns[entry]])]
                result[entry] = weight / largest if weight > 0 else 0


cdef inline int edge_kind(int32_t own, int32_t other) noexcept nogil:
    """Return 0 for an edge within a label, 1 for one between two, and 2 if a label is unknown."""
    return 2 if (own | other) < 0 else own != other


cdef class RowTask(Task):
    """A task whose jobs are runs of `JOB_ROWS` rows of a square graph."""

    cdef const int64_t[::1] row_starts
    cdef const int32_t[::1] columns
    cdef const float[::1] weights
    cdef Py_ssize_t n_rows

    def __init__(
        self, const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] weights
    ):
        self.n_rows = row_starts.shape[0] - 1
        if self.n_rows < 0 or row_starts[self.n_rows] > min(columns.shape[0], weights.shape[0]):
            raise ValueError("the graph's arrays do not fit together")
        self.row_starts = row_starts
        self.columns = columns
        self.weights = weights
        self.n_jobs = (self.n_rows + JOB_ROWS - 1) // JOB_ROWS


@cython.final
cdef class AggregateGrowth(RowTask):
    """Copies `labels` to `grown`, with that of its strongest labelled neighbour for each -1."""

    cdef const int32_t[::1] labels
    cdef int32_t[::1] grown

    def __init__(self, row_starts, columns, weights, const int32_t[::1] labels, int32_t[::1] grown):
        RowTask.__init__(self, row_starts, columns, weights)
        check_range(0, self.n_rows, min(labels.shape[0], grown.shape[0]))
        self.labels = labels
        self.grown = grown

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        cdef const int32_t* labels = &self.labels[0]
        cdef const int32_t* columns = &self.columns[0]
        cdef const float* weights = &self.weights[0]
        cdef Py_ssize_t row, entry
        cdef int32_t label
        cdef float strongest
        for row in range(job * JOB_ROWS, min((job + 1) * JOB_ROWS, self.n_rows)):
            label = labels[row]
            if label < 0:
                strongest = -1
                for entry in range(self.row_starts[row], self.row_starts[row + 1]):
                    if labels[columns[entry]] >= 0 and weights[entry] > strongest:
                        strongest = weights[entry]
                        label = labels[columns[entry]]
            self.grown[row] = label


@cython.final
cdef class WalkStep(RowTask):
    """Sets each of `means` to the weighted mean of its neighbours' `positions`, or to 0 if none."""

    cdef const float[:, ::1] positions
    cdef float[:, ::1] means

    def __init__(
        self, row_starts, columns, weights, const float[:, ::1] positions, float[:, ::1] means
    ):
        RowTask.__init__(self, row_starts, columns, weights)
        check_range(0, self.n_rows, min(positions.shape[0], means.shape[0]))
        if positions.shape[1] != means.shape[1]:
            raise ValueError(f"means must have {positions.shape[1]} axes")
        self.positions = positions
        self.means = means

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        cdef Py_ssize_t n_axes = self.positions.shape[1]
        cdef Py_ssize_t axis, row, entry
        cdef vfloat sums
        cdef float degree
        for row in range(job * JOB_ROWS, min((job + 1) * JOB_ROWS, self.n_rows)):
            axis = 0
            while axis < n_axes:
                sums = v_zero()
                degree = 0
                for entry in range(self.row_starts[row], self.row_starts[row + 1]):
                    degree += self.weights[entry]
                    sums = sums + v_fill(self.weights[entry]) * v_load_some(
                        &self.positions[self.columns[entry], axis], n_axes - axis
                    )
                v_store_some(
                    &self.means[row, axis], sums / v_fill(degree if degree else 1), n_axes - axis
                )
                axis += LANES


def sum_between_aggregates(
    const int64_t[::1] row_starts,
    const int32_t[::1] columns,
    const float[::1] weights,
    const int32_t[::1] labels,
    Py_ssize_t n_labels,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Return the total weight of some rows' edges from each label to each. -1 is no label."""
    cdef Py_ssize_t row, entry
    check_range(start, stop, min(row_starts.shape[0] - 1, labels.shape[0]))
    result = np.zeros((n_labels, n_labels))
    cdef double[:, ::1] sums = result
    with nogil:
        for row in range(start, stop):
            for entry in range(row_starts[row], row_starts[row + 1]):
                if labels[row] >= 0 and labels[columns[entry]] >= 0:
                    sums[labels[row], labels[columns[entry]]] += weights[entry]
    return result


cdef int check_range(Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_rows) except -1:
    if not 0 <= start <= stop <= n_rows:
        raise ValueError(f"there are no rows {start} to {stop}")
    return 0
