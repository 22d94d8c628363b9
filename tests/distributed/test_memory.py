"""Workers near their memory limit, where Dask spills data to disk or pauses them."""

from contextlib import ExitStack, contextmanager

import pytest

import fastvec as fv


def set_memory_share(dask_worker, share, may_pause):
    """Set the worker's limit so that it uses this share of it. Return the earlier settings."""
    manager = dask_worker.memory_manager
    earlier = manager.memory_limit, manager.memory_pause_fraction
    manager.memory_limit = int(dask_worker.monitor.get_process_memory() / share)
    manager.memory_pause_fraction = may_pause and manager.memory_pause_fraction
    return earlier


def restore_limit(dask_worker, earlier):
    manager = dask_worker.memory_manager
    manager.memory_limit, manager.memory_pause_fraction = earlier[dask_worker.address]


@contextmanager
def memory_share(client, share, *, may_pause, n_workers=3):
    workers = sorted(client.nthreads())[:n_workers]
    earlier = client.run(set_memory_share, share=share, may_pause=may_pause, workers=workers)
    try:
        yield
    finally:
        client.run(restore_limit, earlier=earlier, workers=workers)


async def check_memory_now(dask_worker):
    """Run the worker's periodic check, and return how many results it has on disk."""
    await dask_worker.memory_manager.memory_monitor(dask_worker)
    return len(dask_worker.data.slow)


@pytest.mark.parametrize("trainer", [fv.Word2Vec, fv.GloVe])
def test_a_fit_finishes_on_workers_that_spill(client, wide, caplog, trainer):
    def spill(*_):
        n_spilled.extend(client.run(check_memory_now).values())

    n_spilled = []
    options = {"dim": 8, "epochs": 2, "client": client, "random_state": 0}
    usual = trainer(**options).fit(wide).vectors_
    with memory_share(client, 0.78, may_pause=False):
        assert trainer(**options, callback=spill).fit(wide).vectors_ == usual
    assert min(n_spilled) > 0
    assert "snapshot" not in caplog.text


@pytest.mark.parametrize("is_paused_at_start", [True, False])
def test_a_paused_worker_is_named(client, wide, monkeypatch, is_paused_at_start):
    def pause(*_):
        stack.enter_context(memory_share(client, 0.9, may_pause=True, n_workers=1))
        client.run(check_memory_now)

    monkeypatch.setattr("fastvec.distributed.cluster.PAUSE_TIMEOUT_SECONDS", 0)
    with ExitStack() as stack:
        if is_paused_at_start:
            pause()
        with pytest.raises(MemoryError, match=r"paused the worker at tcp://.* MB of its limit"):
            fv.Word2Vec(8, client=client, callback=pause).fit(wide)
    client.run(check_memory_now)
