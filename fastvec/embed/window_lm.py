"""The feed-forward neural language model of Bengio et al. (2003)."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys, is_key
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import progress_bar
from fastvec.core.random import make_generator
from fastvec.core.state import State
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.prediction import Logits
from fastvec.embed.pretrained import Freeze, check_init, frozen_mask, pretrained_rows
from fastvec.embed.trainer import Trainer
from fastvec.nn.batches import Batching
from fastvec.nn.layer_stack import Activations
from fastvec.nn.network import Network
from fastvec.nn.parameters import NetworkParameters, PaddedShape
from fastvec.nn.tokens import (
    special_ids,
    token_ids,
    unigram_entropy,
    with_special_tokens,
    word_logits,
)
from fastvec.nn.training import (
    MAX_BATCH_SIZE,
    MAX_LAYER_WIDTH,
    TRAINING_ENTRIES,
    TrainingSetup,
    ValidationSplit,
    check_training_options,
    split_for_validation,
    train,
)
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoded_text import EncodedText
from fastvec.text.encoding import check_texts, encode
from fastvec.text.sources.columns import check_tokens_are_not_texts, unwrap_single_column
from fastvec.text.sources.reading import Source, read_source
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.internal import tokenizer_of, wrap_vectors
from fastvec.vectors.queries import ScoredKeys
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_WINDOW_SIDE = 1000
MIN_AUTO_EPOCHS = 5
MIN_AUTO_UPDATES = 1000
EMBEDDING_INIT_STD = 0.1
PREDICTION_BATCH_SIZE = 512
TRAINING_BYTES_PER_TOKEN = 24  # for the token's id, its place in the shuffled order, and its loss

Context: TypeAlias = str | Iterable[Key]


@fill_docstring(TRAINER_ENTRIES, TRAINING_ENTRIES)
@dataclasses.dataclass(eq=False, repr=False)
class WindowLM(Trainer):
    """Predicts a word from the words around it, and learns their vectors on the way.

    The embeddings of a window's words are concatenated, and go through one hidden layer with a ReLU
    to a softmax over the vocabulary. Rare words count as `<unk>`, and each line ends with `</s>`.
    An integer `random_state` gives the same model with any number of threads.

    Parameters
    ----------
    {dim}
    min_count : int, default 5
        Words that occur less often become `<unk>`.
    max_vocab : int or None, default None
        If given, all but this many of the commonest words become `<unk>`.
    left : int, default 4
        The number of earlier words in the window.
    right : int, default 0
        The number of later words in the window.
    hidden : int, default 256
        The width of the hidden layer. With 0 there is none, and the softmax reads the embeddings.
    epochs : int or None, default None
        The most passes over the text. None is 5, or as many as make 1,000 updates, up to 500.
    batch_size : int, default 512
        The tokens in one update.
    learning_rate : float, default 0.003
        Adam's peak rate, reached after a short warm-up, from which the rate falls to zero.
    negatives : int or None, default 512
        The negative samples of each batch. In training, they and the batch's own words stand in for
        the whole vocabulary (a sampled softmax). None always scores every word.
    dropout : float, default 0.1
        The fraction of the embeddings' values, and of the hidden layer's, that training hides.
    weight_decay : float, default 0.1
        Each update shrinks the weights that it uses by this times the learning rate.
    {validation_fraction}
    {patience}
    {init}
    freeze : bool or iterable of keys, default False
        The keys whose vectors stay as they are in `init`. True is all of its keys.
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    vectors_ : Vectors
        The embedding of each word, and of `</s>` and `<unk>`.
    loss_curve_ : list of float
        The mean loss of a token in each epoch, as the sampled softmax estimated it under dropout.
    validation_curve_ : list of float
        The exact mean of -log P on the held-out tokens after each epoch.

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat sat", "the dog ran"] * 20
    >>> model = fv.WindowLM(8, hidden=16, epochs=200, random_state=0).fit(lines)
    >>> [word for word, probability in model.predict("the dog", k=1)]
    ['ran']
    >>> model.perplexity(lines) < 1.5
    True
    """

    _: dataclasses.KW_ONLY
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

    if TYPE_CHECKING:
        loss_curve_: list[float] = dataclasses.field(init=False)
        validation_curve_: list[float] = dataclasses.field(init=False)

    @fill_docstring(TRAINER_ENTRIES)
    def fit(self, source: Corpus | Source, validation: Corpus | Source | None = None) -> Self:
        """Train on a text, in which each token is one sample.

        Parameters
        ----------
        {source}
        validation : Corpus, path, iterable or None, default None
            A text to use for early stopping, in place of a `validation_fraction` of `source`.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ValueError
            If training diverges. An earlier fit is then kept.
        """
        with self._fitting(reset=False):
            corpus = as_corpus(source, self.n_jobs, self.progress)
            n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            keys = with_special_tokens(corpus.keys, n_words)
            tokens = token_ids(keys, corpus)
            n_bytes = TRAINING_BYTES_PER_TOKEN * len(tokens)
            check_fits_memory(n_bytes, "the order of the tokens", "train on a part of the text")
            counts = np.bincount(tokens, minlength=len(keys))

            rng = make_generator(self.random_state)
            fraction = self.validation_fraction if validation is None else 0
            split = split_for_validation(len(tokens), fraction, rng)
            if validation is not None:
                tokens = np.append(tokens, self._read_tokens(validation, keys, corpus._tokenizer))
                split = ValidationSplit(split.training, np.arange(len(split.training), len(tokens)))

            network = self._training_network(tokens, keys, counts, rng)
            setup = TrainingSetup(
                learning_rate=self.learning_rate,
                min_epochs=MIN_AUTO_EPOCHS,
                min_updates=MIN_AUTO_UPDATES,
                baseline_loss=unigram_entropy(counts),
            )
            self.loss_curve_, self.validation_curve_ = train(network, self, setup, split, rng)
            self._weights = network.parameters
            matrix = self._weights["embedding"].copy()
            self._set_vectors(
                wrap_vectors(keys, matrix, counts=counts, tokenizer=corpus._tokenizer)
            )
        return self

    def perplexity(
        self, source: Corpus | Source, *, encoding: str = "utf-8", field: str | None = None
    ) -> float:
        """Measure how well the model predicts a text. Lower is better.

        Parameters
        ----------
        source : Corpus, path or iterable
            The text. Unless it is already tokens, it is split as the training text was.
        encoding : str, default "utf-8"
            The encoding of text files.
        field : str or None, default None
            The column with the text, in a table or a JSON Lines, CSV or Parquet file.

        Returns
        -------
        float
            exp of the mean of -log P, over every token and one `</s>` a line, with the full
            softmax. With `right > 0` it is a pseudo-perplexity.
        """
        vectors = self.vectors_
        tokens = self._read_tokens(source, vectors.keys(), tokenizer_of(vectors), encoding, field)
        network = self._scoring_network(tokens)
        with progress_bar(self.progress, "scoring", len(tokens), "words") as bar:
            loss = network.run(on_losses=lambda losses: bar.update(len(losses))).mean()
        with np.errstate(over="ignore"):
            return float(np.exp(loss))

    def predict_proba(self, contexts: Iterable[Context]) -> NDArray[np.float32]:
        """Give the probability of every word, for each of several contexts.

        Parameters
        ----------
        contexts : iterable of str or of lists of tokens
            Each context is the line so far, followed by exactly `right` later words.

        Returns
        -------
        ndarray of shape (n_contexts, len(vectors_))
            A row for each context, with the probability of each key of `vectors_`.
        """
        return softmax(self._logits(contexts), axis=1)

    def predict(self, context: Context | Key, k: int = 10) -> ScoredKeys:
        """List the likeliest words for one context.

        Parameters
        ----------
        context : str, list of tokens or int
            The line so far, followed by exactly `right` later words.
        k : int, default 10
            How many words to list.

        Returns
        -------
        list of (key, float)
            The words with their probabilities, the likeliest first.
        """
        is_one_integer_token = is_key(context) and not isinstance(context, str)
        (logits,) = self._logits([[context] if is_one_integer_token else context])  # type: ignore[list-item]
        return Logits(logits).top_k(self.vectors_.keys(), k)

    def _check_options(self) -> None:
        super()._check_options()
        check_training_options(self)
        check_init(self.init, self.freeze, self.dim)
        check_integer("left", self.left, 0, MAX_WINDOW_SIDE)
        check_integer("right", self.right, 0, MAX_WINDOW_SIDE)
        if self.left == self.right == 0:
            raise ValueError("left=0 and right=0 leave no word to predict from")
        check_integer("hidden", self.hidden, 0, MAX_LAYER_WIDTH)
        check_integer("batch_size", self.batch_size, 1, MAX_BATCH_SIZE)
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("weight_decay", self.weight_decay, low=0)
        if self.negatives is not None:
            check_integer("negatives (None scores every word)", self.negatives, 1, MAX_BATCH_SIZE)

    def _logits(self, contexts: Iterable[Context]) -> NDArray[np.float32]:
        """Return a row for each context, with the logit of each word in the context's gap."""
        keys = self.vectors_.keys()
        right = self._fitted_options["right"]
        if isinstance(contexts, str):
            raise TypeError(f"expected a list of contexts; got the string {contexts!r:.60}")
        contexts = unwrap_single_column(contexts)
        check_texts(contexts)
        tokenizer = tokenizer_of(self.vectors_).or_whitespace()
        text = encode(contexts, tokenizer, 1, keep_empty_lines=True)
        _check_tokens_are_words(keys, text)
        line_ends = np.flatnonzero(text.ids < 0)
        n_contexts = len(line_ends)
        if not n_contexts:
            return np.empty((0, len(keys)), np.float32)
        special = special_ids(keys)
        if (lengths := np.diff(line_ends, prepend=-1) - 1).min() < right:
            raise ValueError(
                f"with right={right}, a context must end with {right} later words (pad with "
                f"{keys[special.end]!r} at the end of a line); got {lengths.min()}"
            )
        check_fits_memory(12 * n_contexts * len(keys), "the probabilities", "pass fewer contexts")
        # Put a placeholder into each context's gap, and run the network on those tokens alone.
        tokens = np.insert(token_ids(keys, text), line_ends - right, special.unknown)
        gaps = line_ends - right + np.arange(n_contexts)
        network = self._new_network(len(tokens))
        features = network.output(self._with_fitted_options()._add_features(network, tokens, keys))
        network.run(gaps)
        with blas_threads(count_threads(self.n_jobs)):
            return word_logits(self._weights, "output", features[gaps])

    def _add_features(
        self,
        network: Network,
        tokens: NDArray[np.int32],
        keys: Keys,
        rng: np.random.Generator | None = None,
        frozen: NDArray[np.bool_] | None = None,
    ) -> Activations:
        """Add the layers before the softmax, and return its input. `rng` turns dropout on."""
        x = network.embedding(
            "embedding",
            tokens,
            n_words=len(keys),
            dim=self.dim,
            end_token=special_ids(keys).end,
            init_std=EMBEDDING_INIT_STD,
            left=self.left,
            right=self.right,
            frozen=frozen,
        )
        x = network.dropout_and_noise(x, rng, self.dropout)
        if not self.hidden:
            return x
        x = network.relu(network.dense("hidden", x, PaddedShape.aligned(self.hidden)))
        return network.dropout_and_noise(x, rng, self.dropout)

    def _training_network(
        self,
        tokens: NDArray[np.int32],
        keys: Keys,
        counts: NDArray[np.int64],
        rng: np.random.Generator,
    ) -> Network:
        """Return a trainable network over `tokens`, with random weights or those of `init`."""
        network = Network(
            NetworkParameters(rng),
            Batching(len(tokens), self.batch_size),
            count_threads(self.n_jobs),
            trainable=True,
            weight_decay=self.weight_decay,
        )
        frozen = frozen_mask(self.freeze, keys, self.init)
        features = self._add_features(network, tokens, keys, rng, frozen)
        network.softmax_cross_entropy("output", features, tokens, counts, self.negatives)
        if self.init is not None:
            rows, vectors = pretrained_rows(self.init, keys)
            network.parameters["embedding"][rows] = vectors
        return network

    def _scoring_network(self, tokens: NDArray[np.int32]) -> Network:
        """Return the fitted network, whose `run` gives the exact -log P of each of `tokens`."""
        network = self._new_network(len(tokens))
        features = self._with_fitted_options()._add_features(network, tokens, self.vectors_.keys())
        network.softmax_cross_entropy("output", features, tokens, np.asarray(self.vectors_.counts))
        return network

    def _new_network(self, n_tokens: int) -> Network:
        """Return a network without layers, for prediction with the fitted parameters."""
        batching = Batching(n_tokens, PREDICTION_BATCH_SIZE)
        return Network(self._weights, batching, count_threads(self.n_jobs))

    def _with_fitted_options(self) -> WindowLM:
        """Return an unfitted model with the options of the fit, since `set_params` changes ours."""
        return WindowLM(**self._fitted_options)

    def _read_tokens(
        self,
        source: Corpus | Source,
        keys: Keys,
        tokenizer: Tokenizer,
        encoding: str = "utf-8",
        field: str | None = None,
    ) -> NDArray[np.int32]:
        """Return the token ids of a text to score, split by the training text's `tokenizer`."""
        n_threads = count_threads(self.n_jobs)
        text: Corpus | EncodedText
        if not isinstance(source, Corpus):
            tokenizer = tokenizer.or_whitespace()
            lines = read_source(source, field, encoding, blocks=tokenizer.splits_natively)
            text = encode(lines, tokenizer, n_threads, encoding=encoding)
            _check_tokens_are_words(keys, text)
        elif source._tokenizer.phrases != tokenizer.phrases:
            text = source._join_phrases(tokenizer.phrases, n_threads)
        else:
            text = source
        if not len(text.ids):
            raise ValueError("the text to score is empty: its source gave no tokens")
        return token_ids(keys, text)

    def _state(self) -> State:
        state = super()._state()
        weights = self._weights.arrays()
        del weights["embedding"]  # The file has it as `vectors_`.
        curves = {"loss_curve": self.loss_curve_, "validation_curve": self.validation_curve_}
        return state | curves | {"weights": weights}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        stored = state["weights"] | {"embedding": model.vectors_.matrix}
        model._weights = NetworkParameters(rng=None, stored=stored)
        # Building the network loads every matrix, and checks its shape.
        model._scoring_network(np.zeros(1, np.int32))
        model.loss_curve_ = state["loss_curve"]
        model.validation_curve_ = state["validation_curve"]
        return model


def _check_tokens_are_words(keys: Keys, text: EncodedText) -> None:
    """Refuse lists of tokens that are really whole texts, each of which would count as `<unk>`."""
    if not text.split_natively and not text.keys.integer:
        n_lines = int((text.ids < 0).sum())
        check_tokens_are_not_texts(keys, text.keys[:], text.ids[text.ids >= 0], n_lines)
