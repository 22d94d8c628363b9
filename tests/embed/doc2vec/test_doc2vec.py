import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from gensim.models.doc2vec import TaggedDocument, TaggedLineDocument
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastvec as fv
from fastvec.cli import main
from fastvec.io.container import write_state
from tests.helpers import run_python, topic_lines, topic_purity, unit_rows

LINES, NEW_LINES = topic_lines(400), topic_lines(100, seed=1)
TEXTS = [" ".join(line) for line in LINES]
ARCHITECTURES = {"dbow": {}, "dm": {"architecture": "dm"}, "words": {"train_words": True}}


def topics_of(lines):
    return np.array([int(line[0][1]) for line in lines])


def small(**options):
    return fv.Doc2Vec(**{"dim": 12, "epochs": 20, "random_state": 0} | options)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def model(request):
    return fv.Doc2Vec(12, random_state=0, **ARCHITECTURES[request.param]).fit(TEXTS)


def test_documents_words_and_new_texts_of_a_topic_lie_together(model):
    new = model.transform(NEW_LINES)
    nearest = model.documents_.search(new, 5).rows
    assert (topics_of(LINES)[nearest] == topics_of(NEW_LINES)[:, None]).mean() > 0.95
    assert topic_purity(model.vectors_) > 0.95
    keywords = [model.vectors_.most_similar(row, 1)[0][:1] for row in new]
    assert (topics_of(keywords) == topics_of(NEW_LINES)).mean() > 0.95
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_the_fitted_vectors_are_those_of_transform(model):
    for texts in TEXTS, LINES, fv.Corpus(TEXTS), iter(TEXTS), pd.Series(TEXTS):
        assert_array_equal(model.transform(texts), model.documents_.matrix)
    assert list(model.documents_) == list(range(len(TEXTS)))


@given(rows=st.lists(st.integers(0, len(TEXTS) - 1), max_size=90), n_jobs=st.integers(1, 3))
def test_a_text_gets_the_same_bytes_in_any_batch(model, rows, n_jobs):
    texts = [f"unknown {TEXTS[row]} words" for row in rows]
    found = model.set_params(n_jobs=n_jobs).transform(texts)
    assert_array_equal(found, model.documents_.matrix[rows])


def test_and_on_any_thread_in_any_process_and_after_saving(model, tmp_path):
    expected = model.documents_.matrix
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal([*pool.map(lambda text: model.transform([text])[0], TEXTS)], expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(TEXTS), expected)
    model.save(tmp_path / "model.fv")
    code = f"""
        import sys
        import fastvec as fv
        model = fv.load({str(tmp_path / "model.fv")!r})
        print(model.transform([{TEXTS[7]!r}]).tobytes().hex(), model.documents_[7].tobytes().hex())
        print({{"scipy", "sklearn"}} & set(sys.modules))
    """
    assert run_python(code).split() == [expected[7].tobytes().hex()] * 2 + ["set()"]


def test_a_text_without_a_known_word_gives_zeros(model):
    assert not model.transform(["", "nothing known", None, [], ["x"]]).any()
    assert model.transform([]).shape == (0, 12)
    assert np.linalg.norm(model.transform(model.vectors_.keys()[:]), axis=1).all()


@pytest.mark.parametrize("options", ARCHITECTURES.values())
def test_empty_documents_keep_their_rows(options, tmp_path):
    texts = ["", *TEXTS[:50], "", "rare", *TEXTS[50:], ""]
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    model = small(min_count=2, **options).fit(tmp_path / "texts.txt")
    assert np.flatnonzero(~model.documents_.matrix.any(axis=1)).tolist() == [0, 51, 52, 403]
    assert_array_equal(model.transform(texts), model.documents_.matrix)


def test_every_part_of_a_long_text_counts(model):
    first, second = ([word for line in LINES if line[0][1] == t for word in line] for t in "01")
    parts = unit_rows(model.transform([first, second]))
    texts = [first * 60 + second * 60, second * 60 + first * 60]
    cosines = unit_rows(model.transform(texts)) @ parts.T
    assert cosines.min() > 0.3
    np.testing.assert_allclose(cosines[0], cosines[1], atol=0.15)


@pytest.mark.parametrize("options", ARCHITECTURES.values())
def test_a_few_long_documents_are_told_apart(options):
    documents = [[w for line in LINES if line[0][1] == t for w in line] * 30 for t in "012"]
    model = fv.Doc2Vec(12, epochs=5, **options).fit(documents)
    new = [line for line in NEW_LINES if line[0][1] in "012"]
    nearest = model.documents_.search(model.transform(new), 1).rows[:, 0]
    assert (nearest == topics_of(new)).mean() > 0.9


