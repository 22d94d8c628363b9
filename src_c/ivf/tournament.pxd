"""Takes scores out of an array one by one, best first, for a caller who needs only the first few.

The scores are read as a matrix, and only the best of each column is searched.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from common.simd cimport (
    LANES, lowest_bit, v_at_least, v_fill, v_load, v_mask_ge, v_max, v_store, vfloat,
)

cdef enum:
    STEP = 64  # The numbers of scores and of columns are multiples of this.
    MAX_STEP_VECTORS = 16
    MAX_COLUMNS = 256

ctypedef struct Tournament:
    float* scores
    Py_ssize_t size
    Py_ssize_t n_columns
    float[MAX_COLUMNS] winners


cdef inline void start_tournament(Tournament* game, float* scores, Py_ssize_t size) noexcept nogil:
    """Start with some scores, which are overwritten as they are taken."""
    cdef Py_ssize_t i, first, n_columns = min(size // 1024 + 1, MAX_COLUMNS // STEP) * STEP
    cdef vfloat[MAX_STEP_VECTORS] best
    cdef int v
    for first from 0 <= first < n_columns by STEP:
        for v in range(STEP // LANES):
            best[v] = v_fill(-INFINITY)
        for i from first <= i < size by n_columns:
            for v in range(STEP // LANES):
                best[v] = v_at_least(best[v], v_load(scores + i + v * LANES))
        for v in range(STEP // LANES):
            v_store(game.winners + first + v * LANES, best[v])
    game.scores = scores
    game.size = size
    game.n_columns = n_columns


cdef inline Py_ssize_t take_best(Tournament* game, float* score) noexcept nogil:
    """Return the place of the best score that is left, and write it; or -1 if none is finite."""
    cdef vfloat highest = v_fill(-INFINITY)
    cdef Py_ssize_t i, column = 0, n_columns = game.n_columns
    for i from 0 <= i < n_columns by 2 * LANES:
        highest = v_at_least(
            highest, v_at_least(v_load(game.winners + i), v_load(game.winners + i + LANES))
        )
    cdef float best = v_max(highest), runner_up = -INFINITY
    if not best > -INFINITY:
        return -1
    cdef uint32_t lanes
    for i from 0 <= i < n_columns by LANES:
        lanes = v_mask_ge(v_load(game.winners + i), v_fill(best))
        column = i + lowest_bit(lanes | 1ULL << 32) if lanes else column
    cdef Py_ssize_t place = column
    for i from column <= i < game.size by n_columns:
        place = i if game.scores[i] == best else place
    game.scores[place] = -INFINITY
    for i from column <= i < game.size by n_columns:
        runner_up = max(runner_up, game.scores[i])
    game.winners[column] = runner_up
    score[0] = best
    return place
