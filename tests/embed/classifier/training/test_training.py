"""What the classifier learns: defaults, calibration, weights, starts and updates."""

import numpy as np
import pytest

import fastvec as fv
from benchmarks.quality.labelled import planted
from fastvec._native import SUPPORTED
from fastvec.embed.classifier.training import engine
from tests.helpers import run_python
from tests.labelled import labelled_texts

DATA = planted(1500, 6, signal=0.3)
LOSSES = ["softmax", "hierarchical", "one-vs-all"]


def fit(data=DATA, sample_weight=None, **options):
    model = fv.TextClassifier(**{"random_state": 0, "subwords": None} | options)
    return model.fit(data.texts, data.labels, sample_weight=sample_weight)


def score(model, data=DATA):
    return data.score(model.predict(data.test_texts))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dim", ["auto", 4, 50])
def test_every_loss_learns_a_file_that_is_sorted_by_label(loss, dim):
    model = fit(loss=loss, dim=dim)
    assert score(model) > 0.88
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2


@pytest.mark.parametrize("loss", LOSSES[:2])
@pytest.mark.parametrize("options", [{}, {"epochs": 1}, {"learning_rate": 0.01}, {"epochs": 60}])
def test_probabilities_are_calibrated_however_far_training_went(loss, options):
    data = planted(3000, 4, signal=0.08)
    model = fit(data, loss=loss, **options)
    assert 0.5 < score(model, data) < 0.85
    assert data.calibration_error(model.classes_, model.predict_proba(data.test_texts)) < 0.08


def test_runs_of_punctuation_do_not_drown_their_texts(rng):
    def with_runs(texts):
        runs = (f" {rng.choice([*'-=*>~+'])}" * rng.integers(200) for _ in texts)
        return [text + run for text, run in zip(texts, runs, strict=True)]

    noisy = DATA._replace(texts=with_runs(DATA.texts), test_texts=with_runs(DATA.test_texts))
    assert score(fit(noisy, tokenizer="whitespace", word_ngrams=1), noisy) > 0.85


def test_random_labels_give_even_probabilities():
    model = fit(planted(2000, 2, noise=1))
    assert abs(model.predict_proba(DATA.test_texts) - 0.5).mean() < 0.1


def test_a_text_of_unknown_words_gets_about_the_prior_of_each_label():
    model = fit(planted(2000, 20, max_labels=2, signal=0.4), tokenizer="words")
    assert model.predict_proba(["q r s t u v w x y z"]).mean() < 0.15


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rate", [1e-30, 1e30])
@pytest.mark.parametrize("dim", ["auto", 3])
def test_no_rate_gives_nan(loss, rate, dim):
    try:
        model = fit(DATA.sample(300), loss=loss, learning_rate=rate, dim=dim)
    except ValueError as error:
        assert rate > 1 and "lower learning_rate" in str(error)  # noqa: PT017, PT018
    else:
        assert np.isfinite(model.predict_proba([*DATA.test_texts[:50], ""])).all()


def test_a_seed_gives_the_same_bytes_on_any_threads_and_racing_ones_learn_as_much(monkeypatch):
    monkeypatch.setattr(engine, "DOCUMENTS_PER_THREAD", 100)
    monkeypatch.setattr("fastvec.embed.sgd.schedule.JOB_PRODUCTS", 5e6)
    one, many = (fit(n_jobs=n)._fit.model for n in (1, 5))
    np.testing.assert_array_equal(one.inputs, many.inputs)
    for dim in "auto", 4:
        assert score(fit(n_jobs=5, random_state=None, dim=dim)) > score(fit(dim=dim)) - 0.03


def test_weights_set_the_odds_of_texts_that_disagree():
    texts, labels = ["tie"] * 4000, [0, 1] * 2000
    model = fv.TextClassifier(random_state=0).fit(texts, labels, sample_weight=[1, 4] * 2000)
    assert model.predict_proba(["tie"])[0, 1] == pytest.approx(0.8, abs=0.05)


def test_balanced_weights_find_a_rare_label_that_training_fits_anyway():
    data = planted(2000, 2, length=100, signal=0.03, skew=4)
    rare = [text for text, y in zip(data.test_texts, data.test_labels, strict=True) if y]
    plain, balanced = (fit(data, class_weight=weight) for weight in (None, "balanced"))
    assert balanced.predict(rare).mean() > plain.predict(rare).mean() + 0.2
    assert score(balanced, data) > 0.8


def test_one_text_for_each_label_gives_probabilities_that_tell_them_apart():
    texts = [f"w{i} x{i}" for i in range(60)]
    assert fit(DATA._replace(texts=texts, labels=texts)).predict_proba(texts).max(1).min() > 0.5


def test_a_model_that_hardly_moved_loads_again(tmp_path):
    fit(DATA.sample(300), learning_rate=1e-30).save(tmp_path / "model.fv")
    assert len(fv.TextClassifier.load(tmp_path / "model.fv").classes_) == 6


def test_a_text_without_weight_leaves_no_trace():
    data = DATA._replace(texts=[*DATA.texts, "secret"], labels=[*DATA.labels, 0])
    model = fit(data, sample_weight=[1] * len(DATA.texts) + [0])
    assert "secret" not in model._fit.model.features.words


