"""`partial_fit`, `init` and `freeze`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.embed.sgd.huffman import HuffmanTree
from tests.helpers import topic_lines, topic_purity

KINDS = [
    {},
    {"architecture": "cbow"},
    {"objective": "hierarchical"},
    {"objective": "softmax"},
    {"subwords": (3, 6)},
]
UPDATE = [["newcomer", "t3w1", "t3w2", "t3w5"], ["t3w7", "t3w0", "newcomer"]] * 30


def trained(**options):
    return fv.Word2Vec(20, subsample=0, random_state=0, **options).fit(topic_lines())


@pytest.mark.parametrize("options", KINDS)
def test_a_new_word_finds_its_place_and_old_neighbours_survive(tmp_path, options):
    model = trained(**options)
    model.save(tmp_path / "m.fv")
    before, copy = model.vectors_, model.vectors_.matrix.copy()
    after = model.partial_fit(UPDATE).vectors_
    assert list(after) == [*before, "newcomer"]
    assert {key[:2] for key, _ in after.most_similar("newcomer", 5)} == {"t3"}
    assert topic_purity(after.head(len(before))) > 0.99
    np.testing.assert_array_equal(before.matrix, copy)
    assert fv.load(tmp_path / "m.fv").partial_fit(UPDATE).vectors_ == after

    model.save(tmp_path / "m.fv")
    predicted = fv.load(tmp_path / "m.fv").predict("t3w1", len(after))
    assert predicted == model.predict("t3w1", len(after))
    assert sum(chance for _, chance in predicted) == pytest.approx(1)


@pytest.mark.parametrize("options", KINDS)
def test_an_update_weighs_by_its_share_of_a_words_text(options):
    model = trained(**options)
    before, crossed = model.vectors_, [["t0w0", "t1w1", "t1w2", "t1w3"]]
    few = model.partial_fit(crossed * 10).vectors_
    np.testing.assert_array_equal(few["t5w5"], before["t5w5"])
    assert 0.995 < few.similarity("t0w0", before["t0w0"]) < 1
    many = model.partial_fit(crossed * 5000).vectors_
    assert many.similarity("t0w0", before["t0w0"]) < 0.95


def test_counts_carry_over_between_calls_and_saves(tmp_path):
    model = fv.Word2Vec(4, subsample=0).partial_fit([["a", "b"]] * 9 + [["a", "rare"]] * 2)
    model.partial_fit([["rare", "rare", "rarer"]]).save(tmp_path / "m.fv")
    assert list(model.vectors_) == ["a", "b"]
    vectors = fv.load(tmp_path / "m.fv").partial_fit([["b", "rare"]]).vectors_
    assert dict(zip(vectors, vectors.counts.tolist(), strict=True)) == {"a": 11, "b": 10, "rare": 5}


@given(st.lists(st.lists(st.integers(0, 12), min_size=2, max_size=30), max_size=4))
def test_the_vocabulary_is_that_of_all_the_texts(texts):
    model = fv.Word2Vec(2, min_count=3, subsample=0, epochs=1, objective="hierarchical")
    for text in [[0, 1] * 3, *texts]:
        old = list(getattr(model, "vectors_", []))
        assert list(model.partial_fit([text, [0, 1]]).vectors_)[: len(old)] == old
    counts = np.bincount(sum(texts, [0, 1] * (4 + len(texts))))
    found = dict(zip(model.vectors_, model.vectors_.counts.tolist(), strict=True))
    assert found == {key: count for key, count in enumerate(counts) if count >= 3}


def test_a_word_waits_until_a_text_can_train_it():
    model = fv.Word2Vec(4, subsample=0).fit([["a", "b"]] * 9 + [["a", "absent"]] * 4)
    model.partial_fit([["lonely", f"rare{i}"] for i in range(9)])
    assert list(model.vectors_) == ["a", "b"]
    vectors = model.set_params(min_count=2).partial_fit([["lonely", "a"]]).vectors_
    assert (list(vectors), vectors.counts.tolist()) == (["a", "b", "lonely"], [14, 9, 10])


def test_max_vocab_never_drops_an_old_word():
    model = fv.Word2Vec(4, subsample=0, max_vocab=3).fit([["a", "b"]] * 5)
    assert list(model.partial_fit([["x", "y", "y"]] * 50).vectors_) == ["a", "b", "y"]


def test_new_text_is_split_as_the_first_was():
    corpus = fv.Corpus(["The cat, the dog."] * 9, tokenizer="words", lowercase=True)
    model = fv.Word2Vec(4, subsample=0).fit(corpus).partial_fit(["A Cat!"] * 9)
    assert list(model.vectors_) == ["the", "cat", "dog", "a"]
    with pytest.raises(ValueError, match="lowercase=True"):
        model.partial_fit(fv.Corpus(["A Cat"] * 9))


def test_the_phrases_of_the_first_text_are_joined_in_a_plain_corpus_too():
    first = fv.Phrases().fit_transform([*topic_lines(200), *[["new", "york"]] * 9])
    model = fv.Word2Vec(4, subsample=0).fit(first).partial_fit(fv.Corpus(["in new york"] * 9))
    assert ("york" in model.vectors_, model.vectors_.keys()[-1]) == (False, "in")


@pytest.mark.parametrize(
    ("options", "text", "message"),
    [
        ({"dim": 5}, UPDATE, "dim is 5"),
        ({"subwords": (3, 6)}, UPDATE, "subwords is"),
        ({"learning_rate": 1e6}, UPDATE, "diverged"),
        ({"freeze": ["nobody"]}, UPDATE, "cannot freeze"),
        ({"init": fv.Vectors(["a"], [[1, 2]])}, UPDATE, "init has 2 dimensions"),
        ({}, [[1, 2]], "keys are strings"),
        ({}, [], "empty"),
        ({}, [["t1w1"], ["t1w2"]], "no line has two words"),
        ({}, ["t1w1 t1w2"], "tokenizer is unknown"),
    ],
)
def test_a_failed_update_changes_nothing(options, text, message):
    model = trained(epochs=1)
    usual = model.get_params()
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**options).partial_fit(text)
    expected = trained(epochs=1).partial_fit(UPDATE).vectors_
    vectors = model.set_params(**usual).partial_fit(UPDATE).vectors_
    assert (vectors, vectors.counts.tolist()) == (expected, expected.counts.tolist())


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("options", KINDS)
def test_frozen_words_stay_and_the_others_join_them(monkeypatch, options, seed):
    monkeypatch.setattr("fastvec.embed.sgd.schedule.JOB_PRODUCTS", 1e7)
    start = trained().vectors_.subset([f"t{t}w{w}" for t in range(8) for w in range(6)])
    model = fv.Word2Vec(20, subsample=0, init=start, freeze=True, random_state=seed, **options)
    vectors = model.fit(topic_lines()).vectors_
    assert vectors.subset(start.keys()) == start
    assert topic_purity(vectors) > 0.99


def test_only_the_listed_keys_are_frozen_also_after_loading(tmp_path):
    start = trained().vectors_.extend("absent", np.ones(20))
    trained(init=start, freeze={"t3w1", "absent"}).save(tmp_path / "m.fv")
    vectors = fv.load(tmp_path / "m.fv").partial_fit(UPDATE).vectors_
    assert [key for key in vectors if key in start and (vectors[key] == start[key]).all()] == [
        "t3w1"
    ]


def test_freezing_all_old_words_trains_only_the_new():
    model = trained()
    before = model.vectors_
    after = model.set_params(freeze=True).partial_fit(UPDATE).vectors_
    assert after.head(len(before)) == before
    assert after.most_similar("newcomer", 1)[0][0][:2] == "t3"


def test_freezing_needs_a_start():
    with pytest.raises(ValueError, match="init="):
        trained(freeze=["t0w0"])


def test_a_tree_grows_without_changing_old_paths_or_growing_deep():
    counts = 10_000 // np.arange(1, 101)
    tree = first = HuffmanTree.from_counts(counts)
    for n_new in [1] * 200 + [1000]:
        counts = np.append(counts, [5] * n_new)
        tree = tree.with_new_leaves(counts)
    (offsets, steps), (old_offsets, old_steps) = tree.paths(), first.paths()
    for word in range(100):
        old = old_steps[old_offsets[word] : old_offsets[word + 1]]
        np.testing.assert_array_equal(steps[offsets[word] :][: len(old)], old)
    assert (0.5 ** np.diff(offsets)).sum() == 1
    assert np.diff(offsets).max() < 25
