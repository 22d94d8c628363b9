import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fastvec.linalg import moments
from fastvec.linalg.moments import Moments
from fastvec.linalg.scatter_root import ScatterRoot


@given(st.lists(st.integers(0, 30), min_size=1, max_size=4), st.integers(1, 4), st.integers(0, 99))
def test_parts_add_up_to_the_whole(sizes, n_classes, seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.random((sum(sizes), 3)) + 1e6, rng.integers(n_classes, size=sum(sizes))
    parts = np.split(np.arange(len(rows)), np.cumsum(sizes)[:-1])
    total = Moments.sum(
        pickle.loads(
            pickle.dumps(Moments.from_rows(rows[i], classes=classes[i], n_classes=n_classes))
        )
        for i in parts
    )
    assert total.counts.tolist() == np.bincount(classes, minlength=n_classes).tolist()
    for c in np.unique(classes):
        np.testing.assert_allclose(total.means[c], rows[classes == c].mean(axis=0), rtol=1e-14)
    centered = rows - total.means[classes]
    np.testing.assert_allclose(total.scatter, centered.T @ centered, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("classes", [None, np.zeros(1000, int)], ids=["plain", "one class"])
@pytest.mark.parametrize("narrow", [0, moments.MAX_NARROW])
def test_float32_blocks_keep_their_digits(scale, classes, narrow, monkeypatch, rng):
    monkeypatch.setattr(moments, "MAX_NARROW", narrow)
    monkeypatch.setattr(moments, "BLOCK_VALUES", 900)
    monkeypatch.setattr("fastvec.linalg.matmul.THREAD_VALUES", 1)
    monkeypatch.setattr(moments, "MIN_BLOCK_ROWS", 16)
    monkeypatch.setattr(moments, "MAX_BLOCK_ROWS", 64)
    rows = ((rng.standard_normal((1000, 4)) * [1, 1, 1, 0] + 10_000.1) * scale).astype(np.float32)
    found = Moments.from_rows(
        rows[:, :1], rows[:, 1:], classes=classes, dtype=np.float32, n_threads=2
    )
    np.testing.assert_allclose(found.scatter / 999, np.cov(rows.T), atol=1e-6 * scale**2)
    assert not found.scatter[3].any()


def test_sparse_rows_keep_the_digits_of_a_full_column(rng):
    rows = rng.random((300, 200)) * (rng.random((300, 200)) < 0.01)
    rows[:, 7] = 1e8 + rng.random(300)
    found = Moments.from_sparse(scipy.sparse.csr_array(rows))
    np.testing.assert_allclose(found.scatter / 299, np.cov(rows.T), atol=1e-12)
    np.testing.assert_allclose(found.mean, rows.mean(axis=0))


@pytest.mark.parametrize("sizes", [[2], [0, 3, 1], [40, 0, 1, 90]])
def test_roots_add_up_to_the_whole(sizes, rng):
    rows = rng.random((sum(sizes), 6)) * [1, 1e9, 0, 1e-9, 1, 1]
    first, *others = np.split(rows, np.cumsum(sizes)[:-1])
    parts = [
        ScatterRoot.from_moments(Moments.from_rows(first))
        if len(first)
        else ScatterRoot.from_rows(first)
    ]
    total = ScatterRoot.sum([*parts, *map(ScatterRoot.from_rows, others)]).to_moments()
    np.testing.assert_allclose(total.scatter / (len(rows) - 1), np.cov(rows.T), rtol=1e-9)
    np.testing.assert_allclose(total.mean, rows.mean(axis=0))


def test_different_widths_do_not_merge():
    with pytest.raises(ValueError, match="cannot merge"):
        Moments.from_rows(np.eye(2)) + Moments.from_rows(np.eye(3))
