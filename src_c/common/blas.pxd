"""SciPy's BLAS, for row-major matrices."""

from scipy.linalg.cython_blas cimport dgemm, sgemm

from common.real cimport real


cdef inline void gemm(
    const char* transpose_a, const char* transpose_b, int m, int n, int k, const real* a,
    int stride_a, const real* b, int stride_b, double keep, real* c, int stride_c,
) noexcept nogil:
    """Compute `c = keep * c + a @ b` for row-major matrices: `c` is m by n, and `k` is the depth.

    Pass b"T" to use the transpose of `a` or `b`, and b"N" otherwise. BLAS is column-major, so it is
    given the operands in reverse order.
    """
    cdef real one = 1, kept = keep
    if real is float:
        sgemm(
            <char*>transpose_b, <char*>transpose_a, &n, &m, &k, &one, <real*>b, &stride_b,
            <real*>a, &stride_a, &kept, c, &stride_c,
        )
    else:
        dgemm(
            <char*>transpose_b, <char*>transpose_a, &n, &m, &k, &one, <real*>b, &stride_b,
            <real*>a, &stride_a, &kept, c, &stride_c,
        )
