"""The workers that a `distributed.Client` reaches, and waiting for them without hanging."""

import concurrent.futures
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import fastvec
from fastvec.core.memory import align_arrays, call_aligned
from fastvec.core.validation import import_extra

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
Future = Any  # a `distributed.Future`, which cannot be imported here since Dask is optional
WorkerRecord = dict[str, Any]  # what the scheduler knows of a worker

POLL_SECONDS = 0.5  # between checks that the workers are alive
NO_WORKER_TIMEOUT_SECONDS = 60.0
PAUSE_TIMEOUT_SECONDS = 30.0  # for a paused worker to free memory, by writing data to disk


class WorkerLost(RuntimeError):
    """A worker went away, and the data that it held is lost."""


class Cluster:
    """A Dask client, with calls that raise an error where Dask would wait for ever.

    `workers` maps the address of each worker to its number of threads, as of the latest
    `find_workers`.
    """

    def __init__(self, client: "Client") -> None:
        if (
            not isinstance(client, import_extra("distributed", "dask").Client)
            or client.asynchronous
        ):
            raise TypeError(
                f"client must be a distributed.Client, not asynchronous; got {client!r:.60}"
            )
        self.client = client
        self.find_workers()

    def find_workers(self) -> None:
        """Update `workers`, and check that each worker has this version of fastvec."""

        # A local function is pickled by value, so it also runs on a worker without fastvec.
        def installed_version() -> str | None:
            try:
                import fastvec
            except ImportError:
                return None
            return fastvec.__version__

        versions = self.run_on_each_worker(installed_version)
        for address, found in versions.items():
            if found != fastvec.__version__:
                raise RuntimeError(
                    f"the worker at {address} has {f'fastvec {found}' if found else 'no fastvec'}; "
                    f"install fastvec {fastvec.__version__} there, as it is here"
                )

    def live_workers(self) -> dict[str, int]:
        """Ask the scheduler for the address and the number of threads of each running worker.

        Raises `ConnectionError` if the scheduler cannot be reached.
        """
        return {address: record["nthreads"] for address, record in self._worker_records().items()}

    def run_on_each_worker(self, function: Callable[..., T], *arguments: Any) -> dict[str, T]:
        """Update `workers`, and return the result of a short call on each, by its address.

        If a worker is lost meanwhile, this starts again with the others.
        """
        while True:
            records = self._wait_for_workers()
            self.workers = {address: record["nthreads"] for address, record in records.items()}
            futures = [self.submit(function, *arguments, on=address) for address in self.workers]
            try:
                return dict(zip(self.workers, self.gather(futures, self.workers), strict=True))
            except WorkerLost:
                if self.workers.keys() <= self.live_workers().keys():
                    raise

    def submit(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        on: str = "",
        near: str = "",
        name: str = "",
    ) -> Future:
        """Start `function(*arguments)` on the cluster, and return its future.

        The task must run on the worker whose address is `on`, or should run on the worker `near`,
        or else runs anywhere. Dask repeats a task of the last two kinds when its result is lost.
        `name` labels the task in Dask's dashboard.
        """
        placement = {"workers": [on or near], "allow_other_workers": not on} if on or near else {}
        key = f"{name or function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            # A corpus in the client's memory is sent in the task graph on purpose, so that it
            # outlives any worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            if arguments:  # The check of versions has none, and must run without fastvec.
                function, arguments = call_aligned, (function, *arguments)
            return self.client.submit(function, *arguments, key=key, **placement)

    def send(self, value: Any, address: str) -> Future:
        """Put a value on a worker, and return its future. Dask cannot recompute a lost one."""
        return self._call_while_workers_live(
            lambda: self.client.scatter([value], workers=[address], hash=False)[0], [address]
        )

    def first_held(self, futures: list[Future]) -> Future | None:
        """Return the first of the futures whose result is on a running worker, if there is one."""
        workers = self.live_workers().keys()
        holders = self.client.who_has(futures) if futures else {}
        return next((f for f in futures if workers & set(holders.get(f.key, ()))), None)

    def gather(self, futures: list[Future], needed: Collection[str] = ()) -> list[Any]:
        """Wait for the results of futures, and return them with their arrays aligned.

        Raises `WorkerLost` if a worker whose address is in `needed` goes away first, and
        `MemoryError` if one stays paused.
        """
        from distributed import KilledWorker

        try:
            return self._call_while_workers_live(
                lambda: align_arrays(self.client.gather(futures)), needed
            )
        except BaseException as error:
            if needed:  # Tasks that are bound to a lost worker would wait for ever.
                with suppress(Exception):  # The scheduler may be gone too.
                    self.client.cancel(futures)
            if isinstance(error, KilledWorker | concurrent.futures.CancelledError):
                self.live_workers()  # This raises `ConnectionError` if the scheduler is gone.
                raise WorkerLost(f"a worker or its work was lost ({error})") from error
            raise

    def _call_while_workers_live(self, call: Callable[[], T], needed: Collection[str]) -> T:
        """Return `call()`, or raise `WorkerLost` as soon as one of the `needed` workers is gone.

        Dask waits for ever for a worker that a task is bound to, or that it has paused. So another
        thread makes the call, while this one polls the scheduler.
        """
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def run() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        paused_since: dict[str, float] = {}
        while not concurrent.futures.wait([outcome], POLL_SECONDS).done or outcome.exception():
            records = self._wait_for_workers()
            if lost := set(needed) - records.keys():
                raise WorkerLost(f"the worker at {lost.pop()} is gone")
            if outcome.done():
                break
            for address in needed or records:
                _check_not_stuck(address, records[address], paused_since)
        return outcome.result()

    def _wait_for_workers(self) -> dict[str, WorkerRecord]:
        """Return `_worker_records()` once there is a worker, or raise `ConnectionError`."""
        deadline = time.monotonic() + NO_WORKER_TIMEOUT_SECONDS
        while not (workers := self._worker_records()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"the Dask cluster has had no worker for {NO_WORKER_TIMEOUT_SECONDS:g} seconds"
                )
            time.sleep(POLL_SECONDS)
        return workers

    def _worker_records(self) -> dict[str, WorkerRecord]:
        """Ask the scheduler for each running worker, by address, or raise `ConnectionError`."""
        cause = None
        try:
            if self.client.status == "running" and (scheduler := self.client.scheduler):
                # `scheduler_info` returns a shared copy, which the client cuts to five workers.
                workers = self.client.sync(scheduler.identity, n_workers=-1)["workers"]
                # A worker that is closing or closed stays listed, but runs nothing more.
                return {
                    address: workers[address]
                    for address in sorted(workers)
                    if "clos" not in workers[address]["status"]
                }
        except (OSError, RuntimeError, concurrent.futures.CancelledError) as error:
            cause = error
        raise ConnectionError(
            "cannot reach the Dask scheduler: it is down, or the client is closed"
        ) from cause


def _check_not_stuck(address: str, record: WorkerRecord, paused_since: dict[str, float]) -> None:
    """Raise `MemoryError` if a worker has long been paused, and runs no task that may free memory.

    `paused_since` has the time at which each worker was first seen so, and is updated.
    """
    metrics = record["metrics"]
    if record["status"] != "paused" or metrics.get("task_counts", {}).get("executing"):
        paused_since.pop(address, None)
        return
    now = time.monotonic()
    if now - paused_since.setdefault(address, now) >= PAUSE_TIMEOUT_SECONDS:
        used = metrics["memory"] / 1e6
        limit = (record["memory_limit"] or 0) / 1e6
        raise MemoryError(
            f"Dask has paused the worker at {address}, which uses {used:,.0f} MB of its limit of "
            f"{limit:,.0f} MB; raise the workers' memory limit, or make the job smaller"
        )
