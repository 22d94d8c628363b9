"""Python threads around `nogil` kernels, and the number of threads that BLAS uses beside them.

There is no lasting pool: threads live for one call, so that forking the process stays safe.
"""

from __future__ import annotations

import importlib
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from fastvec.core.resources import usable_cpus
from fastvec.core.validation import check_integer

if TYPE_CHECKING:
    from fastvec._native.threads.team import Team

Job = TypeVar("Job")
Result = TypeVar("Result")
Workspace = TypeVar("Workspace")

MAX_THREADS = 4096
LONG_CALL_FLOPS = 1e10  # A BLAS call with fewer operations runs on one thread.

_call_limit = ContextVar("thread limit of the running call", default=MAX_THREADS)
_call_pool: ContextVar[_Pool | None] = ContextVar("idle threads of the running call", default=None)
_blas_lock = threading.Lock()
_blas_requests: dict[object, int] = {}  # the threads of each open `blas_threads` block, in order
_blas_originals: dict[str, tuple[Any, int]] = {}  # by path, each library and its earlier threads


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for.

    -1 is every CPU that the process may use, -2 is all but one, and None is one. A negative
    `n_jobs` also stays within the enclosing `ThreadLimit`.
    """
    if n_jobs is None:
        return 1
    if check_integer("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS) == 0:
        raise ValueError("n_jobs must not be 0; pass a number of threads, or -1 for every CPU")
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, min(usable_cpus() + 1 + n_jobs, _call_limit.get()))


class ThreadLimit:
    """A `with` block in which `count_threads(-1)` gives no more threads than `n_jobs` stands for.

    Inner steps that have no `n_jobs` of their own ask for -1, and so obey the user's choice. It is
    a class, since a generator-based context manager would slow the shortest queries.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_threads = _call_limit.get() if n_jobs == -1 else count_threads(n_jobs)

    def __enter__(self) -> None:
        self._token = _call_limit.set(self._n_threads)

    def __exit__(self, *exception: object) -> None:
        _call_limit.reset(self._token)


def map_threads(
    work: Callable[[Workspace, Job], Result], jobs: Iterable[Job], states: Sequence[Workspace]
) -> AbstractContextManager[Iterator[Result]]:
    """Give an iterator of `work(state, job)` for each job, in order, computed lazily on threads.

    There is one thread for each of `states`, which is that thread's private workspace. Use this in
    a `with` block, which stops the threads on any exit. The calling thread draws the jobs, only a
    few ahead of the results, and gets any worker's exception.
    """
    return closing(_map_in_order(work, iter(jobs), states))


