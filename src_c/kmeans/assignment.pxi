# Part of dense.pyx: the assignment step, with the bounds of Yinyang k-means (Ding et al. 2015).
#
# Each point keeps an upper bound on the distance to its centroid, and for each group of slots a
# lower bound on the distance to the other centroids in it. A group is scored only if the centroids
# have since moved far enough to make the two bounds cross. The bounds are stored net of all the
# drift so far, so a point that is skipped costs no write.
#
# The points that must be scored go through each stage together, mostly with a lane for each, since
# for few columns one mispredicted branch would cost more than a point's products. Lists are
# made from bit masks, because a store whose address hangs on a comparison stalls the later loads.

cpdef enum:
    MAX_GROUPS = 32

cdef enum:
    BLOCK_BYTES = 1 << 17  # of the codes of a block
    MAX_BLOCK_SCORES = 1 << 17
    MASK_BITS = 32
    SCATTER_WIDTH = 8
    SURPRISE = 3  # An error is a surprise if it is this many times what was allowed for.

ctypedef struct Move:
    int32_t point
    int32_t source  # -1 for a point that had no cluster
    int32_t target

# The centroids, and what is known of each point. A label is a centroid's row, and not its slot.
ctypedef struct Assignment:
    Slots slots
    Py_ssize_t k
    Py_ssize_t group_slots
    Py_ssize_t n_groups
    const double* centroids  # padded points, by label
    int32_t* slot_labels
    int32_t* label_slots
    int32_t* label_groups
    int32_t* labels
    float* upper  # less the drift of the point's centroid; infinite if nothing is known
    float* lower  # (points, groups), plus the drift of the group
    float* drifts  # by label
    float* group_drifts
    ErrorLimits limits

# One thread's room for a point in float64, and what its share of an assignment has found.
ctypedef struct Workspace:
    double* point
    Move* moves
    Py_ssize_t n_moves
    Py_ssize_t n_surprises

# One thread's block of points whose bounds have crossed. Each array has an item for each of them.
ctypedef struct Visits:
    Block block
    int32_t* rows
    uint32_t* crossed  # a bit for each group that must be scored
    float* best_groups
    float* best_scores
    float* second_scores  # the top score of the second best group
    float* other_scores  # the top score of the best group, apart from its candidates
    float* uppers
    float* cutoffs  # A centroid that scores this much is a candidate: it could be the nearest.
    int32_t* labels
    int32_t* doubtful  # a list of the points that have several candidates
    float* bounds
    int32_t* chosen  # (groups, capacity): the points for which each group is scored
    float* top_scores  # (groups, capacity)
    float* scores  # (groups, capacity, group_slots)
    Py_ssize_t[MAX_GROUPS] n_chosen


