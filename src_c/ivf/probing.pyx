"""The search of an inverted file (IVF), which gives each query a pool of candidates to rerank.

This file holds what Python calls. The included files are compiled with it, so that their functions
can be inlined.
"""

import numpy as np

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from common.matrix cimport Matrix, float_matrix
from common.simd cimport MAX_NIBBLE_WEIGHT
from ivf.blocks cimport BLOCK_SLOTS, bits_for
from ivf.byte_products cimport Weights, as_byte_vectors, round_weights
from search.topk cimport Entry, entry_score, quickselect, topk_finish, topk_init, topk_set_floor

include "projection.pxi"
include "routing.pxi"
include "filtering.pxi"
include "pool.pxi"
include "scanning.pxi"

cpdef enum:
    SLOTS_IN_BLOCK = BLOCK_SLOTS

cdef enum:
    QUEUED_PROBES = 1 << 17  # A queue is scanned once it holds about so many.

cdef float RANK_TOLERANCE = 1.5  # A query probes on if it finds its rank so many times too low.

# What one call needs besides the cells.
ctypedef struct Workspace:
    float* points  # of one block of queries
    float* scores  # of that block with all centroids
    float[BLOCK_POINTS] squared_norms
    Query* queries
    int32_t* active  # the queries that have cells left to probe
    Queue first  # Each query's nearest cell comes first, which raises its pool's threshold early.
    Queue later


