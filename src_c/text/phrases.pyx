"""Counts, scores and joins the candidates that phrase_candidates.pxd lists."""

import numpy as np

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from common.buffers cimport Buffer, append, as_bytes
from text.phrase_candidates cimport (
    AHEAD,
    BATCH,
    Candidate,
    Word,
    extend,
    hashed_word,
    key_of,
    list_candidates,
    phrase_key,
)
from keys.keys cimport check_offsets
from common.rng cimport random_below, mix_bits
from common.simd cimport prefetch
from keys.siphash cimport Salt, read_salt, siphash

cdef enum:
    LENGTH_BITS = 11
    FILTER_BITS = 16  # for each phrase

# A tally's value is a count, a flag, and then the lengths of the first candidate's end words.
cdef int64_t MIXED = 1LL << 40  # the key also arose with other end words, or as a word
cdef int64_t COUNT = MIXED - 1
cdef int64_t ENDS = ~(2 * MIXED - 1)

ctypedef struct Slot:
    uint64_t key  # 0 if the slot is empty
    int64_t value

ctypedef struct Found:
    Candidate candidate  # with its key as a phrase in place of its hash
    double score

FOUND = np.dtype(
    [("key", "u8"), ("first", "i8"), ("last", "i8"), ("count", "i8"), ("score", "f8")]
)


cdef class Table:
    """Sums a value for each key. It grows if more than the expected keys come."""

    cdef object memory
    cdef Slot* slots
    cdef uint32_t n_slots
    cdef readonly Py_ssize_t n_keys

    def __init__(self, Py_ssize_t n_slots):
        self.allocate(n_slots)

    cdef int allocate(self, Py_ssize_t n_slots) except -1:
        if n_slots >= 1LL << 32:
            raise MemoryError("there are too many frequent pairs; raise min_count")
        self.n_slots, self.n_keys = max(n_slots, 8 * BATCH), 0
        self.memory = np.zeros((self.n_slots, 2), np.uint64)
        cdef uint64_t[:, ::1] view = self.memory
        self.slots = <Slot*>&view[0, 0]
        return 0

    cdef inline Slot* home(self, uint64_t key) noexcept nogil:
        # The high half of the key picks the partition.
        return self.slots + random_below(key << 32, self.n_slots)

    cdef inline Slot* probe(self, uint64_t key) noexcept nogil:
        cdef Slot* slot = self.home(key)
        while slot.key != key and slot.key:
            slot += 1
            if slot == self.slots + self.n_slots:
                slot = self.slots
        return slot

    cdef inline int add(self, uint64_t key, int64_t value) except -1 nogil:
        """Add to a key's value, and return whether the key is new."""
        cdef Slot* slot = self.probe(key)
        return self.store(slot, key, slot.value + value)

    cdef inline int store(self, Slot* slot, uint64_t key, int64_t value) except -1 nogil:
        """Fill the slot that `probe` gave, and return whether the key is new."""
        cdef bint is_new = slot.key == 0
        slot[0] = Slot(key, value)
        self.n_keys += is_new
        if self.n_keys > self.n_slots - self.n_slots // 4:
            with gil:
                self.grow()
        return is_new

    cdef int grow(self) except -1:
        cdef uint64_t[:, ::1] old = self.memory
        cdef Py_ssize_t i, n_keys = self.n_keys
        self.allocate(2 * old.shape[0])
        self.n_keys = n_keys
        with nogil:
            for i in range(old.shape[0]):
                if old[i, 0]:
                    self.probe(old[i, 0])[0] = Slot(old[i, 0], old[i, 1])
        return 0

    def update(self, const uint64_t[:, ::1] entries):
        """Add rows of `(key, value)`."""
        cdef Py_ssize_t i
        if entries.shape[1] != 2:
            raise ValueError("entries must have two columns")
        with nogil:
            for i in range(entries.shape[0]):
                self.add(entries[i, 0], entries[i, 1])

    def entries(self):
        """Return the rows of `(key, value)`."""
        return self.memory[self.memory[:, 0] != 0]


