"""Every public operation beside its peers, on two inputs that nothing was tuned to."""

import importlib
import time
import warnings
from collections.abc import Callable
from functools import partial

from benchmarks.harness import Case, Figures, Setup, in_new_process, median_time
from benchmarks.operations.inputs import Inputs
from benchmarks.tables import worst_speed

GROUPS = {
    "text": ["reading", "phrases", "vectorizers"],
    "training": ["trainers", "models", "networks"],
    "vectors": ["files", "queries", "comparisons", "tables", "judging"],
    "matrices": ["reducers", "shapes", "maps", "pictures"],
    "documents": ["classifying", "documents"],
    "indexes": ["indexes", "clusters"],
    "commands": ["commands", "text_commands"],
}
LONG = 0.4  # seconds; a first call that takes this long is not repeated
REPEATS_FOR = 0.15  # seconds
SETTLING = 0.05  # seconds, for the threads of the last call's BLAS to stop spinning


def seconds_of(call: Callable[[], object]) -> float:
    time.sleep(SETTLING)
    first = median_time(call, 1)["seconds"]
    if first > LONG:
        return first
    return median_time(call, max(3, min(int(REPEATS_FOR / first), 999)))["seconds"]


def time_group(module: str, group: str, setup: Setup) -> dict[str, Figures]:
    """Return, for each operation and input, the seconds of fastvec and of each peer."""
    from threadpoolctl import threadpool_limits

    warnings.simplefilter("ignore")
    operations = getattr(importlib.import_module(f"{__name__}.{module}"), group)
    results: dict[str, Figures] = {}
    with threadpool_limits(setup.threads):
        for size in "small", "larger":
            for name, ours, peers in operations(Inputs(setup, size == "larger")):
                calls = {"fastvec": ours} | peers
                results.setdefault(name, {})[size] = {k: seconds_of(c) for k, c in calls.items()}
    return dict(sorted(results.items(), key=lambda item: worst_speed(item[1])))


CASES: dict[str, Case] = {
    group: partial(in_new_process, time_group, module, group)
    for module, groups in GROUPS.items()
    for group in groups
}
