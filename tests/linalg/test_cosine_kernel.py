import numpy as np
import pytest

from tests.helpers import unit_rows


@pytest.mark.parametrize("scale", [1e-38, 1, 1e37])
@pytest.mark.parametrize("dim", [1, 8, 37])
def test_units_and_cosines_at_any_scale(kernels, rng, dim, scale):
    rows = (scale * rng.standard_normal((5, dim))).astype(np.float32)
    rows[4] = 0
    units, expected = np.full_like(rows, np.nan), unit_rows(rows[:4].astype(float))
    kernels("linalg.cosine").scale_to_unit(rows, units)
    np.testing.assert_allclose(units, [*expected, np.zeros(dim)], atol=1e-7)
    assert kernels("linalg.cosine").cosine(*rows[:2]) == pytest.approx(expected[0] @ expected[1])
    assert kernels("linalg.cosine").cosine(*rows[3:]) == 0


def test_removing_a_subspace(kernels, rng):
    basis = np.linalg.qr(rng.standard_normal((19, 2)))[0].T.copy()
    matrix = np.vstack([rng.standard_normal((3, 19)), basis.sum(axis=0)]).astype(np.float32)
    expected = matrix - matrix @ basis.T @ basis
    expected[1] = matrix[1]
    kernels("linalg.cosine").remove_subspace(matrix, np.array([2, 0, 3, 2]), basis, 1e-6)
    np.testing.assert_allclose(matrix, expected, atol=1e-6)
    assert not matrix[3].any()
    with pytest.raises(ValueError, match="no row 4"):
        kernels("linalg.cosine").remove_subspace(matrix, np.array([4]), basis, 1e-6)