def test_two_unicode_forms_are_two_words_under_fasttext_s_rule():
    forms = ["caf\u00e9", "cafe\u0301"]
    model = fv.TextClassifier(subwords=None, word_ngrams=1, tokenizer="whitespace", lowercase=False)
    model.partial_fit([forms[0], "tea"], [0, 1]).partial_fit(forms * 4, [0, 1] * 4)
    assert model.predict(forms).tolist() == [0, 1]


def test_given_vectors_classify_words_that_training_never_met(rng):
    keys = [f"{group}{i}" for group in "ab" for i in range(40)]
    matrix = 0.3 * rng.standard_normal((80, 10)) + np.repeat(np.eye(2, 10), 40, axis=0)
    seen, unseen = keys[::2], keys[1::2]
    model = fv.TextClassifier(init=fv.Vectors(keys, matrix), subwords=None, random_state=0)
    model.fit(seen * 3, [key[0] for key in seen] * 3)
    assert model.score(unseen, [key[0] for key in unseen]) > 0.9


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dim", ["auto", 4])
def test_updates_in_batches_come_near_a_single_fit(rng, loss, dim):
    model = fv.TextClassifier(dim, loss=loss, subwords=None, buckets=100_000, random_state=0)
    for rows in np.array_split(rng.permutation(len(DATA.texts)), 10):
        texts, labels = np.take(DATA.texts, rows).tolist(), np.take(DATA.labels, rows)
        model.partial_fit(texts, labels, classes=range(6))
    assert score(model) > score(fit(loss=loss, dim=dim)) - 0.05


def test_an_update_gives_a_new_label_its_own_dimension():
    n = DATA.labels.index(2)
    model = fit(DATA._replace(texts=DATA.texts[:n], labels=DATA.labels[:n]))
    assert score(model.partial_fit(DATA.texts, DATA.labels)) > 0.88
    assert model.options_["dim"] == 6


def test_a_small_batch_of_easy_texts_hardly_moves_the_calibration():
    data = planted(3000, 4, signal=0.08)
    model = fit(data)
    before = model.predict_proba(data.test_texts).max(axis=1).mean()
    easy = np.take(data.texts, model.predict_proba(data.texts).max(axis=1).argsort()[-60:]).tolist()
    model.partial_fit(easy, model.predict(easy))
    assert model.predict_proba(data.test_texts).max(axis=1).mean() < before + 0.03


@pytest.mark.parametrize("suffix", ["fv", "bin"])
@pytest.mark.parametrize(("dim", "n_new"), [("auto", 0), ("auto", 1), ("auto", 120), (10, 10)])
def test_a_small_update_keeps_the_priors_of_one_vs_all(tmp_path, suffix, dim, n_new):
    data = planted(2000, 20, signal=0.3)
    fit(data, loss="one-vs-all", dim=dim, buckets=10_000).save(tmp_path / f"model.{suffix}")
    model = fv.TextClassifier.load(tmp_path / f"model.{suffix}").set_params(random_state=0)
    before = model.predict_proba(data.test_texts).sum(axis=1).mean()
    classes = model.classes_.tolist()
    new = [type(classes[0])(100 + i) for i in range(n_new)]
    model.partial_fit(data.texts[:2], classes[:1] * 2, classes=classes + new)
    after = model.predict_proba(data.test_texts).sum(axis=1).mean()
    assert after == pytest.approx(before, abs=0.05 + 0.1 * n_new)


def test_an_update_does_not_thin_out_a_compressed_model_with_ngrams():
    model = fit(subwords=(2, 4)).compress("12kB").set_params(min_count=1000)
    before = model.predict_proba(DATA.test_texts).max(axis=1).mean()
    model.partial_fit(DATA.texts[::40], DATA.labels[::40])
    assert model.predict_proba(DATA.test_texts).max(axis=1).mean() > before - 0.03


def test_a_tree_refuses_a_new_label():
    with pytest.raises(ValueError, match="no place for the new label '9'"):
        fit(loss="hierarchical").partial_fit(["a b"], [9])


@pytest.mark.parametrize(
    ("shape", "chosen"),
    [
        ({"length": 10}, (2, (3, 5))),
        ({"length": 100}, (2, None)),
        ({"length": 100, "n_words": 50_000, "n_texts": 100}, (2, (2, 4))),
    ],
)
def test_subwords_serve_short_texts_and_unknown_words(shape, chosen):
    options = fit(planted(**{"n_texts": 1000} | shape), subwords="auto", epochs=1).options_
    assert (options["word_ngrams"], options["subwords"]) == chosen


@pytest.mark.parametrize("isa", SUPPORTED)
def test_a_whole_fit_works_on_each_instruction_set(isa):
    """The kernels pad three labels to a SIMD vector, whose width differs among them."""
    texts, labels = labelled_texts(300)
    code = f"""
        import fastvec as fv
        texts, labels = {texts}, {labels}
        model = fv.TextClassifier(random_state=0).fit(texts[:250], labels[:250])
        print(model.score(texts[250:], labels[250:]))
    """
    assert float(run_python(code, FASTVEC_ISA=isa)) > 0.95


@pytest.mark.parametrize(("place", "bucket"), [(0, -1), (-1, 10**6), (1, 9999)])
def test_an_update_refuses_a_damaged_list_of_buckets(place, bucket):
    model = fit(word_ngrams=2, buckets=10_000, epochs=1)
    model._fit.model.features.buckets[place] = bucket
    with pytest.raises(ValueError, match="the list of buckets is damaged"):
        model.partial_fit(DATA.texts, DATA.labels)
