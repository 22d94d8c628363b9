"""Classifiers in fastText's files, against the `fasttext` package."""

import struct
from dataclasses import replace

import fasttext
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvec as fv
from fastvec.embed.classifier.model import LOSSES
from fastvec.text.tokenizer import Tokenizer
from tests.classifier_models import TEXTS, fasttext_bytes, from_fasttext_bytes, random_model
from tests.helpers import topic_lines

NGRAMS = {"word_ngrams": 3, "subwords": (1, 4)}
LINES = [" ".join(line) + " é" * (i % 3) for i, line in enumerate(topic_lines(600, 5))]
QUERIES = [*LINES[:40], *TEXTS, "t1w1 t2w2 t3w99"]
FLAGS = [
    None,
    {},
    {"dsub": 3, "qnorm": True, "qout": True},
    {"cutoff": 300, "dsub": 50},
    {"cutoff": 300, "qnorm": True},
]


def peer_probabilities(peer, model, texts):
    """Return fastText's probabilities in the model's order of labels, with 0 for any it omits."""
    table = np.zeros((len(texts), len(model.labels)))
    for row, labels, values in zip(table, *peer.predict(texts, k=-1), strict=True):
        row[model.prefixed_labels().rows(list(labels))] = values
    return table.clip(max=1)


def assert_same_answers(peer, model, texts, tolerance=2e-5):
    expected = peer_probabilities(peer, model, texts)
    errors = np.abs(model.probabilities(texts) - expected)
    if model.loss == "one-vs-all":  # Rounding may move a logit to the next step of the table.
        assert errors.max() < 0.008
        errors = np.quantile(errors, 0.995)
    assert np.max(errors) < tolerance
    best = model.top_k(texts)[0][:, 0]
    assert_allclose(expected[np.arange(len(texts)), best], expected.max(axis=1), atol=1e-5)
    vectors = [peer.get_sentence_vector(text) for text in texts]
    assert_allclose(model.sentence_vectors(texts), vectors, atol=1e-5)


@pytest.fixture(scope="module", params=["softmax", "hs", "ova", "ns"])
def trained(request, tmp_path_factory):
    """The path of a `.bin` that fastText trained, with enough labels to quantise its outputs."""
    folder = tmp_path_factory.mktemp("fasttext")
    labelled = [f"__label__{line[1]} __label__n{i % 260} {line}\n" for i, line in enumerate(LINES)]
    (folder / "train.txt").write_text("".join(labelled))
    options = {"dim": 7, "wordNgrams": 2, "minn": 2, "maxn": 3, "bucket": 400, "lr": 0.5}
    # With fewer than eleven threads, fastText leaves part of its matrix uninitialised.
    peer = fasttext.train_supervised(
        str(folder / "train.txt"), loss=request.param, thread=11, verbose=0, **options
    )
    peer.save_model(str(folder / "model.bin"))
    return folder / "model.bin"


@pytest.mark.parametrize("flags", FLAGS)
def test_fasttexts_files_give_its_answers(trained, tmp_path, flags):
    peer = fasttext.load_model(str(trained))
    if flags is not None:
        peer.quantize(**flags)
    peer.save_model(str(path := tmp_path / "model"))
    model = from_fasttext_bytes(path.read_bytes())
    assert list(model.prefixed_labels()) == peer.labels
    assert_same_answers(peer, model, QUERIES)

    words = [*peer.words, "t1w99", "é日本"]
    expected = np.array([peer[word] for word in words])
    assert_allclose(fv.load(path)[words], expected, atol=1e-5)
    assert_allclose(fv.load(path, limit=2).matrix, expected[:2], atol=1e-5)
    assert_allclose(model.word_vectors(), expected[:-2], atol=1e-5)

    (copy := tmp_path / "copy").write_bytes(fasttext_bytes(model))
    assert copy.stat().st_size == path.stat().st_size
    assert_same_answers(fasttext.load_model(str(copy)), model, QUERIES)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kept", [None, 0.5])
