"""`fit_transform` of the linear, kernel and random reducers, beside scikit-learn's solvers."""

import json
import pickle
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn import cross_decomposition, decomposition, discriminant_analysis, random_projection
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.extmath import row_norms
from threadpoolctl import threadpool_limits

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, median_time, timed

Data = tuple[Any, Any]  # X and y
Judge = Callable[[Any, Any, Any, Any], float]  # the error of a model and its scores on X and y

ACCURATE = 1e-3  # a peer with a larger error than both this and twice fastvec's is no match
LANDMARKS = 2000
N_PAIRS = 20_000
SHORT = 2  # seconds; a shorter run is repeated in its process
GAMMA = 1 / (784 * 90.0**2)  # scikit-learn's "scale" for the images


def images(setup: Setup, n: int = 70_000) -> Data:
    fashion = np.load(setup.data / "fashion.npz")
    return fashion["x"][:n].astype(np.float32), fashion["y"][:n]


def halves(setup: Setup) -> Data:
    top, bottom = np.hsplit(images(setup)[0], 2)
    return top.copy(), bottom.copy()


def reviews(setup: Setup) -> Data:
    with open(setup.data / "reviews.jsonl") as file:
        return TfidfVectorizer().fit_transform(json.loads(line)["text"] for line in file), None


def small(setup: Setup, second_view: bool = False) -> Data:
    rng = np.random.default_rng(0)
    mixed = rng.laplace(size=(500, 60)) * 0.9 ** np.arange(60) @ rng.standard_normal((60, 60)) / 8
    mixed += 0.1 * rng.standard_normal(mixed.shape)
    return mixed[:, :50].copy(), mixed[:, 50:] if second_view else np.digitize(
        mixed[:, 50], [0, 0.3]
    )


def residual(images: np.ndarray, vectors: np.ndarray, values: np.ndarray) -> float:
    return float((np.linalg.norm(images - vectors * values, axis=0) / values).max())


def judge_axes(model: Any, scores: Any, X: Any, y: Any) -> float:
    X, axes = X.astype(float), model.components_.T.astype(float)
    scores = X @ axes
    if hasattr(model, "mean_"):
        scores -= scores.mean(axis=0)
    return residual(X.T @ scores, axes, model.singular_values_.astype(float) ** 2)


