"""Unseen words in vectors that have been transformed.

An unseen word starts as the mean of its n-grams' rows. It then goes through the same steps as the
stored words did. Most steps cannot be applied to the rows instead: unit length, for one, does not
commute with a mean.
"""

from __future__ import annotations

import copy
import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Key, Keys
from fastvec.core.state import State
from fastvec.core.validation import MAX_DIM, check_integer
from fastvec.vectors.subwords.shifted import apply_affine_map, subwords_from_state
from fastvec.vectors.subwords.steps import (
    AffineStep,
    ForeignReducerStep,
    NormalizeStep,
    OverrideStep,
    Step,
    step_from_state,
)
from fastvec.vectors.subwords.subwords import Subwords

NORM_SAMPLE_SIZE = 1000  # words, whose vectors' lengths stand for those of all


@dataclass(frozen=True, eq=False)
class TransformedSubwords:
    """N-grams, and the steps that the mean of a word's n-grams goes through."""

    ngrams: Subwords
    steps: tuple[Step, ...]

    def compose(self, words: list[str]) -> NDArray[np.float32]:
        """Return a row for each of one or more words. A word without any n-gram gets zeros."""
        rows, n_ngrams = self.ngrams.ngram_means(*key_table.pack(words, False))
        for step in self.steps:
            rows = step.apply(rows, words)
        return np.where(n_ngrams[:, None] > 0, rows, np.float32(0))

    def compose_one(self, word: str) -> NDArray[np.float32]:
        return self.compose([word])[0]

    def astype(self, dtype: DTypeLike) -> TransformedSubwords:
        return replace(self, ngrams=self.ngrams.astype(dtype))

    def state(self) -> State | None:
        """Return what a file holds, or warn and return None if it cannot hold one of the steps."""
        steps = {}
        for number, step in enumerate(self.steps):
            if isinstance(step, ForeignReducerStep):
                warn_subwords_not_saved(f"a file cannot hold this {type(step.model).__name__}")
                return None
            steps[str(number)] = step.state()
        # The n-grams are nested, so that a version without steps fails, and does not skip them.
        return {"ngrams": self.ngrams.state(), "steps": steps}


Composer = Subwords | TransformedSubwords
"""What composes the vectors of unseen words."""


def ngrams_and_steps(composer: Composer) -> tuple[Subwords, tuple[Step, ...]]:
    return (composer, ()) if isinstance(composer, Subwords) else (composer.ngrams, composer.steps)


def append_steps(composer: Composer, *steps: Step) -> Composer:
    """Return a composer whose vectors go through further steps."""
    ngrams, earlier = ngrams_and_steps(composer)
    return TransformedSubwords(ngrams, earlier + steps) if steps else composer


def overridden_words(composer: Composer | None) -> list[Key]:
    """Return the unseen words that have a vector of their own, and are still held as text."""
    steps = ngrams_and_steps(composer)[1] if composer else ()
    key_sets = [step.keys for step in steps if isinstance(step, OverrideStep)]
    return [*dict.fromkeys(key for keys in key_sets if isinstance(keys, Keys) for key in keys)]


def hash_overridden_words(composer: Composer) -> Composer:
    """Return a composer that gives the same vectors, and holds no word as text."""
    ngrams, steps = ngrams_and_steps(composer)
    hashed = [step.with_hashed_keys() if isinstance(step, OverrideStep) else step for step in steps]
    return append_steps(ngrams, *hashed)


def fold_affine_steps(composer: Composer) -> Composer:
    """Apply the leading affine steps to the n-grams' rows, unless that would widen the rows."""
    ngrams, steps = ngrams_and_steps(composer)
    leading: list[AffineStep] = []
    for step in steps:
        if not isinstance(step, AffineStep):
            break
        leading.append(step)
    if not leading or len(leading[-1].shift) > ngrams.dim:
        return composer
    if not isinstance(ngrams.matrix, np.ndarray):  # Compressed rows would be rounded again.
        return composer
    folded = _apply_to_ngrams(leading, ngrams, ngrams.matrix.dtype)
    return append_steps(folded, *steps[len(leading) :])


def as_plain_subwords(composer: Composer | None, keys: Keys) -> Subwords | None:
    """Return n-grams whose plain mean points as the composer's vector does, or None if none can.

    Training and fastText know no steps. Unit length becomes a factor that fits a typical one of
    `keys`, which keeps every direction unless the origin moves later. Overrides are left out.
    """
    if not isinstance(composer, TransformedSubwords):
        return composer
    affine_steps = []
    is_normalized = False
    for step in composer.steps:
        if isinstance(step, AffineStep) and not (is_normalized and step.shift.any()):
            affine_steps.append(step)
        elif isinstance(step, NormalizeStep):
            is_normalized = True
        elif not isinstance(step, OverrideStep):
            return None
    if is_normalized and len(keys):
        words = list(map(str, keys[:: max(1, len(keys) // NORM_SAMPLE_SIZE)]))
        unscaled = append_steps(composer.ngrams, *affine_steps).compose(words)
        target_norm = np.linalg.norm(composer.compose(words).astype(np.float64))
        factor = target_norm / (np.linalg.norm(unscaled.astype(np.float64)) or 1)
        affine_steps.append(AffineStep.linear(np.eye(unscaled.shape[1]) * (factor or 1)))
    return _apply_to_ngrams(affine_steps, composer.ngrams, np.float32)


def _apply_to_ngrams(steps: list[AffineStep], ngrams: Subwords, dtype: DTypeLike) -> Subwords:
    """Combine affine steps into one map, and return the n-grams with their rows mapped by it."""
    if not steps:
        return ngrams
    matrix = None
    shift = np.zeros(ngrams.dim)
    for step in steps:
        if step.matrix is not None:
            matrix = step.matrix if matrix is None else matrix @ step.matrix
            shift = shift @ step.matrix
        shift = shift + step.shift
    return apply_affine_map(ngrams, matrix, shift, dtype)


def warn_subwords_not_saved(reason: str) -> None:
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
    width = check_integer("the n-grams' dimension", ngrams.dim, 1, MAX_DIM)
    steps = []
    for number in range(len(state["steps"])):
        # Steps are small. Copying them leaves the n-grams as the only part that is mapped.
        step, width = step_from_state(copy.deepcopy(state["steps"][str(number)]), width)
        steps.append(step)
    if width != dim:
        raise ValueError(f"its unseen words have {width} values in place of {dim}")
    return append_steps(ngrams, *steps)
