"""What an object is saved as, and checks of the values that come back from a file.

A header is JSON from outside, so its structure is compared with a layout before any code reads it.
A `TypeError` or `KeyError` after that is a fault of fastvec's, and is never reported as damage.

A layout is one of these:

- None, or a type: the value has exactly that type, so True is no `int`, and an array has an axis;
- `object`: the value is anything;
- a tuple of layouts: the value fits the first that is for its type;
- a list of one layout: the value is a list whose items all fit;
- a dictionary of layouts: the value is a dictionary with at least these keys, whose values fit;
- a function: the value is a dictionary, which fits the layout that the function returns for it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

State = dict[str, Any]
"""JSON values and arrays, in dictionaries to any depth."""

Layout: TypeAlias = "type | tuple[Layout, ...] | list[Layout] | Fields | Choice | None"
Fields: TypeAlias = "dict[str, Layout]"
Choice: TypeAlias = "Callable[[State], Layout]"


class Absent:
    """The layout of a key that a dictionary lacks. `(dict, Absent)` is an optional dictionary."""


def check_layout(value: object, layout: Layout, place: str = "state") -> None:
    """Raise `ValueError` unless a value from a header fits a layout. `place` names the value."""
    for choice in layout if isinstance(layout, tuple) else (layout,):
        if _is_for(choice, value):
            break
    else:
        problem = "is missing" if isinstance(value, Absent) else f"cannot be {value!r:.40}"
        raise ValueError(f"its header is damaged: {place:.200} {problem}")
    if isinstance(choice, dict) and isinstance(value, dict):
        for key, inner in choice.items():
            check_layout(value[key] if key in value else Absent(), inner, f"{place}.{key}")
    elif isinstance(choice, list) and isinstance(value, list):
        for item in value:
            check_layout(item, choice[0], f"an item of {place}")
    elif callable(choice) and not isinstance(choice, type) and isinstance(value, dict):
        check_layout(value, choice(value), place)


def _is_for(layout: Layout, value: object) -> bool:
    """Return whether a layout, which is not a tuple, is for values of this one's type."""
    if layout is object:
        return not isinstance(value, Absent)
    if layout is np.ndarray:
        return isinstance(value, np.ndarray) and value.ndim > 0
    if isinstance(layout, type):
        return type(value) is layout
    return type(value) is (dict if callable(layout) else type(layout))


def exactly(fields: Fields) -> Layout:
    """Return the layout of a dictionary that has these keys and no others."""
    return lambda state: dict.fromkeys(state, Absent) | fields


def each_value(layout: Layout) -> Layout:
    """Return the layout of a dictionary with any keys, whose values all fit `layout`."""
    return lambda state: dict.fromkeys(state, layout)


def numbered(layout: Layout) -> Layout:
    """Return the layout of a list that is stored as a dictionary with the keys "0", "1", ..."""
    return lambda state: {str(number): layout for number in range(len(state))}


def by_key(key: str, with_key: Layout, without_key: Layout) -> Layout:
    """Return the layout of a dictionary of two forms, which are told apart by a key."""
    return lambda state: with_key if key in state else without_key


def by_tag(key: str, layouts: Fields) -> Layout:
    """Return the layout of a dictionary of several forms, one of which its `key` names.

    A tag that is not listed passes, so that the reader can say that it does not know it.
    """
    return lambda state: (
        layouts.get(tag, {}) if isinstance(tag := state.get(key), str) else {key: str}
    )


def check_stored_array(array: object, dtype: DTypeLike, *shape: int | None) -> np.ndarray:
    """Return an array from a file if it has this type and shape, where None is any length."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"it holds {array!r:.40} in place of an array")
    if array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"an array has type {array.dtype} and shape {array.shape}")
    if any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)):
        raise ValueError(f"an array has shape {array.shape} in place of {shape}")
    return array


def is_sorted(values: np.ndarray) -> bool:
    """Return whether `values` never decrease. It compares them, since `np.diff` can overflow."""
    return bool((values[1:] >= values[:-1]).all())


def sorted_distinct(values: np.ndarray) -> np.ndarray:
    """Return what `np.unique` does for integers. That function takes 8 ms to import `numpy.ma`."""
    ordered = np.sort(values, axis=None)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def state_arrays(state: object) -> list[np.ndarray]:
    """Return all the arrays in a state, at any depth."""
    if isinstance(state, dict):
        return [array for value in state.values() for array in state_arrays(value)]
    return [state] if isinstance(state, np.ndarray) else []
