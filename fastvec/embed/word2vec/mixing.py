"""Turns the trained rows of "minibatch-cbow" into the model that users see, and back.

A word's input row and output row are two noisy views of it, so their sum is the better vector. The
output rows are then fitted to these vectors. That makes the two a plain CBOW model, which predicts
and is exported with no knowledge of the mixing or of the position weights.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import blas_threads
from fastvec.embed.word2vec.minibatch import BIAS_INPUT, position_weights
from fastvec.vectors.subwords.subwords import Subwords

OUTPUT_SHARE = 0.8  # the length of the outputs in the sum, relative to that of the inputs
# Outputs have no n-grams, so they dilute what spelling tells, on which a short text rests most.
SUBWORD_OUTPUT_SHARES = {10**6: 0.3, 2 * 10**7: 0.5}  # by the number of tokens
POSITION_EMPHASIS = 1.2  # of the columns that have position weights, which hold most of the syntax
VECTOR_LENGTH = 7  # the root mean square; the constant column then adds about 0.03 to a cosine
MAX_FITTED_WORDS = 20_000  # The map is fitted to an even sample of about so many words.
RIDGE = 1e-4  # It matters only if there are fewer words than columns.
MAX_CONDITION = 300  # of the outputs' map, so that float32 rows can be mapped back


class Rows(NamedTuple):
    """The weights of a word2vec model, without padding."""

    inputs: NDArray[np.float32]
    outputs: NDArray[np.float32]
    subwords: Subwords | None


class Mixing(NamedTuple):
    """An invertible map of a word's two rows. The last column of a vector stays `BIAS_INPUT`.

    The vector is `inputs * scales[0] + shifts[0] + outputs * scales[1] + shifts[1]`, and the new
    output row is `outputs @ output_map`. N-grams have no output rows, and take the first two terms.
    """

    scales: NDArray[np.float32]
    shifts: NDArray[np.float32]
    output_map: NDArray[np.float32]

    @classmethod
    def fit(cls, trained: Rows, counts: NDArray[np.int64]) -> Mixing:
        """Return the map that centres both matrices, and adds them at comparable lengths.

        The centres and the least squares weigh a word by the root of its count.
        """
        sample = slice(None, None, 1 + len(counts) // MAX_FITTED_WORDS)
        both = np.stack([trained.inputs[sample], trained.outputs[sample]])
        dim = both.shape[2]
        weights = np.sqrt(counts[sample], dtype=np.float32)
        weights /= weights.sum()
        output_share = _subword_output_share(counts.sum()) if trained.subwords else OUTPUT_SHARE
        extra_weights = position_weights(dim)[:, :dim].sum(axis=0)
        with blas_threads(1, with_scipy=False):  # The products are small.
            centers = weights @ both
            centered = both - centers[:, None]
            centered[..., -1] = 0
            squares = np.einsum("aij,aij->a", centered, centered).clip(1e-30)
            scales = np.outer(
                [1, output_share * np.sqrt(squares[0] / squares[1])],
                np.where(extra_weights > 0, POSITION_EMPHASIS, 1),
            ).astype(np.float32)
            vectors = centered[0] * scales[0] + centered[1] * scales[1]
            length = np.linalg.norm(vectors) / np.sqrt(len(vectors))
            factor = np.float32(VECTOR_LENGTH / max(length, 1e-6))
            scales *= factor
            vectors *= factor
            vectors[:, -1] = BIAS_INPUT
            scales[:, -1], centers[:, -1] = [1, 0], 0
            # A window's order is unknown to plain CBOW, so its mean also stands in for the words
            # beside the centre.
            to_inputs = _least_squares(vectors, both[0], weights) * (1 + extra_weights)
            output_map = _well_conditioned(to_inputs.T).astype(np.float32)
        return cls(scales, -scales * centers, output_map)

    @classmethod
    def from_state(cls, state: State, dim: int) -> Mixing:
        mixing = cls(
            check_stored_array(state["scales"], np.float32, 2, dim),
            check_stored_array(state["shifts"], np.float32, 2, dim),
            check_stored_array(state["output_map"], np.float32, dim, dim),
        )
        if not (all(np.isfinite(part).all() for part in mixing) and mixing.scales[0].all()):
            raise ValueError("the map of its rows is damaged")
        return mixing

    def mix(self, trained: Rows) -> None:
        """Map trained rows in place."""
        inputs, outputs, subwords = trained
        shift = self.shifts.sum(axis=0)
        with blas_threads(1, with_scipy=False):
            for rows in row_blocks(*inputs.shape):
                inputs[rows] *= self.scales[0]
                inputs[rows] += outputs[rows] * self.scales[1] + shift
                outputs[rows] = outputs[rows] @ self.output_map
        if subwords:
            assert isinstance(subwords.matrix, np.ndarray)  # Training never compresses them.
            subwords.matrix[:] *= self.scales[0]
            subwords.matrix[:] += self.shifts[0]

    def unmix(self, mixed: Rows) -> Rows:
        """Return, in new arrays, the trained rows that `mix` turned into these."""
        inputs = mixed.inputs - self.shifts.sum(axis=0)
        with blas_threads(1, with_scipy=False):
            inverse = np.linalg.inv(self.output_map.astype(np.float64))
            outputs = mixed.outputs @ inverse.astype(np.float32)
        for rows in row_blocks(*inputs.shape):
            inputs[rows] -= outputs[rows] * self.scales[1]
            inputs[rows] /= self.scales[0]
        subwords = mixed.subwords
        if subwords:
            subwords = replace(subwords, matrix=(subwords.matrix - self.shifts[0]) / self.scales[0])
        return Rows(inputs, outputs, subwords)


def _subword_output_share(n_tokens: int) -> float:
    """Interpolate `SUBWORD_OUTPUT_SHARES` on a logarithmic scale of tokens."""
    sizes, shares = zip(*SUBWORD_OUTPUT_SHARES.items(), strict=True)
    return float(np.interp(np.log(n_tokens), np.log(sizes), shares))


def _least_squares(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> NDArray[np.float64]:
    """Return the matrix `a` for which `x @ a` is nearest to `y`, with a weight for each row."""
    weighted = x.T * weights
    return np.linalg.solve(weighted @ x + RIDGE * np.eye(x.shape[1]), weighted @ y)


def _well_conditioned(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the matrix with its small singular values raised, as far as `MAX_CONDITION` asks."""
    left, values, right = np.linalg.svd(matrix)
    return left * values.clip(values[0] / MAX_CONDITION) @ right
