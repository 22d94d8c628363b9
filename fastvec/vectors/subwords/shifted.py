"""N-grams after a map that moves the origin, as PCA does.

Such a map also moves the unused buckets away from zero. Storing a row for each would take far more
memory, so the shift is kept apart.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.vectors.subwords.subwords import Subwords


@dataclass(frozen=True, eq=False)
class ShiftedSubwords(Subwords):
    """Every bucket's row, used or not, is its row in `unshifted` plus `shift`."""

    shift: NDArray[np.float32] = field(kw_only=True)

    @property
    def unshifted(self) -> Subwords:
        return Subwords(*self.hashing, self.matrix, self.used, self.rules)

    def ngram_means(
        self, text: np.ndarray, offsets: np.ndarray
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        means, n_ngrams = super().ngram_means(text, offsets)
        means[n_ngrams > 0] += self.shift
        return means, n_ngrams

    def compose_one(self, word: str) -> NDArray[np.float32]:
        return self.compose([word])[0]

    def bucket_rows(self, buckets: NDArray[np.int32]) -> NDArray[np.float32]:
        return super().bucket_rows(buckets) + self.shift

    def with_bucket_rows(self, buckets: NDArray[np.int32], rows: NDArray[np.float32]) -> Subwords:
        return with_shift(self.unshifted.with_bucket_rows(buckets, rows - self.shift), self.shift)

    def state(self) -> State:
        # The n-grams are nested, so that a version without shifts fails, and does not ignore it.
        return {"plain": super().state(), "shift": self.shift}

    def __reduce__(self) -> tuple[Any, ...]:
        return with_shift, (self.unshifted, self.shift)


def with_shift(unshifted: Subwords, shift: NDArray[np.float32]) -> ShiftedSubwords:
    return ShiftedSubwords(
        *unshifted.hashing, unshifted.matrix, unshifted.used, unshifted.rules, shift=shift
    )


def apply_affine_map(
    subwords: Subwords, matrix: np.ndarray | None, shift: np.ndarray, dtype: DTypeLike
) -> Subwords:
    """Return n-grams whose rows are `rows @ matrix + shift`, in `dtype`. None is the identity."""
    if isinstance(subwords, ShiftedSubwords):
        shift = shift + (subwords.shift if matrix is None else subwords.shift @ matrix)
    rows = np.empty((len(subwords.matrix), len(shift)), np.float32)
    factor = None if matrix is None else matrix.astype(np.float32)
    for block in row_blocks(*subwords.matrix.shape):
        old_rows = subwords.matrix[block].astype(np.float32, copy=False)
        rows[block] = old_rows if factor is None else old_rows @ factor
    has_every_bucket = subwords.used is None
    if has_every_bucket:
        rows += shift.astype(np.float32)
    result = Subwords(*subwords.hashing, rows, subwords.used, subwords.rules).astype(dtype)
    if has_every_bucket or not shift.any():
        return result
    return with_shift(result, shift.astype(np.float32))


def subwords_from_state(state: State, dim: int | None) -> Subwords:
    """Check and rebuild saved n-grams, with or without a shift."""
    if "shift" not in state:
        return Subwords.from_state(state, dim)
    unshifted = Subwords.from_state(state["plain"], dim)
    if unshifted.used is None:
        raise ValueError("its n-grams have both a shift and a row for every bucket")
    return with_shift(
        unshifted, check_stored_array(state["shift"], np.float32, unshifted.dim).copy()
    )
