"""Counts, scores and joins candidates: two words of a line with only connectors between them.

A candidate is known by a 64-bit polynomial hash of its joined spelling, which follows from its
words' hashes. So `a_b c`, `a b_c` and the word `a_b_c` are counted as the one key that they make.
"""

import numpy as np

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from buffers cimport Buffer, append, as_bytes
from keys cimport check_offsets
from rng cimport below, scramble
from simd cimport prefetch

cdef enum:
    BATCH = 256  # candidates whose slots are prefetched together
    AHEAD = 48  # tokens, by which their words are prefetched

cdef uint64_t BASE = 0x9E3779B97F4A7C15ULL

ctypedef struct Slot:
    uint64_t key  # 0 if the slot is empty
    int64_t value

ctypedef struct Word:
    uint64_t hash
    uint64_t tail  # the hash of the delimiter and then the word
    uint64_t shift  # BASE to the power of the tail's length
    uint32_t length
    uint8_t is_connector
    uint8_t is_word  # neither that nor a line end

ctypedef struct Candidate:
    uint64_t hash
    Py_ssize_t first  # places in the text
    Py_ssize_t last

ctypedef struct Found:
    uint64_t key
    int64_t first
    int64_t last
    int64_t count
    double score

FOUND = np.dtype(
    [("key", "u8"), ("first", "i8"), ("last", "i8"), ("count", "i8"), ("score", "f8")]
)


