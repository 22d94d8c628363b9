# Layers that look up rows of a table of weights: the product with sparse rows, and embeddings.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from common.rng cimport mix_bits, random_below

cdef enum:
    LOOKUP_UPDATE_TASKS = 8  # task t updates the table's rows whose index is t modulo this


cdef class LookupLayer(Layer):
    """Builds each step's output from the rows of `weights` that the step's `entries` name.

    Entry i adds its row, times its value, to the output at the offset `i * entry_stride`. So a
    stride of 0 sums the rows, and a stride of one row concatenates them. `dropout` is the
    probability of skipping an entry. Adam is lazy here: it updates only the rows that a batch uses.
    """

    cdef Parameter weights
    cdef Py_ssize_t entry_stride
    cdef float dropout
    cdef const uint8_t[::1] frozen  # marks the rows that are never updated; may be None
    cdef float* gradient_sums  # in the shape of the table; all zero between updates
    cdef uint8_t* has_gradient  # marks the rows of `gradient_sums` that await their update

    cdef int set_table(self, Tensor output, Parameter weights, float dropout, frozen) except -1:
        """Connect the layer, and if the table is trainable, allocate its gradient."""
        self.connect(output, output)
        require(not output.per_sample and 0 <= dropout < 1, "the output and the dropout")
        require(frozen is None or len(frozen) == weights.n_rows, "the frozen rows")
        self.weights = weights
        self.dropout = dropout
        self.frozen = frozen
        if weights.n_tiles:
            require(output.requires_grad(), "the gradients")
            self.n_update_tasks = LOOKUP_UPDATE_TASKS
            self.gradient_sums = self.new_floats(weights.n_rows * weights.width)
            self.has_gradient = <uint8_t*>self.new_bytes(weights.n_rows)
        return 0

    cdef SparseEntries entries(self, const Batch* batch, Py_ssize_t step) noexcept nogil:
        """Return the table's rows that one step of a batch uses. Subclasses define this."""
        return SparseEntries(NULL, NULL, 0)

    cdef inline float entry_factor(
        self, const Batch* batch, Py_ssize_t step, SparseEntries entries, Py_ssize_t i
    ) noexcept nogil:
        """Return the value of a step's entry `i` after inverted dropout.

        The draw is a hash of the seed, the step and `i`, so `update` sees the same as `forward`.
        """
        cdef float value = entries.values[i] if entries.values else 1
        if not (batch.is_noisy and self.dropout):
            return value
        cdef uint32_t draw = random_below(mix_bits(batch.seed + (step << 32) + i), 1 << 24)
        if draw < self.dropout * (1 << 24):
            return 0
        return value / (1 - self.dropout)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange steps = self.output.shard_rows(shard)
        cdef Py_ssize_t step, i
        cdef SparseEntries entries
        for step in range(steps.start, steps.stop):
            entries = self.entries(shard.batch, step)
            memset(self.output.value_row(step), 0, self.output.width * sizeof(float))
            for i in range(entries.n):
                add_scaled(
                    self.output.value_row(step) + i * self.entry_stride,
                    self.weights.row(entries.columns[i]),
                    self.entry_factor(shard.batch, step, entries, i),
                    self.weights.width,
                )

    cdef void update(self, Py_ssize_t task, const Batch* batch, float* scratch) noexcept nogil:
        """Sum the gradients of this task's rows over the batch, then update each row once."""
        cdef Py_ssize_t step, i, row, width = self.weights.width
        cdef SparseEntries entries
        for step in range(batch.n_steps):
            entries = self.entries(batch, step)
            for i in range(entries.n):
                row = entries.columns[i]
                if row % LOOKUP_UPDATE_TASKS != task:
                    continue
                if self.frozen is None or not self.frozen[row]:
                    self.has_gradient[row] = True
                    add_scaled(
                        self.gradient_sums + row * width,
                        self.output.gradient_row(step) + i * self.entry_stride,
                        self.entry_factor(batch, step, entries, i),
                        width,
                    )
        for step in range(batch.n_steps):
            entries = self.entries(batch, step)
            for i in range(entries.n):
                row = entries.columns[i]
                if row % LOOKUP_UPDATE_TASKS == task and self.has_gradient[row]:
                    self.has_gradient[row] = False
                    self.weights.adam_step(row, 0, width, self.gradient_sums + row * width, batch)
                    memset(self.gradient_sums + row * width, 0, width * sizeof(float))


