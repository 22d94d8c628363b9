import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import fastvec as fv
from fastvec.text import encoding
from fastvec.text.sources import batches
from tests.labelled import (
    LABELS,
    NAMES,
    NEW_LABELS,
    NEW_TEXTS,
    TEXTS,
    classifier,
    label_lines,
    labelled_texts,
    multilabelled_texts,
)

METHODS = ["predict", "predict_proba", "decision_function", "embed"]


@pytest.fixture(scope="module")
def model():
    return classifier().fit(TEXTS, LABELS)


@pytest.mark.parametrize("loss", ["softmax", "hierarchical", "one-vs-all"])
def test_all_answers_agree_and_follow_the_sorted_classes(loss):
    model = classifier(loss=loss).fit(TEXTS, LABELS)
    probabilities = model.predict_proba(NEW_TEXTS)
    order = np.argsort(-probabilities, axis=1)
    assert model.classes_.tolist() == sorted(NAMES)
    assert model.predict(NEW_TEXTS).tolist() == model.classes_[order[:, 0]].tolist() == NEW_LABELS
    np.testing.assert_array_equal(model.decision_function(NEW_TEXTS).argmax(axis=1), order[:, 0])
    labels, best = model.top_k(NEW_TEXTS, -1)
    assert [own[0] for own in labels] == NEW_LABELS
    np.testing.assert_allclose(best, np.take_along_axis(probabilities, order, 1), atol=1e-6)