cdef inline uint64_t extend(uint64_t hash, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        hash = hash * BASE + text[i] + 1
    return hash


cdef inline uint64_t key_of(uint64_t hash) noexcept nogil:
    return scramble(hash) | 1


cdef inline uint64_t phrase_key(uint64_t hash, uint64_t first, uint64_t last) noexcept nogil:
    """The score depends on the end words, so their lengths are part of what a phrase is."""
    return key_of(hash ^ (first << 32 | last) * BASE)


cdef inline Word hashed_word(
    const uint8_t* text, Py_ssize_t length, const uint8_t* delimiter, Py_ssize_t n_between
) noexcept nogil:
    cdef uint64_t hash = extend(0, text, length), power = BASE ** <uint64_t>length
    cdef uint64_t tail = extend(0, delimiter, n_between) * power + hash
    return Word(hash, tail, power * BASE ** <uint64_t>n_between, length, False, True)


cdef inline int list_candidates(
    const int32_t* ids, const Word* words, uint32_t n_words, Py_ssize_t* position, Py_ssize_t stop,
    Py_ssize_t end, Candidate* batch,
) noexcept nogil:
    """List up to `BATCH` that start from `position` to `stop` and end before `end`."""
    cdef Py_ssize_t i = position[0], first = i, keep
    cdef uint64_t hash = 0, is_open = 0
    cdef const Word* word
    cdef int n = 0
    while i < end and first < stop and n < BATCH:
        prefetch(words + ids[min(i + AHEAD, end - 1)])
        word = words + min(<uint32_t>ids[i], n_words)
        hash = hash * word.shift + word.tail
        batch[n] = Candidate(hash, first, i)
        n += is_open & word.is_word
        # Connectors cannot be predicted, so a mask keeps the state or starts it again.
        keep = -<Py_ssize_t>(is_open & word.is_connector)
        hash = (hash & keep) | (word.hash & ~keep)
        first = (first & keep) | (i & ~keep)
        is_open = (keep & 1) | word.is_word
        i += 1
    position[0] = first if i < end else end
    return n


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
        return self.slots + below(key << 32, self.n_slots)  # the high half picks the partition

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
        cdef bint is_new = slot.key == 0
        slot.key = key
        slot.value += value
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

    def take(self, int64_t least):
        """Return the rows of `(key, value)` whose value is at least this, and empty the table."""
        cdef Py_ssize_t i, n = 0
        with nogil:
            for i in range(self.n_slots):
                self.slots[n] = self.slots[i]
                n += self.slots[n].value >= max(least, 1)
        entries = self.memory[:n].copy()
        self.allocate(0)
        return entries


def index_phrases(
    const uint8_t[::1] text, const int64_t[::1] offsets, const int32_t[:, ::1] end_lengths
):
    """Return a table of each phrase's row plus one, given the bytes in its first and last word."""
    cdef Py_ssize_t i, n = check_offsets(text, offsets)
    cdef Table table = Table(4 * n)  # most look-ups miss, and should do so at once
    cdef uint64_t key
    if end_lengths.shape[0] != n or end_lengths.shape[1] != 2:
        raise ValueError("there must be two lengths for each phrase")
    with nogil:
        for i in range(n):
            key = extend(0, &text[offsets[i]], offsets[i + 1] - offsets[i])
            key = phrase_key(key, end_lengths[i, 0], end_lengths[i, 1])
            if not table.probe(key).key:
                table.add(key, i + 1)
    return table


def join_line(list tokens not None, Table phrases not None, frozenset connectors, str delimiter):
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
        if connectors and token in connectors:
            words[i].is_connector, words[i].is_word = True, False
    joined = []
    while start < n:
        for i in range(list_candidates(ids, words, n, &start, n, n, batch)):
            pair = batch[i]
            key = phrase_key(pair.hash, words[pair.first].length, words[pair.last].length)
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

    cdef int check_range(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        if not 0 <= start <= stop <= self.ids.shape[0]:
            raise ValueError("the range is outside the text")
        return 0

    def count(self, Table table not None, Py_ssize_t start, Py_ssize_t stop, tuple part):
        """Count the candidates that start in a range, and whose key's high half is in `part`."""
        cdef Candidate[BATCH] batch
        cdef uint64_t[BATCH] keys
        cdef uint64_t low = part[0], width = part[1] - part[0]
        cdef int i, n
        self.check_range(start, stop)
        with nogil:
            while start < stop:
                n = 0
                for i in range(self.candidates(&start, stop, self.ids.shape[0], batch)):
                    keys[n] = key_of(batch[i].hash)
                    n += (keys[n] >> 32) - low < width
                for i in range(n):
                    prefetch(table.home(keys[i]))
                for i in range(n):
                    table.add(keys[i], 1)

    def count_words(self, Table table not None, int64_t[::1] counts, tuple part):
        """Add the words of `part` to its table, and the candidates that spell one to `counts`."""
        cdef uint64_t key, low = part[0], width = part[1] - part[0]
        cdef Py_ssize_t i
        if counts.shape[0] != self.n_words:
            raise ValueError("there must be a count for each word")
        with nogil:
            for i in range(self.n_words):
                key = key_of(self.words[i].hash)
                if self.words[i].is_word and (key >> 32) - low < width:
                    table.add(key, counts[i])
                    counts[i] = table.probe(key).value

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

    def next_cut(self, Table phrases not None, Py_ssize_t start):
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
                if not phrases.probe(self.key_as_phrase(batch + i)).key:
                    return previous
        return end

    def join(self, Table phrases not None, Py_ssize_t start, Py_ssize_t stop, int64_t[::1] changes):
        """Return a range's ids with its phrases joined from the left, numbered after the words.

        How each id's count changes is added to `changes`.
        """
        cdef Candidate[BATCH] batch
        cdef uint64_t[BATCH] keys
        cdef Py_ssize_t place, id, done = start, size = 0
        cdef int i, n
        self.check_range(start, stop)
        joined = np.empty(stop - start, np.int32)
        cdef int32_t[::1] ids = joined
        with nogil:
            while start < stop:
                n = self.candidates(&start, stop, stop, batch)
                for i in range(n):
                    keys[i] = self.key_as_phrase(batch + i)
                    prefetch(phrases.home(keys[i]))
                for i in range(n):
                    id = self.n_words + phrases.probe(keys[i]).value - 1
                    if id < self.n_words or batch[i].first < done:
                        continue
                    if id >= changes.shape[0]:
                        with gil:
                            raise ValueError("there must be a change for each word and phrase")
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
    cdef Table frequent, seen
    cdef const int64_t[::1] counts
    cdef bint npmi
    cdef double scale, min_count, threshold
    cdef Buffer found

    def __init__(
        self, Text text not None, Table frequent not None, counts, bint npmi, double scale,
        double min_count, double threshold,
    ):
        """`scale` is the number of tokens for `npmi`, or else of distinct words and candidates."""
        self.text, self.frequent, self.counts, self.seen = text, frequent, counts, Table(0)
        self.npmi, self.scale, self.min_count, self.threshold = npmi, scale, min_count, threshold
        if self.counts.shape[0] != text.n_words:
            raise ValueError("there must be a count for each word")

    def __dealloc__(self):
        free(self.found.data)

    cdef inline double score(self, double both, double first, double last) noexcept nogil:
        if not self.npmi:  # Mikolov et al. 2013, equation 6
            return (both - self.min_count) / (first * last) * self.scale
        both, first, last = both / self.scale, first / self.scale, last / self.scale
        return log(both / (first * last)) / -log(both)  # Bouma 2009

    def scan(self, Py_ssize_t start, Py_ssize_t stop):
        """Score the frequent candidates that start in a range."""
        cdef Candidate[BATCH] batch
        cdef int64_t[BATCH] totals
        cdef const int32_t* ids = &self.text.ids[0]
        cdef Found[BATCH] high
        cdef Found* one
        cdef int i, n, n_frequent
        self.text.check_range(start, stop)
        with nogil:
            while start < stop:
                n = self.text.candidates(&start, stop, self.text.ids.shape[0], batch)
                for i in range(n):
                    prefetch(self.frequent.home(key_of(batch[i].hash)))
                n_frequent = 0
                for i in range(n):
                    batch[n_frequent] = batch[i]
                    totals[n_frequent] = self.frequent.probe(key_of(batch[i].hash)).value
                    n_frequent += totals[n_frequent] > 0
                for i in range(n_frequent):
                    prefetch(&self.counts[ids[batch[i].last]])
                    prefetch(&self.counts[ids[batch[i].first]])
                n = 0
                for i in range(n_frequent):
                    one = high + n
                    one.first, one.last, one.count = batch[i].first, batch[i].last, totals[i]
                    one.score = self.score(
                        one.count, self.counts[ids[one.first]], self.counts[ids[one.last]]
                    )
                    one.key = batch[i].hash
                    n += one.score > self.threshold
                for i in range(n):
                    batch[i] = Candidate(high[i].key, high[i].first, high[i].last)
                    high[i].key = self.text.key_as_phrase(batch + i)
                    prefetch(self.seen.home(high[i].key))
                for i in range(n):
                    if self.seen.add(high[i].key, 1):
                        append(&self.found, high + i, sizeof(Found))

    def result(self):
        """Return a record for each: its key, first and last place, count and score."""
        return np.frombuffer(as_bytes(&self.found), FOUND)
