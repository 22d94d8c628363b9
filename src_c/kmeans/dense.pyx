"""The steps of k-means on dense rows: seeding, assignment, and the update of the centroids.

Points and centroids are rounded to bytes, and their distances come from the byte products of the
exact search. Such a distance is within the two rounding errors of the true one, by the triangle
inequality. Only where that leaves the nearest centroid in doubt are distances taken in float64.
"""

import numpy as np

cimport cython
from libc.float cimport FLT_EPSILON, FLT_MAX
from libc.math cimport INFINITY, fabs, sqrt, sqrtf
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from common.matrix cimport float_matrix
from common.real cimport real
from common.scratch cimport allocate
from common.simd cimport (
    DOUBLE_LANES, LANES, MAX_WEIGHT, count_bits, d_fill, d_load, d_load_some, d_store, d_sum,
    d_zero, lowest_bit, prefetch, v_at_most, v_dot_bytes, v_fill_ints, v_load, v_load_codes,
    v_load_some, v_mask_ge, v_select, v_sqrt, v_to_factors, v_to_floats, vdouble, vint,
)
from search.byte_tile cimport (
    MAX_TILE_QUERIES, QUAD_BYTES, StripSums, dot_tile, place_codes, strip_codes, tile_queries,
    tile_strips, zero_point_correction,
)

include "../search/exact_codes.pxi"
include "points.pxi"
include "scoring.pxi"
include "assignment.pxi"
include "scan.pxi"
include "clustering.pxi"
include "seeding.pxi"
