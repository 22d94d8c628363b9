import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.manifold
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import kneighbors_graph

import fastvec as fv

LABELS = np.arange(300) % 4


@pytest.fixture
def blobs(rng):
    return (6 * rng.standard_normal((4, 10))[LABELS] + rng.standard_normal((300, 10))).astype(
        np.float32
    )


def purity(embedding, labels=LABELS, among=None):
    rows = np.argsort(cdist(embedding, embedding if among is None else among))[:, 1:6]
    return np.mean(LABELS[rows] == labels[:, None])


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("model", [fv.TSNE(), fv.TSNE(method="grid", max_iter=150), fv.SNE()])
def test_groups_stay_apart_and_new_points_join_theirs(blobs, model, n_components):
    model = clone(model).set_params(n_components=n_components, random_state=0)
    before = blobs.copy()
    embedding = model.fit_transform(blobs[:280])
    assert (embedding.shape, embedding.dtype) == ((280, n_components), np.float32)
    assert purity(embedding, LABELS[:280]) > 0.97
    placed = model.transform(blobs[280:])
    assert purity(placed, LABELS[280:], embedding) > 0.97
    np.testing.assert_allclose(
        np.vstack([model.transform(row[None]) for row in blobs[280:283]]), placed[:3], atol=1e-4
    )
    np.testing.assert_array_equal(blobs, before)


def test_the_loss_is_scikit_learns_or_lower(blobs):
    theirs = sklearn.manifold.TSNE(random_state=0, n_jobs=1, max_iter=750).fit(blobs)
    assert fv.TSNE(random_state=0).fit(blobs).kl_divergence_ < 1.1 * theirs.kl_divergence_
    same_map = fv.TSNE(init=theirs.embedding_, max_iter=1, learning_rate=1e-9).fit(blobs)
    assert same_map.kl_divergence_ == pytest.approx(theirs.kl_divergence_, abs=0.03)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_every_kind_of_input_gives_the_same_affinities(blobs, rng, metric):
    start = rng.standard_normal((300, 2))

    def loss(data, metric):
        return (
            fv.TSNE(metric=metric, init=start, max_iter=1, learning_rate=1e-9)
            .fit(data)
            .kl_divergence_
        )

    others = [
        loss(scipy.sparse.csr_matrix(blobs), metric),
        loss(1e25 * blobs.astype(float) + (1e32 if metric == "euclidean" else 0), metric),
        loss(cdist(blobs, blobs, metric), "precomputed"),
        loss(
            kneighbors_graph(blobs, 120, mode="distance", metric=metric, include_self=True),
            "precomputed",
        ),
    ]
    np.testing.assert_allclose(others, loss(blobs, metric), rtol=1e-3)


@pytest.mark.parametrize("kind", ["dense", "sparse", "precomputed"])
def test_a_saved_map_places_points_as_before(tmp_path, blobs, kind):
    data = {
        "dense": blobs,
        "sparse": scipy.sparse.csr_array(blobs),
        "precomputed": cdist(blobs, blobs),
    }[kind]
    model = fv.TSNE(metric="precomputed" if kind == "precomputed" else "cosine").fit(data)
    assert purity(model.embedding_) > 0.97
    model.save(tmp_path / "map.fv")
    np.testing.assert_array_equal(
        fv.load(tmp_path / "map.fv").transform(data[:9]), model.transform(data[:9])
    )


@pytest.mark.parametrize("method", ["exact", "grid"])
def test_a_seed_gives_the_same_map_on_any_threads(monkeypatch, blobs, method):
    monkeypatch.setattr("fastvec.reduce.manifold.optimizer.PAIRS_PER_THREAD", 1)
    maps = [
        fv.TSNE(method=method, max_iter=90, random_state=1, n_jobs=n).fit_transform(blobs)
        for n in (1, 2, 5)
    ]
    np.testing.assert_array_equal(maps[0], maps[1])
    np.testing.assert_array_equal(maps[0], maps[2])


@pytest.mark.parametrize("model", [fv.TSNE(), fv.TSNE(method="grid"), fv.SNE()])
def test_constant_data_and_many_duplicates(rng, model):
    assert np.isfinite(model.fit_transform(np.ones((50, 5)))).all()
    embedding = model.fit_transform(rng.standard_normal((4, 10))[LABELS[:200]])
    assert purity(embedding, LABELS[:200]) == 1
    assert 0 <= model.kl_divergence_ < 1


