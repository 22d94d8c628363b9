"""The attractive and repulsive forces of t-SNE and SNE, and the gradient step that applies them.

Forces act on `targets` and come from `sources`. The two are one array during a fit, and differ when
new points are placed in a finished map. Below, `diff` is a target minus a source, and the Student-t
kernel is `w = 1 / (1 + |diff|^2)`.

Points are stored by axis, shaped (axes, points), with rows padded to a multiple of `PADDING`.
Each job writes only its own targets, so the result is the same on any number of threads.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from common.simd cimport (
    LANES, v_at_least, v_at_most, v_exp, v_fill, v_gather, v_load, v_load_some, v_log, v_mask_ge,
    v_reciprocal, v_select, v_sqrt, v_store, v_sum, v_zero, vfloat,
)

include "../threads/task.pxi"

cpdef enum:
    PADDING = 32  # two of the widest vectors

cdef enum:
    MAX_AXES = 3
    LOWEST_EXPONENT = -60
    # These give a job some ten microseconds of work.
    JOB_EDGES = 1 << 14
    JOB_PAIRS = 1 << 16
    JOB_STEPS = 1 << 12

ctypedef struct PointArray:
    float* values
    Py_ssize_t stride  # floats from one axis to the next

ctypedef struct AffinityGraph:  # a CSR matrix with a row for each target
    const int64_t* row_starts
    const int32_t* columns
    const float* affinities


cdef PointArray as_point_array(
    const float[:, ::1] array, Py_ssize_t n_axes, Py_ssize_t n_points
) except *:
    """Check that an array has `n_axes` padded rows of at least `n_points`, and describe it."""
    cdef bint is_padded = array.shape[1] % PADDING == 0 and array.shape[1] >= n_points
    if not (is_padded and 1 <= array.shape[0] == n_axes <= MAX_AXES):
        raise ValueError(f"expected {n_axes} padded rows of {n_points} points")
    return PointArray(<float*>&array[0, 0], array.shape[1])


cdef class TargetTask(Task):
    """A task whose jobs are runs of targets, which start at multiples of `PADDING`."""

    cdef list arrays  # that the pointers lead into
    cdef PointArray targets
    cdef Py_ssize_t n_targets, job_size
    cdef int n_axes

    cdef int set_targets(self, targets, Py_ssize_t n_targets, Py_ssize_t job_size) except -1:
        self.arrays = []
        self.n_axes = len(targets)
        self.targets = self.hold(targets, self.n_axes, n_targets)
        self.n_targets = n_targets
        self.job_size = (job_size // PADDING + 1) * PADDING
        self.n_jobs = (n_targets + self.job_size - 1) // self.job_size
        return 0

    cdef PointArray hold(self, array, Py_ssize_t n_axes, Py_ssize_t n_points) except *:
        """Keep an array alive, and describe it as `as_point_array` does."""
        self.arrays.append(array)
        return as_point_array(array, n_axes, n_points)

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        self.run_targets(job * self.job_size, min((job + 1) * self.job_size, self.n_targets))

    cdef void run_targets(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Do the work for targets `start` to `stop`."""


