"""Chooses the space in which an IVF holds its points: a rotation of some principal components."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf.probing import Projection
from fastvec.core.memory import ceil_div
from fastvec.linalg.norms import l2_normalize
from fastvec.search.ivf.byte_vectors import ByteVectors

WORD_BITS = 32  # A point's codes fill whole words.
OCTET = 8  # Components are kept or dropped so many at a time.
OUTLIER_DISTANCE = 10  # A row this many times the usual distance from the middle moves no axis.
# The dropped components may blur the scores of a query's neighbours by this share of their range,
# for each number of bits in a code.
MAX_BLUR = {4: 0.1, 2: 0.05}
MIN_TWO_BIT_WIDTH = 160  # The errors of so many columns cancel enough for 2 bits each,
MAX_TWO_BIT_GROWTH = 1.4  # which are used unless they need over so many times the columns.


class Axes(NamedTuple):
    """A row's point is `((row - origin) * gain) @ axes`. Rows are normalised for the cosine."""

    origin: NDArray[np.float32]
    gain: float
    codes: NDArray[np.uint8]  # These two are the axes, as `ByteVectors`.
    scales: NDArray[np.float32]
    width: int

    def for_rows(self, metric: str) -> Projection:
        return Projection(*self, metric == "cosine")

    def for_queries(self, metric: str) -> Projection:
        """Return the map of queries. By dot product, only a query's direction matters."""
        if metric == "dot":
            return Projection(
                np.zeros_like(self.origin), 1, self.codes, self.scales, self.width, True
            )
        return self.for_rows(metric)


def fit_axes(
    sample: NDArray[np.float32],
    queries: NDArray[np.float32],
    neighbors: NDArray[np.float32],
    metric: str,
    rng: np.random.Generator,
) -> tuple[Axes, int]:
    """Return axes at which rows like `sample` lie about 1 from the origin, and the bits for each.

    `neighbors` has the shape (queries, k, dim), and tells how many components their order needs.
    The rotation evens out the columns, so that the same few bits serve each.
    """
    if metric == "cosine":
        sample, queries, neighbors = map(l2_normalize, (sample, queries, neighbors))
    rows = sample[~_are_outliers(sample)].astype(np.float64)
    origin = rows.mean(axis=0)
    rows -= origin
    gain = 1 / np.clip(np.sqrt(np.einsum("ij,ij->", rows, rows) / len(rows)), 1e-37, 1e37)
    rows *= gain
    components = _principal_components(rows.astype(np.float32))
    if metric == "dot":
        left, right = l2_normalize(queries)[:, None], (neighbors - origin) * gain
    else:
        left = right = (neighbors - queries[:, None].astype(np.float64)) * gain
    counts = _count_components(left, right, components)
    bits = 2 if MIN_TWO_BIT_WIDTH <= counts[2] <= MAX_TWO_BIT_GROWTH * counts[4] else 4
    components = components[:, : counts[bits]]
    width = ceil_div(components.shape[1] * bits, WORD_BITS) * WORD_BITS // bits
    rotation = np.linalg.qr(rng.standard_normal((width, width), np.float32))[0]
    axes = ByteVectors.round((components @ rotation[: components.shape[1]]).T)
    return Axes(origin.astype(np.float32), float(gain), axes.codes, axes.scales, width), bits


def _are_outliers(rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    middle = np.sort(rows[:63], axis=0)[min(len(rows), 63) // 2]
    offsets = rows / 2  # Halves cannot overflow.
    offsets -= middle / 2
    distances = np.maximum(offsets.max(axis=1), -offsets.min(axis=1))
    return distances / OUTLIER_DISTANCE > np.sort(distances)[len(rows) * 9 // 10]


def _principal_components(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the principal components of centred rows as columns, the strongest first."""
    if len(rows) < rows.shape[1]:
        return np.linalg.svd(rows, full_matrices=False)[2].T
    return np.ascontiguousarray(np.linalg.eigh(rows.T @ rows)[1][:, ::-1])


def _count_components(
    left: np.ndarray, right: np.ndarray, components: np.ndarray
) -> dict[int, int]:
    """Return how many components keep the products of `left` and `right` within each `MAX_BLUR`.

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
    blur[:, -1] = 0  # Only rounding is left.
    return {
        bits: int(starts[((blur <= limit * spread[:, None]).mean(axis=0) >= 0.5).argmax()]) + OCTET
        for bits, limit in MAX_BLUR.items()
    }
