"""Improves the rows of one factor of an NMF, while the other factor is held fixed.

Each row `w` stays non-negative, and lowers `w G w / 2 + (linear - products) . w`. There `G` is the
other factor's Gram matrix plus the L2 penalty, `linear` is the L1 penalty, and `products` is the
row's data times the other factor. With KULLBACK_LEIBLER it lowers a bound on that loss instead.

Rows are independent, so a tile of them is transposed, and each SIMD lane works on its own row. A
tile holds `TILE_VECTORS` vectors for each component. The argument `zero` selects the vector type.
"""

from libc.stdint cimport int64_t

from common.real cimport (
    r_at_least, r_at_most, r_exp, r_fill, r_lanes, r_load, r_load_some, r_log, r_sqrt, r_store,
    r_store_some, r_sum, real, vreal,
)

cdef enum:
    TILE_VECTORS = 4
    TILE_BYTES = TILE_VECTORS * 64  # for each component, with the widest vectors
    N_TILES = 4  # of scratch space: the rows, their products, and two for the methods' own use

cdef enum UpdateMethod:
    COORDINATE_DESCENT
    PROJECTED_GRADIENT
    MULTIPLICATIVE
    KULLBACK_LEIBLER

ctypedef struct UpdateRule:
    UpdateMethod method
    Py_ssize_t k
    # These are k + 2 rows of k `real` values: G, then `linear`, then each component's step length.
    # For KULLBACK_LEIBLER, G holds only the L2 penalty, and `linear` also the other factor's sums.
    const void* coefficients
    const int64_t* order  # in which coordinate descent visits the components
    int n_sweeps
    double tolerance
    double momentum


cdef inline vreal tiny(vreal zero) noexcept nogil:
    """Return a value that keeps a divisor or a logarithm's argument above zero."""
    return r_fill(1e-30, zero)


cdef inline void positive_gradient(
    const UpdateRule* rule, Py_ssize_t j, const real* tile, vreal* sums, vreal zero
) noexcept nogil:
    """Set `sums` to component `j` of `G w + linear`, for each row `w` of the tile.

    The whole gradient is that minus the row's products.
    """
    cdef const real* coefficients = <const real*>rule.coefficients
    cdef int lanes = r_lanes(zero)
    cdef Py_ssize_t k = rule.k
    cdef Py_ssize_t i
    cdef int v
    for v in range(TILE_VECTORS):
        sums[v] = r_fill(coefficients[k * k + j], zero)
    for i in range(k):
        for v in range(TILE_VECTORS):
            sums[v] = sums[v] + r_fill(coefficients[j * k + i], zero) * r_load(
                tile + (i * TILE_VECTORS + v) * lanes, zero
            )


cdef inline bint gradient_sweep(
    const UpdateRule* rule, real* tile, const real* products, real* target, vreal zero
) noexcept nogil:
    """Take a projected gradient step in each component of `tile`, and write it to `target`.

    If `target` is the tile itself, each step sees the ones before, which is coordinate descent.
    Return whether any row has changed by more than `rule.tolerance` of its length.
    """
    cdef const real* coefficients = <const real*>rule.coefficients
    # For each row: its squared change minus the allowed share of its squared length.
    cdef vreal[TILE_VECTORS] excess_change
    cdef vreal[TILE_VECTORS] sums
    cdef vreal old, new, step, curvature
    cdef vreal allowed = r_fill(rule.tolerance * rule.tolerance, zero)
    cdef int lanes = r_lanes(zero)
    cdef Py_ssize_t k = rule.k
    cdef Py_ssize_t turn, j, offset
    cdef int v
    for v in range(TILE_VECTORS):
        excess_change[v] = zero
    for turn in range(k):
        j = rule.order[turn]
        positive_gradient(rule, j, tile, sums, zero)
        step = r_fill(coefficients[(k + 1) * k + j], zero)
        curvature = r_fill(coefficients[j * k + j], zero)
        for v in range(TILE_VECTORS):
            offset = (j * TILE_VECTORS + v) * lanes
            old = r_load(tile + offset, zero)
            new = r_at_least(old + step * (r_load(products + offset, zero) - sums[v]), zero)
            r_store(target + offset, new)
            excess_change[v] = excess_change[v] + curvature * (
                (new - old) * (new - old) - allowed * new * new
            )
    for v in range(1, TILE_VECTORS):
        excess_change[0] = r_at_least(excess_change[0], excess_change[v])
    return r_sum(r_at_least(excess_change[0], zero)) > 0


cdef inline void accelerated_gradient_sweeps(
    const UpdateRule* rule, real* tile, const real* products, real* extrapolated, real* stepped,
    vreal zero,
) noexcept nogil:
    """Improve `tile` by projected gradient steps with Nesterov's momentum.

    `extrapolated` and `stepped` are scratch tiles.
    """
    cdef Py_ssize_t size = rule.k * TILE_VECTORS * r_lanes(zero)
    cdef Py_ssize_t i
    cdef int sweep
    cdef real momentum
    for i in range(size):
        extrapolated[i] = tile[i]
    for sweep in range(rule.n_sweeps):
        gradient_sweep(rule, extrapolated, products, stepped, zero)
        momentum = sweep / (sweep + 3.0)
        for i in range(size):
            extrapolated[i] = stepped[i] + momentum * (stepped[i] - tile[i])
            tile[i] = stepped[i]


