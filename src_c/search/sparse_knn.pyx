"""The nearest rows of a sparse matrix to a batch of sparse queries, by Euclidean distance.

Distances come from |q - p|^2 = |q|^2 + |p|^2 - 2 q . p. The queries are scattered into a dense
table, so that one entry of a point is multiplied with all queries in a few vector operations.
Sums are in float64, since the distance is a difference of much larger terms. Where even that
leaves too few digits, as a column of Unix times does, the two rows are subtracted entry by entry.
"""

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from common.scratch cimport allocate
from common.simd cimport DOUBLE_LANES, d_fill, d_load, d_store, d_zero, vdouble
from search.topk cimport (
    Entry, TopK, tight_capacity, topk_finish, topk_init, topk_push, unpack_entries,
)

cpdef enum:
    MAX_QUERIES = 64  # in one call

cdef enum:
    N_ACCUMULATORS = 8  # vectors of sums that are held in registers

# Both are relative to |q|^2 + |p|^2.
cdef double MAX_ROUNDING = 1e-14  # bounds the rounding error of a squared distance
cdef double MIN_PRECISE_DISTANCE = 1e-9  # a smaller squared distance has lost too many digits


@cython.final
cdef class CsrPoints:
    """Points as the rows of a float32 CSR matrix, whose columns are sorted and distinct."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const float[::1] values
    cdef double* squared_norms
    cdef Py_ssize_t n_rows, n_columns, max_row_entries
    cdef list memory

    def __init__(self, starts, columns, values, n_columns):
        cdef Py_ssize_t row, i
        self.starts = starts
        self.columns = columns
        self.values = values
        self.n_rows = len(starts) - 1
        self.n_columns = n_columns
        self.memory = []
        if not starts[self.n_rows] <= len(columns) == len(values):
            raise ValueError("the rows do not fit the entries")
        self.squared_norms = <double*>allocate(self.memory, self.n_rows * sizeof(double))
        for row in range(self.n_rows):
            self.max_row_entries = max(
                self.max_row_entries, self.starts[row + 1] - self.starts[row]
            )
            for i in range(self.starts[row], self.starts[row + 1]):
                self.squared_norms[row] += <double>self.values[i] * self.values[i]


@cython.final
@cython.internal
cdef class DenseQueries:
    """Queries `first` to `first + n`, as a dense table of shape (slots, MAX_QUERIES).

    Each column that some query uses has a slot, which is a row of the table. All other columns have
    slot 0.
    """

    cdef int32_t* slots  # for each column
    cdef double* table
    # Scratch space for the entries of one point that lie in columns with a slot.
    cdef int32_t* shared_slots
    cdef float* shared_values
    cdef list memory

    def __init__(
        self, CsrPoints queries not None, Py_ssize_t first, Py_ssize_t n,
        Py_ssize_t max_point_entries,
    ):
        cdef Py_ssize_t query, i, n_slots = 0
        cdef int32_t* slot
        self.memory = []
        self.slots = <int32_t*>allocate(self.memory, queries.n_columns * sizeof(int32_t))
        for i in range(queries.starts[first], queries.starts[first + n]):
            slot = self.slots + queries.columns[i]
            if not slot[0]:
                n_slots += 1
                slot[0] = n_slots
        self.table = <double*>allocate(self.memory, (n_slots + 1) * MAX_QUERIES * sizeof(double))
        for query in range(n):
            for i in range(queries.starts[first + query], queries.starts[first + query + 1]):
                self.slot_values(self.slots[queries.columns[i]])[query] = queries.values[i]
        self.shared_slots = <int32_t*>allocate(self.memory, max_point_entries * sizeof(int32_t))
        self.shared_values = <float*>allocate(self.memory, max_point_entries * sizeof(float))

    cdef inline double* slot_values(self, Py_ssize_t slot) noexcept nogil:
        """Return every query's value in the column that has this slot."""
        return self.table + slot * MAX_QUERIES

    cdef inline void dot_products(
        self, CsrPoints points, Py_ssize_t point, double* products
    ) noexcept nogil:
        """Write the dot product of one point with each query to `products[:MAX_QUERIES]`."""
        cdef vdouble[N_ACCUMULATORS] sums
        cdef const double* source
        cdef Py_ssize_t i, first_query, n_shared = 0
        cdef int32_t slot
        cdef int v
        for i in range(points.starts[point], points.starts[point + 1]):
            slot = self.slots[points.columns[i]]
            self.shared_slots[n_shared] = slot
            self.shared_values[n_shared] = points.values[i]
            n_shared += slot != 0  # An entry without a slot is overwritten by the next.
        for first_query from 0 <= first_query < MAX_QUERIES by N_ACCUMULATORS * DOUBLE_LANES:
            for v in range(N_ACCUMULATORS):
                sums[v] = d_zero()
            for i in range(n_shared):
                source = self.slot_values(self.shared_slots[i]) + first_query
                for v in range(N_ACCUMULATORS):
                    sums[v] += d_fill(self.shared_values[i]) * d_load(source + v * DOUBLE_LANES)
            for v in range(N_ACCUMULATORS):
                d_store(products + first_query + v * DOUBLE_LANES, sums[v])


