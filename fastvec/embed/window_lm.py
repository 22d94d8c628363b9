"""The feed-forward language model of Bengio et al. (2003)."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from fastvec.core.keys import Key, Keys, is_key
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.embed.prediction import Logits
from fastvec.embed.pretrained import Freeze, check_init, frozen_mask, pretrained_rows
from fastvec.embed.trainer import Trainer
from fastvec.nn.batches import Batches
from fastvec.nn.network import Network, Value
from fastvec.nn.tokens import marks, token_rows, unigram_loss, with_marks, word_scores
from fastvec.nn.training import MAX_BATCH, MAX_WIDTH, Task, check_training, hold_out, train
from fastvec.nn.weights import Shape, Weights
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoded_text import EncodedText
from fastvec.text.encoding import check_texts, encode
from fastvec.text.sources.columns import check_tokens_are_not_texts, unwrap_single_column
from fastvec.text.sources.reading import Source, read_source
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.internal import tokenizer_of, wrap_vectors
from fastvec.vectors.vectors import Vectors

MAX_SIDE = 1000
LEAST_EPOCHS, LEAST_STEPS = 5, 1000
START_SPREAD = 0.1  # of a new embedding's values
SCORING_BATCH = 512

Context = str | Iterable[Key]


@dataclass(eq=False, repr=False)
class WindowLM(Trainer):
    """Predicts a word from the words around it, and learns their vectors on the way.

    Rare words count as `<unk>`, and each line ends with `</s>`; `vectors_` has both. A
    `random_state` gives the same model with any number of threads.

    Attributes:
        left: earlier words in the window.
        right: later ones.
        hidden: the width of the hidden layer.
        epochs: the most passes; None is 5, or more for a small text.
        negatives: noise words for each batch, which with its own words stand in for the whole
            vocabulary in training. None always scores every word.
        dropout: the share of the hidden layer and of its input that is left out of a step.
        weight_decay: each step shrinks the weights that it uses by this, times the rate.
        validation_fraction: tokens held out; "auto" is 10%, up to 5,000, or none of under 100.
        patience: stop after so many epochs without a better held-out loss; None is a quarter of
            the epochs. The best epoch is kept.
        init: vectors that the embedding starts from.
        freeze: keys whose vectors stay as in `init`; True is all of them.
        loss_curve_: the mean loss of a token in each epoch, as training estimated it.
        validation_curve_: the exact mean of -log P on the held-out tokens after each epoch.
    """

    _: KW_ONLY
    left: int = 4
    right: int = 0
    hidden: int = 256
    epochs: int | None = None
    batch_size: int = 512
    learning_rate: float = 0.003
    negatives: int | None = 512
    dropout: float = 0.1
    weight_decay: float = 0.1
    validation_fraction: float | Literal["auto"] = "auto"
    patience: int | None = None
    init: Vectors | None = None
    freeze: Freeze = False

    def fit(self, source: Corpus | Source, validation: Corpus | Source | None = None) -> "WindowLM":
        """Train on a text. A `validation` text is held out in place of a part of it."""
        with self._fitting(reset=False):
            corpus = as_corpus(source, self.n_jobs, self.progress)
            keys = with_marks(
                corpus.keys, corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            )
            tokens, rng = token_rows(keys, corpus), make_generator(self.random_state)
            check_fits_memory(
                24 * len(tokens), "the order of the tokens", "train on a part of the text"
            )
            counts = np.bincount(tokens, minlength=len(keys))
            fraction = self.validation_fraction if validation is None else 0
            samples, held = hold_out(len(tokens), fraction, rng)
            if validation is not None:
                tokens = np.append(tokens, self._read(validation, keys, corpus._tokenizer))
                held = np.arange(len(samples), len(tokens))

            weights, batches = Weights(rng), Batches(len(tokens), None, self.batch_size)
            network = Network(weights, batches, count_threads(self.n_jobs), True, self.weight_decay)
            states = self._states(
                network, tokens, keys, rng, frozen_mask(self.freeze, keys, self.init)
            )
            network.softmax("output", states, tokens, counts, self.negatives)
            if self.init is not None:
                places, vectors = pretrained_rows(self.init, keys)
                weights["embedding"][places] = vectors
            task = Task(self.learning_rate, LEAST_EPOCHS, LEAST_STEPS, unigram_loss(counts))
            history = train(network, self, task, samples, held, rng)

            matrix = weights["embedding"].copy()
            self._set_vectors(
                wrap_vectors(keys, matrix, counts=counts, tokenizer=corpus._tokenizer)
            )
            self._weights, (self.loss_curve_, self.validation_curve_) = weights, history
            return self

    def perplexity(
        self, source: Corpus | Source, *, encoding: str = "utf-8", field: str | None = None
    ) -> float:
        """Return exp of the mean of -log P over every token and one `</s>` a line.

        It is exactly normalised. With `right > 0` it is a pseudo-perplexity.
        """
        words = self.vectors_
        tokens = self._read(source, words.keys(), tokenizer_of(words), encoding, field)
        network = self._scorer(tokens)
        with progress_bar(self.progress, "scoring", len(tokens), "words") as bar:
            loss = network.run(report=lambda losses: bar.update(len(losses))).mean()
        with np.errstate(over="ignore"):
            return float(np.exp(loss))

    def predict_proba(self, contexts: Iterable[Context]) -> NDArray[np.float32]:
        """Return a row for each context, with the probability of each key of `vectors_`.

        A context is a text or list of tokens: the line so far, then exactly `right` later words.
        """
        return softmax(self._logits(contexts), axis=1)

    def predict(self, context: Context | Key, k: int = 10) -> list[tuple[Key, float]]:
        """Return the `k` likeliest words for one context, with their probabilities."""
        lone = is_key(context) and not isinstance(context, str)
        (logits,) = self._logits([[context] if lone else context])  # type: ignore[list-item]
        return Logits(logits).top_k(self.vectors_.keys(), k)

    def _check_options(self) -> None:
        super()._check_options()
        check_training(self)
        check_init(self.init, self.freeze, self.dim)
        check_integer("left", self.left, 0, MAX_SIDE)
        if check_integer("right", self.right, 0, MAX_SIDE) + self.left == 0:
            raise ValueError("left=0 and right=0 leave no word to predict from")
        check_integer("hidden", self.hidden, 1, MAX_WIDTH)
        check_integer("batch_size", self.batch_size, 1, MAX_BATCH)
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("weight_decay", self.weight_decay, low=0)
        if self.negatives is not None:
            check_integer("negatives (None scores every word)", self.negatives, 1, MAX_BATCH)

    def _logits(self, contexts: Iterable[Context]) -> NDArray[np.float32]:
        keys, right = self.vectors_.keys(), self._fitted_options["right"]
        if isinstance(contexts, str):
            raise TypeError(f"expected a list of contexts; got the string {contexts!r:.60}")
        contexts = unwrap_single_column(contexts)
        check_texts(contexts)
        text = encode(
            contexts, tokenizer_of(self.vectors_).or_whitespace(), 1, keep_empty_lines=True
        )
        _check_tokens(keys, text)
        ends = np.flatnonzero(text.ids < 0)
        if not len(ends):
            return np.empty((0, len(keys)), np.float32)
        if (lengths := np.diff(ends, prepend=-1) - 1).min() < right:
            raise ValueError(
                f"with right={right}, a context must end with {right} later words (pad with "
                f"{keys[marks(keys)[0]]!r} at the end of a line); got {lengths.min()}"
            )
        check_fits_memory(12 * len(ends) * len(keys), "the probabilities", "pass fewer contexts")
        tokens = np.insert(token_rows(keys, text), ends - right, marks(keys)[1])  # the gaps
        gaps = ends - right + np.arange(len(ends))
        network = self._network(len(tokens))
        states = network.write(self._fitted()._states(network, tokens, keys))
        network.run(gaps)
        with blas_threads(count_threads(self.n_jobs)):
            return word_scores(self._weights, "output", states[gaps])

    def _states(
        self,
        network: Network,
        tokens: NDArray[np.int32],
        keys: Keys,
        rng: np.random.Generator | None = None,
        frozen: NDArray[np.bool_] | None = None,
    ) -> Value:
        """Add the layers up to the hidden one."""
        window = (len(keys), self.dim), marks(keys)[0], self.left, self.right
        x = network.window("embedding", tokens, *window, spread=START_SPREAD, frozen=frozen)
        x = network.dense("hidden", network.corrupt(x, rng, self.dropout), Shape.of(self.hidden))
        return network.corrupt(network.relu(x), rng, self.dropout)

    def _fitted(self) -> "WindowLM":
        return WindowLM(**self._fitted_options)

    def _network(self, n_tokens: int) -> Network:
        batches = Batches(n_tokens, None, SCORING_BATCH)
        return Network(self._weights, batches, count_threads(self.n_jobs))

    def _scorer(self, tokens: NDArray[np.int32]) -> Network:
        network, words = self._network(len(tokens)), self.vectors_
        states = self._fitted()._states(network, tokens, words.keys())
        network.softmax("output", states, tokens, np.asarray(words.counts))
        return network

    def _read(
        self,
        source: Any,
        keys: Keys,
        tokenizer: Tokenizer,
        encoding: str = "utf-8",
        field: str | None = None,
    ) -> NDArray[np.int32]:
        """Return the tokens of another text, split as the training text was."""
        if not isinstance(source, Corpus):
            rules = tokenizer.or_whitespace()
            lines = read_source(source, field, encoding, blocks=rules.splits_natively)
            source = encode(lines, rules, count_threads(self.n_jobs), encoding=encoding)
            _check_tokens(keys, source)
        elif source._tokenizer.phrases != tokenizer.phrases:
            source = source._join_phrases(tokenizer.phrases, count_threads(self.n_jobs))
        if not len(source.ids):
            raise ValueError("the text to score is empty: its source gave no tokens")
        return token_rows(keys, source)

    def _state(self) -> State:
        state, weights = super()._state(), self._weights.arrays()
        del weights["embedding"]  # that is `vectors_`
        curves = {"loss_curve": self.loss_curve_, "validation_curve": self.validation_curve_}
        return state | curves | {"weights": weights}

    @classmethod
    def _from_state(cls, state: State) -> "WindowLM":
        model = super()._from_state(state)
        model._weights = Weights(None, state["weights"] | {"embedding": model.vectors_.matrix})
        model._scorer(np.zeros(1, np.int32))  # takes in every matrix, and checks its shape
        model.loss_curve_, model.validation_curve_ = state["loss_curve"], state["validation_curve"]
        return model


def _check_tokens(keys: Keys, text: EncodedText) -> None:
    """Refuse rows of whole texts, each of which would count as one unknown word."""
    if not text.split_natively and not text.keys.integer:
        check_tokens_are_not_texts(
            keys, text.keys[:], text.ids[text.ids >= 0], int((text.ids < 0).sum())
        )
