# The output layer of a language model: a full or sampled softmax, with its cross-entropy loss.

import numpy as np

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport expm1f, logf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.rng cimport random_below, random_bits
from common.simd cimport (
    LANES, LINE_FLOATS, v_at_least, v_exp, v_fill, v_load, v_log, v_store, v_zero, vfloat,
)

cdef enum:
    # Logits are computed in blocks with a row for each word and a column for each step. Each step
    # thus has its own vector lane, and no sum runs across a vector.
    STEP_BLOCK = 64
    WORD_BLOCK = 192
    SOFTMAX_UPDATE_TASKS = 32
    MIN_EXPONENT = -30  # smaller terms change no sum, and would end as slow denormals


cdef inline vfloat clamped_exp(vfloat x) noexcept nogil:
    """Return exp(max(x, MIN_EXPONENT)), for an x that is at most zero."""
    return v_exp(v_at_least(x, v_fill(MIN_EXPONENT)))


@cython.final
cdef class SoftmaxCrossEntropy(Layer):
    """A loss: -log P(each step's token), where word w has the logit `input @ weights[w] + bias[w]`.

    The softmax runs over the candidates, which are normally all words. Given `alias_table`,
    training uses a sampled softmax: the candidates are the batch's own tokens and `n_negatives`
    words drawn from that table. A word that is a candidate with probability p has log(p) taken off
    its logit, which makes the softmax's denominator an unbiased estimate. `probabilities` has two
    columns: each word's probability as a token, and as a negative sample.

    The forward pass of training also computes the input's gradient.
    """

    cdef Parameter weights, bias
    cdef const int32_t[::1] tokens
    cdef const uint32_t[:, ::1] alias_table
    cdef const float[:, ::1] probabilities
    cdef Py_ssize_t n_negatives, n_candidates
    cdef bint is_sampled  # in the current batch
    cdef int64_t* candidates  # each candidate's word
    cdef int64_t* candidate_offsets  # of each candidate's row in `weights`
    cdef int64_t* candidate_of_word  # each word's index among the candidates, or -1
    cdef float* log_inclusion  # each candidate's log(p)
    cdef MatrixView logit_gradients  # a row for each candidate, and a column for each step
    cdef int64_t* step_columns  # each step's column in `logit_gradients`
    cdef MatrixView ones
    cdef const int64_t* block_row_offsets  # of scratch matrices with `STEP_BLOCK` columns
    cdef const int64_t* tile_row_offsets  # of the scratch matrix in `update`

    def __init__(
        self, Tensor input, tokens, Parameter weights not None, Parameter bias not None,
        alias_table, probabilities, Py_ssize_t n_negatives,
    ):
        cdef Py_ssize_t n_words = weights.n_rows, max_candidates = n_words
        self.connect(input, input)
        require_tokens(tokens, input, n_words)
        weights.require_shape(n_words, input.width)
        bias.require_shape(n_words, LINE_FLOATS)
        self.tokens = tokens
        self.weights = weights
        self.bias = bias
        self.alias_table = alias_table
        self.probabilities = probabilities
        self.n_negatives = n_negatives
        self.block_row_offsets = self.strided_offsets(max(input.width, WORD_BLOCK), STEP_BLOCK)
        self.scratch_floats = (input.width + WORD_BLOCK) * STEP_BLOCK
        if alias_table is not None:
            require(alias_table.shape == probabilities.shape == (n_words, 2), "the alias table")
            require(alias_table[:, 1].max() < n_words, "the aliases")
            require(n_negatives >= 0, "the number of negative samples")
            max_candidates = min(n_words, input.max_rows + n_negatives)
            self.candidates = self.new_integers(max_candidates)
            self.candidate_offsets = self.new_integers(max_candidates)
            self.candidate_of_word = self.keep_integers(np.full(n_words, -1))
            self.log_inclusion = self.new_floats(max_candidates)
        require(input.requires_grad() == (weights.n_tiles > 0), "the gradients")
        require(input.requires_grad() == (bias.n_tiles > 0), "the gradients")
        if input.requires_grad():
            shard_gaps = 2 * LINE_FLOATS * input.sizes.max_threads  # see `forward`
            self.logit_gradients = self.new_matrix(max_candidates, input.max_rows + shard_gaps)
            self.step_columns = self.new_integers(input.max_rows)
            self.ones = self.new_ones_column(input.max_rows)
            self.tile_row_offsets = self.strided_offsets(TILE_ROWS, input.width + LINE_FLOATS)
            self.n_update_tasks = SOFTMAX_UPDATE_TASKS

    cdef void prepare(self, const Batch* batch) noexcept nogil:
        """Choose the batch's candidates: all words, or its distinct tokens and negative samples."""
        cdef Py_ssize_t i, word
        cdef uint64_t bits, rng_state = batch.seed
        cdef double expected_count
        if self.is_sampled:  # Forget the last batch's candidates.
            for i in range(self.n_candidates):
                self.candidate_of_word[self.candidates[i]] = -1
        self.is_sampled = batch.is_training and self.alias_table is not None
        if not self.is_sampled:
            self.n_candidates = self.weights.n_rows
            return
        self.n_candidates = 0
        for i in range(batch.n_steps + self.n_negatives):
            if i < batch.n_steps:
                word = self.tokens[batch.data_rows[i]]
            else:
                bits = random_bits(&rng_state)
                word = random_below(bits, self.weights.n_rows)
                if <uint32_t>bits >= self.alias_table[word, 0]:
                    word = self.alias_table[word, 1]
            if self.candidate_of_word[word] < 0:
                self.candidate_of_word[word] = self.n_candidates
                self.candidates[self.n_candidates] = word
                self.candidate_offsets[self.n_candidates] = self.weights.values.row_offsets[word]
                expected_count = (
                    batch.n_steps * self.probabilities[word, 0]
                    + self.n_negatives * self.probabilities[word, 1]
                )
                # A word occurs at least once with probability 1 - exp(-expected_count).
                self.log_inclusion[self.n_candidates] = logf(-expm1f(-expected_count))
                self.n_candidates += 1

    cdef inline MatrixView candidate_weights(self) noexcept nogil:
        """Return a view of the weights with a row for each candidate."""
        cdef const int64_t* row_offsets = self.weights.values.row_offsets
        if self.is_sampled:
            row_offsets = self.candidate_offsets
        return MatrixView(self.weights.values.data, row_offsets, self.input.values.column_offsets)

    cdef inline Py_ssize_t word_of(self, Py_ssize_t candidate) noexcept nogil:
        return self.candidates[candidate] if self.is_sampled else candidate

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange steps = self.input.shard_rows(shard)
        cdef Py_ssize_t first
        # Each shard's columns of `logit_gradients` are shifted to start on a cache line, after a
        # gap, so that the shard can write whole lines without touching another's.
        cdef Py_ssize_t shift = pad_to_cache_lines(steps.start) - steps.start
        shift += LINE_FLOATS * shard.index
        for first from steps.start <= first < steps.stop by STEP_BLOCK:
            self.forward_block(shard, first, min(STEP_BLOCK, steps.stop - first), first + shift)

    cdef void forward_block(
        self, const Shard* shard, Py_ssize_t first, Py_ssize_t n_steps, Py_ssize_t column
    ) noexcept nogil:
        """Compute the losses of `n_steps` steps, from step `first`, and in training, gradients.

        Training keeps the steps' logits in `logit_gradients`, from `column` on.
        """
        cdef Py_ssize_t i, j, block, n_words
        cdef Py_ssize_t n_lanes = pad_to_cache_lines(n_steps), width = self.input.width
        cdef const int64_t* block_rows = self.block_row_offsets
        cdef MatrixView transposed_input = MatrixView(shard.scratch, block_rows, NULL)
        cdef MatrixView logits = MatrixView(shard.scratch + width * STEP_BLOCK, block_rows, NULL)
        cdef Py_ssize_t[STEP_BLOCK] targets  # each step's token, as an index among the candidates
        cdef float[STEP_BLOCK] maxima, sums, target_logits, log_normalizers
        cdef float[WORD_BLOCK] biases
        cdef float* logit
        copy_transposed(rows_from(self.input.values, first), transposed_input, n_steps, width)
        for j in range(n_lanes):
            maxima[j] = -FLT_MAX
            sums[j] = 0
        for j in range(n_steps):
            targets[j] = self.tokens[shard.batch.data_rows[first + j]]
            if self.is_sampled:
                targets[j] = self.candidate_of_word[targets[j]]
        for block from 0 <= block < self.n_candidates by WORD_BLOCK:
            n_words = min(WORD_BLOCK, self.n_candidates - block)
            if shard.batch.is_training:
                logits = rows_from(self.logit_gradients, block)
                logits.data += column
            matmul(
                rows_from(self.candidate_weights(), block), transposed_input, logits,
                n_rows=n_words, depth=width, width=n_lanes, bias=NULL, accumulate=False,
            )
            for i in range(n_words):
                biases[i] = self.bias.row(self.word_of(block + i))[0]
                biases[i] -= self.log_inclusion[block + i] if self.is_sampled else 0
            for j in range(n_steps):
                if 0 <= (i := targets[j] - block) < n_words:
                    logit = row_of(logits, i) + j
                    # A step's own token is always a candidate, so its correction is cancelled.
                    logit[0] += self.log_inclusion[targets[j]] if self.is_sampled else 0
                    target_logits[j] = logit[0] + biases[i]
            update_logsumexp(logits, biases, n_words, n_lanes, maxima, sums)
        for j from 0 <= j < n_lanes by LANES:
            v_store(log_normalizers + j, v_load(maxima + j) + v_log(v_load(sums + j)))
        for j in range(n_steps):
            shard.batch.losses[first + j] = log_normalizers[j] - target_logits[j]
        if shard.batch.is_training:
            self.backward_block(first, n_steps, column, targets, log_normalizers)

    cdef void backward_block(
        self, Py_ssize_t first, Py_ssize_t n_steps, Py_ssize_t column, const Py_ssize_t* targets,
        const float* log_normalizers,
    ) noexcept nogil:
        """Turn the logits that `forward_block` kept into their gradients, and set the input's.

        A logit's gradient is its softmax probability, less 1 if its word is the step's target.
        """
        cdef Py_ssize_t i, j, n_lanes = pad_to_cache_lines(n_steps)
        cdef MatrixView gradients = self.logit_gradients
        cdef float* logits
        for i in range(self.n_candidates):
            logits = row_of(gradients, i) + column
            for j from 0 <= j < n_lanes by LANES:
                v_store(logits + j, clamped_exp(v_load(logits + j) - v_load(log_normalizers + j)))
        for j in range(n_steps):
            row_of(gradients, targets[j])[column + j] -= 1
            self.step_columns[first + j] = column + j
        matmul(
            MatrixView(gradients.data, self.step_columns + first, gradients.row_offsets),
            self.candidate_weights(),
            rows_from(self.input.gradients, first),
            n_rows=n_steps, depth=self.n_candidates, width=self.input.width,
            bias=NULL, accumulate=False,
        )

    cdef void update(self, Py_ssize_t task, const Batch* batch, float* scratch) noexcept nogil:
        """Update the weights and biases of the candidates, whose tiles the tasks take in turns."""
        cdef Py_ssize_t first, i, word, upcoming_word, n_words, width = self.input.width
        cdef Py_ssize_t stride = SOFTMAX_UPDATE_TASKS * TILE_ROWS
        cdef MatrixView gradients
        cdef MatrixView weight_gradients = MatrixView(scratch, self.tile_row_offsets, NULL)
        cdef MatrixView bias_gradients = MatrixView(scratch + width, self.tile_row_offsets, NULL)
        for first from task * TILE_ROWS <= first < self.n_candidates by stride:
            n_words = min(TILE_ROWS, self.n_candidates - first)
            gradients = rows_from(self.logit_gradients, first)
            gradients.column_offsets = self.step_columns
            matmul(
                gradients, self.input.values, weight_gradients,
                n_rows=n_words, depth=batch.n_steps, width=width, bias=NULL, accumulate=False,
            )
            matmul(
                gradients, self.ones, bias_gradients,
                n_rows=n_words, depth=batch.n_steps, width=LINE_FLOATS, bias=NULL, accumulate=False,
            )
            for i in range(n_words):
                word = self.word_of(first + i)
                upcoming_word = self.word_of(min(first + i + 2, self.n_candidates - 1))
                self.weights.prefetch(upcoming_word)
                self.bias.prefetch(upcoming_word)
                self.weights.adam_step(word, 0, width, row_of(weight_gradients, i), batch)
                self.bias.adam_step(word, 0, LANES, row_of(bias_gradients, i), batch)


cdef void update_logsumexp(
    MatrixView logits, const float* biases, Py_ssize_t n_words, Py_ssize_t n_lanes, float* maxima,
    float* sums,
) noexcept nogil:
    """Add each word's bias to its row of `logits`, and fold the rows into a running log-sum-exp.

    For each column, `maxima` has the largest logit so far, and `sums` has the sum of
    exp(logit - maximum). Both are updated in place.
    """
    cdef Py_ssize_t i, j
    cdef vfloat logit, maximum, total
    for j from 0 <= j < n_lanes by LANES:
        maximum = v_load(maxima + j)
        for i in range(n_words):
            logit = v_load(row_of(logits, i) + j) + v_fill(biases[i])
            v_store(row_of(logits, i) + j, logit)
            maximum = v_at_least(logit, maximum)
        total = v_zero()
        for i in range(n_words):
            total = total + clamped_exp(v_load(row_of(logits, i) + j) - maximum)
        v_store(sums + j, total + v_load(sums + j) * clamped_exp(v_load(maxima + j) - maximum))
        v_store(maxima + j, maximum)
