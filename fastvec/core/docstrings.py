"""Text that the docstrings of several public classes and functions share."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from fastvec.core.patterns import lazy_pattern

Documented = TypeVar("Documented", bound=Callable[..., Any])

PLACEHOLDER = lazy_pattern(r"^( *)\{(\w+)\}$", re.MULTILINE)
SHARED_ENTRIES = {
    "n_jobs": """
        n_jobs : int or None, default -1
            The number of threads. -1 is every CPU that the process may use, -2 is all but one, and
            None is one.
    """,
    "random_state": """
        random_state : int, numpy.random.Generator, numpy.random.RandomState or None
            Seeds the random draws. An integer gives the same result in every call. A generator is
            advanced by each call, and None gives a different result each time.
    """,
    "progress": """
        progress : bool or "auto", default "auto"
            Whether to show a progress bar. "auto" shows one in a terminal or a notebook.
    """,
    "skip_unknown": """
        skip_unknown : bool, default False
            Whether to pass over unknown keys, in place of raising `KeyError`.
    """,
    "n_features_in_": """
        n_features_in_ : int
            The number of columns that `fit` was given.
    """,
    "feature_names_in_": """
        feature_names_in_ : ndarray of str
            The names of those columns. It is set only if they came in a table with names.
    """,
    "ignored_y": """
        y : None
            Not used. It lets the estimator stand in a scikit-learn pipeline.
    """,
}


def fill_docstring(*entries: dict[str, str]) -> Callable[[Documented], Documented]:
    """Return a decorator that replaces each line `{name}` of a docstring by that entry.

    Entries come from the given dictionaries, and then from `SHARED_ENTRIES`.
    """
    known = SHARED_ENTRIES.copy()
    for more in entries:
        known.update(more)

    def expand(placeholder: re.Match[str]) -> str:
        indent, name = placeholder.groups()
        lines = inspect.cleandoc(known[name]).strip().split("\n")
        return "\n".join([line and indent + line for line in lines])

    def decorate(documented: Documented) -> Documented:
        if documented.__doc__:  # `python -OO` removes docstrings.
            documented.__doc__ = PLACEHOLDER.sub(expand, documented.__doc__)
        return documented

    return decorate
