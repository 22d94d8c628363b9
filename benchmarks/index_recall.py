"""The recall that `Index` delivers, under filters and after changes, beside its exact search."""

from functools import partial

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, in_new_process, median_time
from benchmarks.index import METRICS, load_split
from benchmarks.index_peers import recall

FILTERS = {"50% kept": 0.5, "5% kept": 0.05, "0.1% kept": 0.001}
N_CHANGES = 10  # calls that together replace half of the rows


def delivered(setup: Setup, name: str) -> dict[str, Figures]:
    split = load_split(setup.data, name)
    queries, n_rows = split.queries, len(split.rows)
    rng = np.random.default_rng(0)
    masks = {title: rng.random(n_rows) < share for title, share in FILTERS.items()}
    # Half of the keys take each other's rows, so that the rows stay real ones.
    replaced = rng.permutation(n_rows)[: n_rows // 2]
    changes = list(
        zip(*(np.array_split(x, N_CHANGES) for x in (replaced, np.roll(replaced, 1))), strict=True)
    )

    def answers(index: fv.Index) -> tuple[Figures, dict[str, np.ndarray]]:
        search = partial(index.search, n_jobs=setup.threads)
        figures = {"seconds": median_time(lambda: search(queries), 3)["seconds"] / len(queries)}
        found = {"k=1": search(queries, 1).rows, "k=10": search(queries).rows}
        found["k=100"] = search(queries, 100).rows
        for title, mask in masks.items():
            # A batch under a narrow filter is exact, so single queries are the harder test.
            batches = [queries] if index.recall == 1 else queries[:, None]
            found[title] = np.concatenate([search(batch, among=mask).rows for batch in batches])
        for keys, sources in changes:
            index.add(keys, split.rows[sources], n_jobs=setup.threads)
        found["half replaced"] = search(queries).rows
        return figures, found

    exact, truth = answers(split.index(1, setup.threads))
    results = {"exact": exact}
    for wanted in (0.9, 0.95, 0.99):
        figures, found = answers(split.index(wanted, setup.threads))
        results[f"recall={wanted}"] = figures | {x: recall(found[x], truth[x]) for x in truth}
    return results


CASES: dict[str, Case] = {
    name: partial(lambda name, setup: in_new_process(delivered, setup, name), name)
    for name in METRICS
}
