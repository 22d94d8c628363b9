# Part of knn.pyx: scans of compressed rows, whose levels serve as their codes with no error.
#
# The rows lie one after another, so that each can be read quickly. A few queries are multiplied by
# them as they lie, or for product codes through a table. For more, each group of rows is first put
# in the layout of byte_tile.pxd.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from common.matrix cimport (
    INT4, INT4_ZERO, INT8_ZERO, MAX_PART_WIDTH, PART_CENTROIDS, PRODUCT, decode_row, float_matrix,
    part_start, prefetch_values, row_start, write_product_levels,
)
from common.rows cimport vector_width
from common.simd cimport (
    LANES, prefetch, v_dot_bytes, v_fill, v_fill_ints, v_high_nibbles, v_load,
    v_load_codes, v_load_some, v_low_nibbles, v_mask_ge, v_select, v_store, v_sums,
    v_to_factors, v_to_floats, v_zero, vfloat, vint,
)
from search.byte_tile cimport PREFETCH_BYTES, QUAD_BYTES, zero_point_correction

cdef enum:
    VECTOR_BYTES = 64  # at most
    MAX_UNTILED_EXAMPLES = 4  # For more, the tile saves more time than its layout takes.
    MAX_TABLE_EXAMPLES = 2  # the same for product codes
    EACH_BYTE = 0x01010101
    ROWS_TOGETHER = 4  # that share each load of a query's codes

# Up to `GROUP_ROWS` rows of a scan, and the scratch space for them.
ctypedef struct LevelGroup:
    const uint8_t* levels  # of the first row, as stored; but for the tile, PRODUCT as INT8
    Py_ssize_t stride  # from one row's levels to the next
    Py_ssize_t width  # of a row's levels, rounded up to `VECTOR_BYTES`
    uint8_t* copies  # room for the levels of all rows
    uint8_t* codes  # room for the layout of byte_tile.pxd, or NULL if the tile is not used
    uint8_t* weights  # for each example, what `prepare_weights` or `prepare_table` writes
    Py_ssize_t weight_bytes  # for one example
    bint decodes_parts
    float* values  # room for a decoded row, and then for its codes
    float[GROUP_ROWS] norms
    float[GROUP_ROWS] scales
    float[GROUP_ROWS] errors
    float[GROUP_ROWS] axis_weights
    int32_t[GROUP_ROWS] rows
    float[MAX_UNTILED_EXAMPLES][GROUP_ROWS] products


cdef scan_compressed(
    const CodedMatrix* index, float* norms, const Batch* batch, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t n_allowed,
):
    """Search the `n_allowed` rows from `start` to `stop`. `norms` is as in `cached_norm`."""
    cdef LevelGroup group
    cdef Py_ssize_t i, dim = index.matrix.dim, n_examples = batch.size * batch.scoring.n_examples
    cdef bint is_product = index.matrix.kind == PRODUCT
    cdef bint is_tiled = n_examples > (MAX_TABLE_EXAMPLES if is_product else MAX_UNTILED_EXAMPLES)
    is_tiled |= batch.sums != NULL
    group.decodes_parts = is_product and is_tiled
    group.width = round_to_vectors(index.matrix.row_bytes if index.matrix.kind == INT4 else dim)
    group.weight_bytes = VECTOR_BYTES + 2 * group.width
    if is_product:
        group.weight_bytes = index.matrix.row_bytes * PART_CENTROIDS * sizeof(int32_t)
    # Decoding a product code writes up to 7 bytes past the end of the row.
    cdef Py_ssize_t copy_bytes = GROUP_ROWS * group.width + VECTOR_BYTES
    cdef Py_ssize_t code_bytes = (index.n_quads + 1) * QUAD_BYTES
    cdef Py_ssize_t weight_bytes = n_examples * group.weight_bytes
    cdef uint8_t[::1] memory = np.zeros(
        VECTOR_BYTES + copy_bytes + (code_bytes if is_tiled else weight_bytes)
        + 5 * vector_width(dim),
        np.uint8,
    )
    group.copies = &memory[-<size_t>&memory[0] % VECTOR_BYTES]
    group.codes = group.copies + copy_bytes if is_tiled else NULL
    group.weights = NULL if is_tiled else group.copies + copy_bytes
    group.values = <float*>(group.copies + copy_bytes + (code_bytes if is_tiled else weight_bytes))
    with nogil:
        if index.matrix.axis:
            set_axis_products(&index.matrix, batch.queries, n_examples)
            if batch.sums:
                set_axis_products(&index.matrix, batch.sums.terms, batch.sums.n_terms)
        for i in range(0 if is_tiled else n_examples):
            batch.queries[i].products = group.products[i]
            if is_product:
                prepare_table(&index.matrix, &group, i, batch.queries + i)
            else:
                prepare_weights(&index.matrix, &group, i, batch.queries + i)
        if 2 * n_allowed > stop - start:
            scan_adjacent_rows(index, norms, batch, start, stop, &group)
        else:
            scan_scattered_rows(index, norms, batch, start, stop, &group)


