import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.embed.cooccurrence.count_matrix import LocalCountMatrix
from fastvec.embed.cooccurrence.count_operator import CountOperator, Margin
from fastvec.embed.cooccurrence.counting import ignore_progress
from fastvec.linalg.sparse import SparseRows
from tests.helpers import topic_lines

ROUNDS = "fastvec.embed.cooccurrence.count_operator.is_worth_quantizing"


@pytest.fixture
def small_jobs(monkeypatch):
    """Make small data take the paths of large data: rounding, many jobs and several threads."""
    monkeypatch.setattr(ROUNDS, lambda _: True)
    monkeypatch.setattr("fastvec.embed.cooccurrence.count_matrix.JOB_ENTRIES", 500)
    monkeypatch.setattr("fastvec.embed.cooccurrence.count_matrix.RELEASE_JOBS", 2)
    monkeypatch.setattr("fastvec.linalg.svd.MIN_BLOCK_VALUES", 1)
    monkeypatch.setattr("fastvec.embed.cooccurrence.count_matrix.THREAD_ENTRIES", 1)


@pytest.mark.usefixtures("small_jobs")
@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize("layout", [[[0]], [[0, 1]], [[0, 1], [1, 2]]])
def test_products_match_the_dense_block_matrix(monkeypatch, rng, layout, rounds, overwrites):
    monkeypatch.setattr(ROUNDS, lambda _: rounds)
    blocks = rng.poisson(0.2, (3, 90, 90)).astype(float)
    dense = np.block([[blocks[number] for number in row] for row in layout])

    def counts(arrays, layout):
        matrices = [SparseRows.from_scipy(scipy.sparse.csr_array(array)) for array in arrays]
        return LocalCountMatrix(matrices, 3).with_layout(layout)

    matrix = counts(blocks, layout)
    transposed = counts(blocks.transpose(0, 2, 1), np.transpose(layout).tolist())
    rows, columns = (
        Margin.centred(rng.uniform(0.5, 2, side.shape[0]).astype(np.float32), side.row_sums())
        for side in (matrix, transposed)
    )
    operator = CountOperator(matrix, transposed, rows, columns, 3, ignore_progress, overwrites)
    dense -= np.outer(dense.sum(axis=1), dense.sum(axis=0)) / dense.sum()
    dense *= np.outer(rows.scales, columns.scales)
    for multiply, expected in (operator.matmat, dense), (operator.rmatmat, dense.T):
        original = rng.standard_normal((expected.shape[1], 16), np.float32)
        block = original.copy()
        error = np.linalg.norm(multiply(block) - expected @ original)
        assert error < (1e-2 if rounds else 1e-5) * np.linalg.norm(expected @ original)
        if not overwrites:
            np.testing.assert_allclose(block, original, rtol=1e-6)


@pytest.mark.usefixtures("small_jobs")
@pytest.mark.parametrize(
    "model", [fv.PPMI(7), fv.Eigenwords(7), fv.Eigenwords(7, window=3, method="one-step")]
)
def test_rounding_threads_and_spills_leave_the_vectors_alone(monkeypatch, model):
    corpus = fv.Corpus(topic_lines())

    def fit(n_jobs, max_memory):
        model.set_params(random_state=0, n_jobs=n_jobs, max_memory=max_memory)
        return model.fit(corpus).vectors_.matrix

    rounded = fit(1, "1GB")
    np.testing.assert_array_equal(fit(3, "100kB"), rounded)
    monkeypatch.setattr(ROUNDS, lambda _: False)
    exact = fit(1, "1GB")
    products = exact @ exact.T
    np.testing.assert_allclose(rounded @ rounded.T, products, atol=1e-2 * products.max())
