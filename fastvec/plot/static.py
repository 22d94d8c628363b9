"""Pictures as matplotlib figures."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from fastvec.core.formatting import printable
from fastvec.plot.scene import Scene

MAX_NAMES = 3000  # that are tried; a page has room for fewer
CHINESE = re.compile(
    "[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]"
)  # its fonts hold kana and Hangul too
CHINESE_FONT_FILES = re.compile(
    r"cjk|sourcehan|wqy|pingfang|hiragino|heiti|songti|msyh|simhei|droidsansfallback|notosanssc",
    re.IGNORECASE,
)


def draw(scene: Scene) -> Figure:
    size = (
        (10, 10)
        if scene.axes is None
        else (8, 5 if scene.lines else min(40, 2 + len(scene.points) / 9))
    )
    figure = Figure(size, dpi=130, layout="constrained")
    FigureCanvasAgg(figure)
    plot, (classes, colors, members) = figure.subplots(), scene.classes()
    texts = scene.texts() if scene.write_names else []
    # Without parse_math, text between dollar signs would be read as a formula.
    style: dict[str, Any] = {
        "family": _fonts("".join([scene.title, *classes, *list(filter(None, texts))[:MAX_NAMES]])),
        "parse_math": False,
    }

    xs, ys = scene.points.T
    dots: dict[str, Any] = {
        "s": scene.dot_size() ** 2,
        "linewidths": 0,
        "rasterized": len(members) > 20_000,
    }
    if (shades := scene.shades()) is not None:
        plot.scatter(xs[np.isnan(shades)], ys[np.isnan(shades)], c="#bbbbbb", **dots)
        figure.colorbar(plot.scatter(xs, ys, c=shades, **dots), shrink=0.5)
    else:
        alpha = 0.3 if any(texts) and len(texts) > 200 else 0.9
        plot.scatter(xs, ys, c=to_rgba_array(colors)[members], alpha=alpha, **dots)
    for number, color in enumerate(colors if scene.lines else []):
        plot.plot(*scene.points[members == number].T, color=color)
    for tail, head in scene.arrows:
        arrow = {"arrowstyle": "->", "color": "#999999", "shrinkA": 5, "shrinkB": 5}
        plot.annotate("", scene.points[head], scene.points[tail], arrowprops=arrow)

    if scene.has_legend(len(classes)):
        handles = [Line2D([], [], color=color, marker="o", linestyle="") for color in colors]
        place: Any = "outside lower center" if scene.lines else "outside right upper"
        legend = figure.legend(handles, ["?"] * len(classes), loc=place, frameon=False)
        for entry, name in zip(legend.get_texts(), classes, strict=True):
            entry.set(text=name, **style)  # given at once, a name like "_x" would be hidden
    plot.set_title(printable(scene.title), **style)
    _frame(plot, scene)
    # Once and for all: a figure that keeps its engine is drawn twice for each save.
    ConstrainedLayoutEngine().execute(figure)
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    plot.apply_aspect()
    _write_names(plot, scene, texts, style | {"size": 11 if len(texts) <= 100 else 7.5})
    return figure


@contextmanager
def saving() -> Iterator[None]:
    """Keep text as text in SVG, and afterwards take back any font that drawing added."""
    fonts = font_manager.fontManager.ttflist
    n_fonts = len(fonts)
    try:
        with rc_context({"svg.fonttype": "none"}):
            yield
    finally:
        del fonts[n_fonts:]


def _frame(plot: Any, scene: Scene) -> None:
    plot.margins(0.03 if len(scene.points) > 200 else 0.15)
    if scene.axes is None:
        plot.set_aspect("equal", "datalim")
        plot.set_axis_off()
        return
    plot.set(xlabel=scene.axes[0], ylabel=scene.axes[1])
    plot.spines[["top", "right"] if scene.lines else ["top", "right", "left"]].set_visible(False)
    if scene.lines:
        plot.margins(0.05)
        plot.locator_params(axis="x", integer=True)
    else:
        plot.set(yticks=[], ylim=(-1, scene.points[:, 1].max() + 1))
        plot.axvline(0, color="#dddddd", zorder=0)


def _write_names(plot: Any, scene: Scene, texts: list[str], style: dict[str, Any]) -> None:
    """Put each name on the first free side of its point, or leave it out."""
    font = font_manager.FontProperties(family=style["family"], size=style["size"])
    renderer, frame = plot.figure.canvas.get_renderer(), plot.bbox.extents.tolist()
    height, gap = 1.25 * style["size"] * plot.figure.dpi / 72, 2 + scene.dot_size()
    rows = list(islice((row for row, text in enumerate(texts) if text), MAX_NAMES))
    to_data = plot.transData.inverted()
    taken: dict[float, list[tuple[float, ...]]] = defaultdict(list)  # by the line they start in
    for row, (x, y) in zip(
        rows, plot.transData.transform(scene.points[rows]).tolist(), strict=True
    ):
        width = renderer.get_text_width_height_descent(texts[row], font, False)[0] + 3
        corners = [
            (x + gap, y - height / 2),
            (x - gap - width, y - height / 2),
            (x - width / 2, y + gap),
            (x - width / 2, y - gap - height),
        ]
        if scene.axes and scene.points[row, 0] < 0:  # away from the arrow
            corners.insert(0, corners.pop(1))
        for left, low in corners:
            line, right = low // height, left + width
            near = chain(taken[line - 1], taken[line], taken[line + 1])
            inside = frame[0] <= left and right <= frame[2] and frame[1] <= low <= frame[3] - height
            if inside and not any(
                left < b and right > a and abs(low - c) < height for a, b, c in near
            ):
                taken[line].append((left, right, low))
                centre = to_data.transform((left + width / 2, low + height / 2))
                plot.text(*centre, texts[row], ha="center", va="center", **style)
                break


def _fonts(text: str) -> list[str]:
    if not CHINESE.search(text):
        return ["DejaVu Sans"]
    if not (fonts := _chinese_fonts()):
        warnings.warn(
            "no font for Chinese is installed, so its characters will be boxes; install Noto Sans "
            "CJK (on Debian and Ubuntu: apt install fonts-noto-cjk), or save as .html",
            stacklevel=2,
        )
    return ["DejaVu Sans", *fonts]


def _chinese_fonts() -> list[str]:
    """Look on disk, because matplotlib's own list misses fonts installed after its first run."""
    files = filter(CHINESE_FONT_FILES.search, font_manager.findSystemFonts())
    for path in sorted(files, key=lambda path: ("Regular" not in path, path)):
        if (font := font_manager.get_font(path)).get_char_index(ord("汉")):
            if font.family_name not in font_manager.get_font_names():
                font_manager.fontManager.addfont(path)
            return [font.family_name]
    return []
