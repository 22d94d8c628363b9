"""Finds the vectors of documents by SGD, while the words' rows stay as they were trained.

A document starts from zeros and from the same random state as every other, and nothing but its own
known words goes into its vector. So it gets the same bytes in any batch and on any thread.

The examples are those of training. Each is turned into pairs of its input and an output row, with a
signed weight: positive for a label of 1. A few examples at a time take one step together.
"""

import numpy as np

cimport cython
from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from common.rows cimport check_padded, mean_of_rows, vector_width
from common.scratch cimport allocate
from common.simd cimport (
    LANES, LINE_FLOATS, prefetch, v_abs, v_fill, v_load, v_mask_ge, v_select, v_store, v_sums,
    v_zero, vfloat,
)
from doc2vec.example_list cimport ExampleList, list_piece, new_example_list
from sgd.examples cimport Example
from sgd.logistic_loss cimport LossProduct, logistic_gradient, zero_loss
from sgd.negative_sampler cimport DRAWS_PER_REFILL, draw_targets
from word2vec.subsampling cimport Text

cpdef enum:
    PIECE_TOKENS = 256  # A longer document is visited in pieces, in an order that spreads over it.
    MAX_STEP_EXAMPLES = 8

cdef enum:
    PREFETCH_AHEAD = 16  # pairs

cdef float MAX_STEP_RATE = 0.2  # bounds the summed rates of the examples that step together
cdef double INVERSE_GOLDEN_RATIO = 0.6180339887

# The pairs of one piece. Example `i` has those from `offsets[i]` to the next.
ctypedef struct Pairs:
    const float** inputs
    const float** outputs
    float* weights
    float* errors  # of the current step, times the learning rate
    Py_ssize_t* offsets


