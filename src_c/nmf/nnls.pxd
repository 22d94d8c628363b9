"""Improves rows of one factor of an NMF, while the other factor is held.

Each row w lowers `w G w / 2 + (linear - products) . w`, or with DIVERGENCE a bound on the KL loss,
and stays non-negative. Rows are independent, so a tile of them is transposed, and each lane works
on its own row.
"""

from libc.stdint cimport int64_t

from common.real cimport (
    r_at_least, r_at_most, r_exp, r_fill, r_lanes, r_load, r_load_some, r_log, r_sqrt, r_store,
    r_store_some, r_sum, real, vreal,
)

cdef enum:
    TILE_VECTORS = 4
    TILE_BYTES = TILE_VECTORS * 64  # at most, for each component
    N_TILES = 4  # the rows, their products, and two that solvers use

cdef enum Method:
    COORDINATES
    GRADIENT
    MULTIPLICATIVE
    DIVERGENCE

ctypedef struct Rule:
    Method method
    Py_ssize_t k
    const void* terms  # k + 2 rows: G, then `linear`, then each component's step length
    const int64_t* order  # in which coordinate descent visits the components
    int n_sweeps
    double tolerance
    double momentum


cdef inline vreal tiny(vreal zero) noexcept nogil:
    return r_fill(1e-30, zero)


cdef inline void weigh(
    const Rule* rule, Py_ssize_t j, const real* tile, vreal* sums, vreal zero
) noexcept nogil:
    """Set `sums` to component j of `G w + linear`."""
    cdef const real* terms = <const real*>rule.terms
    cdef int v, lanes = r_lanes(zero)
    cdef Py_ssize_t i, k = rule.k
    for v in range(TILE_VECTORS):
        sums[v] = r_fill(terms[k * k + j], zero)
    for i in range(k):
        for v in range(TILE_VECTORS):
            sums[v] = sums[v] + r_fill(terms[j * k + i], zero) * r_load(
                tile + (i * TILE_VECTORS + v) * lanes, zero
            )


cdef inline bint descend(
    const Rule* rule, real* tile, const real* products, real* target, vreal zero
) noexcept nogil:
    """Step down each component's slope at `tile`, into `target`; say if any row is still moving.

    With `target` the tile itself, each step sees the last, which is coordinate descent.
    """
    cdef const real* terms = <const real*>rule.terms
    cdef vreal[TILE_VECTORS] sums, unrest
    cdef vreal old, new, step, weight, slack = r_fill(rule.tolerance * rule.tolerance, zero)
    cdef int v, lanes = r_lanes(zero)
    cdef Py_ssize_t turn, j, place, k = rule.k
    for v in range(TILE_VECTORS):
        unrest[v] = zero
    for turn in range(k):
        j = rule.order[turn]
        weigh(rule, j, tile, sums, zero)
        step, weight = r_fill(terms[(k + 1) * k + j], zero), r_fill(terms[j * k + j], zero)
        for v in range(TILE_VECTORS):
            place = (j * TILE_VECTORS + v) * lanes
            old = r_load(tile + place, zero)
            new = r_at_least(old + step * (r_load(products + place, zero) - sums[v]), zero)
            r_store(target + place, new)
            unrest[v] = unrest[v] + weight * ((new - old) * (new - old) - slack * new * new)
    for v in range(1, TILE_VECTORS):
        unrest[0] = r_at_least(unrest[0], unrest[v])
    return r_sum(r_at_least(unrest[0], zero)) > 0


cdef inline void project_gradients(
    const Rule* rule, real* tile, const real* products, real* ahead, real* stepped, vreal zero
) noexcept nogil:
    """Projected gradient steps with Nesterov's momentum."""
    cdef Py_ssize_t i, size = rule.k * TILE_VECTORS * r_lanes(zero)
    cdef int sweep
    cdef real momentum
    for i in range(size):
        ahead[i] = tile[i]
    for sweep in range(rule.n_sweeps):
        descend(rule, ahead, products, stepped, zero)
        momentum = sweep / (sweep + 3.0)
        for i in range(size):
            ahead[i] = stepped[i] + momentum * (stepped[i] - tile[i])
            tile[i] = stepped[i]


