"""NMF beside scikit-learn's, with the same loss, solver, number of components and `max_iter`.

Errors are scored by minus their logarithm, so a difference of 0.01 is one per cent.
"""

import itertools
import json
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.signal import stft
from scipy.special import kl_div
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.matrices import DISTORTIONS, duplicate_rows, topic_counts
from benchmarks.quality.setup import Setup
from fastvec.reduce.nmf.initialization import (
    MAX_DIRECT_SHORT_SIDE,
    MIN_SAMPLED_ROWS,
    MIN_SAMPLED_ROWS_PER_COMPONENT,
    ROWS_PER_SAMPLED_ROW,
)

KL = "kullback-leibler"
METHODS: dict[str, dict[str, Any]] = {
    "cd": {"solver": "cd"},
    "pg": {"solver": "pg"},
    "mu": {"solver": "mu"},
    "KL": {"solver": "mu", "beta_loss": KL},
}
BETAS = [0, 0.5, 1.5, 3]
EXACT_FIT = 1e-3  # share of the median value; a root mean square error below it counts as none
SAME_TOPIC = 0.9  # the least cosine between two versions of one topic

Source = Callable[[], Any]


def parts(n_rows: int = 300, n_columns: int = 40, rank: int = 5, noise: float = 0.1) -> np.ndarray:
    """Return the product of two non-negative factors, plus uniform noise."""
    rng = np.random.default_rng(0)
    product = rng.random((n_rows, rank)) ** 3 @ rng.random((rank, n_columns)) ** 3
    return product + noise * rng.random(product.shape)


def distorted(name: str, dtype: Any = np.float64, n_rows: int = 300, n_columns: int = 40) -> Any:
    return DISTORTIONS[name](parts(n_rows, n_columns), np.random.default_rng(1)).astype(dtype)


def counts(distortion: str = "plain") -> sp.csr_matrix:
    matrix = topic_counts(0, 400, 200)[0].toarray()
    return sp.csr_matrix(DISTORTIONS[distortion](matrix, np.random.default_rng(1)))


def reviews(setup: Setup, n_texts: int) -> Any:
    assert setup.data is not None
    with open(setup.data / "reviews.jsonl") as file:
        texts = [json.loads(line)["text"] for line in itertools.islice(file, n_texts)]
    return fv.TfidfVectorizer(stop_words="english", min_df=5, dtype=np.float32).fit_transform(texts)


def images(setup: Setup, n_images: int) -> np.ndarray:
    """Return Fashion-MNIST at half its resolution."""
    assert setup.data is not None
    pixels = np.load(setup.data / "fashion.npz")["x"][:n_images].reshape(-1, 14, 2, 14, 2)
    return pixels.mean(axis=(2, 4), dtype=np.float32).reshape(n_images, -1)


def without_zeros(source: Source) -> np.ndarray:
    """Return the source's matrix plus a thousandth of its median, as Itakura-Saito's loss needs."""
    X = source()
    return X + 1e-3 * np.median(X[X > 0])


def spectrogram() -> np.ndarray:
    """Return the power of four tones that come and go, whose loudness spans four decades."""
    seconds = np.arange(40_000) / 8000
    sound = 1e-3 * np.random.default_rng(0).standard_normal(len(seconds))
    for pitch, rhythm, amplitude in (
        (220, 0.7, 1),
        (330, 1.1, 0.3),
        (1e3, 0.4, 0.05),
        (2500, 2, 0.01),
    ):
        is_on = np.sin(2 * np.pi * rhythm * seconds) > 0.2
        sound += amplitude * is_on * np.sin(2 * np.pi * pitch * seconds)
    return np.abs(stft(sound, nperseg=256)[2]).T ** 2


