"""Turning one set of vectors onto another (orthogonal Procrustes)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key
from fastvec.core.memory import row_blocks
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.storage import check_finite
from fastvec.vectors.subwords.transformed import Affine
from fastvec.vectors.vectors import Neighbors, Vectors


@dataclass(frozen=True, eq=False)
class Alignment:
    """`vectors` is the source times the orthogonal matrix `rotation`."""

    vectors: Vectors
    rotation: NDArray[np.float32]
    target: Vectors

    def moved(self, k: int = 10, *, among: Iterable[Key] | None = None) -> Neighbors:
        """Return the shared keys that lie farthest from their target, with cosine distances."""
        check_integer("k", k, 0)
        rows, target_rows = _shared_rows(self.vectors, self.target, among)
        distances = np.empty(len(rows), np.float32)
        for block in row_blocks(len(rows), self.vectors.dim):
            ours = self.vectors._values[rows[block]]
            theirs = self.target._values[target_rows[block]]
            distances[block] = 1 - np.einsum("ij,ij->i", l2_normalize(ours), l2_normalize(theirs))
        top = np.argsort(-distances, kind="stable")[:k]
        return list(zip(self.vectors.keys().at(rows[top]), distances[top].tolist(), strict=True))


def align(source: Vectors, target: Vectors, keys: Iterable[Key] | None = None) -> Alignment:
    """Rotate `source` to match `target` on `keys`, or on all keys that they share.

    Each key counts equally, whatever its length. Cosines within `source` do not change.
    """
    if source.dim != target.dim:
        raise ValueError(f"the source has {source.dim} dimensions, and the target {target.dim}")
    rows, target_rows = _shared_rows(source, target, keys)
    if len(rows) < source.dim:
        raise ValueError(
            f"{len(rows)} shared keys cannot fix a rotation in {source.dim} dimensions; it takes "
            f"at least {source.dim}"
        )
    cross = np.zeros((source.dim, source.dim))
    for block in row_blocks(len(rows), source.dim):
        cross += l2_normalize(source._values[rows[block]]).T @ l2_normalize(
            target._values[target_rows[block]]
        )
    left, _, right = np.linalg.svd(cross)
    rotation = (left @ right).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # check_finite names the key
        turned = source._float32() @ rotation
    check_finite(source.keys(), turned)
    return Alignment(source._with(turned, Affine.linear(rotation)), rotation, target)


def _shared_rows(
    source: Vectors, target: Vectors, keys: Iterable[Key] | None
) -> tuple[np.ndarray, np.ndarray]:
    if keys is None:
        found = target.keys().find(source.keys())
        return np.flatnonzero(found >= 0), found[found >= 0]
    listed = source.keys().list_in_order(keys)
    return source.keys().rows(listed), target.keys().rows(listed)