cdef inline void rescale(
    const Rule* rule, real* tile, const real* products, real* scaled, vreal zero
) noexcept nogil:
    """One multiplicative update (Lee and Seung 2001)."""
    cdef const real* terms = <const real*>rule.terms
    cdef vreal[TILE_VECTORS] sums, floors
    cdef vreal new, linear, ridge
    cdef int v, lanes = r_lanes(zero)
    cdef Py_ssize_t j, place, k = rule.k
    for v in range(TILE_VECTORS):
        floors[v] = sums[v] = zero
    for j in range(k):
        if rule.method == MULTIPLICATIVE:
            weigh(rule, j, tile, sums, zero)
        linear, ridge = r_fill(terms[k * k + j] / 2, zero), r_fill(terms[j * k + j], zero)
        for v in range(TILE_VECTORS):
            place = (j * TILE_VECTORS + v) * lanes
            new = r_load(tile + place, zero) * r_load(products + place, zero)
            if rule.method == DIVERGENCE:  # the root of a quadratic, if there is a ridge
                sums[v] = linear + r_sqrt(linear * linear + ridge * new)
            new = new / (sums[v] + tiny(zero))
            r_store(scaled + place, new)
            floors[v] = r_at_least(floors[v], new)
    # A zero could never grow again, and values near it are slow to compute with.
    for j in range(k):
        for v in range(TILE_VECTORS):
            place = (j * TILE_VECTORS + v) * lanes
            new = r_at_least(r_load(scaled + place, zero), floors[v] * r_fill(rule.tolerance, zero))
            r_store(tile + place, new)


cdef inline void solve_tile(
    const Rule* rule, real* rows, const real* products, Py_ssize_t n_rows, real* scratch, vreal zero
) noexcept nogil:
    cdef Py_ssize_t i, j, k = rule.k, width = TILE_VECTORS * r_lanes(zero), size = k * width
    cdef real* tile = scratch
    cdef real* targets = scratch + size
    for j in range(k):
        for i in range(n_rows):
            tile[j * width + i], targets[j * width + i] = rows[i * k + j], products[i * k + j]
        for i in range(n_rows, width):
            tile[j * width + i] = targets[j * width + i] = 0
    if rule.method == GRADIENT:
        project_gradients(rule, tile, targets, scratch + 2 * size, scratch + 3 * size, zero)
    else:
        for _ in range(rule.n_sweeps):
            if rule.method != COORDINATES:
                rescale(rule, tile, targets, scratch + 2 * size, zero)
            elif not descend(rule, tile, targets, tile, zero):
                break
    for j in range(k):
        for i in range(n_rows):
            rows[i * k + j] = tile[j * width + i]


cdef inline double extrapolate(
    const Rule* rule, real* rows, real* solved, const real* products, Py_ssize_t size, vreal zero
) noexcept nogil:
    """Keep the rows in `solved`, and carry them on past it; return solved . products."""
    cdef vreal old, new, growth, total = zero, momentum = r_fill(rule.momentum, zero)
    cdef Py_ssize_t i = 0
    while i < size:
        old, new = r_load_some(solved + i, size - i, zero), r_load_some(rows + i, size - i, zero)
        r_store_some(solved + i, new, size - i)
        total = total + new * r_load_some(products + i, size - i, zero)
        if rule.method == COORDINATES or rule.method == GRADIENT:
            new = r_at_least(new + momentum * (new - old), zero)
        else:  # these move by factors
            growth = r_at_least(new / (old + tiny(zero)), r_fill(0.5, zero))
            new = new * r_exp(momentum * r_log(r_at_most(growth, r_fill(2, zero))))
        r_store_some(rows + i, new, size - i)
        i += r_lanes(zero)
    return r_sum(total)


cdef inline double improve(
    const Rule* rule, real* rows, real* solved, const real* products, Py_ssize_t n_rows,
    real* scratch, vreal zero,
) noexcept nogil:
    """Solve and extrapolate rows of k values; return solved . products."""
    cdef Py_ssize_t n, i, start = 0
    cdef double total = 0
    while start < n_rows:
        n, i = min(n_rows - start, TILE_VECTORS * r_lanes(zero)), start * rule.k
        solve_tile(rule, rows + i, products + i, n, scratch, zero)
        total += extrapolate(rule, rows + i, solved + i, products + i, n * rule.k, zero)
        start += n
    return total
