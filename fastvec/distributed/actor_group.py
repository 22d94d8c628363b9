"""Actors, which are objects with state on Dask workers, and jobs on them that survive a failure."""

import itertools
import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fastvec.distributed.cluster import Cluster, Future, WorkerLost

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

    def run(self, step: Callable[[], T]) -> T:
        """Return `step()`, after recovering from any lost worker, and record it for later replays.

        A step is a function that uses `send`, `call`, `select_item`, `exchange` and `gather`.
        """
        while True:
            try:
                if not self.addresses:
                    self._start_and_replay()
                result = step()
            except WorkerLost as error:
                self.addresses = []
                self._n_failures += 1
                if self._n_failures > MAX_FAILURES:
                    raise RuntimeError(
                        f"workers were lost {self._n_failures} times at the same point ({error}); "
                        "see their logs, for they may need more memory"
                    ) from error
                LOG.warning("%s; going back to the last snapshot", error)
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
            self.addresses = []  # A lost worker has been replaced, so spread the actors again.
        return state

    def create_actors(self, make: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> None:
        """Create each actor on its worker, as `make(*arguments[rank])`."""
        self._holders = [
            self.cluster.submit(_create_actor, make, *own_arguments, on=address)
            for own_arguments, address in zip(arguments, self.addresses, strict=True)
        ]
        self._latest_calls = [None] * self.size
        self._n_calls = 0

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
        for holder, previous, address, own_arguments in zip(
            self._holders,
            self._latest_calls,
            self.addresses,
            arguments or [()] * self.size,
            strict=True,
        ):
            task = _call_actor, holder, previous, self._n_calls, method
            futures.append(self.cluster.submit(*task, *own_arguments, on=address, name=method))
        self._latest_calls = futures
        return futures

    def select_item(self, results: list[Future], rank: int, index: int) -> Future:
        """Return the future of `results[rank][index]`, so that only this item has to travel."""
        return self.cluster.submit(operator.getitem, results[rank], index, on=self.addresses[rank])

    def exchange(self, results: list[Future]) -> list[list[Future | None]]:
        """Transpose results that hold an item for each actor: an all-to-all exchange.

        Entry `[receiver][sender]` is the future of `results[sender][receiver]`, or None where the
        two are the same actor.
        """
        ranks = range(self.size)
        return [
            [
                None if sender == receiver else self.select_item(results, sender, receiver)
                for sender in ranks
            ]
            for receiver in ranks
        ]

    def gather(self, futures: list[Future]) -> list[Any]:
        """Wait for the results of futures. Raises `WorkerLost` if an actor's worker goes away."""
        return self.cluster.gather(futures, self.addresses)

    def _start_and_replay(self) -> None:
        """Deal the actors out to the live workers, create them, and repeat the recorded steps."""
        self.cluster.find_workers()
        if (n_idle := len(self.cluster.workers) - self.size) > 0:
            LOG.warning("this job is too small to share further, so %d workers stay idle", n_idle)
        self.addresses = list(itertools.islice(itertools.cycle(self.cluster.workers), self.size))
        self._start()
        for step in self._steps_since_snapshot:
            step()


class _ActorHolder:
    """An actor on its worker, with the number of calls that it has had.

    Dask takes the holder for a small object, and so never spills the actor to disk.
    """

    __slots__ = "actor", "n_calls"  # These keep `align_arrays` from searching the actor.

    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.n_calls = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty holder, so that an actor counts as lost when its worker retires.

        Dask moves everything off such a worker.
        """
        return _ActorHolder, (None,)


def _create_actor(make: Callable[..., Any], *arguments: Any) -> _ActorHolder:
    return _ActorHolder(make(*arguments))


def _call_actor(
    holder: _ActorHolder, previous: object, call_number: int, method: str, *arguments: Any
) -> Any:
    """Call a method of an actor, on its worker. Raises `WorkerLost` if it has missed a call.

    `previous` is the result of the call before. It is unused, but makes Dask run calls in order.
    """
    holder.n_calls += 1
    if holder.actor is None or holder.n_calls != call_number:
        raise WorkerLost("a worker has been restarted or retired")
    return getattr(holder.actor, method)(*arguments)
