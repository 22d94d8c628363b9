"""Python threads around `nogil` kernels. They live for one call, so fork stays safe."""

import itertools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from fastvec.core.resources import usable_cpus
from fastvec.core.validation import check_integer

Job = TypeVar("Job")
Result = TypeVar("Result")
State = TypeVar("State")

MAX_THREADS = 4096
LONG_CALL_FLOPS = 1e10

_call_limit = ContextVar("thread limit of the running call", default=MAX_THREADS)
_blas_lock = threading.Lock()
_blas_counts: dict[object, list[int]] = {}  # for each library, by the call that asked


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: -1 is every CPU that the process may use, -2 all but one, None one."""
    if n_jobs is None:
        return 1
    if check_integer("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS) == 0:
        raise ValueError("n_jobs must not be 0; pass a number of threads, or -1 for every CPU")
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, min(usable_cpus() + 1 + n_jobs, _call_limit.get()))


class ThreadLimit:
    """Holds the steps that have no `n_jobs` of their own, and so ask for -1, to the caller's.

    Use it in a `with` block. It is a class, since a generator would slow the shortest queries.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_threads = _call_limit.get() if n_jobs == -1 else count_threads(n_jobs)

    def __enter__(self) -> None:
        self._token = _call_limit.set(self._n_threads)

    def __exit__(self, *exception: object) -> None:
        _call_limit.reset(self._token)


def map_threads(
    work: Callable[[State, Job], Result], jobs: Iterable[Job], states: Sequence[State]
) -> "closing[Any]":
    """Give `work(state, job)` for each job, in order, with one thread for each state.

    Use it in a `with` block, which stops the threads on any exit. The calling thread draws the
    jobs, only a few ahead, and gets any worker's exception.
    """
    return closing(_results(work, iter(jobs), states))


def run_threads(work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """Return `work(job)` for each job. The calling thread works too, so short calls stay short."""
    if n_threads == 1 or len(jobs) == 1:
        return list(map(work, jobs))
    results: list[Any] = [None] * len(jobs)
    waiting = deque(enumerate(jobs))
    errors: list[BaseException] = []

    def serve() -> None:
        try:
            while True:
                try:
                    number, job = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(job)
        except BaseException as error:
            waiting.clear()
            errors.append(error)

    helpers = [_thread(serve) for _ in range(min(n_threads, len(jobs)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        serve()
    finally:
        waiting.clear()
        _join(helpers)
    if errors:
        raise errors[0]
    return results


def _results(work: Callable[[Any, Any], Any], jobs: Iterator[Any], states: Sequence[Any]) -> Any:
    first = list(itertools.islice(jobs, 2))
    if len(states) == 1 or len(first) < 2:
        yield from (work(states[0], job) for job in itertools.chain(first, jobs))
        return
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    stopped = threading.Event()

    def serve(state: Any) -> None:
        while (task := inbox.get()) and not stopped.is_set():
            job, reply = task
            try:
                reply.put((work(state, job), None))
            except BaseException as error:
                reply.put((None, error))

    def collect() -> Any:
        result, error = replies.popleft().get()
        if error is not None:
            raise error
        return result

    def stop() -> None:
        stopped.set()
        for _ in states:
            inbox.put(None)

    threads = [_thread(serve, state, daemon=True) for state in states]
    replies: deque[queue.SimpleQueue[Any]] = deque()
    try:
        for thread in threads:
            thread.start()
        for job in itertools.chain(first, jobs):
            replies.append(queue.SimpleQueue())
            inbox.put((job, replies[-1]))
            if len(replies) > 2 * len(threads):
                yield collect()
        while replies:
            yield collect()
        stop()  # Ctrl-C could skip the call below, and leave the threads waiting for ever.
    finally:
        stop()
        _join(threads)


def _thread(
    run: Callable[..., None], *arguments: Any, daemon: bool | None = None
) -> threading.Thread:
    """Return a thread that has this one's `ThreadLimit`."""
    limit = _call_limit.get()

    def run_limited() -> None:
        _call_limit.set(limit)
        run(*arguments)

    return threading.Thread(target=run_limited, daemon=daemon)


def _join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        if thread.is_alive():
            thread.join()


@cache
def _blas_libraries() -> list[Any]:
    """Finding them takes milliseconds, so it is done once, with NumPy's and SciPy's both loaded."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def blas_threads(n_threads: int) -> Iterator[None]:
    """Have BLAS use this many threads, so that ours do not multiply them.

    The setting belongs to the process. Of overlapping calls the latest holds, and the last to end
    puts back what the first found. That is also the most that any call gets, since a lower number
    there comes from the user's OPENBLAS_NUM_THREADS or threadpoolctl.
    """
    libraries, call = _blas_libraries(), object()
    n_threads = min(n_threads, count_threads(-1))  # its threads spin, and would starve each other

    def apply_latest() -> None:
        for library, count in zip(libraries, next(reversed(_blas_counts.values())), strict=True):
            if library.get_num_threads() != count:
                library.set_num_threads(count)

    try:
        with _blas_lock:
            if not _blas_counts:
                _blas_counts["before"] = [library.get_num_threads() for library in libraries]
            _blas_counts[call] = [min(n_threads, found) for found in _blas_counts["before"]]
            apply_latest()
        yield
    finally:
        with _blas_lock:
            if _blas_counts.pop(call, None) is not None:
                apply_latest()
                if len(_blas_counts) == 1:
                    _blas_counts.clear()


def blas_threads_for(flops: float, n_threads: int) -> Any:
    """Give BLAS the threads for one long call. After a short one they would spin in our way."""
    return blas_threads(n_threads if flops > LONG_CALL_FLOPS else 1)


def _renew_blas_lock() -> None:
    global _blas_lock
    _blas_lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_blas_lock)  # another thread may have held it
