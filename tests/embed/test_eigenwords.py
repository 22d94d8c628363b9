import numpy as np
import pytest
import scipy.linalg

import fastvec as fv
from tests.helpers import topic_lines, topic_purity

PLAIN = {"count_power": 1, "regularization": 0, "scaling": 0, "random_state": 0}
N_WORDS = 10


@pytest.fixture(scope="module")
def chain():
    """One long line in which each word depends on the one before."""
    rng = np.random.default_rng(0)
    moves, line = rng.dirichlet(np.full(N_WORDS, 0.3), N_WORDS).cumsum(axis=1), [0]
    for draw in rng.random(40_000):
        line.append(int(np.searchsorted(moves[line[-1]], draw)))
    return line


def dense_cca(x, y, k, diagonal=False):
    """Return the correlations and both projections. With `diagonal`, so are the second moments."""
    whiteners = []
    for view in x, y:
        moments = np.diag(view.mean(axis=0)) if diagonal else np.cov(view.T, bias=True)
        values, axes = np.linalg.eigh(moments)
        whiteners.append(axes[:, values > 1e-9] / np.sqrt(values[values > 1e-9]))
    cross = (x - x.mean(axis=0)).T @ (y - y.mean(axis=0)) / len(x)
    left, values, right = np.linalg.svd(whiteners[0].T @ cross @ whiteners[1])
    return values[:k], whiteners[0] @ left[:, :k], whiteners[1] @ right[:k].T


def views(model, line, window):
    """The one-hot words, left contexts and right contexts."""
    words = model.vectors_.one_hot(line).toarray().astype(float)
    sides = [np.hstack([np.roll(words, s * d, 0) for d in range(1, window + 1)]) for s in (1, -1)]
    return [view[window:-window] for view in (words, *sides)]


def assert_same_span(a, b):
    a, b = (m - m.mean(axis=0) for m in (a, b))
    assert scipy.linalg.subspace_angles(a, b).max() < 0.02


def test_two_steps_equal_exact_dense_cca(chain):
    model = fv.Eigenwords(3, window=1, **PLAIN).fit([chain])
    words, left, right = views(model, chain, 1)
    between, to_left, to_right = dense_cca(left, right, 3)
    correlations, embedding, _ = dense_cca(words, np.hstack([left @ to_left, right @ to_right]), 3)
    np.testing.assert_allclose(model.context_correlations_, between, atol=1e-3)
    np.testing.assert_allclose(model.correlations_, correlations, atol=1e-3)
    assert_same_span(model.left_projection_[0], to_left)
    assert_same_span(model.right_projection_[0], to_right)
    assert_same_span(model.vectors_.matrix, embedding)


def test_wider_windows_equal_dense_cca_with_diagonal_covariance(chain):
    model = fv.Eigenwords(3, window=2, **PLAIN).fit([chain])
    words, left, right = views(model, chain, 2)
    between, to_left, _ = dense_cca(left, right, 3, diagonal=True)
    np.testing.assert_allclose(model.context_correlations_, between / 2, atol=1e-3)
    assert_same_span(model.states(chain)[2:-2, :3], left @ to_left)

    model.set_params(method="one-step").fit([chain])
    correlations, embedding, to_state = dense_cca(words, np.hstack([left, right]), 3, diagonal=True)
    np.testing.assert_allclose(model.correlations_, correlations / 2, atol=1e-3)
    assert_same_span(model.vectors_.matrix, embedding)
    states = model.states(chain)[2:-2]
    assert_same_span(states[:, :3] + states[:, 3:], np.hstack([left, right]) @ to_state)


@pytest.mark.parametrize("method", ["two-step", "one-step"])
def test_it_recovers_planted_topics_and_saves(tmp_path, method):
    model = fv.Eigenwords(7, method=method).fit(topic_lines())
    assert topic_purity(model.vectors_) > 0.99
    assert 1 >= model.correlations_[0] >= model.correlations_[-1] > 0.4
    model.save(tmp_path / "model.fv")
    loaded = fv.load(tmp_path / "model.fv")
    assert loaded.vectors_ == model.vectors_
    np.testing.assert_array_equal(loaded.states("t0w0 t0w1"), model.states("t0w0 t0w1"))


def test_an_unknown_word_has_a_state_but_is_no_context():
    model = fv.Eigenwords(4).fit(topic_lines())
    a, b = model.vectors_.keys().rows(["t0w0", "t0w1"])
    states = model.states("t0w0 unknown t0w1")
    np.testing.assert_array_equal(states[[0, 2]], model.states("t0w0 t0w1"))
    np.testing.assert_array_equal(
        states[1], [*model.left_projection_[0, a], *model.right_projection_[0, b]]
    )


@pytest.mark.parametrize("method", ["two-step", "one-step"])
@pytest.mark.parametrize("dim", [10, 100])
def test_more_dimensions_than_rank(method, dim):
    lines = [["a", f"w{i}", "b"] for i in range(30)] * 5
    with pytest.raises(ValueError, match=f"dim is {dim}.*rank of at most"):
        fv.Eigenwords(dim, method=method).fit(lines)
