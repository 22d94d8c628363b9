"""`Word2Vec.retire`. That it leaves no text is tested with the other ways to remove a word."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.embed.sgd.huffman import HuffmanTree
from tests.embed.word2vec.test_partial_fit import KINDS, UPDATE, trained
from tests.helpers import topic_lines, topic_purity

RETIRED = ["t3w1", "t0w0", "t0w1", "newcomer"]


@pytest.mark.parametrize("options", KINDS)
def test_the_other_words_stay_as_they_are_and_train_on(tmp_path, options):
    model = trained(**options).partial_fit(UPDATE)
    before = model.vectors_
    after = model.retire([*RETIRED, "t3w1"]).vectors_
    assert set(RETIRED) < set(before)
    assert list(after) == [key for key in before if key not in RETIRED]
    np.testing.assert_array_equal(after.matrix, before[list(after)])
    np.testing.assert_array_equal(after.counts, before.drop(RETIRED).counts)
    predicted = model.predict("t5w5", len(after))
    assert {key[:2] for key, _ in predicted[:5]} == {"t5"}
    assert sum(chance for _, chance in predicted) == pytest.approx(1)

    model.save(tmp_path / "m.fv")
    copies = fv.load(tmp_path / "m.fv"), pickle.loads(pickle.dumps(model))
    again = model.partial_fit(UPDATE).vectors_
    assert (again.keys()[len(after) :], again.counts[-1]) == (["newcomer", "t3w1"], 30)
    assert {key[:2] for key, _ in again.drop("newcomer").most_similar("t3w1", 3)} == {"t3"}
    assert topic_purity(again.head(len(after))) > 0.99
    assert all(copy.partial_fit(UPDATE).vectors_ == again for copy in copies)


def test_a_refusal_changes_nothing():
    model = fv.Word2Vec(4, subsample=0).fit([[1, 2, 3]] * 9)
    before = model.vectors_
    with pytest.raises(KeyError, match="7"):
        model.retire([1, 7])
    with pytest.raises(ValueError, match="needs two"):
        model.retire([1, 2])
    with pytest.raises(ValueError, match="not fitted"):
        fv.Word2Vec().retire(1)
    assert model.retire([]).vectors_ == before
    assert list(model.retire([2, 7], skip_unknown=True).vectors_) == [1, 3]


def test_only_the_ngrams_that_no_other_word_has_are_cleared():
    model = trained(subwords=(3, 4)).partial_fit(UPDATE)
    before = model.vectors_
    after = model.retire(["newcomer", "t3w1"]).vectors_
    assert before["comer"].any()
    assert not after["comer"].any()
    np.testing.assert_array_equal(after["t5w5x"], before["t5w5x"])


def test_a_model_from_fasttext_loses_its_ngrams_too(tmp_path):
    model = trained(subwords=(3, 4), buckets=100_000).partial_fit(UPDATE)
    model.save(tmp_path / "m.bin", "fasttext")
    model = fv.Word2Vec.load(tmp_path / "m.bin")
    assert model.vectors_["comer"].any()
    assert not model.retire("newcomer").vectors_["comer"].any()


@pytest.mark.parametrize("freeze", [True, ["t0w0", "t3w2"]])
def test_the_other_frozen_words_stay_frozen(tmp_path, freeze):
    start = trained().vectors_.subset(["t0w0", "t3w2"])
    model = trained(init=start, freeze=freeze).retire("t0w0")
    model.save(tmp_path / "m.fv")
    for copy in model, fv.load(tmp_path / "m.fv"):
        np.testing.assert_array_equal(copy.partial_fit(UPDATE).vectors_["t3w2"], start["t3w2"])
    before = model.retire("t3w2").vectors_
    assert model.init is None
    assert (model.partial_fit(UPDATE).vectors_["t3w5"] != before["t3w5"]).any()


def test_options_that_were_changed_since_the_fit_are_not_saved(tmp_path):
    trained().set_params(dim=5).retire("t0w0").save(tmp_path / "m.fv")
    assert fv.load(tmp_path / "m.fv").dim == 20


def test_the_next_update_still_replaces_the_checkpoint(tmp_path):
    model = trained(checkpoint=tmp_path / "run").retire("t0w0")
    assert model.partial_fit(topic_lines(200)).vectors_.keys()[-1] == "t0w0"


@given(st.lists(st.booleans(), min_size=2, max_size=40).filter(lambda kept: sum(kept) >= 2))
def test_a_pruned_tree_is_full_and_keeps_the_steps_at_its_nodes(is_kept):
    tree = HuffmanTree.from_counts(1000 // np.arange(1, len(is_kept) + 1))
    pruned, is_node_kept = tree.with_only_leaves(np.array(is_kept))
    (offsets, steps), (old_offsets, old_steps) = pruned.paths(), tree.paths()
    assert (0.5 ** np.diff(offsets)).sum() == 1
    old_nodes = np.flatnonzero(is_node_kept)
    for word, old_word in enumerate(np.flatnonzero(is_kept)):
        path = steps[offsets[word] : offsets[word + 1]]
        old_path = old_steps[old_offsets[old_word] : old_offsets[old_word + 1]]
        renumbered = 2 * old_nodes[path >> 1] + (path & 1)
        np.testing.assert_array_equal(renumbered, old_path[is_node_kept[old_path >> 1]])
