"""The convolution of a grid with an even kernel, as passes of Hartley transforms along its axes.

The Hartley transform, `H[k] = sum(x[j] * (cos + sin)(2 pi j k / n))`, is real, and is its own
inverse up to the factor `n`. It turns the convolution with an even kernel into a product with the
kernel's Fourier transform. A job transforms `BATCH` lines by one complex FFT, with a line in each
lane of the real and of the imaginary part. So the result is the same on any number of threads.
"""

import numpy as np

cimport cython
from libc.string cimport memcpy, memset

from common.scratch cimport allocate
from common.simd cimport LANES, prefetch, v_fill, v_load, vfloat

include "../threads/task.pxi"

cpdef enum:
    PADDING = 32  # Rows have a multiple of this many floats, which is the largest `BATCH`.

cdef enum:
    BATCH = 2 * LANES
    MAX_RADIX = 5
    TILE = 16  # Rows are transposed a cache line at a time.
    PREFETCH_DISTANCE = 8

ctypedef struct Complex:  # one entry of each of `BATCH` lines
    vfloat real
    vfloat imag


cdef inline Complex add(Complex a, Complex b) noexcept nogil:
    return Complex(a.real + b.real, a.imag + b.imag)


cdef inline Complex subtract(Complex a, Complex b) noexcept nogil:
    return Complex(a.real - b.real, a.imag - b.imag)


cdef inline Complex scale(Complex a, float factor) noexcept nogil:
    return Complex(a.real * v_fill(factor), a.imag * v_fill(factor))


cdef inline Complex times_minus_i(Complex a) noexcept nogil:
    return Complex(a.imag, -a.real)


cdef inline Complex rotate(Complex a, const float* twiddle) noexcept nogil:
    """Return the product with a complex number that is given as two floats."""
    cdef vfloat real = v_fill(twiddle[0])
    cdef vfloat imag = v_fill(twiddle[1])
    return Complex(a.real * real - a.imag * imag, a.real * imag + a.imag * real)


cdef inline void butterfly(Complex* x, int radix) noexcept nogil:
    """Replace 2, 3, 4 or 5 values by their discrete Fourier transform."""
    cdef Complex first = x[0]
    cdef Complex outer_sum, inner_sum, outer_gap, inner_gap, even, odd
    cdef float cos1 = 0.30901699437494745, sin1 = 0.9510565162951535  # of a fifth of a turn
    cdef float cos2 = -0.8090169943749475, sin2 = 0.5877852522924731  # of two fifths
    if radix == 2:
        x[0] = add(first, x[1])
        x[1] = subtract(first, x[1])
        return
    outer_sum = add(x[1], x[radix - 1])
    outer_gap = times_minus_i(subtract(x[1], x[radix - 1]))
    if radix == 3:
        x[0] = add(first, outer_sum)
        even = subtract(first, scale(outer_sum, 0.5))
        odd = scale(outer_gap, 0.8660254037844386)
    elif radix == 4:
        even = subtract(first, x[2])
        odd = outer_gap
        inner_sum = add(first, x[2])
        x[0] = add(inner_sum, outer_sum)
        x[2] = subtract(inner_sum, outer_sum)
    else:
        inner_sum = add(x[2], x[3])
        inner_gap = times_minus_i(subtract(x[2], x[3]))
        x[0] = add(first, add(outer_sum, inner_sum))
        even = add(first, add(scale(outer_sum, cos2), scale(inner_sum, cos1)))
        odd = subtract(scale(outer_gap, sin2), scale(inner_gap, sin1))
        x[2] = add(even, odd)
        x[3] = subtract(even, odd)
        even = add(first, add(scale(outer_sum, cos1), scale(inner_sum, cos2)))
        odd = add(scale(outer_gap, sin1), scale(inner_gap, sin2))
    x[1] = add(even, odd)
    x[radix - 1] = subtract(even, odd)


