# The loss of a prediction of tokens.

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
    GROUP = 64  # steps that are scored together; each has a lane, so no sum is horizontal
    WORD_BLOCK = 192  # words that are scored together
    SOFTMAX_PIECES = 32
    LOWEST_EXPONENT = -30  # smaller terms change nothing, and would end as slow denormals


cdef inline vfloat exp_below_zero(vfloat x) noexcept nogil:
    return v_exp(v_at_least(x, v_fill(LOWEST_EXPONENT)))


@cython.final
cdef class Softmax(Layer):
    """A step's loss is -log P(its token), where word w scores `input @ weights[w] + bias[w]`.

    Given `noise`, an alias table, training sums only over the batch's own tokens and `n_draws`
    drawn words. A word with the chance p to be among them stands for 1 / p words, which makes the
    sum an unbiased estimate. `rates` has each word's probability as a token and as a draw.
    """

    cdef Parameter weights, bias
    cdef const int32_t[::1] tokens
    cdef const uint32_t[:, ::1] noise
    cdef const float[:, ::1] rates
    cdef Py_ssize_t n_draws, n_chosen
    cdef bint sampling
    cdef int64_t* chosen
    cdef int64_t* chosen_rows
    cdef int64_t* ranks  # of each word among the chosen, or -1
    cdef float* log_chances
    cdef Operand errors  # a row for each chosen word; `places` has each step's column
    cdef int64_t* places
    cdef Operand unit, group, tile

    def __init__(
        self, Tensor input, tokens, Parameter weights not None, Parameter bias not None,
        noise, rates, Py_ssize_t n_draws,
    ):
        cdef Py_ssize_t n_words = weights.n_rows, most = n_words
        self.connect(input, input)
        check_tokens(tokens, input, n_words)
        weights.expect(n_words, input.width)
        bias.expect(n_words, LINE_FLOATS)
        self.tokens, self.weights, self.bias = tokens, weights, bias
        self.noise, self.rates, self.n_draws = noise, rates, n_draws
        self.group.rows = self.multiples(max(input.width, WORD_BLOCK), GROUP)
        self.scratch_floats = (input.width + WORD_BLOCK) * GROUP
        if noise is not None:
            require(noise.shape == rates.shape == (n_words, 2) and n_draws >= 0, "the noise")
            require(noise[:, 1].max() < n_words, "the aliases")
            most = min(n_words, input.n_rows + n_draws)
            self.chosen, self.chosen_rows = self.multiples(most, 0), self.multiples(most, 0)
            self.ranks, self.log_chances = self.table(np.full(n_words, -1)), self.floats(most)
        learns = input.gradients.data != NULL
        require(learns == (weights.n_tiles > 0) == (bias.n_tiles > 0), "the gradients")
        if learns:
            gaps = 2 * LINE_FLOATS * input.layout.max_threads
            self.errors = self.matrix(most, input.n_rows + gaps)
            self.places, self.unit = self.multiples(input.n_rows, 0), self.ones(input.n_rows)
            self.tile.rows = self.multiples(TILE_ROWS, input.width + LINE_FLOATS)
            self.n_updates = SOFTMAX_PIECES

    cdef void plan(self, const Batch* batch) noexcept nogil:
        cdef Py_ssize_t i, word
        cdef uint64_t bits, state = batch.seed
        cdef double expected
        for i in range(self.n_chosen if self.sampling else 0):
            self.ranks[self.chosen[i]] = -1
        self.sampling = batch.learning and self.noise is not None
        self.n_chosen = 0 if self.sampling else self.weights.n_rows
        for i in range(batch.n_steps + self.n_draws if self.sampling else 0):
            if i < batch.n_steps:
                word = self.tokens[batch.sources[i]]
            else:
                bits = random_bits(&state)
                word = random_below(bits, self.weights.n_rows)
                word = word if <uint32_t>bits < self.noise[word, 0] else self.noise[word, 1]
            if self.ranks[word] < 0:
                self.ranks[word], self.chosen[self.n_chosen] = self.n_chosen, word
                self.chosen_rows[self.n_chosen] = self.weights.values.rows[word]
                expected = batch.n_steps * self.rates[word, 0] + self.n_draws * self.rates[word, 1]
                self.log_chances[self.n_chosen] = logf(-expm1f(-expected))
                self.n_chosen += 1

    cdef inline Operand words(self) noexcept nogil:
        cdef const int64_t* rows = self.weights.values.rows
        if self.sampling:
            rows = self.chosen_rows
        return Operand(self.weights.values.data, rows, self.input.values.columns)

    cdef inline Py_ssize_t word(self, Py_ssize_t rank) noexcept nogil:
        return self.chosen[rank] if self.sampling else rank

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t first
        # The gap lets each shard write whole cache lines.
        cdef Py_ssize_t shift = (
            pad_to_cache_lines(rows.start) - rows.start + LINE_FLOATS * shard.number
        )
        for first from rows.start <= first < rows.stop by GROUP:
            self.score(shard, first, min(GROUP, rows.stop - first), first + shift)

    cdef void score(
        self, const Shard* shard, Py_ssize_t first, Py_ssize_t n_steps, Py_ssize_t place
    ) noexcept nogil:
        """Find the losses of a group; in training, also its errors and its input's gradient."""
        cdef Py_ssize_t i, j, block, n_words, lanes = pad_to_cache_lines(n_steps)
        cdef Py_ssize_t width = self.input.width
        cdef Operand steps = Operand(shard.scratch, self.group.rows, NULL)
        cdef Operand scores = Operand(shard.scratch + width * GROUP, self.group.rows, NULL)
        cdef Py_ssize_t[GROUP] targets
        cdef float[GROUP] peaks, totals, target_scores
        cdef float[WORD_BLOCK] offsets
        cdef float* score
        transpose(from_row(self.input.values, first), steps, n_steps, width)
        for j in range(lanes):
            peaks[j], totals[j] = -FLT_MAX, 0
        for j in range(n_steps):
            targets[j] = self.tokens[shard.batch.sources[first + j]]
            targets[j] = self.ranks[targets[j]] if self.sampling else targets[j]
        for block from 0 <= block < self.n_chosen by WORD_BLOCK:
            n_words = min(WORD_BLOCK, self.n_chosen - block)
            if shard.batch.learning:
                scores = Operand(self.errors.data + place, self.errors.rows + block, NULL)
            multiply(from_row(self.words(), block), steps, scores, n_words, width, lanes, NULL, 0)
            for i in range(n_words):
                offsets[i] = self.bias.row(self.word(block + i))[0]
                offsets[i] -= self.log_chances[block + i] if self.sampling else 0
            for j in range(n_steps):
                if 0 <= (i := targets[j] - block) < n_words:
                    score = scores.data + scores.rows[i] + j
                    # A step's own token was sure to be chosen.
                    score[0] += self.log_chances[targets[j]] if self.sampling else 0
                    target_scores[j] = score[0] + offsets[i]
            add_exponentials(scores, offsets, n_words, lanes, peaks, totals)
        for j from 0 <= j < lanes by LANES:
            v_store(peaks + j, v_load(peaks + j) + v_log(v_load(totals + j)))
        for j in range(n_steps):
            shard.batch.losses[first + j] = peaks[j] - target_scores[j]
        if not shard.batch.learning:
            return
        for i in range(self.n_chosen):
            score = self.errors.data + self.errors.rows[i] + place
            for j from 0 <= j < lanes by LANES:
                v_store(score + j, exp_below_zero(v_load(score + j) - v_load(peaks + j)))
        for j in range(n_steps):
            self.errors.data[self.errors.rows[targets[j]] + place + j] -= 1
            self.places[first + j] = place + j
        multiply(
            Operand(self.errors.data, self.places + first, self.errors.rows), self.words(),
            from_row(self.input.gradients, first), n_steps, self.n_chosen, width, NULL, False,
        )

    cdef void update(self, Py_ssize_t piece, const Shard* whole) noexcept nogil:
        cdef Py_ssize_t first, i, word, n_words
        cdef Py_ssize_t width = self.input.width, n_steps = whole.batch.n_steps
        cdef Operand errors, tile = Operand(whole.scratch, self.tile.rows, NULL)
        cdef Operand bias_tile = Operand(whole.scratch + width, self.tile.rows, NULL)
        for first from piece * TILE_ROWS <= first < self.n_chosen by SOFTMAX_PIECES * TILE_ROWS:
            n_words = min(TILE_ROWS, self.n_chosen - first)
            errors = Operand(self.errors.data, self.errors.rows + first, self.places)
            multiply(errors, self.input.values, tile, n_words, n_steps, width, NULL, False)
            multiply(errors, self.unit, bias_tile, n_words, n_steps, LINE_FLOATS, NULL, False)
            for i in range(n_words):
                word = self.word(first + i)
                self.weights.prefetch(self.word(min(first + i + 2, self.n_chosen - 1)))
                self.bias.prefetch(self.word(min(first + i + 2, self.n_chosen - 1)))
                self.weights.descend(
                    self.weights.values.rows[word], width, tile.data + tile.rows[i], whole.batch
                )
                self.bias.descend(
                    self.bias.values.rows[word], LANES, bias_tile.data + tile.rows[i], whole.batch
                )


cdef void add_exponentials(
    Operand scores, const float* offsets, Py_ssize_t n_words, Py_ssize_t lanes, float* peaks,
    float* totals,
) noexcept nogil:
    """Add each row's offset to it, and each column's exp(score - peak) to its running total."""
    cdef Py_ssize_t i, j
    cdef vfloat score, peak, total
    for j from 0 <= j < lanes by LANES:
        peak = v_load(peaks + j)
        for i in range(n_words):
            score = v_load(scores.data + scores.rows[i] + j) + v_fill(offsets[i])
            v_store(scores.data + scores.rows[i] + j, score)
            peak = v_at_least(score, peak)
        total = v_zero()
        for i in range(n_words):
            total = total + exp_below_zero(v_load(scores.data + scores.rows[i] + j) - peak)
        v_store(totals + j, total + v_load(totals + j) * exp_below_zero(v_load(peaks + j) - peak))
        v_store(peaks + j, peak)
