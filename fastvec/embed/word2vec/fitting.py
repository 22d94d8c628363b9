"""One call of word2vec's `fit` or `partial_fit`, from encoded text to trained rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory
from fastvec.core.state import State
from fastvec.core.threads import blas_threads, count_threads
from fastvec.embed.checkpoint import RunOptions, TrainingRun
from fastvec.embed.pretrained import frozen_mask
from fastvec.embed.sgd.engine import Engine, choose_local_engine
from fastvec.embed.sgd.epochs import train_epochs
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.sgd.objectives import (
    FullSoftmax,
    HierarchicalSoftmax,
    NegativeSampling,
    Objective,
)
from fastvec.embed.sgd.schedule import Schedule, highest_held_rate
from fastvec.embed.sgd.training_setup import TrainingSetup, estimate_example_cost
from fastvec.embed.word2vec.growing_vocabulary import GrowingVocabulary
from fastvec.embed.word2vec.minibatch import MAX_SUBWORD_ROUNDS, MinibatchSampling
from fastvec.embed.word2vec.records import MINIBATCH, TrainedWord2Vec, Word2VecOptions
from fastvec.embed.word2vec.weights import Word2VecWeights
from fastvec.embed.word2vec.windows import WindowExamples, keep_probabilities
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.internal import fingerprint_arrays

if TYPE_CHECKING:
    from fastvec.text.corpus.shards import Shards


def fit_word2vec(
    options: Word2VecOptions,
    run_options: RunOptions,
    tokens: NDArray[np.int32] | Shards,
    *,
    vocabulary: GrowingVocabulary,
    text_counts: np.ndarray,
    tokenizer: Tokenizer,
    earlier: TrainedWord2Vec | None = None,
) -> TrainedWord2Vec:
    """Train on `tokens`, which number the vocabulary's words and hold `text_counts` of each.

    Training goes on from the `earlier` model, if there is one, and leaves that model unchanged.
    """
    words = vocabulary.words
    if options.subwords and words.keys.integer:
        raise ValueError("subwords need keys that are strings, and these are integers")
    n_bytes = 8 * len(words.keys) * options.dim
    check_fits_memory(n_bytes, "the weights", "raise min_count or lower dim")
    earlier_vectors = earlier.vectors if earlier else None
    is_frozen = frozen_mask(options.freeze, words.keys, options.init, earlier_vectors)

    run = TrainingRun(
        run_options,
        text_arrays=_text_fingerprint(words, tokens),
        start_arrays=_start_fingerprint(options, is_frozen, earlier),
        follows=earlier.run_id if earlier else None,
    )
    tree = _build_tree(words, earlier) if options.objective == "hierarchical" else None
    objective = make_objective(options._asdict(), words.counts, tree)
    if options.architecture == MINIBATCH:
        kept_counts = words.counts * keep_probabilities(words.counts, options.subsample)
        objective = MinibatchSampling(
            words.counts,
            options.negatives,
            options.noise_exponent,
            kept_counts,
            bool(options.subwords),
        )
    weights = Word2VecWeights(
        options,
        words,
        text_counts,
        objective,
        is_frozen=is_frozen,
        earlier=earlier,
        rng=np.random.default_rng(run.seed),
    )
    run.restore(weights.matrices)

    examples = WindowExamples.from_counts(
        words.counts,
        text_counts,
        window=options.window,
        cbow=options.architecture != "skipgram",
        subsample=options.subsample,
    )
    schedule = _make_schedule(options, examples, objective, n_tokens=len(tokens), seed=run.seed)
    setup = TrainingSetup(examples, objective, schedule, dim=options.dim, is_frozen=is_frozen)
    if options.architecture == MINIBATCH:
        setup = setup._replace(max_subword_rounds=MAX_SUBWORD_ROUNDS)
    engine, n_blas_threads = _choose_engine(
        setup, tokens, weights, count_threads(options.n_jobs), run_options.is_seeded
    )
    with blas_threads(n_blas_threads) if n_blas_threads else nullcontext():
        train_epochs(
            engine,
            schedule,
            run,
            matrices=weights.matrices,
            current_vectors=lambda: weights.export(tokenizer, copy=True).vectors,
            progress=options.progress,
        )
    return TrainedWord2Vec(
        **weights.export(tokenizer, copy=False)._asdict(),
        vocabulary=vocabulary,
        tree=tree,
        losses=run.losses,
        run_id=run.id,
        corrects_for_noise=earlier.corrects_for_noise if earlier else True,
    )


def make_objective(
    options: State, counts: NDArray[np.int64], tree: HuffmanTree | None
) -> Objective:
    """Return the loss that the options name. Only the hierarchical softmax has a `tree`."""
    if tree:
        return HierarchicalSoftmax(tree)
    if options["objective"] == "softmax":
        return FullSoftmax(len(counts))
    return NegativeSampling(counts, options["negatives"], options["noise_exponent"])


def _build_tree(words: Vocabulary, earlier: TrainedWord2Vec | None) -> HuffmanTree:
    """Return the Huffman tree of the words, or the earlier tree with leaves for the new words."""
    if earlier and earlier.tree:
        return earlier.tree.with_new_leaves(words.counts)
    return HuffmanTree.from_counts(words.counts)


def _make_schedule(
    options: Word2VecOptions,
    examples: WindowExamples,
    objective: Objective,
    *,
    n_tokens: int,
    seed: int,
) -> Schedule:
    """Return the schedule of a run, in which each token is counted as one example's work."""
    held_rate = highest_held_rate(options.learning_rate, examples.predictions_per_example)
    return Schedule(
        n_tokens=n_tokens,
        epochs=options.epochs,
        token_cost=estimate_example_cost(examples, objective, options.dim),
        learning_rate=options.learning_rate,
        # N-grams that many words share overshoot at a held rate, and need the decay to settle.
        held_rate=0 if options.subwords else held_rate,
        seed=seed,
    )


def _choose_engine(
    setup: TrainingSetup,
    tokens: NDArray[np.int32] | Shards,
    weights: Word2VecWeights,
    n_threads: int,
    reproducible: bool,
) -> tuple[Engine, int | None]:
    """Return the engine, and the BLAS threads for each of its own, or None if it uses no BLAS."""
    if not isinstance(tokens, np.ndarray):
        from fastvec.embed.sgd.dask.engine import ClusterEngine

        inputs, outputs = weights.inputs, weights.outputs
        return ClusterEngine(setup, tokens, inputs, outputs, reproducible=reproducible), None
    engine = choose_local_engine(
        setup,
        tokens,
        weights.inputs,
        weights.outputs,
        ngrams=weights.ngrams,
        n_threads=n_threads,
        reproducible=reproducible,
    )
    uses_blas = isinstance(setup.objective, FullSoftmax)
    return engine, n_threads // engine.n_threads if uses_blas else None


def _text_fingerprint(
    words: Vocabulary, tokens: NDArray[np.int32] | Shards
) -> Iterator[np.ndarray]:
    """Yield the arrays by which a checkpoint recognises this text."""
    yield words.keys.text
    yield words.counts
    yield tokens if isinstance(tokens, np.ndarray) else np.array(tokens.checksum())


def _start_fingerprint(
    options: Word2VecOptions, is_frozen: NDArray[np.bool_], earlier: TrainedWord2Vec | None
) -> Iterator[np.ndarray]:
    """Yield the arrays by which a checkpoint recognises the starting weights and frozen rows."""
    yield is_frozen
    if earlier:
        yield earlier.vectors.matrix
    if options.init is not None:
        yield from fingerprint_arrays(options.init)
