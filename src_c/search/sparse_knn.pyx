"""The nearest rows of a sparse matrix to a few sparse queries.

The queries become a dense table with a row for each column that they use, and a lane for each of
them. So an entry of the matrix meets all the queries in a few vector operations. Sums are in
float64, since a squared distance is a difference of much larger terms. Where even that leaves too
few digits, as a column of Unix times does, the two rows are subtracted entry by entry.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from search.topk cimport Result, keep_best, result_of, row_in, score_in
from common.scratch cimport allocate
from common.simd cimport DOUBLE_LANES, d_fill, d_load, d_store, d_zero, vdouble

cpdef enum:
    QUERIES = 64  # at most, in one call

cdef enum:
    VECTORS = 8  # sums held in registers

# Shares of two rows' squared lengths: a bound on the rounding of their squared distance, and the
# least such distance that keeps enough digits.
cdef double ROUNDING = 1e-14
cdef double LEAST_SHARE = 1e-9


cdef class Rows:
    """`SparseRows` of float32 with sorted, distinct columns, and each row's squared length."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const float[::1] values
    cdef double* squares
    cdef Py_ssize_t n_rows, n_columns, longest
    cdef list memory

    def __init__(self, starts, columns, values, n_columns):
        cdef Py_ssize_t i, j
        self.starts, self.columns, self.values = starts, columns, values
        self.n_rows, self.n_columns, self.memory = len(starts) - 1, n_columns, []
        if not starts[self.n_rows] <= len(columns) == len(values):
            raise ValueError("the rows do not fit the entries")
        self.squares = <double*>allocate(self.memory, self.n_rows * sizeof(double))
        for i in range(self.n_rows):
            self.longest = max(self.longest, self.starts[i + 1] - self.starts[i])
            for j in range(self.starts[i], self.starts[i + 1]):
                self.squares[i] += <double>self.values[j] * self.values[j]


cdef class Table:
    """Queries `first` to `first + n`. The slot of a column that none of them uses is 0."""

    cdef int32_t* slots
    cdef double* lanes
    cdef int32_t* shared_slots  # these two hold the entries of one row that have a slot
    cdef float* shared_values
    cdef list memory

    def __init__(self, Rows queries not None, Py_ssize_t first, Py_ssize_t n, Py_ssize_t longest):
        cdef Py_ssize_t query, i, n_slots = 0
        cdef int32_t* slot
        self.memory = []
        self.slots = <int32_t*>allocate(self.memory, queries.n_columns * sizeof(int32_t))
        for i in range(queries.starts[first], queries.starts[first + n]):
            slot = self.slots + queries.columns[i]
            if not slot[0]:
                n_slots += 1
                slot[0] = n_slots
        self.lanes = <double*>allocate(self.memory, (n_slots + 1) * QUERIES * sizeof(double))
        for query in range(n):
            for i in range(queries.starts[first + query], queries.starts[first + query + 1]):
                self.row(self.slots[queries.columns[i]])[query] = queries.values[i]
        self.shared_slots = <int32_t*>allocate(self.memory, longest * sizeof(int32_t))
        self.shared_values = <float*>allocate(self.memory, longest * sizeof(float))

    cdef inline double* row(self, Py_ssize_t slot) noexcept nogil:
        return self.lanes + slot * QUERIES

    cdef inline void multiply(self, Rows points, Py_ssize_t point, double* products) noexcept nogil:
        cdef vdouble[VECTORS] sums
        cdef const double* source
        cdef Py_ssize_t i, strip, n = 0
        cdef int32_t slot
        cdef int v
        for i in range(points.starts[point], points.starts[point + 1]):
            slot = self.slots[points.columns[i]]
            self.shared_slots[n], self.shared_values[n] = slot, points.values[i]
            n += slot != 0
        for strip from 0 <= strip < QUERIES by VECTORS * DOUBLE_LANES:
            for v in range(VECTORS):
                sums[v] = d_zero()
            for i in range(n):
                source = self.row(self.shared_slots[i]) + strip
                for v in range(VECTORS):
                    sums[v] += d_fill(self.shared_values[i]) * d_load(source + v * DOUBLE_LANES)
            for v in range(VECTORS):
                d_store(products + strip + v * DOUBLE_LANES, sums[v])


cdef double subtract_rows(Rows a, Py_ssize_t a_row, Rows b, Py_ssize_t b_row) noexcept nogil:
    """Return the squared distance between two rows, by merging their entries."""
    cdef Py_ssize_t i = a.starts[a_row], a_end = a.starts[a_row + 1]
    cdef Py_ssize_t j = b.starts[b_row], b_end = b.starts[b_row + 1]
    cdef double gap, total = 0
    cdef bint in_a, in_b
    while i < a_end or j < b_end:
        in_a = i < a_end and (j == b_end or a.columns[i] <= b.columns[j])
        in_b = j < b_end and (i == a_end or b.columns[j] <= a.columns[i])
        gap = (<double>a.values[i] if in_a else 0) - (<double>b.values[j] if in_b else 0)
        total += gap * gap
        i += in_a
        j += in_b
    return total


def search(
    Rows queries not None, Py_ssize_t first, Rows points not None, int32_t[:, ::1] rows,
    float[:, ::1] squares,
):
    """Find the nearest points to the queries from `first` on, and their squared distances.

    They come in no order. Ties go to the lower row. If the queries are the points, each skips
    itself.
    """
    cdef Py_ssize_t point, query, i, n = rows.shape[0], k = rows.shape[1]
    cdef bint own = queries is points
    if not (
        queries.n_columns == points.n_columns
        and 0 <= first <= first + n <= queries.n_rows
        and n == squares.shape[0] <= QUERIES
        and 0 < k == squares.shape[1] <= points.n_rows - own < 2**31
    ):
        raise ValueError("the queries, the points and the results do not fit together")
    cdef Table table = Table(queries, first, n, points.longest)
    cdef Result* kept = <Result*>allocate(table.memory, n * 2 * k * sizeof(Result))
    cdef Result* best
    cdef Py_ssize_t[QUERIES] n_kept
    cdef double[QUERIES] products
    cdef float[QUERIES] found, limits
    cdef double both, square
    cdef const double* lengths = queries.squares + first
    with nogil:
        for query in range(n):
            n_kept[query], limits[query] = 0, INFINITY
        for point in range(points.n_rows):
            table.multiply(points, point, products)
            for query in range(n):
                both = lengths[query] + points.squares[point]
                found[query] = (1 - ROUNDING) * both - 2 * products[query]  # a lower bound
            for query in range(n):
                if found[query] >= limits[query] and n_kept[query] >= k:
                    continue
                if own and point == first + query:
                    continue
                if limits[query] == 0:  # nothing is nearer than the twins that are kept
                    continue
                both = lengths[query] + points.squares[point]
                square = both - 2 * products[query]
                if square < LEAST_SHARE * both:
                    square = subtract_rows(queries, first + query, points, point)
                best = kept + query * 2 * k
                best[n_kept[query]] = result_of(-<float>square, point)
                n_kept[query] += 1
                if n_kept[query] == 2 * k:
                    n_kept[query], limits[query] = k, -score_in(keep_best(best, 2 * k, k))
        for query in range(n):
            best = kept + query * 2 * k
            keep_best(best, n_kept[query], k)
            for i in range(k):
                rows[query, i], squares[query, i] = row_in(best[i]), 0 - score_in(best[i])
