"""Skip-gram and CBOW with negative sampling or a Huffman tree."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from word2vec.hot_rows cimport HotRows, merge_rows, new_hot_rows, note_partner, row_of
from word2vec.input_rows cimport Inputs, input_row, new_inputs, stored_row
from word2vec.negative_sampler cimport (
    REPEAT_BIT, STREAM_LENGTH, USES, Noise, next_noise, restart_noise,
)
from common.rows cimport check_padded, mean_of_rows, add_change_to_rows, prefetch_row
from common.scratch cimport allocate
from word2vec.sgns_tile cimport (
    PREFETCH_AHEAD, TILE_INPUTS, TILE_OUTPUTS, Loss, Tile, no_loss, total_loss, train_tile,
)
from word2vec.windows cimport (
    LINE_CONTEXTS, LINE_REACH, LOOK_AHEAD, Segment, Window, context_place, count_contexts,
    most_contexts, next_window,
)

include "worker.pxi"

WHOLE_LINE_CONTEXTS, WHOLE_LINE_REACH = LINE_CONTEXTS, LINE_REACH

cpdef enum:
    PLAN_STEPS = 256  # words whose output rows are chosen together, ahead of their use

cdef enum:
    PLAN_ROWS = 4096
    MAY_REPEAT = 2  # added to the label of a row that may equal one of the few before it
    CBOW_BATCH = 4  # a step is one long chain of waits, so a few that are independent overlap
    NOISE_LAG = 5  # in windows' worth of fresh draws: one draw returns about 40 windows later

cdef float USUAL_RATE = 0.05  # the highest default, at which a whole tile is stable
cdef float TILE_RATE = 0.4  # past that, the rates of a tile's inputs may add up to this


@cython.final
cdef class Worker(TextWorker):
    """Moves `inputs` and `outputs` in place; call `flush` at the end.

    Give either `noise`, an alias table, or `paths`, a Huffman tree. `hot_inputs` and
    `hot_outputs` plan this thread's private rows; the other rows are shared directly.

    With `n_ranks`, it predicts only the words `rank::n_ranks`, and `outputs` and `noise` are for
    those alone. `slots` holds each word's row of `inputs`, and `frozen` marks words that stay.
    """

    cdef HotRows outputs
    cdef uint32_t rank, n_ranks
    cdef int negatives
    cdef Noise noise
    cdef const int64_t[::1] path_offsets
    cdef const uint32_t[::1] path_steps
    cdef uint64_t n_plans  # since the last flush
    cdef float latest_rate
    cdef int most_inputs  # that may step from the same scores at that rate
    cdef Window[PLAN_STEPS] windows
    cdef Window* windows_end
    cdef int* group_sizes  # output rows for each group of a window's contexts
    cdef float** planned_rows
    cdef uint8_t* planned_labels
    cdef float** contexts
    cdef float* means
    cdef (float*)[TILE_INPUTS] input_copies

    def __init__(
        self, const uint32_t[::1] keep, float[:, ::1] inputs, float[:, ::1] outputs, *,
        Py_ssize_t dim, int window, bint cbow, Py_ssize_t max_segment, hot_inputs=None,
        hot_outputs=None, noise=None, int negatives=0, paths=None, frozen=None, slots=None,
        uint32_t rank=0, uint32_t n_ranks=1,
    ):
        if rank >= n_ranks or (paths and n_ranks > 1):
            raise ValueError("there is no such rank, or a tree is to be split between ranks")
        check_padded(inputs, keep.shape[0], dim)
        check_padded(outputs, (keep.shape[0] - rank - 1) // n_ranks + 1, dim)
        super().__init__(keep, dim, window, cbow, max_segment)
        self.memory += [inputs, outputs, noise]
        self.rank, self.n_ranks = rank, n_ranks
        self.outputs = new_hot_rows(outputs, hot_outputs, self.memory)
        self.inputs = new_inputs(
            new_hot_rows(inputs, hot_inputs, self.memory), keep.shape[0], slots, frozen,
            most_contexts(window), self.memory
        )

        cdef Py_ssize_t n_groups = self.count_groups(most_contexts(window))
        cdef Py_ssize_t group_size = self.use_tree(paths) if paths else self.use_noise(
            noise, outputs.shape[0], negatives, n_groups
        )
        cdef Py_ssize_t n_rows = PLAN_ROWS + n_groups * group_size + PREFETCH_AHEAD + 8
        cdef Py_ssize_t n_contexts = CBOW_BATCH * most_contexts(window)
        self.planned_rows = <float**>allocate(self.memory, n_rows * sizeof(float*))
        self.planned_labels = <uint8_t*>allocate(self.memory, n_rows)
        self.group_sizes = <int*>allocate(self.memory, PLAN_STEPS * n_groups * sizeof(int))
        self.contexts = <float**>allocate(self.memory, n_contexts * sizeof(float*))
        self.means = <float*>allocate(self.memory, 2 * CBOW_BATCH * self.width * sizeof(float))
        cdef int i
        cdef float* copies = <float*>allocate(self.memory, TILE_INPUTS * self.width * sizeof(float))
        for i in range(TILE_INPUTS):
            self.input_copies[i] = copies + i * self.width

    cdef Py_ssize_t use_noise(
        self, const uint32_t[:, ::1] table, Py_ssize_t n_words, int negatives, Py_ssize_t n_groups
    ) except -1:
        if table.shape[0] != n_words or table.shape[1] != 2 or negatives < 1:
            raise ValueError("the noise table is for another vocabulary, or nothing is drawn")
        cdef int lag = NOISE_LAG * negatives * min(n_groups, 16)
        self.negatives = negatives
        self.noise = Noise(
            &table[0, 0], n_words, lag,
            <uint32_t*>allocate(self.memory, (USES * lag + STREAM_LENGTH) * sizeof(uint32_t)),
            <uint32_t*>allocate(self.memory, STREAM_LENGTH * sizeof(uint32_t)), 0,
        )
        return 1 + negatives

    cdef Py_ssize_t use_tree(self, paths) except -1:
        self.path_offsets, self.path_steps = paths
        if self.path_offsets.shape[0] != self.text.n_words + 1:
            raise ValueError("the tree is for another vocabulary")
        return np.diff(self.path_offsets).max()

    cdef void start_job(self) noexcept nogil:
        if self.negatives:
            restart_noise(&self.noise, &self.rng)

    cdef void train_segment(self, float rate) noexcept nogil:
        cdef int n_steps
        self.latest_rate = rate
        self.most_inputs = TILE_INPUTS if rate <= USUAL_RATE else max(1, <int>(TILE_RATE / rate))
        while (n_steps := self.plan()):
            if self.cbow:
                self.run_cbow(n_steps, rate)
            else:
                self.run_skipgram(n_steps, rate)
            self.n_plans += 1
            self.note_partners()
            self.merge(False)

    def flush(self):
        self.merge(True)
        self.n_plans = 0

    cdef inline void note_partners(self) noexcept nogil:
        """Sample the length of an input and of an output, which set each other's curvature."""
        cdef const float* output = self.planned_rows[self.n_plans % self.group_sizes[0]]
        note_partner(&self.inputs.rows, output, self.width)
        note_partner(&self.outputs, self.means if self.cbow else self.contexts[0], self.width)

    cdef void merge(self, bint everything) noexcept nogil:
        merge_rows(&self.inputs.rows, self.n_plans, self.latest_rate, everything)
        merge_rows(&self.outputs, self.n_plans, self.latest_rate, everything)

    cdef inline int count_groups(self, int n_contexts) noexcept nogil:
        return 1 if self.cbow else (n_contexts + TILE_INPUTS - 1) // TILE_INPUTS

    cdef int plan(self) noexcept nogil:
        """Choose the next windows and their output rows; return the number of windows."""
        cdef Segment segment = self.segment  # copies, which the compiler can keep in registers
        cdef HotRows outputs = self.outputs
        cdef Noise noise = self.noise
        cdef uint64_t rng = self.rng
        cdef float** rows = self.planned_rows
        cdef uint8_t* labels = self.planned_labels
        cdef Window* window = self.windows
        cdef int* group_size = self.group_sizes
        cdef uint32_t word, drawn
        cdef int first, n_rows = 0
        cdef Py_ssize_t i
        while window < self.windows + PLAN_STEPS and n_rows < PLAN_ROWS:
            if not next_window(&self.text, &segment, window):
                break
            word = segment.words[window.centre]
            if self.n_ranks > 1:
                if word % self.n_ranks != self.rank:
                    continue
                word //= self.n_ranks
            for _ in range(self.count_groups(count_contexts(&self.text, window))):
                first = n_rows
                if self.negatives:
                    rows[n_rows], labels[n_rows] = row_of(&outputs, word), 1
                    n_rows += 1
                    for _ in range(self.negatives):
                        drawn = next_noise(&noise, &rng)
                        labels[n_rows] = (drawn >> REPEAT_BIT) * MAY_REPEAT
                        drawn &= (1 << REPEAT_BIT) - 1
                        rows[n_rows] = row_of(&outputs, drawn)
                        n_rows += drawn != word
                else:
                    for i in range(self.path_offsets[word], self.path_offsets[word + 1]):
                        rows[n_rows] = row_of(&outputs, self.path_steps[i] >> 1)
                        labels[n_rows] = self.path_steps[i] & 1
                        n_rows += 1
                group_size[0] = n_rows - first
                group_size += 1
            window += 1
        self.segment, self.noise, self.rng, self.windows_end = segment, noise, rng, window
        return window - &self.windows[0]

    cdef inline int gather_contexts(
        self, const Window* window, float** rows, int* n_repeats
    ) noexcept nogil:
        """List the input rows of a window, and prefetch those that a later window will need.

        `n_repeats`, unless it is NULL, is raised for each row that its tile already holds.
        """
        cdef const int32_t* words = self.segment.words
        cdef Inputs inputs = self.inputs
        cdef int32_t word
        cdef uint64_t seen = 0
        cdef int i, n_contexts = count_contexts(&self.text, window)
        if self.n_ranks == 1:
            i = window.centre + self.text.window + LOOK_AHEAD
            prefetch_row(stored_row(&inputs, max(words[i], 0)), self.width)
        elif window + 2 < self.windows_end and self.text.window:
            for i in range(max(window[2].start, window[1].stop), window[2].stop):
                prefetch_row(stored_row(&inputs, words[i]), self.width)
        for i in range(n_contexts):
            word = words[context_place(window, i, n_contexts, &self.rng)]
            rows[i] = input_row(&inputs, word, i)
            if n_repeats:  # Each word sets one of 64 bits, so a few that only hash alike count too.
                seen = seen if i % TILE_INPUTS else 0
                n_repeats[0] += seen >> (word & 63) & 1
                seen |= <uint64_t>1 << (word & 63)
        return n_contexts

    cdef void run_skipgram(self, int n_steps, float rate) noexcept nogil:
        cdef Tile tile = Tile(NULL, NULL, self.planned_rows, 0, 0, self.width, rate, False)
        cdef const int* group_size = self.group_sizes
        cdef Loss loss = no_loss()
        cdef float** outputs
        cdef int step, n_left, n_in_group, n_repeats, most
        for step in range(n_steps):
            n_repeats = 0
            n_left = self.gather_contexts(&self.windows[step], self.contexts, &n_repeats)
            # A row that fills a tile would take many steps from one stale score, and overshoot.
            # So contexts that are mostly repeats go two at a time.
            most = min(self.most_inputs, 2 if 2 * n_repeats >= max(n_left, 4) else TILE_INPUTS)
            tile.inputs = self.contexts
            while n_left:
                outputs, n_in_group = tile.outputs, min(n_left, TILE_INPUTS)
                n_left -= n_in_group
                while n_in_group:
                    tile.n_inputs, tile.outputs = min(n_in_group, most), outputs
                    self.predict(&tile, group_size[0], &loss)
                    tile.inputs += tile.n_inputs
                    n_in_group -= tile.n_inputs
                group_size += 1
        self.loss += total_loss(&loss)

    cdef void run_cbow(self, int n_steps, float rate) noexcept nogil:
        cdef float* mean
        cdef float** rows
        cdef Tile tile = Tile(&mean, NULL, self.planned_rows, 1, 0, self.width, rate, False)
        cdef int[CBOW_BATCH] n_contexts
        cdef Loss loss = no_loss()
        cdef Py_ssize_t width = self.width, most = most_contexts(self.text.window)
        cdef int i, n_batch, step = 0
        while step < n_steps:
            n_batch = min(n_steps - step, CBOW_BATCH)
            for i in range(n_batch):
                mean, rows = self.means + 2 * i * width, self.contexts + i * most
                n_contexts[i] = self.gather_contexts(&self.windows[step + i], rows, NULL)
                mean_of_rows(rows, n_contexts[i], width, mean, mean + width)
            for i in range(n_batch):
                mean = self.means + 2 * i * width
                self.predict(&tile, self.group_sizes[step + i], &loss)
            for i in range(n_batch):
                mean, rows = self.means + 2 * i * width, self.contexts + i * most
                add_change_to_rows(rows, n_contexts[i], width, mean, mean + width)
            step += n_batch
        self.loss += total_loss(&loss)

    cdef void predict(self, Tile* tile, int n_outputs, Loss* loss) noexcept nogil:
        """Train the tile's inputs against the next planned rows, and move past those.

        Where the noise words fill several tiles, all of them see the inputs as they were before the
        first, as in the C tool. Otherwise the target's tile would swing the inputs one way and the
        others swing them back, which lengthens the direction that all words have in common.
        """
        cdef uint64_t labels
        cdef int i, size
        tile.sources = tile.inputs
        if self.negatives and n_outputs > TILE_OUTPUTS:
            tile.sources = &self.input_copies[0]
            for i in range(tile.n_inputs):
                memcpy(tile.sources[i], tile.inputs[i], self.width * sizeof(float))
        while n_outputs:
            memcpy(&labels, self.planned_labels + (tile.outputs - self.planned_rows), 8)
            size = min(n_outputs, TILE_OUTPUTS)
            tile.may_repeat = (labels & 0x010101010100ULL * MAY_REPEAT) != 0
            # The product gathers the low bit of each byte into the top byte.
            labels &= 0x0101010101010101ULL
            tile.labels = ((labels * 0x0102040810204080ULL) >> 56) & ((1 << size) - 1)
            train_tile(tile, size, loss)
            tile.outputs += size
            n_outputs -= size
        self.n_predictions += tile.n_inputs
