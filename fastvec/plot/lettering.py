"""Writes the names of regions and points on matplotlib axes, where nothing is in their way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import Stroke
from matplotlib.text import Text

LINE_HEIGHT = 1.2  # in font sizes
RULER_DPI = 288  # Text is measured this finely, so that hinting does not change its width.
BAND = 12  # the height of the bands in which boxes are filed, in typographic points
# The sides of its point on which a name is tried, as steps in x and y.
SIDES = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]


class Caption(NamedTuple):
    """A text that is to stand beside a point, or for a region, on top of one."""

    text: str
    anchor: np.ndarray  # in the data's coordinates
    size: float
    color: str = "#111111"
    weight: str = "normal"
    is_region: bool = False
    prefers_left: bool = False
    margin: float = 0  # the room to keep free around it, in typographic points
    stands_in: bool = False  # whether it is needed only if the caption before it found no room


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


class Lettering(Artist):
    """Places captions greedily, in order, and leaves out those that find no room.

    The captions become ordinary texts of the axes. This artist is drawn just before them, and
    places them anew if the axes have changed, as `tight_layout` or new limits change them.
    All lengths are in typographic points.
    """

    def __init__(
        self,
        axes: Axes,
        captions: list[Caption],
        style: dict[str, Any],
        *,
        gap: float,
        segments: np.ndarray,
        dots: np.ndarray,
    ) -> None:
        """Names keep `gap` from their point, and avoid `segments` (n, 2, 2) and `dots` (n, 2)."""
        super().__init__()
        self.set(zorder=Text.zorder - 0.1, in_layout=False)
        self._host = axes
        self._captions = captions
        self._style = style
        self._gap = gap
        self._segments = segments
        self._dots = dots
        self._extents = list(self._measure())
        self._texts: dict[int, list[Text]] = {}
        self._view = np.zeros(8)
        axes.add_artist(self)

    def draw(self, renderer: Any) -> None:
        # The axes listed their artists before this call, so they would not draw the new ones.
        for text in self.place():
            text.draw(renderer)

    def place(self) -> list[Text]:
        """Move each text to its place in the current view, and return those that are new."""
        axes = self._host
        scale = 72 / axes.figure.dpi
        view = np.concatenate([np.multiply(axes.bbox.extents, scale), axes.viewLim.extents])
        if np.allclose(view, self._view, rtol=1e-9, atol=0):
            return []
        self._view = view
        for text in chain.from_iterable(self._texts.values()):
            text.set_visible(False)

        def to_points(xy: Any) -> np.ndarray:
            return axes.transData.transform(np.reshape(xy, (-1, 2))) * scale

        room = _Room(Box(*view[:4].tolist()), to_points(self._segments), to_points(self._dots))
        anchors = to_points([caption.anchor for caption in self._captions]).tolist()
        to_data = axes.transData.inverted()
        new_texts = []
        box = None
        for index, (caption, anchor) in enumerate(zip(self._captions, anchors, strict=True)):
            if caption.stands_in and box is not None:
                continue
            choices = self._boxes(caption, anchor, *self._extents[index])
            box, is_clear = room.claim(choices, caption.margin)
            if box is None:
                continue
            if index not in self._texts:
                self._texts[index] = self._make_texts(caption)
                new_texts += self._texts[index]
            center = np.array([box.left + box.right, box.bottom + box.top]) / (2 * scale)
            for text in self._texts[index]:
                text.set_position(tuple(to_data.transform(center)))
                text.set_visible(True)
                # Where every side has a line, the line passes behind a white ground.
                text.set_bbox(None if is_clear else {"color": "white", "pad": 0.5, "lw": 0})
        return new_texts

    def _measure(self) -> Iterator[tuple[float, float]]:
        """Yield the width and height of each caption."""
        ruler = RendererAgg(1, 1, RULER_DPI)
        fonts = {
            (size, weight): FontProperties(family=self._style["family"], size=size, weight=weight)
            for size, weight in {(caption.size, caption.weight) for caption in self._captions}
        }
        for caption in self._captions:
            font = fonts[caption.size, caption.weight]
            lines = caption.text.split("\n")
            pixels = max(ruler.get_text_width_height_descent(x, font, False)[0] for x in lines)
            # Hinting at a low resolution can make a text a few percent wider.
            width = 1.04 * pixels * 72 / RULER_DPI + 2
            yield width, LINE_HEIGHT * caption.size * len(lines) + 0.5

    def _boxes(
        self, caption: Caption, anchor: list[float], width: float, height: float
    ) -> Iterator[Box]:
        """Yield the places for a caption, best first."""
        if caption.is_region:
            # A name that would stick out of the frame is first moved inside it.
            inside = np.clip(anchor[0], self._view[0] + width / 1.99, self._view[2] - width / 1.99)
            anchor = [anchor[0] + np.clip(inside - anchor[0], -width / 2, width / 2), anchor[1]]
            shifts = [(0.0, 0.0)]
            for step in 0.2, 0.4, 0.6:
                shifts += [(x * width * step / 2, y * height * step) for x, y in SIDES]
        else:
            sign = -1 if caption.prefers_left else 1
            shifts = []
            for x, y in SIDES:
                gap = self._gap / 2 if x and y else self._gap
                shifts.append((sign * x * (width / 2 + gap), y * (height / 2 + gap)))
        for x_shift, y_shift in shifts:
            left = anchor[0] + x_shift - width / 2
            bottom = anchor[1] + y_shift - height / 2
            yield Box(left, bottom, left + width, bottom + height)

    def _make_texts(self, caption: Caption) -> list[Text]:
        """Add a caption's text to the axes, and below that of a region, a white halo.

        The halo is a text of its own, since a path effect turns text into outlines in a PDF.
        """
        options: dict[str, Any] = self._style | {
            "size": caption.size,
            "weight": caption.weight,
            "ha": "center",
            "va": "center",
            "in_layout": False,
        }
        texts = []
        if caption.is_region:
            stroke = Stroke(linewidth=1 + 0.25 * caption.size, foreground="white", alpha=0.9)
            texts.append(self._host.text(0, 0, caption.text, path_effects=[stroke], **options))
        return [*texts, self._host.text(0, 0, caption.text, color=caption.color, **options)]


class _Room:
    """The space inside a frame, of which captions claim boxes."""

    def __init__(self, frame: Box, segment_ends: np.ndarray, dots: np.ndarray) -> None:
        self._frame = frame
        self._starts = segment_ends[::2]
        self._ends = segment_ends[1::2]
        self._dots = dots
        # Each box is filed in the horizontal bands that it touches.
        self._boxes_by_band: dict[int, list[Box]] = defaultdict(list)

    def claim(self, choices: Iterable[Box], margin: float) -> tuple[Box | None, bool]:
        """Take the best free box, if any. Also return whether no line crosses it."""
        best = None
        least_cost = np.inf
        for box in choices:
            if self._is_free(box, margin):
                cost = 2 * self._crosses_line(box) + self._covers_dot(box)
                if cost < least_cost:
                    best = box
                    least_cost = cost
                if not cost:
                    break
        if best is not None:
            for band in _bands(best.bottom, best.top):
                self._boxes_by_band[band].append(best)
        return best, least_cost < 2

    def _is_free(self, box: Box, margin: float) -> bool:
        left, bottom, right, top = box
        frame = self._frame
        if left < frame.left or right > frame.right or bottom < frame.bottom or top > frame.top:
            return False
        left -= margin
        bottom -= margin
        right += margin
        top += margin
        for band in _bands(bottom, top):
            for other_left, other_bottom, other_right, other_top in self._boxes_by_band[band]:
                overlaps_in_x = left < other_right and right > other_left
                if overlaps_in_x and bottom < other_top and top > other_bottom:
                    return False
        return True

    def _covers_dot(self, box: Box) -> bool:
        if not len(self._dots):
            return False
        return bool(((self._dots > box[:2]) & (self._dots < box[2:])).all(axis=1).any())

    def _crosses_line(self, box: Box) -> bool:
        """Return whether any segment meets the box, by the separating axis test."""
        if not len(self._starts):
            return False
        half_box = np.subtract(box[2:], box[:2]) / 2
        half_segments = (self._ends - self._starts) / 2
        offsets = self._starts + half_segments - (half_box + box[:2])
        are_near = (abs(offsets) <= half_box + abs(half_segments)).all(axis=1)
        normals = half_segments[:, ::-1] * [1, -1]
        straddle = abs((offsets * normals).sum(axis=1)) <= abs(normals) @ half_box
        return bool((are_near & straddle).any())


def _bands(bottom: float, top: float) -> range:
    return range(int(bottom // BAND), int(top // BAND) + 1)
