"""Word2vec's matrices during a run: how they start, and how they become the result."""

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
from fastvec.embed.word2vec.mixing import mix_rows
from fastvec.embed.word2vec.records import CLASSIC_RATES, TrainedWord2Vec, Word2VecOptions
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.internal import subwords_of, wrap_vectors
from fastvec.vectors.subwords.subwords import Subwords
from fastvec.vectors.subwords.transformed import as_plain_subwords
from fastvec.vectors.vectors import Vectors

NGRAM_INIT_SCALE = 4  # The mean of some 16 random n-grams is then as long as a plain word's start.
COMMON_OUTPUT_LENGTH = 3  # of the direction that all output rows start with
MINIBATCH_OUTPUT_LENGTH = 0.45  # Random outputs let the inputs leave the saddle point at once.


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
        self.earlier = earlier
        self.half_life = options.half_life
        # In an update, `export_vectors` sets these two, and the other matrices follow its counts.
        self.weighed_counts: np.ndarray = words.counts
        self.trends: Trends | None = None
        self.mixed_outputs: NDArray[np.float32] | None = None
        self.dim = dim = options.dim
        n_words = len(words.keys)
        n_old = len(earlier.vectors) if earlier else 0
        self.is_from_scratch = is_from_scratch = earlier is None and options.init is None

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
            self.inputs[:n_old, :dim] = earlier.vectors.matrix
            self.outputs[:n_old, :dim] = earlier.outputs

        self.ngrams: NgramRows | None = None
        if options.subwords:
            self.ngrams = NgramRows(
                _initial_subwords(options, earlier.vectors if earlier else options.init),
                words.keys,
                self.inputs,
                is_pretrained=is_pretrained,
                is_frozen=is_frozen,
                n_threads=count_threads(options.n_jobs),
            )
            if is_from_scratch:
                # A random start makes words that share n-grams alike from the first step.
                fill_uniform(self.ngrams.matrix[n_words:], dim, rng, NGRAM_INIT_SCALE)
        if isinstance(objective, MinibatchSampling) and options.init is None:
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

    def export_vectors(self, tokenizer: Tokenizer, *, copy: bool) -> Vectors:
        """Return the word vectors. Without `copy` they take over the memory of the run."""
        # This comes first, since it also brings `inputs` up to date.
        bucket_rows = self.ngrams.export_bucket_rows(copy=copy) if self.ngrams else None
        matrix = unpad(self.inputs.copy() if copy else self.inputs, self.dim)
        if self.is_from_scratch and isinstance(self.objective, MinibatchSampling):
            outputs = unpad(self.outputs.copy() if copy else self.outputs, self.dim)
            mix_rows(matrix, outputs, bucket_rows, self.objective)
            self.mixed_outputs = outputs
        if self.earlier:
            self.weighed_counts, self.trends = blend_words(
                matrix,
                self.earlier.vectors.matrix,
                earlier_outputs=self.earlier.outputs,
                earlier_trends=self.earlier.trends,
                text_counts=self.text_counts,
                total_counts=self.words.counts,
                half_life=self.half_life,
            )
            if isinstance(self.objective, MinibatchSampling):  # Blending may turn a whole row.
                matrix[: len(self.earlier.vectors), -1] = self.earlier.vectors.matrix[:, -1]
        return wrap_vectors(
            self.words.keys,
            matrix,
            counts=self.words.counts,
            tokenizer=tokenizer,
            subwords=None if bucket_rows is None else self._export_subwords(bucket_rows),
        )

    def export_outputs(self) -> NDArray[np.float32]:
        """Return the unpadded output rows. They take the matrix's memory, ending the run."""
        if self.mixed_outputs is not None:
            return self.mixed_outputs
        outputs = unpad(self.outputs, self.dim)
        if self.earlier:
            blend_rows(
                outputs,
                self.earlier.outputs,
                text_counts=self.objective.output_row_counts(self.text_counts),
                total_counts=self.objective.output_row_counts(self.weighed_counts),
            )
        return outputs

    def _export_subwords(self, rows: NDArray[np.float32]) -> Subwords:
        """Return the initial n-grams with the trained `rows` of their buckets."""
        ngrams = self.ngrams
        assert ngrams
        if self.earlier:
            blend_rows(
                rows,
                ngrams.initial.bucket_rows(ngrams.buckets),
                text_counts=ngrams.bucket_counts(self.text_counts),
                total_counts=ngrams.bucket_counts(self.weighed_counts),
            )
        return ngrams.initial.with_bucket_rows(ngrams.buckets, rows)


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
