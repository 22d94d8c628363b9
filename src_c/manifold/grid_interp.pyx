"""Spreads points onto a regular grid, and interpolates a grid at points, by cubic B-splines.

Points are shaped (axes, points). A grid always has three axes. If the points have fewer, they use
the grid's last axes, from `first_axis` on, and the leading axes have length 1. Node `i` of an axis
lies at `origin + i * spacing`.
"""

cimport cython
from libc.string cimport memset

include "../threads/task.pxi"

cdef enum:
    JOB_POINTS = 1024
    MAX_AXES = 3
    TAPS = 4  # nodes along each axis that a point's spline touches

ctypedef struct Grid:
    float* nodes
    Py_ssize_t[MAX_AXES] shape
    Py_ssize_t[MAX_AXES] strides  # in floats
    float[MAX_AXES] origin
    float inverse_spacing

# The block of nodes around one point, and the spline's coefficients for them along each axis.
ctypedef struct Stencil:
    float* first_node
    Py_ssize_t first_row  # that node's place along axis 1
    float[MAX_AXES][TAPS] weights
    float[MAX_AXES][TAPS] slopes  # the weights' derivatives, in units of the spacing
    float[MAX_AXES] self_force_shape  # t (1 - t) (1 - 2 t), at the point's offset t in its cell


cdef class GridTask(Task):
    """A task for the first `n_points` points and a grid, which it keeps alive."""

    cdef Grid grid
    cdef const float[:, ::1] points
    cdef float[:, :, :] nodes
    cdef Py_ssize_t n_points
    cdef int first_axis

    def __init__(
        self, const float[:, ::1] points, Py_ssize_t n_points, float[:, :, :] nodes,
        const float[::1] origin, float spacing,
    ):
        cdef int axis
        cdef int first_axis = MAX_AXES - origin.shape[0]
        if points.shape[0] != origin.shape[0] or not 0 <= n_points <= points.shape[1]:
            raise ValueError("the points do not fit the grid")
        if not 0 <= first_axis < MAX_AXES or nodes.strides[2] != sizeof(float):
            raise ValueError("the grid needs one to three axes, and contiguous rows")
        for axis in range(MAX_AXES):
            if nodes.shape[axis] < (1 if axis < first_axis else TAPS):
                raise ValueError("the grid is too small, or has other axes than the points")
            self.grid.shape[axis] = nodes.shape[axis]
            self.grid.strides[axis] = nodes.strides[axis] // <Py_ssize_t>sizeof(float)
            self.grid.origin[axis] = origin[axis - first_axis] if axis >= first_axis else 0
        self.grid.nodes = &nodes[0, 0, 0]
        self.grid.inverse_spacing = 1 / spacing
        self.points = points
        self.nodes = nodes
        self.n_points = n_points
        self.first_axis = first_axis


cdef inline float place_on_axis(const Grid* grid, float coordinate, int axis) noexcept nogil:
    """Return a coordinate in units of nodes, kept far enough from the edges for a stencil."""
    cdef float place = (coordinate - grid.origin[axis]) * grid.inverse_spacing
    return min(place if place > 1 else 1, grid.shape[axis] - 2)


cdef inline void find_stencil(
    const Grid* grid, const float* point, Py_ssize_t stride, int first_axis, Stencil* stencil
) noexcept nogil:
    """Fill `stencil` for a point whose coordinates lie `stride` floats apart.

    A point outside the grid is treated as lying on the grid's edge.
    """
    cdef Py_ssize_t node
    cdef Py_ssize_t offset = 0
    cdef float t, u  # the point's distances to the two ends of its cell, as shares of the spacing
    cdef float sixth = 1.0 / 6
    cdef float half = 0.5
    cdef int axis
    stencil.first_row = 0
    for axis in range(first_axis):
        stencil.weights[axis][0] = 1
        stencil.slopes[axis][0] = 0
    for axis in range(first_axis, MAX_AXES):
        t = place_on_axis(grid, point[(axis - first_axis) * stride], axis)
        node = min(<Py_ssize_t>t, grid.shape[axis] - 3)
        if axis == 1:
            stencil.first_row = node - 1
        t -= node
        u = 1 - t
        stencil.self_force_shape[axis] = t * u * (u - t)
        offset += (node - 1) * (grid.strides[axis] if axis < 2 else 1)
        stencil.weights[axis][0] = sixth * u * u * u
        stencil.weights[axis][3] = sixth * t * t * t
        stencil.weights[axis][1] = 4 * sixth + t * t * (half * t - 1)
        stencil.weights[axis][2] = 4 * sixth + u * u * (half * u - 1)
        stencil.slopes[axis][0] = -half * u * u
        stencil.slopes[axis][3] = half * t * t
        stencil.slopes[axis][1] = t * (3 * half * t - 2)
        stencil.slopes[axis][2] = u * (2 - 3 * half * u)
    stencil.first_node = grid.nodes + offset


cdef inline void spread_points(
    Grid grid, const float* points, Py_ssize_t stride, Py_ssize_t n_points, int first_axis,
    Py_ssize_t low, Py_ssize_t high,
) noexcept nogil:
    """Add each point's spline weights to the nodes of its stencil in rows `low` to `high`."""
    cdef Stencil stencil
    cdef Py_ssize_t i
    cdef int a, b, c
    cdef float* line
    cdef float row
    cdef bint is_band = high - low < grid.shape[1]
    for i in range(n_points):
        if is_band:
            row = place_on_axis(&grid, points[(1 - first_axis) * stride + i], 1)
            if not low - TAPS < row < high + TAPS:
                continue
        find_stencil(&grid, points + i, stride, first_axis, &stencil)
        for a in range(TAPS if first_axis < 1 else 1):
            for b in range(TAPS if first_axis < 2 else 1):
                if is_band and not low <= stencil.first_row + b < high:
                    continue
                line = stencil.first_node + a * grid.strides[0] + b * grid.strides[1]
                for c in range(TAPS):
                    line[c] += stencil.weights[0][a] * stencil.weights[1][b] * stencil.weights[2][c]


