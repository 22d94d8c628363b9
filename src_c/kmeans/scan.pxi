# Part of dense.pyx: the assignment step for centroids that all fit one narrow group.
#
# So few products cost less than it would to pick out the points that need them. So the points are
# scanned in order, a lane for each, with their codes in strips (see `Points.transpose`). The bounds
# are those of assignment.pxi. They spare the float64 comparisons, and any tile where none cross.

cdef enum:
    TILE_CENTROIDS = 4
    SCAN_POINTS = 512  # The rows of doubtful points arrive from memory while so many are scanned.
    SCAN_AHEAD = 4096  # the least distance in bytes at which codes are prefetched

# What is known of a run of points from `first` on. Each array has an item for each of them.
ctypedef struct Scan:
    Py_ssize_t first
    float[SCAN_POINTS] candidates  # a whole number, with a bit for each slot that could be nearest
    float[SCAN_POINTS] best_scores
    float[SCAN_POINTS] uppers
    int32_t[SCAN_POINTS] pending  # a list of the points that move, or have several candidates
    Py_ssize_t n_pending

# A bit for each point of the tile at `row`.
ctypedef struct Marks:
    Py_ssize_t row
    uint32_t pending
    uint32_t doubtful


cdef inline vfloat slot_drifts(const Assignment* a, vfloat slots) noexcept nogil:
    """Return the drifts of the centroids in these slots, and 0 for a slot of -1."""
    cdef vfloat drifts = v_zero(), current = v_zero()
    cdef int slot
    for slot in range(a.k):
        drifts = v_select(v_mask_ge(slots, current), v_fill(a.drifts[slot]), drifts)
        current += v_fill(1)
    return drifts


cdef inline vfloat strip_labels(const Assignment* a, Py_ssize_t row) noexcept nogil:
    return v_to_floats(v_load_codes(<const uint8_t*>(a.labels + row)))


cdef inline uint32_t real_lanes(Points points, Py_ssize_t row) noexcept nogil:
    """Return a bit for each lane of a strip that holds a point, and not padding."""
    return (1u << min(max(points.n - row, 0), LANES)) - 1


cdef inline uint32_t crossed_lanes(const Assignment* a, Py_ssize_t row) noexcept nogil:
    """Return a bit for each point of a strip that could now have a nearer centroid than its own."""
    cdef vfloat drifts = slot_drifts(a, strip_labels(a, row)) * v_fill(1 + ROUNDING)
    cdef vfloat limits = v_load(a.upper + row) + drifts + v_fill(a.group_drifts[0])
    return v_mask_ge(limits * v_fill(1 + ROUNDING), v_load(a.lower + row))


cdef inline void score_strips(
    Points points, const Assignment* a, Py_ssize_t row, vfloat* scores
) noexcept nogil:
    """Write the scores of a tile of points, in the shape (TILE_STRIPS, NARROW_GROUP).

    This is `dot_tile` with the roles swapped: the signed factor, the points, fills the lanes.
    """
    cdef Py_ssize_t quad, slot = 0, strip_bytes = LANES * points.width
    cdef const uint8_t* codes = points.codes + row * points.width
    cdef const uint8_t* upcoming
    cdef vint[TILE_CENTROIDS][TILE_STRIPS] sums
    cdef vint[TILE_STRIPS] weights
    cdef vint factors
    cdef vfloat score
    cdef int32_t quad_codes
    cdef int c, s
    while slot < a.k:
        upcoming = codes + max(TILE_STRIPS * strip_bytes, SCAN_AHEAD)
        upcoming += slot // TILE_CENTROIDS % TILE_STRIPS * strip_bytes
        for c in range(TILE_CENTROIDS):
            for s in range(TILE_STRIPS):
                sums[c][s] = v_load_codes(<const uint8_t*>(points.corrections + row + s * LANES))
        for quad in range(a.slots.n_quads):
            prefetch(upcoming + quad * 4 * LANES)
            for s in range(TILE_STRIPS):
                weights[s] = v_load_codes(codes + s * strip_bytes + quad * 4 * LANES)
            for c in range(TILE_CENTROIDS):
                memcpy(&quad_codes, a.slots.codes + quad * QUAD_BYTES + 4 * (slot + c), 4)
                factors = v_to_factors(v_fill_ints(quad_codes))
                for s in range(TILE_STRIPS):
                    sums[c][s] = v_dot_bytes(sums[c][s], factors, weights[s])
        for c in range(TILE_CENTROIDS):
            for s in range(TILE_STRIPS):
                score = v_to_floats(sums[c][s]) * v_fill(a.slots.steps[slot + c])
                score *= v_load(points.steps + row + s * LANES)
                scores[s * NARROW_GROUP + slot + c] = score + v_fill(a.slots.offsets[slot + c])
        slot += TILE_CENTROIDS


