import gzip
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import fastvec as fv
from tests.helpers import run_python, topic_lines, topic_purity

MODELS = [
    {"architecture": architecture, "objective": objective}
    for architecture in ("skipgram", "cbow")
    for objective in ("negative", "hierarchical", "softmax")
]
ABC = [["a", "b", "c"]] * 100


@pytest.fixture(scope="module")
def topics():
    return fv.Corpus(topic_lines())


@pytest.mark.parametrize("options", [*MODELS, {"window": None}, {"window": 30, "negatives": 20}])
def test_it_recovers_planted_topics(topics, options):
    model = fv.Word2Vec(20, subsample=0, random_state=0, **options).fit(topics)
    assert topic_purity(model.vectors_) > 0.99
    assert len(model.loss_curve_) == 5
    assert model.loss_curve_[-1] < model.loss_curve_[0]
    predicted = model.predict(["t3w1", "t3w2", "unknown"], k=96)
    assert {key[:2] for key, _ in predicted[:12]} == {"t3"}
    assert sum(chance for _, chance in predicted) == pytest.approx(1)


@pytest.mark.parametrize("options", MODELS)
def test_many_threads_keep_the_quality_of_one(monkeypatch, topics, options):
    monkeypatch.setattr("fastvec.embed.sgd.schedule.JOB_PRODUCTS", 1e6)
    one, many = (fv.Word2Vec(20, subsample=0, n_jobs=n, **options).fit(topics) for n in (1, 8))
    assert topic_purity(many.vectors_) > 0.99
    assert many.loss_curve_[-1] < 1.1 * one.loss_curve_[-1]


@pytest.mark.parametrize("objective", ["negative", "hierarchical", "softmax"])
def test_predicted_probabilities_match_the_text(objective):
    lines = [["x", "a"]] * 3000 + [["x", "b"]] * 1000
    np.random.default_rng(0).shuffle(lines)
    model = fv.Word2Vec(8, objective=objective, subsample=0, random_state=0).fit(lines)
    chances = dict(model.predict("x"))
    assert chances["a"] == pytest.approx(0.75, abs=0.1)
    assert chances["b"] == pytest.approx(0.25, abs=0.1)


def test_a_one_pass_corpus_trains_every_epoch():
    model = fv.Word2Vec(subsample=0).fit(iter([["a", "b"]] * 100))
    assert len(model.loss_curve_) == 5
    assert min(model.loss_curve_) > 0


def test_the_end_of_a_very_long_line_is_trained():
    line = [f"filler{i}" for i in range(10_000)] + ["x", "y"] * 500
    model = fv.Word2Vec(min_count=1, subsample=0).fit([line])
    assert np.linalg.norm(model.vectors_[["x", "y"]], axis=1).min() > 0.5


def test_a_compressed_file_gives_the_same_vectors(tmp_path):
    (tmp_path / "c.txt").write_bytes(b"a b c\n" * 100)
    (tmp_path / "c.txt.gz").write_bytes(gzip.compress(b"a b c\n" * 100))
    plain, packed = (
        fv.Word2Vec(subsample=0, n_jobs=1, random_state=0).fit(tmp_path / name).vectors_
        for name in ("c.txt", "c.txt.gz")
    )
    assert plain == packed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "empty"),
        ([[], ""], "empty"),
        ([["a", "b"]], "min_count=5 removes every word"),
        ([["a"] * 9], "needs two words"),
        (["a", "b"] * 9, "no line has two words"),
    ],
)
def test_a_corpus_with_nothing_to_learn(source, message):
    with pytest.raises(ValueError, match=message):
        fv.Word2Vec().fit(source)


@pytest.mark.parametrize(
    "option",
    [
        {"dim": 0},
        {"dim": 2.5},
        {"window": 0},
        {"window": 10**6},
        {"negatives": 0},
        {"epochs": 0},
        {"min_count": -1},
        {"max_vocab": 0},
        {"learning_rate": 0},
        {"learning_rate": float("nan")},
        {"subsample": -1},
        {"architecture": "sg"},
        {"objective": None},
        {"n_jobs": 0},
        {"random_state": -1},
        {"progress": "yes"},
    ],
)
def test_a_senseless_option_is_named_before_any_reading(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        fv.Word2Vec(**option).fit("no such file")


@pytest.mark.parametrize("options", MODELS)
def test_the_loss_is_finite_and_divergence_is_an_error(options):
    model = fv.Word2Vec(subsample=0, **options).fit(ABC)
    assert 0 < min(model.loss_curve_) <= max(model.loss_curve_) < 5
    before = model.vectors_
    with pytest.raises(ValueError, match="learning_rate"):
        model.set_params(learning_rate=1e6).fit(ABC * 10)
    assert model.vectors_ is before


def test_the_vocabulary_cut():
    lines = [["a", "a", "a", "b", "b", "c"]] * 3
    assert list(fv.Word2Vec(subsample=0).fit(lines).vectors_) == ["a", "b"]
    vectors = fv.Word2Vec(subsample=0, min_count=1, max_vocab=2).fit(lines).vectors_
    assert (list(vectors), vectors.counts.tolist()) == (["a", "b"], [9, 6])


def test_a_seed_gives_the_same_bytes_in_another_process():
    code = """
        import fastvec as fv
        model = fv.Word2Vec(4, n_jobs=1, random_state=1, subsample=0)
        v = model.fit([["b", "a", "c"]] * 50).vectors_
        print(list(v), v.matrix.tobytes())
    """
    assert run_python(code, PYTHONHASHSEED="1") == run_python(code, PYTHONHASHSEED="2")


def test_an_error_in_the_source_leaves_no_model():
    def lines():
        yield from ABC * 1000
        raise RuntimeError("halfway")

    model = fv.Word2Vec()
    with pytest.raises(RuntimeError, match="halfway"):
        model.fit(lines())
    assert not hasattr(model, "vectors_")
    with pytest.raises(ValueError, match="call fit"):
        model.predict("a")


def test_it_saves_pickles_and_clones(tmp_path, topics):
    model = fv.Word2Vec(np.int64(8), objective="hierarchical", epochs=1).fit(topics)
    model.save(tmp_path / "model.fv")
    for other in fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model)):
        assert (other.vectors_, other.loss_curve_) == (model.vectors_, model.loss_curve_)
        assert other.predict("t1w1 t1w2") == model.predict("t1w1 t1w2")
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(model, "context_vectors_")


def test_context_vectors_score_true_pairs_higher(topics):
    model = fv.Word2Vec(20, subsample=0).fit(topics)
    scores = model.context_vectors_[["t0w1", "t1w1"]] @ model.vectors_["t0w0"]
    assert scores[0] > scores[1] + 2


def test_the_bar_shows_words_a_second_but_not_in_a_pipe(topics, capsys):
    fv.Word2Vec(4).fit(topics)
    assert capsys.readouterr() == ("", "")
    fv.Word2Vec(4, progress=True).fit(topics)
    assert "words/s" in capsys.readouterr().err


@pytest.mark.parametrize("options", MODELS)
def test_long_lines_as_windows_are_stable_at_the_default_rate(rng, options):
    lines = rng.zipf(1.3, (60, 200)) % 300
    model = fv.Word2Vec(16, window=None, subsample=0, epochs=3, **options).fit(lines)
    assert model.loss_curve_[-1] < 6
