"""A static model's tokenizer follows its keys."""

import pickle

import numpy as np
import pytest

import fastvec as fv
from tests.static_models import KINDS, TEXTS, make_model, model2vec, save_model

USUAL = ["bert", "word-level", "gpt2", "llama", "t5"]


@pytest.fixture
def vectors(tmp_path, kind):
    return fv.load(save_model(make_model(kind, normalize=True), tmp_path / "model"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_text_keeps_its_vector_while_its_tokens_are_kept(vectors, tmp_path):
    for text in TEXTS[:2]:
        kept = vectors.subset(sorted(set(vectors.tokenize(text)), reverse=True))
        kept.save(tmp_path / "kept.fv")
        kept.save(tmp_path / "kept", "model2vec")
        expected = vectors.embed(text)
        for copy in kept, fv.load(tmp_path / "kept.fv"), fv.load(tmp_path / "kept"):
            assert set(copy) == set(kept)
            np.testing.assert_allclose(copy.embed(text), expected, atol=1e-6)
            assert set(copy.tokenize(" ".join(TEXTS))) <= set(kept)
    theirs = model2vec.StaticModel.from_pretrained(tmp_path / "kept").encode(text)
    np.testing.assert_allclose(theirs, expected, atol=1e-5)


@pytest.mark.parametrize("kind", USUAL)
def test_removed_tokens_and_embedded_texts_are_never_saved(vectors, tmp_path):
    vectors = vectors.extend("hunter", np.ones(vectors.dim))
    removed = [key for key in vectors if any(word in key for word in ("cat", "mask", "hunter"))]
    rest = vectors.drop(removed)
    rest.embed("a swordfish cat")
    rest.save(tmp_path / "rest.fv")
    rest.save(tmp_path / "rest", "model2vec")
    tokenizer = (tmp_path / "rest/tokenizer.json").read_bytes()
    for data in (tmp_path / "rest.fv").read_bytes(), pickle.dumps(rest), tokenizer:
        assert not any(word in data for word in (b"<mask>", b"hunter", b"swordfish"))
    assert not any("cat" in token for token in rest._tokenizer.splitter.definition.tokens)


@pytest.mark.parametrize("kind", USUAL)
def test_new_keys_are_found_in_texts(vectors):
    grown = vectors.extend(["fastvec", "los angeles"], np.eye(2, vectors.dim))
    tokens = grown.tokenize("the fastvec cat los angeles")
    assert tokens == [*vectors.tokenize("the"), "fastvec", tokens[-2], "los angeles"]
    assert tokens[-2].endswith("cat")
    np.testing.assert_array_equal(grown.embed("fastvec"), grown["fastvec"])
    np.testing.assert_array_equal(grown.embed(TEXTS), vectors.embed(TEXTS))


@pytest.mark.parametrize("kind", USUAL)
def test_a_token_can_be_given_another_vector(vectors):
    token = vectors.tokenize("the cats")[-1]
    changed = vectors.drop(token).extend(token, np.ones(vectors.dim))
    assert changed.tokenize("the cats") == vectors.tokenize("the cats")


@pytest.mark.parametrize("kind", USUAL)
def test_changed_rows_are_pooled_in_the_same_way(vectors):
    copies = [vectors.normalize(), vectors.center(), vectors.astype("float16")]
    for copy in [*copies, vectors.reduce(fv.PCA(4)), vectors.head(150)]:
        mean = copy[copy.tokenize(TEXTS[0])].mean(axis=0)
        np.testing.assert_allclose(copy.embed(TEXTS[0]), mean / np.linalg.norm(mean), atol=1e-5)
    assert not vectors.head(0).embed(TEXTS).any()
