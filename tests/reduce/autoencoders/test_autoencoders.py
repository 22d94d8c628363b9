import itertools
import logging
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import fastvec as fv
from fastvec.nn import layer_stack

DIGITS = load_digits().images.astype(np.float32)
MODELS = {
    "dense": (fv.Autoencoder(4, hidden=(48, 24)), DIGITS.reshape(-1, 64)),
    "convolutional": (fv.ConvAutoencoder(4, filters=8, hidden=32), DIGITS),
    "recurrent": (fv.RecurrentAutoencoder(4, hidden=32), DIGITS),
}


@pytest.fixture(params=MODELS)
def case(request):
    model, x = MODELS[request.param]
    return clone(model).set_params(random_state=0, epochs=2), x


def pca_error(train, test, k, clean=None):
    train, test = train.reshape(len(train), -1), test.reshape(len(test), -1)
    pca = PCA(k, svd_solver="full").fit(train)
    target = test if clean is None else clean.reshape(test.shape)
    return np.mean((pca.inverse_transform(pca.transform(test)) - target) ** 2)


def test_scikit_learn_checks():
    check_estimator(fv.Autoencoder(2, hidden=5, epochs=2, random_state=0))


def test_beats_pca_on_new_digits(case):
    model, x = case
    model.set_params(epochs=40, batch_size=32, learning_rate=0.008).fit(x[::2])
    error = np.mean((model.reconstruct(x[1::2]) - x[1::2]) ** 2)
    assert error < 0.9 * pca_error(x[::2], x[1::2], 4)
    assert -model.score(x[1::2]) == pytest.approx(error, rel=1e-4)
    assert model.loss_curve_[-1] == pytest.approx(-model.score(x[::2]), rel=0.1)


def test_defaults_suit_a_small_unscaled_table():
    x = load_wine().data
    model = fv.Autoencoder(2, random_state=0).fit(x)
    assert -model.score(x) < 1.1 * pca_error(x, x, 2)
    assert model.validation_curve_ != [] == model.fit(x[:99]).validation_curve_


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_without_hidden_layers_it_is_linear_and_as_good_as_pca(convert):
    x = DIGITS.reshape(-1, 64)
    model = fv.Autoencoder(8, hidden=(), random_state=0).fit(convert(x))
    assert 0.999 < -model.score(convert(x)) / pca_error(x, x, 8) < 1.02
    weights = model.weights_
    codes = (x - model.mean_) / model.scale_ @ weights["code"] + weights.get("code_bias", 0)
    assert model.transform(convert(x)) == pytest.approx(codes, abs=1e-4)
    rebuilt = (codes @ weights["output"] + weights["output_bias"]) * model.scale_ + model.mean_
    assert model.reconstruct(convert(x)) == pytest.approx(rebuilt, abs=1e-3)


def test_a_linear_model_finds_the_weak_component_of_an_unscaled_table():
    x = load_wine().data
    assert -fv.Autoencoder(2, hidden=(), random_state=0).fit(x).score(x) < 1.2 * pca_error(x, x, 2)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (fv.Autoencoder(3, hidden=[], noise=1), DIGITS[:50, 3]),
        (fv.Autoencoder(3, hidden=(), dropout=0.2), scipy.sparse.csr_array(DIGITS[:50, 3])),
        (fv.ConvAutoencoder(3, hidden=()), DIGITS[:50, :7, :5]),
        (fv.ConvAutoencoder(3, filters=(), noise=1), DIGITS[:50, :7, :5]),
        (fv.ConvAutoencoder(3, filters=(), hidden=()), DIGITS[:50, :7, :5]),
    ],
)
def test_models_with_layers_left_out_are_saved(model, x, tmp_path):
    model.set_params(epochs=3, random_state=0).fit(x).save(tmp_path / "model.fv")
    loaded = fv.load(tmp_path / "model.fv")
    assert loaded.get_params() == model.get_params()
    assert loaded.reconstruct(x).shape == x.shape
    assert np.array_equal(loaded.reconstruct(x), model.reconstruct(x))


