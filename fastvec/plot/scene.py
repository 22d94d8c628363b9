"""What a picture shows, apart from how it is drawn."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastvec.core.formatting import printable

MAX_LEGEND = 30
# Paul Tol's "muted" scheme, which colour-blind readers can tell apart, and a grey.
COLORS = [
    "#332288",
    "#cc6677",
    "#117733",
    "#88ccee",
    "#ddcc77",
    "#882255",
    "#44aa99",
    "#999933",
    "#aa4499",
    "#777777",
]


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """Points in a plane, with their labels, names and arrows."""

    points: np.ndarray
    labels: Sequence[Any] | None = None
    names: Sequence[Any] | None = None
    arrows: Sequence[tuple[int, int]] = ()
    axes: tuple[str, str] | None = None  # their titles; a map has none
    lines: bool = False
    title: str = ""
    write_names: bool = True  # or else only a page shows them, on hover and in search

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or self.points.shape[1] != 2 or not len(self.points):
            raise ValueError(f"points must be one or more rows of x and y; got {self.points.shape}")
        if not np.isfinite(self.points).all():
            raise ValueError("the points hold NaN or infinity")
        for name, values in ("labels", self.labels), ("names", self.names):
            if values is not None and len(values) != len(self.points):
                raise ValueError(f"there are {len(values)} {name} for {len(self.points)} points")

    def texts(self) -> list[str]:
        """Return each point's name as it is shown, or an empty string."""
        if self.names is None:
            return [""] * len(self.points)
        return ["" if _is_missing(name) else printable(name) for name in self.names]

    def shades(self) -> np.ndarray | None:
        """Return the labels if they are measurements, to be shown on a colour scale."""
        labels = () if self.labels is None else self.labels
        if not all(isinstance(x, float | np.floating) or _is_missing(x) for x in labels):
            return None
        shades = np.array([np.nan if _is_missing(x) else x for x in labels], float)
        shades[np.isinf(shades)] = np.nan  # drawn in grey; matplotlib would leave the point out
        return shades if len(np.unique(shades)) > len(COLORS) else None

    def classes(self) -> tuple[list[str], list[str], np.ndarray]:
        """Return the name and the colour of each class, and the class of each point."""
        if self.labels is None or self.shades() is not None:
            return [""], ["#4477aa"], np.zeros(len(self.points), int)
        names = {x: "missing" if _is_missing(x) else x for x in dict.fromkeys(self.labels)}
        distinct = list(dict.fromkeys(names.values()))
        if all(isinstance(label, int | float) for label in distinct):
            distinct.sort()
        numbers = {label: i for i, label in enumerate(distinct)}
        hues = (
            colorsys.hsv_to_rgb(0.618 * i % 1, 0.65, 0.6 + 0.3 * (i % 2))
            for i in range(len(distinct))
        )
        colors = ["#{:02x}{:02x}{:02x}".format(*(round(255 * x) for x in rgb)) for rgb in hues]
        colors = COLORS[: len(distinct)] if len(distinct) <= len(COLORS) else colors
        members = np.array([numbers[names[label]] for label in self.labels])
        return list(map(printable, distinct)), colors, members

    def has_legend(self, n_classes: int) -> bool:
        return self.labels is not None and n_classes <= MAX_LEGEND and self.shades() is None

    def dot_size(self) -> float:
        return float(np.clip(250 / len(self.points) ** 0.5, 1.5, 7))


def _is_missing(label: object) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA
        return True
