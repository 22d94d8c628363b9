"""The canonical correlation analysis (CCA) of words and their contexts, from counts alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.embed.cooccurrence.count_matrix import CountMatrix
from fastvec.embed.cooccurrence.count_operator import CountOperator, Margin, scale_rows
from fastvec.embed.cooccurrence.counting import Neighbour, OnProgress, Window
from fastvec.linalg.svd import RANK_TOLERANCE, SvdFactors, map_row_blocks, sum_in_float64

# One pass over the text counts this many offsets. The table for more would outgrow the cache.
PASS_OFFSETS = 8


def offset_windows(radius: int) -> list[Window]:
    """Return windows whose blocks of columns are the offsets -1, 1, -2, 2 and so on to `radius`.

    Every matrix that `CcaSolver` needs is a block matrix of those.
    """
    offsets = [sign * distance for distance in range(1, radius + 1) for sign in (-1, 1)]
    return [
        {offset: Neighbour(1, block) for block, offset in enumerate(offsets[i : i + PASS_OFFSETS])}
        for i in range(0, len(offsets), PASS_OFFSETS)
    ]


def _with_offsets(counts: CountMatrix, offsets: NDArray[np.int64]) -> CountMatrix:
    """Return the block matrix that has the counts at these offsets, from `offset_windows`."""
    return counts.with_layout((2 * (np.abs(offsets) - 1) + (offsets > 0)).tolist())


class CcaSolution(NamedTuple):
    """What either method finds. `Eigenwords` explains the fields as its attributes."""

    word_vectors: NDArray[np.float32]  # before `scaling`
    correlations: NDArray[np.float64]
    left_projection: NDArray[np.float32]  # with a block of rows for each position
    right_projection: NDArray[np.float32]
    context_correlations: NDArray[np.float64] | None


class CcaSolver(NamedTuple):
    """The two methods of `Eigenwords`, which explains the options. Hold BLAS to one thread.

    Both take the counts of `offset_windows`. A context has a block of all words for each position.
    """

    dim: int
    window: int
    regularization: float
    n_iterations: int  # of the SVD's power method
    n_tokens: int  # for an error message
    n_threads: int
    rng: np.random.Generator
    on_progress: OnProgress  # in products

    def one_step(self, counts: CountMatrix) -> CcaSolution:
        """Return the CCA of the words with both of their contexts."""
        distances = np.arange(1, self.window + 1)
        offsets = np.concatenate([-distances, distances])[None]
        word_vectors, correlations, projections = self._cca(
            counts, offsets, row_divisor=1, column_divisor=2 * self.window
        )
        self._check_correlations(correlations)
        left, right = np.split(projections, 2)
        return CcaSolution(word_vectors, correlations, left, right, context_correlations=None)

    def two_step(self, counts: CountMatrix) -> CcaSolution:
        """Find the CCA of left with right contexts, and then that of their states with words."""
        if not _with_offsets(counts, np.array([[2]])).n_pairs:
            raise ValueError(
                'no word has a context on both sides, which method="two-step" needs; '
                'for lines of two words, pass method="one-step"'
            )
        distances = np.arange(1, self.window + 1)
        # Words at distances i and j on opposite sides of a token are i + j apart.
        left, context_correlations, right = self._cca(
            counts, distances[:, None] + distances, self.window, self.window
        )
        self._check_correlations(context_correlations)
        word_vectors, correlations = self._cca_of_words_and_states(
            counts, left, right, context_correlations
        )
        self._check_correlations(correlations)
        return CcaSolution(word_vectors, correlations, left, right, context_correlations)

    def _cca_of_words_and_states(
        self,
        counts: CountMatrix,
        left_projection: NDArray[np.float32],
        right_projection: NDArray[np.float32],
        context_correlations: NDArray[np.float64],
    ) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """Return the words' projection and the correlations. States are dense, so this is exact."""
        distances = np.arange(1, self.window + 1)[None]
        word_totals = _with_offsets(counts, np.hstack([-distances, distances])).row_sums() / 2
        total = word_totals.sum()
        # The sum of the states of a word's tokens gives the word's covariance with the state.
        left_sums = _with_offsets(counts, -distances).matmat(left_projection)
        right_sums = _with_offsets(counts, distances).matmat(right_projection)

        def state_sums(words: slice) -> NDArray[np.float32]:
            return np.hstack([left_sums[words], right_sums[words]])

        parts = map_row_blocks(lambda words: state_sums(words).sum(0), left_sums, self.n_threads)
        state_total = sum_in_float64(parts).astype(np.float32)
        fractions = (word_totals / total).astype(np.float32)[:, None]
        word_scales = self._inverse_deviations(word_totals)[:, None]
        # A state's own covariance is [[I, C], [C, I]], where C is the diagonal of correlations. So
        # the sum and the difference of its halves are uncorrelated, with variances 2 (1 ± C). The
        # projections have been divided by the window.
        eigenvalues = np.concatenate([1 + context_correlations, 1 - context_correlations])
        state_scales = self.window / np.sqrt(2 * total * eigenvalues.clip(RANK_TOLERANCE))

        def whitened(words: slice) -> NDArray[np.float32]:
            """Return some words' covariances with the centred states, with both sides whitened."""
            left, right = np.hsplit(state_sums(words) - fractions[words] * state_total, 2)
            block = np.hstack([left + right, left - right])
            block *= state_scales.astype(np.float32)
            block *= word_scales[words]
            return block

        def gram(words: slice) -> NDArray[np.float32]:
            block = whitened(words)
            return block.T @ block

        # The SVD of that tall matrix comes from the eigenvectors of its Gram matrix.
        squared_values, axes = np.linalg.eigh(
            sum_in_float64(map_row_blocks(gram, left_sums, self.n_threads))
        )
        correlations = np.sqrt(squared_values.clip(RANK_TOLERANCE**4))[::-1][: self.dim]
        to_vectors = (axes[:, ::-1][:, : self.dim] / correlations * total**0.5).astype(np.float32)

        def replace_by_vectors(words: slice) -> None:
            left_sums[words] = whitened(words) @ to_vectors * word_scales[words]

        map_row_blocks(replace_by_vectors, left_sums, self.n_threads)
        return left_sums, correlations.clip(max=1)

    def _cca(
        self,
        counts: CountMatrix,
        offsets: NDArray[np.int64],
        row_divisor: int,
        column_divisor: int,
    ) -> SvdFactors:
        """Return the CCA of two one-hot views, whose blocks of words are these `offsets` apart.

        The factors are the rows' projection, the correlations, and the columns' projection. Each
        projection has a variance of 1 before it is divided by its divisor.
        """
        matrix = _with_offsets(counts, offsets)
        transposed = _with_offsets(counts, -offsets.T)
        row_sums = matrix.row_sums()
        rows, columns = (
            Margin.centred(self._inverse_deviations(sums), sums)
            for sums in (row_sums, transposed.row_sums())
        )
        # The CCA is the SVD of the counts with each row and column divided by its standard
        # deviation. Centring removes the trivial first component.
        whitened = CountOperator(
            matrix, transposed, rows, columns, self.n_threads, self.on_progress
        )
        left, correlations, right = whitened.svd(self.dim, self.n_iterations, self.rng)
        root_total = float(np.sqrt(row_sums.sum()))
        scale_rows(left, rows.scales * (root_total / row_divisor), self.n_threads)
        scale_rows(right, columns.scales * (root_total / column_divisor), self.n_threads)
        return SvdFactors(left, correlations.clip(max=1), right)

    def _inverse_deviations(self, sums: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return `1 / sqrt(variance)` for one-hot features with these counts.

        The variances are regularised. A feature that never occurs gets 0.
        """
        variances = np.where(sums > 0, sums + self.regularization * sums.mean(), np.inf)
        return (variances**-0.5).astype(np.float32)

    def _check_correlations(self, correlations: NDArray[np.float64]) -> None:
        """Raise unless `dim` correlations are more than rounding noise."""
        check_rank(int((correlations > RANK_TOLERANCE).sum()), self.dim, self.n_tokens)


def check_rank(rank: int, dim: int, n_tokens: int) -> None:
    """Raise if the counts have a lower rank than `dim`."""
    if rank < dim:
        raise ValueError(
            f"dim is {dim}, but these {n_tokens:,} tokens support a rank of "
            f"at most {rank}; lower dim or min_count, or add text"
        )
