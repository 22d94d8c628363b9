import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.embed.glove.defaults import CLASSIC, choose_options
from fastvec.embed.glove.given_counts import is_symmetric
from fastvec.linalg.sparse import SparseRows
from tests.helpers import topic_lines, topic_purity


def glove_log_counts(model):
    contexts = model.context_vectors_.matrix
    words = model.vectors_.matrix - contexts
    return words @ contexts.T + model.biases_[:, None] + model.context_biases_


@pytest.fixture(scope="module")
def topics():
    """Pairs across topics give small counts, to tell the large ones within a topic from."""
    mixed = [
        [a[0], b[0]]
        for a, b in zip(topic_lines(9000, seed=1), topic_lines(9000, seed=2), strict=True)
    ]
    return fv.Corpus(topic_lines() + mixed)


@pytest.mark.parametrize(("start", "fall"), [("ppmi", 2), ("random", 10)])
def test_it_recovers_planted_topics(topics, start, fall):
    model = fv.GloVe(20, start=start, random_state=0).fit(topics)
    assert topic_purity(model.vectors_) > 0.99
    assert len(model.loss_curve_) == 15
    assert model.loss_curve_[-1] < model.loss_curve_[0] / fall


def test_the_chosen_options_repeat_the_fit_and_are_saved(topics, tmp_path):
    model = fv.GloVe(8, x_max=7, random_state=0).fit(topics)
    chosen = {"start": "ppmi", "window": 20, "x_max": 7, "epochs": 15, "learning_rate": 0.067}
    assert model.options_.items() >= chosen.items()
    assert fv.GloVe(**model.options_).fit(topics).vectors_ == model.vectors_
    model.save(tmp_path / "model.fv")
    loaded = fv.load(tmp_path / "model.fv")
    assert (loaded.options_, loaded.epochs) == (model.options_, "auto")


def test_a_large_text_gets_a_narrower_window_and_fewer_and_shorter_steps():
    chosen = choose_options(True, n_words=50_000, n_tokens=20_000_000)
    assert (chosen["window"], chosen["epochs"], chosen["learning_rate"]) == (10, 3, 0.03)


def test_the_classic_settings_serve_where_the_ppmi_does_not(topics):
    given = fv.Vectors(["a"], [[1, 2]])
    models = [
        fv.GloVe(2, start="random").fit(topics),
        fv.GloVe(2, learning_rate=0.6).fit(topics),
        fv.GloVe(2).fit(fv.cooccurrence(topics, context="left")),
        fv.GloVe(2, init=given).fit(["a b"] * 9),
    ]
    assert all(model.options_.items() >= CLASSIC.items() for model in models)
    old = fv.load(Path(__file__).parents[2] / "stored/format-1/glove.fv")
    assert old.start == old.options_["start"] == "random"
    with pytest.raises(ValueError, match="needs symmetric counts"):
        fv.GloVe(start="ppmi").fit(fv.cooccurrence(topics, context="left"))
    with pytest.raises(ValueError, match="two different starts"):
        fv.GloVe(2, start="ppmi", init=given).fit(topics)


@pytest.mark.parametrize("scale", [1e-40, 1, 1e37])
def test_symmetry_is_told_at_any_scale(rng, scale):
    upper = np.triu(rng.random((50, 50)), 1) * scale
    cycle = np.roll(np.eye(50), 1, axis=0) * scale  # Its rows and columns have equal sums.
    for matrix, expected in [(upper + upper.T, True), (upper, False), (cycle, False)]:
        counts = scipy.sparse.csr_array(matrix)
        assert is_symmetric(SparseRows.from_scipy(counts), 1) == expected
        assert np.isfinite(fv.GloVe(4).fit(counts).vectors_.matrix).all()


def test_the_start_is_a_multiple_of_the_vectors_of_ppmi(topics):
    model = fv.GloVe(7, window=5, epochs=1, learning_rate=1e-9).fit(topics)
    ours = model.vectors_.matrix
    theirs = (
        fv.PPMI(7, window=5, smoothing=0.85, shift=0.5, scaling=0.5).fit(topics).vectors_.matrix
    )
    assert np.corrcoef((ours @ ours.T).ravel(), (theirs @ theirs.T).ravel())[0, 1] > 0.98


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_the_rows_and_biases_fit_symmetric_counts_from_their_ppmi(rng, scale):
    words = rng.normal(0, 0.5, (300, 2))
    logs = words @ words.T + np.log(scale)
    counts = scipy.sparse.csr_array(np.exp(logs))
    model = fv.GloVe(4, x_max=scale, random_state=0).fit(counts)
    assert model.options_["start"] == "ppmi"
    assert np.abs(glove_log_counts(model) - logs).mean() < 0.05


def test_a_seed_gives_the_same_bytes_on_any_threads_and_budget(monkeypatch):
    monkeypatch.setattr("fastvec.embed.glove.blocks.JOB_PRODUCTS", 1e4)
    corpus = fv.Corpus(np.random.default_rng(0).integers(5000, size=(500, 100)))
    first, *others = (
        fv.GloVe(10, epochs=2, random_state=3, n_jobs=n, max_memory=memory).fit(corpus)
        for n, memory in [(1, "1GB"), (2, "1GB"), (7, "500kB")]
    )
    assert all((m.vectors_, m.loss_curve_) == (first.vectors_, first.loss_curve_) for m in others)


