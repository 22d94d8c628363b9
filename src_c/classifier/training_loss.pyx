"""The classifier's losses, trained by normalised and preconditioned SGD.

Each input row has a rate of its own. In training, the sum of a document's rows is divided by the
norm of its counts under those rates, and not by their number. So a step moves the logits by the
learning rate times their gradient, however long the document is. With squared IDF as the rates,
this is SGD on unit TF-IDF vectors. The logits differ from the model's only by a positive factor.

The examples must come from `DocumentSource`.
"""

import numpy as np

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from classifier.training_documents cimport DocumentState
from common.rows cimport prefetch_row, scaled_sum_of_rows, squared_length, vector_width
from common.scratch cimport allocate
from common.simd cimport LANES, v_fill, v_load, v_select, v_store, v_sum, v_zero, vfloat
from sgd.examples cimport Example
from sgd.hot_rows cimport MatrixView, row_address
from sgd.logistic_loss cimport LossProduct, logistic_gradient, total_loss, zero_loss
from sgd.softmax_loss cimport softmax_gradient

include "sgd/hogwild_worker.pxi"

cpdef enum Loss:
    SOFTMAX
    ONE_VS_ALL
    HIERARCHICAL

cdef float NEGLIGIBLE = 1e-3  # An output whose gradient is a smaller part of the norm is skipped.


