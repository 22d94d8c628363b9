"""Draws a scene with matplotlib, and renders that as PNG, SVG or PDF."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from fastvec.core.formatting import printable
from fastvec.plot.colors import (
    GREY,
    Coloring,
    choose_coloring,
    draw_order,
    region_colors,
    to_rgb,
)
from fastvec.plot.fonts import font_families
from fastvec.plot.lettering import Caption, Lettering
from fastvec.plot.scene import Scene, display_names, has_rows, marker_size, wrap_name

TextStyle = dict[str, Any]
"""Keyword arguments for matplotlib's `Text`."""

DPI = 130
PRINT_DPI = 300  # of the bitmap that holds many points in an SVG or PDF file
FULL_SIDE = 9  # Axes with a shorter side, in inches, get smaller markers and text.
MIN_FONT_SIZE = 6
MAX_NAMES_TRIED = 3000  # a figure has room for fewer
MIN_GLOW_POINTS = 300
GLOW_CELLS = 256  # along each side of the image of the glow
MAX_DOTS_AVOIDED = 300  # among more points, names may cover some
MAX_VECTOR_POINTS = 20_000  # more are embedded in an SVG or PDF file as a bitmap
# At zlib's usual level of 6, compressing a PNG takes longer than drawing it. The others get no
# date, so that the same picture gives the same file.
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
# Text stays text, and a PDF has TrueType fonts, since many publishers refuse Type 3.
SAVE_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "fastvec", "pdf.fonttype": 42}

# The colour of each label that has been drawn in a figure, for the figure's later panels.
_colors_of_figure: WeakKeyDictionary[Any, dict[Any, str]] = WeakKeyDictionary()


def render_image(scene: Scene, format: str, dpi: float | None = None) -> bytes:
    """Return the content of a "png", "svg" or "pdf" file.

    If drawing had to add a font to matplotlib's global list, the font is removed again.
    """
    dpi = dpi or (DPI if format == "png" else PRINT_DPI)
    fonts = font_manager.fontManager.ttflist
    n_fonts = len(fonts)
    file = io.BytesIO()
    try:
        with rc_context(SAVE_SETTINGS):
            draw_figure(scene).savefig(file, format=format, dpi=dpi, **SAVE_OPTIONS[format])
    finally:
        del fonts[n_fonts:]
    return file.getvalue()


