"""Draws a scene as a matplotlib figure, and renders that as PNG or SVG."""

import io
import re
import warnings
from collections import defaultdict
from itertools import chain, islice
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from fastvec.core.formatting import printable
from fastvec.core.patterns import lazy_pattern
from fastvec.plot.scene import Coloring, Scene, choose_coloring, display_names, marker_size

TextStyle = dict[str, Any]
"""Keyword arguments for matplotlib's `Text`."""

MAX_NAMES_TRIED = 3000  # a figure has room for fewer
MAX_VECTOR_POINTS = 20_000  # more are embedded in an SVG file as a bitmap
PNG_COMPRESSION = 3  # at zlib's usual level of 6, compressing takes longer than drawing
# Chinese characters, and kana and Hangul, which the same fonts hold.
CJK_CHARACTER = lazy_pattern("[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]")
CHINESE_FONT_FILE = lazy_pattern(
    r"cjk|sourcehan|wqy|pingfang|hiragino|heiti|songti|msyh|simhei|droidsansfallback|notosanssc",
    re.IGNORECASE,
)


def render_image(scene: Scene, format: str) -> bytes:
    """Return the content of a "png" or "svg" file. Text in an SVG file stays text.

    If drawing had to add a font to matplotlib's global list, the font is removed again.
    """
    options: dict[str, Any] = {}
    if format == "png":
        options["pil_kwargs"] = {"compress_level": PNG_COMPRESSION}
    fonts = font_manager.fontManager.ttflist
    n_fonts = len(fonts)
    file = io.BytesIO()
    try:
        with rc_context({"svg.fonttype": "none"}):
            draw_figure(scene).savefig(file, format=format, **options)
    finally:
        del fonts[n_fonts:]
    return file.getvalue()


