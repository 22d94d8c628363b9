"""Unseen words in vectors that have been transformed.

An unseen word starts as the mean of its n-grams' rows. It then goes through the same steps as the
stored words did. Most steps cannot be applied to the rows instead: unit length, for one, does not
commute with a mean.
"""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.keys import key_table
from fastvec.base.registry import class_names
from fastvec.base.saving import rebuild
from fastvec.core.keys import Keys
from fastvec.core.state import State, checked_array
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.text.hashed_keys import HashedKeys, derive_salt
from fastvec.vectors.subwords.shifted import mapped, subwords_from_state
from fastvec.vectors.subwords.subwords import Subwords

Rows = NDArray[np.float32]
N_SAMPLED = 1000  # words, whose lengths stand for those of all


@dataclass(frozen=True, eq=False)
class Affine:
    """`rows @ matrix + shift`. Without a matrix, the rows are only shifted."""

    matrix: NDArray[np.float64] | None
    shift: NDArray[np.float64]

    @classmethod
    def linear(cls, matrix: np.ndarray) -> "Affine":
        return cls(matrix.astype(np.float64), np.zeros(matrix.shape[1]))

    def apply(self, rows: Rows, words: list[str]) -> Rows:
        product = rows if self.matrix is None else rows @ self.matrix
        return (product + self.shift).astype(np.float32)

    def state(self) -> State:
        return {"step": "affine", "matrix": self.matrix, "shift": self.shift}


@dataclass(frozen=True, eq=False)
class Normalize:
    """Scales each row to unit length."""

    def apply(self, rows: Rows, words: list[str]) -> Rows:
        return l2_normalize(rows)

    def state(self) -> State:
        return {"step": "normalize"}


@dataclass(frozen=True, eq=False)
class Override:
    """Gives new rows to unseen words that a call named, as `bias.neutralize` may.

    Once the user has chosen which keys remain, the words are kept only as hashes.
    """

    keys: Keys | HashedKeys
    rows: Rows

    def apply(self, rows: Rows, words: list[str]) -> Rows:
        if isinstance(self.keys, Keys):
            found = self.keys.find(words)
        else:
            found = self.keys.find(*key_table.pack(words, False))
        return np.where(found[:, None] >= 0, self.rows[found], rows)

    def hashed(self) -> "Override":
        if isinstance(self.keys, HashedKeys):
            return self
        salt = derive_salt(self.keys.text, self.rows)
        return replace(self, keys=HashedKeys.of(salt, self.keys.text, self.keys.offsets))

    def state(self) -> State:
        return {"step": "override", "keys": self.keys.state(), "rows": self.rows}


@dataclass(frozen=True, eq=False)
class Transform:
    """Calls a fitted transformer that is not affine. A file cannot hold it, since it is code."""

    model: Any

    def apply(self, rows: Rows, words: list[str]) -> Rows:
        from fastvec.vectors.dense_transform import transform

        return transform(self.model, rows)


@dataclass(frozen=True, eq=False)
class StoredTransform:
    """Calls one of this package's reducers, which gives `dim` values.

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

    def apply(self, rows: Rows, words: list[str]) -> Rows:
        return checked_array(
            Transform(self.model).apply(rows, words), np.float32, len(rows), self.dim
        )

    def state(self) -> State:
        return {"step": "transform", "kind": self.kind, "saved": self.saved, "dim": self.dim}


Step = Affine | Normalize | Override | Transform | StoredTransform


@dataclass(frozen=True, eq=False)
class TransformedSubwords:
    """N-grams, and the steps that the mean of a word's n-grams goes through."""

    ngrams: Subwords
    steps: tuple[Step, ...]

    def compose(self, words: list[str]) -> Rows:
        """Return a row for each of one or more words. One without any n-gram stays zero."""
        rows, sizes = self.ngrams.means(*key_table.pack(words, False))
        for step in self.steps:
            rows = step.apply(rows, words)
        return np.where(sizes[:, None] > 0, rows, np.float32(0))

    def compose_one(self, word: str) -> Rows:
        return self.compose([word])[0]

    def astype(self, dtype: DTypeLike) -> "TransformedSubwords":
        return replace(self, ngrams=self.ngrams.astype(dtype))

    def state(self) -> State | None:
        steps = {}
        for number, step in enumerate(self.steps):
            if isinstance(step, Transform):
                warn_of_lost_words(f"a file cannot hold this {type(step.model).__name__}")
                return None
            steps[str(number)] = step.state()
        # The n-grams are nested, so that a reader that knows no steps fails, and skips none.
        return {"ngrams": self.ngrams.state(), "steps": steps}


Composer = Subwords | TransformedSubwords
"""What gives vectors to unseen words."""


def followed_by(composer: Composer, *steps: Step) -> Composer:
    """Return a composer whose vectors go through further steps."""
    ngrams, earlier = ngrams_and_steps(composer)
    return TransformedSubwords(ngrams, earlier + steps) if steps else composer