@cython.final
cdef class Inferrer:
    """One thread's scratch space for inference. All matrices have `dim + 1` padded columns.

    The last column is the bias, for which the document has a 1. `outputs` has the rows of negative
    sampling, with `negatives` draws from `alias_table` for each example. `nodes` has those of a
    hierarchical softmax with the `(offsets, steps)` in `paths`. A model has either, or both.

    With a `window` this is DM, and `contexts` has the words' input rows. With `sums_inputs` an
    example's input is their sum with the document's row and not the mean, and the document takes
    its share of the step in place of all of it.

    The rate falls linearly from `first_rate` in the first epoch to `last_rate`. A document with
    more than `full_rate_examples` over all epochs takes smaller steps that add up to the same, so
    that its last words do not outweigh the rest. It draws fewer, heavier negative samples where
    that still gives `max_draws`. `weight_decay` is the precision of a normal prior on the vector.
    A pair whose score is larger in size than `max_score` takes no step.
    """

    cdef Text text
    cdef const float[:, ::1] outputs
    cdef const float[:, ::1] nodes
    cdef const float[:, ::1] contexts
    cdef const uint32_t[:, ::1] alias_table
    cdef const int64_t[::1] path_offsets
    cdef const uint32_t[::1] path_steps
    cdef bint has_tree, sums_inputs
    cdef int negatives
    cdef float max_score
    cdef Py_ssize_t dim, width
    cdef double epochs, max_examples, max_draws, weight_decay
    cdef double first_rate, last_rate, full_rate_examples
    cdef uint64_t seed, subsampling_rng, sampling_rng
    cdef uint32_t[DRAWS_PER_REFILL] draws  # negative samples, of which the first are yet to be used
    cdef int n_draws_left
    cdef ExampleList listed
    cdef Pairs pairs
    cdef float* vector
    cdef float* means  # the inputs of a step's examples in DM
    cdef float** context_rows
    cdef list memory  # keeps alive all that the pointers refer to

    def __init__(
        self, const uint32_t[::1] keep_thresholds, *, Py_ssize_t dim, outputs=None,
        alias_table=None, int negatives=0, nodes=None, paths=None, contexts=None, int window=0,
        bint shrinks_windows=True, bint sums_inputs=False, double max_draws, double first_rate,
        double last_rate, double full_rate_examples, double weight_decay, float max_score,
        uint64_t seed,
    ):
        cdef Py_ssize_t n_words = keep_thresholds.shape[0], max_pairs = 0
        if window < 0 or negatives < 0 or not (negatives or paths):
            raise ValueError("a size is negative, or there is no loss")
        if negatives:
            check_padded(outputs, n_words, dim + 1)
            if alias_table.shape != (n_words, 2):
                raise ValueError("the alias table is for another vocabulary")
            self.outputs, self.alias_table = outputs, alias_table
            max_pairs += 1 + negatives
        if paths:
            check_padded(nodes, n_words, dim + 1)
            self.nodes = nodes
            self.path_offsets, self.path_steps = paths
            if self.path_offsets.shape[0] != n_words + 1:
                raise ValueError("the tree is for another vocabulary")
            max_pairs += np.diff(self.path_offsets).max()
        if window:
            check_padded(contexts, n_words, dim + 1)
            self.contexts = contexts
        self.memory = [keep_thresholds]
        self.text = Text(
            tokens=NULL, n_tokens=0, keep_thresholds=&keep_thresholds[0], n_words=n_words,
            last_threshold=n_words - 1, window=window,
        )
        self.negatives, self.has_tree, self.sums_inputs = negatives, bool(paths), sums_inputs
        self.dim, self.width = dim, vector_width(dim + 1)
        self.max_draws, self.max_score = max_draws, max_score
        self.first_rate, self.last_rate = first_rate, last_rate
        self.full_rate_examples = full_rate_examples
        self.weight_decay, self.seed = weight_decay, seed
        self.listed = new_example_list(PIECE_TOKENS, window, True, shrinks_windows, self.memory)
        self.allocate_scratch(max_pairs)

    cdef int allocate_scratch(self, Py_ssize_t max_example_pairs) except -1:
        # Past the last pair, rows are prefetched and whole SIMD vectors are read.
        cdef Py_ssize_t n_pairs = PIECE_TOKENS * max_example_pairs + PREFETCH_AHEAD + LANES
        cdef Py_ssize_t row_bytes = self.width * sizeof(float)
        self.pairs = Pairs(
            inputs=<const float**>allocate(self.memory, n_pairs * sizeof(float*)),
            outputs=<const float**>allocate(self.memory, n_pairs * sizeof(float*)),
            weights=<float*>allocate(self.memory, n_pairs * sizeof(float)),
            errors=<float*>allocate(self.memory, n_pairs * sizeof(float)),
            offsets=<Py_ssize_t*>allocate(self.memory, (PIECE_TOKENS + 1) * sizeof(Py_ssize_t)),
        )
        self.vector = <float*>allocate(self.memory, row_bytes)
        self.means = <float*>allocate(self.memory, MAX_STEP_EXAMPLES * row_bytes)
        self.context_rows = <float**>allocate(
            self.memory, (1 + 2 * self.text.window) * sizeof(float*)
        )
        return 0

    def infer(
        self, const int32_t[::1] tokens, const int64_t[::1] offsets, float[:, ::1] vectors, *,
        int epochs, double max_examples,
    ):
        """Write the vector of each document `tokens[offsets[i]:offsets[i + 1]]` to `vectors[i]`.

        Tokens outside the vocabulary are ignored, and a document without any other gets zeros.
        A document gets `epochs` passes, or as few as are expected to give `max_examples`.
        """
        cdef Py_ssize_t i, longest = 0, n_documents = vectors.shape[0]
        if offsets.shape[0] != n_documents + 1 or vectors.shape[1] != self.dim:
            raise ValueError("the vectors do not fit the offsets or the model")
        for i in range(n_documents):
            if not 0 <= offsets[i] <= offsets[i + 1] <= tokens.shape[0]:
                raise ValueError(f"document {i} lies outside the text")
            longest = max(longest, offsets[i + 1] - offsets[i])
        self.epochs, self.max_examples = epochs, max_examples
        cdef int32_t[::1] words = np.empty(longest + 1, np.int32)
        with nogil:
            for i in range(n_documents):
                self.infer_document(&tokens[offsets[i]], offsets[i + 1] - offsets[i], &words[0])
                memcpy(&vectors[i, 0], self.vector, self.dim * sizeof(float))

    cdef void infer_document(
        self, const int32_t* tokens, Py_ssize_t n_tokens, int32_t* words
    ) noexcept nogil:
        """Leave a document's vector in `self.vector`. `words` has room for its tokens."""
        cdef Py_ssize_t i, n_words = 0
        cdef double n_examples = 0  # that an epoch is expected to have
        for i in range(n_tokens):
            if <uint32_t>tokens[i] < self.text.n_words:
                words[n_words] = tokens[i]
                n_words += 1
                n_examples += (self.text.keep_thresholds[tokens[i]] + 1.0) / 4294967296.0
        self.text.tokens, self.text.n_tokens = words, n_words
        memset(self.vector, 0, self.width * sizeof(float))
        self.vector[self.dim] = 1
        self.subsampling_rng, self.sampling_rng = self.seed, ~self.seed
        self.n_draws_left = 0
        if n_words:
            self.run_epochs(n_examples)

    cdef void run_epochs(self, double n_examples) noexcept nogil:
        """Train the vector on the words in `self.text`, which give `n_examples` in an epoch.

        The rate is constant within an epoch, so that a document's end counts as much as its start.
        """
        cdef double epochs = min(self.epochs, ceil(self.max_examples / n_examples))
        cdef double n_steps = epochs * n_examples
        cdef double share = min(1.0, self.full_rate_examples / n_steps)
        cdef double fall = (self.first_rate - self.last_rate) / max(1.0, epochs - 1)
        cdef float rate
        cdef int n_draws = <int>min(self.negatives, ceil(self.max_draws / n_steps))
        # An odd stride visits each of a power of two of places once, and the spare ones are empty.
        cdef Py_ssize_t epoch, i, start, stop, n_places = 1
        while n_places * PIECE_TOKENS < self.text.n_tokens:
            n_places *= 2
        cdef Py_ssize_t stride = <Py_ssize_t>(INVERSE_GOLDEN_RATIO * n_places) | 1
        for epoch in range(<Py_ssize_t>epochs):
            rate = share * (self.first_rate - fall * epoch)
            for i in range(n_places):
                start = (i * stride & (n_places - 1)) * PIECE_TOKENS
                stop = min(start + PIECE_TOKENS, self.text.n_tokens)
                if start < stop:
                    self.listed.n_examples = self.listed.n_ids = 0
                    list_piece(&self.listed, self.text, 0, start, stop, &self.subsampling_rng)
                    self.list_pairs(n_draws)
                    self.train_piece(rate, self.weight_decay / n_examples)

    cdef void list_pairs(self, int n_draws) noexcept nogil:
        """List the output rows and the weights of every example, with `n_draws` negatives each."""
        cdef Pairs pairs = self.pairs  # a copy, which the compiler can keep in registers
        cdef Py_ssize_t i, step, n_pairs = 0
        cdef uint32_t target, negative
        cdef float negative_weight = -<float>self.negatives / max(n_draws, 1)
        for i in range(self.listed.n_examples):
            target = self.listed.examples[i].target
            if self.negatives:
                pairs.outputs[n_pairs], pairs.weights[n_pairs] = &self.outputs[target, 0], 1
                n_pairs += 1
            for _ in range(n_draws):
                negative = self.next_negative()
                pairs.outputs[n_pairs] = &self.outputs[negative, 0]
                pairs.weights[n_pairs] = negative_weight
                n_pairs += negative != target
            if self.has_tree:
                for step in range(self.path_offsets[target], self.path_offsets[target + 1]):
                    pairs.outputs[n_pairs] = &self.nodes[self.path_steps[step] >> 1, 0]
                    pairs.weights[n_pairs] = 1 if self.path_steps[step] & 1 else -1
                    n_pairs += 1
            pairs.offsets[i + 1] = n_pairs

    cdef inline uint32_t next_negative(self) noexcept nogil:
        if self.n_draws_left == 0:
            draw_targets(
                &self.alias_table[0, 0], self.text.n_words, self.draws, DRAWS_PER_REFILL,
                &self.sampling_rng,
            )
            self.n_draws_left = DRAWS_PER_REFILL
        self.n_draws_left -= 1
        return self.draws[self.n_draws_left]

    cdef void train_piece(self, float rate, float decay) noexcept nogil:
        """Step through the listed examples, each of which has a weight `decay`."""
        cdef Py_ssize_t i, start, stop, first = 0, size = MAX_STEP_EXAMPLES
        if rate * size > MAX_STEP_RATE:
            size = max(1, <int>(MAX_STEP_RATE / rate))
        while first < self.listed.n_examples:
            size = min(size, self.listed.n_examples - first)
            for i in range(size):
                self.set_inputs(first + i, self.means + i * self.width)
            start, stop = self.pairs.offsets[first], self.pairs.offsets[first + size]
            find_errors(self.pairs, start, stop, self.width, rate, self.max_score)
            step_vector(self.pairs, start, stop, self.width, 1 + rate * decay * size, self.vector)
            self.vector[self.dim] = 1
            first += size

    cdef inline void set_inputs(self, Py_ssize_t number, float* mean) noexcept nogil:
        """Give an example's pairs their input: the vector itself, or in DM its `mean`."""
        cdef const Example* example = self.listed.examples + number
        cdef Py_ssize_t i, start = self.pairs.offsets[number], stop = self.pairs.offsets[number + 1]
        cdef const float* input = self.vector
        cdef int32_t word
        if example.n_inputs > 1:
            self.context_rows[0] = self.vector
            for i in range(1, example.n_inputs):
                word = example.ids[i + (i >= example.gap)]
                self.context_rows[i] = <float*>&self.contexts[word, 0]
            mean_of_rows(self.context_rows, example.n_inputs, self.width, mean, mean)
            input = mean
            if self.sums_inputs:
                for i in range(self.dim):
                    mean[i] *= example.n_inputs
                for i in range(start, stop):
                    self.pairs.weights[i] /= example.n_inputs
        for i in range(start, stop):
            self.pairs.inputs[i] = input


