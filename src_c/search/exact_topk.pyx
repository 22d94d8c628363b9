"""Exact top-k search that reads a quarter of the bytes.

Each row has a copy of its direction in bytes, and the length of that copy's error. A scan of the
copies bounds every score from above, and only rows that could enter the top k are scored exactly.

This file holds what Python calls. The included files are compiled with it, so that their functions
can be inlined.
"""

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.string cimport memcpy

from common.matrix cimport Matrix, as_matrix
from common.rows cimport vector_width
from common.simd cimport vfloat
from search.topk cimport Entry, tight_capacity, topk_finish, topk_init, unpack_entries

include "exact_codes.pxi"
include "exact_queries.pxi"
include "exact_rescore.pxi"
include "exact_scan.pxi"


@cython.final
cdef class SharedTerms:
    """Tells a search that query `i` is the sum of the three `vectors[term_indices[i]]`.

    It holds scratch space, and so serves one search at a time.
    """

    cdef TermSums sums
    cdef Py_ssize_t dim
    cdef object owners  # of the memory that `sums` points into

    def __init__(self, const float[:, ::1] vectors, const int64_t[:, ::1] term_indices):
        cdef Py_ssize_t i, n = vectors.shape[0], dim = vectors.shape[1]
        if term_indices.shape[1] != 3 or not 0 <= np.min(term_indices) <= np.max(term_indices) < n:
            raise ValueError(f"each query needs three of the {n} terms")
        # The spare `StripBounds` leaves room to align the others.
        cdef uint8_t[::1] memory = np.empty(
            (n + 1) * sizeof(StripBounds) + n * bytes_per_query(dim), np.uint8
        )
        cdef Py_ssize_t padding = -<size_t>&memory[0] % sizeof(vfloat)
        self.owners = memory, term_indices
        self.dim = dim
        self.sums.bounds = <StripBounds*>&memory[padding]
        self.sums.terms = <Query*>(self.sums.bounds + n)
        self.sums.n_terms = n
        self.sums.term_indices = &term_indices[0, 0]
        self.sums.n_queries = term_indices.shape[0]

        cdef Matrix given = Matrix(<const char*>&vectors[0, 0], n, dim, False)
        prepare_queries(self.sums.terms, &given, COSINE)
        for i in range(n):  # Terms add up at their own length, not at unit length.
            self.sums.terms[i].gain = self.sums.terms[i].quantization.norm


