"""The layers of the window model and the autoencoders, and the loop that runs and trains them.

Threads divide a batch by samples for the forward and backward passes, and then divide the
parameters for Adam's step. So there are no per-thread gradients to add up, and the result is the
same for any number of threads.
"""

cimport cython
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t, uint64_t

include "matmul.pxi"
include "tensors.pxi"
include "parameters.pxi"
include "layer.pxi"
include "data.pxi"
include "embedding.pxi"
include "dense.pxi"
include "convolution.pxi"
include "pooling.pxi"
include "recurrent.pxi"
include "softmax.pxi"


cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    int SEQ_CST "__ATOMIC_SEQ_CST"
    int64_t atomic_add "__atomic_fetch_add"(int64_t* counter, int64_t amount, int order)
    int64_t atomic_load "__atomic_load_n"(int64_t* counter, int order)
    bint compare_and_swap "__sync_bool_compare_and_swap"(int64_t* counter, int64_t old, int64_t new)

cdef enum:
    SPINS_BEFORE_YIELD = 4000  # a few microseconds, after which a waiting thread offers its core


@cython.final
cdef class BatchRunner(BufferOwner):
    """Runs layers over batches: call `set_batches`, then `work` from up to `n_threads` threads.

    Each batch is a list of tasks in three phases, with a barrier before each phase:
    1. task 0 prepares the batch;
    2. `n_threads` tasks each run the forward and backward passes on a shard of its samples;
    3. in training, the remaining tasks each update a part of one layer's parameters.
    """

    cdef DatasetSizes sizes
    cdef Batch batch
    cdef void** layers
    cdef Py_ssize_t n_threads, n_layers, n_tasks, n_batches, scratch_floats
    cdef const int64_t* update_tasks  # pairs of a layer's index and one of that layer's tasks
    cdef float* scratch  # `scratch_floats` for each thread
    cdef int64_t* next_batch  # for each task, the first batch in which no thread has claimed it
    cdef int64_t* n_tasks_done  # one shared counter, over all batches
    cdef const int64_t[::1] samples, edges
    cdef const double[::1] learning_rates
    cdef const uint64_t[::1] seeds
    cdef double[::1] losses
    cdef double weight_decay
    cdef int64_t n_adam_steps

    def __init__(
        self, DatasetSizes sizes not None, list layers, Py_ssize_t n_threads, double weight_decay
    ):
        cdef Layer layer
        require(0 < n_threads <= sizes.max_threads, "the threads")
        self.sizes = sizes
        self.n_threads = n_threads
        self.n_layers = len(layers)
        self.weight_decay = weight_decay
        self.buffers += layers
        self.layers = <void**>self.new_bytes(len(layers) * sizeof(void*))
        self.scratch_floats = TILE_ROWS * TILE_COLUMNS
        update_tasks = []
        for i, layer in enumerate(layers):
            require(layer is not None and layer.input is not None, "the list")
            require(layer.input.sizes is sizes, "the data set's sizes")
            self.layers[i] = <void*>layer
            self.scratch_floats = max(self.scratch_floats, pad_to_cache_lines(layer.scratch_floats))
            update_tasks += [(i, task) for task in range(layer.n_update_tasks)]
        self.update_tasks = self.keep_integers(update_tasks)
        self.n_tasks = 1 + n_threads + len(update_tasks)
        self.scratch = self.new_floats(n_threads * self.scratch_floats)
        self.n_tasks_done = self.new_integers(1)
        self.next_batch = self.new_integers(self.n_tasks)
        self.batch.starts = self.new_integers(sizes.max_samples + 1)
        self.batch.data_rows = self.new_integers(sizes.max_steps)
        self.batch.losses = self.new_floats(sizes.max_steps)

    def set_batches(
        self, const int64_t[::1] samples not None, const int64_t[::1] edges not None,
        double[::1] losses not None, const double[::1] learning_rates, const uint64_t[::1] seeds,
    ):
        """Set the batches that `work` runs. Batch `i` is `samples[edges[i]:edges[i + 1]]`.

        `losses[j]` will get the loss of `samples[j]`. `learning_rates` turns training on, and
        `seeds` turns noise and dropout on. Each is None, or has a value for each batch.
        """
        cdef Py_ssize_t i, j, n_steps, n_batches = edges.shape[0] - 1
        cdef DatasetSizes sizes = self.sizes
        cdef bint has_parameters = self.n_tasks > 1 + self.n_threads
        self.n_batches = 0  # If a check fails, `work` has nothing to do.
        require(losses.shape[0] == samples.shape[0] and n_batches >= 0, "the losses")
        if learning_rates is not None:
            require(learning_rates.shape[0] == n_batches and has_parameters, "the learning rates")
        require(seeds is None or seeds.shape[0] == n_batches, "the seeds")
        for i in range(n_batches):
            require(0 <= edges[i] < edges[i + 1] <= samples.shape[0], "the edges")
            n_steps = 0
            for j in range(edges[i], edges[i + 1]):
                require(0 <= samples[j] < sizes.n_samples, "the samples")
                n_steps += sizes.first_row(samples[j] + 1) - sizes.first_row(samples[j])
            require(edges[i + 1] - edges[i] <= sizes.max_samples, "a batch's samples")
            require(n_steps <= sizes.max_steps, "a batch's steps")
        self.samples = samples
        self.edges = edges
        self.losses = losses
        self.learning_rates = learning_rates
        self.seeds = seeds
        self.n_batches = n_batches
        self.batch.is_training = learning_rates is not None
        self.batch.is_noisy = seeds is not None
        self.n_tasks_done[0] = 0
        for i in range(self.n_tasks):
            self.next_batch[i] = 0

    def work(self, Py_ssize_t thread):
        """Run tasks, as thread number `thread`, until every task of every batch has been claimed.

        In each phase a thread first tries the same tasks as in every batch, whose memory is in its
        cache, and then steals any that are left. So it waits only for tasks that have begun, and
        never for a thread that is absent.
        """
        require(0 <= thread < self.n_threads, "the thread")
        cdef float* scratch = self.scratch + thread * self.scratch_floats
        cdef Py_ssize_t batch_index, phase, first, last, task
        cdef Py_ssize_t[4] phase_starts = [0, 1, 1 + self.n_threads, self.n_tasks]
        cdef Py_ssize_t n_phases = 3 if self.batch.is_training else 2
        with nogil:
            for batch_index in range(self.n_batches):
                for phase in range(n_phases):
                    first = phase_starts[phase]
                    last = phase_starts[phase + 1]
                    self.wait_for_tasks(batch_index * phase_starts[n_phases] + first)
                    for task from first + thread <= task < last by self.n_threads:
                        self.try_task(task, batch_index, scratch)
                    for task in range(last - 1, first - 1, -1):
                        self.try_task(task, batch_index, scratch)

    cdef inline void wait_for_tasks(self, Py_ssize_t n_tasks) noexcept nogil:
        """Spin until `n_tasks` tasks are done, counted from the start of the first batch."""
        cdef Py_ssize_t spins = 0
        while atomic_load(self.n_tasks_done, SEQ_CST) < n_tasks:
            spins += 1
            if spins > SPINS_BEFORE_YIELD:
                sched_yield()

    cdef void try_task(
        self, Py_ssize_t task, Py_ssize_t batch_index, float* scratch
    ) noexcept nogil:
        """Claim one task of a batch and run it, unless another thread has claimed it."""
        cdef int64_t* next_batch = self.next_batch + task
        cdef const int64_t* update_task
        cdef Shard shard
        if atomic_load(next_batch, SEQ_CST) != batch_index:
            return
        if not compare_and_swap(next_batch, batch_index, batch_index + 1):
            return
        if task == 0:
            self.prepare_batch(batch_index)
        elif task <= self.n_threads:
            shard = Shard(
                batch=&self.batch,
                index=task - 1,
                first=self.shard_start(task - 1),
                last=self.shard_start(task),
                scratch=scratch,
            )
            self.run_shard(&shard, &self.losses[self.edges[batch_index]])
        else:
            update_task = self.update_tasks + 2 * (task - 1 - self.n_threads)
            (<Layer>self.layers[update_task[0]]).update(update_task[1], &self.batch, scratch)
        atomic_add(self.n_tasks_done, 1, SEQ_CST)

    cdef void prepare_batch(self, Py_ssize_t batch_index) noexcept nogil:
        """Fill `self.batch` with a batch's steps, seed and step size, and prepare each layer."""
        cdef Batch* batch = &self.batch
        cdef Py_ssize_t i, sample, row
        cdef double learning_rate, correction
        batch.samples = &self.samples[self.edges[batch_index]]
        batch.n_samples = self.edges[batch_index + 1] - self.edges[batch_index]
        batch.n_steps = 0
        for i in range(batch.n_samples):
            sample = batch.samples[i]
            for row in range(self.sizes.first_row(sample), self.sizes.first_row(sample + 1)):
                batch.data_rows[batch.n_steps] = row
                batch.n_steps += 1
            batch.starts[i + 1] = batch.n_steps
        batch.seed = self.seeds[batch_index] if batch.is_noisy else 0
        if batch.is_training:
            # Adam's bias corrections of both moments are folded into the step size and epsilon.
            self.n_adam_steps += 1
            learning_rate = self.learning_rates[batch_index]
            correction = sqrt(1 - pow(BETA_2, self.n_adam_steps))
            batch.step_size = learning_rate * correction / (1 - pow(BETA_1, self.n_adam_steps))
            batch.epsilon = EPSILON * correction
            batch.decay_factor = 1 - learning_rate * self.weight_decay
        for i in range(self.n_layers):
            (<Layer>self.layers[i]).prepare(batch)

    cdef Py_ssize_t shard_start(self, Py_ssize_t shard) noexcept nogil:
        """Return a shard's first sample, chosen so that all shards have about as many steps."""
        cdef Py_ssize_t i = 0
        while self.batch.starts[i] * self.n_threads < self.batch.n_steps * shard:
            i += 1
        return i

    cdef void run_shard(self, const Shard* shard, double* losses) noexcept nogil:
        """Run a shard's forward pass and, in training, its backward pass.

        `losses[i]` gets the sum of the losses of the steps of the batch's sample `i`.
        """
        cdef Py_ssize_t i, step
        for i in range(self.n_layers):
            (<Layer>self.layers[i]).forward(shard)
        for i in range(shard.first, shard.last):
            losses[i] = 0
            for step in range(self.batch.starts[i], self.batch.starts[i + 1]):
                losses[i] += self.batch.losses[step]
        if self.batch.is_training:
            for i in range(self.n_layers - 1, -1, -1):
                if (<Layer>self.layers[i]).input.requires_grad():
                    (<Layer>self.layers[i]).backward(shard)
