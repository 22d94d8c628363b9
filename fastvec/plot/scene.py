"""What a picture shows, and the choices of text, colour and size that both renderers share."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastvec.core.formatting import printable

MAX_LEGEND_ENTRIES = 30
# Paul Tol's "muted" scheme, which colour-blind readers can tell apart, and a grey.
PALETTE = [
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
DEFAULT_COLOR = "#4477aa"
GOLDEN_RATIO = 0.618  # as a step round the colour wheel, it keeps successive hues far apart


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

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or self.points.shape[1] != 2 or not len(self.points):
            raise ValueError(f"points must be one or more rows of x and y; got {self.points.shape}")
        if not np.isfinite(self.points).all():
            raise ValueError("the points hold NaN or infinity")
        for name, values in ("labels", self.labels), ("names", self.names):
            if values is not None and len(values) != len(self.points):
                raise ValueError(f"there are {len(values)} {name} for {len(self.points)} points")


class Coloring(NamedTuple):
    """How a scene's labels colour its points. Without classes, all are in one unnamed class."""

    class_names: list[str]
    class_colors: list[str]  # as "#rrggbb"
    point_classes: np.ndarray  # each point's index into those two lists
    has_legend: bool
    scale_values: np.ndarray | None  # each point's value on a continuous colour scale, if any


def choose_coloring(scene: Scene) -> Coloring:
    """Colour the points by class, on a continuous scale, or all alike if they have no labels."""
    scale_values = None if scene.labels is None else _scale_values(scene.labels)
    if scene.labels is None or scale_values is not None:
        one_class = np.zeros(len(scene.points), int)
        return Coloring([""], [DEFAULT_COLOR], one_class, False, scale_values)
    class_of_label = {x: "missing" if _is_missing(x) else x for x in dict.fromkeys(scene.labels)}
    classes = list(dict.fromkeys(class_of_label.values()))
    if all(isinstance(label, int | float) for label in classes):
        classes.sort()
    index_of_class = {label: i for i, label in enumerate(classes)}
    return Coloring(
        class_names=list(map(printable, classes)),
        class_colors=_distinct_colors(len(classes)),
        point_classes=np.array([index_of_class[class_of_label[x]] for x in scene.labels]),
        has_legend=len(classes) <= MAX_LEGEND_ENTRIES,
        scale_values=None,
    )


def display_names(scene: Scene) -> list[str]:
    """Return each point's name as printable text, or an empty string where it has none."""
    if scene.names is None:
        return [""] * len(scene.points)
    return ["" if _is_missing(name) else printable(name) for name in scene.names]


def marker_size(n_points: int) -> float:
    """Return the diameter of a marker, in typographic points: smaller in a crowded picture."""
    return float(np.clip(250 / n_points**0.5, 1.5, 7))


def _scale_values(labels: Sequence[Any]) -> np.ndarray | None:
    """Return the labels as an array if they are measurements, and None if they are classes.

    Measurements are floats with more distinct values than the palette has colours. Missing and
    infinite values become NaN, which is drawn in grey: matplotlib would leave out an infinite one.
    """
    if not all(isinstance(x, float | np.floating) or _is_missing(x) for x in labels):
        return None
    values = np.array([np.nan if _is_missing(x) else x for x in labels], float)
    values[np.isinf(values)] = np.nan
    return values if len(np.unique(values)) > len(PALETTE) else None


def _distinct_colors(n: int) -> list[str]:
    """Return `n` colours: from the palette if it has enough, or else spread round the wheel."""
    if n <= len(PALETTE):
        return PALETTE[:n]
    colors = []
    for i in range(n):
        rgb = colorsys.hsv_to_rgb(h=GOLDEN_RATIO * i % 1, s=0.65, v=0.6 + 0.3 * (i % 2))
        colors.append("#" + "".join(f"{round(255 * channel):02x}" for channel in rgb))
    return colors


def _is_missing(label: object) -> bool:
    """Return whether a value is None, NaN, NaT or pandas' NA."""
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value.
        return True
