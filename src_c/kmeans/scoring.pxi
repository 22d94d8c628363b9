# Part of dense.pyx: the scores of rounded centroids for a block of points, and what they prove.
#
# The score of a centroid c for a point x is x . c - |c|^2 / 2, so that the squared distance is
# |x|^2 - 2 score. Centroids lie in slots, and a group of adjacent slots is scored together.

cpdef enum:
    NARROW_GROUP = 16  # slots
    WIDE_GROUP = 32  # Every other group is a multiple of this.

# Rounded centroids, in the layout of byte_tile.pxd.
ctypedef struct Slots:
    uint8_t* codes
    Py_ssize_t n_quads
    float* steps
    float* offsets  # -|c|^2 / 2, and -FLT_MAX in an unused slot
    float* errors

# Bounds on the rounding errors of all the centroids. Either alone is loose for some data: the first
# beside an outlier, and the second for centroids that are much shorter than the points.
ctypedef struct ErrorLimits:
    float absolute
    float relative  # to the norm
    float share  # of the worst change in a distance that is allowed for; 1 makes bounds certain

# Points that are scored together, with a column for each field of their `Rounded`.
ctypedef struct Block:
    Py_ssize_t size
    Py_ssize_t capacity  # a multiple of LANES
    const uint8_t** codes
    float* steps
    float* squares
    float* errors
    int32_t* zero_point_corrections
    int32_t* everyone  # 0, 1, 2 and so on


cdef Slots make_slots(list owner, Py_ssize_t n_slots, Py_ssize_t dim) except *:
    cdef Py_ssize_t slot, n_quads = (dim + 3) // 4
    n_slots = (n_slots + GROUP_ROWS - 1) // GROUP_ROWS * GROUP_ROWS
    cdef float* floats = <float*>allocate(owner, n_slots * 4 * (3 + n_quads))
    for slot in range(n_slots):
        floats[n_slots + slot] = -FLT_MAX
    return Slots(
        <uint8_t*>(floats + 3 * n_slots), n_quads, floats, floats + n_slots, floats + 2 * n_slots
    )


cdef void fill_slot(
    Slots* slots, Py_ssize_t slot, const uint8_t* codes, Rounded rounded
) noexcept nogil:
    place_codes(slots.codes, slots.n_quads, slot, codes)
    slots.steps[slot] = rounded.step
    slots.offsets[slot] = -rounded.square / 2
    slots.errors[slot] = rounded.error


cdef void place_centroid(
    Slots* slots, Py_ssize_t slot, const double* point, Py_ssize_t dim, Scratch scratch
) noexcept nogil:
    cdef Rounded rounded = round_point(point, dim, MAX_ROW_LEVEL, scratch.floats, scratch.codes)
    fill_slot(slots, slot, scratch.codes, rounded)


cdef ErrorLimits error_limits(const Slots* slots, Py_ssize_t n_slots, float share) noexcept nogil:
    cdef ErrorLimits limits = ErrorLimits(0, ROUNDING, share)
    cdef Py_ssize_t slot
    cdef float norm
    for slot in range(n_slots):
        limits.absolute = max(limits.absolute, slots.errors[slot])
        norm = sqrtf(-2 * slots.offsets[slot])
        if norm > UNDERFLOW:  # The points' own errors allow for any shorter centroid.
            limits.relative = max(limits.relative, (slots.errors[slot] - UNDERFLOW) / norm)
    return limits


cdef Block make_block(list owner, Py_ssize_t capacity) except *:
    cdef Block block
    cdef Py_ssize_t i
    block.size = 0
    block.capacity = capacity = vector_width(capacity)
    block.codes = <const uint8_t**>allocate(owner, capacity * (sizeof(void*) + 5 * 4))
    block.steps = <float*>(block.codes + capacity)
    block.squares = block.steps + capacity
    block.errors = block.squares + capacity
    block.zero_point_corrections = <int32_t*>(block.errors + capacity)
    block.everyone = block.zero_point_corrections + capacity
    for i in range(capacity):
        block.everyone[i] = i
    return block


cdef inline void put_point(
    Block* block, Py_ssize_t i, Points points, Py_ssize_t row
) noexcept nogil:
    block.codes[i] = points.codes + row * points.width
    block.steps[i] = points.steps[row]
    block.squares[i] = points.squares[row]
    block.errors[i] = points.errors[row]
    block.zero_point_corrections[i] = points.corrections[row]


# Each of the next five functions serves LANES points, given their `squares` and `errors`.

cdef inline vfloat distance_errors(
    vfloat squares, vfloat errors, ErrorLimits limits, vfloat distances
) noexcept nogil:
    """Return how much rounding may change these distances to any centroid."""
    cdef vfloat relative = v_fill(limits.relative) * (v_sqrt(squares) + distances)
    return (errors + v_at_most(relative, v_fill(limits.absolute))) * v_fill(limits.share)