cdef inline void multiplicative_sweep(
    const UpdateRule* rule, real* tile, const real* products, real* scratch, vreal zero
) noexcept nogil:
    """Apply one multiplicative update (Lee and Seung 2001) to `tile`.

    Each value is then raised to at least `rule.tolerance` times the largest in its row. A zero
    could never grow again, and values near zero are slow to compute with.
    """
    cdef const real* coefficients = <const real*>rule.coefficients
    cdef vreal[TILE_VECTORS] denominators, largest
    cdef vreal new, half_linear, l2
    cdef int lanes = r_lanes(zero)
    cdef Py_ssize_t k = rule.k
    cdef Py_ssize_t j, offset
    cdef int v
    for v in range(TILE_VECTORS):
        largest[v] = denominators[v] = zero
    for j in range(k):
        if rule.method == MULTIPLICATIVE:
            positive_gradient(rule, j, tile, denominators, zero)
        half_linear = r_fill(coefficients[k * k + j] / 2, zero)
        l2 = r_fill(coefficients[j * k + j], zero)
        for v in range(TILE_VECTORS):
            offset = (j * TILE_VECTORS + v) * lanes
            new = r_load(tile + offset, zero) * r_load(products + offset, zero)
            if rule.method == KULLBACK_LEIBLER:
                # The new value is the positive root of `l2 x^2 + linear x = w * products`.
                denominators[v] = half_linear + r_sqrt(half_linear * half_linear + l2 * new)
            new = new / (denominators[v] + tiny(zero))
            r_store(scratch + offset, new)
            largest[v] = r_at_least(largest[v], new)
    for j in range(k):
        for v in range(TILE_VECTORS):
            offset = (j * TILE_VECTORS + v) * lanes
            new = r_load(scratch + offset, zero)
            r_store(tile + offset, r_at_least(new, largest[v] * r_fill(rule.tolerance, zero)))


cdef inline void improve_tile(
    const UpdateRule* rule, real* rows, const real* products, Py_ssize_t n_rows, real* scratch,
    vreal zero,
) noexcept nogil:
    """Transpose up to one tile of `rows` into `scratch`, run the sweeps, and copy the rows back."""
    cdef Py_ssize_t k = rule.k
    cdef Py_ssize_t width = TILE_VECTORS * r_lanes(zero)
    cdef Py_ssize_t size = k * width
    cdef real* tile = scratch
    cdef real* tile_products = scratch + size
    cdef Py_ssize_t i, j
    for j in range(k):
        for i in range(n_rows):
            tile[j * width + i] = rows[i * k + j]
            tile_products[j * width + i] = products[i * k + j]
        for i in range(n_rows, width):
            tile[j * width + i] = tile_products[j * width + i] = 0
    if rule.method == PROJECTED_GRADIENT:
        accelerated_gradient_sweeps(
            rule, tile, tile_products, scratch + 2 * size, scratch + 3 * size, zero
        )
    else:
        for _ in range(rule.n_sweeps):
            if rule.method != COORDINATE_DESCENT:
                multiplicative_sweep(rule, tile, tile_products, scratch + 2 * size, zero)
            elif not gradient_sweep(rule, tile, tile_products, tile, zero):
                break
    for j in range(k):
        for i in range(n_rows):
            rows[i * k + j] = tile[j * width + i]


cdef inline vreal extrapolate_by_ratio(vreal old, vreal new, vreal momentum) noexcept nogil:
    """Return `new * (new / old) ** momentum`, with the ratio kept between 1/2 and 2.

    This is momentum for multiplicative updates, whose values must stay positive.
    """
    cdef vreal growth = r_at_least(new / (old + tiny(new)), r_fill(0.5, new))
    return new * r_exp(momentum * r_log(r_at_most(growth, r_fill(2, new))))


cdef inline double apply_momentum(
    const UpdateRule* rule, real* rows, real* current, const real* products, Py_ssize_t size,
    vreal zero,
) noexcept nogil:
    """Copy `size` improved values from `rows` to `current`, and carry `rows` on by momentum.

    `current` comes in with the last iteration's values. Return `current . products`.
    """
    cdef vreal old, new
    cdef vreal total = zero
    cdef vreal momentum = r_fill(rule.momentum, zero)
    cdef Py_ssize_t i = 0
    while i < size:
        old = r_load_some(current + i, size - i, zero)
        new = r_load_some(rows + i, size - i, zero)
        r_store_some(current + i, new, size - i)
        total = total + new * r_load_some(products + i, size - i, zero)
        if rule.method == COORDINATE_DESCENT or rule.method == PROJECTED_GRADIENT:
            new = r_at_least(new + momentum * (new - old), zero)
        else:
            new = extrapolate_by_ratio(old, new, momentum)
        r_store_some(rows + i, new, size - i)
        i += r_lanes(zero)
    return r_sum(total)


cdef inline double improve_tiles(
    const UpdateRule* rule, real* extrapolated, real* current, const real* products,
    Py_ssize_t n_rows, real* scratch, vreal zero,
) noexcept nogil:
    """Improve the `extrapolated` rows into `current`, and extrapolate them again by momentum.

    Return `current . products`. `scratch` has `N_TILES * TILE_BYTES` bytes for each component.
    """
    cdef Py_ssize_t n, offset
    cdef Py_ssize_t start = 0
    cdef double total = 0
    while start < n_rows:
        n = min(n_rows - start, TILE_VECTORS * r_lanes(zero))
        offset = start * rule.k
        improve_tile(rule, extrapolated + offset, products + offset, n, scratch, zero)
        total += apply_momentum(
            rule, extrapolated + offset, current + offset, products + offset, n * rule.k, zero
        )
        start += n
    return total
