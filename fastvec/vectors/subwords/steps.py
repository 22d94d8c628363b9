"""The steps that do to an unseen word's vector what a transformation did to the stored rows.

Each step has `apply(rows, words)`, which maps the float32 vectors of some words to new ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.base.registry import class_names
from fastvec.base.saving import rebuild
from fastvec.core.keys import Keys
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.text.hashed_keys import HashedKeys, derive_salt


@dataclass(frozen=True, eq=False)
class AffineStep:
    """Computes `rows @ matrix + shift`. Without a matrix, the rows are only shifted."""

    matrix: NDArray[np.float64] | None
    shift: NDArray[np.float64]

    @classmethod
    def linear(cls, matrix: np.ndarray) -> AffineStep:
        """Return the step that multiplies by a matrix, with no shift."""
        return cls(matrix.astype(np.float64), np.zeros(matrix.shape[1]))

    def apply(self, rows: NDArray[np.float32], words: list[str]) -> NDArray[np.float32]:
        product = rows if self.matrix is None else rows @ self.matrix
        return (product + self.shift).astype(np.float32)

    def state(self) -> State:
        return {"step": "affine", "matrix": self.matrix, "shift": self.shift}


@dataclass(frozen=True, eq=False)
class NormalizeStep:
    """Scales each row to unit length."""

    def apply(self, rows: NDArray[np.float32], words: list[str]) -> NDArray[np.float32]:
        return l2_normalize(rows)

    def state(self) -> State:
        return {"step": "normalize"}


@dataclass(frozen=True, eq=False)
class OverrideStep:
    """Gives fixed rows to the unseen words that a call named, as `bias.neutralize` may.

    Once the user has chosen which keys remain, the words are kept only as hashes.
    """

    keys: Keys | HashedKeys
    rows: NDArray[np.float32]

    def apply(self, rows: NDArray[np.float32], words: list[str]) -> NDArray[np.float32]:
        if isinstance(self.keys, Keys):
            positions = self.keys.find(words)
        else:
            positions = self.keys.find(*key_table.pack(words, False))
        return np.where(positions[:, None] >= 0, self.rows[positions], rows)

    def with_hashed_keys(self) -> OverrideStep:
        """Return an equivalent step that holds no word as text."""
        if isinstance(self.keys, HashedKeys):
            return self
        salt = derive_salt(self.keys.text, self.rows)
        return replace(self, keys=HashedKeys.of(salt, self.keys.text, self.keys.offsets))

    def state(self) -> State:
        return {"step": "override", "keys": self.keys.state(), "rows": self.rows}


@dataclass(frozen=True, eq=False)
class ForeignReducerStep:
    """Calls any fitted transformer. It has no `state`, since a file cannot hold code."""

    model: Any

    def apply(self, rows: NDArray[np.float32], words: list[str]) -> NDArray[np.float32]:
        from fastvec.vectors.subwords.dense_transform import dense_transform

        return dense_transform(self.model, rows)


@dataclass(frozen=True, eq=False)
class SavedReducerStep:
    """Calls fastvec's reducer of the class `kind` and the state `saved`, which gives `dim` values.

    The model is built on first use, so that queries of stored words import NumPy alone.
    """

    kind: str
    saved: State
    dim: int

    @cached_property
    def model(self) -> Any:
        try:
            return rebuild(self.kind, self.saved)
        except ValueError as error:
            raise ValueError(f"the {self.kind} of these vectors is damaged: {error}") from None

    def apply(self, rows: NDArray[np.float32], words: list[str]) -> NDArray[np.float32]:
        reduced = ForeignReducerStep(self.model).apply(rows, words)
        return check_stored_array(reduced, np.float32, len(rows), self.dim)

    def state(self) -> State:
        return {"step": "transform", "kind": self.kind, "saved": self.saved, "dim": self.dim}


Step = AffineStep | NormalizeStep | OverrideStep | ForeignReducerStep | SavedReducerStep


def step_from_state(state: State, dim: int) -> tuple[Step, int]:
    """Check and rebuild a step that takes `dim` values. Also return how many values it gives."""
    check_choice("a step", state["step"], ["affine", "normalize", "override", "transform"])
    if state["step"] == "normalize":
        return NormalizeStep(), dim
    if state["step"] == "override":
        saved = state["keys"]
        keys = HashedKeys.from_state(saved) if "salt" in saved else Keys.from_state(saved)
        check_integer("the number of overridden words", len(keys), 1)
        return OverrideStep(
            keys, check_stored_array(state["rows"], np.float32, len(keys), dim)
        ), dim
    if state["step"] == "transform":
        check_choice("a reducer", state["kind"], class_names("fastvec.reduce"))
        dim = check_integer("a reducer's dimension", state["dim"], 1, MAX_DIM)
        return SavedReducerStep(state["kind"], state["saved"], dim), dim
    matrix = state["matrix"]
    if matrix is not None:
        dim = check_stored_array(matrix, np.float64, dim, None).shape[1]
    return AffineStep(matrix, check_stored_array(state["shift"], np.float64, dim)), dim