cdef inline void fft_stage(
    const Complex* source, Complex* target, const float* twiddles, Py_ssize_t n, Py_ssize_t stride,
    int radix,
) noexcept nogil:
    """Do one stage of Stockham's FFT, after stages whose radices have the product `stride`."""
    cdef Complex[MAX_RADIX] x
    cdef Py_ssize_t i, group
    cdef Py_ssize_t part = n // radix
    cdef int j
    for group in range(part // stride):
        for i in range(stride):
            for j in range(radix):
                x[j] = source[group * stride + i + j * part]
            butterfly(x, radix)
            target[radix * group * stride + i] = x[0]
            for j in range(1, radix):
                target[(radix * group + j) * stride + i] = rotate(
                    x[j], twiddles + 2 * j * group * stride
                )


@cython.final
cdef class Hartley:
    """The transform of length `n`, which has no prime factor above 5, with room for each thread."""

    cdef Py_ssize_t n
    cdef const float[::1] twiddles  # `exp(-2 pi i j / n)`
    cdef list memory
    cdef Complex* scratch  # two buffers of `n` for each thread

    def __init__(self, Py_ssize_t n, int n_threads):
        if n < 1 or 30**64 % <object>n:
            raise ValueError(f"the length {n} is no product of 2, 3 and 5")
        self.n = n
        self.twiddles = np.exp(-2j * np.pi / n * np.arange(n)).astype(np.complex64).view(np.float32)
        self.memory = []
        self.scratch = <Complex*>allocate(self.memory, 2 * n * n_threads * sizeof(Complex))

    cdef inline Complex* buffer(self, int thread) noexcept nogil:
        return self.scratch + 2 * self.n * thread

    cdef void transform(self, Complex* lines) noexcept nogil:
        """Transform the lines in a thread's `buffer`, in place."""
        cdef Py_ssize_t k, remaining
        cdef Py_ssize_t n = self.n
        cdef Py_ssize_t stride = 1
        cdef const float* twiddles = &self.twiddles[0]
        cdef Complex* source = lines
        cdef Complex* target = lines + n
        cdef Complex total, gap
        while stride < n:  # A constant radix gives each its own compiled loop.
            remaining = n // stride
            if remaining % 4 == 0:
                fft_stage(source, target, twiddles, n, stride, 4)
                stride *= 4
            elif remaining % 2 == 0:
                fft_stage(source, target, twiddles, n, stride, 2)
                stride *= 2
            elif remaining % 3 == 0:
                fft_stage(source, target, twiddles, n, stride, 3)
                stride *= 3
            else:
                fft_stage(source, target, twiddles, n, stride, 5)
                stride *= 5
            source, target = target, source
        # With `Z` the FFT of `a + i b`, `H(a) + i H(b)` is `((1 + i) Z[k] + (1 - i) Z[-k]) / 2`.
        lines[0] = source[0]
        for k in range(1, n // 2 + 1):
            total = scale(add(source[k], source[n - k]), 0.5)
            gap = scale(times_minus_i(subtract(source[k], source[n - k])), 0.5)
            lines[k] = subtract(total, gap)
            lines[n - k] = add(total, gap)


@cython.final
cdef class ColumnPass(Task):
    """Transforms `planes` in place along their middle axis, which has the length of `hartley`.

    Only the first `n_read` entries of a column are read, as if the rest were zeros, and only the
    first `n_written` are written. The team must have no more threads than `hartley` has room for.
    """

    cdef Hartley hartley
    cdef float[:, :, ::1] planes
    cdef Py_ssize_t n_read, n_written

    def __init__(
        self, Hartley hartley not None, float[:, :, ::1] planes, Py_ssize_t n_read,
        Py_ssize_t n_written,
    ):
        if planes.shape[1] != hartley.n or planes.shape[2] % PADDING:
            raise ValueError(f"expected planes of {hartley.n} padded rows")
        if not (0 <= n_read <= hartley.n and 0 <= n_written <= hartley.n):
            raise ValueError(f"a column has only {hartley.n} entries")
        self.hartley = hartley
        self.planes = planes
        self.n_read = n_read
        self.n_written = n_written
        self.n_jobs = planes.shape[0] * planes.shape[2] // BATCH

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        cdef Py_ssize_t width = self.planes.shape[2]
        cdef float* columns = &self.planes[job * BATCH // width, 0, job * BATCH % width]
        cdef Complex* lines = self.hartley.buffer(thread)
        cdef const float* ahead
        cdef Py_ssize_t i
        for i in range(self.n_read):
            ahead = columns + min(i + PREFETCH_DISTANCE, self.n_read - 1) * width
            prefetch(ahead)
            prefetch(ahead + LANES)
            memcpy(lines + i, columns + i * width, sizeof(Complex))
        memset(lines + self.n_read, 0, (self.hartley.n - self.n_read) * sizeof(Complex))
        self.hartley.transform(lines)
        for i in range(self.n_written):
            memcpy(columns + i * width, lines + i, sizeof(Complex))


@cython.final
cdef class RowPass(Task):
    """Transforms each of `rows`, multiplies it by its spectrum, and transforms it back in place.

    Rows are padded with zeros to the length `n` of `hartley`, and their number is a multiple of
    `PADDING`. The spectrum is even, and `spectra[r // PADDING, k, r % PADDING]` is its value for
    row `r` at the frequency `k`, up to `n // 2`. Only the first `length` entries of a row are used.
    """

    cdef Hartley hartley
    cdef float[:, ::1] rows
    cdef const float[:, :, ::1] spectra
    cdef Py_ssize_t length

    def __init__(
        self, Hartley hartley not None, float[:, ::1] rows, Py_ssize_t length,
        const float[:, :, ::1] spectra,
    ):
        if not 0 <= length <= min(rows.shape[1], hartley.n):
            raise ValueError(f"there is no room for rows of {length} entries")
        expected = rows.shape[0] // PADDING, hartley.n // 2 + 1, PADDING
        if rows.shape[0] % PADDING or np.shape(spectra) != expected:
            raise ValueError("the spectra do not fit the rows")
        self.hartley = hartley
        self.rows = rows
        self.length = length
        self.spectra = spectra
        self.n_jobs = rows.shape[0] // BATCH

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        cdef Py_ssize_t n = self.hartley.n
        cdef float* rows = &self.rows[job * BATCH, 0]
        cdef const float* spectra = &self.spectra[job * BATCH // PADDING, 0, job * BATCH % PADDING]
        cdef const float* factors
        cdef Complex* lines = self.hartley.buffer(thread)
        cdef Py_ssize_t k
        transpose(rows, self.rows.shape[1], self.length, <float*>lines, True)
        memset(lines + self.length, 0, (n - self.length) * sizeof(Complex))
        self.hartley.transform(lines)
        for k in range(n):
            factors = spectra + min(k, n - k) * PADDING
            lines[k].real = lines[k].real * v_load(factors)
            lines[k].imag = lines[k].imag * v_load(factors + LANES)
        self.hartley.transform(lines)
        transpose(rows, self.rows.shape[1], self.length, <float*>lines, False)


cdef inline void transpose(
    float* rows, Py_ssize_t stride, Py_ssize_t length, float* lines, bint to_lines
) noexcept nogil:
    """Copy `length` entries of `BATCH` rows to the lanes of `lines`, or back."""
    cdef Py_ssize_t row
    cdef Py_ssize_t i = 0
    while i + TILE <= length:
        for row in range(BATCH):
            copy_run(rows + row * stride + i, lines + i * BATCH + row, TILE, to_lines)
        i += TILE
    for row in range(BATCH):
        copy_run(rows + row * stride + i, lines + i * BATCH + row, length - i, to_lines)


cdef inline void copy_run(float* run, float* lane, Py_ssize_t n, bint to_lane) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if to_lane:
            lane[i * BATCH] = run[i]
        else:
            run[i] = lane[i * BATCH]
