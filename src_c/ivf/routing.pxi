# Part of probing.pyx: which cells a query probes.
#
# Cells are taken in the order of their centroids' scores. The cost of a cell is the number of slots
# before it, times the fourth power of how much farther it is than the first. A query probes while
# that is within its budget, so one that lies deep in a cluster stops early.

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from ivf.byte_products cimport ByteVectors
from ivf.tournament cimport Tournament, start_tournament, take_best

cpdef enum:
    BUDGETS_PER_OCTAVE = 4  # Budget `i` is for a rank of 2 ** (i // 4) * (1 + i % 4 / 4) or less.

ctypedef struct Cells:
    Py_ssize_t n_cells
    ByteVectors centroids  # Their products with a query are its scores for the cells.
    const float* anchors  # the factor that takes each centroid to its anchor
    const int64_t* first_blocks
    const int32_t* sizes  # in slots
    const uint8_t* blocks
    const int32_t* rows  # of each slot, or -1
    Py_ssize_t n_words  # of levels in a slot
    int bits  # of a level
    Py_ssize_t n_rows
    float spread  # the least by which a gap between scores is divided
    bint by_distance

# A query's way through the cells.
ctypedef struct Route:
    Tournament game
    float squared_norm  # of the query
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
    start_tournament(&route.game, scores, cells.centroids.size)
    route.squared_norm = squared_norm
    route.n_slots = route.first_score = route.inverse_spread = route.score = 0
    route.cell = -1


cdef inline bint advance(Route* route, const Cells* cells) noexcept nogil:
    """Go to the next cell, and return whether there was one."""
    cdef Py_ssize_t cell = take_best(&route.game, &route.score)
    if not 0 <= cell < cells.n_cells:
        return False
    cdef float half_squared_distance = 0
    if route.cell >= 0:
        route.n_slots += cells.sizes[route.cell]
    else:
        if cells.by_distance:
            half_squared_distance = max(route.squared_norm / 2 - route.score, 0)
        route.first_score = route.score
        route.inverse_spread = 1 / (half_squared_distance + cells.spread)
    route.cell = cell
    cdef float ratio = 1 + (route.first_score - route.score) * route.inverse_spread
    route.cost = min(route.n_slots * (ratio * ratio) * (ratio * ratio), FLT_MAX)
    return True


cdef inline float anchor_score(const Route* route, const Cells* cells) noexcept nogil:
    """Return the query's score for the anchor of the present cell."""
    cdef float factor = cells.anchors[route.cell], offset = cells.centroids.offsets[route.cell]
    return factor * (route.score - offset) + factor * factor * offset


cdef inline float budget_for(const float* budgets, Py_ssize_t n_budgets, float rank) noexcept nogil:
    """Return the budget that finds the neighbours up to a `rank` of at least 1, among all rows.

    It is infinite past the end of the table.
    """
    cdef int32_t bits
    memcpy(&bits, &rank, 4)
    # The exponent and the first two bits of the mantissa, rounded up, are the place in the table.
    cdef Py_ssize_t place = (bits + (1 << 21) - 1 >> 21) - 127 * BUDGETS_PER_OCTAVE
    return budgets[place] if 0 <= place < n_budgets else INFINITY
