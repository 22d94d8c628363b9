"""The model2vec export gives the vectors that `embed` does, or warns."""

import model2vec
import numpy as np
import pytest

import fastvec as fv
from fastvec.text.subword.encoder import SubwordEncoder

CHARACTERS = [
    *"aBΣΣΑσ   .:'’_-\"·אבİI1中é\u02b0=²\n",
    *"\u0338\u0301\u0307\u00ad\u200c\u200d\u200e\u200b\ufeff\0\x1c\x85\xa0",
]


def train(texts, **options):
    return (
        fv.Word2Vec(4, min_count=1, epochs=1, subsample=0).fit(fv.Corpus(texts, **options)).vectors_
    )


def assert_exports(vectors, texts, folder):
    vectors.save(folder, "model2vec")
    expected = vectors.embed(texts)
    theirs = model2vec.StaticModel.from_pretrained(folder).encode(texts)
    np.testing.assert_allclose(theirs, expected, rtol=1e-4, atol=1e-6)
    loaded = fv.load(folder)
    assert loaded == vectors
    np.testing.assert_allclose(loaded.embed(texts), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
@pytest.mark.parametrize("lowercase", [False, True])
def test_odd_and_long_texts(tmp_path, tokenizer, lowercase):
    rows = np.random.default_rng(0).integers(len(CHARACTERS), size=(2000, 6))
    texts = ["".join(CHARACTERS[i] for i in row) for row in rows]
    texts += ["οδος", "ΟΔΟΣ", "ΟΔΟΣ.ΟΔΟΣ", "[UNK] a", "a " * 600 + "B " * 600, ""]
    vectors = train(texts, tokenizer=tokenizer, lowercase=lowercase)
    assert_exports(vectors, [*texts, "a unknown"], tmp_path)
    # The loaded model calls the library once for each distinct word, not for each text.
    assert SubwordEncoder(fv.load(tmp_path)._tokenizer.splitter.definition).rules


def test_a_stop_word_with_a_vector_is_left_out(tmp_path):
    vectors = train(["the cat sat"], stop_words=["the"]).extend("the", np.ones(4))
    assert_exports(vectors, ["the the cat", "the", "theatre sat"], tmp_path)


def test_steps_that_model2vec_lacks_get_a_warning(tmp_path):
    texts = ["new york is big", "a b", "c d"] * 30
    phrases = fv.Phrases(min_count=1, threshold=0.001).fit_transform(fv.Corpus(texts))
    for vectors, message in [
        (fv.Word2Vec(4).fit(phrases).vectors_, "join phrases"),
        (fv.Word2Vec(4, subwords=(2, 3)).fit(texts).vectors_, "unseen words"),
        (train(texts, tokenizer=str.split), "run this tokenizer"),
    ]:
        with pytest.warns(UserWarning, match=message) as caught:
            vectors.save(tmp_path, "model2vec")
        assert caught[0].filename == __file__
