"""The passes over the data of an NMF, X ~ W H, for the Frobenius and KL losses.

H is stored transposed, so both factors have rows of k values, and either can be the one that is
improved while the `other` is held fixed. A factor comes as two arrays: its `current` value, and
that value `extrapolated` by momentum, from which the next update starts.
"""

import numpy as np

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from common.blas cimport gemm
from common.cache_lines cimport pad_to_cache_lines
from common.real cimport (
    r_at_least, r_fill, r_lanes, r_load, r_load_some, r_log, r_store_some, r_sum, real, vreal,
)
from common.scratch cimport allocate
from common.simd cimport LINE_FLOATS, d_zero, prefetch, v_zero
from nmf.nnls cimport (
    COORDINATE_DESCENT, KULLBACK_LEIBLER, MULTIPLICATIVE, N_TILES, PROJECTED_GRADIENT, TILE_BYTES,
    UpdateMethod, UpdateRule, improve_tiles, tiny,
)

METHODS = {
    "cd": COORDINATE_DESCENT, "pg": PROJECTED_GRADIENT, "mu": MULTIPLICATIVE, "kl": KULLBACK_LEIBLER
}

cdef enum:
    PREFETCH_DISTANCE = 8  # in stored entries
    MAX_REGISTER_VECTORS = 4  # A longer row of a factor is kept in memory.
    SUM_BLOCK = 1024  # So many values are summed in the data's type, and then added to a double.
    # OpenBLAS multiplies without first copying its operands up to this many multiplications.
    SMALL_PRODUCT = 1000000

# A fitted value counts as at least this share of its data. A word that no topic has is fitted by 0.
cdef double MIN_FIT_SHARE = 1e-12
cdef double TINY = 1e-30

ctypedef struct CsrRow:  # the stored entries `start` to `stop` of a block of CSR rows
    const int32_t* columns
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t last_entry  # of the whole block, past which nothing is prefetched


@cython.final
cdef class FactorUpdate:
    """The settings and coefficients of one update of a factor's rows.

    `method` is "cd", "pg" or "mu" for the Frobenius loss, or "kl" for the multiplicative update of
    the KL loss. `summary` is what `summarize_factor` gives for the other factor. For "cd", the
    sweeps end once no row changes by `tolerance` of its length, and `order` lists the components
    to visit. For "mu" and "kl", `tolerance` is the least share of its row's largest that a value
    may have.
    """

    cdef UpdateRule rule
    # One block holds the rule's coefficients as doubles, then as floats, and then its order.
    cdef double* coefficients

    def __cinit__(
        self, str method, const double[:, ::1] summary, double l1, double l2, int n_sweeps,
        double tolerance, double momentum, order=None,
    ):
        cdef Py_ssize_t i, j
        cdef Py_ssize_t k = summary.shape[1]
        cdef Py_ssize_t size = (k + 2) * k
        cdef UpdateMethod kind = METHODS[method]
        if k == 0 or summary.shape[0] != (1 if kind == KULLBACK_LEIBLER else k):
            raise ValueError(f"the summary does not fit the method {method!r}")
        if order is not None and sorted(order) != list(range(k)):
            raise ValueError(f"the order must list each of {k} components")
        self.coefficients = <double*>calloc(2 * size + k, sizeof(double))
        if self.coefficients == NULL:
            raise MemoryError(f"cannot allocate the coefficients of {k:,} components")
        cdef double* gram = self.coefficients
        cdef double* linear = gram + k * k
        cdef double* step_lengths = linear + k
        cdef int64_t* component_order = <int64_t*>(self.coefficients + 2 * size)
        for j in range(k):
            if kind != KULLBACK_LEIBLER:
                memcpy(gram + j * k, &summary[j, 0], k * sizeof(double))
            gram[j * k + j] += l2
            linear[j] = l1 + (summary[0, j] if kind == KULLBACK_LEIBLER else 0)
            component_order[j] = j if order is None else order[j]
        for j in range(k):
            step_lengths[j] = safe_step_length(gram, k, j, kind)
        for i in range(size):
            (<float*>(self.coefficients + size))[i] = self.coefficients[i]
        self.rule = UpdateRule(
            kind, k, self.coefficients, component_order, n_sweeps, tolerance, momentum
        )

    def __dealloc__(self):
        free(self.coefficients)

    @property
    def is_kl(self):
        return self.rule.method == KULLBACK_LEIBLER


