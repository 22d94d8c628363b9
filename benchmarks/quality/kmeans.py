"""k-means beside scikit-learn's, both at their defaults.

The inertia is scored by minus its logarithm, so a difference of 0.005 is half a per cent.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import load_digits

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.matrices import DISTORTIONS, clusters, duplicate_rows, topic_counts
from benchmarks.quality.setup import Setup

N_RUNS = 3  # The best of a few runs varies less between seeds.


def inertia_case(source: Callable[[], Any], k: int, in_ci: bool = False) -> Case:
    data = cache(source)

    def score(model: Any) -> Scores:
        centers = model.fit(data()).cluster_centers_
        rows = data().toarray() if sp.issparse(data()) else data()
        return {"inertia": -float(np.log(cdist(rows, centers, "sqeuclidean").min(axis=1).sum()))}

    return Case(
        lambda seed, threads: score(fv.KMeans(k, n_init=N_RUNS, random_state=seed, n_jobs=threads)),
        lambda seed: score(cluster.KMeans(k, n_init=N_RUNS, random_state=seed)),
        resolution=0.005,
        in_ci=in_ci,
    )


def distorted(name: str, dtype: Any) -> np.ndarray:
    rows = clusters(0, 3000, 20, 12, separation=6)[0]
    return DISTORTIONS[name](rows, np.random.default_rng(1)).astype(dtype)


def separate(n_columns: int, gap: float = 0) -> np.ndarray:
    """Return 100 groups of very different sizes, half of which lie `gap` away from the others."""
    rng = np.random.default_rng(0)
    centres = 20 * rng.standard_normal((100, n_columns))
    centres[::2] += gap * rng.random(n_columns)
    groups = np.repeat(np.arange(100), 3000 // np.arange(1, 101))
    return centres[groups] + rng.standard_normal((len(groups), n_columns))


def cases(setup: Setup) -> dict[str, Case]:
    found = {}
    for name in DISTORTIONS:
        for dtype, k in ("float32", 12), ("float64", 80):
            in_ci = (name, k) in [("plain", 12), ("outliers", 80)]
            source = partial(distorted, name, dtype)
            found[f"{name}, {dtype}, {k} clusters"] = inertia_case(source, k, in_ci)
    repeats = duplicate_rows(3000, np.random.default_rng(0))
    return found | {
        "duplicate rows": inertia_case(lambda: distorted("plain", float)[repeats], 50),
        "each column 100 times": inertia_case(lambda: clusters(0, 3000, 4)[0].repeat(100, 1), 50),
        "one column": inertia_case(lambda: clusters(0, 5000, 1)[0], 40),
        "wide": inertia_case(lambda: clusters(0, 300, 3000, separation=20)[0], 10),
        "separate groups, 2 columns": inertia_case(partial(separate, 2), 100),
        "separate groups, 16 columns": inertia_case(partial(separate, 16), 100),
        "separate groups, far apart": inertia_case(partial(separate, 16, 1e5), 100),
        "digits": inertia_case(lambda: load_digits().data, 10),
        "digits, 300 clusters": inertia_case(lambda: load_digits().data, 300),
        "sparse counts": inertia_case(lambda: topic_counts(0, 2000, 1000)[0], 30),
    }
