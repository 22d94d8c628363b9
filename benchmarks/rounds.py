"""Where a worker's time goes in skip-gram on a cluster, from Dask's own records."""

from collections import Counter

import fastvec as fv
from benchmarks.cluster import start
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.word2vec import wiki


def trace(setup: Setup, n_workers: int) -> Figures:
    from distributed import get_task_stream

    with start(n_workers) as client:
        corpus = fv.Corpus(wiki(setup), client=client)
        with get_task_stream(client) as stream, timed() as whole:
            fv.Word2Vec(architecture="skipgram", client=client, progress=False).fit(corpus)
        sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    seconds: Counter[str] = Counter()
    # A worker's transfers overlap each other and its tasks, so each moment is counted once.
    for worker in sent:
        spans = sorted(
            (span["start"], span["stop"], kind_of(task["key"], span["action"]))
            for task in stream.data
            for span in task["startstops"]
            if task["worker"] == worker
        )
        busy_until = 0.0
        for begin, end, kind in spans:
            if kind != "transfer":
                seconds[kind] += end - begin
            seconds["busy"] += max(0, end - max(begin, busy_until))
            busy_until = max(busy_until, end)
    seconds["transfer"] = seconds["busy"] - seconds["training"] - seconds["merging"]
    seconds["waiting"] = whole["seconds"] * n_workers - seconds.pop("busy")
    n_rounds = sum(task["key"].startswith("train") for task in stream.data) / n_workers
    return {
        "seconds": whole["seconds"],
        **{f"{kind}, s": total / n_workers for kind, total in seconds.items()},
        "rounds": n_rounds,
        "MB sent a round": sum(sent.values()) / n_workers / n_rounds / 1e6,
        "ms a round": 1000 * whole["seconds"] / n_rounds,
    }


def kind_of(key: str, action: str) -> str:
    return (
        "transfer" if action != "compute" else "training" if key.startswith("train") else "merging"
    )


CASES: dict[str, Case] = {
    "skip-gram": lambda setup: {f"{n} workers": measure(trace, setup, n) for n in (2, 8)}
}
