# Part of probing.pyx: estimates scores from the codes, and keeps each query's best in a pool.
#
# A probe is a query that visits a cell. Probes wait until a cell's can be scanned together, so that
# the cell is read once and a batch costs little more than its products.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from common.simd cimport (
    LANES, MAX_NIBBLE_STEPS, lowest_bit, prefetch, v_dot_nibbles, v_fill, v_fill_ints,
    v_load_codes, v_mask_ge, v_store, v_to_floats, v_widen_sums, vfloat, vint,
)
from ivf.blocks cimport BLOCK_SLOTS, LINE_BYTES, middle_level
from ivf.byte_products cimport Weights
from search.topk cimport TopK, pack_entry

cdef enum:
    MAX_TILE_PROBES = 8
    MAX_TILE_STRIPS = 4
    SCAN_AHEAD = 6144  # bytes of blocks that are on their way from memory

ctypedef struct Query:
    Weights weights  # its point
    TopK pool  # of slots
    float rank  # whose budget the query is to spend
    float spent  # Each cell up to this cost has been probed.
    Rejects rejects

ctypedef struct Probe:
    int32_t query
    int32_t next  # the cell's next probe, or -1
    float base  # the score of the cell's anchor

# The probes that wait, as a linked list for each cell.
ctypedef struct Queue:
    Probe* probes
    Py_ssize_t size
    int32_t* heads  # of each cell's list, or -1
    int32_t* cells  # that have a list, in the order of their first probes
    Py_ssize_t n_cells


cdef inline void enqueue(
    Queue* queue, Py_ssize_t cell, Py_ssize_t query, float base
) noexcept nogil:
    if queue.heads[cell] < 0:
        queue.cells[queue.n_cells] = cell
        queue.n_cells += 1
    queue.probes[queue.size] = Probe(query, queue.heads[cell], base)
    queue.heads[cell] = queue.size
    queue.size += 1


cdef void scan_queue(
    Queue* queue, const Cells* cells, const Filter* filter, Query* queries
) noexcept nogil:
    """Scan for all the probes that wait, and empty the queue."""
    cdef Probe[MAX_TILE_PROBES] tile
    cdef Py_ssize_t i, cell, next_cell, size
    cdef int32_t probe
    cdef int most = MAX_TILE_PROBES if LANES == 16 else 4
    for i in range(queue.n_cells):
        cell = queue.cells[i]
        next_cell = queue.cells[min(i + 1, queue.n_cells - 1)]
        probe = queue.heads[cell]
        queue.heads[cell] = -1
        while probe >= 0:
            size = 0
            while probe >= 0 and size < most:
                tile[size] = queue.probes[probe]
                probe = tile[size].next
                size += 1
            # Each size of a tile is compiled apart, and the others are made up of these.
            if most == 8 and size == 8:
                scan_cell(cells, filter, queries, cell, next_cell, tile, 8)
            if size & 4:
                scan_cell(cells, filter, queries, cell, next_cell, tile, 4)
            if size & 2:
                scan_cell(cells, filter, queries, cell, next_cell, tile + (size & 4), 2)
            if size & 1:
                scan_cell(cells, filter, queries, cell, next_cell, tile + (size & 6), 1)
    queue.size = queue.n_cells = 0