def run_threads(work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """Return `work(job)` for each job, computed on `n_threads` threads, or raise the first error.

    The calling thread is one of them, so a short call does not wait for others to start.
    """
    if n_threads == 1 or len(jobs) == 1:
        return list(map(work, jobs))
    results: list[Any] = [None] * len(jobs)
    waiting = deque(enumerate(jobs))
    errors: list[BaseException] = []

    def run_waiting_jobs() -> None:
        """Take jobs until none is left. An error is recorded, and cancels the waiting jobs."""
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

    helpers = [_new_helper(run_waiting_jobs) for _ in range(min(n_threads, len(jobs)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        run_waiting_jobs()
    finally:
        waiting.clear()
        _join_started(helpers)
    if errors:
        raise errors[0]
    return results


@contextmanager
def reusing_threads() -> Iterator[None]:
    """Let the functions of this module keep their threads until the end of a `with` block.

    This suits a call with many short parallel steps, since waking a thread costs a fraction of
    starting one. It holds only for the thread that opens the block.
    """
    pool = _Pool()
    token = _call_pool.set(pool)
    try:
        yield
        pool.close()  # Ctrl-C could cut the call below short, and leave the threads waiting.
    finally:
        pool.close()
        _call_pool.reset(token)


@contextmanager
def thread_team(n_threads: int) -> Iterator[Team]:
    """Give a `Team` of `n_threads`, whose `run` shares out the jobs of kernels that are `Task`s.

    The helpers never take the GIL, so a step costs microseconds. That suits a loop of steps that
    are too short for `run_threads`. The calling thread is one of the team.
    """
    from fastvec._native.threads.team import Team

    team = Team()
    helpers = [_new_helper(partial(team.serve, number)) for number in range(1, n_threads)]
    try:
        for helper in helpers:
            helper.start()
        yield team
        team.close()  # Ctrl-C could skip the call below, and leave the threads waiting for ever.
    finally:
        team.close()
        _join_started(helpers)


class _Pool:
    """The threads of a `reusing_threads` block. Each waits for calls at an inbox of its own."""

    def __init__(self) -> None:
        self.process: int | None = os.getpid()  # A forked child lacks the threads. None if closed.
        self._threads: dict[Any, threading.Thread] = {}  # by inbox
        self._idle_inboxes: deque[Any] = deque()

    def submit(self, run: Callable[[], None], is_done: threading.Lock) -> None:
        """Have an idle or a new thread call `run`, and then release `is_done`."""
        import queue

        if self._idle_inboxes:
            inbox = self._idle_inboxes.pop()
        else:
            inbox = queue.SimpleQueue()
            self._threads[inbox] = _new_thread(self._serve, inbox, daemon=True)
            self._threads[inbox].start()
        inbox.put((run, _call_limit.get(), is_done))

    def _serve(self, inbox: Any) -> None:
        while call := inbox.get():
            run, limit, is_done = call
            _call_limit.set(limit)
            try:
                run()
            finally:
                del call, run  # An idle thread must not keep a step's arrays alive.
                self._idle_inboxes.append(inbox)
                is_done.release()

    def close(self) -> None:
        """End the threads. One that a suspended `map_threads` still holds ends after that does."""
        self.process = None
        for inbox in self._threads:
            inbox.put(None)
        _join_started([self._threads[inbox] for inbox in self._idle_inboxes.copy()])


class _PooledThread:
    """Acts like a `Thread` for `run`, but borrows one from a pool."""

    def __init__(self, pool: _Pool, run: Callable[[], None]) -> None:
        self._submit = partial(pool.submit, run)
        self._is_done = threading.Lock()
        self._has_started = False

    def start(self) -> None:
        self._is_done.acquire()
        self._submit(self._is_done)
        self._has_started = True

    def is_alive(self) -> bool:
        return self._has_started and self._is_done.locked()

    def join(self) -> None:
        self._is_done.acquire()


def _new_helper(
    run: Callable[[], None], daemon: bool | None = None
) -> threading.Thread | _PooledThread:
    """Return an unstarted thread for `run()`: a borrowed one inside `reusing_threads`."""
    pool = _call_pool.get()
    if pool and pool.process == os.getpid():
        return _PooledThread(pool, run)
    return _new_thread(run, daemon=daemon)


def _map_in_order(
    work: Callable[[Workspace, Job], Result], jobs: Iterator[Job], states: Sequence[Workspace]
) -> Generator[Result, None, None]:
    """Yield the results of `map_threads`. A single job or state needs no other thread.

    Each job goes into a shared inbox with a queue of its own for the reply, which is a pair of the
    result and any exception. None in the inbox tells a thread to end.
    """
    first = list(itertools.islice(jobs, 2))
    if len(states) == 1 or len(first) < 2:
        yield from (work(states[0], job) for job in itertools.chain(first, jobs))
        return
    import queue  # A process that answers single queries is spared its millisecond.

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    is_stopped = False  # This is no `Event`, whose lock stays held if Ctrl-C comes inside `set`.

    def run_inbox_jobs(state: Workspace) -> None:
        """Answer jobs from the inbox until told to stop."""
        while (task := inbox.get()) and not is_stopped:
            job, reply = task
            try:
                reply.put((work(state, job), None))
            except BaseException as error:
                reply.put((None, error))

    def next_result() -> Result:
        """Wait for the oldest job, and return its result or raise its error."""
        result, error = replies.popleft().get()
        if error is not None:
            raise error
        return result

    def stop() -> None:
        """Tell every thread to end after its current job."""
        nonlocal is_stopped
        is_stopped = True
        for _ in states:
            inbox.put(None)

    threads = [_new_helper(partial(run_inbox_jobs, state), daemon=True) for state in states]
    replies: deque[queue.SimpleQueue[Any]] = deque()
    try:
        for thread in threads:
            thread.start()
        for job in itertools.chain(first, jobs):
            replies.append(queue.SimpleQueue())
            inbox.put((job, replies[-1]))
            if len(replies) > 2 * len(threads):
                yield next_result()
        while replies:
            yield next_result()
        stop()  # Ctrl-C could skip the call below, and leave the threads waiting for ever.
    finally:
        stop()
        _join_started(threads)


def _new_thread(
    run: Callable[..., None], *arguments: Any, daemon: bool | None = None
) -> threading.Thread:
    """Return an unstarted thread for `run(*arguments)`, which inherits the `ThreadLimit`."""
    limit = _call_limit.get()

    def run_limited() -> None:
        _call_limit.set(limit)
        run(*arguments)

    return threading.Thread(target=run_limited, daemon=daemon)


def _join_started(threads: Sequence[threading.Thread | _PooledThread]) -> None:
    """Wait for the threads that are running. Ctrl-C may have kept some from starting."""
    for thread in threads:
        if thread.is_alive():
            thread.join()


@cache
def _blas_libraries(with_scipy: bool = True) -> list[Any]:
    """Return threadpoolctl's controllers for NumPy's and SciPy's BLAS libraries.

    Finding them takes milliseconds, so it is done once, with both loaded. Without `with_scipy`,
    SciPy's may be missing.
    """
    importlib.import_module("scipy.linalg" if with_scipy else "numpy")
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def blas_threads(n_threads: int, with_scipy: bool = True) -> Iterator[None]:
    """Set BLAS to `n_threads` threads in a `with` block, so that it does not oversubscribe CPUs.

    The setting belongs to the process. Of overlapping blocks the latest holds, and the last to end
    restores the original number. No block gets more than that number, since the user may have
    lowered it through OPENBLAS_NUM_THREADS or threadpoolctl.

    A block that calls only NumPy turns `with_scipy` off, which saves importing SciPy.
    """
    libraries = _blas_libraries(with_scipy)
    call = object()  # a key for this block alone
    # BLAS threads spin while they wait, so more of them than CPUs would starve each other.
    n_threads = min(n_threads, count_threads(-1))

    def apply_latest() -> None:
        """Give each library the number of threads that the newest request asks for, if any."""
        latest = next(reversed(_blas_requests.values()), None)
        for library, original in _blas_originals.values():
            count = original if latest is None else min(latest, original)
            if library.get_num_threads() != count:
                library.set_num_threads(count)

    def withdraw() -> None:
        """Remove this block's request. A second call finishes what an interrupted one has left."""
        with _blas_lock:
            _blas_requests.pop(call, None)
            apply_latest()
            if not _blas_requests:
                _blas_originals.clear()

    try:
        with _blas_lock:
            for library in libraries:
                _blas_originals.setdefault(library.filepath, (library, library.get_num_threads()))
            _blas_requests[call] = n_threads
            apply_latest()
        yield
        withdraw()  # Ctrl-C could cut the call below short, and leave BLAS on one thread.
    finally:
        withdraw()


def blas_threads_for(flops: float, n_threads: int) -> AbstractContextManager[None]:
    """Return `blas_threads(n_threads)` for a call of many `flops`, and one thread for a short one.

    BLAS threads keep spinning after a call, which would cost our threads more than it had saved.
    """
    return blas_threads(n_threads if flops > LONG_CALL_FLOPS else 1)


def _renew_blas_lock() -> None:
    """Replace the lock in a forked child, as another thread of the parent may have held it."""
    global _blas_lock
    _blas_lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_blas_lock)