@pytest.mark.parametrize("options", [{}, {"architecture": "dm"}])
def test_threads_train_as_well_as_one_and_a_seed_repeats(options, rng, caplog):
    topics = np.arange(3000) * 10 // 3000
    lines = (rng.integers(600, size=(3000, 70)) + 600 * topics[:, None]).tolist()
    corpus = fv.Corpus(lines)
    options = options | {"dim": 32, "epochs": 20, "window": 1, "n_jobs": 2}
    with caplog.at_level("INFO", "fastvec"):
        seeded, again, racing = (
            fv.Doc2Vec(**options, random_state=seed).fit(corpus) for seed in (1, 1, None)
        )
    assert "replicas, threads=2" in caplog.text
    assert "Hogwild, threads=2" in caplog.text
    assert (seeded.documents_, seeded.vectors_) == (again.documents_, again.vectors_)
    for model in seeded, racing:
        nearest = model.documents_.search(model.documents_.matrix[::10], 5).rows
        assert (topics[nearest] == topics[::10, None]).mean() > 0.99


@pytest.mark.parametrize("options", ARCHITECTURES.values())
@pytest.mark.parametrize(
    "odd",
    [{"dim": 1}, {"window": 10_000}, {"negatives": 100}, {"learning_rate": 0.5}, {"subsample": 0}],
)
def test_extreme_options_and_bursts_of_one_word_train(options, odd):
    lines = [*LINES[:60], ["t0w0"] * 300, ["t1w0", "t1w1"] * 100, ["t2w0"]]
    model = small(**{"epochs": 3} | options | odd).fit(lines)
    assert 0 < np.abs(model.documents_.matrix).max() < 100


def test_the_chosen_options_repeat_the_fit():
    model = fv.Doc2Vec(4, random_state=0).fit(TEXTS[:40])
    assert "auto" not in [value for name, value in model.options_.items() if name != "progress"]
    assert fv.Doc2Vec(**model.options_).fit(TEXTS[:40]).documents_ == model.documents_


