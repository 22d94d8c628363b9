"""Pictures as one HTML page, drawn by plotly with WebGL."""

import base64
import html
from functools import lru_cache
from importlib import resources
from typing import Any

import numpy as np
import plotly.io

from fastvec.core.tables import printable
from fastvec.plot.picture import Picture


def page(picture: Picture) -> str:
    (classes, colors, members), shades = picture.classes(), picture.shades()
    has_legend = picture.has_legend(len(classes))
    texts, traces = np.array(picture.texts(), object), []
    for number in range(len(classes) if has_legend else 1):
        rows = np.flatnonzero(members == number) if has_legend else np.arange(len(members))
        marker: dict[str, Any] = {
            "size": 1 + picture.dot_size(),
            "color": colors[number],
            "opacity": 0.7,
        }
        if shades is not None:
            marker |= {"color": shades.tolist(), "colorscale": "Viridis", "showscale": True}
        elif not has_legend and len(classes) > 1:
            marker["color"] = np.array(colors)[members].tolist()
        hover = list(map(_hover, texts[rows], np.array(classes, object)[members[rows]]))
        traces.append(
            {
                "type": "scattergl" if len(members) > 1000 else "scatter",
                "mode": "lines+markers" if picture.lines else "markers",
                "x": _packed(picture.points[rows, 0]),
                "y": _packed(picture.points[rows, 1]),
                "name": _plain(classes[number]),
                "text": hover[0] if len(set(hover)) == 1 else hover,
                "hoverinfo": "text" if picture.axes is None else "x+y+text",
                "marker": marker,
            }
        )
    named = np.flatnonzero(texts != "")
    layout = {
        "title": {"text": _plain(printable(picture.title))},
        "showlegend": has_legend,
        "legend": {"itemsizing": "constant"},
        "dragmode": "pan",
        "hovermode": "closest",
        "margin": {"l": 60, "r": 20, "t": 50, "b": 50},
        "xaxis": _axis(picture, 0),
        "yaxis": _axis(picture, 1) | ({"scaleanchor": "x"} if picture.axes is None else {}),
        "meta": {  # for page.js
            "names": texts[named].tolist(),
            "points": picture.points[named].tolist(),
            "arrows": [picture.points[list(arrow)].tolist() for arrow in picture.arrows],
        },
    }
    return plotly.io.to_html(
        {"data": traces, "layout": layout},
        config={
            "scrollZoom": True,
            "displaylogo": False,
            "modeBarButtonsToRemove": ["select2d", "lasso2d", "sendChartToCloud"],
        },
        post_script=resources.files(__package__).joinpath("page.js").read_text(),
        default_height="calc(100vh - 24px)",
        div_id="picture",
        validate=False,
    )


def _packed(values: np.ndarray) -> dict[str, str]:
    """plotly's form of an array, which is written and read far sooner than digits."""
    return {"dtype": "f8", "bdata": base64.b64encode(values.astype("<f8").tobytes()).decode()}


def _axis(picture: Picture, number: int) -> dict[str, Any]:
    title = picture.axes[number] if picture.axes else ""
    return {"visible": bool(title), "title": {"text": title}}


@lru_cache(maxsize=1024)
def _hover(name: str, label: str) -> str:
    return _plain(" · ".join(filter(None, [name, label])))


def _plain(text: str) -> str:
    """plotly reads tags, entities and %{templates} in any text."""
    return html.escape(text, quote=False).replace("%", "&#37;")
