# Finds the input rows of words and buckets, and sums them.

cdef enum:
    N_CENTROIDS = 256
    BLOCK_BUCKETS = 64
    PREFETCHED_ROW_BYTES = 256
    # A small vocabulary lacks most new tokens. A Bloom filter says so with fewer branches.
    MAX_FILTERED_WORDS = 1 << 15
    FILTER_BITS = 1 << 18

ctypedef struct BucketIndex:  # a bitmap with ranks, in blocks of `BLOCK_BUCKETS` buckets
    uint64_t* bits  # set for each bucket that has a row, or NULL if all have one
    int32_t* first_rows  # of each block


cdef inline int count_bits(uint64_t bits) noexcept nogil:
    """Return the number of set bits. Compilers make this one instruction where there is one."""
    bits -= (bits >> 1) & 0x5555555555555555ULL
    bits = (bits & 0x3333333333333333ULL) + ((bits >> 2) & 0x3333333333333333ULL)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL) >> 56


cdef inline bint has_row(BucketIndex index, uint32_t bucket) noexcept nogil:
    return index.bits[bucket // BLOCK_BUCKETS] >> bucket % BLOCK_BUCKETS & 1


cdef inline int32_t row_of(BucketIndex index, uint32_t bucket) noexcept nogil:
    """Return the row of a bucket that has one."""
    cdef uint64_t earlier = (1ULL << bucket % BLOCK_BUCKETS) - 1
    cdef uint32_t block = bucket // BLOCK_BUCKETS
    return index.first_rows[block] + count_bits(index.bits[block] & earlier)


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
    cdef BucketIndex index
    cdef uint32_t bucket_limit  # No bucket from this one on has a row. `index` includes it.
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
        """Fill `index`, which stays in the cache where a table of rows would not."""
        cdef Py_ssize_t i, block, n_blocks
        cdef int64_t previous = -1
        for i in range(buckets.shape[0]):
            if not previous < buckets[i] < <int64_t>self.hashing.n_buckets:
                raise ValueError("the list of buckets is damaged")
            previous = buckets[i]
        self.bucket_limit = previous + 1
        n_blocks = self.bucket_limit // BLOCK_BUCKETS + 1
        self.index.bits = <uint64_t*>allocate(self.owned, n_blocks * sizeof(uint64_t))
        self.index.first_rows = <int32_t*>allocate(self.owned, n_blocks * sizeof(int32_t))
        for i in range(buckets.shape[0]):
            block = buckets[i] // BLOCK_BUCKETS
            if not self.index.bits[block]:
                self.index.first_rows[block] = self.words.n_keys + i
            self.index.bits[block] |= 1ULL << buckets[i] % BLOCK_BUCKETS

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
        """Replace `n` buckets by the rows of those that have one, and return how many do."""
        cdef Py_ssize_t i, n_rows = n
        cdef BucketIndex index = self.index
        cdef uint32_t bucket, limit = self.bucket_limit
        if index.bits != NULL:
            n_rows = 0
            for i in range(n):
                bucket = min(<uint32_t>buckets[i], limit)
                buckets[n_rows] = bucket
                n_rows += has_row(index, bucket)
        self.find_rows(buckets, n_rows)
        return n_rows

    cdef inline void find_rows(self, int32_t* buckets, Py_ssize_t n) noexcept nogil:
        """Replace `n` buckets that have rows by those rows, and start to load them."""
        cdef Py_ssize_t i
        cdef BucketIndex index = self.index
        cdef int32_t n_words = self.words.n_keys
        for i in range(n):
            buckets[i] = n_words + buckets[i] if index.bits == NULL else row_of(index, buckets[i])
        prefetch_rows(self.matrix, buckets, n)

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
