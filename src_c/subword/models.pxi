# The three algorithms that split a piece of text into tokens, with the results of the `tokenizers`
# library. A piece is what a pre-tokenizer gives: usually a word, with any mark for its space.

cdef enum:
    MAX_PIECE_BYTES = 256
    MAX_PREFIX_BYTES = 16
    FILTER_WORDS = 1 << 13
    DECLINED = -1  # in place of a number of ids: the library has to split this piece
    UNKNOWN_PENALTY = 10  # Unigram scores an unknown character this far below its worst token.


cdef inline bint starts_character(uint8_t byte) noexcept nogil:
    return byte & 0xC0 != 0x80


cdef inline Py_ssize_t character_width(uint8_t first_byte) noexcept nogil:
    return 1 + (first_byte >= 0xC0) + (first_byte >= 0xE0) + (first_byte >= 0xF0)


cdef class Model:
    """A vocabulary of packed tokens, whose ids are their positions. Threads may share it.

    `unknown` is the id of the unknown token, or -1.
    """

    cdef IdTable vocabulary
    cdef Py_ssize_t longest  # the bytes in the longest token
    cdef int32_t unknown
    # A Bloom filter with one hash. Most candidates are no tokens, and it spares them the table.
    cdef uint64_t[FILTER_WORDS] filter

    def __cinit__(self, const uint8_t[::1] text, const int64_t[::1] offsets, int unknown, *_):
        cdef int32_t id, n_tokens = check_offsets(text, offsets)
        cdef const uint8_t[::1] padded = np.append(text, np.zeros(PADDING, np.uint8))
        cdef Key key
        self.unknown = unknown
        self.vocabulary = IdTable(n_tokens)
        for id in range(n_tokens):
            key = make_key(&padded[offsets[id]], offsets[id + 1] - offsets[id])
            if 0 < key.length <= MAX_PIECE_BYTES + MAX_PREFIX_BYTES:
                self.vocabulary.put(&key, &id, 1)
                self.longest = max(self.longest, key.length)
                self.filter[(key.hash >> 32) % FILTER_WORDS] |= 1ULL << (key.hash >> 58)

    @cython.final
    cdef inline int32_t find_id(self, const uint8_t* text, Py_ssize_t length) noexcept nogil:
        """Return the id of a token, or -1."""
        cdef Key key = make_key(text, length)
        if not self.filter[(key.hash >> 32) % FILTER_WORDS] >> (key.hash >> 58) & 1:
            return -1
        cdef Entry* entry = self.vocabulary.probe(&key)
        return entry.ids[0] if entry.length else -1

    cdef Py_ssize_t split(
        self, const uint8_t* piece, Py_ssize_t length, int32_t* ids
    ) noexcept nogil:
        """Write the ids of a padded piece, at most one for each byte, and return their number."""
        return DECLINED

    def tokenize(self, str piece not None):
        """Return the ids of a piece, or None if the library has to split the piece."""
        cdef int32_t[MAX_PIECE_BYTES] ids
        cdef bytes padded = piece.encode() + bytes(PADDING)
        cdef Py_ssize_t i, n_ids = DECLINED, length = len(padded) - PADDING
        if 0 < length <= MAX_PIECE_BYTES:
            n_ids = self.split(padded, length, ids)
        return None if n_ids == DECLINED else [ids[i] for i in range(n_ids)]


@cython.final
cdef class WordPiece(Model):
    """Takes the longest token again and again (Wu et al. 2016). Later tokens have a `prefix`."""

    cdef uint8_t[MAX_PREFIX_BYTES] prefix
    cdef Py_ssize_t prefix_length
    cdef Py_ssize_t max_characters  # A longer piece is unknown.

    def __init__(self, text, offsets, unknown, bytes prefix not None, max_characters):
        self.prefix_length = len(prefix)
        self.max_characters = min(max_characters, MAX_PIECE_BYTES)
        memcpy(self.prefix, <char*>prefix, min(self.prefix_length, MAX_PREFIX_BYTES))

    cdef Py_ssize_t split(
        self, const uint8_t* piece, Py_ssize_t length, int32_t* ids
    ) noexcept nogil:
        cdef uint8_t[MAX_PREFIX_BYTES + MAX_PIECE_BYTES + PADDING] prefixed
        cdef const uint8_t* rest = piece
        cdef Py_ssize_t i, size, start = 0, n_ids = 0, n_prefix = 0, n_characters = 0
        if self.prefix_length > MAX_PREFIX_BYTES or self.unknown < 0:
            return DECLINED
        if length > self.max_characters:
            for i in range(length):
                n_characters += starts_character(piece[i])
        while start < length and n_characters <= self.max_characters:
            # Tokens are whole characters, so a size that cuts a character finds nothing.
            for size in range(min(length - start, self.longest), 0, -1):
                ids[n_ids] = self.find_id(rest, n_prefix + size)
                if ids[n_ids] >= 0:
                    break
            else:
                break
            n_ids += 1
            start += size
            if start == length:
                return n_ids
            n_prefix = self.prefix_length
            memcpy(prefixed, self.prefix, MAX_PREFIX_BYTES)
            memcpy(prefixed + n_prefix, piece + start, length - start)
            rest = prefixed
        ids[0] = self.unknown
        return 1


