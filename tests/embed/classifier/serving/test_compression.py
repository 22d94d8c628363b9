"""Pruning and quantising: the size of the files, and what the model still knows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvec as fv
from fastvec.embed.classifier.compression.pruning import Usage
from fastvec.embed.classifier.model import LOSSES
from fastvec.text.tokenizer import Tokenizer
from tests.classifier_models import TEXTS, WORDS, fasttext_bytes, from_fasttext_bytes, random_model

NGRAMS = {"word_ngrams": 2, "subwords": (2, 4)}


@pytest.fixture(scope="module")
def labelled():
    """Texts of 12 labels, each of which prefers its own share of 3,000 words."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(3000)])
    labels = rng.integers(12, size=5000)
    ranks = np.minimum(rng.zipf(1.2, (5000, 8)), rng.integers(1, 250, (5000, 8)))
    owners = np.where(
        rng.random((5000, 8)) < 0.4, labels[:, None], rng.integers(12, size=(5000, 8))
    )
    return [" ".join(row) for row in words[12 * ranks + owners]], labels.astype(str)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("dim", "n_labels"), [(1, 2), (20, 2), (6, 9), (3, 600)])
def test_fasttexts_file_fits_and_fills_the_budget(loss, dim, n_labels):
    model = random_model(dim, n_labels, loss, n_buckets=40_000, **NGRAMS)
    size = len(fasttext_bytes(model.compress(150_000)))
    assert 110_000 < size <= 150_000


@pytest.mark.parametrize("tokenizer", ["words", "whitespace"])
def test_an_estimators_file_fits_the_budget(labelled, tmp_path, tokenizer):
    classifier = fv.TextClassifier(tokenizer=tokenizer, random_state=0).fit(*labelled)
    for budget in 9_000, 40_000:
        classifier.compress(budget).save(path := tmp_path / "small.fv")
        assert budget / 3 < path.stat().st_size <= budget
    assert fv.TextClassifier.load(path).score(*labelled) > 0.8 * classifier.score(*labelled)


@pytest.mark.parametrize("loss", LOSSES)
def test_with_room_for_every_row_the_probabilities_stay(loss):
    tokenizer = Tokenizer.from_options("words")
    model = random_model(100, 5, loss, tokenizer, n_buckets=300, kept=0.5, **NGRAMS)
    compressed = model.compress(20_000)
    assert compressed.dim == (5 if loss == "one-vs-all" else 4)
    assert_allclose(compressed.probabilities(TEXTS), model.probabilities(TEXTS), atol=1e-4)


def test_a_model_that_fits_is_unchanged_and_too_small_a_budget_is_named():
    model = random_model(n_buckets=2000, **NGRAMS)
    assert model.compress(10**6) is model
    with pytest.raises(ValueError, match="max_bytes must be at least") as error:
        model.compress(100)
    least = int(str(error.value).split()[5].replace(",", ""))
    assert list(model.compress(least).features.words) == ["</s>"]


def test_a_pruned_model_holds_no_text_of_dropped_words():
    model = random_model(n_buckets=0).quantize(cutoff=3)
    text = model.state()["features"]["words"]["text"].tobytes().decode()
    assert len(model.features.words) == 3
    assert text == "".join(model.features.words)


def test_a_quantised_model_compresses_again_and_zeros_are_no_obstacle():
    model = random_model(n_buckets=5000, **NGRAMS)
    for source in model.quantize(qout=True), replace(model, inputs=0 * model.inputs):
        assert_allclose(source.compress(12_000).probabilities(TEXTS).sum(axis=1), 1, rtol=1e-5)


def test_kept_subwords_take_over_from_dropped_ones():
    model = random_model(n_buckets=500, subwords=(2, 4))
    kept = np.arange(0, len(model.inputs), 2)
    rows = Usage(model.features).kept_rows(model.inputs, kept, 1)
    errors = []
    for values in model.inputs[kept], rows:
        inputs = np.zeros_like(model.inputs)
        inputs[kept] = values
        means = replace(model, inputs=inputs).sentence_vectors(WORDS)
        errors.append(np.square(means - model.sentence_vectors(WORDS)).sum())
    assert errors[1] < 0.8 * errors[0]


def test_common_bigrams_are_expected_more_often():
    model = random_model(1, n_buckets=10**6, word_ngrams=2)
    model = replace(model, inputs=np.arange(len(model.inputs), dtype=np.float32)[:, None])
    model = replace(model, inputs=model.inputs * (model.inputs >= len(WORDS)))
    # The mean of "the" is that of its own row, the end token's, and their bigram's.
    row = round(3 * float(model.sentence_vectors(["the"])[0, 0]))
    counts = Usage(model.features).counts
    words = counts[: len(WORDS)]
    assert counts[row] - counts[len(WORDS) :].min() == pytest.approx(words[:2].prod() / words.sum())


def test_at_fasttexts_size_it_is_as_accurate(labelled, tmp_path):
    import fasttext

    texts, labels = labelled
    lines = [f"__label__{label} {text}\n" for text, label in zip(*labelled, strict=True)]
    (tmp_path / "train.txt").write_text("".join(lines[:3000]))
    options = {"dim": 32, "wordNgrams": 2, "bucket": 20_000, "lr": 1.0, "thread": 11, "verbose": 0}
    peer = fasttext.train_supervised(str(tmp_path / "train.txt"), **options)
    peer.save_model(str(whole := tmp_path / "model.bin"))
    peer.quantize(cutoff=300, qnorm=True)
    peer.save_model(str(small := tmp_path / "model.ftz"))

    def accuracy(model):
        return np.mean(np.array(model.labels)[model.top_k(texts[3000:])[0][:, 0]] == labels[3000:])

    compressed = from_fasttext_bytes(whole.read_bytes()).compress(small.stat().st_size)
    assert len(fasttext_bytes(compressed)) <= small.stat().st_size
    assert accuracy(compressed) > accuracy(from_fasttext_bytes(small.read_bytes()))
