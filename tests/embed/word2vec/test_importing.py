"""`Word2Vec.load` on the models of gensim and fastText."""

import numpy as np
import pytest
from gensim import models
from scipy.special import expit

import fastvec as fv
from tests import gensim_layouts as old
from tests.helpers import topic_lines, topic_purity

LINES = topic_lines(600)
MORE = [[*line, f"{line[0][:2]}new"] for line in topic_lines(600, seed=1)]
SMALL = {"vector_size": 12, "min_count": 2, "workers": 1, "sample": 0}
HIERARCHICAL = {"hs": 1, "negative": 0}


def load_saved(theirs, tmp_path, **options):
    theirs.save(str(tmp_path / "m"), **options)
    return fv.Word2Vec.load(tmp_path / "m")


def probabilities(model, context):
    predicted = dict(model.predict(context, len(model.vectors_)))
    return [predicted[key] for key in model.vectors_]


def path_probabilities(hidden, node_rows, points, codes):
    """Return each word's probability under gensim's hierarchical softmax."""
    return [
        expit((1 - 2.0 * np.array(code)) * (node_rows[point] @ hidden)).prod()
        for point, code in zip(points, codes, strict=True)
    ]


def assert_training_goes_on(model, tmp_path):
    before = model.vectors_
    model.set_params(n_jobs=1).partial_fit(MORE)
    assert model.vectors_.keys()[: len(before)] == before.keys()
    assert len(model.vectors_) == len(before) + 8
    assert model.vectors_.counts.sum() == before.counts.sum() + sum(map(len, MORE))
    assert topic_purity(model.vectors_) > 0.95
    model.save(tmp_path / "m.fv")
    loaded = fv.Word2Vec.load(tmp_path / "m.fv")
    assert loaded.vectors_ == model.vectors_
    assert loaded.predict(["t1w1"]) == model.predict(["t1w1"])


def test_options_carry_over(tmp_path):
    theirs = models.FastText(
        LINES[:50],
        **SMALL | {"sample": 0.01, "sg": 1, "window": 3, "negative": 7, "ns_exponent": 0.5},
        **{"epochs": 2, "alpha": 0.04, "seed": 9, "max_final_vocab": 500},
        **{"min_n": 2, "max_n": 4, "bucket": 300},
    )
    expected = fv.Word2Vec(12, min_count=2, subsample=0.01, window=3, negatives=7, epochs=2)
    expected.set_params(noise_exponent=0.5, learning_rate=0.04, random_state=9, max_vocab=500)
    expected.set_params(architecture="skipgram", subwords=(2, 4), buckets=300)
    assert load_saved(theirs, tmp_path).get_params() == expected.get_params()


@pytest.mark.parametrize("kind", ["Word2Vec", "FastText"])
@pytest.mark.parametrize("sg", [0, 1])
def test_negative_sampling_predicts_as_gensim_and_goes_on(tmp_path, kind, sg):
    buckets = {"bucket": 5000} if kind == "FastText" else {}
    theirs = getattr(models, kind)(LINES, sg=sg, epochs=10, **SMALL, **buckets)
    model = load_saved(theirs, tmp_path, sep_limit=1)
    np.testing.assert_array_equal(model.context_vectors_.matrix, theirs.syn1neg)
    context = ["t1w1", "t1w2", "t1w1"]
    expected = dict(theirs.predict_output_word(context))
    assert dict(model.predict(context)) == pytest.approx(expected, rel=1e-4)
    assert dict(model.predict(context, correct_for_noise=True)) != pytest.approx(expected, rel=0.01)
    assert_training_goes_on(model, tmp_path)
    assert model.predict(context) == model.predict(context, correct_for_noise=False)
    model.fit(LINES)
    assert model.predict(context) == model.predict(context, correct_for_noise=True)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_the_hierarchical_softmax_keeps_gensims_tree(tmp_path, protocol):
    theirs = models.Word2Vec(LINES, sg=1, **SMALL, **HIERARCHICAL)
    model = load_saved(theirs, tmp_path, pickle_protocol=protocol)
    paths = theirs.wv.expandos["point"], theirs.wv.expandos["code"]
    expected = path_probabilities(theirs.wv["t1w1"], theirs.syn1, *paths)
    np.testing.assert_allclose(probabilities(model, ["t1w1"]), expected, rtol=1e-4)
    assert_training_goes_on(model, tmp_path)