@pytest.mark.parametrize("flags", [*FLAGS[:3], {"cutoff": 40}, {"cutoff": 3}])
def test_fasttext_opens_our_files(tmp_path, loss, kept, flags):
    model = random_model(loss=loss, kept=kept, **NGRAMS)
    if flags is not None:
        model = model.quantize(**flags)
    (path := tmp_path / "model").write_bytes(fasttext_bytes(model))
    tolerance = 0.008 if loss == "one-vs-all" else 1e-4  # for fastText's table and logarithms
    assert_same_answers(fasttext.load_model(str(path)), model, TEXTS, tolerance)


def test_version_11_has_no_subwords(tmp_path):
    data = bytearray(fasttext_bytes(random_model(**NGRAMS)))
    struct.pack_into("<i", data, 4, 11)
    (path := tmp_path / "model.bin").write_bytes(data)
    model = from_fasttext_bytes(data)
    assert model.features.subwords is None
    assert_same_answers(fasttext.load_model(str(path)), model, TEXTS)


def test_labels_with_another_prefix_stay_whole_unless_it_is_given(tmp_path):
    data = fasttext_bytes(replace(random_model(n_labels=2, **NGRAMS), label_prefix="#"))
    assert from_fasttext_bytes(data, label_prefix="#").labels == ("0", "1")
    model = from_fasttext_bytes(data)
    assert model.labels == ("#0", "#1")
    (path := tmp_path / "model.bin").write_bytes(data)
    assert_same_answers(fasttext.load_model(str(path)), model, ["#0 the #new cat", *TEXTS])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (random_model(tokenizer=Tokenizer.from_options("words", True)), "'words' or lowercase"),
        (random_model(tokenizer=Tokenizer.from_options(str.split)), "this tokenizer"),
        (replace(random_model(n_labels=2), labels=("a", "b c")), "label '__label__b c'"),
        (replace(random_model(n_labels=1), labels=("cat",), label_prefix=""), "also a word"),
        (random_model(kept=0.5, is_pruned=True), "only if it is quantised"),
    ],
)
def test_what_fasttext_cannot_express_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        fasttext_bytes(model)


@pytest.mark.parametrize("flags", [None, {"cutoff": 14, "qnorm": True, "qout": True}])
def test_a_file_cut_anywhere_is_refused(flags):
    model = random_model(2, 3, n_buckets=9, **NGRAMS)
    data = fasttext_bytes(model.quantize(**flags) if flags else model)
    for size in [*range(4, 500), *range(500, len(data), 7), len(data) - 1]:
        with pytest.raises(ValueError, match="cut short"):
            from_fasttext_bytes(data[:size])


def test_lying_files_are_refused():
    model = random_model(2, 3, **NGRAMS).quantize(cutoff=40)
    data = fasttext_bytes(model)
    pairs = data.index(b"label__2") + 18  # The last entry of the dictionary ends here.
    sizes = data.index(struct.pack("<4i", 2, 1, 2, 2), pairs)
    lies = [
        (8, 3, "against its header"),  # dim
        (28, 1000, "words in an n-gram"),
        (32, 9, "header"),  # loss
        (36, 2, "word vectors"),  # model
        (72, 4, "header"),  # the number of labels
        (pairs, 101, "pruning kept"),
        (pairs + 4, 10**6, "pruning kept"),
        (pairs, model.features.buckets[1], "pruning kept"),
        (sizes + 8, 0, "quantiser"),
        (sizes + 16, 0x7FC00000, "NaN"),
        (len(data) - 4, 0x7FC00000, "NaN"),
    ]
    for place, value, message in lies:
        struct.pack_into("<i", damaged := bytearray(data), place, value)
        with pytest.raises(ValueError, match=message):
            from_fasttext_bytes(damaged)


def test_a_loaded_model_holds_nothing_of_the_file():
    data = bytearray(fasttext_bytes(random_model(**NGRAMS)))
    expected = from_fasttext_bytes(bytes(data)).probabilities(TEXTS)
    model = from_fasttext_bytes(data)
    data[:] = bytes(len(data))
    assert_array_equal(model.probabilities(TEXTS), expected)
