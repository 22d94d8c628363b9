"""Rotating one set of vectors onto another (orthogonal Procrustes)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.row_topk import top_k
from fastvec.core.docstrings import fill_docstring
from fastvec.core.formatting import MAX_SHOWN_ROWS, scored_table
from fastvec.core.keys import Key
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.queries import ScoredKeys
from fastvec.vectors.storage.base import ALL_ROWS
from fastvec.vectors.subwords.steps import AffineStep
from fastvec.vectors.validation import check_finite
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """What `fv.align` returns: the rotated vectors, and the means to compare them with the target.

    Attributes
    ----------
    vectors : Vectors
        All keys of the source, with the vectors `source.matrix @ rotation`.
    rotation : ndarray of shape (dim, dim), float32
        An orthogonal matrix, which may include a reflection.
    target : Vectors
        The vectors that the source was aligned with.
    """

    vectors: Vectors
    rotation: NDArray[np.float32]
    target: Vectors

    @fill_docstring()
    def moved(
        self, k: int = 10, *, among: Iterable[Key] | None = None, skip_unknown: bool = False
    ) -> ScoredKeys:
        """Return the keys whose aligned vectors lie farthest from their vectors in the target.

        The ranking is not tested against chance, and noise leads it: two halves of one text give
        much the same one. To find the words that changed between two texts, use `fv.compare`.

        Parameters
        ----------
        k : int, default 10
            The number of keys, at most.
        among : iterable of keys or None, default None
            The keys to compare, which both sets must have. None is all that they share.
        {skip_unknown}

        Returns
        -------
        list of (key, float)
            The keys and their cosine distances, from 0 to 2, farthest first.
        """
        check_integer("k", k, 0)
        rows, target_rows = _shared_rows(self.vectors, self.target, among, skip_unknown)
        distances = np.empty(len(rows), np.float32)
        for block in row_blocks(len(rows), self.vectors.dim):
            aligned = _unit_rows(self.vectors, rows[block])
            target = _unit_rows(self.target, target_rows[block])
            distances[block] = 1 - np.einsum("ij,ij->i", aligned, target)
        (farthest,), (largest,) = top_k(distances[None], min(k, len(rows)))
        return ScoredKeys(
            zip(self.vectors.keys().at(rows[farthest]), largest.tolist(), strict=True)
        )

    def to_pandas(self) -> DataFrame:
        """Return `moved` for all shared keys, as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each key, farthest first, with the columns `key` and `distance`.
        """
        return self.moved(len(self.vectors)).to_pandas().rename(columns={"score": "distance"})

    def _count_shared(self) -> int:
        return len(_shared_rows(self.vectors, self.target, None, skip_unknown=False)[0])

    def __repr__(self) -> str:
        return (
            f"<Alignment: {len(self.vectors):,} keys in {self.vectors.dim} dimensions, "
            f"{self._count_shared():,} shared with the target>"
        )

    def _repr_html_(self) -> str:
        farthest = self.moved(MAX_SHOWN_ROWS)
        title = repr(self).strip("<>")
        return scored_table(["key", "distance"], farthest, self._count_shared(), title).to_html()


@fill_docstring()
def align(
    source: Vectors,
    target: Vectors,
    keys: Iterable[Key] | None = None,
    *,
    skip_unknown: bool = False,
) -> Alignment:
    """Rotate one set of vectors to match another, so that the two can be compared.

    Each key counts equally, whatever its vector's length. Cosines within `source` do not change.

    Parameters
    ----------
    source : Vectors
        The vectors to rotate.
    target : Vectors
        The vectors to match, with the same `dim`.
    keys : iterable of keys or None, default None
        The keys that should match, at least `dim` of them. None is all that the two share.
    {skip_unknown}

    Returns
    -------
    Alignment
        It has the rotated `vectors`, the `rotation`, and `moved()`, the keys that match worst.

    Examples
    --------
    >>> import fastvec as fv
    >>> old = fv.Vectors(["sun", "rain", "cloud"], [[1, 0], [0, 1], [0, 2]])
    >>> new = fv.Vectors(["sun", "rain", "cloud"], [[0, 1], [-1, 0], [0, -2]])
    >>> alignment = fv.align(old, new, keys=["sun", "rain"])
    >>> [(key, round(distance, 2)) for key, distance in alignment.moved(k=1)]
    [('cloud', 1.0)]
    """
    if source.dim != target.dim:
        raise ValueError(f"the source has {source.dim} dimensions, and the target {target.dim}")
    rows, target_rows = _shared_rows(source, target, keys, skip_unknown)
    if len(rows) < source.dim:
        raise ValueError(
            f"{len(rows)} shared keys cannot fix a rotation in {source.dim} dimensions; it takes "
            f"at least {source.dim}"
        )
    log_info("aligning %d dimensions on %d shared keys", source.dim, len(rows))
    # The best rotation is U V', where U S V' is the SVD of source' target.
    cross_products = np.zeros((source.dim, source.dim))
    for block in row_blocks(len(rows), source.dim):
        source_block = _unit_rows(source, rows[block])
        cross_products += source_block.T @ _unit_rows(target, target_rows[block])
    u, _, vt = np.linalg.svd(cross_products)
    rotation = (u @ vt).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # `check_finite` names the key.
        rotated = source._storage.rows(ALL_ROWS) @ rotation
    check_finite(source.keys(), rotated)
    return Alignment(source._with_matrix(rotated, AffineStep.linear(rotation)), rotation, target)


def _unit_rows(vectors: Vectors, rows: np.ndarray) -> NDArray[np.float32]:
    return l2_normalize(vectors._storage.rows(rows))


def _shared_rows(
    source: Vectors, target: Vectors, keys: Iterable[Key] | None, skip_unknown: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of `keys`, or of all shared keys, in the source and in the target."""
    if keys is None:
        target_rows = target.keys().find(source.keys())
        return np.flatnonzero(target_rows >= 0), target_rows[target_rows >= 0]
    listed = source.keys().list_in_order(keys)
    if skip_unknown:
        listed = target.keys().at(target.keys().rows(listed, skip_unknown))
        listed = source.keys().at(source.keys().rows(listed, skip_unknown))
    return source.keys().rows(listed), target.keys().rows(listed)
