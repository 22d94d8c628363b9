"""Top-k search: a `Search` holds queries and their results, and scanners offer rows to it.

A `Scanner` is exact, and reads a quarter of the bytes. Each row has a copy of its direction in
bytes, and the length of that copy's error. A scan of the copies bounds every score from above, and
only rows that could enter the top k are scored exactly.

This file holds what Python calls. The included files are compiled with it, so that their functions
can be inlined.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.stdlib cimport free, malloc

from common.matrix cimport Matrix, as_matrix, float_matrix
from common.rows cimport vector_width
from common.simd cimport vfloat
from search.byte_tile cimport place_codes
from search.topk cimport (
    Entry, tight_capacity, topk_finish, topk_init, topk_set_floor, unpack_entries,
)

include "row_set.pxi"
include "exact_codes.pxi"
include "exact_queries.pxi"
include "exact_rescore.pxi"
include "exact_scan.pxi"
include "exact_groups.pxi"
include "exact_compressed.pxi"
include "reranking.pxi"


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

        cdef Matrix given = float_matrix(&vectors[0, 0], n, dim)
        prepare_queries(self.sums.terms, &given, COSINE)
        for i in range(n):  # Terms add up at their own length, not at unit length.
            self.sums.terms[i].gain = self.sums.terms[i].quantization.norm


@cython.final
cdef class Search:
    """A batch of queries, with the best `k` rows that scans have offered to each so far.

    Queries have the shape (queries, examples, dim). Query `i` skips the sorted rows
    `excluded[excluded_offsets[i]:excluded_offsets[i + 1]]`. Only rows that are `allowed`, and that
    score above `floor`, are found. `terms` make an exact scan faster, and change no result.
    """

    cdef Batch batch
    cdef Py_ssize_t k
    cdef Py_ssize_t dim
    cdef RowSet allowed
    cdef void* memory  # of the queries and their results
    cdef object owners  # of the other memory that `batch` points into

    def __init__(
        self, const float[:, :, ::1] queries, Py_ssize_t k, Metric metric, Py_ssize_t n_negative=0,
        const int64_t[::1] excluded=None, const int64_t[::1] excluded_offsets=None,
        RowSet allowed=None, double floor=-INFINITY, SharedTerms terms=None,
    ):
        cdef Py_ssize_t i, n = queries.shape[0], n_examples = queries.shape[1]
        cdef Py_ssize_t dim = queries.shape[2]
        cdef bint has_exclusions = excluded is not None
        if k < 1:
            raise ValueError(f"k must be at least 1; got {k}")
        if not takes_examples(metric, n_examples):
            raise ValueError(f"this metric does not take {n_examples} examples")
        if has_exclusions and (
            excluded_offsets is None
            or excluded_offsets.shape[0] != n + 1
            or excluded_offsets[n] > excluded.shape[0]
        ):
            raise ValueError("there must be one list of exclusions for each query")
        if terms is not None and (metric, n, dim) != (COSINE, terms.sums.n_queries, terms.dim):
            raise ValueError("terms need the cosine, and must add up to the queries")

        cdef Py_ssize_t capacity = tight_capacity(k)
        if self.memory != NULL:
            raise ValueError("a search is set up once")
        self.memory = malloc(n * (capacity * sizeof(Entry) + n_examples * bytes_per_query(dim)) + 1)
        if self.memory == NULL:
            raise MemoryError(f"cannot allocate {k:,} results for each of {n:,} queries")
        cdef Entry* candidates = <Entry*>self.memory
        self.owners = excluded.base if has_exclusions else None, terms
        self.k = k
        self.dim = dim
        self.allowed = allowed
        self.batch.queries = <Query*>(candidates + n * capacity)
        self.batch.size = n
        self.batch.scoring = Scoring(metric, n_examples, n_negative)
        self.batch.sums = &terms.sums if terms is not None else NULL

        cdef Query* query
        cdef Matrix given = float_matrix(&queries[0, 0, 0], n * n_examples, dim)
        with nogil:
            prepare_queries(self.batch.queries, &given, metric)
            for i in range(n):
                query = self.batch.queries + i * n_examples
                topk_init(&query.top, k, candidates + i * capacity, capacity)
                if floor > -INFINITY:
                    topk_set_floor(&query.top, floor / score_factor(query, metric))
                query.n_excluded = 0
                if has_exclusions:
                    query.excluded = &excluded[excluded_offsets[i]]
                    query.n_excluded = excluded_offsets[i + 1] - excluded_offsets[i]

    def __dealloc__(self):
        free(self.memory)

    def finish(self):
        """Return the `(rows, scores)` of each query's best `k`, best first.

        Places left empty hold -1 and minus infinity.
        """
        cdef Py_ssize_t i, j, n = self.batch.size, k = self.k
        cdef Scoring scoring = self.batch.scoring
        rows = np.empty((n, k), np.int64)
        scores = np.empty((n, k), np.float32)
        cdef Entry[:, ::1] entries = rows
        cdef float[:, ::1] scores_out = scores
        cdef double factor
        for i in range(n):
            topk_finish(&self.batch.queries[i * scoring.n_examples].top, &entries[i, 0])
        if tight_capacity(k) > k:  # Otherwise the entries were kept sorted.
            rows.sort()
        unpack_entries(&entries[0, 0], n * k, &scores_out[0, 0])
        for i in range(n):
            factor = score_factor(self.batch.queries + i * scoring.n_examples, scoring.metric)
            for j in range(k):
                scores_out[i, j] = scores_out[i, j] * factor if entries[i, j] >= 0 else -INFINITY
        return rows, scores

    cdef Py_ssize_t restrict_scan(
        self, CodedMatrix* index, Py_ssize_t first_row, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        """Tell a scan of rows `start` to `stop` which are allowed, and return their number."""
        if index.matrix.dim != self.dim:
            raise ValueError(f"expected queries of {index.matrix.dim} values; got {self.dim}")
        if not (0 <= start <= stop <= index.matrix.n_rows and 0 <= first_row <= INT32_MAX - stop):
            raise ValueError(f"rows {start} to {stop} are not among {index.matrix.n_rows}")
        cdef Py_ssize_t n_allowed = stop - start
        if self.allowed is not None:
            n_allowed = self.allowed.count(first_row + start, first_row + stop)
        index.first_row = first_row
        index.allowed = self.allowed.words if n_allowed < stop - start else NULL
        return n_allowed


cdef inline double score_factor(const Query* query, Metric metric) noexcept nogil:
    """Return what turns the scores of a scan into true ones. DOT scans at the length `gain`."""
    return query.norm / query.gain if metric == DOT else 1


@cython.final
cdef class Scanner:
    """Searches a matrix exactly, with the help of its codes if it is given any.

    `codes` has the shape (groups, quads, GROUP_ROWS, 4). The three rows of `quantizations` hold
    each matrix row's norm, scale and error. Both come from `encode`, or from a file. Compressed
    rows take neither.
    """

    cdef CodedMatrix index
    # These own the memory that `index` points into.
    cdef object matrix
    cdef const uint8_t[:, :, :, ::1] codes
    cdef const float[:, ::1] quantizations
    cdef float[::1] cached_norms  # of compressed rows

    def __init__(
        self, matrix, const uint8_t[:, :, :, ::1] codes=None, const float[:, ::1] quantizations=None
    ):
        self.matrix = matrix
        self.codes = codes
        self.quantizations = quantizations
        self.index.matrix = as_matrix(matrix)
        self.index.n_quads = (self.index.matrix.dim + 3) // 4
        if self.index.matrix.n_rows > INT32_MAX:
            raise ValueError(f"at most {INT32_MAX:,} rows can be searched")
        if self.index.matrix.scales:
            if codes is not None:
                raise ValueError("compressed rows have no search index")
            self.cached_norms = np.zeros(self.index.matrix.n_rows, np.float32)
        if codes is None:
            return
        n_groups = (self.index.matrix.n_rows + GROUP_ROWS - 1) // GROUP_ROWS
        shapes = np.shape(codes), np.shape(quantizations)
        if shapes != ((n_groups, self.index.n_quads, GROUP_ROWS, 4), (3, n_groups * GROUP_ROWS)):
            raise ValueError(f"a search index of shapes {shapes} does not fit {matrix.shape}")
        self.index.codes = &codes[0, 0, 0, 0]
        self.index.norms = &quantizations[0, 0]
        self.index.scales = &quantizations[1, 0]
        self.index.errors = &quantizations[2, 0]

    def encode(self, Py_ssize_t start, Py_ssize_t stop):
        """Fill in `codes` and `quantizations`, which must be writable, for a range of rows."""
        cdef uint8_t[:, :, :, ::1] codes = self.codes.base
        cdef float[:, ::1] quantizations = self.quantizations.base
        cdef uint8_t[::1] row_codes = np.empty(vector_width(self.index.matrix.dim), np.uint8)
        cdef Py_ssize_t row
        cdef Quantization quantization
        with nogil:
            for row in range(max(start, 0), min(stop, self.index.matrix.n_rows)):
                quantization = quantize(&self.index.matrix, row, MAX_ROW_LEVEL, &row_codes[0])
                quantizations[0, row] = quantization.norm
                quantizations[1, row] = quantization.scale
                quantizations[2, row] = quantization.error
                place_codes(&codes[0, 0, 0, 0], self.index.n_quads, row, &row_codes[0])

    def cosines(
        self, const float[::1] vector, Py_ssize_t start, Py_ssize_t stop, float[::1] cosines
    ):
        """Set `cosines[start:stop]` to the scores that a search by cosine gives those rows."""
        cdef const Matrix* matrix = &self.index.matrix
        cdef Py_ssize_t row, dim = matrix.dim, n_rows = matrix.n_rows
        if vector.shape[0] != dim or cosines.shape[0] != n_rows:
            raise ValueError(f"expected a vector of {dim} values, and room for {n_rows} cosines")
        cdef uint8_t[::1] memory = np.empty(bytes_per_query(dim), np.uint8)
        cdef Query* query = <Query*>&memory[0]
        cdef Matrix given = float_matrix(&vector[0], 1, dim)
        cdef float norm
        cdef float[::1] scratch = np.empty(2 * vector_width(dim), np.float32)
        with nogil:
            prepare_queries(query, &given, COSINE)
            for row in range(max(start, 0), min(stop, n_rows)):
                if self.index.norms:
                    norm = self.index.norms[row]
                elif matrix.scales:
                    norm = cached_norm(matrix, &self.cached_norms[0], row, &scratch[0])
                else:
                    norm = quantize(matrix, row, MAX_ROW_LEVEL, <uint8_t*>&scratch[0]).norm
                cosines[row] = score_row(matrix, row, norm, query, COSINE)

    def scan(self, Search search not None, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_row):
        """Offer rows `start` to `stop` to a search, which knows row 0 as `first_row`.

        `start` is a multiple of `GROUP_ROWS`. Of equal scores, the one that is offered first wins.
        """
        if start % GROUP_ROWS:
            raise ValueError(f"row {start} does not start a group")
        cdef CodedMatrix index = self.index
        cdef const Batch* batch = &search.batch
        cdef Py_ssize_t n_allowed = search.restrict_scan(&index, first_row, start, stop)
        cdef Py_ssize_t n_examples = batch.size * batch.scoring.n_examples
        if index.matrix.scales:
            return scan_compressed(&index, &self.cached_norms[0], batch, start, stop, n_allowed)
        if index.codes and not is_gathering_faster(stop - start, n_allowed, n_examples):
            with nogil:
                scan_codes(&index, batch, start, stop)
            return
        cdef uint8_t[::1] memory = np.zeros(bytes_per_group(&index), np.uint8)
        with nogil:
            scan_groups(&index, batch, start, stop, <Group*>&memory[0])

    def rerank(self, Search search not None, const int64_t[:, ::1] rows, Py_ssize_t first_row):
        """Offer each query of a search its own `rows`, which may repeat, and may be -1.

        They must be allowed, and the metric must be one of single vectors.
        """
        cdef CodedMatrix index = self.index
        cdef const Batch* batch = &search.batch
        search.restrict_scan(&index, first_row, 0, index.matrix.n_rows)
        if rows.shape[0] != batch.size or batch.scoring.metric >= COSMUL:
            raise ValueError("expected rows for each query, and a metric of single vectors")
        rerank_batch(&index, batch, &rows[0, 0], rows.shape[1])


cdef inline bint takes_examples(Metric metric, Py_ssize_t n_examples) noexcept nogil:
    """Return whether a query of this metric can consist of so many vectors."""
    if metric == COSMUL:
        return n_examples >= 1
    return n_examples == (2 if metric == PAIR_DIRECTION else 1)
