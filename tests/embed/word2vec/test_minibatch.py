"""Models that were trained in minibatches: their vectors, and all that is built on their rows."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import fastvec as fv
from fastvec.embed.sgd import hogwild
from fastvec.embed.word2vec.mixing import Mixing, Rows
from fastvec.vectors.subwords.subwords import Subwords
from tests.helpers import prose_lines, topic_purity, unit_rows

LINES = prose_lines()
SUBWORDS = {"subwords": (2, 3), "buckets": 5000}
NEWS = [[word.replace("dna", "novel") for word in line] for line in LINES if line[1][0] in "abcd"]


def fit(lines=LINES, dim=32, **options):
    options = {"architecture": "minibatch-cbow", "random_state": 0} | options
    return fv.Word2Vec(dim, **options).fit(lines)


@pytest.fixture(scope="module", params=[{}, SUBWORDS], ids=["words", "subwords"])
def trained(request):
    return fit(**request.param)


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


def test_neighbours_share_their_topic_and_part_of_speech(model):
    assert topic_purity(model.vectors_) > 0.95
    assert np.sum(unit_rows(model.vectors_.matrix).mean(axis=0) ** 2) < 0.1  # the mean cosine


def test_the_published_rows_predict_the_topic(model):
    context = ["dna", "dvb", "dnc", "dvd"]
    predicted = dict(model.predict(context, 200))
    of_topics = [
        sum(p for word, p in predicted.items() if word[:2] in (f"{t}n", f"{t}v")) for t in "db"
    ]
    assert of_topics[0] > 0.7 > 0.02 > of_topics[1]
    offers = model.context_vectors_.search(model.vectors_.embed([context]), 5, metric="dot").keys
    assert {word[0] for word in offers[0]} == {"d"}


def test_an_update_adds_words_and_leaves_absent_ones_alone(model):
    before, contexts = model.vectors_, model.context_vectors_
    after = model.partial_fit(NEWS).vectors_
    assert after.most_similar("novel", 1)[0][0][:2] == "dn"
    absent = [word for word in before if word[0] in "efgh"]
    np.testing.assert_array_equal(after[absent], before[absent])
    np.testing.assert_array_equal(model.context_vectors_[absent], contexts[absent])
    assert 0.9 < after.similarity("dnb", before["dnb"]) < 1
    assert topic_purity(after) > 0.95


def test_frozen_words_keep_their_bytes(model):
    before = model.vectors_
    for _ in range(3):
        after = model.set_params(freeze=list(before)).partial_fit(NEWS).vectors_
    np.testing.assert_array_equal(after[list(before)], before.matrix)
    assert after.most_similar("novel", 1)[0][0][:2] == "dn"


def test_a_half_life_lets_a_word_change_its_topic(model):
    moved = [[word.replace("dna", "bna") for word in line] for line in LINES if line[1][0] != "b"]
    model.set_params(half_life=1)
    for night in range(5):
        model.partial_fit(moved[night::5])
    assert {word[0] for word, _ in model.vectors_.most_similar("bna", 5)} == {"d"}


def test_a_given_rate_goes_on_by_plain_sgd_from_the_published_rows(model):
    before = model.vectors_
    model.set_params(architecture="auto", learning_rate=1e-7).partial_fit(LINES[:200])
    assert model.options_["architecture"] == "cbow"
    np.testing.assert_allclose(model.vectors_.matrix, before.matrix, atol=1e-2)
    with pytest.raises(ValueError, match="cannot go on"):
        model.set_params(architecture="minibatch-cbow").partial_fit(NEWS)


def test_a_saved_or_pickled_model_goes_on_to_the_same_bytes(model, tmp_path):
    model.retire("hvl").save(tmp_path / "m.fv")
    copies = fv.load(tmp_path / "m.fv"), pickle.loads(pickle.dumps(model))
    expected = model.partial_fit(NEWS).vectors_
    assert [copy.partial_fit(NEWS).vectors_ for copy in copies] == [expected] * 2


def test_fasttext_gives_the_same_vectors(model, tmp_path):
    model.save(tmp_path / "m.bin", "fasttext")
    theirs = pytest.importorskip("fasttext").load_model(str(tmp_path / "m.bin"))
    words = [*model.vectors_, *["dnax"] * bool(model.subwords)]
    np.testing.assert_allclose([theirs[word] for word in words], model.vectors_[words], atol=1e-4)
    np.testing.assert_array_equal(theirs.get_output_matrix(), model.context_vectors_.matrix)


def test_an_unseen_word_lies_among_those_that_share_its_ngrams():
    vectors = fit(**SUBWORDS).vectors_
    assert {word[:2] for word, _ in vectors.most_similar("dnz", 3)} == {"dn"}


def test_a_run_resumes_to_the_same_bytes_and_its_callback_sees_the_mixed_vectors(tmp_path):
    seen = []
    whole = fit(epochs=4, callback=lambda epoch, loss, vectors: seen.append(vectors))
    assert seen[-1] == whole.vectors_
    fit(epochs=4, checkpoint=tmp_path / "run", callback=lambda epoch, *_: epoch == 2)
    assert fit(epochs=4, checkpoint=tmp_path / "run").vectors_ == whole.vectors_


@pytest.mark.parametrize(("n_words", "dim"), [(2, 2), (3, 40), (500, 20)])
def test_mixing_can_be_undone(rng, n_words, dim):
    inputs, outputs, ngrams = rng.standard_normal((3, n_words, dim), np.float32)
    inputs[:, -1] = ngrams[:, -1] = 1
    rows = Rows(inputs.copy(), outputs.copy(), Subwords(3, 6, n_words, ngrams.copy()))
    mixing = Mixing.fit(rows, rng.integers(1, 1000, n_words))
    mixing.mix(rows)
    assert (rows.inputs[:, -1] == 1).all()
    back = mixing.unmix(rows)
    np.testing.assert_allclose(
        [*back[:2], back.subwords.matrix], [inputs, outputs, ngrams], atol=1e-3
    )


@pytest.mark.parametrize(
    "burst", [["zero"] * 20_000, ["tick", "tock"] * 10_000, list("ABCDEFGH") * 2500]
)
@pytest.mark.parametrize("subsample", ["auto", 0])
def test_a_long_burst_of_a_few_words_spoils_no_other(burst, subsample):
    vectors = fit([*LINES, burst], subsample=subsample, epochs=10).vectors_
    assert topic_purity(vectors.drop(set(burst))) > 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"dim": 2},
        {"dim": 300, "epochs": 3},
        {"window": 1},
        {"window": 10_000},
        {"negatives": 1},
        {"negatives": 300, "epochs": 3},
        {"noise_exponent": -1},
        {"noise_exponent": 3},
        {"learning_rate": 0.8},
        {"epochs": 1},
    ],
    ids=str,
)
def test_far_options_train_and_lower_the_loss(options):
    model = fit(**options)
    assert model.loss_curve_[-1] <= model.loss_curve_[0]
    assert np.linalg.norm(model.vectors_.matrix, axis=1).max() < 50


def test_replicas_find_the_topics_repeatably(monkeypatch):
    alone = fit(n_jobs=1)
    monkeypatch.setattr("fastvec.embed.sgd.engine.count_replicas", lambda *_: 2)
    first, second = fit(n_jobs=2), fit(n_jobs=2)
    assert first.vectors_ == second.vectors_ != alone.vectors_
    assert topic_purity(first.vectors_) > 0.9  # The real limits give so few words one thread.


def test_sixteen_workers_with_private_rows_learn_what_one_does(monkeypatch):
    def take_turns(self, segments, round):
        jobs = self.schedule.jobs(segments, round, segments_per_job=4)
        totals = list(map(hogwild.train_job, itertools.cycle(self.workers), jobs))
        self.merge_hot_rows()
        return np.sum(totals, axis=0)

    def sixteen(setup, inputs, outputs, _):
        return hogwild.HogwildThreads(setup, inputs, outputs, 16)

    alone = fit(n_jobs=1, subsample=0)
    monkeypatch.setattr("fastvec.embed.sgd.hot_rows.MIN_MERGES", 1)  # Every row is then hot.
    monkeypatch.setattr("fastvec.embed.sgd.engine.HogwildThreads", sixteen)
    monkeypatch.setattr(hogwild.HogwildThreads, "train", take_turns)
    together = fit(subsample=0)
    assert together.loss_curve_[-1] == pytest.approx(alone.loss_curve_[-1], rel=0.05)
    assert topic_purity(together.vectors_) > topic_purity(alone.vectors_) - 0.03