@pytest.mark.parametrize("values", [[7, -1], [True, False], [2.0, 1.0], np.uint8([9, 10])])
def test_labels_keep_their_type(values, tmp_path):
    y = np.array(values)[(np.array(LABELS) == "art").astype(int)]
    model = classifier().fit(TEXTS, y)
    model.save(tmp_path / "model.fv")
    for own in model, fv.TextClassifier.load(tmp_path / "model.fv"):
        np.testing.assert_array_equal(own.classes_, np.sort(values), strict=True)
        np.testing.assert_array_equal(own.predict(TEXTS), y, strict=True)
        assert (
            type(own.predict(TEXTS[0])) is type(own.top_k(TEXTS).labels[0][0]) is type(y[0].item())
        )
    scores = model.decision_function(TEXTS)
    np.testing.assert_allclose(1 / (1 + np.exp(-scores)), model.predict_proba(TEXTS)[:, 1], 1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_texts_in_any_form_give_the_same_rows(model, method, monkeypatch):
    monkeypatch.setattr(batches.in_batches, "__defaults__", (2, 1000))
    texts = [*NEW_TEXTS[:3], "", ""]
    call = getattr(model, method)
    expected = call(texts)
    assert len(expected) == len(texts)
    with_missing = [*NEW_TEXTS[:3], None, float("nan")]
    forms = [tuple(texts), np.array(texts), iter(texts), pa.array(texts), map(str.split, texts)]
    for form in *forms, with_missing, pd.Series(with_missing), pd.DataFrame({"body": texts}):
        np.testing.assert_array_equal(call(form), expected)
    np.testing.assert_array_equal(call(texts[0]), expected[0])
    for nothing in [], iter([]):
        assert call(nothing).shape == (0, *expected.shape[1:])


@pytest.mark.parametrize("texts", [3, {"a": "b"}, {"a"}, pd.DataFrame({"a": ["x"], "b": ["y"]})])
def test_what_is_no_texts_is_refused(model, texts):
    with pytest.raises(TypeError, match="expected"):
        model.predict(texts)


def test_top_k_pads_what_the_threshold_leaves_out(model):
    texts = ["arta artb artc", "the"]
    best = model.predict_proba(texts).max(axis=1)
    result = model.top_k(texts, 5, threshold=best.mean())
    assert result.labels == [["art"], []]
    np.testing.assert_allclose(result.probabilities, [[best[0], 0, 0], [0, 0, 0]], rtol=1e-6)
    assert repr(result) == f"Predictions for 2 texts\n0: 'art' {best[0]:.4f}\n1: no label"
    assert result.to_pandas().to_numpy().tolist() == [[0, 1, "art", pytest.approx(best[0])]]
    single = model.top_k(texts[0], 2)
    assert (single.labels[0], single.probabilities.shape) == ("art", (2,))
    assert single.to_pandas()["rank"].tolist() == [1, 2]
    for wrong in {"k": 0}, {"threshold": 2}, {"threshold": float("nan")}:
        with pytest.raises(ValueError, match=next(iter(wrong))):
            model.top_k(texts, **wrong)


def test_several_labels_come_back_in_the_form_that_they_were_given():
    texts, lists = multilabelled_texts()
    matrix = MultiLabelBinarizer().fit_transform(lists)
    model = classifier().fit(texts, lists)
    assert model.options_["loss"] == "one-vs-all"
    assert list(map(sorted, model.predict(texts))) == lists
    for y in matrix, scipy.sparse.csr_array(matrix):
        np.testing.assert_array_equal(classifier().fit(texts, y).predict(texts), matrix)
    model.threshold_ = 0
    assert sorted(model.predict("the")) == sorted(NAMES)
    weights = np.arange(len(texts))
    expected = f1_score(matrix, np.ones_like(matrix), average="micro", sample_weight=weights)
    for y in lists, matrix:
        assert model.score(texts, y, weights) == pytest.approx(expected)
    assert model.partial_fit(texts, matrix).classes_.tolist() == sorted(NAMES)
    with pytest.raises(ValueError, match="y has 2 columns, but the model has 3 classes"):
        model.score(texts, matrix[:, :2])


def test_the_score_is_the_accuracy_and_an_unknown_label_is_missed(model):
    y = ["other", *NEW_LABELS[2:], "art"]
    weights = np.arange(len(y))
    expected = accuracy_score(y, model.predict(NEW_TEXTS), sample_weight=weights)
    assert model.score(NEW_TEXTS, y, weights) == pytest.approx(expected)


def test_every_source_of_the_same_texts_gives_the_same_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(encoding, "MAX_IDS_IN_MEMORY", 100)  # The ids spill to disk.
    frame = pd.DataFrame({"body": TEXTS, "topic": LABELS})
    frame.to_parquet("t.parquet")
    (tmp_path / "lines.txt").write_text(label_lines(TEXTS, LABELS))
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    for arguments, options in [
        (["lines.txt"], {}),
        (["texts.txt", LABELS], {}),
        (["t.parquet"], {"field": "body", "label": "topic"}),
        ([frame, frame["topic"]], {"field": "body"}),
        ([iter(TEXTS), iter(LABELS)], {}),
        ([fv.Corpus(map(str.split, TEXTS)), LABELS], {}),
    ]:
        other = classifier().fit(*arguments, **options)
        np.testing.assert_array_equal(other.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert model.score("lines.txt") == model.score("t.parquet", field=0, label=1) == 1


def test_the_labels_of_a_file_match_integer_classes():
    model = classifier().fit(TEXTS, list(map(NAMES.index, LABELS)))
    lines = label_lines(TEXTS, [str(NAMES.index(label)) for label in LABELS]).splitlines()
    assert model.score(lines) == 1
    assert model.partial_fit([*lines, "__label__10 other"]).classes_.tolist() == [0, 1, 2, 10]
    with pytest.raises(ValueError, match=r"are strings, but the model's are like 0"):
        model.score(TEXTS, LABELS)


def test_an_empty_text_keeps_its_row_in_training():
    model = classifier().fit(["", None, *TEXTS], ["art", "news", *LABELS])
    assert model.score(NEW_TEXTS, NEW_LABELS) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TEXTS, LABELS[:-1]), "150 texts, but y has 149 rows, so row 149 has no label"),
        ((iter(TEXTS[:-2]), LABELS), "148 texts, but y has 150 rows, so row 148 has no text"),
        ((TEXTS, ["art"] * 150), "at least two classes, but the 150 texts have only the class"),
        ((TEXTS, [[]] * 150), "at least two classes, but the 150 texts have no label"),
        ((TEXTS,), "line 1 of the texts has no label, .*pass the labels as y"),
        ((fv.Corpus(TEXTS),), "a Corpus holds no labels"),
        (([], []), "there are no labelled texts"),
        ((["", " "], [0, 1]), "the corpus is empty"),
        ((pd.DataFrame({"text": TEXTS}), "label"), "name a table's column with label="),
        ((scipy.sparse.eye(2), [0, 1]), "no matrix of features"),
        ((np.eye(2), [0, 1]), "a token must be a string"),
        (([[1, 2], [3]], [0, 1]), "these tokens are integers"),
    ],
)
def test_wrong_examples_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        classifier().fit(*arguments)


