"""The serial share of reading, mapping and training on 16 threads, from a work and span profile."""

import hashlib
import itertools
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, in_new_process, median_time
from benchmarks.serial_share.work_span import profile
from benchmarks.threads import clusters
from benchmarks.word2vec import SKIP_GRAM
from fastvec.core.threads import map_threads, run_threads

N_THREADS = 16
N_WARMUP_LINES, N_WARMUP_POINTS = 50, 3000
SHORT_RUN = 2  # seconds of work; a shorter run is repeated

Call = Callable[[], object]


def spin(seconds: float, holds_gil: bool = False) -> None:
    """Use CPU time. `hashlib` drops the GIL for a long input."""
    end, data = time.thread_time() + seconds, bytes(64 if holds_gil else 1 << 21)
    while time.thread_time() < end:
        hashlib.sha256(data)


def toy(data: Path, n_jobs: int) -> Call:
    """Return 4 s of work, of which 0.48 s, or 12%, are serial on 16 threads.

    0.1 s lie outside the regions, and 0.12 s hold the GIL. Four jobs of 0.1 s leave 12 threads
    idle, which costs as much as 0.08 s of serial work, and drawing a job for 0.18 s idles all 16.
    """

    def mixed_job(job: int) -> None:
        spin(0.12 / 32, holds_gil=True)
        spin(2.4 / 32)

    def slow_jobs() -> Any:
        spin(0.18)
        yield from [0.05] * 16

    def call() -> None:
        spin(0.1)
        run_threads(mixed_job, range(32), n_jobs)
        run_threads(spin, [0.1] * 4, n_jobs)
        with map_threads(lambda _, seconds: spin(seconds), slow_jobs(), [None] * n_jobs) as results:
            list(results)

    return call


def read(data: Path, n_jobs: int) -> Call:
    fv.Corpus(__file__)
    return partial(fv.Corpus, data / "wiki.txt", n_jobs=n_jobs)


def make_map(
    name: str, n: int, data: Path, n_jobs: int, supervised: bool = False, **options: Any
) -> Call:
    points = clusters(n, 50)
    labels = points[:, :10].argmax(axis=1)
    model = getattr(fv, name)(n_jobs=n_jobs, random_state=0, progress=False, **options)

    def fit(n_points: int) -> None:
        model.fit(points[:n_points], labels[:n_points] if supervised else None)

    fit(N_WARMUP_POINTS)
    return partial(fit, n)


def train(name: str, data: Path, n_jobs: int, **options: Any) -> Call:
    model = getattr(fv, name)(n_jobs=n_jobs, random_state=0, progress=False, **options)
    with (data / "wiki.txt").open() as file:
        model.fit([line.split()[:500] for line in itertools.islice(file, N_WARMUP_LINES)])
    return partial(model.fit, data / "wiki.txt")


CALLS: dict[str, Callable[[Path, int], Call]] = {
    "a toy that is 12% serial": toy,
    "reading": read,
    "t-SNE, 70,000 × 50": partial(make_map, "TSNE", 70_000),
    "t-SNE, 700,000 × 50, 150 steps": partial(make_map, "TSNE", 700_000, max_iter=150),
    "UMAP, 70,000 × 50": partial(make_map, "UMAP", 70_000),
    "UMAP, 70,000 × 50, supervised": partial(make_map, "UMAP", 70_000, supervised=True),
    "UMAP, 700,000 × 50": partial(make_map, "UMAP", 700_000),
    "eigenwords": partial(train, "Eigenwords"),
    "seeded word2vec": partial(train, "Word2Vec"),
    "seeded word2vec, subwords": partial(train, "Word2Vec", subwords=(3, 6)),
    "seeded skip-gram": partial(train, "Word2Vec", **SKIP_GRAM),
    "seeded skip-gram, subwords": partial(train, "Word2Vec", subwords=(3, 6), **SKIP_GRAM),
}


def wall_seconds(prepare: Callable[[int], Call], n_jobs: int, repeats: int) -> float:
    return median_time(prepare(n_jobs), repeats)["seconds"]


def shares(name: str, setup: Setup) -> dict[str, Figures]:
    run = partial(profile, partial(CALLS[name], setup.data), with_lines=False)
    one = run(1)
    repeats = 7 if one.work < SHORT_RUN else 1
    if repeats > 1:
        one = run(1, repeats)
    many = run(N_THREADS, repeats)
    parts = {kind: seconds / many.work for kind, seconds in many.serial_parts().items()}
    figures = {
        "seconds": one.work,
        "serial share": many.serial_share,
        **parts,
        "growth of work": many.work / one.work,
        "projected speed": one.work / many.projected_seconds,
    }
    return {"fastvec": figures}


def check_projection(name: str, data: Path, n_threads: int, repeats: int) -> str:
    """Return the projected time beside the measured one, which needs that many idle cores."""
    prepare = partial(CALLS[name], data)
    projected = profile(prepare, n_threads, repeats, with_lines=False).projected_seconds
    measured = in_new_process(wall_seconds, prepare, n_threads, repeats)
    return f"{n_threads} threads: {projected:.3f} s projected, {measured:.3f} s measured"


CASES: dict[str, Case] = {name: partial(shares, name) for name in CALLS}