cdef double safe_step_length(
    const double* gram, Py_ssize_t k, Py_ssize_t j, UpdateMethod method
) noexcept:
    """Return one over the curvature in component `j`, or 0 for a component that is not in use."""
    cdef double curvature = gram[j * k + j]
    cdef Py_ssize_t i
    # If all components step at once, they need a diagonal matrix that bounds the Gram matrix.
    if method == PROJECTED_GRADIENT:
        for i in range(k):
            if i != j and gram[i * k + i] > 0:
                curvature += gram[j * k + i] * sqrt(gram[j * k + j] / gram[i * k + i])
    return 1 / curvature if curvature > 1e-30 else 0


cdef UpdateRule rule_for_factor(
    FactorUpdate update, const real[:, ::1] extrapolated, const real[:, ::1] current
) except *:
    """Check a factor's shape, and return the update's rule with coefficients of its type."""
    cdef UpdateRule rule = update.rule
    cdef bint has_k_columns = rule.k == extrapolated.shape[1] == current.shape[1]
    if not has_k_columns or current.shape[0] != extrapolated.shape[0]:
        raise ValueError(f"the factor does not fit an update of {rule.k} components")
    if real is float:
        rule.coefficients = update.coefficients + (rule.k + 2) * rule.k
    return rule


cdef double improve_rows(
    const UpdateRule* rule, real* extrapolated, real* current, const real* products,
    Py_ssize_t n_rows, real* scratch,
) noexcept nogil:
    """Call `improve_tiles` with the vector type that suits `real`."""
    if real is float:
        return improve_tiles(rule, extrapolated, current, products, n_rows, scratch, v_zero())
    else:
        return improve_tiles(rule, extrapolated, current, products, n_rows, scratch, d_zero())


def update_rows(
    FactorUpdate update not None, real[:, ::1] extrapolated, real[:, ::1] current,
    const real[:, ::1] products,
):
    """Update rows of a factor in place, and return the sum of `current * products`.

    `products` is `X @ other` for these rows or, for the KL loss, `(X / WH) @ other`.
    """
    cdef UpdateRule rule = rule_for_factor(update, extrapolated, current)
    cdef Py_ssize_t n_rows = current.shape[0]
    if products.shape[0] != n_rows or products.shape[1] != rule.k:
        raise ValueError("the products do not fit the factor")
    owner = []
    cdef real* scratch = <real*>allocate(owner, N_TILES * TILE_BYTES * rule.k)
    cdef double total
    with nogil:
        total = improve_rows(
            &rule, &extrapolated[0, 0], &current[0, 0], &products[0, 0], n_rows, scratch
        )
    return total


cdef inline double kl_ratios_block(
    const real* data, real* fitted, Py_ssize_t size, bint with_loss, vreal zero
) noexcept nogil:
    """Do the work of `kl_ratios` for at most `SUM_BLOCK` values."""
    cdef vreal x, ratio
    cdef vreal total = zero
    cdef vreal min_share = r_fill(MIN_FIT_SHARE, zero)
    cdef Py_ssize_t i = 0
    while i < size:
        x = r_load_some(data + i, size - i, zero)
        ratio = x / r_at_least(r_load_some(fitted + i, size - i, zero), x * min_share + tiny(zero))
        r_store_some(fitted + i, ratio, size - i)
        if with_loss:
            total = total + x * r_log(ratio + tiny(zero))
        i += r_lanes(zero)
    return r_sum(total)


cdef double kl_ratios(
    const real* data, real* fitted, Py_ssize_t size, bint with_loss
) noexcept nogil:
    """Replace `fitted` by `data / fitted`. If `with_loss`, return the sum of `data * log(that)`."""
    cdef Py_ssize_t n
    cdef Py_ssize_t i = 0
    cdef double total = 0
    while i < size:
        n = min(size - i, SUM_BLOCK)
        if real is float:
            total += kl_ratios_block(data + i, fitted + i, n, with_loss, v_zero())
        else:
            total += kl_ratios_block(data + i, fitted + i, n, with_loss, d_zero())
        i += SUM_BLOCK
    return total


def summarize_factor(const real[:, ::1] factor, bint for_kl):
    """Return, in float64, all that the other factor's update needs of this one besides the data.

    That is the Gram matrix `factor.T @ factor` or, `for_kl`, one row with the column sums.
    """
    cdef Py_ssize_t k = factor.shape[1]
    cdef Py_ssize_t m = 1 if for_kl else k
    cdef Py_ssize_t i, n
    cdef Py_ssize_t start = 0
    summary = np.zeros((m, k))
    cdef double[:, ::1] totals = summary
    cdef real* block_sums = <real*>malloc((m * k + SUM_BLOCK) * sizeof(real))
    if block_sums == NULL:
        raise MemoryError(f"cannot allocate the summary of {k:,} components")
    cdef real* ones = block_sums + m * k
    cdef const real* left = ones
    with nogil:
        for i in range(SUM_BLOCK):
            ones[i] = 1
        while k and start < factor.shape[0]:
            n = min(SUM_BLOCK, factor.shape[0] - start)
            if not for_kl:
                left = &factor[start, 0]
            gemm(b"T", b"N", m, k, n, left, m, &factor[start, 0], k, 0, block_sums, k)
            for i in range(m * k):
                (&totals[0, 0])[i] += block_sums[i]
            start += n
    free(block_sums)
    return summary


