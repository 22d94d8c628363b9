"""The canonical correlation analysis (CCA) of words and their contexts, from counts alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import padded_rows
from fastvec.embed.cooccurrence.count_matrix import CountMatrix, CountOperator, Margin
from fastvec.embed.cooccurrence.counting import OnProgress
from fastvec.linalg.svd import RANK_TOLERANCE, SvdFactors, randomized_svd


class ContextCounts(NamedTuple):
    """The count matrices of a text. A context has a block of all words for each position."""

    words_by_left: CountMatrix
    words_by_right: CountMatrix
    # A matrix whose rows are left contexts, and one whose rows are right contexts. Their columns
    # are the words for "one-step", and the opposite contexts for "two-step".
    context_matrices: list[CountMatrix]


class CcaSolution(NamedTuple):
    """What either method finds. `Eigenwords` explains the fields as its attributes."""

    word_vectors: NDArray[np.float32]  # before `scaling`
    correlations: NDArray[np.float64]
    left_projection: NDArray[np.float32]  # with a block of rows for each position
    right_projection: NDArray[np.float32]
    context_correlations: NDArray[np.float64] | None


class CcaSolver(NamedTuple):
    """The two methods of `Eigenwords`, which explains the options."""

    dim: int
    window: int
    regularization: float
    n_iterations: int  # of the SVD's power method
    n_tokens: int  # for an error message
    rng: np.random.Generator
    on_progress: OnProgress  # in products

    def one_step(self, counts: ContextCounts) -> CcaSolution:
        """Return the CCA of the words with both of their contexts."""
        left_by_words, right_by_words = counts.context_matrices
        word_vectors, correlations, projections = self._cca(
            [counts.words_by_left, counts.words_by_right],
            transposed=left_by_words.append_rows([right_by_words]),
        )
        self._check_correlations(correlations)
        projections /= 2 * self.window
        left, right = np.split(projections, 2)
        return CcaSolution(word_vectors, correlations, left, right, context_correlations=None)

    def two_step(self, counts: ContextCounts) -> CcaSolution:
        """Find the CCA of left with right contexts, and then that of their states with words."""
        left_by_right, right_by_left = counts.context_matrices
        if not left_by_right.row_sums().any():
            raise ValueError(
                'no word has a context on both sides, which method="two-step" needs; '
                'for lines of two words, pass method="one-step"'
            )
        left, context_correlations, right = self._cca([left_by_right], right_by_left)
        counts.context_matrices.clear()  # Free the largest matrices for the next step.
        del left_by_right, right_by_left
        self._check_correlations(context_correlations)
        word_vectors, correlations = self._cca_of_words_and_states(
            counts, left, right, context_correlations
        )
        self._check_correlations(correlations)
        return CcaSolution(
            word_vectors,
            correlations,
            left_projection=left / np.float32(self.window),
            right_projection=right / np.float32(self.window),
            context_correlations=context_correlations,
        )

    def _cca_of_words_and_states(
        self,
        counts: ContextCounts,
        left_projection: NDArray[np.float32],
        right_projection: NDArray[np.float32],
        context_correlations: NDArray[np.float64],
    ) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """Return the words' projection and the correlations. States are dense, so this is exact."""
        word_totals = (counts.words_by_left.row_sums() + counts.words_by_right.row_sums()) / 2
        total = word_totals.sum()
        # The sum of the states of a word's tokens gives the word's covariance with the state.
        left_sums = _multiply_padded(counts.words_by_left, left_projection)
        right_sums = _multiply_padded(counts.words_by_right, right_projection)
        # A state's own covariance is [[I, C], [C, I]], where C is the diagonal of correlations. So
        # the sum and the difference of its halves are uncorrelated, with variances 2 (1 ± C).
        whitened = np.hstack([left_sums + right_sums, left_sums - right_sums])
        eigenvalues = np.concatenate([1 + context_correlations, 1 - context_correlations])
        whitened /= np.sqrt(2 * eigenvalues.clip(RANK_TOLERANCE)).astype(np.float32)
        # Centre the states, and whiten the words.
        whitened -= np.outer((word_totals / total).astype(np.float32), whitened.sum(axis=0))
        word_scales = self._inverse_deviations(word_totals)
        whitened *= word_scales / np.float32(np.sqrt(total))

        # The SVD of this tall matrix comes from the eigenvectors of its Gram matrix.
        squared_values, axes = np.linalg.eigh((whitened.T @ whitened).astype(np.float64))
        correlations = np.sqrt(squared_values.clip(RANK_TOLERANCE**4))[::-1][: self.dim]
        top_axes = axes[:, ::-1][:, : self.dim]
        word_vectors = whitened @ (top_axes / correlations).astype(np.float32)
        word_vectors *= word_scales * np.float32(np.sqrt(total))
        return word_vectors, correlations.clip(max=1)

    def _cca(self, column_blocks: list[CountMatrix], transposed: CountMatrix) -> SvdFactors:
        """Return the CCA of two one-hot views, given their count matrix and its transpose.

        The factors are the rows' projection, the correlations, and the columns' projection.
        """
        row_sums = np.sum([counts.row_sums() for counts in column_blocks], axis=0)
        column_sums = transposed.row_sums()
        total = max(row_sums.sum(), 1)
        rows, columns = (
            Margin(self._inverse_deviations(sums), (sums / total).astype(np.float32))
            for sums in (row_sums, column_sums)
        )
        # The CCA is the SVD of the counts with each row and column divided by its standard
        # deviation. Centring removes the trivial first component.
        whitened = CountOperator(column_blocks, transposed, rows, columns, self.on_progress)
        left, correlations, right = randomized_svd(whitened, self.dim, self.n_iterations, self.rng)
        root_total = np.float32(np.sqrt(total))  # This gives each projection a variance of 1.
        return SvdFactors(
            left * (root_total * rows.scales),
            correlations.clip(max=1),
            right * (root_total * columns.scales),
        )

    def _inverse_deviations(self, sums: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return `1 / sqrt(variance)` for one-hot features with these counts, as a column.

        The variances are regularised. A feature that never occurs gets 0.
        """
        variances = np.where(sums > 0, sums + self.regularization * sums.mean(), np.inf)
        return (variances**-0.5).astype(np.float32)[:, None]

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


def _multiply_padded(counts: CountMatrix, projection: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `counts @ projection`, by way of padded rows, which are faster to multiply by."""
    n_rows, dim = projection.shape
    padded = padded_rows(n_rows, dim)
    padded[:, :dim] = projection
    return counts.matmat(padded)[:, :dim]
