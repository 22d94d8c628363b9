"""Text to word ids: splitting, counting and sorting a vocabulary."""

import numpy as np

from cpython.number cimport PyIndex_Check
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, qsort
from libc.string cimport memcmp, memcpy

from buffers cimport Buffer, append, as_bytes, reserve
from keys cimport INTEGER_BYTES, first_bytes, hash_key, spell_integer
from simd cimport prefetch
from tokens cimport LINE_END

cpdef enum Kind:  # of a character
    SPACE = 0
    LETTER = 1
    MARK = 2  # continues a token, but starts none
    JOINER = 3  # part of a token only between two of its characters
    BREAK = 4  # ends a line
    UNKNOWN = 5  # not classified yet

cdef enum:
    N_CODE_POINTS = 0x110000
    BATCH = 512  # tokens whose slots are prefetched together
    MAX_TOKEN_BYTES = 1 << 24

ctypedef struct Span:  # a token's bytes, or a line end if the length is negative
    Py_ssize_t start
    Py_ssize_t length

ctypedef struct Slot:
    uint64_t head  # most words fit here, and are compared without a second cache miss
    uint32_t length
    int32_t number  # the id plus one; 0 in an empty slot

ctypedef struct Ranked:
    int64_t count
    const uint8_t* key
    int32_t length
    int32_t id


cdef inline int read_character(
    const uint8_t* text, Py_ssize_t available, uint32_t* code
) noexcept nogil:
    """Decode one UTF-8 character of several bytes; return its width, or 0 if it is invalid."""
    cdef int i, width = 2 + (text[0] >= 0xE0) + (text[0] >= 0xF0)
    cdef uint32_t value = text[0] & (0x7F >> width)
    if not 0xC2 <= text[0] <= 0xF4 or width > available:
        return 0
    for i in range(1, width):
        if text[i] & 0xC0 != 0x80:
            return 0
        value = value << 6 | (text[i] & 0x3F)
    if (width == 3 and value < 0x800) or (width == 4 and value < 0x10000):
        return 0
    code[0] = value
    return 0 if 0xD800 <= value <= 0xDFFF or value >= N_CODE_POINTS else width


cdef class Alphabet:
    """The kind of each character, asked of `classify` when the character first appears."""

    cdef uint8_t[::1] kinds
    cdef object classify

    def __init__(self, classify):
        self.classify = classify
        self.kinds = np.full(N_CODE_POINTS, UNKNOWN, np.uint8)

    cdef inline int kind(self, uint32_t code) except -1 nogil:
        if self.kinds[code] == UNKNOWN:
            with gil:
                self.kinds[code] = self.classify(chr(code))
        return self.kinds[code]


cdef class Tokens:
    """Lines of tokens that are already split, copied out of their Python objects."""

    cdef Buffer text, spans
    cdef readonly bint has_strings, has_integers

    def __dealloc__(self):
        free(self.text.data)
        free(self.spans.data)

    def __len__(self):
        return self.spans.size // sizeof(Span)

    def add_line(self, line):
        """Append a sequence of strings or integers."""
        cdef Span span
        cdef const char* spelled
        for token in line:
            span.start = self.text.size
            if isinstance(token, str):
                spelled = PyUnicode_AsUTF8AndSize(token, &span.length)
                append(&self.text, spelled, span.length)
                self.has_strings = True
            elif PyIndex_Check(token) and not isinstance(token, bool):
                if not isinstance(token, int):
                    token = token.__index__()
                try:
                    spell_integer(token, <uint8_t*>reserve(&self.text, INTEGER_BYTES))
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


cdef int compare_ranked(const void* a, const void* b) noexcept nogil:
    cdef const Ranked* left = <const Ranked*>a
    cdef const Ranked* right = <const Ranked*>b
    if left.count != right.count:
        return -1 if left.count > right.count else 1
    cdef int order = memcmp(left.key, right.key, min(left.length, right.length))
    return order if order else left.length - right.length


