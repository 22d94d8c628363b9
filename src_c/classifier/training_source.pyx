"""The classifier's source of examples: the features of a document predict its labels.

Features are listed anew at each visit, so training needs no more memory than the corpus's ids.
The `tokens` of a job are numbers of documents. sgd/examples.pxd describes the interface. An
example's gap, after its features, holds its document's number, and its ids stay valid only until
the next examples are written.
"""

import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from classifier.features cimport extend_ngram, hash_word, ngram_bucket, start_ngram
from classifier.training_documents cimport DocumentState
from common.rng cimport random_bits
from common.scratch cimport allocate
from common.simd cimport LINE_FLOATS, prefetch
from keys.keys cimport check_offsets
from sgd.examples cimport SOURCE_CAPSULE, Example, ExampleSource
from text.tokens cimport LINE_END

cdef enum:
    BUFFER_FEATURES = 8192  # Further documents join a batch up to this many, which fit the cache.
    PREFETCHED_LINES = 4  # of the cache, at the start of a document
    COPY_BLOCK = 16  # Subwords' rows are copied in blocks of so many, which may overshoot.

ctypedef struct Text:
    const int32_t* ids
    const int64_t* offsets  # Document `i` is `ids[offsets[i]:offsets[i + 1] - 1]`, or empty.
    int32_t end_token  # the id that follows each document's last word
    # These four have an entry for each id.
    const uint32_t* word_hashes
    const int32_t* own_rows  # -1 for a word without a row
    const int32_t* subword_counts  # with a row or not
    const int64_t* row_offsets  # The rows of an id's subwords are a range of `subword_rows`.
    const int32_t* subword_rows
    bint has_subwords
    int word_ngrams
    uint32_t n_buckets
    const int32_t* bucket_rows  # -1 for a bucket without a row
    bint is_pruned  # whether such a bucket is left out of the mean

ctypedef struct Tally:
    float n_documents  # that have the row
    float squares  # the sum of its squared counts in them
    float count  # in one document; 0 between uses

ctypedef struct SourceState:
    Text text
    const int32_t* documents
    Py_ssize_t position, stop  # in `documents`
    uint64_t rng
    DocumentState* states
    const float* rates  # of each row
    float* counts  # of each row in one document; all zero between uses
    int32_t* features
    uint32_t* hashes  # of one document's words


