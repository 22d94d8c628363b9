"""The workers that a `distributed.Client` reaches, and waiting for them without hanging."""

import concurrent.futures
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import fastvec
from fastvec.core.memory import align_arrays, call_aligned
from fastvec.core.validation import import_extra

T = TypeVar("T")

POLL_SECONDS = 0.5
PATIENCE_SECONDS = 60.0  # with no worker at all


class WorkerLost(RuntimeError):
    """A worker went away, and what it held with it."""


class Cluster:
    """`workers` maps the address of each worker that `survey` found to its threads."""

    def __init__(self, client: Any) -> None:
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
        """Find the workers, and check that they run this version."""

        def version() -> str | None:  # local, so that it is sent whole and needs no fastvec
            try:
                import fastvec
            except ImportError:
                return None
            return fastvec.__version__

        versions = self.run_on_each_worker(version)
        for address, found in versions.items():
            if found != fastvec.__version__:
                raise RuntimeError(
                    f"the worker at {address} has {f'fastvec {found}' if found else 'no fastvec'}; "
                    f"install fastvec {fastvec.__version__} there, as it is here"
                )

    def live_workers(self) -> dict[str, int]:
        cause = None
        try:
            if self.client.status == "running" and (scheduler := self.client.scheduler):
                # `scheduler_info` returns a shared copy, which the client cuts to five workers.
                workers = self.client.sync(scheduler.identity, n_workers=-1)["workers"]
                # One that is being retired stays listed, but runs nothing more.
                staying = (a for a in sorted(workers) if "clos" not in workers[a]["status"])
                return {address: workers[address]["nthreads"] for address in staying}
        except (OSError, RuntimeError, concurrent.futures.CancelledError) as error:
            cause = error
        raise ConnectionError(
            "cannot reach the Dask scheduler: it is down, or the client is closed"
        ) from cause

    def run_on_each_worker(self, function: Callable[..., T], *arguments: Any) -> dict[str, T]:
        """Find the workers, and return what a short call gives on each."""
        while True:
            self.workers = self._wait_for_workers()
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
    ) -> Any:
        """Start a call that must run `on` a worker, or should run `near` one, or runs anywhere.

        Dask repeats a call of the last two kinds when its result is lost.
        """
        place = {"workers": [on or near], "allow_other_workers": not on} if on or near else {}
        key = f"{name or function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            # Only a text that is in the client's memory is sent so, to outlive any worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            if arguments:  # `survey` has none, and must run where there is no fastvec
                function, arguments = call_aligned, (function, *arguments)
            return self.client.submit(function, *arguments, key=key, **place)

    def send(self, value: Any, address: str) -> Any:
        """Put a value on a worker. Unlike a call's result, it cannot be made again."""
        return self._watch(
            lambda: self.client.scatter([value], workers=[address], hash=False)[0], [address]
        )

    def gather(self, futures: list[Any], needed: Collection[str] = ()) -> list[Any]:
        """Return results. Raise `WorkerLost` if one of the `needed` workers goes away first."""
        from distributed import KilledWorker

        try:
            return self._watch(lambda: align_arrays(self.client.gather(futures)), needed)
        except BaseException as error:
            if needed:  # such calls are bound to their workers, and are of no further use
                with suppress(Exception):  # the scheduler may be what is gone
                    self.client.cancel(futures)
            if isinstance(error, KilledWorker | concurrent.futures.CancelledError):
                self.live_workers()
                raise WorkerLost(f"a worker or its work was lost ({error})") from error
            raise

    def _watch(self, call: Callable[[], T], needed: Collection[str]) -> T:
        """Dask waits for ever for a worker that a task is bound to, so another thread waits."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def run() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not concurrent.futures.wait([outcome], POLL_SECONDS).done or outcome.exception():
            if lost := set(needed) - self._wait_for_workers().keys():
                raise WorkerLost(f"the worker at {lost.pop()} is gone")
            if outcome.done():
                break
        return outcome.result()

    def _wait_for_workers(self) -> dict[str, int]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (workers := self.live_workers()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"the Dask cluster has had no worker for {PATIENCE_SECONDS:g} seconds"
                )
            time.sleep(POLL_SECONDS)
        return workers