@cython.final
cdef class Scanner:
    """Searches a float32 or float16 matrix with the help of its codes.

    `codes` has the shape (groups, quads, GROUP_ROWS, 4). The three rows of `quantizations` hold
    each matrix row's norm, scale and error. Both come from `encode`, or from a file.
    """

    cdef CodedMatrix index
    # These own the memory that `index` points into.
    cdef object matrix
    cdef const uint8_t[:, :, :, ::1] codes
    cdef const float[:, ::1] quantizations

    def __init__(
        self, matrix, const uint8_t[:, :, :, ::1] codes, const float[:, ::1] quantizations
    ):
        self.matrix = matrix
        self.codes = codes
        self.quantizations = quantizations
        self.index.matrix = as_matrix(matrix)
        self.index.n_quads = (self.index.matrix.dim + 3) // 4
        n_groups = (self.index.matrix.n_rows + GROUP_ROWS - 1) // GROUP_ROWS
        shapes = np.shape(codes), np.shape(quantizations)
        if shapes != ((n_groups, self.index.n_quads, GROUP_ROWS, 4), (3, n_groups * GROUP_ROWS)):
            raise ValueError(f"a search index of shapes {shapes} does not fit {matrix.shape}")
        if self.index.matrix.n_rows > INT32_MAX:
            raise ValueError(f"at most {INT32_MAX:,} rows can be searched")
        self.index.codes = &codes[0, 0, 0, 0]
        self.index.norms = &quantizations[0, 0]
        self.index.scales = &quantizations[1, 0]
        self.index.errors = &quantizations[2, 0]

    def encode(self, Py_ssize_t start, Py_ssize_t stop):
        """Fill in `codes` and `quantizations`, which must be writable, for a range of rows."""
        cdef uint8_t[:, :, :, ::1] codes = self.codes.base
        cdef float[:, ::1] quantizations = self.quantizations.base
        cdef uint8_t[::1] row_codes = np.empty(vector_width(self.index.matrix.dim), np.uint8)
        cdef Py_ssize_t row, quad
        cdef Quantization quantization
        with nogil:
            for row in range(max(start, 0), min(stop, self.index.matrix.n_rows)):
                quantization = quantize(&self.index.matrix, row, MAX_ROW_LEVEL, &row_codes[0])
                quantizations[0, row] = quantization.norm
                quantizations[1, row] = quantization.scale
                quantizations[2, row] = quantization.error
                for quad in range(self.index.n_quads):
                    memcpy(
                        &codes[row // GROUP_ROWS, quad, row % GROUP_ROWS, 0],
                        &row_codes[4 * quad],
                        4,
                    )

    def cosines(
        self, const float[::1] vector, Py_ssize_t start, Py_ssize_t stop, float[::1] cosines
    ):
        """Set `cosines[start:stop]` to the scores that a search by cosine gives those rows."""
        cdef Py_ssize_t row, dim = self.index.matrix.dim, n_rows = self.index.matrix.n_rows
        if vector.shape[0] != dim or cosines.shape[0] != n_rows:
            raise ValueError(f"expected a vector of {dim} values, and room for {n_rows} cosines")
        cdef uint8_t[::1] memory = np.empty(bytes_per_query(dim), np.uint8)
        cdef Query* query = <Query*>&memory[0]
        cdef Matrix given = Matrix(<const char*>&vector[0], 1, dim, False)
        with nogil:
            prepare_queries(query, &given, COSINE)
            for row in range(max(start, 0), min(stop, n_rows)):
                cosines[row] = exact_score(&self.index, query, row, COSINE)

    def search(
        self, const float[:, :, ::1] queries, Py_ssize_t k, Metric metric, Py_ssize_t n_negative,
        const int64_t[::1] excluded, const int64_t[::1] excluded_offsets,
        const int64_t[:, ::1] ranges, SharedTerms terms=None,
    ):
        """Return the `(rows, scores)` of each query's best `k` in the `(start, stop)` ranges.

        Queries have the shape (queries, examples, dim). Query `i` skips the sorted rows
        `excluded[excluded_offsets[i]:excluded_offsets[i + 1]]`. Places left empty hold -1 and minus
        infinity. Ranges start at multiples of `GROUP_ROWS`; exclusions, and the order of ties, need
        them to rise. `terms` makes the search faster, and changes no result.
        """
        cdef Py_ssize_t i, j, start, stop, dim = self.index.matrix.dim
        cdef Py_ssize_t n = queries.shape[0], n_examples = queries.shape[1]
        if queries.shape[2] != dim or k < 1:
            raise ValueError(f"expected k >= 1 and queries of {dim} values")
        if not takes_examples(metric, n_examples):
            raise ValueError(f"this metric does not take {n_examples} examples")
        for i in range(ranges.shape[0]):
            start, stop = ranges[i, 0], ranges[i, 1]
            if start % GROUP_ROWS or not 0 <= start <= stop <= self.index.matrix.n_rows:
                raise ValueError(f"rows {start} to {stop} are no range of groups")
        if excluded_offsets.shape[0] != n + 1 or excluded_offsets[n] > excluded.shape[0]:
            raise ValueError("there must be one list of exclusions for each query")
        if terms is not None and (metric, n, dim) != (COSINE, terms.sums.n_queries, terms.dim):
            raise ValueError("terms need the cosine, and must add up to the queries")

        rows = np.empty((n, k), np.int64)
        scores = np.empty((n, k), np.float32)
        cdef Entry[:, ::1] entries = rows
        cdef float[:, ::1] scores_out = scores
        cdef Py_ssize_t capacity = tight_capacity(k)
        cdef uint8_t[::1] memory = np.empty(
            n * (capacity * sizeof(Entry) + n_examples * bytes_per_query(dim)), np.uint8
        )
        cdef Entry* candidates = <Entry*>&memory[0]
        cdef Query* batch = <Query*>(candidates + n * capacity)
        cdef Query* query
        cdef Matrix given = Matrix(<const char*>&queries[0, 0, 0], n * n_examples, dim, False)
        cdef Scoring scoring = Scoring(metric, n_examples, n_negative)
        with nogil:
            prepare_queries(batch, &given, metric)
            for i in range(n):
                query = batch + i * n_examples
                topk_init(&query.top, k, candidates + i * capacity, capacity)
                query.next_excluded = &excluded[excluded_offsets[i]]
                query.excluded_end = &excluded[excluded_offsets[i + 1]]
            for i in range(ranges.shape[0]):
                start, stop = ranges[i, 0], ranges[i, 1]
                if metric == COSMUL or metric == PAIR_DIRECTION:
                    scan_examples(&self.index, batch, n, scoring, start, stop)
                elif terms is not None:
                    scan_term_sums(&self.index, batch, &terms.sums, start, stop)
                else:
                    scan_vectors(&self.index, batch, n, metric, start, stop)
            for i in range(n):
                topk_finish(&batch[i * n_examples].top, &entries[i, 0])
        rows.sort()
        unpack_entries(&entries[0, 0], n * k, &scores_out[0, 0])
        if metric == DOT:  # The scan ranked with each query at length `gain`.
            for i in range(n):
                for j in range(k):
                    if entries[i, j] >= 0:
                        scores_out[i, j] = scores_out[i, j] * (batch[i].norm / batch[i].gain)
        return rows, scores


cdef inline bint takes_examples(Metric metric, Py_ssize_t n_examples) noexcept nogil:
    """Return whether a query of this metric can consist of so many vectors."""
    if metric == COSMUL:
        return n_examples >= 1
    return n_examples == (2 if metric == PAIR_DIRECTION else 1)
