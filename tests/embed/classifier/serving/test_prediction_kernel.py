"""The prediction kernel against fastText's model in plain Python."""

import pickle
import sys
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.embed.classifier import model as model_module
from fastvec.embed.classifier.model import LOSSES
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.subwords.subwords import Subwords
from tests.classifier_models import (
    TEXTS,
    WORDS,
    random_model,
    reference_mean,
    reference_probabilities,
)

LONG_TEXT = " ".join(np.random.default_rng(0).choice([*WORDS[2:], "new", "Ünseen"], 1500))
TOKENIZERS = {
    "fasttext": None,
    "whitespace": Tokenizer.from_options("whitespace"),
    "words": Tokenizer.from_options("words", lowercase=True),
    "stop words": Tokenizer.from_options("words", lowercase=True, stop_words=["the"]),
    "function": Tokenizer.from_options(str.split),
}
NGRAMS = {"word_ngrams": 3, "subwords": (1, 4)}


@pytest.fixture
def each_isa(kernels, monkeypatch):
    monkeypatch.setattr(model_module, "prediction", kernels("classifier.prediction"))


def assert_means_match(model, texts):
    expected = [reference_mean(model, text) for text in texts]
    assert_allclose(model.sentence_vectors(texts), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize("dim", [1, 11, 16, 35])
@pytest.mark.parametrize(
    "options",
    [
        {"n_buckets": 0},
        {"word_ngrams": 2},
        {"subwords": (2, 3)},
        NGRAMS | {"kept": 0.5},
        NGRAMS | {"kept": 0.5, "is_pruned": True},
        NGRAMS | {"kept": 0.03, "is_pruned": True},  # Some words have no row at all.
        NGRAMS | {"kept": 0, "is_pruned": True},
    ],
)
def test_a_text_is_the_mean_of_its_rows(dim, options):
    assert_means_match(
        random_model(dim, **options),
        [*TEXTS, LONG_TEXT, "y" * 4200, " x" * 481 + "z" * 150 + " x", *TEXTS],
    )


@pytest.mark.parametrize("name", TOKENIZERS)
@given(
    texts=st.lists(st.text("the caCÉé\u0301’'İΣ😀日\n\u00a0\u00ad</s>", max_size=40), max_size=4)
)
def test_texts_are_split_and_spelled_as_the_tokenizer_does(name, texts):
    model = random_model(tokenizer=TOKENIZERS[name], **NGRAMS)
    assert_means_match(model, [*texts, "The CAFÉ"])
    assert_means_match(model, [text.split(" ") for text in texts] + [["the cat", "Cat"]])


@pytest.mark.parametrize("name", ["whitespace", "words"])
def test_every_character_is_spelled_as_the_tokenizer_does(rng, name):
    """The tokens have each character, and random runs of marks and of letters that take them."""
    tokenizer = TOKENIZERS[name]
    characters = [chr(code) for code in range(1, 0x11400) if not 0xD800 <= code < 0xE000]
    marks = [c for c in characters if unicodedata.category(c).startswith("M")]
    composed = [c for c in characters[:0x3100] if unicodedata.normalize("NFD", c) != c]
    tokens = [f"A{c}" for c in characters] + [f"{c}a" for c in characters]
    tokens += [unicodedata.normalize("NFD", c) for c in composed]
    tokens += map(
        "".join, zip(*(rng.choice(part, 20_000) for part in (composed, marks)), strict=True)
    )
    tokens += map("".join, rng.choice(marks, (20_000, 2)))
    model = random_model(1, tokenizer=tokenizer, n_buckets=9973, word_ngrams=2)
    unspelled = replace(model, features=replace(model.features, tokenizer=None))
    spelled = [[tokenizer.spell(token)] for token in tokens]
    expected = unspelled.sentence_vectors(spelled)
    assert_array_equal(model.sentence_vectors([[token] for token in tokens]), expected)


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("dim", "n_labels"), [(3, 2), (19, 2), (19, 4), (5, 70), (18, 18), (35, 300)]
)
def test_probabilities_and_the_likeliest_labels(loss, dim, n_labels):
    model = random_model(dim, n_labels, loss, **NGRAMS)
    if dim == n_labels:
        model = replace(model, outputs=np.diag(model.outputs[0]))
    expected = np.array([reference_probabilities(model, text) for text in TEXTS])
    assert_allclose(model.probabilities(TEXTS), expected, atol=1e-6)
    for k, threshold in (1, 0), (3, 0.1), (40, 0), (1000, 0.02):
        labels, probabilities = model.top_k(TEXTS, k, threshold)
        order = np.argsort(-expected, axis=1)[:, :k]
        best = np.take_along_axis(expected, order, axis=1)
        assert_array_equal(labels, np.where(best >= threshold, order, -1))
        assert_allclose(probabilities, best * (best >= threshold), atol=1e-6)


@pytest.mark.parametrize("loss", ["softmax", "hierarchical"])
def test_a_lone_label_is_certain(loss):
    model = random_model(n_labels=1, loss=loss)
    assert model.probabilities(["cat"]).tolist() == [[1]]
    assert [part.tolist() for part in model.top_k(["cat"], 2)] == [[[0]], [[1]]]


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize(("dsub", "qnorm"), [(1, False), (3, True), (50, True)])
def test_quantised_rows_are_summed_without_a_decoded_copy(monkeypatch, dsub, qnorm):
    monkeypatch.setattr(model_module, "MAX_DECODED_BYTES", 0)
    model = random_model(7, **NGRAMS).quantize(dsub=dsub, qnorm=qnorm)
    assert_means_match(model, TEXTS)
    assert model._input_rows is model.inputs