cdef class Tally(Table):
    """Counts candidates, and notes the place at which each one's count reaches `least`."""

    cdef int64_t least
    cdef Buffer frequent

    def __init__(self, Py_ssize_t n_slots, int64_t least):
        Table.__init__(self, n_slots)
        self.least = least

    def __dealloc__(self):
        free(self.frequent.data)

    cdef inline int count(self, const Candidate* one, uint64_t key, int64_t ends) except -1 nogil:
        cdef Slot* slot = self.probe(key)
        cdef int64_t value = (slot.value | (ends & -<int64_t>(slot.key == 0))) + 1
        if value & COUNT == self.least:
            append(&self.frequent, one, sizeof(Candidate))
        return self.store(slot, key, value | (MIXED & -<int64_t>(value & ENDS != ends)))

    def finish(self):
        """Return the frequent candidates, and empty the table.

        Those whose key arose in one way come as rows for `Scorer.score`. The others come as
        `(key, count)`, since only a scan of the text finds all their ways.
        """
        cdef Candidate* frequent = <Candidate*>self.frequent.data
        cdef Py_ssize_t i, n_plain = 0, n_mixed = 0, n = self.frequent.size // sizeof(Candidate)
        cdef int64_t value
        with nogil:
            for i in range(n):
                prefetch(self.home(key_of(frequent[min(i + AHEAD, n - 1)].hash)))
                frequent[n_plain] = frequent[i]
                value = self.probe(key_of(frequent[i].hash)).value
                frequent[n_plain].count = value & COUNT
                n_plain += not value & MIXED
            for i in range(self.n_slots):
                value = self.slots[i].value
                if value & MIXED and value & COUNT >= self.least:
                    self.slots[n_mixed] = Slot(self.slots[i].key, value & COUNT)
                    n_mixed += 1
        mixed = self.memory[:n_mixed].copy()
        self.allocate(0)
        self.frequent.size = n_plain * sizeof(Candidate)
        plain = np.frombuffer(as_bytes(&self.frequent), np.int64).reshape(-1, 4)
        self.frequent.size = 0
        return plain, mixed


cdef inline uint64_t salted(Salt salt, uint64_t hash) noexcept nogil:
    """Return a candidate's hash as it is saved. The polynomial alone would give its text away."""
    return siphash(salt, <const uint8_t*>&hash, sizeof(hash))


