import logging
import pickle

import numpy as np
import pytest

import fastvec as fv
from fastvec.nn import layer_stack
from tests.helpers import TOPIC_WORDS, topic_lines, topic_purity

SMALL = {"hidden": 32, "batch_size": 128, "random_state": 0}
LINES = topic_lines(600)


def chain(n_lines, n_words, seed=0):
    """Each word is followed by one of two, so the perplexity of a long line is about 2."""
    rng = np.random.default_rng(seed)
    lines = [rng.integers(n_words, size=n_lines)]
    for _ in range(100):
        lines.append((2 * lines[-1] + rng.integers(2, size=n_lines)) % n_words)
    return np.transpose(lines).tolist()


@pytest.fixture(scope="module")
def model():
    return fv.WindowLM(16, **SMALL).fit(LINES)


def test_learns_topics(model):
    assert topic_purity(model.vectors_.subset([k for k in model.vectors_ if k[0] == "t"])) > 0.95
    assert TOPIC_WORDS < model.perplexity(topic_lines(200, seed=1)) < 19
    assert {key[:2] for key, _ in model.predict("t3w1 t3w2", 10)} == {"t3"}
    assert model.loss_curve_[-1] < model.loss_curve_[0]
    assert len(model.validation_curve_) == len(model.loss_curve_)


@pytest.mark.parametrize(("right", "hidden"), [(0, 32), (2, 32), (2, 0)])
def test_perplexity_is_the_product_of_normalised_predictions(right, hidden):
    options = SMALL | {"right": right, "hidden": hidden}
    model = fv.WindowLM(8, left=3, epochs=1, negatives=10, **options).fit(LINES)
    lines, contexts, targets = [["t1w1", "unseen", "t1w3", "t2w2", "t1w0"], ["t0w0"]], [], []
    for line in lines:
        padded = line + ["</s>"] * (right + 1)
        for i in range(len(line) + 1):
            contexts.append(line[:i] + padded[i + 1 : i + 1 + right])
            targets.append(model.vectors_.keys().row(padded[i].replace("unseen", "<unk>")))
    probabilities = model.predict_proba(contexts)
    assert probabilities.shape == (8, len(model.vectors_))
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    expected = np.exp(-np.log(probabilities[np.arange(8), targets]).mean())
    assert model.perplexity(lines) == pytest.approx(expected, rel=1e-4)


def test_sampling_learns_what_the_full_softmax_does():
    lines, test = chain(300, 401), chain(30, 401, seed=1)
    full, sampled = (
        fv.WindowLM(32, left=1, negatives=n, learning_rate=0.01, dropout=0, **SMALL).fit(lines)
        for n in (None, 32)
    )
    assert sampled.perplexity(test) < 1.05 * full.perplexity(test) < 2.6
    assert {key for key, _ in sampled.predict(7, 2)} == {14, 15}
    assert sampled.vectors_.keys()[-2:] == [-1, -2]


def test_without_a_hidden_layer_it_learns_and_is_saved(tmp_path):
    model = fv.WindowLM(10, **SMALL | {"hidden": 0}).fit(LINES)
    assert TOPIC_WORDS < model.perplexity(topic_lines(200, seed=1)) < 21
    model.save(tmp_path / "model.fv")
    assert fv.load(tmp_path / "model.fv").predict("t3w1 t3w2") == model.predict("t3w1 t3w2")


def test_the_log_has_no_word_of_the_text(caplog):
    caplog.set_level(logging.INFO, "fastvec")
    fv.WindowLM(4, epochs=1).fit(["private words"] * 9)
    assert "embedding (4, 4), hidden (4, 4, 256), output (4, 256)" in caplog.text
    assert "private" not in caplog.text


def test_later_words_settle_the_gap():
    model = fv.WindowLM(16, left=1, right=1, **SMALL).fit(["a x b", "a y c"] * 100)
    assert [model.predict(context, 1)[0][0] for context in ("a b", ["a", "c"])] == ["x", "y"]
    with pytest.raises(ValueError, match="must end with 1 later words"):
        model.predict([])


def test_rare_words_count_as_unknown():
    model = fv.WindowLM(4, min_count=2, epochs=1).fit(["a a b <unk>", "", "a c <unk>"])
    assert dict(zip(model.vectors_, model.vectors_.counts, strict=True)) == {
        "a": 3,
        "<unk>": 4,
        "</s>": 2,
    }


