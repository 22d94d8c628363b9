"""`Picture`: a scene that can be saved as a file, or shown in a notebook."""

import io
import os
from typing import Any

from fastvec.core.validation import import_extra
from fastvec.io.outputs import atomic_output, check_writable
from fastvec.io.paths import PathLike, is_stream
from fastvec.plot.scene import Scene

SUFFIXES = [".png", ".svg", ".html"]
QUICK_PNG = {"pil_kwargs": {"compress_level": 3}}  # at the usual 6, packing outlasts the drawing


class Picture(Scene):
    """Points in a plane. `save` writes it, and a notebook shows it."""

    def save(self, path: PathLike) -> None:
        """Write PNG, SVG, or one HTML page that works offline, with zoom, hover and search."""
        suffix = check_picture_path(path)
        content = self._render(suffix)
        with atomic_output(path) as file:
            file.write(content)

    def figure(self) -> Any:
        """Return a matplotlib `Figure`, to change or to save in another way."""
        import_extra("matplotlib", "plot")
        from fastvec.plot.static import draw

        return draw(self)

    def _render(self, suffix: str) -> bytes:
        if suffix == ".html":
            import_extra("plotly", "plot")
            from fastvec.plot.page import page

            return page(self)
        import_extra("matplotlib", "plot")
        from fastvec.plot.static import saving

        file = io.BytesIO()
        with saving():
            self.figure().savefig(
                file, format=suffix[1:], **(QUICK_PNG if suffix == ".png" else {})
            )
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self._render(".png")

    def __repr__(self) -> str:
        return f"<Picture: {len(self.points):,} points>"


def check_picture_path(path: PathLike) -> str:
    """Return the suffix of a path that a picture can be saved to. A stream without one gets PNG."""
    suffix = os.path.splitext(path)[1].lower() or (".png" if is_stream(path) else "")
    if suffix not in SUFFIXES:
        raise ValueError(
            f"a picture's name must end in {', '.join(SUFFIXES)}; got {os.fspath(path)!r}"
        )
    check_writable(path)
    return suffix
