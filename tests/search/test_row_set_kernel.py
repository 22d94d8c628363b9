"""Sets of rows against boolean arrays, and scans under them, on each instruction set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec.search.exact
from tests.helpers import unit_rows


def assert_same(row_set, mask):
    assert (row_set.n_rows, row_set.size) == (len(mask), mask.sum())
    start, stop = len(mask) // 3, len(mask) - len(mask) // 5
    assert row_set.members(start, stop).tolist() == np.flatnonzero(mask[start:stop]).tolist()
    bits = np.unpackbits(row_set.bitmap.view(np.uint8), bitorder="little")
    assert np.flatnonzero(bits).tolist() == np.flatnonzero(mask).tolist()
    places = np.append(np.flatnonzero(mask), -1)[None]
    row_set.renumber(places)
    assert places[0].tolist() == [*range(mask.sum()), -1]


@given(
    st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 63, 64, 1024, 3000])), max_size=5)
)
def test_a_set_follows_its_changes(kernels, steps):
    rng = np.random.default_rng(len(steps))
    row_set, mask = kernels("search.knn").RowSet(0), np.ones(0, bool)
    for share, n_added in steps:
        n_kept = len(mask) if n_added else int(share * len(mask))
        removed = rng.integers(-1, len(mask) + 1, int(share * len(mask)))
        row_set = row_set.changed(n_kept, n_added, removed)
        mask = np.append(
            mask[:n_kept] & ~np.isin(np.arange(n_kept), removed), np.ones(n_added, bool)
        )
        assert_same(row_set, mask)
        wanted = rng.random(len(mask)) < share
        assert_same(row_set.among_mask(wanted[mask]), mask & wanted)
        assert_same(row_set.among_rows(np.flatnonzero(wanted)), mask & wanted)


@pytest.mark.parametrize("coded", [True, False])
@pytest.mark.parametrize("n_queries", [1, 30])
@pytest.mark.parametrize("share", [0.01, 0.5])
def test_a_scan_finds_only_allowed_rows(kernels, monkeypatch, rng, coded, n_queries, share):
    kernel = kernels("search.knn")
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernel)
    matrix, queries = np.split(rng.standard_normal((3000 + n_queries, 21), np.float32), [3000])
    mask = rng.random(3000) < share
    index = fastvec.search.exact.ExactIndex(matrix, coded=coded)
    rows, _ = index.search(queries, 5, allowed=kernel.RowSet(3000).among_mask(mask))
    scores = np.where(mask, unit_rows(queries) @ unit_rows(matrix).T, -np.inf)
    np.testing.assert_array_equal(rows, np.argsort(-scores)[:, :5])
