"""The contexts of words, as vectors in a space that both corpora share."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fastvec._native.compare.resampling import Resampler, mean_contexts
from fastvec._native.compare.uses import index_uses
from fastvec.analysis.comparison.pooled_text import Side
from fastvec.core.memory import padded_rows
from fastvec.linalg.norms import l2_normalize
from fastvec.text.corpus.corpus import Corpus
from fastvec.vectors.internal import read_rows
from fastvec.vectors.vectors import Vectors

RADIUS = 5  # neighbours on either side of a use
WINDOW = np.tile(1 / np.arange(1, RADIUS + 1), (2, 1)).astype(np.float32)
SIF_SMOOTHING = 0.01  # A word with this share of the text counts half (Arora et al. 2017).
MAX_DOCUMENTS = 500  # of a word in each corpus; more would add time, and little certainty
MIN_DOCUMENTS = 4  # Each half of them must hold a pair.
RIDGE = 0.01  # of the mean variance of the contexts
NEGLIGIBLE = 1e-5  # of a unit length: what rounding leaves of a vector that equals the mean


class Contexts:
    """Gives, for a word of the pooled text, its mean context in each document of both sides.

    Attributes:
        words: the rows of the pooled vocabulary that can be asked for.
        known: the rows that have a vector, and so can be part of a context.
        directions: for each of those, its unit vector less the mean of all.
    """

    def __init__(
        self, pooled: Corpus, sides: list[Side], words: NDArray[np.intp], vectors: Vectors
    ) -> None:
        self.words = words
        self._ids = pooled.ids
        rows = vectors.keys().find(pooled.keys)
        self.known = np.flatnonzero(rows >= 0)
        if len(self.known) < 2:
            raise ValueError(
                f"the vectors know {len(self.known)} of the corpora's {len(rows):,} words; pass "
                "vectors of text that was split in the same way"
            )
        shares = pooled.counts[self.known] / pooled.n_tokens
        weights = SIF_SMOOTHING / (SIF_SMOOTHING + shares)
        self.directions = l2_normalize(read_rows(vectors, rows[self.known]))
        self.directions -= np.average(self.directions, axis=0, weights=shares * weights)
        self.directions[np.linalg.norm(self.directions, axis=1) < NEGLIGIBLE] = 0
        self._table = padded_rows(self.known[-1] + 1, vectors.dim)
        self._table[self.known, : vectors.dim] = self.directions * weights[:, None]
        self._uses = []
        for side in sides:
            n_wanted = np.zeros_like(side.n_documents)
            n_wanted[words] = side.n_documents[words].clip(max=MAX_DOCUMENTS)
            self._uses.append(index_uses(self._ids, side.bounds, side.n_documents, n_wanted))

    def new_rows(self, n_rows: int = 2 * MAX_DOCUMENTS) -> NDArray[np.float32]:
        """Return padded rows of zeros, by default enough for the workspace of `resampler`."""
        return padded_rows(n_rows, self.directions.shape[1])

    def resampler(self, word: int, workspace: NDArray[np.float32]) -> Resampler | None:
        """Return the contexts of `words[word]`, or None if a side has too few to compare."""
        row = self.words[word]
        sizes: list[int] = []
        for starts, positions in self._uses:
            uses = positions[starts[row] : starts[row + 1]]
            free_rows = workspace[sum(sizes) :]
            sizes.append(mean_contexts(self._ids, uses, self._table, WINDOW, free_rows))
        return Resampler(workspace[: sum(sizes)], sizes[0]) if min(sizes) >= MIN_DOCUMENTS else None

    def induce_vectors(
        self, rows: NDArray[np.intp], means: NDArray[np.float32], weights: np.ndarray
    ) -> NDArray[np.float32]:
        """Turn the mean contexts of some words, of shape (n, 2, dim), into vectors for each side.

        The linear map is the one that best predicts the words' own vectors from their contexts in
        both corpora (à la carte embedding, Khodak et al. 2018). `weights` are the numbers of
        documents behind each mean.
        """
        places = np.searchsorted(self.known, rows).clip(max=len(self.known) - 1)
        has_vector = self.known[places] == rows
        if np.count_nonzero(has_vector) < 2 * means.shape[2]:  # The map would only fit noise.
            return means
        totals = weights.sum(axis=1, keepdims=True)
        inputs = np.einsum("wsd,ws->wd", means, weights / totals)[has_vector]
        weighted = inputs * np.log(totals[has_vector])
        gram = weighted.T @ inputs
        gram += (RIDGE * gram.diagonal().mean() + NEGLIGIBLE) * np.eye(len(gram))
        transform = np.linalg.solve(gram, weighted.T @ self.directions[places[has_vector]])
        return (means.reshape(-1, len(gram)) @ transform.astype(np.float32)).reshape(means.shape)
