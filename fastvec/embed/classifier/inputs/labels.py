"""The labels that a user gives, as checked ids, and the weights that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.core.keys import SETS, as_iterated, as_list
from fastvec.core.sparse import is_sparse
from fastvec.core.state import sorted_distinct
from fastvec.io.tables.recognition import is_missing

Form = Literal["single", "lists", "indicator"]
"""Whether a text has one label, a list of labels, or a row with 0 or 1 for each label."""

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None
Place = Callable[[int], str]  # names a row, counted from 0, in an error

LIST_TYPES = list, tuple, np.ndarray, *SETS
# The labels of one model are all of one of these kinds. A bool is also an int, and so comes first.
LABEL_KINDS: dict[str, tuple[type, ...]] = {
    "a string": (str,),
    "a boolean": (bool, np.bool_),
    "a number": (int, float, np.integer, np.floating),
}


class Labels(NamedTuple):
    """Text `i` has the labels `classes[ids[offsets[i]:offsets[i + 1]]]`, which all differ."""

    classes: np.ndarray  # sorted
    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    form: Form

    @classmethod
    def from_ids(
        cls, values: np.ndarray, ids: np.ndarray, lengths: np.ndarray, form: Form
    ) -> Labels:
        """Sort the `values` that `ids` refer to, and drop the repeats among a text's labels."""
        classes, new_ids = np.unique(values, return_inverse=True)
        ids = new_ids[ids]
        if lengths.max(initial=0) > 1:
            texts = np.repeat(np.arange(len(lengths)), lengths)
            texts, ids = np.divmod(sorted_distinct(texts * len(classes) + ids), len(classes))
            lengths = np.bincount(texts, minlength=len(lengths))
        return cls(classes, ids.astype(np.int32), np.append([0], lengths.cumsum()), form)

    @property
    def n_texts(self) -> int:
        return len(self.offsets) - 1

    @property
    def owners(self) -> NDArray[np.intp]:
        """The number of the text that each of `ids` belongs to."""
        return np.repeat(np.arange(self.n_texts), np.diff(self.offsets))

    def restricted_to(self, is_kept: NDArray[np.bool_]) -> tuple[Labels, NDArray[np.bool_]]:
        """Drop the other classes, and texts that then have no label. Also mark which stay."""
        stays = is_kept[self.ids]
        lengths = np.bincount(self.owners[stays], minlength=self.n_texts)
        ids = (is_kept.cumsum() - 1)[self.ids[stays]]
        form = self.form if lengths.max(initial=0) > 1 else "single"
        return Labels.from_ids(self.classes[is_kept], ids, lengths[lengths > 0], form), lengths > 0

    def for_model(self, classes: np.ndarray, form: Form) -> Labels:
        """Take the columns of an indicator matrix for the classes of a model fitted to labels."""
        if self.form != "indicator" or form == "indicator":
            return self
        if len(self.classes) != len(classes):
            raise ValueError(
                f"y has {len(self.classes):,} columns, but the model has {len(classes):,} classes"
            )
        return self._replace(classes=classes, form="lists")

    def with_classes(self, known: np.ndarray) -> Labels:
        """Return the labels in the type of the `known` classes, which join their own."""
        own = _as_type_of(self.classes, known)
        classes = np.union1d(known, own)
        ids = classes.searchsorted(own).astype(np.int32)[self.ids]
        return self._replace(classes=classes, ids=ids)


