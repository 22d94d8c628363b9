"""The trainers on single-threaded Dask workers on this machine, beside one local thread."""

import logging
import os
import signal
import threading
from functools import partial
from typing import Any

import fastvec as fv
from benchmarks.counting import CLASSIC
from benchmarks.harness import Case, Figures, Setup, measure, quality, timed
from benchmarks.word2vec import SKIP_GRAM, wiki

TRAINERS = {
    "minibatch CBOW": fv.Word2Vec,
    "skip-gram": partial(fv.Word2Vec, **SKIP_GRAM),
    "GloVe": partial(fv.GloVe, **CLASSIC),
    "eigenwords": fv.Eigenwords,
}


def train_here(setup: Setup, trainer: str, n_jobs: int) -> Figures:
    model = TRAINERS[trainer](n_jobs=n_jobs, progress=False)
    with timed() as figures:
        model.fit(wiki(setup))
    return {"seconds": figures["seconds"]} | quality(model.vectors_, setup.data)


def start(n_workers: int) -> Any:
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    client = Client(
        n_workers=n_workers, threads_per_worker=1, silence_logs=logging.ERROR, **options
    )
    client.run(lambda: fv.Word2Vec and fv.GloVe and None)  # as elsewhere, imports are not timed
    return client


def train_there(setup: Setup, trainer: str, n_workers: int, kill_after: float = 0) -> Figures:
    with start(n_workers) as client:
        model = TRAINERS[trainer](client=client, progress=False)
        if kill_after:
            victim = next(iter(client.run(os.getpid).values()))
            threading.Timer(kill_after, os.kill, [victim, signal.SIGKILL]).start()
        with timed() as figures:
            model.fit(wiki(setup))
    return {"seconds": figures["seconds"]} | quality(model.vectors_, setup.data)


def trainer_case(setup: Setup, trainer: str) -> dict[str, Figures]:
    results = {
        f"local, {n} thread{'s' * (n > 1)}": measure(train_here, setup, trainer, n) for n in (1, 2)
    }
    for n in (2, 8):
        usual = results[f"{n} workers"] = measure(train_there, setup, trainer, n)
        results[f"{n} workers, one killed"] = measure(
            train_there, setup, trainer, n, usual["seconds"] / 2
        )
    return results


CASES: dict[str, Case] = {name: partial(trainer_case, trainer=name) for name in TRAINERS}