cdef double direct_squared_distance(
    CsrPoints a, Py_ssize_t a_row, CsrPoints b, Py_ssize_t b_row
) noexcept nogil:
    """Return the squared distance between two rows, by merging and subtracting their entries."""
    cdef Py_ssize_t i = a.starts[a_row], a_end = a.starts[a_row + 1]
    cdef Py_ssize_t j = b.starts[b_row], b_end = b.starts[b_row + 1]
    cdef double difference, total = 0
    cdef bint in_a, in_b  # whether each row has an entry in the next column
    while i < a_end or j < b_end:
        in_a = i < a_end and (j == b_end or a.columns[i] <= b.columns[j])
        in_b = j < b_end and (i == a_end or b.columns[j] <= a.columns[i])
        difference = (<double>a.values[i] if in_a else 0) - (<double>b.values[j] if in_b else 0)
        total += difference * difference
        i += in_a
        j += in_b
    return total


def search(
    CsrPoints queries not None, Py_ssize_t start, Py_ssize_t stop, CsrPoints points not None,
    Py_ssize_t k,
):
    """Return the `(rows, scores)` of the `k` nearest points to queries `start` to `stop`.

    A score is minus the squared distance, and the nearest point comes first. If `queries` is
    `points`, no point finds itself.
    """
    cdef Py_ssize_t point, query, n = stop - start
    cdef bint skip_self = queries is points
    if not (
        queries.n_columns == points.n_columns
        and 0 <= start <= stop <= queries.n_rows
        and n <= MAX_QUERIES
        and 0 < k <= points.n_rows - skip_self <= INT32_MAX
    ):
        raise ValueError("the queries, the points and k do not fit together")
    rows = np.empty((n, k), np.int64)
    scores = np.empty((n, k), np.float32)
    cdef Entry[:, ::1] entries = rows
    cdef float[:, ::1] scores_out = scores
    cdef DenseQueries batch = DenseQueries(queries, start, n, points.max_row_entries)
    cdef Py_ssize_t capacity = tight_capacity(k)
    cdef Entry* memory = <Entry*>allocate(batch.memory, n * capacity * sizeof(Entry))
    cdef TopK[MAX_QUERIES] tops
    cdef double[MAX_QUERIES] products
    cdef float[MAX_QUERIES] lower_bounds  # of the squared distances to one point
    cdef float[MAX_QUERIES] limits  # the squared distance that a point must beat
    cdef double norms_sum, squared_distance
    cdef const double* query_norms = queries.squared_norms + start
    with nogil:
        for query in range(n):
            topk_init(&tops[query], k, memory + query * capacity, capacity)
            limits[query] = -tops[query].threshold
        for point in range(points.n_rows):
            batch.dot_products(points, point, products)
            for query in range(n):
                norms_sum = query_norms[query] + points.squared_norms[point]
                lower_bounds[query] = (1 - MAX_ROUNDING) * norms_sum - 2 * products[query]
            for query in range(n):
                # The first points enter even at an infinite distance, so that k are found.
                if lower_bounds[query] >= limits[query] and point > k:
                    continue
                if skip_self and point == start + query:
                    continue
                if limits[query] == 0:  # The query has k duplicates, and nothing is nearer.
                    continue
                norms_sum = query_norms[query] + points.squared_norms[point]
                squared_distance = norms_sum - 2 * products[query]
                if squared_distance < MIN_PRECISE_DISTANCE * norms_sum:
                    squared_distance = direct_squared_distance(
                        queries, start + query, points, point
                    )
                topk_push(&tops[query], -<float>squared_distance, point)
                limits[query] = -tops[query].threshold
        for query in range(n):
            topk_finish(&tops[query], &entries[query, 0])
    rows.sort()
    unpack_entries(&entries[0, 0], n * k, &scores_out[0, 0])
    return rows, scores
