"""One call of word2vec's `fit` or `partial_fit`: the starting weights, and the epochs."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, padded_rows, row_blocks, unpad
from fastvec.core.progress import progress_bar
from fastvec.core.threads import blas_threads, count_threads
from fastvec.embed.checkpoint import Run
from fastvec.embed.pretrained import frozen_mask, pretrained_rows
from fastvec.embed.sgd.engine import Engine, LocalEngine
from fastvec.embed.sgd.hogwild import Task, count_work
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.sgd.ngram_rows import NgramRows
from fastvec.embed.sgd.objectives import (
    Hierarchical,
    Negative,
    Objective,
    Softmax,
    keep_probabilities,
)
from fastvec.embed.sgd.schedule import Schedule, stable_rate
from fastvec.embed.trainer import check_not_diverged, check_not_worse, random_start
from fastvec.embed.word2vec.lexicon import Lexicon, Tally
from fastvec.embed.word2vec.parameters import Word2VecParameters
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.internal import fingerprint_arrays, subwords_of, wrap_vectors
from fastvec.vectors.subwords.subwords import Subwords
from fastvec.vectors.subwords.transformed import as_plain_subwords
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from fastvec.text.corpus.shards import Shards

DEFAULT_RATES = {"skipgram": 0.025, "cbow": 0.05}
SUBWORD_RATE = 0.05  # as in fastText
PROBE_NOISE = 20  # in nats; some ten deviations of the loss of one prediction
NGRAM_START_SCALE = 4  # the mean of some 16 random n-grams is then as long as a plain word's start
COMMON_LENGTH = 3  # of the direction that all output rows start with


class Fit(NamedTuple):
    """All that a call leaves for the next. `name` is that of its checkpoint."""

    vectors: Vectors
    outputs: NDArray[np.float32]
    lexicon: Lexicon
    tree: HuffmanTree | None
    losses: list[float]
    name: str | None


def new_objective(
    options: Word2VecParameters, counts: NDArray[np.int64], tree: HuffmanTree | None
) -> Objective:
    if tree:
        return Hierarchical(tree)
    if options.objective == "softmax":
        return Softmax(len(counts))
    return Negative(counts, options.negatives, options.noise_exponent)


def fit_word2vec(
    options: Word2VecParameters,
    tokens: "NDArray[np.int32] | Shards",
    lexicon: Lexicon,
    text_counts: np.ndarray,
    tokenizer: Tokenizer,
    earlier: Fit | None,
) -> Fit:
    """Train on `tokens`, which are rows of the lexicon's words and have `text_counts` of each."""
    words, tree = lexicon.words, None
    if options.subwords and words.keys.integer:
        raise ValueError("subwords need keys that are strings, and these are integers")
    check_fits_memory(
        8 * len(words.keys) * options.dim, "the weights", "raise min_count or lower dim"
    )
    frozen = frozen_mask(options.freeze, words.keys, options.init, earlier and earlier.vectors)
    text = _text_arrays(words, tokens)
    run = Run(options, text, _start_arrays(options, frozen, earlier), earlier and earlier.name)
    weights = Weights(options, words, text_counts, frozen, earlier, np.random.default_rng(run.seed))
    run.restore(weights.arrays)
    if options.objective == "hierarchical":
        tree = (
            earlier.tree.grown(words.counts)
            if earlier and earlier.tree
            else HuffmanTree.huffman(words.counts)
        )
    objective = new_objective(options, words.counts, tree)
    task = _task(options, objective, words, text_counts, frozen, len(tokens), run.seed)

    n_threads, repeatable = count_threads(options.n_jobs), options.random_state is not None
    matrices, n_blas = (weights.inputs, weights.outputs), 0
    engine: Engine
    if isinstance(tokens, np.ndarray):
        engine = LocalEngine(task, tokens, *matrices, weights.ngrams, n_threads, repeatable)
        n_blas = n_threads // engine.n_threads if isinstance(objective, Softmax) else 0
    else:
        from fastvec.embed.sgd.dask import ClusterEngine

        engine = ClusterEngine(task, tokens, *matrices, repeatable)
    with blas_threads(n_blas) if n_blas else nullcontext():
        _run_epochs(options, task.schedule, engine, run, weights, tokenizer)
    vectors, outputs = weights.vectors(tokenizer, final=True), unpad(weights.outputs, options.dim)
    if earlier:
        _temper(outputs, earlier.outputs, *map(objective.row_counts, (text_counts, words.counts)))
    return Fit(vectors, outputs, lexicon, tree, run.losses, run.name)


