"""Updates that follow a change in the text, and `half_life`."""

import pickle

import numpy as np
import pytest

import fastvec as fv
from benchmarks.quality.updates.shop import Shop
from fastvec.embed.word2vec.blending import DRIFT_STEP, blend_words

SHOP = Shop(n_items=300, n_categories=10, night=100, history=40, n_moved=20)
HISTORY, *NIGHTS = SHOP.texts()
SETTINGS = {"architecture": "skipgram", "epochs": 5, "window": 5, "negatives": 5, "subsample": 0}
KINDS = [
    {},
    {"architecture": "cbow"},
    {"epochs": 20},
    {"objective": "hierarchical"},
    {"objective": "softmax"},
]


def trained(text=HISTORY, **options):
    return fv.Word2Vec(24, random_state=0, n_jobs=1, **SETTINGS | options).fit(text)


def updated(model, nights=NIGHTS):
    for night in nights:
        model.partial_fit(night)
    return model.vectors_


@pytest.mark.parametrize("half_life", [None, 3])
@pytest.mark.parametrize("options", KINDS)
def test_moved_items_find_their_new_category_and_the_others_stay(options, half_life):
    scores = SHOP.score(updated(trained(half_life=half_life, **options)))
    assert scores["moved"] > 0.8
    assert scores["stayed"] > 0.95


def test_words_with_subwords_move_too():
    history, *nights = ([list(map(str, basket)) for basket in text] for text in SHOP.texts())
    vectors = updated(trained(history, subwords=(3, 4), buckets=5000, half_life=3), nights)
    scores = SHOP.score(fv.Vectors(list(map(int, vectors)), vectors.matrix))
    assert min(scores.values()) > 0.8


def test_a_shorter_half_life_moves_vectors_further():
    before = trained().vectors_.matrix
    distances = [
        np.linalg.norm(updated(trained(half_life=half_life), NIGHTS[:1]).matrix - before, axis=1)
        for half_life in (None, 30, 3)
    ]
    assert (np.diff(np.median(distances, axis=1)) > 0).all()


def test_frozen_items_stay_though_they_have_moved():
    frozen = np.flatnonzero(np.not_equal(*SHOP.categories()))[:10].tolist()
    model = trained()
    before = model.vectors_.subset(frozen)
    assert updated(model.set_params(freeze=frozen, half_life=1)).subset(frozen) == before


def test_a_saved_or_pickled_model_goes_on_alike(tmp_path):
    model = trained(half_life=2.5)
    updated(model, NIGHTS[:3])
    model.save(tmp_path / "m.fv")
    copies = fv.load(tmp_path / "m.fv"), pickle.loads(pickle.dumps(model))
    expected = updated(model, NIGHTS[3:5])
    for copy in copies:
        assert copy.half_life == 2.5
        assert updated(copy, NIGHTS[3:5]) == expected


def test_a_stopped_update_resumes_to_the_same_vectors(tmp_path):
    model = trained(half_life=3)
    updated(model, NIGHTS[:3])
    stopped, resumed = (pickle.loads(pickle.dumps(model)) for _ in range(2))
    stopped.set_params(checkpoint=tmp_path / "run", callback=lambda epoch, *_: epoch == 2)
    assert len(stopped.partial_fit(NIGHTS[3]).loss_curve_) == 2
    resumed.set_params(checkpoint=tmp_path / "run", callback=lambda *_: False)
    assert updated(resumed, NIGHTS[3:5]) == updated(model, NIGHTS[3:5])


@pytest.mark.parametrize("half_life", [0, -1, float("nan"), "3", True])
def test_a_half_life_is_a_positive_number(half_life):
    with pytest.raises((TypeError, ValueError), match="half_life"):
        trained(half_life=half_life)


@pytest.mark.parametrize("dim", [1, 2, 40])
def test_an_update_without_old_words_or_with_few_dimensions_is_finite(dim):
    model = fv.Word2Vec(dim, half_life=1, **SETTINGS).fit(NIGHTS[0])
    before = model.vectors_
    assert updated(model, [[[1000, 1001]] * 9]).head(len(before)) == before
    assert np.isfinite(updated(model).matrix).all()


def blended_steps(size, n_updates, half_life=None):
    """Return how far unit vectors move in the last update. Only row 0's changes are all alike."""
    rng = np.random.default_rng(0)
    earlier = np.tile(np.eye(1, 32, dtype=np.float32), (500, 1))
    trends = None
    for _ in range(n_updates):
        changes = rng.normal(size=earlier.shape) * (earlier == 0)
        changes[0] = np.eye(32)[1]
        changes *= size / np.linalg.norm(changes, axis=1, keepdims=True)
        rows = (earlier + changes).astype(np.float32)
        _, trends = blend_words(
            rows,
            earlier,
            earlier_outputs=earlier,
            earlier_trends=trends,
            text_counts=np.ones(500),
            total_counts=np.full(500, 100),
            half_life=half_life,
        )
    return np.linalg.norm(rows - earlier, axis=1)


@pytest.mark.parametrize("size", [0.04, 0.2])
def test_noise_keeps_its_share_and_a_trend_takes_the_same_step_at_any_rate(size):
    np.testing.assert_allclose(blended_steps(size, 1), size / 100, rtol=1e-3)
    steps = blended_steps(size, 8)
    assert steps[0] == pytest.approx(DRIFT_STEP, rel=0.05)
    assert np.median(steps) == pytest.approx(size / 100, rel=1e-3)


@pytest.mark.parametrize(("size", "step"), [(0.05, 0.05), (0.2, 0.1), (0.6, 0.1)])
def test_a_half_life_sets_the_least_step_up_to_the_whole_change(size, step):
    steps = blended_steps(size, 1, half_life=np.log(0.5) / np.log(0.9))
    np.testing.assert_allclose(steps, step, rtol=1e-3)
