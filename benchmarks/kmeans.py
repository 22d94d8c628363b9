"""k-means beside scikit-learn's and faiss's, at equal settings. The inertia is over all rows."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Case, Figures, Setup, measure, median_time, timed

N_ITERATIONS = 25  # faiss's default
ROWS_PER_CENTROID = 256  # the sample that faiss takes by default
SHORT = 0.1  # seconds; a quicker fit is repeated
# The rows of each set for 10, 100 and 1,000 clusters. Fewer than all keep the peers within seconds.
SAME_START_ROWS = {
    "GloVe": [400_000, 400_000, 200_000],
    "passages": [250_000, 250_000, 100_000],
    "images": [70_000, 70_000, 35_000],
}
DEFAULTS_ROWS = {
    "GloVe": [400_000, 200_000, 50_000],
    "passages": [250_000, 100_000, 25_000],
    "images": [70_000, 35_000, 14_000],
}


def write_rows(setup: Setup, name: str, n_rows: int) -> Path:
    """Write evenly spaced rows of a set as float32, and return the file."""
    if name == "images":
        rows = np.load(setup.data / "fashion.npz")["x"]
    else:
        file = {"GloVe": "glove-50.npy", "passages": "passages.npy"}[name]
        rows = np.load(setup.data / file, mmap_mode="r")
    np.save(path := setup.scratch / "rows.npy", rows[:: len(rows) // n_rows].astype(np.float32))
    return path


def inertia(X: np.ndarray, centers: np.ndarray) -> float:
    """Return the inertia in float64, with one function for every program."""
    centers = centers.astype(np.float64)
    total = 0.0
    for start in range(0, len(X), 1000):
        rows = X[start : start + 1000].astype(np.float64)
        total += (np.square(centers).sum(axis=1) - 2 * rows @ centers.T).min(axis=1).sum()
        total += np.vdot(rows, rows)
    return total


def fit(program: str, setting: str, path: Path, k: int, threads: int) -> Figures:
    from threadpoolctl import threadpool_limits

    X = np.load(path)
    rng = np.random.default_rng(0)
    rows = X
    if setting == "sample":
        rows = X[rng.choice(len(X), ROWS_PER_CENTROID * k, replace=False)]
    start = rows[rng.choice(len(rows), k, replace=False)]
    options: dict[str, Any] = {"init": start, "max_iter": N_ITERATIONS, "tol": 0}
    options = {"random_state": 0} if setting == "defaults" else options
    if program == "faiss":
        import faiss

        model = faiss.Kmeans(
            X.shape[1],
            k,
            niter=N_ITERATIONS,
            min_points_per_centroid=1,
            max_points_per_centroid=len(X),
        )
        train = partial(model.train, rows, init_centroids=start)
    elif program == "scikit-learn":
        from sklearn.cluster import KMeans

        model = KMeans(k, **options)
        train = partial(model.fit, rows)
    else:
        import fastvec as fv

        model = fv.KMeans(k, n_jobs=threads, **options)
        train = partial(model.fit, rows)
    with threadpool_limits(threads):
        with timed() as figures:
            train()
        if figures["seconds"] < SHORT:
            figures |= median_time(train, 5)
        centers = model.centroids if program == "faiss" else model.cluster_centers_
        return figures | {"inertia": inertia(X, centers)}


def compare(setup: Setup, name: str, n_rows: int, k: int, setting: str) -> dict[str, Figures]:
    path = write_rows(setup, name, n_rows)
    peers = {
        "same start": ["scikit-learn", "faiss"],
        "defaults": ["scikit-learn"],
        "sample": ["faiss"],
    }[setting]
    results = {
        program: measure(fit, program, setting, path, k, setup.threads)
        for program in [*peers, "fastvec"]
    }
    theirs = results[peers[0]]["inertia"]
    for program, figures in results.items():
        gap = 100 * (figures.pop("inertia") / theirs - 1)
        figures |= {} if program == peers[0] else {"% more inertia": round(gap, 3) + 0.0}
    return results


CASES: dict[str, Case] = {
    f"{setting}: {n_rows:,} {name}, k = {k:,}": partial(
        compare, name=name, n_rows=n_rows, k=k, setting=setting
    )
    for setting, sizes in [
        ("defaults", DEFAULTS_ROWS),
        ("same start", SAME_START_ROWS),
        ("sample", SAME_START_ROWS),
    ]
    for name, counts in sizes.items()
    for k, n_rows in zip([10, 100, 1000], counts, strict=True)
    if setting != "sample" or n_rows > ROWS_PER_CENTROID * k
}
