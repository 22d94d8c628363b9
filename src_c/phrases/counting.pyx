"""Counts the candidates for phrases, for one partition of their keys at a time."""

cimport cython
from libc.stdlib cimport free

from common.buffers cimport Buffer, append, as_bytes
from common.simd cimport prefetch
from phrases.candidates cimport (
    BATCH,
    PREFETCH_DISTANCE,
    Candidate,
    TextView,
    check_range,
    list_candidates,
    table_key,
    view_text,
    word_at,
)

include "phrases/hash_table.pxi"

# From its lowest bit up, a slot's value holds a count, the flag AMBIGUOUS, and the lengths of the
# first and last word of the key's first occurrence. A key is ambiguous if it also arose from other
# end words (`a_b c` and `a b_c`), or as a word of the vocabulary.
cdef int64_t AMBIGUOUS = 1LL << 40
cdef int64_t COUNT_MASK = AMBIGUOUS - 1
cdef int64_t LENGTHS_MASK = ~(2 * AMBIGUOUS - 1)

cdef enum:
    LENGTH_BITS = 11


cdef inline int64_t pack_end_lengths(
    const TextView* text, const Candidate* candidate
) noexcept nogil:
    """Return the end words' lengths as a slot holds them, or `AMBIGUOUS` if they do not fit."""
    cdef int64_t first = word_at(text, candidate.first).length
    cdef int64_t last = word_at(text, candidate.last).length
    if (first | last) >> LENGTH_BITS:
        return AMBIGUOUS
    return (first << LENGTH_BITS | last) * 2 * AMBIGUOUS


@cython.final
cdef class CandidateCounter(HashTable):
    """Counts the candidates whose key has its high 32 bits in the range `partition`.

    It also notes the occurrence at which each count reaches `min_count`, from which the candidate
    can be scored and spelled. Each thread needs its own counter.
    """

    cdef int64_t min_count
    cdef uint64_t partition_start, partition_size
    cdef Buffer frequent  # of `Candidate`

    def __init__(self, Py_ssize_t n_slots, int64_t min_count, tuple partition):
        HashTable.__init__(self, n_slots)
        self.min_count = min_count
        self.partition_start = partition[0]
        self.partition_size = partition[1] - partition[0]

    def __dealloc__(self):
        free(self.frequent.data)

    cdef inline int count_one(
        self, const Candidate* candidate, uint64_t key, int64_t end_lengths
    ) except -1 nogil:
        """Count one occurrence, and flag its key if earlier ones had other `end_lengths`."""
        cdef Slot* slot = self.probe(key)
        # Both conditions are applied as masks, since neither can be predicted.
        cdef int64_t value = (slot.value | (end_lengths & -<int64_t>(slot.key == 0))) + 1
        if value & COUNT_MASK == self.min_count:
            append(&self.frequent, candidate, sizeof(Candidate))
        value |= AMBIGUOUS & -<int64_t>(value & LENGTHS_MASK != end_lengths)
        return self.store(slot, key, value)

    def count(self, hashed_text, Py_ssize_t start, Py_ssize_t stop):
        """Count the candidates of this partition that start in a range of the text."""
        cdef TextView text = view_text(hashed_text)
        cdef Candidate[BATCH] batch
        cdef uint64_t[BATCH] keys
        cdef int[BATCH] kept
        cdef uint64_t partition_start = self.partition_start
        cdef uint64_t partition_size = self.partition_size
        cdef int i, n
        check_range(&text, start, stop)
        with nogil:
            while start < stop:
                n = 0
                for i in range(list_candidates(&text, &start, stop, text.n_ids, batch)):
                    keys[n] = table_key(batch[i].hash)
                    kept[n] = i
                    n += (keys[n] >> 32) - partition_start < partition_size
                for i in range(n):
                    prefetch(self.home_slot(keys[i]))
                for i in range(n):
                    self.count_one(
                        batch + kept[i], keys[i], pack_end_lengths(&text, batch + kept[i])
                    )

    def add_words(self, hashed_text, int64_t[::1] word_counts):
        """Enter the vocabulary's words of this partition, after all candidates are counted.

        A word and a candidate with the same spelling are one key, whose count is their sum. That
        sum is written both to the table and to `word_counts`.
        """
        cdef TextView text = view_text(hashed_text)
        cdef uint64_t key
        cdef Py_ssize_t i, ahead
        cdef Slot* slot
        cdef bint is_ours
        if word_counts.shape[0] != text.n_words:
            raise ValueError("there must be a count for each word")
        with nogil:
            for i in range(text.n_words):
                ahead = min(i + PREFETCH_DISTANCE, text.n_words)
                prefetch(self.home_slot(table_key(text.words[ahead].hash)))
                key = table_key(text.words[i].hash)
                is_ours = (key >> 32) - self.partition_start < self.partition_size
                if text.words[i].is_word and is_ours:
                    slot = self.probe(key)
                    word_counts[i] += slot.value & COUNT_MASK
                    self.store(slot, key, word_counts[i] | (AMBIGUOUS if slot.key else 0))

    def merge_keys(self, CandidateCounter other not None):
        """Add another counter's keys, so that `n_keys` counts both. The counts are then invalid."""
        self.add_entries(other.memory)

    def take_frequent(self):
        """Return the unambiguous and the ambiguous frequent candidates, and empty the table.

        The former come as the rows of `Candidate` that `Scorer.score_candidates` takes. The latter
        come as rows of `(key, count)`, since only a scan of the text finds all their end words.
        """
        cdef Candidate* frequent = <Candidate*>self.frequent.data
        cdef Py_ssize_t n = self.frequent.size // sizeof(Candidate)
        cdef Py_ssize_t n_unambiguous = 0, n_ambiguous = 0
        cdef Py_ssize_t i, ahead
        cdef int64_t value
        with nogil:
            for i in range(n):
                ahead = min(i + PREFETCH_DISTANCE, n - 1)
                prefetch(self.home_slot(table_key(frequent[ahead].hash)))
                frequent[n_unambiguous] = frequent[i]
                value = self.probe(table_key(frequent[i].hash)).value
                frequent[n_unambiguous].count = value & COUNT_MASK
                n_unambiguous += not value & AMBIGUOUS
            for i in range(self.n_slots):
                value = self.slots[i].value
                if value & AMBIGUOUS and value & COUNT_MASK >= self.min_count:
                    self.slots[n_ambiguous] = Slot(self.slots[i].key, value & COUNT_MASK)
                    n_ambiguous += 1
        ambiguous = self.memory[:n_ambiguous].copy()
        self.allocate(0)
        self.frequent.size = n_unambiguous * sizeof(Candidate)
        unambiguous = np.frombuffer(as_bytes(&self.frequent), np.int64).reshape(-1, 4)
        self.frequent.size = 0
        return unambiguous, ambiguous