def draw_figure(scene: Scene) -> Figure:
    """Return a new figure of the scene. It does not use pyplot, and so leaves no global state."""
    figure = Figure(scene.size or _default_inches(scene), dpi=DPI, layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.subplots()
    lettering = _draw(scene, axes, owns_figure=True)
    # Lay the figure out once, and drop its layout engine, which would draw it twice for each save.
    ConstrainedLayoutEngine().execute(figure)
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    axes.apply_aspect()
    lettering.place()
    return figure


def draw_panel(scene: Scene, axes: Axes) -> Figure:
    """Draw the scene in a user's axes, and return their figure."""
    if not isinstance(axes, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(axes).__name__}")
    lettering = _draw(scene, axes, owns_figure=False)
    axes.apply_aspect()
    lettering.place()
    return axes.figure.figure  # The first may be a subfigure.


def _draw(scene: Scene, axes: Axes, owns_figure: bool) -> Lettering:
    """Draw all but the names, whose places depend on the layout."""
    known_colors = _colors_of_figure.setdefault(axes.figure.figure, {})
    coloring = choose_coloring(scene, known_colors)
    if scene.labels is not None and coloring.scale_values is None:
        known_colors.update(zip(coloring.classes, coloring.class_colors, strict=True))
    inches = np.divide(axes.bbox.size, axes.figure.dpi)
    scale = min(1.0, (inches[0] if scene.axes else inches.min()) / (6 if scene.axes else FULL_SIDE))
    captions = [*_region_captions(scene, coloring, scale), *_point_captions(scene, scale)]
    texts = [scene.title, *(scene.axes or ()), *coloring.class_names, *(x.text for x in captions)]
    style: TextStyle = {
        "family": font_families("".join(texts)),
        "parse_math": False,  # Otherwise text between dollar signs is read as a formula.
    }

    if len(style["family"]) > 1:  # A font for Chinese may have no bold face.
        captions = [caption._replace(weight="normal") for caption in captions]

    diameter = marker_size(len(scene.points)) * scale**0.6
    is_crowded_with_names = sum(not caption.is_region for caption in captions) > 200
    _draw_points(axes, scene, coloring, diameter, alpha=0.45 if is_crowded_with_names else 0.85)
    if scene.regions and coloring.scale_values is None and len(scene.points) >= MIN_GLOW_POINTS:
        _draw_glow(axes, scene, coloring)
    segments = _draw_lines(axes, scene, coloring, diameter)
    if coloring.has_legend and not _regions_name_the_classes(scene, coloring):
        legend_style = style | {"size": _font_size(10, scale)}
        _draw_legend(axes, coloring, legend_style, owns_figure, below=scene.lines)
    if scene.title:
        axes.set_title(printable(scene.title), **style)
    _style_axes(axes, scene, style)
    if has_rows(scene) and axes.get_xlim()[0] < 0 < axes.get_xlim()[1]:
        axes.axvline(0, color="#dddddd", zorder=0)
        segments.append([(0, y) for y in axes.get_ylim()])
    dots = scene.points if len(scene.points) <= MAX_DOTS_AVOIDED else scene.points[:0]
    gap = diameter / 2 + 1
    return Lettering(axes, captions, style, gap=gap, segments=np.array(segments), dots=dots)


def _default_inches(scene: Scene) -> tuple[float, float]:
    """Return the width and height of a map, of a chart with a row a word, or of another chart."""
    if scene.axes is None:
        return (10, 10) if len(scene.points) > 100 else (7, 7)
    if has_rows(scene):
        return 8, min(40, 2 + len(np.unique(scene.points[:, 1])) / 4.5)
    return (8, 5) if scene.lines else (8, 6.5)


def _font_size(full_size: float, scale: float) -> float:
    """Return a font size for axes of `scale` times the full size. Text shrinks less than they."""
    return max(MIN_FONT_SIZE, round(2 * full_size * scale**0.5) / 2)


def _region_captions(scene: Scene, coloring: Coloring, scale: float) -> Iterator[Caption]:
    """Yield the names of the largest regions, and then in small type those of the next level."""
    largest = max((len(region.rows) for region in scene.regions), default=1)
    for region, color in zip(scene.regions, region_colors(scene, coloring), strict=True):
        text = wrap_name(region.name)
        anchor = np.array(region.center)
        if region.level == 0:
            least = 8 if len(scene.regions) > 12 else 12
            size = _font_size(least + 3 * (len(region.rows) / largest) ** 0.5, scale)
            caption = Caption(text, anchor, size, color, "bold", is_region=True, margin=1.5)
            yield caption
            small = caption._replace(size=_font_size(7.5, scale), margin=0, stands_in=True)
            yield small
            yield small._replace(text=text.split("\n")[0].split(", ")[0])
        elif region.level == 1 and not (scene.names and scene.write_names) and scale > 0.6:
            yield Caption(text, anchor, _font_size(6.5, scale), color, is_region=True, margin=7)


def _point_captions(scene: Scene, scale: float) -> Iterator[Caption]:
    names = display_names(scene) if scene.write_names and scene.names is not None else []
    rows = list(islice((row for row, name in enumerate(names) if name), MAX_NAMES_TRIED))
    size = _font_size(11 if len(rows) <= 100 else 7.5, scale)
    for row in rows:
        # In a chart of rows, arrows lead toward x = 0, so a name goes on its point's outer side.
        anchor = scene.points[row].copy()
        prefers_left = has_rows(scene) and anchor[0] < 0
        if scene.intervals is not None and np.isfinite(scene.intervals[row]).all():
            anchor[0] = scene.intervals[row].min() if prefers_left else scene.intervals[row].max()
        if scene.regions:  # The words stand back, so that the regions' names can be read.
            yield Caption(names[row], anchor, _font_size(6.5, scale), "#555555", margin=3)
        else:
            yield Caption(names[row], anchor, size, prefers_left=prefers_left)


def _regions_name_the_classes(scene: Scene, coloring: Coloring) -> bool:
    """Return whether the labels are written on the map, which makes a legend needless."""
    colored = zip(coloring.class_names, coloring.class_colors, strict=True)
    names = {name for name, color in colored if color != GREY}
    return bool(scene.regions) and names == {printable(region.name) for region in scene.regions}


def _draw_points(
    axes: Axes, scene: Scene, coloring: Coloring, diameter: float, alpha: float
) -> None:
    """Draw the points: on a colour scale with its bar, or by class with the opacity `alpha`."""
    order = draw_order(coloring)
    x, y = scene.points[order].T
    markers: dict[str, Any] = {
        "s": diameter**2,
        "linewidths": 0,
        "rasterized": len(x) > MAX_VECTOR_POINTS,
        "zorder": 2.5,  # above lines, and below text
    }
    if coloring.scale_values is None:
        colors = to_rgb(coloring.class_colors)[coloring.point_classes[order]]
        axes.scatter(x, y, c=colors, alpha=alpha, **markers)
        return
    values = coloring.scale_values[order]
    is_missing = np.isnan(values)
    axes.scatter(x[is_missing], y[is_missing], c=GREY, **markers)
    stops = to_rgb(coloring.scale_colors)
    colormap = LinearSegmentedColormap.from_list("scale", [*stops, *stops][: max(2, len(stops))])
    dots = axes.scatter(x, y, c=values, cmap=colormap, **markers)
    axes.figure.colorbar(dots, ax=axes, shrink=0.5).outline.set_visible(False)


def _draw_glow(axes: Axes, scene: Scene, coloring: Coloring) -> None:
    """Tint the ground with a blur of the points' colours, which gives each region a shape."""
    from scipy.ndimage import gaussian_filter

    low = scene.points.min(axis=0)
    high = scene.points.max(axis=0)
    margin = 0.05 * ((high - low).max() or 1)
    x_range, y_range = zip(low - margin, high + margin, strict=True)
    x, y = scene.points.T
    sigma = GLOW_CELLS * np.clip(1.2 / len(x) ** 0.5, 0.008, 0.018)

    def blur(weights: np.ndarray | None) -> np.ndarray:
        sums = np.histogram2d(y, x, GLOW_CELLS, [y_range, x_range], weights=weights)[0]
        return gaussian_filter(sums, sigma, mode="constant")

    density = blur(None)
    rgb = to_rgb(coloring.class_colors)[coloring.point_classes]
    channels = [blur(channel) / density.clip(1e-12) for channel in rgb.T]
    typical_density = (density**2).sum() / density.sum()
    opacity = 0.3 * np.tanh(3 * density / typical_density)
    image = AxesImage(axes, origin="lower", extent=(*x_range, *y_range), interpolation="bilinear")
    image.set_data(np.dstack([*channels, opacity]).clip(0, 1))
    axes.add_image(image)


def _draw_lines(axes: Axes, scene: Scene, coloring: Coloring, diameter: float) -> list[Any]:
    """Draw the curves, intervals and arrows, and return the two ends of each straight piece."""
    segments: list[Any] = []
    if scene.lines:
        for index, color in enumerate(coloring.class_colors):
            curve = scene.points[coloring.point_classes == index]
            axes.plot(*curve.T, color=color)
            segments += list(np.stack([curve[:-1], curve[1:]], axis=1))
    if scene.intervals is not None:
        rows = np.flatnonzero(np.isfinite(scene.intervals).all(axis=1))
        bars = np.stack([scene.intervals[rows], scene.points[rows][:, [1, 1]]], axis=2)
        colors = to_rgb(coloring.class_colors)[coloring.point_classes[rows]]
        axes.add_collection(LineCollection(list(bars), colors=colors, alpha=0.6))
        axes.autoscale_view()
        segments += list(bars)
    for tail, head in scene.arrows:
        gap = diameter / 2 + 1
        arrow = {"arrowstyle": "->", "color": "#999999", "shrinkA": gap, "shrinkB": gap}
        axes.annotate("", scene.points[head], scene.points[tail], arrowprops=arrow, zorder=2)
        segments.append(scene.points[[tail, head]])
    return segments


def _draw_legend(
    axes: Axes, coloring: Coloring, style: TextStyle, owns_figure: bool, below: bool
) -> None:
    """List the classes outside the axes: to their right or, in a figure of our own, `below`."""
    dot = {"marker": "o", "markersize": 0.65 * style["size"], "linestyle": ""}
    handles = [Line2D([], [], color=color, **dot) for color in coloring.class_colors]
    # The names are set afterwards, because `legend` would hide one that starts with "_".
    blanks = ["?"] * len(handles)
    n_rows = max(1, int(72 * axes.bbox.height / axes.figure.dpi / (1.6 * style["size"])))
    options: dict[str, Any] = {
        "frameon": False,
        "fontsize": style["size"],
        "handletextpad": 0.1,
        "columnspacing": 0.5,
        "ncols": int(np.ceil(len(handles) / n_rows)),
    }
    if owns_figure:
        location: Any = "outside lower center" if below else "outside right center"
        legend = axes.figure.legend(handles, blanks, loc=location, **options)
    elif below:  # Curves leave a corner free.
        legend = axes.legend(handles, blanks, loc="best", **options)
    else:
        legend = axes.legend(handles, blanks, loc="center left", bbox_to_anchor=(1, 0.5), **options)
    for entry, name in zip(legend.get_texts(), coloring.class_names, strict=True):
        entry.set(text=name, **style)


def _style_axes(axes: Axes, scene: Scene, style: TextStyle) -> None:
    """Set the margins, titles and ticks for a map, a chart with a row a word, or another chart."""
    is_named = scene.names is not None and scene.write_names
    axes.margins(0.15 if is_named and len(scene.points) <= 200 else 0.04)
    if scene.axes is None:
        axes.set_aspect("equal", "datalim")
        axes.set_axis_off()
        return
    axes.set_xlabel(printable(scene.axes[0]), **style)
    axes.set_ylabel(printable(scene.axes[1]), **style)
    axes.spines[["top", "right"]].set_visible(False)
    if scene.lines:
        axes.locator_params(axis="x", integer=True)
    if has_rows(scene):
        axes.spines["left"].set_visible(False)
        heights = scene.points[:, 1]
        axes.set(yticks=[], ylim=(heights.min() - 1, heights.max() + 1))
        axes.margins(x=0.2)