@cython.final
cdef class Prober:
    """Searches cells in the layout of blocks.pxd, for queries that `projection` turns into points.

    `centroids`, `scales` and `offsets` are `ByteVectors`, whose products with a query are its
    scores for the cells. The offsets of their padding are minus infinity.
    """

    cdef Cells cells
    cdef Projection projection
    cdef object owners  # of the memory that `cells` points into

    def __init__(
        self, Projection projection not None, const uint8_t[:, :, :, ::1] centroids,
        const float[::1] scales, const float[::1] offsets, const float[::1] anchors,
        const int32_t[::1] sizes, const int32_t[:, :, ::1] blocks, const int32_t[:, ::1] rows,
        Py_ssize_t n_rows, float spread, bint by_distance,
    ):
        cdef Py_ssize_t n_cells = sizes.shape[0], n_padded = offsets.shape[0]
        cdef Py_ssize_t width = projection.width, n_words = blocks.shape[1] - 1
        block_counts = (np.asarray(sizes, np.int64) + BLOCK_SLOTS - 1) // BLOCK_SLOTS
        cdef const int64_t[::1] first_blocks = np.append(0, block_counts.cumsum())
        cdef Py_ssize_t n_blocks = first_blocks[n_cells]
        if (
            not 0 < n_cells == anchors.shape[0] <= n_padded
            or np.min(sizes) < 0
            or n_blocks > INT32_MAX // BLOCK_SLOTS
            or np.shape(blocks) != (n_blocks, n_words + 1, BLOCK_SLOTS)
            or np.shape(rows) != (n_blocks, BLOCK_SLOTS)
        ):
            raise ValueError("the arrays of the cells do not fit together")
        self.projection = projection
        self.owners = centroids, scales, offsets, anchors, first_blocks, sizes, blocks, rows
        self.cells = Cells(
            n_cells=n_cells, centroids=as_byte_vectors(centroids, scales, offsets, width),
            anchors=&anchors[0], first_blocks=&first_blocks[0], sizes=&sizes[0],
            blocks=<const uint8_t*>&blocks[0, 0, 0], rows=&rows[0, 0], n_words=n_words,
            bits=bits_for(width, n_words), n_rows=n_rows, spread=spread, by_distance=by_distance,
        )

    def costs(self, const float[:, ::1] queries):
        """Return, for each query and cell, the least budget with which the cell is probed."""
        cdef Matrix given = self.check_queries(queries)
        cdef float[:, ::1] costs = np.full((given.n_rows, self.cells.n_cells), np.inf, np.float32)
        cdef Workspace work
        cdef void* memory = self.allocate(&work, given.n_rows, 1)
        cdef Route route
        cdef Py_ssize_t i
        with nogil:
            for i in range(given.n_rows):
                self.start_query(&work, &given, i, given.n_rows, &route)
                while advance(&route, &self.cells):
                    costs[i, route.cell] = route.cost
        free(memory)
        return costs.base

    def candidates(
        self, const float[:, ::1] queries, Py_ssize_t k, float rank, const float[::1] budgets,
        Py_ssize_t pool_size, const uint64_t[::1] allowed=None, Py_ssize_t first_row=0,
        bint ranked=False,
    ):
        """Return the `pool_size` rows with the best estimates for each query, and the failures.

        A row may come twice, from two cells. Rows are padded with -1, and are in no order unless
        they are to be `ranked`. `allowed` is the bitmap of a `RowSet`, which knows row 0 as
        `first_row`. Each query starts with the budget of `rank`, and takes more where its best `k`
        prove to need that. The failures are a list of the queries that ran past `budgets`.
        """
        cdef Matrix given = self.check_queries(queries)
        cdef Py_ssize_t i, n = given.n_rows, n_active = n
        cdef Filter filter = Filter(NULL, first_row, self.cells.n_rows)
        if allowed is not None:
            filter.words = &allowed[0]
            if not 0 <= first_row <= 64 * allowed.shape[0] - self.cells.n_rows:
                raise ValueError("the filter does not cover the rows")
        if not (2 <= 2 * k <= pool_size <= INT32_MAX and rank >= 1):
            raise ValueError(f"cannot find {k} rows of rank {rank} with a pool of {pool_size}")
        found = np.empty((n, pool_size), np.int64)
        cdef Entry[:, ::1] entries = found
        cdef Workspace work
        cdef void* memory = self.allocate(&work, n, pool_size)
        try:
            with nogil:
                for i in range(n):
                    work.queries[i].rank = rank
                while n_active:
                    self.probe(&work, &given, n_active, &filter, &budgets[0], budgets.shape[0])
                    n_active = keep_unfinished(&work, n_active, k)
                for i in range(n):
                    topk_finish(&work.queries[i].pool, &entries[i, 0])
            failures = [i for i in range(n) if work.queries[i].spent == INFINITY]
        finally:
            free(memory)
        if ranked:
            found.sort()
        cdef Entry* flat = &entries[0, 0]
        with nogil:
            for i in range(n * pool_size):
                flat[i] = self.cells.rows[<int32_t>flat[i]] if <int32_t>flat[i] >= 0 else -1
        return found, failures

    cdef Matrix check_queries(self, const float[:, ::1] queries) except *:
        if queries.shape[1] != self.projection.dim:
            raise ValueError(f"expected queries of {self.projection.dim} values")
        return float_matrix(&queries[0, 0], queries.shape[0], queries.shape[1])

    cdef void* allocate(self, Workspace* work, Py_ssize_t n, Py_ssize_t pool_size) except NULL:
        """Set up a workspace for `n` queries, in memory that the caller must free."""
        cdef Py_ssize_t i, n_cells = self.cells.n_cells, capacity = pool_capacity(pool_size)
        cdef Py_ssize_t n_probes = n + min(n * n_cells, QUEUED_PROBES + n_cells)
        cdef Py_ssize_t n_scores = min(n, BLOCK_POINTS) * self.cells.centroids.size
        cdef Py_ssize_t n_values = self.projection.scratch_size(), stride = self.projection.stride
        cdef char* memory = <char*>malloc(
            64 + 4 * (n_scores + n_values + 4 * n_cells + n) + n_probes * sizeof(Probe)
            + n * (stride + sizeof(Query) + capacity * sizeof(Entry))
        )
        if memory == NULL:
            raise MemoryError(f"cannot allocate pools of {pool_size:,} rows for {n:,} queries")
        work.scores = <float*>(memory + -<size_t>memory % 64)
        work.points = work.scores + n_scores
        cdef uint8_t* weights = <uint8_t*>(work.points + n_values)
        work.queries = <Query*>(weights + n * stride)
        cdef Entry* pools = <Entry*>(work.queries + n)
        cdef int32_t* heads = <int32_t*>(pools + n * capacity)
        cdef Probe* probes = <Probe*>(heads + 4 * n_cells)
        work.active = <int32_t*>(probes + n_probes)
        memset(heads, -1, 8 * n_cells)
        work.first = Queue(probes, 0, heads, heads + 2 * n_cells, 0)
        work.later = Queue(probes + n, 0, heads + n_cells, heads + 3 * n_cells, 0)
        cdef Query* query
        for i in range(n):
            work.active[i] = i
            query = work.queries + i
            query.weights.bytes = weights + i * stride
            query.spent = -1
            query.rejects.size = query.rejects.n_offered = 0
            query.rejects.stride = 1
            topk_init(&query.pool, pool_size, pools + i * capacity, capacity)
            topk_set_floor(&query.pool, -FLT_MAX / 2)  # This keeps empty slots out.
        return memory

    cdef inline void start_query(
        self, Workspace* work, const Matrix* given, Py_ssize_t i, Py_ssize_t n_active, Route* route
    ) noexcept nogil:
        """Start the route of active query `i`. The first of a block prepares the whole block."""
        cdef const Cells* cells = &self.cells
        cdef Py_ssize_t j, place = i % BLOCK_POINTS, stride = self.projection.stride
        cdef Py_ssize_t size = min(n_active - i, BLOCK_POINTS)
        cdef Weights[BLOCK_POINTS] block
        cdef Weights* weights
        if place == 0:
            self.projection.project(given, work.active + i, size, work.points, work.squared_norms)
            for j in range(size):
                weights = &work.queries[work.active[i + j]].weights
                round_weights(weights, work.points + j * stride, stride, MAX_NIBBLE_WEIGHT)
                block[j] = weights[0]
            multiply_all(&cells.centroids, block, size, work.scores)
        cdef float* scores = work.scores + place * cells.centroids.size
        start_route(route, cells, scores, work.squared_norms[place])

    cdef void probe(
        self, Workspace* work, const Matrix* given, Py_ssize_t n_active, const Filter* filter,
        const float* budgets, Py_ssize_t n_budgets,
    ) noexcept nogil:
        """Scan, for each active query, the further cells that the budget of its rank pays for."""
        cdef const Cells* cells = &self.cells
        cdef Queue* queue
        cdef Query* query
        cdef Route route
        cdef Py_ssize_t i
        cdef float budget
        for i in range(n_active):
            self.start_query(work, given, i, n_active, &route)
            query = work.queries + work.active[i]
            budget = budget_for(budgets, n_budgets, query.rank)
            queue = &work.first
            while budget < INFINITY and advance(&route, cells) and route.cost <= budget:
                if route.cost > query.spent:
                    enqueue(queue, route.cell, work.active[i], anchor_score(&route, cells))
                    queue = &work.later
            query.spent = budget
            if i == n_active - 1 or work.later.size >= QUEUED_PROBES:
                scan_queue(&work.first, cells, filter, work.queries)
                scan_queue(&work.later, cells, filter, work.queries)


cdef Py_ssize_t keep_unfinished(Workspace* work, Py_ssize_t n_active, Py_ssize_t k) noexcept nogil:
    """Keep active, at a higher rank, the queries whose best `k` need it; return their number."""
    cdef Py_ssize_t i, n_kept = 0
    cdef Query* query
    cdef float rank, least
    for i in range(n_active):
        query = work.queries + work.active[i]
        rank = k
        if query.pool.size < 2 * k:  # A row may fill two slots, so fewer may not hold k rows.
            rank = 2 * query.rank
        elif query.rejects.size:
            least = entry_score(quickselect(query.pool.entries, query.pool.size, k))
            rank = k + (k + 1) * count_rejects(&query.rejects, least) / k
        if rank > RANK_TOLERANCE * query.rank and query.spent < INFINITY:
            # If all the results lie near this rank, that is the mean rank of twice as many rows.
            query.rank = 2 * rank
            work.active[n_kept] = work.active[i]
            n_kept += 1
    return n_kept
