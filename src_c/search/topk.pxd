"""The top-k selection that every search and ranking in fastvec uses.

Higher scores rank first, and equal scores go to the lower row. NaN counts as minus infinity. A
place that no row has filled holds row -1 and minus infinity, and ranks last.

A caller runs `topk_init`, then `topk_push` for each candidate, and `topk_finish`. Sorting the
finished entries as integers puts the best first, and `unpack_entries` gives their rows and scores.
NumPy's vectorised sort is the fastest at hand, so that step is left to the caller.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from common.simd cimport LANES, lowest_bit, v_fill, v_load_some, v_mask_ge

# A score and its row in one integer, which is smaller for the better of two. Comparing entries
# therefore needs no branch for ties.
ctypedef int64_t Entry

cdef enum:
    MAX_SORTED_K = 32  # Inserting among more sorted entries is slower than buffering.

# With a capacity of k, the entries are kept sorted, and the threshold is always exact. With a
# larger one, candidates gather in a buffer, which quickselect cuts back to k whenever it is full.
ctypedef struct TopK:
    float threshold  # a candidate with a lower score cannot be among the best k
    Entry* entries
    Py_ssize_t size  # of the entries in use
    Py_ssize_t capacity
    Py_ssize_t k


cdef inline int32_t to_ordered_bits(int32_t bits) noexcept nogil:
    """Map a float's bits to an integer that orders as the float does. It is its own inverse."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


cdef inline Entry pack_entry(float score, int32_t row) noexcept nogil:
    cdef int32_t bits
    score = score if score > -INFINITY else -INFINITY  # This replaces NaN.
    score += 0  # This turns minus zero into zero, so that the two tie.
    memcpy(&bits, &score, 4)
    return ~to_ordered_bits(bits) * (1LL << 32) + <uint32_t>row


cdef inline float entry_score(Entry entry) noexcept nogil:
    cdef int32_t bits = to_ordered_bits(~(entry >> 32))
    cdef float score
    memcpy(&score, &bits, 4)
    return score


cdef inline void unpack_entries(Entry* entries, Py_ssize_t n, float* scores) noexcept nogil:
    """Write the scores of `n` entries to `scores`, and replace each entry by its row."""
    cdef Py_ssize_t i
    for i in range(n):
        scores[i] = entry_score(entries[i])
        entries[i] = <int32_t>entries[i]


cdef inline Entry insert_sorted(Entry* entries, Py_ssize_t k, Entry new) noexcept nogil:
    """Insert an entry among `k` sorted ones, dropping the worst. Return the worst that stays."""
    cdef Py_ssize_t i
    for i in range(k):
        entries[i], new = min(entries[i], new), max(entries[i], new)
    return entries[k - 1]


cdef inline Entry quickselect(Entry* entries, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Move the best `k` of `n` distinct entries to the front, and return the worst of those."""
    cdef Py_ssize_t i, n_better, start = 0
    cdef uint64_t random_state = n
    cdef Entry pivot, entry
    while True:
        # The pivot is pseudo-random (Knuth's LCG), so that no usual order of scores is slow.
        random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL
        i = start + ((random_state >> 32) * <uint64_t>(n - start) >> 32)
        pivot = entries[i]
        entries[i] = entries[n - 1]
        n_better = start
        for i in range(start, n - 1):  # Lomuto's partition, without a branch
            entry = entries[i]
            entries[i] = entries[n_better]
            entries[n_better] = entry
            n_better += entry < pivot
        entries[n - 1] = entries[n_better]
        entries[n_better] = pivot
        if n_better == k - 1:
            return pivot
        if n_better < k:
            start = n_better + 1
        else:
            n = n_better


cdef inline Py_ssize_t tight_capacity(Py_ssize_t k) noexcept nogil:
    """Return a capacity that keeps the threshold fresh, for scores that are dear to compute."""
    return k if k <= MAX_SORTED_K else k + k // 2


cdef inline Py_ssize_t roomy_capacity(Py_ssize_t k) noexcept nogil:
    """Return a capacity that makes each push cheap, for scores that are already at hand."""
    return 2 * k


cdef inline void topk_init(
    TopK* top, Py_ssize_t k, Entry* memory, Py_ssize_t capacity
) noexcept nogil:
    """Start an empty selection of `k >= 1`, in `memory` for `capacity >= k` entries."""
    cdef Py_ssize_t i
    top.threshold = -INFINITY
    top.entries = memory
    top.size = k if capacity == k else 0
    top.capacity = capacity
    top.k = k
    for i in range(k):
        memory[i] = pack_entry(-INFINITY, -1)


cdef inline void topk_set_floor(TopK* top, float floor) noexcept nogil:
    """Set the threshold of an empty selection. A place that stays empty will have this score."""
    cdef Py_ssize_t i
    top.threshold = floor
    for i in range(top.k):
        top.entries[i] = pack_entry(floor, -1)


cdef inline void topk_push(TopK* top, float score, int32_t row) noexcept nogil:
    """Offer a row, which must not have been offered before. This may raise `top.threshold`."""
    if top.capacity == top.k:
        top.threshold = entry_score(insert_sorted(top.entries, top.k, pack_entry(score, row)))
        return
    top.entries[top.size] = pack_entry(score, row)
    top.size += 1
    if top.size == top.capacity:
        top.threshold = entry_score(quickselect(top.entries, top.size, top.k))
        top.size = top.k


cdef inline uint32_t first_lanes(Py_ssize_t n) noexcept nogil:
    """Return a mask with a bit for each of the first `n` lanes of a vector."""
    return (1 << min(n, <Py_ssize_t>LANES)) - 1


cdef inline void topk_push_array(TopK* top, const float* scores, Py_ssize_t n) noexcept nogil:
    """Offer rows 0 to `n` to an empty selection, testing a vector of `scores` at a time."""
    cdef Py_ssize_t first, row
    cdef uint32_t lanes
    cdef TopK local = top[0]  # A copy can stay in registers.
    for first from 0 <= first < n by LANES:
        lanes = ~v_mask_ge(v_fill(local.threshold), v_load_some(scores + first, n - first))
        if first < local.k:  # The first k rows always enter, so that every place is filled.
            lanes = first_lanes(LANES)
        lanes &= first_lanes(n - first)
        while lanes:
            row = first + lowest_bit(lanes)
            lanes &= lanes - 1
            topk_push(&local, scores[row], row)
    top[0] = local


cdef inline void topk_finish(TopK* top, Entry* best) noexcept nogil:
    """Write the best `k` entries to `best`, in no particular order."""
    if top.size > top.k:
        quickselect(top.entries, top.size, top.k)
    memmove(best, top.entries, top.k * sizeof(Entry))
