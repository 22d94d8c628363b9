"""Describes a word's contexts by a row for each document, and resamples those rows.

Two groups of rows are compared by three similarities: the mean dot product of two different rows
of the first group, that of the second group, and that of a row of each. No row meets itself, so
none of the three depends, on average, on the sizes of the groups. All follow from the sums of the
groups and of their rows' squared lengths, so a resample costs one addition for each row drawn.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from common.rng cimport mix_bits, random_below, random_bits
from common.rows cimport squared_length
from common.scratch cimport allocate
from common.simd cimport (
    LANES, LINE_FLOATS, prefetch, v_fill, v_load, v_store, v_sum, v_zero, vfloat,
)
from text.tokens cimport LINE_END

cdef enum:
    PREFETCH_AHEAD = 8  # uses
    BLOCK = 4  # vectors of a row whose sums stay in registers

ctypedef struct Group:  # some rows
    Py_ssize_t size
    float* total  # their sum
    double squares  # the sum of their squared lengths


cdef inline void add_rows(
    const float** rows, const float* weights, Py_ssize_t n_rows, Py_ssize_t width, float* total
) noexcept nogil:
    """Set `total` to the sum of some rows, each times its weight unless `weights` is NULL."""
    cdef Py_ssize_t column = 0
    while column + BLOCK * LANES <= width:
        add_block(rows, weights, n_rows, column, BLOCK, total)
        column += BLOCK * LANES
    while column < width:
        add_block(rows, weights, n_rows, column, 1, total)
        column += LANES


cdef inline void add_block(
    const float** rows, const float* weights, Py_ssize_t n_rows, Py_ssize_t column, int n_vectors,
    float* total,
) noexcept nogil:
    cdef vfloat[BLOCK] sums
    cdef Py_ssize_t i, v
    for v in range(n_vectors):
        sums[v] = v_zero()
    for i in range(n_rows):
        for v in range(n_vectors):
            sums[v] += v_fill(weights[i] if weights else 1) * v_load(rows[i] + column + v * LANES)
    for v in range(n_vectors):
        v_store(total + column + v * LANES, sums[v])


cdef inline void scale_and_add(
    float* row, float factor, const float* other, float other_factor, Py_ssize_t width
) noexcept nogil:
    """Set `row` to `factor * row + other_factor * other`."""
    cdef Py_ssize_t i
    for i in range(width):
        row[i] = factor * row[i] + other_factor * other[i]


cdef int check_width(Py_ssize_t width) except -1:
    if not width or width % LINE_FLOATS:
        raise ValueError(f"rows must be padded to a multiple of {LINE_FLOATS}; got {width}")
    return 0


def mean_contexts(
    const int32_t[::1] ids, const int64_t[::1] positions, const float[:, ::1] table,
    const float[:, ::1] window, float[:, ::1] out,
):
    """Write a row for each document among a word's `positions`, and return the number of rows.

    A use's context is the sum of the `table`'s rows of its neighbours, scaled to length 1. The
    neighbour at distance `d` has the weight `window[side, d - 1]`, where side 0 is the left. The
    word itself is no neighbour. A document's row is the mean context of its uses. A document
    in which the word has no neighbour with a vector gets no row.
    """
    cdef Py_ssize_t width = table.shape[1], radius = window.shape[1], n_uses = positions.shape[0]
    check_width(width)
    if out.shape[1] != width or window.shape[0] != 2:
        raise ValueError("out must be as wide as the table, and the window needs two sides")
    cdef list memory = []
    cdef const float** rows = <const float**>allocate(memory, 2 * radius * sizeof(float*))
    cdef float* weights = <float*>allocate(memory, 2 * radius * sizeof(float))
    cdef float* context = <float*>allocate(memory, width * sizeof(float))
    cdef Py_ssize_t use, center, place, side, d, n_neighbours, n_rows = 0, n_in_row = 0
    cdef float length
    with nogil:
        for use in range(n_uses):
            if use + PREFETCH_AHEAD < n_uses:
                center = positions[use + PREFETCH_AHEAD]
                prefetch(&ids[0] + max(center, ~center))
            if positions[use] < 0:
                n_in_row = 0
            center = max(positions[use], ~positions[use])
            if center >= ids.shape[0]:
                raise ValueError("a position is outside the text")
            n_neighbours = 0
            for side in range(2):
                place = center
                for d in range(radius):
                    place += 2 * side - 1
                    if not 0 <= place < ids.shape[0] or ids[place] == LINE_END:
                        break
                    if <uint32_t>ids[place] < table.shape[0] and ids[place] != ids[center]:
                        rows[n_neighbours] = &table[ids[place], 0]
                        weights[n_neighbours] = window[side, d]
                        n_neighbours += 1
            add_rows(rows, weights, n_neighbours, width, context)
            length = sqrt(squared_length(context, width))
            if length == 0:
                continue
            if n_in_row == 0:
                if n_rows == out.shape[0]:
                    raise ValueError("out has too few rows")
                memset(&out[n_rows, 0], 0, width * sizeof(float))
                n_rows += 1
            n_in_row += 1
            scale_and_add(
                &out[n_rows - 1, 0], <float>(n_in_row - 1) / n_in_row, context,
                1 / (length * n_in_row), width,
            )
    return n_rows


@cython.final
cdef class Resampler:
    """A word's rows, of which the first `n_first` form one group, and the rest another.

    Each method fills `out`, which has a row of the three similarities for each resample.
    """

    cdef const float[:, ::1] matrix
    cdef list memory
    cdef float* squared_lengths
    cdef Group whole, first, second
    cdef const float** drawn_rows
    cdef Py_ssize_t width, n_first
    cdef int32_t* order

    def __init__(self, const float[:, ::1] matrix, Py_ssize_t n_first):
        cdef Py_ssize_t i, n_rows = matrix.shape[0]
        self.width = matrix.shape[1]
        check_width(self.width)
        if not 4 <= n_first <= n_rows - 4:
            raise ValueError(f"each group needs four rows; got {n_first} and {n_rows - n_first}")
        self.matrix = matrix
        self.n_first = n_first
        self.memory = []
        self.squared_lengths = <float*>allocate(self.memory, n_rows * sizeof(float))
        self.order = <int32_t*>allocate(self.memory, n_rows * sizeof(int32_t))
        self.drawn_rows = <const float**>allocate(self.memory, n_rows * sizeof(float*))
        self.whole.total = <float*>allocate(self.memory, 3 * self.width * sizeof(float))
        self.first.total = self.whole.total + self.width
        self.second.total = self.first.total + self.width
        with nogil:
            for i in range(n_rows):
                self.squared_lengths[i] = squared_length(&matrix[i, 0], self.width)
            self.restore_order()
            self.draw(&self.whole, 0, n_rows, n_rows, NULL)

    def observe(self, float[::1] out, float[:, ::1] means):
        """Write the similarities of the groups as they are, and the mean row of each."""
        cdef Py_ssize_t i, n_second = self.whole.size - self.n_first
        if out.shape[0] != 3 or means.shape[0] != 2 or means.shape[1] != self.width:
            raise ValueError("out needs three values, and means two rows")
        self.restore_order()
        self.draw(&self.first, 0, self.n_first, self.n_first, NULL)
        self.draw(&self.second, self.n_first, n_second, n_second, NULL)
        self.write_similarities(&out[0])
        for i in range(self.width):
            means[0, i] = self.first.total[i] / self.n_first
            means[1, i] = self.second.total[i] / n_second

    def shuffle(self, uint64_t seed, float[:, ::1] out):
        """Deal all rows at random into two groups of the same sizes. The smaller comes first."""
        cdef Py_ssize_t resample, i, n_rows = self.whole.size
        cdef Py_ssize_t n_drawn = min(self.n_first, n_rows - self.n_first)
        cdef uint64_t state = mix_bits(seed)
        if out.shape[1] != 3:
            raise ValueError("out needs three columns")
        with nogil:
            self.restore_order()
            for resample in range(out.shape[0]):
                self.draw(&self.first, 0, n_rows, n_drawn, &state)
                self.second.size = n_rows - n_drawn
                self.second.squares = self.whole.squares - self.first.squares
                for i in range(self.width):
                    self.second.total[i] = self.whole.total[i] - self.first.total[i]
                self.write_similarities(&out[resample, 0])

    def halve(self, uint64_t seed, float[:, ::1] out):
        """Draw half of each group's rows, without replacement."""
        cdef Py_ssize_t resample, n_second = self.whole.size - self.n_first
        cdef uint64_t state = mix_bits(seed)
        if out.shape[1] != 3:
            raise ValueError("out needs three columns")
        with nogil:
            self.restore_order()
            for resample in range(out.shape[0]):
                self.draw(&self.first, 0, self.n_first, self.n_first // 2, &state)
                self.draw(&self.second, self.n_first, n_second, n_second // 2, &state)
                self.write_similarities(&out[resample, 0])

    cdef void restore_order(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.matrix.shape[0]):
            self.order[i] = i

    cdef void draw(
        self, Group* group, Py_ssize_t start, Py_ssize_t n_rows, Py_ssize_t n_drawn,
        uint64_t* state,
    ) noexcept nogil:
        """Make a group of `n_drawn` of the `n_rows` rows from `start` on, by Fisher and Yates.

        Without a generator's `state`, they are the first ones.
        """
        cdef int32_t* order = self.order + start
        cdef const float** rows = self.drawn_rows
        cdef const float* matrix = &self.matrix[0, 0]
        cdef const float* squared_lengths = self.squared_lengths
        cdef Py_ssize_t i, j, width = self.width
        cdef uint64_t generator = state[0] if state else 0
        cdef double squares = 0
        cdef int32_t row
        for i in range(n_drawn):
            j = i + random_below(random_bits(&generator), n_rows - i) if state else i
            row = order[j]
            order[j] = order[i]
            order[i] = row
            rows[i] = matrix + row * width
            squares += squared_lengths[row]
        if state:
            state[0] = generator
        group.size = n_drawn
        group.squares = squares
        add_rows(rows, NULL, n_drawn, width, group.total)

    cdef void write_similarities(self, float* out) noexcept nogil:
        cdef vfloat products = v_zero()
        cdef Py_ssize_t i
        for i in range(self.width // LANES):
            products += v_load(self.first.total + i * LANES) * v_load(self.second.total + i * LANES)
        out[0] = similarity_within(&self.first, self.width)
        out[1] = similarity_within(&self.second, self.width)
        out[2] = v_sum(products) / (self.first.size * self.second.size)


cdef inline double similarity_within(const Group* group, Py_ssize_t width) noexcept nogil:
    """Return the mean dot product of two different rows of a group."""
    return (squared_length(group.total, width) - group.squares) / (group.size * (group.size - 1))