def ngrams_and_steps(composer: Composer) -> tuple[Subwords, tuple[Step, ...]]:
    return (composer, ()) if isinstance(composer, Subwords) else (composer.ngrams, composer.steps)


def without_text(composer: Composer) -> Composer:
    """Return a composer that gives the same vectors, and holds no word as text."""
    ngrams, steps = ngrams_and_steps(composer)
    hashed = [step.hashed() if isinstance(step, Override) else step for step in steps]
    return followed_by(ngrams, *hashed)


def folded(composer: Composer) -> Composer:
    """Apply the first steps to the n-grams' rows, as far as they are affine, if that saves room."""
    ngrams, steps = ngrams_and_steps(composer)
    leading: list[Affine] = []
    for step in steps:
        if not isinstance(step, Affine):
            break
        leading.append(step)
    if not leading or len(leading[-1].shift) > ngrams.dim:
        return composer
    rows = _through(ngrams, leading, ngrams.matrix.dtype)
    return followed_by(rows, *steps[len(leading) :])


def as_plain_subwords(composer: Composer | None, keys: Keys) -> Subwords | None:
    """Return n-grams whose plain mean points as the composer's vector does, or None if none can.

    Training and fastText know no steps. Unit length becomes a factor that fits a typical one of
    `keys`, which keeps every direction unless the origin moves later. Overrides are left out.
    """
    if not isinstance(composer, TransformedSubwords):
        return composer
    affine, normalized = [], False
    for step in composer.steps:
        if isinstance(step, Affine) and not (normalized and step.shift.any()):
            affine.append(step)
        elif isinstance(step, Normalize):
            normalized = True
        elif not isinstance(step, Override):
            return None
    if normalized and len(keys):
        words = list(map(str, keys[:: max(1, len(keys) // N_SAMPLED)]))
        plain = followed_by(composer.ngrams, *affine).compose(words)
        wanted = np.linalg.norm(composer.compose(words).astype(np.float64))
        factor = wanted / (np.linalg.norm(plain.astype(np.float64)) or 1)
        affine.append(Affine.linear(np.eye(plain.shape[1]) * (factor or 1)))
    return _through(composer.ngrams, affine, np.float32)


def overridden_words(composer: Composer | None) -> list[Any]:
    steps = ngrams_and_steps(composer)[1] if composer else ()
    named = [step.keys for step in steps if isinstance(step, Override)]
    return [*dict.fromkeys(key for keys in named if isinstance(keys, Keys) for key in keys)]


def warn_of_lost_words(reason: str) -> None:
    warnings.warn(
        f"only the stored keys are saved, since {reason}, which unseen words need; "
        "a pickle keeps them too",
        stacklevel=2,
    )


def composer_from_state(state: State, dim: int) -> Composer:
    """Check and rebuild a composer of vectors with `dim` values."""
    if "steps" not in state:
        return subwords_from_state(state, dim)
    ngrams = subwords_from_state(state["ngrams"], None)
    steps, width = [], check_integer("the n-grams' dimension", ngrams.dim, 1, MAX_DIM)
    for number in range(len(state["steps"])):
        # Steps are small. Copying them leaves the n-grams as the only part that is mapped.
        step, width = _step_from_state(copy.deepcopy(state["steps"][str(number)]), width)
        steps.append(step)
    if width != dim:
        raise ValueError(f"its unseen words have {width} values in place of {dim}")
    return followed_by(ngrams, *steps)


def _step_from_state(state: State, dim: int) -> tuple[Step, int]:
    """Return a step that takes `dim` values, and how many it gives."""
    check_choice("a step", state["step"], ["affine", "normalize", "override", "transform"])
    if state["step"] == "normalize":
        return Normalize(), dim
    if state["step"] == "override":
        named = state["keys"]
        keys = HashedKeys.from_state(named) if "salt" in named else Keys.from_state(named)
        check_integer("the number of overridden words", len(keys), 1)
        return Override(keys, checked_array(state["rows"], np.float32, len(keys), dim)), dim
    if state["step"] == "transform":
        check_choice("a reducer", state["kind"], class_names("fastvec.reduce"))
        dim = check_integer("a reducer's dimension", state["dim"], 1, MAX_DIM)
        return StoredTransform(state["kind"], state["saved"], dim), dim
    matrix = state["matrix"]
    if matrix is not None:
        dim = checked_array(matrix, np.float64, dim, None).shape[1]
    return Affine(matrix, checked_array(state["shift"], np.float64, dim)), dim


def _through(ngrams: Subwords, steps: list[Affine], dtype: DTypeLike) -> Subwords:
    """Return n-grams whose rows have been through the steps."""
    if not steps:
        return ngrams
    matrix, shift = None, np.zeros(ngrams.dim)
    for step in steps:
        if step.matrix is not None:
            matrix = step.matrix if matrix is None else matrix @ step.matrix
            shift = shift @ step.matrix
        shift = shift + step.shift
    return mapped(ngrams, matrix, shift, dtype)
