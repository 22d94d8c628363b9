"""The passes of non-negative matrix factorisation, X ~ W H. Both factors have rows of k values."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from common.blas cimport gemm
from common.cache_lines cimport pad_to_cache_lines
from nmf.nnls cimport (
    COORDINATES, DIVERGENCE, GRADIENT, MULTIPLICATIVE, N_TILES, TILE_BYTES, Method, Rule, improve,
    tiny,
)
from common.real cimport (
    r_at_least, r_fill, r_lanes, r_load, r_load_some, r_log, r_store_some, r_sum, real, vreal,
)
from common.scratch cimport allocate
from common.simd cimport LINE_FLOATS, d_zero, prefetch, v_zero

METHODS = {"cd": COORDINATES, "pg": GRADIENT, "mu": MULTIPLICATIVE, "kl": DIVERGENCE}

cdef enum:
    AHEAD = 8  # entries
    MOST_VECTORS = 4  # of a row, that are held in registers
    RUN = 1024  # values that are summed before a float32 total moves to a double
    # OpenBLAS multiplies without first copying its operands up to this many multiplications.
    SMALL_PRODUCT = 1000000

cdef double LEAST_FIT = 1e-12  # of a value: a word that no topic has is fitted with zero
cdef double TINY = 1e-30

ctypedef struct Entries:
    const int32_t* columns
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t last  # of all the rows


cdef class Update:
    """How to improve a factor's rows, given the other factor's `summarize`.

    `method` is "cd", "pg", "mu", or "kl" for the multiplicative update of that loss. `tolerance` is
    the relative change that ends the sweeps or, for the last two, the floor under a row's values.
    """

    cdef Rule rule
    cdef double* terms  # then the same as floats, then the order

    def __cinit__(
        self, str method, const double[:, ::1] summary, double l1, double l2, int n_sweeps,
        double tolerance, double momentum, order=None,
    ):
        cdef Py_ssize_t i, j, k = summary.shape[1], size = (k + 2) * k
        cdef Method kind = METHODS[method]
        if k == 0 or summary.shape[0] != (1 if kind == DIVERGENCE else k):
            raise ValueError(f"the summary does not fit the method {method!r}")
        if order is not None and sorted(order) != list(range(k)):
            raise ValueError(f"the order must list each of {k} components")
        self.terms = <double*>calloc(2 * size + k, sizeof(double))
        if self.terms == NULL:
            raise MemoryError(f"cannot allocate the terms of {k:,} components")
        cdef double* terms = self.terms
        cdef int64_t* turns = <int64_t*>(terms + 2 * size)
        for j in range(k):
            if kind != DIVERGENCE:
                memcpy(terms + j * k, &summary[j, 0], k * sizeof(double))
            terms[j * k + j] += l2
            terms[k * k + j] = l1 + (summary[0, j] if kind == DIVERGENCE else 0)
            turns[j] = j if order is None else order[j]
        for j in range(k):
            terms[(k + 1) * k + j] = step_length(terms, k, j, kind)
        for i in range(size):
            (<float*>(terms + size))[i] = terms[i]
        self.rule = Rule(kind, k, terms, turns, n_sweeps, tolerance, momentum)

    def __dealloc__(self):
        free(self.terms)

    @property
    def divergence(self):
        return self.rule.method == DIVERGENCE


cdef double step_length(const double* gram, Py_ssize_t k, Py_ssize_t j, Method method) noexcept:
    cdef double curvature = gram[j * k + j]
    cdef Py_ssize_t i
    if method == GRADIENT:  # All step at once, so they need a diagonal matrix that is at least G.
        for i in range(k):
            if i != j and gram[i * k + i] > 0:
                curvature += gram[j * k + i] * sqrt(gram[j * k + j] / gram[i * k + i])
    return 1 / curvature if curvature > 1e-30 else 0


cdef Rule as_rule(Update update, const real[:, ::1] rows, const real[:, ::1] solved) except *:
    cdef Rule rule = update.rule
    if not rule.k == rows.shape[1] == solved.shape[1] or solved.shape[0] != rows.shape[0]:
        raise ValueError(f"the factor does not fit an update of {rule.k} components")
    if real is float:
        rule.terms = update.terms + (rule.k + 2) * rule.k
    return rule


cdef double improve_rows(
    const Rule* rule, real* rows, real* solved, const real* products, Py_ssize_t n, real* scratch
) noexcept nogil:
    if real is float:
        return improve(rule, rows, solved, products, n, scratch, v_zero())
    else:
        return improve(rule, rows, solved, products, n, scratch, d_zero())


def update_rows(
    Update update not None, real[:, ::1] rows, real[:, ::1] solved, const real[:, ::1] products
):
    """Improve `rows`, given their products with the data; return solved . products."""
    cdef Rule rule = as_rule(update, rows, solved)
    if products.shape[0] != rows.shape[0] or products.shape[1] != rule.k:
        raise ValueError("the products do not fit the factor")
    owner = []
    cdef real* scratch = <real*>allocate(owner, N_TILES * TILE_BYTES * rule.k)
    cdef double total
    with nogil:
        total = improve_rows(
            &rule, &rows[0, 0], &solved[0, 0], &products[0, 0], rows.shape[0], scratch
        )
    return total


cdef inline double divide_run(
    const real* data, real* fitted, Py_ssize_t size, bint with_loss, vreal zero
) noexcept nogil:
    cdef vreal x, ratio, total = zero, least = r_fill(LEAST_FIT, zero)
    cdef Py_ssize_t i = 0
    while i < size:
        x = r_load_some(data + i, size - i, zero)
        ratio = x / r_at_least(
            r_load_some(fitted + i, size - i, zero), x * least + tiny(zero)
        )
        r_store_some(fitted + i, ratio, size - i)
        if with_loss:
            total = total + x * r_log(ratio + tiny(zero))
        i += r_lanes(zero)
    return r_sum(total)


cdef double divide(const real* data, real* fitted, Py_ssize_t size, bint with_loss) noexcept nogil:
    """Replace `fitted` by `data / fitted`; if asked, return the sum of data times its logarithm."""
    cdef Py_ssize_t i = 0
    cdef double total = 0
    while i < size:
        if real is float:
            total += divide_run(data + i, fitted + i, min(size - i, RUN), with_loss, v_zero())
        else:
            total += divide_run(data + i, fitted + i, min(size - i, RUN), with_loss, d_zero())
        i += RUN
    return total


def summarize(const real[:, ::1] factor, bint divergence):
    """Return all that the other factor's update needs of this one, besides the data.

    That is its Gram matrix or, for the KL loss, one row with its column sums.
    """
    cdef Py_ssize_t i, n, start = 0, k = factor.shape[1], m = 1 if divergence else k
    summary = np.zeros((m, k))
    cdef double[:, ::1] totals = summary
    cdef real* part = <real*>malloc((m * k + RUN) * sizeof(real))
    if part == NULL:
        raise MemoryError(f"cannot allocate the summary of {k:,} components")
    cdef const real* left = part + m * k
    with nogil:
        for i in range(RUN):
            part[m * k + i] = 1
        while k and start < factor.shape[0]:
            n = min(RUN, factor.shape[0] - start)
            if not divergence:
                left = &factor[start, 0]
            gemm(b"T", b"N", m, k, n, left, m, &factor[start, 0], k, 0, part, k)
            for i in range(m * k):
                (&totals[0, 0])[i] += part[i]
            start += n
    free(part)
    return summary


def dense_pass(
    Update update not None, real[:, ::1] rows, real[:, ::1] solved, const real[:, ::1] data,
    const real[:, ::1] other, real[:, ::1] sums,
):
    """Improve rows of W and, unless `sums` is None, set it to the products that `other` needs.

    A few rows at a time go through every step, so that the data leaves memory once. The result
    is the sum of X * WH with the new W or, for the KL loss, of X * log(X / WH) with the old.
    """
    cdef Rule rule = as_rule(update, rows, solved)
    cdef Py_ssize_t n, i = 0, k = rule.k, n_rows = rows.shape[0], d = data.shape[1]
    cdef bint divergence = rule.method == DIVERGENCE, with_sums = sums is not None
    if data.shape[0] != n_rows or other.shape[1] != k or not 0 < d == other.shape[0] < 2**31:
        raise ValueError("the factors do not fit the data")
    if with_sums and (sums.shape[0] != d or sums.shape[1] != k):
        raise ValueError("the sums do not fit the other factor")
    cdef Py_ssize_t step = SMALL_PRODUCT // (k * d) // 16 * 16
    step = step if 32 <= step < 256 else min(256, pad_to_cache_lines(n_rows))
    cdef Py_ssize_t n_scratch = N_TILES * TILE_BYTES * k // sizeof(real)
    cdef Py_ssize_t n_h = pad_to_cache_lines(k * d)
    owner = []
    cdef real* scratch = <real*>allocate(
        owner, sizeof(real) * (n_scratch + 2 * n_h + step * (k + d * divergence))
    )
    cdef real* h = scratch + n_scratch
    cdef real* h_products = h + n_h
    cdef real* products = h_products + n_h
    cdef real* ratios = products + step * k
    cdef const real* source
    cdef double agreement, total = 0
    with nogil:
        transpose(&other[0, 0], d, k, h)
        while i < n_rows:
            n, source = min(step, n_rows - i), &data[i, 0]
            if divergence:
                source = ratios
                gemm(b"N", b"N", n, d, k, &rows[i, 0], k, h, d, 0, ratios, d)
                total += divide(&data[i, 0], ratios, n * d, True)
            gemm(b"N", b"T", n, k, d, source, d, h, d, 0, products, k)
            agreement = improve_rows(&rule, &rows[i, 0], &solved[i, 0], products, n, scratch)
            if not divergence:
                total += agreement
            elif with_sums:
                gemm(b"N", b"N", n, d, k, &solved[i, 0], k, h, d, 0, ratios, d)
                divide(&data[i, 0], ratios, n * d, False)
            if with_sums:
                gemm(b"T", b"N", k, d, n, &solved[i, 0], k, source, d, 1, h_products, d)
            i += n
        if with_sums:
            transpose(h_products, k, d, &sums[0, 0])
    return total


cdef inline void transpose(
    const real* source, Py_ssize_t n_rows, Py_ssize_t n_columns, real* target
) noexcept nogil:
    cdef Py_ssize_t i, j, first = 0
    while first < n_columns:
        for i in range(n_rows):
            for j in range(first, min(first + LINE_FLOATS, n_columns)):
                target[j * n_rows + i] = source[i * n_columns + j]
        first += LINE_FLOATS


cdef inline void weigh_entries(
    Entries row, const real* values, const real* own, const real* other, Py_ssize_t k,
    real* fitted, real* products, int n_vectors, vreal* weights, vreal* sums, vreal zero,
) noexcept nogil:
    """Fit each entry of a row, and sum the other factor's rows weighted by X / WH."""
    cdef int v, lanes = r_lanes(zero), last = n_vectors - 1
    cdef Py_ssize_t i, n_last = k - last * lanes
    cdef const real* source
    cdef vreal tail, total
    for v in range(n_vectors):
        weights[v], sums[v] = r_load_some(own + v * lanes, k - v * lanes, zero), zero
    for i in range(row.start, row.stop):
        source = other + row.columns[min(i + AHEAD, row.last)] * k
        for v in range(n_vectors):
            prefetch(source + v * lanes)
        source = other + row.columns[i] * k
        tail = r_load_some(source + last * lanes, n_last, zero)
        total = weights[last] * tail
        for v in range(last):
            total = total + weights[v] * r_load(source + v * lanes, zero)
        fitted[i] = r_sum(total)
        total = r_fill(values[i] / max(fitted[i], values[i] * <real>LEAST_FIT + <real>TINY), zero)
        for v in range(last):
            sums[v] = sums[v] + total * r_load(source + v * lanes, zero)
        sums[last] = sums[last] + total * tail
    for v in range(n_vectors):
        r_store_some(products + v * lanes, sums[v], k - v * lanes)