def mean_divergence(values: np.ndarray, fitted: np.ndarray, beta: float) -> float:
    """Return the mean beta-divergence for a beta other than 1 and 2, with digits for close fits."""
    is_zero = values == 0
    x = values[~is_zero]
    logs = np.log(np.maximum(fitted[~is_zero] / x, 1e-7))
    if beta == 0:
        return float(np.mean(np.expm1(-logs) + logs))
    terms = x**beta * (np.expm1(beta * logs) / beta - np.expm1((beta - 1) * logs) / (beta - 1))
    return float(terms.sum() + (fitted[is_zero] ** beta).sum() / beta) / values.size


def error_score(X: Any, W: np.ndarray, H: np.ndarray, loss: str | float) -> float:
    """Score `W @ H` entry by entry in float64, with one function for both programs."""
    values = (X.toarray() if sp.issparse(X) else X).astype(float)
    fitted = W.astype(float) @ H.astype(float)
    typical = np.median(values[values > 0])
    if loss == KL:  # scikit-learn rounds small factors to zero, which would cost it infinity
        mean_square = 2 * typical * kl_div(values, np.maximum(fitted, 1e-7 * values)).mean()
    elif not isinstance(loss, str):
        mean_square = 2 * typical ** (2 - loss) * mean_divergence(values, fitted, loss)
    else:
        mean_square = np.mean((values - fitted) ** 2)
    # Nor can a fit be closer than the rounding of its own type allows.
    rounding = 2 * np.finfo(X.dtype).eps * np.sqrt(np.mean(values**2))
    floor = max(
        EXACT_FIT * min(typical, values.std(axis=0).max()), rounding * (loss == "frobenius")
    )
    return -np.log(max(mean_square, floor**2)) / 2


def fit_scores(model: Any, X: Any) -> Scores:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = {"fit": model.fit_transform(X)}
        # On tiny values scikit-learn ends with zeros, and then refuses to transform.
        found["transform"] = model.transform(X) if model.components_.any() else found["fit"]
    return {
        name: error_score(X, W, model.components_, model.beta_loss) for name, W in found.items()
    }


def peer_model(k: int, seed: int, options: dict[str, Any]) -> Any:
    """scikit-learn has no projected gradient, so its coordinate descent is that solver's peer."""
    solver = options.get("solver", "cd").replace("pg", "cd")
    return decomposition.NMF(k, random_state=seed, **options | {"solver": solver})


def error_case(source: Source, k: int = 5, in_ci: bool = False, **options: Any) -> Case:
    source = cache(source)
    return Case(
        lambda seed, n_jobs: fit_scores(
            fv.NMF(k, random_state=seed, n_jobs=n_jobs, **options), source()
        ),
        lambda seed: fit_scores(peer_model(k, seed, options), source()),
        in_ci=in_ci,
    )


def count_changed(first: np.ndarray, second: np.ndarray) -> int:
    """Pair the topics of two fits, and count the pairs that differ."""
    first, second = (H / np.linalg.norm(H, axis=1, keepdims=True) for H in (first, second))
    cosines = first @ second.T
    return int((cosines[linear_sum_assignment(-cosines)] < SAME_TOPIC).sum())


def stability_case(source: Source, k: int) -> Case:
    """Fit with two seeds. Text leaves so much unfitted that errors differ in the fifth digit."""
    source = cache(source)

    def scores(make: Callable[[int], Any], seed: int) -> Scores:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            models = [make(2 * seed + i).fit(source()) for i in range(2)]
        return {
            "topics kept": k - count_changed(*(model.components_ for model in models)),
            "fit, times 100": -100 * np.log(np.mean([m.reconstruction_err_ for m in models])),
        }

    return Case(
        lambda seed, n_jobs: scores(lambda s: fv.NMF(k, random_state=s, n_jobs=n_jobs), seed),
        lambda seed: scores(lambda s: peer_model(k, s, {}), seed),
    )