cdef Visits make_visits(list owner, const Assignment* a, Py_ssize_t width) except *:
    cdef Visits visits
    cdef Py_ssize_t n_slots = a.n_groups * a.group_slots
    cdef Py_ssize_t size = min(96 * min(a.n_groups, 2), BLOCK_BYTES // width)
    size = min(size, max(48, MAX_BLOCK_SCORES // n_slots))
    visits.block = make_block(owner, max(size, LANES + MAX_TILE_QUERIES))
    size = visits.block.capacity
    visits.rows = <int32_t*>allocate(owner, 4 * size * (11 + 2 * a.n_groups + n_slots))
    visits.crossed = <uint32_t*>visits.rows + size
    visits.best_groups = <float*>visits.rows + 2 * size
    visits.best_scores = <float*>visits.rows + 3 * size
    visits.uppers = <float*>visits.rows + 4 * size
    visits.cutoffs = <float*>visits.rows + 5 * size
    visits.labels = visits.rows + 6 * size
    visits.doubtful = visits.rows + 7 * size
    visits.bounds = <float*>visits.rows + 8 * size
    visits.second_scores = <float*>visits.rows + 9 * size
    visits.other_scores = <float*>visits.rows + 10 * size
    visits.chosen = visits.rows + 11 * size
    visits.top_scores = <float*>visits.chosen + a.n_groups * size
    visits.scores = visits.top_scores + a.n_groups * size
    return visits


cdef inline uint32_t crossed_groups(const Assignment* a, Py_ssize_t row) noexcept nogil:
    """Return a bit for each group that could now hold a nearer centroid than the point's own."""
    cdef float upper = a.upper[row] + a.drifts[max(a.labels[row], 0)] * (1 + ROUNDING)
    cdef uint32_t groups = 0
    cdef vfloat limit
    cdef int first = 0
    while first < a.n_groups:
        limit = (v_fill(upper) + v_load(a.group_drifts + first)) * v_fill(1 + ROUNDING)
        groups |= v_mask_ge(limit, v_load(a.lower + row * a.n_groups + first)) << first
        first += LANES
    return groups & (1ull << a.n_groups) - 1


cdef inline Py_ssize_t list_visits(
    Points points, const Assignment* a, Visits* visits, Py_ssize_t row, Py_ssize_t stop
) noexcept nogil:
    """Fill the block with points from `row` on, and return the first that has not been seen."""
    cdef Py_ssize_t i, n_rows, size = 0
    cdef uint32_t[MASK_BITS] crossed
    cdef uint32_t bits
    while row < stop and size < visits.block.capacity - MAX_TILE_QUERIES:
        n_rows = min(stop - row, visits.block.capacity - size, MASK_BITS)
        bits = 0
        for i in range(n_rows):
            crossed[i] = crossed_groups(a, row + i)
            bits |= <uint32_t>(crossed[i] != 0) << i
        while bits:
            visits.rows[size] = row + lowest_bit(bits)
            visits.crossed[size] = crossed[lowest_bit(bits)]
            size += 1
            bits &= bits - 1
        row += n_rows
    visits.block.size = size
    for i in range(size):
        put_point(&visits.block, i, points, visits.rows[i])
        prefetch_bytes(visits.block.codes[i], points.width)
        visits.crossed[i] |= 1u << a.label_groups[max(a.labels[visits.rows[i]], 0)]
    return row


cdef inline Py_ssize_t list_set(
    const uint32_t* words, Py_ssize_t n_words, int bit, int32_t* places
) noexcept nogil:
    """List the words that have a bit set, and return their number. Reads past the last word."""
    cdef Py_ssize_t first = 0, count = 0
    cdef uint32_t bits
    cdef int i
    while first < n_words:
        bits = 0
        for i in range(MASK_BITS):
            bits |= (words[first + i] >> bit & 1) << i
        bits &= (1ull << min(n_words - first, MASK_BITS)) - 1
        while bits:
            places[count] = first + lowest_bit(bits)
            count += 1
            bits &= bits - 1
        first += MASK_BITS
    return count


cdef inline void score_visits(const Assignment* a, Visits* visits) noexcept nogil:
    cdef Py_ssize_t i, group, n_chosen, capacity = visits.block.capacity
    cdef int32_t* chosen
    for i in range(a.n_groups * capacity // LANES):
        v_store(visits.top_scores + i * LANES, v_fill(-FLT_MAX))
    for group in range(a.n_groups):
        chosen = visits.chosen + group * capacity
        n_chosen = list_set(visits.crossed, visits.block.size, group, chosen)
        visits.n_chosen[group] = n_chosen
        score_group(
            &visits.block, chosen, n_chosen, &a.slots, group, a.group_slots,
            visits.scores + group * capacity * a.group_slots, visits.top_scores + group * capacity,
        )


cdef inline void find_cutoffs(const Assignment* a, Visits* visits, Py_ssize_t i) noexcept nogil:
    """Find the best groups, the upper bounds and the cutoffs of LANES points from `i` on."""
    cdef vfloat top, best = v_fill(-FLT_MAX), second = best, best_group = v_zero()
    cdef Py_ssize_t group
    for group in range(a.n_groups):
        top = v_load(visits.top_scores + group * visits.block.capacity + i)
        best_group = v_select(v_mask_ge(best, top), best_group, v_fill(group))
        second = v_at_least(second, v_at_most(best, top))
        best = v_at_least(best, top)
    cdef vfloat squares = v_load(visits.block.squares + i), errors = v_load(visits.block.errors + i)
    cdef vfloat uppers = upper_bounds(squares, errors, a.limits, best)
    v_store(visits.best_groups + i, best_group)
    v_store(visits.best_scores + i, best)
    v_store(visits.second_scores + i, second)
    v_store(visits.uppers + i, uppers)
    v_store(visits.cutoffs + i, lowest_scores(squares, errors, a.limits, uppers))


cdef inline Py_ssize_t split_scores(
    const float* scores, Py_ssize_t n_slots, float cutoff, float* highest_other
) noexcept nogil:
    """Return the place of the one score that reaches `cutoff`, or -1 if there are several.

    Write the highest score that is below it.
    """
    cdef vfloat x, highest = v_fill(-FLT_MAX)
    cdef Py_ssize_t v, count = 0, place = 0
    cdef uint32_t lanes, all_lanes = 0
    for v in range(n_slots // LANES):
        x = v_load(scores + v * LANES)
        lanes = v_mask_ge(x, v_fill(cutoff))
        count += count_bits(lanes)
        place += count_bits(lanes) * v * LANES
        all_lanes |= lanes
        highest = v_select(lanes, highest, v_at_least(highest, x))
    highest_other[0] = v_max(highest)
    return place + lowest_bit(all_lanes | 1u << LANES) | -<Py_ssize_t>(count != 1)


cdef inline void label_visits(
    const Assignment* a, Visits* visits, Py_ssize_t n_slots
) noexcept nogil:
    """Label the points that have one candidate, and give the others -1."""
    cdef Py_ssize_t i, group, place
    cdef int32_t is_doubtful
    for i in range(visits.block.size):
        group = <Py_ssize_t>visits.best_groups[i]
        place = split_scores(
            visits.scores + (group * visits.block.capacity + i) * n_slots, n_slots,
            visits.cutoffs[i], visits.other_scores + i,
        )
        is_doubtful = (place < 0) | (visits.second_scores[i] >= visits.cutoffs[i])
        visits.labels[i] = a.slot_labels[group * n_slots + max(place, 0)] | -is_doubtful


cdef inline void store_lower_bounds(
    const Assignment* a, Visits* visits, Py_ssize_t group
) noexcept nogil:
    """Bound the distances to a group's centroids, apart from the candidates of a best group."""
    cdef const float* tops = visits.top_scores + group * visits.block.capacity
    cdef const int32_t* chosen = visits.chosen + group * visits.block.capacity
    cdef Py_ssize_t i, j, v, first = 0, n_chosen = visits.n_chosen[group]
    cdef vfloat scores, bounds
    cdef uint32_t is_other
    for v in range(vector_width(visits.block.size) // LANES):
        i = v * LANES
        is_other = v_mask_ge(v_abs(v_load(visits.best_groups + i) - v_fill(group)), v_fill(1))
        scores = v_select(is_other, v_load(tops + i), v_load(visits.other_scores + i))
        bounds = lower_bounds(
            v_load(visits.block.squares + i), v_load(visits.block.errors + i), a.limits, scores
        )
        v_store(visits.bounds + i, bounds + v_fill(a.group_drifts[group]))
    cdef float* targets[SCATTER_WIDTH]
    cdef float[SCATTER_WIDTH] values
    while first < n_chosen:
        for j in range(SCATTER_WIDTH):
            i = chosen[min(first + j, n_chosen - 1)]
            targets[j] = a.lower + visits.rows[i] * a.n_groups + group
            values[j] = visits.bounds[i]
        for j in range(SCATTER_WIDTH):
            targets[j][0] = values[j]
        first += SCATTER_WIDTH


cdef inline bint is_surprise(float distance, float square, float score, float upper) noexcept nogil:
    """Return whether a true distance lies far from the one that a point's best score implied."""
    cdef float estimate = sqrtf(max(square - 2 * score, <float>0))
    return fabs(distance - estimate) > SURPRISE * (upper - estimate)


cdef inline void set_label(
    const Assignment* a, Py_ssize_t row, int32_t label, Workspace* work
) noexcept nogil:
    if label != a.labels[row]:
        work.moves[work.n_moves] = Move(row, a.labels[row], label)
        work.n_moves += 1
        a.labels[row] = label


cdef inline void compare_candidates(
    Points points, const Assignment* a, Visits* visits, Py_ssize_t i, Workspace* work
) noexcept nogil:
    """Find a point's nearest candidate in float64, and bound the others by their distances."""
    cdef float* lower = a.lower + visits.rows[i] * a.n_groups
    cdef double square, best_square = INFINITY
    cdef Py_ssize_t v, group, pair, label, best = -1
    cdef uint32_t lanes, groups = 0
    cdef vfloat cutoff = v_fill(visits.cutoffs[i])
    cdef double* point = work.point
    points.read(visits.rows[i], point)
    for group in range(a.n_groups):
        pair = group * visits.block.capacity + i
        groups |= <uint32_t>(visits.top_scores[pair] >= visits.cutoffs[i]) << group
    while groups:
        group = lowest_bit(groups)
        groups &= groups - 1
        pair = group * visits.block.capacity + i
        for v in range(a.group_slots // LANES):
            lanes = v_mask_ge(v_load(visits.scores + pair * a.group_slots + v * LANES), cutoff)
            while lanes:
                label = a.slot_labels[group * a.group_slots + v * LANES + lowest_bit(lanes)]
                lanes &= lanes - 1
                square = squared_distance(point, a.centroids + label * points.width, points.width)
                if square < best_square or square == best_square and label < best:
                    label, best = best, label
                    square, best_square = best_square, square
                if label >= 0:
                    lower[a.label_groups[label]] = min(
                        lower[a.label_groups[label]],
                        <float>(sqrt(square) + a.group_drifts[a.label_groups[label]]),
                    )
    cdef float distance = sqrt(best_square)
    work.n_surprises += is_surprise(
        distance, visits.block.squares[i], visits.best_scores[i], visits.uppers[i]
    )
    visits.labels[i] = best
    visits.uppers[i] = distance + UNDERFLOW


cdef void visit_points(
    Points points, Assignment a, Visits visits, Py_ssize_t start, Py_ssize_t stop, Workspace* work
) noexcept nogil:
    """Give some points their nearest centroids, and list those that move in their order."""
    cdef Py_ssize_t i, n_doubtful
    while start < stop:
        start = list_visits(points, &a, &visits, start, stop)
        score_visits(&a, &visits)
        for i in range(vector_width(visits.block.size) // LANES):
            find_cutoffs(&a, &visits, i * LANES)
        if a.group_slots == WIDE_GROUP:  # A constant size unrolls the loop over the scores.
            label_visits(&a, &visits, WIDE_GROUP)
        else:
            label_visits(&a, &visits, a.group_slots)
        n_doubtful = list_set(<uint32_t*>visits.labels, visits.block.size, 31, visits.doubtful)
        for i in range(n_doubtful):
            points.prefetch_row(visits.rows[visits.doubtful[i]])
        for i in range(a.n_groups):
            store_lower_bounds(&a, &visits, i)
        for i in range(n_doubtful):
            compare_candidates(points, &a, &visits, visits.doubtful[i], work)
        for i in range(visits.block.size):
            a.upper[visits.rows[i]] = visits.uppers[i] - a.drifts[visits.labels[i]]
            set_label(&a, visits.rows[i], visits.labels[i], work)
