"""Reducers, maps and pictures."""

from functools import partial
from typing import Any

import numpy as np
import openTSNE
import plotly.graph_objects
import umap
from matplotlib.figure import Figure
from sklearn import decomposition
from sklearn.base import clone
from sklearn.cross_decomposition import CCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import RBFSampler
from sklearn.manifold import TSNE
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import fastvec as fv
from benchmarks.operations.inputs import CLASSIC, Inputs, Operations
from benchmarks.operations.text import storing
from fastvec.plot.scene import marker_size

LDA = "LinearDiscriminantAnalysis"
# Each peer, and the options that make it fastest.
PEERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "PCA": (decomposition.PCA, {}),
    "TruncatedSVD": (decomposition.TruncatedSVD, {"algorithm": "arpack"}),
    "KernelPCA": (decomposition.KernelPCA, {"eigen_solver": "arpack"}),
    "FastICA": (decomposition.FastICA, {"whiten_solver": "eigh"}),
    "NMF": (decomposition.NMF, {}),
    LDA: (LinearDiscriminantAnalysis, {"solver": "eigen"}),
    "CCA": (CCA, {}),
    "GaussianRandomProjection": (GaussianRandomProjection, {}),
    "SparseRandomProjection": (SparseRandomProjection, {}),
    "RandomFourierFeatures": (RBFSampler, {}),
}


def twins(name: str, k: int, **options: Any) -> list[Any]:
    peer, fastest = PEERS[name]
    options |= {"n_components": k} | ({} if name in (LDA, "CCA") else {"random_state": 0})
    return [getattr(fv, name)(**options), peer(**options, **fastest)]


def beside(name: str, models: list[Any], method: str, *data: Any, label: str = "") -> Any:
    ours, theirs = (partial(getattr(model, method), *data) for model in models)
    return f"`{name}.{method}`{label}", ours, {"scikit-learn": theirs}


def reducers(given: Inputs) -> Operations:
    X = given.matrix
    special: dict[str, tuple[int, dict[str, Any], tuple[Any, ...]]] = {
        "KernelPCA": (9, {"kernel": "rbf"}, (X[:4000],)),
        "NMF": (9, {}, (abs(X),)),
        LDA: (9, {}, (X, given.labels)),
        "CCA": (3, {}, (X[:, :25].copy(), X[:, 25:37].copy())),
        "RandomFourierFeatures": (150, {"gamma": 0.1}, (X,)),
    }
    for name in PEERS:
        k, options, data = special.get(name, (9, {}, (X,)))
        models = twins(name, k, **options)
        yield beside(name, models, "fit", *data)
        yield beside(name, models, "transform", data[0])
        if name in ("PCA", "TruncatedSVD", "FastICA", "NMF"):
            yield beside(name, models, "inverse_transform", models[0].transform(data[0]))
        if name == LDA:
            yield beside(name, models, "predict_proba", X)
        if name == "PCA":
            yield beside(name, models, "transform", X[:1], label=", one row")
            yield beside(name, models, "score", X)
            yield from storing(given, "`PCA`", *models)
    yield beside("PCA", [fv.PCA(9), decomposition.IncrementalPCA(9)], "partial_fit", X[:5000])


def shapes(given: Inputs) -> Operations:
    """The matrix on its side, its first five columns, and a sparse one."""
    wide, thin = given.matrix.T.copy(), given.matrix[:, :5].copy()
    sparse = fv.TfidfVectorizer().fit_transform(given.sentences)
    for label, X, k, names in [
        (", wide", wide, 9, ["PCA", "TruncatedSVD", "GaussianRandomProjection"]),
        (", 5 columns", thin, 2, ["PCA", "TruncatedSVD", "FastICA", "GaussianRandomProjection"]),
        (", sparse", sparse, 9, ["PCA", "TruncatedSVD", "NMF", "SparseRandomProjection"]),
    ]:
        for name in names:
            yield beside(name, twins(name, k), "fit_transform", X, label=label)


def maps(given: Inputs) -> Operations:
    X, new = given.matrix[:3000], given.matrix[-1000:] + 0.01
    ours, fitted = fv.TSNE(random_state=0), []
    peer = openTSNE.TSNE(negative_gradient_method="bh", n_jobs=given.setup.threads)
    peers = {"openTSNE": lambda: fitted.append(peer.fit(X)), "scikit-learn": partial(TSNE().fit, X)}
    yield "`TSNE.fit`", partial(ours.fit, X), peers
    yield (
        "`TSNE.transform`",
        partial(ours.transform, new),
        {"openTSNE": lambda: fitted[0].transform(new)},
    )
    yield "`TSNE.fit`, 3 axes", partial(clone(ours).set_params(n_components=3).fit, X), {}
    yield "`SNE.fit`", partial(fv.SNE(random_state=0).fit, X), {}
    umaps = fv.UMAP(), umap.UMAP().fit(X)  # Its first calls compile, and are not timed.
    umaps[1].transform(new)
    for method, rows in [("fit", X), ("transform", new)]:
        call, peer_call = (partial(getattr(model, method), rows) for model in umaps)
        yield f"`UMAP.{method}`", call, {"umap-learn": peer_call}
    yield "`UMAP.inverse_transform`", partial(umaps[0].inverse_transform, umaps[0].embedding_), {}


def pictures(given: Inputs) -> Operations:
    points, labels, vectors = given.matrix[:, :2], given.labels, given.vectors

    def scatter(path: str, names: Any = ()) -> None:
        plot = Figure((10, 10), dpi=130, layout=None if names else "constrained").subplots()
        size, shown = marker_size(len(points)) ** 2, slice(len(names) or None)
        dots = plot.scatter(*points[shown].T, size, labels[shown], linewidths=0)
        if not names:
            plot.figure.legend(*dots.legend_elements(num=None), loc="outside right upper")
        for name, point in zip(names, points, strict=False):
            plot.text(*point, name, size=7.5)
        plot.set_axis_off()
        plot.figure.savefig(path)

    def page(path: str) -> None:
        groups = (points[labels == label].T for label in np.unique(labels))
        traces = [plotly.graph_objects.Scattergl(x=x, y=y, mode="markers") for x, y in groups]
        plotly.graph_objects.Figure(traces).write_html(path)

    def saving(draw: Any, *arguments: Any, suffix: str = ".png", **options: Any) -> Any:
        return lambda: draw(*arguments, **options).save(given.path(f"picture{suffix}"))

    for suffix, peer, draw in [
        (".png", "matplotlib", scatter),
        (".svg", "matplotlib", scatter),
        (".html", "plotly", page),
    ]:
        peers = {peer: partial(draw, given.path(f"peer{suffix}"))}
        yield (
            f"`plot.points`, {suffix}",
            saving(fv.plot.points, points, labels, suffix=suffix),
            peers,
        )
    keys = [key for key in vectors if key.isascii() and key.isalpha()][: given.pick(100, 2000)]
    named = saving(fv.plot.words, vectors, keys=keys, points=points[: len(keys)], n_regions=0)
    yield (
        "`plot.words`, given points",
        named,
        {"matplotlib": partial(scatter, given.path("peer.png"), keys)},
    )
    if not given.is_larger:
        pairs, keys = np.reshape(keys[:20], (10, 2)).tolist(), keys[:30]
        yield "`plot.analogies`", saving(fv.plot.analogies, vectors, pairs), {}
        yield "`plot.bias`", saving(fv.plot.bias, vectors, vectors, keys, vectors.matrix[0]), {}
        yield "`plot.loss`", saving(fv.plot.loss, fv.Word2Vec(**CLASSIC).fit(given.text)), {}
