"""An index as programs use it: with columns of tables, saved again and again, and forked."""

import multiprocessing
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import fastvec as fv

MATRIX = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)


@pytest.mark.parametrize(
    "form",
    [
        iter,
        np.asfortranarray,
        np.ma.array,
        scipy.sparse.csr_array,
        lambda matrix: pd.Series(list(matrix)),
        lambda matrix: pd.DataFrame(matrix).astype("Float64"),
        lambda matrix: pa.chunked_array([matrix.tolist()]),
    ],
)
def test_rows_come_in_many_forms(form):
    index = fv.Index(3, recall=0.9)
    index.calibrate(form(MATRIX))
    index.add(pd.Series(range(120)), form(MATRIX))
    np.testing.assert_array_equal(index[range(120)], MATRIX)


@pytest.mark.parametrize(
    ("keys", "matrix", "message"),
    [
        (b"ab", MATRIX[:2], "got bytes"),
        (pd.DataFrame({"id": ["a"]}), MATRIX[:1], "got DataFrame"),
        (1.5, MATRIX[0], "got float"),
        (["a", "b"], [[1, 2, 3], [1, 2]], "equally long rows"),
        (["a", "b"], pd.Series([[1, 2, 3], None]), "equally long rows"),
        (["a", "b"], np.ma.masked_greater(MATRIX[:2], 0), "masked"),
        (["a", "b"], MATRIX[:2].astype("m8[s]"), "real numbers"),
    ],
)
def test_what_only_looks_like_keys_or_rows_is_refused(keys, matrix, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fv.Index(3).add(keys, matrix)


@pytest.mark.parametrize("storage", ["float32", "float16", "int8"])
def test_saving_after_each_change_leaves_few_segments(tiny_tail, tmp_path, storage):
    index, expected = fv.Index(3, storage=storage), {}
    for step, row in enumerate(MATRIX[:60]):
        key = step - 1 if step % 5 == 4 else step
        index.add(key, row)
        expected.pop(key, None)
        expected[key] = row
        index.save(tmp_path / "index.fv")
        index = fv.load(tmp_path / "index.fv")
        assert len(index._snapshot.segments) <= 4
    assert index.keys() == list(expected)
    np.testing.assert_allclose(index[list(expected)], list(expected.values()), atol=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_change_can_make_its_own():
    index = fv.Index(3)
    child = multiprocessing.get_context("fork").Process(target=index.add, args=("a", MATRIX[0]))
    with index._change_lock:
        child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