def test_other_texts_are_split_as_the_training_text_was(tmp_path):
    corpus = fv.Corpus(["The cat, the dog."] * 20, tokenizer="words", lowercase=True)
    model = fv.WindowLM(4, epochs=20).fit(corpus)
    (tmp_path / "test.txt").write_bytes(b"\xef\xbb\xbfTHE cat!\r\n\r\n")
    assert model.perplexity(tmp_path / "test.txt") == model.perplexity([["the", "cat"]])
    assert model.predict("The Cat,") == model.predict(["the", "cat"])


@pytest.mark.parametrize("freeze", [False, True, ["t0w1"]])
def test_given_vectors_are_tuned_or_frozen(model, freeze):
    init = model.vectors_.subset(["t0w0", "t0w1"])
    vectors = fv.WindowLM(16, init=init, freeze=freeze, epochs=1, **SMALL).fit(LINES).vectors_
    moves = np.abs(vectors[list(init)] - init.matrix).max(axis=1)
    assert (moves == 0).tolist() == [freeze is True, bool(freeze)]
    assert moves.max() < 0.1


def test_a_validation_text_decides_when_to_stop():
    other = topic_lines(50, seed=1)
    model = fv.WindowLM(epochs=60, patience=2, random_state=0).fit(LINES[:100], validation=other)
    assert len(model.loss_curve_) == np.argmin(model.validation_curve_) + 3 < 60
    assert np.log(model.perplexity(other)) == pytest.approx(min(model.validation_curve_))


def test_a_seed_gives_one_model_for_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(layer_stack, "MIN_BATCH_WORK_PER_THREAD", 1)
    options = SMALL | {"epochs": 1, "negatives": 8}
    first, *others = (fv.WindowLM(9, n_jobs=n, **options).fit(LINES) for n in (1, 2, 7))
    assert all(other.vectors_ == first.vectors_ for other in others)


def test_files_pickles_and_later_options_keep_the_fit(model, tmp_path):
    model.save(tmp_path / "model.fv")
    for other in (fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model))):
        other.set_params(left=1, right=3, hidden=2)
        assert other.perplexity(LINES) == model.perplexity(LINES)
        assert other.predict("t1w1") == model.predict("t1w1")
        assert other.validation_curve_ == model.validation_curve_


def test_divergence_keeps_the_earlier_fit():
    model = fv.WindowLM(4, epochs=2, **SMALL).fit(LINES)
    before = model.perplexity(LINES)
    with pytest.raises(ValueError, match="diverged with learning_rate=1e"):
        model.set_params(learning_rate=1e6).fit(LINES)
    assert model.perplexity(LINES) == before


def test_wrong_input_is_named(model):
    for attempt, message in [
        (lambda: fv.WindowLM(left=0).fit(LINES), "no word to predict from"),
        (lambda: fv.WindowLM().fit([]), "empty"),
        (lambda: fv.WindowLM(freeze=True).fit(LINES), "pass init="),
        (lambda: fv.WindowLM(init=model.vectors_).fit(LINES), "16 dimensions"),
        (lambda: fv.WindowLM().perplexity(LINES), "call fit first"),
        (lambda: model.perplexity([""]), "empty"),
        (lambda: model.perplexity([[1, 2]]), "tokens are strings"),
        (lambda: model.predict_proba("t1w1"), "list of contexts"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            attempt()
    assert model.predict_proba([]).shape == (0, len(model.vectors_))


def test_a_model_worse_than_the_counts_alone_is_an_error(rng):
    lines = rng.integers(50, size=(100, 10))
    model = fv.WindowLM(4, hidden=8, epochs=1, learning_rate=1, random_state=0)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(lines)


@pytest.mark.parametrize("n_words", [1, 2, 50])
@pytest.mark.parametrize("options", [{"learning_rate": 1e-20}, {"epochs": 1}, {"patience": 1}])
def test_random_text_is_no_error(rng, n_words, options):
    lines = rng.integers(n_words, size=(100, 10))
    model = fv.WindowLM(4, hidden=8, random_state=0, **options).fit(lines)
    assert model.perplexity(lines) < n_words + 2
