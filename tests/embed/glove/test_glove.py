import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from tests.helpers import topic_lines, topic_purity


@pytest.fixture(scope="module")
def topics():
    """Pairs across topics give small counts, to tell the large ones within a topic from."""
    mixed = [
        [a[0], b[0]]
        for a, b in zip(topic_lines(9000, seed=1), topic_lines(9000, seed=2), strict=True)
    ]
    return fv.Corpus(topic_lines() + mixed)


def test_it_recovers_planted_topics(topics):
    model = fv.GloVe(20, random_state=0).fit(topics)
    assert topic_purity(model.vectors_) > 0.99
    assert len(model.loss_curve_) == 15
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 10


def test_a_seed_gives_the_same_bytes_on_any_threads_and_budget(monkeypatch):
    monkeypatch.setattr("fastvec.embed.glove.blocks.JOB_PRODUCTS", 1e4)
    corpus = fv.Corpus(np.random.default_rng(0).integers(5000, size=(500, 100)))
    first, *others = (
        fv.GloVe(10, epochs=2, random_state=3, n_jobs=n, max_memory=memory).fit(corpus)
        for n, memory in [(1, "1GB"), (2, "1GB"), (7, "500kB")]
    )
    assert all((m.vectors_, m.loss_curve_) == (first.vectors_, first.loss_curve_) for m in others)


def test_a_matrix_gives_what_its_text_gives(topics):
    model, counts = fv.GloVe(8, epochs=2, random_state=0), fv.cooccurrence(topics)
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