@pytest.mark.parametrize("python2", [False, True])
@pytest.mark.parametrize("version", ["0.12", "1.0", "3.3"])
def test_old_layouts_give_options_and_output_rows(tmp_path, version, python2):
    (tmp_path / "m").write_bytes(old.dumps(old.word2vec(version), python2))
    model = fv.Word2Vec.load(tmp_path / "m")
    expected = fv.Word2Vec(3, min_count=2, subsample=0.01, window=2, negatives=3, epochs=4)
    expected.set_params(architecture="skipgram", noise_exponent=0.75)
    assert repr(model) == repr(expected.set_params(learning_rate=0.03, random_state=7))
    np.testing.assert_array_equal(model.context_vectors_.matrix, old.OUTPUTS)
    (tmp_path / "m").write_bytes(old.dumps(old.word2vec(version, **HIERARCHICAL), python2))
    expected = path_probabilities(old.VECTORS[0], old.OUTPUTS, old.POINTS, old.CODES)
    found = probabilities(fv.Word2Vec.load(tmp_path / "m"), ["the"])
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("points", [[2, 2, 0], [2, 1, 9], [1, 1, 0]])
def test_paths_that_form_no_tree_are_refused(tmp_path, monkeypatch, points):
    monkeypatch.setattr(old, "POINTS", [*old.POINTS[:3], points])
    (tmp_path / "m").write_bytes(old.dumps(old.word2vec("3.3", **HIERARCHICAL)))
    with pytest.raises(ValueError, match="the tree is damaged"):
        fv.Word2Vec.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("option", "value"),
    [("hs", 1), ("cbow_mean", 0), ("shrink_windows", False), ("min_alpha", 0.02)],
)
def test_an_option_that_cannot_carry_over_is_named(tmp_path, option, value):
    theirs = models.Word2Vec(LINES[:50], **SMALL, **{option: value})
    with pytest.warns(UserWarning, match=f"do not carry over: {option}={value}") as warned:
        assert load_saved(theirs, tmp_path).objective == "negative"
    assert warned[0].filename == __file__


def test_locked_words_stay_frozen_and_added_words_can_train(tmp_path):
    theirs = models.Word2Vec(LINES, **SMALL)
    theirs.wv["<pad>"] = np.ones(12)
    theirs.wv.vectors_lockf = np.float32(np.arange(len(theirs.wv)) >= 2)
    model = load_saved(theirs, tmp_path).partial_fit([[*line, "<pad>"] for line in LINES])
    has_moved = (model.vectors_.matrix != theirs.wv.vectors).any(axis=1)
    assert has_moved.tolist() == [False, False] + [True] * (len(theirs.wv) - 2)


def test_files_without_a_whole_model_are_refused(tmp_path):
    theirs = models.Word2Vec(LINES[:50], **SMALL)
    with pytest.raises(ValueError, match=r"KeyedVectors, and no whole model.*init="):
        load_saved(theirs.wv, tmp_path)
    with pytest.raises(ValueError, match="no output rows"):
        load_saved(theirs, tmp_path, ignore=["syn1neg"])
    with pytest.raises(ValueError, match="holds gensim's Phrases"):
        load_saved(models.Phrases(LINES[:5]), tmp_path)
    for format, message in ("fasttext", "no output rows"), ("text", "holds no Word2Vec"):
        fv.Vectors.from_gensim(theirs).save(tmp_path / "v", format)
        with pytest.raises(ValueError, match=message):
            fv.Word2Vec.load(tmp_path / "v")


@pytest.mark.parametrize("loss", ["ns", "hs", "softmax"])
def test_a_fasttext_model_goes_on_from_its_loss(tmp_path, loss):
    import fasttext

    # Equal counts make ties, which fastText breaks in its own way when it builds its tree.
    words = [[f"t{topic}w{word}" for word in range(12)] for topic in range(8)]
    rng = np.random.default_rng(0)
    lines = [rng.permutation(line + line[:4]).tolist() for _ in range(60) for line in words]
    (tmp_path / "text").write_text(" ".join(" ".join(line) for line in lines))
    # With ten threads or fewer, fastText leaves part of its matrix uninitialised.
    options = {"dim": 12, "bucket": 3000, "t": 1.0, "ws": 3, "thread": 11, "verbose": 0}
    theirs = fasttext.train_unsupervised(str(tmp_path / "text"), loss=loss, **options)
    theirs.save_model(str(tmp_path / "m.bin"))
    model = fv.Word2Vec.load(tmp_path / "m.bin")
    assert (model.window, model.subwords, model.buckets) == (3, (3, 6), 3000)
    np.testing.assert_allclose(model.vectors_["t1x"], theirs["t1x"], atol=1e-6)
    if loss != "hs":
        np.testing.assert_array_equal(model.context_vectors_.matrix, theirs.get_output_matrix())
    for topic in words:  # Rows that do not fit the tree would predict other topics.
        assert {key for key, _ in model.predict(topic, 8)} <= set(topic)
    assert_training_goes_on(model, tmp_path)


def test_a_fasttext_file_that_is_cut_in_its_outputs_is_refused(tmp_path):
    fv.Word2Vec(4, epochs=1).fit(LINES).save(path := tmp_path / "m.bin", "fasttext")
    assert fv.Word2Vec.load(path).epochs == 1
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut short in its output rows"):
        fv.Word2Vec.load(path)
