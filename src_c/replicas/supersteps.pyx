"""Threads that train without races, in the supersteps of bulk-synchronous parallelism.

In a superstep's first phase, each replica trains on segments of its own, in private copies of the
rows that it uses (row_copies.pxd). In the second, the rows are dealt into parts, and each part
merges its rows' copies into the shared matrices, in the order of the replicas. A task is one
replica or one part. No result depends on which thread runs a task, or when.
"""

import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from common.atomics cimport ACQUIRE, RELEASE, atomic_add, wait_for
from common.rng cimport mix_bits, random_below
from common.rows cimport prefetch_row, squared_length
from common.scratch cimport allocate
from common.simd cimport (
    LANES, LINE_FLOATS, prefetch, v_fill, v_load, v_store, v_sum, v_zero, vfloat,
)
from replicas.row_copies cimport REPLICA_CAPSULE, Replica, RowCopies, copy_row, free_slots

cdef enum:
    MAX_REPLICAS = 64
    PARTS_PER_REPLICA = 4  # Smaller tasks let the threads end a phase together.
    MAX_PARTS = PARTS_PER_REPLICA * MAX_REPLICAS
    MAX_SPINS = 100_000  # before a waiting thread sleeps; some 25 microseconds
    MERGE_AHEAD = 8  # rows that are prefetched

ctypedef struct Copy:
    uint32_t row
    uint32_t slot

# The copies of one row form a chain. Links are numbered from 1, so that 0 ends a chain.
ctypedef struct Link:
    const float* values
    size_t next

# What merging one matrix needs, besides the replicas' copies.
ctypedef struct Merge:
    (Copy*)[MAX_REPLICAS] copies  # each replica's, ordered by part
    (uint32_t*)[MAX_REPLICAS] part_starts  # in those
    uint32_t* first_link  # of each row
    # A part has a stretch of each of these, with room for all its copies.
    Link* links
    uint32_t* rows


