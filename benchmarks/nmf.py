"""NMF beside scikit-learn's fastest solver for each loss, at its defaults."""

import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, median_time, timed
from benchmarks.quality.nmf import mean_divergence

KL = "kullback-leibler"
ITERATIONS = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 150, 200]
SMALL = 100_000  # values: one fit is too short to time


def fashion(setup: Setup) -> Any:
    return np.load(setup.data / "fashion.npz")["x"].astype(np.float32)


def reviews(setup: Setup) -> Any:
    with open(setup.data / "reviews.jsonl") as file:
        texts = [json.loads(line)["text"] for line in file]
    return fv.TfidfVectorizer(dtype=np.float32).fit_transform(texts)


def small(setup: Setup) -> Any:
    return np.random.default_rng(0).random((500, 50))


def first_images(n_images: int, setup: Setup) -> Any:
    return fashion(setup)[:n_images]


def error(X: Any, W: np.ndarray, H: np.ndarray, loss: str | float) -> float:
    """Return `reconstruction_err_` in float64, with one function for every program."""
    if not isinstance(loss, str):
        fitted = W.astype(float) @ H.astype(float)
        return float(np.sqrt(2 * X.size * mean_divergence(X.astype(float), fitted, loss)))
    X, W, H = scipy.sparse.csr_array(X), W.astype(float), H.astype(float)
    total = W.sum(axis=0) @ H.sum(axis=1) if loss == KL else np.vdot(W.T @ W, H @ H.T) / 2
    for start in range(0, len(W), 500):
        part = X[start : start + 500].tocoo()
        x, fitted = (
            part.data.astype(float),
            np.einsum("ij,ji->i", W[start + part.row], H[:, part.col]),
        )
        if loss == KL:  # scikit-learn's floor, since it rounds small factors to zero
            total += (scipy.special.rel_entr(x, fitted.clip(np.finfo("f4").eps)) - x).sum()
        else:
            total += x @ (x / 2 - fitted)
    return float(np.sqrt(2 * total))


def fit(program: str, path: Path, options: dict[str, Any], threads: int) -> Figures:
    from sklearn.decomposition import NMF
    from threadpoolctl import threadpool_limits

    X = scipy.sparse.load_npz(path) if path.suffix == ".npz" else np.load(path)
    model = fv.NMF(n_jobs=threads, **options) if program == "fastvec" else NMF(**options)
    with threadpool_limits(threads), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with timed() as figures:
            W = model.fit_transform(X)
        if X.size < SMALL:
            figures = median_time(partial(model.fit_transform, X), 31)
    return figures | {"error": error(X, W, model.components_, model.beta_loss)}


def compare(setup: Setup, source: Any, k: int, loss: str | float) -> dict[str, Figures]:
    X = source(setup)
    if scipy.sparse.issparse(X):
        scipy.sparse.save_npz(path := setup.scratch / "matrix.npz", X, compressed=False)
    else:
        np.save(path := setup.scratch / "matrix.npy", X)
    solver = "cd" if loss == "frobenius" else "mu"
    options = {"n_components": k, "beta_loss": loss, "solver": solver, "random_state": 0}

    def run(program: str, repeats: int, **more: Any) -> Figures:
        return measure(fit, program, path, options | more, setup.threads, repeats=repeats)

    peer = run("scikit-learn", 1 if solver == "mu" else setup.repeats)
    results = {"scikit-learn": peer, "fastvec": run("fastvec", setup.repeats)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for n in ITERATIONS:
            if fv.NMF(max_iter=n, tol=0, **options).fit(X).reconstruction_err_ <= peer["error"]:
                results[f"fastvec, `max_iter={n}`"] = run(
                    "fastvec", setup.repeats, max_iter=n, tol=0
                )
                break
    theirs = peer["error"]
    for figures in results.values():
        gap = 100 * (1 - figures.pop("error") / theirs)
        figures |= {} if figures is peer else {"% less error": gap}
    return results


CASES: dict[str, Case] = {
    f"{name}, {label}": partial(compare, source=source, k=k, loss=loss)
    for name, source, k in [
        ("images", fashion, 20),
        ("reviews", reviews, 20),
        ("500 × 50", small, 5),
    ]
    for label, loss in [("Frobenius", "frobenius"), ("KL", KL)]
}
CASES |= {
    f"{n_images:,} images, {k} components, β = {beta}": partial(
        compare, source=partial(first_images, n_images), k=k, loss=beta
    )
    for n_images, k in [(20_000, 20), (3000, 50)]
    for beta in (1.5, 3)
}
