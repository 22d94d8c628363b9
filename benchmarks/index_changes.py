"""What changes and filters add to a query, and how building grows with the rows."""

import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, in_new_process, median_time
from benchmarks.index import load_split
from benchmarks.index_peers import recall

PHRASE_WORDS = 3


def time_in_turn(calls: dict[str, Callable[[int], Any]], n_rounds: int) -> dict[str, Figures]:
    """Return the median and the mean time of each call. They take turns, to share any drift."""
    times: dict[str, list[float]] = {title: [] for title in calls}
    for turn in range(n_rounds * len(calls)):
        title = list(calls)[turn % len(calls)]
        start = time.perf_counter()
        calls[title](turn)
        times[title].append(time.perf_counter() - start)
    return {
        title: {"seconds": statistics.median(own), "mean, ms": 1000 * statistics.mean(own)}
        for title, own in times.items()
    }


def changes(setup: Setup, wanted: float, n_rounds: int) -> dict[str, Figures]:
    split = load_split(setup.data, "passages")
    index, n_rows = split.index(wanted, setup.threads), len(split.rows)

    def then_query(change: Callable[[int], Any], turn: int) -> None:
        change(turn)
        index.search(split.queries[turn % 1999], n_jobs=setup.threads)

    # The plain query goes to an index that never changes, so that all the cost of changes shows.
    unchanged = split.index(wanted, setup.threads)
    steps: dict[str, Callable[[int], Any]] = {
        "add, then query": lambda turn: index.add(n_rows + turn, split.rows[turn]),
        "replace, then query": lambda turn: index.add(50 * turn, split.rows[-turn]),
        "remove, then query": lambda turn: index.remove(50 * turn),
    }
    calls = {
        "query": lambda turn: unchanged.search(split.queries[turn % 1999], n_jobs=setup.threads)
    }
    return time_in_turn(calls | {x: partial(then_query, steps[x]) for x in steps}, n_rounds)


def filters(setup: Setup) -> dict[str, Figures]:
    rows, queries, _ = load_split(setup.data, "passages")
    vectors = fv.Vectors(range(len(rows)), rows)
    chances = np.random.default_rng(0).random(len(rows))
    choices: dict[str, Any] = {"no filter": None}
    choices |= {f"a mask that keeps {share:.0%}": chances < share for share in (0.99, 0.5, 0.05)}
    choices["1,000 keys"] = np.argsort(chances)[:1000].tolist()

    def search(among: Any, turn: int) -> None:
        vectors.search(queries[turn], among=among, n_jobs=setup.threads)

    search(None, 0)
    return time_in_turn({title: partial(search, among) for title, among in choices.items()}, 100)


def build_phrases(setup: Setup, n_rows: int) -> Figures:
    """Index the means of random GloVe vectors. The memory is the process's, with their matrix."""
    words = np.load(setup.data / "glove-50.npy")
    rng = np.random.default_rng(0)
    matrix = np.empty((n_rows + 1000, 50), np.float32)
    for block in np.array_split(matrix, 100):
        block[:] = words[rng.integers(len(words), size=(PHRASE_WORDS, len(block)))].mean(axis=0)
    queries, rows = matrix[:1000], matrix[1000:]
    start = time.perf_counter()
    index = fv.Index(50, recall=0.95)
    index.add(range(n_rows), rows, n_jobs=setup.threads)
    figures = {"seconds": time.perf_counter() - start}
    search = partial(index.search, queries, n_jobs=setup.threads)
    figures["query, ms"] = median_time(search, 3)["seconds"]
    figures["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return figures | {"recall": recall(search().rows, index.to_vectors().search(queries).rows)}


def growth(setup: Setup) -> dict[str, Figures]:
    return {f"{n:,} rows": in_new_process(build_phrases, setup, n) for n in (10**6, 10**7)}


CASES: dict[str, Case] = {
    "changes, exact": lambda setup: in_new_process(changes, setup, 1, 300),
    "changes, recall=0.95": lambda setup: in_new_process(changes, setup, 0.95, 4000),
    "filters, exact": lambda setup: in_new_process(filters, setup),
    "building": growth,
}
