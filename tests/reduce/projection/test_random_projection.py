import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import random_projection
from sklearn.metrics.pairwise import euclidean_distances

import fastvec as fv
from fastvec.io.container import write_state
from fastvec.reduce.projection import sign_matrix

PROJECTIONS = [fv.GaussianRandomProjection, fv.SparseRandomProjection]


def dense(rows):
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


def test_the_johnson_lindenstrauss_dimension():
    assert fv.johnson_lindenstrauss_min_dim(1_000_000, eps=0.5) == 663
    counts, errors = np.array([[10], [12345]]), [0.05, 0.3, 0.9]
    expected = random_projection.johnson_lindenstrauss_min_dim(counts, eps=errors)
    np.testing.assert_array_equal(fv.johnson_lindenstrauss_min_dim(counts, eps=errors), expected)
    for n, eps in (0, 0.1), (10, 0), (10, 1), (10, np.nan), (10, 1e-30):
        with pytest.raises(ValueError, match="eps" if n else "n_samples"):
            fv.johnson_lindenstrauss_min_dim(n, eps=eps)
    with pytest.raises(ValueError, match="raise eps"):
        fv.GaussianRandomProjection().fit(np.eye(50))


@pytest.mark.parametrize("kind", PROJECTIONS)
@pytest.mark.parametrize("n_words", [1, 2, 8, 200])
def test_distances_stay_within_the_bound_for_short_texts_too(kind, n_words, rng):
    columns = rng.permutation(np.arange(300 * n_words) % 5000)
    rows = scipy.sparse.csr_array(
        (rng.uniform(0.5, 1, len(columns)), columns, np.arange(301) * n_words), shape=(300, 5000)
    )
    rows.sum_duplicates()
    projected, pairs = kind(eps=0.3, random_state=0).fit_transform(rows), np.triu_indices(300, 1)
    before, after = (euclidean_distances(m, squared=True)[pairs] for m in (rows, dense(projected)))
    assert abs(after / before - 1).max() < 0.3


@pytest.mark.parametrize("kind", PROJECTIONS)
def test_float32_stays_and_sparse_equals_dense(kind, rng):
    rows = rng.standard_normal((10, 100), np.float32)
    results = [
        kind(5, random_state=0).fit_transform(m) for m in (rows, scipy.sparse.csr_array(rows))
    ]
    assert [result.dtype for result in results] == [np.float32] * 2
    np.testing.assert_allclose(results[0], dense(results[1]), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataDimensionalityWarning")
@given(
    st.integers(1, 90),
    st.integers(1, 150),
    st.floats(0.01, 1),
    st.sampled_from([0, 0.02, 0.5]),
    st.booleans(),
)
def test_each_sparse_route_multiplies_by_the_components(
    kernels, monkeypatch, n, k, density, filled, wide
):
    monkeypatch.setattr(sign_matrix, "sparse_jl", kernels("projection.sparse_jl"))
    monkeypatch.setattr(sign_matrix, "JOB_ADDITIONS", 3000)
    monkeypatch.setattr("fastvec.linalg.matmul.THREAD_VALUES", 1)
    rows = scipy.sparse.random(n, 37, filled, "csr", "d" if wide else "f", np.random.default_rng(n))
    model = fv.SparseRandomProjection(k, density=density, random_state=k).fit(rows)
    matrix, found = model.components_.toarray(), model.transform(rows)
    np.testing.assert_allclose((matrix**2).sum(axis=0), 1, rtol=1e-5)
    assert np.count_nonzero(matrix) == round(37 * k * model.density_)
    assert isinstance(found, scipy.sparse.csr_matrix)
    model.set_params(dense_output=True)
    for result in found.toarray(), model.transform(rows), model.transform(rows.toarray()):
        np.testing.assert_allclose(result, rows @ matrix.T, atol=1e-5)


@pytest.mark.parametrize("kind", PROJECTIONS)
@pytest.mark.parametrize("keep", [False, True])
def test_the_inverse_has_the_same_projection(kind, keep, rng):
    model = kind(6, compute_inverse_components=keep, random_state=0)
    scores = model.fit_transform(rng.standard_normal((5, 30)))
    np.testing.assert_allclose(model.transform(model.inverse_transform(scores)), scores)


@pytest.mark.parametrize("code", [-1, 4])
def test_a_file_with_an_entry_outside_the_projection_is_refused(code, tmp_path):
    state = fv.SparseRandomProjection(2).fit(np.eye(5))._state()
    state["fitted"]["_codes"][3, 0] = code
    write_state(tmp_path / "bad.fv", "SparseRandomProjection", state)
    with pytest.raises(ValueError, match="outside its shape"):
        fv.load(tmp_path / "bad.fv")


def test_too_many_components_to_name(monkeypatch):
    model = fv.SparseRandomProjection(10**6, density=1e-6)
    with pytest.warns(UserWarning, match="nothing is reduced"):
        model.fit(np.ones((2, 3)))
    monkeypatch.setattr("fastvec.core.memory.installed_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match="the names would take"):
        model.get_feature_names_out()
