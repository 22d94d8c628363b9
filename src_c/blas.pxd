from scipy.linalg.cython_blas cimport sgemm


cdef inline void multiply(
    char transpose_a, char transpose_b, int m, int n, int k, const float* a, int stride_a,
    const float* b, int stride_b, float keep, float* c, int stride_c,
) noexcept nogil:
    """c (m by n) = keep * c + a @ b for row-major matrices; pass b"T" to transpose, or b"N"."""
    cdef float one = 1
    sgemm(
        &transpose_b, &transpose_a, &n, &m, &k, &one, <float*>b, &stride_b, <float*>a, &stride_a,
        &keep, c, &stride_c,
    )
