"""Finds the regions of a map, and the place for each one's name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import fastvec as fv
from fastvec.core.random import Seed
from fastvec.core.validation import check_integer
from fastvec.plot.colors import MISSING, NOISE, find_classes, has_noise, is_on_scale
from fastvec.plot.naming import Group, Namer
from fastvec.plot.scene import Palette, Region

MAX_AUTO_REGIONS = 30  # as many names as a page has room for
MAX_REGIONS = 1000
N_LEVELS = 3
BRANCHING = 4  # the regions of a level for each one of the level before
MIN_SUBREGION_SIZE = 12  # the mean number of points, below which a level is left out
CELL_SIZE = 12  # points, on average
MAX_CELLS = 1500
CONTENT_WEIGHT = 0.5  # the squared distance on the map that wholly unlike content is worth
CENTER_SAMPLE = 300  # points of a region among which its centre is chosen


def find_regions(
    points: np.ndarray, rows: np.ndarray, namer: Namer, n_regions: int, random_state: Seed
) -> list[Region]:
    """Divide the points in `rows` into regions, and those twice more, and name them all.

    K-means cuts the map into small cells. Ward's method then joins cells that are near each other
    and alike in content, and its tree is cut at each level. A region without a name is left out.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform

    if len(rows) < 2:
        return []
    n_cells = min(max(len(rows) // CELL_SIZE, 4 * n_regions), max(MAX_CELLS, 2 * n_regions))
    places = _standardize(points[rows])
    row_cells = _find_cells(places, n_cells, random_state)
    cells = rows_by_group(row_cells)
    if len(cells) < 2:
        return []
    distances = pdist([places[cell].mean(axis=0) for cell in cells], "sqeuclidean")
    similarities = namer.similarities([rows[cell] for cell in cells])
    distances += CONTENT_WEIGHT * squareform(1 - similarities, checks=False).clip(0)
    tree = linkage(np.sqrt(distances), "ward")

    regions: list[Region] = []
    # For each point, the last region that it was in, and the stems in the names of all so far.
    parents = np.full(len(points), None, object)
    taken = np.full(len(points), frozenset(), object)
    for level in range(N_LEVELS):
        n_groups = n_regions * BRANCHING**level
        if level and len(rows) < MIN_SUBREGION_SIZE * n_groups:
            break
        cell_groups = fcluster(tree, n_groups, "maxclust") - 1
        members = sorted(rows_by_group(cell_groups[row_cells]), key=len, reverse=True)
        groups = [Group(rows[x], row_cells[x], taken[rows[x[0]]]) for x in members]
        for group, name in zip(groups, namer.names(groups), strict=True):
            parent = parents[group.rows[0]]
            if parent and len(parent.rows) == len(group.rows):  # It was not divided.
                regions.append(replace(parent, level=level))
            elif name.terms:
                center = densest_point(points[group.rows])
                regions.append(Region(", ".join(name.terms), level, center, group.rows))
                parents[group.rows] = regions[-1]
                taken[group.rows] = group.taken | name.stems
    return regions


def choose_n_regions(n_regions: int | str, n_points: int) -> int:
    """Return the number of largest regions that the option `n_regions` stands for."""
    if n_regions == "auto":
        return int(np.clip(n_points**0.5 / 2, 2, MAX_AUTO_REGIONS))
    return check_integer("n_regions", n_regions, 0, MAX_REGIONS)


def _standardize(points: np.ndarray) -> np.ndarray:
    """Move and scale points so that half lie within 1 of the origin, and draw in the far ones.

    A few far outliers would otherwise use up the regions.
    """
    offsets = points - np.median(points, axis=0)
    radii = np.hypot(*offsets.T)
    unit = np.median(radii) or radii.max() or 1
    return offsets / unit / np.sqrt(np.maximum(1, radii / unit / 3))[:, None]


def _find_cells(places: np.ndarray, n_cells: int, random_state: Seed) -> np.ndarray:
    """Return the number of each point's cell. No cell is empty, and equal points share one."""
    distinct, rows = np.unique(places.astype(np.float32).view(np.complex64), return_inverse=True)
    if len(distinct) <= n_cells:
        return rows.ravel()
    kmeans = fv.KMeans(n_cells, max_iter=10, random_state=random_state)
    cells = kmeans.fit_predict(distinct.view(np.float32).reshape(-1, 2))
    return np.unique(cells, return_inverse=True)[1][rows.ravel()]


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
