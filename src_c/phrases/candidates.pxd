"""Lists the candidates for phrases: two words of a line with only connectors between them.

A candidate is known by a 64-bit polynomial hash of its joined spelling, which follows from its
words' hashes. So `a_b c`, `a b_c` and the word `a_b_c` are counted as the one key that they make.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from common.rng cimport mix_bits
from common.simd cimport prefetch

cdef enum:
    BATCH = 256  # candidates whose slots are prefetched together
    PREFETCH_DISTANCE = 48  # tokens

ctypedef struct Word:  # an entry of the vocabulary; all zeros stand for a line end
    uint64_t hash
    uint64_t suffix_hash  # the hash of the delimiter followed by the word
    uint64_t suffix_power  # the hash's base to the power of that suffix's length
    uint32_t length  # in bytes
    uint8_t is_connector
    uint8_t is_word  # neither a connector nor a line end, so it can begin or end a phrase

ctypedef struct Candidate:
    uint64_t hash
    Py_ssize_t first  # the positions of its first and last word in the text
    Py_ssize_t last
    int64_t count

ctypedef struct TextView:  # the arrays of a `HashedText`
    const int32_t* ids
    Py_ssize_t n_ids
    const Word* words  # `n_words` entries, and then one for a line end
    uint32_t n_words


cdef inline TextView view_text(hashed_text) except *:
    """Return pointers to the arrays of a `HashedText`, which are valid while it lives."""
    cdef const int32_t[::1] ids = hashed_text.ids
    cdef const uint8_t[::1] words = hashed_text.words
    cdef Py_ssize_t n_entries = words.shape[0] // sizeof(Word)
    if n_entries == 0:
        raise ValueError("the words lack their entry for a line end")
    return TextView(&ids[0], ids.shape[0], <const Word*>&words[0], n_entries - 1)


cdef inline int check_range(const TextView* text, Py_ssize_t start, Py_ssize_t stop) except -1:
    if not 0 <= start <= stop <= text.n_ids:
        raise ValueError("the range is outside the text")
    return 0


cdef inline const Word* word_at(const TextView* text, Py_ssize_t position) noexcept nogil:
    """Return the word at a position of the text. Any id without a word counts as a line end."""
    return text.words + min(<uint32_t>text.ids[position], text.n_words)


cdef inline uint64_t hash_base() noexcept nogil:
    return 0x9E3779B97F4A7C15ULL


cdef inline uint64_t polynomial_hash(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Return the sum of `(text[i] + 1) * base ** (size - 1 - i)`, modulo 2**64.

    It follows that `hash(a + b) == hash(a) * base ** len(b) + hash(b)`.
    """
    cdef uint64_t hash = 0
    cdef Py_ssize_t i
    for i in range(size):
        hash = hash * hash_base() + text[i] + 1
    return hash


cdef inline uint64_t table_key(uint64_t hash) noexcept nogil:
    """Return a hash as the key of a `HashTable`: well mixed, and never the 0 of an empty slot."""
    return mix_bits(hash) | 1


cdef inline uint64_t phrase_key(
    uint64_t hash, uint64_t first_length, uint64_t last_length
) noexcept nogil:
    """Return the table key of a phrase, from its hash and the lengths of its first and last word.

    The lengths tell `a_b c` from `a b_c`, which are spelled alike but have different scores.
    """
    return table_key(hash ^ (first_length << 32 | last_length) * hash_base())


cdef inline Word hash_word(
    const uint8_t* text, Py_ssize_t length, const uint8_t* delimiter, Py_ssize_t delimiter_length
) noexcept nogil:
    """Return the entry of an ordinary word, with the hashes that append it to a candidate."""
    cdef uint64_t hash = polynomial_hash(text, length)
    cdef uint64_t power = hash_base() ** <uint64_t>length
    cdef uint64_t suffix_hash = polynomial_hash(delimiter, delimiter_length) * power + hash
    cdef uint64_t suffix_power = power * hash_base() ** <uint64_t>delimiter_length
    return Word(hash, suffix_hash, suffix_power, length, False, True)


cdef inline void mark_connector(Word* word) noexcept nogil:
    word.is_connector = True
    word.is_word = False


cdef inline int list_candidates(
    const TextView* text, Py_ssize_t* position, Py_ssize_t stop, Py_ssize_t end, Candidate* batch
) noexcept nogil:
    """Write up to `BATCH` candidates to `batch`, advance `position`, and return their number.

    These are the candidates whose first word lies from `position` up to `stop`, and whose last
    word lies before `end`. Their counts are not set.
    """
    cdef const int32_t* ids = text.ids
    cdef const Word* words = text.words
    cdef uint32_t n_words = text.n_words
    cdef Py_ssize_t i = position[0]
    cdef Py_ssize_t first = i
    cdef Py_ssize_t keep_mask
    cdef uint64_t hash = 0
    cdef uint64_t is_open = 0  # whether a first word has come, and only connectors since
    cdef const Word* word
    cdef int n = 0
    while i < end and first < stop and n < BATCH:
        prefetch(words + ids[min(i + PREFETCH_DISTANCE, end - 1)])
        word = words + min(<uint32_t>ids[i], n_words)
        hash = hash * word.suffix_power + word.suffix_hash
        batch[n].hash = hash
        batch[n].first = first
        batch[n].last = i
        n += is_open & word.is_word
        # A connector extends the open candidate, and anything else starts a new one. That cannot
        # be predicted, so a mask chooses in place of a branch.
        keep_mask = -<Py_ssize_t>(is_open & word.is_connector)
        hash = (hash & keep_mask) | (word.hash & ~keep_mask)
        first = (first & keep_mask) | (i & ~keep_mask)
        is_open = (keep_mask & 1) | word.is_word
        i += 1
    position[0] = first if i < end else end
    return n
