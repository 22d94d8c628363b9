import contextlib
import functools
import http.server
import importlib
import os
import random
import secrets
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastvec as fv
from fastvec._native import ISA, SUPPORTED

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


# `make test` goes on without any of these that has no build for the platform or the Python.
PEERS = {"faiss", "fasttext", "gensim", "model2vec", "ot", "spacy", "torch"}


@contextlib.contextmanager
def skipping_missing_peers():
    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        if isinstance(cause, ModuleNotFoundError) and cause.name in PEERS:
            pytest.skip(f"{cause.name} is not installed", allow_module_level=True)
        raise


class ModuleWithPeers(pytest.Module):
    def collect(self):
        with skipping_missing_peers():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleWithPeers.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with skipping_missing_peers():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with skipping_missing_peers():
        return (yield)


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="for all that a test leaves unseeded")


@pytest.fixture(autouse=True)
def _fixed_entropy(request, monkeypatch):
    """A model without a seed draws the same one in every run, so no test passes by luck alone."""
    entropy = random.Random(f"{request.config.getoption('seed')} {request.node.nodeid}")
    monkeypatch.setattr(secrets, "randbits", entropy.getrandbits)
    monkeypatch.setattr(np.random.bit_generator, "randbits", entropy.getrandbits)
    np.random.seed(entropy.getrandbits(32))  # noqa: NPY002, scikit-learn draws from it


@pytest.fixture(params=[ISA] if os.environ.get("FASTVEC_ISA") else SUPPORTED)
def kernels(request):
    """Import a SIMD kernel for each instruction set that this CPU has, or for the chosen one."""
    return lambda name: importlib.import_module(f"fastvec._native.{request.param}.{name}")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def vectors(rng):
    matrix = rng.standard_normal((300, 17)) * rng.uniform(0.2, 5, (300, 1))
    return fv.Vectors([f"w{i}" for i in range(300)], matrix, np.arange(600, 0, -2))


@pytest.fixture
def served(tmp_path):
    """The URL at which `tmp_path` is served on the loopback address."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
