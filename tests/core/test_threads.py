import shlex
import signal
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fastvec as fv
from fastvec._native.manifold import tsne_forces
from fastvec.cli import main
from fastvec.core import threads
from tests.helpers import run_python


def test_results_come_in_order():
    with threads.map_threads(lambda _, job: job * 2, range(100), [None] * 3) as results:
        assert list(results) == list(range(0, 200, 2))
    assert threads.run_threads(lambda job: job * 2, range(100), 3) == list(range(0, 200, 2))


def test_reused_threads_serve_every_step_and_end_with_the_block():
    before = threading.active_count()
    barrier = threading.Barrier(3, timeout=10)

    def meet(*_):
        barrier.wait()
        return threading.current_thread()

    with threads.reusing_threads():
        used = {thread for _ in range(5) for thread in threads.run_threads(meet, range(3), 3)}
        with pytest.raises(ZeroDivisionError):
            threads.run_threads(lambda job: 1 / job, range(9), 3)
        nested = threads.run_threads(lambda n: threads.run_threads(abs, [-n] * 2, 2), range(3), 3)
        with threads.map_threads(meet, range(3), [None] * 3) as results:
            assert len(used | set(results)) == 4
    assert len(used) == 3
    assert nested == [[0, 0], [1, 1], [2, 2]]
    assert threading.active_count() == before


def test_a_suspended_map_outlives_the_block_whose_threads_it_holds():
    def doubled():
        with threads.map_threads(lambda _, job: 2 * job, range(50), [None] * 2) as results:
            yield from results

    with threads.reusing_threads():
        results = doubled()
        assert next(results) == 0
    assert list(results) == list(range(2, 100, 2))


def repulsion_task(n_points):
    points = np.random.default_rng(0).random((2, n_points), np.float32)
    sums = np.zeros((1, n_points), np.float32)
    return tsne_forces.Repulsion(points, n_points, points, n_points, points.copy(), sums), sums


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_a_team_finishes_every_job_of_a_step(n_threads):
    before = threading.active_count()
    tasks, results = zip(*map(repulsion_task, [640, 0, 32, 960]), strict=True)
    with threads.thread_team(n_threads) as team:
        for _ in range(50):
            for sums in results:
                sums[:] = 0
            team.run(*tasks)
            assert all(sums.all() for sums in results)
    assert threading.active_count() == before


def test_a_signal_cancels_the_waiting_jobs_of_a_team():
    task, sums = repulsion_task(320_000)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with threads.thread_team(2) as team:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            with pytest.raises(KeyboardInterrupt):
                team.run(task)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert not sums.all()


def test_a_workers_error_reaches_the_caller_and_no_thread_is_left():
    before = threading.active_count()
    with (
        pytest.raises(ZeroDivisionError),
        threads.map_threads(lambda _, job: 1 / (job - 50), range(10**9), [None] * 3) as results,
    ):
        list(results)
    with pytest.raises(ZeroDivisionError):
        threads.run_threads(lambda job: 1 / (job - 50), range(100), 3)
    assert threading.active_count() == before


def test_affinity_limits_the_default():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from fastvec.core.threads import count_threads
        print(count_threads(-1))
    """
    assert run_python(code) == "1\n"


def test_the_instruction_set_can_be_forced():
    code = "from fastvec._native.linalg import cosine; print(cosine.__file__)"
    assert "baseline" in run_python(code, FASTVEC_ISA="baseline")
    with pytest.raises(AssertionError, match="FASTVEC_ISA is 'mmx'"):
        run_python(code, FASTVEC_ISA="mmx")


def blas_counts():
    return {library.get_num_threads() for library in threads._blas_libraries(True)}


@pytest.fixture
def eight_cpus(monkeypatch):
    monkeypatch.setattr(threads, "usable_cpus", lambda: 8)
    threads._blas_libraries(True)
    with threadpool_limits(8, "blas"):
        yield


@pytest.mark.usefixtures("eight_cpus")
def test_overlapping_blas_limits_put_back_what_they_found():
    first, second = threads.blas_threads(3), threads.blas_threads(5)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert blas_counts() == {5}
    second.__exit__(ValueError, ValueError(), None)
    assert blas_counts() == {8}


@pytest.mark.usefixtures("eight_cpus")
def test_blas_stays_within_the_users_own_limit():
    with threadpool_limits(1, "blas"), threads.blas_threads(4):
        assert blas_counts() == {1}


@pytest.mark.usefixtures("eight_cpus")
def test_a_calls_limit_reaches_its_threads_and_ends_with_it():
    with threads.ThreadLimit(3), threads.ThreadLimit(-1):
        assert set(threads.run_threads(threads.count_threads, [-1, -2] * 500, 3)) == {3}
    assert threads.count_threads(-2) == 7


@pytest.mark.usefixtures("eight_cpus")
def test_one_job_starts_no_thread(tmp_path, monkeypatch, rng):
    def refuse(thread):
        raise AssertionError("a thread was started")

    lines = [" ".join(f"w{i}" for i in line) for line in rng.integers(25_000, size=(1000, 50))]
    unseen = [f"x{i}" for i in range(20_000)]
    (tmp_path / "c.txt").write_text("\n".join(lines))
    np.savetxt(tmp_path / "x.csv", rng.integers(9, size=(3000, 100)), "%d", ",")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(threading.Thread, "start", refuse)

    options = {"epochs": 1, "min_count": 1, "subwords": (3, 3), "buckets": 1000, "n_jobs": 1}
    model = fv.Word2Vec(64, checkpoint="run.gz", **options).fit(lines)
    assert model.vectors_.search("w1", 1, among=model.vectors_.keys(), n_jobs=1).rows.size == 1
    assert model.vectors_.search(unseen, 1, among=model.vectors_.keys()[:2], n_jobs=1).rows.size
    assert model.vectors_.embed(" ".join(unseen), n_jobs=1).any()
    model.save("model.fv")
    model.save("model.bin", "fasttext")
    assert (
        main(shlex.split("train c.txt -o v.txt --epochs 1 --min-count 1 --dim 30 --n-jobs 1")) == 0
    )
    assert main(shlex.split("reduce x.csv -o y.csv --n-jobs 1")) == 0


@pytest.mark.usefixtures("eight_cpus")
def test_one_job_gives_blas_one_thread_in_every_method(rng):
    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *inputs):
            if ufunc is np.matmul:
                counts.append(blas_counts())
                return ufunc(*map(np.asarray, inputs))
            return ufunc(*map(np.asarray, inputs)).view(Watched)

    counts, rows = [], rng.random((20, 5))
    model = fv.PCA(2, n_jobs=1).fit(rows)
    model.components_ = model.components_.view(Watched)
    model.score(rows)
    model.get_precision()
    assert counts == [{1}] * 3


def test_blas_gets_no_more_threads_than_there_are_cpus():
    with threads.blas_threads(999):
        counts = {library.get_num_threads() for library in threads._blas_libraries(True)}
    assert counts == {threads.count_threads(-1)}
