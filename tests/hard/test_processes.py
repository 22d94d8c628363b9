"""Every long call beside Ctrl-C and fork, and one set of vectors under many threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fastvec as fv
from tests.helpers import run_python

PRELUDE = """
        import os, pathlib, signal, sys, threading, time
        import numpy as np
        from threadpoolctl import threadpool_info
        from tests.hard.calls import long_calls
        folder = pathlib.Path(os.environ["FOLDER"])
        calls, expected = long_calls(folder), {}
        for name, call in calls.items():
            expected[name] = call()
"""


def test_ctrl_c_at_any_point_leaves_nothing_behind(tmp_path):
    code = f"""{PRELUDE}
        def surroundings():
            # `threading.active_count` also counts a thread that a signal kept from starting.
            for _ in range(1000):  # a signal inside `start` or `join` lets a thread end by itself
                if len(sys._current_frames()) > 1:
                    time.sleep(0.001)
            pools = [pool["num_threads"] for pool in threadpool_info()]
            return len(sys._current_frames()), pools, sorted(os.listdir(folder))
        def interrupt(*_):
            arrived.append(True)  # the timer reads zero some time before this
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        before = surroundings()
        for name, call in calls.items():
            for delay in 0.0005, 0.002, 0.005, 0.02:
                arrived = []
                try:
                    signal.setitimer(signal.ITIMER_REAL, delay)
                    while not arrived:
                        call()
                except KeyboardInterrupt:
                    print("stopped")
                assert (now := surroundings()) == before, (name, now)
            np.testing.assert_array_equal(call(), expected[name], name)
    """
    # Python itself drops a signal that comes during a finaliser, so a few may be missing.
    assert run_python(code, FOLDER=str(tmp_path)).count("stopped") > 100


def test_a_forked_child_repeats_what_its_parent_did(tmp_path):
    code = f"""{PRELUDE}
        if os.fork():
            os._exit(os.wait()[1] != 0)
        signal.alarm(100)
        for name, call in calls.items():
            np.testing.assert_array_equal(call(), expected[name], name)
        print("same")
    """
    assert run_python(code, FOLDER=str(tmp_path)) == "same\n"


def test_many_threads_make_the_first_use_of_one_set(vectors, tmp_path):
    def use(shared, number):
        key = f"w{number}"
        shared.save(tmp_path / "shared.fv")
        return [
            shared.most_similar(key),
            shared.analogy("w1", "w2", key, 3),
            shared.search([key] * 200, 3, n_jobs=2).keys,
            shared.embed([f"{key} é{chr(0x4E00 + number)} w7"], "words").tolist(),
            shared.matrix.sum(),
            fv.load(tmp_path / "shared.fv") == shared,
        ]

    def use_together(number):
        barrier.wait()
        return use(fresh, number)

    fresh, barrier = vectors.astype(np.float16), threading.Barrier(32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(32) as pool:
            results = list(pool.map(use_together, range(64)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [use(vectors.astype(np.float16), number) for number in range(64)]