@cython.final
cdef class Supersteps:
    """Trains with `workers` that are replicas of the same two matrices.

    Call `start` for each round, then `run` on any number of threads, and then read `totals`.
    """

    cdef list workers
    cdef list memory
    cdef (Replica*)[MAX_REPLICAS] replicas
    cdef Merge[2] merges
    cdef int n_replicas, n_parts
    cdef float* sums  # a row of scratch for each part
    cdef const int64_t[:, ::1] segments
    cdef const float[::1] learning_rates
    cdef const int64_t[::1] task_starts
    cdef uint64_t seed
    cdef double[:, ::1] replica_totals
    cdef int64_t* n_taken  # tasks
    cdef int64_t* n_finished

    def __init__(self, workers):
        cdef int i, m
        cdef RowCopies* first
        cdef RowCopies* copies
        self.workers = list(workers)
        self.memory = []
        self.n_replicas = len(self.workers)
        if not 1 <= self.n_replicas <= MAX_REPLICAS:
            raise ValueError(f"there must be from 1 to {<int>MAX_REPLICAS} replicas")
        self.n_parts = PARTS_PER_REPLICA * self.n_replicas
        for i, worker in enumerate(self.workers):
            self.replicas[i] = <Replica*>PyCapsule_GetPointer(worker.replica, REPLICA_CAPSULE)
        for m in range(2):
            first = self.replicas[0].matrices[m]
            if self.n_replicas * first.n_rows >= 2**32 - 1:
                raise ValueError("there are too many rows for so many replicas")
            for i in range(self.n_replicas):
                copies = self.replicas[i].matrices[m]
                if copies.shared != first.shared or copies.n_rows != first.n_rows:
                    raise ValueError("the replicas are of different matrices")
            self.allocate_merge(&self.merges[m], first.n_rows)
        self.sums = <float*>allocate(self.memory, self.n_parts * first.stride * sizeof(float))
        self.n_taken = <int64_t*>allocate(self.memory, sizeof(int64_t))
        self.n_finished = <int64_t*>allocate(self.memory, sizeof(int64_t))
        self.task_starts = np.zeros(1, np.int64)
        self.replica_totals = np.zeros((self.n_replicas, 2))

    cdef int allocate_merge(self, Merge* merge, Py_ssize_t n_rows) except -1:
        """Make room for a copy of every row by every replica. Only what gets used costs memory."""
        cdef Py_ssize_t i, max_copies = self.n_replicas * n_rows
        for i in range(self.n_replicas):
            merge.copies[i] = <Copy*>allocate(self.memory, n_rows * sizeof(Copy))
            merge.part_starts[i] = <uint32_t*>allocate(self.memory, 4 * (self.n_parts + 2))
        merge.first_link = <uint32_t*>allocate(self.memory, n_rows * sizeof(uint32_t))
        merge.links = <Link*>allocate(self.memory, (max_copies + 1) * sizeof(Link))
        merge.rows = <uint32_t*>allocate(self.memory, max_copies * sizeof(uint32_t))
        return 0

    def start(self, tokens, segments, learning_rates, task_starts, uint64_t seed):
        """Set the work of a round, in which task `i` has the segments from `task_starts[i]` on.

        The tasks go to the replicas in turn, and must fill whole supersteps.
        """
        if segments.shape != (len(learning_rates), 2):
            raise ValueError("each segment needs a start, a stop and a learning rate")
        if (
            (len(task_starts) - 1) % self.n_replicas
            or (np.diff(task_starts, prepend=0, append=len(segments)) < 0).any()
        ):
            raise ValueError("the tasks lie outside the segments, or leave a replica out")
        for worker in self.workers:
            worker.open(tokens, segments)
        self.segments, self.learning_rates = segments, learning_rates
        self.task_starts = task_starts
        self.seed = seed
        self.replica_totals[:, :] = 0
        self.n_taken[0] = self.n_finished[0] = 0

    @property
    def totals(self):
        """The round's sum of losses, and the number of predictions in that sum."""
        return np.sum(self.replica_totals, axis=0)

    def run(self, int64_t n_supersteps):
        """Run as many tasks as a replica has in `n_supersteps`. Return whether any may be left.

        A thread waits only for tasks that others have begun, so no thread depends on another's
        start. A phase can be shorter than it takes to wake a thread, so threads stay in this call.
        """
        cdef int64_t task, step, place, n_per_step = self.n_replicas + self.n_parts
        cdef int64_t n_tasks = (self.task_starts.shape[0] - 1) // self.n_replicas * n_per_step
        cdef bint may_be_left = True
        with nogil:
            for _ in range(n_supersteps * (1 + PARTS_PER_REPLICA)):
                task = atomic_add(self.n_taken, 1, ACQUIRE)
                if task >= n_tasks:
                    may_be_left = False
                    break
                step, place = task // n_per_step, task % n_per_step
                if place < self.n_replicas:
                    wait_for(self.n_finished, task - place, MAX_SPINS)
                    self.train_replica(place, step * self.n_replicas + place)
                else:
                    wait_for(self.n_finished, task - place + self.n_replicas, MAX_SPINS)
                    self.merge_part(0, place - self.n_replicas)
                    self.merge_part(1, place - self.n_replicas)
                atomic_add(self.n_finished, 1, RELEASE)
        return may_be_left

    cdef void train_replica(self, int number, Py_ssize_t task) noexcept nogil:
        """Let a replica train on its segments, and then list its copies for the parts."""
        cdef Replica* replica = self.replicas[number]
        cdef Py_ssize_t m, first = self.task_starts[task]
        replica.train(
            replica.worker, &self.segments[first, 0], &self.learning_rates[first],
            self.task_starts[task + 1] - first, mix_bits(self.seed + task),
            &self.replica_totals[number, 0],
        )
        for m in range(2):
            sort_by_part(
                replica.matrices[m], self.n_parts, self.merges[m].copies[number],
                self.merges[m].part_starts[number],
            )
            free_slots(replica.matrices[m])

    cdef void merge_part(self, int matrix, int part) noexcept nogil:
        """Merge all copies of the rows of one part."""
        cdef Merge* merge = &self.merges[matrix]
        cdef uint32_t* first_link = merge.first_link
        cdef Link* links = merge.links
        cdef const RowCopies* copies = self.replicas[0].matrices[matrix]
        cdef float* shared = copies.shared
        cdef const float* values
        cdef Copy copy
        cdef Py_ssize_t i, number, n_rows = 0, stride = copies.stride
        cdef size_t link = 0
        for number in range(self.n_replicas):
            link += merge.part_starts[number][part]
        cdef uint32_t* rows = merge.rows + link

        for number in range(self.n_replicas):
            values = self.replicas[number].matrices[matrix].values
            for i in range(merge.part_starts[number][part], merge.part_starts[number][part + 1]):
                copy = merge.copies[number][i]
                link += 1
                links[link] = Link(values + copy.slot * stride, first_link[copy.row])
                rows[n_rows] = copy.row
                n_rows += first_link[copy.row] == 0
                first_link[copy.row] = link

        for i in range(n_rows):
            if i + MERGE_AHEAD < n_rows:
                prefetch_row(shared + rows[i + MERGE_AHEAD] * stride, stride)
                prefetch_chain(links, first_link[rows[i + MERGE_AHEAD]], stride)
            merge_chain(
                shared + rows[i] * stride, links, first_link[rows[i]], self.sums + part * stride,
                stride,
            )
            first_link[rows[i]] = 0


