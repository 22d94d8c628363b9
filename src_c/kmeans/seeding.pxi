# Part of dense.pyx: the two steps of a round of k-means++, as `search/lloyd.py` describes them.

cpdef enum:
    MAX_SEEDS = 64  # of a round

cdef enum:
    MAX_TRIALS = 24
    SEEDING_BLOCK = 48  # points; a multiple of LANES

cdef float SEEDING_PRECISION = 0.05  # the error that is allowed in a distance, as a share of it


def lower_distances(
    Points points not None, const int64_t[::1] seeds not None, Py_ssize_t start, Py_ssize_t stop,
    double[::1] squares not None,
):
    """Lower `squares[start:stop]` to about the squared distances from points to their nearest seed.

    `seeds` are up to `MAX_SEEDS` of the points. A copy of one of them gets exactly 0.
    """
    points.check_range(start, stop)
    points.check_rows(seeds)
    cdef Py_ssize_t i, seed, size, n_seeds = seeds.shape[0], width = points.width
    if not 0 < n_seeds <= MAX_SEEDS or squares.shape[0] != points.n:
        raise ValueError("the seeds or the distances do not fit the points")
    cdef list memory = []
    cdef Scratch scratch = make_scratch(memory, points.dim)
    cdef Slots slots = make_slots(memory, n_seeds, points.dim)
    cdef Block block = make_block(memory, SEEDING_BLOCK)
    cdef double* centroids = <double*>allocate(memory, 8 * n_seeds * width)
    cdef Py_ssize_t n_slots = NARROW_GROUP
    while n_slots < n_seeds:
        n_slots *= 2
    cdef float[SEEDING_BLOCK * MAX_SEEDS] scores
    cdef float[SEEDING_BLOCK] tops, estimates, cutoffs
    cdef ErrorLimits limits
    cdef double* square
    cdef double exact
    memset(tops, 0, sizeof(tops))
    with nogil:
        for i in range(n_seeds):
            points.read(seeds[i], centroids + i * width)
            place_centroid(&slots, i, centroids + i * width, points.dim, scratch)
        limits = error_limits(&slots, n_seeds, 1)
        while start < stop:
            size = min(stop - start, SEEDING_BLOCK)
            for i in range(size):
                put_point(&block, i, points, start + i)
            score_group(&block, block.everyone, size, &slots, 0, n_slots, scores, tops)
            for i in range(SEEDING_BLOCK // LANES):
                estimate_squares(&block, i * LANES, limits, tops, estimates, cutoffs)
            for i in range(size):
                square = &squares[start + i]
                if estimates[i] > 0:
                    square[0] = min(square[0], estimates[i])
                    continue
                points.read(start + i, scratch.point)
                for seed in range(n_seeds):
                    if scores[i * n_slots + seed] >= cutoffs[i]:
                        exact = squared_distance(scratch.point, centroids + seed * width, width)
                        square[0] = min(square[0], exact)
            start += size


cdef inline void estimate_squares(
    const Block* block, Py_ssize_t i, ErrorLimits limits, const float* top_scores, float* estimates,
    float* cutoffs,
) noexcept nogil:
    """Write the squared distances that LANES top scores stand for, or 0 for any that is too rough.

    Also write the scores that a seed needs to be the nearest.
    """
    cdef vfloat squares = v_load(block.squares + i), errors = v_load(block.errors + i)
    cdef vfloat tops = v_load(top_scores + i), estimate = squares - tops - tops
    cdef vfloat uppers = upper_bounds(squares, errors, limits, tops)
    cdef uint32_t rough = v_mask_ge(uppers * uppers * v_fill(1 - 2 * SEEDING_PRECISION), estimate)
    v_store(estimates + i, v_select(rough, v_zero(), estimate))
    v_store(cutoffs + i, lowest_scores(squares, errors, limits, uppers))


@cython.final
cdef class Sample:
    """Points on which the gain from a new seed is estimated, each with a weight.

    `squares` holds the squared distance from every point to the nearest of the earlier seeds.
    """

    cdef list memory
    cdef Points points
    cdef const double[::1] all_squares
    cdef const int64_t[::1] rows
    cdef Slots slots
    cdef Py_ssize_t n_groups
    cdef float* weights
    cdef float* squares  # These follow the seeds that `choose_seeds` adds.
    cdef float* exact_limits  # A trial's squared distance is taken in float64 if it seems lower.
    cdef float* trial_squares  # (groups, trials, GROUP_ROWS)
    cdef double* trial_points
    cdef double* point

    def __init__(
        self, Points points not None, const double[::1] squares not None,
        const int64_t[::1] rows not None, const double[::1] weights not None,
    ):
        points.check_rows(rows)
        if squares.shape[0] != points.n or weights.shape[0] != rows.shape[0]:
            raise ValueError("the distances or the weights do not fit the points")
        self.memory = []
        self.points = points
        self.all_squares = squares
        self.slots = make_slots(self.memory, rows.shape[0], points.dim)
        self.n_groups = (rows.shape[0] + GROUP_ROWS - 1) // GROUP_ROWS
        cdef Py_ssize_t i, row, column, width = points.width, n_slots = self.n_groups * GROUP_ROWS
        self.rows = rows
        self.weights = <float*>allocate(self.memory, 4 * n_slots * (3 + MAX_TRIALS))
        self.squares = self.weights + n_slots
        self.exact_limits = self.squares + n_slots
        self.trial_squares = self.exact_limits + n_slots
        self.trial_points = <double*>allocate(self.memory, 8 * MAX_TRIALS * width)
        cdef Scratch scratch = make_scratch(self.memory, points.dim)
        cdef uint8_t* codes = scratch.codes
        self.point = scratch.point
        cdef const uint8_t* signed_codes
        cdef Rounded rounded
        with nogil:
            for i in range(rows.shape[0]):
                row = rows[i]
                signed_codes = points.codes + row * width
                for column in range(width):
                    codes[column] = signed_codes[column] ^ ZERO_POINT
                rounded = Rounded(points.steps[row], points.squares[row], points.errors[row])
                fill_slot(&self.slots, i, codes, rounded)
                self.set_square(i, squares[row])
                self.weights[i] = weights[i]

    def choose_seeds(
        self, const int64_t[::1] proposals not None, const double[::1] thresholds not None,
        int n_trials, Py_ssize_t n_wanted,
    ):
        """Return from 1 to `n_wanted` seeds, each the best of `n_trials` accepted proposals.

        A proposal is accepted unless the seeds of this call have cut its squared distance to the
        share that is its threshold, or below.
        """
        cdef Points points = self.points
        points.check_rows(proposals)
        if not 0 < n_trials <= min(MAX_TRIALS, proposals.shape[0]) or n_wanted < 1:
            raise ValueError(f"cannot choose {n_wanted} seeds in {n_trials} trials each")
        if thresholds.shape[0] != proposals.shape[0]:
            raise ValueError("each proposal needs a threshold")
        cdef list memory = [], seeds = []
        cdef Py_ssize_t row, i = 0, n_seeds = 0, width = points.width
        cdef double* centroids = <double*>allocate(memory, 8 * n_wanted * width)
        cdef double* point
        cdef Block trials = make_block(memory, MAX_TRIALS)
        cdef int64_t[MAX_TRIALS] trial_rows
        cdef double limit
        while n_seeds < n_wanted:
            with nogil:
                trials.size = 0
                while trials.size < n_trials and i < proposals.shape[0]:
                    row = proposals[i]
                    point = self.trial_points + trials.size * width
                    points.read(row, point)
                    limit = thresholds[i] * self.all_squares[row]
                    if is_clear(point, centroids, n_seeds, width, limit):
                        put_point(&trials, trials.size, points, row)
                        trial_rows[trials.size] = row
                        trials.size += 1
                    i += 1
                if trials.size < n_trials:
                    break
                row = trial_rows[self.take_best(&trials)]
                points.read(row, centroids + n_seeds * width)
                n_seeds += 1
            seeds.append(row)
        return np.array(seeds, np.int64)

    cdef inline void set_square(self, Py_ssize_t slot, float square) noexcept nogil:
        """Record a point's squared distance, and whether its rounding is too coarse beside that."""
        cdef float distance = sqrtf(square)
        cdef float error = self.slots.errors[slot] + sqrtf(-self.slots.offsets[slot] * ROUNDING)
        cdef float reach = distance + 3 * error  # A trial nearby has about the same error.
        self.squares[slot] = square
        self.exact_limits[slot] = reach * reach if 0 < SEEDING_PRECISION * distance < error else -1

    cdef Py_ssize_t take_best(self, const Block* trials) noexcept nogil:
        """Return the trial that lowers the sample's squared distances most, and lower them."""
        cdef vfloat[MAX_TRIALS] gains
        cdef Py_ssize_t group, trial, v, slot, best = 0
        cdef const float* found
        cdef uint32_t lanes
        for trial in range(trials.size):
            gains[trial] = v_zero()
        for group in range(self.n_groups):
            self.add_gains(trials, group, gains)
        for trial in range(1, trials.size):
            if v_sum(gains[trial]) > v_sum(gains[best]):
                best = trial
        for group in range(self.n_groups):
            for v in range(GROUP_ROWS // LANES):
                found = self.trial_squares + (group * trials.size + best) * GROUP_ROWS + v * LANES
                slot = group * GROUP_ROWS + v * LANES
                lanes = ~v_mask_ge(v_load(found), v_load(self.squares + slot)) & (1u << LANES) - 1
                while lanes:
                    self.set_square(slot + lowest_bit(lanes), found[lowest_bit(lanes)])
                    lanes &= lanes - 1
        return best

    cdef inline void add_gains(
        self, const Block* trials, Py_ssize_t group, vfloat* gains
    ) noexcept nogil:
        """Write the squared distances from the trials to a group, and add what each would gain."""
        cdef float[MAX_TRIALS] top_scores
        cdef float* found = self.trial_squares + group * trials.size * GROUP_ROWS
        cdef Py_ssize_t trial, v, slot, width = self.points.width
        cdef vfloat squares, gain
        cdef uint32_t lanes
        score_group(
            trials, trials.everyone, trials.size, &self.slots, group, GROUP_ROWS, found, top_scores
        )
        for trial in range(trials.size):
            for v in range(GROUP_ROWS // LANES):
                slot = group * GROUP_ROWS + v * LANES
                squares = v_fill(trials.squares[trial]) - v_load(found) - v_load(found)
                squares = v_at_least(squares, v_fill(FLT_MIN))  # The padding's limits are 0.
                v_store(found, squares)
                lanes = v_mask_ge(v_load(self.exact_limits + slot), squares)
                while lanes:
                    self.points.read(self.rows[slot + lowest_bit(lanes)], self.point)
                    found[lowest_bit(lanes)] = squared_distance(
                        self.point, self.trial_points + trial * width, width
                    )
                    lanes &= lanes - 1
                gain = v_at_least(v_load(self.squares + slot) - v_load(found), v_zero())
                gains[trial] += gain * v_load(self.weights + slot)
                found += LANES


cdef inline bint is_clear(
    const double* point, const double* others, Py_ssize_t n_others, Py_ssize_t width, double square
) noexcept nogil:
    """Return whether a point's squared distance to each of the others exceeds `square`."""
    cdef Py_ssize_t i
    for i in range(n_others):
        if squared_distance(point, others + i * width, width) <= square:
            return False
    return True
