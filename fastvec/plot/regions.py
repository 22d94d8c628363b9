"""Finds the regions of a map, and the place for each one's name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastvec.plot.colors import MISSING, NOISE, find_classes, has_noise, is_on_scale
from fastvec.plot.scene import Palette, Region

CENTER_SAMPLE = 300  # points of a region among which its centre is chosen


def class_regions(points: np.ndarray, labels: Sequence[Any], palette: Palette) -> list[Region]:
    """Return a region for each class but noise, the largest first."""
    classes, point_classes = find_classes(labels)
    if is_on_scale(classes, palette):
        raise ValueError("write_labels needs classes, but these labels are numbers on a scale")
    unnamed = [MISSING, NOISE] if has_noise(classes) else [MISSING]
    regions = [
        Region(str(label), 0, densest_point(points[rows]), rows)
        for label, rows in zip(classes, rows_by_group(point_classes), strict=True)
        if label not in unnamed
    ]
    return sorted(regions, key=lambda region: -len(region.rows))


def rows_by_group(groups: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the zeros in `groups`, of the ones, and so on."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def densest_point(points: np.ndarray) -> tuple[float, float]:
    """Return the point with the least distance to the nearer half of the points.

    Unlike the mean, it does not fall between the parts of a divided group.
    """
    sample = points[np.linspace(0, len(points) - 1, min(len(points), CENTER_SAMPLE)).astype(int)]
    x, y = sample.T
    distances = np.hypot(x[:, None] - x, y[:, None] - y)
    half = len(sample) // 2
    best = np.partition(distances, half, axis=1)[:, : half + 1].sum(axis=1).argmin()
    return float(x[best]), float(y[best])
