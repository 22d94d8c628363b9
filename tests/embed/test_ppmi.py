import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from benchmarks.quality.corpora import topics
from fastvec.cli import main
from fastvec.embed.ppmi import positive_pmi
from fastvec.linalg.sparse import SparseRows

LINES = st.lists(st.lists(st.integers(0, 12), max_size=9), max_size=12).map(lambda x: [[0, 1], *x])


def dense_ppmi(counts, smoothing):
    totals = counts.sum(axis=1, dtype=float)
    contexts = np.where(totals > 0, totals**smoothing, 0)
    expected = np.outer(totals, contexts / contexts.sum())
    return np.log(np.maximum(counts / np.where(expected > 0, expected, 1), 1))


@given(LINES, st.sampled_from([0, 0.75, 1]), st.integers(1, 3))
def test_the_matrix_and_its_transpose_follow_the_formula(monkeypatch, lines, smoothing, n_threads):
    monkeypatch.setattr("fastvec.embed.ppmi.JOB_ENTRIES", 7)
    counts = fv.cooccurrence(lines, 3, min_count=1).matrix
    expected = dense_ppmi(counts.toarray(), smoothing)
    matrix, transposed = positive_pmi(SparseRows.from_scipy(counts), smoothing, n_threads, 64)
    np.testing.assert_allclose(matrix.to_scipy().toarray(), expected, atol=1e-5)
    np.testing.assert_allclose(transposed.to_scipy().toarray(), expected.T, atol=1e-5)


@pytest.mark.parametrize("scaling", [0, 0.5, 1])
def test_the_vectors_are_the_scaled_left_singular_vectors(scaling):
    lines = topics(20, 4, 500, 10).lines
    model = fv.PPMI(4, window=4, scaling=scaling, random_state=0).fit(lines)
    left, values, _ = np.linalg.svd(dense_ppmi(fv.cooccurrence(lines, 4).matrix.toarray(), 0.75))
    expected = left[:, :4] * values[:4] ** scaling
    matrix = model.vectors_.matrix
    np.testing.assert_allclose(model.singular_values_, values[:4], rtol=1e-4)
    np.testing.assert_allclose(matrix @ matrix.T, expected @ expected.T, atol=1e-3)


@pytest.mark.parametrize("shape", [(20, 4, 2000, 20), (500, 10, 5000, 10)])
def test_it_recovers_planted_topics_at_its_defaults(shape):
    text = topics(*shape)
    assert text.score(fv.PPMI().fit(text.lines).vectors_)["purity"] > 0.97


def test_dimensions_past_the_rank_and_words_without_neighbours_are_zero():
    model = fv.PPMI(30, min_count=1).fit(["a b", "c d", "alone"])
    assert np.count_nonzero(model.singular_values_) == 4
    assert not model.vectors_.matrix[:, 4:].any()
    assert [key for key, row in model.vectors_.items() if not row.any()] == ["alone"]


def test_a_seed_gives_the_same_bytes_on_any_threads_and_in_any_memory():
    corpus = fv.Corpus(topics().lines)
    first = fv.PPMI(20, random_state=1, n_jobs=1).fit(corpus).vectors_
    assert fv.PPMI(20, random_state=1, n_jobs=3, max_memory="1MB").fit(corpus).vectors_ == first


def test_a_text_without_associations_is_refused():
    with pytest.raises(ValueError, match="no two words meet more often than by chance"):
        fv.PPMI().fit(["a a a a a a"])


def test_the_command_trains_it(tmp_path):
    (tmp_path / "text.txt").write_text("the cat purrs\nthe kitten purrs\na car honks\n" * 5)
    options = "--model", "ppmi", "--dim", "4", "--smoothing", "1", "-o", str(tmp_path / "v.fv")
    assert main(["train", str(tmp_path / "text.txt"), *options]) == 0
    assert fv.load(tmp_path / "v.fv").most_similar("cat", 1)[0][0] == "kitten"
