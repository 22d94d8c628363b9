"""Renders a scene as one HTML page, which holds its data and scripts and so works offline."""

import base64
import html
import json
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from fastvec.core.formatting import printable
from fastvec.io.csv_cells import FORMULA, NUMBER
from fastvec.plot.colors import GREY, choose_coloring, draw_order, region_colors
from fastvec.plot.scene import Scene, as_table, is_missing, marker_size, wrap_name

SCRIPTS = ["view.js", "raster.js", "lettering.js", "table.js", "controls.js", "main.js"]
NOTEBOOK_HEIGHT = 640  # pixels


def render_page(scene: Scene) -> bytes:
    """Return the page. Users' text is only in its title, and in JSON that main.js reads."""
    data = json.dumps(_content(scene), ensure_ascii=False, separators=(",", ":"))
    # Escaping "<" keeps a text such as "</script>" from ending the script. A lone surrogate gets
    # Python's escape, which is also JSON's.
    encoded = data.encode(errors="backslashreplace").replace(b"<", b"\\u003c")
    title = html.escape(printable(scene.title) or "fastvec").encode()
    head, middle, tail = _template()
    return b"".join([head, title, middle, encoded, tail])


def render_frame(scene: Scene) -> str:
    """Return the page in an inline frame, which keeps its scripts apart from a notebook's."""
    page = render_page(scene).decode().replace("&", "&amp;").replace("'", "&#39;")
    return (
        f"<iframe sandbox='allow-scripts allow-downloads' title='picture' srcdoc='{page}' "
        f"style='width:100%;height:{NOTEBOOK_HEIGHT}px;border:0'></iframe>"
    )


@cache
def _template() -> list[bytes]:
    """Return page.html with its scripts, cut where the title and the data go."""
    folder = resources.files(__package__)
    scripts = b"\n".join(folder.joinpath(name).read_bytes() for name in SCRIPTS)
    page = folder.joinpath("page.html").read_bytes()
    return page.replace(b"{{scripts}}", scripts).split(b"{{content}}")


def _content(scene: Scene) -> dict[str, Any]:
    """Return all that the scripts need."""
    coloring = choose_coloring(scene)
    inks = region_colors(scene, coloring)
    has_classes = len(coloring.classes) > 1 or coloring.has_legend
    return {
        "title": printable(scene.title),
        "points": _packed(scene.points, "<f8"),
        "order": _packed(draw_order(coloring), "<u4"),
        "diameter": 4 / 3 * marker_size(len(scene.points)),  # in CSS pixels
        "classes": _packed(coloring.point_classes, "<u4"),
        "classNames": coloring.class_names if has_classes else [],
        "classColors": coloring.class_colors,
        "scaleValues": _packed(coloring.scale_values, "<f8"),
        "scaleColors": coloring.scale_colors,
        "grey": GREY,
        "axes": scene.axes,
        "lines": scene.lines,
        "arrows": [[int(tail), int(head)] for tail, head in scene.arrows],
        "intervals": _packed(scene.intervals, "<f8"),
        "writesNames": scene.write_names,
        "regions": [
            {"name": wrap_name(x.name), "level": x.level, "center": x.center, "color": ink}
            for x, ink in zip(scene.regions, inks, strict=True)
        ],
        "columns": [
            {"name": column.name, "role": column.role, **_cells(column.values)}
            for column in as_table(scene)
        ],
        "formulaPattern": FORMULA.pattern,
        "numberPattern": NUMBER.pattern,
    }


def _cells(values: Sequence[Any]) -> dict[str, Any]:
    """Return a column as strings. If they repeat, each is given once, with every row's index."""
    is_text = set(map(type, values)) == {str}
    cells = values if is_text else ["" if is_missing(x) else str(x) for x in values]
    index_of = dict.fromkeys(cells, 0)
    if 2 * len(index_of) > len(cells):
        return {"cells": list(cells), "indices": None}
    index_of = {cell: index for index, cell in enumerate(index_of)}
    indices = np.fromiter(map(index_of.__getitem__, cells), np.uint32, len(cells))
    return {"cells": list(index_of), "indices": _packed(indices, "<u4")}


def _packed(array: np.ndarray | None, dtype: str) -> str | None:
    """Return an array's bytes in base64, which a browser reads much faster than digits."""
    return None if array is None else base64.b64encode(array.astype(dtype).tobytes()).decode()
