"""The one top-k selection, through its entry for Python."""

import numpy as np
import pytest


@pytest.fixture
def top_k(kernels):
    return kernels("search.row_topk").top_k


@pytest.mark.parametrize("k", [0, 1, 32, 33, 200, 5000])
@pytest.mark.parametrize("n_columns", [0, 1, 17, 1001])
@pytest.mark.parametrize("arrange", [np.sort, np.negative, np.sign])
def test_it_equals_a_stable_sort(top_k, rng, arrange, n_columns, k):
    scores = arrange(rng.integers(-300, 300, (3, n_columns))).astype(np.float32)
    columns, best = top_k(scores, k)
    np.testing.assert_array_equal(columns, np.argsort(-scores, kind="stable")[:, :k])
    np.testing.assert_array_equal(best, np.take_along_axis(scores, columns, 1))


@pytest.mark.parametrize("k", [3, 32, 40, 100])
def test_nan_ties_with_minus_infinity_and_the_two_zeros_tie(top_k, rng, k):
    values = np.float32([np.nan, -np.nan, -np.inf, np.inf, -0.0, 0.0])
    scores = rng.choice(values, (20, 100), p=[0.3, 0.3, 0.3, 0.02, 0.04, 0.04])
    without_nan = np.where(np.isnan(scores), -np.inf, scores)
    columns, best = top_k(scores, k)
    np.testing.assert_array_equal(columns, np.argsort(-without_nan, kind="stable")[:, :k])
    np.testing.assert_array_equal(best, np.take_along_axis(without_nan, columns, 1))


def test_a_negative_k_is_refused(top_k):
    with pytest.raises(ValueError, match="cannot select -1 of 2 columns"):
        top_k(np.ones((1, 2), np.float32), -1)