cdef inline void scan_cell(
    const Cells* cells, const Filter* filter, Query* queries, Py_ssize_t cell, Py_ssize_t next_cell,
    const Probe* probes, int n_probes,
) noexcept nogil:
    """Offer a cell's slots to the pools of some probes, whose number must be a constant."""
    cdef const uint8_t* weights[MAX_TILE_PROBES]
    cdef float[MAX_TILE_PROBES] scales, shifts, limits
    cdef vint[MAX_TILE_PROBES][MAX_TILE_STRIPS] sums
    cdef float[MAX_TILE_PROBES][BLOCK_SLOTS] estimates
    cdef uint32_t[MAX_TILE_PROBES] passed
    cdef uint32_t any_passed
    cdef vfloat estimate
    cdef vint[MAX_TILE_STRIPS] words
    cdef Query* query
    cdef int p, s
    for p in range(n_probes):
        query = queries + probes[p].query
        weights[p], scales[p] = query.weights.bytes, query.weights.scale
        shifts[p] = -middle_level(cells.bits) * query.weights.total * scales[p]
        limits[p] = query.pool.threshold - probes[p].base

    cdef Py_ssize_t block, n_words = cells.n_words, block_bytes = (n_words + 1) * LINE_BYTES
    cdef Py_ssize_t stop = cells.first_blocks[cell + 1]
    cdef const uint8_t* codes
    cdef const uint8_t* ahead
    for block in range(cells.first_blocks[cell], stop):
        codes = cells.blocks + block * block_bytes
        ahead = codes + max(block_bytes, SCAN_AHEAD)
        if ahead >= cells.blocks + stop * block_bytes:
            ahead += (cells.first_blocks[next_cell] - stop) * block_bytes
        if cells.bits == 2:
            multiply_block(codes, ahead, n_words, 2, weights, n_probes, sums)
        else:
            multiply_block(codes, ahead, n_words, 4, weights, n_probes, sums)
        for s in range(BLOCK_SLOTS // LANES):
            words[s] = v_load_codes(codes + n_words * LINE_BYTES + s * 4 * LANES)
        any_passed = 0
        for p in range(n_probes):
            passed[p] = 0
            for s in range(BLOCK_SLOTS // LANES):
                estimate = v_to_floats(sums[p][s]) * v_fill(scales[p]) + v_fill(shifts[p])
                estimate = estimate * <vfloat>(words[s] << 16) + <vfloat>(words[s] >> 16 << 16)
                v_store(estimates[p] + s * LANES, estimate)
                passed[p] |= v_mask_ge(estimate, v_fill(limits[p])) << s * LANES
            any_passed |= passed[p]
        for p in range(n_probes if any_passed else 0):
            if passed[p]:
                query = queries + probes[p].query
                offer(cells, filter, query, block, passed[p], estimates[p], probes[p].base)
                limits[p] = query.pool.threshold - probes[p].base


cdef inline void multiply_block(
    const uint8_t* codes, const uint8_t* ahead, Py_ssize_t n_words, int bits,
    const uint8_t** weights, int n_probes, vint[MAX_TILE_STRIPS]* sums,
) noexcept nogil:
    """Set `sums[p][s]` to the products of `weights[p]` with the levels of a block's strip `s`."""
    cdef vint[MAX_TILE_PROBES][MAX_TILE_STRIPS] parts
    cdef vint[MAX_TILE_STRIPS] words, levels
    cdef vint mask = v_fill_ints(((1 << bits) - 1) * 0x01010101)
    cdef int32_t quad
    cdef Py_ssize_t word, stop = 0
    cdef int p, s, chain, field, n_fields = 8 // bits, n_strips = BLOCK_SLOTS // LANES
    # A few probes spread their sums over several chains, so that products do not wait in turn.
    cdef int n_chains = max(1, min(n_fields, MAX_TILE_PROBES // (n_probes * n_strips)))
    # Levels of 2 bits are a fifth of the size, and so allow five times the steps.
    cdef Py_ssize_t n_safe_words = MAX_NIBBLE_STEPS * (5 if bits == 2 else 1) // n_fields
    for p in range(n_probes):
        for s in range(n_strips):
            sums[p][s] = v_fill_ints(0)
    while stop < n_words:
        for chain in range(n_probes * n_chains):
            for s in range(n_strips):
                parts[chain][s] = v_fill_ints(0)
        word, stop = stop, min(stop + n_safe_words, n_words)
        while word < stop:
            prefetch(ahead + word * LINE_BYTES)
            for s in range(n_strips):
                words[s] = v_load_codes(codes + word * LINE_BYTES + s * 4 * LANES)
            for field in range(n_fields):
                for s in range(n_strips):
                    levels[s] = words[s] >> field * bits & mask
                for p in range(n_probes):
                    memcpy(&quad, weights[p] + 4 * (word * n_fields + field), 4)
                    chain = field % n_chains * n_probes + p
                    for s in range(n_strips):
                        parts[chain][s] = v_dot_nibbles(
                            parts[chain][s], levels[s], v_fill_ints(quad)
                        )
            word += 1
        for chain in range(n_probes * n_chains):
            for s in range(n_strips):
                p = chain % n_probes
                sums[p][s] = sums[p][s] + v_widen_sums(parts[chain][s])
    prefetch(ahead + n_words * LINE_BYTES)


cdef void offer(
    const Cells* cells, const Filter* filter, Query* query, Py_ssize_t block, uint32_t slots,
    const float* estimates, float base,
) noexcept nogil:
    """Push the allowed ones among a block's `slots` into a query's pool."""
    cdef TopK* pool = &query.pool
    cdef Py_ssize_t slot, size = pool.size
    cdef float estimate
    while slots:
        slot = block * BLOCK_SLOTS + lowest_bit(slots)
        estimate = estimates[lowest_bit(slots)] + base
        if filter.words == NULL or is_allowed(filter, cells.rows[slot]):
            pool.entries[size] = pack_entry(estimate, slot)
            size += 1
        else:
            reject(&query.rejects, estimate, pool.threshold)
        slots &= slots - 1
    pool.size = size
    if size + BLOCK_SLOTS > pool.capacity:
        trim_pool(pool)
