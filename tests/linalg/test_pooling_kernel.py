"""Means of rows and of n-grams against NumPy, on each instruction set."""

import numpy as np
import pytest

import fastvec.linalg.pooling
from fastvec._native.keys import key_table
from fastvec._native.vectors import ngrams


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("dim", [1, 16, 35])
def test_means_of_rows(kernels, monkeypatch, rng, dim, dtype):
    monkeypatch.setattr(fastvec.linalg.pooling, "pooling", kernels("linalg.pooling"))
    matrix = rng.standard_normal((50, dim)).astype(dtype)
    rows, weights = rng.integers(-5, 50, 3000, np.int32), rng.random(3000, np.float32)
    offsets = np.array([0, 0, 1, 9, 3000])
    means = fastvec.linalg.pooling.mean_rows(matrix, rows, offsets, weights)
    for mean, part in zip(means, np.split(np.arange(3000), offsets[1:-1]), strict=True):
        part = part[rows[part] >= 0]
        expected = weights[part] @ matrix[rows[part]].astype(float) / max(len(part), 1)
        np.testing.assert_allclose(mean, expected, atol=1e-6)


@pytest.mark.parametrize("n_used", [None, 0, 1, 37])
@pytest.mark.parametrize("dim", [1, 16, 35])
def test_words_are_composed_of_their_ngrams(kernels, rng, dim, n_used):
    full, words = rng.standard_normal((50, dim), np.float32), ["x", "", "naïve", "ab" * 700]
    used = None if n_used is None else np.sort(rng.choice(50, n_used, False)).astype(np.int32)
    composer = kernels("linalg.pooling").NgramPooler(
        full if used is None else full[used], used, 4, 5, 50
    )
    if used is not None:
        full[np.setdiff1d(np.arange(50), used)] = 0
    packed, means = key_table.pack(words, False), np.empty((len(words), dim), np.float32)
    buckets, starts = ngrams.hash_ngrams(*packed, 4, 5, 50)
    assert composer.means(*packed, means).tolist() == np.diff(starts).tolist()
    for word, mean, own in zip(words, means, np.split(buckets, starts[1:-1]), strict=True):
        expected = full[own].sum(axis=0, dtype=float) / max(len(own), 1)
        np.testing.assert_allclose(mean, expected, atol=2e-5)
        np.testing.assert_array_equal(composer.mean(word.encode()), mean)
