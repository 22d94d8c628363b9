"""Renders a scene as one HTML page, which plotly draws, with WebGL if there are many points."""

import base64
import html
import json
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from fastvec.core.formatting import printable
from fastvec.plot.colors import Coloring, choose_coloring
from fastvec.plot.scene import Scene, display_names, marker_size

PlotlyObject = dict[str, Any]
"""A part of a figure, in plotly's JSON form."""

MAX_SVG_POINTS = 1000  # more are drawn with WebGL
PAGE_HEAD = """<!doctype html>
<meta charset="utf-8">
<title>{title}</title>
<div id="picture" style="position:relative;height:calc(100vh - 24px)"></div>
"""
PLOTLY_CONFIG = {
    "responsive": True,
    "scrollZoom": True,
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "sendChartToCloud"],
}


def render_page(scene: Scene) -> bytes:
    """Return a page that holds the scene's data and every script, and so works offline."""
    names = np.array(display_names(scene), object)
    named_points = np.flatnonzero(names != "")
    coloring = choose_coloring(scene)
    content = {  # page.js reads this.
        "figure": {
            "data": _traces(scene, coloring, names),
            "layout": _layout(scene, coloring),
            "config": PLOTLY_CONFIG,
        },
        "names": names[named_points].tolist(),
        "positions": _typed_array(scene.points[named_points]),
        "writesNames": scene.write_names,
    }
    # Escaping "<" keeps a name such as "</script>" from ending the script.
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    head = PAGE_HEAD.format(title=html.escape(printable(scene.title) or "fastvec"))
    return f"{head}<script>const content = {data}</script>\n".encode() + _script_tags()


@cache
def _script_tags() -> bytes:
    """Return plotly.js and page.js as HTML.

    The result is cached: plotly.js has megabytes, and takes longer to read than the rest of a page
    takes to make.
    """
    page_script = resources.files(__package__).joinpath("page.js").read_text()
    return f"<script>{get_plotlyjs()}</script>\n<script>{page_script}</script>\n".encode()


def _traces(scene: Scene, coloring: Coloring, names: np.ndarray) -> list[PlotlyObject]:
    """Return a scatter trace for each class of the legend or, without a legend, one for all."""
    n_points = len(scene.points)
    class_names = np.array(coloring.class_names, object)
    traces = []
    for index in range(len(class_names) if coloring.has_legend else 1):
        if coloring.has_legend:
            rows = np.flatnonzero(coloring.point_classes == index)
        else:
            rows = np.arange(n_points)
        # The unnamed points of a class all have the same hover text, so one of them is enough.
        hover_rows = rows[:1] if coloring.has_legend and scene.names is None else rows
        hover_classes = class_names[coloring.point_classes[hover_rows]]
        hover_texts = list(map(_hover_text, names[hover_rows], hover_classes))
        traces.append(
            {
                "type": "scattergl" if n_points > MAX_SVG_POINTS else "scatter",
                "mode": "lines+markers" if scene.lines else "markers",
                "x": _typed_array(scene.points[rows, 0]),
                "y": _typed_array(scene.points[rows, 1]),
                "name": _escape(class_names[index]),
                "text": hover_texts[0] if len(set(hover_texts)) == 1 else hover_texts,
                "hoverinfo": "text" if scene.axes is None else "x+y+text",
                "marker": _marker(coloring, index),
            }
        )
    return traces


def _marker(coloring: Coloring, trace: int) -> PlotlyObject:
    """Return the size and colours of the points of trace number `trace`."""
    marker: PlotlyObject = {
        "size": 1 + marker_size(len(coloring.point_classes)),
        "color": coloring.class_colors[trace],
        "opacity": 0.7,
    }
    if coloring.scale_values is not None:
        values = _typed_array(coloring.scale_values)
        marker |= {"color": values, "colorscale": "Viridis", "showscale": True}
    elif not coloring.has_legend and len(coloring.class_names) > 1:
        marker["color"] = np.array(coloring.class_colors)[coloring.point_classes].tolist()
    return marker


def _layout(scene: Scene, coloring: Coloring) -> PlotlyObject:
    """Return everything of the figure but its points: the title, legend, axes and arrows."""
    x_title, y_title = scene.axes or ("", "")
    equal_scales = {"scaleanchor": "x"} if scene.axes is None else {}
    return {
        "title": {"text": _escape(printable(scene.title))},
        "showlegend": coloring.has_legend,
        "legend": {"itemsizing": "constant"},
        "dragmode": "pan",
        "hovermode": "closest",
        "margin": {"l": 60, "r": 20, "t": 50, "b": 50},
        "xaxis": _axis(x_title),
        "yaxis": _axis(y_title) | equal_scales,
        "annotations": [
            _arrow(scene.points[tail].tolist(), scene.points[head].tolist())
            for tail, head in scene.arrows
        ],
    }


def _axis(title: str) -> PlotlyObject:
    """Return an axis, which is hidden if it has no title."""
    return {"visible": bool(title), "title": {"text": title}}


def _arrow(tail: list[float], head: list[float]) -> PlotlyObject:
    """Return an annotation without text, which draws an arrow between two (x, y) positions."""
    ends = {"ax": tail[0], "ay": tail[1], "x": head[0], "y": head[1], "axref": "x", "ayref": "y"}
    return ends | {"text": "", "arrowcolor": "#999", "arrowhead": 2, "standoff": 5}


def _typed_array(values: np.ndarray) -> dict[str, str]:
    """Return plotly's base64 form of an array, which is much faster to parse than digits."""
    return {"dtype": "f8", "bdata": base64.b64encode(values.astype("<f8").tobytes()).decode()}


def _hover_text(name: str, class_name: str) -> str:
    return _escape(" · ".join(filter(None, [name, class_name])))


def _escape(text: str) -> str:
    """Escape the tags, entities and %{templates} that plotly would interpret in any text."""
    return html.escape(text, quote=False).replace("%", "&#37;")
