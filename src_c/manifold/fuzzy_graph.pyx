"""UMAP's weighted graph: its weights, its symmetric form, and a coarse copy for the spectral start.

Callers pass only columns that are rows of the graph. Threads pass disjoint ranges of rows.
"""

import numpy as np

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t

from common.simd cimport (
    LANES, prefetch, v_at_most, v_exp, v_fill, v_load, v_mask_ge, v_select, v_store, v_sum, v_zero,
    vfloat,
)

cdef enum:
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


def find_reverse_weights(
    const int32_t[:, ::1] neighbors,
    const float[:, ::1] weights,
    float[:, ::1] reverse,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """For each edge `i -> j` of some rows, set `reverse` to the weight of `j -> i`, or to 0."""
    cdef Py_ssize_t k = neighbors.shape[1]
    cdef Py_ssize_t row, i, j, other
    cdef int32_t place
    check_edge_values(neighbors, weights)
    check_edge_values(neighbors, reverse)
    check_range(start, stop, neighbors.shape[0])
    with nogil:
        for row in range(start, stop):
            for i in range(k):
                other = neighbors[min(row + 1, stop - 1), i]
                prefetch(&neighbors[other, 0])
                prefetch(&weights[other, 0])
                other = neighbors[row, i]
                place = <int32_t>k
                for j in range(k):
                    place = min(place, <int32_t>(j if neighbors[other, j] == <int32_t>row else k))
                reverse[row, i] = weights[other, place] if place < k else 0


def fuzzy_union(
    const int32_t[:, ::1] neighbors,
    const float[:, ::1] weights,
    const float[:, ::1] reverse,
    float mix_ratio,
    int64_t[::1] ends,
    int32_t[::1] columns,
    float[::1] values,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Append the edges of some rows of the symmetric graph at `ends[row]`, and advance that.

    Where `columns` is None, this only counts the edges, which sizes the arrays for a second call.
    The weights `u` and `v` of an edge's two directions give `mix_ratio (u + v - u v)` plus
    `(1 - mix_ratio) u v`. Zeros are left out. A call reads all edges, to find the incoming ones.
    """
    cdef Py_ssize_t k = neighbors.shape[1]
    cdef Py_ssize_t row, i, target
    cdef float weight
    cdef bint is_writing = columns is not None
    check_edge_values(neighbors, weights)
    check_edge_values(neighbors, reverse)
    check_range(start, stop, min(neighbors.shape[0], ends.shape[0]))
    with nogil:
        for row in range(start, stop):
            for i in range(k):
                weight = mixed(weights[row, i], reverse[row, i], mix_ratio)
                if is_writing and weight > 0:
                    columns[ends[row]] = neighbors[row, i]
                    values[ends[row]] = weight
                ends[row] += weight > 0
        for row in range(neighbors.shape[0]):
            for i in range(k):
                target = neighbors[row, i]
                if <size_t>(target - start) >= <size_t>(stop - start):
                    continue
                weight = mix_ratio * weights[row, i] * (reverse[row, i] == 0)
                if is_writing and weight > 0:
                    columns[ends[target]] = <int32_t>row
                    values[ends[target]] = weight
                ends[target] += weight > 0


cdef inline float mixed(float own, float reverse, float mix_ratio) noexcept nogil:
    """Return an edge's symmetric weight, or 0 for an edge that counts only as an incoming one."""
    if own == 0:
        return 0
    return min(mix_ratio * (own + reverse) + (1 - 2 * mix_ratio) * (own * reverse), 1)


def grow_aggregates(
    const int64_t[::1] row_starts,
    const int32_t[::1] columns,
    const float[::1] weights,
    const int32_t[::1] labels,
    int32_t[::1] grown,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Copy some rows' labels to `grown`, with that of its strongest labelled neighbour for each -1.

    Return how many of these rows have gained a label.
    """
    cdef Py_ssize_t row, entry, n_gained = 0
    cdef float strongest
    check_range(start, stop, min(row_starts.shape[0] - 1, labels.shape[0], grown.shape[0]))
    with nogil:
        for row in range(start, stop):
            grown[row] = labels[row]
            if labels[row] >= 0:
                continue
            strongest = -1
            for entry in range(row_starts[row], row_starts[row + 1]):
                if labels[columns[entry]] >= 0 and weights[entry] > strongest:
                    strongest = weights[entry]
                    grown[row] = labels[columns[entry]]
            n_gained += grown[row] >= 0
    return n_gained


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


cdef int check_edge_values(const int32_t[:, ::1] neighbors, const float[:, ::1] values) except -1:
    if values.shape[0] != neighbors.shape[0] or values.shape[1] != neighbors.shape[1]:
        raise ValueError("expected a value for each neighbour")
    return 0


cdef int check_range(Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_rows) except -1:
    if not 0 <= start <= stop <= n_rows:
        raise ValueError(f"there are no rows {start} to {stop}")
    return 0
