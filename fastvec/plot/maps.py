"""Maps of any points, of words and of documents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_keys
from fastvec.core.random import Seed
from fastvec.core.validation import check_integer
from fastvec.plot.docstrings import PLOT_ENTRIES
from fastvec.plot.picture import Picture, drawn_in
from fastvec.plot.projection import embed_in_plane
from fastvec.plot.regions import class_regions
from fastvec.plot.scene import Palette, check_length, check_points, column_as_list
from fastvec.vectors.internal import known_keys
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        axes=_axis_titles(axes),
        title=title,
        write_names=write_names,
        palette=palette,
        size=size,
        columns=_as_columns(columns),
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
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
    random_state: Seed = 0,
    skip_unknown: bool = False,
) -> Picture:
    """Draw a map on which similar words lie close together.

    The map is made by t-SNE on the words' cosine distances. Fewer than 20 words are placed by
    their first two principal components.

    Parameters
    ----------
    vectors : Vectors
        The words and their vectors.
    top : int, default 2000
        How many of the first words to draw, unless `keys` or `points` is given.
    keys : iterable of str or int, or None, default None
        The words to draw.
    points : array-like of shape (n_words, 2) or None, default None
        Positions to use in place of t-SNE's: one for each of `keys`, or else for the first words.
    {labels}
    {title}
    {palette}
    {size}
    {ax}
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed of t-SNE.
    skip_unknown : bool, default False
        Whether to leave out unknown `keys`, with their labels and points.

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
    labels = column_as_list(labels)
    if skip_unknown:
        known = set(known_keys(vectors, names, skip_unknown))
        is_known = [name in known for name in names]
        names = list(compress(names, is_known))
        labels = labels and _keep_known("labels", labels, is_known)
        if points is not None:
            points = _keep_known("points", list(np.asarray(points)), is_known)
    if points is None:
        points = embed_in_plane(vectors, names, random_state)
    picture = Picture(
        np.asarray(points, float), labels, names, title=title, palette=palette, size=size
    )
    return drawn_in(ax, picture)


def _axis_titles(axes: bool | tuple[str, str]) -> tuple[str, str] | None:
    """Return the `axes` of a `Picture` for that option of a function."""
    if isinstance(axes, bool):
        return ("x", "y") if axes else None
    return axes


def _as_columns(columns: Any) -> dict[str, list[Any]]:
    """Return a dictionary of columns, or a table of pandas, Polars or Arrow, as lists by name."""
    if columns is None:
        return {}
    names = getattr(columns, "column_names", getattr(columns, "columns", columns))
    if names is columns and not isinstance(columns, Mapping):
        raise TypeError(
            "columns must be a table or a dictionary of columns, as in frame[['year', 'author']]; "
            f"got {type(columns).__name__}"
        )
    return {str(name): column_as_list(columns[name]) or [] for name in names}


def _keep_known(name: str, values: list[Any], is_known: list[bool]) -> list[Any]:
    """Return those of the values, one for each key, that belong to known keys."""
    if len(values) != len(is_known):
        raise ValueError(f"{len(is_known)} keys need as many {name}; got {len(values)}")
    return list(compress(values, is_known))