class Weights:
    """The padded matrices of a run. A word starts from the earlier fit, `init`, or at random."""

    def __init__(
        self,
        options: Word2VecParameters,
        words: Tally,
        text_counts: np.ndarray,
        frozen: NDArray[np.bool_],
        earlier: Fit | None,
        rng: np.random.Generator,
    ) -> None:
        n_words, n_old, dim = len(words.keys), len(earlier.vectors) if earlier else 0, options.dim
        self.words, self.dim, self.ngrams = words, dim, None
        self.earlier, self.counts = earlier, (text_counts, words.counts)
        self.inputs, self.outputs = padded_rows(n_words, dim), padded_rows(n_words, dim)
        self.arrays = {"inputs": self.inputs, "outputs": self.outputs}
        random_start(self.inputs[n_old:], dim, rng)
        if options.objective == "negative" and not earlier and options.init is None:
            _start_outputs(self.outputs, options, rng)
        given = np.arange(n_words) < n_old
        if options.init is not None:
            places, rows = pretrained_rows(options.init, words.keys)
            self.inputs[places, :dim], given[places] = rows, True
        if earlier:
            self.inputs[:n_old, :dim] = earlier.vectors.matrix
            self.outputs[:n_old, :dim] = earlier.outputs
        if options.subwords:
            start = _start_ngrams(options, earlier.vectors if earlier else options.init)
            n_threads = count_threads(options.n_jobs)
            self.ngrams = NgramRows(start, words.keys, self.inputs, given, frozen, n_threads)
            self.arrays["parts"] = self.ngrams.matrix
            if not earlier and options.init is None:
                # A random start makes words that share n-grams alike from the first step.
                random_start(self.ngrams.matrix[n_words:], dim, rng, NGRAM_START_SCALE)

    def vectors(self, tokenizer: Tokenizer, *, final: bool) -> Vectors:
        """Return a copy, or if training is over take the matrices' memory."""
        subwords = None
        if ngrams := self.ngrams:
            rows = ngrams.finish(final=final)
            if self.earlier:
                _temper(
                    rows,
                    ngrams.start.bucket_rows(ngrams.buckets),
                    *map(ngrams.row_counts, self.counts),
                )
            subwords = ngrams.start.with_bucket_rows(ngrams.buckets, rows)
        matrix = unpad(self.inputs if final else self.inputs.copy(), self.dim)
        if self.earlier:
            _temper(matrix, self.earlier.vectors.matrix, *self.counts)
        return wrap_vectors(
            self.words.keys,
            matrix,
            counts=self.words.counts,
            tokenizer=tokenizer,
            subwords=subwords,
        )


def _first_rate(options: Word2VecParameters) -> float:
    usual = SUBWORD_RATE if options.subwords else DEFAULT_RATES[options.architecture]
    return options.learning_rate or usual


def _start_outputs(
    outputs: np.ndarray, options: Word2VecParameters, rng: np.random.Generator
) -> None:
    """Start the output rows of negative sampling away from zero.

    The objective needs every score lowered by about `log(negatives)`. From zero, inputs and outputs
    would grow a common direction of equal length for that, and all word vectors would look alike.
    Outputs that start with a long common direction spare the inputs most of theirs.

    A single pass without subwords also gets a random part, to leave the saddle point at the origin
    at once. A text that is seen several times generalises better without it.
    """
    dim = options.dim
    # A step's curvature is the rate times the squared length, so a higher rate starts shorter.
    length = min(1, np.sqrt(DEFAULT_RATES["skipgram"] / _first_rate(options)))
    if options.epochs == 1 and not options.subwords:
        random_start(outputs, dim, rng)  # whose rows have a length of 1 / sqrt(3 dim)
        outputs *= np.float32(length * np.sqrt(3 * dim))
    outputs[:, :dim] += np.float32(length * COMMON_LENGTH / np.sqrt(dim))


def _temper(
    trained: np.ndarray, old: np.ndarray, new_counts: np.ndarray, counts: np.ndarray
) -> None:
    """Let each old row keep of its change only the new text's share of all that it has seen.

    Training alone would make the latest text outweigh all the earlier ones.
    """
    shares = (new_counts / counts.clip(1)).astype(np.float32)[:, None]
    for rows in row_blocks(*old.shape):
        trained[rows] = old[rows] + shares[rows] * (trained[rows] - old[rows])


