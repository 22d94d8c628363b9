from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from benchmarks.quality.corpora import topics
from fastvec.cli import main
from fastvec.embed.cooccurrence.count_matrix import LocalCountMatrix
from fastvec.embed.cooccurrence.pmi import PmiFactors
from fastvec.linalg.sparse import SparseRows
from tests.helpers import run_python

LINES = st.lists(st.lists(st.integers(0, 12), max_size=9), max_size=12).map(lambda x: [[0, 1], *x])


def dense_ppmi(counts, smoothing, shift):
    totals = counts.sum(axis=1, dtype=float)
    contexts = np.where(totals > 0, totals**smoothing, 0)
    expected = np.outer(totals, contexts / contexts.sum()) / np.exp(shift)
    return np.log(np.maximum(counts / np.where(expected > 0, expected, 1), 1))


@given(LINES, st.sampled_from([0, 0.75, 1]), st.sampled_from([-1, 0, 0.5]), st.integers(1, 3))
def test_the_matrix_and_its_transpose_follow_the_formula(
    monkeypatch, lines, smoothing, shift, n_threads
):
    monkeypatch.setattr("fastvec.embed.cooccurrence.count_matrix.JOB_ENTRIES", 7)
    matrix = fv.cooccurrence(lines, 3, min_count=1).matrix
    expected = dense_ppmi(matrix.toarray(), smoothing, shift)
    counts = LocalCountMatrix((SparseRows.from_scipy(matrix),), n_threads)
    factors = PmiFactors.from_totals(counts.row_sums(), smoothing, shift)
    identity = np.eye(len(expected), dtype=np.float32)
    np.testing.assert_allclose(counts.with_ppmi(factors).matmat(identity), expected, atol=1e-5)
    transposed = counts.with_ppmi(factors.transpose()).matmat(identity)
    np.testing.assert_allclose(transposed, expected.T, atol=1e-5)
    np.testing.assert_array_equal(counts.matmat(identity), matrix.toarray())


@pytest.mark.parametrize("scaling", [0, 0.5, 1])
@pytest.mark.parametrize(("center", "power"), [(False, 0), (True, 0), (False, 0.3), (True, 0.3)])
def test_the_vectors_are_the_scaled_left_singular_vectors(scaling, center, power):
    lines = topics(20, 4, 500, 10, steepness=1).lines
    options = {"scaling": scaling, "center": center, "frequency_power": power}
    model = fv.PPMI(3, window=4, smoothing=0.75, shift=0.3, **options, random_state=0).fit(lines)
    counts = fv.cooccurrence(lines, 4).matrix.toarray()
    ppmi = dense_ppmi(counts, 0.75, 0.3)
    if center:
        ppmi -= np.outer(ppmi.sum(axis=1), ppmi.sum(axis=0)) / ppmi.sum()
    weights = (counts.sum(axis=1, keepdims=True) / counts.sum(axis=1).mean()) ** power
    left, values, _ = np.linalg.svd(weights * ppmi)
    expected = left[:, :3] * values[:3] ** scaling / weights
    matrix = model.vectors_.matrix
    np.testing.assert_allclose(model.singular_values_, values[:3], rtol=1e-4)
    np.testing.assert_allclose(matrix @ matrix.T, expected @ expected.T, atol=1e-3)


@pytest.mark.parametrize("shape", [(20, 4, 2000, 20), (500, 10, 5000, 10)])
def test_it_recovers_planted_topics_at_its_defaults(shape):
    text = topics(*shape)
    assert text.score(fv.PPMI().fit(text.lines).vectors_)["purity"] > 0.97


def test_dimensions_past_the_rank_and_words_without_neighbours_are_zero():
    model = fv.PPMI(30, min_count=1, center=False).fit(["a b", "c d", "alone"])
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


def test_an_earlier_file_keeps_the_options_that_it_was_fitted_by():
    model = fv.load(Path(__file__).parents[1] / "stored/format-2/ppmi.fv")
    assert (model.smoothing, model.shift, model.frequency_power, model.center) == (
        0.75,
        0,
        0,
        False,
    )


def test_the_count_models_do_not_wait_for_an_import_of_scipy():
    code = """
        import sys
        import fastvec as fv
        for trainer in (fv.PPMI, fv.GloVe, fv.Eigenwords):
            trainer(1).fit(["a b c", "d b e", "a e d"] * 9)
        print("scipy" in sys.modules)
    """
    assert run_python(code).strip() == "False"


@pytest.mark.parametrize(("steepness", "chosen"), [(0, [0.75, 0, 0.5]), (2, [0.85, 0.5, 0.4])])
def test_the_options_follow_the_skew_of_the_counts(steepness, chosen):
    lines = topics(steepness=steepness).lines
    model = fv.PPMI(8, random_state=0).fit(lines)
    assert [model.options_[name] for name in ("smoothing", "shift", "scaling")] == chosen
    assert fv.PPMI(**model.options_).fit(lines).vectors_ == model.vectors_


def test_the_command_trains_it(tmp_path):
    (tmp_path / "text.txt").write_text("the cat purrs\nthe kitten purrs\na car honks\n" * 5)
    options = (
        "--model",
        "ppmi",
        "--dim",
        "4",
        "--shift",
        "0",
        "--no-center",
        "-o",
        str(tmp_path / "v.fv"),
    )
    assert main(["train", str(tmp_path / "text.txt"), *options]) == 0
    assert fv.load(tmp_path / "v.fv").most_similar("cat", 1)[0][0] == "kitten"
