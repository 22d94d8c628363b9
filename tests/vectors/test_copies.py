"""Pickles and copies hold their data. Only a message to a worker refers to a file."""

import copy
import io
import multiprocessing
import os
import pickle
import shutil
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pytest
from joblib.externals.loky.backend import reduction as loky
from sklearn.base import clone

import fastvec as fv
from fastvec.io import container

STORED = sorted((Path(__file__).parents[1] / "stored").glob("*/*.fv"))


def through_joblib(value):
    file = io.BytesIO()
    joblib.dump(value, file)
    return lambda: joblib.load(io.BytesIO(file.getvalue()))


def through(module):
    def start(value):
        data = module.dumps(value)
        return lambda: pickle.loads(data)

    return start


def through_deepcopy(value):
    twin = copy.deepcopy(value)
    return lambda: twin


# Each takes an object, and returns a function that gives its copy later.
COPIERS = [through(pickle), through(cloudpickle), through_joblib, through_deepcopy]


@pytest.fixture(autouse=True)
def _map_small_files(monkeypatch):
    monkeypatch.setattr(container, "MAX_UNMAPPED", 0)


@pytest.fixture
def path(tmp_path, vectors):
    vectors.save(tmp_path / "v.fv")
    return tmp_path / "v.fv"


def destroy(path):
    """Overwrite a file in place, which whatever maps it sees, and delete it."""
    with open(path, "r+b") as file:
        file.write(b"\x7f" * path.stat().st_size)
    path.unlink()


def arrays_of(state, prefix=""):
    for name, value in state.items():
        if isinstance(value, dict):
            yield from arrays_of(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and name not in ("codes", "directions"):
            yield prefix + name, value.tobytes()


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_copies_of_every_kind_outlive_the_file(stored, tmp_path):
    path = Path(shutil.copy(stored, tmp_path))
    loaded = fv.load(path)
    wanted = dict(arrays_of(loaded._state()))
    copies = [copier(loaded) for copier in COPIERS]
    destroy(path)
    for finish in copies:
        assert dict(arrays_of(finish()._state())) == wanted


@pytest.mark.parametrize(
    "derive",
    [lambda v: v, lambda v: v.head(9), lambda v: v.normalize(), lambda v: v.astype("float16")],
)
def test_pipelines_and_clones_outlive_the_file(path, vectors, derive):
    loaded, wanted = derive(fv.load(path)), derive(vectors)
    embedder = fv.TextEmbedder(loaded).fit([])
    copies = [copier(embedder) for copier in COPIERS]
    clones = clone(embedder), clone(fv.Word2Vec(17, init=loaded))
    destroy(path)
    for finish in copies:
        np.testing.assert_array_equal(finish().transform([["w3"]]), wanted[["w3"]])
    assert clones[0].vectors == clones[1].init == wanted
    assert clones[0].vectors.most_similar("w1") == wanted.most_similar("w1")


@pytest.mark.parametrize("copier", COPIERS)
def test_damage_is_not_copied(path, copier):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        copier(fv.load(path))


def test_clones_share_one_copy(path, vectors):
    embedder = fv.TextEmbedder(fv.load(path))
    first = clone(embedder)
    assert clone(embedder).vectors is first.vectors is clone(first).vectors
    assert copy.deepcopy(vectors) is vectors


@pytest.mark.parametrize("dumps", [ForkingPickler.dumps, loky.dumps])
def test_a_worker_gets_a_reference_while_the_file_is_unchanged(path, vectors, dumps):
    embedder = fv.TextEmbedder(fv.load(path))
    for sent in embedder, clone(embedder):
        message = dumps(sent)
        assert len(message) < 1000
        assert pickle.loads(message).vectors == vectors
    vectors.center().save(path)
    assert pickle.loads(dumps(embedder)).vectors == vectors


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_message_survives_a_save_while_it_waits(path, vectors):
    loaded = fv.load(path)
    message = bytes(ForkingPickler.dumps(loaded))
    vectors.center().save(path)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(pickle.loads, [message]) == vectors
    n_open = len(os.listdir("/dev/fd"))
    del loaded
    assert len(os.listdir("/dev/fd")) < n_open
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(message)
