import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_sample_weight

from fastvec.embed.classifier.inputs.labels import read_labels, text_weights


def lists_of(labels):
    return [part.tolist() for part in np.split(labels.classes[labels.ids], labels.offsets[1:-1])]


@pytest.mark.parametrize(
    "column",
    [list, tuple, iter, np.array, pd.Series, pd.Categorical, pd.DataFrame, pa.array, pd.array],
)
@pytest.mark.parametrize("values", [["b", "a", "b"], [10, -2, 10], [True, False, True]])
def test_any_column_gives_sorted_classes_of_its_own_type(column, values):
    labels = read_labels(column(values))
    assert labels.form == "single"
    assert labels.ids.tolist() == [1, 0, 1]
    assert labels.classes.tolist() == [values[1], values[0]]
    assert type(labels.classes[0].item()) is type(values[0])


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=5), min_size=1, max_size=8))
def test_lists_lose_only_their_repeats_and_their_order(lists):
    labels = read_labels(lists)
    assert labels.form == "lists"
    assert lists_of(labels) == [sorted(set(own)) for own in lists]


@pytest.mark.parametrize(
    "kind",
    [list, np.array, pd.DataFrame, scipy.sparse.csr_array, scipy.sparse.coo_matrix, np.bool_],
)
def test_an_indicator_matrix_has_a_label_for_each_column(kind):
    labels = read_labels(kind([[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]]))
    assert (labels.form, labels.classes.tolist()) == ("indicator", [0, 1, 2, 3])
    assert lists_of(labels) == [[0, 3], [], [1]]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", None], r"row 2 of y has no label \(it is None\)"),
        (["a", float("nan")], "row 1 of y has no label"),
        (np.array([1, 2, np.nan]), "row 2 of y has no label"),
        (pd.array([1, None]), "row 1 of y has no label"),
        ([None, "a"], "row 0 of y has no label"),
        (["a", " "], "row 1 of y has no label"),
        ([["a", "b"], [], ["a", None]], "row 2 of y has no label"),
        ([["a"], None], "row 1 of y has no label"),
        (["a", 1], "row 1 of y has the label 1, which is a number, but the first is a string"),
        ([1, True], "row 1 of y has the label True, which is a boolean"),
        ([1.0, 0.5], "row 1 of y has the label 0.5, but .* not continuous values"),
        ([1.0, np.inf], "row 1 of y has the label inf"),
        ([1, 2**63], "does not fit in 64 bits"),
        ([1, 10**400], "does not fit in 64 bits"),
        (["a", {"b": 1}], "row 1 of y has the label {'b': 1}, which is no string"),
        (np.array([[0, 1], [2, 0]]), "must hold 0 and 1, but row 1 of y has 2"),
        (pd.DataFrame([[0, 1], [None, 1]], dtype="Int64"), "but row 1 of y has nan"),
        (np.zeros((2, 2, 2)), "one or two dimensions"),
    ],
)
def test_a_wrong_label_is_refused_by_its_row(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "c": 0.5}, None])
def test_weights_are_those_of_scikit_learn_with_a_mean_of_one(class_weight):
    y = [*"aaaabbc"]
    expected = compute_sample_weight(class_weight, y)
    found = text_weights(read_labels(y), class_weight, np.full(len(y), 1e300))
    np.testing.assert_allclose(found, expected / expected.mean(), rtol=1e-6)


def test_a_text_has_the_mean_weight_of_its_labels():
    weights = text_weights(read_labels([["a", "b"], ["b"], []]), {"a": 5, "b": 3}, [1, 1, 2])
    np.testing.assert_allclose(weights, np.array([4, 3, 2]) / 3, rtol=1e-6)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        (None, [1, -1], "row 1 of sample_weight is -1"),
        (None, [np.nan, 1], "row 0 of sample_weight is nan"),
        (None, [1, 1, 1], r"2 texts, but sample_weight has the shape \(3,\)"),
        (None, [0, 0], "every weight in sample_weight is zero"),
        ({"A": 2}, None, "class_weight has 'A', which is not among the labels"),
        ({"a": 0}, [1, 0], "every text with a weight of zero"),
    ],
)
def test_wrong_weights_are_refused(class_weight, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        text_weights(read_labels(["a", "b"]), class_weight, sample_weight)
