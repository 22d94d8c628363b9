"""The options that TSNE and SNE share with scikit-learn: rates, stopping rules and reports."""

import gzip
import inspect
import logging
import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn.manifold
from sklearn.datasets import load_digits

import fastvec as fv
from fastvec.reduce.manifold import tsne

DIGITS = load_digits().data[:200]
STORED = Path(__file__).parents[2] / "stored"

each_kind = pytest.mark.parametrize("kind", [fv.TSNE, fv.SNE])


@each_kind
def test_scikit_learns_defaults_are_all_taken(kind):
    peer = sklearn.manifold.TSNE(random_state=0)
    assert kind(**peer.get_params()).fit_transform(DIGITS).shape == (200, 2)
    assert peer.get_params().keys() <= inspect.signature(kind).parameters.keys()


@pytest.mark.parametrize(
    ("n_points", "perplexity"), [(5, 2), (20, 19), (31, 30), (35, 30), (60, 50)]
)
@pytest.mark.parametrize("rate", [200, 1000])
@each_kind
def test_the_usual_rates_map_a_few_points(kind, n_points, perplexity, rate):
    auto, model = (
        kind(perplexity=perplexity, learning_rate=r, random_state=0).fit(DIGITS[:n_points])
        for r in ("auto", rate)
    )
    assert model.kl_divergence_ < auto.kl_divergence_ + 0.03
    assert model.learning_rate_ == n_points / (2 if kind is fv.TSNE else 8)


def test_the_fitted_rate_is_in_scikit_learns_units():
    assert fv.TSNE(learning_rate=123.4, max_iter=3).fit(DIGITS).learning_rate_ == 123.4
    auto = fv.TSNE(early_exaggeration=5, random_state=0, callback=lambda *_: True).fit(DIGITS)
    assert auto.learning_rate_ == pytest.approx(200 / 5 / 4)
    embedding = auto.embedding_
    np.testing.assert_allclose(auto.set_params(learning_rate=10).fit_transform(DIGITS), embedding)


@each_kind
def test_a_small_gradient_ends_the_run_but_not_the_exaggeration(kind):
    assert kind(min_grad_norm=1, random_state=0).fit(DIGITS).n_iter_ == 300
    assert kind(min_grad_norm=0, n_iter_without_progress=750).fit(DIGITS).n_iter_ == 750


def test_a_run_without_progress_ends_with_its_best_map():
    seen = {}
    model = fv.TSNE(
        learning_rate=3000,  # The map keeps jumping about.
        max_iter=5000,
        n_iter_without_progress=100,
        callback=lambda step, *state: seen.update({step: state}),
        random_state=0,
    ).fit(DIGITS)
    best_step = min((step for step in seen if step >= 300), key=lambda step: seen[step][0])
    assert model.n_iter_ == best_step + 150 < 5000
    assert model.kl_divergence_ == seen[best_step][0]
    np.testing.assert_array_equal(model.embedding_, seen[best_step][1])


def test_barnes_hut_is_the_faster_method_unless_the_angle_is_zero(monkeypatch):
    def method(**options):
        return fv.TSNE(method="barnes_hut", max_iter=1, **options).fit(DIGITS).method_

    assert method() == "exact"
    monkeypatch.setitem(tsne.MAX_EXACT_POINTS, 2, 100)
    assert (method(), method(angle=0)) == ("grid", "exact")


def test_a_smaller_angle_gives_a_more_exact_step(rng):
    options = {"init": 10 * rng.standard_normal((200, 2)), "max_iter": 1}
    exact = fv.TSNE(method="exact", **options).fit_transform(DIGITS)
    errors = [
        np.linalg.norm(fv.TSNE(method="grid", angle=a, **options).fit_transform(DIGITS) - exact)
        for a in (0.1, 0.5, 1)
    ]
    assert 1.5 * errors[0] < errors[1] < errors[2] / 1.5


@pytest.mark.parametrize("verbose", [0, 1, True])
def test_the_settings_and_the_loss_are_logged_and_printed_on_request(caplog, capsys, verbose):
    with caplog.at_level(logging.INFO, "fastvec"):
        model = fv.TSNE(max_iter=100, verbose=verbose).fit(DIGITS)
    _, *lines = [line for line in caplog.messages if line.startswith("TSNE")]
    settings, first, second, end = lines
    assert "90 neighbours each, method exact, learning rate 12.5" in settings
    assert first.startswith("TSNE: step 50, KL divergence")
    assert second == f"TSNE: step 100, KL divergence {model.kl_divergence_:.5f}"
    assert "stopped by max_iter after 100 steps" in end
    assert capsys.readouterr().out.splitlines() == (lines if verbose else [])


@pytest.mark.parametrize(
    "options",
    [
        {"angle": 1.5},
        {"min_grad_norm": -1},
        {"n_iter_without_progress": -2},
        {"verbose": -1},
        {"method": "tree"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        fv.TSNE(**options).fit(DIGITS)


def test_older_files_and_pickles_get_the_newer_options():
    path = STORED / "pickles/every-class-format-2.pickle.gz"
    pickles = pickle.loads(gzip.decompress(path.read_bytes()))
    models = [pickle.loads(data) for name, (data, _) in pickles.items() if "SNE" in name]
    assert models
    for model in [*models, fv.load(STORED / "format-1/tsne.fv")]:
        assert model.get_params()["n_iter_without_progress"] == 300
        assert model.learning_rate_ > 0