@cython.final
cdef class Unigram(Model):
    """Finds the tokens with the highest total score, by Viterbi's algorithm (Kudo 2018)."""

    cdef const double[::1] scores
    cdef double unknown_score

    def __init__(self, text, offsets, unknown, scores):
        if len(scores) != len(offsets) - 1:
            raise ValueError("there must be one score for each token")
        self.scores = scores
        self.unknown_score = scores.min(initial=np.inf) - UNKNOWN_PENALTY

    cdef Py_ssize_t split(
        self, const uint8_t* piece, Py_ssize_t length, int32_t* ids
    ) noexcept nogil:
        # For each position: the best total up to there, and the last token on that path.
        cdef double[MAX_PIECE_BYTES + 1] totals
        cdef int32_t[MAX_PIECE_BYTES + 1] last_ids
        cdef Py_ssize_t[MAX_PIECE_BYTES + 1] last_starts
        cdef Py_ssize_t i, end, first_end, start = 0, n_ids = 0
        cdef int32_t id
        cdef double score
        for end in range(length + 1):
            last_starts[end] = -1
        totals[0] = 0
        while start < length:
            first_end = start + character_width(piece[start])
            for end in range(first_end, min(length, start + max(self.longest, 4)) + 1):
                id = self.find_id(piece + start, end - start)
                if id >= 0:
                    score = self.scores[id]
                elif end > first_end:
                    continue
                elif self.unknown < 0:
                    return DECLINED
                else:
                    id = self.unknown
                    score = self.unknown_score
                if last_starts[end] < 0 or totals[start] + score > totals[end]:
                    totals[end] = totals[start] + score
                    last_ids[end] = id
                    last_starts[end] = start
            start = first_end

        end = length
        while end > 0:
            id = last_ids[end]
            if not (id == self.unknown and n_ids and ids[n_ids - 1] == id):  # Unknowns fuse.
                ids[n_ids] = id
                n_ids += 1
            end = last_starts[end]
        for i in range(n_ids // 2):
            ids[i], ids[n_ids - 1 - i] = ids[n_ids - 1 - i], ids[i]
        return n_ids


ctypedef struct Merge:
    int32_t rank  # `INT32_MAX` if the two tokens do not merge
    int32_t id


@cython.final
cdef class BytePairs(Model):
    """Starts from characters, and applies the earliest merge until none is left (Sennrich 2016).

    Each row of `merges` has two ids and the id that they give. `byte_ids` has the token that stands
    for each byte of an unknown character, or -1. With `prefers_whole`, a piece that is a token is
    not split.
    """

    cdef IdTable merges
    cdef const int32_t[::1] byte_ids
    cdef bint prefers_whole

    def __init__(
        self, text, offsets, unknown, const int32_t[:, ::1] merges, byte_ids, prefers_whole
    ):
        cdef int32_t[4] pair = [0, 0, 0, 0]
        cdef Merge merge
        cdef Key key
        cdef int32_t rank
        if merges.shape[1] != 3 or len(byte_ids) != 256:
            raise ValueError("expected three ids for each merge, and one for each byte")
        self.byte_ids = byte_ids
        self.prefers_whole = prefers_whole
        self.merges = IdTable(merges.shape[0])
        for rank in range(merges.shape[0]):
            memcpy(pair, &merges[rank, 0], 8)
            key = make_key(<uint8_t*>pair, 8)
            merge = Merge(rank, merges[rank, 2])
            self.merges.put(&key, <int32_t*>&merge, 2)

    cdef inline Merge merge_of(self, const int32_t* pair) noexcept nogil:
        cdef uint64_t[2] padded = [0, 0]
        memcpy(padded, pair, 8)
        cdef Key key = make_key(<uint8_t*>padded, 8)
        cdef Entry* entry = self.merges.probe(&key)
        return Merge(entry.ids[0] if entry.length else INT32_MAX, entry.ids[1])

    cdef Py_ssize_t split(
        self, const uint8_t* piece, Py_ssize_t length, int32_t* ids
    ) noexcept nogil:
        cdef Merge[MAX_PIECE_BYTES] merges  # of each token with the next
        cdef Py_ssize_t i, best, width, start = 0, n_ids = 0
        if self.merges is None:
            return DECLINED
        if self.prefers_whole:
            ids[0] = self.find_id(piece, length)
            if ids[0] >= 0:
                return 1
        while start < length:
            width = character_width(piece[start])
            ids[n_ids] = self.find_id(piece + start, width)
            if ids[n_ids] >= 0:
                n_ids += 1
            else:
                for i in range(start, start + width):
                    ids[n_ids] = self.byte_ids[piece[i]]
                    if ids[n_ids] < 0:
                        return DECLINED
                    n_ids += 1
            start += width

        for i in range(n_ids - 1):
            merges[i] = self.merge_of(ids + i)
        while n_ids > 1:
            best = 0
            for i in range(1, n_ids - 1):
                if merges[i].rank < merges[best].rank:
                    best = i
            if merges[best].rank == INT32_MAX:
                break
            ids[best] = merges[best].id
            n_ids -= 1
            for i in range(best + 1, n_ids):
                ids[i] = ids[i + 1]
                merges[i] = merges[i + 1]
            for i in range(max(best - 1, 0), min(best + 1, n_ids - 1)):
                merges[i] = self.merge_of(ids + i)
        return n_ids
