"""The chart of a comparison of two corpora."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastvec.analysis.comparison.results import N_SHOWN_NEIGHBORS, Comparison
from fastvec.core.docstrings import fill_docstring
from fastvec.core.validation import check_integer
from fastvec.plot.colors import GREY, in_order
from fastvec.plot.docstrings import PLOT_ENTRIES
from fastvec.plot.picture import Picture, drawn_in
from fastvec.plot.scene import Palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASSES = CHANGED, NOT_FLAGGED, CONTROL = ["changed", "not flagged", "control"]


@fill_docstring(PLOT_ENTRIES)
def changes(
    comparison: Comparison,
    k: int = 15,
    *,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Picture:
    """Draw the surest changes between two corpora, each with its interval and its control.

    Parameters
    ----------
    comparison : Comparison
        What `fastvec.compare` returned.
    k : int, default 15
        The number of words, at most.
    {title}
    {palette}
    {size}
    {ax}

    Returns
    -------
    Picture
        A row for each word, with the surest at the top. An HTML page shows the word's neighbours
        in each corpus on hover.

    Examples
    --------
    >>> import fastvec as fv
    >>> same = ["the cat eats cheese", "click the button twice"] * 20
    >>> old = same + ["the mouse eats cheese"] * 20
    >>> new = same + ["click the mouse twice"] * 20
    >>> fv.plot.changes(fv.compare(old, new), k=1).names
    ['mouse', None]
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"comparison must be the result of fv.compare; got {comparison!r:.60}")
    n = min(check_integer("k", k, 1), len(comparison))
    values = np.concatenate([comparison.change[:n], comparison.control[:n]])
    intervals = np.full((2 * n, 2), np.nan)
    intervals[:n] = np.column_stack([comparison.low[:n], comparison.high[:n]])
    labels = [CHANGED if flag else NOT_FLAGGED for flag in comparison.changed[:n]] + [CONTROL] * n
    sides = {"near in a": comparison.neighbors_a, "near in b": comparison.neighbors_b}
    picture = Picture(
        np.column_stack([values, np.tile(np.arange(n)[::-1], 2)]),
        labels=labels,
        names=[*comparison.keys[:n], *[None] * n],
        intervals=intervals,
        columns={
            name: [", ".join(map(str, keys[:N_SHOWN_NEIGHBORS])) for keys in lists[:n]] * 2
            for name, lists in sides.items()
        },
        axes=("change, with a 95% interval", ""),
        title=title,
        palette=in_order(CLASSES, palette) | ({CONTROL: GREY} if palette is None else {}),
        size=size,
    )
    return drawn_in(ax, picture)
