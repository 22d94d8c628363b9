"""Takes keys out of a trained word2vec model, and out of the options that name them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key, Keys, as_list
from fastvec.embed.pretrained import Freeze
from fastvec.embed.word2vec.growing_vocabulary import GrowingVocabulary
from fastvec.embed.word2vec.records import TrainedWord2Vec
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.internal import subwords_of, tokenizer_of, wrap_vectors
from fastvec.vectors.subwords.subwords import Subwords
from fastvec.vectors.vectors import Vectors


def retire_words(trained: TrainedWord2Vec, retired: Keys) -> TrainedWord2Vec:
    """Return the model without some of its words. The rows of the others keep their values."""
    is_kept = retired.find(trained.vectors.keys()) < 0
    if (n_kept := np.count_nonzero(is_kept)) < 2:
        raise ValueError(f"that would leave {n_kept} of the keys; word2vec needs two to tell apart")
    vectors = trained.vectors.drop(retired)
    words = Vocabulary(vectors.keys(), trained.vocabulary.words.counts[is_kept])
    if isinstance(subwords := subwords_of(vectors), Subwords):
        vectors = wrap_vectors(
            words.keys,
            vectors.matrix,
            counts=words.counts,
            tokenizer=tokenizer_of(vectors),
            subwords=_without_own_ngrams(subwords, retired, words.keys),
        )
    tree, has_output = None, is_kept
    if trained.tree:
        tree, is_node_kept = trained.tree.with_only_leaves(is_kept)
        has_output = np.append(is_node_kept, True)  # The last row is spare: it has no node.
    return trained._replace(
        vectors=vectors,
        outputs=trained.outputs[has_output],
        vocabulary=GrowingVocabulary(words, trained.vocabulary.waiting),
        tree=tree,
        trends=trained.trends and trained.trends.take(is_kept),
    )


def freeze_without(freeze: Freeze, retired: set[Key]) -> Freeze:
    """Return the option `freeze` without the retired keys."""
    if not isinstance(freeze, Iterable):
        return freeze
    return [key for key in as_list(freeze) if key not in retired]


def start_without(
    init: Vectors | None, freeze: Freeze, retired: set[Key]
) -> tuple[Vectors | None, Freeze]:
    """Return the options `init` and `freeze` without the retired keys, which pickles would hold."""
    freeze = freeze_without(freeze, retired)
    if init is None or not len(rows := np.unique(init.keys().rows(retired, skip_unknown=True))):
        return init, freeze
    if len(rows) == len(init):  # Without `init`, True would come to mean every old word.
        return None, False if freeze is True else freeze
    return init.drop(retired, skip_unknown=True), freeze


def _without_own_ngrams(subwords: Subwords, retired: Keys, kept: Keys) -> Subwords:
    """Clear the buckets that only retired words use, from which their spelling could be guessed."""

    def buckets_of(keys: Keys) -> NDArray[np.int32]:
        return subwords.hash_ngrams(keys.text, keys.offsets)[0]

    buckets = np.unique(buckets_of(retired))
    buckets = buckets[~np.isin(buckets, buckets_of(kept))]
    if subwords.used is None:
        zeros = np.zeros((len(buckets), subwords.dim), np.float32)
        return subwords.with_bucket_rows(buckets, zeros)
    is_kept = ~np.isin(subwords.used, buckets)
    rows = np.flatnonzero(is_kept)
    return replace(subwords, matrix=subwords.matrix[rows], used=subwords.used[rows])