cdef inline vfloat upper_bounds(
    vfloat squares, vfloat errors, ErrorLimits limits, vfloat scores
) noexcept nogil:
    """Return the largest true distances to centroids that have these scores."""
    cdef vfloat distances = squares * v_fill(1 + ROUNDING) - scores - scores
    distances = v_sqrt(v_at_least(distances, v_zero())) * v_fill(1 + ROUNDING)
    return distances + distance_errors(squares, errors, limits, distances)


cdef inline vfloat lower_bounds(
    vfloat squares, vfloat errors, ErrorLimits limits, vfloat scores
) noexcept nogil:
    """Return the smallest true distances to centroids that have at most these scores."""
    cdef vfloat distances = squares * v_fill(1 - ROUNDING) - scores - scores
    distances = v_sqrt(v_at_least(distances, v_zero())) * v_fill(1 - ROUNDING)
    return distances - distance_errors(squares, errors, limits, distances)


cdef inline vfloat lowest_scores(
    vfloat squares, vfloat errors, ErrorLimits limits, vfloat distances
) noexcept nogil:
    """Return the lowest scores of centroids whose true distances are at most these."""
    return score_at(squares, distances + distance_errors(squares, errors, limits, distances))


cdef inline vfloat score_at(vfloat squares, vfloat distances) noexcept nogil:
    """Return the lowest scores that rounded centroids at these distances can get in float32."""
    distances *= v_fill(1 + ROUNDING)
    return (squares * v_fill(1 - ROUNDING) - distances * distances) * v_fill(0.5)


cdef inline void score_tiles(
    const Block* block, const int32_t* chosen, Py_ssize_t n_chosen, const Slots* slots,
    Py_ssize_t first_slot, Py_ssize_t n_slots, int n_strips, float* scores, float* top_scores,
) noexcept nogil:
    """Do `score_group` in tiles of a constant `n_strips`."""
    cdef StripSums[MAX_TILE_QUERIES] sums
    cdef const uint8_t* weights[MAX_TILE_QUERIES]
    cdef Py_ssize_t[MAX_TILE_QUERIES] numbers
    cdef vfloat[MAX_TILE_QUERIES] highest
    cdef vfloat score
    cdef Py_ssize_t part, slot, start = 0
    cdef int q, s
    while start < n_chosen:
        for q in range(tile_queries()):
            numbers[q] = chosen[min(start + q, n_chosen - 1)]  # A short tile repeats its last.
            weights[q] = block.codes[numbers[q]]
            highest[q] = v_fill(-FLT_MAX)
        for part in range(n_slots // (n_strips * LANES)):
            slot = first_slot + part * n_strips * LANES
            for q in range(tile_queries()):
                for s in range(n_strips):
                    sums[q][s] = v_fill_ints(block.zero_point_corrections[numbers[q]])
            dot_tile(
                strip_codes(slots.codes, slots.n_quads, slot), slots.n_quads, n_strips, weights,
                tile_queries(), sums,
            )
            for q in range(tile_queries()):
                for s in range(n_strips):
                    score = v_to_floats(sums[q][s]) * v_load(slots.steps + slot + s * LANES)
                    score *= v_fill(block.steps[numbers[q]])
                    score += v_load(slots.offsets + slot + s * LANES)
                    v_store(scores + numbers[q] * n_slots + slot - first_slot + s * LANES, score)
                    highest[q] = v_at_least(highest[q], score)
        for q in range(tile_queries()):
            top_scores[numbers[q]] = v_max(highest[q])
        start += tile_queries()


cdef void score_any_group(
    const Block* block, const int32_t* chosen, Py_ssize_t n_chosen, const Slots* slots,
    Py_ssize_t group, Py_ssize_t n_slots, float* scores, float* top_scores,
) noexcept nogil:
    """Score a group of `n_slots` for the `chosen` points of a block.

    Each point of the block has a row of `scores`, and the highest of that row in `top_scores`.
    """
    cdef Block own_block = block[0]  # The compiler knows that no score overwrites a copy.
    cdef Slots own_slots = slots[0]
    if n_slots == NARROW_GROUP:
        score_tiles(
            &own_block, chosen, n_chosen, &own_slots, group * NARROW_GROUP, NARROW_GROUP,
            min(tile_strips(), NARROW_GROUP // LANES), scores, top_scores,
        )
    elif n_slots == WIDE_GROUP:
        score_tiles(
            &own_block, chosen, n_chosen, &own_slots, group * WIDE_GROUP, WIDE_GROUP,
            min(tile_strips(), WIDE_GROUP // LANES), scores, top_scores,
        )
    else:
        score_tiles(
            &own_block, chosen, n_chosen, &own_slots, group * n_slots, n_slots,
            min(tile_strips(), WIDE_GROUP // LANES), scores, top_scores,
        )


# Calls go through a pointer. Inlined into a long function, the tile would run out of registers.
cdef void (*score_group)(
    const Block*, const int32_t*, Py_ssize_t, const Slots*, Py_ssize_t, Py_ssize_t, float*, float*
) noexcept nogil
score_group = score_any_group
