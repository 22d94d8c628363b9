import copy
import io
import multiprocessing.reduction
import pickle
from pathlib import Path

import fasttext
import numpy as np
import pytest

import fastvec as fv
from fastvec.io.container import write_state
from tests.labelled import (
    FASTTEXT_OPTIONS,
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


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def large():
    """A classifier whose file is large enough to be mapped."""
    texts = [f"{text} {' '.join(f'w{i}x{j}' for j in range(20))}" for i, text in enumerate(TEXTS)]
    return classifier(dim=32, min_count=1, word_ngrams=1, subwords=None).fit(texts, LABELS)


def test_a_file_holds_the_options_the_threshold_and_what_an_update_needs():
    texts, lists = multilabelled_texts()
    options = {"class_weight": {"art": 2.0}, "subwords": (2, 3), "tokenizer": "words"}
    model = classifier(**options).fit(texts, lists)
    model.threshold_ = 0.01
    model.set_params(epochs=1).save("model.fv")
    loaded = fv.TextClassifier.load("model.fv")
    assert (loaded.options_, loaded.loss_curve_) == (model.options_, model.loss_curve_)
    assert (loaded.threshold_, loaded.predict(texts)) == (0.01, model.predict(texts))
    for own in model, loaded.set_params(epochs=1):
        own.partial_fit(texts[:50], lists[:50])
    np.testing.assert_array_equal(loaded.predict_proba(texts), model.predict_proba(texts))


def test_a_function_is_pickled_and_not_saved():
    model = classifier(tokenizer=str.split).fit(TEXTS, LABELS)
    assert pickle.loads(pickle.dumps(model)).predict(NEW_TEXTS).tolist() == NEW_LABELS
    with pytest.raises(ValueError, match=r"cannot save the option tokenizer: .*use pickle"):
        model.save("model.fv")


@pytest.mark.parametrize(("name", "format"), [("model.bin", None), ("model", "fasttext")])
def test_fasttext_opens_a_saved_classifier(name, format):
    model = classifier(buckets=1000).fit(TEXTS, LABELS)
    model.save(name, format)
    labels, probabilities = fasttext.load_model(name).predict(NEW_TEXTS)
    assert labels == [[f"__label__{label}"] for label in NEW_LABELS]
    np.testing.assert_allclose(probabilities, model.top_k(NEW_TEXTS).probabilities, atol=1e-4)
    assert fv.TextClassifier.load(name).predict(NEW_TEXTS).tolist() == NEW_LABELS


def test_what_fasttext_cannot_express_leaves_no_file():
    with pytest.raises(ValueError, match="tokenizer"):
        classifier(tokenizer="words").fit(TEXTS, LABELS).save("model.bin")
    assert not Path("model.bin").exists()


def test_a_model_of_fasttexts_is_saved_and_trained_further():
    Path("train.txt").write_text(label_lines(TEXTS, LABELS))
    options = {"dim": 8, "wordNgrams": 2, "bucket": 500, "epoch": 50, "lr": 1}
    fasttext.train_supervised("train.txt", **FASTTEXT_OPTIONS, **options).save_model("theirs.bin")
    model = fv.TextClassifier.load(io.BytesIO(Path("theirs.bin").read_bytes()))
    assert (model.dim, model.word_ngrams, model.buckets, model.loss) == (8, 2, 500, "softmax")
    model.save("ours.fv")
    loaded = fv.TextClassifier.load("ours.fv")
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    names = ["food", *NAMES]
    loaded.set_params(random_state=0).partial_fit(*labelled_texts(names=names))
    assert loaded.score(*labelled_texts(40, 1, names)) == 1


@pytest.mark.parametrize("max_bytes", [20_000, 60_000])
def test_a_compressed_copy_fits_in_either_format(large, max_bytes):
    before = large.predict_proba(TEXTS)
    small = large.compress(f"{max_bytes // 1000}kB")
    for name in "small.fv", "small.ftz":
        small.save(name)
        assert Path(name).stat().st_size <= max_bytes
        assert fv.TextClassifier.load(name).score(NEW_TEXTS, NEW_LABELS) == 1
    np.testing.assert_array_equal(large.predict_proba(TEXTS), before)
    assert small.partial_fit(TEXTS, LABELS).score(NEW_TEXTS, NEW_LABELS) == 1


@pytest.mark.parametrize("load", [fv.load, fv.TextClassifier.load])
def test_a_worker_gets_a_reference_and_any_other_copy_gets_the_data(large, load):
    large.save("model.fv")
    model = load("model.fv")
    model.threshold_ = 0.25
    for_worker = bytes(multiprocessing.reduction.ForkingPickler.dumps(model))
    assert len(for_worker) < 2000
    received = pickle.loads(for_worker)
    assert received.threshold_ == 0.25
    copies = [received, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    Path("model.fv").unlink()
    copies.append(pickle.loads(multiprocessing.reduction.ForkingPickler.dumps(model)))
    for other in copies:
        np.testing.assert_array_equal(other.predict_proba(TEXTS), large.predict_proba(TEXTS))


def test_an_updated_model_no_longer_refers_to_its_file(large):
    large.save("model.fv")
    model = fv.TextClassifier.load("model.fv").partial_fit(["new words"], ["food"])
    sent = pickle.loads(multiprocessing.reduction.ForkingPickler.dumps(model))
    assert sent.predict_proba("new words").shape == (4,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label_type": "int64"}, "its labels are not of the type int64"),
        ({"label_type": "object"}, "the type of its labels must be one of"),
        ({"form": "tree"}, "the form of its labels must be one of"),
        ({"threshold": 2}, "its threshold must be"),
        ({"chosen_options": {"dim": 0}}, "dim must be between"),
        ({"options": {"init": 1}}, "init must be Vectors"),
        ({"history": {}}, "its header is damaged"),
    ],
)
def test_a_damaged_file_is_refused(large, change, message):
    write_state("model.fv", "TextClassifier", large._state() | change)
    with pytest.raises(ValueError, match=f"cannot load model.fv: .*{message}"):
        fv.load("model.fv")


def test_a_file_of_another_kind_is_refused(vectors):
    vectors.save("vectors.bin")
    with pytest.raises(ValueError, match="holds no TextClassifier"):
        fv.TextClassifier.load("vectors.bin")