cdef class PairTask(TargetTask):
    """A task in which each target meets all of the first `n_sources` sources.

    It writes or reads one of `sums` for each target, and may write `forces`.
    """

    cdef PointArray sources, forces
    cdef Py_ssize_t n_sources
    cdef float* sums

    def __init__(self, targets, Py_ssize_t n_targets, sources, Py_ssize_t n_sources, forces, sums):
        self.set_targets(targets, n_targets, JOB_PAIRS // max(n_sources, 1))
        self.sources = self.hold(sources, self.n_axes, n_sources)
        self.n_sources = n_sources
        self.forces = self.hold(forces, self.n_axes, n_targets)
        self.sums = self.hold(sums, 1, n_sources if sources is targets else n_targets).values


cdef inline float* at(PointArray points, int axis, Py_ssize_t i) noexcept nogil:
    """Return the address of point `i`'s coordinate on an axis."""
    return points.values + axis * points.stride + i


cdef inline double attract_range(
    AffinityGraph graph, PointArray targets, PointArray sources, PointArray forces,
    Py_ssize_t start, Py_ssize_t stop, int n_axes, bint student_t, bint with_loss,
) noexcept nogil:
    """Do the work of `Attraction`, with one neighbour of the current target in each lane."""
    cdef vfloat[MAX_AXES] diff, force
    cdef vfloat squared, weights, losses
    cdef Py_ssize_t i, j, end
    cdef int axis
    cdef double loss = 0
    for i in range(start, stop):
        losses = v_zero()
        for axis in range(n_axes):
            force[axis] = v_zero()
        j = graph.row_starts[i]
        end = graph.row_starts[i + 1]
        while j < end:
            squared = v_fill(student_t)  # It ends as 1 + |diff|^2, or for SNE as |diff|^2.
            for axis in range(n_axes):
                diff[axis] = v_fill(at(targets, axis, i)[0]) - v_gather(
                    at(sources, axis, 0), graph.columns + j, end - j
                )
                squared = squared + diff[axis] * diff[axis]
            weights = v_load_some(graph.affinities + j, end - j)
            if with_loss:
                losses = losses + weights * (v_log(squared) if student_t else squared)
            if student_t:
                weights = weights * v_reciprocal(squared)
            for axis in range(n_axes):
                force[axis] = force[axis] + weights * diff[axis]
            j += LANES
        for axis in range(n_axes):
            at(forces, axis, i)[0] = v_sum(force[axis])
        if with_loss:
            loss += v_sum(losses)
    return loss


@cython.final
cdef class Attraction(TargetTask):
    """Sets `forces` to each target's sum of `affinity * w * diff` over its neighbours.

    Without `student_t` the kernel is SNE's `exp(-|diff|^2)`, and the sum is of `affinity * diff`.
    Either is the gradient of half of `-sum(affinity * log(kernel))`. With `with_loss`, `losses`
    gets each job's part of that sum. The caller checks that the columns are points of `sources`.
    """

    cdef AffinityGraph graph
    cdef PointArray sources, forces
    cdef bint student_t, with_loss
    cdef double[::1] job_losses
    cdef readonly object losses

    def __init__(
        self, const int64_t[::1] row_starts, const int32_t[::1] columns,
        const float[::1] affinities, targets, sources, forces, *, bint student_t, bint with_loss,
    ):
        cdef Py_ssize_t n_rows = row_starts.shape[0] - 1
        if n_rows < 0 or row_starts[n_rows] > min(columns.shape[0], affinities.shape[0]):
            raise ValueError("the graph's arrays do not fit together")
        self.set_targets(targets, n_rows, JOB_EDGES * n_rows // max(row_starts[n_rows], 1))
        self.arrays += [row_starts, columns, affinities]
        self.graph = AffinityGraph(&row_starts[0], &columns[0], &affinities[0])
        self.sources = self.hold(sources, self.n_axes, 0)
        self.forces = self.hold(forces, self.n_axes, n_rows)
        self.student_t = student_t
        self.with_loss = with_loss
        self.losses = np.zeros(self.n_jobs)
        self.job_losses = self.losses

    cdef void run_targets(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef PointArray y = self.targets
        cdef PointArray x = self.sources
        cdef PointArray out = self.forces
        cdef double loss
        # Constant arguments give the usual case its own compiled loops.
        if self.n_axes == 2 and self.student_t and not self.with_loss:
            loss = attract_range(self.graph, y, x, out, start, stop, 2, True, False)
        elif self.n_axes == 2 and self.student_t:
            loss = attract_range(self.graph, y, x, out, start, stop, 2, True, True)
        else:
            loss = attract_range(
                self.graph, y, x, out, start, stop, self.n_axes, self.student_t, self.with_loss
            )
        if self.with_loss:
            self.job_losses[start // self.job_size] = loss


cdef inline void repel_block(
    PointArray targets, Py_ssize_t first, PointArray sources, Py_ssize_t n_sources,
    PointArray forces, float* kernel_sums, int n_axes,
) noexcept nogil:
    """Do the work of `Repulsion` for two vectors of targets, from target `first` on.

    Each lane holds one target and meets every source, so nothing is summed across lanes.
    """
    cdef vfloat[2][MAX_AXES] y, force
    cdef vfloat[MAX_AXES] diff
    cdef vfloat[2] w_sums
    cdef vfloat w
    cdef Py_ssize_t j
    # This is the source that is the same point as the first target. There may be none.
    cdef Py_ssize_t first_own = first if targets.values == sources.values else n_sources
    cdef int axis, v
    for v in range(2):
        w_sums[v] = v_zero()
        for axis in range(n_axes):
            y[v][axis] = v_load(at(targets, axis, first + v * LANES))
            force[v][axis] = v_zero()
    for j in range(n_sources):
        for v in range(2):
            w = v_fill(1)
            for axis in range(n_axes):
                diff[axis] = y[v][axis] - v_fill(at(sources, axis, j)[0])
                w = w + diff[axis] * diff[axis]
            w = v_reciprocal(w)
            if <size_t>(j - first_own - v * LANES) < LANES:  # A point does not repel itself.
                w = v_select(1 << (j - first_own - v * LANES), v_zero(), w)
            w_sums[v] = w_sums[v] + w
            for axis in range(n_axes):
                force[v][axis] = force[v][axis] + w * w * diff[axis]
    for v in range(2):
        v_store(kernel_sums + first + v * LANES, w_sums[v])
        for axis in range(n_axes):
            v_store(at(forces, axis, first + v * LANES), force[v][axis])


@cython.final
cdef class Repulsion(PairTask):
    """Sets `forces` to each target's sum of `w^2 * diff`, and `sums` to its sum of `w`.

    These are t-SNE's exact repulsion and normaliser. The sums run over all other sources.
    """

    cdef void run_targets(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef PointArray y = self.targets
        cdef PointArray x = self.sources
        while start < stop:
            if self.n_axes == 1:
                repel_block(y, start, x, self.n_sources, self.forces, self.sums, 1)
            elif self.n_axes == 2:
                repel_block(y, start, x, self.n_sources, self.forces, self.sums, 2)
            else:
                repel_block(y, start, x, self.n_sources, self.forces, self.sums, 3)
            start += 2 * LANES


def repel_near(
    const float[:, ::1] points, const int64_t[:, :, ::1] runs, const int64_t[::1] cells,
    float radius, float[:, ::1] forces, float[:, ::1] kernel_sums, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Sum the repulsion and the kernel in three dimensions, for the kernel's short-range part.

    With `u = 1 + |diff|^2`, that part is `(1 - u / (1 + radius^2))^3 / u`, and 0 past `radius`.
    Each point's sum includes the point itself. `runs[cells[i]]` lists the starts and stops of the
    runs of points that may lie within `radius` of point `i`.
    """
    cdef PointArray y = as_point_array(points, 3, stop)
    cdef PointArray out = as_point_array(forces, 3, stop)
    cdef float* sums = as_point_array(kernel_sums, 1, stop).values
    cdef vfloat[MAX_AXES] diff, force
    cdef vfloat u, w, taper, common_factor, weight, total
    cdef vfloat taper_slope = v_fill(1 / (1 + radius * radius))
    cdef float[PADDING] ones
    cdef Py_ssize_t i, j, run, end
    cdef int axis
    if not 0 <= start <= stop <= cells.shape[0] or runs.shape[2] != 2:
        raise ValueError("the cells do not fit the points")
    for i in range(PADDING):
        ones[i] = 1
    with nogil:
        for i in range(start, stop):
            if not 0 <= cells[i] < runs.shape[0]:
                raise ValueError("a point's cell has no runs")
            total = v_zero()
            for axis in range(3):
                force[axis] = v_zero()
            for run in range(runs.shape[1]):
                j = max(runs[cells[i], run, 0], 0)
                end = min(runs[cells[i], run, 1], y.stride)
                while j < end:
                    u = v_fill(1)
                    for axis in range(3):
                        diff[axis] = v_fill(at(y, axis, i)[0]) - v_load_some(
                            at(y, axis, j), end - j
                        )
                        u = u + diff[axis] * diff[axis]
                    w = v_reciprocal(u)
                    # Lanes past the end of the run load 0 in place of 1, and so get no taper.
                    taper = v_at_least(v_load_some(&ones[0], end - j) - u * taper_slope, v_zero())
                    common_factor = taper * taper * w
                    total = total + common_factor * taper
                    weight = common_factor * (taper * w + v_fill(3) * taper_slope)
                    for axis in range(3):
                        force[axis] = force[axis] + weight * diff[axis]
                    j += LANES
            sums[i] = v_sum(total)
            for axis in range(3):
                at(out, axis, i)[0] = v_sum(force[axis])


cdef inline vfloat squared_distances_to(
    PointArray targets, Py_ssize_t first, PointArray sources, Py_ssize_t j, int n_axes, vfloat* diff
) noexcept nogil:
    """Return the squared distances from a vector of targets to source `j`, and fill `diff`.

    A target that is source `j` itself gets infinity.
    """
    cdef vfloat squared = v_zero()
    cdef int axis
    for axis in range(MAX_AXES):
        diff[axis] = v_zero()
        if axis < n_axes:
            diff[axis] = v_load(at(targets, axis, first)) - v_fill(at(sources, axis, j)[0])
            squared = squared + diff[axis] * diff[axis]
    if targets.values == sources.values and 0 <= j - first < LANES:
        return v_select(1 << (j - first), v_fill(INFINITY), squared)
    return squared


cdef inline vfloat clipped_exp(vfloat exponent) noexcept nogil:
    """Return `exp(max(exponent, LOWEST_EXPONENT))`, which is never a slow denormal."""
    return v_exp(v_at_least(exponent, v_fill(LOWEST_EXPONENT)))


@cython.final
cdef class GaussianLogSums(PairTask):
    """Sets `sums` to SNE's log normalisers: `log(sum(exp(-|diff|^2)))` over other sources."""

    cdef void run_targets(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int n_axes = self.n_axes
        cdef PointArray y = self.targets
        cdef PointArray x = self.sources
        cdef Py_ssize_t n_sources = self.n_sources
        cdef float* logs = self.sums
        cdef vfloat[MAX_AXES] diff
        cdef vfloat nearest, total
        cdef Py_ssize_t j
        while start < stop:
            # The nearest distance is factored out, or an isolated point's sum would underflow.
            nearest = v_fill(INFINITY)
            for j in range(n_sources):
                nearest = v_at_most(nearest, squared_distances_to(y, start, x, j, n_axes, diff))
            total = v_zero()
            for j in range(n_sources):
                total = total + clipped_exp(
                    nearest - squared_distances_to(y, start, x, j, n_axes, diff)
                )
            v_store(logs + start, v_log(total) - nearest)
            start += LANES


@cython.final
cdef class GaussianRepulsion(PairTask):
    """Sets `forces` to SNE's repulsion: each target's sum of `q(j|i) * diff` over the sources.

    If the sources are the targets, `q(i|j) * diff` is added too. The probabilities are
    `q(j|i) = exp(-|diff|^2 - sums[i])`, with `sums` from `GaussianLogSums`.
    """

    cdef void run_targets(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int n_axes = self.n_axes
        cdef PointArray y = self.targets
        cdef PointArray x = self.sources
        cdef PointArray out = self.forces
        cdef Py_ssize_t n_sources = self.n_sources
        cdef bint is_mutual = y.values == x.values
        cdef const float* logs = self.sums
        cdef vfloat[MAX_AXES] diff, force
        cdef vfloat squared, q
        cdef Py_ssize_t j
        cdef int axis
        while start < stop:
            for axis in range(MAX_AXES):
                force[axis] = v_zero()
            for j in range(n_sources):
                squared = squared_distances_to(y, start, x, j, n_axes, diff)
                q = clipped_exp(v_at_most(-squared - v_load(logs + start), v_zero()))
                if is_mutual:
                    q = q + clipped_exp(v_at_most(-squared - v_fill(logs[j]), v_zero()))
                for axis in range(MAX_AXES):
                    force[axis] = force[axis] + q * diff[axis]
            for axis in range(n_axes):
                v_store(at(out, axis, start), force[axis])
            start += LANES


@cython.final
cdef class GradientStep(TargetTask):
    """Moves all points against `attraction_rate * attraction - repulsion_rate * repulsion`.

    `scales` has one more factor for each point's forces. `points`, `velocities` and `gains` are
    updated in place. A coordinate's gain grows while its velocity runs downhill, and shrinks once
    it overshoots (Jacobs 1988). No point moves farther than `max_step`.
    """

    cdef PointArray velocities, gains, attraction, repulsion, scales
    cdef float momentum, max_step
    cdef public float attraction_rate, repulsion_rate

    def __init__(
        self, points, *, velocities, gains, attraction, repulsion, scales, float momentum,
        float max_step,
    ):
        self.set_targets(points, points.shape[1], JOB_STEPS)
        self.velocities = self.hold(velocities, self.n_axes, self.n_targets)
        self.gains = self.hold(gains, self.n_axes, self.n_targets)
        self.attraction = self.hold(attraction, self.n_axes, self.n_targets)
        self.repulsion = self.hold(repulsion, self.n_axes, self.n_targets)
        self.scales = self.hold(scales, 1, self.n_targets)
        self.momentum = momentum
        self.max_step = max_step

    cdef void run_targets(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef vfloat gradient, gain, velocity, squared_speed, braking
        cdef vfloat max_step = v_fill(self.max_step)
        cdef uint32_t has_overshot
        cdef Py_ssize_t i = start
        cdef int axis
        while i < stop:
            squared_speed = max_step * max_step * v_fill(1e-10)  # This avoids a division by zero.
            for axis in range(self.n_axes):
                gradient = v_load(at(self.scales, 0, i)) * (
                    v_fill(self.attraction_rate) * v_load(at(self.attraction, axis, i))
                    - v_fill(self.repulsion_rate) * v_load(at(self.repulsion, axis, i))
                )
                gain = v_load(at(self.gains, axis, i))
                velocity = v_load(at(self.velocities, axis, i))
                has_overshot = v_mask_ge(gradient * velocity, v_zero())
                gain = v_select(has_overshot, gain * v_fill(0.8) + v_fill(0.01), gain + v_fill(0.2))
                velocity = v_fill(self.momentum) * velocity - gain * gradient
                squared_speed = squared_speed + velocity * velocity
                v_store(at(self.gains, axis, i), gain)
                v_store(at(self.velocities, axis, i), velocity)
            braking = v_at_most(max_step / v_sqrt(squared_speed), v_fill(1))
            for axis in range(self.n_axes):
                velocity = v_load(at(self.velocities, axis, i)) * braking
                v_store(at(self.velocities, axis, i), velocity)
                v_store(at(self.targets, axis, i), v_load(at(self.targets, axis, i)) + velocity)
            i += LANES
