"""GloVe's parameters, which are stored group by group, and the record that describes a run."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import aligned_zeros, ceil_div, padded_rows, row_blocks

MAX_GROUP_SIZE = 1 << 14  # words
MIN_GROUP_SIZE = 256  # In a smaller group, a batch of pairs would often hold one row twice.
USUAL_GROUP_BITS = 6

WORDS, CONTEXTS = 0, 1  # the two sides of a pair
# The columns of `GloVeParameters.scalars`, as `RowScalars` in the kernel explains them.
BIAS, GRADIENT_SQUARES, BIAS_GRADIENT_SQUARES, WEIGHT_EXCESS = range(4)


class WordGroups(NamedTuple):
    """The split of the words into groups. Word `i` is in group `i % n_groups`.

    Words are sorted by count, so every group gets a like share of the common ones.
    """

    n_words: int

    @property
    def bits(self) -> int:
        """The base-2 logarithm of the number of groups."""
        bits_for_smallest = max(0, (self.n_words // MIN_GROUP_SIZE).bit_length() - 1)
        bits_for_largest = (self.n_words // MAX_GROUP_SIZE).bit_length()
        return max(min(USUAL_GROUP_BITS, bits_for_smallest), bits_for_largest)

    @property
    def n_groups(self) -> int:
        """The number of groups, a power of 2."""
        return 1 << self.bits

    @property
    def group_size(self) -> int:
        """The rows of each group. In some groups the last row has no word."""
        return ceil_div(self.n_words, self.n_groups)

    def row_of_word(self) -> NDArray[np.int64]:
        """Return the row of `GloVeParameters` that each word has."""
        position, group = np.divmod(np.arange(self.n_words), self.n_groups)
        return group * self.group_size + position


class GloVeSetup(NamedTuple):
    """All that a worker must know of a run, except for the counts and the parameters."""

    groups: WordGroups
    dim: int
    x_max: float
    alpha: float
    learning_rate: float
    epochs: int
    max_memory: int  # bytes for the shuffled pairs
    seed: int
    max_start_product: float  # bounds the dot product of any two rows at a random start
    starts_from_ppmi: bool


class GloVeParameters(NamedTuple):
    """The trained values and AdaGrad's state. The first two axes are the side and the row."""

    rows: NDArray[np.float32]  # padded
    scalars: NDArray[np.float32]

    @classmethod
    def zeros(cls, setup: GloVeSetup) -> "GloVeParameters":
        """Return zeros in the shapes that a run needs."""
        n_rows = setup.groups.n_groups * setup.groups.group_size
        return cls(
            rows=padded_rows(2 * n_rows, setup.dim).reshape(2, n_rows, -1),
            scalars=aligned_zeros((2, n_rows, 4), np.float32),
        )

    def by_checkpoint_name(self) -> dict[str, np.ndarray]:
        """Return the arrays under the names that they have in a checkpoint."""
        return {"weights": self.rows, "scalars": self.scalars}

    def summed_rows(self, setup: GloVeSetup) -> NDArray[np.float32]:
        """Return each word's row plus its context row, unpadded and in the order of the words."""
        row_of_word = setup.groups.row_of_word()
        sums = np.empty((len(row_of_word), setup.dim), np.float32)
        for words in row_blocks(*sums.shape):
            self.rows[:, row_of_word[words], : setup.dim].sum(axis=0, out=sums[words])
        return sums

    def context_rows(self, setup: GloVeSetup) -> NDArray[np.float32]:
        """Return a copy of the context rows, unpadded and in the order of the words."""
        return self.rows[CONTEXTS, setup.groups.row_of_word(), : setup.dim]

    def biases(self, setup: GloVeSetup, log_offsets: list[float]) -> NDArray[np.float32]:
        """Return each side's biases in the order of the words, for unshifted log counts.

        The log counts of word group `g` were lowered by `log_offsets[g % len(log_offsets)]` in
        training, so that offset goes back into the biases of the group's words.
        """
        groups = setup.groups
        biases = np.ascontiguousarray(self.scalars[:, groups.row_of_word(), BIAS])
        group_of_word = np.arange(groups.n_words) % groups.n_groups
        biases[WORDS] += np.take(log_offsets, group_of_word % len(log_offsets))
        return biases
