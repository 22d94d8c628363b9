import numpy as np
import pytest
import scipy.linalg

import fastvec as fv
from tests.helpers import unit_rows


def test_it_finds_a_planted_rotation_and_the_word_that_moved(vectors, rng):
    rotation = np.linalg.qr(rng.standard_normal((17, 17)))[0]
    matrix = vectors.matrix @ rotation
    matrix[42] *= -1
    target = fv.Vectors(vectors.keys(), matrix).subset(vectors.keys()[249::-1])
    aligned = fv.align(vectors, target)
    expected = scipy.linalg.orthogonal_procrustes(
        unit_rows(vectors.matrix[:250]), unit_rows(matrix[:250])
    )[0]
    np.testing.assert_allclose(aligned.rotation, expected, atol=1e-5)
    np.testing.assert_allclose(aligned.vectors["w299"], matrix[299], atol=1e-4)
    assert aligned.moved(1) == [("w42", pytest.approx(2, abs=1e-4))]


def test_too_few_shared_keys_or_other_dimensions(vectors):
    with pytest.raises(ValueError, match="5 shared keys"):
        fv.align(vectors, vectors.head(5))
    with pytest.raises(ValueError, match="17 dimensions, and the target 1"):
        fv.align(vectors, fv.Vectors(["w1"], [[1]]))
