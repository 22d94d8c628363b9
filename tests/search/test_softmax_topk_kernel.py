import numpy as np
import pytest
from scipy.special import softmax


@pytest.mark.parametrize("sigmoid", [False, True])
@pytest.mark.parametrize("offset", [0, -2000, 2000])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (7, 0), (7, 9), (37, 1), (37, 37), (5003, 10)])
def test_the_top_words_and_their_probabilities(kernels, rng, n, k, offset, sigmoid):
    logits = (np.round(20 * rng.standard_normal(n)) / 4 + offset).astype(np.float32)  # with ties
    rows, probabilities = kernels("search.softmax_topk").top_probabilities(logits, k, sigmoid)
    exact = logits.astype(float)
    expected = softmax(-np.logaddexp(0, -exact) if sigmoid else exact)
    np.testing.assert_array_equal(rows, np.argsort(-logits, kind="stable")[:k])
    np.testing.assert_allclose(probabilities, expected[rows], rtol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_the_rows_of_damaged_scores_are_distinct_and_in_range(kernels, value):
    rows, _ = kernels("search.softmax_topk").top_probabilities(
        np.full(50, value, np.float32), 20, False
    )
    assert rows.tolist() == list(range(20))
