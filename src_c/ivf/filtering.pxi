# Part of probing.pyx: filters, and what they do to the ranks of a query's results.
#
# The best k allowed rows have higher ranks among all rows, and need the budget of those ranks. A
# filter may avoid a query's own region, so each query counts the better rows that it had to reject.

from libc.stdint cimport int32_t, uint32_t, uint64_t

cdef enum:
    MAX_REJECTS = 126  # that a query keeps

ctypedef struct Filter:
    const uint64_t* words  # of a `RowSet`, or NULL for all rows
    Py_ssize_t first_row  # the number by which `words` knows row 0
    Py_ssize_t n_rows

# The estimates of every `stride`-th slot that a filter has kept out of a query's pool.
ctypedef struct Rejects:
    float[MAX_REJECTS] estimates
    int32_t size
    uint32_t stride  # a power of two
    uint32_t n_offered


cdef inline bint is_allowed(const Filter* filter, int32_t row) noexcept nogil:
    """Return whether a slot's row may be found. One from a damaged file may be out of range."""
    cdef Py_ssize_t place = filter.first_row + row
    return 0 <= row < filter.n_rows and filter.words[place >> 6] >> (place & 63) & 1


cdef inline void reject(Rejects* rejects, float estimate, float threshold) noexcept nogil:
    """Record a slot. To make room, forget those below the pool's `threshold`, and thin the rest."""
    rejects.n_offered += 1
    if rejects.n_offered & (rejects.stride - 1):
        return
    rejects.estimates[rejects.size] = estimate
    rejects.size += 1
    if rejects.size < MAX_REJECTS:
        return
    cdef int i, size = 0
    for i in range(MAX_REJECTS):
        rejects.estimates[size] = rejects.estimates[i]
        size += rejects.estimates[i] >= threshold
    if size > MAX_REJECTS // 2:
        size //= 2
        rejects.stride *= 2
        for i in range(size):
            rejects.estimates[i] = rejects.estimates[2 * i]
    rejects.size = size


cdef inline float count_rejects(const Rejects* rejects, float least) noexcept nogil:
    """Estimate how many of the rejected slots reached an estimate."""
    cdef int i, count = 0
    for i in range(rejects.size):
        count += rejects.estimates[i] >= least
    return count * <float>rejects.stride
