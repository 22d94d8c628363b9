"""Time and memory of each trainer and reducer, on its usual input and on ten times that."""

import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.nmf import KL, reviews
from benchmarks.phrases import write_tenfold
from benchmarks.reducers import GAMMA, LDA
from benchmarks.trainers import tenth
from benchmarks.word2vec import wiki
from fastvec.embed.word2vec.windows import keep_probabilities


def tenfold(setup: Setup) -> Path:
    path = setup.scratch / "tenfold.txt"
    return path if path.exists() else write_tenfold(setup)


def _user_seconds() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime


def spent(work: Callable[..., object], *arguments: Any) -> Figures:
    """Also record the processor's time outside the system, which excludes faults and writes."""
    before = _user_seconds()
    with timed() as figures:
        work(*arguments)
    return figures | {"user seconds": _user_seconds() - before}


def trained_tokens(model: Any) -> float:
    """Return the tokens of one pass: those in the vocabulary that are to survive subsampling."""
    counts = model.vectors_.counts
    options = model.get_params() | getattr(model, "options_", {})
    return float(counts @ keep_probabilities(counts, options.get("subsample", 0)))


def train(kind: str, options: dict[str, Any], text: Path, threads: int) -> Figures:
    model = getattr(fv, kind)(n_jobs=threads, progress=False, **options)
    return spent(model.fit, text) | {"trained tokens": trained_tokens(model)}


def trainer(kind: str, texts: Any = (wiki, tenfold), **options: Any) -> Case:
    return lambda setup: {
        size: measure(train, kind, options, text(setup), setup.threads)
        for size, text in zip(["once", "ten times"], texts, strict=True)
    }


def images(setup: Setup, times: int, n: int = 70_000, shape: Any = (784,)) -> tuple[Any, ...]:
    fashion = np.load(setup.data / "fashion.npz")
    rows = np.resize(fashion["x"], (times * n, *shape)).astype(np.float32)
    return rows, np.resize(fashion["y"], times * n)


def halves(setup: Setup, times: int) -> tuple[Any, ...]:
    return tuple(half.copy() for half in np.hsplit(images(setup, times)[0], 2))


def texts(setup: Setup, times: int) -> tuple[Any, ...]:
    return (scipy.sparse.vstack([reviews(setup)] * times, "csr"),)


def reduce(kind: str, options: dict[str, Any], source: Any, setup: Setup, times: int) -> Figures:
    model, data = getattr(fv, kind)(n_jobs=setup.threads, **options), source(setup, times)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return spent(model.fit_transform, *data)


def reducer(kind: str, k: int, source: Any = images, **options: Any) -> Case:
    run = partial(measure, reduce, kind, options | {"n_components": k}, source)
    return lambda setup: {"once": run(setup, 1), "ten times": run(setup, 10)}


CASES: dict[str, Case] = {
    "minibatch CBOW": trainer("Word2Vec", epochs=1, architecture="minibatch-cbow"),
    "skip-gram": trainer("Word2Vec", epochs=1, architecture="skipgram"),
    "CBOW": trainer("Word2Vec", epochs=1, architecture="cbow"),
    "hierarchical CBOW": trainer(
        "Word2Vec", epochs=1, architecture="cbow", objective="hierarchical"
    ),
    "subword CBOW": trainer("Word2Vec", epochs=1, architecture="cbow", subwords=(3, 6)),
    "GloVe": trainer("GloVe", epochs=1, start="random"),
    "GloVe, defaults": trainer("GloVe"),
    "PPMI": trainer("PPMI"),
    "eigenwords": trainer("Eigenwords"),
    "window model, from a tenth of the text": trainer("WindowLM", (tenth, wiki), epochs=1),
    "PCA": reducer("PCA", 50),
    "SVD, reviews": reducer("TruncatedSVD", 100, texts),
    "kernel PCA": reducer("KernelPCA", 50, kernel="rbf", gamma=GAMMA),
    "ICA": reducer("FastICA", 20),
    "LDA": reducer(LDA, 9),
    "CCA": reducer("CCA", 5, halves),
    "Gaussian projection": reducer("GaussianRandomProjection", 256),
    "sparse projection, reviews": reducer("SparseRandomProjection", 1000, texts),
    "Fourier features": reducer("RandomFourierFeatures", 1000, gamma=GAMMA),
    "NMF": reducer("NMF", 20),
    "NMF, KL, reviews, 10 iterations": reducer("NMF", 20, texts, beta_loss=KL, max_iter=10, tol=0),
    "SNE, from 2,000 images, 30 steps": reducer("SNE", 2, partial(images, n=2000), max_iter=30),
    "autoencoder": reducer("Autoencoder", 16, epochs=1),
    "convolutional, from 7,000 images": reducer(
        "ConvAutoencoder", 16, partial(images, n=7000, shape=(28, 28)), epochs=1
    ),
    "recurrent, from 7,000 images": reducer(
        "RecurrentAutoencoder", 16, partial(images, n=7000, shape=(28, 28)), epochs=1
    ),
}
