"""Word2vec's matrices during a run: how they start, and how they become the result."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import padded_rows, unpad
from fastvec.core.threads import count_threads
from fastvec.embed.pretrained import pretrained_rows
from fastvec.embed.sgd.ngram_rows import NgramRows
from fastvec.embed.sgd.objectives import Objective
from fastvec.embed.trainer import fill_uniform
from fastvec.embed.word2vec.blending import Trends, blend_rows, blend_words
from fastvec.embed.word2vec.minibatch import BIAS_INPUT, MinibatchSampling
from fastvec.embed.word2vec.mixing import Mixing, Rows
from fastvec.embed.word2vec.records import (
    CLASSIC_RATES,
    MINIBATCH,
    TrainedWord2Vec,
    Word2VecOptions,
)
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.internal import subwords_of, wrap_vectors
from fastvec.vectors.subwords.subwords import Subwords
from fastvec.vectors.subwords.transformed import as_plain_subwords
from fastvec.vectors.vectors import Vectors

NGRAM_INIT_SCALE = 4  # The mean of some 16 random n-grams is then as long as a plain word's start.
COMMON_OUTPUT_LENGTH = 3  # of the direction that all output rows start with
MINIBATCH_OUTPUT_LENGTH = 0.45  # Random outputs let the inputs leave the saddle point at once.


class Exported(NamedTuple):
    """The fields of `TrainedWord2Vec` that come from the weights."""

    vectors: Vectors
    outputs: NDArray[np.float32]
    trends: Trends | None
    mixing: Mixing | None


class Word2VecWeights:
    """The padded matrices of a run, on a text that has `text_counts` of each of the `words`.

    A word starts from the `earlier` model, or else from `options.init`, or else at random.
    """

    def __init__(
        self,
        options: Word2VecOptions,
        words: Vocabulary,
        text_counts: np.ndarray,
        objective: Objective,
        *,
        is_frozen: NDArray[np.bool_],
        earlier: TrainedWord2Vec | None,
        rng: np.random.Generator,
    ) -> None:
        self.words = words
        self.text_counts = text_counts
        self.objective = objective
        self.is_frozen = is_frozen
        self.earlier = earlier
        self.half_life = options.half_life
        self.dim = dim = options.dim
        n_words = len(words.keys)
        n_old = len(earlier.vectors) if earlier else 0
        is_from_scratch = earlier is None and options.init is None
        self.start = _starting_rows(options, earlier)

        self.inputs = padded_rows(n_words, dim)
        self.outputs = padded_rows(n_words, dim)
        fill_uniform(self.inputs[n_old:], dim, rng)
        if is_from_scratch and isinstance(objective, MinibatchSampling):
            fill_uniform(self.outputs, dim, rng, MINIBATCH_OUTPUT_LENGTH * np.sqrt(3 * dim))
        elif is_from_scratch and options.objective == "negative":
            _initialize_outputs(self.outputs, options, rng)
        is_pretrained = np.arange(n_words) < n_old
        if options.init is not None:
            rows, vectors = pretrained_rows(options.init, words.keys)
            self.inputs[rows, :dim] = vectors
            is_pretrained[rows] = True
        if earlier:
            self.inputs[:n_old, :dim] = self.start.inputs
            self.outputs[:n_old, :dim] = self.start.outputs

        self.ngrams: NgramRows | None = None
        if self.start.subwords:
            self.ngrams = NgramRows(
                self.start.subwords,
                words.keys,
                self.inputs,
                is_pretrained=is_pretrained,
                is_frozen=is_frozen,
                n_threads=count_threads(options.n_jobs),
            )
            if is_from_scratch:
                # A random start makes words that share n-grams alike from the first step.
                fill_uniform(self.ngrams.matrix[n_words:], dim, rng, NGRAM_INIT_SCALE)
        if isinstance(objective, MinibatchSampling):
            self._start_bias_column(objective, n_old)

    def _start_bias_column(self, objective: MinibatchSampling, n_old: int) -> None:
        """Give new input rows the constant last value, and new output rows their bias."""
        last = self.dim - 1
        self.inputs[n_old:, last] = BIAS_INPUT
        self.outputs[n_old:, last] = objective.starting_biases()[n_old:]
        if self.ngrams:  # A word is the mean of its rows, so each of those holds the constant.
            self.ngrams.matrix[:, last] = BIAS_INPUT

    @property
    def matrices(self) -> dict[str, np.ndarray]:
        """Every matrix that training changes, by its name in a checkpoint."""
        matrices = {"inputs": self.inputs, "outputs": self.outputs}
        if self.ngrams:
            matrices["parts"] = self.ngrams.matrix
        return matrices

    def export(self, tokenizer: Tokenizer, *, copy: bool) -> Exported:
        """Return the result so far. Without `copy` it takes over the memory of the run."""
        # This comes first, since it also brings `inputs` up to date.
        bucket_rows = self.ngrams.export_bucket_rows(copy=copy) if self.ngrams else None
        inputs = unpad(self.inputs.copy() if copy else self.inputs, self.dim)
        outputs = unpad(self.outputs.copy() if copy else self.outputs, self.dim)
        trends = self._blend(inputs, outputs, bucket_rows) if self.earlier else None
        subwords = None
        if self.ngrams and bucket_rows is not None:
            subwords = self.ngrams.initial.with_bucket_rows(self.ngrams.buckets, bucket_rows)
        is_minibatch = isinstance(self.objective, MinibatchSampling)
        mixing = self._mix(Rows(inputs, outputs, subwords)) if is_minibatch else None
        vectors = wrap_vectors(
            self.words.keys,
            inputs,
            counts=self.words.counts,
            tokenizer=tokenizer,
            subwords=subwords,
        )
        return Exported(vectors, outputs, trends, mixing)

    def _blend(
        self,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        bucket_rows: NDArray[np.float32] | None,
    ) -> Trends:
        """Take back, in place, the part of an update that the old rows do not keep."""
        assert self.earlier
        weighed_counts, trends = blend_words(
            inputs,
            self.start.inputs,
            earlier_outputs=self.start.outputs,
            earlier_trends=self.earlier.trends,
            text_counts=self.text_counts,
            total_counts=self.words.counts,
            half_life=self.half_life,
        )
        counts = self.text_counts, weighed_counts
        blend_rows(outputs, self.start.outputs, *map(self.objective.output_row_counts, counts))
        if self.ngrams and bucket_rows is not None:
            start = self.ngrams.initial.bucket_rows(self.ngrams.buckets)
            blend_rows(bucket_rows, start, *map(self.ngrams.bucket_counts, counts))
        return trends

    def _mix(self, rows: Rows) -> Mixing:
        """Mix the rows of minibatch CBOW in place. An update keeps the first fit's map."""
        earlier = self.earlier
        mixing = earlier.mixing if earlier else Mixing.fit(rows, self.words.counts)
        assert mixing
        rows.inputs[:, -1] = BIAS_INPUT  # Blending may have turned whole rows.
        mixing.mix(rows)
        if earlier:  # Rows that must not change are spared the rounding of the way there and back.
            is_absent = self.text_counts[: len(earlier.vectors)] == 0
            absent = np.flatnonzero(is_absent)
            fixed = np.flatnonzero(is_absent | self.is_frozen[: len(is_absent)])
            rows.inputs[fixed] = earlier.vectors.matrix[fixed]
            rows.outputs[absent] = earlier.outputs[absent]
        return mixing


