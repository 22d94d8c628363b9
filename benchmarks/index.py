"""`Index` at a recall of 0.95 among ten, beside libraries that are each tuned by a sweep."""

import importlib
import time
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastvec as fv
from benchmarks import index_peers as peers
from benchmarks.harness import Case, Figures, Setup, in_new_process

RECALL = 0.95
N_QUERIES = 2000
METRICS = {"GloVe": "cosine", "passages": "cosine", "Fashion": "euclidean"}
RERANKS = (100, 50, 35, 25)
MAX_EFFORT = 1024
FLAT_CELLS = "faiss, flat cells"  # It is the quickest to build, and is listed apart.

# The builds that did best in a wider sweep of cells, code sizes, spilling and graph degrees.
BUILDS: dict[str, list[tuple[str, Any]]] = {
    "GloVe": [
        ("ScaNN", partial(peers.scann, cells=1500, soar=True, block=1)),
        ("ScaNN", partial(peers.scann, cells=1000, soar=True, block=2)),
        ("faiss", partial(peers.faiss, factory="IVF2048,PQ50x4fs,RFlat")),
        (FLAT_CELLS, partial(peers.faiss, factory="IVF1024,Flat")),
        ("hnswlib", partial(peers.hnswlib, degree=16, width=100)),
        ("rabitqlib", partial(peers.rabitqlib, kind="IvfIndex", num_clusters=2048)),
        ("rabitqlib", partial(peers.rabitqlib, kind="SymqgIndex")),
    ],
    "passages": [
        ("ScaNN", partial(peers.scann, cells=4000, soar=True, block=2)),
        ("faiss", partial(peers.faiss, factory="IVF2048,PQ128x4fs,RFlat")),
        (FLAT_CELLS, partial(peers.faiss, factory="IVF1024,Flat")),
        ("hnswlib", partial(peers.hnswlib, degree=16, width=100)),
        ("rabitqlib", partial(peers.rabitqlib, kind="IvfIndex", num_clusters=2048, nbits=5)),
        ("rabitqlib", partial(peers.rabitqlib, kind="SymqgIndex")),
    ],
    "Fashion": [
        ("ScaNN", partial(peers.scann, cells=300, soar=False, block=4)),
        ("faiss", partial(peers.faiss, factory="IVF256,PQ196x4fs,RFlat")),
        (FLAT_CELLS, partial(peers.faiss, factory="IVF256,Flat")),
        ("hnswlib", partial(peers.hnswlib, degree=16, width=100)),
        ("rabitqlib", partial(peers.rabitqlib, kind="IvfIndex", num_clusters=256, nbits=5)),
        ("rabitqlib", partial(peers.rabitqlib, kind="SymqgIndex")),
    ],
}


class Split(NamedTuple):
    """Float32 rows, and queries that were taken out of them."""

    rows: np.ndarray
    queries: np.ndarray
    metric: str

    def index(self, recall: float, threads: int) -> fv.Index:
        index = fv.Index(self.rows.shape[1], metric=self.metric, recall=recall)
        index.add(range(len(self.rows)), self.rows, n_jobs=threads)
        return index


def load_split(data: Path, name: str) -> Split:
    if name == "Fashion":
        matrix = np.load(data / "fashion.npz")["x"]
    else:
        matrix = np.load(data / {"GloVe": "glove-50.npy", "passages": "passages.npy"}[name])
    is_row = np.ones(len(matrix), bool)
    is_row[held_out := np.random.default_rng(1).choice(len(matrix), N_QUERIES, False)] = False
    return Split(
        matrix[is_row].astype(np.float32), matrix[held_out].astype(np.float32), METRICS[name]
    )


def true_neighbors(setup: Setup, name: str) -> np.ndarray:
    split = load_split(setup.data, name)
    return split.index(1, setup.threads).search(split.queries, peers.K).rows


def run_fastvec(setup: Setup, name: str, truth: np.ndarray) -> list[Figures]:
    split = load_split(setup.data, name)
    for module in ("fastvec.vectors.index.index", "fastvec.search.ivf.building", "threadpoolctl"):
        importlib.import_module(module)
    start = time.perf_counter()
    index = split.index(RECALL, setup.threads)
    figures = {"building": time.perf_counter() - start}
    search = partial(index.search, n_jobs=setup.threads)
    figures["recall"] = peers.recall(search(split.queries).rows, truth)
    return [figures | peers.time_queries(search, split.queries)]


def run_peer(setup: Setup, name: str, truth: np.ndarray, build: Any) -> list[Figures]:
    """Build a peer's index, and time it at the least effort that reaches the recall.

    The effort is chosen on the very queries that are timed, which favours the peer.
    """
    rows, queries, metric = load_split(setup.data, name)
    if metric == "cosine":
        for matrix in (rows, queries):
            matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    importlib.import_module(build.func.__name__)
    start = time.perf_counter()
    search = build(rows, metric, setup.threads)
    building = time.perf_counter() - start

    @cache
    def recall_at(effort: int, rerank: int) -> float:
        return peers.recall(search(queries, effort, rerank), truth)

    runs: list[Figures] = []
    has_rerank = build.func is peers.scann or "RFlat" in build.keywords.get("factory", "")
    effort = 10 if build.func is peers.hnswlib or "SymqgIndex" in build.keywords.values() else 2
    for rerank in RERANKS if has_rerank else [0]:
        limit = 3 * effort if runs else MAX_EFFORT
        least = peers.least_effort(
            partial(lambda r, e: recall_at(e, r) >= RECALL, rerank), effort, limit
        )
        if least is None:
            break
        effort = least
        times = peers.time_queries(partial(search, effort=effort, rerank=rerank), queries)
        runs.append({"building": building, "recall": recall_at(effort, rerank)} | times)
    return runs


@cache
def sweep(setup: Setup, name: str) -> dict[str, list[Figures]]:
    """Return each library's runs that reach the recall. Each build has a process of its own."""
    truth = in_new_process(true_neighbors, setup, name)
    runs: dict[str, list[Figures]] = {}
    for place, (library, build) in enumerate(BUILDS[name]):
        runs.setdefault(library, []).extend(in_new_process(run_peer, setup, name, truth, build))
        print(name, build.func.__name__, build.keywords, runs[library][-1:], flush=True)
        if place == 0:  # The strongest peer comes first, and so runs next to fastvec.
            ours = in_new_process(run_fastvec, setup, name, truth)
    return runs | {"fastvec": ours}


def compare(setup: Setup, name: str, figure: str) -> dict[str, Figures]:
    """Return each library's best run for one figure, with the best peer first."""
    best = {
        library: min(runs, key=lambda run: run[figure])
        for library, runs in sweep(setup, name).items()
        if runs
    }
    order = sorted(best, key=lambda x: (x == "fastvec", x == FLAT_CELLS, best[x][figure]))
    return {x: {"seconds": best[x][figure], "recall": best[x]["recall"]} for x in order}


CASES: dict[str, Case] = {
    f"{name}, {title}": partial(compare, name=name, figure=figure)
    for name in METRICS
    for figure, title in [("batch", "in a batch"), ("singly", "singly"), ("building", "building")]
}
