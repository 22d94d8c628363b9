"""Keys with their counts: merging those of several threads, and pruning them."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec._native.keys import key_table
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import Keys, unpack
from fastvec.text import word_counts
from fastvec.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary(Keys.of(["the", "cat", "secret"]), np.array([5, 3, 1]))


@pytest.mark.parametrize("many", [2, 1000])
@pytest.mark.parametrize("n_encoders", [1, 2, 5, 8])
def test_vocabularies_merge(monkeypatch, rng, n_encoders, many):
    monkeypatch.setattr(word_counts, "MIN_PARALLEL_KEYS", many)
    texts = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (n_encoders, 9)).tolist()
    encoders = [Encoder() for _ in texts]
    for encoder, letters in zip(encoders, texts, strict=True):
        encoder.add(*key_table.pack(letters, False), np.ones(9, np.int64))
    (text, offsets, counts), ids = word_counts.merge_encoders(encoders)
    keys = unpack(text, offsets)
    assert dict(zip(keys, counts, strict=True)) == Counter(np.ravel(texts).tolist())
    assert [[keys[i] for i in own] for own in ids] == [list(dict.fromkeys(t)) for t in texts]


@given(
    st.dictionaries(
        st.text("abé", max_size=12), st.sampled_from([0, 1, 1, 2, 70_000, 2**40]), min_size=1
    ),
    st.sampled_from([1, 2, 5]),
)
def test_keys_sort_by_count_on_any_threads(monkeypatch, counts, n_threads):
    monkeypatch.setattr(word_counts, "MIN_PARALLEL_KEYS", 3)
    packed = word_counts.PackedCounts(
        *key_table.pack(list(counts), False), np.array(list(counts.values()))
    )
    vocabulary, rows = word_counts.sort_by_count(packed, integer=False, n_threads=n_threads)
    wanted = sorted(filter(counts.get, counts), key=lambda key: (-counts[key], key))
    assert list(vocabulary.keys) == wanted
    assert vocabulary.counts.tolist() == [counts[key] for key in wanted]
    assert rows[:-1].tolist() == [wanted.index(key) if counts[key] else -1 for key in counts]
    np.testing.assert_array_equal(vocabulary.keys.slots, Keys.of(wanted).slots)


@pytest.mark.parametrize(
    ("min_count", "max_vocab", "n_kept"), [(1, None, 3), (3, None, 2), (1, 1, 1), (3, 9, 2)]
)
def test_pruning_keeps_the_commonest_keys_and_no_trace_of_the_rest(min_count, max_vocab, n_kept):
    pruned = VOCABULARY.prune(min_count, max_vocab)
    assert pruned.keys == VOCABULARY.keys[:n_kept]
    assert pruned.n_tokens == sum([5, 3, 1][:n_kept])
    assert (b"secret" in pickle.dumps(pruned)) == (n_kept == 3)


def test_pruning_every_key_is_an_error():
    with pytest.raises(ValueError, match="min_count=6 removes every word: the commonest, 'the'"):
        VOCABULARY.prune(6, None)
    with pytest.raises(ValueError, match="the corpus is empty"):
        VOCABULARY.first(0).prune(1, None)