cdef inline void weigh_row(
    Entries row, const real* values, const real* own, const real* other, Py_ssize_t k,
    real* fitted, real* products, void* scratch, vreal zero,
) noexcept nogil:
    cdef vreal[MOST_VECTORS] weights, sums
    cdef int n = (k - 1) // r_lanes(zero) + 1
    cdef vreal* spilled = <vreal*>scratch
    if n == 1:  # a constant count keeps the vectors in registers
        weigh_entries(row, values, own, other, k, fitted, products, 1, &weights[0], &sums[0], zero)
    elif n == 2:
        weigh_entries(row, values, own, other, k, fitted, products, 2, &weights[0], &sums[0], zero)
    elif n == 3:
        weigh_entries(row, values, own, other, k, fitted, products, 3, &weights[0], &sums[0], zero)
    elif n == 4:
        weigh_entries(row, values, own, other, k, fitted, products, 4, &weights[0], &sums[0], zero)
    else:
        weigh_entries(row, values, own, other, k, fitted, products, n, spilled, spilled + n, zero)


def ratio_products(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] rows, const real[:, ::1] other, real[:, ::1] products,
):
    """Set `products` to (X / WH) @ other for CSR rows; return the sum of X * log(X / WH).

    The columns must lie within `other`.
    """
    cdef Py_ssize_t i, k = rows.shape[1], n_rows = rows.shape[0]
    if not (row_starts.shape[0] - 1 == n_rows == products.shape[0]):
        raise ValueError("the factor does not fit the data")
    if not 0 < k == other.shape[1] == products.shape[1]:
        raise ValueError("the factors do not fit each other")
    cdef Py_ssize_t first = row_starts[0], size = row_starts[n_rows] - first
    if not 0 <= first <= first + size <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    owner = []
    cdef Py_ssize_t n_scratch = 2 * pad_to_cache_lines(k)
    cdef real* scratch = <real*>allocate(owner, sizeof(real) * (n_scratch + size))
    cdef real* fitted = scratch + n_scratch
    cdef const real* x = &values[first]
    cdef const real* h = &other[0, 0]
    cdef Entries row = Entries(&columns[first], 0, 0, size - 1)
    cdef double total
    with nogil:
        for i in range(n_rows):
            row.start, row.stop = row_starts[i] - first, row_starts[i + 1] - first
            if real is float:
                weigh_row(row, x, &rows[i, 0], h, k, fitted, &products[i, 0], scratch, v_zero())
            else:
                weigh_row(row, x, &rows[i, 0], h, k, fitted, &products[i, 0], scratch, d_zero())
        total = divide(x, fitted, size, True)
    return total
