"""t-SNE beside openTSNE or scikit-learn, and SNE beside L-BFGS on its exact loss.

Both sides get the same perplexity, metric and number of steps. One judge scores every map, from
neighbours that it finds exactly in float64.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import entr, log_softmax, softmax

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.matrices import (
    DISTORTIONS,
    UNIX_TIME,
    clusters,
    duplicate_rows,
    topic_counts,
)
from benchmarks.quality.setup import Setup
from fastvec.core.memory import row_blocks
from fastvec.reduce.manifold import descent, tsne
from fastvec.search import knn_graph

N_NEIGHBORS = 10
RESOLUTION = 0.02  # in nats, and as a share of the neighbours
N_NEW = 200  # points for `transform`

Source = Callable[[], Any]


class Judge:
    """The affinities of some data, and the scores of its maps."""

    def __init__(self, source: Source, perplexity: float = 30, metric: str = "euclidean") -> None:
        self.source, self.perplexity, self.metric = cache(source), perplexity, metric

    def distances(self, rows: Any) -> np.ndarray:
        """Return the distances from some rows to all of the data."""
        if self.metric == "precomputed":
            return rows.copy()
        pair = [m.toarray() if sp.issparse(m) else m for m in (rows, self.source())]
        params = {}  # SciPy would estimate these from both sides, and so from some rows twice.
        if self.metric == "seuclidean":
            params = {"V": pair[1].var(axis=0)}
        elif self.metric == "mahalanobis":
            params = {"VI": np.linalg.inv(np.cov(pair[1].T))}
        return cdist(*pair, self.metric, **params)

    @cached_property
    def conditionals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's neighbours, its distances to them, and p(j|i)."""
        n = self.source().shape[0]
        k = min(n - 1, int(3 * self.perplexity))
        rows, distances = np.empty((n, k), int), np.empty((n, k))
        for block in row_blocks(n, n, 1 << 22):
            found = self.distances(self.source()[block])
            np.fill_diagonal(found[:, block], np.inf)
            rows[block] = np.argpartition(found, k - 1, axis=1)[:, :k]
            distances[block] = np.take_along_axis(found, rows[block], 1)
        gaps = distances**2 - distances.min(axis=1, keepdims=True) ** 2
        gaps /= gaps.max(axis=1, keepdims=True).clip(1e-300)
        log_precision = np.zeros((n, 1))
        for step in 32 / 2.0 ** np.arange(24):  # bisection
            p = softmax(-gaps * np.exp(log_precision), axis=1)
            is_flat = entr(p).sum(axis=1, keepdims=True) > np.log(self.perplexity)
            log_precision += np.where(is_flat, step, -step)
        return rows, distances, p

    @cached_property
    def affinities(self) -> sp.csr_array:
        rows, _, p = self.conditionals
        starts = np.arange(len(p) + 1) * p.shape[1]
        return sp.csr_array((p.ravel(), rows.ravel(), starts), (len(p), len(p)))

    def tsne_loss(self, points: np.ndarray) -> float:
        joint = ((self.affinities + self.affinities.T) / (2 * len(points))).tocoo()
        blocks = row_blocks(len(points), len(points))
        total = sum(
            np.reciprocal(1 + cdist(points[b], points, "sqeuclidean")).sum() for b in blocks
        )
        squares = ((points[joint.row] - points[joint.col]) ** 2).sum(axis=1)
        cross_entropy = joint.data @ np.log1p(squares) + np.log(total - len(points))
        return float(cross_entropy - entr(joint.data).sum())

    def sne_loss(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the sum of the points' KL divergences, and its gradient."""
        p, logits = self.affinities.toarray(), -cdist(points, points, "sqeuclidean")
        np.fill_diagonal(logits, -1e300)
        log_q = log_softmax(logits, axis=1)
        springs = p - np.exp(log_q)
        springs = springs + springs.T
        gradient = 2 * (springs.sum(axis=1, keepdims=True) * points - springs @ points)
        return float(-(p * log_q).sum() - entr(p).sum()), gradient

    def scores(self, embedding: Any, is_gaussian: bool = False) -> Scores:
        points = np.asarray(embedding, float)
        if is_gaussian:
            return {"-KL": -self.sne_loss(points)[0] / len(points)}
        sampled = np.arange(0, len(points), 1 + len(points) // 2000)
        found = KDTree(points).query(points[sampled], N_NEIGHBORS + 1)[1]
        recall = self.recall(self.source()[sampled], found)
        return {"-KL": -self.tsne_loss(points), "neighbours kept": recall}

    def recall(self, rows: Any, found: np.ndarray) -> float:
        """Return the share of the points `found` for some rows that are among their nearest."""
        distances, k = self.distances(rows), found.shape[1]
        reach = np.partition(distances, k - 1, axis=1)[:, [k - 1]]
        return float(np.mean(np.take_along_axis(distances, found, 1) <= reach))


def open_tsne(judge: Judge, seed: int, n_axes: int = 2, n_steps: int = 750) -> Any:
    import openTSNE

    X, n_early = judge.source(), min(descent.MAX_EXAGGERATED_STEPS, n_steps // 3)
    X = X.toarray() if sp.issparse(X) else X
    return openTSNE.TSNE(
        n_axes,
        perplexity=judge.perplexity,
        metric=judge.metric,
        early_exaggeration_iter=n_early,
        n_iter=n_steps - n_early,
        initialization="random" if judge.metric == "precomputed" else "pca",
        neighbors="exact",
        negative_gradient_method="fft" if n_axes < 3 and len(X) > 2000 else "bh",
        random_state=seed,
    ).fit(X)


def ours(kind: Any, judge: Judge, seed: int, n_jobs: int, **options: Any) -> Any:
    options |= {"perplexity": judge.perplexity, "metric": judge.metric, "progress": False}
    return kind(random_state=seed, n_jobs=n_jobs, **options).fit(judge.source())


def tsne_case(judge: Judge, n_axes: int = 2, n_steps: int = 750, method: str = "auto") -> Case:
    options = {"n_components": n_axes, "max_iter": n_steps, "method": method}

    @cache  # threads seldom change a map, and the judge takes as long as the fit
    def scores(values: bytes) -> Scores:
        return judge.scores(np.frombuffer(values).reshape(-1, n_axes))

    def run(seed: int, n_jobs: int) -> Scores:
        embedding = ours(fv.TSNE, judge, seed, n_jobs, **options).embedding_
        return scores(embedding.astype(float).tobytes())

    def peer(seed: int) -> Scores:
        return judge.scores(open_tsne(judge, seed, n_axes, n_steps))

    return Case(run, peer, RESOLUTION, n_peer_seeds=None if n_steps == 750 else 1)


def scikit_learn_case(judge: Judge, in_ci: bool = False, learning_rate: Any = "auto") -> Case:
    def peer(seed: int) -> Scores:
        from sklearn.manifold import TSNE

        model = TSNE(
            perplexity=judge.perplexity,
            metric=judge.metric,
            learning_rate=learning_rate,
            max_iter=750,
            method="exact",
            random_state=seed,
        )
        return judge.scores(model.fit_transform(judge.source()))

    def run(seed: int, n_jobs: int) -> Scores:
        model = ours(fv.TSNE, judge, seed, n_jobs, learning_rate=learning_rate)
        return judge.scores(model.embedding_)

    return Case(run, peer, RESOLUTION, in_ci=in_ci)


def transform_case(source: Source, method: str = "auto") -> Case:
    source = cache(source)
    judge = Judge(lambda: source()[:-N_NEW])

    def scores(embedding: Any, placed: Any) -> Scores:
        found = KDTree(np.asarray(embedding)).query(np.asarray(placed), N_NEIGHBORS)[1]
        return {"neighbours kept": judge.recall(source()[-N_NEW:], found)}

    def run(seed: int, n_jobs: int) -> Scores:
        model = ours(fv.TSNE, judge, seed, n_jobs, method=method)
        return scores(model.embedding_, model.transform(source()[-N_NEW:]))

    def peer(seed: int) -> Scores:
        embedding = open_tsne(judge, seed)
        return scores(embedding, embedding.transform(source()[-N_NEW:]))

    return Case(run, peer, RESOLUTION)


def sne_case(judge: Judge, in_ci: bool = False) -> Case:
    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = judge.sne_loss(values.reshape(-1, 2))
        return total, gradient.ravel()

    def peer(seed: int) -> Scores:
        start = 0.01 * np.random.default_rng(seed).standard_normal(2 * len(judge.source()))
        options = {"maxiter": 750}
        found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return judge.scores(found.x.reshape(-1, 2), is_gaussian=True)

    def run(seed: int, n_jobs: int) -> Scores:
        return judge.scores(ours(fv.SNE, judge, seed, n_jobs).embedding_, is_gaussian=True)

    return Case(run, peer, RESOLUTION, in_ci=in_ci)


def blobs(n_rows: int, distortion: str = "plain", n_columns: int = 10) -> np.ndarray:
    rows = clusters(0, n_rows, n_columns, n_clusters=6, separation=6)[0]
    return DISTORTIONS[distortion](rows, np.random.default_rng(1))


def repeated(n_rows: int) -> np.ndarray:
    return blobs(n_rows)[duplicate_rows(n_rows, np.random.default_rng(1))]


def with_hubs(n_rows: int) -> np.ndarray:
    """In many dimensions, the few rows near the centre are every other row's neighbours."""
    rows = blobs(n_rows, n_columns=200)
    rows[:3] *= 0.1
    return rows


def sparse_with_dates(n_rows: int) -> sp.csr_array:
    """Return what a column transformer makes of a table with a Unix time on one of three days."""
    days = np.random.default_rng(1).integers(3, size=n_rows)
    return sp.csr_array(np.column_stack([blobs(n_rows).clip(0), UNIX_TIME + 86_400 * days]))


def images(setup: Setup, n_rows: int) -> np.ndarray:
    assert setup.data is not None
    return fv.PCA(30).fit_transform(np.load(setup.data / "fashion.npz")["x"][:n_rows])


def cases(setup: Setup) -> dict[str, Case]:
    judge = Judge(partial(blobs, 120), 10)
    found = {"t-SNE, beside scikit-learn": scikit_learn_case(judge, in_ci=True)}
    for n_rows in 35, 99, 100:  # A given rate is limited below 100 points.
        judge = Judge(partial(blobs, n_rows))
        found[f"t-SNE, rate 200, {n_rows} points"] = scikit_learn_case(judge, learning_rate=200)
    for metric in (
        "cityblock",
        "chebyshev",
        "correlation",
        "sqeuclidean",
        "seuclidean",
        "mahalanobis",
    ):
        judge = Judge(partial(blobs, 200), 15, metric)
        found[f"t-SNE, metric {metric}"] = scikit_learn_case(judge)
    judge = Judge(lambda: topic_counts(0, 200, 300)[0].toarray() > 0, 15, "jaccard")
    found["t-SNE, metric jaccard"] = scikit_learn_case(judge)
    shapes: dict[str, Callable[[int], np.ndarray]] = {
        **{name: partial(blobs, distortion=name) for name in DISTORTIONS},
        "duplicate rows": repeated,
        "hubs": with_hubs,
        "wide": partial(blobs, n_columns=1000),
    }
    for name, shape in shapes.items():
        found[f"t-SNE, {name}"] = tsne_case(Judge(partial(shape, 400)))
        found[f"SNE, {name}"] = sne_case(Judge(partial(shape, 150), 15), in_ci=name == "hubs")
    for name in "outliers", "duplicate rows":
        found[f"t-SNE, grid, {name}"] = tsne_case(Judge(partial(shapes[name], 400)), method="grid")
    for metric in "euclidean", "cosine":
        judge = Judge(lambda: topic_counts(0, 400, 300)[0], metric=metric)
        found[f"t-SNE, sparse, {metric}"] = tsne_case(judge)
    found["t-SNE, sparse, dates"] = tsne_case(Judge(partial(sparse_with_dates, 400)))
    found["t-SNE, cosine"] = tsne_case(Judge(partial(blobs, 400), metric="cosine"))
    found["t-SNE, precomputed"] = tsne_case(
        Judge(lambda: cdist(blobs(400), blobs(400)), metric="precomputed")
    )
    for perplexity in 5, 100:
        found[f"t-SNE, perplexity {perplexity}"] = tsne_case(Judge(partial(blobs, 400), perplexity))
    # Past 91 points, some are not neighbours. Exaggeration grows from 480 points to 1,440.
    for n_rows in 91, 92, 800, 1500:
        found[f"t-SNE, {n_rows:,} images"] = tsne_case(Judge(partial(images, setup, n_rows)))
    # Repulsion goes from exact to the grid, and neighbours from exact to approximate.
    for n_axes, limit in (
        (1, tsne.MAX_EXACT_POINTS[1]),
        (2, tsne.MAX_EXACT_POINTS[2]),
        (2, knn_graph.MAX_EXACT_POINTS),
    ):
        for n_rows in limit, limit + 1:
            judge = Judge(partial(images, setup, n_rows))
            found[f"t-SNE, {n_rows:,} images in {n_axes}-D"] = tsne_case(judge, n_axes, 210)
    for n_rows in tsne.MAX_EXACT_POINTS[3], tsne.MAX_EXACT_POINTS[3] + 1:
        judge = Judge(partial(images, setup, n_rows))
        found[f"t-SNE, {n_rows:,} images in 3-D"] = tsne_case(judge, 3, 75)
    # Those runs are too short for a map to spread out, which is what tries a grid.
    for method in "exact", "grid":
        judge = Judge(partial(images, setup, 2000))
        found[f"t-SNE, 2,000 images in 3-D, {method}"] = tsne_case(judge, 3, 210, method)
        found[f"t-SNE, transform, {method}"] = transform_case(partial(images, setup, 700), method)
    found["t-SNE, transform, a sentinel"] = transform_case(partial(blobs, 600, "a sentinel"))
    return found