@pytest.mark.parametrize(
    "options",
    [
        *[{"dim": 0}, {"word_ngrams": 0}, {"subwords": (3, 2)}, {"buckets": 0}, {"loss": "ova"}],
        *[{"epochs": 1.5}, {"learning_rate": 0}, {"min_count": -1}, {"max_vocab": 0}],
        *[{"init": "a.vec"}, {"tokenizer": "word"}, {"lowercase": None}, {"label_prefix": "a b"}],
        *[{"class_weight": "auto"}, {"class_weight": {"art": -1}}, {"label_prefix": ""}],
    ],
    ids=repr,
)
def test_a_wrong_option_is_refused_before_any_reading(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        classifier(**options).fit("no such file")


def test_fasttexts_names_get_ours(model):
    with pytest.raises(TypeError, match=r"(?s)use learning_rate=.*|use word_ngrams="):
        fv.TextClassifier(lr=0.5, wordNgrams=2)
    with pytest.raises(ValueError, match="in fastvec, use epochs="):
        fv.TextClassifier("auto").set_params(epoch=2)
    with pytest.raises(AttributeError, match=r"in fastvec, use \.classes_"):
        _ = model.labels
    with pytest.raises(TypeError, match=r"write fv\.TextClassifier\(\)\.fit"):
        fv.TextClassifier("train.txt")


def test_the_chosen_options_are_logged_and_repeat_the_fit(caplog):
    with caplog.at_level("INFO", "fastvec"):
        model = classifier(epochs=3).fit(TEXTS, LABELS)
    (message,) = [line for line in caplog.messages if line.startswith("TextClassifier: chose")]
    assert f"dim={model.options_['dim']}" in message
    assert "epochs" not in message
    assert (model.dim, len(model.loss_curve_)) == ("auto", 3)
    assert "auto" not in {**model.options_, "progress": None}.values()
    again = fv.TextClassifier(**model.options_).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(again.predict_proba(TEXTS), model.predict_proba(TEXTS))


@pytest.mark.parametrize("winner", [0, 1])
def test_weights_decide_between_labels_of_the_same_text(winner):
    texts, y = ["same words"] * 40, np.arange(40) % 2
    by_class = classifier(class_weight={winner: 9}).fit(texts, y)
    by_sample = classifier().fit(texts, y, np.where(y == winner, 9, 1))
    assert by_class.predict("same words") == by_sample.predict("same words") == winner


def test_updates_bring_new_words_and_labels():
    is_art = np.array(LABELS) == "art"
    first = np.array(TEXTS)[is_art]
    model = classifier().partial_fit(first, ["art"] * len(first), classes={"news", "art"})
    assert model.classes_.tolist() == ["art", "news"]
    model.partial_fit(TEXTS, LABELS).partial_fit(*labelled_texts(names=["food", *NAMES]))
    assert model.classes_.tolist() == ["art", "food", "news", "sport"]
    assert model.score(*labelled_texts(40, 1, ["food", *NAMES])) == 1
    assert model.options_["dim"] == model.embed("the").shape[0]


def test_given_vectors_set_the_dimension():
    keys = ["tea", "coffee", "car", "bus"]
    vectors = fv.Vectors(keys, [[1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0, 1, 0.1]])
    model = classifier(init=vectors).fit(["tea", "car"] * 50, ["drink", "ride"] * 50)
    assert model.options_["dim"] == 3
    assert model.predict(["tea", "car"]).tolist() == ["drink", "ride"]
    with pytest.raises(ValueError, match="init has 3 dimensions, but dim is 4"):
        model.set_params(dim=4).fit(TEXTS, LABELS)


def test_a_failed_update_changes_nothing():
    model = classifier(word_ngrams=2).fit(TEXTS, LABELS)
    before = model.predict_proba(TEXTS), model.options_
    with pytest.raises(ValueError, match="row 1 of y has no label"):
        model.partial_fit(["a", "b"], ["food", None])
    with pytest.raises(ValueError, match="word_ngrams is 3, but the model was trained with 2"):
        model.set_params(word_ngrams=3).partial_fit(TEXTS, LABELS)
    np.testing.assert_equal((model.predict_proba(TEXTS), model.options_), before)


def test_labels_that_are_all_different_get_a_warning():
    texts = [f"w{number}" for number in range(1000)]
    with pytest.warns(UserWarning, match="almost every text has a label of its own"):
        classifier(dim=2, epochs=1, loss="hierarchical").fit(texts, texts)


@pytest.mark.parametrize("other", ["Café", "café ", "cafe\u0301"])
def test_two_spellings_of_a_label_get_a_warning(other):
    with pytest.warns(UserWarning, match="differ only in case, spaces or Unicode form") as caught:
        model = classifier(epochs=1).fit(["a", "b"], ["café", other])
    assert (len(model.classes_), caught[0].filename) == (2, __file__)
