import logging
import pickle
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import fastvec as fv
from fastvec.core.validation import check_integer
from fastvec.embed.trainer import AutoTrainer


@dataclass(eq=False, repr=False)
class Toy(AutoTrainer):
    """Chooses as many epochs as there are keys."""

    _added_options: ClassVar = {"center": False}

    epochs: object = "auto"
    center: object = "auto"

    def fit(self, keys):
        with self._fitting(reset=False):
            resolved = self._resolve_options({"epochs": len(keys), "center": True})
            self._set_vectors(fv.Vectors(keys, np.full((len(keys), 1), resolved.epochs)))
        return self

    def _check_options(self):
        if not self._is_auto("epochs"):
            check_integer("epochs", self.epochs, 1)


def test_only_what_is_auto_is_chosen_and_each_fit_chooses_again(caplog):
    model = Toy(center=False)
    assert not hasattr(model, "options_")
    with caplog.at_level(logging.INFO, "fastvec"):
        model.fit(["a", "b"])
    assert caplog.messages == ["Toy: chose epochs=2"]
    assert (model.epochs, model.options_["epochs"], model.options_["center"]) == ("auto", 2, False)
    assert Toy(**model.options_).fit(["a"]).vectors_["a"] == 2
    assert model.fit(["a", "b", "c"]).options_["epochs"] == 3


def test_the_choices_outlast_new_options_a_failed_fit_and_saving():
    model = Toy().fit(["a", "b"])
    options = model.options_
    with pytest.raises(ValueError, match="'a'"):
        model.fit(["a", "a", "a"])
    model.set_params(epochs=7)
    for same in (model, Toy._from_state(model._state()), pickle.loads(pickle.dumps(model))):
        assert same.options_ == options


@pytest.mark.parametrize("chosen", [{"epochs": -1}, {"epochs": "x"}, {"checkpoint": "file"}])
def test_damaged_choices_are_refused(chosen):
    with pytest.raises(ValueError, match=r"epochs|damaged"):
        Toy._from_state(Toy().fit(["a"])._state() | {"chosen_options": chosen})


def test_a_model_from_before_an_option_keeps_its_behaviour():
    model = Toy(epochs=1).fit(["a"])
    del model.center, model._fitted_options["center"], model._chosen_options
    state = model._state()
    del state["chosen_options"]
    for old in (Toy._from_state(state), pickle.loads(pickle.dumps(model))):
        assert old.center is old.options_["center"] is False