cdef class Encoder:
    """Numbers tokens in order of appearance and counts them. Each thread needs its own."""

    cdef Buffer text, offsets, counts
    cdef Slot* slots
    cdef uint64_t mask
    cdef Py_ssize_t n_keys

    def __cinit__(self):
        cdef int64_t zero = 0
        append(&self.offsets, &zero, sizeof(int64_t))
        self.rehash(1024)

    def __dealloc__(self):
        free(self.text.data)
        free(self.offsets.data)
        free(self.counts.data)
        free(self.slots)

    cdef inline const uint8_t* key(self, Py_ssize_t id) noexcept nogil:
        return <const uint8_t*>self.text.data + (<int64_t*>self.offsets.data)[id]

    cdef inline Py_ssize_t length(self, Py_ssize_t id) noexcept nogil:
        return self.key(id + 1) - self.key(id)

    cdef int rehash(self, uint64_t n_slots) except -1 nogil:
        cdef Slot* slots = <Slot*>calloc(n_slots, sizeof(Slot))
        cdef Slot entry
        cdef uint64_t slot
        cdef Py_ssize_t id
        if slots == NULL:
            with gil:
                raise MemoryError(f"cannot hold more than {self.n_keys:,} distinct tokens")
        free(self.slots)
        self.slots, self.mask = slots, n_slots - 1
        for id in range(self.n_keys):
            entry = Slot(first_bytes(self.key(id), self.length(id)), self.length(id), id + 1)
            slot = hash_key(self.key(id), entry.length, entry.head) & self.mask
            while slots[slot].number:
                slot = (slot + 1) & self.mask
            slots[slot] = entry
        return 0

    cdef int insert(
        self, Slot* slot, const uint8_t* key, Py_ssize_t length, uint64_t head, int64_t count
    ) except -1 nogil:
        if length > MAX_TOKEN_BYTES or self.n_keys == INT32_MAX - 1:
            with gil:
                raise ValueError("a token has over 16 MiB, or there are over 2**31 distinct ones")
        append(&self.text, key, length)
        append(&self.offsets, &self.text.size, sizeof(int64_t))
        append(&self.counts, &count, sizeof(int64_t))
        self.n_keys += 1
        slot[0] = Slot(head, length, self.n_keys)
        if 2 * <uint64_t>self.n_keys > self.mask:
            self.rehash(2 * (self.mask + 1))
        return self.n_keys - 1

    cdef inline int count(
        self, const uint8_t* key, Py_ssize_t length, uint64_t head, uint64_t hash, int64_t count
    ) except -1 nogil:
        """Add to a key's count, and return its id."""
        cdef Slot* slot
        while True:
            slot = &self.slots[hash & self.mask]
            if slot.number == 0:
                return self.insert(slot, key, length, head, count)
            if slot.head == head and slot.length == length:
                if length <= 8 or memcmp(self.key(slot.number - 1), key, length) == 0:
                    (<int64_t*>self.counts.data)[slot.number - 1] += count
                    return slot.number - 1
            hash += 1

    cdef int encode_spans(
        self, const uint8_t* text, Py_ssize_t size, const Span* spans, int n_spans, int32_t* ids
    ) except -1 nogil:
        cdef uint64_t[BATCH] heads
        cdef uint64_t[BATCH] hashes
        cdef Span span
        cdef int i
        for i in range(n_spans):
            span = spans[i]
            if span.length < 0:
                continue
            if span.start + 8 <= size:  # one load and a mask, with no branch on the length
                memcpy(&heads[i], text + span.start, 8)
                heads[i] &= ~0ULL >> (64 - 8 * min(span.length, 8))
            else:
                heads[i] = first_bytes(text + span.start, span.length)
            hashes[i] = hash_key(text + span.start, span.length, heads[i])
            prefetch(&self.slots[hashes[i] & self.mask])
        for i in range(n_spans):
            span = spans[i]
            if span.length < 0:
                ids[i] = LINE_END
            else:
                ids[i] = self.count(text + span.start, span.length, heads[i], hashes[i], 1)
        return 0

    def encode_tokens(self, Tokens tokens not None):
        """Return the ids of split lines, with `LINE_END` after each line."""
        cdef Py_ssize_t done = 0, total = len(tokens)
        encoded = np.empty(total, np.int32)
        cdef int32_t[::1] ids = encoded
        with nogil:
            while done < total:
                self.encode_spans(
                    <const uint8_t*>tokens.text.data, tokens.text.size,
                    <Span*>tokens.spans.data + done, min(BATCH, total - done), &ids[done],
                )
                done += BATCH
        return encoded

    def encode_text(self, const uint8_t[::1] text, Alphabet alphabet not None, bytes breaks):
        """Split UTF-8 and return its ids, with `LINE_END` for each byte that is in `breaks`.

        Raises `UnicodeDecodeError` at the first invalid byte.
        """
        cdef uint8_t[256] kinds
        cdef Span[BATCH] spans
        cdef Py_ssize_t byte, position = 0, n_ids = 0
        cdef int n_spans
        for byte in range(256):
            kinds[byte] = alphabet.kind(byte) if byte < 0x80 else UNKNOWN
        for byte in breaks:
            kinds[<uint8_t>byte] = BREAK
        encoded = np.empty(text.shape[0], np.int32)  # pages past the last id are never touched
        cdef int32_t[::1] ids = encoded
        with nogil:
            while position < text.shape[0]:
                n_spans = split(&text[0], text.shape[0], &position, kinds, alphabet, spans)
                self.encode_spans(&text[0], text.shape[0], spans, n_spans, &ids[n_ids])
                n_ids += n_spans
        return encoded[:n_ids]

    def add(self, const uint8_t[::1] text, const int64_t[::1] offsets, const int64_t[::1] counts):
        """Count another encoder's keys; return their ids here, or -1 for a count of 0."""
        cdef Py_ssize_t i, length
        cdef const uint8_t* key
        cdef uint64_t head
        if offsets.shape[0] != counts.shape[0] + 1 or offsets[counts.shape[0]] > text.shape[0]:
            raise ValueError("the keys do not match their counts")
        found = np.full(counts.shape[0], -1, np.int32)
        cdef int32_t[::1] ids = found
        with nogil:
            for i in range(counts.shape[0]):
                if counts[i]:
                    key, length = &text[offsets[i]], offsets[i + 1] - offsets[i]
                    head = first_bytes(key, length)
                    ids[i] = self.count(key, length, head, hash_key(key, length, head), counts[i])
        return found

    def vocabulary(self):
        """Return the `(text, offsets, counts)` of the keys, by id."""
        return (
            np.frombuffer(as_bytes(&self.text), np.uint8),
            np.frombuffer(as_bytes(&self.offsets), np.int64),
            np.frombuffer(as_bytes(&self.counts), np.int64),
        )

    def ranking(self):
        """Return the ids by falling count, and by key among equal counts."""
        cdef Py_ssize_t id
        cdef int64_t* counts = <int64_t*>self.counts.data
        cdef uint8_t[::1] memory = np.empty(self.n_keys * sizeof(Ranked), np.uint8)
        cdef Ranked* ranked = <Ranked*>&memory[0]
        ranking = np.empty(self.n_keys, np.int64)
        cdef int64_t[::1] order = ranking
        with nogil:
            for id in range(self.n_keys):
                ranked[id] = Ranked(counts[id], self.key(id), self.length(id), id)
            qsort(ranked, self.n_keys, sizeof(Ranked), compare_ranked)
            for id in range(self.n_keys):
                order[id] = ranked[id].id
        return ranking