class LabelCollector:
    """Gathers the labels of a source, a batch at a time."""

    def __init__(self) -> None:
        self._id_of_value: dict[Any, int] = {}
        self._kind: str | None = None
        self._ids = [np.empty(0, np.int32)]
        self._lengths = [np.empty(0, np.int32)]
        self._has_lists = False
        self.are_from_csv = False  # whether numbers and booleans have come as strings

    def add(self, cells: list[Any], place: Place) -> None:
        """Add the label, or the list of labels, of each of some texts."""
        values = cells
        lengths = np.ones(len(cells), np.int32)
        types = set(map(type, cells))
        if any(issubclass(kind, LIST_TYPES) for kind in types):
            lists = [as_list(cell) if isinstance(cell, LIST_TYPES) else [cell] for cell in cells]
            values = list(chain.from_iterable(lists))
            lengths = np.fromiter(map(len, lists), np.int32, len(lists))
            types = set(map(type, values))
            self._has_lists = True
        if values:
            self._kind = self._kind or _kind_of(type(values[0]))
        is_one_kind = self._kind and all(_kind_of(kind) == self._kind for kind in types)
        new = set(values).difference(self._id_of_value) if is_one_kind else values
        if any(map(self._problem, new)):
            position = next(i for i, value in enumerate(values) if self._problem(value))
            row = int(lengths.cumsum().searchsorted(position, "right"))
            raise ValueError(f"{place(row)} {self._problem(values[position])}")
        self._ids.append(self._ids_of(values, new))
        self._lengths.append(lengths)

    def add_ids(self, values: list[str], ids: np.ndarray, lengths: np.ndarray) -> None:
        """Add texts that have `lengths` labels each. `ids` are positions in `values`."""
        self._ids.append(self._ids_of(values, values)[ids])
        self._lengths.append(lengths)

    def _ids_of(self, values: list[Any], new: Iterable[Any]) -> NDArray[np.int32]:
        """Return the id of each value, after giving one to each of `new` that has none."""
        for value in new:
            self._id_of_value.setdefault(value, len(self._id_of_value))
        return np.fromiter(map(self._id_of_value.__getitem__, values), np.int32, len(values))

    def _problem(self, value: Any) -> str:
        """Return the end of the error for a value that is no label here, or else ""."""
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            return f"has no label (it is {value!r}); drop that row, or give it one"
        if (kind := _kind_of(type(value))) is None:
            return f"has the label {value!r:.60}, which is no string, integer or boolean"
        if kind != self._kind:
            return f"has the label {value!r:.60}, which is {kind}, but the first is {self._kind}"
        if isinstance(value, float | np.floating) and not float(value).is_integer():
            return f"has the label {value}, but a classifier takes classes, not continuous values"
        if kind == "a number" and not -(2**63) <= int(value) < 2**63:
            return f"has the label {value}, which does not fit in 64 bits; pass it as a string"
        return ""

    def labels(self) -> Labels:
        """Return all that was added."""
        values = np.array(list(self._id_of_value))
        labels = Labels.from_ids(
            _parse_cells(values) if self.are_from_csv else values,
            np.concatenate(self._ids),
            np.concatenate(self._lengths),
            "lists",
        )
        is_single = not self._has_lists and (np.diff(labels.offsets) == 1).all()
        return labels._replace(form="single") if is_single else labels


def _kind_of(label_type: type) -> str | None:
    """Return which of `LABEL_KINDS` a type belongs to, if any."""
    return next((name for name, own in LABEL_KINDS.items() if issubclass(label_type, own)), None)


def _parse_cells(cells: np.ndarray) -> np.ndarray:
    """Return strings as booleans or integers, if all are written as Python writes those."""
    for dtype in bool, np.int64:
        if (parsed := parse_labels(cells, np.dtype(dtype))) is not None:
            return parsed
    return cells


def label_names(classes: np.ndarray) -> list[str]:
    """Return labels as the strings that a model and fastText's files hold."""
    is_float = classes.dtype.kind == "f"  # All such labels are whole.
    return list(map(str, map(int, classes.tolist()) if is_float else classes.tolist()))


