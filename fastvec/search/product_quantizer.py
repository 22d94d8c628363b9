"""Trains a product quantiser (Jégou, Douze and Schmid 2011), and encodes rows with it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.nearest_centroid import nearest_centroids
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.io.formats.quantized_rows import N_CENTROIDS, QuantizedRows
from fastvec.search.compressed.rows import Rows
from fastvec.search.lloyd import draw_in_proportion, kmeans

MAX_POINTS = 128 * N_CENTROIDS  # that train a codebook
N_ITERATIONS = 20


def product_quantize(
    rows: NDArray[np.float32],
    weights: NDArray[np.float64],
    dsub: int,
    with_norms: bool,
    n_threads: int,
    max_points: int = MAX_POINTS,
) -> QuantizedRows:
    """Return the rows with a byte for every `dsub` columns, and `with_norms` one for the length.

    The codebooks lower the squared error of the rows, each times its positive weight. Code 0 always
    stands for zeros. The same rows give the same bytes on any number of threads.
    """
    n_rows, dim = rows.shape
    dsub = min(dsub, dim)
    lengths = row_lengths(rows)
    # At this scale, no squared distance overflows or vanishes in float32.
    scales = lengths if with_norms else np.full(n_rows, lengths.max(initial=0))
    scales = np.where(scales > 0, scales, 1)
    sample, sample_weights = _sample(weights * (scales / scales.max(initial=0)) ** 2, max_points)
    points = (rows[sample] / scales[sample, None]).astype(np.float32)
    n_parts = ceil_div(dim, dsub)
    parts = [slice(start, min(start + dsub, dim)) for start in range(0, dim, dsub)]
    centroids = np.zeros((n_parts, N_CENTROIDS, dsub), np.float32)
    codes = np.empty((n_rows, n_parts), np.uint8)

    def train(part: int) -> NDArray[np.float32]:
        codebook = np.zeros((N_CENTROIDS, parts[part].stop - parts[part].start), np.float32)
        rng = np.random.default_rng(part)
        found = kmeans(points[:, parts[part]], sample_weights, N_CENTROIDS - 1, N_ITERATIONS, rng)
        codebook[1 : 1 + len(found)] = found
        centroids[part, :, : codebook.shape[1]] = codebook
        return codebook

    def encode(block: slice) -> None:
        scaled = (rows[block] / scales[block, None]).astype(np.float32)
        for part, codebook in enumerate(codebooks):
            codes[block, part] = nearest_centroids(scaled[:, parts[part]], codebook)[0]

    codebooks = run_threads(train, range(n_parts), n_threads)
    run_threads(encode, row_blocks(n_rows, dim), n_threads)
    quantized = QuantizedRows(dim, codes, centroids)
    if not with_norms:
        return replace(quantized, centroids=centroids * np.float32(scales.max(initial=0)))
    # A decoded direction is shorter than 1. Its factor makes up for that, so lengths are kept.
    shrunk = row_lengths(quantized)
    factors = (lengths / np.where(shrunk > 0, shrunk, 1)).astype(np.float32)
    norms = product_quantize(factors[:, None], weights, 1, False, 1, max_points)
    return replace(quantized, norm_codes=norms.codes[:, 0], norms=norms.centroids[0, :, 0])


def row_lengths(rows: Rows | QuantizedRows) -> NDArray[np.float64]:
    """Return the Euclidean length of each row."""
    squares = np.empty(len(rows))
    for block in row_blocks(*rows.shape):
        values = np.asarray(rows[block])
        squares[block] = np.einsum("ij,ij->i", values, values, dtype=np.float64)
    return np.sqrt(squares)


def _sample(weights: NDArray[np.float64], size: int) -> tuple[np.ndarray, NDArray[np.float64]]:
    """Return up to `size` rows, with weights by which they stand for all rows.

    Rows are drawn by the root of their weight, so that the heaviest do not fill the sample.
    """
    weights = weights.clip(np.finfo(np.float32).tiny)
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    roots = np.sqrt(weights)
    drawn = draw_in_proportion(roots, size, np.random.default_rng(0))
    sample, n_draws = np.unique(drawn, return_counts=True)
    return sample, roots[sample] * n_draws.astype(np.float64)
