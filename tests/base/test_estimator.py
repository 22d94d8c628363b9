from typing import ClassVar

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastvec.base import schema
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.io.container import read_state


class Toy(SklearnTransformer):
    _kind = "Toy"
    _stored: ClassVar = {
        "components_": schema.floats("k", "d", sparse=True),
        "n_components_": schema.length("k"),
        "extra_": schema.optional(schema.plain(float)),
    }

    def __init__(self, option=None, random_state=None):
        self.option = option
        self.random_state = random_state

    def fit(self, X, y=None):
        with self._fitting():
            self.components_ = validate_data(self, X, accept_sparse="csr")
            self.n_components_ = self.components_.shape[0]
            if y is not None:
                raise KeyboardInterrupt
        return self


def reopened(model, path):
    model.save(path / "toy.fv")
    with open(path / "toy.fv", "rb") as file:
        return Toy._from_state(read_state(file)[1])


@pytest.mark.parametrize(
    "option",
    [
        (1, 2),
        [],
        ["", "é", "a.b\n", "\ud800"],
        frozenset({"the"}),
        {"a.b": 0, "type": 1},
        [np.ones(2), {"x": None}, 2**70],
        float("inf"),
        np.float32,
        np.arange(6.0).reshape(2, 3).T,
        np.array(["cat", "dog"]),
        np.array(["cat", 3], object),
        np.array([True, False]),
        np.arange(3, dtype=np.int8),
    ],
)
def test_options_come_back_as_they_were(option, tmp_path):
    assert repr(reopened(Toy(option).fit(np.eye(2)), tmp_path).option) == repr(option)


def test_only_options_that_transform_does_not_need_are_left_out(tmp_path):
    model = Toy(random_state=np.random.RandomState(0)).fit(scipy.sparse.eye_array(3))
    loaded = reopened(model, tmp_path)
    assert loaded.random_state is None
    np.testing.assert_array_equal(loaded.components_.toarray(), np.eye(3))
    with pytest.raises(ValueError, match="cannot save the option option"):
        reopened(model.set_params(option=len), tmp_path)
    with pytest.raises(NotFittedError):
        Toy().save(tmp_path / "toy.fv")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("components_", np.ones((2, 3))),
        ("components_", np.ones(2)),
        ("components_", np.full((2, 2), np.nan)),
        ("components_", np.ones((2, 2), int)),
        ("components_", None),
        ("n_components_", 3),
        ("extra_", "text"),
    ],
)
def test_attributes_that_do_not_fit_together_are_refused(name, value):
    state = Toy().fit(np.eye(2))._state()
    state["fitted"][name] = value
    with pytest.raises(ValueError, match=name):
        Toy._from_state(state)


def test_a_failed_fit_keeps_the_earlier_one_and_a_good_one_replaces_it():
    model = Toy().fit(np.eye(2))
    model.extra_ = 1.0
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.eye(3), "fail")
    assert (model.n_features_in_, model.n_components_, model.extra_) == (2, 2, 1.0)
    assert not hasattr(model.fit(np.eye(3)), "extra_")
