"""Skip-gram and CBOW with a full softmax, batched through BLAS."""

cimport cython
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, uint32_t

from common.blas cimport gemm
from word2vec.hot_rows cimport shared_rows
from word2vec.input_rows cimport input_row, new_inputs
from common.rows cimport check_padded, mean_of_rows, add_change_to_rows, vector_width
from common.scratch cimport allocate
from common.simd cimport (
    LANES, v_at_least, v_exp, v_fill, v_load, v_max, v_store, v_sum, v_zero, vfloat,
)
from word2vec.windows cimport Window, context_place, count_contexts, most_contexts, next_window

include "worker.pxi"

cpdef enum:
    FULL_RATE_TARGETS = 20  # more share that many steps' worth of rate; their sum would overshoot

cdef enum:
    MOST_USES = 3  # of one centre in a batch, since its stale steps add up
    LOWEST_EXPONENT = -30  # smaller terms change nothing, and would end as slow denormals


cdef double to_gradient(
    float* scores, Py_ssize_t n_words, const int32_t* targets, int n_targets, float rate
) noexcept nogil:
    """Replace scores by `rate` times the gradient of the targets' log-likelihood; return the loss.

    `scores` has room for whole vectors.
    """
    cdef Py_ssize_t i, n_vectors = vector_width(n_words) // LANES
    cdef vfloat term, total = v_zero(), highest = v_fill(-INFINITY)
    cdef double loss = 0
    for i in range(n_words, n_vectors * LANES):
        scores[i] = -INFINITY
    for i in range(n_vectors):
        highest = v_at_least(highest, v_load(scores + i * LANES))
    cdef float peak = v_max(highest)
    for i in range(n_targets):
        loss += peak - scores[targets[i]]
    for i in range(n_vectors):
        term = v_load(scores + i * LANES) - v_fill(peak)
        term = v_exp(v_at_least(term, v_fill(LOWEST_EXPONENT)))
        v_store(scores + i * LANES, term)
        total = total + term
    term = v_fill(-rate * n_targets / v_sum(total))
    for i in range(n_vectors):
        v_store(scores + i * LANES, v_load(scores + i * LANES) * term)
    for i in range(n_targets):
        scores[targets[i]] += rate
    return loss + n_targets * log(v_sum(total))


@cython.final
cdef class Worker(TextWorker):
    """Trains up to `batch` windows at a time.

    In skip-gram the centre predicts its contexts, so that they all share one softmax.
    """

    cdef float[:, ::1] outputs
    cdef Py_ssize_t most
    cdef int batch
    cdef int* n_contexts
    cdef int32_t* words  # for each window: the centre, then its contexts
    cdef float** rows
    cdef float* before
    cdef float* after
    cdef float* scores
    cdef float* overlaps  # the products of the windows' gradients with each other

    def __init__(
        self, const uint32_t[::1] keep, float[:, ::1] inputs, float[:, ::1] outputs, *,
        Py_ssize_t dim, int window, bint cbow, Py_ssize_t max_segment, int batch, frozen=None,
    ):
        check_padded(inputs, keep.shape[0], dim)
        check_padded(outputs, keep.shape[0], dim)
        super().__init__(keep, dim, window, cbow, max_segment)
        self.memory.append(inputs)
        self.outputs, self.batch, self.most = outputs, batch, 1 + most_contexts(window)
        self.inputs = new_inputs(
            shared_rows(inputs), keep.shape[0], None, frozen, self.most, self.memory
        )
        self.n_contexts = <int*>allocate(self.memory, batch * sizeof(int))
        self.words = <int32_t*>allocate(self.memory, batch * self.most * sizeof(int32_t))
        self.rows = <float**>allocate(self.memory, self.most * sizeof(float*))
        self.before = <float*>allocate(self.memory, batch * self.width * sizeof(float))
        self.after = <float*>allocate(self.memory, batch * self.width * sizeof(float))
        self.overlaps = <float*>allocate(self.memory, batch * batch * sizeof(float))
        self.scores = <float*>allocate(
            self.memory, batch * vector_width(keep.shape[0]) * sizeof(float)
        )

    cdef void train_segment(self, float rate) noexcept nogil:
        cdef int n_steps
        while (n_steps := self.plan()):
            self.run(n_steps, rate)

    cdef int plan(self) noexcept nogil:
        cdef Window window
        cdef int32_t* words
        cdef int i, n, n_uses, step = 0
        while step < self.batch and next_window(&self.text, &self.segment, &window):
            words, n = self.words + step * self.most, count_contexts(&self.text, &window)
            words[0] = self.segment.words[window.centre]
            for i in range(n):
                words[1 + i] = self.segment.words[context_place(&window, i, n, &self.rng)]
            self.n_contexts[step] = n
            step += 1
            n_uses = 0
            for i in range(step):
                n_uses += self.words[i * self.most] == words[0]
            if n_uses == MOST_USES:
                break
        return step

    cdef int gather_inputs(self, int step) noexcept nogil:
        cdef int i, n = self.n_contexts[step] if self.cbow else 1
        for i in range(n):
            self.rows[i] = input_row(&self.inputs, self.words[step * self.most + self.cbow + i], i)
        return n

    cdef void step_in_turn(self, int n) noexcept nogil:
        """Add to each input's step what the earlier inputs' changes to the outputs would have.

        Without it, the outputs would outgrow the inputs, as sgns_tile.pxd explains.
        """
        cdef Py_ssize_t i, j, width = self.width, stride = vector_width(self.text.n_words)
        gemm(
            b"N", b"T", n, n, self.text.n_words, self.scores, stride, self.scores, stride,
            0, self.overlaps, n,
        )
        for i in range(n):
            for j in range(i, n):
                self.overlaps[i * n + j] = 0
        gemm(
            b"N", b"N", n, width, n, self.overlaps, n, self.before, width, 1, self.after, width
        )

    cdef void run(self, int n_steps, float rate) noexcept nogil:
        cdef Py_ssize_t step, width = self.width, n_words = self.text.n_words
        cdef Py_ssize_t stride = self.outputs.shape[1], score_stride = vector_width(n_words)
        cdef float* outputs = &self.outputs[0, 0]
        cdef int n
        for step in range(n_steps):
            n = self.gather_inputs(step)
            mean_of_rows(self.rows, n, width, self.before + step * width, self.after + step * width)
        gemm(
            b"N", b"T", n_steps, n_words, width, self.before, width, outputs, stride,
            0, self.scores, score_stride,
        )
        for step in range(n_steps):
            n = 1 if self.cbow else self.n_contexts[step]
            self.loss += to_gradient(
                self.scores + step * score_stride, n_words,
                self.words + step * self.most + (not self.cbow), n,
                rate * min(n, FULL_RATE_TARGETS) / n,
            )
            self.n_predictions += n
        gemm(
            b"N", b"N", n_steps, width, n_words, self.scores, score_stride, outputs, stride,
            1, self.after, width,
        )
        self.step_in_turn(n_steps)
        gemm(
            b"T", b"N", n_words, width, n_steps, self.scores, score_stride, self.before, width,
            1, outputs, stride,
        )
        for step in range(n_steps):
            n = self.gather_inputs(step)
            add_change_to_rows(
                self.rows, n, width, self.after + step * width, self.before + step * width
            )
