# Part of dense.pyx: the points, and the space in which all distances are taken.
#
# A row x stands for the point (x - origin) * scale. The origin spares the bytes an offset, and the
# scale keeps squares within the range of float32.

cpdef enum:
    MAX_DIM = 32768  # Sums of more byte products could overflow.
    MAX_SQUARE_EXPONENT = 100  # A point's squared norm is at most 2 to this power.

cdef double MAX_SQUARE = 2.0 ** MAX_SQUARE_EXPONENT
cdef float ROUNDING = 4e-6  # more than the share that float32 loses of a norm or a squared norm
cdef float UNDERFLOW = 1e-17  # more than the distances whose squares float32 loses

# How a point relates to its rounded form, which is `step` times whole numbers.
ctypedef struct Rounded:
    float step
    float square  # the squared norm of the rounded form
    float error  # at least the distance between the two
    int32_t zero_point_correction

# One thread's room for a single point.
ctypedef struct Scratch:
    double* point
    float* floats
    uint8_t* codes


cdef Scratch make_scratch(list owner, Py_ssize_t dim) except *:
    cdef Py_ssize_t width = vector_width(dim)
    cdef double* point = <double*>allocate(owner, 13 * width)
    return Scratch(point, <float*>(point + width), <uint8_t*>point + 12 * width)


cdef inline double squared_distance(
    const double* a, const double* b, Py_ssize_t width
) noexcept nogil:
    """Return the squared distance between padded points. A `b` of NULL is the origin."""
    cdef vdouble even = d_zero(), odd = d_zero(), x, y
    cdef Py_ssize_t i
    for i in range(width // LANES):
        x = d_load(a + i * LANES)
        y = d_load(a + i * LANES + DOUBLE_LANES)
        if b:
            x = x - d_load(b + i * LANES)
            y = y - d_load(b + i * LANES + DOUBLE_LANES)
        even = even + x * x
        odd = odd + y * y
    return d_sum(even + odd)


cdef inline void add_multiple(
    double* total, double factor, const double* point, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i, column
    for i in range(width // DOUBLE_LANES):
        column = i * DOUBLE_LANES
        d_store(total + column, d_load(total + column) + d_fill(factor) * d_load(point + column))


cdef inline void shift_and_scale(
    const real* row, const double* origin, double scale, Py_ssize_t dim, double* point
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(dim):
        point[i] = (row[i] - origin[i]) * scale


cdef inline void prefetch_bytes(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n_bytes + <Py_ssize_t>(<size_t>start % 64) + 63) // 64):
        prefetch(<const char*>start + 64 * line)


cdef Rounded round_point(
    const double* point, Py_ssize_t dim, float max_level, float* floats, uint8_t* codes
) noexcept nogil:
    """Write the codes of a point, as `quantize` does. `floats` is scratch."""
    cdef Py_ssize_t i, width = vector_width(dim)
    for i in range(width):
        floats[i] = <float>point[i]
    cdef Matrix matrix = float_matrix(floats, 1, width)
    cdef Quantization found = quantize(&matrix, 0, max_level, codes)
    cdef int32_t level, squares = 0
    for i in range(width):
        level = <int8_t>(codes[i] ^ ZERO_POINT)
        squares += level * level
    cdef float step = found.norm * found.scale
    # A long sum of squares loses digits too, so the error gets a margin of its own.
    cdef float error = (1.01 * found.error + ROUNDING) * found.norm + UNDERFLOW
    return Rounded(step, <double>step * step * squares, error, 0)


@cython.final
cdef class Points:
    """Rows of float32 or float64, and their codes, which `encode` must write before any use."""

    cdef list memory
    cdef const char* rows
    cdef bint is_double
    cdef Py_ssize_t n, dim, width, row_bytes
    cdef const double[::1] origin
    cdef double scale
    cdef uint8_t* codes  # (n, width), signed
    cdef Rounded* rounded

    def __init__(self, rows, const double[::1] origin, double scale):
        cdef const float[:, ::1] singles
        cdef const double[:, ::1] doubles
        self.is_double = rows.dtype == np.float64
        if self.is_double:
            doubles = rows
            self.rows = <const char*>&doubles[0, 0]
        else:
            singles = rows
            self.rows = <const char*>&singles[0, 0]
        self.n, self.dim = rows.shape
        if not (0 < self.dim == origin.shape[0] <= MAX_DIM and 0 < self.n < 2 ** 31):
            raise ValueError(f"cannot cluster rows of shape {rows.shape} around this origin")
        self.memory = [rows]
        self.origin = origin
        self.scale = scale
        self.width = vector_width(self.dim)
        self.row_bytes = self.dim * rows.itemsize
        self.codes = <uint8_t*>allocate(self.memory, self.n * self.width)
        self.rounded = <Rounded*>allocate(self.memory, self.n * sizeof(Rounded))

    def encode(self, Py_ssize_t start, Py_ssize_t stop):
        """Round some points. Return their sum, and the sum and the largest of their squared norms.

        This stops at a square that is NaN or too large, and returns it as the largest.
        """
        self.check_range(start, stop)
        cdef list memory = []
        cdef Scratch scratch = make_scratch(memory, self.dim)
        total = np.zeros(self.width)
        cdef double[::1] sums = total
        cdef double square, squares = 0, largest = 0
        cdef Py_ssize_t i, column, width = self.width
        cdef uint8_t* codes
        with nogil:
            for i in range(start, stop):
                self.read(i, scratch.point)
                square = squared_distance(scratch.point, NULL, width)
                if not square <= MAX_SQUARE:
                    largest = square
                    break
                largest = max(largest, square)
                squares += square
                add_multiple(&sums[0], 1, scratch.point, width)
                codes = self.codes + i * width
                self.rounded[i] = round_point(
                    scratch.point, self.dim, MAX_WEIGHT, scratch.floats, codes
                )
                for column in range(width):
                    codes[column] ^= ZERO_POINT  # The byte product wants one factor signed.
                self.rounded[i].zero_point_correction = zero_point_correction(codes, width)
        return total[:self.dim], squares, largest

    cdef int check_range(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        if not 0 <= start <= stop <= self.n:
            raise ValueError(f"there are no points from {start} to {stop} among {self.n}")
        return 0

    cdef int check_rows(self, const int64_t[::1] rows) except -1:
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            self.check_range(rows[i], rows[i] + 1)
        return 0

    cdef void read(self, Py_ssize_t i, double* point) noexcept nogil:
        """Write point `i` in float64. This leaves the padding alone."""
        cdef const char* row = self.rows + i * self.row_bytes
        if self.is_double:
            shift_and_scale(<const double*>row, &self.origin[0], self.scale, self.dim, point)
        else:
            shift_and_scale(<const float*>row, &self.origin[0], self.scale, self.dim, point)

    cdef inline void prefetch_row(self, Py_ssize_t i) noexcept nogil:
        prefetch_bytes(self.rows + i * self.row_bytes, min(self.row_bytes, 1024))
