"""`Picture`: a scene that can be saved as a file, or shown in a notebook."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from fastvec.core.docstrings import fill_docstring
from fastvec.core.validation import check_integer, import_extra
from fastvec.io.outputs import atomic_output, check_writable
from fastvec.io.paths import PathLike, is_stream
from fastvec.plot.colors import choose_coloring
from fastvec.plot.docstrings import PLOT_ENTRIES
from fastvec.plot.page.render import render_frame, render_page
from fastvec.plot.scene import Scene, as_table

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = [".png", ".svg", ".pdf", ".html"]


@fill_docstring(PLOT_ENTRIES)
class Picture(Scene):
    """Points in a plane, to save as a file or to show in a notebook.

    The functions of `fastvec.plot` make pictures. Each parameter is also a read-only attribute.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
        The x and y of each point.
    {labels}
    names : sequence or None, default None
        A name for each point, or None for a point without one.
    arrows : sequence of (int, int), default ()
        The indices of the points at the tail and the head of each arrow.
    axes : (str, str) or None, default None
        The titles of the x and y axes. None draws a map: no axes, and one scale for x and y. An
        empty title for y draws a chart with a row at each whole y, and no y axis.
    lines : bool, default False
        Whether to join the points of each class by a line.
    title : str, default ""
        The text above the picture.
    write_names : bool, default True
        Whether to write names beside their points. If not, only an HTML page shows them, on hover
        and in search.
    {palette}
    {size}
    intervals : ndarray of shape (n_points, 2) or None, default None
        The x at both ends of a horizontal bar through each point, or NaN for a point without one.
    texts : sequence of str or None, default None
        A text for each point, which an HTML page shows on hover and searches.
    {columns}
    regions : sequence of Region, default ()
        The named parts of the map, by level and then by falling size.

    Examples
    --------
    >>> import fastvec as fv
    >>> picture = fv.plot.points([[0, 0], [1, 2]], names=["here", "there"])
    >>> picture
    <Picture: 2 points>
    >>> picture.names
    ['here', 'there']
    >>> picture.save("map.html")
    """

    @property
    def colors(self) -> dict[Any, str]:
        """The colour of each class. As another picture's `palette`, it gives the same colours."""
        coloring = choose_coloring(self)
        has_classes = coloring.scale_values is None and (self.labels is not None or self.regions)
        return (
            dict(zip(coloring.classes, coloring.class_colors, strict=True)) if has_classes else {}
        )

    def save(self, path: PathLike, *, dpi: int | None = None) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path-like
            A name that ends in .png, .svg, .pdf or .html. The HTML is one page that works offline,
            with zoom, hover and search. A stream without a suffix, such as "-", gets PNG.
        dpi : int or None, default None
            The pixels to an inch. None is 130 for PNG, and 300 for the bitmap in which an SVG or
            PDF file holds over 20,000 points.
        """
        if dpi is not None:
            dpi = check_integer("dpi", dpi, 10)
        content = self._render(check_picture_path(path), dpi)
        with atomic_output(path) as file:
            file.write(content)

    @fill_docstring(PLOT_ENTRIES)
    def figure(self, ax: Axes | None = None) -> Figure:
        """Draw the picture with matplotlib.

        Parameters
        ----------
        {ax}

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, or that of `ax`, to change or to save in another way.
        """
        import_extra("matplotlib", "plot")
        from fastvec.plot.static import draw_figure, draw_panel

        return draw_figure(self) if ax is None else draw_panel(self, ax)

    def to_pandas(self) -> pandas.DataFrame:
        """Return a table with a row for each point.

        Returns
        -------
        pandas.DataFrame
            The columns `x` and `y`; those of `name`, `text`, `label`, `region`, `subregion` and
            `subsubregion` that the picture has; and then its `columns`.
        """
        import pandas

        x, y = self.points.T
        values = {column.name: column.values for column in as_table(self)}
        return pandas.DataFrame({"x": x, "y": y} | values)

    def _render(self, suffix: str, dpi: int | None = None) -> bytes:
        """Return the content of a file with this suffix. Only an image needs matplotlib."""
        if suffix == ".html":
            return render_page(self)
        import_extra("matplotlib", "plot")
        from fastvec.plot.static import render_image

        return render_image(self, suffix.removeprefix("."), dpi)

    def _repr_html_(self) -> str | None:
        """Return the page that Jupyter shows for a map. A chart is shown as an image."""
        return render_frame(self) if self.axes is None else None

    def _repr_png_(self) -> bytes | None:
        """Return the image for a notebook's viewers that run no scripts, if it can be drawn."""
        return self._render(".png") if self.axes or find_spec("matplotlib") else None

    def __repr__(self) -> str:
        return f"<Picture: {len(self.points):,} points>"


AnyPicture = TypeVar("AnyPicture", bound=Picture)


def drawn_in(ax: Axes | None, picture: AnyPicture) -> AnyPicture:
    """Return the picture, after drawing it in `ax` if that is given. This is the `ax` option."""
    if ax is not None:
        picture.figure(ax)
    return picture


def check_picture_path(path: PathLike) -> str:
    """Check that a picture can be saved to `path`, and return the suffix that gives its format."""
    suffix = os.path.splitext(path)[1].lower() or (".png" if is_stream(path) else "")
    if suffix not in SUFFIXES:
        raise ValueError(
            f"a picture's name must end in {', '.join(SUFFIXES)}; got {os.fspath(path)!r}"
        )
    check_writable(path)
    return suffix
