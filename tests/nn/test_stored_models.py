"""Files that earlier versions wrote, whole and damaged."""

import copy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.io.container import read_state, write_state

STORED = Path(__file__).parents[1] / "stored/format-1"
IMAGES = np.arange(24.0).reshape(4, 2, 3) % 5
ROWS, LINES = IMAGES.reshape(4, 6), ["cat sat down", "dog ran"]
FILES = {
    "autoencoder": (-1.605304, ROWS),
    "autoencoder-sparse": (-4.829943, scipy.sparse.csr_array(ROWS)),
    "convautoencoder": (-1.542882, IMAGES),
    "recurrentautoencoder": (-1.74685, IMAGES),
    "recurrentautoencoder-tokens": (-6.057415, LINES),
    "windowlm": (2.149021, LINES),
}


def score(model, data):
    return model.perplexity(data) if isinstance(model, fv.WindowLM) else model.score(data)


def places(state, path=()):
    for name, value in state.items():
        yield (*path, name)
        if isinstance(value, dict):
            yield from places(value, (*path, name))


@pytest.mark.parametrize("name", FILES)
def test_whole(name):
    model, (expected, data) = fv.load(STORED / f"{name}.fv"), FILES[name]
    assert score(model, data) == pytest.approx(expected, rel=1e-4)
    assert len(model.loss_curve_) == 30


@pytest.mark.parametrize("name", FILES)
def test_an_edited_file_is_refused_or_still_works(name, tmp_path):
    with open(STORED / f"{name}.fv", "rb") as file:
        kind, state = read_state(file)
    n_scored = n_refused = 0
    for *parents, leaf in places(state):
        edited = branch = copy.deepcopy(state)
        for parent in parents:
            branch = branch[parent]
        old = branch[leaf]
        is_array = isinstance(old, np.ndarray)
        for new in [None, *([old[1:], old * 0, old * 99] if is_array else [-1, 0, 10**12, "x"])]:
            branch[leaf] = new
            write_state(tmp_path / "edited.fv", kind, edited)
            try:
                model = fv.load(tmp_path / "edited.fv")
            except ValueError:
                n_refused += 1
                continue
            assert "weights" not in parents or new.shape == old.shape
            if not {"tokenizer", "options", "integer"} & {*parents, leaf}:  # those change its input
                assert not np.isnan(score(model, FILES[name][1])), (parents, leaf, new)
                n_scored += 1
    assert min(n_scored, n_refused) >= 10
