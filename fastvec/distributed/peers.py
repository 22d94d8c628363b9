"""Arrays that go from actor to actor, past the scheduler and the client.

Two actors share a connection to the usual port of a Dask worker, and so the cluster's security.
"""

import asyncio
import concurrent.futures
from collections.abc import Coroutine, Sequence
from typing import Any

import numpy as np

from fastvec.distributed.cluster import WorkerLost

Comm = Any  # a connection of Dask's

HANDLER = "fastvec_connect"  # the name under which a worker takes these connections
CLOSED_POLL_SECONDS = 0.2
MAX_CHUNK_BYTES = 1 << 28  # OpenSSL cannot take 2 GB at once.

_open_peers: dict[tuple[str, int], "Peers"] = {}  # of this process, by group and rank


class Peers:
    """The link of actor `rank` to all actors of its group, whose workers are at `addresses`.

    It must be made in a Dask task. Every actor must then make the same calls in the same order,
    from one thread at a time. They raise `WorkerLost` if a connection breaks, or after `close`.
    """

    def __init__(self, group: str, rank: int, addresses: Sequence[str]) -> None:
        from distributed import get_worker

        self.rank = rank
        self.size = len(addresses)
        self._group = group
        self._addresses = addresses
        self._comms: dict[int, Comm] = {}  # by the other actor's rank
        self._connected = asyncio.Event()
        self._closed = asyncio.Event()
        self._worker: Any = get_worker()
        self._worker.handlers[HANDLER] = _accept
        _open_peers[group, rank] = self

    def connect(self) -> None:
        """Connect to all other actors, each of which must have made its `Peers`."""
        if self.size > 1:
            self._wait_for(self._connect())

    def all_to_all(
        self, sent: Sequence[np.ndarray] | np.ndarray, received: Sequence[np.ndarray] | np.ndarray
    ) -> None:
        """Send `sent[r]` to actor `r`, and fill `received[r]` with what that actor sends here.

        The arrays must be contiguous, and sender and receiver must agree on their sizes.
        """
        received[self.rank][...] = sent[self.rank]
        self._wait_for(self._exchange(sent, received))

    def close(self) -> None:
        """Break all connections, which ends a call that waits. Only the worker's loop may do so."""
        _open_peers.pop((self._group, self.rank), None)
        self._closed.set()
        for comm in self._comms.values():
            comm.abort()

    def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine on the worker's event loop, and wait for it in this thread."""
        future = asyncio.run_coroutine_threadsafe(work, self._worker.loop.asyncio_loop)
        while not concurrent.futures.wait([future], CLOSED_POLL_SECONDS).done:
            if self._closed.is_set():
                future.cancel()
                raise WorkerLost("the actors have been released")
        try:
            future.result()
        except OSError as error:
            raise WorkerLost(
                f"the worker at {self._worker.address} has no connection to another ({error})"
            ) from error

    async def _connect(self) -> None:
        """Call the actors of lower rank, and wait for those of higher rank to call."""
        from distributed.comm import connect

        async def call(rank: int) -> None:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            await comm.write({"op": HANDLER, "group": self._group, "rank": rank, "by": self.rank})
            self._add(rank, comm)

        await asyncio.gather(*map(call, range(self.rank)))
        await self._connected.wait()

    def _add(self, rank: int, comm: Comm) -> None:
        self._comms[rank] = comm
        if len(self._comms) == self.size - 1:
            self._connected.set()

    async def _exchange(self, sent: Any, received: Any) -> None:
        await asyncio.gather(
            *(_write(comm, sent[rank]) for rank, comm in self._comms.items()),
            *(_read(comm, received[rank]) for rank, comm in self._comms.items()),
        )


async def _accept(comm: Comm, group: str, rank: int, by: int) -> object:
    """Give a connection to the actor that it calls. The worker would read from it on return."""
    from distributed.core import Status

    if peers := _open_peers.get((group, rank)):
        peers._add(by, comm)
        await peers._closed.wait()
    comm.abort()
    return Status.dont_reply


# TCP and TLS carry an array's bytes as they are. As a message of Dask's, an array would arrive in
# fresh memory, which takes longer to map than the transfer does.


async def _write(comm: Comm, array: np.ndarray) -> None:
    if stream := getattr(comm, "stream", None):
        for chunk in _chunks(array):
            await stream.write(chunk)
    else:
        await comm.write(array.tobytes())


async def _read(comm: Comm, array: np.ndarray) -> None:
    if stream := getattr(comm, "stream", None):
        for chunk in _chunks(array):
            await stream.read_into(chunk)
    else:
        array[...] = np.frombuffer(await comm.read(), array.dtype).reshape(array.shape)


def _chunks(array: np.ndarray) -> list[memoryview]:
    """Return views of a contiguous array's bytes."""
    data = array.data.cast("B") if array.size else memoryview(b"")
    return [data[i : i + MAX_CHUNK_BYTES] for i in range(0, len(data), MAX_CHUNK_BYTES)]
