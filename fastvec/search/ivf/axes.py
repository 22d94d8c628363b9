"""Chooses the space in which an IVF holds its points: a rotation of some principal components."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf.probing import PANEL_WIDTH, Projection
from fastvec.core.memory import aligned_zeros, ceil_div
from fastvec.linalg.norms import l2_normalize

OCTET = 8  # columns. A point has whole octets.
MAX_WHOLE_DIM = 64  # Rows this short keep all their components.
OUTLIER_DISTANCE = 10  # A row this many times the usual distance from the middle moves no axis.
# The dropped components may blur the scores of a query's neighbours by this share of their range.
MAX_BLUR = 0.1


class Axes(NamedTuple):
    """A row's point is `((row - origin) * gain) @ axes`. Rows are normalised for the cosine."""

    origin: NDArray[np.float32]
    gain: float
    panels: NDArray[np.float32]  # the axes, as `to_panels` packs them
    width: int

    def for_rows(self, metric: str) -> Projection:
        return Projection(*self, metric == "cosine")

    def for_queries(self, metric: str) -> Projection:
        """Return the map of queries. By dot product, only a query's direction matters."""
        if metric == "dot":
            return Projection(np.zeros_like(self.origin), 1, self.panels, self.width, True)
        return self.for_rows(metric)


def to_panels(columns: np.ndarray, multiple: int = PANEL_WIDTH) -> NDArray[np.float32]:
    """Pack the columns of a matrix as `panels.pxd` describes, padded to a multiple with zeros."""
    depth, n_columns = columns.shape
    padded = np.pad(columns, [(0, 0), (0, -n_columns % multiple)])
    panels = aligned_zeros((padded.shape[1] // PANEL_WIDTH, depth, PANEL_WIDTH), np.float32)
    panels[:] = padded.reshape(depth, -1, PANEL_WIDTH).swapaxes(0, 1)
    return panels


def fit_axes(
    sample: NDArray[np.float32],
    queries: NDArray[np.float32],
    neighbors: NDArray[np.float32],
    metric: str,
    rng: np.random.Generator,
) -> Axes:
    """Return axes for rows like `sample`, at which they lie about 1 from the origin.

    `neighbors` has the shape (queries, k, dim), and tells how many components their order needs.
    The rotation evens out the columns, so that 4 bits serve each.
    """
    if metric == "cosine":
        sample, queries, neighbors = map(l2_normalize, (sample, queries, neighbors))
    rows = _without_outliers(sample.astype(np.float64))
    origin = rows.mean(axis=0)
    rows -= origin
    gain = 1 / np.clip(np.sqrt(np.einsum("ij,ij->", rows, rows) / len(rows)), 1e-37, 1e37)
    components = np.eye(sample.shape[1], dtype=np.float32)
    if len(components) > MAX_WHOLE_DIM:
        components = _principal_components((rows * gain).astype(np.float32))
        if metric == "dot":
            left, right = l2_normalize(queries)[:, None], (neighbors - origin) * gain
        else:
            left = right = (neighbors - queries[:, None].astype(np.float64)) * gain
        components = components[:, : _count_components(left, right, components)]
    width = ceil_div(components.shape[1], OCTET) * OCTET
    rotation = np.linalg.qr(rng.standard_normal((width, width), np.float32))[0]
    panels = to_panels(components @ rotation[: components.shape[1]])
    return Axes(origin.astype(np.float32), float(gain), panels, width)


def _without_outliers(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    distances = np.abs(rows - np.median(rows[:101], axis=0)).sum(axis=1)
    return rows[distances <= OUTLIER_DISTANCE * np.quantile(distances, 0.9)]


def _principal_components(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the principal components of centred rows as columns, the strongest first."""
    if len(rows) < rows.shape[1]:
        return np.linalg.svd(rows, full_matrices=False)[2].T
    return np.ascontiguousarray(np.linalg.eigh(rows.T @ rows)[1][:, ::-1])


def _count_components(left: np.ndarray, right: np.ndarray, components: np.ndarray) -> int:
    """Return how many components keep the products of `left` and `right` within `MAX_BLUR`.

    Both have the shape (queries, k, dim), or broadcast to it.
    """
    scores = (left * right).sum(axis=-1)
    spread = scores.std(axis=1) * 4  # This is about the range, but less swayed by a duplicate.

    def along_components(vectors: np.ndarray) -> np.ndarray:
        flat = vectors.reshape(-1, len(components)).clip(-1e6, 1e6).astype(np.float32)
        return (flat @ components).reshape(*vectors.shape[:2], -1)

    terms = along_components(right)
    terms *= terms if left is right else along_components(left)
    starts = np.arange(0, terms.shape[-1], OCTET)
    partial_scores = np.add.reduceat(terms, starts, axis=-1).cumsum(axis=-1)
    blur = (partial_scores - scores[..., None]).std(axis=1)
    is_sharp = (blur <= MAX_BLUR * spread[:, None]).mean(axis=0) >= 0.5
    return int(starts[is_sharp][0]) + OCTET if is_sharp.any() else terms.shape[-1]