def phrase_hashes(bytes salt, const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return the salted hash of each packed phrase."""
    cdef Salt key = read_salt(salt)
    cdef Py_ssize_t i, n = check_offsets(text, offsets)
    result = np.empty(n, np.int64)
    cdef int64_t[::1] hashes = result
    with nogil:
        for i in range(n):
            hashes[i] = salted(key, extend(0, &text[offsets[i]], offsets[i + 1] - offsets[i]))
    return result


cdef inline uint64_t filter_bit(Salt salt, uint64_t hash, uint32_t n_bytes) noexcept nogil:
    """Return the bit that stands for a candidate in a Bloom filter."""
    cdef uint64_t mixed = mix_bits(hash ^ salt.low)
    return <uint64_t>random_below(mixed, n_bytes) << 3 | mixed & 7


def phrase_filter(bytes salt, const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return a Bloom filter of packed phrases. About one in 16 other candidates passes it."""
    cdef Salt key = read_salt(salt)
    cdef Py_ssize_t i, n = check_offsets(text, offsets)
    cdef uint64_t hash, bit
    result = np.zeros(1 + n * FILTER_BITS // 8, np.uint8)
    cdef uint8_t[::1] bits = result
    with nogil:
        for i in range(n):
            hash = extend(0, &text[offsets[i]], offsets[i + 1] - offsets[i])
            bit = filter_bit(key, hash, bits.shape[0])
            bits[bit >> 3] |= 1 << (bit & 7)
    return result


cdef class PhraseIndex(Table):
    """Each phrase's row plus one.

    Most candidates are no phrase. A Bloom filter tells that before their salted hash is computed.
    """

    cdef const uint8_t[::1] bits
    cdef Salt salt
    cdef Py_ssize_t n_phrases

    def __init__(
        self, bytes salt, const int64_t[::1] hashes, const int32_t[:, ::1] end_lengths, bloom_filter
    ):
        """`end_lengths` are the bytes in each one's first and last word."""
        cdef Py_ssize_t i, n = hashes.shape[0]
        cdef uint64_t key
        if end_lengths.shape[0] != n or end_lengths.shape[1] != 2:
            raise ValueError("there must be two lengths for each phrase")
        if len(bloom_filter) == 0:
            raise ValueError("the phrases are damaged")
        Table.__init__(self, 3 * n)
        self.bits = bloom_filter
        self.salt = read_salt(salt)
        self.n_phrases = n
        with nogil:
            for i in range(n):
                key = phrase_key(hashes[i], end_lengths[i, 0], end_lengths[i, 1])
                if not self.probe(key).key:
                    self.add(key, i + 1)

    cdef inline uint64_t key(self, uint64_t hash, Word* first, Word* last) noexcept nogil:
        """Return the key under which a candidate with this hash and these end words would be."""
        return phrase_key(salted(self.salt, hash), first.length, last.length)

    cdef inline uint64_t bit_of(self, uint64_t hash) noexcept nogil:
        return filter_bit(self.salt, hash, self.bits.shape[0])

    cdef inline bint is_set(self, uint64_t bit) noexcept nogil:
        return self.bits[bit >> 3] >> (bit & 7) & 1


def join_line(list tokens not None, PhraseIndex phrases not None, connectors, str delimiter):
    """Return one line's strings with its phrases joined, as `Text.join` would join their ids."""
    cdef Py_ssize_t i, length, n_between, start = 0, done = 0, n = len(tokens)
    cdef const uint8_t* between = <const uint8_t*>PyUnicode_AsUTF8AndSize(delimiter, &n_between)
    cdef const uint8_t* text
    cdef Candidate[BATCH] batch
    cdef Candidate pair
    cdef uint64_t key
    memory = bytearray(n * (sizeof(Word) + sizeof(int32_t)))
    cdef Word* words = <Word*><char*>memory
    cdef int32_t* ids = <int32_t*>(words + n)
    for i, token in enumerate(tokens[:n]):
        text = <const uint8_t*>PyUnicode_AsUTF8AndSize(token, &length)
        words[i], ids[i] = hashed_word(text, length, between, n_between), i
        if connectors is not None and token in connectors:
            words[i].is_connector, words[i].is_word = True, False
    joined = []
    while start < n:
        for i in range(list_candidates(ids, words, n, &start, n, n, batch)):
            pair = batch[i]
            if not phrases.is_set(phrases.bit_of(pair.hash)):
                continue
            key = phrases.key(pair.hash, words + pair.first, words + pair.last)
            if pair.first >= done and phrases.probe(key).key:
                joined += tokens[done:pair.first]
                done = pair.last + 1
                joined.append(delimiter.join(tokens[pair.first:done]))
    return joined + tokens[done:]


cdef class Text:
    """Encoded text, with the hash and role of each of its keys. Threads may share it."""

    cdef const int32_t[::1] ids
    cdef const uint8_t[::1] spellings, delimiter
    cdef const int64_t[::1] offsets
    cdef uint8_t[::1] memory
    cdef Word* words
    cdef uint32_t n_words

    def __init__(
        self, ids, spellings, offsets, const int64_t[::1] connectors, bytes delimiter not None
    ):
        cdef Py_ssize_t i
        cdef Word* word
        self.ids, self.spellings, self.offsets, self.delimiter = ids, spellings, offsets, delimiter
        self.n_words = check_offsets(self.spellings, self.offsets)
        self.memory = np.zeros((self.n_words + 2) * sizeof(Word), np.uint8)  # and a line end
        self.words = <Word*>&self.memory[-<size_t>&self.memory[0] % sizeof(Word)]  # aligned
        with nogil:
            for i in range(self.n_words):
                self.words[i] = hashed_word(
                    &self.spellings[self.offsets[i]], self.offsets[i + 1] - self.offsets[i],
                    &self.delimiter[0], self.delimiter.shape[0],
                )
            for i in range(connectors.shape[0]):
                if 0 <= connectors[i] < self.n_words:
                    word = self.words + connectors[i]
                    word.is_connector, word.is_word = True, False

    cdef inline Word* word_at(self, Py_ssize_t place) noexcept nogil:
        return self.words + min(<uint32_t>self.ids[place], self.n_words)

    cdef inline int candidates(
        self, Py_ssize_t* position, Py_ssize_t stop, Py_ssize_t end, Candidate* batch
    ) noexcept nogil:
        return list_candidates(&self.ids[0], self.words, self.n_words, position, stop, end, batch)

    cdef inline uint64_t key_as_phrase(self, const Candidate* candidate) noexcept nogil:
        cdef uint32_t first = self.word_at(candidate.first).length
        return phrase_key(candidate.hash, first, self.word_at(candidate.last).length)

    cdef inline uint64_t key_in(self, PhraseIndex phrases, const Candidate* one) noexcept nogil:
        return phrases.key(one.hash, self.word_at(one.first), self.word_at(one.last))

    cdef inline int64_t ends_of(self, const Candidate* candidate) noexcept nogil:
        """Return the end words' lengths as a tally holds them, or `MIXED` if they do not fit."""
        cdef int64_t first = self.word_at(candidate.first).length
        cdef int64_t last = self.word_at(candidate.last).length
        return MIXED if (first | last) >> LENGTH_BITS else (first << LENGTH_BITS | last) * 2 * MIXED

    cdef int check_range(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        if not 0 <= start <= stop <= self.ids.shape[0]:
            raise ValueError("the range is outside the text")
        return 0

    def count(self, Tally table not None, Py_ssize_t start, Py_ssize_t stop, tuple part):
        """Count the candidates that start in a range, and whose key's high half is in `part`."""
        cdef Candidate[BATCH] batch
        cdef uint64_t[BATCH] keys
        cdef int[BATCH] kept
        cdef uint64_t low = part[0], width = part[1] - part[0]
        cdef int i, n
        self.check_range(start, stop)
        with nogil:
            while start < stop:
                n = 0
                for i in range(self.candidates(&start, stop, self.ids.shape[0], batch)):
                    keys[n], kept[n] = key_of(batch[i].hash), i
                    n += (keys[n] >> 32) - low < width
                for i in range(n):
                    prefetch(table.home(keys[i]))
                for i in range(n):
                    table.count(batch + kept[i], keys[i], self.ends_of(batch + kept[i]))

    def count_words(self, Tally table not None, int64_t[::1] counts, tuple part):
        """Add the words of `part` to its table, and the candidates that spell one to `counts`."""
        cdef uint64_t key, low = part[0], width = part[1] - part[0]
        cdef Py_ssize_t i
        cdef Slot* slot
        if counts.shape[0] != self.n_words:
            raise ValueError("there must be a count for each word")
        with nogil:
            for i in range(self.n_words):
                prefetch(table.home(key_of(self.words[min(i + AHEAD, self.n_words)].hash)))
                key = key_of(self.words[i].hash)
                if self.words[i].is_word and (key >> 32) - low < width:
                    slot = table.probe(key)
                    counts[i] += slot.value & COUNT
                    table.store(slot, key, counts[i] | (MIXED if slot.key else 0))

    def spell(self, const int64_t[::1] firsts, const int64_t[::1] lasts):
        """Return the `(text, offsets)` of the candidates at these places."""
        cdef Buffer text = Buffer(NULL, 0, 0)
        cdef Py_ssize_t i, place, id
        all_offsets = np.zeros(firsts.shape[0] + 1, np.int64)
        cdef int64_t[::1] offsets = all_offsets
        try:
            for i in range(min(firsts.shape[0], lasts.shape[0])):
                self.check_range(firsts[i], lasts[i] + 1)
                for place in range(firsts[i], lasts[i] + 1):
                    if place > firsts[i]:
                        append(&text, &self.delimiter[0], self.delimiter.shape[0])
                    id = self.word_at(place) - self.words
                    append(&text, &self.spellings[self.offsets[id]], self.words[id].length)
                offsets[i + 1] = text.size
            return np.frombuffer(as_bytes(&text), np.uint8), all_offsets
        finally:
            free(text.data)

    def next_cut(self, PhraseIndex phrases not None, Py_ssize_t start):
        """Return a place from `start` on that no phrase can reach across."""
        cdef Candidate[BATCH] batch
        cdef Py_ssize_t previous = -1, end = self.ids.shape[0]
        cdef int i
        self.check_range(start, end)
        while start < end:
            for i in range(self.candidates(&start, end, end, batch)):
                if 0 <= previous != batch[i].first:
                    return batch[i].first
                previous = batch[i].last
                if not phrases.probe(self.key_in(phrases, batch + i)).key:
                    return previous
        return end

    cdef inline int keep_phrases(self, PhraseIndex phrases, Candidate* batch, int n) noexcept nogil:
        """Move the candidates that are phrases up, with their rows plus one as their counts."""
        cdef uint64_t[BATCH] bits
        cdef int i, n_likely = 0, n_found = 0
        for i in range(n):
            bits[i] = phrases.bit_of(batch[i].hash)
            prefetch(&phrases.bits[bits[i] >> 3])
        for i in range(n):
            batch[n_likely] = batch[i]
            n_likely += phrases.is_set(bits[i])
        for i in range(n_likely):
            batch[i].hash = self.key_in(phrases, batch + i)
            prefetch(phrases.home(batch[i].hash))
        for i in range(n_likely):
            batch[n_found] = batch[i]
            batch[n_found].count = phrases.probe(batch[i].hash).value
            n_found += batch[n_found].count > 0
        return n_found

    def join(
        self, PhraseIndex phrases not None, Py_ssize_t start, Py_ssize_t stop, int64_t[::1] changes,
        int64_t[:, ::1] places,
    ):
        """Return a range's ids with its phrases joined from the left, numbered after the words.

        How each id's count changes is added to `changes`. A phrase that had none yet gets the first
        and last place of an occurrence in `places`, from which it can be spelled.
        """
        cdef Candidate[BATCH] batch
        cdef Py_ssize_t place, id, done = start, size = 0
        cdef int i, n
        self.check_range(start, stop)
        if changes.shape[0] != self.n_words + phrases.n_phrases:
            raise ValueError("there must be a change for each word and phrase")
        if places.shape[0] != phrases.n_phrases or places.shape[1] != 2:
            raise ValueError("there must be two places for each phrase")
        joined = np.empty(stop - start, np.int32)
        cdef int32_t[::1] ids = joined
        with nogil:
            while start < stop:
                n = self.keep_phrases(phrases, batch, self.candidates(&start, stop, stop, batch))
                for i in range(n):
                    prefetch(&changes[self.n_words + batch[i].count - 1])
                    prefetch(&changes[self.ids[batch[i].first]])
                    prefetch(&changes[self.ids[batch[i].last]])
                for i in range(n):
                    id = self.n_words + batch[i].count - 1
                    if batch[i].first < done:
                        continue
                    if changes[id] == 0:
                        places[id - self.n_words, 0] = batch[i].first
                        places[id - self.n_words, 1] = batch[i].last
                    memcpy(&ids[size], &self.ids[done], (batch[i].first - done) * sizeof(int32_t))
                    size += batch[i].first - done + 1
                    ids[size - 1], done = id, batch[i].last + 1
                    changes[id] += 1
                    for place in range(batch[i].first, done):
                        changes[self.ids[place]] -= 1
            memcpy(&ids[size], &self.ids[done], (stop - done) * sizeof(int32_t))
        return joined[:size + stop - done]


cdef class Scorer:
    """Collects the distinct candidates that score above a threshold. Each thread needs its own."""

    cdef Text text
    cdef Table seen
    cdef const int64_t[::1] counts
    cdef bint npmi
    cdef double scale, min_count, threshold
    cdef Buffer found

    def __init__(
        self, Text text not None, counts, bint npmi, double scale, double min_count,
        double threshold,
    ):
        """`scale` is the number of tokens for `npmi`, or else of distinct words and candidates."""
        self.text, self.counts, self.seen = text, counts, Table(0)
        self.npmi, self.scale, self.min_count, self.threshold = npmi, scale, min_count, threshold
        if self.counts.shape[0] != text.n_words:
            raise ValueError("there must be a count for each word")

    def __dealloc__(self):
        free(self.found.data)

    cdef inline double rate(self, double both, double first, double last) noexcept nogil:
        if not self.npmi:  # Mikolov et al. 2013, equation 6
            return (both - self.min_count) / (first * last) * self.scale
        both, first, last = both / self.scale, first / self.scale, last / self.scale
        return log(both / (first * last)) / -log(both)  # Bouma 2009

    cdef int keep_high(self, const Candidate* batch, int n) except -1 nogil:
        cdef const int32_t* ids = &self.text.ids[0]
        cdef Found[BATCH] high
        cdef int i, n_high = 0
        for i in range(n):
            prefetch(&self.counts[ids[batch[i].first]])
            prefetch(&self.counts[ids[batch[i].last]])
        for i in range(n):
            high[n_high].candidate = batch[i]
            high[n_high].score = self.rate(
                batch[i].count, self.counts[ids[batch[i].first]], self.counts[ids[batch[i].last]]
            )
            n_high += high[n_high].score > self.threshold
        for i in range(n_high):
            high[i].candidate.hash = self.text.key_as_phrase(&high[i].candidate)
            prefetch(self.seen.home(high[i].candidate.hash))
        for i in range(n_high):
            if self.seen.add(high[i].candidate.hash, 1):
                append(&self.found, high + i, sizeof(Found))
        return 0

    def score(self, const int64_t[:, ::1] rows):
        """Score candidates that a tally of this text gave."""
        cdef const Candidate* candidates = <const Candidate*>&rows[0, 0]
        cdef Py_ssize_t i, n = rows.shape[0]
        if rows.shape[1] * sizeof(int64_t) != sizeof(Candidate):
            raise ValueError("the rows are not candidates")
        for i in range(n):
            self.text.check_range(candidates[i].first, candidates[i].last)
            self.text.check_range(candidates[i].last, candidates[i].last + 1)
        with nogil:
            for i in range((n + BATCH - 1) // BATCH):
                self.keep_high(candidates + i * BATCH, min(BATCH, n - i * BATCH))

    def scan(self, Table totals not None, Py_ssize_t start, Py_ssize_t stop):
        """Score the candidates that start in a range, and whose key has one of these totals."""
        cdef Candidate[BATCH] batch
        cdef int i, n, n_listed
        self.text.check_range(start, stop)
        with nogil:
            while start < stop:
                n, n_listed = 0, self.text.candidates(&start, stop, self.text.ids.shape[0], batch)
                for i in range(n_listed):
                    prefetch(totals.home(key_of(batch[i].hash)))
                for i in range(n_listed):
                    batch[n] = batch[i]
                    batch[n].count = totals.probe(key_of(batch[i].hash)).value
                    n += batch[n].count > 0
                self.keep_high(batch, n)

    def result(self):
        """Return a record for each: its key, first and last place, count and score."""
        return np.frombuffer(as_bytes(&self.found), FOUND)