def dense_pass(
    FactorUpdate update not None, real[:, ::1] extrapolated, real[:, ::1] current,
    const real[:, ::1] data, const real[:, ::1] other, real[:, ::1] other_products,
):
    """Update rows of W in place, and compute their share of the products for H's next update.

    Unless it is None, `other_products` is set to `X.T @ W` with the new W or, for the KL loss, to
    `(X / WH).T @ W`. A few rows at a time go through every step, so the data leaves memory once.
    Return the sum of `X * WH` with the new W or, for KL, of `X * log(X / WH)` with the old W.
    """
    cdef UpdateRule rule = rule_for_factor(update, extrapolated, current)
    cdef Py_ssize_t k = rule.k
    cdef Py_ssize_t n_rows = current.shape[0]
    cdef Py_ssize_t d = data.shape[1]
    cdef bint is_kl = rule.method == KULLBACK_LEIBLER
    cdef bint for_other = other_products is not None
    if data.shape[0] != n_rows or other.shape[1] != k or not 0 < d == other.shape[0] < 2**31:
        raise ValueError("the factors do not fit the data")
    if for_other and (other_products.shape[0] != d or other_products.shape[1] != k):
        raise ValueError("the products do not fit the other factor")
    cdef Py_ssize_t block_rows = SMALL_PRODUCT // (k * d) // 16 * 16
    if not 32 <= block_rows < 256:
        block_rows = min(256, pad_to_cache_lines(n_rows))
    cdef Py_ssize_t tiles_size = N_TILES * TILE_BYTES * k // sizeof(real)
    cdef Py_ssize_t h_size = pad_to_cache_lines(k * d)
    owner = []
    cdef real* tiles = <real*>allocate(
        owner, sizeof(real) * (tiles_size + 2 * h_size + block_rows * (k + d * is_kl))
    )
    cdef real* h = tiles + tiles_size  # k by d
    cdef real* h_products = h + h_size  # k by d
    cdef real* products = h_products + h_size  # block_rows by k
    cdef real* ratios = products + block_rows * k  # block_rows by d
    cdef const real* source  # the block of X or, for the KL loss, of X / WH
    cdef Py_ssize_t n
    cdef Py_ssize_t i = 0
    cdef double cross_term
    cdef double total = 0
    with nogil:
        transpose(&other[0, 0], d, k, h)
        while i < n_rows:
            n = min(block_rows, n_rows - i)
            source = &data[i, 0]
            if is_kl:
                source = ratios
                gemm(b"N", b"N", n, d, k, &extrapolated[i, 0], k, h, d, 0, ratios, d)
                total += kl_ratios(&data[i, 0], ratios, n * d, True)
            gemm(b"N", b"T", n, k, d, source, d, h, d, 0, products, k)
            cross_term = improve_rows(
                &rule, &extrapolated[i, 0], &current[i, 0], products, n, tiles
            )
            if not is_kl:
                total += cross_term
            elif for_other:
                gemm(b"N", b"N", n, d, k, &current[i, 0], k, h, d, 0, ratios, d)
                kl_ratios(&data[i, 0], ratios, n * d, False)
            if for_other:
                gemm(b"T", b"N", k, d, n, &current[i, 0], k, source, d, 1, h_products, d)
            i += n
        if for_other:
            transpose(h_products, k, d, &other_products[0, 0])
    return total


cdef inline void transpose(
    const real* source, Py_ssize_t n_rows, Py_ssize_t n_columns, real* target
) noexcept nogil:
    """Write the transpose of a contiguous matrix to `target`, a cache line of columns at a time."""
    cdef Py_ssize_t i, j
    cdef Py_ssize_t first = 0
    while first < n_columns:
        for i in range(n_rows):
            for j in range(first, min(first + LINE_FLOATS, n_columns)):
                target[j * n_rows + i] = source[i * n_columns + j]
        first += LINE_FLOATS


