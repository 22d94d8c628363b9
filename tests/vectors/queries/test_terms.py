"""Weights and unknown keys in a query."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import fastvec as fv
from tests.helpers import assert_same_neighbors


def test_weighted_queries_equal_gensims(both):
    ours, theirs, (a, b, c, d, *_) = both
    unit = theirs.get_vector(d, norm=True)
    for query in [(a, 2), (c, -1)], [(a, 0.3), b, (c, np.float32(-2))], [(unit, 3), (c, 1.0)]:
        assert_same_neighbors(ours.most_similar(query), theirs.most_similar(query))
    assert_same_neighbors(
        ours.most_similar([(a, 2.0)], negative=[(c, -0.5), d]),
        theirs.most_similar([(a, 2.0)], [(c, -0.5), d]),
    )


def test_a_negative_example_is_subtracted_whatever_its_sign(vectors):
    expected = vectors.most_similar(["w1", ("w2", -0.5)])
    for negative in [("w2", 0.5)], [("w2", -0.5)], ("w2", 0.5), [["w2", 0.5]], {"w2": 0.5}.items():
        assert_same_neighbors(vectors.most_similar("w1", negative=negative), expected)


def test_only_the_ratios_of_weights_matter(vectors):
    expected = vectors.most_similar([("w1", 1), ("w2", -2)])
    for scale in 1e-300, 8e307:
        assert_same_neighbors(vectors.most_similar([("w1", scale), ("w2", -2 * scale)]), expected)


def test_a_pair_is_told_from_two_keys_and_from_a_vector():
    items = fv.Vectors([2, 5], [[4, 0], [0, 4]])
    assert items.mean_vector((5, 2)).tolist() == items.mean_vector([[5, 2]]).tolist() == [2, 2]
    assert items.mean_vector([(5, 3), 2]).tolist() == [1, 3]
    assert items.mean_vector([(5.0, 0.5)]).tolist() == items.mean_vector([5, 0.5]).tolist()
    words = fv.Vectors(["a"], [[4, 0]])
    assert words.mean_vector([(5, 0.5)]).tolist() == [5, 0.5]
    assert words.mean_vector(("a", -2)).tolist() == [-4, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: v.most_similar([("w1", np.nan)]), "must be finite"),
        (lambda v: v.most_similar([("w1", 0)]), "every weight"),
        (lambda v: v.most_similar([("w1", 2)], method="multiply"), 'need method="add"'),
        (lambda v: v.most_similar([(["w1", "w2"], 2)]), "one key or one vector"),
        (lambda v: v.most_similar({"w1": 0.5}), "items"),
        (lambda v: v.most_similar(["w1"], ["w2"]), r"negative=\['w2'\]"),
        (lambda v: v.search([("w1", 2)]), "mean_vector"),
        (lambda v: v.analogy(("w1", 2), "w2", "w3"), "mean_vector"),
        (lambda v: v.most_similar(["new"], skip_unknown=True), "no key of the query"),
        (lambda v: v.similarity("new", "w1", skip_unknown=True), "no key of the query"),
        (lambda v: v.odd_one_out(["w1", "w2", "new"], skip_unknown=True), "three known keys"),
    ],
)
def test_a_query_without_a_meaning_is_refused(vectors, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(vectors)


def pairs(keys):
    """Pair each key with a known one, which no other list of this module has."""
    return [(key, f"w{200 + int(key[1:])}") for key in keys]


AXIS = np.arange(17.0)
CALLS = {
    "similarity": lambda v, keys, **skip: v.similarity(keys, "w0", **skip),
    "mean_vector": lambda v, keys, **skip: v.mean_vector(keys, **skip),
    "weights": lambda v, keys, **skip: v.mean_vector([(k, int(k[1:])) for k in keys], **skip),
    "most_similar": lambda v, keys, **skip: v.most_similar(keys, **skip),
    "negative": lambda v, keys, **skip: v.most_similar("w0", negative=keys, **skip),
    "among": lambda v, keys, **skip: v.most_similar("w0", among=keys, **skip),
    "search": lambda v, keys, **skip: v.search("w0", among=keys, **skip).keys,
    "distances": lambda v, keys, **skip: v.distances(keys, **skip),
    "rank": lambda v, keys, **skip: v.rank(keys, "w0", **skip),
    "odd_one_out": lambda v, keys, **skip: v.odd_one_out(keys, **skip),
    "subset": lambda v, keys, **skip: list(v.subset(keys, **skip)),
    "drop": lambda v, keys, **skip: list(v.drop(keys, **skip)),
    "align": lambda v, keys, **skip: fv.align(v, v.center(), keys, **skip).rotation,
    "moved": lambda v, keys, **skip: fv.align(v, v.center()).moved(among=keys, **skip),
    "bias.axis": lambda v, keys, **skip: fv.bias.axis(v, keys, "w0", **skip),
    "bias.direction": lambda v, keys, **skip: fv.bias.direction(v, pairs(keys), **skip),
    "bias.rank": lambda v, keys, **skip: fv.bias.rank(v, AXIS, among=keys, **skip),
    "bias.neutralize": lambda v, keys, **skip: fv.bias.neutralize(v, keys, AXIS, **skip).matrix,
    "bias.equalize": lambda v, keys, **skip: fv.bias.equalize(v, pairs(keys), AXIS, **skip).matrix,
    "bias.debias": lambda v, keys, **skip: (
        fv.bias.debias(v, pairs(keys), neutral=keys, **skip).matrix
    ),
    "bias.report": lambda v, keys, **skip: fv.bias.report(v, v, keys, AXIS, **skip).to_dict(),
    "plot.words": lambda v, keys, **skip: fv.plot.words(v, keys=keys, labels=keys, **skip).labels,
    "plot.analogies": lambda v, keys, **skip: fv.plot.analogies(v, pairs(keys), **skip).names,
    "plot.bias": lambda v, keys, **skip: fv.plot.bias(v, v, keys, AXIS, **skip).names,
}


@pytest.mark.parametrize("name", CALLS)
def test_skip_unknown_gives_the_answer_for_the_known_keys(vectors, name):
    known = vectors.keys()[1:19]
    mixed = ["x50", *known[:3], "x51", *known[3:]]
    assert_equal(CALLS[name](vectors, mixed, skip_unknown=True), CALLS[name](vectors, known))
    with pytest.raises(KeyError, match="x50"):
        CALLS[name](vectors, mixed)


def test_debias_spares_the_partner_of_an_unknown_word(vectors):
    skipped = fv.bias.debias(vectors, ("w0", "w1"), equal=("w2", "new"), skip_unknown=True)
    assert skipped == fv.bias.debias(vectors, ("w0", "w1"), keep=["w2"])


def test_a_skipped_key_keeps_its_place_among_the_answers(both):
    vectors, _, (a, b, *_) = both
    keys = [a, -1, b]
    cosine = vectors.similarity(a, b)
    assert_allclose(
        vectors.distances(a, keys, skip_unknown=True), [0, np.nan, 1 - cosine], atol=1e-6
    )
    assert_allclose(
        vectors.similarity_matrix(keys, [-1, b], skip_unknown=True),
        [[np.nan, cosine], [np.nan, np.nan], [np.nan, 1]],
        atol=1e-6,
    )
    scores = fv.bias.scores(vectors, keys, vectors[a], skip_unknown=True)
    assert_allclose(scores, [1, np.nan, cosine], atol=1e-6)
    found = vectors.search(keys, 2, exclude=[[a], [], [b]], skip_unknown=True)
    first, last = vectors.search([a, b], 2, exclude=[[a], [b]]).keys
    assert found.keys == [first, [], last]
    assert (found.rows[1].tolist(), found.scores[1].tolist()) == ([-1, -1], [-np.inf] * 2)


def test_an_unknown_key_is_a_one_hot_row_of_zeros(vectors):
    rows = vectors.one_hot(["w3", "new", "w1"], skip_unknown=True) @ vectors.matrix
    assert_equal(rows, [vectors["w3"], np.zeros(17), vectors["w1"]])


@pytest.mark.parametrize("weight", [2, 2.0, np.int64(2), np.float32(2)])
def test_the_weights_in_a_dictionary_are_never_ignored(vectors, weight):
    weights = {"w1": weight, "w2": -weight}
    for call in vectors.most_similar, vectors.mean_vector:
        with pytest.raises(TypeError, match=r"items\(\)"):
            call(weights)
    assert np.array_equal(vectors.search(weights).rows, vectors.search(["w1", "w2"]).rows)