@cython.final
cdef class SparseLinear(LookupLayer):
    """A linear layer on sparse rows, without a bias: `output = data @ weights`."""

    cdef CsrInput data

    def __init__(
        self, CsrInput data not None, Tensor output, Parameter weights not None, float dropout
    ):
        self.set_table(output, weights, dropout, frozen=None)
        weights.require_shape(data.n_columns, output.width)
        require(data.n_rows == output.n_data_rows, "the data")
        self.data = data

    cdef SparseEntries entries(self, const Batch* batch, Py_ssize_t step) noexcept nogil:
        return self.data.row(batch.data_rows[step])


cdef int require_tokens(tokens, Tensor tensor, Py_ssize_t n_words) except -1:
    """Check that `tokens` has a word id below `n_words` for each step of the tensor's data set."""
    require(len(tokens) == tensor.n_data_rows and not tensor.per_sample, "the number of tokens")
    return require(0 <= tokens.min() <= tokens.max() < n_words, "the tokens")


@cython.final
cdef class WindowEmbedding(LookupLayer):
    """Concatenates the embeddings of the `left` tokens before a step and the `right` after it.

    If both are 0, the output is the embedding of the step's own token. `end_token` closes each
    line of `tokens`, and pads any window that reaches outside its line.
    """

    cdef const int32_t[::1] tokens
    cdef int32_t* windows  # `window_size` tokens for each step of the batch
    cdef int32_t end_token
    cdef Py_ssize_t left, right, window_size

    def __init__(
        self, tokens, Tensor output, Parameter weights not None, Py_ssize_t left, Py_ssize_t right,
        int32_t end_token, float dropout, frozen,
    ):
        self.set_table(output, weights, dropout, frozen)
        require_tokens(tokens, output, weights.n_rows)
        self.tokens = tokens
        self.left = left
        self.right = right
        self.end_token = end_token
        self.window_size = max(1, left + right)
        self.entry_stride = weights.width
        require(min(left, right) >= 0, "the window")
        require(self.window_size * weights.width == output.width, "the window")
        require(0 <= end_token < weights.n_rows, "the end token")
        self.windows = <int32_t*>self.new_bytes(
            output.max_rows * self.window_size * sizeof(int32_t)
        )

    cdef SparseEntries entries(self, const Batch* batch, Py_ssize_t step) noexcept nogil:
        return SparseEntries(self.windows + step * self.window_size, NULL, self.window_size)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        """Collect the tokens of each step's window, and then look up their embeddings."""
        cdef RowRange steps = self.output.shard_rows(shard)
        cdef Py_ssize_t step, i, position
        cdef int32_t* window
        cdef int32_t end_token = self.end_token
        cdef bint in_line
        for step in range(steps.start, steps.stop):
            window = self.windows + step * self.window_size
            position = steps.data_rows[step]
            window[0] = self.tokens[position]  # This stays only if left and right are both 0.
            in_line = True
            for i in range(1, self.left + 1):
                in_line = in_line and position >= i and self.tokens[position - i] != end_token
                window[self.left - i] = self.tokens[position - i] if in_line else end_token
            in_line = self.tokens[position] != end_token
            for i in range(1, self.right + 1):
                in_line = in_line and position + i < self.tokens.shape[0]
                in_line = in_line and self.tokens[position + i] != end_token
                window[self.left + i - 1] = self.tokens[position + i] if in_line else end_token
        LookupLayer.forward(self, shard)