def _starting_rows(options: Word2VecOptions, earlier: TrainedWord2Vec | None) -> Rows:
    """Return the rows that the `earlier` model trained, if any, and the initial n-grams."""
    subwords = None
    if options.subwords:
        subwords = _initial_subwords(options, earlier.vectors if earlier else options.init)
    if earlier is None:
        no_rows = np.zeros((0, options.dim), np.float32)
        return Rows(no_rows, no_rows, subwords)
    rows = Rows(earlier.vectors.matrix, earlier.outputs, subwords)
    if options.architecture != MINIBATCH:
        return rows
    if earlier.mixing is None:
        raise ValueError(
            f"architecture={MINIBATCH!r} cannot go on from a model that was last trained in "
            'another way; use "auto"'
        )
    return earlier.mixing.unmix(rows)


def _initialize_outputs(
    outputs: NDArray[np.float32], options: Word2VecOptions, rng: np.random.Generator
) -> None:
    """Start the output rows of negative sampling away from zero.

    The objective needs every score lowered by about `log(negatives)`. From zero, inputs and outputs
    would grow a common direction of equal length for that, and all word vectors would look alike.
    Outputs that start with a long common direction spare the inputs most of theirs.

    A single pass without subwords also gets a random part, to leave the saddle point at the origin
    at once. A text that is seen several times generalises better without that part.
    """
    dim = options.dim
    # A step's curvature is the rate times the squared length, so a higher rate starts shorter.
    length = min(1, np.sqrt(CLASSIC_RATES["skipgram"] / options.learning_rate))
    if options.epochs == 1 and not options.subwords:
        fill_uniform(outputs, dim, rng)  # Its rows have a length of 1 / sqrt(3 dim).
        outputs *= np.float32(length * np.sqrt(3 * dim))
    outputs[:, :dim] += np.float32(length * COMMON_OUTPUT_LENGTH / np.sqrt(dim))


def _initial_subwords(options: Word2VecOptions, pretrained: Vectors | None) -> Subwords:
    """Return the n-grams of the `pretrained` vectors if they have any, and otherwise zeros."""
    assert options.subwords
    shortest, longest = map(int, options.subwords)
    n_buckets = int(options.buckets)
    subwords = None
    if pretrained is not None:
        subwords = as_plain_subwords(subwords_of(pretrained), pretrained.keys())
    if subwords is None:
        return Subwords.zeros(shortest, longest, n_buckets, options.dim)
    if subwords.hashing != (shortest, longest, n_buckets):
        shortest, longest, n_buckets = subwords.hashing
        raise ValueError(
            f"init's n-grams need subwords=({shortest}, {longest}) and buckets={n_buckets}; "
            "pass those, or init=fv.Vectors(v.keys(), v.matrix) to start without them"
        )
    return subwords.astype(np.float32)
