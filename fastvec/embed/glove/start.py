"""Starts GloVe from a factorisation of the PPMI, which is near to what it has to learn.

A log count is the sum of a pair's PMI and of a term for each of its words. So the rows start as
the PPMI's factor, and the biases as those terms.
"""

import numpy as np

from fastvec.embed.cooccurrence.count_matrix import CountMatrix
from fastvec.embed.glove.parameters import BIAS, CONTEXTS, WORDS, GloVeParameters, GloVeSetup
from fastvec.embed.ppmi import PPMI, factorize_counts
from fastvec.embed.trainer import Trainer

# A truncated SVD shrinks the PMI, so the rows are stretched to this root mean square length. The
# limit on the stretch keeps the rows short where the counts have little to tell.
ROW_LENGTH = 1.4
MAX_STRETCH = 2
SHIFT = 0.5  # of the PMI; GloVe fits the pairs that meet less often than by chance too
SMOOTHING = 0.85


def add_ppmi_start(
    parameters: GloVeParameters, counts: CountMatrix, setup: GloVeSetup, trainer: Trainer
) -> None:
    """Add the start for symmetric counts to small random rows, in place, and set the biases.

    The random values stay, since training cannot move a dimension that is all zeros. The threads
    and the progress bar are those of `trainer`.
    """
    n_words = setup.groups.n_words
    dim = min(setup.dim, n_words)
    options = PPMI(
        dim,
        smoothing=SMOOTHING,
        shift=SHIFT,
        random_state=setup.seed,
        n_jobs=trainer.n_jobs,
        progress=trainer.progress,
    )
    rows, values = factorize_counts(counts, options)[:2]
    rows *= np.sqrt(values).astype(np.float32)
    length = np.sqrt(np.einsum("ij,ij->", rows, rows, dtype=float) / n_words)
    rows *= np.float32(ROW_LENGTH / max(length, ROW_LENGTH / MAX_STRETCH))
    totals = counts.row_sums()
    biases = np.log(np.where(totals > 0, totals / np.sqrt(totals.sum()), 1))
    row_of_word = setup.groups.row_of_word()
    for side in (WORDS, CONTEXTS):
        parameters.rows[side, row_of_word, :dim] += rows
        parameters.scalars[side, row_of_word, BIAS] = biases
