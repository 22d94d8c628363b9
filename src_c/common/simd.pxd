"""The operations of simd.h, where each is explained. `v_` is for floats, `d_` for doubles."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    # Declared as a float so that Cython passes + - * / through to C.
    ctypedef float vfloat
    ctypedef double vdouble
    ctypedef int vint

    enum:
        LANES  # floats in a vector
        DOUBLE_LANES
        REGISTERS  # vector registers that the instruction set has
        MAX_WEIGHT  # the largest size of a weight for `v_dot_bytes`
        CODE_BIAS
        MAX_NIBBLE_WEIGHT
        MAX_NIBBLE_STEPS

    bint cpu_has_avx2()
    bint cpu_has_avx512()
    bint cpu_has_neon()
    bint cpu_has_dotprod()
    void prefetch(const void* address)
    void prefetch_to_write(const void* address)
    int count_bits(uint64_t bits)
    int lowest_bit(uint64_t bits)
    int highest_bit(uint64_t bits)

    vfloat v_fill(float x)
    vfloat v_zero()
    vfloat v_load(const float* source)
    void v_store(float* target, vfloat x)
    vfloat v_select(uint32_t bits, vfloat yes, vfloat no)
    vfloat v_at_most(vfloat x, vfloat limit)
    vfloat v_at_least(vfloat x, vfloat limit)
    vfloat v_reciprocal(vfloat x)
    vfloat v_gather(const float* table, const int32_t* places, Py_ssize_t count)
    vfloat v_sqrt(vfloat x)
    vfloat v_abs(vfloat x)
    uint32_t v_mask_ge(vfloat a, vfloat b)
    vfloat v_load_some(const float* source, Py_ssize_t count)
    void v_store_some(float* target, vfloat x, Py_ssize_t count)
    vfloat v_load_halves(const uint16_t* source, Py_ssize_t count)
    vfloat v_load_bytes(const uint8_t* source)
    vfloat v_load_nibbles(const uint8_t* row, Py_ssize_t column, Py_ssize_t count)
    vint v_fill_ints(int32_t x)
    vfloat v_to_floats(vint x)
    vfloat v_round(vfloat x)
    void v_store_bytes(uint8_t* target, vfloat x)
    vint v_load_codes(const uint8_t* source)
    vint v_to_factors(vint codes)
    vint v_dot_bytes(vint sums, vint codes, vint weights)
    vint v_low_nibbles(vint bytes)
    vint v_high_nibbles(vint bytes)
    vint v_dot_nibbles(vint sums, vint nibbles, vint weights)
    vint v_widen_sums(vint sums)
    vfloat v_sums(vfloat* x, int count)
    float v_sum(vfloat x)
    float v_max(vfloat x)
    vfloat v_exp(vfloat x)
    vfloat v_frexp(vfloat x, vfloat* power)
    vfloat v_log(vfloat x)

    vdouble d_fill(double x)
    vdouble d_zero()
    vdouble d_load(const double* source)
    void d_store(double* target, vdouble x)
    vdouble d_load_some(const double* source, Py_ssize_t count)
    void d_store_some(double* target, vdouble x, Py_ssize_t count)
    vdouble d_at_most(vdouble x, vdouble limit)
    vdouble d_at_least(vdouble x, vdouble limit)
    vdouble d_sqrt(vdouble x)
    vdouble d_abs(vdouble x)
    double d_sum(vdouble x)
    vdouble d_exp(vdouble x)
    vdouble d_log(vdouble x)


cdef enum:
    LINE_FLOATS = 16  # floats in a cache line. Rows of weights are padded to a multiple of it.
