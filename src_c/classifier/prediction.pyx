"""Classifies texts with fastText's model, from their strings to their labels, without the GIL.

The tokens of a few texts go through each stage together, so that what one stage prefetches has
arrived by the next. A text's result depends on neither the other texts nor the thread.
"""

import os

import numpy as np

from fastvec.core.memory import aligned_zeros

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.list cimport PyList_GET_ITEM
from cpython.unicode cimport PyUnicode_GetLength
from libc.float cimport FLT_MAX
from libc.math cimport expf, fabsf, isfinite
from libc.stdint cimport (
    INT32_MAX, UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.stdlib cimport free, qsort
from libc.string cimport memcmp, memcpy, memset

from classifier.features cimport extend_ngram, hash_word, ngram_bucket, start_ngram
from common.buffers cimport Buffer, append, reserve
from common.matrix cimport Matrix, as_matrix, float_matrix, load
from common.rng cimport mix_bits
from common.rows cimport vector_width
from common.scratch cimport allocate
from common.signals cimport check_signals
from common.simd cimport (
    LANES, lowest_bit, prefetch, v_at_least, v_at_most, v_exp, v_fill, v_load, v_load_some, v_max,
    v_select, v_store, v_store_some, v_sum, v_zero, vfloat,
)
from keys.keys cimport hash_key
from keys.probing cimport ABSENT, DAMAGED, KeyArrays, find_slot, stored_length, view_keys
from linalg.row_means cimport FLOAT32_ROWS, PREFETCH_DISTANCE, Terms, sum_rows
from search.topk cimport Entry as TopEntry
from search.topk cimport (
    TopK, entry_score, first_lanes, roomy_capacity, tight_capacity, topk_finish, topk_init,
    topk_push, topk_push_array,
)
from text.spans cimport Span
from text.splitting cimport (
    BATCH, LETTER, SPACE, KindTable, classify_bytes, kind_table_of, read_character, split_batch,
)
from vectors.subwords cimport NgramHashing, append_ngram_buckets, is_continuation

cdef enum:
    END_LENGTH = 4
    PREFIX_LENGTH = 9
    MAX_WORD_NGRAMS = 100
    MIN_TOKENS = BATCH - 64  # that go through the stages together, where a call has so many
    MAX_TOKENS = 2 * BATCH
    MAX_KEPT_BYTES = 1 << 24  # of a thread's sums of words, and again of its room for text
    HUGE_PAGE = 1 << 21  # bytes
    PREFETCHED_TEXTS = 32  # how far ahead a pass over a list loads its objects
    TEXT_OVERHEAD = 32  # characters that cost as much as the work for each text
    JOB_CHARACTERS = 1 << 17
    LIST_TOKEN_CHARACTERS = 6  # what a token of a list is taken to cost

cdef const uint8_t* END_TOKEN = b"</s>"
cdef const uint8_t* LABEL_PREFIX = b"__label__"
cdef object empty_array = np.empty
cdef object FLOAT32 = np.dtype(np.float32)
cdef object INT32 = np.dtype(np.int32)


cdef void* allocate_huge(list owner, Py_ssize_t n_bytes) except NULL:
    """Do as `allocate`, for a table that is used at random places, on whole huge pages.

    NumPy asks for these from 4 MB on. They save a new thread some thousand page faults.
    """
    cdef char* block = <char*>allocate(owner, n_bytes + 2 * HUGE_PAGE)
    return block + -<size_t>block % HUGE_PAGE


include "utf8.pxi"
include "spelling.pxi"
include "input_layer.pxi"
include "subword_sums.pxi"
include "word_cache.pxi"
include "output_layer.pxi"

ctypedef struct Text:
    Source source
    bint is_list  # whether it was a list of tokens, which have been joined

ctypedef struct Piece:  # up to `BATCH` tokens of one text
    Py_ssize_t text
    bint is_last
    Py_ssize_t first_token, n_tokens  # in `Worker.tokens`, and at first also in `word_rows`
    Py_ssize_t n_word_rows
    Py_ssize_t first_ngram, n_ngrams, n_ngram_rows  # in `Worker.ngrams`

cdef enum Result:
    MEANS
    PROBABILITIES
    TOP_K

ctypedef struct Request:  # what to write, in `width` places for each text
    Result result
    Py_ssize_t width
    float* values
    int32_t* labels
    float threshold


@cython.final
cdef class Worker:
    """The memory of one thread, and the stages of a call."""

    cdef InputLayer inputs
    cdef OutputLayer outputs
    cdef Spelling spelling
    cdef SubwordSums sums  # None without subwords
    cdef WordCache cache
    cdef list owned
    cdef Buffer texts, utf8, scratch
    cdef OutputWork output_work

    # These hold the tokens that go through the stages together.
    cdef Piece[BATCH] pieces
    cdef Token[MAX_TOKENS] tokens
    cdef Word[MAX_TOKENS] words
    cdef int32_t[MAX_TOKENS] word_rows
    cdef int32_t* ngrams  # buckets, and then rows
    cdef Py_ssize_t n_pieces, n_tokens

    # These carry a text from one piece to the next.
    cdef uint64_t[MAX_WORD_NGRAMS] open_ngrams  # of 1, 2, ... words, which end at the latest word
    cdef int n_open
    cdef bint has_ended
    cdef double* total
    cdef int64_t n_features
    cdef float* mean

    def __cinit__(self, InputLayer inputs, OutputLayer outputs, Spelling spelling):
        cdef Py_ssize_t width = vector_width(inputs.matrix.dim)
        cdef Py_ssize_t max_ngrams = (MAX_TOKENS + BATCH) * inputs.word_ngrams
        self.inputs = inputs
        self.outputs = outputs
        self.spelling = spelling
        self.sums = SubwordSums(inputs) if inputs.hashing.longest > 0 else None
        self.cache = WordCache(inputs, spelling, self.sums)
        self.owned = []
        self.ngrams = <int32_t*>allocate(self.owned, max_ngrams * sizeof(int32_t))
        self.total = <double*>allocate(self.owned, width * sizeof(double))
        self.mean = <float*>allocate(self.owned, width * sizeof(float))
        if outputs is not None:
            self.output_work = outputs.new_work(self.owned)

    def __dealloc__(self):
        free(self.texts.data)
        free(self.utf8.data)
        free(self.scratch.data)
        free(self.output_work.scratch.data)

    cdef int point_at(self, list texts) except -1:
        """Fill `self.texts`. In the list, any text that had to be converted is replaced."""
        cdef Text text
        cdef Py_ssize_t i
        self.texts.size = 0
        for i in range(len(texts)):
            given = texts[i]
            text.is_list = False
            if isinstance(given, bytes):
                if not self.spelling.is_raw:
                    given = texts[i] = given.decode("utf-8", "replace")
            elif not isinstance(given, str):
                given = texts[i] = b"" if given is None else self.spelling.join(given)
                text.is_list = True
            text.source = source_of(given)
            append(&self.texts, &text, sizeof(Text))
        return 0

    cdef int run(self, const Request* request) except -1 nogil:
        """Convert each text to UTF-8, and add its pieces."""
        cdef const Text* texts = <Text*>self.texts.data
        cdef Py_ssize_t i, n_bytes = PADDING, n_texts = self.texts.size // sizeof(Text)
        for i in range(n_texts):
            n_bytes += most_utf8_bytes(texts[i].source)
        cdef uint8_t* utf8 = <uint8_t*>reserve(&self.utf8, n_bytes)
        cdef uint8_t* start
        cdef uint8_t* stop = utf8
        for i in range(n_texts):
            start = stop if self.n_pieces else utf8  # What no token points into is used again.
            stop = write_utf8(texts[i].source, self.spelling.is_raw, start)
            if i + 1 < n_texts:
                prefetch_source(texts[i + 1].source)
            self.add_pieces(i, start, stop - start, texts[i].is_list, request)
        return self.finish_pieces(request)

    cdef int add_pieces(
        self, Py_ssize_t text, const uint8_t* utf8, Py_ssize_t size, bint is_list,
        const Request* request,
    ) except -1 nogil:
        """Split a text into pieces, and pass these on whenever there are enough."""
        cdef Py_ssize_t i, n_spans, position = 0, last_check = 0
        cdef Span[BATCH] spans
        while True:
            n_spans = self.spelling.split(utf8, size, is_list, &position, spans)
            for i in range(n_spans):
                self.tokens[self.n_tokens + i] = self.cache.prefetched(
                    utf8 + spans[i].start, spans[i].length
                )
            self.pieces[self.n_pieces] = Piece(
                text, position == size, self.n_tokens, n_spans, 0, 0, 0, 0
            )
            self.n_pieces += 1
            self.n_tokens += n_spans
            if max(self.n_pieces, self.n_tokens) >= MIN_TOKENS:
                self.finish_pieces(request)
                check_signals(position, &last_check)
            if position == size:
                return 0

    cdef int finish_pieces(self, const Request* request) except -1 nogil:
        cdef Py_ssize_t i, n_ngrams = 0
        cdef Piece* piece
        self.cache.look_up(self.tokens, self.n_tokens, self.words)
        for i in range(self.n_pieces):
            piece = &self.pieces[i]
            piece.first_ngram = n_ngrams
            self.list_rows(piece)
            n_ngrams += piece.n_ngrams + 1
        for i in range(self.n_pieces):
            self.add_rows(&self.pieces[i])
            if self.pieces[i].is_last:
                self.write_result(self.pieces[i].text, request)
        self.n_pieces = self.n_tokens = 0
        return 0

    cdef inline int32_t* hash_ngrams(self, uint32_t word_hash, int32_t* buckets) noexcept nogil:
        """Write the buckets of the n-grams that end at a new word, and return their end."""
        cdef int i, n_open = self.n_open
        for i in range(n_open, 0, -1):
            self.open_ngrams[i] = extend_ngram(self.open_ngrams[i - 1], word_hash)
            buckets[i - 1] = ngram_bucket(self.open_ngrams[i], self.inputs.hashing.n_buckets)
        self.open_ngrams[0] = start_ngram(word_hash)
        self.n_open = min(n_open + 1, self.inputs.word_ngrams - 1)
        return buckets + n_open

    cdef void list_rows(self, Piece* piece) noexcept nogil:
        """List the rows of a piece's words and of its n-grams, and prefetch them."""
        cdef const Word* words = self.words + piece.first_token
        cdef int32_t* rows = self.word_rows + piece.first_token
        cdef int32_t* first_bucket = self.ngrams + piece.first_ngram
        cdef int32_t* buckets = first_bucket
        cdef Matrix source = self.inputs.matrix if self.sums is None else self.sums.matrix
        cdef Py_ssize_t i, n_rows = 0
        cdef bint has_ngrams = self.inputs.word_ngrams > 1
        for i in range(0 if self.has_ended else piece.n_tokens):
            if words[i].row < ABSENT:
                if words[i].row == SKIPPED:
                    continue
                self.has_ended = True
                break
            rows[n_rows] = words[i].row
            n_rows += words[i].row != ABSENT
            if has_ngrams:
                buckets = self.hash_ngrams(words[i].hash, buckets)
        prefetch_rows(source, rows, n_rows)
        if piece.is_last:
            buckets = self.hash_ngrams(hash_word(END_TOKEN, END_LENGTH), buckets)
            self.n_open = 0
            self.has_ended = False
        piece.n_word_rows = n_rows
        piece.n_ngrams = buckets - first_bucket
        piece.n_ngram_rows = self.inputs.buckets_to_rows(first_bucket, piece.n_ngrams)

    cdef int add_rows(self, const Piece* piece) except -1 nogil:
        """Add a piece's rows to its text's `total`, and count them in `n_features`."""
        cdef const int32_t* rows = self.word_rows + piece.first_token
        cdef int32_t* ngram_rows = self.ngrams + piece.first_ngram
        cdef Py_ssize_t i, n_rows = piece.n_word_rows
        cdef bint adds_end = piece.is_last and self.inputs.end_row != ABSENT
        if self.sums is None:
            self.add_sum(self.inputs.sum(rows, n_rows, &self.scratch))
            self.n_features += n_rows
        else:
            self.add_sum(
                sum_rows(&self.sums.matrix, Terms(rows, NULL, n_rows, 0, 1), &self.scratch)
            )
            for i in range(n_rows):
                self.n_features += self.sums.n_features[rows[i]]
        ngram_rows[piece.n_ngram_rows] = self.inputs.end_row
        self.add_sum(self.inputs.sum(ngram_rows, piece.n_ngram_rows + adds_end, &self.scratch))
        self.n_features += piece.n_ngram_rows if self.inputs.is_pruned else piece.n_ngrams
        self.n_features += adds_end
        return 0

    cdef inline void add_sum(self, const double* values) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.inputs.matrix.dim):
            self.total[i] += values[i]

    cdef int write_result(self, Py_ssize_t text, const Request* request) except -1 nogil:
        """Write what was requested for the text whose rows have been summed, and clear the sum."""
        cdef Py_ssize_t i, dim = self.inputs.matrix.dim
        cdef float* values = request.values + text * request.width
        cdef double share = 1.0 / max(self.n_features, 1)
        for i in range(dim):
            self.mean[i] = self.total[i] * share
            self.total[i] = 0
        self.n_features = 0
        if request.result == PROBABILITIES:
            return self.outputs.write_probabilities(self.mean, &self.output_work, values)
        if request.result == TOP_K:
            return self.outputs.write_top_k(
                self.mean, request.width, request.threshold, &self.output_work,
                request.labels + text * request.width, values,
            )
        for i in range(dim):
            values[i] = self.mean[i]
            if not isfinite(values[i]):
                refuse_weights()
        return 0


