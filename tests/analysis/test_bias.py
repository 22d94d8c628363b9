import itertools

import numpy as np
import pytest

import fastvec as fv
from tests.helpers import unit_rows

PAIRS = [("w0", "w1"), ("w2", "w3"), ("w4", "w5")]


def test_a_direction_points_to_the_first_words(vectors):
    differences = vectors.matrix[0:6:2] - vectors.matrix[1:6:2]
    np.testing.assert_allclose(
        fv.bias.direction(vectors, PAIRS[0]), unit_rows(differences[0]), atol=1e-6
    )
    np.testing.assert_allclose(
        fv.bias.direction(vectors, PAIRS), unit_rows(differences.mean(0)), atol=1e-6
    )
    axes = fv.bias.direction(vectors, PAIRS, method="pca", n_components=2)
    np.testing.assert_allclose(
        abs(axes @ np.linalg.svd(differences)[2][:2].T), np.eye(2), atol=1e-5
    )
    assert (axes @ differences.mean(0) > 0).all()


def test_words_are_ranked_along_it(vectors):
    axis = fv.bias.direction(vectors, PAIRS)
    cosines = unit_rows(vectors.matrix) @ axis
    toward, away = fv.bias.rank(vectors, 3 * axis, 1)
    assert toward == [(f"w{cosines.argmax()}", pytest.approx(cosines.max(), abs=1e-6))]
    assert away == [(f"w{cosines.argmin()}", pytest.approx(cosines.min(), abs=1e-6))]


def test_neutralize_projects_only_the_given_keys(vectors, rng):
    axis, expected = 3 * rng.standard_normal(17), vectors.matrix.copy()
    expected[7] -= expected[7] @ axis / (axis @ axis) * axis
    np.testing.assert_allclose(
        fv.bias.neutralize(vectors, ["w7"], axis).matrix, expected, atol=1e-6
    )
    assert not fv.bias.neutralize(vectors, ["w7"], vectors["w7"])["w7"].any()


@pytest.mark.parametrize(("words", "n_components"), [(["w8", "w9"], 1), (["w8", "w9", "w10"], 2)])
def test_equalised_words_are_unit_and_equally_close_to_neutral_ones(vectors, words, n_components):
    axes = fv.bias.direction(vectors, PAIRS, method="pca", n_components=n_components)
    result = fv.bias.equalize(fv.bias.neutralize(vectors, ["w20"], axes), [words], axes)
    np.testing.assert_allclose(np.linalg.norm(result[words], axis=1), 1, atol=1e-6)
    assert np.ptp([result.similarity(word, "w20") for word in words]) < 1e-6
    assert result.similarity(*words[:2]) < 0.999


def test_debias_does_it_all_and_the_report_shows_it(vectors):
    after = fv.bias.debias(vectors, PAIRS, equal=[("w6", "w7"), PAIRS[0]], keep=["w8", "not a key"])
    axis = fv.bias.direction(vectors.normalize(), PAIRS)
    cosines = fv.bias.scores(after, after.keys(), axis)
    np.testing.assert_allclose(np.linalg.norm(after.matrix, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(cosines[0:8:2], -cosines[1:8:2], atol=1e-6)
    np.testing.assert_allclose(after["w8"], unit_rows(vectors["w8"]), atol=1e-6)
    sets = [["w10", "w11"], ["w12", "w13"], ["w0", "w2"], ["w1", "w3"]]
    report = fv.bias.report(vectors, after, vectors.keys()[9:], axis, weat_sets=sets)
    assert report.direct_bias[1] < 1e-6 < 0.1 < report.direct_bias[0]
    assert report.weat[1].effect_size == 0 != report.weat[0].effect_size
    assert "direct bias of 291 keys" in str(report)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ([("a", "b", "c")], "subspace of 2"),
        ([("a", "c")], "collapse"),
        ([("a", "b"), ("b", "c")], "two sets"),
        ([("a", "a")], "different keys"),
    ],
)
def test_what_cannot_be_equalised(sets, message):
    vectors = fv.Vectors(list("abc"), [[1, 1, 0], [-1, 1, 0], [1, 0, 1]])
    with pytest.raises(ValueError, match=message):
        fv.bias.equalize(vectors, sets, [1, 0, 0])
    with pytest.raises(ValueError, match="not zero"):
        fv.bias.equalize(vectors, sets, [0, 0, 0])


def test_weat_matches_its_definition(vectors):
    x, y, a, b = (vectors.keys()[i : i + 6] for i in range(0, 24, 6))
    leaning = np.array(
        [
            np.mean(
                [
                    vectors.similarity(w, p) - vectors.similarity(w, q)
                    for p, q in zip(a, b, strict=True)
                ]
            )
            for w in x + y
        ]
    )
    sums = np.array([sum(split) for split in itertools.combinations(leaning, 6)])
    result = fv.bias.weat(vectors, x, y, a, b)
    assert result.effect_size == pytest.approx(
        (leaning[:6].mean() - leaning[6:].mean()) / leaning.std(ddof=1), abs=1e-5
    )
    assert result.p_value == pytest.approx(np.mean(sums >= sums[0]))
    sampled = fv.bias.weat(vectors, [*x, "new"], y, a, b, n_permutations=900, skip_unknown=True)
    assert (sampled.p_value, sampled.missing) == (pytest.approx(result.p_value, abs=0.06), ["new"])
    with pytest.raises(KeyError, match="'new'"):
        fv.bias.weat(vectors, [*x, "new"], y, a, b)


def test_a_lone_candidate_is_a_word_and_not_its_letters():
    vectors = fv.Vectors(["h", "e", "he"], np.eye(3))
    assert fv.bias.rank(vectors, [0, 0, 1], among="he").toward == [("he", 1)]


def test_an_axis_runs_between_the_means_of_two_poles(vectors):
    toward, away = ["w0", "w1"], ["w2", "w3", "w4"]
    wanted = unit_rows(vectors[toward].mean(axis=0) - vectors[away].mean(axis=0))
    np.testing.assert_allclose(fv.bias.axis(vectors, toward, away), wanted, atol=1e-6)
    np.testing.assert_allclose(fv.bias.axis(vectors, set(away), toward), -wanted, atol=1e-6)
    single = fv.bias.direction(vectors, ("w0", "w1"))
    np.testing.assert_allclose(fv.bias.axis(vectors, "w0", "w1"), single, atol=1e-6)


def test_poles_that_give_no_axis_are_refused(vectors):
    with pytest.raises(ValueError, match="at least one key"):
        fv.bias.axis(vectors, [], ["w1"])
    with pytest.raises(ValueError, match="same mean"):
        fv.bias.axis(vectors, ["w1", "w2"], ["w2", "w1"])
    with pytest.raises(KeyError, match="absent"):
        fv.bias.axis(vectors, ["w1", "absent"], ["w2"])
    with pytest.raises(ValueError, match=r"bias\.axis"):
        fv.bias.direction(vectors, [["w0", "w1", "w2"], ["w3", "w4", "w5"]])


def test_weat_composes_unseen_words_where_there_are_subwords():
    options = {"subwords": (2, 3), "buckets": 50, "min_count": 1, "subsample": 0, "random_state": 0}
    vectors = fv.Word2Vec(8, **options).fit(["rose lily wasp flea good bad"] * 20).vectors_
    sets = ["rose", "lilies"], ["wasps", "flea"], ["good"], ["badly"]
    result = fv.bias.weat(vectors, *sets, skip_unknown=True)
    assert result == fv.bias.weat(vectors, *sets)
    assert result.missing == []