def test_the_callback_sees_the_loss_fall_and_can_stop(blobs, capsys):
    seen = []
    model = fv.TSNE(
        callback=lambda *state: seen.append(state) or state[0] == 400, progress=True
    ).fit(blobs)
    assert [step for step, _, _ in seen] == list(range(50, 401, 50))
    assert seen[0][1] > seen[-1][1] == pytest.approx(model.kl_divergence_)
    np.testing.assert_array_equal(seen[-1][2], model.embedding_)
    assert "steps/s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((10, 3)), {}, "perplexity is 30, but must be below the 10 points"),
        (np.full((50, 3), np.nan), {}, "NaN"),
        (np.full((50, 3), np.inf), {}, "infinity"),
        (np.ones((1, 3)), {}, "1 sample"),
        (np.ones((50, 3)), {"n_components": 4}, "n_components"),
        (np.ones((50, 3)), {"init": np.ones((50, 3))}, "init must have shape"),
        (np.ones((50, 3)), {"metric": "precomputed"}, "square"),
        (-np.ones((50, 50)), {"metric": "precomputed"}, "negative"),
        (scipy.sparse.eye(50), {"metric": "precomputed"}, "0 neighbours"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(ValueError, match=message):
        fv.TSNE(**options).fit(data)


def starting_loss(data, metric="euclidean"):
    start = np.random.default_rng(1).standard_normal((data.shape[0], 2))
    return (
        fv.TSNE(metric=metric, init=start, max_iter=1, learning_rate=1e-9).fit(data).kl_divergence_
    )


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_zero_rows_are_no_hubs_under_cosine(rng, kind):
    data = rng.standard_normal((300, 100))
    data[0] = 0
    assert starting_loss(kind(data), "cosine") == pytest.approx(
        starting_loss(cosine_distances(data), "precomputed"), rel=2e-3
    )


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_cosines_ignore_any_scale(blobs, kind, scale):
    assert starting_loss(kind(blobs.astype(float) * scale), "cosine") == pytest.approx(
        starting_loss(blobs, "cosine"), rel=1e-4
    )


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, lambda x: cdist(x, x)])
def test_an_outlier_or_an_offset_costs_the_others_no_digits(blobs, kind):
    data = blobs.astype(float)
    data[:, 0] += 1e5
    data[0] = 1e30
    data = kind(data)
    model = fv.TSNE(metric="precomputed" if data.shape[1] == 300 else "euclidean").fit(data)
    assert purity(model.embedding_) > 0.97
    assert np.isfinite(model.transform(1e25 * np.ones((1, data.shape[1])))).all()


def test_a_graph_is_not_modified(blobs):
    graph = kneighbors_graph(blobs, 90, mode="distance")
    before = graph.indices.copy()
    for metric in "precomputed", "euclidean", "cosine":
        fv.TSNE(metric=metric, max_iter=1).fit(graph)
        np.testing.assert_array_equal(graph.indices, before)


def test_bytes_and_a_handful_of_points(rng):
    model = fv.TSNE(perplexity=2).fit(rng.integers(1, 256, (5, 4), dtype=np.uint8))
    assert 0 < model.kl_divergence_ < 0.5


def test_column_names_survive_saving_and_a_failed_fit(tmp_path, blobs):
    frame = pd.DataFrame(blobs, columns=list("abcdefghij"))
    model = fv.TSNE(max_iter=1).fit(frame)
    with pytest.raises(ValueError, match="perplexity"):
        model.fit(blobs[:5, :3])
    model.save(tmp_path / "map.fv")
    with pytest.raises(ValueError, match="same order"):
        fv.load(tmp_path / "map.fv").transform(frame[frame.columns[::-1]])


@pytest.mark.parametrize("kind", [fv.TSNE, fv.SNE])
@pytest.mark.parametrize("seed", range(3))
def test_points_that_are_everyones_neighbours_do_not_spoil_the_map(rng, kind, seed):
    data = rng.standard_normal((400, 200))
    data[:3] *= 0.1
    collapsed = kind(max_iter=1, learning_rate=1e-9).fit(data).kl_divergence_
    assert kind(random_state=seed).fit(data).kl_divergence_ < collapsed - 0.15


@pytest.mark.parametrize("kind", [fv.TSNE, fv.SNE])
def test_a_map_that_ends_worse_than_it_began_is_an_error(rng, kind):
    data = rng.standard_normal((100, 300))
    model = kind(random_state=0).fit(data)
    before = model.embedding_
    with pytest.raises(ValueError, match="diverged with learning_rate=1000000"):
        model.set_params(learning_rate=1e6).fit(data)
    assert model.embedding_ is before


@pytest.mark.parametrize("kind", [fv.TSNE, fv.SNE])
def test_short_runs_and_warm_starts_are_no_errors(blobs, kind):
    done = kind(random_state=0).fit(blobs)
    for max_iter in 1, 10, 100:
        again = kind(init=done.embedding_, max_iter=max_iter).fit(blobs)
        assert again.kl_divergence_ < done.kl_divergence_ + 0.2
    stopped = kind(init=done.embedding_, early_exaggeration=50, callback=lambda *_: True).fit(blobs)
    assert stopped.n_iter_ == 50
    assert stopped.kl_divergence_ > done.kl_divergence_


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("offsets", [(0, 1e8), (0, 1e12, 1e12 + 1e6)])
def test_far_groups_keep_their_detail(blobs, offsets, form, tmp_path):
    rows = np.vstack([blobs[:200].astype(float) + offset for offset in offsets])
    fv.TSNE(random_state=0, max_iter=300).fit(form(rows)).save(tmp_path / "map.fv")
    model = fv.load(tmp_path / "map.fv")
    for part, offset in zip(np.split(model.embedding_, len(offsets)), offsets, strict=True):
        assert purity(part, LABELS[:200]) > 0.98
        placed = model.transform(form(blobs[200:].astype(float) + offset))
        assert purity(placed, LABELS[200:], among=part) > 0.98


@pytest.mark.parametrize("kind", [fv.TSNE, fv.SNE])
def test_one_far_direction_among_nearly_parallel_rows(blobs, kind):
    rows = 1 + 1e-12 * blobs.astype(float)
    rows[0] = -1
    assert purity(kind(metric="cosine", random_state=0).fit_transform(rows)) > 0.95
