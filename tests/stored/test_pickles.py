"""Pickles that earlier versions wrote. They are never rewritten, and must give the same answers."""

import gzip
import importlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec._old_pickles import MOVED_NAMES, resolve
from tests.stored.answers import answer

# Each file maps a description to a pickled object, and to the answer that the object gave.
PICKLES = {
    f"{name}, {path.name.partition('.')[0]}": entry
    for path in sorted((Path(__file__).parent / "pickles").glob("every-class-*.pickle.gz"))
    for name, entry in pickle.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_gives_the_answer_that_it_gave(name):
    data, expected = PICKLES[name]
    model = pickle.loads(data)
    tolerance = 1e-2 if "SNE" in name else 1e-4  # Placing a point on a map amplifies rounding.
    np.testing.assert_allclose(answer(model), expected, tolerance, tolerance)
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(answer(again), expected, tolerance, tolerance)


@pytest.mark.parametrize("old", MOVED_NAMES)
def test_pickle_finds_each_moved_name(old):
    module, _, name = f"fastvec.{old}".rpartition(".")
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is resolve(MOVED_NAMES[old])


@pytest.mark.parametrize("name", ["bias", "evaluate"])
def test_the_analysis_modules_import_by_their_public_names(name):
    assert importlib.import_module(f"fastvec.{name}") is getattr(fv, name)
    assert getattr(fv, name).__name__ == f"fastvec.analysis.{name}"
