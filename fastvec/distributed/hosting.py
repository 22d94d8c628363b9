"""The worker's side of an `ActorGroup`: it keeps the actors, and runs the calls on them.

An actor is no task's result, because Dask writes results to disk when memory runs short, and an
actor's kernels and threads cannot be written. The task that creates an actor is only its lease:
the actor lives until the client releases that task, or goes away.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastvec.distributed.cluster import WorkerLost
from fastvec.distributed.peers import Peers

LEASE_POLL_SECONDS = 0.2
LEASED_STATES = {"executing", "memory"}  # of a task on a Dask worker


@dataclass
class _Hosted:
    actor: Any
    peers: Peers | None
    n_calls: int = 0


_hosted: dict[tuple[str, int], _Hosted] = {}  # the actors of this process, by group and rank


def create_actor(
    group: str, rank: int, peer_addresses: Sequence[str], make: Callable[..., Any], *arguments: Any
) -> None:
    """Keep `make(*arguments)` here. With `peer_addresses`, its first argument is a `Peers`."""
    from distributed import get_worker

    worker = get_worker()
    lease = worker.get_current_task()
    peers = Peers(group, rank, peer_addresses) if peer_addresses else None
    hosted = _hosted[group, rank] = _Hosted(None, peers)

    async def drop_after_lease() -> None:
        try:
            while getattr(worker.state.tasks.get(lease), "state", None) in LEASED_STATES:
                if worker.status.name == "closed":
                    break
                await asyncio.sleep(LEASE_POLL_SECONDS)
        finally:
            _hosted.pop((group, rank), None)
            if peers:
                peers.close()

    worker.loop.add_callback(drop_after_lease)
    hosted.actor = make(peers, *arguments) if peers else make(*arguments)


def call_actor(
    group: str, rank: int, previous: object, call_number: int, method: str, *arguments: Any
) -> Any:
    """Call a method of an actor. Raises `WorkerLost` if the actor is gone, or has missed a call.

    `previous` is the result of the call before. It is unused, but makes Dask run calls in order.
    """
    from distributed import secede

    hosted = _hosted.get((group, rank))
    if hosted is None or hosted.n_calls + 1 != call_number:
        raise WorkerLost("a worker has been restarted or retired")
    hosted.n_calls = call_number
    if hosted.peers:
        secede()  # The call may wait for another actor here, which needs a thread of the worker.
    return getattr(hosted.actor, method)(*arguments)
