"""UMAP's stochastic gradient descent, with one point in each lane of a vector.

In an epoch, each point gathers its forces from the positions of the last epoch, as in uwot, and
takes one step of Adam. No point writes to another, so any number of threads gives the same map.

With `diff` a point minus another, `s = |diff|^2` and `p = a s^b`, the forces on the point are

    from a neighbour:        -2 b p / (s (1 + p)) diff
    from a negative sample:   2 b / ((0.001 + s) (1 + p)) diff

Points are stored by axis, shaped (axes, BLOCK + points + padding), and move in blocks of `BLOCK`.
A block's negative sample is a run of `BLOCK` points from a random place, which takes one load for
each axis. A run may overlap the padding, whose points lie too far away to push.
"""

cimport cython
from libc.math cimport logf, powf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.rng cimport mix_bits, random_below, random_bits
from common.scratch cimport allocate
from common.simd cimport (
    LANES, v_at_least, v_at_most, v_exp, v_fill, v_gather, v_load, v_log, v_reciprocal,
    v_sqrt, v_store, v_zero, vfloat,
)

include "../threads/task.pxi"

cpdef enum:
    BLOCK = 16  # points: the widest vector
    GROUP = 8  # samples whose forces are computed side by side, which hides their latency
    JOB_BLOCKS = 16  # A thread takes this many blocks at a time.

cdef enum:
    MAX_FORCE = 4  # of one sample along one axis, as in umap-learn
    MAX_EXPONENT = 30  # `p` is kept within exp(-30) and exp(30).

cdef float BETA1 = 0.5  # Adam's decay rates. A longer memory of the forces keeps fewer neighbours.
cdef float BETA2 = 0.99
cdef float EPSILON = 1e-6

ctypedef struct Curve:  # the similarity `1 / (1 + a s^b)` of two points in the map
    float log_a
    float b

ctypedef struct Epoch:  # what all points share in one epoch
    const float* current  # This and the next two point at the first real point of the first axis.
    float* following
    const float* sources  # the points that exert forces
    Py_ssize_t round  # which group of each point's sampled neighbours attracts it
    uint64_t seed
    float step_size
    float square_correction  # Adam's correction for the start of its mean square at zero


