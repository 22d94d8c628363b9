"""Recognises known phrases by their salted hashes, and joins them into single tokens."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from common.rng cimport mix_bits
from common.simd cimport prefetch
from keys.keys cimport check_offsets
from keys.siphash cimport Salt, read_salt, siphash
from phrases.candidates cimport (
    BATCH,
    Candidate,
    TextView,
    Word,
    check_range,
    hash_word,
    list_candidates,
    mark_connector,
    phrase_key,
    polynomial_hash,
    view_text,
    word_at,
)

include "phrases/hash_table.pxi"

cdef enum:
    FILTER_BITS_PER_PHRASE = 16


cdef inline uint64_t salt_hash(Salt salt, uint64_t hash) noexcept nogil:
    """Return a candidate's hash as it is saved. The polynomial alone would give its text away."""
    return siphash(salt, <const uint8_t*>&hash, sizeof(hash))


def hash_phrases(bytes salt, const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return the salted hash of each packed phrase."""
    cdef Salt key = read_salt(salt)
    cdef Py_ssize_t i
    cdef Py_ssize_t n_phrases = check_offsets(text, offsets)
    cdef uint64_t hash
    result = np.empty(n_phrases, np.int64)
    cdef int64_t[::1] hashes = result
    with nogil:
        for i in range(n_phrases):
            hash = polynomial_hash(&text[offsets[i]], offsets[i + 1] - offsets[i])
            hashes[i] = salt_hash(key, hash)
    return result


cdef inline uint64_t filter_bit(Salt salt, uint64_t hash, uint32_t n_bytes) noexcept nogil:
    """Return the number of the bit that stands for a candidate in a Bloom filter of `n_bytes`."""
    cdef uint64_t mixed = mix_bits(hash ^ salt.low)
    return <uint64_t>random_below(mixed, n_bytes) << 3 | mixed & 7


def build_bloom_filter(bytes salt, const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return a Bloom filter of packed phrases. About one in 16 other candidates passes it."""
    cdef Salt key = read_salt(salt)
    cdef Py_ssize_t i
    cdef Py_ssize_t n_phrases = check_offsets(text, offsets)
    cdef uint64_t hash, bit
    result = np.zeros(1 + n_phrases * FILTER_BITS_PER_PHRASE // 8, np.uint8)
    cdef uint8_t[::1] bits = result
    with nogil:
        for i in range(n_phrases):
            hash = polynomial_hash(&text[offsets[i]], offsets[i + 1] - offsets[i])
            bit = filter_bit(key, hash, bits.shape[0])
            bits[bit >> 3] |= 1 << (bit & 7)
    return result


@cython.final
cdef class PhraseJoiner(HashTable):
    """Joins a set of phrases in text. Of two that overlap, the left wins. Threads may share it.

    The table maps the key of each phrase to its row plus one. Most candidates are no phrase, and a
    Bloom filter tells that before their salted hash is computed.
    """

    cdef const uint8_t[::1] bloom_filter
    cdef Salt salt
    cdef Py_ssize_t n_phrases

    def __init__(
        self, bytes salt, const int64_t[::1] hashes, const int32_t[:, ::1] end_lengths, bloom_filter
    ):
        """`end_lengths` are the bytes in each phrase's first and last word."""
        cdef Py_ssize_t row
        cdef uint64_t key
        if end_lengths.shape[0] != hashes.shape[0] or end_lengths.shape[1] != 2:
            raise ValueError("there must be two lengths for each phrase")
        if len(bloom_filter) == 0:
            raise ValueError("the phrases are damaged")
        HashTable.__init__(self, 3 * hashes.shape[0])
        self.bloom_filter = bloom_filter
        self.salt = read_salt(salt)
        self.n_phrases = hashes.shape[0]
        with nogil:
            for row in range(self.n_phrases):
                key = phrase_key(hashes[row], end_lengths[row, 0], end_lengths[row, 1])
                if not self.probe(key).key:
                    self.add(key, row + 1)

    cdef inline uint64_t key_of(
        self, const TextView* text, const Candidate* candidate
    ) noexcept nogil:
        """Return the key that a candidate has in this table, if it is a phrase."""
        return phrase_key(
            salt_hash(self.salt, candidate.hash),
            word_at(text, candidate.first).length,
            word_at(text, candidate.last).length,
        )

    cdef inline uint64_t bit_of(self, const Candidate* candidate) noexcept nogil:
        """Return the number of a candidate's bit in the Bloom filter."""
        return filter_bit(self.salt, candidate.hash, self.bloom_filter.shape[0])

    cdef inline bint is_bit_set(self, uint64_t bit) noexcept nogil:
        return self.bloom_filter[bit >> 3] >> (bit & 7) & 1

    def join_line(self, list tokens not None, connectors, str delimiter):
        """Return one line's strings with the phrases joined, as `join_ids` would join their ids.

        `connectors` is a container of the connector words, or None.
        """
        cdef Py_ssize_t i, length, delimiter_length
        cdef Py_ssize_t n_tokens = len(tokens)
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t n_done = 0  # tokens that are in `joined`
        cdef const uint8_t* spelling
        cdef Candidate[BATCH] batch
        cdef Candidate* candidate
        cdef const char* delimiter_text = PyUnicode_AsUTF8AndSize(delimiter, &delimiter_length)
        # The line becomes a text in which token `i` has the id `i`.
        memory = bytearray(n_tokens * (sizeof(Word) + sizeof(int32_t)))
        cdef Word* words = <Word*><char*>memory
        cdef int32_t* ids = <int32_t*>(words + n_tokens)
        cdef TextView text = TextView(ids, n_tokens, words, n_tokens)
        for i, token in enumerate(tokens[:n_tokens]):
            spelling = <const uint8_t*>PyUnicode_AsUTF8AndSize(token, &length)
            words[i] = hash_word(spelling, length, <const uint8_t*>delimiter_text, delimiter_length)
            ids[i] = i
            if connectors is not None and token in connectors:
                mark_connector(words + i)
        joined = []
        while start < n_tokens:
            for i in range(list_candidates(&text, &start, n_tokens, n_tokens, batch)):
                candidate = batch + i
                if not self.is_bit_set(self.bit_of(candidate)):
                    continue
                if candidate.first >= n_done and self.probe(self.key_of(&text, candidate)).key:
                    joined += tokens[n_done:candidate.first]
                    n_done = candidate.last + 1
                    joined.append(delimiter.join(tokens[candidate.first:n_done]))
        return joined + tokens[n_done:]

    def next_cut(self, hashed_text, Py_ssize_t start):
        """Return a position from `start` on that no phrase reaches across.

        The text before it and the text after it can be joined by different threads.
        """
        cdef TextView text = view_text(hashed_text)
        cdef Candidate[BATCH] batch
        cdef Py_ssize_t previous_last = -1
        cdef int i
        check_range(&text, start, text.n_ids)
        while start < text.n_ids:
            for i in range(list_candidates(&text, &start, text.n_ids, text.n_ids, batch)):
                if 0 <= previous_last != batch[i].first:  # The two candidates share no word.
                    return batch[i].first
                previous_last = batch[i].last
                if not self.probe(self.key_of(&text, batch + i)).key:
                    return previous_last
        return text.n_ids

    cdef inline int keep_phrases(
        self, const TextView* text, Candidate* batch, int n
    ) noexcept nogil:
        """Move the candidates that are phrases to the front of `batch`, and return their number.

        Each one's `count` is set to its row plus one.
        """
        cdef uint64_t[BATCH] bits
        cdef int i
        cdef int n_likely = 0, n_found = 0
        for i in range(n):
            bits[i] = self.bit_of(batch + i)
            prefetch(&self.bloom_filter[bits[i] >> 3])
        for i in range(n):
            batch[n_likely] = batch[i]
            n_likely += self.is_bit_set(bits[i])
        for i in range(n_likely):
            batch[i].hash = self.key_of(text, batch + i)
            prefetch(self.home_slot(batch[i].hash))
        for i in range(n_likely):
            batch[n_found] = batch[i]
            batch[n_found].count = self.probe(batch[i].hash).value
            n_found += batch[n_found].count > 0
        return n_found

    def join_ids(
        self, hashed_text, Py_ssize_t start, Py_ssize_t stop, int64_t[::1] count_changes,
        int64_t[:, ::1] occurrences,
    ):
        """Return the ids of a range of the text, with the id `n_words + row` for each phrase.

        How each id's count changes is added to `count_changes`. When a phrase is first met, the
        positions of its first and last word go to its row of `occurrences`, for spelling it.
        """
        cdef TextView text = view_text(hashed_text)
        cdef Candidate[BATCH] batch
        cdef Py_ssize_t position, id, n_between
        cdef Py_ssize_t done = start  # The text before this position is in `joined`.
        cdef Py_ssize_t size = 0
        cdef int i, n
        check_range(&text, start, stop)
        if count_changes.shape[0] != text.n_words + self.n_phrases:
            raise ValueError("there must be a change for each word and phrase")
        if occurrences.shape[0] != self.n_phrases or occurrences.shape[1] != 2:
            raise ValueError("there must be two positions for each phrase")
        result = np.empty(stop - start, np.int32)
        cdef int32_t[::1] joined = result
        with nogil:
            while start < stop:
                n = list_candidates(&text, &start, stop, stop, batch)
                n = self.keep_phrases(&text, batch, n)
                for i in range(n):
                    prefetch(&count_changes[text.n_words + batch[i].count - 1])
                    prefetch(&count_changes[text.ids[batch[i].first]])
                    prefetch(&count_changes[text.ids[batch[i].last]])
                for i in range(n):
                    id = text.n_words + batch[i].count - 1
                    if batch[i].first < done:  # It overlaps the phrase before it.
                        continue
                    if count_changes[id] == 0:
                        occurrences[id - text.n_words, 0] = batch[i].first
                        occurrences[id - text.n_words, 1] = batch[i].last
                    n_between = batch[i].first - done
                    memcpy(&joined[size], text.ids + done, n_between * sizeof(int32_t))
                    size += n_between + 1
                    joined[size - 1] = id
                    done = batch[i].last + 1
                    count_changes[id] += 1
                    for position in range(batch[i].first, done):
                        count_changes[text.ids[position]] -= 1
            memcpy(&joined[size], text.ids + done, (stop - done) * sizeof(int32_t))
        return result[:size + stop - done]