@cython.final
cdef class DocumentSource:
    """One thread's examples from `documents`, a `fastvec.embed.classifier.training.Documents`.

    The kernel trusts the ids and rows in it. Training also needs the documents' `states`, and the
    `rates` of the rows.
    """

    cdef SourceState state
    cdef ExampleSource source
    cdef Py_ssize_t n_documents
    cdef const int32_t[::1] tokens
    cdef list memory  # keeps alive all that the pointers refer to

    def __init__(
        self, documents, int n_outputs=1, float[:, ::1] states=None, const float[::1] rates=None
    ):
        cdef const int32_t[::1] ids = documents.ids, own_rows = documents.own_rows
        cdef const int32_t[::1] subword_rows = documents.subword_rows
        cdef const int32_t[::1] counts = documents.subword_counts
        cdef const int32_t[::1] bucket_rows = documents.bucket_rows
        cdef const int64_t[::1] offsets = documents.offsets, row_offsets = documents.row_offsets
        cdef const uint32_t[::1] hashes = documents.word_hashes
        cdef Py_ssize_t n_rows = documents.n_rows, max_features = documents.max_features
        self.n_documents = offsets.shape[0] - 1
        if not len(hashes) == len(own_rows) == len(counts) == len(row_offsets) - 1:
            raise ValueError("the tables of words differ in length")
        if subword_rows.shape[0] < row_offsets[hashes.shape[0]] + COPY_BLOCK:
            raise ValueError(f"the subwords need {<int>COPY_BLOCK} spare places at the end")
        if documents.word_ngrams > 1 and not bucket_rows.shape[0]:
            raise ValueError("word n-grams need buckets")
        self.memory = [documents, states, rates]
        self.state.text = Text(
            ids=&ids[0], offsets=&offsets[0], end_token=documents.end_token,
            word_hashes=&hashes[0], own_rows=&own_rows[0], subword_counts=&counts[0],
            row_offsets=&row_offsets[0], subword_rows=&subword_rows[0],
            has_subwords=documents.subword_counts.any(), word_ngrams=documents.word_ngrams,
            n_buckets=bucket_rows.shape[0], bucket_rows=&bucket_rows[0],
            is_pruned=documents.is_pruned,
        )
        self.state.features = <int32_t*>allocate(
            self.memory, (BUFFER_FEATURES + max_features + 1 + COPY_BLOCK) * sizeof(int32_t)
        )
        self.state.hashes = <uint32_t*>allocate(self.memory, (documents.max_words + 1) * 4)
        if states is not None:
            if states.shape[0] != self.n_documents or states.strides[0] != sizeof(DocumentState):
                raise ValueError("the states are for other documents")
            if rates.shape[0] != n_rows:
                raise ValueError("the rates are for other rows")
            self.state.states = <DocumentState*>&states[0, 0]
            self.state.rates = &rates[0]
            self.state.counts = <float*>allocate(self.memory, n_rows * sizeof(float))
        self.source = ExampleSource(
            state=&self.state, load_segment=load_segment, next_examples=next_documents,
            n_input_ids=n_rows, n_targets=n_outputs, max_inputs=max_features,
            averages_inputs=True, is_symmetric=False,
        )

    @property
    def capsule(self):
        """A pointer to the `ExampleSource`, which is valid while this object lives."""
        if self.state.states == NULL:
            raise ValueError("this source has no states, and can only count")
        return PyCapsule_New(&self.source, SOURCE_CAPSULE, NULL)

    def open(self, const int32_t[::1] tokens, const int64_t[:, ::1] segments):
        """Read the documents that each `(start, stop)` of `tokens` numbers, after checking them."""
        cdef Py_ssize_t i, j
        for i in range(segments.shape[0]):
            if not 0 <= segments[i, 0] <= segments[i, 1] <= tokens.shape[0]:
                raise ValueError(f"segment {i} is outside the list of documents")
            for j in range(segments[i, 0], segments[i, 1]):
                if not 0 <= tokens[j] < self.n_documents:
                    raise ValueError(f"there is no document {tokens[j]}")
        self.tokens = tokens
        self.state.documents = &tokens[0]

    def count_documents(
        self, const int32_t[::1] documents, float[:, ::1] tallies, float max_count=INFINITY
    ):
        """Add these documents to `tallies`, which has a `Tally` for each row.

        A row that a document has more than `max_count` times counts as if it came so often.
        """
        cdef Py_ssize_t i, j, n_features
        cdef Tally* tally
        cdef Tally* first = <Tally*>&tallies[0, 0]
        cdef int32_t* features = self.state.features
        cdef float size
        if tallies.shape[0] != self.source.n_input_ids or tallies.strides[0] != sizeof(Tally):
            raise ValueError("the tallies are for other rows")
        self.open(documents, np.array([[0, documents.shape[0]]], np.int64))
        with nogil:
            for i in range(documents.shape[0]):
                n_features = list_features(&self.state, documents[i], features, &size)
                for j in range(n_features):
                    prefetch(first + features[j])
                for j in range(n_features):
                    first[features[j]].count += 1
                for j in range(n_features):
                    tally = first + features[j]
                    tally.count = min(tally.count, max_count)
                    tally.n_documents += tally.count > 0
                    tally.squares += tally.count * tally.count
                    tally.count = 0


