"""The analogy scores of the search kernel against NumPy, on each instruction set."""

import numpy as np
import pytest

import fastvec.search.exact
import fastvec.search.jobs
from fastvec.vectors.analogy import answer_analogies, rank_by_examples
from tests.helpers import unit_rows


def cosmul_scores(units, examples, n_negative):
    halves = (1 + examples @ units.T) / 2
    return halves[n_negative:].prod(axis=0) / (halves[:n_negative].prod(axis=0) + 1e-6)


def pair_direction_scores(units, examples, n_negative):
    a, b, c = examples
    gaps = units - c
    lengths = np.linalg.norm(gaps, axis=1)
    return gaps @ unit_rows(b - a) / np.where(lengths**2 > 1e-5, lengths, np.inf)


@pytest.mark.parametrize(
    ("method", "reference", "n_examples", "n_negative"),
    [
        ("multiply", cosmul_scores, 3, 1),
        ("multiply", cosmul_scores, 1, 0),
        ("multiply", cosmul_scores, 9, 4),
        ("direction", pair_direction_scores, 3, 1),
    ],
)
@pytest.mark.parametrize(("n", "dim", "k"), [(13, 5, 11), (900, 6, 1), (700, 37, 150)])
def test_scores_of_several_examples_are_exact(
    kernels, monkeypatch, rng, n, dim, k, method, reference, n_examples, n_negative
):
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.knn"))
    monkeypatch.setattr(fastvec.search.jobs, "MAX_JOB_PRODUCTS", 100_000)
    matrix = (rng.standard_normal((n, dim)) + 0.5).astype(np.float32)
    units = unit_rows(matrix.astype(float))
    matrix[-1] = units[-1] = 0
    asked = np.array([rng.choice(n - 1, n_examples, replace=False) for _ in range(20)])
    index, examples = fastvec.search.exact.ExactIndex(matrix), units[asked].astype(np.float32)
    rows, scores = rank_by_examples(
        index, examples, k, n_negative=n_negative, method=method, exclude=asked[:, :2].copy()
    )
    exact = np.array([reference(units, units[own], n_negative) for own in asked])
    np.put_along_axis(exact, asked[:, :2], -np.inf, axis=1)
    close = {"rtol": 1e-3, "atol": 1e-5}
    np.testing.assert_allclose(scores, -np.sort(-exact)[:, :k], **close)
    np.testing.assert_allclose(scores, np.take_along_axis(exact, rows, 1), **close)


@pytest.mark.parametrize(("n", "dim"), [(13, 2), (900, 6), (701, 37)])
def test_questions_that_share_words_get_the_same_answers(kernels, monkeypatch, rng, n, dim):
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.knn"))
    monkeypatch.setattr(fastvec.search.jobs, "MAX_JOB_PRODUCTS", 1_000_000)
    monkeypatch.setattr(fastvec.search.jobs, "MAX_BATCH_WITH_TERMS", 150)
    matrix = (rng.standard_normal((n, dim)) + 0.5).astype(np.float32)
    units = unit_rows(matrix).astype(np.float32)
    matrix[0] = units[0] = 0
    asked = np.vstack([rng.integers(12, size=(400, 3)), [[0, 0, 0], [1, 1, 0]]])
    index = fastvec.search.exact.ExactIndex(matrix)
    options = {"method": "add", "exclude": asked, "limit": n - 1}
    one_by_one = rank_by_examples(index, units[asked], 1, n_negative=1, **options)[0][:, 0]
    np.testing.assert_array_equal(answer_analogies(index, units, asked, **options), one_by_one)
