"""The colour of each point: by its class, on a scale of numbers, or by its region."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import cycle, product
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastvec.core.formatting import printable
from fastvec.core.validation import import_extra
from fastvec.plot.scene import NO_WORDS, Palette, Scene, is_missing

MAX_LEGEND_ENTRIES = 30
MAX_FLOAT_CLASSES = 10  # floats with more distinct values are measurements
MAX_DISTINCT_COLORS = 128  # more classes repeat them
MAX_LISTED_COLORS = 20  # a colormap with no more, such as "tab20", is a list of class colours
MISSING = "missing"
NOISE = -1  # as DBSCAN and HDBSCAN label it
DEFAULT_COLOR = "#4477aa"
GREY = "#c4c4c4"
# Six of Okabe and Ito's colours. Further ones are chosen to be far from these.
FIRST_COLORS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7"]
# Regions carry their names, so only neighbours need differ, and all colours can be strong.
REGION_COLORS = [
    *FIRST_COLORS,
    *["#7b4fb5", "#b5305f", "#7fa62e", "#1fa8b0", "#a8672d", "#3d4fa8", "#ee7b6e", "#2e7d46"],
]
VIRIDIS = [
    *["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c"],
    *["#28ae80", "#5ec962", "#addc30", "#fde725"],
]
# Linear RGB as seen with normal vision, protanopia and deuteranopia (Machado et al., 2009).
VISIONS = np.array(
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ]
)
# Two shades of one hue are hard to name, so normal vision must see more, and mostly in hue.
VISION_WEIGHTS = np.array([[[0.3, 0.6, 0.6]], [[1, 1, 1]], [[1, 1, 1]]])
# Ottosson's Oklab, in which distances follow perceived differences.
RGB_TO_LMS = np.array(
    [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
)
LMS_TO_OKLAB = np.array(
    [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
)


class Coloring(NamedTuple):
    """How a scene's points are coloured. Without classes, all are in one unnamed class."""

    classes: list[Any]  # the distinct labels, in the legend's order
    class_names: list[str]
    class_colors: list[str]  # as "#rrggbb"
    point_classes: np.ndarray  # each point's index into those lists
    has_legend: bool = False
    scale_values: np.ndarray | None = None  # each point's value on a colour scale; NaN is grey
    scale_colors: Sequence[str] = ()  # evenly spaced along that scale


def choose_coloring(scene: Scene, known_colors: Mapping[Any, str] | None = None) -> Coloring:
    """Colour the points by their labels, or else by their regions, or else all alike.

    `known_colors` are those that labels already have in the other panels of a figure.
    """
    palette = _resolve_palette(scene.palette)
    one_class = np.zeros(len(scene.points), int)
    if scene.labels is None:
        if scene.regions:
            return _color_regions(scene, palette)
        return Coloring([""], [""], [(palette.colors or [DEFAULT_COLOR])[0]], one_class)
    classes, point_classes = find_classes(scene.labels)
    if is_on_scale(classes, scene.palette):
        values = np.array([np.nan if x == MISSING else x for x in classes], float)
        values[np.isinf(values)] = np.nan
        scale = palette.colors or VIRIDIS
        return Coloring([""], [""], [GREY], one_class, False, values[point_classes], scale)
    if palette.by_label:  # The legend follows the order of a dictionary.
        rank = {label: i for i, label in enumerate(palette.by_label)}
        order = np.argsort([rank.get(label, len(rank)) for label in classes], kind="stable")
        classes = [classes[i] for i in order]
        point_classes = np.argsort(order)[point_classes]
    fixed = {} if palette.colors else {**(known_colors or {}), **palette.by_label}
    colors = _class_colors(classes, palette, fixed)
    names = list(map(printable, classes))
    return Coloring(classes, names, colors, point_classes, len(classes) <= MAX_LEGEND_ENTRIES)


