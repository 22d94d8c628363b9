"""Turns tokens into word ids, and counts the vocabulary on the way."""

import mmap

import numpy as np

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.number cimport PyIndex_Check
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy
from posix.mman cimport madvise

from common.buffers cimport Buffer, append, as_bytes, reserve
from keys.keys cimport INTEGER_BYTES, check_offsets, first_bytes, hash_key, write_integer
from common.rng cimport random_below
from common.signals cimport check_signals
from common.simd cimport prefetch
from text.spans cimport Span, view_spans
from text.splitting cimport BATCH, LETTER, KindTable, classify_bytes, kind_table_of, split_batch
from text.tokens cimport ABSENT, LINE_END

cdef enum:
    MAX_TOKEN_BYTES = 1 << 24
    CACHED_KEYS = 1 << 18  # with more, a look-up mostly misses the cache
    HUGE_PAGE = 1 << 21  # bytes
    MIN_SLOTS = 1024
    SLOW_FREE_BYTES = 1 << 17  # Memory of this size may go back to the system when it is freed.

cdef int HUGE_PAGE_ADVICE = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)
cdef int64_t[BATCH] ONES = [1 for _ in range(BATCH)]  # the counts of single occurrences

ctypedef struct Slot:
    uint64_t head  # the first 8 bytes, so most words are compared without a second cache miss
    uint32_t length
    int32_t number  # the id plus one; 0 in an empty slot


@cython.final
cdef class TokenBatch:
    """Lines of tokens that are already split, copied out of their Python objects."""

    cdef Buffer text
    cdef Buffer spans  # a `Span` for each token and each line end
    cdef readonly bint has_strings, has_integers

    def __dealloc__(self):
        free(self.text.data)
        free(self.spans.data)

    def __len__(self):
        return self.spans.size // sizeof(Span)

    def add_line(self, line):
        """Append a line of strings or integers. Return the number of tokens and lines so far."""
        cdef Span span
        cdef const char* utf8
        for token in line:
            span.start = self.text.size
            if isinstance(token, str):
                utf8 = PyUnicode_AsUTF8AndSize(token, &span.length)
                append(&self.text, utf8, span.length)
                self.has_strings = True
            elif PyIndex_Check(token) and not isinstance(token, bool):
                if not isinstance(token, int):
                    token = token.__index__()
                try:
                    write_integer(token, <uint8_t*>reserve(&self.text, INTEGER_BYTES))
                except OverflowError:
                    raise ValueError(
                        f"token {token} does not fit in 64 signed bits; pass ids as strings"
                    ) from None
                span.length = INTEGER_BYTES
                self.text.size += INTEGER_BYTES
                self.has_integers = True
            else:
                raise TypeError(f"a token must be a string or an integer; got {token!r}")
            if span.length:  # "a  b".split(" ") leaves empty strings, which are no words
                append(&self.spans, &span, sizeof(Span))
        span.length = -1
        append(&self.spans, &span, sizeof(Span))
        return self.spans.size // sizeof(Span)


@cython.final
@cython.internal
cdef class IdBuffer:
    """The memory of an array of ids, which grows and is freed without the GIL."""

    cdef Buffer ids

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.ids.data, self.ids.size, False, flags)

    def __dealloc__(self):
        if self.ids.capacity < SLOW_FREE_BYTES:
            free(self.ids.data)
        else:
            with nogil:
                free(self.ids.data)


cdef inline bint needs_more_slots(uint64_t n_keys, uint64_t mask) noexcept nogil:
    """Return whether a table of `mask + 1` slots is too full for `n_keys`.

    The limit is 50%, or 70% for a table that is far beyond the cache, where more memory costs more
    time than a few more probes do.
    """
    return 10 * n_keys > mask * (7 if n_keys > 4 * CACHED_KEYS else 5)


cdef Slot* allocate_slots(size_t n_slots) except NULL nogil:
    """Return empty slots. A large table asks for huge pages, as NumPy would, but needs no GIL."""
    cdef size_t n_bytes = n_slots * sizeof(Slot)
    cdef char* memory = <char*>calloc(n_bytes, 1)
    cdef size_t n_unaligned = -<size_t>memory % HUGE_PAGE
    if memory == NULL:
        with gil:
            raise MemoryError(f"cannot allocate {n_bytes:,} bytes")
    if n_bytes >= 2 * HUGE_PAGE:
        madvise(memory + n_unaligned, n_bytes - n_unaligned, HUGE_PAGE_ADVICE)
    return <Slot*>memory


