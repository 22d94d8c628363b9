"""Runs each measurement in a new process, and keeps the results as JSON."""

import datetime
import importlib
import json
import multiprocessing
import os
import platform
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest import mock

RESULTS = Path(__file__).parent / "results"
PACKAGES = [
    "numpy",
    "scipy",
    "gensim",
    "faiss-cpu",
    "scann",
    "hnswlib",
    "rabitqlib",
    "scikit-learn",
    "openTSNE",
    "umap-learn",
    "manifolds-rs",
    "datamapplot",
    "torch",
    "distributed",
    "fasttext",
]

Figures = dict[str, Any]
Scorer = Callable[[Any, Path], Figures]
"""Takes vectors and the data folder."""


@dataclass(frozen=True)
class Setup:
    data: Path
    scratch: Path
    threads: int
    repeats: int
    glove: Path | None
    word2vec: Path | None
    pword2vec: Path | None


Case = Callable[[Setup], dict[str, Figures]]
"""Returns each contender's figures. The first is the peer that the others are compared with."""


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(
    function: Callable[..., Figures],
    *arguments: Any,
    repeats: int = 1,
    environment: dict[str, str] | None = None,
) -> Figures:
    """Return the median of each figure, and the time of every run."""
    with mock.patch.dict(os.environ, environment or {}):
        runs = [in_new_process(function, *arguments) for _ in range(repeats)]
    figures = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return figures | {"runs": [run["seconds"] for run in runs]}


@contextmanager
def timed(*imports: str, children: bool = False) -> Iterator[Figures]:
    """Record the seconds and the growth in peak memory of a block, after the given imports.

    With `children`, the memory is instead the peak of the largest program that this process ran.
    """
    for module in imports:
        importlib.import_module(module)
    figures: Figures = {}
    Path("/proc/self/clear_refs").write_text("5")  # forget earlier peaks
    before, start = _megabytes("VmRSS"), time.perf_counter()
    yield figures
    figures["seconds"] = time.perf_counter() - start
    largest_child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    figures["megabytes"] = largest_child if children else _megabytes("VmHWM") - before


def median_time(function: Callable[[], object], repeats: int) -> Figures:
    """Time a short call several times, and keep the median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return {"seconds": statistics.median(times)}


def quality(vectors: Any, data: Path, language: str = "en") -> Figures:
    """Score any contender's vectors with one function."""
    from fastvec import evaluate

    analogies, *pairs = {
        "en": ["questions-words.txt", "wordsim353.tsv", "simlex999.txt"],
        "zh": ["zh/analogy.txt", "zh/wordsim-240.tsv", "zh/wordsim-297.tsv"],
    }[language]
    figures = {"analogies": evaluate.analogies(vectors, data / "eval" / analogies, 30_000).accuracy}
    for name in pairs:
        figures[Path(name).stem] = evaluate.similarity(vectors, data / "eval" / name).spearman
    return figures


def every_score(vectors: Any, data: Path) -> Figures:
    """Add to `quality` the other English analogies, and the mean over all four word-pair sets."""
    from fastvec import evaluate

    originals = data / "eval" / "originals"
    figures = quality(vectors, data)
    pairs = [figures["wordsim353"], figures["simlex999"]]
    for name in ("MTurk-287.txt", "SimVerb-3500.txt"):
        pairs.append(evaluate.similarity(vectors, originals / name).spearman)
    msr = evaluate.analogies(vectors, originals / "msr.csv", 30_000).accuracy
    return figures | {"word pairs": statistics.mean(pairs), "MSR": msr}


def record(
    suite: str, case: str, order: list[str], figures: dict[str, Figures], threads: int
) -> None:
    from fastvec._native import ISA

    path = RESULTS / f"{suite}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    installed = {d.name.lower(): d.version for d in metadata.distributions()}
    results[case] = {
        "code": {"commit": measured_commit(), "date": datetime.date.today().isoformat()},
        "contenders": figures,
        "machine": {
            "cpu": re.findall(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[0],
            "instruction_set": ISA,
            "threads": threads,
            "python": platform.python_version(),
            **{name: installed[name.lower()] for name in PACKAGES if name.lower() in installed},
        },
    }
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    ordered = {name: rounded[name] for name in order if name in rounded}
    path.write_text(json.dumps(ordered, indent=1) + "\n")


def measured_commit(folder: Path = RESULTS) -> str:
    """Return the last commit shared with `main`, with a `+` if the library has changed since.

    A branch's own commits are not named, because a rebase gives them other hashes.
    """

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=folder, text=True).strip()

    try:
        base = git("merge-base", "HEAD", "main") if git("branch", "--list", "main") else "HEAD"
        changes = git("diff", "--name-only", base, "--", ":/fastvec", ":/src_c", ":/setup.py")
        return git("rev-parse", "--short", base) + ("+" if changes else "")
    except (OSError, subprocess.CalledProcessError):  # An sdist has no history.
        return "unknown"


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000
