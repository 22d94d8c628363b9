"""Generated analogies, the single-word WEAT, and the intervals of effect sizes."""

import itertools

import numpy as np
import pytest

import fastvec as fv
from fastvec.analysis.bias import generation
from tests.helpers import unit_rows


@pytest.mark.parametrize(("k", "threshold"), [(0, 1), (5, 1), (40, 1.2), (400, 0.9), (3, 2)])
def test_generated_analogies_match_their_definition(vectors, monkeypatch, k, threshold):
    monkeypatch.setattr(generation, "BLOCK_SIZE", 5000)
    units = unit_rows(vectors.matrix.astype(float))
    differences = units[2:, None] - units[2:]
    distances = np.linalg.norm(differences, axis=2)
    scores = differences @ unit_rows(units[0] - units[1]) / (distances + 1e-30)
    scores[distances > threshold] = 0
    expected = []
    while len(expected) < k and scores.max() > 0:
        x, y = np.unravel_index(scores.argmax(), scores.shape)
        expected.append((f"w{x + 2}", f"w{y + 2}", pytest.approx(scores[x, y], abs=1e-5)))
        scores[x] = scores[:, y] = 0
    assert fv.bias.analogies(vectors, ("w0", "w1"), k, threshold=threshold) == expected


def test_analogies_pass_over_twins_and_zeros_and_refuse_bad_pairs():
    keys = ["she", "he", "queen", "king", "twin", "zero"]
    rows = [[1, 4, 0], [-1, 4, 0], [1, 0, 4], [-1, 0, 4], [2, 0, 8], [0, 0, 0]]
    vectors = fv.Vectors(keys, rows)
    assert [y for _, y, _ in fv.bias.analogies(vectors, ["she", "he"], threshold=2)] == ["king"]
    among = ["king", "twin", "king", "absent"]
    found = fv.bias.analogies(vectors, ["he", "she"], among=among, skip_unknown=True)
    assert found == [("king", "twin", pytest.approx(1))]
    assert fv.bias.analogies(vectors, ["he", "she"], among=[]) == []
    with pytest.raises(KeyError, match="absent"):
        fv.bias.analogies(vectors, ["he", "she"], among=among)
    with pytest.raises(ValueError, match="no direction"):
        fv.bias.analogies(vectors, ["queen", "twin"])
    with pytest.raises(ValueError, match="two keys"):
        fv.bias.analogies(vectors, keys[:3])


def test_wefat_matches_its_definition(vectors):
    keys, a, b = vectors.keys()[:4], vectors.keys()[4:9], vectors.keys()[9:16]
    result = fv.bias.wefat(vectors, keys, a, b)
    for i, key in enumerate(keys):
        cosines = np.array([vectors.similarity(key, other) for other in a + b])
        difference = cosines[:5].mean() - cosines[5:].mean()
        sums = np.array(list(map(sum, itertools.combinations(cosines, 5))))
        assert result.statistic[i] == pytest.approx(difference, abs=1e-6)
        assert result.effect_size[i] == pytest.approx(difference / cosines.std(ddof=1), abs=1e-5)
        assert result.p_value[i] == pytest.approx(np.mean(sums >= sums[0]))
        assert result.low[i] < result.effect_size[i] < result.high[i]
    sampled = fv.bias.wefat(vectors, ["new", *keys], a, b, n_permutations=700, skip_unknown=True)
    assert (sampled.keys, sampled.missing, sampled.sizes) == (keys, ["new"], (5, 7))
    np.testing.assert_allclose(sampled.p_value, result.p_value, atol=0.07)
    assert fv.bias.wefat(vectors, "w0", a, b).keys == ["w0"]
    with pytest.raises(ValueError, match="at least one known word"):
        fv.bias.wefat(vectors, keys, [], b)


def test_a_zero_vector_leans_nowhere():
    vectors = fv.Vectors(list("zabc"), [[0, 0], [1, 0], [0, 1], [1, 1]])
    row = fv.bias.wefat(vectors, "z", ["a"], ["b", "c"]).to_pandas().iloc[0]
    assert (row["effect_size"], row["p_value"], row["low"]) == (0, 1, -row["high"])


@pytest.mark.parametrize(("n_x", "n_y"), [(8, 8), (25, 25), (6, 20)])
@pytest.mark.parametrize("d", [0, 1, 3])
def test_weats_interval_covers_the_true_effect(rng, n_x, n_y, d):
    n = n_x + n_y
    truth = d / np.sqrt((n - 2 + d**2 * n_x * n_y / n) / (n - 1))
    keys = list(range(n + 2))
    n_covering = 0
    for _ in range(200):
        leaning = 0.02 * (rng.standard_normal(n) + d * (np.arange(n) < n_x))
        rows = [*np.column_stack([leaning, np.ones(n)]), [1, 0], [-1, 0]]
        sets = keys[:n_x], keys[n_x:n], [n], [n + 1]
        low, high = fv.bias.weat(fv.Vectors(keys, rows), *sets, n_permutations=1).interval
        n_covering += low <= truth <= high
    assert 180 <= n_covering <= 198


def test_a_report_shows_weats_statistic_interval_and_sizes(vectors):
    sets = [["w0", "w1", "new"], ["w2", "w3", "w4"], ["w5"], ["w6", "w7"]]
    report = fv.bias.report(
        vectors, vectors, "w9", vectors["w8"], weat_sets=sets, skip_unknown=True
    )
    test = report.weat[0]
    for text in f"{test.statistic:.3f}", f"{test.interval[0]:.3f} to", "2, 3, 1, 2":
        assert text in repr(report)
        assert text in repr(test)
    assert "left out: new" in repr(test)
    assert test.to_pandas()[["n_x", "n_y", "n_a", "n_b"]].to_numpy().tolist() == [[2, 3, 1, 2]]