cdef inline int kind_at(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t i, const uint8_t* kinds, Alphabet alphabet,
    int* width,
) except -1 nogil:
    cdef uint32_t code
    width[0] = 1
    if kinds[text[i]] != UNKNOWN:
        return kinds[text[i]]
    width[0] = read_character(text + i, size - i, &code)
    if width[0] == 0:
        with gil:
            raise UnicodeDecodeError("utf-8", text[:size], i, i + 1, "invalid byte")
    return alphabet.kind(code)


cdef int split(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t* position, const uint8_t* kinds,
    Alphabet alphabet, Span* spans,
) except -1 nogil:
    """Find up to `BATCH` spans from `position` on, advance it, and return their number."""
    cdef Py_ssize_t[2 * BATCH + 2] edges  # each token's start, then its end
    cdef Py_ssize_t i = position[0], n_edges = 0
    cdef int kind, width, next_width, inside = 0
    cdef bint ends_line = False
    while i < size and n_edges < 2 * BATCH - 2:
        kind, width = kinds[text[i]], 1
        if kind > LETTER:
            kind = kind_at(text, size, i, kinds, alphabet, &width)
            if kind == BREAK:
                ends_line = True
                break
            if kind == MARK:
                kind = inside
            elif kind == JOINER:
                kind = inside and i + width < size and LETTER == kind_at(
                    text, size, i + width, kinds, alphabet, &next_width
                )
        # Word lengths cannot be predicted, so edges are recorded without a branch.
        edges[n_edges] = i
        n_edges += kind ^ inside
        inside = kind
        i += width
    edges[n_edges] = i
    cdef int n, n_spans = (n_edges + 1) // 2
    for n in range(n_spans):
        spans[n] = Span(edges[2 * n], edges[2 * n + 1] - edges[2 * n])
    spans[n_spans] = Span(i, -1)
    position[0] = i + ends_line
    return n_spans + ends_line


def renumber(
    int32_t[::1] tokens, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_kept,
    const int32_t[::1] new_ids, bint keep_empty_lines,
):
    """Move `tokens[start:stop]` down to `n_kept` under their new ids; return the new `n_kept`.

    A token whose new id is negative is left out.
    """
    cdef Py_ssize_t i
    cdef int32_t token
    if not 0 <= n_kept <= start <= stop <= tokens.shape[0]:
        raise ValueError("the range is outside the tokens")
    with nogil:
        for i in range(start, stop):
            token = tokens[i]
            if <uint32_t>token < <uint64_t>new_ids.shape[0]:
                tokens[n_kept] = new_ids[token]
                n_kept += new_ids[token] >= 0
            elif keep_empty_lines or (n_kept and tokens[n_kept - 1] != LINE_END):
                tokens[n_kept] = LINE_END
                n_kept += 1
    return n_kept
