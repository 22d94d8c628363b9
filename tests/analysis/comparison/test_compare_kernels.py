"""The kernels of `compare` against NumPy, on each instruction set."""

import itertools

import numpy as np
import pytest

from fastvec._native.compare.uses import count_documents, index_uses
from fastvec.core.memory import padded_rows


def random_text(rng):
    """Return ids with line ends and with words past a vocabulary of 12, and bounds of documents."""
    return rng.integers(-1, 15, 600, np.int32), np.sort(rng.integers(20, 580, 40))


def padded(matrix):
    rows = padded_rows(*matrix.shape)
    rows[:, : matrix.shape[1]] = matrix
    return rows


def similarities(first, second):
    within = [(rows @ rows.T)[~np.eye(len(rows), dtype=bool)].mean() for rows in (first, second)]
    return [*within, (first @ second.T).mean()]


@pytest.mark.parametrize("limit", [0, 3, 100])
def test_uses_are_indexed_in_evenly_spaced_documents(rng, limit):
    ids, bounds = random_text(rng)
    n_documents, counts = count_documents(ids, bounds, 12)
    n_wanted = n_documents.clip(max=limit)
    starts, positions = index_uses(ids, bounds, n_documents, n_wanted)
    for word in range(12):
        uses = [a + np.flatnonzero(ids[a:b] == word) for a, b in itertools.pairwise(bounds)]
        uses = [found for found in uses if len(found)]
        assert (n_documents[word], counts[word]) == (len(uses), sum(map(len, uses)))
        steps = np.diff(np.arange(len(uses) + 1) * n_wanted[word] // len(uses))
        expected = [x for found in itertools.compress(uses, steps) for x in (~found[0], *found[1:])]
        assert positions[starts[word] : starts[word + 1]].tolist() == expected


@pytest.mark.parametrize("dim", [2, 16, 85])
def test_a_documents_row_is_the_mean_of_its_unit_contexts(kernels, rng, dim):
    ids, bounds = random_text(rng)
    n_documents = count_documents(ids, bounds, 12)[0]
    starts, positions = index_uses(ids, bounds, n_documents, n_documents)
    table, window = rng.standard_normal((10, dim)), rng.random((2, 3), np.float32)

    def context(center):
        total = np.zeros(dim)
        for weights, step in zip(window, (-1, 1), strict=True):
            words = itertools.takewhile(lambda id_: id_ >= 0, ids[center + step :: step])
            for weight, id_ in zip(weights, words, strict=False):
                total += weight * table[id_] if id_ < 10 and id_ != ids[center] else 0
        return total

    for word in range(12):
        expected = []
        for start, stop in itertools.pairwise(bounds):
            totals = map(context, start + np.flatnonzero(ids[start:stop] == word))
            if units := [total / np.linalg.norm(total) for total in totals if total.any()]:
                expected.append(np.mean(units, axis=0))
        out = padded(np.full((40, dim), np.nan))
        uses = positions[starts[word] : starts[word + 1]]
        n = kernels("compare.resampling").mean_contexts(ids, uses, padded(table), window, out)
        np.testing.assert_allclose(out[:n, :dim], expected, atol=1e-4)


@pytest.mark.parametrize("dim", [2, 16, 85])
@pytest.mark.parametrize("n_first", [4, 5])
def test_resamples_are_drawn_evenly_from_all_that_are_possible(kernels, rng, dim, n_first):
    rows = rng.standard_normal((9, dim)) / dim**0.5
    resampler = kernels("compare.resampling").Resampler(padded(rows), n_first)
    first, second = np.split(rows, [n_first])
    splits = [list(split) for split in itertools.combinations(range(9), 4)]
    shuffles = [similarities(rows[split], np.delete(rows, split, 0)) for split in splits]
    pairs = (map(np.array, itertools.combinations(group, 2)) for group in (first, second))
    halves = list(itertools.starmap(similarities, itertools.product(*pairs)))
    for draw, possible in (resampler.shuffle, shuffles), (resampler.halve, halves):
        drawn = np.empty((60 * len(possible), 3), np.float32)
        draw(1, drawn)
        errors = np.abs(drawn[:, None] - np.array(possible)).max(axis=2)
        assert errors.min(axis=1).max() < 1e-5
        frequencies = np.bincount(errors.argmin(axis=1), minlength=len(possible))
        assert 25 < frequencies.min() <= frequencies.max() < 100

    observed, means = np.empty(3, np.float32), padded_rows(2, dim)
    resampler.observe(observed, means)
    np.testing.assert_allclose(observed, similarities(first, second), atol=1e-5)
    np.testing.assert_allclose(means[:, :dim], [first.mean(0), second.mean(0)], atol=1e-6)


def test_arrays_that_do_not_fit_are_refused(kernels):
    resampling = kernels("compare.resampling")
    ids, table, window = np.arange(3, dtype=np.int32), padded(np.eye(3)), np.ones((2, 1), "f4")
    with pytest.raises(ValueError, match="bounds"):
        count_documents(ids, np.array([0, 4]), 3)
    with pytest.raises(ValueError, match="outside the text"):
        resampling.mean_contexts(ids, np.array([3]), table, window, padded_rows(1, 3))
    with pytest.raises(ValueError, match="too few rows"):
        resampling.mean_contexts(ids, ~np.arange(2), table, window, padded_rows(1, 3))
    with pytest.raises(ValueError, match="four rows"):
        resampling.Resampler(padded_rows(7, 3), 4)
