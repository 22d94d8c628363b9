"""The interface between a source of training examples and the losses.

An example says "these input rows predict this target". A source, such as word2vec's windows, turns
a segment of its data into examples, and knows nothing of the weights. A loss trains on examples,
and knows nothing of where they came from.

A source is a Python object with two members:

- `capsule`, a PyCapsule named `SOURCE_CAPSULE` that points to its `ExampleSource`;
- `open(tokens, segments)`, which checks the data of a job and points the source at that data.

The losses call the source through function pointers, once for many examples, so each loss is
compiled only once. Every thread has a source of its own.
"""

from libc.stdint cimport int32_t, uint64_t

from common.rng cimport random_below, random_bits


cdef extern from *:
    const char* SOURCE_CAPSULE '"fastvec.ExampleSource"'

# The inputs are `ids[0]` to `ids[n_inputs]` without `ids[gap]`. So a window can point into its
# text, with its centre as the gap. A plain list of `n_inputs` ids has `gap = n_inputs`. Any
# other gap must hold a valid input id too.
ctypedef struct Example:
    const int32_t* ids  # valid until the source loads another segment
    int32_t n_inputs  # at least 1
    int32_t gap
    int32_t target
    int32_t upcoming_id  # an input of some later example, whose row is worth prefetching

ctypedef struct ExampleSource:
    void* state  # is passed to both functions
    # Begins the examples of the data from `start` to `stop`. It may draw from `rng`.
    void (*load_segment)(
        void* state, Py_ssize_t start, Py_ssize_t stop, uint64_t* rng
    ) noexcept nogil
    # Writes up to `capacity` further examples, and returns how many: 0 once the segment is done.
    int (*next_examples)(void* state, Example* examples, int capacity) noexcept nogil
    int32_t n_input_ids  # Every input is below this. The losses do not check.
    int32_t n_targets  # Every target is below this.
    int32_t max_inputs  # An example with more inputs trains on a random sample of this size.
    bint averages_inputs  # whether the inputs' mean predicts the target, or each input alone
    bint is_symmetric  # whether `a` predicts `b` in the data as often as `b` predicts `a`


cdef inline int count_used_inputs(const Example* example, int max_inputs) noexcept nogil:
    return min(example.n_inputs, max_inputs)


cdef inline int32_t input_id(
    const Example* example, int i, int n_used, uint64_t* rng
) noexcept nogil:
    """Return input `i` of the `n_used` to train on. If those are not all, return a random one."""
    if n_used != example.n_inputs:
        i = random_below(random_bits(rng), example.n_inputs)
    return example.ids[i + (i >= example.gap)]
