"""Kernel PCA and random Fourier features, beside scikit-learn's."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from scipy.spatial.distance import cdist
from sklearn import decomposition, kernel_approximation
from sklearn.pipeline import make_pipeline

import fastvec as fv
from benchmarks.quality import matrices
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.matrices import DISTORTIONS, Distortion
from benchmarks.quality.scoring import agreement, closeness, dense
from benchmarks.quality.setup import Setup

Named = Iterator[tuple[str, Case]]
Rows = Callable[[int], Any]

TYPES = {"float64": np.float64, "float32": np.float32}
K = 3
# With these, the third eigenvalue lies below float64's rounding, so there is no reference.
TIMES = "Unix times", "start and end times"
UNRESOLVED = {
    "poly": (*TIMES, "a sentinel", "a wild value"),
    "sigmoid": TIMES,
    "cosine": TIMES,
}


def clustered(n: int, d: int, distort: Distortion, dtype: type, seed: int) -> np.ndarray:
    rows = matrices.clusters(seed, n, d, n_clusters=K + 1, separation=6)[0]
    return distort(rows, np.random.default_rng(seed)).astype(dtype)


def word_counts(dtype: type, seed: int) -> Any:
    return matrices.topic_counts(seed, 300, 400, n_topics=K + 1)[0].astype(dtype)


def with_wild_value(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    changed = matrix.copy()
    changed[0, 0] = 1e12
    return changed


def usual_gamma(rows: Any) -> float:
    """Return the inverse of the median squared distance, the usual choice of a kernel's width."""
    sample = dense(rows[:200])
    return 1 / float(np.median(cdist(sample, sample, "sqeuclidean")))


def exact_kernel(rows: np.ndarray, kernel: str, gamma: float) -> np.ndarray:
    """Distances are taken from differences, so they lose no digits."""
    if kernel == "rbf":
        return np.exp(-gamma * cdist(rows, rows, "sqeuclidean"))
    if kernel == "cosine":
        return 1 - cdist(rows, rows, "cosine")
    products = gamma * rows @ rows.T + 1
    return np.tanh(products) if kernel == "sigmoid" else products**3