def parse_labels(names: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """Undo `label_names`, or return None if some name stands for no label of that type."""
    if dtype.kind == "U":
        return names
    try:
        values = names == "True" if dtype.kind == "b" else names.astype(np.int64).astype(dtype)
    except (ValueError, OverflowError):
        return None
    return values if label_names(values) == names.tolist() else None


def _as_type_of(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return labels in a type that compares with `known`, such as 1 for the "1" of a file."""
    if known.dtype.kind == "U":
        return np.array(label_names(values), str)
    if values.dtype.kind != "U":
        same = values.astype(known.dtype)
        return same if (same == values).all() else values
    if (parsed := parse_labels(values, known.dtype)) is None:
        raise ValueError(
            f"the labels, such as {values[-1].item()!r:.60}, are strings, but the model's "
            f"are like {known[0].item()!r}"
        )
    return parsed


def read_labels(y: Any, name: str = "y") -> Labels:
    """Check a label for each text, a list of labels for each, or an indicator matrix."""
    if isinstance(y, Labels):
        return y
    if isinstance(y, (str, bytes, Mapping, *SETS)) or not isinstance(y, Iterable):
        advice = "; name a table's column with label=" if isinstance(y, str) else ""
        raise TypeError(f"{name} must be a list or an array of labels; got {y!r:.60}{advice}")
    if is_sparse(y):
        return _read_indicator(y)
    if hasattr(y, "columns") or getattr(y, "ndim", 1) > 1:
        y = np.asarray(y)
        if y.ndim != 2 or y.shape[1] != 1:
            return _read_indicator(y)
        y = y[:, 0]
    cells = y.tolist() if hasattr(y, "tolist") else as_iterated(y)
    if _is_listed_indicator(cells):
        return _read_indicator(np.array(cells))
    collector = LabelCollector()
    collector.add(cells, lambda row: f"row {row:,} of {name}")
    labels = collector.labels()
    if isinstance(dtype := getattr(y, "dtype", None), np.dtype) and dtype.kind in "iuf":
        return labels._replace(classes=labels.classes.astype(dtype))
    return labels


def _is_listed_indicator(cells: list[Any]) -> bool:
    """Return whether all cells are lists of one length, above 1, that hold only 0 and 1."""
    if not cells or not isinstance(cells[0], list | tuple | np.ndarray) or len(cells[0]) < 2:
        return False
    return all(
        isinstance(cell, list | tuple | np.ndarray)
        and len(cell) == len(cells[0])
        and all(isinstance(x, LABEL_KINDS["a number"] + (np.bool_,)) and x in (0, 1) for x in cell)
        for cell in cells
    )


def _read_indicator(matrix: Any) -> Labels:
    """Return the labels in a matrix, dense or sparse, of 0 and 1. Column `j` is the label `j`."""
    if matrix.ndim != 2:
        raise ValueError(f"y must have one or two dimensions; got the shape {matrix.shape}")
    if is_sparse(matrix):
        matrix = matrix.tocsr()
    elif matrix.dtype == object:  # pandas's NA is neither true nor false.
        matrix = np.where(np.frompyfunc(is_missing, 1, 1)(matrix).astype(bool), np.nan, matrix)
    rows, columns = (matrix != 0).nonzero()
    values = np.asarray(matrix[rows, columns]).ravel() if len(rows) else rows
    if len(wrong := np.flatnonzero(values != 1)):
        raise ValueError(
            f"a matrix of labels must hold 0 and 1, but row {rows[wrong[0]]:,} of y has "
            f"{values.tolist()[wrong[0]]!r:.40}; for other labels, pass a list for each text"
        )
    lengths = np.bincount(rows, minlength=matrix.shape[0])
    return Labels.from_ids(np.arange(matrix.shape[1]), columns, lengths, "indicator")


def read_sample_weight(sample_weight: ArrayLike | None, n_texts: int) -> np.ndarray | None:
    """Return a checked weight for each text, or None if none were given."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (n_texts,)):
        raise ValueError(
            f"there are {n_texts:,} texts, but sample_weight has the shape {weights.shape}"
        )
    weights = np.broadcast_to(weights, n_texts)
    if len(wrong := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(
            f"row {wrong[0]:,} of sample_weight is {weights[wrong[0]]}; a weight must be finite "
            "and not negative"
        )
    if not weights.any():
        raise ValueError("every weight in sample_weight is zero")
    return weights


def text_weights(
    labels: Labels, class_weight: ClassWeight, sample_weight: ArrayLike | None
) -> NDArray[np.float32] | None:
    """Return each text's sample weight times the mean weight of its labels, or None for no weights.

    The mean weight is 1, so that the scale of the given ones does not change the learning rate.
    """
    weights = read_sample_weight(sample_weight, labels.n_texts)
    if class_weight is None and weights is None:
        return None
    weights = np.ones(labels.n_texts) if weights is None else weights / weights.max()
    if class_weight is not None:
        of_labels = _class_weights(labels, class_weight, weights)[labels.ids]
        lengths = np.diff(labels.offsets)
        sums = np.bincount(labels.owners, of_labels, labels.n_texts)
        weights = weights * np.where(lengths, sums / lengths.clip(1), 1)
    if not weights.any():
        raise ValueError("class_weight leaves every text with a weight of zero")
    return (weights / weights.mean()).astype(np.float32)


def _class_weights(labels: Labels, class_weight: ClassWeight, weights: np.ndarray) -> np.ndarray:
    """Return the weight of each class. "balanced" gives all classes the same total."""
    if isinstance(class_weight, Mapping):
        classes = labels.classes.tolist()
        unknown = class_weight.keys() - set(classes)
        # A fold of a cross-validation may lack a class. That is no slip if all others are listed.
        if unknown and not class_weight.keys() >= set(classes):
            raise ValueError(
                f"class_weight has {min(unknown, key=repr)!r:.60}, which is not among the labels "
                f"{classes!r:.200}"
            )
        return np.array([class_weight.get(label, 1) for label in classes], float)
    totals = np.bincount(labels.ids, weights[labels.owners], len(labels.classes))
    return totals[totals > 0].mean() / np.where(totals, totals, 1)