def test_a_matrix_gives_what_its_text_gives(topics):
    model, counts = fv.GloVe(8, window=10, epochs=2, random_state=0), fv.cooccurrence(topics)
    expected, before = model.fit(topics).vectors_, counts.matrix.copy()
    assert model.fit(counts).vectors_ == expected
    assert model.vectors_.counts.tolist() == expected.counts.tolist()
    with pytest.raises(TypeError, match="csr_array"):
        model.fit(counts.matrix.toarray().astype(int))
    assert model.fit(counts.matrix.tocoo().astype(float), keys=counts.keys).vectors_ == expected
    assert list(model.fit(counts.matrix).vectors_) == list(range(96))
    assert (counts.matrix != before).nnz == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, -1], [1, 1]], "row 0, column 1 holds -1"),
        ([[1, 0], [np.nan, 1]], "row 1, column 0 holds nan"),
        ([[1, 0], [0, 1e300]], "holds inf"),
        ([[1, 2, 3], [1, 2, 3]], "square"),
        ([[0, 0], [0, 0]], "all zeros"),
    ],
)
def test_a_bad_matrix(rows, message):
    with pytest.raises(ValueError, match=message):
        fv.GloVe().fit(scipy.sparse.csr_array(rows))


def test_a_start_from_given_vectors(topics, tmp_path):
    given = fv.GloVe(8).fit(topics).vectors_.head(50)
    model = fv.GloVe(8, init=given, epochs=1, learning_rate=1e-9).fit(topics)
    np.testing.assert_allclose(model.vectors_[list(given)], given.matrix, atol=1e-5)
    model.save(tmp_path / "model.fv")
    loaded = fv.load(tmp_path / "model.fv")
    assert (loaded.vectors_, loaded.loss_curve_) == (model.vectors_, model.loss_curve_)
    with pytest.raises(ValueError, match="init has 8 dimensions, but dim is 9"):
        fv.GloVe(9, init=given).fit(topics)


def test_the_loss_is_finite_and_divergence_is_an_error():
    losses = fv.GloVe().fit([["a", "b", "c"]] * 100).loss_curve_
    assert 0 < min(losses) <= max(losses) < 100
    with pytest.raises(ValueError, match="learning_rate"):
        fv.GloVe(learning_rate=1e6).fit([["a", "b", "c"]] * 1000)


@pytest.mark.parametrize("n_words", [3, 5, 10, 30, 100])
@pytest.mark.parametrize("spread", [0, 0.1, 1], ids="spread={}".format)
def test_small_sparse_matrices_of_full_weights_do_not_diverge(n_words, spread):
    for seed, (density, dim, epochs) in enumerate(product([0.03, 0.2], [1, 8, 100], [1, 3, 15])):
        rng = np.random.default_rng(seed)
        occurs = rng.random((n_words, n_words)) < density
        occurs[0, -1] = True
        counts = scipy.sparse.csr_array(occurs * np.exp(spread * rng.random(occurs.shape)))
        losses = fv.GloVe(dim, x_max=1, epochs=epochs, random_state=seed).fit(counts).loss_curve_
        assert losses[-1] <= losses[0] + 1e-3


@pytest.mark.parametrize(("start", "max_loss"), [("ppmi", 0.1), ("random", 0.01)])
def test_one_word_with_many_contexts_does_not_diverge(start, max_loss):
    counts = np.zeros((40, 40))
    counts[0, 1:] = counts[1:, 0] = 1
    for epochs in (1, 2, 3, 5, 15):
        model = fv.GloVe(x_max=1, epochs=epochs, start=start, random_state=0).fit(
            scipy.sparse.csr_array(counts)
        )
    assert model.loss_curve_[-1] < max_loss


@pytest.mark.parametrize("n_words", [30, 601])  # in one group, and in two of unequal size
@pytest.mark.parametrize("scale", [1e-9, 100, 1e12])
def test_the_rows_and_biases_fit_the_log_counts(rng, n_words, scale):
    words, contexts = rng.normal(0, 0.5, (2, n_words, 2))
    logs = words @ contexts.T + rng.normal(0, 0.5, (n_words, 1)) + np.log(scale)
    counts = scipy.sparse.csr_array(np.exp(logs))
    model = fv.GloVe(4, x_max=scale / 100, epochs=3000 // n_words, random_state=0).fit(counts)
    assert np.abs(glove_log_counts(model) - logs).mean() < 0.05


def test_context_vectors_and_biases_are_saved(topics, tmp_path):
    model = fv.GloVe(8, epochs=1).fit(topics)
    model.save(tmp_path / "model.fv")
    for copy in fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model)):
        assert copy.context_vectors_ == model.context_vectors_
        assert list(copy.context_vectors_) == list(model.vectors_)
        np.testing.assert_array_equal(glove_log_counts(copy), glove_log_counts(model))


@pytest.mark.parametrize("name", ["context_vectors_", "biases_", "context_biases_"])
def test_a_model_without_context_vectors_says_why(name, tmp_path):
    with pytest.raises(AttributeError, match="not fitted"):
        getattr(fv.GloVe(), name)
    old = fv.load(Path(__file__).parents[2] / "stored/format-1/glove.fv")
    old.save(tmp_path / "again.fv")
    for model in old, fv.load(tmp_path / "again.fv"), pickle.loads(pickle.dumps(old)):
        with pytest.raises(AttributeError, match=f"no {name}: .*earlier version.*fit it again"):
            getattr(model, name)
    assert len(getattr(old.fit(["a b"] * 9), name)) == 2


def test_the_log_has_the_counts_the_options_and_each_epoch(caplog):
    caplog.set_level("INFO", "fastvec")
    fv.GloVe(2, epochs=2, x_max=7).fit(["a b c"] * 9 + ["rare"])
    assert "6 distinct pairs, up to 20 words apart; 3 words cover 27 of 28 tokens" in caplog.text
    assert "GloVe: chose start='ppmi', window=20, learning_rate=0.067" in caplog.text
    assert "6 pairs: epochs=2, learning_rate=0.067, x_max=7," in caplog.text
    assert "GloVe: epoch 2, loss" in caplog.text