def hash_words(const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return fastText's hash of each packed word."""
    cdef Py_ssize_t i
    check_offsets(text, offsets)
    result = np.empty(offsets.shape[0] - 1, np.uint32)
    cdef uint32_t[::1] hashes = result
    with nogil:
        for i in range(hashes.shape[0]):
            hashes[i] = hash_word(&text[offsets[i]], offsets[i + 1] - offsets[i])
    return result


def sum_by_bucket(
    const int32_t[::1] buckets, const int64_t[::1] offsets, const float[::1] word_values,
    float[::1] sums,
):
    """Add the value of word `i` to the sum of each of `buckets[offsets[i]:offsets[i + 1]]`."""
    cdef Py_ssize_t word, i
    with nogil:
        for word in range(word_values.shape[0]):
            for i in range(offsets[word], offsets[word + 1]):
                sums[buckets[i]] += word_values[word]


def find_subword_rows(
    const int32_t[::1] buckets, const int64_t[::1] offsets, const int32_t[::1] bucket_rows
):
    """Return `(rows, row_offsets)`: the rows of each word's `buckets`, without -1."""
    cdef Py_ssize_t word, i, n_rows = 0
    all_rows = np.zeros(buckets.shape[0] + COPY_BLOCK, np.int32)
    all_offsets = np.zeros(offsets.shape[0], np.int64)
    cdef int32_t[::1] rows = all_rows
    cdef int64_t[::1] row_offsets = all_offsets
    with nogil:
        for word in range(offsets.shape[0] - 1):
            for i in range(offsets[word], offsets[word + 1]):
                rows[n_rows] = bucket_rows[buckets[i]]
                n_rows += rows[n_rows] >= 0
            row_offsets[word + 1] = n_rows
    return all_rows[: n_rows + COPY_BLOCK], all_offsets


def most_word_rows(const int32_t[::1] ids, const int64_t[::1] n_word_rows):
    """Return the largest sum of `n_word_rows` over the ids of a document."""
    cdef Py_ssize_t i
    cdef int64_t total = 0, most = 0
    with nogil:
        for i in range(ids.shape[0]):
            total = 0 if ids[i] == LINE_END else total + n_word_rows[ids[i]]
            most = max(most, total)
    return most


cdef inline Py_ssize_t list_own_rows(
    const Text* text, const int32_t* words, Py_ssize_t n_words, int32_t* features
) noexcept nogil:
    """Write the rows of those words that have one, and return how many."""
    cdef Py_ssize_t i, n_features = 0
    cdef const int32_t* own_rows = text.own_rows
    for i in range(n_words):
        features[n_features] = own_rows[words[i]]
        n_features += own_rows[words[i]] >= 0
    return n_features


cdef inline Py_ssize_t list_subword_rows(
    const Text* shared, const int32_t* words, Py_ssize_t n_words, int32_t* features,
    Py_ssize_t* n_subwords,
) noexcept nogil:
    """Write the rows of the words' subwords, and return how many. Add all to `n_subwords`."""
    cdef Text text = shared[0]  # a copy, which can stay in registers
    cdef Py_ssize_t i, j, start, n_rows, n_features = 0
    for i in range(n_words):
        prefetch(text.subword_rows + text.row_offsets[words[i]])
        n_subwords[0] += text.subword_counts[words[i]]
    for i in range(n_words):
        start = text.row_offsets[words[i]]
        n_rows = text.row_offsets[words[i] + 1] - start
        j = 0
        while j < n_rows:
            memcpy(features + n_features + j, text.subword_rows + start + j, 4 * COPY_BLOCK)
            j += COPY_BLOCK
        n_features += n_rows
    return n_features


cdef inline Py_ssize_t list_features(
    const SourceState* state, int32_t document, int32_t* features, float* size
) noexcept nogil:
    """Write a document's rows to `features`, and return how many. `size` divides their sum."""
    cdef Text text = state.text  # a copy, which can stay in registers
    cdef const int32_t* ids = text.ids + text.offsets[document]
    cdef Py_ssize_t n_words = max(0, text.offsets[document + 1] - text.offsets[document] - 1)
    cdef Py_ssize_t i, j, n_features = list_own_rows(&text, ids, n_words, features)
    cdef int32_t row
    cdef uint64_t ngram
    n_features += list_own_rows(&text, &text.end_token, 1, features + n_features)
    cdef Py_ssize_t n_counted = n_features
    if text.has_subwords:
        n_features += list_subword_rows(&text, ids, n_words, features + n_features, &n_counted)
    # The buckets are listed before their rows are looked up, so that the cache misses overlap.
    cdef Py_ssize_t first_ngram = n_features, ngrams_stop = n_features
    if text.word_ngrams > 1:
        for i in range(n_words):
            state.hashes[i] = text.word_hashes[ids[i]]
        state.hashes[n_words] = text.word_hashes[text.end_token]
        for i in range(n_words):
            ngram = start_ngram(state.hashes[i])
            for j in range(i + 1, min(i + text.word_ngrams, n_words + 1)):
                ngram = extend_ngram(ngram, state.hashes[j])
                features[ngrams_stop] = ngram_bucket(ngram, text.n_buckets)
                prefetch(text.bucket_rows + features[ngrams_stop])
                ngrams_stop += 1
    for i in range(first_ngram, ngrams_stop):
        row = text.bucket_rows[features[i]]
        features[n_features] = row
        n_features += row >= 0
    size[0] = n_features if text.is_pruned else n_counted + ngrams_stop - first_ngram
    return n_features


cdef inline float squared_norm(
    const SourceState* state, const int32_t* features, Py_ssize_t n_features
) noexcept nogil:
    """Return the sum, over a document's distinct rows, of the rate times the squared count."""
    cdef Py_ssize_t i
    cdef float total = 0
    for i in range(n_features):
        total += state.rates[features[i]] * (2 * state.counts[features[i]] + 1)
        state.counts[features[i]] += 1
    for i in range(n_features):
        state.counts[features[i]] = 0
    return total


cdef void load_segment(
    void* state, Py_ssize_t start, Py_ssize_t stop, uint64_t* rng
) noexcept nogil:
    (<SourceState*>state).position = start
    (<SourceState*>state).stop = stop
    (<SourceState*>state).rng = random_bits(rng)


cdef inline void prefetch_documents(const SourceState* state) noexcept nogil:
    """Start to load later documents, which lie at random places: first where, and then what."""
    cdef int32_t later = state.documents[min(state.position + 4, state.stop - 1)]
    prefetch(state.states + later)
    prefetch(state.text.offsets + later)
    later = state.documents[min(state.position + 1, state.stop - 1)]
    cdef Py_ssize_t line
    for line in range(PREFETCHED_LINES):
        prefetch(state.text.ids + state.text.offsets[later] + line * LINE_FLOATS)


cdef int next_documents(void* pointer, Example* examples, int capacity) noexcept nogil:
    """Write an example for each of the next documents that are drawn, and return how many.

    A document is measured at its first visit.
    """
    cdef SourceState* state = <SourceState*>pointer
    cdef DocumentState* known
    cdef int32_t* features = state.features
    cdef int32_t document
    cdef Py_ssize_t n_features
    cdef int n_examples = 0
    while (
        n_examples < capacity and state.position < state.stop
        and features - state.features < BUFFER_FEATURES
    ):
        document = state.documents[state.position]
        state.position += 1
        prefetch_documents(state)
        known = state.states + document
        if (random_bits(&state.rng) >> 40) >= known.visit_probability * (1 << 24):
            continue
        n_features = list_features(state, document, features, &known.size)
        if known.squared_norm == 0:
            known.n_rows = n_features
            known.squared_norm = squared_norm(state, features, n_features)
        features[n_features] = document
        examples[n_examples] = Example(
            ids=features, n_inputs=n_features, gap=n_features, target=0, upcoming_id=0
        )
        features += n_features + 1
        n_examples += 1
    return n_examples
