"""The base of every scikit-learn transformer here: fits that fail cleanly, and `.fv` files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastvec.base import schema
from fastvec.core.memory import align_arrays
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit
from fastvec.io.checksums import verify_mapped
from fastvec.io.container import Saveable


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, Saveable):
    """A subclass names its `_kind`, lists what it learns in `_stored`, and fits in `_fitting`:

        _kind = "PCA"
        _stored = {"components_": stored.floats("k", "d"), "n_components_": stored.length("k")}

        def fit(self, X, y=None):
            with self._fitting():
                X = validate_data(self, X)
                self.components_ = ...
            return self

    `n_features_in_`, which is the length "d", and `feature_names_in_` are stored if they are set.
    State that no rule fits goes under a key of its own: extend `_state` and `_from_state`.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {}
    # Options that `transform` does not need. A file leaves them out if they cannot be stored.
    _fit_options: ClassVar[tuple[str, ...]] = ("random_state", "callback", "progress", "init")

    def _check_options(self) -> None:
        """Raise if an option is wrong. This runs before each fit, and on saving and loading."""

    @contextmanager
    def _fitting(self, reset: bool = True) -> Iterator[None]:
        """Forget the earlier fit if `reset`, and bring it back whole if the block fails.

        The block must assign new values to attributes, and not change the old ones in place.
        """
        self._check_options()
        before = vars(self).copy()
        try:
            for name in before if reset else ():
                if name.endswith("_") or name in self._stored:
                    delattr(self, name)
            with ThreadLimit(getattr(self, "n_jobs", -1)):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    def __setstate__(self, state: State) -> None:
        super().__setstate__(align_arrays(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _rules(self) -> dict[str, schema.Rule]:
        return {"n_features_in_": schema.optional(schema.length("d")), **self._stored}

    def _check_stored(self) -> None:
        """Raise `ValueError` unless the fitted attributes fit together."""
        self._check_options()
        lengths: dict[str, int] = {}
        rules = {**self._rules(), "feature_names_in_": schema.optional(schema.array("d"))}
        for name, rule in rules.items():
            try:
                rule(getattr(self, name, schema.MISSING), lengths)
            except ValueError as error:
                raise ValueError(f"its {name} {error}") from None
        if "d" in lengths and getattr(self, "n_features_in_", None) is None:
            raise ValueError("its n_features_in_ is missing")

    def _state(self) -> State:
        check_is_fitted(self)
        self._check_stored()
        options = {}
        for name, value in self.get_params(deep=False).items():
            try:
                options[name] = schema.encode(value)
            except TypeError as error:
                if name not in self._fit_options:
                    raise ValueError(
                        f"cannot save the option {name}: {error} in a .fv file; use pickle"
                    ) from None
        names = [name for name in self._rules() if hasattr(self, name)]
        return {
            "options": options,
            "fitted": {name: schema.encode(getattr(self, name)) for name in names},
            "feature_names": list(getattr(self, "feature_names_in_", [])),
        }

    @classmethod
    def _from_state(cls, state: State) -> Any:
        verify_mapped(state)  # The rules read the arrays in any case.
        model = cls(**{name: schema.decode(value) for name, value in state["options"].items()})
        for name in model._rules().keys() & state["fitted"].keys():
            setattr(model, name, schema.decode(state["fitted"][name]))
        if state["feature_names"]:
            model.feature_names_in_ = np.array(state["feature_names"], object)
        model._check_stored()
        return model
