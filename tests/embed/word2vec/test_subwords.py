import numpy as np
import pytest
from gensim.models.fasttext import load_facebook_model, load_facebook_vectors

import fastvec as fv
from tests.helpers import topic_lines, topic_purity

SMALL = {"subsample": 0, "subwords": (3, 6), "random_state": 0}
ODD_WORDS = ["café", "日本", "a", "</s>"]
UNSEEN = ["t3w99", "cafés", "日本語", "zzzz"]


@pytest.fixture(scope="module")
def model():
    lines = [*topic_lines(300), *[ODD_WORDS] * 20]
    return fv.Word2Vec(12, buckets=5000, **SMALL).fit(lines)


@pytest.mark.parametrize("objective", ["negative", "hierarchical", "softmax"])
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_unseen_words_land_in_their_topic(architecture, objective):
    model = fv.Word2Vec(20, architecture=architecture, objective=objective, **SMALL)
    vectors = model.fit(topic_lines()).vectors_
    assert topic_purity(vectors) > 0.99
    assert 0 < model.loss_curve_[-1] < model.loss_curve_[0]
    assert "t3w99" not in vectors
    assert {key[:2] for key, _ in vectors.most_similar("t3w99", 8)} == {"t3"}


def test_many_racing_threads_learn_the_topics(monkeypatch):
    monkeypatch.setattr(
        "fastvec.embed.sgd.schedule.JOB_PRODUCTS", 2e6
    )  # so that there are many jobs
    model = fv.Word2Vec(20, subsample=0, subwords=(3, 6), n_jobs=8).fit(topic_lines())
    assert topic_purity(model.vectors_) > 0.99


def test_ngrams_that_every_word_shares_do_no_harm(rng):
    topics = rng.permutation(400).reshape(20, 20)
    lines = [[f"item_0000{i:03}" for i in rng.choice(topics[t % 20], 10)] for t in range(5000)]
    vectors = fv.Word2Vec(20, **SMALL).fit(lines).vectors_
    near = vectors.search([f"item_0000{i:03}" for i in topics[0]], 10).keys
    assert {int(key[-3:]) for keys in near for key in keys} <= set(topics[0])


def test_only_buckets_in_use_take_memory(tmp_path):
    fv.Word2Vec(buckets=2**31 - 1, epochs=1, **SMALL).fit(topic_lines(100)).save(tmp_path / "m.fv")
    assert (tmp_path / "m.fv").stat().st_size < 1e6


def test_a_saved_model_answers_the_same(tmp_path, model):
    model.save(tmp_path / "m.fv")
    loaded = fv.load(tmp_path / "m.fv")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.vectors_[UNSEEN], model.vectors_[UNSEEN])


def test_a_word_too_short_for_any_ngram_is_zero():
    vectors = fv.Word2Vec(4, subwords=(5, 5), subsample=0).fit([["a", "b"]] * 50).vectors_
    assert vectors["a"].any()
    assert not vectors["x"].any()
    assert vectors.similarity("x", "a") == 0


@pytest.mark.parametrize("whole", [False, True])
def test_fasttext_gensim_and_fastvec_open_our_file(tmp_path, model, whole):
    import fasttext

    path, vectors = str(tmp_path / "m.bin"), model.vectors_
    (model if whole else vectors).save(path, format="fasttext")
    words, theirs = [*vectors, *UNSEEN], fasttext.load_model(path)
    assert theirs.get_words(include_freq=True)[1].tolist() == vectors.counts.tolist()
    assert theirs.words == list(vectors)
    np.testing.assert_allclose([theirs[word] for word in words], vectors[words], atol=1e-5)
    np.testing.assert_allclose(fv.load(path)[words], vectors[words], atol=1e-5)
    words.remove("</s>")  # gensim gives it n-grams, and fastText does not
    np.testing.assert_allclose(load_facebook_vectors(path)[words], vectors[words], atol=1e-5)
    if whole:
        outputs = model.context_vectors_.matrix
        np.testing.assert_array_equal(theirs.get_output_matrix(), outputs)
        np.testing.assert_array_equal(load_facebook_model(path).syn1neg, outputs)


def test_fasttext_opens_vectors_without_ngrams(tmp_path, vectors):
    vectors.save(tmp_path / "v.bin", "fasttext")
    theirs = pytest.importorskip("fasttext").load_model(str(tmp_path / "v.bin"))
    np.testing.assert_array_equal([theirs[word] for word in vectors], vectors.matrix)
    assert fv.load(tmp_path / "v.bin") == vectors
    with pytest.raises(ValueError, match="zero byte"):
        fv.Vectors(["a\0b"], [[1]]).save(tmp_path / "v.bin", "fasttext")
    assert fv.load(tmp_path / "v.bin") == vectors


def test_training_goes_on_from_a_fasttext_file(tmp_path, model):
    model.save(tmp_path / "m.bin", "fasttext")
    start, lines = fv.load(tmp_path / "m.bin"), [["t3w99", "t3w1"]] * 10
    tuned = fv.Word2Vec(12, buckets=5000, init=start, learning_rate=1e-7, **SMALL).fit(lines)
    np.testing.assert_allclose(
        tuned.vectors_[["t3w1", "cafés"]], start[["t3w1", "cafés"]], atol=1e-4
    )
    assert tuned.vectors_.similarity("t3w99", start["t3w99"]) > 0.99
    with pytest.raises(ValueError, match="buckets=5000"):
        fv.Word2Vec(12, init=start, **SMALL).fit(lines)


@pytest.mark.parametrize("subwords", [3, (3,), (0, 3), (4, 3), "36", (3.0, 6)])
def test_senseless_lengths(subwords):
    with pytest.raises((TypeError, ValueError), match="subwords"):
        fv.Word2Vec(subwords=subwords).fit("no such file")


def test_integer_keys_and_divergence_are_errors():
    with pytest.raises(ValueError, match="strings"):
        fv.Word2Vec(**SMALL).fit([[1, 2]] * 10)
    with pytest.raises(ValueError, match="learning_rate"):
        fv.Word2Vec(learning_rate=1e6, **SMALL).fit([["a", "b", "c"]] * 1000)


def test_words_that_share_n_grams_start_alike():
    lines = [["walking", "xylophone"], ["walkings", "qqqzzz"]] * 5
    model = fv.Word2Vec(subwords=(3, 6), subsample=0, learning_rate=1e-9).fit(lines)
    assert model.vectors_.similarity("walking", "walkings") > 0.5
    assert abs(model.vectors_.similarity("walking", "qqqzzz")) < 0.3