def sample_neighbors(
    const int64_t[::1] row_starts,
    const int32_t[::1] columns,
    const float[::1] weights,
    int32_t[:, :, :, ::1] samples,
    float[::1] degrees,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Sample the columns of some rows in proportion to their weights, whose sums go to `degrees`.

    `samples` has the shape (rounds, blocks, GROUP, BLOCK). A row's samples lie at even steps along
    its cumulative weight, and are dealt to the rounds in turn. So a strong edge is in every round,
    and a weak one in a few. An empty row is left as it is.
    """
    cdef Py_ssize_t n_rows = row_starts.shape[0] - 1
    cdef Py_ssize_t n_rounds = samples.shape[0]
    cdef Py_ssize_t row, entry, last, member, round
    cdef float total, spacing, remaining
    if samples.shape[1] * BLOCK < n_rows or samples.shape[2] != GROUP or samples.shape[3] != BLOCK:
        raise ValueError(f"samples has no room for {n_rows} rows")
    if degrees.shape[0] < n_rows or row_starts[n_rows] > min(columns.shape[0], weights.shape[0]):
        raise ValueError("the graph's arrays do not fit together")
    if not 0 <= start <= stop <= n_rows:
        raise ValueError(f"there are no rows {start} to {stop}")
    with nogil:
        for row in range(start, stop):
            last = row_starts[row + 1] - 1
            total = 0
            for entry in range(row_starts[row], last + 1):
                total += weights[entry]
            degrees[row] = total
            if total == 0:
                continue
            spacing = total / (n_rounds * GROUP)
            entry = row_starts[row]
            remaining = weights[entry] - spacing / 2
            for member in range(GROUP):
                for round in range(n_rounds):
                    while remaining < 0 and entry < last:
                        entry += 1
                        remaining += weights[entry]
                    samples[round, row // BLOCK, member, row % BLOCK] = columns[entry]
                    remaining -= spacing


cdef inline void add_forces(
    const vfloat* diffs, vfloat* forces, Py_ssize_t n_axes, Curve curve, float weight, bint attracts
) noexcept nogil:
    """Add `weight` times the forces of a group of samples. `diffs` has the shape (axes, GROUP)."""
    cdef vfloat[GROUP] squared, factors
    cdef vfloat power, total, force
    cdef vfloat one = v_fill(1)
    cdef Py_ssize_t axis, i
    for i in range(GROUP):
        squared[i] = v_fill(1e-12)  # Equal points get a force of zero, and not NaN.
    for axis in range(n_axes):
        for i in range(GROUP):
            squared[i] = squared[i] + diffs[axis * GROUP + i] * diffs[axis * GROUP + i]
    for i in range(GROUP):
        factors[i] = clip(v_fill(curve.b) * v_log(squared[i]) + v_fill(curve.log_a), MAX_EXPONENT)
    for i in range(GROUP):
        power = v_exp(factors[i])
        if attracts:
            factors[i] = v_fill(-2 * curve.b) * power * v_reciprocal(squared[i] * (one + power))
        else:
            factors[i] = v_fill(2 * curve.b) * v_reciprocal(
                (v_fill(0.001) + squared[i]) * (one + power)
            )
    for axis in range(n_axes):
        total = v_zero()
        for i in range(GROUP):
            force = factors[i] * diffs[axis * GROUP + i]
            total = total + clip(force, MAX_FORCE)
        forces[axis] = forces[axis] + v_fill(weight) * total


cdef inline vfloat clip(vfloat x, float limit) noexcept nogil:
    return v_at_least(v_at_most(x, v_fill(limit)), v_fill(-limit))


@cython.final
cdef class Descent(Task):
    """The state of one optimisation, whose jobs are those of the epoch that `start_epoch` names.

    `positions` has the shape (2, axes, padded points). Epoch `e` reads `positions[e % 2]`, and
    writes the other. `samples` and `degrees` come from `sample_neighbors`. The forces come from the
    `n_sources` points of `fixed` if that is given, and otherwise from the moving points themselves.
    With `fixed`, all points get the same negative samples, so none depends on its place in a batch.
    The team must have at most `n_threads` threads.
    """

    cdef float[:, :, ::1] positions
    cdef const float[:, ::1] fixed
    cdef const int32_t[:, :, :, ::1] samples
    cdef const float[::1] degrees
    cdef const float[::1] step_sizes  # one for each epoch
    cdef Py_ssize_t n_axes, n_blocks, n_sources, source_stride, n_negative_groups
    cdef bint has_fixed
    cdef Curve curve
    cdef float repulsion  # the weight of one negative sample, where a neighbour has 1
    cdef uint64_t seed
    cdef list memory
    cdef vfloat* moments  # Adam's mean and mean square, for each vector of points and each axis
    cdef vfloat* scratch  # for each thread, the forces and the differences of a group
    cdef Py_ssize_t scratch_size
    cdef Epoch epoch

    def __init__(
        self,
        float[:, :, ::1] positions,
        const float[:, ::1] fixed,
        Py_ssize_t n_sources,
        const int32_t[:, :, :, ::1] samples,
        const float[::1] degrees,
        const float[::1] step_sizes,
        *,
        float a,
        float b,
        float repulsion,
        Py_ssize_t n_negative_groups,
        uint64_t seed,
        int n_threads,
    ):
        self.n_axes = positions.shape[1]
        self.n_blocks = samples.shape[1]
        self.has_fixed = fixed is not None
        self.source_stride = fixed.shape[1] if self.has_fixed else positions.shape[2]
        if positions.shape[0] != 2 or positions.shape[2] != (self.n_blocks + 2) * BLOCK:
            raise ValueError("positions does not fit the samples")
        if samples.shape[2] != GROUP or samples.shape[3] != BLOCK or samples.shape[0] == 0:
            raise ValueError(f"samples must have groups of {GROUP} by {BLOCK}")
        if degrees.shape[0] != self.n_blocks * BLOCK:
            raise ValueError("degrees does not fit the samples")
        if not 0 < n_sources <= self.source_stride - 2 * BLOCK:
            raise ValueError(f"there are not {n_sources} padded sources")
        if self.has_fixed and fixed.shape[0] != self.n_axes:
            raise ValueError(f"fixed must have {self.n_axes} axes")
        self.positions = positions
        self.fixed = fixed
        self.n_sources = n_sources
        self.samples = samples
        self.degrees = degrees
        self.step_sizes = step_sizes
        self.curve = Curve(logf(a), b)
        self.n_negative_groups = n_negative_groups
        self.repulsion = repulsion / max(n_negative_groups, 1)
        if not self.has_fixed:  # This makes up for the samples that fall in the padding.
            self.repulsion *= (n_sources + BLOCK - 1.0) / n_sources
        self.seed = seed
        self.memory = []
        self.moments = <vfloat*>allocate(
            self.memory, 2 * self.n_blocks * BLOCK * self.n_axes * sizeof(float)
        )
        self.scratch_size = (GROUP + 1) * self.n_axes + BLOCK  # The gap keeps threads' lines apart.
        self.scratch = <vfloat*>allocate(
            self.memory, n_threads * self.scratch_size * sizeof(vfloat)
        )

    def start_epoch(self, Py_ssize_t number):
        """Make the jobs those of an epoch."""
        cdef Epoch* epoch = &self.epoch
        if not 0 <= number < self.step_sizes.shape[0]:
            raise ValueError(f"there are only {self.step_sizes.shape[0]} epochs")
        epoch.current = &self.positions[number % 2, 0, BLOCK]
        epoch.following = &self.positions[1 - number % 2, 0, BLOCK]
        epoch.sources = &self.fixed[0, BLOCK] if self.has_fixed else epoch.current
        epoch.round = number % self.samples.shape[0]
        epoch.seed = mix_bits(self.seed + number)
        epoch.step_size = self.step_sizes[number] / (1 - powf(BETA1, number + 1.0))
        epoch.square_correction = 1 / (1 - powf(BETA2, number + 1.0))
        self.n_jobs = (self.n_blocks + JOB_BLOCKS - 1) // JOB_BLOCKS

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        """Move the points of `JOB_BLOCKS` blocks."""
        cdef Epoch epoch = self.epoch
        cdef vfloat* scratch = self.scratch + thread * self.scratch_size
        cdef Py_ssize_t point = job * JOB_BLOCKS * BLOCK
        while point < min((job + 1) * JOB_BLOCKS, self.n_blocks) * BLOCK:
            self.gather_forces(&epoch, point, scratch, scratch + self.n_axes)
            self.take_step(&epoch, point, scratch)
            point += LANES

    cdef inline void gather_forces(
        self, const Epoch* epoch, Py_ssize_t point, vfloat* forces, vfloat* diffs
    ) noexcept nogil:
        """Set `forces` to those on a vector of points, for each axis."""
        cdef Py_ssize_t stride = self.positions.shape[2]
        cdef Py_ssize_t block = point // BLOCK
        cdef Py_ssize_t lane = point % BLOCK
        cdef const int32_t* neighbors = &self.samples[epoch.round, block, 0, lane]
        cdef uint64_t state = epoch.seed if self.has_fixed else mix_bits(epoch.seed + block)
        cdef uint32_t n_places = self.n_sources + (0 if self.has_fixed else BLOCK - 1)
        cdef Py_ssize_t[GROUP] places
        cdef Py_ssize_t axis, i
        cdef const float* sources
        cdef vfloat own
        for axis in range(self.n_axes):
            forces[axis] = v_zero()
            own = v_load(epoch.current + axis * stride + point)
            sources = epoch.sources + axis * self.source_stride
            for i in range(GROUP):
                diffs[axis * GROUP + i] = own - v_gather(sources, neighbors + i * BLOCK, LANES)
        add_forces(diffs, forces, self.n_axes, self.curve, 1, True)
        for _ in range(self.n_negative_groups):
            for i in range(GROUP):
                places[i] = random_below(random_bits(&state), n_places)
            for axis in range(self.n_axes):
                own = v_load(epoch.current + axis * stride + point)
                sources = epoch.sources + axis * self.source_stride
                if self.has_fixed:
                    for i in range(GROUP):
                        diffs[axis * GROUP + i] = own - v_fill(sources[places[i]])
                else:
                    sources += lane - (BLOCK - 1)
                    for i in range(GROUP):
                        diffs[axis * GROUP + i] = own - v_load(sources + places[i])
            add_forces(diffs, forces, self.n_axes, self.curve, self.repulsion, False)

    cdef inline void take_step(
        self, const Epoch* epoch, Py_ssize_t point, const vfloat* forces
    ) noexcept nogil:
        """Move a vector of points by Adam. One of degree zero, such as padding, stays in place."""
        cdef vfloat* moments = self.moments + point // LANES * 2 * self.n_axes
        cdef vfloat degrees = v_load(&self.degrees[point])
        cdef vfloat force, mean, square, size
        cdef Py_ssize_t axis, place
        for axis in range(self.n_axes):
            force = degrees * forces[axis]
            mean = force + v_fill(BETA1) * (moments[2 * axis] - force)
            square = force * force + v_fill(BETA2) * (moments[2 * axis + 1] - force * force)
            moments[2 * axis] = mean
            moments[2 * axis + 1] = square
            size = v_sqrt(square * v_fill(epoch.square_correction)) + v_fill(EPSILON)
            place = axis * self.positions.shape[2] + point
            v_store(
                epoch.following + place,
                v_load(epoch.current + place) + v_fill(epoch.step_size) * mean / size,
            )
