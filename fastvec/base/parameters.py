"""scikit-learn's way with options, for dataclasses that should not have to import it."""

import dataclasses
from typing import Any, TypeVar

from fastvec.core.validation import check_choice

T = TypeVar("T", bound="Options")


class NotFittedError(ValueError, AttributeError):
    """Both, as scikit-learn's is, so that `hasattr(model, "vectors_")` is False."""


@dataclasses.dataclass(eq=False, repr=False)
class Options:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options, as a scikit-learn estimator does."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self: T, **options: Any) -> T:
        for name, value in options.items():
            check_choice("an option's name", name, self.get_params())
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"
