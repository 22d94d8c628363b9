# Part of probing.pyx: estimates scores from the 4-bit codes, and keeps each query's best in a pool.
#
# A probe is a query that visits a cell. Probes wait until a cell's can be scanned together, so that
# the cell is read once and a batch costs little more than its products.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from common.simd cimport (
    LANES, MAX_NIBBLE_STEPS, MAX_NIBBLE_WEIGHT, lowest_bit, prefetch, v_abs, v_at_least,
    v_dot_nibbles, v_fill, v_fill_ints, v_high_nibbles, v_load, v_load_codes, v_low_nibbles,
    v_mask_ge, v_max, v_round, v_store, v_store_bytes, v_sum, v_to_floats, v_widen_sums, v_zero,
    vfloat, vint,
)
from ivf.blocks cimport BLOCK_SLOTS, OCTET_BYTES, middle_level
from search.topk cimport TopK, topk_push

cdef enum:
    MAX_TILE_PROBES = 8
    MAX_TILE_STRIPS = 4
    PREFETCH_BYTES = 2048  # how far ahead of the scan blocks are asked for

# A query's point is about `scale * weights`.
ctypedef struct Query:
    uint8_t* weights  # signed bytes
    float scale
    float shift  # takes the middle level back out of a product with levels
    TopK pool  # of slots
    float rank  # whose budget the query is to spend
    float spent  # Each cell up to this cost has been probed.
    Rejects rejects

ctypedef struct Probe:
    int32_t query
    int32_t next  # the cell's next probe, or -1
    float base  # the query's product with the cell's anchor

# The probes that wait, as a linked list for each cell.
ctypedef struct Queue:
    Probe* probes
    Py_ssize_t size
    int32_t* heads  # of each cell's list, or -1
    int32_t* cells  # that have a list, in the order of their first probes
    Py_ssize_t n_cells


cdef inline void quantize_query(Query* query, const float* point, Py_ssize_t width) noexcept nogil:
    """Set the weights of a query, from a point that is padded with zeros to `width`."""
    cdef Py_ssize_t i
    cdef vfloat x, largest = v_zero(), total = v_zero()
    for i from 0 <= i < width by LANES:
        largest = v_at_least(largest, v_abs(v_load(point + i)))
    query.scale = max(v_max(largest), 1e-30) / MAX_NIBBLE_WEIGHT
    for i from 0 <= i < width by LANES:
        x = v_round(v_load(point + i) * v_fill(1 / query.scale))
        total = total + x
        v_store_bytes(query.weights + i, x + v_fill(128))
    for i in range(width):
        query.weights[i] ^= 128
    query.shift = -middle_level() * v_sum(total) * query.scale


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
    cdef const float* slot_scales
    cdef Query* query
    cdef int p, s
    for p in range(n_probes):
        query = queries + probes[p].query
        weights[p], scales[p], shifts[p] = query.weights, query.scale, query.shift
        limits[p] = query.pool.threshold - probes[p].base

    cdef Py_ssize_t block, n_octets = cells.n_octets, block_bytes = (n_octets + 2) * OCTET_BYTES
    cdef Py_ssize_t stop = cells.first_blocks[cell + 1]
    cdef const uint8_t* codes
    cdef const uint8_t* ahead
    for block in range(cells.first_blocks[cell], stop):
        codes = cells.blocks + block * block_bytes
        ahead = codes + max(block_bytes, PREFETCH_BYTES)
        if ahead >= cells.blocks + stop * block_bytes:
            ahead += (cells.first_blocks[next_cell] - stop) * block_bytes
        multiply_block(codes, ahead, n_octets, weights, n_probes, sums)
        slot_scales = <const float*>(codes + n_octets * OCTET_BYTES)
        any_passed = 0
        for p in range(n_probes):
            passed[p] = 0
            for s in range(BLOCK_SLOTS // LANES):
                estimate = v_to_floats(sums[p][s]) * v_fill(scales[p]) + v_fill(shifts[p])
                estimate = estimate * v_load(slot_scales + s * LANES) + v_load(
                    slot_scales + BLOCK_SLOTS + s * LANES
                )
                v_store(estimates[p] + s * LANES, estimate)
                passed[p] |= v_mask_ge(estimate, v_fill(limits[p])) << s * LANES
            any_passed |= passed[p]
        for p in range(n_probes if any_passed else 0):
            if passed[p]:
                query = queries + probes[p].query
                offer(cells, filter, query, block, passed[p], estimates[p], probes[p].base)
                limits[p] = query.pool.threshold - probes[p].base


cdef inline void multiply_block(
    const uint8_t* codes, const uint8_t* ahead, Py_ssize_t n_octets, const uint8_t** weights,
    int n_probes, vint[MAX_TILE_STRIPS]* sums,
) noexcept nogil:
    """Set `sums[p][s]` to the products of `weights[p]` with the levels of a block's strip `s`."""
    cdef vint[MAX_TILE_PROBES][MAX_TILE_STRIPS] parts
    cdef vint[MAX_TILE_STRIPS] low, high
    cdef int32_t[2] quads
    cdef Py_ssize_t octet, stop = 0
    cdef int p, s, n_strips = BLOCK_SLOTS // LANES
    for p in range(n_probes):
        for s in range(n_strips):
            sums[p][s] = v_fill_ints(0)
    while stop < n_octets:
        for p in range(n_probes):
            for s in range(n_strips):
                parts[p][s] = v_fill_ints(0)
        octet, stop = stop, min(stop + MAX_NIBBLE_STEPS // 2, n_octets)
        while octet < stop:
            prefetch(ahead + octet * OCTET_BYTES)
            for s in range(n_strips):
                low[s] = v_load_codes(codes + octet * OCTET_BYTES + s * 4 * LANES)
                low[s], high[s] = v_low_nibbles(low[s]), v_high_nibbles(low[s])
            for p in range(n_probes):
                memcpy(&quads[0], weights[p] + 8 * octet, 4)
                memcpy(&quads[1], weights[p] + 8 * octet + 4, 4)
                for s in range(n_strips):
                    parts[p][s] = v_dot_nibbles(parts[p][s], low[s], v_fill_ints(quads[0]))
                    parts[p][s] = v_dot_nibbles(parts[p][s], high[s], v_fill_ints(quads[1]))
            octet += 1
        for p in range(n_probes):
            for s in range(n_strips):
                sums[p][s] = sums[p][s] + v_widen_sums(parts[p][s])
    prefetch(ahead + n_octets * OCTET_BYTES)
    prefetch(ahead + (n_octets + 1) * OCTET_BYTES)


cdef void offer(
    const Cells* cells, const Filter* filter, Query* query, Py_ssize_t block, uint32_t slots,
    const float* estimates, float base,
) noexcept nogil:
    """Push the allowed ones among a block's `slots` into a query's pool."""
    cdef Py_ssize_t slot
    cdef float estimate
    while slots:
        slot = block * BLOCK_SLOTS + lowest_bit(slots)
        estimate = estimates[lowest_bit(slots)] + base
        if filter.words == NULL or is_allowed(filter, cells.rows[slot]):
            topk_push(&query.pool, estimate, slot)
        else:
            reject(&query.rejects, estimate, query.pool.threshold)
        slots &= slots - 1
