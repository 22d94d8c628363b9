# A hash table from short byte strings to lists of token ids. It holds a vocabulary, the merges of
# BPE, and the cache of words. Every key that is passed in must be followed by `PADDING` bytes that
# may be read.

cdef enum:
    PADDING = 16
    INLINE_BYTES = 16  # of a key, which lie in its entry
    INLINE_IDS = 2
    MAX_KEY_BYTES = 1024
    SMALL_TABLE = 1 << 17  # entries

ctypedef struct Key:
    const uint8_t* text
    Py_ssize_t length
    uint64_t head, tail  # the first `INLINE_BYTES`, with zeros past the end
    uint64_t hash

ctypedef struct Entry:  # Most words need only these 32 bytes, and so one cache miss.
    uint64_t head, tail
    int16_t length  # of the key; 0 in an empty entry
    int16_t n_ids
    uint32_t spilled  # where the ids and then the key lie in `IdTable.spill`, in 4-byte units
    int32_t ids[INLINE_IDS]

# Row `n` has the masks that keep the first `n` bytes of `head` and `tail`.
cdef uint64_t[INLINE_BYTES + 1][2] PREFIX_MASKS
cdef int n_bytes
for n_bytes in range(INLINE_BYTES + 1):
    memset(PREFIX_MASKS[n_bytes], 0xFF, n_bytes)


cdef inline Key make_key(const uint8_t* text, Py_ssize_t length) noexcept nogil:
    cdef uint64_t head, tail
    memcpy(&head, text, 8)
    memcpy(&tail, text + 8, 8)
    if length > INLINE_BYTES:
        return Key(text, length, head, tail, hash_key(text, length, head))
    head &= PREFIX_MASKS[length][0]
    tail &= PREFIX_MASKS[length][1]
    return Key(text, length, head, tail, mix_bits(head + tail * 0x9E3779B97F4A7C15ULL))


@cython.final
cdef class IdTable:
    cdef uint8_t[::1] memory  # holds the entries; it comes from NumPy, which asks for huge pages
    cdef Entry* entries  # probed linearly, and at most half full
    cdef uint64_t mask  # the number of entries, which is a power of two, minus one
    cdef Py_ssize_t n_keys
    cdef Buffer spill  # the ids and keys that are too long for their entries

    def __cinit__(self, Py_ssize_t expected_keys):
        self.allocate(1 << int(2 * expected_keys + 1).bit_length())

    def __dealloc__(self):
        free(self.spill.data)

    cdef allocate(self, Py_ssize_t n_entries):
        """Start with empty entries, none of which straddles two cache lines."""
        self.memory = np.empty((n_entries + 1) * sizeof(Entry), np.uint8)
        self.entries = <Entry*>&self.memory[-<size_t>&self.memory[0] % sizeof(Entry)]
        self.mask = n_entries - 1
        # A probe reads before it writes, so each untouched page of `np.zeros` would fault twice.
        with nogil:
            memset(self.entries, 0, n_entries * sizeof(Entry))

    cdef inline const int32_t* spilled_ids(self, const Entry* entry) noexcept nogil:
        return <int32_t*>self.spill.data + entry.spilled

    cdef inline const uint8_t* long_key(self, const Entry* entry) noexcept nogil:
        return <const uint8_t*>(self.spilled_ids(entry) + max(entry.n_ids, 0))

    cdef inline Key prefetched_key(self, const uint8_t* text, Py_ssize_t length) noexcept nogil:
        cdef Key key = make_key(text, length)
        prefetch(&self.entries[key.hash & self.mask])
        return key

    cdef inline Entry* probe(self, const Key* key) noexcept nogil:
        """Return the entry of a key, or the empty one where the key belongs."""
        cdef uint64_t place = key.hash
        cdef Entry* entry
        while True:
            entry = &self.entries[place & self.mask]
            if (entry.head == key.head) & (entry.tail == key.tail) & (entry.length == key.length):
                if key.length <= INLINE_BYTES:
                    return entry
                if memcmp(self.long_key(entry), key.text, key.length) == 0:
                    return entry
            if entry.length == 0:
                return entry
            place += 1

    cdef Entry* put(self, const Key* key, const int32_t* ids, Py_ssize_t n_ids) except NULL nogil:
        """Enter or replace a key of 1 to `MAX_KEY_BYTES` bytes. A negative `n_ids` is a mark."""
        if 2 * (self.n_keys + 1) > <Py_ssize_t>self.mask:
            with gil:
                self.grow()
        cdef Entry* entry = self.probe(key)
        cdef Py_ssize_t start = self.spill.size
        cdef Py_ssize_t id_bytes = max(n_ids, 0) * sizeof(int32_t)
        cdef char* room
        if n_ids > INLINE_IDS or key.length > INLINE_BYTES:
            if start // 4 > UINT32_MAX:
                with gil:
                    raise MemoryError("the distinct words of a text take over 16 GiB")
            room = reserve(&self.spill, id_bytes + key.length + PADDING)
            memcpy(room, ids, id_bytes)
            memcpy(room + id_bytes, key.text, key.length)
            self.spill.size += id_bytes + (key.length + 3) // 4 * 4
        if n_ids <= INLINE_IDS:
            memcpy(entry.ids, ids, id_bytes)
        self.n_keys += entry.length == 0
        entry.head = key.head
        entry.tail = key.tail
        entry.length = key.length
        entry.n_ids = n_ids
        entry.spilled = start // 4
        return entry

    cdef grow(self):
        """Move the keys to a table of twice the size, or of four times while it is small."""
        cdef uint8_t[::1] _old_memory = self.memory  # keeps `old` alive
        cdef Entry* old = self.entries
        cdef Py_ssize_t i, n_old = self.mask + 1
        cdef const uint8_t* text
        cdef Key key
        self.allocate((4 if n_old < SMALL_TABLE else 2) * n_old)
        with nogil:
            for i in range(n_old):
                if old[i].length:
                    text = <const uint8_t*>&old[i].head
                    if old[i].length > INLINE_BYTES:
                        text = self.long_key(&old[i])
                    key = make_key(text, old[i].length)
                    self.probe(&key)[0] = old[i]

    cdef void clear(self) noexcept nogil:
        memset(self.entries, 0, (self.mask + 1) * sizeof(Entry))
        self.n_keys = 0
        self.spill.size = 0
