"""Damaged sparse matrices are refused before any kernel follows their indices."""

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.base.registry import class_names
from fastvec.core.sparse import check_sparse
from tests.base.models import ROWS, fit, make, training_data

TAKE_SPARSE = [
    name
    for name in class_names("fastvec.reduce")
    if make(name).__sklearn_tags__().input_tags.sparse
]


def damaged(format, part, value, dense=ROWS):
    matrix = scipy.sparse.csr_array(dense).asformat(format)
    getattr(matrix, part)[1] = value
    return matrix


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("dense", [ROWS[:8], np.zeros((2, 3))])
def test_every_format_becomes_csr(format, dense):
    matrix = check_sparse(scipy.sparse.csr_array(dense).asformat(format))
    assert matrix.format == "csr"
    np.testing.assert_array_equal(matrix.toarray(), dense)


@pytest.mark.parametrize("value", [-1, 10**9])
@pytest.mark.parametrize(
    ("format", "part"),
    [("coo", "row"), ("coo", "col")]
    + [(format, part) for format in ("csr", "csc", "bsr") for part in ("indices", "indptr")],
)
def test_a_wild_index_is_refused(format, part, value):
    with pytest.raises(ValueError, match="the sparse matrix is damaged"):
        check_sparse(damaged(format, part, value))


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("name", TAKE_SPARSE)
def test_every_reducer_checks_sparse_rows(name, format):
    model, matrix = fit(make(name)), damaged(format, "indices", 10**9)
    with pytest.raises(ValueError, match="an index lies outside its shape"):
        model.transform(matrix)
    with pytest.raises(ValueError, match="an index lies outside its shape"):
        model.fit(matrix, *training_data(name)[1:])


def test_glove_checks_its_counts():
    with pytest.raises(ValueError, match="an index lies outside its shape"):
        fv.GloVe(2).fit(damaged("csc", "indices", 10**9, ROWS[:6]))