cdef inline void judge_strip(
    Points points, const Assignment* a, Scan* scan, Py_ssize_t row, const vfloat* scores,
    uint32_t crossed, Marks* marks,
) noexcept nogil:
    """Find the candidates of a strip's points, renew their bounds, and mark the pending ones."""
    cdef vfloat squares = v_load(points.squares + row), errors = v_load(points.errors + row)
    cdef vfloat best = v_fill(-FLT_MAX), other = best, labels = v_zero(), candidates = v_zero()
    cdef vfloat slots = v_zero(), best_errors = v_zero()
    cdef uint32_t lanes
    cdef int slot
    for slot in range(a.k):
        lanes = v_mask_ge(scores[slot], best)
        labels = v_select(lanes, slots, labels)
        best_errors = v_select(lanes, v_fill(a.slots.errors[slot]), best_errors)
        best = v_at_least(best, scores[slot])
        slots += v_fill(1)
    # Each centroid's own error takes the place of the limits, which hold for the worst of them.
    cdef ErrorLimits no_limits = ErrorLimits(0, 0, a.limits.share)
    cdef vfloat uppers = upper_bounds(squares, errors + best_errors, no_limits, best)
    cdef vfloat reach, count = v_zero(), bit = v_fill(1)
    for slot in range(a.k):
        reach = uppers + (errors + v_fill(a.slots.errors[slot])) * v_fill(a.limits.share)
        lanes = v_mask_ge(scores[slot], score_at(squares, reach))
        count = v_select(lanes, count + v_fill(1), count)
        candidates = v_select(lanes, candidates + bit, candidates)
        other = v_select(lanes, other, v_at_least(other, scores[slot]))
        bit += bit
    v_store(scan.candidates + row - scan.first, candidates)
    v_store(scan.best_scores + row - scan.first, best)
    v_store(scan.uppers + row - scan.first, uppers)

    cdef vfloat lowers = lower_bounds(squares, errors, a.limits, other) + v_fill(a.group_drifts[0])
    uppers -= slot_drifts(a, labels)
    cdef uint32_t doubtful = v_mask_ge(count, v_fill(2))
    cdef uint32_t moved = v_mask_ge(v_abs(labels - strip_labels(a, row)), v_fill(1))
    cdef uint32_t renewed = crossed | ~doubtful  # The old bounds of the others settle their doubt.
    v_store(a.lower + row, v_select(renewed, lowers, v_load(a.lower + row)))
    v_store(a.upper + row, v_select(renewed, uppers, v_load(a.upper + row)))
    marks.pending |= (renewed & (doubtful | moved) & real_lanes(points, row)) << row % TILE_POINTS
    marks.doubtful |= doubtful << row % TILE_POINTS


cdef inline void list_pending(Points points, Scan* scan, Marks marks) noexcept nogil:
    """List a tile's pending points, and ask for the rows of the doubtful ones."""
    cdef int lane
    while marks.pending:
        lane = lowest_bit(marks.pending)
        marks.pending &= marks.pending - 1
        scan.pending[scan.n_pending] = marks.row - scan.first + lane
        scan.n_pending += 1
        if marks.doubtful >> lane & 1:
            points.prefetch_row(marks.row + lane)


cdef inline int32_t nearest_candidate(
    Points points, const Assignment* a, const Scan* scan, Py_ssize_t i, Workspace* work
) noexcept nogil:
    """Return a pending point's label. Several candidates are compared in float64, and bounded."""
    cdef uint32_t candidates = <uint32_t>scan.candidates[i]
    cdef int32_t label, best = lowest_bit(candidates | 1u << (a.k - 1))
    if not candidates & (candidates - 1):
        return best
    cdef Py_ssize_t row = scan.first + i
    cdef double square, least = INFINITY, second = INFINITY
    points.read(row, work.point)
    while candidates:
        label = lowest_bit(candidates)
        candidates &= candidates - 1
        square = squared_distance(work.point, a.centroids + label * points.width, points.width)
        best += (label - best) * (square < least)  # A branch would be a toss of a coin.
        second = min(second, max(least, square))
        least = min(least, square)
    cdef float distance = sqrt(least)
    a.upper[row] = distance + UNDERFLOW - a.drifts[best]
    a.lower[row] = min(a.lower[row], <float>(sqrt(second) + a.group_drifts[0]))
    work.n_surprises += is_surprise(
        distance, points.squares[row], scan.best_scores[i], scan.uppers[i]
    )
    return best


cdef void scan_points(
    Points points, Assignment a, Py_ssize_t start, Py_ssize_t stop, Workspace* work
) noexcept nogil:
    """Do what `visit_points` does. Each centroid must lie in the slot of its label."""
    cdef Scan scan
    cdef Marks marks
    cdef vfloat[TILE_STRIPS * NARROW_GROUP] scores
    cdef uint32_t[TILE_STRIPS] crossed
    cdef Py_ssize_t i, s
    while start < stop:
        scan.first = start
        scan.n_pending = 0
        marks = Marks(start, 0, 0)
        while start < min(scan.first + SCAN_POINTS, stop):
            for s in range(TILE_STRIPS):
                crossed[s] = crossed_lanes(&a, start + s * LANES)
            if crossed[0] | crossed[1]:
                score_strips(points, &a, start, scores)
                # A tile is listed one turn late, so that its branches need not wait for its marks.
                list_pending(points, &scan, marks)
                marks = Marks(start, 0, 0)
                for s in range(TILE_STRIPS):
                    judge_strip(
                        points, &a, &scan, start + s * LANES, scores + s * NARROW_GROUP, crossed[s],
                        &marks,
                    )
            start += TILE_POINTS
        list_pending(points, &scan, marks)
        for i in scan.pending[:scan.n_pending]:
            set_label(&a, scan.first + i, nearest_candidate(points, &a, &scan, i, work), work)
