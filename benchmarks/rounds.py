"""Where a worker's time goes in skip-gram, on a cluster of network namespaces with limited links.

Each worker has a namespace of its own, with a link to a bridge in the scheduler's. The host's own
network is not touched. This needs Linux, root, `ip` and `tc`.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup
from benchmarks.word2vec import SKIP_GRAM, wiki

SUBNET = "10.0.0"  # It exists only inside the namespaces.
LINKS = {2: [0, 4000, 1000], 8: [0, 1000]}  # in Mbit/s, by the number of workers; 0 has no limit

seconds: Counter[str] = Counter()  # of this process, if it is a worker


@contextmanager
def network(n_workers: int, megabits: int) -> Iterator[list[str]]:
    """Give the names of new namespaces: the scheduler's, and then each worker's."""

    def run(command: str) -> None:
        subprocess.run(command.split(), check=True)

    hub, *machines = names = [f"fastvec-{os.getpid()}-{i}" for i in range(1 + n_workers)]
    with ExitStack() as cleanup:
        for name in names:
            run(f"ip netns add {name}")
            cleanup.callback(run, f"ip netns delete {name}")
            run(f"ip -n {name} link set lo up")
        run(f"ip -n {hub} link add hub up type bridge")
        run(f"ip -n {hub} address add {SUBNET}.1/24 dev hub")
        for i, name in enumerate(machines, 2):
            run(f"ip -n {hub} link add port{i} up master hub type veth peer name eth netns {name}")
            run(f"ip -n {name} address add {SUBNET}.{i}/24 dev eth")
            run(f"ip -n {name} link set eth up")
            if megabits:
                for end in f"{hub} qdisc add dev port{i}", f"{name} qdisc add dev eth":
                    run(f"tc -n {end} root tbf rate {megabits}mbit burst 512kb latency 100ms")
        yield names


def trace(setup: Setup, n_workers: int, megabits: int) -> Figures:
    """Run this module as the client, in the scheduler's namespace, and return what it prints."""
    with network(n_workers, megabits) as (hub, *machines):
        command = ["ip", "netns", "exec", hub, sys.executable, "-m", "benchmarks.rounds"]
        return json.loads(subprocess.check_output([*command, str(wiki(setup)), *machines]))


def start_clocks() -> None:
    """On a worker, add the time of the replica's main methods to `seconds` from now on."""
    from fastvec.embed.sgd.dask.merging import Merger
    from fastvec.embed.sgd.dask.replica import Replica

    def clock(cls: type, name: str) -> None:
        def clocked(*arguments: Any) -> Any:
            wall, processor = time.perf_counter(), time.thread_time()
            result = method(*arguments)
            seconds.update({name: time.perf_counter() - wall, f"{name} calls": 1})
            seconds[f"{name} processor"] += time.thread_time() - processor
            return result

        method: Callable[..., Any] = getattr(cls, name)
        setattr(cls, name, clocked)

    clock(Replica, "_train_step")
    clock(Replica, "_train_and_merge")
    clock(Merger, "merge_all")
    seconds.subtract(read_counters())


def read_counters() -> dict[str, float]:
    import psutil

    sent = psutil.net_io_counters(pernic=True)["eth"].bytes_sent
    return {"processor": time.process_time(), "bytes": sent}


def stop_clocks() -> dict[str, float]:
    seconds.update(read_counters())
    return dict(seconds)


def fit_across(path: str, machines: list[str]) -> Figures:
    """Start a worker in each namespace, train, and return the mean worker's figures."""
    from distributed import Client, get_task_stream

    from benchmarks import rounds  # As `__main__`, functions would travel without `seconds`.

    options = {"host": f"{SUBNET}.1", "dashboard_address": f"{SUBNET}.1:0", "silence_logs": 40}
    with ExitStack() as cleanup, Client(n_workers=0, **options) as client:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
        worker += ["--nthreads=1", "--memory-limit=0", "--no-nanny", "--no-dashboard"]
        for name in machines:
            command = ["ip", "netns", "exec", name, "env", "OPENBLAS_NUM_THREADS=1", *worker]
            process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            cleanup.callback(process.kill)
        client.wait_for_workers(len(machines), timeout=120)
        corpus = fv.Corpus(path, client=client, progress=False)
        client.run(rounds.start_clocks)
        with get_task_stream(client) as stream:
            start = time.perf_counter()
            fv.Word2Vec(**SKIP_GRAM, client=client, progress=False).fit(corpus)
            whole = time.perf_counter() - start
        workers = client.run(rounds.stop_clocks).values()
    mean = {name: sum(own[name] for own in workers) / len(workers) for name in next(iter(workers))}
    return {
        "seconds": whole,
        "training, s": mean["_train_step"],
        "between steps, s": mean["_train_and_merge"] - mean["_train_step"] - mean["merge_all"],
        "ending rounds, s": mean["merge_all"],
        "outside rounds, s": whole - mean["_train_and_merge"],
        "processor besides training, s": mean["processor"] - mean["_train_step processor"],
        "MB sent": mean["bytes"] / 1e6,
        "rounds": mean["merge_all calls"],
        "steps": mean["_train_step calls"],
        "tasks": len(stream.data),
    }


def link_name(megabits: int) -> str:
    return f"{megabits / 1000:g} Gbit/s" if megabits else "no limit"


def compare_links(setup: Setup, n_workers: int) -> dict[str, Figures]:
    return {link_name(link): trace(setup, n_workers, link) for link in LINKS[n_workers]}


CASES: dict[str, Case] = {f"{n} workers": partial(compare_links, n_workers=n) for n in LINKS}

if __name__ == "__main__":
    print(json.dumps(fit_across(sys.argv[1], sys.argv[2:])))