@pytest.mark.parametrize("name", TOKENIZERS)
def test_bytes_none_and_halves_of_characters(name):
    model = random_model(tokenizer=TOKENIZERS[name], **NGRAMS)
    stray = b"a\xff b".decode(errors="surrogateescape" if name == "fasttext" else "replace")
    given = ["café 😀".encode(), None, [], "x \ud83d y", b"a\xff b"]
    expected = model.sentence_vectors(["café 😀", "", "", "x \ufffd y", stray])
    assert_array_equal(model.sentence_vectors(given), expected)
    assert model.probabilities([]).shape == (0, 7)


@given(st.lists(st.lists(st.sampled_from(b"a \x80\xbf\xc3\xe6\xf0\xff")).map(bytes), max_size=3))
def test_any_bytes_have_the_subwords_that_word_vectors_have(texts):
    model = random_model(subwords=(1, 3))
    subwords = Subwords(1, 3, 101, model.inputs[len(WORDS) :])
    for text, vector in zip(texts, model.sentence_vectors(texts), strict=True):
        words = text.decode(errors="surrogateescape").split()
        buckets = subwords.hash_ngrams(*key_table.pack(words, False))[0]
        rows = [WORDS.index("</s>"), *(len(WORDS) + buckets)]
        assert_allclose(vector, model.inputs[rows].mean(axis=0), atol=1e-5)


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize("widest", [0x7F, 0xFF, 0x7FF, 0xFFFF, 0x10FFFF])
def test_a_string_of_any_length_and_widths_is_read_as_its_utf8(rng, widest):
    edges = [0x20, 0x61, 0x7F, 0x80, 0xFF, 0x7FF, 0x800, 0xD7FF, 0xDC80, 0xE000, 0xFFFF, 0x10000]
    codes = [code for code in [*edges, widest] if code <= widest]
    texts = []
    for length in range(200):
        some_codes = rng.choice(codes, 4)
        texts.append("".join(map(chr, rng.choice(some_codes, length))))
    encoded = [text.encode(errors="surrogateescape") for text in texts]
    model = random_model(4, **NGRAMS)
    assert_array_equal(model.sentence_vectors(texts), model.sentence_vectors(encoded))


def test_wrong_arguments_are_named():
    model = random_model()
    with pytest.raises(TypeError, match="list of texts"):
        model.probabilities("the cat")
    for text in 5, 1.5, ["a", 5]:
        with pytest.raises(TypeError, match="string or a list of strings"):
            model.probabilities([text])
    with pytest.raises(ValueError, match="k must be at least 1"):
        model.top_k(TEXTS, 0)


def test_labels_with_another_prefix_are_skipped():
    model = replace(random_model(**NGRAMS), label_prefix="#")
    skipped, plain, kept = model.sentence_vectors(["#3 the cat", "the cat", "#new the cat"])
    assert_array_equal(skipped, plain)
    assert not np.allclose(kept, plain)


def test_a_text_without_any_feature_keeps_its_row():
    model = random_model(n_buckets=0)
    words = Keys.of([word.upper() + str(i) for i, word in enumerate(WORDS)])
    model = replace(model, features=replace(model.features, words=words))
    assert_allclose(model.probabilities(["", "unseen"]), np.full((2, 7), 1 / 7))


@pytest.mark.parametrize("loss", LOSSES)
def test_huge_weights_give_probabilities_and_broken_ones_an_error(loss):
    model = random_model(loss=loss)
    probabilities = replace(model, inputs=model.inputs * 1e30).probabilities(TEXTS)
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    broken = replace(model, inputs=model.inputs * np.float32("nan"))
    for method in broken.probabilities, broken.top_k, broken.sentence_vectors:
        with pytest.raises(ValueError, match="NaN"):
            method(TEXTS)


@pytest.mark.parametrize("name", ["fasttext", "words"])
def test_a_result_depends_on_no_batch_thread_or_earlier_call(rng, name):
    """There are more distinct words than a cache holds."""
    model = random_model(tokenizer=TOKENIZERS[name], **NGRAMS)
    numbers = rng.integers(10**6, size=(4000, 100))
    texts = [" ".join(map(str, row)) + " École" for row in numbers.tolist()] + [LONG_TEXT] * 3
    expected = model.probabilities(texts)
    assert_array_equal(model.probabilities(texts[::-1], n_threads=3), expected[::-1])
    fresh = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(lambda text: fresh.probabilities([text])[0], texts[-300:]))
    assert_array_equal(singly, expected[-300:])


def test_a_header_with_many_buckets_costs_no_memory():
    model = random_model(kept=0.5, is_pruned=True, **NGRAMS)
    model = replace(model, features=replace(model.features, n_buckets=2**31 - 1))
    tracemalloc.start()
    try:
        assert_means_match(model, TEXTS)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_no_copy_is_left_inside_a_string():
    text = "привет " * 50 + str(id(object()))
    size = sys.getsizeof(text)
    random_model().probabilities([text])
    assert sys.getsizeof(text) == size
