"""Options that are "auto", which each fit chooses from its data."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

from fastvec.base.estimator import Estimator
from fastvec.core.logging import log_info
from fastvec.core.state import State

if TYPE_CHECKING:
    from typing_extensions import Self

Auto = Literal["auto"]  # the value of an option that the fit is to choose


class AutoOptions(Estimator):
    """The base of a dataclass that chooses, from the data, each option that is "auto".

    A fit passes its choices to `_resolve_options`, and at its end sets `_fitted_options`. The
    model's own options stay "auto", so that a fit to other data chooses again.
    """

    _fitted_options: State  # as they were at the last fit, whatever `set_params` has done since
    _chosen_options: State = {}  # noqa: RUF012 (It is replaced, and never changed in place.)

    @property
    def options_(self) -> dict[str, Any]:
        """The options of the last fit, with the value that it chose in place of each "auto"."""
        self._check_fitted()
        return self._fitted_options | self._chosen_options

    def _resolve_options(self, choices: State) -> Self:
        """Return an unfitted copy in which each option that is "auto" has its value in `choices`.

        Call this inside `_fitting`. It logs those values, and records them for `options_`.
        """
        chosen = {name: value for name, value in choices.items() if self._is_auto(name)}
        if chosen:
            listed = ", ".join(f"{name}={value!r}" for name, value in chosen.items())
            log_info("%s: chose %s", type(self).__name__, listed)
        self._chosen_options = chosen
        return dataclasses.replace(self, **chosen)  # type: ignore[type-var]

    def _is_auto(self, name: str) -> bool:
        """Return whether an option is left to the fit."""
        return is_auto(getattr(self, name))

    def _restore_chosen_options(self, chosen: State) -> None:
        """Set the choices that a file holds. Wrong ones raise `ValueError`."""
        if not chosen.keys() <= self._fitted_options.keys():
            raise ValueError("its chosen options are damaged")
        self._chosen_options = chosen
        self._from_options(self.options_)  # This checks the chosen values.


def is_auto(value: object) -> bool:
    """Return whether an option's value is "auto". It may be an array, which `==` cannot take."""
    return isinstance(value, str) and value == "auto"
