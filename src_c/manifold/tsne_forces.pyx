"""The forces of t-SNE and SNE, and the step that follows them.

Points are stored by axis, shaped (axes, points), with rows padded to a multiple of `PADDING`.
Each call writes only points `start` to `stop`, so the result is the same on any threads.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from common.simd cimport (
    LANES, v_at_least, v_at_most, v_exp, v_fill, v_gather, v_load, v_load_some, v_log, v_mask_ge,
    v_reciprocal, v_select, v_sqrt, v_store, v_sum, v_zero, vfloat,
)

cpdef enum:
    PADDING = 32

cdef enum:
    MAX_AXES = 3
    LOWEST_EXPONENT = -60

ctypedef struct Points:
    float* values
    Py_ssize_t stride


cdef Points as_points(const float[:, ::1] array, Py_ssize_t n_axes, Py_ssize_t n) except *:
    cdef bint padded = array.shape[1] % PADDING == 0 and array.shape[1] >= n
    if not (padded and 1 <= array.shape[0] == n_axes <= MAX_AXES):
        raise ValueError(f"expected {n_axes} padded rows of {n} points")
    return Points(<float*>&array[0, 0], array.shape[1])


cdef int check_start(Py_ssize_t start) except -1:
    if start < 0 or start % PADDING:
        raise ValueError(f"start must be a multiple of {PADDING}")
    return 0


cdef inline float* at(Points points, int axis, Py_ssize_t i) noexcept nogil:
    return points.values + axis * points.stride + i


ctypedef struct Graph:
    const int64_t* row_starts
    const int32_t* columns
    const float* weights


cdef inline double attract_range(
    Graph graph, Points targets, Points sources, Points forces, Py_ssize_t start, Py_ssize_t stop,
    int n_axes, bint heavy_tails, bint with_loss,
) noexcept nogil:
    cdef vfloat[MAX_AXES] gaps, sums
    cdef vfloat squares, weights, losses
    cdef Py_ssize_t i, j, end
    cdef int axis
    cdef double loss = 0
    for i in range(start, stop):
        losses = v_zero()
        for axis in range(n_axes):
            sums[axis] = v_zero()
        j, end = graph.row_starts[i], graph.row_starts[i + 1]
        while j < end:
            squares = v_fill(heavy_tails)
            for axis in range(n_axes):
                gaps[axis] = v_fill(at(targets, axis, i)[0]) - v_gather(
                    at(sources, axis, 0), graph.columns + j, end - j
                )
                squares = squares + gaps[axis] * gaps[axis]
            weights = v_load_some(graph.weights + j, end - j)
            if with_loss:
                losses = losses + weights * (v_log(squares) if heavy_tails else squares)
            if heavy_tails:
                weights = weights * v_reciprocal(squares)
            for axis in range(n_axes):
                sums[axis] = sums[axis] + weights * gaps[axis]
            j += LANES
        for axis in range(n_axes):
            at(forces, axis, i)[0] = v_sum(sums[axis])
        if with_loss:
            loss += v_sum(losses)
    return loss


def attract(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] weights,
    const float[:, ::1] targets, const float[:, ::1] sources, float[:, ::1] forces,
    Py_ssize_t start, Py_ssize_t stop, bint heavy_tails, bint with_loss,
):
    """Set `forces` to the gradient of half of `-sum(weights * log(similarity))` in the targets.

    Return that whole sum if `with_loss`. The columns must be points of `sources`.
    """
    cdef int n_axes = targets.shape[0]
    cdef Points y = as_points(targets, n_axes, stop), x = as_points(sources, n_axes, 0)
    cdef Points f = as_points(forces, n_axes, stop)
    cdef Graph graph = Graph(&row_starts[0], &columns[0], &weights[0])
    cdef double loss
    if not (0 <= start <= stop < row_starts.shape[0] and row_starts[stop] <= columns.shape[0]):
        raise ValueError("the rows do not fit the graph")
    with nogil:
        if n_axes == 2 and heavy_tails and not with_loss:  # the usual case, compiled on its own
            loss = attract_range(graph, y, x, f, start, stop, 2, True, False)
        else:
            loss = attract_range(graph, y, x, f, start, stop, n_axes, heavy_tails, with_loss)
    return loss


cdef inline void repel_block(
    Points targets, Py_ssize_t first, Points sources, Py_ssize_t n_sources, Points forces,
    float* totals, int n_axes,
) noexcept nogil:
    """Two vectors of targets meet each source, so nothing is summed across lanes."""
    cdef vfloat[2][MAX_AXES] y, sums
    cdef vfloat[MAX_AXES] gaps
    cdef vfloat[2] similarities
    cdef vfloat w
    cdef Py_ssize_t j, twins = first if targets.values == sources.values else n_sources
    cdef int axis, v
    for v in range(2):
        similarities[v] = v_zero()
        for axis in range(n_axes):
            y[v][axis], sums[v][axis] = v_load(at(targets, axis, first + v * LANES)), v_zero()
    for j in range(n_sources):
        for v in range(2):
            w = v_fill(1)
            for axis in range(n_axes):
                gaps[axis] = y[v][axis] - v_fill(at(sources, axis, j)[0])
                w = w + gaps[axis] * gaps[axis]
            w = v_reciprocal(w)
            if <size_t>(j - twins - v * LANES) < LANES:
                w = v_select(1 << (j - twins - v * LANES), v_zero(), w)
            similarities[v] = similarities[v] + w
            for axis in range(n_axes):
                sums[v][axis] = sums[v][axis] + w * w * gaps[axis]
    for v in range(2):
        v_store(totals + first + v * LANES, similarities[v])
        for axis in range(n_axes):
            v_store(at(forces, axis, first + v * LANES), sums[v][axis])


def repel(
    const float[:, ::1] targets, const float[:, ::1] sources, Py_ssize_t n_sources,
    float[:, ::1] forces, float[:, ::1] totals, Py_ssize_t start, Py_ssize_t stop,
):
    """With `w = 1 / (1 + |gap|^2)`, sum `w^2 gap` and `w` over the other sources."""
    cdef int n_axes = targets.shape[0]
    cdef Points y = as_points(targets, n_axes, stop), x = as_points(sources, n_axes, n_sources)
    cdef Points f = as_points(forces, n_axes, stop)
    cdef float* z = as_points(totals, 1, stop).values
    check_start(start)
    with nogil:
        while start < stop:
            if n_axes == 1:
                repel_block(y, start, x, n_sources, f, z, 1)
            elif n_axes == 2:
                repel_block(y, start, x, n_sources, f, z, 2)
            else:
                repel_block(y, start, x, n_sources, f, z, 3)
            start += 2 * LANES


cdef inline vfloat gaps_to(
    Points targets, Py_ssize_t first, Points sources, Py_ssize_t j, int n_axes, vfloat* gaps
) noexcept nogil:
    """Return squared distances to source `j`; infinity where a target is that very point."""
    cdef vfloat squares = v_zero()
    cdef int axis
    for axis in range(MAX_AXES):
        gaps[axis] = v_zero()
        if axis < n_axes:
            gaps[axis] = v_load(at(targets, axis, first)) - v_fill(at(sources, axis, j)[0])
            squares = squares + gaps[axis] * gaps[axis]
    if targets.values == sources.values and 0 <= j - first < LANES:
        return v_select(1 << (j - first), v_fill(INFINITY), squares)
    return squares


cdef inline vfloat decay(vfloat exponent) noexcept nogil:
    return v_exp(v_at_least(exponent, v_fill(LOWEST_EXPONENT)))


def repel_near(
    const float[:, ::1] points, const int64_t[:, :, ::1] runs, const int64_t[::1] cells,
    float radius, float[:, ::1] forces, float[:, ::1] totals, Py_ssize_t start, Py_ssize_t stop,
):
    """Do what `repel` does in three dimensions, for the kernel's part that ends at `radius`.

    With `u = 1 + r^2`, that part is `(1 - u / (1 + radius^2))^3 / u`. Each point meets itself too.
    `runs[cells[i]]` lists the starts and stops of the runs of points that may be near point `i`.
    """
    cdef Points y = as_points(points, 3, stop), f = as_points(forces, 3, stop)
    cdef float* potentials = as_points(totals, 1, stop).values
    cdef vfloat[MAX_AXES] gaps, sums
    cdef vfloat u, inverse, taper, shared, weight, total
    cdef vfloat fall = v_fill(1 / (1 + radius * radius))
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
                sums[axis] = v_zero()
            for run in range(runs.shape[1]):
                j = max(runs[cells[i], run, 0], 0)
                end = min(runs[cells[i], run, 1], y.stride)
                while j < end:
                    u = v_fill(1)
                    for axis in range(3):
                        gaps[axis] = v_fill(at(y, axis, i)[0]) - v_load_some(
                            at(y, axis, j), end - j
                        )
                        u = u + gaps[axis] * gaps[axis]
                    inverse = v_reciprocal(u)
                    # Lanes past the end of the run get a taper of zero.
                    taper = v_at_least(v_load_some(&ones[0], end - j) - u * fall, v_zero())
                    shared = taper * taper * inverse
                    total = total + shared * taper
                    weight = shared * (taper * inverse + v_fill(3) * fall)
                    for axis in range(3):
                        sums[axis] = sums[axis] + weight * gaps[axis]
                    j += LANES
            potentials[i] = v_sum(total)
            for axis in range(3):
                at(f, axis, i)[0] = v_sum(sums[axis])


def gaussian_totals(
    const float[:, ::1] targets, const float[:, ::1] sources, Py_ssize_t n_sources,
    float[:, ::1] log_totals, Py_ssize_t start, Py_ssize_t stop,
):
    """Set `log_totals` to `log(sum(exp(-|gap|^2)))` over the other sources."""
    cdef int n_axes = targets.shape[0]
    cdef Points y = as_points(targets, n_axes, stop), x = as_points(sources, n_axes, n_sources)
    cdef float* logs = as_points(log_totals, 1, stop).values
    cdef vfloat[MAX_AXES] gaps
    cdef vfloat nearest, total
    cdef Py_ssize_t j
    check_start(start)
    with nogil:
        while start < stop:
            nearest, total = v_fill(INFINITY), v_zero()
            for j in range(n_sources):  # without it, a lonely point's sum would be 0
                nearest = v_at_most(nearest, gaps_to(y, start, x, j, n_axes, gaps))
            for j in range(n_sources):
                total = total + decay(nearest - gaps_to(y, start, x, j, n_axes, gaps))
            v_store(logs + start, v_log(total) - nearest)
            start += LANES


def gaussian_repel(
    const float[:, ::1] targets, const float[:, ::1] sources, Py_ssize_t n_sources,
    const float[:, ::1] log_totals, float[:, ::1] forces, Py_ssize_t start, Py_ssize_t stop,
):
    """Sum `q(j|i) gap` over the sources, and `q(i|j) gap` too if they are the targets."""
    cdef int axis, n_axes = targets.shape[0]
    cdef Points y = as_points(targets, n_axes, stop), x = as_points(sources, n_axes, n_sources)
    cdef Points f = as_points(forces, n_axes, stop)
    cdef bint mutual = y.values == x.values
    cdef const float* logs = as_points(log_totals, 1, n_sources if mutual else stop).values
    cdef vfloat[MAX_AXES] gaps, sums
    cdef vfloat squares, q
    cdef Py_ssize_t j
    check_start(start)
    with nogil:
        while start < stop:
            for axis in range(MAX_AXES):
                sums[axis] = v_zero()
            for j in range(n_sources):
                squares = gaps_to(y, start, x, j, n_axes, gaps)
                q = decay(v_at_most(-squares - v_load(logs + start), v_zero()))
                if mutual:
                    q = q + decay(v_at_most(-squares - v_fill(logs[j]), v_zero()))
                for axis in range(MAX_AXES):
                    sums[axis] = sums[axis] + q * gaps[axis]
            for axis in range(n_axes):
                v_store(at(f, axis, start), sums[axis])
            start += LANES


def step(
    float[:, ::1] points, float[:, ::1] velocities, float[:, ::1] gains,
    const float[:, ::1] pulls, const float[:, ::1] pushes, float pull_rate, float push_rate,
    float momentum, float max_step,
):
    """Move against `pull_rate * pulls - push_rate * pushes`, with momentum and Jacobs's gains."""
    cdef int axis, n_axes = points.shape[0]
    cdef Py_ssize_t i = 0, n = points.shape[1]
    cdef Points y = as_points(points, n_axes, n), v = as_points(velocities, n_axes, n)
    cdef Points g = as_points(gains, n_axes, n), a = as_points(pulls, n_axes, n)
    cdef Points r = as_points(pushes, n_axes, n)
    cdef vfloat gradient, gain, velocity, squares
    cdef uint32_t overshot
    with nogil:
        while i < n:
            squares = v_fill(max_step * max_step * 1e-10)
            for axis in range(n_axes):
                gradient = v_fill(pull_rate) * v_load(at(a, axis, i))
                gradient = gradient - v_fill(push_rate) * v_load(at(r, axis, i))
                gain, velocity = v_load(at(g, axis, i)), v_load(at(v, axis, i))
                overshot = v_mask_ge(gradient * velocity, v_zero())
                gain = v_select(overshot, gain * v_fill(0.8) + v_fill(0.01), gain + v_fill(0.2))
                velocity = v_fill(momentum) * velocity - gain * gradient
                squares = squares + velocity * velocity
                v_store(at(g, axis, i), gain)
                v_store(at(v, axis, i), velocity)
            for axis in range(n_axes):
                velocity = v_load(at(v, axis, i))
                velocity = velocity * v_at_most(v_fill(max_step) / v_sqrt(squares), v_fill(1))
                v_store(at(v, axis, i), velocity)
                v_store(at(y, axis, i), v_load(at(y, axis, i)) + velocity)
            i += LANES
