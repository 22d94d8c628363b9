"""Objects that live on workers and change in place, and a job on them that outlives a worker."""

import itertools
import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fastvec.distributed.cluster import Cluster, WorkerLost

T = TypeVar("T")

LOG = logging.getLogger("fastvec")
MAX_LOSSES = 5  # with no snapshot in between


class ActorGroup:
    """Calls the same method on each of `size` members, which may share a worker.

    `start` makes the members, through `hire`, from the caller's latest snapshot. When a worker is
    lost it runs again, and so does every step since that snapshot: Dask cannot redo a single call,
    because the calls before it have changed their member.
    """

    def __init__(self, cluster: Cluster, size: int, start: Callable[[], None]) -> None:
        self.cluster, self.size, self._start = cluster, size, start
        self.addresses: list[str] = []
        self._steps: list[Callable[[], Any]] = []
        self._n_losses = 0

    def run(self, step: Callable[[], T]) -> T:
        """Take a step of the job, which may use all the methods below."""
        while True:
            try:
                if not self.addresses:
                    self._begin()
                result = step()
            except WorkerLost as error:
                self.addresses, self._n_losses = [], self._n_losses + 1
                if self._n_losses > MAX_LOSSES:
                    raise RuntimeError(
                        f"workers were lost {self._n_losses} times at the same point ({error}); "
                        "see their logs, for they may need more memory"
                    ) from error
                LOG.warning("%s; going back to the last snapshot", error)
            else:
                self._steps.append(step)
                return result

    def snapshot(self, step: Callable[[], T]) -> T:
        """Take a step that fetches the members' state, which the caller makes the new start."""
        state = self.run(step)
        self._steps, self._n_losses = [], 0
        self._latest = [None] * self.size
        if len(set(self.addresses)) < min(self.size, len(self.cluster.live_workers())):
            self.addresses = []  # a lost worker has been replaced
        return state

    def create_actors(self, make: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> None:
        self._members = [
            self.cluster.submit(_hire, make, *given, on=seat)
            for given, seat in zip(arguments, self.addresses, strict=True)
        ]
        self._latest, self._n_calls = [None] * self.size, 0

    def send(self, values: Sequence[Any]) -> list[Any]:
        """Put a value on each member's worker."""
        return [self.cluster.send(*pair) for pair in zip(values, self.addresses, strict=True)]

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]] = ()) -> list[Any]:
        """Start a method on each member, after its earlier calls. Arguments may hold futures."""
        self._n_calls += 1
        self._latest = [
            self.cluster.submit(
                _call, held, earlier, self._n_calls, method, *given, on=address, name=method
            )
            for held, earlier, address, given in zip(
                self._members,
                self._latest,
                self.addresses,
                arguments or [()] * self.size,
                strict=True,
            )
        ]
        return self._latest

    def select_item(self, results: list[Any], rank: int, index: int) -> Any:
        """Take an item out of one member's result where it lies, so that only the item travels."""
        return self.cluster.submit(operator.getitem, results[rank], index, on=self.addresses[rank])

    def exchange(self, results: list[Any]) -> list[list[Any]]:
        """Give each member its item of every other's result, and None in place of its own."""
        ranks = range(self.size)
        return [[None if i == j else self.select_item(results, i, j) for i in ranks] for j in ranks]

    def gather(self, futures: list[Any]) -> list[Any]:
        return self.cluster.gather(futures, self.addresses)

    def _begin(self) -> None:
        self.cluster.find_workers()
        if (n_idle := len(self.cluster.workers) - self.size) > 0:
            LOG.warning("this job is too small to share further, so %d workers stay idle", n_idle)
        self.addresses = list(itertools.islice(itertools.cycle(self.cluster.workers), self.size))
        self._start()
        for step in self._steps:
            step()


class _Held:
    """Dask takes this for a small object, and so never moves the member to disk."""

    __slots__ = (
        "member",
        "n_calls",
    )  # These keep `align_arrays` from searching the member.

    def __init__(self, member: Any) -> None:
        self.member, self.n_calls = member, 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask moves everything off a worker that retires. The member stays, and counts as lost."""
        return _Held, (None,)


def _hire(make: Callable[..., Any], *arguments: Any) -> _Held:
    return _Held(make(*arguments))


def _call(held: _Held, earlier: object, number: int, method: str, *arguments: Any) -> Any:
    held.n_calls += 1
    if held.member is None or held.n_calls != number:
        raise WorkerLost("a worker has been restarted or retired")
    return getattr(held.member, method)(*arguments)