def exact_pairs(rows: np.ndarray, kernel: str, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    if kernel == "linear":
        left, values, _ = scipy.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        return values[:K] ** 2, left[:, :K]
    matrix = exact_kernel(rows, kernel, gamma)
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    values, vectors = scipy.sparse.linalg.eigsh(matrix, K, which="LA", v0=np.cos(range(len(rows))))
    return values[::-1], vectors[:, ::-1]


def kernel_pca_case(
    make: Rows, kernel: str, n_landmarks: int | None = None, in_ci: bool = False
) -> Case:
    """With landmarks, the peer is `Nystroem` with as many, and then PCA."""

    @lru_cache(2)
    def problem(seed: int) -> tuple[Any, float, np.ndarray, np.ndarray]:
        rows = make(seed)
        gamma = usual_gamma(rows)
        if kernel in ("poly", "sigmoid"):  # these take products, and not distances
            gamma = 0.2 / float(np.median((dense(rows) ** 2).sum(axis=1)))
        return rows, gamma, *exact_pairs(dense(rows), kernel, gamma)

    def score(model: Any, seed: int) -> Scores:
        rows, _, values, vectors = problem(seed)
        fitted = dense(model.fit_transform(rows))
        return {
            "eigenvalues": closeness((fitted**2).sum(axis=0), values),
            "scores": agreement(model.transform(rows), vectors),
        }

    def ours(seed: int, n_jobs: int) -> Scores:
        options = {"n_landmarks": n_landmarks or "auto", "random_state": seed, "n_jobs": n_jobs}
        return score(fv.KernelPCA(K, kernel=kernel, gamma=problem(seed)[1], **options), seed)

    def peer(seed: int) -> Scores:
        options = {"kernel": kernel, "gamma": problem(seed)[1], "random_state": seed}
        if n_landmarks:
            features = kernel_approximation.Nystroem(n_components=n_landmarks, **options)
            return score(make_pipeline(features, decomposition.PCA(K)), seed)
        try:
            return score(decomposition.KernelPCA(K, **options), seed)
        except ValueError:  # it refuses a kernel that its own rounding has made indefinite
            return {"eigenvalues": -1, "scores": 0}

    return Case(ours, peer, 1e-3, in_ci=in_ci)


def large_case(n: int, deviations: np.ndarray, dtype: type) -> Case:
    """Past 20,000 rows fastvec may use landmarks, which must stay within 1% of the exact result."""

    def eigenvalues(model: Any, seed: int) -> np.ndarray:
        rows = np.random.default_rng(seed).standard_normal((n, len(deviations))) * deviations
        return model.fit(rows.astype(dtype)).eigenvalues_

    @lru_cache
    def exact() -> np.ndarray:
        return eigenvalues(decomposition.KernelPCA(K, kernel="rbf", random_state=0), 0)

    def ours(seed: int, n_jobs: int) -> Scores:
        model = fv.KernelPCA(K, kernel="rbf", random_state=seed, n_jobs=n_jobs)
        return {"eigenvalues": closeness(eigenvalues(model, 0), exact())}

    # The peer's solver is exact at any size, so it is the reference too.
    return Case(ours, lambda seed: {"eigenvalues": closeness(exact(), exact())}, 0.01)


def preimage_case(n: int, n_landmarks: int | None) -> Case:
    def score(model: Any, seed: int) -> Scores:
        rows = clustered(n + 200, 5, matrices.unchanged, np.float64, seed)
        model.set_params(kernel="rbf", gamma=0.02, fit_inverse_transform=True, random_state=seed)
        restored = model.fit(rows[:n]).inverse_transform(model.transform(rows[n:]))
        return {"pre-images": -float((restored - rows[n:]).std() / rows.std())}

    return Case(
        lambda seed, n_jobs: score(fv.KernelPCA(5, n_landmarks=n_landmarks, n_jobs=n_jobs), seed),
        lambda seed: score(decomposition.KernelPCA(5), seed),
    )


def kernel_pca_cases() -> Named:
    for type_name, dtype in TYPES.items():
        for kernel in "rbf", "poly", "sigmoid", "cosine", "linear":
            for name, distort in {**DISTORTIONS, "a wild value": with_wild_value}.items():
                if name in UNRESOLVED.get(kernel, ()):
                    continue
                make = partial(clustered, 300, 10, distort, dtype)
                case = kernel_pca_case(make, kernel, in_ci=kernel == "rbf" and "value" in name)
                yield f"{kernel}, {type_name}, {name}", case
            yield (
                f"{kernel}, {type_name}, sparse",
                kernel_pca_case(partial(word_counts, dtype), kernel),
            )
        # Lanczos starts near 200 rows and widens at 1,500; a tile has 512 rows.
        for n in 16, 17, 150, 512, 513, 1499, 1500:
            make = partial(clustered, n, 10, matrices.unchanged, dtype)
            yield f"rbf, {type_name}, {n} rows", kernel_pca_case(make, "rbf")
        for n_landmarks in 50, 512, 800:
            make = partial(clustered, 1200, 30, matrices.unchanged, dtype)
            yield (
                f"rbf, {type_name}, {n_landmarks} landmarks",
                kernel_pca_case(make, "rbf", n_landmarks),
            )
    narrow, broad = np.linspace(1.5, 4.5, 10), np.linspace(0.5, 1.5, 3)
    yield "rbf, 20,000 rows, narrow kernel", large_case(20_000, narrow, np.float32)
    yield "rbf, 20,001 rows, narrow kernel", large_case(20_001, narrow, np.float32)
    yield "rbf, 20,001 rows, broad kernel", large_case(20_001, broad, np.float32)
    yield "pre-images", preimage_case(1000, None)
    yield "pre-images, 200 landmarks", preimage_case(1000, 200)


def fourier_case(make: Rows, k: int = 500, in_ci: bool = False) -> Case:
    def score(model: Any, seed: int) -> Scores:
        rows = make(seed)
        gamma = usual_gamma(rows)
        exact = exact_kernel(dense(rows), "rbf", gamma)
        errors = []
        for draw in range(4):
            model.set_params(gamma=gamma, random_state=4 * seed + draw)
            features = dense(model.fit_transform(rows))
            errors.append(np.mean((features @ features.T - exact) ** 2))
        return {"kernel": -float(np.sqrt(np.mean(errors)))}

    return Case(
        lambda seed, n_jobs: score(fv.RandomFourierFeatures(k, n_jobs=n_jobs), seed),
        lambda seed: score(kernel_approximation.RBFSampler(n_components=k), seed),
        in_ci=in_ci,
    )


def fourier_cases() -> Named:
    for type_name, dtype in TYPES.items():
        for name, distort in DISTORTIONS.items():
            make = partial(clustered, 150, 10, distort, dtype)
            yield f"Fourier, {type_name}, {name}", fourier_case(make, in_ci=name == "large means")
        yield f"Fourier, {type_name}, sparse", fourier_case(partial(word_counts, dtype))
    for d, k in (32, 500), (33, 500), (300, 32), (300, 33):  # our product, and then BLAS's
        make = partial(clustered, 150, d, matrices.unchanged, np.float64)
        yield f"Fourier, {d} columns, {k} components", fourier_case(make, k)


def cases(setup: Setup) -> dict[str, Case]:
    return dict([*kernel_pca_cases(), *fourier_cases()])
