"""Axes and centroids, rounded to bytes for the products of `byte_products.pxd`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.search.exact import GROUP_ROWS, empty_codes


class ByteVectors(NamedTuple):
    """Vectors that are padded to whole groups. A product with one, plus its offset, is a score."""

    values: NDArray[np.float32]  # as the codes hold them
    codes: NDArray[np.uint8]
    scales: NDArray[np.float32]
    offsets: NDArray[np.float32]  # minus infinity for the padding

    @classmethod
    def round(cls, vectors: np.ndarray, by_distance: bool = False) -> ByteVectors:
        """Round the rows of a matrix. With `by_distance`, the nearest gets the best score."""
        n_vectors, dim = vectors.shape
        codes, _ = empty_codes(n_vectors, dim)
        levels = np.zeros((len(codes) * GROUP_ROWS, 4 * codes.shape[1]), np.float32)
        levels[:n_vectors, :dim] = vectors
        scales = np.abs(levels).max(axis=1).clip(min=1e-30) / np.float32(127)
        levels = np.rint(levels / scales[:, None])
        codes[:] = (levels + 128).reshape(len(codes), GROUP_ROWS, -1, 4).swapaxes(1, 2)
        values = levels[:, :dim] * scales[:, None]
        offsets = np.einsum("ij,ij->i", values, values) * np.float32(-by_distance / 2)
        offsets[n_vectors:] = -np.inf
        return cls(values, codes, scales, offsets)
