# Part of probing.pyx: which cells a query probes.
#
# Cells are taken in the order of their centroids' scores. The cost of a cell is the number of slots
# before it, times the fourth power of how much farther it is than the first. A query probes while
# that is within its budget, so one that lies deep in a cluster stops early.

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from common.simd cimport LANES, v_at_least, v_fill, v_load, v_store, vfloat
from ivf.panels cimport argmax

cpdef enum:
    TOURNAMENT_WIDTH = 128  # Centroids are padded to a multiple of this.
    BUDGETS_PER_OCTAVE = 4  # Budget `i` is for a rank of 2 ** (i // 4) * (1 + i % 4 / 4) or less.

ctypedef struct Cells:
    Py_ssize_t n_cells
    Py_ssize_t n_padded
    const float* centroids  # in panels
    const float* offsets  # what is added to a query's product with each centroid
    const float* anchors  # the factor that takes each centroid to its anchor
    const int64_t* first_blocks
    const int32_t* sizes  # in slots
    const uint8_t* blocks
    const int32_t* rows  # of each slot, or -1
    Py_ssize_t n_octets
    Py_ssize_t n_rows
    float spread  # the least by which a gap between scores is divided
    bint by_distance

# A query's way through the cells.
ctypedef struct Route:
    # The scores are a matrix of `TOURNAMENT_WIDTH` columns, and `winners` has the best of each.
    float* scores
    float[TOURNAMENT_WIDTH] winners
    float first_score
    float inverse_spread
    float n_slots  # in the cells before this one
    Py_ssize_t cell
    float score
    float cost


cdef inline void start_route(
    Route* route, const Cells* cells, float* scores, float squared_norm
) noexcept nogil:
    """Start before the first cell, with a query's `scores` for all centroids, which it uses up."""
    cdef Py_ssize_t i, column
    cdef vfloat best
    for column from 0 <= column < TOURNAMENT_WIDTH by LANES:
        best = v_fill(-INFINITY)
        for i from column <= i < cells.n_padded by TOURNAMENT_WIDTH:
            best = v_at_least(best, v_load(scores + i))
        v_store(route.winners + column, best)
    route.scores = scores
    route.first_score = route.winners[argmax(route.winners, TOURNAMENT_WIDTH)]
    cdef float half_squared_distance = 0
    if cells.by_distance:
        half_squared_distance = max(squared_norm / 2 - route.first_score, 0)
    route.inverse_spread = 1 / (half_squared_distance + cells.spread)
    route.n_slots = 0
    route.cell = -1


cdef inline bint advance(Route* route, const Cells* cells) noexcept nogil:
    """Go to the next cell, and return whether there was one."""
    if route.cell >= 0:
        route.n_slots += cells.sizes[route.cell]
    cdef Py_ssize_t i, column = argmax(route.winners, TOURNAMENT_WIDTH), cell = column
    route.score = route.winners[column]
    for i from column <= i < cells.n_padded by TOURNAMENT_WIDTH:
        cell = i if route.scores[i] == route.score else cell
    if cell >= cells.n_cells or not route.score > -INFINITY:
        return False
    route.scores[cell] = -INFINITY
    cdef float best = -INFINITY
    for i from column <= i < cells.n_padded by TOURNAMENT_WIDTH:
        best = max(best, route.scores[i])
    route.winners[column] = best
    route.cell = cell
    cdef float ratio = 1 + (route.first_score - route.score) * route.inverse_spread
    route.cost = min(route.n_slots * (ratio * ratio) * (ratio * ratio), FLT_MAX)
    return True


cdef inline float budget_for(const float* budgets, Py_ssize_t n_budgets, float rank) noexcept nogil:
    """Return the budget that finds the neighbours up to a `rank` of at least 1, among all rows.

    It is infinite past the end of the table.
    """
    cdef int32_t bits
    memcpy(&bits, &rank, 4)
    # The exponent and the first two bits of the mantissa, rounded up, are the place in the table.
    cdef Py_ssize_t place = (bits + (1 << 21) - 1 >> 21) - 127 * BUDGETS_PER_OCTAVE
    return budgets[place] if 0 <= place < n_budgets else INFINITY
