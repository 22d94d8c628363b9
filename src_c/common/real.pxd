"""Vector operations for a kernel that is written once for float32 and float64.

Each `r_` function is the `v_` operation of simd.h for floats, and the `d_` one for doubles. An
argument `like` is not read: its type alone selects between them.

So a kernel's inner functions take `real` pointers and a `vreal`. Its entry passes `v_zero()` for
the `vreal` if `real is float`, and `d_zero()` otherwise. Cython also compiles the two mixed pairs
of types, which nothing calls.
"""

cimport simd
from common.simd cimport vdouble, vfloat

ctypedef fused real:
    float
    double

ctypedef fused vreal:
    vfloat
    vdouble


cdef inline int r_lanes(vreal like) noexcept nogil:
    if vreal is vfloat:
        return simd.LANES
    else:
        return simd.DOUBLE_LANES


cdef inline vreal r_fill(double x, vreal like) noexcept nogil:
    if vreal is vfloat:
        return simd.v_fill(x)
    else:
        return simd.d_fill(x)


cdef inline vreal r_load(const real* source, vreal like) noexcept nogil:
    if vreal is vfloat:
        return simd.v_load(<const float*>source)
    else:
        return simd.d_load(<const double*>source)


cdef inline vreal r_load_some(const real* source, Py_ssize_t count, vreal like) noexcept nogil:
    if vreal is vfloat:
        return simd.v_load_some(<const float*>source, count)
    else:
        return simd.d_load_some(<const double*>source, count)


cdef inline void r_store(real* target, vreal x) noexcept nogil:
    if vreal is vfloat:
        simd.v_store(<float*>target, x)
    else:
        simd.d_store(<double*>target, x)


cdef inline void r_store_some(real* target, vreal x, Py_ssize_t count) noexcept nogil:
    if vreal is vfloat:
        simd.v_store_some(<float*>target, x, count)
    else:
        simd.d_store_some(<double*>target, x, count)


cdef inline vreal r_at_most(vreal x, vreal limit) noexcept nogil:
    if vreal is vfloat:
        return simd.v_at_most(x, limit)
    else:
        return simd.d_at_most(x, limit)


cdef inline vreal r_at_least(vreal x, vreal limit) noexcept nogil:
    if vreal is vfloat:
        return simd.v_at_least(x, limit)
    else:
        return simd.d_at_least(x, limit)


cdef inline vreal r_sqrt(vreal x) noexcept nogil:
    if vreal is vfloat:
        return simd.v_sqrt(x)
    else:
        return simd.d_sqrt(x)


cdef inline vreal r_abs(vreal x) noexcept nogil:
    if vreal is vfloat:
        return simd.v_abs(x)
    else:
        return simd.d_abs(x)


cdef inline double r_sum(vreal x) noexcept nogil:
    if vreal is vfloat:
        return simd.v_sum(x)
    else:
        return simd.d_sum(x)


cdef inline vreal r_exp(vreal x) noexcept nogil:
    if vreal is vfloat:
        return simd.v_exp(x)
    else:
        return simd.d_exp(x)


cdef inline vreal r_log(vreal x) noexcept nogil:
    if vreal is vfloat:
        return simd.v_log(x)
    else:
        return simd.d_log(x)