def test_the_log_has_the_sizes_and_each_epoch(caplog):
    caplog.set_level(logging.INFO, "fastvec")
    model = fv.Autoencoder(2, epochs=3, random_state=0).fit(DIGITS[:200, 3])
    assert "encoder_0 (8, 256), encoder_1 (256, 128), code (128, 2)" in caplog.text
    assert "180 training and 20 validation samples; up to 3 epochs of 2 batches" in caplog.text
    training, validation = model.loss_curve_[2], model.validation_curve_[2]
    last = f"training loss {training:.4g}, validation loss {validation:.4g}"
    assert f"Autoencoder: epoch 3 of 3, {last}" in caplog.messages
    caplog.clear()
    model.transform(DIGITS[:1, 3])
    assert caplog.messages == []


def test_denoiser_beats_pca(rng):
    train, test = DIGITS[::2], DIGITS[1::2]
    noisy = test + rng.normal(0, 5, test.shape)
    model = fv.ConvAutoencoder(noise=5, epochs=40, random_state=0).fit(train)
    best = min(pca_error(train, noisy, k, test) for k in (8, 12, 16, 24))
    assert np.mean((model.reconstruct(noisy) - test) ** 2) < 0.9 * best


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_units_do_not_matter(case, scale, offset):
    model, x = case[0], case[1][:100].astype(float)
    plain = clone(model).fit(x).reconstruct(x)
    moved = model.fit_transform(x * scale + offset)
    assert moved.dtype == np.float64
    assert (model.inverse_transform(moved) - offset) / scale == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", ">f4", "f8", "longdouble", object])
def test_types_and_memory_order_do_not_matter(case, dtype):
    model, x = case[0], case[1][:60]
    other = np.asfortranarray(x.astype(dtype))
    assert clone(model).fit_transform(other) == pytest.approx(model.fit_transform(x), abs=1e-3)


def test_a_seed_gives_one_model_for_any_number_of_threads(case, monkeypatch):
    monkeypatch.setattr(layer_stack, "MIN_BATCH_WORK_PER_THREAD", 1)
    model, x = case[0].set_params(noise=1, dropout=0.1), case[1][:300]
    x.flags.writeable = False
    codes = [clone(model).set_params(n_jobs=n).fit_transform(x) for n in (1, 2, 5)]
    assert codes[0].dtype == np.float32
    assert np.array_equal(codes[0], codes[1])
    assert np.array_equal(codes[0], codes[2])
    assert not np.allclose(codes[0], model.set_params(random_state=1).fit_transform(x))


def test_files_pickles_and_later_options_keep_the_fit(case, tmp_path):
    model, x = case
    expected = model.fit(x).reconstruct(x[:9])
    model.set_params(n_components=7, hidden=3).save(tmp_path / "model.fv")
    for other in (model, fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.reconstruct(x[:9]), expected)
        assert np.array_equal(other.reconstruct(x[3:4]), expected[3:4])
        assert other.validation_curve_ == model.validation_curve_ != []
        assert len(other.get_feature_names_out()) == 4


def test_early_stopping_keeps_the_best_epoch(rng):
    x = rng.standard_normal((60, 30))
    options = {"hidden": 64, "epochs": 300, "validation_fraction": 0.5, "random_state": 0}
    short, long = (fv.Autoencoder(8, patience=n, **options).fit(x) for n in (30, 60))
    best = np.argmin(short.validation_curve_)
    assert (len(short.loss_curve_), len(long.loss_curve_)) == (best + 31, best + 61)
    assert np.array_equal(short.transform(x), long.transform(x))


def test_a_failed_fit_keeps_the_earlier_one(case):
    model, x = case
    with pytest.raises(NotFittedError):
        model.transform(x)
    codes = model.fit(x[:200]).transform(x[:5])
    with pytest.raises(ValueError, match="diverged with learning_rate=1e"):
        model.set_params(learning_rate=1e6).fit(x[:200])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.where(x == 16, np.nan, x))
    assert np.array_equal(model.transform(x[:5]), codes)


