"""Maps of any points, and of words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_keys
from fastvec.core.random import Seed
from fastvec.core.validation import check_choice, check_integer
from fastvec.plot.docstrings import PLOT_ENTRIES
from fastvec.plot.naming import WordNamer
from fastvec.plot.picture import Picture, drawn_in
from fastvec.plot.projection import METHODS, project
from fastvec.plot.regions import choose_n_regions, class_regions, find_regions
from fastvec.plot.scene import (
    Palette,
    as_columns,
    axis_titles,
    check_length,
    check_points,
    column_as_list,
)
from fastvec.vectors.internal import known_keys
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_WORDS_FOR_REGIONS = 500  # A map has room for the names of fewer words, and needs no regions.


@fill_docstring(PLOT_ENTRIES)
def points(
    points: ArrayLike,
    labels: Iterable[Any] | None = None,
    *,
    names: Iterable[Any] | None = None,
    write_names: bool = True,
    write_labels: bool = False,
    columns: Any = None,
    axes: bool | tuple[str, str] = False,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Picture:
    """Draw a scatter plot of any points.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        The x and y of each point.
    {labels}
    names : iterable or None, default None
        A name for each point. Names are written where there is room, the first ones first.
    write_names : bool, default True
        If False, only an HTML page shows the names: under the pointer, and in search.
    write_labels : bool, default False
        Whether to write each class's label where its points are densest, in place of a legend.
    {columns}
    {axes}
    {title}
    {palette}
    {size}
    {ax}

    Returns
    -------
    Picture
        The points.

    Examples
    --------
    >>> import fastvec as fv
    >>> fv.plot.points([[0, 0], [1, 2], [3, 1]], ["cat", "cat", "dog"])
    <Picture: 3 points>
    """
    coordinates = check_points(np.asarray(points, float))
    labels = column_as_list(labels)
    check_length("labels", labels, len(coordinates))
    if write_labels and labels is None:
        raise ValueError("write_labels needs labels")
    picture = Picture(
        coordinates,
        labels,
        column_as_list(names),
        axes=axis_titles(axes),
        title=title,
        write_names=write_names,
        palette=palette,
        size=size,
        columns=as_columns(columns),
        regions=class_regions(coordinates, labels, palette) if write_labels and labels else (),
    )
    return drawn_in(ax, picture)


@fill_docstring(PLOT_ENTRIES)
def words(
    vectors: Vectors,
    top: int = 2000,
    *,
    keys: Iterable[Key] | None = None,
    points: ArrayLike | None = None,
    labels: Iterable[Any] | None = None,
    columns: Any = None,
    n_regions: int | Literal["auto"] = "auto",
    method: Literal["umap", "tsne", "pca"] = "tsne",
    axes: bool | tuple[str, str] = False,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
    random_state: Seed = 0,
    skip_unknown: bool = False,
) -> Picture:
    """Draw a map on which similar words lie close together.

    Each region of a large map is named by its central words. An HTML page shows finer names, and
    more of the words, on zooming.

    Parameters
    ----------
    vectors : Vectors
        The words and their vectors.
    top : int, default 2000
        How many of the first words to draw, unless `keys` or `points` is given.
    keys : iterable of str or int, or None, default None
        The words to draw.
    points : array-like of shape (n_words, 2) or None, default None
        Positions to use in place of a new map: one for each of `keys`, or else for the first words.
    {labels}
    {columns}
    n_regions : int or "auto", default "auto"
        The most regions at the first level, or 0 for none. "auto" gives up to 30 to a map of 500
        or more words without `labels`.
    method : "umap", "tsne" or "pca", default "tsne"
        How the map is made from the cosines. Fewer than 20 words are always placed by PCA.
    {axes}
    {title}
    {palette}
    {size}
    {ax}
    {map_seed}
    skip_unknown : bool, default False
        Whether to leave out unknown `keys`, with their labels, columns and points.

    Returns
    -------
    Picture
        A named point for each word.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["cat", "dog", "car"], [[3, 1, 0], [3, 2, 0], [0, 1, 3]])
    >>> fv.plot.words(vectors).names
    ['cat', 'dog', 'car']
    """
    top = check_integer("top", top, 1) if points is None else len(np.asarray(points))
    if keys is None:
        names = vectors.keys()[:top]
    elif points is None and labels is None:
        names = vectors.keys().list_in_order(keys)  # Nothing is paired with them, so a set will do.
    else:
        names = as_keys(keys)
    check_choice("method", method, METHODS)
    labels = column_as_list(labels)
    columns = as_columns(columns)
    if skip_unknown:
        known = set(known_keys(vectors, names, skip_unknown))
        is_known = [name in known for name in names]
        names = list(compress(names, is_known))
        labels = labels and _keep_known("labels", labels, is_known)
        columns = {name: _keep_known("values", x, is_known) for name, x in columns.items()}
        if points is not None:
            points = _keep_known("points", list(np.asarray(points)), is_known)
    # Keys that come with their points need not have vectors, unless regions are asked for.
    if n_regions == "auto" and (
        labels or len(names) < MIN_WORDS_FOR_REGIONS or not all(map(vectors.__contains__, names))
    ):
        n_regions = 0
    n_regions = choose_n_regions(n_regions, len(names))
    if points is None:
        if len(names) < 2:
            raise ValueError(f"a map needs at least two words; got {len(names)}")
        points = project(vectors[names], method, random_state)
    picture = Picture(
        np.asarray(points, float),
        labels,
        names,
        axes=axis_titles(axes),
        title=title,
        palette=palette,
        size=size,
        columns=columns,
    )
    if n_regions:
        namer = WordNamer(list(map(str, names)), vectors[names])
        rows = np.arange(len(names))
        regions = find_regions(picture.points, rows, namer, n_regions, random_state)
        picture = replace(picture, regions=regions)
    return drawn_in(ax, picture)


def _keep_known(name: str, values: list[Any], is_known: list[bool]) -> list[Any]:
    """Return those of the values, one for each key, that belong to known keys."""
    if len(values) != len(is_known):
        raise ValueError(f"{len(is_known)} keys need as many {name}; got {len(values)}")
    return list(compress(values, is_known))
