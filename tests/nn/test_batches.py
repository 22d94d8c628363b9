import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastvec.nn.batches import MAX_BATCH_STEPS, Batching


@given(st.lists(st.integers(1, 3 * MAX_BATCH_STEPS // 2), min_size=1), st.integers(1, 20))
def test_batches_cover_the_samples_within_their_limits(lengths, size):
    batches = Batching(len(lengths), size, np.cumsum([0, *lengths]))
    edges, (max_samples, max_steps) = (
        batches.batch_edges(np.arange(len(lengths))),
        batches.largest_batch(),
    )
    assert (edges[0], edges[-1]) == (0, len(lengths))
    assert 0 < np.diff(edges).min() <= np.diff(edges).max() <= max_samples <= size
    assert np.diff(batches.bounds[edges]).max() <= max_steps <= max(MAX_BATCH_STEPS, *lengths)
