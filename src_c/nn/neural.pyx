"""The layers of the window model and the autoencoders, and the loop that trains them.

Threads share a batch by samples on the way forward and back, and then share the weights. So there
are no private gradients to add up, and the result is the same for any number of threads.
"""

cimport cython
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t, uint64_t

include "product.pxi"
include "tensors.pxi"
include "data.pxi"
include "dense.pxi"
include "images.pxi"
include "recurrent.pxi"
include "softmax.pxi"


cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    int IN_ORDER "__ATOMIC_SEQ_CST"
    int64_t fetch_add "__atomic_fetch_add"(int64_t* counter, int64_t amount, int order)
    int64_t fetch "__atomic_load_n"(int64_t* counter, int order)
    bint replace "__sync_bool_compare_and_swap"(int64_t* counter, int64_t old, int64_t new)

cdef enum:
    SPINS = 4000  # a few microseconds, before a waiting thread offers its core to others


@cython.final
cdef class Network(Owner):
    """Runs layers over batches: call `start`, then `work` from each of up to `n_threads` threads.

    A batch's tasks come in phases: its plan, its shards, then its updates. A thread takes the same
    tasks in every batch, whose memory is in its cache, and then any that are left. So it waits
    only for tasks that have begun, and never for an absent thread.
    """

    cdef Layout layout
    cdef Batch batch
    cdef void** layers
    cdef Py_ssize_t n_threads, n_layers, n_updates, n_batches, scratch_floats
    cdef const int64_t* updates  # pairs of a layer and a piece
    cdef float* scratch
    cdef int64_t* turns  # for each task, the next batch in which it is free
    cdef int64_t* n_done
    cdef const int64_t[::1] samples, edges
    cdef const double[::1] rates
    cdef const uint64_t[::1] seeds
    cdef double[::1] losses
    cdef double weight_decay
    cdef int64_t n_adam_steps

    def __init__(
        self, Layout layout not None, list layers, Py_ssize_t n_threads, double weight_decay
    ):
        cdef Layer layer
        require(0 < n_threads <= layout.max_threads, "the threads")
        self.n_threads = n_threads
        self.layout, self.n_layers, self.weight_decay = layout, len(layers), weight_decay
        self.memory += layers
        self.layers = <void**>self.zeros(len(layers) * sizeof(void*))
        self.scratch_floats, updates = TILE_ROWS * TILE_COLUMNS, []
        for i, layer in enumerate(layers):
            require(layer is not None and layer.input is not None, "the list")
            require(layer.input.layout is layout, "the layout")
            self.layers[i] = <void*>layer
            self.scratch_floats = max(self.scratch_floats, pad_to_cache_lines(layer.scratch_floats))
            updates += [(i, piece) for piece in range(layer.n_updates)]
        self.updates, self.n_updates = self.table(updates), len(updates)
        self.scratch = self.floats(n_threads * self.scratch_floats)
        self.n_done = <int64_t*>self.zeros(sizeof(int64_t))
        self.turns = self.multiples(1 + n_threads + self.n_updates, 0)
        self.batch.starts = self.multiples(layout.max_samples + 1, 0)
        self.batch.sources = self.multiples(layout.max_steps, 0)
        self.batch.losses = self.floats(layout.max_steps)

    def start(
        self, const int64_t[::1] samples not None, const int64_t[::1] edges not None,
        double[::1] losses not None, const double[::1] rates, const uint64_t[::1] seeds,
    ):
        """Batch `i` is `samples[edges[i]:edges[i + 1]]`; their losses go to the same places.

        With `rates` it is learned from, and with `seeds` it gets its noise and dropout.
        """
        cdef Py_ssize_t i, j, n_steps, n_batches = edges.shape[0] - 1
        cdef Layout layout = self.layout
        self.n_batches = 0
        require(losses.shape[0] == samples.shape[0] and n_batches >= 0, "the losses")
        require(rates is None or (rates.shape[0] == n_batches and self.n_updates), "the rates")
        require(seeds is None or seeds.shape[0] == n_batches, "the seeds")
        for i in range(n_batches):
            require(0 <= edges[i] < edges[i + 1] <= samples.shape[0], "the edges")
            n_steps = 0
            for j in range(edges[i], edges[i + 1]):
                require(0 <= samples[j] < layout.n_samples, "the samples")
                n_steps += layout.start(samples[j] + 1) - layout.start(samples[j])
            require(edges[i + 1] - edges[i] <= layout.max_samples, "a batch's samples")
            require(n_steps <= layout.max_steps, "a batch's steps")
        self.samples, self.edges, self.losses = samples, edges, losses
        self.rates, self.seeds, self.n_batches = rates, seeds, n_batches
        self.batch.learning, self.batch.corrupting = rates is not None, seeds is not None
        self.n_done[0] = 0
        for i in range(1 + self.n_threads + self.n_updates):
            self.turns[i] = 0

    def work(self, Py_ssize_t thread):
        """Take tasks until none is left."""
        require(0 <= thread < self.n_threads, "the thread")
        cdef Shard shard = Shard(&self.batch, 0, 0, 0, self.scratch + thread * self.scratch_floats)
        cdef Py_ssize_t number, phase, first, last, i, spins
        cdef Py_ssize_t[4] phases = [0, 1, 1 + self.n_threads, 1 + self.n_threads + self.n_updates]
        cdef Py_ssize_t n_phases = 2 + self.batch.learning
        with nogil:
            for number in range(self.n_batches):
                for phase in range(n_phases):
                    first, last, spins = phases[phase], phases[phase + 1], 0
                    while fetch(self.n_done, IN_ORDER) < number * phases[n_phases] + first:
                        if (spins := spins + 1) > SPINS:
                            sched_yield()
                    for i from first + thread <= i < last by self.n_threads:
                        self.attempt(i, number, &shard)
                    for i in range(last - 1, first - 1, -1):
                        self.attempt(i, number, &shard)

    cdef void attempt(self, Py_ssize_t task, Py_ssize_t number, Shard* shard) noexcept nogil:
        """Do a task of batch `number`, unless another thread has taken it."""
        cdef int64_t* turn = self.turns + task
        cdef const int64_t* update
        if fetch(turn, IN_ORDER) != number or not replace(turn, number, number + 1):
            return
        if task == 0:
            self.plan(number)
        elif task <= self.n_threads:
            shard.number, shard.first, shard.last = task - 1, self.cut(task - 1), self.cut(task)
            self.run(shard, &self.losses[self.edges[number]])
        else:
            update = self.updates + 2 * (task - 1 - self.n_threads)
            (<Layer>self.layers[update[0]]).update(update[1], shard)
        fetch_add(self.n_done, 1, IN_ORDER)

    cdef void plan(self, Py_ssize_t number) noexcept nogil:
        cdef Batch* batch = &self.batch
        cdef Py_ssize_t i, row
        cdef double correction
        batch.samples = &self.samples[self.edges[number]]
        batch.n_samples, batch.n_steps = self.edges[number + 1] - self.edges[number], 0
        for i in range(batch.n_samples):
            for row in range(
                self.layout.start(batch.samples[i]), self.layout.start(batch.samples[i] + 1)
            ):
                batch.sources[batch.n_steps] = row
                batch.n_steps += 1
            batch.starts[i + 1] = batch.n_steps
        batch.seed = self.seeds[number] if batch.corrupting else 0
        if batch.learning:
            self.n_adam_steps += 1
            correction = sqrt(1 - pow(BETA_2, self.n_adam_steps))
            batch.step_size = self.rates[number] * correction / (1 - pow(BETA_1, self.n_adam_steps))
            batch.epsilon = EPSILON * correction
            batch.shrink = 1 - self.rates[number] * self.weight_decay
        for i in range(self.n_layers):
            (<Layer>self.layers[i]).plan(batch)

    cdef Py_ssize_t cut(self, Py_ssize_t shard) noexcept nogil:
        """Return a shard's first sample, so that each has about as many steps."""
        cdef Py_ssize_t i = 0
        while self.batch.starts[i] * self.n_threads < self.batch.n_steps * shard:
            i += 1
        return i

    cdef void run(self, const Shard* shard, double* losses) noexcept nogil:
        cdef Py_ssize_t i, row
        for i in range(self.n_layers):
            (<Layer>self.layers[i]).forward(shard)
        for i in range(shard.first, shard.last):
            losses[i] = 0
            for row in range(self.batch.starts[i], self.batch.starts[i + 1]):
                losses[i] += self.batch.losses[row]
        for i in range(self.n_layers - 1 if self.batch.learning else -1, -1, -1):
            if (<Layer>self.layers[i]).input.gradients.data:
                (<Layer>self.layers[i]).backward(shard)
