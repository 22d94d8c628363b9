# Part of dense.pyx: the points, and the space in which all distances are taken.
#
# A row x stands for the point (x - origin) * scale. The origin spares the bytes an offset, and the
# scale keeps squares within the range of float32.

cpdef enum:
    MAX_DIM = 32768  # Sums of more byte products could overflow.
    MAX_SQUARE_EXPONENT = 100  # A point's squared norm is at most 2 to this power.
    TILE_STRIPS = 2
    TILE_POINTS = TILE_STRIPS * LANES  # Arrays of the points are padded to a multiple of this.

cdef enum:
    PART_COLUMNS = 1024  # So many columns of a wide row stay in the nearest cache.

cdef double MAX_SQUARE = 2.0 ** MAX_SQUARE_EXPONENT
cdef float ROUNDING = 4e-6  # more than the share that float32 loses of a norm or a squared norm
cdef float UNDERFLOW = 1e-17  # more than the distances whose squares float32 loses

# How a point relates to its rounded form, which is `step` times whole numbers.
ctypedef struct Rounded:
    float step
    float square  # the squared norm of the rounded form
    float error  # at least the distance between the two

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
    """Write the point of a row, with its padding. `origin` is padded with zeros.

    Every store is a whole vector, since a load that spans several recent stores must wait for them.
    """
    cdef float[LANES] singles
    cdef double[LANES] values
    cdef vdouble x
    cdef Py_ssize_t i, lane, column
    for i in range(vector_width(dim) // LANES):
        column = i * LANES
        if real is float:
            v_store(singles, v_load_some(row + column, dim - column))
            for lane in range(LANES):
                values[lane] = singles[lane]
        else:
            d_store(values, d_load_some(row + column, dim - column))
            d_store(values + DOUBLE_LANES, d_zero())
            lane = column + DOUBLE_LANES
            if lane < dim:
                d_store(values + DOUBLE_LANES, d_load_some(row + lane, dim - lane))
        for lane in range(2):
            x = d_load(values + lane * DOUBLE_LANES) - d_load(origin + column + lane * DOUBLE_LANES)
            d_store(point + column + lane * DOUBLE_LANES, x * d_fill(scale))


cdef inline void prefetch_bytes(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n_bytes + 63) // 64):
        prefetch(<const char*>start + 64 * line)
    prefetch(<const char*>start + n_bytes - 1)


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
    return Rounded(step, <double>step * step * squares, error)


@cython.final
cdef class Points:
    """Rows of float32 or float64, and their codes, which `encode` must write before any use."""

    cdef list memory
    cdef const char* rows
    cdef bint is_double
    cdef Py_ssize_t n, padded_n, dim, width, row_bytes, padded_row_bytes
    cdef double* origin
    cdef double scale
    cdef uint8_t* codes  # (n, width), signed, unless `transpose` has made strips of them
    # These hold each point's `Rounded`, and the `zero_point_correction` of its codes.
    cdef float* steps
    cdef float* squares
    cdef float* errors
    cdef int32_t* corrections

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
        self.scale = scale
        self.width = vector_width(self.dim)
        self.row_bytes = self.dim * rows.itemsize
        self.padded_row_bytes = self.width * rows.itemsize
        self.padded_n = (self.n + TILE_POINTS - 1) // TILE_POINTS * TILE_POINTS
        self.origin = <double*>allocate(self.memory, 8 * self.width)
        memcpy(self.origin, &origin[0], 8 * self.dim)
        self.codes = <uint8_t*>allocate(self.memory, self.padded_n * self.width)
        self.steps = <float*>allocate(self.memory, 16 * self.padded_n)
        self.squares = self.steps + self.padded_n
        self.errors = self.squares + self.padded_n
        self.corrections = <int32_t*>(self.errors + self.padded_n)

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
        cdef Rounded rounded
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
                rounded = round_point(scratch.point, self.dim, MAX_WEIGHT, scratch.floats, codes)
                self.steps[i] = rounded.step
                self.squares[i] = rounded.square
                self.errors[i] = rounded.error
                for column in range(width):
                    codes[column] ^= ZERO_POINT  # The byte product wants one factor signed.
                self.corrections[i] = zero_point_correction(codes, width)
        return total[:self.dim], squares, largest

    def transpose(self, Py_ssize_t start, Py_ssize_t stop, bint to_strips):
        """Turn the codes of some tiles from rows into strips in place, or back.

        A strip has the shape (quads, LANES, 4), so a vector holds four columns of LANES points.
        """
        self.check_tiles(start, stop)
        cdef list memory = []
        cdef int32_t* copy = <int32_t*>allocate(memory, LANES * self.width)
        cdef int32_t* strip
        cdef Py_ssize_t quad, lane, n_quads = self.width // 4
        with nogil:
            while start < stop:
                strip = <int32_t*>self.codes + start * n_quads
                memcpy(copy, strip, 4 * LANES * n_quads)
                for quad in range(n_quads):
                    for lane in range(LANES):
                        if to_strips:
                            strip[quad * LANES + lane] = copy[lane * n_quads + quad]
                        else:
                            strip[lane * n_quads + quad] = copy[quad * LANES + lane]
                start += LANES

    cdef int check_tiles(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        if start % TILE_POINTS or stop % TILE_POINTS and stop != self.n:
            raise ValueError(f"the points from {start} to {stop} are not whole tiles")
        return self.check_range(start, stop)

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
        """Write point `i` in float64."""
        cdef const char* row = self.rows + i * self.row_bytes
        if self.is_double:
            shift_and_scale(<const double*>row, self.origin, self.scale, self.dim, point)
        else:
            shift_and_scale(<const float*>row, self.origin, self.scale, self.dim, point)

    cdef inline void prefetch_row(self, Py_ssize_t i) noexcept nogil:
        """Ask for the start of a row. A masked load waits even for the lines of its idle lanes."""
        prefetch_bytes(self.rows + i * self.row_bytes, min(self.padded_row_bytes, 1024))


def squared_distances(const real[:, ::1] centers not None, const double[::1] row not None):
    """Return the squared distances from one row to the centers in float64, with no scaling."""
    cdef Py_ssize_t i, size, first = 0, dim = row.shape[0]
    if centers.shape[1] != dim:
        raise ValueError(f"the centers have {centers.shape[1]} columns, but the row has {dim}")
    cdef list memory = []
    cdef double* origin = <double*>allocate(memory, 8 * vector_width(dim))
    cdef double[PART_COLUMNS] part
    result = np.zeros(centers.shape[0])
    cdef double[::1] squares = result
    with nogil:
        memcpy(origin, &row[0], 8 * dim)
        while first < dim:
            size = min(dim - first, PART_COLUMNS)
            for i in range(centers.shape[0]):
                shift_and_scale(&centers[i, first], origin + first, 1, size, part)
                squares[i] += squared_distance(part, NULL, vector_width(size))
            first += size
    return result
