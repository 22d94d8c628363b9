"""`Picture`: a scene that can be saved as a file, or shown in a notebook."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from fastvec.core.validation import import_extra
from fastvec.io.outputs import atomic_output, check_writable
from fastvec.io.paths import PathLike, is_stream
from fastvec.plot.scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = [".png", ".svg", ".html"]


class Picture(Scene):
    """Points in a plane, to save as a file or to show in a notebook.

    The functions of `fastvec.plot` make pictures. Each parameter is also a read-only attribute.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
        The x and y of each point.
    labels : sequence or None, default None
        A label for each point, which sets its colour: by class, or on a scale if the labels are
        floats with more than ten distinct values.
    names : sequence or None, default None
        A name for each point, or None for a point without one.
    arrows : sequence of (int, int), default ()
        The indices of the points at the tail and the head of each arrow.
    axes : (str, str) or None, default None
        The titles of the x and y axes. None draws a map: no axes, and one scale for x and y.
    lines : bool, default False
        Whether to join the points of each class by a line.
    title : str, default ""
        The text above the picture.
    write_names : bool, default True
        Whether to write names beside their points. If not, only an HTML page shows them, on hover
        and in search.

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

    def save(self, path: PathLike) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path-like
            A name that ends in .png, .svg or .html. The HTML is one page that works offline, with
            zoom, hover and search. A stream without a suffix, such as "-", gets PNG.
        """
        content = self._render(check_picture_path(path))
        with atomic_output(path) as file:
            file.write(content)

    def figure(self) -> Figure:
        """Draw the picture with matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, to change or to save in another way.
        """
        import_extra("matplotlib", "plot")
        from fastvec.plot.static import draw_figure

        return draw_figure(self)

    def _render(self, suffix: str) -> bytes:
        """Return the content of a file with this suffix, importing plotly or matplotlib for it."""
        if suffix == ".html":
            import_extra("plotly", "plot")
            from fastvec.plot.page import render_page

            return render_page(self)
        import_extra("matplotlib", "plot")
        from fastvec.plot.static import render_image

        return render_image(self, suffix.removeprefix("."))

    def _repr_png_(self) -> bytes:
        """Return the image that Jupyter shows."""
        return self._render(".png")

    def __repr__(self) -> str:
        return f"<Picture: {len(self.points):,} points>"


def check_picture_path(path: PathLike) -> str:
    """Check that a picture can be saved to `path`, and return the suffix that gives its format."""
    suffix = os.path.splitext(path)[1].lower() or (".png" if is_stream(path) else "")
    if suffix not in SUFFIXES:
        raise ValueError(
            f"a picture's name must end in {', '.join(SUFFIXES)}; got {os.fspath(path)!r}"
        )
    check_writable(path)
    return suffix