cdef inline Py_ssize_t round_to_vectors(Py_ssize_t n_bytes) noexcept nogil:
    return (n_bytes + VECTOR_BYTES - 1) // VECTOR_BYTES * VECTOR_BYTES


cdef void set_axis_products(const Matrix* matrix, Query* queries, Py_ssize_t n) noexcept nogil:
    """Set each query's `axis_product`."""
    cdef Py_ssize_t i, column
    cdef double product
    for i in range(n):
        product = 0
        for column in range(matrix.dim):
            product += <double>matrix.axis[column] * <signed char>queries[i].codes[column]
        queries[i].axis_product = product * queries[i].quantization.scale


cdef void prepare_weights(
    const Matrix* matrix, LevelGroup* group, Py_ssize_t example, Query* query
) noexcept nogil:
    """Write the sums that take the zero point out of a query's products, and then its codes.

    For INT4, the codes that meet the low nibbles come first, and the others `width` bytes later.
    """
    cdef uint8_t* first_sums = group.weights + example * group.weight_bytes
    cdef uint8_t* weights = first_sums + VECTOR_BYTES
    cdef Py_ssize_t i
    cdef vint total = v_fill_ints(0), zeros = v_to_factors(v_fill_ints(<int32_t>0x80808080U))
    if matrix.kind == INT4:
        zeros = v_fill_ints(INT4_ZERO * EACH_BYTE)
        for i in range((matrix.dim + 3) // 4):
            memcpy(weights + i % 2 * group.width + i // 2 * 4, query.codes + 4 * i, 4)
    else:
        memcpy(weights, query.codes, matrix.dim)
    for i from 0 <= i < 2 * group.width by 4 * LANES:
        total = v_dot_bytes(total, zeros, v_load_codes(weights + i))
    total = -total
    memcpy(first_sums, &total, sizeof(vint))


cdef void prepare_table(
    const Matrix* matrix, LevelGroup* group, Py_ssize_t example, Query* query
) noexcept nogil:
    """Write the product of a query's codes with the levels of each centroid of each part."""
    cdef int32_t* table = <int32_t*>(group.weights + example * group.weight_bytes)
    cdef const uint8_t* centroids = <const uint8_t*>matrix.centroids
    cdef uint64_t[LANES] weights
    cdef int32_t[2 * PART_CENTROIDS] halves  # A centroid fills two lanes.
    cdef int32_t correction
    cdef Py_ssize_t part, i, start
    cdef vint sums
    for part in range(matrix.row_bytes):
        start = part_start(matrix, part)
        weights[0] = 0
        memcpy(weights, query.codes + start, part_start(matrix, part + 1) - start)
        correction = zero_point_correction(<const uint8_t*>weights, MAX_PART_WIDTH)
        for i in range(1, LANES):
            weights[i] = weights[0]
        for i from 0 <= i < 2 * PART_CENTROIDS by LANES:
            sums = v_dot_bytes(
                v_fill_ints(0), v_to_factors(v_load_codes(centroids + 4 * i)),
                v_load_codes(<const uint8_t*>weights),
            )
            memcpy(halves + i, &sums, sizeof(vint))
        for i in range(PART_CENTROIDS):
            table[i] = halves[2 * i] + halves[2 * i + 1] + correction
        table += PART_CENTROIDS
        centroids += MAX_PART_WIDTH * PART_CENTROIDS


cdef inline float cached_norm(
    const Matrix* matrix, float* norms, Py_ssize_t row, float* scratch
) noexcept nogil:
    """Return the norm of a compressed row, which is computed if `norms` still holds zero for it.

    A file thus needs no norms, and opening it reads no row. Threads may race, since all write the
    same value. `scratch` has five bytes for each padded column.
    """
    cdef Matrix decoded
    if norms[row] == 0 and (matrix.scales[row] or matrix.axis and matrix.weights[row]):
        decode_row(matrix, row, scratch)
        decoded = float_matrix(scratch, 1, matrix.dim)
        norms[row] = quantize(
            &decoded, 0, MAX_ROW_LEVEL, <uint8_t*>(scratch + vector_width(matrix.dim))
        ).norm
    return norms[row]


cdef void scan_adjacent_rows(
    const CodedMatrix* index, float* norms, const Batch* batch, Py_ssize_t start, Py_ssize_t stop,
    LevelGroup* group,
) noexcept nogil:
    """Bound the scores of all rows, and skip those that are not allowed only when rescoring."""
    cdef const Matrix* matrix = &index.matrix
    cdef CodedMatrix slots = group_view(index, group)
    cdef Py_ssize_t i, row, size
    # A vector that is loaded from one of the last rows would reach past the end of the codes.
    cdef Py_ssize_t n_readable = matrix.n_rows - VECTOR_BYTES // matrix.row_bytes - 1
    cdef vfloat strip_norms, axis_weights = v_zero()
    for start from start <= start < stop by GROUP_ROWS:
        if not allowed_bits(index, start):
            continue
        size = min(stop - start, GROUP_ROWS)
        if not group.decodes_parts and start + GROUP_ROWS <= n_readable:
            group.levels = row_start(matrix, start)
            group.stride = matrix.row_bytes
        else:
            for i in range(size):
                copy_levels(matrix, start + i, group, i)
        for i from 0 <= i < size by LANES:
            strip_norms = v_load_some(norms + start + i, size - i)
            if v_mask_ge(v_zero(), strip_norms):
                for row in range(start + i, start + min(i + LANES, size)):
                    cached_norm(matrix, norms, row, group.values)
                strip_norms = v_load_some(norms + start + i, size - i)
            if matrix.axis:
                axis_weights = v_load_some(matrix.weights + start + i, size - i)
            set_factors(
                group, i, strip_norms, v_load_some(matrix.scales + start + i, size - i),
                axis_weights,
            )
        slots.first_row = index.first_row + start
        slots.matrix.n_rows = matrix.n_rows - start
        slots.matrix.data = <const char*>row_start(matrix, start)
        slots.matrix.scales = matrix.scales + start
        slots.matrix.weights = matrix.weights + start if matrix.axis else NULL
        scan_levels(&slots, batch, group, size)


cdef void scan_scattered_rows(
    const CodedMatrix* index, float* norms, const Batch* batch, Py_ssize_t start, Py_ssize_t stop,
    LevelGroup* group,
) noexcept nogil:
    """Gather the allowed rows into groups, and search these."""
    cdef const Matrix* matrix = &index.matrix
    cdef CodedMatrix slots = group_view(index, group)
    cdef Py_ssize_t i, row, size
    slots.rows = group.rows
    slots.allowed = NULL
    while (size := next_allowed_rows(index, &start, stop, group.rows)):
        for i in range(size):
            prefetch_values(matrix, group.rows[i])
            prefetch(norms + group.rows[i])
        for i in range(size):
            row = group.rows[i]
            copy_levels(matrix, row, group, i)
            group.norms[i] = cached_norm(matrix, norms, row, group.values)
            group.scales[i] = matrix.scales[row]
            group.axis_weights[i] = matrix.weights[row] if matrix.axis else 0
        for i from 0 <= i < size by LANES:
            set_factors(
                group, i, v_load_some(group.norms + i, size - i),
                v_load_some(group.scales + i, size - i),
                v_load_some(group.axis_weights + i, size - i),
            )
        scan_levels(&slots, batch, group, size)


cdef inline CodedMatrix group_view(const CodedMatrix* index, LevelGroup* group) noexcept nogil:
    """Return a copy of `index` that has a slot for each row of a group."""
    cdef CodedMatrix slots = index[0]
    cdef Py_ssize_t i
    for i from 0 <= i < GROUP_ROWS by LANES:  # The slots past a short group's end are read too.
        set_factors(group, i, v_zero(), v_zero(), v_zero())
    slots.codes = group.codes
    slots.norms = group.norms
    slots.scales = group.scales
    slots.errors = group.errors
    slots.axis_weights = group.axis_weights if index.matrix.axis else NULL
    return slots


cdef inline void copy_levels(
    const Matrix* matrix, Py_ssize_t row, LevelGroup* group, Py_ssize_t slot
) noexcept nogil:
    """Put a row's levels among the group's copies. Slots must be filled in rising order."""
    group.levels = group.copies
    group.stride = group.width
    if group.decodes_parts:
        write_product_levels(matrix, row, group.copies + slot * group.width)
    else:
        memcpy(group.copies + slot * group.width, row_start(matrix, row), matrix.row_bytes)


cdef inline void set_factors(
    LevelGroup* group, Py_ssize_t first, vfloat norms, vfloat scales, vfloat axis_weights
) noexcept nogil:
    """Set the `Quantization` and the axis weight of a strip of rows, from their stored factors."""
    # The values of a tiny row are rounded as they are decoded. An error of 1 bounds any cosine.
    cdef uint32_t is_normal = v_mask_ge(norms, v_fill(MIN_NORM))
    cdef uint32_t is_zero = v_mask_ge(v_zero(), norms)
    cdef vfloat inverse = v_select(is_normal, v_fill(1) / norms, v_zero())
    v_store(group.norms + first, norms)
    v_store(group.scales + first, scales * inverse)
    v_store(group.axis_weights + first, axis_weights * inverse)
    v_store(group.errors + first, v_select(is_normal | is_zero, v_zero(), v_fill(1)))


cdef void scan_levels(
    const CodedMatrix* slots, const Batch* batch, LevelGroup* group, Py_ssize_t size
) noexcept nogil:
    """Search the first `size` rows of a group."""
    cdef Py_ssize_t i, example, n_examples = batch.scoring.n_examples
    cdef Batch single = batch[0]
    if group.codes:
        tile_levels(&slots.matrix, group, slots.n_quads)
        scan_codes(slots, batch, 0, size)
        return
    single.size = 1
    for i in range(batch.size):
        for example in range(i * n_examples, (i + 1) * n_examples):
            if slots.matrix.kind == PRODUCT:
                add_up_parts(group, example, slots.matrix.row_bytes)
            elif slots.matrix.kind == INT4:
                multiply_group(group, example, slots.matrix.row_bytes, True)
            else:
                multiply_group(group, example, slots.matrix.dim, False)
        single.queries = batch.queries + i * n_examples
        scan_codes(slots, &single, 0, size)


cdef void add_up_parts(LevelGroup* group, Py_ssize_t example, Py_ssize_t n_parts) noexcept nogil:
    """Set `products[example]` from the example's table."""
    cdef const int32_t* table = <const int32_t*>(group.weights + example * group.weight_bytes)
    cdef const uint8_t* codes = group.levels
    cdef Py_ssize_t first, part, stride = group.stride
    cdef int64_t[ROWS_TOGETHER] sums
    cdef int i
    for first from 0 <= first < GROUP_ROWS by ROWS_TOGETHER:
        for i in range(ROWS_TOGETHER):
            sums[i] = 0
        for part in range(n_parts):
            for i in range(ROWS_TOGETHER):
                sums[i] += table[part * PART_CENTROIDS + codes[i * stride + part]]
        for i in range(ROWS_TOGETHER):
            group.products[example][first + i] = sums[i]
        codes += ROWS_TOGETHER * stride


cdef inline void multiply_group(
    LevelGroup* group, Py_ssize_t example, Py_ssize_t n_bytes, bint has_nibbles
) noexcept nogil:
    """Set `products[example]`. Short rows get loops of a constant length, which are unrolled."""
    if n_bytes <= 4 * LANES:
        multiply_levels(group, example, 1, has_nibbles)
    elif n_bytes <= 8 * LANES:
        multiply_levels(group, example, 2, has_nibbles)
    else:
        multiply_levels(group, example, (n_bytes + 4 * LANES - 1) // (4 * LANES), has_nibbles)


cdef inline void multiply_levels(
    LevelGroup* group, Py_ssize_t example, Py_ssize_t n_vectors, bint has_nibbles
) noexcept nogil:
    """Read `n_vectors` from each row. What is loaded past a row's end meets weights of zero."""
    cdef const uint8_t* weights = group.weights + example * group.weight_bytes + VECTOR_BYTES
    cdef const uint8_t* high_weights = weights + group.width
    cdef const uint8_t* levels = group.levels
    cdef Py_ssize_t first, vector, offset, stride = group.stride
    cdef vint[ROWS_TOGETHER] sums
    cdef vfloat[GROUP_ROWS] row_sums
    cdef vfloat[LANES] strip
    cdef vint codes, first_sums = v_load_codes(weights - VECTOR_BYTES)
    cdef int i
    for first from 0 <= first < GROUP_ROWS by ROWS_TOGETHER:
        for i in range(ROWS_TOGETHER):
            sums[i] = first_sums
        for vector in range(n_vectors):
            offset = vector * 4 * LANES
            for i in range(ROWS_TOGETHER):
                codes = v_load_codes(levels + i * stride + offset)
                if i * LANES % 16 == 0:  # once for each cache line
                    prefetch(levels + ROWS_TOGETHER * offset + i * 4 * LANES + PREFETCH_BYTES)
                if has_nibbles:
                    sums[i] = v_dot_bytes(
                        sums[i], v_high_nibbles(codes), v_load_codes(high_weights + offset)
                    )
                codes = v_low_nibbles(codes) if has_nibbles else v_to_factors(codes)
                sums[i] = v_dot_bytes(sums[i], codes, v_load_codes(weights + offset))
        for i in range(ROWS_TOGETHER):
            row_sums[first + i] = v_to_floats(sums[i])
        levels += ROWS_TOGETHER * stride
    for first from 0 <= first < GROUP_ROWS by LANES:
        for i in range(LANES):
            strip[i] = row_sums[first + i]
        v_store(group.products[example] + first, v_sums(strip, LANES))


cdef void tile_levels(const Matrix* matrix, LevelGroup* group, Py_ssize_t n_quads) noexcept nogil:
    """Write the group's levels to its `codes`."""
    cdef Py_ssize_t word, i, stride = group.stride, step = 2 if matrix.kind == INT4 else 1
    cdef const uint8_t* levels = group.levels
    cdef uint8_t* codes = group.codes
    cdef vint nibbles, low, high
    for word in range((n_quads + step - 1) // step):
        for i from 0 <= i < QUAD_BYTES by 64:  # This asks for the next group, a part at a time.
            prefetch(levels + GROUP_ROWS * stride + word * QUAD_BYTES + i)
        for i in range(GROUP_ROWS):
            memcpy(codes + 4 * i, levels + i * stride + 4 * word, 4)
        codes += step * QUAD_BYTES
    if matrix.kind != INT4:
        return
    for word from 0 <= word < n_quads by 2:
        codes = group.codes + word * QUAD_BYTES
        for i from 0 <= i < QUAD_BYTES by 4 * LANES:
            nibbles = v_load_codes(codes + i)
            low = widen_nibbles(v_low_nibbles(nibbles))
            high = widen_nibbles(v_high_nibbles(nibbles))
            memcpy(codes + i, &low, sizeof(vint))
            memcpy(codes + QUAD_BYTES + i, &high, sizeof(vint))


cdef inline vint widen_nibbles(vint nibbles) noexcept nogil:
    """Return the INT8 code of the INT4 code in each byte.

    The last 64 of their difference is added by bits, since the sum would overflow a signed lane.
    """
    cdef vint sums = nibbles + v_fill_ints((INT8_ZERO - INT4_ZERO - 64) * EACH_BYTE)
    cdef vint bit = v_fill_ints(64 * EACH_BYTE)
    return (sums ^ bit) | (sums & bit) << 1
