"""The base of every class that has options and is fitted. It needs NumPy alone."""

from __future__ import annotations

import copy
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastvec.base import schema
from fastvec.base.encoding import decode, encode, encode_options
from fastvec.base.saving import Saveable
from fastvec.base.spellings import advice_for, scopes_of
from fastvec.core.memory import align_arrays
from fastvec.core.random import check_random_state
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit, count_threads
from fastvec.core.validation import check_choice
from fastvec.io.checksums import verify_mapped

if TYPE_CHECKING:
    from sklearn.utils import Tags
    from typing_extensions import Self

MAX_OPTION_REPR = 200  # characters; a longer value, such as a vocabulary, is cut short in `repr`


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's error of this name in a process that has not imported that.

    Being an `AttributeError`, it makes `hasattr(model, "vectors_")` False before a fit.
    """


class Estimator(Saveable):
    """Options, fits that fail cleanly, and `.fv` files, by scikit-learn's conventions.

    The options are the constructor's parameters, which it stores unchanged under the same names;
    a dataclass does that. A subclass checks them in `_check_options`, fits inside `_fitting`,
    lists what it learns in `_stored`, and calls `_check_fitted` before it uses that:

        _stored = {"components_": schema.floats("k", "d"), "n_components_": schema.length("k")}

        def fit(self, X, y=None):
            with self._fitting():
                X = check_rows(self, X, reset=True)
                self.components_ = ...
            return self

    `n_features_in_`, which is the length "d", and `feature_names_in_` are stored if they are set.
    State that no rule fits goes under a key of its own: extend `_state` and `_from_state`.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {}
    # Options that only `fit` needs. A file leaves them out if they cannot be stored.
    _fit_options: ClassVar[tuple[str, ...]] = ("random_state", "callback", "progress", "init")
    # Options that an earlier version stored without a check. A fitted model works with any value of
    # them, so only a fit checks them. Making a check stricter calls for an entry here.
    _once_unchecked: ClassVar[tuple[str, ...]] = ()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options by name.

        Parameters
        ----------
        deep : bool, default True
            Whether to add the options of each option that is an estimator, as `outer__inner`.

        Returns
        -------
        dict
            The value of each option.
        """
        options = {name: getattr(self, name) for name in self._option_defaults()}
        for name, value in list(options.items()):
            if deep and _is_estimator(value):
                options |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Change options. Their values are checked by the next `fit`.

        Parameters
        ----------
        **options : dict
            New values by name. `outer__inner` is an option of the estimator in option `outer`.

        Returns
        -------
        self
            This estimator.
        """
        for key in options:
            is_option = key in self._option_defaults()
            if not is_option and (advice := advice_for(f"{key}=", scopes_of(type(self)))):
                raise ValueError(f"{type(self).__name__} has no option {key!r}{advice}")
            check_choice("an option's name", key.partition("__")[0], self._option_defaults())
        nested: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in options.items():
            name, is_nested, inner_key = key.partition("__")
            if is_nested:
                nested[name][inner_key] = value
            else:
                setattr(self, name, value)
        for name, inner_options in nested.items():
            if not _is_estimator(inner := getattr(self, name)):
                raise ValueError(
                    f"cannot set {name}__{next(iter(inner_options))}: "
                    f"{name} is {inner!r:.60}, which has no options"
                )
            inner.set_params(**inner_options)
        return self

    @classmethod
    @cache
    def _option_defaults(cls) -> dict[str, object]:
        """Return the default of each named parameter of the constructor, in their order."""
        _, *parameters = inspect.signature(cls.__init__).parameters.values()
        return {
            parameter.name: parameter.default
            for parameter in parameters
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    def __repr__(self) -> str:
        """Show the call that makes this estimator, without the options that have their default."""
        changed = []
        for name, default in self._option_defaults().items():
            text = repr(getattr(self, name, default))
            if text != repr(default):
                ellipsis = "..." if len(text) > MAX_OPTION_REPR else ""
                changed.append(f"{name}={text[:MAX_OPTION_REPR]}{ellipsis}")
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted estimator with copies of the options, for `sklearn.base.clone`.

        A copy of `init` depends on no file, and one of a generator starts from the same state.
        """
        options = self.get_params(deep=False)
        return type(self)(**{name: _clone_option(name, value) for name, value in options.items()})

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import Tags, TargetTags  # Only scikit-learn calls this method.

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __getstate__(self) -> State:
        """Leave out a Dask `client`, since another process could not use its connection."""
        return {name: None if name == "client" else value for name, value in vars(self).items()}

    def __setstate__(self, state: State) -> None:
        vars(self).update(align_arrays(state))

    def _check_options(self) -> None:
        """Raise if an option is wrong. This runs before each fit."""

    def _check_stored_options(self) -> None:
        """Check the options for saving or loading, which leaves out those of `_once_unchecked`."""
        defaults = self._option_defaults()
        skipped = {name: defaults[name] for name in self._once_unchecked if name in defaults}
        stand_in = object.__new__(type(self))  # `copy.copy` would pass through the pickling hooks.
        vars(stand_in).update(vars(self) | skipped)
        stand_in._check_options()

    @contextmanager
    def _fitting(self, reset: bool = True) -> Iterator[None]:
        """Check the options, run a block that fits, and restore the earlier fit if that fails.

        With `reset`, the block starts without the earlier fitted attributes. It must assign new
        values to attributes, and not change the old ones in place.
        """
        self._check_options()
        check_random_state(getattr(self, "random_state", None))
        before = vars(self).copy()
        try:
            for name in before if reset else ():
                if _is_fitted_name(name) or name in self._stored:
                    delattr(self, name)
            with ThreadLimit(getattr(self, "n_jobs", -1)):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def __sklearn_is_fitted__(self) -> bool:
        """Return whether any fitted attribute is set. The last is the likeliest to be one."""
        return any(map(_is_fitted_name, reversed(vars(self))))

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted_error()

    def _not_fitted_error(self) -> Exception:
        """Return scikit-learn's error wherever a caller can name it, and otherwise its stand-in."""
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return error(f"this {type(self).__name__} is not fitted yet; call fit first")

    if not TYPE_CHECKING:  # A type checker would take any misspelt attribute as valid.

        def __getattr__(self, name: str) -> object:
            """Say that a missing fitted attribute is missing because there has been no fit."""
            if _is_fitted_name(name) and not self.__sklearn_is_fitted__():
                raise self._not_fitted_error()
            return object.__getattribute__(self, name)  # This raises the usual error.

    def _stored_rules(self) -> dict[str, schema.Rule]:
        """Return the rule of each attribute that a file holds."""
        return {"n_features_in_": schema.optional(schema.length("d")), **self._stored}

    def _check_stored(self) -> None:
        """Raise `ValueError` unless the options are valid and the fitted attributes agree."""
        self._check_stored_options()
        lengths: dict[str, int] = {}
        rules = {**self._stored_rules(), "feature_names_in_": schema.optional(schema.array("d"))}
        for name, rule in rules.items():
            try:
                rule(getattr(self, name, schema.MISSING), lengths)
            except ValueError as error:
                raise ValueError(f"its {name} {error}") from None
        if "d" in lengths and getattr(self, "n_features_in_", None) is None:
            raise ValueError("its n_features_in_ is missing")

    def _encoded_options(self) -> State:
        """Return the options as a file holds them."""
        return encode_options(self.get_params(deep=False), self._fit_options)

    def _state(self) -> State:
        self._check_fitted()
        self._check_stored()
        names = [name for name in self._stored_rules() if hasattr(self, name)]
        return {
            "options": self._encoded_options(),
            "fitted": {name: encode(getattr(self, name)) for name in names},
            "feature_names": list(getattr(self, "feature_names_in_", [])),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls._from_schema(state)

    @classmethod
    def _from_options(cls, options: State) -> Self:
        """Return an unfitted model with options from a file. Wrong ones raise `ValueError`."""
        if unknown := options.keys() - cls._option_defaults().keys():
            raise ValueError(f"it has the option {min(unknown)!r:.40}, which {cls.__name__} lacks")
        model = cls(**options)
        try:
            model._check_stored_options()
            count_threads(options.get("n_jobs"))
        except TypeError as error:  # This is how the checks refuse a value of the wrong type.
            raise ValueError(f"its options are damaged: {error}") from error
        return model

    @classmethod
    def _from_schema(cls, state: State, **other_options: object) -> Self:
        """Return a model with a state's options and the attributes of `_stored`, all checked."""
        verify_mapped(state)  # The rules read the arrays in any case.
        options = {name: decode(value) for name, value in state["options"].items()}
        model = cls._from_options(options | other_options)
        for name in model._stored_rules().keys() & state["fitted"].keys():
            setattr(model, name, decode(state["fitted"][name]))
        if state["feature_names"]:
            vars(model)["feature_names_in_"] = np.array(state["feature_names"], object)
        model._check_stored()
        return model


def _is_estimator(value: object) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _is_fitted_name(name: str) -> bool:
    """Return whether an attribute is named as a fitted one, such as `components_`."""
    return name.endswith("_") and not name.startswith("__")


def _clone_option(name: str, value: Any) -> object:
    """Return an option's value for a clone, which shares a connection or a callback's state."""
    if name in ("client", "callback"):
        return value
    return value.__sklearn_clone__() if isinstance(value, Estimator) else copy.deepcopy(value)