def cases(setup: Setup) -> dict[str, Case]:
    found: dict[str, Case] = {}
    for method, options in METHODS.items():
        case = partial(error_case, **options)
        for name in DISTORTIONS:
            in_ci = method in ("cd", "KL") and name in ("plain", "a sentinel")
            found[f"{method}, {name}"] = case(partial(distorted, name), in_ci=in_ci)
            found[f"{method}, {name}, float32"] = case(partial(distorted, name, np.float32))
        for name in "plain", "mixed scales", "Unix times", "outliers", "a sentinel":
            found[f"{method}, sparse counts, {name}"] = case(partial(counts, name), 8)
        repeats = duplicate_rows(300, np.random.default_rng(0))
        found[f"{method}, duplicate rows"] = case(lambda rows=repeats: parts()[rows])
        found[f"{method}, wide"] = case(partial(parts, 30, 600))
        found[f"{method}, one component"] = case(parts, 1)
        found[f"{method}, more components than the rank"] = case(partial(parts, noise=0), 10)
        for k in 12, 13:  # the SVD has no more components than columns
            found[f"{method}, {k} components of 12 columns"] = case(partial(parts, 100, 12), k)
        for n_columns in (
            MAX_DIRECT_SHORT_SIDE,
            MAX_DIRECT_SHORT_SIDE + 1,
        ):  # the SVD goes from LAPACK to Lanczos
            found[f"{method}, {n_columns} columns"] = case(partial(parts, 300, n_columns))
        for noise in 0.02, 0.05:  # the closer fit goes on in float64
            found[f"{method}, float32 with noise of {noise}"] = case(
                lambda noise=noise: parts(noise=noise).astype(np.float32)
            )
        for power in -28, -24, 22, 24:  # values past 2**24 or below 2**-24 are rescaled
            found[f"{method}, float32 times 2**{power}"] = case(
                lambda power=power: (parts() * 2.0**power).astype(np.float32)
            )
    for method in "cd", "KL":
        case = partial(error_case, **METHODS[method])
        fewest = (
            ROWS_PER_SAMPLED_ROW * MIN_SAMPLED_ROWS
        )  # from here on, a fit starts on a sample of the rows
        for n_rows, name in [
            (fewest - 1, "plain"),
            *((fewest, name) for name in ("plain", "flags", "outliers", "a sentinel")),
        ]:
            source = partial(distorted, name, np.float32, n_rows, 16)
            found[f"{method}, {n_rows:,} rows, {name}"] = case(source)
        found[f"{method}, digits"] = case(lambda: load_digits().data[:600], 10)
    for beta in BETAS:
        case = partial(error_case, solver="mu", beta_loss=beta)
        sources: dict[str, tuple[Source, int]] = {
            **{name: (partial(distorted, name), 5) for name in DISTORTIONS},
            "float32": (partial(distorted, "plain", np.float32), 5),
            "wide": (partial(parts, 30, 600), 5),
            "digits": (lambda: load_digits().data[:600], 10),
            "images": (partial(images, setup, 1000), 12),
            "spectrogram": (spectrogram, 5),
        }
        for name, (source, k) in sources.items():
            source = partial(without_zeros, source) if beta == 0 else source
            in_ci = name == "plain" or (beta, name) == (1.5, "flags")
            found[f"beta {beta}, {name}"] = case(source, k, in_ci=in_ci)
        for name in ("plain", "flags", "outliers", "Unix times") if beta > 1 else ():
            source = partial(distorted, name, np.float64, fewest, 16)
            found[f"beta {beta}, {fewest:,} rows, {name}"] = case(source)
        if beta > 0:
            found[f"beta {beta}, sparse counts"] = case(counts, 8)
    for k in MIN_SAMPLED_ROWS // MIN_SAMPLED_ROWS_PER_COMPONENT + np.arange(
        2
    ):  # too many components for the sample
        found[f"{fewest:,} images, {k} components"] = error_case(
            partial(images, setup, fewest), int(k)
        )
    found["seeds, images"] = stability_case(partial(images, setup, fewest), 10)
    found["seeds, reviews"] = stability_case(partial(reviews, setup, 12_000), 20)
    return found