def test_keys_and_tags_name_the_documents(tmp_path):
    keys = [f"doc{number}" for number in range(len(LINES))]
    expected = fv.Vectors(keys, small().fit_transform(LINES))
    tagged = [TaggedDocument(line, [key]) for line, key in zip(LINES, keys, strict=True)]
    for given_keys in keys, iter(keys), np.array(keys), pd.Series(keys):
        assert small().fit(LINES, given_keys).documents_ == expected
    for source in tagged, iter(tagged), pd.Series(tagged):
        model = small().fit(source)
        assert model.documents_ == expected
    assert_array_equal(model.transform(tagged), expected.matrix)
    assert small().fit(tagged, range(5, 405)).documents_.keys()[0] == 5
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    by_line = small().fit(TaggedLineDocument(str(tmp_path / "texts.txt"))).documents_
    assert by_line == fv.Vectors(range(len(LINES)), expected.matrix)


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        (TEXTS, range(3), "3 keys for 400 documents"),
        (TEXTS, topics_of(LINES), "is repeated; a key names one document, and is no label"),
        (TEXTS, {1, 2}, "keys must be a list"),
        ([TaggedDocument(["a"], [1, 2])], None, "document 0 has 2 tags"),
        ([TaggedDocument(["a"], [1]), ["b"]], None, "document 1 has no tags"),
        ([TaggedDocument(["a"], [1])] * 2, None, "1 is repeated"),
        (["", ""], None, "the corpus is empty"),
        (["a a a a a"], None, "needs two words"),
    ],
)
def test_wrong_documents_or_keys_are_refused(source, keys, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small().fit(source, keys)


@pytest.mark.parametrize(
    "option",
    [
        {"architecture": "cbow"},
        {"train_words": "yes"},
        {"window": 0},
        {"negatives": 0},
        {"subsample": 2},
        {"subsample": 1e-30},
        {"epochs": 0},
        {"learning_rate": 0},
        {"learning_rate": 1e9},
        {"min_count": "all"},
        {"tokenizer": "auto"},
        {"lowercase": "yes"},
    ],
)
def test_a_wrong_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        small(**option).fit(TEXTS)


def test_wrong_texts_are_refused(model):
    with pytest.raises(ValueError, match=r"one string, so write transform\(\[text\]\)"):
        model.transform(TEXTS[0])
    with pytest.raises(KeyError, match="whose keys are strings"):
        model.transform([[1, 2]])
    with pytest.raises(ValueError, match="epochs must be between"):
        model.transform(TEXTS, epochs=0)


def test_more_epochs_come_closer_to_one_vector(model):
    few, more, most = (model.transform(TEXTS[:20], epochs=n) for n in (2, 200, 1000))
    assert np.linalg.norm(more - most) < np.linalg.norm(few - most) / 2


@pytest.mark.parametrize("tokenizer", ["words", lambda text: text.strip("!").split(", ")])
def test_new_texts_are_split_as_the_training_text_was(tokenizer, tmp_path):
    raw = [", ".join(line).upper() + "!" for line in LINES]
    model = small(tokenizer=tokenizer, lowercase=True).fit(raw)
    from_corpus = small().fit(fv.Corpus(raw, tokenizer=tokenizer, lowercase=True))
    expected = small().fit_transform(LINES)
    for same in model, from_corpus:
        assert_array_equal(same.transform(raw), expected)
    model.save(tmp_path / "model.fv")
    loaded = fv.Doc2Vec.load(tmp_path / "model.fv")
    if callable(tokenizer):
        with pytest.raises(ValueError, match="the tokenizer is unknown"):
            loaded.transform(raw)
        loaded.set_params(tokenizer=tokenizer)
    assert_array_equal(loaded.transform(raw), expected)


def test_phrases_stop_words_and_integer_tokens():
    texts = [f"new york the {text}" for text in TEXTS]
    corpus = fv.Phrases(threshold=1).fit_transform(fv.Corpus(texts, stop_words=["the"]))
    model = small().fit(corpus)
    assert "new_york" in model.vectors_
    assert_array_equal(model.transform(texts), model.documents_.matrix)
    baskets = [[int(word[1]) * 100 + int(word[3:]) for word in line] for line in LINES]
    model = small().fit(baskets)
    assert_array_equal(model.transform(np.array(baskets)), model.documents_.matrix)


def test_it_is_a_step_of_a_pipeline():
    search = GridSearchCV(
        make_pipeline(small(), LogisticRegression()), {"doc2vec__dim": [1, 12]}, cv=2
    )
    assert search.fit(TEXTS, topics_of(LINES)).best_params_ == {"doc2vec__dim": 12}
    assert search.score(list(map(" ".join, NEW_LINES)), topics_of(NEW_LINES)) > 0.95
    table = pd.DataFrame({"text": TEXTS})
    for column in "text", ["text"]:
        columns = make_column_transformer((small(dim=2), column))
        assert_array_equal(columns.fit_transform(table), columns.transform(table))
        assert columns.get_feature_names_out().tolist() == [
            "doc2vec__doc2vec0",
            "doc2vec__doc2vec1",
        ]


def test_a_run_resumes_from_its_checkpoint(tmp_path):
    path = tmp_path / "run.checkpoint"
    stopped = small(checkpoint=path, callback=lambda epoch, loss, words: epoch == 7).fit(TEXTS)
    assert len(stopped.loss_curve_) == 7
    assert small(checkpoint=path).fit(TEXTS).documents_ == small().fit(TEXTS).documents_
    with pytest.raises(ValueError, match="another text"):
        small(checkpoint=path).fit(["", *TEXTS])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {}}, "settings for inference are damaged"),
        ({"biases": np.zeros(3, np.float32)}, r"shape \(3,\)"),
        ({"nodes": np.zeros((96, 12), np.float32)}, "do not fit its loss"),
        ({"biases": np.full(96, np.nan, np.float32)}, "hold NaN"),
    ],
)
def test_a_damaged_file_is_refused(change, message, tmp_path):
    state = small(epochs=1).fit(TEXTS)._state()
    state["inference"] |= change
    write_state(tmp_path / "model.fv", "Doc2Vec", state)
    with pytest.raises(ValueError, match=message):
        fv.load(tmp_path / "model.fv").transform(TEXTS)


def test_the_command_saves_the_documents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    flags = "--dim 12 --epochs 20 --random-state 0 --train-words --save-model m.fv --save-vocab v"
    assert main(f"train texts.txt --model doc2vec -o documents.fv {flags}".split()) == 0
    expected = small(train_words=True).fit(TEXTS).documents_
    assert fv.load("documents.fv") == fv.load("m.fv").documents_ == expected
    assert len((tmp_path / "v").read_text().splitlines()) == 96
