"""Files of an `Index`, with and without an IVF, as a target for the fuzzer."""

import io
import pickle
from contextlib import contextmanager

import numpy as np
import pytest

import fastvec as fv
from fastvec.vectors.index.description import describe
from tests.vectors.index.conftest import force_probing

DIM = 12
N_IVF_ROWS = 4200
QUERIES = np.random.default_rng(1).standard_normal((130, DIM), np.float32)


@contextmanager
def _always_probing():
    with pytest.MonkeyPatch.context() as monkeypatch:
        force_probing(monkeypatch)
        yield


def _check_result(found, n_rows):
    assert ((found.rows >= -1) & (found.rows < n_rows)).all()
    assert list(map(len, found.keys)) == (found.rows >= 0).sum(axis=1).tolist()


def _queries(index, rng):
    """Yield searches of each kind."""
    mask = np.arange(len(index)) % rng.choice([2, 9]) == 0
    threshold = {"cosine": 0.9, "dot": 40, "euclidean": 1}[index.metric]
    yield lambda: _check_result(index.search(QUERIES[0], rng.choice([1, 10, 99])), len(index))
    yield lambda: _check_result(index.search(QUERIES, 3, among=mask), len(index))
    yield lambda: index.search(index.keys()[:2], exclude=[index.keys()[:3]] * 2)
    yield lambda: index.within(QUERIES[:3], threshold)
    yield lambda: index.duplicates(threshold, among=index.keys()[:50])


def _load_index(path, rng):
    with _always_probing():
        index = fv.Index.load(path)
        copy = path.with_name("copy.fv")
        yield lambda: (repr(index), describe(index))
        yield from _queries(index, rng)
        yield lambda: index.remove(index.keys()[1:4])
        yield lambda: index.add(index.keys()[:2], QUERIES[:2])
        yield from _queries(index, rng)
        yield lambda: (index.save(copy), fv.load(copy).search(QUERIES[0]))
        if rng.random() < 0.1:
            yield lambda: pickle.loads(pickle.dumps(index)).search(QUERIES[0])
            yield lambda: index.to_vectors().search(QUERIES[0])
            yield index.compact
            yield from _queries(index, rng)


def _seed(n_rows, key_type, is_calibrated=False, **options):
    """Return the file of an index that has a segment with removed rows, and a tail."""
    rng = np.random.default_rng(n_rows)
    keys = list(map(key_type, range(n_rows + 3)))
    index = fv.Index(DIM, **options)
    if is_calibrated:
        index.calibrate(QUERIES)
    centers = 2 * rng.standard_normal((20, DIM))
    index.add(keys[3:], centers[np.arange(n_rows) % 20] + rng.standard_normal((n_rows, DIM)))
    index.compact()
    index.add(keys[:5], QUERIES[: len(keys[:5])])
    assert bool(describe(index)["ivf_rows"]) == (n_rows == N_IVF_ROWS)
    index.save(file := io.BytesIO())
    return file.getvalue()


def indexes(folder):
    with _always_probing():
        seeds = [
            _seed(0, str),
            _seed(70, str, is_calibrated=True, recall=0.9),
            _seed(70, int, metric="dot", storage="float16"),
            *(_seed(70, int, metric="euclidean", storage=name) for name in ("int4", "pq")),
            _seed(N_IVF_ROWS, int, recall=0.9),
            _seed(N_IVF_ROWS, str, is_calibrated=True, metric="dot", recall=0.8),
            _seed(N_IVF_ROWS, int, metric="euclidean", recall=0.9, storage="float16"),
            _seed(N_IVF_ROWS, int, recall=0.9, storage="int8"),
        ]
    return [(seed, _load_index) for seed in seeds]