@cython.final
cdef class ClassifierWorker(HogwildWorker):
    """A `HogwildWorker` for documents with the labels `label_ids[label_offsets[i]:...[i + 1]]`.

    `states` and `rates` are those of the source, and `paths` those of the hierarchical loss.
    One-vs-all adds the fixed `biases` to its logits.

    With an `output_rate` of 0, `outputs` must be the identity, so that the inputs add up to the
    logits. Otherwise the outputs take that fraction of the step, which falls by AdaGrad's rule.

    A document whose gradient has a norm below `easy_gradient` is next visited with a proportional
    probability. At `min_visits` that stops falling, and the document takes no step. One with fewer
    than `full_step_size` features takes shorter steps, since a few rows could learn it by heart.
    """

    cdef Loss kind
    cdef const int32_t[::1] label_ids
    cdef const int64_t[::1] label_offsets
    cdef const int64_t[::1] path_offsets
    cdef const uint32_t[::1] path_steps
    cdef float* biases
    cdef DocumentState* states
    cdef const float* rates
    cdef float output_rate, easy_gradient, min_visits, full_step_size
    cdef int n_outputs
    cdef float* gradient_squares  # AdaGrad's sum for each output
    cdef float** rows  # of one document's features
    cdef float* hidden  # their scaled sum
    cdef float* change  # of `hidden`
    cdef float* scores  # of the active outputs; they are overwritten by their gradients
    cdef int32_t* active  # the outputs that a document trains: all, or the nodes on its paths
    cdef uint32_t* is_positive  # a bit for each of `scores`, in words of `LANES` bits

    def __init__(
        self, source, inputs, outputs, *, Loss loss, label_ids, label_offsets, paths,
        const float[::1] biases, float[:, ::1] states, const float[::1] rates, float output_rate,
        float easy_gradient, float min_visits, float full_step_size, **options,
    ):
        super().__init__(source, inputs, outputs, **options)
        self.kind = loss
        self.n_outputs = self.source.n_targets
        self.label_ids = label_ids
        self.label_offsets = label_offsets
        if self.label_offsets.shape[0] != states.shape[0] + 1:
            raise ValueError("the labels are for other documents")
        if biases.shape[0] != self.n_outputs:
            raise ValueError("the biases are for other labels")
        if rates.shape[0] != self.source.n_input_ids:
            raise ValueError("the rates are for other rows")
        if not output_rate and self.width < self.n_outputs:
            raise ValueError("the identity needs a dimension for each output")
        cdef Py_ssize_t i, max_active = self.n_outputs
        if loss == HIERARCHICAL:
            self.path_offsets, self.path_steps = paths
            max_active = max(1, np.diff(label_offsets).max()) * np.diff(paths[0]).max()
        self.memory += [states, rates]
        self.states = <DocumentState*>&states[0, 0]
        self.rates = &rates[0]
        self.output_rate = output_rate
        self.easy_gradient = easy_gradient
        self.min_visits = min_visits
        self.full_step_size = full_step_size
        self.rows = <float**>allocate(self.memory, self.source.max_inputs * sizeof(float*))
        self.hidden = <float*>allocate(self.memory, self.width * sizeof(float))
        self.change = <float*>allocate(self.memory, self.width * sizeof(float))
        self.scores = <float*>allocate(self.memory, vector_width(max_active) * sizeof(float))
        self.is_positive = <uint32_t*>allocate(self.memory, vector_width(max_active) * 4)
        self.active = <int32_t*>allocate(self.memory, max_active * sizeof(int32_t))
        self.biases = <float*>allocate(self.memory, vector_width(self.n_outputs) * sizeof(float))
        self.gradient_squares = <float*>allocate(self.memory, self.n_outputs * sizeof(float))
        for i in range(self.n_outputs):
            self.biases[i] = biases[i]
            self.gradient_squares[i] = 1
        for i in range(max_active):
            self.active[i] = i

    def means(self, const int32_t[::1] documents):
        """Return the padded mean of each document's input rows. All must be sure of a visit."""
        result = np.zeros((documents.shape[0], self.width), np.float32)
        cdef float[:, ::1] means = result
        cdef Py_ssize_t i, n_done = 0
        self.source_owner.open(documents, np.array([[0, documents.shape[0]]], np.int64))
        with nogil:
            self.source.load_segment(self.source.state, 0, documents.shape[0], &self.rng)
            while self.fetch_examples():
                for i in range(self.n_queued):
                    self.forward(&self.queue[i], 1 / self.state_of(&self.queue[i]).size)
                    memcpy(&means[n_done + i, 0], self.hidden, self.width * sizeof(float))
                n_done += self.n_queued
                self.n_queued = 0
        return result

    cdef void train_segment(self, float learning_rate) noexcept nogil:
        """Train on the loaded segment, and merge hot rows after each batch's worth of documents."""
        cdef int i
        self.learning_rate = learning_rate
        while self.fetch_examples():
            for i in range(self.n_queued):
                self.train_document(&self.queue[i])
                self.n_predictions += 1
                if self.n_predictions % BATCH_EXAMPLES == 0:
                    # The steps are normalised, so their curvature depends on no row's length.
                    self.inputs.matrix.partner_square = self.outputs.partner_square = 1
                    self.n_batches += 1
                    self.merge_both_matrices(False)
            self.n_queued = 0

    cdef inline DocumentState* state_of(self, const Example* example) noexcept nogil:
        return self.states + example.ids[example.gap]

    cdef void train_document(self, const Example* example) noexcept nogil:
        """Take one step, unless the document is fitted well already."""
        cdef DocumentState* state = self.state_of(example)
        cdef float factor = 1 / sqrtf(state.squared_norm)
        self.forward(example, factor)
        cdef int n_active = self.score(example.ids[example.gap])
        state.loss = self.take_gradient(example.ids[example.gap], n_active)
        self.loss += state.loss
        cdef float squared_gradient = squared_length(self.scores, vector_width(n_active))
        cdef float hardness = min(1, sqrtf(squared_gradient) / self.easy_gradient)
        state.visit_probability = max(hardness, self.min_visits)
        if hardness < self.min_visits:
            return
        cdef float step = self.learning_rate * state.weight
        step *= sqrtf(min(1, state.size / self.full_step_size))
        step *= self.backward(n_active, squared_gradient, step)
        cdef Py_ssize_t i
        step *= factor
        for i in range(example.n_inputs):
            add_scaled(self.rows[i], self.change, step * self.rates[example.ids[i]], self.width)

    cdef inline void forward(self, const Example* example, float factor) noexcept nogil:
        """List an example's `rows`, and set `hidden` to their sum times `factor`."""
        cdef MatrixView inputs = self.inputs.matrix  # a copy, which can stay in registers
        cdef Py_ssize_t i
        for i in range(example.n_inputs):
            self.rows[i] = row_address(&inputs, example.ids[i])
            prefetch_row(self.rows[i], self.width)
        scaled_sum_of_rows(
            self.rows, example.n_inputs, self.width, factor, self.hidden, self.hidden
        )

    cdef inline int score(self, int32_t document) noexcept nogil:
        """Set `active` and their `scores`, and return how many they are."""
        cdef Py_ssize_t i, j
        cdef int n_active = self.n_outputs
        cdef int32_t label
        if self.kind == HIERARCHICAL:
            n_active = 0
            for i in range(self.label_offsets[document], self.label_offsets[document + 1]):
                label = self.label_ids[i]
                for j in range(self.path_offsets[label], self.path_offsets[label + 1]):
                    self.active[n_active] = self.path_steps[j] >> 1
                    if n_active % LANES == 0:
                        self.is_positive[n_active // LANES] = 0
                    self.is_positive[n_active // LANES] |= (
                        (self.path_steps[j] & 1) << n_active % LANES
                    )
                    n_active += 1
        if self.output_rate:
            for i in range(n_active):
                self.scores[i] = dot(
                    row_address(&self.outputs, self.active[i]), self.hidden, self.width
                )
        elif self.kind == HIERARCHICAL:
            for i in range(n_active):
                self.scores[i] = self.hidden[self.active[i]]
        else:
            for i in range(vector_width(n_active) // LANES):
                v_store(self.scores + i * LANES, v_load(self.hidden + i * LANES))
        return n_active

    cdef inline double take_gradient(self, int32_t document, int n_active) noexcept nogil:
        """Overwrite `scores` with the log-likelihood's gradient, padded by 0. Return the loss.

        Several labels under a softmax or a tree share one label's weight.
        """
        cdef const int32_t* labels = &self.label_ids[self.label_offsets[document]]
        cdef int i, n_labels = self.label_offsets[document + 1] - self.label_offsets[document]
        cdef float share = <float>1 / max(n_labels, 1)
        cdef double loss
        if self.kind == SOFTMAX:
            loss = softmax_gradient(self.scores, n_active, labels, n_labels, share)
            for i in range(n_active, vector_width(n_active)):
                self.scores[i] = 0
            return share * loss
        if self.kind == ONE_VS_ALL:
            share = 1
            add_scaled(self.scores, self.biases, 1, vector_width(n_active))
            memset(self.is_positive, 0, vector_width(n_active) // LANES * sizeof(uint32_t))
            for i in range(n_labels):
                self.is_positive[labels[i] // LANES] |= 1 << labels[i] % LANES
        cdef LossProduct product = zero_loss()
        cdef uint32_t used
        cdef vfloat gradient
        for i in range(vector_width(n_active) // LANES):
            used = (1 << min(LANES, n_active - i * LANES)) - 1
            gradient = logistic_gradient(
                v_load(self.scores + i * LANES), self.is_positive[i], used, share, &product
            )
            v_store(self.scores + i * LANES, v_select(used, gradient, v_zero()))
        return share * total_loss(&product)

    cdef inline float backward(
        self, int n_active, float squared_gradient, float step
    ) noexcept nogil:
        """Set `change` to the gradient for `hidden`, and train the outputs if they are free.

        Return the factor with which `change` moves the logits as far as their own gradient.
        """
        cdef Py_ssize_t i, width = self.width
        if not self.output_rate and self.kind != HIERARCHICAL:
            for i in range(vector_width(n_active) // LANES):
                v_store(self.change + i * LANES, v_load(self.scores + i * LANES))
            return 1
        memset(self.change, 0, width * sizeof(float))
        if not self.output_rate:
            for i in range(n_active):
                self.change[self.active[i]] += self.scores[i]
            return 1
        cdef float* output
        cdef float least = NEGLIGIBLE * NEGLIGIBLE * squared_gradient
        step *= self.output_rate / (1 + squared_length(self.hidden, width))
        cdef float* squares = self.gradient_squares
        for i in range(n_active):
            if self.scores[i] * self.scores[i] > least:
                output = row_address(&self.outputs, self.active[i])
                add_scaled(self.change, output, self.scores[i], width)
                squares[self.active[i]] += self.scores[i] * self.scores[i]
                add_scaled(
                    output, self.hidden, step * self.scores[i] / sqrtf(squares[self.active[i]]),
                    width,
                )
        # Outputs that nearly coincide give hardly any change, which must not be blown up.
        return squared_gradient / (squared_length(self.change, width) + 0.1 * squared_gradient)


cdef inline float dot(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    cdef vfloat total = v_zero()
    cdef Py_ssize_t i
    for i in range(width // LANES):
        total = total + v_load(a + i * LANES) * v_load(b + i * LANES)
    return v_sum(total)


cdef inline void add_scaled(
    float* target, const float* source, float factor, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(width // LANES):
        v_store(
            target + i * LANES,
            v_load(target + i * LANES) + v_fill(factor) * v_load(source + i * LANES),
        )
