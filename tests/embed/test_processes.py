"""Trainers beside signals and fork."""

import pytest

from tests.helpers import run_python

PRELUDE = """
        import multiprocessing, os, signal, threading, time
        import numpy as np
        import fastvec as fv
        corpus = fv.Corpus(np.random.default_rng(0).integers(3000, size=(3000, 100)))
"""


@pytest.mark.parametrize("model", ["Word2Vec(", "Word2Vec(objective='softmax', ", "GloVe("])
def test_ctrl_c_stops_every_worker_and_training_works_again(model):
    code = f"""{PRELUDE}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT])
        timer.start()
        model = fv.{model}epochs=10**6, n_jobs=2)
        try:
            model.fit(corpus)
        except KeyboardInterrupt:
            timer.join()
            deadline = time.monotonic() + 10  # Ctrl-C can interrupt the wait for a thread's end.
            while threading.active_count() > 1 and time.monotonic() < deadline:
                time.sleep(0.01)
            print(threading.active_count(), hasattr(model, "vectors_"))
        print(len(model.set_params(epochs=1, max_vocab=500).fit(corpus).vectors_))
    """
    assert run_python(code).split() == ["1", "False", "500"]


@pytest.mark.parametrize("model", ["Word2Vec(epochs=1, ", "GloVe(epochs=1, ", "Eigenwords(10, "])
def test_a_forked_child_trains_after_its_parent(model):
    code = f"""{PRELUDE}
        def train():
            print(len(fv.{model}n_jobs=2).fit(corpus).vectors_), flush=True)
        train()
        child = multiprocessing.get_context("fork").Process(target=train)
        child.start()
        child.join()
    """
    assert run_python(code).split() == ["3000", "3000"]