def judge_kernel(model: Any, scores: Any, X: Any, y: Any) -> float:
    X, vectors = X.astype(float), model.eigenvectors_.astype(float)
    centred = vectors - vectors.mean(axis=0)
    parts = np.array_split(X, 1 + len(X) // 1000)
    images = np.vstack([rbf_kernel(part, X, model.gamma_) @ centred for part in parts])
    return residual(images - images.mean(axis=0), vectors, model.eigenvalues_)


def judge_sources(model: Any, sources: Any, X: Any, y: Any) -> float:
    """How far one more fixed-point step would turn a source."""
    g = np.tanh(sources := sources.astype(float))
    left, _, right = np.linalg.svd(g.T @ sources / len(g) - np.diag((1 - g**2).mean(axis=0)))
    return float(1 - abs((left @ right).diagonal()).min())


def judge_discriminants(model: Any, scores: Any, X: Any, y: Any) -> float:
    def scatters(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        within = sum(np.cov(rows[y == c].T, bias=True) * (y == c).mean() for c in np.unique(y))
        return np.cov(rows.T, bias=True) - within, within

    between, within = scatters(scores)
    best = scipy.linalg.eigvalsh(*scatters(X))[::-1][: len(within)]
    return float(abs(between.diagonal() / within.diagonal() / best - 1).max())


def judge_correlations(model: Any, scores: Any, X: Any, y: Any) -> float:
    bases = [np.linalg.qr(view - view.mean(axis=0, dtype=float))[0] for view in (X, y)]
    found = np.corrcoef(scores[0].T, scores[1].T).diagonal(scores[0].shape[1])
    return float(abs(found - scipy.linalg.svdvals(bases[0].T @ bases[1])[: len(found)]).max())


def judge_distances(model: Any, scores: Any, X: Any, y: Any) -> float:
    first, second = np.random.default_rng(0).integers(X.shape[0], size=(2, N_PAIRS))
    before, after = (row_norms(rows[first] - rows[second], squared=True) for rows in (X, scores))
    return float(abs(after[before > 1e-9] / before[before > 1e-9] - 1).max())


def judge_features(model: Any, scores: Any, X: Any, y: Any) -> float:
    gaps = scores[:500] @ scores[:500].T - rbf_kernel(X[:500], gamma=model.gamma)
    return float(np.sqrt((gaps**2).mean()))


def run(model: Any, path: Path, threads: int) -> Figures:
    X, y = pickle.loads(path.read_bytes())
    warnings.simplefilter("ignore")
    with threadpool_limits(threads):
        with timed() as figures:
            scores = model.fit_transform(X, y)
        if figures["seconds"] < SHORT:
            repeats = 101 if X.shape[0] < 1000 else 3
            figures |= median_time(partial(model.fit_transform, X, y), repeats)
    path.with_name("fitted.pickle").write_bytes(pickle.dumps((model, scores)))
    return figures


def peak_flops(threads: int) -> Figures:
    """The best rate of a large square float32 product."""
    square, result = np.ones((2, 4096, 4096), np.float32)
    other = square.copy()
    with threadpool_limits(threads):
        times = [median_time(partial(np.matmul, square, other, result), 1) for _ in range(3)]
    seconds = min(figures["seconds"] for figures in times)
    return {"seconds": seconds, "flops": 2 * 4096**3 / seconds}


def compare(
    setup: Setup,
    source: Callable[[Setup], Data],
    judge: Judge,
    ours: Any,
    peer: Any,
    solvers: dict[str, list[str]] | None = None,
    flops: float = 0,
) -> dict[str, Figures]:
    """The first contender is the fastest peer that is as accurate, or else the most accurate."""
    data, path, results = source(setup), setup.scratch / "data.pickle", {}
    path.write_bytes(pickle.dumps(data))
    models = {
        f"scikit-learn, {solver}": clone(peer).set_params(**{option: solver})
        for option, choices in (solvers or {}).items()
        for solver in choices
    } or {"scikit-learn": peer}
    peak = measure(peak_flops, setup.threads)["flops"] if flops else 0
    own = {"fastvec": clone(ours).set_params(n_jobs=setup.threads)}
    if isinstance(ours, fv.KernelPCA) and len(data[0]) > LANDMARKS:
        own["fastvec, landmarks"] = clone(own["fastvec"]).set_params(n_landmarks=LANDMARKS)
    for name, model in (models | own).items():
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        figures = measure(run, model, path, setup.threads, repeats=setup.repeats)
        fitted = pickle.loads(path.with_name("fitted.pickle").read_bytes())
        results[name] = figures | {"error": judge(*fitted, *data)}
        if flops:
            results[name]["share of peak"] = flops / figures["seconds"] / peak
    allowed = max(ACCURATE, 2 * results["fastvec"]["error"])
    order = sorted(models, key=lambda m: (max(results[m]["error"], allowed), results[m]["seconds"]))
    return {name: results[name] for name in [*order, *own]}


def repeated(model: Any, data: Path, n: int) -> Figures:
    rows = np.resize(np.load(data / "fashion.npz")["x"], (n, 784)).astype(np.float32)
    with timed() as figures:
        model.fit_transform(rows)
    return figures


def scaling(setup: Setup, model: Any) -> dict[str, Figures]:
    model = clone(model).set_params(n_jobs=setup.threads)
    return {
        f"fastvec, {n:,} rows": measure(repeated, model, setup.data, n) for n in (70_000, 700_000)
    }


def case(source: Any, judge: Judge, name: str, k: int, *details: Any, **options: Any) -> Case:
    """Give fastvec's class of this name, and scikit-learn's, the same options."""
    homes = decomposition, discriminant_analysis, cross_decomposition, random_projection
    peer = next((getattr(home, name) for home in homes if hasattr(home, name)), RBFSampler)
    ours, theirs = (kind(n_components=k, **options) for kind in (getattr(fv, name), peer))
    return lambda setup: compare(setup, source, judge, ours, theirs, *details)


PIXELS = 70_000 * 784
PCA_SOLVERS = {"svd_solver": ["covariance_eigh"]}
SVD_SOLVERS = {"algorithm": ["arpack", "randomized"]}
KERNEL_SOLVERS = {"eigen_solver": ["arpack", "randomized"]}
ICA_SOLVERS = {"whiten_solver": ["eigh", "svd"]}
LDA_SOLVERS = {"solver": ["eigen", "svd"]}
LDA, FOURIER = "LinearDiscriminantAnalysis", "RandomFourierFeatures"
GAUSSIAN, SPARSE = "GaussianRandomProjection", "SparseRandomProjection"

CASES: dict[str, Case] = {
    "PCA, images, 50": case(images, judge_axes, "PCA", 50, PCA_SOLVERS, PIXELS * (784 + 2 * 50)),
    "PCA, reviews, 100": case(reviews, judge_axes, "PCA", 100, {"svd_solver": ["arpack"]}),
    "SVD, reviews, 100": case(reviews, judge_axes, "TruncatedSVD", 100, SVD_SOLVERS),
    "kernel PCA, 10,000 images, 50": case(
        partial(images, n=10_000),
        judge_kernel,
        "KernelPCA",
        50,
        KERNEL_SOLVERS,
        kernel="rbf",
        gamma=GAMMA,
    ),
    "ICA, images, 20": case(images, judge_sources, "FastICA", 20, ICA_SOLVERS),
    "LDA, images, 9": case(images, judge_discriminants, LDA, 9, LDA_SOLVERS),
    "CCA, halves of images, 5": case(halves, judge_correlations, "CCA", 5),
    "Gaussian projection, images, 256": case(
        images, judge_distances, GAUSSIAN, 256, None, PIXELS * 2 * 256
    ),
    "Gaussian projection, reviews, 256": case(reviews, judge_distances, GAUSSIAN, 256),
    "sparse projection, images, 256": case(images, judge_distances, SPARSE, 256),
    "sparse projection, reviews, 1,000": case(reviews, judge_distances, SPARSE, 1000),
    "sparse projection, reviews, 1,000, dense": case(
        reviews, judge_distances, SPARSE, 1000, dense_output=True
    ),
    "Fourier features, images, 1,000": case(
        images, judge_features, FOURIER, 1000, None, PIXELS * 2 * 1000, gamma=GAMMA
    ),
    "PCA, scaling": partial(scaling, model=fv.PCA(50)),
    "kernel PCA, scaling": partial(
        scaling, model=fv.KernelPCA(50, kernel="rbf", gamma=GAMMA, n_landmarks=LANDMARKS)
    ),
    "small PCA": case(small, judge_axes, "PCA", 5, PCA_SOLVERS),
    "small SVD": case(small, judge_axes, "TruncatedSVD", 5, SVD_SOLVERS),
    "small kernel PCA": case(small, judge_kernel, "KernelPCA", 5, KERNEL_SOLVERS, kernel="rbf"),
    "small ICA": case(small, judge_sources, "FastICA", 5, ICA_SOLVERS),
    "small LDA": case(small, judge_discriminants, LDA, 2, LDA_SOLVERS),
    "small CCA": case(partial(small, second_view=True), judge_correlations, "CCA", 5),
    "small Gaussian projection": case(small, judge_distances, GAUSSIAN, 20),
    "small sparse projection": case(small, judge_distances, SPARSE, 20),
    "small Fourier features": case(small, judge_features, FOURIER, 100, gamma=0.02),
}