def _start_ngrams(options: Word2VecParameters, start: Vectors | None) -> Subwords:
    assert options.subwords
    hashing = int(options.subwords[0]), int(options.subwords[1]), int(options.buckets)
    ngrams = None if start is None else as_plain_subwords(subwords_of(start), start.keys())
    if ngrams is None:
        return Subwords.zeros(*hashing, options.dim)
    if ngrams.hashing != hashing:
        shortest, longest, n_buckets = ngrams.hashing
        raise ValueError(
            f"init's n-grams need subwords=({shortest}, {longest}) and buckets={n_buckets}; "
            "pass those, or init=fv.Vectors(v.keys(), v.matrix) to start without them"
        )
    return ngrams.astype(np.float32)


def _text_arrays(words: Tally, tokens: "NDArray[np.int32] | Shards") -> Iterator[np.ndarray]:
    yield from (words.keys.text, words.counts)
    yield tokens if isinstance(tokens, np.ndarray) else np.array(tokens.checksum())


def _start_arrays(
    options: Word2VecParameters, frozen: np.ndarray, earlier: Fit | None
) -> Iterator[np.ndarray]:
    yield frozen
    if earlier:
        yield earlier.vectors.matrix
    if options.init is not None:
        yield from fingerprint_arrays(options.init)


def _task(
    options: Word2VecParameters,
    objective: Objective,
    words: Tally,
    text_counts: np.ndarray,
    frozen: NDArray[np.bool_],
    n_tokens: int,
    seed: int,
) -> Task:
    cbow = options.architecture == "cbow"
    n_contexts, n_pairs = count_work(options.window, cbow)
    cost = padded_rows(0, options.dim).shape[1] * (n_contexts + objective.rows_per_word(n_pairs))
    rate = _first_rate(options)
    # N-grams that many words share overshoot at a held rate, and need the whole fall to settle.
    held_rate = 0 if options.subwords else stable_rate(rate, n_pairs)
    schedule = Schedule(n_tokens, options.epochs, cost, rate, seed, held_rate)
    keep = keep_probabilities(words.counts, options.subsample)
    n_kept = float(keep @ text_counts)
    shares = keep * text_counts / (n_kept or 1)
    limits = (keep * (2**32 - 1)).astype(np.uint32)
    n_words = n_kept * options.epochs
    return Task(
        objective, schedule, options.dim, options.window, cbow, limits, shares, n_words, frozen
    )


def _run_epochs(
    options: Word2VecParameters,
    schedule: Schedule,
    engine: Engine,
    run: Run,
    weights: Weights,
    tokenizer: Tokenizer,
) -> None:
    def collect(needed: bool) -> None:
        run.totals += engine.collect(needed)
        if needed:
            check_not_diverged(schedule.rate, *weights.arrays.values())

    def probe() -> tuple[float, float]:
        """Return the mean loss on a sample of the text, and how far chance alone may move it."""
        engine.train(schedule.probe)
        loss, n_predictions = engine.collect(False)
        n_predictions = max(n_predictions, 1)
        return loss / n_predictions, PROBE_NOISE / np.sqrt(n_predictions)

    if run.start_loss is None:
        run.start_loss = probe()[0]
    per_segment = schedule.n_tokens / schedule.n_segments
    with progress_bar(
        options.progress, "training", options.epochs * schedule.n_tokens, "words"
    ) as bar:
        bar.update(len(run.losses) * schedule.n_tokens + int(run.position * per_segment))
        for epoch in range(len(run.losses), options.epochs):
            for round in schedule.rounds(epoch, run.position, engine.pace):
                loss, n_predictions = engine.train(round)
                check_not_diverged(schedule.rate, weights.inputs[0], weights.outputs[0])
                bar.set_postfix_str(f"loss {loss / max(n_predictions, 1):.3f}", refresh=False)
                bar.update(int(round.stop * per_segment) - int(round.start * per_segment))
                run.position = round.stop
                if run.save_is_due:
                    collect(True)
                    run.save(weights.arrays)
            collect(run.is_watched or epoch == options.epochs - 1)
            if run.end_epoch(weights.arrays, lambda: weights.vectors(tokenizer, final=False)):
                break
    check_not_worse(schedule.rate, run.start_loss, *probe())
