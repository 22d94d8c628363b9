"""PCA, the truncated SVD, LDA, CCA, ICA and the random projections, beside scikit-learn's."""

import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import dask.array
import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn import cross_decomposition, decomposition, discriminant_analysis, random_projection

import fastvec as fv
from benchmarks.quality import matrices
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.matrices import DISTORTIONS, Distortion
from benchmarks.quality.scoring import agreement, closeness, dense
from benchmarks.quality.setup import Setup

Named = Iterator[tuple[str, Case]]
Rows = Callable[[int], Any]
Labelled = Callable[[int], tuple[np.ndarray, np.ndarray]]

TYPES = {"float64": np.float64, "float32": np.float32}
EXACT = 1e-3  # the resolution of errors against an exact reference
N_TEST = 2000
N_BATCHES = 5


def with_nanoseconds(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a column of times in nanoseconds, as pandas holds them."""
    changed = matrices.with_times(matrix, rng)
    changed[:, matrix.shape[1] // 2] *= 1e9
    return changed


def with_common_factor(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add one huge direction that all the columns share, so that no scaling of them removes it."""
    return matrix + 1e8 * np.outer(rng.standard_normal(len(matrix)), rng.random(matrix.shape[1]))


def repeated_rows(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix[matrices.duplicate_rows(len(matrix), rng)]


def far_means(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix + rng.uniform(5e5, 1e6, matrix.shape[1])


ALL_DISTORTIONS = {**DISTORTIONS, "repeated rows": repeated_rows, "means of a million": far_means}
FLOAT64_DISTORTIONS = {"nanosecond times": with_nanoseconds, "a common factor": with_common_factor}


def quietly(fit: Callable[[], Any]) -> Any:
    """Run a peer without its warnings about collinear columns and convergence."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return fit()


# PCA and the truncated SVD


def planted_rows(shape: tuple[int, int], distort: Distortion, dtype: type, seed: int) -> np.ndarray:
    return distort(matrices.low_rank(seed, *shape), np.random.default_rng(seed)).astype(dtype)


def sparse_rows(shape: tuple[int, int], distort: Distortion, dtype: type, seed: int) -> Any:
    """Return word counts beside three dense columns, which alone are distorted."""
    rng = np.random.default_rng(seed)
    counts = matrices.topic_counts(seed, *shape, n_topics=4, length=12)[0]
    return sp.hstack([counts, distort(rng.random((shape[0], 3)), rng)], "csr", dtype)


def exact_svd(rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all squared singular values, and `k` left vectors.

    A QR with pivoting, and a solver for the values alone, keep small ones accurate beside huge
    columns.
    """
    basis, triangle, _ = scipy.linalg.qr(rows, mode="economic", pivoting=True)
    triangle = np.linalg.qr(triangle.T, "r").T
    values = scipy.linalg.svdvals(triangle)
    driver = "gesdd" if values[k] > 1e-12 * values[0] else "gesvd"
    left = scipy.linalg.svd(triangle, lapack_driver=driver)[0]
    return values**2, basis @ left[:, :k]


def fit_whole(model: Any, rows: Any) -> Any:
    return model.fit(rows)


def fit_batches(model: Any, rows: Any) -> Any:
    for part in np.array_split(np.arange(rows.shape[0]), N_BATCHES):
        model.partial_fit(rows[part])
    return model


def fit_and_continue(model: Any, rows: Any) -> Any:
    cut = rows.shape[0] * 4 // 5
    return model.fit(rows[:cut]).partial_fit(rows[cut:])


def fit_dask(model: Any, rows: Any) -> Any:
    with dask.config.set(scheduler="synchronous"):
        return model.fit(dask.array.from_array(rows, (len(rows) // N_BATCHES, -1)))


def svd_case(
    make: Rows, *, centred: bool, k: int = 4, fit: Any = fit_whole, in_ci: bool = False
) -> Case:
    """The peer is scikit-learn's most accurate solver, given all the rows at once and dense."""

    @lru_cache(2)
    def problem(seed: int) -> tuple[Any, np.ndarray, np.ndarray]:
        rows = make(seed)
        values = dense(rows)
        return rows, *exact_svd(values - values.mean(axis=0) if centred else values, k)

    def score(model: Any, seed: int, rows: Any) -> Scores:
        _, squares, left = problem(seed)
        scores = {
            "singular values": closeness(model.singular_values_, np.sqrt(squares[:k])),
            "scores": agreement(model.transform(rows), left),
        }
        if centred:
            noise = squares[k:].mean() / (len(left) - 1)
            scores["noise variance"] = closeness(model.noise_variance_, noise)
            scores["whitening"] = closeness(model.transform(rows).std(axis=0, ddof=1), 1)
        return scores

    def ours(seed: int, n_jobs: int) -> Scores:
        rows = problem(seed)[0]
        kind = partial(fv.PCA, whiten=True) if centred else fv.TruncatedSVD
        return score(fit(kind(k, n_jobs=n_jobs), rows), seed, rows)

    def peer(seed: int) -> Scores:
        rows = problem(seed)[0]
        rows = dense(rows).astype(rows.dtype)
        if centred:
            model = decomposition.PCA(k, whiten=True, svd_solver="full")
        else:
            model = decomposition.TruncatedSVD(k, n_iter=12, random_state=seed)
        return quietly(lambda: score(model.fit(rows), seed, rows))

    return Case(ours, peer, EXACT, in_ci=in_ci)


# Each shape takes another of fastvec's solvers: the narrow kernel, the scatter, the products of
# the rows, and Lanczos on either side.
SOLVERS = {
    "narrow": (planted_rows, (600, 10)),
    "tall": (planted_rows, (600, 40)),
    "wide": (planted_rows, (60, 300)),
    "large and wide": (planted_rows, (420, 460)),
    "sparse and tall": (sparse_rows, (600, 400)),
    "sparse and wide": (sparse_rows, (400, 600)),
}
# Pairs of shapes on both sides of a point where a solver, a kernel or the blocking changes.
BOUNDARIES = [
    *[(500, 15), (500, 16)],  # with the times, 16 columns are the most for the narrow kernel
    *[(99, 99), (100, 99), (101, 99)],  # as many rows as columns
    *[(1000, 280), (1000, 400), (1000, 560)],  # Lanczos on the data, and on its scatter
    *[(260, 2000), (400, 2000)],  # Lanczos on the rows
    *[(16_384, 20), (16_385, 20), (140_000, 10)],  # a second block of rows
    *[(30, 4095), (30, 4096)],  # a second block of columns
]


def svd_cases() -> Named:
    for method, centred in ("PCA", True), ("SVD", False):
        for solver, (rows, shape) in SOLVERS.items():
            for type_name, dtype in TYPES.items():
                extra = FLOAT64_DISTORTIONS if dtype == np.float64 else {}
                for name, distort in {**ALL_DISTORTIONS, **extra}.items():
                    in_ci = name == "Unix times" and solver in ("tall", "wide")
                    make = partial(rows, shape, distort, dtype)
                    case = svd_case(make, centred=centred, in_ci=in_ci)
                    yield f"{method}, {solver}, {type_name}, {name}", case
        for shape in BOUNDARIES:
            make = partial(planted_rows, shape, matrices.with_times, np.float64)
            yield f"{method}, {shape[0]} x {shape[1] + 1}", svd_case(make, centred=centred)
    for n_columns in 1400, 1600:  # the width of Lanczos's block changes at 1,500
        make = partial(sparse_rows, (1700, n_columns), matrices.with_times, np.float64)
        yield f"SVD, sparse, 1700 x {n_columns}", svd_case(make, centred=False)
    for k in 1, 6, 7, 39:  # LAPACK's solver changes at a sixth of the columns
        make = partial(planted_rows, (600, 40), matrices.with_times, np.float64)
        yield f"PCA, {k} components", svd_case(make, centred=True, k=k)
    for way, fit in {
        "batches": fit_batches,
        "continued": fit_and_continue,
        "Dask": fit_dask,
    }.items():
        for name, distort in {**ALL_DISTORTIONS, **FLOAT64_DISTORTIONS}.items():
            for solver in "tall", "wide":
                make = partial(planted_rows, SOLVERS[solver][1], distort, np.float64)
                case = svd_case(make, centred=True, fit=fit, in_ci=name == "Unix times")
                yield f"PCA, {way}, {solver}, {name}", case
        for solver, (rows, shape) in SOLVERS.items():
            if rows is planted_rows or fit is not fit_dask:
                for name in "plain", "Unix times":
                    make = partial(rows, shape, DISTORTIONS[name], np.float32)
                    case = svd_case(make, centred=True, fit=fit)
                    yield f"PCA, {way}, {solver}, float32, {name}", case


# LDA. The last `N_TEST` rows are held out.


def distorted_clusters(
    n: int, d: int, distort: Distortion, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    rows, labels = matrices.clusters(seed, n + N_TEST, d, separation=5)
    return distort(rows, np.random.default_rng(seed)), labels


def repeated_clusters(n: int, d: int, n_distinct: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rows, labels = matrices.clusters(seed, n_distinct + N_TEST, d, separation=5)
    order = np.append(np.arange(n) % n_distinct, n_distinct + np.arange(N_TEST))
    return rows[order], labels[order]


def sensors(n: int, n_noise: int, extra: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two sensors whose small difference tells two classes apart, and a rare third class."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n + N_TEST) % 2
    labels[::20] = 2
    level, noise = rng.standard_normal((2, len(labels)))
    other = rng.standard_normal((len(labels), n_noise + 1))
    is_rare = labels == 2
    columns = {
        "nothing": [],
        "a flag": [is_rare],
        "two flags": [is_rare, ~is_rare],
        "a flag and a copy": [is_rare, level],
        "a hidden flag": [other[:, 0] + is_rare],
    }[extra]
    difference = 0.002 * (noise + 4 * (labels == 1))
    return np.column_stack([level, level + difference, other, *columns]), labels


def spectra(n: int, d: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A few large factors that tell nothing, over faint noise in which the classes differ."""
    rows, labels = matrices.clusters(seed, n + N_TEST, d, separation=8)
    return 1e-3 * rows + matrices.low_rank(seed + 1, len(rows), d, noise=0), labels


def words(n: int, d: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    counts, topics = matrices.topic_counts(seed, n + N_TEST, d, n_topics=4, length=6)
    return counts.toarray(), topics


def short_texts(n: int, n_classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """TF-IDF of words and bigrams, most of them rare. Some texts differ in one word only."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n + N_TEST) % n_classes
    favorites = rng.integers(5, 60, (n_classes, 4))
    tokens = rng.zipf(1.3, (len(labels), 8)) % 400
    picks = favorites[labels[:, None], rng.integers(4, size=tokens.shape)]
    tokens = np.where(rng.random(tokens.shape) < 0.3, picks, tokens)
    labels[1:n:10] = labels[: n - 1 : 10]
    tokens[1:n:10, 1:] = tokens[: n - 1 : 10, 1:]
    texts = [" ".join(f"w{token}" for token in row) for row in tokens]
    return fv.TfidfVectorizer(ngram_range=(1, 2)).fit(texts[:n]).transform(texts).toarray(), labels


def fixed_shrinkage_case(make: Labelled) -> Case:
    """Compare the default with the best of some amounts of shrinkage, chosen on the test rows."""
    rivals = [lda_case(make, shrinkage=amount) for amount in (0.1, 0.5, 0.9)]

    def best_fixed(seed: int) -> Scores:
        # These equal scikit-learn's, which would decompose a matrix of all the features.
        return {"accuracy": max(rival.ours(seed, 1)["accuracy"] for rival in rivals)}

    return Case(lda_case(make).ours, best_fixed, resolution=0.03)


def lda_case(make: Labelled, dtype: type = np.float64, in_ci: bool = False, **options: Any) -> Case:
    problem = lru_cache(2)(make)

    def score(model: Any, seed: int) -> Scores:
        rows, labels = problem(seed)
        rows = rows.astype(dtype)
        model.fit(rows[:-N_TEST], labels[:-N_TEST])
        return {"accuracy": model.score(rows[-N_TEST:], labels[-N_TEST:])}

    peer = partial(discriminant_analysis.LinearDiscriminantAnalysis, **options)
    return Case(
        lambda seed, n_jobs: score(fv.LinearDiscriminantAnalysis(n_jobs=n_jobs, **options), seed),
        lambda seed: quietly(lambda: score(peer(), seed)),
        in_ci=in_ci,
    )


def lda_cases() -> Named:
    for name, distort in DISTORTIONS.items():
        for shape, (n, d) in {"tall": (600, 20), "wide": (60, 200)}.items():
            make = partial(distorted_clusters, n, d, distort)
            for type_name, dtype in TYPES.items():
                yield f"LDA, {shape}, {type_name}, {name}", lda_case(make, dtype)
            for shrinkage in 0.1, "auto":
                case = lda_case(make, solver="lsqr", shrinkage=shrinkage)
                yield f"LDA, {shape}, shrinkage {shrinkage}, {name}", case
    for n in 12, 50, 90, 99, 100, 101, 103, 104, 105, 120, 2049:  # singular below 104 rows
        plain = partial(distorted_clusters, n, 100, matrices.unchanged)
        yield f"LDA, {n} x 100", lda_case(plain)
        yield f"LDA, spectra, {n} x 100", lda_case(partial(spectra, n, 100), in_ci=n == 50)
        yield f"LDA, words, {n} x 100", lda_case(partial(words, n, 100))
    for name, make in {
        "short texts, 5 classes": partial(short_texts, 150, 5),
        "short texts, 30 classes": partial(short_texts, 600, 30),
        "words, 100 x 100": partial(words, 100, 100),
    }.items():
        yield f"LDA, {name}, beside no shrinkage", lda_case(make)
        yield f"LDA, {name}, beside a fixed shrinkage", fixed_shrinkage_case(make)
    for n, n_distinct in (90, 80), (90, 30), (300, 30), (300, 95):
        case = lda_case(partial(repeated_clusters, n, 100, n_distinct))
        yield f"LDA, {n_distinct} distinct rows in {n} x 100", case
    for extra in "nothing", "a flag", "two flags", "a flag and a copy", "a hidden flag":
        for n, n_noise in (1000, 0), (1000, 100), (100, 60), (100, 92), (100, 95), (100, 200):
            for type_name, dtype in TYPES.items():
                case = lda_case(partial(sensors, n, n_noise, extra), dtype, in_ci=n_noise == 0)
                yield f"LDA, sensors, {extra}, {n} rows, {n_noise} of noise, {type_name}", case


# CCA and ICA


def two_views(n: int, d: int, distort: Distortion, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((n + N_TEST, 2)) * [1, 0.5]
    first, second = (
        shared @ rng.standard_normal((2, width)) + rng.standard_normal((len(shared), width))
        for width in (d, 6)
    )
    return distort(first, rng), second


def durations(seconds: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The first view holds one shared signal only as the gap between two Unix times."""
    rng = np.random.default_rng(seed)
    first, second = two_views(600, 10, matrices.with_times, seed)
    second[:, 0] = rng.standard_normal(len(second))
    end = first[:, 5] + seconds * (second[:, 0] + 0.1 * rng.standard_normal(len(second)))
    return np.column_stack([first, end]), second


def cca_case(make: Labelled, dtype: type = np.float64, in_ci: bool = False) -> Case:
    def score(model: Any, seed: int) -> Scores:
        first, second = (view.astype(dtype) for view in make(seed))
        model.fit(first[:-N_TEST], second[:-N_TEST])
        left, right = model.transform(first[-N_TEST:], second[-N_TEST:])
        return {f"correlation {i + 1}": np.corrcoef(left[:, i], right[:, i])[0, 1] for i in (0, 1)}

    return Case(
        lambda seed, n_jobs: score(fv.CCA(2, n_jobs=n_jobs), seed),
        lambda seed: quietly(lambda: score(cross_decomposition.CCA(2), seed)),
        in_ci=in_ci,
    )


def ica_case(n: int, d: int, distort: Distortion, dtype: type, **options: Any) -> Case:
    """Four sources are mixed into `d` columns, and a distortion may add up to four directions."""

    def score(model: Any, seed: int) -> Scores:
        rng = np.random.default_rng(seed)
        sources = np.hstack([rng.laplace(size=(n, 2)), rng.uniform(-2, 2, (n, 2))])
        mixed = sources @ rng.standard_normal((4, d)) + 0.01 * rng.standard_normal((n, d))
        rows = distort(mixed, rng).astype(dtype)
        found = quietly(lambda: model.fit(rows)).transform(rows)
        correlations = np.nan_to_num(quietly(lambda: np.corrcoef(sources.T, found.T))[:4, 4:])
        return {"sources": float(abs(correlations).max(axis=1).mean())}

    k = 4 + min(3, distort(np.ones((9, d)), np.random.default_rng(0)).shape[1] - d)
    return Case(
        lambda seed, n_jobs: score(
            fv.FastICA(k, random_state=seed, n_jobs=n_jobs, **options), seed
        ),
        lambda seed: score(decomposition.FastICA(k, random_state=seed, **options), seed),
        in_ci=distort is matrices.with_times and d == 12,
    )


def cca_and_ica_cases() -> Named:
    for name, distort in DISTORTIONS.items():
        for type_name, dtype in TYPES.items():
            make = partial(two_views, 600, 20, distort)
            yield f"CCA, {type_name}, {name}", cca_case(make, dtype, in_ci=name == "flags")
            yield f"ICA, {type_name}, {name}", ica_case(1500, 12, distort, dtype)
    for n, d in (600, 10), (600, 11), (20, 200), (99, 100), (100, 100), (130, 100), (17_000, 20):
        yield f"CCA, {n} x {d}", cca_case(partial(two_views, n, d, matrices.unchanged))
    for seconds in 600, 10, 0.1:
        case = cca_case(partial(durations, seconds), in_ci=seconds < 1)
        yield f"CCA, durations of {seconds} s", case
    for n, d in (200, 300), (900, 400), (70_000, 20):
        yield f"ICA, {n} x {d}", ica_case(n, d, matrices.with_times, np.float64)
    for options in {"algorithm": "deflation"}, {"fun": "exp"}, {"fun": "cube"}:
        case = ica_case(1500, 20, matrices.with_times, np.float64, **options)
        yield f"ICA, {next(iter(options.values()))}", case


# Random projections


def projection_case(kind: str, make: Rows, k: int = 64) -> Case:
    """One draw's error is mostly luck where a few columns dominate, so several are averaged."""

    def score(model: Any, seed: int) -> Scores:
        rows = make(seed)
        exact = pdist(dense(rows), "sqeuclidean")
        errors = []
        for draw in range(8):
            model.set_params(random_state=8 * seed + draw)
            found = pdist(dense(model.fit_transform(rows)), "sqeuclidean")
            errors.append(np.mean((found[exact > 0] / exact[exact > 0] - 1) ** 2))
        return {"distances": -float(np.sqrt(np.mean(errors)))}

    return Case(
        lambda seed, n_jobs: score(getattr(fv, kind)(k, n_jobs=n_jobs), seed),
        lambda seed: score(getattr(random_projection, kind)(k), seed),
    )


def projection_cases() -> Named:
    for kind in "GaussianRandomProjection", "SparseRandomProjection":
        for type_name, dtype in TYPES.items():
            for name, distort in ALL_DISTORTIONS.items():
                make = partial(planted_rows, (60, 300), distort, dtype)
                yield f"{kind}, {type_name}, {name}", projection_case(kind, make)
            make = partial(sparse_rows, (60, 2000), matrices.unchanged, dtype)
            yield f"{kind}, {type_name}, sparse", projection_case(kind, make)
        for n, k in (15, 64), (16, 64), (100, 4), (100, 32), (100, 33), (100, 256):
            make = partial(planted_rows, (n, 300), matrices.unchanged, np.float64)
            yield f"{kind}, {n} rows, {k} components", projection_case(kind, make, k)


def cases(setup: Setup) -> dict[str, Case]:
    return dict([*svd_cases(), *lda_cases(), *cca_and_ica_cases(), *projection_cases()])
