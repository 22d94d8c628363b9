# Part of dense.pyx: the state of a run of Lloyd's algorithm, and its update step.
#
# Each cluster keeps the sum of its points, to which only the points that move are added. One thread
# makes all the changes to a cluster, in the order of the points, so threads never change a result.

# A sum is taken anew once what has left it is this many times what remains, since the rounding
# errors of the departed points stay behind.
cdef double MAX_TURNOVER = 1e4

cdef enum:
    MOVES_AT_ONCE = 2048
    PREFETCH_BYTES = 2048  # of the rows of upcoming moves

ctypedef struct Totals:
    double weight
    double mass  # the weighted sum of the points' norms
    double lost_weight
    double lost_mass
    int64_t count  # of the points that have weight
    bint has_changed
    char[84] padding  # It keeps the threads of two clusters out of each other's cache lines.


@cython.final
cdef class Clustering:
    """Centroids, and the labels of all points. Call `arrange`, then `assign` and `update` in turn.

    Threads may share a step by passing disjoint ranges. `centers` are float64 rows, which `update`
    changes in place: to unit length if `is_spherical`, and to float32 values if `is_single`.
    With `group_slots` of `NARROW_GROUP`, `assign` needs the points' codes in strips.
    """

    cdef list memory
    cdef Points points
    cdef Assignment a
    cdef Py_ssize_t k
    cdef const double[::1] weights
    cdef double[:, ::1] centers
    cdef bint is_spherical, is_single
    cdef double* centroids
    cdef double* sums
    cdef Totals* totals
    cdef double* shifts  # of each centroid, since the last `finish_update`
    cdef readonly object labels

    def __init__(
        self, Points points not None, const double[::1] weights not None,
        double[:, ::1] centers not None, Py_ssize_t group_slots, bint is_spherical,
        bint is_single,
    ):
        cdef Py_ssize_t label, k = centers.shape[0], n = points.n, width = points.width
        if not k or centers.shape[1] != points.dim or weights.shape[0] != n:
            raise ValueError("the points, the weights and the centers do not fit together")
        cdef bint is_narrow = group_slots == NARROW_GROUP
        cdef Py_ssize_t max_groups = 1 if is_narrow else MAX_GROUPS
        if not is_narrow and group_slots % WIDE_GROUP or k > max_groups * group_slots:
            raise ValueError(f"{k} centers do not fit groups of {group_slots}")
        self.memory = []
        self.points = points
        self.k = k
        self.weights = weights
        self.centers = centers
        self.is_spherical = is_spherical
        self.is_single = is_single
        self.centroids = <double*>allocate(self.memory, k * (16 * width + sizeof(Totals) + 8))
        self.sums = self.centroids + k * width
        self.totals = <Totals*>(self.sums + k * width)
        self.shifts = <double*>(self.totals + k)
        self.labels = np.full(points.padded_n, -1, np.int32)[:n]

        cdef int32_t[::1] labels = self.labels
        cdef Assignment* a = &self.a
        a.k = k
        a.group_slots = group_slots
        a.n_groups = (k + group_slots - 1) // group_slots
        a.slots = make_slots(self.memory, a.n_groups * group_slots, points.dim)
        a.centroids = self.centroids
        a.labels = &labels[0]
        a.slot_labels = <int32_t*>allocate(self.memory, 4 * (4 * k + MAX_GROUPS))
        a.label_slots = a.slot_labels + k
        a.label_groups = a.label_slots + k
        a.drifts = <float*>(a.label_groups + k)
        a.group_drifts = a.drifts + k
        a.upper = <float*>allocate(self.memory, 4 * (points.padded_n * (1 + a.n_groups) + LANES))
        a.lower = a.upper + points.padded_n
        for label in range(k):
            self.read_center(label, self.centroids + label * width)
            if not squared_distance(self.centroids + label * width, NULL, width) <= 4 * MAX_SQUARE:
                raise ValueError("the centers lie too far from the rows")
        a.limits.share = 1
        self.arrange(np.arange(k))

    def arrange(self, const int64_t[::1] order not None):
        """Put the centroids into slots in this order, and forget the bounds.

        The bounds spare the most work if the centroids of a group lie close together.
        """
        if not np.array_equal(np.sort(order), np.arange(self.k)):
            raise ValueError("the order must have each label once")
        if self.a.group_slots == NARROW_GROUP and not np.array_equal(order, np.sort(order)):
            raise ValueError("a narrow group keeps its centroids in the order of their labels")
        cdef list memory = []
        cdef Scratch scratch = make_scratch(memory, self.points.dim)
        cdef Assignment* a = &self.a
        cdef Py_ssize_t i, width = self.points.width
        with nogil:
            for i in range(self.k):
                a.slot_labels[i] = order[i]
                a.label_slots[order[i]] = i
                a.label_groups[order[i]] = i // a.group_slots
                place_centroid(
                    &a.slots, i, self.centroids + order[i] * width, self.points.dim, scratch
                )
        self.forget_bounds(a.limits.share)

    def forget_bounds(self, float error_share):
        """Make `assign` score every point, and from then on allow for this share of the error.

        With a share of 1, the labels are certain. A smaller one relies on rounding errors to point
        in other directions than the line from a point to a centroid.
        """
        cdef Py_ssize_t i
        self.a.limits = error_limits(&self.a.slots, self.k, error_share)
        memset(self.a.drifts, 0, 4 * (self.k + MAX_GROUPS))
        for i in range(self.points.n):
            self.a.upper[i] = INFINITY

    def assign(self, Py_ssize_t start, Py_ssize_t stop):
        """Label some tiles of points with their nearest centroids, of which the first wins a tie.

        Return the moves: a row of the point, its old label and its new one, for each that changed.
        Also return how many distances were seen to be off by far more than was allowed for.
        """
        self.points.check_tiles(start, stop)
        cdef list memory = []
        cdef double* point = make_scratch(memory, self.points.dim).point
        moves = np.empty((stop - start, 3), np.int32)
        cdef int32_t[:, ::1] table = moves
        cdef Workspace work = Workspace(point, <Move*>&table[0, 0], 0, 0)
        cdef Visits visits
        if self.a.group_slots == NARROW_GROUP:
            with nogil:
                scan_points(self.points, self.a, start, stop, &work)
        else:
            visits = make_visits(memory, &self.a, self.points.width)
            with nogil:
                visit_points(self.points, self.a, visits, start, stop, &work)
        return moves[:work.n_moves], work.n_surprises

    def relabel(self, const int64_t[::1] rows not None, const int64_t[::1] labels not None):
        """Give some points other labels than their nearest centroids', and return the moves."""
        self.points.check_rows(rows)
        cdef Py_ssize_t i
        moves = np.column_stack([rows, self.labels[rows], np.arange(self.k)[labels]])
        self.labels[rows] = moves[:, 2]
        for i in range(rows.shape[0]):
            self.a.upper[rows[i]] = INFINITY
        return moves.astype(np.int32)

    def update(self, const int32_t[:, ::1] moves not None, Py_ssize_t start, Py_ssize_t stop):
        """Apply moves from `assign` or `relabel` to the clusters in a range of slots."""
        if not 0 <= start <= stop <= self.k or moves.shape[1] != 3:
            raise ValueError("the moves or the slots do not fit the clusters")
        cdef list memory = []
        cdef Scratch scratch = make_scratch(memory, self.points.dim)
        cdef const Move* listed = <const Move*>&moves[0, 0]
        cdef Py_ssize_t first = 0, slot
        with nogil:
            while first < moves.shape[0]:
                self.apply_moves(
                    listed + first, min(MOVES_AT_ONCE, moves.shape[0] - first), start, stop,
                    scratch.point,
                )
                first += MOVES_AT_ONCE
            for slot in range(start, stop):
                self.move_centroid(slot, scratch)

    def finish_update(self):
        """Loosen the bounds after all calls of `update`.

        Return the sum of the centroids' squared shifts, and the labels of the empty clusters.
        """
        cdef Assignment* a = &self.a
        cdef float[MAX_GROUPS] largest
        cdef double squares = 0
        cdef Py_ssize_t label, group
        cdef list empty = []
        memset(largest, 0, sizeof(largest))
        for label in range(self.k):
            if self.shifts[label]:
                squares += self.shifts[label] * self.shifts[label]
                group = a.label_groups[label]
                largest[group] = max(largest[group], <float>(self.shifts[label] + UNDERFLOW))
                a.drifts[label] = add_upwards(a.drifts[label], self.shifts[label])
                self.shifts[label] = 0
            if not self.totals[label].count:
                empty.append(label)
        for group in range(a.n_groups):
            if largest[group]:
                a.group_drifts[group] = add_upwards(a.group_drifts[group], largest[group])
        a.limits = error_limits(&a.slots, self.k, a.limits.share)
        return squares, empty

    def measure(self, Py_ssize_t start, Py_ssize_t stop, double[::1] squares not None):
        """Set `squares[start:stop]` to the squared distances from points to their centroids."""
        self.points.check_range(start, stop)
        if squares.shape[0] != self.points.n:
            raise ValueError(f"expected room for {self.points.n} distances")
        cdef list memory = []
        cdef double* point = make_scratch(memory, self.points.dim).point
        cdef Py_ssize_t i, width = self.points.width
        with nogil:
            for i in range(start, stop):
                self.points.read(i, point)
                squares[i] = squared_distance(
                    point, self.centroids + max(self.a.labels[i], 0) * width, width
                )

    cdef void read_center(self, Py_ssize_t label, double* point) noexcept nogil:
        shift_and_scale(
            &self.centers[label, 0], self.points.origin, self.points.scale, self.points.dim, point
        )

    cdef void apply_moves(
        self, const Move* moves, Py_ssize_t n_moves, Py_ssize_t start, Py_ssize_t stop,
        double* point,
    ) noexcept nogil:
        """Apply at most `MOVES_AT_ONCE` moves to the clusters in a range of slots."""
        cdef Move[MOVES_AT_ONCE] own
        cdef Move move
        cdef Py_ssize_t i, n_own = 0, n_ahead = min(2 + PREFETCH_BYTES // self.points.row_bytes, 16)
        for i in range(n_moves):
            move = moves[i]
            if move.source >= 0:
                move.source = self.label_within(move.source, start, stop)
            move.target = self.label_within(move.target, start, stop)
            own[n_own] = move
            n_own += (move.source & move.target) >= 0
        for i in range(n_own):
            self.points.prefetch_row(own[min(i + n_ahead, n_own - 1)].point)
            self.points.read(own[i].point, point)
            if own[i].source >= 0:
                self.add_point(own[i].source, own[i].point, point, -1)
            if own[i].target >= 0:
                self.add_point(own[i].target, own[i].point, point, 1)

    cdef inline int32_t label_within(
        self, int32_t label, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """Return a label if its slot is in a range, or else -1, with no branch to mispredict."""
        cdef size_t place = self.a.label_slots[label] - start
        return label | -<int32_t>(place >= <size_t>(stop - start))

    cdef inline void add_point(
        self, Py_ssize_t label, Py_ssize_t i, const double* point, int sign
    ) noexcept nogil:
        """Add point `i` to a cluster's sums or, with a `sign` of -1, take it out."""
        cdef Totals* totals = self.totals + label
        cdef double weight = self.weights[i], mass = weight * sqrtf(self.points.squares[i])
        if weight == 0:
            return
        add_multiple(self.sums + label * self.points.width, sign * weight, point, self.points.width)
        totals.weight += sign * weight
        totals.mass += sign * mass
        totals.count += sign
        totals.has_changed = True
        if sign < 0:
            totals.lost_weight += weight
            totals.lost_mass += mass

    cdef void sum_anew(self, Py_ssize_t label, double* point) noexcept nogil:
        cdef Py_ssize_t i, n_points = self.points.n if self.totals[label].count else 0
        memset(self.sums + label * self.points.width, 0, 8 * self.points.width)
        memset(self.totals + label, 0, sizeof(Totals))
        for i in range(n_points):
            if self.a.labels[i] == label:
                self.points.read(i, point)
                self.add_point(label, i, point, 1)

    cdef void move_centroid(self, Py_ssize_t slot, Scratch scratch) noexcept nogil:
        """Move a centroid to the mean of its points, if it has any and they have changed."""
        cdef Py_ssize_t i, label = self.a.slot_labels[slot]
        cdef Py_ssize_t dim = self.points.dim, width = self.points.width
        cdef Totals* totals = self.totals + label
        if not totals.has_changed:
            return
        if (
            totals.lost_weight > MAX_TURNOVER * totals.weight
            or totals.lost_mass > MAX_TURNOVER * totals.mass
        ):
            self.sum_anew(label, scratch.point)
        totals.has_changed = False
        if not totals.count:
            return
        cdef double* mean = scratch.point
        cdef const double* total = self.sums + label * width
        cdef const double* origin = self.points.origin
        cdef double weight = totals.weight, unit = 1 / self.points.scale, factor = 1
        for i in range(dim):
            mean[i] = origin[i] + total[i] / weight * unit
        if self.is_spherical:
            factor = sqrt(squared_distance(mean, NULL, width))
            if factor == 0:  # Points that cancel out are as near to the old direction as to any.
                return
            factor = 1 / factor
        cdef double* center = &self.centers[label, 0]
        for i in range(dim):
            center[i] = mean[i] * factor
        if self.is_single:
            for i in range(dim):
                center[i] = <float>center[i]
        self.read_center(label, mean)
        self.shifts[label] += sqrt(squared_distance(mean, self.centroids + label * width, width))
        memcpy(self.centroids + label * width, mean, 8 * width)
        place_centroid(&self.a.slots, slot, mean, dim, scratch)


cdef inline float add_upwards(float total, double more) noexcept nogil:
    """Return a float32 that exceeds `total` by at least `more`."""
    return (total + more + UNDERFLOW) * (1 + 2 * FLT_EPSILON)