def find_classes(labels: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct labels in sorted order, with `MISSING` last, and each label's index."""
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise TypeError(f"each point takes one label, such as a string; got {error}") from None
    present = [label for label in distinct if not is_missing(label) and label != MISSING]
    classes = sorted(present, key=lambda x: (0, x) if isinstance(x, Real) else (1, str(x)))
    index_of = dict.fromkeys(distinct, len(classes)) | {x: i for i, x in enumerate(classes)}
    if len(present) < len(distinct):
        classes.append(MISSING)
    return classes, np.fromiter(map(index_of.__getitem__, labels), int, len(labels))


def is_on_scale(classes: list[Any], palette: Palette) -> bool:
    """Return whether sorted distinct labels are measurements, which get a scale of colours."""
    numbers = [label for label in classes if label != MISSING]
    if not all(issubclass(kind, Real) for kind in set(map(type, numbers))):
        return False
    if isinstance(palette, Mapping) or not any(abs(number) < np.inf for number in numbers):
        return False
    if _resolve_palette(palette).is_continuous:
        return True
    if not all(isinstance(number, Integral) for number in numbers):
        return len(numbers) > MAX_FLOAT_CLASSES
    # Clusters are numbered from about zero with few gaps, unlike years or counts.
    are_ids = NOISE <= numbers[0] <= 1 and numbers[-1] <= 1.1 * len(numbers)
    return len(numbers) > MAX_LEGEND_ENTRIES and not are_ids


def has_noise(classes: list[Any]) -> bool:
    """Return whether -1 stands for noise among these labels. Beside 1 alone, it is a class."""
    return _are_ids(classes) and set(classes) - {MISSING} != {-1, 1}


def _are_ids(classes: list[Any]) -> bool:
    present = (label for label in classes if label != MISSING)
    return all(isinstance(x, Real) and NOISE <= float(x) < np.inf and x % 1 == 0 for x in present)


def in_order(labels: Sequence[Any], palette: Palette) -> dict[Any, str]:
    """Return a palette under which classes take their colours in order of first appearance."""
    classes = list(dict.fromkeys(labels))
    resolved = _resolve_palette(palette)
    return dict(zip(classes, _class_colors(classes, resolved, resolved.by_label), strict=True))


def draw_order(coloring: Coloring) -> np.ndarray:
    """Return the rows in the order to draw them: grey ones first, and the rest shuffled.

    In sorted data, the last class would otherwise hide the others.
    """
    order = np.random.default_rng(0).permutation(len(coloring.point_classes))
    if coloring.scale_values is None:
        is_grey = (np.array(coloring.class_colors) == GREY)[coloring.point_classes[order]]
    else:
        is_grey = np.isnan(coloring.scale_values[order])
    return np.concatenate([order[is_grey], order[~is_grey]])


def region_colors(scene: Scene, coloring: Coloring) -> list[str]:
    """Return the colour of each region's name: a dark shade of its points, if they share one."""
    shades = 0.6 * to_rgb(coloring.class_colors)
    inks = []
    for region in scene.regions:
        counts = np.bincount(coloring.point_classes[region.rows])
        is_pure = len(shades) > 1 and counts.max() == len(region.rows)
        inks.append(_to_hex(shades[counts.argmax()]) if is_pure else "#222222")
    return inks


def to_rgb(colors: Sequence[str]) -> np.ndarray:
    """Return a row of red, green and blue, from 0 to 1, for each "#rrggbb"."""
    channels = bytes.fromhex("".join(colors).replace("#", ""))
    return np.frombuffer(channels, np.uint8).reshape(-1, 3) / 255


def perceived(rgb: np.ndarray) -> np.ndarray:
    """Return the colours in Oklab for each of `VISIONS`, with shape (n_visions, n_colors, 3)."""
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    seen = np.clip(linear @ VISIONS.transpose(0, 2, 1), 0, 1)
    return np.cbrt(seen @ RGB_TO_LMS.T) @ LMS_TO_OKLAB.T


@cache
def distinct_colors(n: int) -> list[str]:
    """Return `n` colours, each as far as possible from the earlier ones (Glasbey et al., 2007).

    The distance of two colours is the least that any of `VISIONS` sees. A longer list begins with
    the shorter one.
    """
    colors = FIRST_COLORS[:n]
    if len(colors) == n:
        return colors
    candidates = np.array(list(product(np.linspace(0.05, 0.95, 13), repeat=3)))
    lightness, a, b = perceived(candidates)[0].T
    chroma = np.hypot(a, b)
    # Leave out colours that fade on white, look black or grey as small dots, or glare.
    candidates = candidates[(abs(lightness - 0.61) < 0.27) & (abs(chroma - 0.14) < 0.06)]
    seen = perceived(candidates)

    def distances(color: str) -> np.ndarray:
        differences = (seen - perceived(to_rgb([color]))) * VISION_WEIGHTS
        return np.linalg.norm(differences, axis=2).min(axis=0)

    nearest = np.min([distances(color) for color in [GREY, *colors]], axis=0)
    while len(colors) < n:
        colors.append(_to_hex(candidates[nearest.argmax()]))
        nearest = np.minimum(nearest, distances(colors[-1]))
    return colors


class _ResolvedPalette(NamedTuple):
    """A user's palette as "#rrggbb". It has `colors` in order, or `by_label`, or neither."""

    colors: list[str]
    by_label: dict[Any, str]
    is_continuous: bool = False


def _resolve_palette(palette: Palette) -> _ResolvedPalette:
    if palette is None:
        return _ResolvedPalette([], {})
    if isinstance(palette, Mapping):
        return _ResolvedPalette([], {label: _parse_color(x) for label, x in palette.items()})
    if not isinstance(palette, str):
        if not len(palette):
            raise ValueError("the palette has no colours")
        return _ResolvedPalette(list(map(_parse_color, palette)), {})
    colormaps = import_extra("matplotlib", "plot").colormaps
    if palette not in colormaps:
        raise ValueError(
            f"palette must be a list or dictionary of colours, or the name of one of matplotlib's "
            f"colormaps, such as 'viridis' or 'tab10'; got {palette!r}"
        )
    colormap = colormaps[palette]
    is_continuous = colormap.N > MAX_LISTED_COLORS
    places = np.linspace(0, 1, 33) if is_continuous else np.arange(colormap.N)
    return _ResolvedPalette(list(map(_to_hex, colormap(places)[:, :3])), {}, is_continuous)


def _parse_color(color: Any) -> str:
    """Return any of matplotlib's colours as "#rrggbb". That form itself needs no matplotlib."""
    if isinstance(color, str) and re.fullmatch("#[0-9a-f]{6}", color):
        return color
    import_extra("matplotlib", "plot")
    from matplotlib.colors import is_color_like, to_hex

    if not is_color_like(color):
        raise ValueError(f"the palette holds {color!r}, which is not a colour")
    return to_hex(color)


def _class_colors(
    classes: list[Any], palette: _ResolvedPalette, fixed: dict[Any, str]
) -> list[str]:
    """Return a colour for each class: its `fixed` one, grey for noise, or the next unused one."""
    colors = {MISSING: GREY} | fixed
    if has_noise(classes):
        colors.setdefault(NOISE, GREY)
    waiting = [label for label in classes if label not in colors]
    if palette.colors:
        colors.update(zip(waiting, _spread(palette, len(waiting)), strict=True))
        return [colors[label] for label in classes]
    used = set(colors.values())
    if _are_ids(classes):  # A small number has a colour of its own, whichever others are present.
        for label in waiting:
            if 0 <= label < MAX_LEGEND_ENTRIES:
                own_color = distinct_colors(int(label) + 1)[-1]
                if own_color not in used:
                    colors[label] = own_color
        used = set(colors.values())
    choices = distinct_colors(min(len(classes) + len(fixed), MAX_DISTINCT_COLORS))
    spare = cycle([color for color in choices if color not in used] or choices)
    return [colors.get(label) or next(spare) for label in classes]


def _spread(palette: _ResolvedPalette, n: int) -> list[str]:
    """Return `n` of a palette's colours: evenly spaced on a scale, and otherwise the first."""
    if palette.is_continuous:
        stops = to_rgb(palette.colors)
        places = np.linspace(0, len(stops) - 1, n)
        channels = [np.interp(places, np.arange(len(stops)), channel) for channel in stops.T]
        return list(map(_to_hex, np.transpose(channels)))
    if n > len(palette.colors):
        raise ValueError(f"the palette has {len(palette.colors)} colours for {n} classes")
    return palette.colors[:n]


def _color_regions(scene: Scene, palette: _ResolvedPalette) -> Coloring:
    """Make a class of each region of level 0, and a grey one of the points in none."""
    regions = [region for region in scene.regions if region.level == 0]
    names = [printable(region.name) for region in regions]
    choices = _spread(palette, 12) if palette.is_continuous else palette.colors
    colors = _color_apart([scene.points[x.rows] for x in regions], choices or REGION_COLORS)
    fixed = {NO_WORDS: GREY} | palette.by_label
    colors = [fixed.get(x.name, color) for x, color in zip(regions, colors, strict=True)]
    point_classes = np.full(len(scene.points), len(regions))
    for index, region in enumerate(regions):
        point_classes[region.rows] = index
    if (point_classes == len(regions)).any():
        names.append("elsewhere")
        colors.append(GREY)
    return Coloring(list(names), names, colors, point_classes)


def _color_apart(groups: list[np.ndarray], choices: list[str]) -> list[str]:
    """Give each group of points in turn the colour least like those of the groups near it."""
    seen = perceived(to_rgb(choices))
    differences = np.linalg.norm(seen[:, :, None] - seen[:, None], axis=3).min(axis=0)
    likeness = np.exp(-differences / 0.05)  # About 0.05 in Oklab tells two dots apart.
    likeness += np.eye(len(choices))  # Equal colours are worst, since they hide a border.
    samples = np.array([group[np.linspace(0, len(group) - 1, 32).astype(int)] for group in groups])
    chosen: list[int] = []
    for i, sample in enumerate(samples):
        gaps = np.linalg.norm(samples[:i, :, None] - sample, axis=3).min(axis=(1, 2))
        nearness = 1 / (2 + gaps.argsort().argsort())
        chosen.append(int((likeness[:, chosen] @ nearness).argmin()))
    return [choices[index] for index in chosen]


def _to_hex(rgb: np.ndarray) -> str:
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in rgb)