cdef inline void find_errors(
    Pairs pairs, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, float rate, float max_score
) noexcept nogil:
    """Write `rate * |weight| * (label - sigmoid(score))` for the pairs from `start` to `stop`."""
    cdef vfloat[16] sums
    cdef vfloat total, scores, weights, errors
    cdef LossProduct unused = zero_loss()
    cdef const float* input
    cdef const float* output
    cdef const float* upcoming
    cdef Py_ssize_t i, column
    while start < stop:
        for i in range(LANES):
            total = v_zero()
            if start + i < stop:
                input, output = pairs.inputs[start + i], pairs.outputs[start + i]
                upcoming, column = pairs.outputs[start + i + PREFETCH_AHEAD], 0
                while column < width:
                    if column % LINE_FLOATS == 0:
                        prefetch(upcoming + column)
                    total = total + v_load(input + column) * v_load(output + column)
                    column += LANES
            sums[i] = total
        scores, weights = v_sums(&sums[0], LANES), v_load(pairs.weights + start)
        errors = logistic_gradient(scores, v_mask_ge(weights, v_zero()), 0, rate, &unused)
        errors = v_select(v_mask_ge(v_fill(max_score), v_abs(scores)), errors, v_zero())
        v_store(pairs.errors + start, errors * v_abs(weights))
        start += LANES


