import numpy as np
import pytest
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import fastvec as fv


@pytest.mark.parametrize(
    ("kernel", "exact"), [("rbf", rbf_kernel), ("laplacian", laplacian_kernel)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [501, 8000])
def test_features_approach_the_kernel(kernel, exact, dtype, k, rng):
    rows = (3 * rng.standard_normal((60, 9)) + 2).astype(dtype)
    model = fv.RandomFourierFeatures(k, kernel=kernel, gamma="scale", random_state=0)
    features = model.fit_transform(rows)
    assert model.gamma_ == pytest.approx(1 / 9 / (rows.var() if kernel == "rbf" else rows.std()))
    # Each of the k terms has a variance of at most 1.
    assert abs(features @ features.T - exact(rows, gamma=model.gamma_)).max() < 5 / k**0.5
