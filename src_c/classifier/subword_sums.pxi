# Sums each new word's own row and the rows of its subwords.
#
# `append_ngram_buckets` spends most of its time on branches at the ends of words and characters.
# Here the characters of many words lie in one array, and loops without a branch, which the compiler
# vectorizes, hash the n-grams that start at each.

cdef enum:
    MAX_CHARACTERS = 4096  # that are hashed together; a longer word is summed by itself
    MAX_SUMS = 1 << 16
    NARROW_DIM = 16  # Up to here, a mispredicted branch costs more than a word's additions.

ctypedef struct NewWord:
    Py_ssize_t row  # of its sum
    Py_ssize_t start, stop  # in `SubwordSums.characters`
    int32_t own_row


cdef inline uint32_t hash_character(uint32_t fnv, uint32_t character) noexcept nogil:
    """Add a character to an FNV-1a hash. Its first byte is lowest, and zeros follow its last."""
    cdef int i
    cdef uint32_t longer
    for i in range(4):
        longer = (fnv ^ <uint32_t>(<int32_t>(character << (24 - 8 * i)) >> 24)) * 16777619U
        fnv = longer if (i == 0) | (character >> 8 * i != 0) else fnv
    return fnv


cdef inline uint32_t remainder(uint32_t value, uint32_t divisor, uint32_t inverse) noexcept nogil:
    """Return `value % divisor` by Barrett's method, where `inverse` is `UINT32_MAX // divisor`."""
    value -= <uint32_t>(<uint64_t>value * inverse >> 32) * divisor
    return min(value, value - divisor)


