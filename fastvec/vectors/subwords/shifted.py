"""N-grams after a map that moves the origin, as PCA does: the buckets not in use move too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.state import State, checked_array
from fastvec.vectors.subwords.subwords import Subwords


@dataclass(frozen=True, eq=False)
class ShiftedSubwords(Subwords):
    """Every bucket's row, stored or not, is `shift` more than it is in `plain`."""

    shift: NDArray[np.float32] = field(kw_only=True)

    @property
    def plain(self) -> Subwords:
        return Subwords(*self.hashing, self.matrix, self.used)

    def means(
        self, text: np.ndarray, offsets: np.ndarray
    ) -> tuple[NDArray[np.float32], np.ndarray]:
        means, sizes = super().means(text, offsets)
        means[sizes > 0] += self.shift
        return means, sizes

    def compose_one(self, word: str) -> NDArray[np.float32]:
        return self.compose([word])[0]

    def bucket_rows(self, buckets: NDArray[np.int32]) -> NDArray[np.float32]:
        return super().bucket_rows(buckets) + self.shift

    def with_bucket_rows(self, buckets: NDArray[np.int32], rows: NDArray[np.float32]) -> Subwords:
        return _shifted(self.plain.with_bucket_rows(buckets, rows - self.shift), self.shift)

    def state(self) -> State:
        # Nested, so that a reader that knows no shift fails, and does not leave it out.
        return {"plain": super().state(), "shift": self.shift}

    def __reduce__(self) -> tuple[Any, ...]:
        return _shifted, (self.plain, self.shift)


def mapped(
    subwords: Subwords, matrix: np.ndarray | None, shift: np.ndarray, dtype: DTypeLike
) -> Subwords:
    """Return n-grams whose means are `means @ matrix + shift`, with their rows in `dtype`."""
    if isinstance(subwords, ShiftedSubwords):
        shift = shift + (subwords.shift if matrix is None else subwords.shift @ matrix)
    rows = np.empty((len(subwords.matrix), len(shift)), np.float32)
    factor = None if matrix is None else matrix.astype(np.float32)
    for block in row_blocks(*subwords.matrix.shape):
        old = subwords.matrix[block].astype(np.float32, copy=False)
        rows[block] = old if factor is None else old @ factor
    has_every_bucket = subwords.used is None
    if has_every_bucket:
        rows += shift.astype(np.float32)
    plain = Subwords(*subwords.hashing, rows, subwords.used).astype(dtype)
    if has_every_bucket or not shift.any():
        return plain
    return _shifted(plain, shift.astype(np.float32))


def subwords_from_state(state: State, dim: int | None) -> Subwords:
    if "shift" not in state:
        return Subwords.from_state(state, dim)
    plain = Subwords.from_state(state["plain"], dim)
    if plain.used is None:
        raise ValueError("its n-grams have both a shift and a row for every bucket")
    return _shifted(plain, checked_array(state["shift"], np.float32, plain.dim).copy())


def _shifted(plain: Subwords, shift: NDArray[np.float32]) -> Subwords:
    return ShiftedSubwords(*plain.hashing, plain.matrix, plain.used, shift=shift)
