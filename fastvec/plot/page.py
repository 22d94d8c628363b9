"""Pictures as one HTML page, drawn by plotly with WebGL."""

import base64
import html
import json
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from fastvec.core.formatting import printable
from fastvec.plot.scene import Scene

HEAD = """<!doctype html>
<meta charset="utf-8">
<title>{title}</title>
<div id="picture" style="position:relative;height:calc(100vh - 24px)"></div>
"""
CONFIG = {
    "responsive": True,
    "scrollZoom": True,
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "sendChartToCloud"],
}


def page(scene: Scene) -> bytes:
    texts = np.array(scene.texts(), object)
    named = np.flatnonzero(texts != "")
    content = {  # for page.js
        "figure": _figure(scene, texts),
        "names": texts[named].tolist(),
        "places": _packed(scene.points[named]),
        "writesNames": scene.write_names,
    }
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")  # as in </script>
    head = HEAD.format(title=html.escape(printable(scene.title) or "fastvec"))
    return b"".join([f"{head}<script>const content = {data}</script>\n".encode(), _scripts()])


@cache
def _scripts() -> bytes:
    """plotly's takes megabytes, and reading and encoding them would outlast the rest of a page."""
    ours = resources.files(__package__).joinpath("page.js").read_text()
    return f"<script>{get_plotlyjs()}</script>\n<script>{ours}</script>\n".encode()


def _figure(scene: Scene, texts: np.ndarray) -> dict[str, Any]:
    (classes, colors, members), shades = scene.classes(), scene.shades()
    has_legend, traces = scene.has_legend(len(classes)), []
    for number in range(len(classes) if has_legend else 1):
        rows = np.flatnonzero(members == number) if has_legend else np.arange(len(members))
        marker: dict[str, Any] = {
            "size": 1 + scene.dot_size(),
            "color": colors[number],
            "opacity": 0.7,
        }
        if shades is not None:
            marker |= {"color": _packed(shades), "colorscale": "Viridis", "showscale": True}
        elif not has_legend and len(classes) > 1:
            marker["color"] = np.array(colors)[members].tolist()
        shown = rows[:1] if has_legend and scene.names is None else rows
        hover = list(map(_hover, texts[shown], np.array(classes, object)[members[shown]]))
        traces.append(
            {
                "type": "scattergl" if len(members) > 1000 else "scatter",
                "mode": "lines+markers" if scene.lines else "markers",
                "x": _packed(scene.points[rows, 0]),
                "y": _packed(scene.points[rows, 1]),
                "name": _plain(classes[number]),
                "text": hover[0] if len(set(hover)) == 1 else hover,
                "hoverinfo": "text" if scene.axes is None else "x+y+text",
                "marker": marker,
            }
        )
    layout = {
        "title": {"text": _plain(printable(scene.title))},
        "showlegend": has_legend,
        "legend": {"itemsizing": "constant"},
        "dragmode": "pan",
        "hovermode": "closest",
        "margin": {"l": 60, "r": 20, "t": 50, "b": 50},
        "xaxis": _axis(scene, 0),
        "yaxis": _axis(scene, 1) | ({"scaleanchor": "x"} if scene.axes is None else {}),
        "annotations": [_arrow(*scene.points[list(ends)].tolist()) for ends in scene.arrows],
    }
    return {"data": traces, "layout": layout, "config": CONFIG}


def _arrow(tail: list[float], head: list[float]) -> dict[str, Any]:
    ends = {"ax": tail[0], "ay": tail[1], "x": head[0], "y": head[1], "axref": "x", "ayref": "y"}
    return ends | {"text": "", "arrowcolor": "#999", "arrowhead": 2, "standoff": 5}


def _packed(values: np.ndarray) -> dict[str, str]:
    """plotly's form of an array, which is written and read far sooner than digits."""
    return {"dtype": "f8", "bdata": base64.b64encode(values.astype("<f8").tobytes()).decode()}


def _axis(scene: Scene, number: int) -> dict[str, Any]:
    title = scene.axes[number] if scene.axes else ""
    return {"visible": bool(title), "title": {"text": title}}


def _hover(name: str, label: str) -> str:
    return _plain(" · ".join(filter(None, [name, label])))


def _plain(text: str) -> str:
    """plotly reads tags, entities and %{templates} in any text."""
    return html.escape(text, quote=False).replace("%", "&#37;")