@cython.final
cdef class Encoder:
    """Numbers tokens in order of appearance and counts them. Each thread needs its own."""

    cdef Buffer text, offsets, counts  # the packed keys and their counts, by id
    cdef Slot* slots  # a hash table with linear probing
    cdef uint64_t mask  # the number of slots, which is a power of two, minus one
    cdef Py_ssize_t n_keys

    def __cinit__(self):
        self.clear()

    def __dealloc__(self):
        self.free_memory()

    cdef void free_memory(self) noexcept nogil:
        free(self.text.data)
        free(self.offsets.data)
        free(self.counts.data)
        free(self.slots)
        self.text = self.offsets = self.counts = Buffer(NULL, 0, 0)
        self.slots = NULL
        self.n_keys = 0

    def clear(self):
        """Remove all keys. Threads can do this side by side, which takes a large table a while."""
        cdef int64_t zero = 0
        if self.n_keys:
            with nogil:
                self.free_memory()
        if self.slots == NULL:
            append(&self.offsets, &zero, sizeof(int64_t))
            self.rehash(MIN_SLOTS)

    def __len__(self):
        return self.n_keys

    cdef inline const uint8_t* key(self, Py_ssize_t id) noexcept nogil:
        """Return where the bytes of a key start."""
        return <const uint8_t*>self.text.data + (<int64_t*>self.offsets.data)[id]

    cdef inline Py_ssize_t key_length(self, Py_ssize_t id) noexcept nogil:
        return self.key(id + 1) - self.key(id)

    cdef int rehash(self, uint64_t n_slots) except -1 nogil:
        """Enter all keys in a new table of `n_slots`, a prefetched batch at a time."""
        cdef Slot[BATCH] entries
        cdef uint64_t[BATCH] hashes
        cdef uint64_t slot
        cdef Py_ssize_t i, id, length
        cdef Py_ssize_t first = 0
        cdef Slot* slots = allocate_slots(n_slots)
        free(self.slots)
        self.slots = slots
        self.mask = n_slots - 1
        while first < self.n_keys:
            for i in range(min(BATCH, self.n_keys - first)):
                id = first + i
                length = self.key_length(id)
                entries[i] = Slot(first_bytes(self.key(id), length), length, id + 1)
                hashes[i] = hash_key(self.key(id), entries[i].length, entries[i].head)
                prefetch(&self.slots[hashes[i] & self.mask])
            for i in range(min(BATCH, self.n_keys - first)):
                slot = hashes[i] & self.mask
                while self.slots[slot].number:
                    slot = (slot + 1) & self.mask
                self.slots[slot] = entries[i]
            first += BATCH
        return 0

    cdef int insert(
        self, Slot* slot, const uint8_t* key, Py_ssize_t length, uint64_t head, int64_t count
    ) except -1 nogil:
        """Put a new key in the empty slot that `probe` gave, and return its id."""
        if length > MAX_TOKEN_BYTES or self.n_keys == INT32_MAX - 1:
            with gil:
                raise ValueError("a token has over 16 MiB, or there are over 2**31 distinct ones")
        append(&self.text, key, length)
        append(&self.offsets, &self.text.size, sizeof(int64_t))
        append(&self.counts, &count, sizeof(int64_t))
        self.n_keys += 1
        slot[0] = Slot(head, length, self.n_keys)
        if needs_more_slots(self.n_keys, self.mask):
            self.rehash(2 * (self.mask + 1))
        return self.n_keys - 1

    cdef inline Slot* probe(
        self, const uint8_t* key, Py_ssize_t length, uint64_t head, uint64_t hash
    ) noexcept nogil:
        """Return the slot that holds a key, or the empty one where it belongs."""
        cdef Slot* slot
        while True:
            slot = &self.slots[hash & self.mask]
            if slot.head == head and slot.length == length:
                if length <= 8 or memcmp(self.key(slot.number - 1), key, length) == 0:
                    return slot
            if slot.number == 0:
                return slot
            hash += 1

    cdef inline void prefetch_keys(self, const uint64_t* hashes, int n) noexcept nogil:
        """Prefetch the counts and text of the keys in these slots, so that the misses overlap."""
        cdef int32_t[BATCH] ids
        cdef int i
        for i in range(n):
            ids[i] = self.slots[hashes[i] & self.mask].number - 1
            ids[i] += ids[i] < 0  # An empty slot prefetches key 0.
            prefetch(<int64_t*>self.offsets.data + ids[i])
            prefetch(<int64_t*>self.counts.data + ids[i])
        for i in range(n):
            prefetch(self.key(ids[i]))

    cdef int encode_batch(
        self, const uint8_t* text, Py_ssize_t size, const Span* spans, int n_spans, int32_t* ids,
        const int64_t* counts,
    ) except -1 nogil:
        """Write the ids of up to `BATCH` spans of a text of `size` bytes to `ids`.

        `counts[i]` is added to the count of span `i`, which is entered if it is new. If `counts` is
        NULL, the encoder is only read, and a new key gets `ABSENT`.
        """
        cdef uint64_t[BATCH] heads
        cdef uint64_t[BATCH] hashes
        cdef Span span
        cdef Slot* slot
        cdef int i
        for i in range(n_spans):
            span = spans[i]
            if span.length > 0 and span.start + 8 <= size:  # Mask the bytes, without a branch.
                memcpy(&heads[i], text + span.start, 8)
                heads[i] &= ~0ULL >> (64 - 8 * min(span.length, 8))
            else:
                heads[i] = first_bytes(text + span.start, span.length)
            hashes[i] = hash_key(text + span.start, span.length, heads[i])
            prefetch(&self.slots[hashes[i] & self.mask])
        if self.n_keys > CACHED_KEYS:
            self.prefetch_keys(hashes, n_spans)
        for i in range(n_spans):
            span = spans[i]
            if span.length < 0:
                ids[i] = LINE_END
                continue
            slot = self.probe(text + span.start, span.length, heads[i], hashes[i])
            if slot.number:
                ids[i] = slot.number - 1
                if counts:
                    (<int64_t*>self.counts.data)[ids[i]] += counts[i]
            elif counts:
                ids[i] = self.insert(slot, text + span.start, span.length, heads[i], counts[i])
            else:
                ids[i] = ABSENT
        return 0

    cdef encode_all(
        self, const uint8_t* text, Py_ssize_t size, const Span* spans, Py_ssize_t n_spans,
        const int64_t* counts,
    ):
        """Return the ids of any number of spans. `counts` is `ONES`, or NULL only to look up."""
        cdef Py_ssize_t done = 0, last_check = 0
        encoded = np.empty(n_spans, np.int32)
        cdef int32_t[::1] ids = encoded
        with nogil:
            while done < n_spans:
                self.encode_batch(
                    text, size, spans + done, min(BATCH, n_spans - done), &ids[done], counts
                )
                done += BATCH
                check_signals(done * sizeof(Span), &last_check)
        return encoded

    def encode_tokens(self, TokenBatch tokens not None):
        """Return the ids of split lines, with `LINE_END` after each line."""
        cdef const uint8_t* text = <const uint8_t*>tokens.text.data
        return self.encode_all(text, tokens.text.size, <Span*>tokens.spans.data, len(tokens), ONES)

    def encode_spans(self, const uint8_t[::1] text, const int64_t[:, ::1] spans):
        """Count each `(start, length)`, and return its id: `LINE_END` for a negative length."""
        cdef Py_ssize_t size = text.shape[0]
        return self.encode_all(&text[0], size, view_spans(spans, size), spans.shape[0], ONES)

    def find_spans(self, const uint8_t[::1] text, const int64_t[:, ::1] spans):
        """Like `encode_spans`, but new keys get `ABSENT`. Threads may share an encoder for this."""
        cdef Py_ssize_t size = text.shape[0]
        return self.encode_all(&text[0], size, view_spans(spans, size), spans.shape[0], NULL)

    def encode_text(self, const uint8_t[::1] text, alphabet, bytes breaks, bint is_raw=False):
        """Split UTF-8 and return its ids, with `LINE_END` for each byte that is in `breaks`.

        If CR is in `breaks`, CR LF is one line end. The first invalid byte raises a
        `UnicodeDecodeError`, unless the text `is_raw`: each byte beyond ASCII is then a letter.
        """
        cdef KindTable kinds = kind_table_of(alphabet)
        cdef uint8_t[256] byte_kinds
        cdef Span[BATCH] spans
        cdef Py_ssize_t position = 0, last_check = 0
        cdef int n_spans
        classify_bytes(&kinds, breaks, byte_kinds)
        if is_raw:
            for byte in range(0x80, 0x100):
                byte_kinds[byte] = LETTER
        cdef IdBuffer encoded = IdBuffer()
        cdef int32_t* ids
        with nogil:
            reserve(&encoded.ids, text.shape[0])  # This holds an id for every four bytes of text.
            while position < text.shape[0]:
                n_spans = split_batch(
                    &text[0], text.shape[0], &position, byte_kinds, &kinds, spans
                )
                ids = <int32_t*>reserve(&encoded.ids, n_spans * sizeof(int32_t))
                self.encode_batch(&text[0], text.shape[0], spans, n_spans, ids, ONES)
                encoded.ids.size += n_spans * sizeof(int32_t)
                check_signals(position, &last_check)
        return np.frombuffer(encoded, np.int32)

    def reserve(self, Py_ssize_t n_keys):
        """Make the hash table large enough for this many keys."""
        cdef uint64_t n_slots = self.mask + 1
        while needs_more_slots(n_keys, n_slots - 1):
            n_slots *= 2
        if n_slots > self.mask + 1:
            with nogil:
                self.rehash(n_slots)

    def add(self, const uint8_t[::1] text, const int64_t[::1] offsets, const int64_t[::1] counts):
        """Add packed keys with their counts. Return their ids, or -1 for a count of 0."""
        cdef Span[BATCH] spans
        cdef Py_ssize_t i, id, first = 0, n_keys = counts.shape[0]
        cdef int n_spans
        if check_offsets(text, offsets) != n_keys:
            raise ValueError("the keys do not match their counts")
        found = np.empty(n_keys, np.int32)
        cdef int32_t[::1] ids = found
        self.reserve(n_keys)
        with nogil:
            while first < n_keys:
                n_spans = min(BATCH, n_keys - first)
                for i in range(n_spans):
                    id = first + i
                    spans[i].start = offsets[id]
                    spans[i].length = offsets[id + 1] - offsets[id] if counts[id] else -1
                self.encode_batch(
                    &text[0], text.shape[0], spans, n_spans, &ids[first], &counts[first]
                )
                first += BATCH
        return found

    def group_by_hash(self, Py_ssize_t n_parts):
        """Return the ids in `n_parts` groups, and where each group starts and the last one ends.

        A key is in the same group in every encoder, so threads can merge the groups on their own.
        """
        if not 1 <= n_parts <= 256:
            raise ValueError(f"there can be 1 to 256 parts; got {n_parts}")
        grouped = np.empty(self.n_keys, np.int32)
        bounds = np.zeros(n_parts + 2, np.int64)
        cdef int32_t[::1] ids = grouped
        cdef int64_t[::1] ends = bounds
        cdef uint8_t[::1] parts = np.empty(self.n_keys, np.uint8)
        cdef Py_ssize_t id, part, length
        cdef uint64_t hash
        with nogil:
            for id in range(self.n_keys):
                length = self.key_length(id)
                hash = hash_key(self.key(id), length, first_bytes(self.key(id), length))
                parts[id] = random_below(hash, n_parts)  # The slots use the hash's low bits.
                ends[parts[id] + 2] += 1
            for part in range(n_parts):
                ends[part + 2] += ends[part + 1]
            for id in range(self.n_keys):
                ids[ends[parts[id] + 1]] = id
                ends[parts[id] + 1] += 1
        return grouped, bounds[: n_parts + 1]

    def absorb(self, Encoder other not None, int32_t[::1] ids):
        """Add some keys of another encoder with their counts, and replace `ids` by those here."""
        cdef Span[BATCH] spans
        cdef int64_t[BATCH] counts
        cdef const int64_t* offsets = <int64_t*>other.offsets.data
        cdef Py_ssize_t i, id
        cdef Py_ssize_t first = 0
        cdef int n_spans
        if other is self:
            raise ValueError("an encoder cannot absorb itself")
        with nogil:
            while first < ids.shape[0]:
                n_spans = min(BATCH, ids.shape[0] - first)
                for i in range(n_spans):
                    id = ids[first + i]
                    if not 0 <= id < other.n_keys:
                        raise ValueError(f"the id {id} has no key")
                    spans[i] = Span(offsets[id], offsets[id + 1] - offsets[id])
                    counts[i] = (<int64_t*>other.counts.data)[id]
                    prefetch(other.key(id))
                self.encode_batch(
                    other.key(0), other.text.size, spans, n_spans, &ids[first], counts
                )
                first += BATCH

    @property
    def n_bytes(self):
        """The length of all keys together."""
        return self.text.size

    def copy_to(
        self, uint8_t[::1] text, Py_ssize_t start, int64_t[::1] stops, int64_t[::1] counts
    ):
        """Write the keys to `text` from `start` on, and where each ends, and their counts."""
        cdef Py_ssize_t id
        if not (
            0 <= start <= text.shape[0] - self.text.size
            and stops.shape[0] == counts.shape[0] == self.n_keys
        ):
            raise ValueError("the arrays do not fit the keys")
        with nogil:
            if self.text.size:
                memcpy(&text[start], self.text.data, self.text.size)
            for id in range(self.n_keys):
                stops[id] = start + (<int64_t*>self.offsets.data)[id + 1]
                counts[id] = (<int64_t*>self.counts.data)[id]

    def packed_counts(self):
        """Return a copy of the packed keys and their counts, by id: `(text, offsets, counts)`."""
        return (
            np.frombuffer(as_bytes(&self.text), np.uint8),
            np.frombuffer(as_bytes(&self.offsets), np.int64),
            np.frombuffer(as_bytes(&self.counts), np.int64),
        )
