"""What a picture shows, and the choices of text and size that both renderers share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from numbers import Real
from operator import is_
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastvec.core.formatting import printable
from fastvec.core.keys import as_iterated

Palette: TypeAlias = "str | Sequence[Any] | Mapping[Any, Any] | None"

NO_WORDS = "(no known words)"  # the region of the texts that got no vector
PLACE_COLUMNS = ["row", "x", "y"]  # the first columns of a table of points
NAME_WIDTH = 14  # characters on a line of a region's name, unless one term has more


@dataclass(frozen=True, eq=False)
class Region:
    """A named part of a map.

    Attributes
    ----------
    name : str
        What is written on the map.
    level : int
        0 for the largest regions. Each level divides the one before, and its names appear on
        zooming. A point is in at most one region of a level.
    center : (float, float)
        Where the name is written: a point in the region's densest part.
    rows : ndarray of int
        The indices of the region's points.

    Examples
    --------
    >>> import fastvec as fv
    >>> picture = fv.plot.points([[0, 0], [0, 1], [5, 5]], ["a", "a", "b"], write_labels=True)
    >>> picture.regions
    [<Region 'a': level 0, 2 points>, <Region 'b': level 0, 1 points>]
    """

    name: str
    level: int
    center: tuple[float, float]
    rows: np.ndarray

    def __repr__(self) -> str:
        return f"<Region {self.name!r}: level {self.level}, {len(self.rows):,} points>"


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """The content of a picture. Its subclass `Picture` explains the fields."""

    points: np.ndarray
    labels: Sequence[Any] | None = None
    names: Sequence[Any] | None = None
    arrows: Sequence[tuple[int, int]] = ()
    axes: tuple[str, str] | None = None
    lines: bool = False
    title: str = ""
    write_names: bool = True
    palette: Palette = None
    size: tuple[float, float] | None = None
    intervals: np.ndarray | None = None
    texts: Sequence[str] | None = None
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    regions: Sequence[Region] = ()

    def __post_init__(self) -> None:
        check_points(self.points)
        aligned = {"labels": self.labels, "names": self.names, "texts": self.texts}
        aligned |= {f"values in the column {name!r}": x for name, x in self.columns.items()}
        for name, values in aligned.items():
            check_length(name, values, len(self.points))
        if self.intervals is not None and self.intervals.shape != self.points.shape:
            raise ValueError(f"intervals need two ends for each point; got {self.intervals.shape}")
        if self.axes is not None and not _is_pair(self.axes, str):
            raise ValueError(f"axes must be a bool, or the titles of x and y; got {self.axes!r}")
        if self.size is not None and not (
            _is_pair(self.size, Real) and all(1 <= side <= 100 for side in self.size)
        ):
            raise ValueError(
                f"size must be a width and a height in inches, from 1 to 100; got {self.size!r}"
            )


def check_points(points: np.ndarray) -> np.ndarray:
    """Return `points` if they are finite rows of x and y, and otherwise raise `ValueError`."""
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(f"points must be one or more rows of x and y; got {points.shape}")
    if not np.isfinite(points).all():
        bad_rows = np.flatnonzero(~np.isfinite(points).all(axis=1))
        raise ValueError(
            f"{len(bad_rows):,} of the points hold NaN or infinity, first row {bad_rows[0]}; "
            "leave those rows out"
        )
    return points


def check_length(name: str, values: Sized | None, n_points: int) -> None:
    """Raise `ValueError` unless `values` is None or has one value for each point."""
    if values is not None and len(values) != n_points:
        raise ValueError(f"there are {len(values)} {name} for {n_points} points")


def column_as_list(values: Iterable[Any] | None) -> list[Any] | None:
    """Return labels or names as a list. They may come as any iterable, or a table of one column."""
    if values is None:
        return None
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if getattr(values, "ndim", 1) != 1:
        shape = np.asarray(values).shape
        raise ValueError(f"labels and names must have one axis; got shape {shape}")
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return list(values)  # `tolist` would turn dates in nanoseconds into integers.
    return as_iterated(values)


def axis_titles(axes: bool | tuple[str, str]) -> tuple[str, str] | None:
    """Return the `axes` of a `Picture` for that option of a function."""
    if isinstance(axes, bool):
        return ("x", "y") if axes else None
    return axes


def as_columns(columns: Any) -> dict[str, list[Any]]:
    """Return a dictionary of columns, or a table of pandas, Polars or Arrow, as lists by name."""
    if columns is None:
        return {}
    names = getattr(columns, "column_names", getattr(columns, "columns", columns))
    if names is columns and not isinstance(columns, Mapping):
        raise TypeError(
            "columns must be a table or a dictionary of columns, as in frame[['year', 'author']]; "
            f"got {type(columns).__name__}"
        )
    return {str(name): column_as_list(columns[name]) or [] for name in names}


def display_names(scene: Scene) -> list[str]:
    """Return each point's name as printable text, or an empty string where it has none."""
    if scene.names is None:
        return [""] * len(scene.points)
    return ["" if is_missing(name) else printable(name) for name in scene.names]


class Column(NamedTuple):
    """A value for each point. Its `role` is "name", "text", "label", "region", or else empty."""

    name: str
    role: str
    values: Sequence[Any]


def as_table(scene: Scene) -> list[Column]:
    """Return all that is known of the points but their places, under distinct names.

    A user's column keeps its name, unless that is one of `PLACE_COLUMNS`. Another column that
    would have the same name gets an underscore after it.
    """
    taken = set(PLACE_COLUMNS)

    def column(name: str, role: str, values: Sequence[Any]) -> Column:
        while name in taken:
            name += "_"
        taken.add(name)
        return Column(name, role, values)

    given = [column(name, "", values) for name, values in scene.columns.items()]
    own = {"name": scene.names, "text": scene.texts}
    # The labels are left out if they are also a given column, which has a better name.
    if not any(all(map(is_, values, scene.labels or ())) for values in scene.columns.values()):
        own["label"] = scene.labels
    for level in sorted({region.level for region in scene.regions}):
        names = np.full(len(scene.points), None, object)
        for region in scene.regions:
            if region.level == level:
                names[region.rows] = region.name
        own["sub" * level + "region"] = names.tolist()
    return [
        column(name, name.replace("sub", ""), x) for name, x in own.items() if x is not None
    ] + given


def wrap_name(name: str) -> str:
    """Return a region's name as printable text, with a long list of terms on several lines."""
    lines: list[str] = []
    for term in printable(name).split(", "):
        if lines and len(lines[-1]) + len(term) <= NAME_WIDTH:
            lines[-1] += f", {term}"
        else:
            lines.append(term)
    return "\n".join(lines)


def has_rows(scene: Scene) -> bool:
    """Return whether the scene is a chart with a row for each word, and so has no y axis."""
    return scene.axes is not None and not scene.axes[1]


def marker_size(n_points: int) -> float:
    """Return the diameter of a marker, in typographic points: smaller in a crowded picture."""
    return float(np.clip(250 / n_points**0.5, 1.5, 7))


def is_missing(label: object) -> bool:
    """Return whether a value is None, NaN, NaT or pandas' NA."""
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value.
        return True


def _is_pair(value: object, kind: type) -> bool:
    if not isinstance(value, tuple | list):
        return False
    return len(value) == 2 and all(isinstance(part, kind) for part in value)
