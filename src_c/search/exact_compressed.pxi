# Part of knn.pyx: scans of compressed rows, whose levels serve as their codes with no error.
#
# The rows lie one after another, so that each can be read quickly. A few queries are multiplied by
# them as they lie. For more, each group of rows is first put in the layout of byte_tile.pxd.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from common.matrix cimport (
    INT4, INT4_ZERO, INT8_ZERO, PRODUCT, decode_row, float_matrix, prefetch_values, row_start,
    write_product_levels,
)
from common.rows cimport vector_width
from common.simd cimport (
    LANES, prefetch, v_dot_bytes, v_fill, v_fill_ints, v_high_nibbles, v_load,
    v_load_codes, v_load_some, v_low_nibbles, v_mask_ge, v_select, v_store, v_sums,
    v_to_factors, v_to_floats, v_zero, vfloat, vint,
)
from search.byte_tile cimport QUAD_BYTES

cdef enum:
    VECTOR_BYTES = 64  # at most
    MAX_UNTILED_EXAMPLES = 16  # For more, the tile saves more time than its layout takes.
    EACH_BYTE = 0x01010101
    STRIPS_AHEAD = 2  # how far ahead a scan asks for rows

# Up to `GROUP_ROWS` rows of a scan, and the scratch space for them.
ctypedef struct LevelGroup:
    const uint8_t* levels  # of the first row, as INT4 holds them, or otherwise as INT8 does
    Py_ssize_t stride  # from one row's levels to the next
    Py_ssize_t width  # of a row's levels, rounded up to `VECTOR_BYTES`
    uint8_t* copies  # room for the levels of all rows
    uint8_t* codes  # room for the layout of byte_tile.pxd
    uint8_t* weights  # for each example, what `prepare_weights` writes; NULL if the tile is used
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
    cdef bint is_tiled = n_examples > MAX_UNTILED_EXAMPLES or batch.sums != NULL
    group.width = round_to_vectors(index.matrix.row_bytes if index.matrix.kind == INT4 else dim)
    # Decoding a product code writes up to 7 bytes past the end of the row.
    cdef Py_ssize_t copy_bytes = GROUP_ROWS * group.width + VECTOR_BYTES
    cdef Py_ssize_t code_bytes = (index.n_quads + 1) * QUAD_BYTES
    cdef Py_ssize_t weight_bytes = n_examples * bytes_per_weights(&group)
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
            prepare_weights(&index.matrix, &group, i, batch.queries + i)
        if 2 * n_allowed > stop - start:
            scan_adjacent_rows(index, norms, batch, start, stop, &group)
        else:
            scan_scattered_rows(index, norms, batch, start, stop, &group)


cdef inline Py_ssize_t round_to_vectors(Py_ssize_t n_bytes) noexcept nogil:
    return (n_bytes + VECTOR_BYTES - 1) // VECTOR_BYTES * VECTOR_BYTES


cdef inline Py_ssize_t bytes_per_weights(const LevelGroup* group) noexcept nogil:
    return VECTOR_BYTES + 2 * group.width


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
    cdef uint8_t* first_sums = group.weights + example * bytes_per_weights(group)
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
    query.products = group.products[example]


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
        if matrix.kind != PRODUCT and start + GROUP_ROWS <= n_readable:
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
    if matrix.kind == PRODUCT:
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
            if slots.matrix.kind == INT4:
                multiply_levels(group, example, slots.matrix.row_bytes, True)
            else:
                multiply_levels(group, example, slots.matrix.dim, False)
        single.queries = batch.queries + i * n_examples
        scan_codes(slots, &single, 0, size)


cdef inline void multiply_levels(
    LevelGroup* group, Py_ssize_t example, Py_ssize_t n_bytes, bint has_nibbles
) noexcept nogil:
    """Set `products[example]`. What is loaded past the end of a row meets weights of zero."""
    cdef const uint8_t* first_sums = group.weights + example * bytes_per_weights(group)
    cdef const uint8_t* weights = first_sums + VECTOR_BYTES
    cdef const uint8_t* levels
    cdef Py_ssize_t first, offset, stride = group.stride
    cdef vint[LANES] sums
    cdef vfloat[LANES] floats
    cdef vint low, high, codes
    cdef int i
    for first from 0 <= first < GROUP_ROWS by LANES:
        for i in range(LANES):
            sums[i] = v_load_codes(first_sums)
        for offset from 0 <= offset < n_bytes by 4 * LANES:
            low = v_load_codes(weights + offset)
            high = v_load_codes(weights + group.width + offset)
            levels = group.levels + first * stride + offset
            for i in range(LANES):
                codes = v_load_codes(levels)
                prefetch(levels + STRIPS_AHEAD * 16 * stride)
                levels += stride
                if has_nibbles:
                    sums[i] = v_dot_bytes(sums[i], v_low_nibbles(codes), low)
                    sums[i] = v_dot_bytes(sums[i], v_high_nibbles(codes), high)
                else:
                    sums[i] = v_dot_bytes(sums[i], v_to_factors(codes), low)
        for i in range(LANES):
            floats[i] = v_to_floats(sums[i])
        v_store(group.products[example] + first, v_sums(floats, LANES))


cdef void tile_levels(const Matrix* matrix, LevelGroup* group, Py_ssize_t n_quads) noexcept nogil:
    """Write the group's levels to its `codes`."""
    cdef Py_ssize_t word, i, stride = group.stride, step = 2 if matrix.kind == INT4 else 1
    cdef const uint8_t* levels = group.levels
    cdef uint8_t* codes = group.codes
    cdef vint nibbles, low, high, shift = v_fill_ints((INT8_ZERO - INT4_ZERO) * EACH_BYTE)
    for word in range((n_quads + step - 1) // step):
        for i in range(GROUP_ROWS):
            memcpy(codes + 4 * i, levels + i * stride + 4 * word, 4)
        codes += step * QUAD_BYTES
    if matrix.kind != INT4:
        return
    for word from 0 <= word < n_quads by 2:
        codes = group.codes + word * QUAD_BYTES
        for i from 0 <= i < QUAD_BYTES by 4 * LANES:
            nibbles = v_load_codes(codes + i)
            low = v_low_nibbles(nibbles) + shift
            high = v_high_nibbles(nibbles) + shift
            memcpy(codes + i, &low, sizeof(vint))
            memcpy(codes + QUAD_BYTES + i, &high, sizeof(vint))