def test_wrong_shapes_and_values(case):
    model, x = case
    model.fit(x[:50])
    with pytest.raises(ValueError, match=r"expecting 64|shape \(8, 8\)|8 values; got 7"):
        model.transform(x[..., :7])
    with pytest.raises(ValueError, match="a code has 4 values; got 3"):
        model.inverse_transform(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="too far outside"):
        model.score(x[:5].astype(float) * 1e60)
    with pytest.raises(ValueError, match=r"0 sample|got none"):
        model.fit(x[:0])


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": 0},
        {"dropout": 1},
        {"noise": -1},
        {"noise": 1e9},
        {"epochs": 0},
        {"validation_fraction": 0.999},
        {"validation_fraction": "half"},
        {"n_components": 0},
    ],
)
def test_senseless_options_are_named(case, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        case[0].set_params(**options).fit(case[1][:20])


def test_constant_data_and_a_single_sample(case):
    model, x = case
    for data in (np.full_like(x[:30], 7), x[:1] * 0 + 3):
        assert model.fit(data).reconstruct(data) == pytest.approx(data, abs=1e-3)


def test_progress_bar(case, capsys):
    case[0].set_params(progress=True).fit(case[1])
    assert "validation loss" in capsys.readouterr().err


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_sparse_documents_fall_into_their_topics(rng, dropout):
    topics = np.arange(400) % 4
    x = (rng.random((400, 200)) < 0.2) * (np.arange(200) % 4 == topics[:, None]) * np.float32(0.3)
    matrix = scipy.sparse.csc_matrix(x)
    model = fv.Autoencoder(2, hidden=32, dropout=dropout, epochs=30, random_state=0).fit(matrix)
    codes = model.transform(matrix)
    centres = np.array([codes[topics == topic].mean(axis=0) for topic in range(4)])
    assert (np.linalg.norm(codes[:, None] - centres, axis=2).argmin(1) == topics).mean() > 0.9
    assert np.array_equal(model.transform(x), codes)
    assert -model.score(matrix) == pytest.approx(np.mean((model.reconstruct(x) - x) ** 2), rel=1e-4)
    with pytest.raises(ValueError, match="dropout instead"):
        model.set_params(noise=0.1).fit(matrix)


@settings(max_examples=20)
@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([(), (1,), (3,), (17,)]))
def test_images_of_any_size(height, width, channels):
    x = np.random.default_rng(0).integers(256, size=(5, height, width, *channels), dtype=np.uint8)
    model = fv.ConvAutoencoder(2, hidden=8, epochs=2).fit(x)
    errors = ((model.reconstruct(x) - x) ** 2).reshape(5, -1).mean(axis=1)
    assert -model.score_samples(x) == pytest.approx(errors, rel=1e-3)


def test_images_must_be_images():
    with pytest.raises(ValueError, match=r"n × height × width.*\(9, 64\)"):
        fv.ConvAutoencoder().fit(np.zeros((9, 64)))
    with pytest.raises(ValueError, match="one shape"):
        fv.ConvAutoencoder().fit([np.zeros((3, 3)), np.zeros((3, 4))])


@pytest.mark.parametrize("cell", ["gru", "tanh"])
def test_waves_of_unequal_length(rng, cell):
    waves = [np.sin(np.arange(rng.integers(3, 12)) / 2 + phase) for phase in rng.random(300) * 6]
    model = fv.RecurrentAutoencoder(2, cell=cell, hidden=32, epochs=80, random_state=0).fit(waves)
    rebuilt = model.reconstruct(waves)
    errors = [np.mean((a - b) ** 2) for a, b in zip(rebuilt, waves, strict=True)]
    assert np.mean(errors) < 0.05
    assert -model.score_samples(waves) == pytest.approx(errors, rel=1e-2)
    assert np.array_equal(model.transform(waves[7:8]), model.transform(waves)[7:8])
    assert model.inverse_transform(np.zeros((3, 2))).shape == (3, 11)


@pytest.mark.parametrize("cell", ["gru", "tanh"])
def test_tokens_come_back_through_the_code(rng, cell, tmp_path):
    lines = [rng.integers(10, 15, rng.integers(1, 4)).tolist() for _ in range(400)]
    options = {"cell": cell, "hidden": 32, "epochs": 100, "random_state": 0}
    fv.RecurrentAutoencoder(8, **options).fit(lines).save(tmp_path / "model.fv")
    model = fv.load(tmp_path / "model.fv")
    assert np.mean([a == b for a, b in zip(model.reconstruct(lines), lines, strict=True)]) > 0.9
    assert model.score(lines) > -0.5
    assert model.score([[10, 99]]) < -5
    with pytest.raises(TypeError, match="tokens are integers; got 'a'"):
        model.transform(["a b"])


