# The base classes of the layers.


cdef class Layer(BufferOwner):
    """One layer of a network. Each batch goes through three phases.

    1. One thread calls `prepare`.
    2. Threads call `forward` and then `backward`, each on its own shard of the samples.
    3. Threads call `update`, each on its own parts of the parameters.

    A tensor has one reader, so `backward` overwrites its input's gradient, and does not add to it.
    """

    cdef Tensor input, output
    cdef Py_ssize_t n_update_tasks  # the parts into which `update` divides the parameters
    cdef Py_ssize_t scratch_floats  # the scratch space that each thread needs for this layer

    cdef int connect(self, Tensor input, Tensor output, bint same_rows=True) except -1:
        """Check and store the layer's tensors. A layer that works in place gives one tensor twice.

        With `same_rows`, both must have a row for each step, or both a row for each sample.
        """
        require(input is not None and output is not None, "the tensors")
        require(input.sizes is output.sizes, "the data set's sizes")
        require(not same_rows or input.per_sample == output.per_sample, "the rows")
        require(output.requires_grad() or not input.requires_grad(), "the gradients")
        self.input = input
        self.output = output
        return 0

    cdef void prepare(self, const Batch* batch) noexcept nogil:
        """Do the work that all shards of a batch share."""

    cdef void forward(self, const Shard* shard) noexcept nogil:
        """Compute the output's activations from the input's."""

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Compute the input's gradient from the output's. Not called if the input has none."""

    cdef void update(self, Py_ssize_t task, const Batch* batch, float* scratch) noexcept nogil:
        """Compute the gradient of one part of the parameters, and take Adam's step on that part."""


cdef class AffineLayer(Layer):
    """A layer with weights and a bias, whose gradients are matrix products over the whole batch.

    The weights' gradient is `inputs.T @ output_gradients`, and the bias's is the sum of the rows
    of `bias_gradients`.
    """

    cdef Parameter weights, bias
    cdef MatrixView inputs, output_gradients, bias_gradients, ones
    cdef Py_ssize_t terms_per_row  # rows of those matrices for each row of the input: its pixels

    cdef int set_parameters(
        self, Parameter weights, Parameter bias, MatrixView inputs, MatrixView output_gradients,
        Py_ssize_t terms_per_row=1,
    ) except -1:
        """Store the parameters, and the matrices that give their gradients. Follows `connect`."""
        self.weights = weights
        self.bias = bias
        self.terms_per_row = terms_per_row
        self.inputs = inputs
        self.output_gradients = output_gradients
        self.bias_gradients = output_gradients
        self.n_update_tasks = weights.n_tiles + bias.n_tiles
        if self.n_update_tasks:
            require(self.output.requires_grad(), "the gradients")
            self.ones = self.new_ones_column(self.input.max_rows * terms_per_row)
        if self.input.requires_grad():
            weights.keep_transposed()
        return 0

    cdef void update(self, Py_ssize_t task, const Batch* batch, float* scratch) noexcept nogil:
        """Update one tile. The bias's tiles are numbered first, and then the weights'."""
        cdef Py_ssize_t depth = self.input.count_rows(batch) * self.terms_per_row
        if task < self.bias.n_tiles:
            self.bias.update_tile(task, self.ones, self.bias_gradients, depth, batch, scratch)
        else:
            self.weights.update_tile(
                task - self.bias.n_tiles, self.inputs, self.output_gradients, depth, batch, scratch
            )