cdef inline void kl_row_products_unrolled(
    CsrRow row, const real* values, const real* w, const real* other, Py_ssize_t k, real* fitted,
    real* products, int n_vectors, vreal* w_vectors, vreal* sums, vreal zero,
) noexcept nogil:
    """Do the work of `kl_row_products`, for a row `w` that fills `n_vectors` vectors.

    `w_vectors` and `sums` are scratch arrays of that many vectors.
    """
    cdef int lanes = r_lanes(zero)
    cdef int last = n_vectors - 1
    cdef Py_ssize_t n_last = k - last * lanes
    cdef const real* source
    cdef vreal tail, dot, ratio
    cdef Py_ssize_t i
    cdef int v
    for v in range(n_vectors):
        w_vectors[v] = r_load_some(w + v * lanes, k - v * lanes, zero)
        sums[v] = zero
    for i in range(row.start, row.stop):
        source = other + row.columns[min(i + PREFETCH_DISTANCE, row.last_entry)] * k
        for v in range(n_vectors):
            prefetch(source + v * lanes)
        source = other + row.columns[i] * k
        tail = r_load_some(source + last * lanes, n_last, zero)
        dot = w_vectors[last] * tail
        for v in range(last):
            dot = dot + w_vectors[v] * r_load(source + v * lanes, zero)
        fitted[i] = r_sum(dot)
        ratio = r_fill(
            values[i] / max(fitted[i], values[i] * <real>MIN_FIT_SHARE + <real>TINY), zero
        )
        for v in range(last):
            sums[v] = sums[v] + ratio * r_load(source + v * lanes, zero)
        sums[last] = sums[last] + ratio * tail
    for v in range(n_vectors):
        r_store_some(products + v * lanes, sums[v], k - v * lanes)


cdef inline void kl_row_products(
    CsrRow row, const real* x, const real* w, const real* other, Py_ssize_t k, real* fitted,
    real* products, void* scratch, vreal zero,
) noexcept nogil:
    """Set `fitted` to WH at one row's entries, and `products` to its `(X / WH) @ other`."""
    cdef vreal[MAX_REGISTER_VECTORS] ws, sums
    cdef int n = (k - 1) // r_lanes(zero) + 1
    cdef vreal* spill = <vreal*>scratch
    if n == 1:  # A constant count keeps the vectors in registers.
        kl_row_products_unrolled(row, x, w, other, k, fitted, products, 1, &ws[0], &sums[0], zero)
    elif n == 2:
        kl_row_products_unrolled(row, x, w, other, k, fitted, products, 2, &ws[0], &sums[0], zero)
    elif n == 3:
        kl_row_products_unrolled(row, x, w, other, k, fitted, products, 3, &ws[0], &sums[0], zero)
    elif n == 4:
        kl_row_products_unrolled(row, x, w, other, k, fitted, products, 4, &ws[0], &sums[0], zero)
    else:
        kl_row_products_unrolled(row, x, w, other, k, fitted, products, n, spill, spill + n, zero)


def sparse_kl_products(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] rows, const real[:, ::1] other, real[:, ::1] products,
):
    """Set `products` to `(X / WH) @ other` for CSR rows, and return the sum of `X * log(X / WH)`.

    `WH` is `rows @ other.T`. The caller checks that the columns lie within `other`.
    """
    cdef Py_ssize_t k = rows.shape[1]
    cdef Py_ssize_t n_rows = rows.shape[0]
    if not (row_starts.shape[0] - 1 == n_rows == products.shape[0]):
        raise ValueError("the factor does not fit the data")
    if not 0 < k == other.shape[1] == products.shape[1]:
        raise ValueError("the factors do not fit each other")
    cdef Py_ssize_t first = row_starts[0]
    cdef Py_ssize_t n_entries = row_starts[n_rows] - first
    if not 0 <= first <= first + n_entries <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    owner = []
    cdef Py_ssize_t spill_size = 2 * pad_to_cache_lines(k)
    cdef real* spill = <real*>allocate(owner, sizeof(real) * (spill_size + n_entries))
    cdef real* fitted = spill + spill_size
    cdef const real* x = &values[first]
    cdef const real* h = &other[0, 0]
    cdef CsrRow row = CsrRow(&columns[first], 0, 0, n_entries - 1)
    cdef Py_ssize_t i
    cdef double total
    with nogil:
        for i in range(n_rows):
            row.start = row_starts[i] - first
            row.stop = row_starts[i + 1] - first
            if real is float:
                kl_row_products(row, x, &rows[i, 0], h, k, fitted, &products[i, 0], spill, v_zero())
            else:
                kl_row_products(row, x, &rows[i, 0], h, k, fitted, &products[i, 0], spill, d_zero())
        total = kl_ratios(x, fitted, n_entries, True)
    return total