def draw_figure(scene: Scene) -> Figure:
    """Return a new figure of the scene. It does not use pyplot, and so leaves no global state."""
    figure = Figure(_figure_inches(scene), dpi=130, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    axes = figure.subplots()
    coloring = choose_coloring(scene)
    names = display_names(scene) if scene.write_names else []
    names_tried = islice(filter(None, names), MAX_NAMES_TRIED)
    style: TextStyle = {
        "family": _font_families("".join([scene.title, *coloring.class_names, *names_tried])),
        "parse_math": False,  # Otherwise text between dollar signs is read as a formula.
    }

    is_crowded_with_names = any(names) and len(names) > 200
    _draw_points(figure, axes, scene, coloring, alpha=0.3 if is_crowded_with_names else 0.9)
    if scene.lines:
        for index, color in enumerate(coloring.class_colors):
            axes.plot(*scene.points[coloring.point_classes == index].T, color=color)
    for tail, head in scene.arrows:
        arrow = {"arrowstyle": "->", "color": "#999999", "shrinkA": 5, "shrinkB": 5}
        axes.annotate("", scene.points[head], scene.points[tail], arrowprops=arrow)
    if coloring.has_legend:
        _draw_legend(figure, coloring, style, below=scene.lines)
    axes.set_title(printable(scene.title), **style)
    _style_axes(axes, scene)

    # Lay the figure out once, and drop its layout engine, which would draw it twice for each save.
    ConstrainedLayoutEngine().execute(figure)
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    axes.apply_aspect()
    name_style = style | {"size": 11 if len(names) <= 100 else 7.5}
    _write_names(axes, canvas.get_renderer(), scene, names, name_style)
    return figure


def _figure_inches(scene: Scene) -> tuple[float, float]:
    """Return the width and height of a map, of a line chart, or of a chart with a row a word."""
    if scene.axes is None:
        return 10, 10
    if scene.lines:
        return 8, 5
    return 8, min(40, 2 + len(scene.points) / 9)


def _draw_points(
    figure: Figure, axes: Axes, scene: Scene, coloring: Coloring, alpha: float
) -> None:
    """Draw the points: on a colour scale with its bar, or by class with the opacity `alpha`."""
    x, y = scene.points.T
    markers: dict[str, Any] = {
        "s": marker_size(len(x)) ** 2,
        "linewidths": 0,
        "rasterized": len(x) > MAX_VECTOR_POINTS,
    }
    if coloring.scale_values is None:
        colors = to_rgba_array(coloring.class_colors)[coloring.point_classes]
        axes.scatter(x, y, c=colors, alpha=alpha, **markers)
    else:
        is_missing = np.isnan(coloring.scale_values)
        axes.scatter(x[is_missing], y[is_missing], c="#bbbbbb", **markers)
        figure.colorbar(axes.scatter(x, y, c=coloring.scale_values, **markers), shrink=0.5)


def _draw_legend(figure: Figure, coloring: Coloring, style: TextStyle, below: bool) -> None:
    """List the classes outside the axes: below them, or else to their right."""
    handles = [Line2D([], [], color=c, marker="o", linestyle="") for c in coloring.class_colors]
    location: Any = "outside lower center" if below else "outside right upper"
    # The names are set afterwards, because `legend` would hide one that starts with "_".
    legend = figure.legend(handles, ["?"] * len(handles), loc=location, frameon=False)
    for entry, name in zip(legend.get_texts(), coloring.class_names, strict=True):
        entry.set(text=name, **style)


def _style_axes(axes: Axes, scene: Scene) -> None:
    """Set the margins, titles and ticks for a map, a line chart, or a chart with a row a word."""
    axes.margins(0.03 if len(scene.points) > 200 else 0.15)
    if scene.axes is None:
        axes.set_aspect("equal", "datalim")
        axes.set_axis_off()
        return
    axes.set(xlabel=scene.axes[0], ylabel=scene.axes[1])
    axes.spines[["top", "right"] if scene.lines else ["top", "right", "left"]].set_visible(False)
    if scene.lines:
        axes.margins(0.05)
        axes.locator_params(axis="x", integer=True)
    else:
        axes.set(yticks=[], ylim=(-1, scene.points[:, 1].max() + 1))
        axes.axvline(0, color="#dddddd", zorder=0)


def _write_names(
    axes: Axes, renderer: RendererAgg, scene: Scene, names: list[str], style: TextStyle
) -> None:
    """Write each name on the first free side of its point, or leave it out if none is free.

    Names are placed greedily, in order, so earlier ones win. Positions are in pixels.
    """
    font = font_manager.FontProperties(family=style["family"], size=style["size"])
    min_x, min_y, max_x, max_y = map(float, axes.bbox.extents)
    height = 1.25 * style["size"] * renderer.dpi / 72
    gap = 2 + marker_size(len(scene.points))
    rows = list(islice((row for row, name in enumerate(names) if name), MAX_NAMES_TRIED))
    pixels = axes.transData.transform(scene.points[rows]).tolist()
    pixels_to_data = axes.transData.inverted()
    # The (left, right, bottom) of each name so far, by the horizontal band in which its bottom
    # lies. A band is one name high, so a name can collide only with those in three bands.
    boxes_by_band: dict[float, list[tuple[float, float, float]]] = defaultdict(list)

    def is_free(left: float, right: float, bottom: float) -> bool:
        if not (min_x <= left and right <= max_x and min_y <= bottom <= max_y - height):
            return False
        band = bottom // height
        nearby = chain(boxes_by_band[band - 1], boxes_by_band[band], boxes_by_band[band + 1])
        return not any(
            left < other_right and right > other_left and abs(bottom - other_bottom) < height
            for other_left, other_right, other_bottom in nearby
        )

    for row, (x, y) in zip(rows, pixels, strict=True):
        width = renderer.get_text_width_height_descent(names[row], font, ismath=False)[0] + 3
        on_right = x + gap, y - height / 2
        on_left = x - gap - width, y - height / 2
        above = x - width / 2, y + gap
        below = x - width / 2, y - gap - height
        # In a chart, arrows lead toward x = 0, so a name goes on its point's outer side.
        sides = (
            [on_left, on_right] if scene.axes and scene.points[row, 0] < 0 else [on_right, on_left]
        )
        for left, bottom in [*sides, above, below]:
            if is_free(left, left + width, bottom):
                boxes_by_band[bottom // height].append((left, left + width, bottom))
                center_x, center_y = pixels_to_data.transform(
                    (left + width / 2, bottom + height / 2)
                )
                axes.text(center_x, center_y, names[row], ha="center", va="center", **style)
                break


def _font_families(text: str) -> list[str]:
    """Return the fonts that `text` needs, and warn if it has Chinese but no font does."""
    if not CJK_CHARACTER.search(text):
        return ["DejaVu Sans"]
    if not (fonts := _chinese_fonts()):
        warnings.warn(
            "no font for Chinese is installed, so its characters will be boxes; install Noto Sans "
            "CJK (on Debian and Ubuntu: apt install fonts-noto-cjk), or save as .html",
            stacklevel=2,
        )
    return ["DejaVu Sans", *fonts]


def _chinese_fonts() -> list[str]:
    """Return a list of at most one installed font for Chinese, and register it with matplotlib.

    This searches the disk, since matplotlib's own list misses fonts installed after its first run.
    """
    files = filter(CHINESE_FONT_FILE.search, font_manager.findSystemFonts())
    for path in sorted(files, key=lambda path: ("Regular" not in path, path)):
        if (font := font_manager.get_font(path)).get_char_index(ord("汉")):
            if font.family_name not in font_manager.get_font_names():
                font_manager.fontManager.addfont(path)
            return [font.family_name]
    return []
