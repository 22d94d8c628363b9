"""UMAP, neighbour search included, beside umap-learn and manifolds-rs."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.tsne import fashion, nearest

UMAP_LEARN, UMAP_LEARN_ADAM, MANIFOLDS = "umap-learn", "umap-learn, Adam", "manifolds-rs"
N_JUDGED = 10_000  # points whose neighbours are compared
N_WARMUP = 4200  # umap-learn compiles its approximate search only for 4,096 points or more.
SHORT_RUN = 3  # seconds; a shorter run is repeated


def make_model(program: str, threads: int, **options: Any) -> Any:
    """Return a model at its defaults. umap-learn gets no seed, which would cost it its threads."""
    if program == "fastvec":
        return fv.UMAP(n_jobs=threads, random_state=0, progress=False, **options)
    os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(threads)
    warnings.simplefilter("ignore")
    if program == MANIFOLDS:
        import manifolds_rs

        return manifolds_rs.UMAP(min_dist=0.1, **options)
    import umap

    return umap.UMAP(n_jobs=threads, compatibility_layout=program == UMAP_LEARN, **options)


@cache
def process_of(package: str) -> ProcessPoolExecutor:
    """Return a process that lasts through all cases, so that umap-learn compiles only once."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def warm_run(
    program: str, points: np.ndarray, threads: int, options: dict[str, Any]
) -> tuple[Figures, np.ndarray]:
    make_model(program, threads, **options).fit_transform(points[:N_WARMUP])
    runs: list[float] = []
    while len(runs) < 5 and sum(runs) < SHORT_RUN:
        start = time.perf_counter()
        embedding = make_model(program, threads, **options).fit_transform(points)
        runs.append(time.perf_counter() - start)
    return {"seconds": statistics.median(runs), "runs": runs}, embedding


def score(embedding: np.ndarray, wanted: np.ndarray, labels: np.ndarray | None) -> Figures:
    """Return the share of neighbours kept, and how often their vote gives a point's class."""
    found = KDTree(embedding).query(embedding[:N_JUDGED], 11)[1][:, 1:]
    figures = {"recall": float((found[:, :, None] == wanted[:, None]).any(axis=2).mean())}
    if labels is not None:
        votes = [np.bincount(row).argmax() for row in labels[found]]
        figures["accuracy"] = float(np.mean(votes == labels[:N_JUDGED]))
    return figures


def compare(
    setup: Setup, points: np.ndarray, labels: np.ndarray | None, **options: Any
) -> dict[str, Figures]:
    wanted = nearest(points, points[:N_JUDGED], 11, options.get("metric", "euclidean"))[1][:, 1:]
    results = {}
    for program in UMAP_LEARN, UMAP_LEARN_ADAM, MANIFOLDS, "fastvec":
        if program == MANIFOLDS and options.get("metric") == "manhattan":
            continue  # Its default search refuses that metric.
        process = process_of(program.partition(",")[0])
        run = process.submit(warm_run, program, points, setup.threads, options)
        figures, embedding = run.result()
        results[program] = figures | score(embedding, wanted, labels)
    return results


def images(setup: Setup, n: int, **options: Any) -> dict[str, Figures]:
    labels = np.load(setup.data / "fashion.npz")["y"][:n]
    return compare(setup, fashion(setup, n), labels, **options)


def words(setup: Setup) -> dict[str, Figures]:
    matrix = np.array(fv.load(setup.data / "news-vectors.bin").matrix)
    return compare(setup, matrix, labels=None, metric="cosine")


def new_process(setup: Setup) -> dict[str, Figures]:
    """Time whole programs. umap-learn's first run leaves some of its compiled code on disk."""
    np.save(path := setup.scratch / "points.npy", fashion(setup, 5000))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(setup.scratch / "numba")}

    def run(package: str, repeats: int = 1) -> Figures:
        model = f"{package}.UMAP(n_jobs={setup.threads})"
        code = f"import numpy, {package}; {model}.fit_transform(numpy.load({str(path)!r}))"
        runs = []
        for _ in range(repeats):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-Wignore", "-c", code], env=environment, check=True)
            runs.append(time.perf_counter() - start)
        return {"seconds": statistics.median(runs), "runs": runs}

    return {
        "umap-learn, first run": run("umap"),
        "umap-learn, later runs": run("umap"),
        "fastvec": run("fastvec", repeats=5),
    }


def fit_file(path: str, threads: int) -> Figures:
    points = np.load(path)
    model = make_model("fastvec", threads)
    with timed() as figures:
        model.fit(points)
    return figures


def scaling(setup: Setup) -> dict[str, Figures]:
    points = fashion(setup, 1_000_000)
    results = {}
    for n in 100_000, 1_000_000:
        np.save(path := setup.scratch / "points.npy", points[:n])
        results[f"fastvec, {n:,} points"] = measure(fit_file, path, setup.threads)
    return results


CASES: dict[str, Case] = {
    "10,000 images": partial(images, n=10_000),
    "70,000 images": partial(images, n=70_000),
    "26,423 words": words,
    "10,000 images to 10 axes": partial(images, n=10_000, n_components=10),
    "70,000 images, Manhattan": partial(images, n=70_000, metric="manhattan"),
    "a new process, 5,000 images": new_process,
    "scaling": scaling,
}
