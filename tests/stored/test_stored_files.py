"""Files that earlier versions wrote. They are never rewritten, and must always open whole."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from tests.helpers import lines_of

STORED = Path(__file__).parents[1] / "stored/format-1"


def test_vectors():
    vectors = fv.load(STORED / "vectors.fv")
    assert vectors == fv.Vectors(
        ["a", "café", "a-key-of-over-eight-bytes"], [[1, 0], [1, 1], [0, 2]]
    )
    assert vectors.counts.tolist() == [5, 3, 1]
    assert vectors.most_similar("a-key-of-over-eight-bytes", 1) == [
        ("café", pytest.approx(0.5**0.5))
    ]


def test_integer_keys_in_float16():
    assert fv.load(STORED / "items.fv")[[-7, 5]].tolist() == [[3, 4], [1, 2]]


def test_subwords():
    np.testing.assert_array_equal(fv.load(STORED / "subwords.fv")["unseen"], [2, 3])


def test_a_corpus():
    assert lines_of(fv.load(STORED / "corpus.fv"))[:2] == [["cat", "sat", "down"], ["dog", "ran"]]


@pytest.mark.parametrize("kind", ["Word2Vec", "GloVe", "Eigenwords"])
def test_trainers(kind):
    model = fv.load(STORED / f"{kind.lower()}.fv")
    assert (type(model).__name__, model.dim, len(model.vectors_)) == (kind, 2, 5)
    np.testing.assert_array_equal(model.vectors_.embed("The CAT!"), model.vectors_["cat"])
    if kind == "Eigenwords":
        assert model.states("cat sat").shape == (2, 4)
    else:
        assert len(model.loss_curve_) == model.epochs
    if kind == "Word2Vec":
        assert model.predict("dog", 1)[0][0] == "ran"


@pytest.mark.parametrize("kind", ["TSNE", "SNE"])
def test_maps(kind):
    model = fv.load(STORED / f"{kind.lower()}.fv")
    placed = model.transform([[0.0, 0], [9, 9]])
    nearest = np.linalg.norm(model.embedding_ - placed[:, None], axis=2).argmin(axis=1)
    assert (type(model).__name__, (nearest // 10).tolist()) == (kind, [0, 1])


@pytest.mark.parametrize("path", sorted(STORED.glob("*.fv")), ids=lambda path: path.stem)
def test_info_describes_every_kind(path, capsys):
    assert main(["info", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kind"] == type(fv.load(path)).__name__


@pytest.mark.parametrize(("version", "said"), [(1, "none in this file"), (2, "verified")])
def test_info_says_whether_there_were_checksums(version, said, capsys):
    assert main(["info", str(STORED.with_name(f"format-{version}") / "pca.fv")]) == 0
    assert f"checksums\t{said}" in capsys.readouterr().out


def test_a_model_from_before_updates_takes_one():
    model = fv.load(STORED / "word2vec.fv")
    assert list(model.partial_fit(["A bird, a DOG"] * 50).vectors_)[5:] == ["a", "bird"]


def test_an_updated_model_with_subwords_and_a_grown_tree():
    model = fv.load(STORED / "word2vec-updated.fv")
    assert list(model.vectors_) == ["cat", "sat", "dog", "ran", "bird"]
    assert model.predict("dog", 1)[0][0] == "ran"
    assert model.vectors_.most_similar("dogs", 1)[0][0] == "dog"
    assert model.partial_fit(["rare cat"]).vectors_.counts[-1] == 5


def test_a_checkpoint(tmp_path):
    checkpoint = shutil.copy(STORED / "word2vec.checkpoint", tmp_path)
    seen = []
    model = fv.Word2Vec(
        2, subsample=0, checkpoint=checkpoint, callback=lambda n, *_: seen.append(n)
    )
    model.fit(["cat sat", "dog ran"] * 50)
    assert seen == [3, 4, 5]


@pytest.mark.parametrize("name", ["vectors", "items", "corpus", "pca", "tfidfvectorizer"])
def test_format_2_holds_what_format_1_did(name):
    old = fv.load(STORED / f"{name}.fv")
    new = fv.load(STORED.with_name("format-2") / f"{name}.fv", verify=True)
    unsalted = {"tokenizer": None}  # Each load gives old stop words another salt.
    np.testing.assert_equal(new._state() | unsalted, old._state() | unsalted)


@pytest.mark.parametrize("folder", ["format-1-removed-text", "format-2"])
def test_stop_words_phrases_a_user_dictionary_and_waiting_words(folder):
    phrases = fv.load(STORED.with_name(folder) / "phrases.fv")
    assert phrases.phrases_ == pytest.approx({"new_york": 1, "top_secret": 1})
    assert phrases["top alice secret欧阳铁柱"] == ["top_secret", "欧阳铁柱"]
    model = fv.load(STORED.with_name(folder) / "word2vec.fv")
    model.partial_fit(phrases.transform(["hunter2 cat, top secret dog欧阳铁柱"] * 4))
    added = dict(zip(model.vectors_.keys()[5:], model.vectors_.counts[5:], strict=True))
    assert added == {"top_secret": 7, "hunter2": 5, "欧阳铁柱": 5}


def test_pickles_from_the_time_of_format_1():
    phrases, model = pickle.loads((STORED.with_name("pickles") / "text-models.pickle").read_bytes())
    assert list(phrases.phrases_) == ["new_york"]
    assert phrases["The new york"] == ["new_york"]
    np.testing.assert_array_equal(model.vectors_.embed("The new york"), model.vectors_["new_york"])
    assert model.partial_fit(["rare cat"] * 4).vectors_.counts[-1] == 5


def test_ppmi():
    model = fv.load(STORED.with_name("format-2") / "ppmi.fv", verify=True)
    np.testing.assert_allclose(model.singular_values_, [2.8167413, 2.2199945], rtol=1e-6)
    np.testing.assert_allclose(model.vectors_["cat"], [0, 0.8079727], atol=1e-6)


def test_a_text_classifier():
    model = fv.load(STORED.with_name("format-2") / "textclassifier.fv", verify=True)
    assert model.predict(["CATS purr", "dog"]).tolist() == [7, 3]
    np.testing.assert_allclose(model.predict_proba("CATS purr"), [0.105847, 0.894153], atol=1e-5)
    assert model.partial_fit(["A bird sings."] * 20, [5] * 20).predict("bird") == 5


def test_a_quantized_text_classifier():
    model = fv.load(STORED.with_name("format-2") / "textclassifier-quantized.fv", verify=True)
    assert model.predict(["CATS purr", "dog"]).tolist() == ["cat", "dog"]
    expected = [0.040509, 0.919818, 0.039673]
    np.testing.assert_allclose(model.predict_proba("CATS purr"), expected, atol=1e-5)


def test_doc2vec():
    model = fv.load(STORED.with_name("format-2") / "doc2vec.fv", verify=True)
    assert list(model.documents_) == ["cat", "none", "car"]
    found = model.transform(["the cat purrs", "", "a car honks"])
    np.testing.assert_allclose(found, model.documents_.matrix, atol=1e-3)
    assert found[[0, 2]].all()


@pytest.mark.parametrize(
    ("name", "shift", "error"), [("int8", 0, 0.01), ("int4", 5, 0.15), ("pq", 0, 0.02)]
)
def test_compressed_vectors_and_ngrams(name, shift, error):
    vectors = fv.load(STORED.with_name("format-2") / f"vectors-{name}.fv", verify=True)
    matrix = np.sin(np.arange(264.0).reshape(24, 11) ** 2) + shift
    np.testing.assert_allclose(vectors.matrix, matrix, atol=error)
    np.testing.assert_allclose(vectors["cat"], matrix[[3, 3, 2]].mean(axis=0), atol=error)
    assert vectors.search(matrix[:4], 1).rows.tolist() == [[0], [1], [2], [3]]


def test_umap(capsys):
    path = STORED.with_name("format-2") / "umap.fv"
    model = fv.load(path, verify=True)
    placed = model.transform([[1.0, 0], [0, 1]])
    nearest = np.linalg.norm(model.embedding_ - placed[:, None], axis=2).argmin(axis=1)
    assert (nearest // 10).tolist() == [0, 1]
    np.testing.assert_allclose(model.inverse_transform(placed), [[9, 0], [0, 9]], atol=1)
    assert model.graph_[:10, 10:].nnz == 0 < model.graph_[:10, :10].nnz
    assert main(["info", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["shape"] == [20, 2]


def test_kmeans():
    model = fv.load(STORED.with_name("format-2") / "kmeans.fv", verify=True)
    assert model.cluster_centers_[model.predict([[0, 0], [9, 9]])].tolist() == [[0, 1], [8, 9]]


def test_an_exact_index():
    index = fv.load(STORED.with_name("format-2") / "index.fv", verify=True)
    index.add("b", [0, 1])
    found = index.search("a")
    assert (found.keys, found.scores.tolist()) == ([["a", "b", "café"]], [[0, 1, 5]])


@pytest.mark.parametrize("bits", [2, 4])
def test_an_approximate_index(bits, monkeypatch):
    monkeypatch.setattr("fastvec.search.segmented.scan_cost", lambda *_: 1e12)
    index = fv.load(STORED.with_name("format-2") / f"index-{bits}-bit.fv", verify=True)
    queries = np.random.default_rng(0).standard_normal((300, index.dim))
    true = index.to_vectors().search(queries).rows
    recall = (index.search(queries).rows[:, :, None] == true[:, None]).sum() / true.size
    assert len(index) == 2099
    assert 0.78 < recall < 0.95