@cython.final
cdef class SubwordSums:
    """A row of `matrix` for each word that was added, and how many features that row sums.

    A text is always summed from these rows, so its result does not depend on which were new.
    """

    cdef InputLayer inputs
    cdef list owned
    cdef Matrix matrix  # `n_rows` is how many are in use
    cdef Py_ssize_t max_rows
    cdef int64_t* n_features
    cdef Buffer scratch
    cdef bint is_narrow  # whether the input rows are float32, and at most `NARROW_DIM` wide

    # These hold the words whose sums are yet to be written.
    cdef NewWord[MAX_CHARACTERS] words
    cdef Py_ssize_t n_words, n_characters
    cdef uint32_t* characters  # of each `<word>`
    cdef int32_t* word_of  # each character, and -1 before the first
    cdef uint32_t[MAX_CHARACTERS] hashes
    cdef uint32_t* buckets  # a plane of `MAX_CHARACTERS` for each length of n-gram
    cdef int32_t[MAX_CHARACTERS] n_rows  # of the n-grams that start before each character
    cdef int32_t* rows
    cdef int32_t* sum_starting_at  # each place in `rows`: a row of `matrix`, or -1

    def __cinit__(self, InputLayer inputs not None):
        cdef Py_ssize_t row_bytes = inputs.matrix.dim * sizeof(float)
        cdef Py_ssize_t longest = inputs.hashing.longest
        self.inputs = inputs
        self.owned = []
        self.max_rows = min(max(MAX_KEPT_BYTES // row_bytes, MAX_TOKENS), MAX_SUMS)
        self.matrix.dim = inputs.matrix.dim
        self.matrix.data = <char*>allocate_huge(self.owned, self.max_rows * row_bytes)
        self.n_features = <int64_t*>allocate(self.owned, 8 * self.max_rows)
        self.characters = <uint32_t*>allocate(self.owned, 4 * (MAX_CHARACTERS + longest))
        self.word_of = <int32_t*>allocate(self.owned, 4 * (MAX_CHARACTERS + longest + 1)) + 1
        (self.word_of - 1)[0] = -1
        self.buckets = <uint32_t*>allocate(self.owned, 4 * MAX_CHARACTERS * longest)
        self.rows = <int32_t*>allocate(self.owned, 4 * MAX_CHARACTERS * longest)
        self.sum_starting_at = <int32_t*>allocate(self.owned, 4 * MAX_CHARACTERS * longest)
        has_floats = inputs.matrix.data != NULL and inputs.matrix.n_rows > 0
        self.is_narrow = has_floats and inputs.matrix.dim <= NARROW_DIM

    def __dealloc__(self):
        free(self.scratch.data)

    cdef Py_ssize_t add_word(
        self, const uint8_t* word, Py_ssize_t length, int32_t own_row
    ) except -1 nogil:
        """Return the row that a word has after `sum_new_words`. A NULL word has no subwords."""
        cdef Py_ssize_t row = self.matrix.n_rows
        self.matrix.n_rows += 1
        if self.n_characters + length + 2 >= MAX_CHARACTERS:
            self.sum_new_words()
        cdef Py_ssize_t start = self.n_characters
        if word != NULL and length + 2 < MAX_CHARACTERS and self.append_characters(word, length):
            self.words[self.n_words] = NewWord(row, start, self.n_characters, own_row)
            self.n_words += 1
        else:
            self.sum_alone(word, length, NewWord(row, 0, 0, own_row))
        return row

    cdef inline bint append_characters(self, const uint8_t* word, Py_ssize_t length) noexcept nogil:
        """Append those of `<word>` and return True, unless one has over four bytes."""
        cdef uint32_t* characters = self.characters
        cdef int32_t* word_of = self.word_of
        cdef Py_ssize_t i, last = self.n_characters
        cdef int32_t number = self.n_words
        cdef uint32_t continues, shift = 0, all_shifts = 0, character = c"<"
        characters[last] = character
        word_of[last] = number
        for i in range(length):
            continues = -<uint32_t>is_continuation(word[i])
            shift = (shift + 8) & continues
            all_shifts |= shift
            character = (character & continues) | <uint32_t>word[i] << (shift & 31)
            last += <uint32_t>(continues + 1)
            characters[last] = character
            word_of[last] = number
        characters[last + 1] = c">"
        word_of[last + 1] = number
        if all_shifts < 32:
            self.n_characters = last + 2
        return all_shifts < 32

    cdef int sum_alone(self, const uint8_t* word, Py_ssize_t length, NewWord new) except -1 nogil:
        cdef Buffer buckets = Buffer(NULL, 0, 0)
        cdef Py_ssize_t n_ngrams, n_rows
        try:
            if word != NULL:
                append_ngram_buckets(word, length, self.inputs.hashing, &buckets)
            n_ngrams = buckets.size // sizeof(int32_t)
            n_rows = self.inputs.buckets_to_rows(<int32_t*>buckets.data, n_ngrams)
            reserve(&buckets, sizeof(int32_t))
            self.write_sum(new, <int32_t*>buckets.data, n_rows)
            self.count_features(new, n_rows, n_ngrams)
        finally:
            free(buckets.data)
        return 0

    cdef int hash_ngrams(self) noexcept nogil:
        """Fill `buckets`, with `bucket_limit` where no n-gram starts. Count the planes."""
        cdef NgramHashing hashing = self.inputs.hashing
        cdef uint32_t inverse = <uint32_t>UINT32_MAX // hashing.n_buckets
        cdef Py_ssize_t i, n, first, last, n_characters = self.n_characters
        cdef const uint32_t* characters = self.characters
        cdef const int32_t* word_of = self.word_of
        cdef uint32_t* hashes = self.hashes
        cdef uint32_t* plane = self.buckets
        cdef uint32_t bucket, limit = self.inputs.bucket_limit
        for i in range(n_characters):
            hashes[i] = 2166136261U
        for i in range(hashing.longest):
            self.word_of[n_characters + i] = -1
        for n in range(1, hashing.longest + 1):
            for i in range(n_characters):
                hashes[i] = hash_character(hashes[i], characters[i + n - 1])
            if n < hashing.shortest:
                continue
            # An n-gram lies within one word. A lone character needs both neighbours to be there.
            first = -(n == 1)
            last = max(n - 1, 1)
            for i in range(n_characters):
                bucket = min(remainder(hashes[i], hashing.n_buckets, inverse), limit)
                plane[i] = bucket if word_of[i + first] == word_of[i + last] else limit
            plane += MAX_CHARACTERS
        return (plane - self.buckets) // MAX_CHARACTERS

    cdef inline void list_buckets(self, int n_planes) noexcept nogil:
        """Fill `rows` with the buckets that have a row, in the order of the characters."""
        cdef Py_ssize_t i, plane, n_rows = 0, n_characters = self.n_characters
        cdef uint32_t bucket, limit = self.inputs.bucket_limit
        cdef BucketIndex index = self.inputs.index
        cdef const uint32_t* buckets = self.buckets
        cdef int32_t* rows = self.rows
        for i in range(n_characters):
            for plane in range(n_planes):
                bucket = buckets[plane * MAX_CHARACTERS + i]
                rows[n_rows] = bucket
                n_rows += bucket != limit if index.bits == NULL else has_row(index, bucket)
            self.n_rows[i + 1] = n_rows

    cdef inline Py_ssize_t count_ngrams(self, Py_ssize_t n_characters) noexcept nogil:
        """Return how many n-grams a `<word>` has. Those of each length are one fewer."""
        cdef Py_ssize_t shortest = self.inputs.hashing.shortest
        cdef Py_ssize_t n_lengths = min(self.inputs.hashing.longest, n_characters) - shortest + 1
        cdef Py_ssize_t twice = n_lengths * (2 * (n_characters - shortest + 1) - n_lengths + 1)
        return twice // 2 - 2 * (shortest == 1) if n_lengths > 0 else 0

    cdef int sum_new_words(self) except -1 nogil:
        """Write the sums of the words that were added since the last call."""
        cdef Py_ssize_t i, first, n_rows
        cdef NewWord new
        if not self.n_words:
            return 0
        cdef int n_planes = self.hash_ngrams()
        if n_planes == 3:  # The loop is unrolled for the usual ranges of lengths.
            self.list_buckets(3)
        elif n_planes == 4:
            self.list_buckets(4)
        else:
            self.list_buckets(n_planes)
        self.inputs.find_rows(self.rows, self.n_rows[self.n_characters])
        if self.is_narrow:
            self.sum_narrow_rows()
        for i in range(self.n_words):
            new = self.words[i]
            first = self.n_rows[new.start]
            n_rows = self.n_rows[new.stop] - first
            if not self.is_narrow or n_rows >= FLOAT32_ROWS:
                self.write_sum(new, self.rows + first, n_rows)
            self.count_features(new, n_rows, self.count_ngrams(new.stop - new.start))
        self.n_words = self.n_characters = 0
        return 0

    cdef void sum_narrow_rows(self) noexcept nogil:
        """Do `write_sum` for all new words, in loops whose branches do not depend on the words.

        The sum so far is stored after every row, and so a word's last store is its whole sum.
        """
        cdef Py_ssize_t i, column, dim = self.matrix.dim, n_rows = self.n_rows[self.n_characters]
        cdef const int32_t* rows = self.rows
        cdef int32_t* sum_starting_at = self.sum_starting_at
        cdef const float* source
        cdef float* sums
        cdef int32_t row
        cdef uint32_t keeps_sum, keeps_own  # masks of all lanes or of none
        cdef NewWord new
        cdef vfloat running = v_zero(), own
        memset(sum_starting_at, -1, n_rows * sizeof(int32_t))
        for i in range(self.n_words):  # A word without rows is overwritten by the next one.
            sum_starting_at[self.n_rows[self.words[i].start]] = self.words[i].row
        for column from 0 <= column < dim by LANES:
            source = <const float*>self.inputs.matrix.data + column
            sums = <float*>self.matrix.data + column
            row = 0
            for i in range(n_rows):
                row = max(row, sum_starting_at[i])  # Later words have later rows.
                keeps_sum = sum_starting_at[i] >> 31
                running = v_select(keeps_sum, running, v_zero())
                running += v_load_some(source + rows[i] * dim, dim - column)
                v_store_some(sums + row * dim, running, dim - column)
            for i in range(self.n_words):
                new = self.words[i]
                keeps_sum = -(self.n_rows[new.start] < self.n_rows[new.stop])
                keeps_own = -(new.own_row != ABSENT)
                running = v_load_some(sums + new.row * dim, dim - column)
                own = v_load_some(source + max(new.own_row, 0) * dim, dim - column)
                running = v_select(keeps_sum, running, v_zero())
                running += v_select(keeps_own, own, v_zero())
                v_store_some(sums + new.row * dim, running, dim - column)

    cdef inline int write_sum(self, NewWord new, int32_t* rows, Py_ssize_t n_rows) except -1 nogil:
        """Write a word's sum from its subwords' rows, and borrow the place after them."""
        cdef Py_ssize_t i, dim = self.matrix.dim
        cdef float* target = <float*>self.matrix.data + new.row * dim
        cdef int32_t borrowed = rows[n_rows]
        rows[n_rows] = new.own_row
        cdef const double* total = self.inputs.sum(
            rows, n_rows + (new.own_row != ABSENT), &self.scratch
        )
        rows[n_rows] = borrowed
        for i in range(dim):
            target[i] = total[i]
        return 0

    cdef inline void count_features(
        self, NewWord new, Py_ssize_t n_rows, Py_ssize_t n_ngrams
    ) noexcept nogil:
        cdef Py_ssize_t n_subwords = n_rows if self.inputs.is_pruned else n_ngrams
        self.n_features[new.row] = n_subwords + (new.own_row != ABSENT)
