"""Forms the word vectors of "minibatch-cbow" from both trained matrices.

A word's input row and output row are two noisy views of it, so their sum is the better vector. The
output rows are then fitted to these vectors, which makes the two a plain CBOW model again: one that
predicts, is exported and trains further with no knowledge of the mixing or of the position weights.
"""

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.threads import blas_threads
from fastvec.embed.word2vec.minibatch import BIAS_INPUT, MinibatchSampling

OUTPUT_SHARE = 0.8  # the length of the outputs in the sum, relative to that of the inputs
POSITION_EMPHASIS = 1.2  # of the columns that have position weights, which hold most of the syntax
VECTOR_LENGTH = 7  # the root mean square; the constant column then adds 0.02 to a cosine
RIDGE = 1e-4  # It matters only if there are fewer words than columns.


def mix_rows(
    inputs: NDArray[np.float32],
    outputs: NDArray[np.float32],
    ngram_rows: NDArray[np.float32] | None,
    objective: MinibatchSampling,
) -> None:
    """Turn `inputs` into the word vectors, and fit `outputs` and `ngram_rows` to them, in place.

    The matrices have no padding. N-grams have no output rows, so they take the inputs' map alone.
    """
    dim = inputs.shape[1]
    extra_weights = objective.position_weights[:, :dim].sum(axis=0)
    weights = np.sqrt(objective.counts, dtype=np.float32)
    weights /= weights.sum()
    blocks = row_blocks(*inputs.shape)
    # The products are small, and one BLAS thread gives the same bytes whatever `n_jobs` is.
    with blas_threads(1):
        centers = np.stack([weights @ inputs, weights @ outputs])
        scales = _column_scales(inputs, outputs, centers, is_positional=extra_weights > 0)
        shifts = -scales * centers
        shifts[0, -1] = BIAS_INPUT
        gram, cross = np.zeros((2, dim, dim))
        for rows in blocks:
            vectors = inputs[rows] * scales[0] + outputs[rows] * scales[1] + shifts.sum(axis=0)
            weighted = vectors.T * weights[rows]
            gram += weighted @ vectors
            cross += weighted @ inputs[rows]
            inputs[rows] = vectors
        # By least squares, `vectors @ to_inputs` gives the trained inputs back. A window's order
        # is unknown to plain CBOW, so the mean also stands in for the words beside the centre.
        to_inputs = np.linalg.solve(gram + RIDGE * np.eye(dim), cross)
        to_outputs = (to_inputs * (1 + extra_weights)).T.astype(np.float32)
        for rows in blocks:
            outputs[rows] = outputs[rows] @ to_outputs
    if ngram_rows is not None:
        ngram_rows *= scales[0]
        ngram_rows += shifts[0]


def _column_scales(
    inputs: NDArray[np.float32],
    outputs: NDArray[np.float32],
    centers: NDArray[np.float32],
    *,
    is_positional: NDArray[np.bool_],
) -> NDArray[np.float32]:
    """Return a row of factors for the centred inputs, and one for the outputs; 0 for the bias."""
    # `products[a, b]` is the mean product of matrices `a` and `b` in each column.
    products = np.zeros((2, 2, inputs.shape[1]))
    for rows in row_blocks(*inputs.shape):
        centered = np.stack([inputs[rows] - centers[0], outputs[rows] - centers[1]])
        products += np.einsum("aij,bij->abj", centered, centered) / len(inputs)
    products[..., -1] = 0
    input_square, output_square = np.diagonal(products.sum(axis=2)).clip(1e-30)
    shares = [1, OUTPUT_SHARE * np.sqrt(input_square / output_square)]
    scales = np.outer(shares, np.where(is_positional, POSITION_EMPHASIS, 1))
    scales[:, -1] = 0
    mixed_square = np.einsum("aj,abj,bj->", scales, products, scales)
    return (scales * VECTOR_LENGTH / np.sqrt(max(mixed_square, 1e-30))).astype(np.float32)