cdef inline uint32_t part_of(uint32_t row, uint32_t n_parts) noexcept nogil:
    """Deal out rows in runs of 16, whose entries of `first_link` fill a cache line.

    Multiples of the golden ratio are spread evenly, so each part gets its share of common rows.
    """
    return random_below((row >> 4) * 0x9E3779B97F4A7C15ULL, n_parts)


cdef inline void sort_by_part(
    const RowCopies* copies, uint32_t n_parts, Copy* listed, uint32_t* part_starts
) noexcept nogil:
    """List a replica's copies by a counting sort. `part_starts` has room for `n_parts + 2`."""
    cdef const uint32_t* row_of_slot = copies.row_of_slot
    cdef uint32_t slot, part, n_slots = copies.n_slots
    memset(part_starts, 0, (n_parts + 2) * sizeof(uint32_t))
    for slot in range(1, n_slots + 1):
        part_starts[part_of(row_of_slot[slot], n_parts) + 2] += 1
    for part in range(n_parts):
        part_starts[part + 2] += part_starts[part + 1]
    for slot in range(1, n_slots + 1):  # Each part's next place moves from its start to its end.
        part = part_of(row_of_slot[slot], n_parts)
        listed[part_starts[part + 1]] = Copy(row_of_slot[slot], slot)
        part_starts[part + 1] += 1


cdef inline void prefetch_chain(const Link* links, size_t link, Py_ssize_t stride) noexcept nogil:
    """Start to load every copy in a chain."""
    cdef Py_ssize_t line
    while link:
        for line in range(stride // LINE_FLOATS):
            prefetch(links[link].values + line * LINE_FLOATS)
        link = links[link].next


cdef inline void merge_chain(
    float* row, const Link* links, size_t link, float* total, Py_ssize_t stride
) noexcept nogil:
    """Add to a row the damped sum of the changes in its copies. `total` is zero, and ends so."""
    cdef vfloat change, damping, squares = v_zero()
    cdef const float* values
    cdef Py_ssize_t i
    cdef int n_copies = 0
    if not links[link].next:
        copy_row(row, links[link].values, stride)
        return
    while link:
        values = links[link].values
        for i in range(stride // LANES):
            change = v_load(values + i * LANES) - v_load(row + i * LANES)
            squares = squares + change * change
            v_store(total + i * LANES, v_load(total + i * LANES) + change)
        link = links[link].next
        n_copies += 1
    damping = v_fill(choose_damping(n_copies, v_sum(squares), squared_length(total, stride)))
    for i in range(stride // LANES):
        v_store(row + i * LANES, v_load(row + i * LANES) + damping * v_load(total + i * LANES))
        v_store(total + i * LANES, v_zero())


cdef inline float choose_damping(int n, float sum_of_squares, float square_of_sum) noexcept nogil:
    """Return the factor `1 / (1 + (n - 1) c²)` for the sum of `n` changes of mean cosine `c`.

    Unrelated changes add up. Equal changes are one correction that every replica made, and are
    averaged. The square spares a slight agreement, which is what the replicas have learned.
    """
    if not square_of_sum > sum_of_squares > 0:
        return 1
    cdef float excess = square_of_sum / sum_of_squares - 1  # This is `(n - 1) c`.
    return 1 / (1 + excess * excess / (n - 1))
