"""Actors, which are objects with state on Dask workers, and jobs on them that survive a failure."""

import itertools
import logging
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from fastvec.distributed.cluster import Cluster, Future, WorkerLost
from fastvec.distributed.hosting import call_actor, create_actor

T = TypeVar("T")

LOG = logging.getLogger("fastvec")
MAX_FAILURES = 5  # lost workers with no snapshot in between


class ActorGroup:
    """A group of `size` actors, on each of which the same method is called.

    An actor's rank is its place in the group, and `addresses[rank]` is its worker. Several actors
    may share a worker.

    `start` must call `create_actors`, with the state of the caller's latest snapshot. When a worker
    is lost, `start` runs again, and so does every step since that snapshot. Dask cannot redo a
    single call by itself, because the calls before it have changed the actor.
    """

    def __init__(self, cluster: Cluster, size: int, start: Callable[[], None]) -> None:
        self.cluster = cluster
        self.size = size
        self.addresses: list[str] = []  # empty while the actors have yet to be created
        self._start = start
        self._steps_since_snapshot: list[Callable[[], Any]] = []
        self._n_failures = 0
        self._leases: list[Future] = []  # An actor lives for as long as its lease is held.

    def run(self, step: Callable[[], T]) -> T:
        """Return `step()`, after recovering from any lost worker, and record it for later replays.

        A step is a function that uses `send`, `call` and `gather`.
        """
        while True:
            try:
                if not self.addresses:
                    self._start_and_replay()
                result = step()
            except WorkerLost as error:
                self._release_actors()
                self._n_failures += 1
                if self._n_failures > MAX_FAILURES:
                    raise RuntimeError(
                        f"workers were lost {self._n_failures} times at the same point ({error}); "
                        "see their logs, for they may need more memory"
                    ) from error
                LOG.warning("%s; going back to the last snapshot", error)
            except BaseException:
                self._release_actors()
                raise
            else:
                self._steps_since_snapshot.append(step)
                return result

    def snapshot(self, step: Callable[[], T]) -> T:
        """Run a step that fetches the actors' state, and forget the steps that led to that state.

        The caller must keep the result, since `start` has to resume from it.
        """
        state = self.run(step)
        self._steps_since_snapshot = []
        self._n_failures = 0
        self._latest_calls: list[Future | None] = [None] * self.size
        if len(set(self.addresses)) < min(self.size, len(self.cluster.live_workers())):
            self._release_actors()  # A lost worker has been replaced, so spread the actors again.
        return state

    def create_actors(
        self,
        make: Callable[..., Any],
        arguments: Sequence[tuple[Any, ...]],
        *,
        with_peers: bool = False,
    ) -> None:
        """Create each actor on its worker, as `make(*arguments[rank])`, and wait for them all.

        `with_peers` puts a `Peers` before the arguments, through which the actors reach each other.
        """
        self._name = uuid.uuid4().hex
        peer_addresses = self.addresses if with_peers else []
        self._leases = [
            self.cluster.submit(
                create_actor, self._name, rank, peer_addresses, make, *arguments[rank], on=address
            )
            for rank, address in enumerate(self.addresses)
        ]
        self._latest_calls = [None] * self.size
        self._n_calls = 0
        self.gather(self._leases)

    def send(self, values: Sequence[Any]) -> list[Future]:
        """Put `values[rank]` on each actor's worker, and return their futures."""
        pairs = zip(values, self.addresses, strict=True)
        return [self.cluster.send(value, address) for value, address in pairs]

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]] = ()) -> list[Future]:
        """Start `actor.method(*arguments[rank])` on each actor, to run after its earlier calls.

        The arguments may hold futures. Returns the future of each actor's result.
        """
        self._n_calls += 1
        futures = []
        for rank, address in enumerate(self.addresses):
            task = call_actor, self._name, rank, self._latest_calls[rank], self._n_calls, method
            own_arguments = arguments[rank] if arguments else ()
            futures.append(self.cluster.submit(*task, *own_arguments, on=address, name=method))
        self._latest_calls = futures
        return futures

    def gather(self, futures: list[Future]) -> list[Any]:
        """Wait for the results of futures. Raises `WorkerLost` if an actor's worker goes away."""
        return self.cluster.gather(futures, self.addresses)

    def _release_actors(self) -> None:
        """Let the workers drop the actors. That also ends any call that waits for another actor."""
        with suppress(Exception):  # The scheduler may be gone.
            self.cluster.client.cancel(self._leases)
        self._leases = []
        self.addresses = []

    def _start_and_replay(self) -> None:
        """Deal the actors out to the live workers, create them, and repeat the recorded steps."""
        self.cluster.find_workers()
        if (n_idle := len(self.cluster.workers) - self.size) > 0:
            LOG.warning("this job is too small to share further, so %d workers stay idle", n_idle)
        self.addresses = list(itertools.islice(itertools.cycle(self.cluster.workers), self.size))
        self._start()
        for step in self._steps_since_snapshot:
            step()