cdef inline object item_at(list items, Py_ssize_t i):
    """Return an item, and start to load a later one, since a list's objects are scattered."""
    prefetch(PyList_GET_ITEM(items, min(i + PREFETCHED_TEXTS, len(items) - 1)))
    return items[i]


def are_strings(list items not None):
    """Return whether every item is a plain `str`."""
    cdef Py_ssize_t i
    for i in range(len(items)):
        if type(item_at(items, i)) is not str:
            return False
    return True


cdef list plan_jobs(list texts):
    """Return `(start, stop)` for runs of texts that each take about a millisecond."""
    cdef Py_ssize_t i, start = 0, cost = 0
    jobs = []
    for i in range(len(texts)):
        text = item_at(texts, i)
        cost += TEXT_OVERHEAD
        if type(text) is str:
            cost += len(<str>text)
        elif isinstance(text, (str, bytes)):
            cost += len(text)
        elif hasattr(text, "__len__"):
            cost += len(text) * LIST_TOKEN_CHARACTERS
        if cost >= JOB_CHARACTERS or i + 1 == len(texts):
            jobs.append((start, i + 1))
            start = i + 1
            cost = 0
    return jobs


cdef void* address_of(array) except? NULL:
    """Return where a new array's values are. A memoryview would take as long as a short text."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address


@cython.final
cdef class Job:
    """A call on some texts, of which any thread can do a run."""

    cdef Predictor predictor
    cdef list texts
    cdef Request request
    cdef tuple results  # keeps alive the memory that `request` points into

    def __call__(self, run):
        cdef Py_ssize_t start, stop
        start, stop = run
        cdef Request request = self.request
        request.values += start * request.width
        if request.labels != NULL:
            request.labels += start * request.width
        self.predictor.run(self.texts[start:stop], &request)


@cython.final
cdef class Predictor:
    """Lends each call a `Worker`, and holds no lock, so any number of threads may share it.

    A text is a string, bytes, a list of tokens, or None for an empty one. `outputs` may be None if
    only `means` is called. A batch calls `run_jobs(work, jobs, n_threads)`, unless it is one job.
    """

    cdef InputLayer inputs
    cdef OutputLayer outputs
    cdef Spelling spelling
    cdef object run_jobs
    cdef list idle_workers
    cdef Py_ssize_t max_idle

    def __cinit__(
        self, InputLayer inputs not None, OutputLayer outputs, Spelling spelling not None, run_jobs
    ):
        if outputs is not None and outputs.dim != inputs.matrix.dim:
            raise ValueError(f"the inputs have {inputs.matrix.dim} columns, and not {outputs.dim}")
        self.inputs = inputs
        self.outputs = outputs
        self.spelling = spelling
        self.run_jobs = run_jobs
        self.idle_workers = []
        self.max_idle = os.cpu_count() or 1

    cdef int run(self, list texts, const Request* request) except -1:
        """Answer for a list that the caller owns. A worker that fails is not used again."""
        cdef Worker worker = (
            self.idle_workers.pop() if self.idle_workers
            else Worker(self.inputs, self.outputs, self.spelling)
        )
        worker.point_at(texts)
        with nogil:
            worker.run(request)
        # One huge text must not leave its memory behind.
        is_small = worker.utf8.capacity <= MAX_KEPT_BYTES
        if is_small and len(self.idle_workers) < self.max_idle:
            self.idle_workers.append(worker)
        return 0

    cdef tuple answer(self, texts, Result result, Py_ssize_t width, float threshold, n_threads):
        """Return `(labels, values)`, where the labels are None unless the result is `TOP_K`."""
        if isinstance(texts, (str, bytes)):
            raise TypeError(f"expected a list of texts; got the one text {texts!r:.60}")
        cdef list owned = list(texts)  # No other thread can change this copy.
        shape = len(owned), width
        values = empty_array(shape, FLOAT32)
        labels = empty_array(shape, INT32) if result == TOP_K else None
        cdef Request request = Request(result, width, <float*>address_of(values), NULL, threshold)
        if result == TOP_K:
            request.labels = <int32_t*>address_of(labels)
        cdef Job job
        runs = plan_jobs(owned) if len(owned) > 1 else ()
        if len(runs) <= 1:
            self.run(owned, &request)
        else:
            job = Job()
            job.predictor = self
            job.texts = owned
            job.request = request
            job.results = labels, values
            self.run_jobs(job, runs, n_threads)
        return labels, values

    cdef Py_ssize_t count_labels(self) except -1:
        if self.outputs is None:
            raise ValueError("there is no output layer")
        return self.outputs.n_labels

    def means(self, texts, n_threads):
        """Return the mean of each text's input rows."""
        return self.answer(texts, MEANS, self.inputs.matrix.dim, 0, n_threads)[1]

    def probabilities(self, texts, n_threads):
        """Return each label's probability for each text."""
        return self.answer(texts, PROBABILITIES, self.count_labels(), 0, n_threads)[1]

    def top_k(self, texts, Py_ssize_t k, float threshold, n_threads):
        """Return each text's `k` likeliest labels, or -1 below `threshold`, and probabilities."""
        if k < 1:
            raise ValueError(f"k must be at least 1; got {k}")
        return self.answer(texts, TOP_K, min(k, self.count_labels()), threshold, n_threads)