def test_without_a_code_the_score_is_a_probability():
    lines = ["a b", "a b", "a b", "b"] * 40
    model = fv.RecurrentAutoencoder(0, hidden=16, epochs=150, random_state=0).fit(lines)
    assert np.exp(model.score_samples(["a b", "b"])) == pytest.approx([0.75, 0.25], abs=0.03)
    every = [line for n in range(1, 6) for line in itertools.product("ab?", repeat=n)]
    assert 0.98 < np.exp(model.score_samples(every)).sum() <= 1
    assert model.transform(lines).shape == (160, 0)
    assert model.reconstruct(["b"]) == [["a", "b"]]


def test_sequences_may_come_from_a_generator():
    assert fv.RecurrentAutoencoder(3, epochs=1).fit_transform(iter(["a b", "c"])).shape == (2, 3)


def test_a_very_long_sequence_among_short_ones(rng):
    sequences = [rng.random((n, 2)) for n in [3, 20_000, 1, 5]]
    model = fv.RecurrentAutoencoder(2, hidden=8, epochs=2).fit(sequences)
    assert [x.shape for x in model.reconstruct(sequences)] == [x.shape for x in sequences]


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ([[1.0], []], "sequence 1 is empty"),
        (["a b", " "], "sequence 1 is empty"),
        (np.zeros((4, 0, 3)), "sequence 0 is empty"),
        ([np.zeros((2, 3)), np.zeros((2, 4))], r"sequence 1 has shape \(2, 4\)"),
        (np.zeros((2, 3, 4, 5)), "a step must be"),
        ([[1.0], "a b"], "numbers; item 1 is 'a b'"),
        ([1.0, 2.0], "not a sequence"),
        ("text.txt", "list of sequences"),
    ],
)
def test_wrong_sequences(sequences, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fv.RecurrentAutoencoder().fit(sequences)


@pytest.mark.parametrize("kind", ["dense", "sparse", "images", "sequences"])
def test_one_huge_value_does_not_spoil_the_other_samples(kind):
    rows = load_digits().data[:400]
    model, shaped = {
        "dense": (fv.Autoencoder(hidden=32), np.asarray),
        "sparse": (fv.Autoencoder(hidden=32), scipy.sparse.csr_array),
        "images": (fv.ConvAutoencoder(filters=4, hidden=32), lambda x: x.reshape(-1, 8, 8)),
        "sequences": (fv.RecurrentAutoencoder(hidden=16), lambda x: x.reshape(-1, 8, 8)),
    }[kind]
    model.set_params(epochs=60, random_state=0, progress=False)
    clean = -model.fit(shaped(rows)).score(shaped(rows[1:]))
    rows[0, 20] = 999_999
    scores = model.fit(shaped(rows)).score_samples(shaped(rows))
    assert -scores[1:].mean() < 1.3 * clean
    assert scores.argmin() == 0
    assert rows[0, 20] == 999_999


def test_a_run_that_ends_worse_than_it_began_is_an_error(rng):
    """This rate leaves a finite loss, a few times that of the mean."""
    rows = rng.standard_normal((90, 10))
    model = fv.Autoencoder(2, hidden=8, epochs=1, learning_rate=0.7, random_state=0)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(rows)


@pytest.mark.parametrize("options", [{"learning_rate": 1e-20}, {"epochs": 1}, {"noise": 30}, {}])
def test_data_with_nothing_to_learn_is_no_error(rng, options):
    rows = rng.standard_normal((300, 40))
    model = fv.Autoencoder(1, **{"hidden": 8, "epochs": 20, "random_state": 0} | options)
    assert -model.fit(rows).score(rows) < 1.2


@pytest.mark.parametrize("shape", [(8, 5), (35, 300), (150, 20)])
def test_a_single_step_does_not_overshoot(shape, rng):
    rows = np.outer(rng.random(shape[0]), rng.random(shape[1]))
    model = fv.Autoencoder(2, epochs=1, random_state=0).fit(rows)
    assert -model.score(rows) < 1.2 * rows.var(axis=0).mean()
