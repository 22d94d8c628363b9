import logging
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import fastvec as fv

distributed = pytest.importorskip("distributed")

WIDE_TOPICS = 60


@contextmanager
def local_client(n_workers, **options):
    """Real worker processes on the loopback address."""
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        mock.patch.dict(os.environ),  # Dask leaves its workers' limits on threads there
        distributed.LocalCluster(
            n_workers=n_workers, silence_logs=logging.CRITICAL, **settings | options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def restore_workers(client, n_workers):
    """Wait for killed workers to come back. Now and then one does not, and all are replaced."""
    try:
        client.wait_for_workers(n_workers, timeout=15)
    except distributed.exceptions.WorkerStartTimeoutError:
        for n in 0, n_workers:
            client.cluster.scale(n)
            client.cluster.sync(client.cluster._correct_state)
        client.wait_for_workers(n_workers, timeout=60)


@pytest.fixture(scope="package")
def shared_client():
    with local_client(3) as client:
        yield client


@pytest.fixture
def client(shared_client, monkeypatch):
    """Three workers, which share even a small corpus."""
    monkeypatch.setattr("fastvec.embed.sgd.dask.plan.TOKENS_PER_SQUARED_REPLICA", 1)
    monkeypatch.setattr("fastvec.embed.sgd.dask.plan.MIN_BLOCK_ROWS", 50)
    monkeypatch.setattr("fastvec.embed.sgd.dask.plan.MIN_STEPS", 30)
    restore_workers(shared_client, 3)
    return shared_client


@pytest.fixture
def new_client():
    return local_client


@pytest.fixture(scope="package")
def wide():
    """Enough words for GloVe to deal them into several groups."""
    rng = np.random.default_rng(0)
    topics = rng.integers(WIDE_TOPICS, size=(8000, 1))
    return fv.Corpus(topics * 20 + rng.integers(20, size=(8000, 12)))
