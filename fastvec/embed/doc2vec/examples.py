"""Doc2Vec's training examples and their loss. docs/internals/training-loop.md has both."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from fastvec._native.doc2vec import documents
from fastvec._native.word2vec import minibatch_cbow
from fastvec.core.memory import padded_rows
from fastvec.embed.sgd.objectives import NegativeSampling, WorkerFactory, Workload
from fastvec.embed.word2vec.minibatch import FULL_RATE_USES, MAX_BIAS, MAX_CURVATURE, MAX_RATE_SUM
from fastvec.embed.word2vec.windows import WindowExamples

BLOCK_NEGATIVES = 4  # The kernel takes the shared samples in blocks of this many.
RARE_ROW_GAIN = 4  # times the learning rate, for a row with few uses; it is 1 at 9,000 uses
# In DM, words that learn as fast as the document would explain its topic in its place.
DM_WORD_GAIN = 0.35
DM_DOCUMENT_GAIN = 8
# In an epoch a row loses this many times its rate, however rare it is. Without that, a rare word's
# row would only memorise its few documents, and tell nothing about a new one.
WORD_DECAY = 6
# A document's decay follows the mean length, as the noise in its counts does.
DOCUMENT_DECAY_PER_WORD = 0.04
MAX_DOCUMENT_DECAY = 4
MAX_DECAY_STEP = 0.8  # the share of a row that one use may take; more would overshoot zero
FULL_DECAY_TOKENS = 20_000  # Below this the words' decay is lower, or it would leave nothing.


@dataclass(frozen=True, eq=False)
class DocumentExamples:
    """The examples of DBOW and DM: one for each word that survives subsampling, or several.

    The input rows are the words and then the documents. Without a `window` the former are unused.
    """

    words: WindowExamples  # gives the subsampling, and the words' frequencies after it
    offsets: NDArray[np.int64]  # of the documents in the text
    window: int  # 0 if words are no inputs
    averages_inputs: bool

    @property
    def n_words(self) -> int:
        return len(self.words.frequencies)

    @property
    def n_documents(self) -> int:
        return len(self.offsets) - 1

    @property
    def mean_length(self) -> float:
        """The words that survive subsampling in the mean document that is not empty."""
        return self.words.n_per_epoch / np.count_nonzero(np.diff(self.offsets))

    @property
    def n_contexts(self) -> int:
        """The typical number of words in a window, whose radius is uniform from 1 to `window`."""
        return self.window + 1 if self.window else 0

    @cached_property
    def input_uses(self) -> NDArray[np.float64]:
        """About how many examples of an epoch each input row is in."""
        word_uses = self.words.frequencies * self.n_contexts
        document_uses = np.diff(self.offsets) / self.offsets[-1]
        return np.concatenate([word_uses, document_uses]) * self.words.n_per_epoch

    @property
    def input_frequencies(self) -> NDArray[np.float64]:
        return self.input_uses / self.input_uses.sum()

    @property
    def target_frequencies(self) -> NDArray[np.float64]:
        return self.words.frequencies

    @property
    def examples_per_word(self) -> int:
        return 1 if self.averages_inputs else 1 + self.n_contexts

    @property
    def n_per_epoch(self) -> float:
        return self.words.n_per_epoch * self.examples_per_word

    @property
    def inputs_per_example(self) -> int:
        return 1 + self.n_contexts if self.averages_inputs else 1

    @property
    def predictions_per_example(self) -> int:
        return 1

    @property
    def margin(self) -> int:
        """0, since segments are read where they lie in the text, and are never copied out."""
        return 0

    def input_ids(self, tokens: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return every input row, since tokens do not show which documents they are from."""
        return np.arange(len(self.input_uses), dtype=np.int32)

    def new_source(self, max_segment_length: int) -> documents.DocumentSource:
        """Return the kernel that forms one thread's examples."""
        return documents.DocumentSource(
            self.words.keep_thresholds,
            self.offsets,
            window=self.window,
            averages_inputs=self.averages_inputs,
            max_segment_length=max_segment_length,
        )


@dataclass(frozen=True, eq=False)
class DocumentSampling(NegativeSampling):
    """Negative sampling on the kernel of minibatch CBOW, with a rate and a decay for each row.

    The inputs' last column is 1, so that of the outputs is a bias.
    """

    examples: DocumentExamples
    epochs: int
    learning_rate: float

    @property
    def document_decay(self) -> float:
        """The precision of the normal prior on a document's vector."""
        return min(DOCUMENT_DECAY_PER_WORD * self.examples.mean_length, MAX_DOCUMENT_DECAY)

    @property
    def word_decay(self) -> float:
        return WORD_DECAY * min(1.0, float(self.counts.sum() / FULL_DECAY_TOKENS) ** 0.5)

    def starting_biases(self) -> NDArray[np.float64]:
        """Return each word's log-odds of being the target, and not a negative sample."""
        odds = np.log(self.examples.target_frequencies.clip(1e-300)) - self._log_expected_draws
        return odds.clip(-MAX_BIAS, MAX_BIAS)

    def worker_factory(self, workload: Workload) -> WorkerFactory:
        """Return what makes the workers."""
        examples, n_words = self.examples, self.examples.n_words
        word_gain = DM_WORD_GAIN if examples.averages_inputs else RARE_ROW_GAIN
        document_factor = DM_DOCUMENT_GAIN / DM_WORD_GAIN if examples.averages_inputs else 1
        target_uses = examples.target_frequencies * examples.n_per_epoch
        word_steps = self._row_steps(target_uses, self.word_decay)
        document_steps = self._row_steps(examples.input_uses[n_words:], self.document_decay)

        output_rates = RARE_ROW_GAIN * word_steps[:, 0]
        # A document is used in one place of the text, so of the inputs only the words can be hot.
        word_curvatures = word_gain * examples.inputs_per_example * word_steps[:, 0]
        return partial(
            minibatch_cbow.MinibatchWorker,
            **self._output_options(workload, output_rates),
            hot_inputs=workload.hot_rows(examples.input_frequencies[:n_words], word_curvatures),
            n_shared=max(1, round(self.negatives / BLOCK_NEGATIVES)) * BLOCK_NEGATIVES,
            row_steps=np.vstack([word_steps, document_factor * document_steps], dtype=np.float32),
            input_gain=word_gain,
            output_gain=RARE_ROW_GAIN,
            position_weights=padded_rows(2, workload.dim),
            position_gain=0,
            max_rate_sum=MAX_RATE_SUM * document_factor,
            max_curvature=MAX_CURVATURE,
        )

    def _row_steps(self, uses: NDArray[np.float64], weight_decay: float) -> NDArray[np.float64]:
        """Return the rate, and the decay in each use, of rows with so many `uses` in an epoch."""
        rates = (1 + self.epochs * uses / FULL_RATE_USES) ** -0.5
        max_decay = MAX_DECAY_STEP / (RARE_ROW_GAIN * self.learning_rate)
        decays = np.minimum(weight_decay * rates / uses.clip(1), max_decay)
        return np.stack([rates, decays], axis=1)
