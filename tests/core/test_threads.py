import threading

import pytest

from fastvec.core import threads
from tests.helpers import run_python


def test_results_come_in_order():
    with threads.map_threads(lambda _, job: job * 2, range(100), [None] * 3) as results:
        assert list(results) == list(range(0, 200, 2))
    assert threads.run_threads(lambda job: job * 2, range(100), 3) == list(range(0, 200, 2))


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


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 64), ("150000 100000", 2)])
def test_a_container_quota_limits_the_default(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(threads, "QUOTA_FILES", [[tmp_path / "cpu.max"]])
    monkeypatch.setattr(threads, "cpu_quota", threads.cpu_quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert threads.count_threads(-1) == expected
    assert threads.count_threads(-2) == expected - 1


def test_affinity_limits_the_default():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from fastvec.core.threads import count_threads
        print(count_threads(-1))
    """
    assert run_python(code) == "1\n"


def test_the_instruction_set_can_be_forced():
    code = "from fastvec._native import search; print(search.__file__)"
    assert "baseline" in run_python(code, FASTVEC_ISA="baseline")
    with pytest.raises(AssertionError, match="FASTVEC_ISA is 'mmx'"):
        run_python(code, FASTVEC_ISA="mmx")


def test_overlapping_blas_limits_put_back_what_they_found(monkeypatch):
    monkeypatch.setattr(threads, "count_threads", lambda n_jobs: 8)

    def counts():
        return [library.get_num_threads() for library in threads._blas_libraries()]

    before, first, second = counts(), threads.blas_threads(3), threads.blas_threads(5)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert counts() == [5] * len(before)
    second.__exit__(None, None, None)
    assert counts() == before


def test_blas_gets_no_more_threads_than_there_are_cpus():
    with threads.blas_threads(999):
        counts = {library.get_num_threads() for library in threads._blas_libraries()}
    assert counts == {threads.count_threads(-1)}