@cython.final
cdef class Spreading(GridTask):
    """Sets the grid's nodes to a unit of mass for each point.

    Each of `n_bands` jobs reads all points, and writes a band of rows. So a node's sum has the
    same order for any number of bands.
    """

    def __init__(
        self, points, Py_ssize_t n_points, nodes, origin, float spacing, Py_ssize_t n_bands=1
    ):
        GridTask.__init__(self, points, n_points, nodes, origin, spacing)
        self.n_jobs = max(n_bands, 1) if self.first_axis < 2 else 1

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        cdef Py_ssize_t a, b
        cdef const float* points = &self.points[0, 0]
        cdef Py_ssize_t stride = self.points.shape[1]
        cdef Py_ssize_t low = self.nodes.shape[1] * job // self.n_jobs
        cdef Py_ssize_t high = self.nodes.shape[1] * (job + 1) // self.n_jobs
        for a in range(self.nodes.shape[0]):
            for b in range(low, high):
                memset(&self.nodes[a, b, 0], 0, self.nodes.shape[2] * sizeof(float))
        if self.first_axis == 1:  # A constant argument gives the usual case its own compiled loop.
            spread_points(self.grid, points, stride, self.n_points, 1, low, high)
        else:
            spread_points(self.grid, points, stride, self.n_points, self.first_axis, low, high)


cdef inline void interpolate_points(
    Grid grid, const float* points, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop,
    int first_axis, float offset, float gradient_scale, float self_force, float* values,
    float* gradients,
) noexcept nogil:
    """Do the work of `Interpolation` for points `start` to `stop`.

    The stencil is first reduced over the grid's two leading axes, and then over its last.
    """
    cdef Stencil stencil
    # For each tap of the last axis: the derivative by axis 0, that by axis 1, and the value.
    cdef float[MAX_AXES][TAPS] sums
    cdef float node, slope
    cdef Py_ssize_t i
    cdef int a, b, c, axis
    for i in range(start, stop):
        find_stencil(&grid, points + i, stride, first_axis, &stencil)
        for c in range(TAPS):
            sums[0][c] = sums[1][c] = sums[2][c] = 0
        for a in range(TAPS if first_axis < 1 else 1):
            for b in range(TAPS if first_axis < 2 else 1):
                for c in range(TAPS):
                    node = stencil.first_node[a * grid.strides[0] + b * grid.strides[1] + c]
                    sums[0][c] += stencil.slopes[0][a] * stencil.weights[1][b] * node
                    sums[1][c] += stencil.weights[0][a] * stencil.slopes[1][b] * node
                    sums[2][c] += stencil.weights[0][a] * stencil.weights[1][b] * node
        values[i] = dot_taps(sums[2], stencil.weights[2]) + offset
        for axis in range(first_axis, MAX_AXES):
            slope = dot_taps(
                sums[axis], &stencil.slopes[2][0] if axis == 2 else &stencil.weights[2][0]
            )
            gradients[(axis - first_axis) * stride + i] = (
                gradient_scale * grid.inverse_spacing * slope
                - self_force * stencil.self_force_shape[axis]
            )


cdef inline float dot_taps(const float* a, const float* b) noexcept nogil:
    """Return the dot product of two arrays of `TAPS` floats."""
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


@cython.final
cdef class Interpolation(GridTask):
    """Writes the spline's value plus `offset`, and its gradient times `gradient_scale`, at points.

    `self_force * t (1 - t) (1 - 2 t)` is subtracted from each component of the gradient, where `t`
    is the point's offset in its cell along that axis. That cancels the force that a point which
    was spread onto the grid exerts on itself.
    """

    cdef float offset, gradient_scale, self_force
    cdef float[::1] values
    cdef float[:, ::1] gradients

    def __init__(
        self, points, Py_ssize_t n_points, nodes, origin, float spacing, *, float offset,
        float gradient_scale, float self_force, float[::1] values, float[:, ::1] gradients,
    ):
        GridTask.__init__(self, points, n_points, nodes, origin, spacing)
        if not (
            self.points.shape[0] == gradients.shape[0]
            and self.points.shape[1] == values.shape[0] == gradients.shape[1]
        ):
            raise ValueError("the points do not fit the results")
        self.offset = offset
        self.gradient_scale = gradient_scale
        self.self_force = self_force
        self.values = values
        self.gradients = gradients
        self.n_jobs = (n_points + JOB_POINTS - 1) // JOB_POINTS

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        if self.first_axis == 1:  # A constant argument gives the usual case its own compiled loop.
            self.interpolate(job * JOB_POINTS, 1)
        else:
            self.interpolate(job * JOB_POINTS, self.first_axis)

    cdef inline void interpolate(self, Py_ssize_t start, int first_axis) noexcept nogil:
        interpolate_points(
            self.grid, &self.points[0, 0], self.points.shape[1], start,
            min(start + JOB_POINTS, self.n_points), first_axis, self.offset, self.gradient_scale,
            self.self_force, &self.values[0], &self.gradients[0, 0],
        )
