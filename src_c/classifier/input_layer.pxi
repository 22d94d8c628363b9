# Finds the input rows of words and buckets, and sums them.

cdef enum:
    N_CENTROIDS = 256
    BLOCK_BUCKETS = 32
    PREFETCHED_ROW_BYTES = 256
    # A small vocabulary lacks most new tokens. A Bloom filter says so with fewer branches.
    MAX_FILTERED_WORDS = 1 << 15
    FILTER_BITS = 1 << 18

ctypedef struct BucketBlock:  # `BLOCK_BUCKETS` buckets in a row
    uint32_t has_row  # a bit for each
    int32_t first_row


cdef inline int count_bits(uint32_t bits) noexcept nogil:
    """Return the number of set bits. Compilers make this one instruction where there is one."""
    bits -= (bits >> 1) & 0x55555555U
    bits = (bits & 0x33333333U) + ((bits >> 2) & 0x33333333U)
    return (((bits + (bits >> 4)) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline bint find_row(const BucketBlock* blocks, uint32_t bucket, int32_t* row) noexcept nogil:
    """Write a bucket's row, or anything, and return whether it has one. Nothing branches."""
    cdef BucketBlock block = blocks[bucket // BLOCK_BUCKETS]
    cdef uint32_t up_to_own = block.has_row << (31 - bucket % BLOCK_BUCKETS)
    row[0] = block.first_row + count_bits(up_to_own << 1)
    return up_to_own >> 31


cdef inline int32_t find_key(
    const KeyArrays* keys, const uint8_t* key, Py_ssize_t length
) except DAMAGED nogil:
    """Return the row of a key, or `ABSENT`."""
    cdef Py_ssize_t slot = find_slot(keys, key, length)
    if slot == DAMAGED:
        with gil:
            raise ValueError("the table of keys is damaged")
    return keys.slots[slot]


cdef inline void prefetch_rows(
    Matrix matrix, const int32_t* rows, Py_ssize_t n_rows
) noexcept nogil:
    """Start to load some rows, or the first lines of wide ones. Quantised rows are left alone."""
    cdef Py_ssize_t i, j, row_bytes = matrix.dim * sizeof(float)
    cdef Py_ssize_t n_bytes = min(row_bytes, PREFETCHED_ROW_BYTES)
    if matrix.data == NULL:
        return
    if 64 % row_bytes == 0:
        for i in range(n_rows):
            prefetch(matrix.data + rows[i] * row_bytes)
        return
    for i in range(n_rows):
        for j from 0 <= j < n_bytes by 64:
            prefetch(matrix.data + rows[i] * row_bytes + j)
        prefetch(matrix.data + rows[i] * row_bytes + n_bytes - 1)


cdef inline const double* sum_values(
    const float* values, const int32_t* rows, Py_ssize_t n_rows, Buffer* scratch
) except NULL nogil:
    """Do what `sum_rows` does for one column, where a vector would reach into the next line."""
    cdef double* total = <double*>reserve(scratch, sizeof(double))
    cdef double running = 0
    cdef Py_ssize_t i
    for i in range(n_rows):
        running += values[rows[i]]
    total[0] = running
    return total


@cython.final
cdef class InputLayer:
    """The rows of some `Features`, as a float32 matrix or as `QuantizedRows`.

    `other_labels` are the `Keys` of labels that fastText's rule must skip in a text, beside all
    that start with `__label__`.
    """

    cdef list owned  # keeps alive the memory that the pointers below lead into
    cdef KeyArrays words, other_labels
    cdef uint8_t* word_filter  # NULL for a large vocabulary
    cdef int32_t end_row  # or `ABSENT`
    cdef int word_ngrams
    cdef NgramHashing hashing  # `longest` is 0 without subwords
    cdef BucketBlock* blocks  # NULL if every bucket has a row
    cdef uint32_t bucket_limit  # No bucket from this one on has a row. `blocks` includes it.
    cdef bint is_pruned
    cdef Matrix matrix  # Its `data` is NULL if the rows are quantised.
    cdef const uint8_t[:, ::1] codes
    cdef const float[:, :, ::1] centroids
    cdef const uint8_t[::1] norm_codes
    cdef const float[::1] norms

    def __cinit__(self, features, rows, other_labels):
        words = features.words
        self.owned = [words, other_labels, rows]
        self.words = view_keys(words.text, words.offsets, words.slots)
        self.other_labels = view_keys(other_labels.text, other_labels.offsets, other_labels.slots)
        self.end_row = find_key(&self.words, END_TOKEN, END_LENGTH)
        self.word_ngrams = features.word_ngrams
        shortest, longest = features.subwords or (0, 0)
        self.hashing = NgramHashing(shortest, longest, features.n_buckets, False)
        self.is_pruned = features.is_pruned
        if not 1 <= self.word_ngrams <= MAX_WORD_NGRAMS:
            raise ValueError(f"word n-grams cannot have {self.word_ngrams} words")
        if (self.word_ngrams > 1 or longest > 0) and not features.n_buckets:
            raise ValueError("there are n-grams, but no buckets")
        if rows.shape[0] != features.n_rows or rows.shape[0] > INT32_MAX or not rows.shape[1]:
            raise ValueError(f"expected {features.n_rows} input rows; got the shape {rows.shape}")
        if self.words.n_keys <= MAX_FILTERED_WORDS:
            self.fill_filter()
        self.bucket_limit = self.hashing.n_buckets
        if features.buckets is not None:
            self.index_buckets(features.buckets)
        if isinstance(rows, np.ndarray):
            self.matrix = as_matrix(rows)
        else:
            self.view_quantized(rows)

    cdef fill_filter(self):
        cdef uint8_t[PADDING] start
        cdef Py_ssize_t row, length
        cdef uint64_t bit
        self.word_filter = <uint8_t*>allocate(self.owned, FILTER_BITS // 8)
        for row in range(self.words.n_keys):
            length = stored_length(&self.words, row)
            if length == DAMAGED:
                raise ValueError("the table of keys is damaged")
            memcpy(start, self.words.text + self.words.offsets[row], min(length, PADDING))
            bit = quick_hash(start, length) % FILTER_BITS
            self.word_filter[bit // 8] |= 1 << bit % 8

    cdef index_buckets(self, const int32_t[::1] buckets):
        """Fill `blocks`, a bitmap with ranks, which stays in the cache where a table would not."""
        cdef Py_ssize_t i, n_blocks
        cdef int64_t previous = -1
        cdef BucketBlock* block
        for i in range(buckets.shape[0]):
            if not previous < buckets[i] < <int64_t>self.hashing.n_buckets:
                raise ValueError("the list of buckets is damaged")
            previous = buckets[i]
        self.bucket_limit = previous + 1
        n_blocks = self.bucket_limit // BLOCK_BUCKETS + 1
        self.blocks = <BucketBlock*>allocate(self.owned, n_blocks * sizeof(BucketBlock))
        for i in range(buckets.shape[0]):
            block = &self.blocks[buckets[i] // BLOCK_BUCKETS]
            if not block.has_row:
                block.first_row = self.words.n_keys + i
            block.has_row |= 1U << buckets[i] % BLOCK_BUCKETS

    cdef view_quantized(self, rows):
        self.matrix = float_matrix(NULL, rows.shape[0], rows.shape[1])
        self.codes = rows.codes
        self.centroids = rows.centroids
        self.norm_codes = rows.norm_codes
        self.norms = rows.norms
        n_parts, dsub = self.codes.shape[1], self.centroids.shape[2]
        fits = rows.centroids.shape[:2] == (n_parts, N_CENTROIDS)
        if self.norm_codes is not None:
            fits &= (len(rows.norm_codes), len(rows.norms)) == (self.matrix.n_rows, N_CENTROIDS)
        if not fits or n_parts * dsub < self.matrix.dim:
            raise ValueError("the quantised rows do not fit their codebooks")

    cdef inline int32_t find_word(
        self, const uint8_t* word, Py_ssize_t length
    ) except DAMAGED nogil:
        """Return the row of a padded word, or `ABSENT`."""
        cdef uint64_t bit = quick_hash(word, length) % FILTER_BITS
        if self.word_filter != NULL and not self.word_filter[bit // 8] >> bit % 8 & 1:
            return ABSENT
        return find_key(&self.words, word, length)

    cdef inline Py_ssize_t buckets_to_rows(self, int32_t* buckets, Py_ssize_t n) noexcept nogil:
        """Replace `n` buckets by the rows of those that have one, and return how many do.

        The rows start to load meanwhile.
        """
        cdef Py_ssize_t i, n_rows = 0
        cdef const BucketBlock* blocks = self.blocks
        cdef uint32_t limit = self.bucket_limit
        if blocks == NULL:
            n_rows = n
            for i in range(n):
                buckets[i] += self.words.n_keys
        else:
            for i in range(n):
                n_rows += find_row(blocks, min(<uint32_t>buckets[i], limit), &buckets[n_rows])
        prefetch_rows(self.matrix, buckets, n_rows)
        return n_rows

    cdef const double* sum(
        self, const int32_t* rows, Py_ssize_t n_rows, Buffer* scratch
    ) except NULL nogil:
        """Return the sum of some rows, which lies in `scratch`."""
        if self.matrix.data != NULL and self.matrix.dim == 1:
            return sum_values(<const float*>self.matrix.data, rows, n_rows, scratch)
        if self.matrix.data != NULL:
            return sum_rows(&self.matrix, Terms(rows, NULL, n_rows, n_rows, 1), scratch)
        cdef Py_ssize_t i, j, part, n_parts = self.codes.shape[1], dsub = self.centroids.shape[2]
        cdef Py_ssize_t size = n_parts * dsub * sizeof(double)
        cdef double* total = <double*>memset(reserve(scratch, size), 0, size)
        cdef const float* centroid
        cdef float norm
        for i in range(n_rows):
            if i + PREFETCH_DISTANCE < n_rows:
                prefetch(&self.codes[rows[i + PREFETCH_DISTANCE], 0])
            norm = 1 if self.norm_codes is None else self.norms[self.norm_codes[rows[i]]]
            for part in range(n_parts):
                centroid = &self.centroids[part, self.codes[rows[i], part], 0]
                for j in range(dsub):
                    total[part * dsub + j] += norm * centroid[j]
        return total