cdef inline void step_columns(
    const Pairs* pairs, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t column, int n_vectors,
    float divisor, float* vector,
) noexcept nogil:
    """Do `step_vector` for `n_vectors` SIMD vectors, at most seven, from `column` on."""
    cdef vfloat[7] totals
    cdef vfloat error, shrinkage = v_fill(1 / divisor)
    cdef Py_ssize_t i
    cdef int v
    for v in range(n_vectors):
        totals[v] = v_load(vector + column + v * LANES)
    for i in range(start, stop):
        error = v_fill(pairs.errors[i])
        for v in range(n_vectors):
            totals[v] = totals[v] + error * v_load(pairs.outputs[i] + column + v * LANES)
    for v in range(n_vectors):
        v_store(vector + column + v * LANES, totals[v] * shrinkage)


cdef inline void step_vector(
    Pairs pairs, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, float divisor, float* vector
) noexcept nogil:
    """Add each pair's output row times its error to the vector, and decay it by `divisor`."""
    cdef Py_ssize_t column = 0
    while column + 7 * LANES <= width:  # Each size is compiled on its own, so that it unrolls.
        step_columns(&pairs, start, stop, column, 7, divisor, vector)
        column += 7 * LANES
    while column + 3 * LANES <= width:
        step_columns(&pairs, start, stop, column, 3, divisor, vector)
        column += 3 * LANES
    while column < width:
        step_columns(&pairs, start, stop, column, 1, divisor, vector)
        column += LANES
