"""Between points and a regular grid, by cubic B-splines.

Points are shaped (axes, points). Grids have three axes; the leading ones that points lack have
length 1. Node `i` of an axis lies at `origin + i * spacing`.
"""

cdef enum:
    MAX_AXES = 3
    TAPS = 4

ctypedef struct Mesh:
    float* nodes
    Py_ssize_t[MAX_AXES] shape
    float[MAX_AXES] origin
    float per_spacing

ctypedef struct Stencil:
    float* corner
    float[MAX_AXES][TAPS] weights
    float[MAX_AXES][TAPS] slopes
    float[MAX_AXES] ripples  # the shape of a point's pull on itself, across a cell


cdef Mesh as_mesh(const float[:, :, ::1] grid, const float[::1] origin, float spacing) except *:
    cdef Mesh mesh
    cdef int axis, first = MAX_AXES - origin.shape[0]
    mesh.nodes, mesh.per_spacing = <float*>&grid[0, 0, 0], 1 / spacing
    for axis in range(MAX_AXES):
        if not 0 <= first < MAX_AXES or grid.shape[axis] < (TAPS if axis >= first else 1):
            raise ValueError("the grid is too small, or has other axes than the points")
        mesh.shape[axis] = grid.shape[axis]
        mesh.origin[axis] = origin[axis - first] if axis >= first else 0
    return mesh


cdef inline void find_stencil(
    const Mesh* mesh, const float* point, Py_ssize_t stride, int first, Stencil* stencil
) noexcept nogil:
    """A point outside the grid is taken to its edge."""
    cdef Py_ssize_t node, offset = 0
    cdef float t, u, sixth = 1.0 / 6, half = 0.5
    cdef int axis
    for axis in range(first):
        stencil.weights[axis][0], stencil.slopes[axis][0] = 1, 0
    for axis in range(first, MAX_AXES):
        t = (point[(axis - first) * stride] - mesh.origin[axis]) * mesh.per_spacing
        t = min(t if t > 1 else 1, mesh.shape[axis] - 2)
        node = min(<Py_ssize_t>t, mesh.shape[axis] - 3)
        t -= node
        u = 1 - t
        stencil.ripples[axis] = t * u * (u - t)
        offset = offset * mesh.shape[axis] + node - 1
        stencil.weights[axis][0], stencil.weights[axis][3] = sixth * u * u * u, sixth * t * t * t
        stencil.weights[axis][1] = 4 * sixth + t * t * (half * t - 1)
        stencil.weights[axis][2] = 4 * sixth + u * u * (half * u - 1)
        stencil.slopes[axis][0], stencil.slopes[axis][3] = -half * u * u, half * t * t
        stencil.slopes[axis][1] = t * (3 * half * t - 2)
        stencil.slopes[axis][2] = u * (2 - 3 * half * u)
    stencil.corner = mesh.nodes + offset


cdef inline void spread_points(
    Mesh mesh, const float* points, Py_ssize_t stride, Py_ssize_t n, int first
) noexcept nogil:
    cdef Stencil s
    cdef Py_ssize_t i
    cdef int a, b, c
    cdef float* line
    for i in range(n):
        find_stencil(&mesh, points + i, stride, first, &s)
        for a in range(TAPS if first < 1 else 1):
            for b in range(TAPS if first < 2 else 1):
                line = s.corner + (a * mesh.shape[1] + b) * mesh.shape[2]
                for c in range(TAPS):
                    line[c] += s.weights[0][a] * s.weights[1][b] * s.weights[2][c]


def spread(
    const float[:, ::1] points, Py_ssize_t n, float[:, :, ::1] grid, const float[::1] origin,
    float spacing,
):
    """Add a unit of mass to the grid for each of the first `n` points."""
    cdef Mesh mesh = as_mesh(grid, origin, spacing)
    if points.shape[0] != origin.shape[0] or n > points.shape[1]:
        raise ValueError("the points do not fit the grid")
    with nogil:
        if points.shape[0] == 2:  # the usual case, compiled on its own
            spread_points(mesh, &points[0, 0], points.shape[1], n, 1)
        else:
            spread_points(mesh, &points[0, 0], points.shape[1], n, MAX_AXES - points.shape[0])


cdef inline void sample_points(
    Mesh mesh, const float* points, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop, int first,
    float scale, float ripple, float* values, float* gradients,
) noexcept nogil:
    cdef Stencil s
    cdef float[MAX_AXES][TAPS] sums  # along the last axis: by slope on each other axis, or by none
    cdef float node
    cdef Py_ssize_t i
    cdef int a, b, c
    for i in range(start, stop):
        find_stencil(&mesh, points + i, stride, first, &s)
        for c in range(TAPS):
            sums[0][c] = sums[1][c] = sums[2][c] = 0
        for a in range(TAPS if first < 1 else 1):
            for b in range(TAPS if first < 2 else 1):
                for c in range(TAPS):
                    node = s.corner[(a * mesh.shape[1] + b) * mesh.shape[2] + c]
                    sums[0][c] += s.slopes[0][a] * s.weights[1][b] * node
                    sums[1][c] += s.weights[0][a] * s.slopes[1][b] * node
                    sums[2][c] += s.weights[0][a] * s.weights[1][b] * node
        values[i] = dot_taps(sums[2], s.weights[2])
        for a in range(first, MAX_AXES):
            node = dot_taps(sums[a], &s.slopes[2][0] if a == 2 else &s.weights[2][0])
            gradients[(a - first) * stride + i] = (
                scale * mesh.per_spacing * node - ripple * s.ripples[a]
            )


cdef inline float dot_taps(const float* a, const float* b) noexcept nogil:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


def sample(
    const float[:, ::1] points, Py_ssize_t start, Py_ssize_t stop, const float[:, :, ::1] grid,
    const float[::1] origin, float spacing, float scale, float ripple, float[::1] values,
    float[:, ::1] gradients,
):
    """Write the spline's value at each point, and its gradient times `scale`.

    From each component, `ripple * t (1 - t) (1 - 2 t)` is taken off, where `t` is the point's place
    in its cell along that axis.
    """
    cdef Mesh mesh = as_mesh(grid, origin, spacing)
    cdef Py_ssize_t stride = points.shape[1]
    cdef int first = MAX_AXES - points.shape[0]
    if not (
        points.shape[0] == origin.shape[0] == gradients.shape[0]
        and 0 <= start <= stop <= stride == values.shape[0] == gradients.shape[1]
    ):
        raise ValueError("the points do not fit the grid or the results")
    cdef const float* y = &points[0, 0]
    cdef float* slopes = &gradients[0, 0]
    with nogil:
        if first == 1:
            sample_points(mesh, y, stride, start, stop, 1, scale, ripple, &values[0], slopes)
        else:
            sample_points(mesh, y, stride, start, stop, first, scale, ripple, &values[0], slopes)
