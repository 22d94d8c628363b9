import numpy as np
import pytest

import fastvec.search.exact
from fastvec.vectors.analogy import answer, rank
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
    kernels("linalg.cosine").remove(matrix, np.array([2, 0, 3, 2]), basis, 1e-6)
    np.testing.assert_allclose(matrix, expected, atol=1e-6)
    assert not matrix[3].any()
    with pytest.raises(ValueError, match="no row 4"):
        kernels("linalg.cosine").remove(matrix, np.array([4]), basis, 1e-6)


def products(units, examples, n_negative):
    halves = (1 + examples @ units.T) / 2
    return halves[n_negative:].prod(axis=0) / (halves[:n_negative].prod(axis=0) + 1e-6)


def directions(units, examples, n_negative):
    a, b, c = examples
    gaps = units - c
    lengths = np.linalg.norm(gaps, axis=1)
    return gaps @ unit_rows(b - a) / np.where(lengths**2 > 1e-5, lengths, np.inf)


@pytest.mark.parametrize(
    ("method", "reference", "n_examples", "n_negative"),
    [
        ("multiply", products, 3, 1),
        ("multiply", products, 1, 0),
        ("multiply", products, 9, 4),
        ("direction", directions, 3, 1),
    ],
)
@pytest.mark.parametrize(("n", "dim", "k"), [(13, 5, 11), (900, 6, 1), (700, 37, 150)])
def test_blended_scores_are_exact(
    kernels, monkeypatch, rng, n, dim, k, method, reference, n_examples, n_negative
):
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.exact_topk"))
    monkeypatch.setattr(fastvec.search.exact, "MAX_JOB", 100_000)
    matrix = (rng.standard_normal((n, dim)) + 0.5).astype(np.float32)
    units = unit_rows(matrix.astype(float))
    matrix[-1] = units[-1] = 0
    asked = np.array([rng.choice(n - 1, n_examples, replace=False) for _ in range(20)])
    index, examples = fastvec.search.exact.ExactIndex(matrix), units[asked].astype(np.float32)
    rows, scores = rank(index, examples, n_negative, k, method, asked[:, :2].copy())
    exact = np.array([reference(units, units[own], n_negative) for own in asked])
    np.put_along_axis(exact, asked[:, :2], -np.inf, axis=1)
    close = {"rtol": 1e-3, "atol": 1e-5}
    np.testing.assert_allclose(scores, -np.sort(-exact)[:, :k], **close)
    np.testing.assert_allclose(scores, np.take_along_axis(exact, rows, 1), **close)


@pytest.mark.parametrize(("n", "dim"), [(13, 2), (900, 6), (701, 37)])
def test_questions_that_share_words_get_the_same_answers(kernels, monkeypatch, rng, n, dim):
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.exact_topk"))
    monkeypatch.setattr(fastvec.search.exact, "MAX_JOB", 1_000_000)
    monkeypatch.setattr(fastvec.search.exact, "SUM_BLOCK", 150)
    matrix = (rng.standard_normal((n, dim)) + 0.5).astype(np.float32)
    units = unit_rows(matrix).astype(np.float32)
    matrix[0] = units[0] = 0
    asked = np.vstack([rng.integers(12, size=(400, 3)), [[0, 0, 0], [1, 1, 0]]])
    index = fastvec.search.exact.ExactIndex(matrix)
    one_by_one = rank(index, units[asked], 1, 1, "add", asked, n - 1)[0][:, 0]
    np.testing.assert_array_equal(answer(index, units, asked, "add", asked, n - 1), one_by_one)
