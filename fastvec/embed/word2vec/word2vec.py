"""Word2vec (Mikolov et al. 2013), with fastText's subwords (Bojanowski et al. 2017)."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_keys
from fastvec.core.logging import log_info
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit, blas_threads, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.checkpoint import Callback, RunOptions, check_run_options
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.prediction import Logits
from fastvec.embed.pretrained import Freeze, check_init
from fastvec.embed.trainer import MAX_WINDOW, Auto, AutoTrainer, no_pairs_error
from fastvec.embed.word2vec.defaults import choose_for_fit, choose_for_update
from fastvec.embed.word2vec.fitting import fit_word2vec, make_objective
from fastvec.embed.word2vec.growing_vocabulary import GrowingVocabulary, HashedCounts
from fastvec.embed.word2vec.records import MINIBATCH, TrainedWord2Vec, Word2VecOptions
from fastvec.embed.word2vec.retiring import freeze_without, retire_words, start_without
from fastvec.embed.word2vec.storing import read_trained, trained_state
from fastvec.io.checksums import verify_mapped
from fastvec.io.formats import fasttext
from fastvec.io.paths import PathLike, PathOrFile
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoded_text import map_ids
from fastvec.text.sources.reading import Source
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.internal import tokenizer_of, with_counts, wrap_vectors
from fastvec.vectors.queries import ScoredKeys
from fastvec.vectors.sentences import find_context_rows
from fastvec.vectors.subwords.fasttext import save_fasttext
from fastvec.vectors.subwords.subwords import MAX_BUCKETS, check_ngram_lengths
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Self

    from fastvec.text.corpus.shards import Shards


ARCHITECTURES = ["auto", MINIBATCH, "skipgram", "cbow"]
OBJECTIVES = ["negative", "hierarchical", "softmax"]
MAX_NEGATIVES = 1000
FIXED_OPTIONS = ["dim", "objective", "subwords", "buckets"]  # They shape the weights.


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class Word2Vec(AutoTrainer):
    """Learns word vectors by predicting each word from its neighbours.

    The options that are "auto" follow the text, and `options_` shows what was chosen. Skip-gram and
    plain CBOW have the classic defaults, which are given below as "otherwise".

    With an integer `random_state`, the same text, threads and instruction set give the same bytes.

    Parameters
    ----------
    {dim}
    {min_count}
    {max_vocab}
    {n_jobs}
    {random_state}
    {progress}
    architecture : "auto", "minibatch-cbow", "skipgram" or "cbow", default "auto"
        Skip-gram predicts a word from each of its neighbours, and CBOW from their mean.
        "minibatch-cbow" is a faster CBOW with a rate for each word and weights for the nearest
        neighbours, whose vectors add both rows of a word. "auto" takes it for ordinary text. It
        takes skip-gram with a `learning_rate`, an `init`, `window=None` or another objective, and
        for under 16 dimensions, under 100 words, ids, or tokens without a language's word order.
    objective : "negative", "hierarchical" or "softmax", default "negative"
        The loss: negative sampling, a hierarchical softmax over a Huffman tree, or the full
        softmax, which suits up to about 10,000 words.
    window : int, None or "auto", default "auto"
        The most neighbours on either side of a word. None is the whole line. "auto" is 14 on a
        short text and 10 on a long one in minibatches, and otherwise 5.
    negatives : int or "auto", default "auto"
        The number of negative samples for each prediction: 16 in minibatches, and otherwise 5.
    noise_exponent : float or "auto", default "auto"
        Negative samples are drawn with probability proportional to `count ** noise_exponent`.
        "auto" is 0.5 in minibatches, and otherwise 0.75.
    subsample : float or "auto", default "auto"
        Words that make up a larger fraction of the text are randomly thinned out. 0 keeps all.
        "auto" is 2e-4 on a short text and 1e-4 on a long one in minibatches, and otherwise 1e-3.
    epochs : int or "auto", default "auto"
        The number of passes over the text. In minibatches "auto" falls from 24 at a million tokens
        to 5 at a hundred million, and otherwise it is 5.
    learning_rate : float, "auto" or None, default "auto"
        The rate at the start, from which it falls linearly. "auto" and None are 0.16 in
        minibatches, or down to 0.04 with subwords on a short text. Otherwise they are 0.025, or
        0.05 for CBOW or subwords. A single epoch without subwords holds the rate, up to 0.05,
        until the last fifth of the text.
    subwords : (int, int) or None, default None
        The shortest and longest character n-grams that make up a word, such as (3, 6). With them,
        the result also gives vectors for unseen words, as in fastText.
    buckets : int, default 2_000_000
        The number of rows that n-grams are hashed into. Only rows in use take memory.
    half_life : float or None, default None
        For `partial_fit`: after so many calls whose text has a word, what the word learnt before
        counts for about half at most. With None, a word forgets only when its use has changed.
    {init}
    freeze : bool or collection of keys, default False
        Words whose vectors must not change. True is every word of `init`, or without `init` every
        word of the earlier fit.
    {checkpoint}
    {callback}
    {client}

    Attributes
    ----------
    vectors_ : Vectors
        The vector of each word.
    context_vectors_ : Vectors
        The output row of each word. The hierarchical objective has none.
    loss_curve_ : list of float
        The mean loss of a prediction in each epoch of the latest `fit` or `partial_fit`.
    options_ : dict
        The options of that call, with the chosen value in place of each "auto".

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat purrs", "the kitten purrs", "a car honks", "a truck honks"] * 500
    >>> model = fv.Word2Vec(8, subsample=0, random_state=0).fit(lines)
    >>> model.vectors_.matrix.shape
    (8, 8)
    >>> model.vectors_.most_similar("cat", 1)[0][0]
    'kitten'
    """

    _: KW_ONLY
    architecture: Literal["auto", "minibatch-cbow", "skipgram", "cbow"] = "auto"
    objective: Literal["negative", "hierarchical", "softmax"] = "negative"
    window: int | Auto | None = "auto"
    negatives: int | Auto = "auto"
    noise_exponent: float | Auto = "auto"
    subsample: float | Auto = "auto"
    epochs: int | Auto = "auto"
    learning_rate: float | Auto | None = "auto"
    subwords: Sequence[int] | None = None
    buckets: int = 2_000_000
    half_life: float | None = None
    init: Vectors | None = None
    freeze: Freeze = False
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    client: Client | None = None

    if TYPE_CHECKING:
        loss_curve_: list[float] = field(init=False)
        _fit: TrainedWord2Vec = field(init=False)

    @fill_docstring(TRAINER_ENTRIES)
    def fit(self, source: Corpus | Source, y: object = None) -> Self:
        """Learn a vector for each frequent word. An earlier fit is replaced only on success.

        Parameters
        ----------
        {source}
        {ignored_y}

        Returns
        -------
        self
            This model, with `vectors_`.
        """
        with self._fitting(reset=False):
            corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
            n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            if n_words < 2:
                raise ValueError(
                    f"only {corpus.keys[0]!r} is left by min_count={self.min_count} and "
                    f"max_vocab={self.max_vocab}; word2vec needs two words to tell apart"
                )
            vocabulary = GrowingVocabulary.from_text(corpus._vocabulary, n_words)
            log_info(
                "Word2Vec: %d words cover %d of %d tokens",
                n_words,
                vocabulary.words.n_tokens,
                corpus.n_tokens,
            )
            tokens = self._tokens_of(corpus)
            choices = choose_for_fit(self._given_options(), vocabulary.words, tokens)
            trained = fit_word2vec(
                *self._training_options(choices),
                tokens,
                vocabulary=vocabulary,
                text_counts=vocabulary.words.counts,
                tokenizer=corpus._tokenizer,
            )
            if not any(trained.losses):
                raise self._nothing_trained_error(corpus, n_words)
            self._set_trained(trained)
        return self

    @fill_docstring(TRAINER_ENTRIES)
    def partial_fit(self, source: Corpus | Source) -> Self:
        """Go on training with a further text, which is split into tokens as the first was.

        Old words keep their rows. A word joins them once its count over all texts reaches
        `min_count`. After an error the model is as it was. An unfitted model is simply fitted.

        Parameters
        ----------
        {source}

        Returns
        -------
        self
            This model, with new `vectors_`. The earlier `Vectors` object does not change.
        """
        if not hasattr(self, "vectors_"):
            return self.fit(source)
        with self._fitting(reset=False):
            self._check_fixed_options()
            verify_mapped(self._fit.outputs)  # An update reads all of a loaded model.
            self._set_trained(self._train_further(self._read_further_text(source)))
        return self

    def retire(self, keys: Key | Iterable[Key], *, skip_unknown: bool = False) -> Self:
        """Remove keys from the model, and from its `init` and `freeze`. No other vector changes.

        The model keeps neither their text nor their counts. A later text that has such a key
        `min_count` times brings it back as a new word.

        Parameters
        ----------
        keys : key or iterable of keys
            The keys to remove. At least two others must be left.
        skip_unknown : bool, default False
            Whether to pass over keys that have no vector, which otherwise raise `KeyError`.

        Returns
        -------
        self
            This model, with new `vectors_`. The earlier `Vectors` object does not change.

        Examples
        --------
        >>> import fastvec as fv
        >>> model = fv.Word2Vec(8, subsample=0).fit(["tea milk sugar"] * 50)
        >>> sorted(model.retire("sugar").vectors_)
        ['milk', 'tea']
        """
        known, listed = self.vectors_.keys(), as_keys(keys)
        words = known.take(np.unique(known.rows(listed, skip_unknown)))
        retired = {*listed, *words}  # The options may name keys that have no vector.
        verify_mapped(self._fit.outputs)  # The rows are copied, and lose their checksums.
        trained = retire_words(self._fit, words)
        self.init, self.freeze = start_without(self.init, self.freeze, retired)
        # The options may have been changed since the fit, so this does not record them anew.
        fitted_freeze = freeze_without(self._fitted_options["freeze"], retired)
        self._fitted_options = self._fitted_options | {"freeze": fitted_freeze}
        self.vectors_, self._fit = trained.vectors, trained
        counts = trained.vocabulary.words.counts
        self._objective = make_objective(self.options_, counts, trained.tree)
        return self

    @property
    def context_vectors_(self) -> Vectors:
        """The output row of each word, by which its neighbours' vectors are multiplied."""
        vectors = self.vectors_
        if self._fit.tree:
            raise AttributeError("the hierarchical objective has rows for tree nodes, not words")
        return wrap_vectors(
            vectors.keys(),
            self._fit.outputs,
            counts=vectors.counts,
            tokenizer=tokenizer_of(vectors),
        )

    def predict(
        self, context: Key | Iterable[Key], k: int = 10, *, correct_for_noise: bool | None = None
    ) -> ScoredKeys:
        """Return the likeliest words to stand amid the given ones.

        Parameters
        ----------
        context : str, int or iterable of keys
            The neighbours. A string is split by the training tokenizer. Unknown words are skipped,
            as in training, but at least one word must be known.
        k : int, default 10
            How many words to return.
        correct_for_noise : bool or None, default None
            Whether scores from negative sampling are corrected for how often each word is drawn as
            noise. False takes their plain softmax, as gensim's `predict_output_word` does. None is
            True, unless the model comes from gensim.

        Returns
        -------
        list of (key, float)
            The words, likeliest first, with their probabilities in the text after subsampling.
        """
        vectors = self.vectors_
        check_choice("correct_for_noise", correct_for_noise, [None, False, True])
        if correct_for_noise is None:
            correct_for_noise = self._fit.corrects_for_noise
        rows = find_context_rows(vectors, context)
        mean = np.add.reduce(vectors.matrix.take(rows, axis=0)) / len(rows)
        # Setting BLAS's threads takes as long as a small prediction, so the default leaves them.
        with nullcontext() if self.n_jobs == -1 else blas_threads(count_threads(self.n_jobs)):
            scores = self._fit.outputs @ mean
        is_plain_softmax = not correct_for_noise and not self._fit.tree
        logits = Logits(scores) if is_plain_softmax else self._objective.logits(scores)
        return logits.top_k(vectors.keys(), k)

    def save(self, path: PathOrFile, format: str = "fv") -> None:
        """Write the whole model, so that it can predict and be trained further.

        Parameters
        ----------
        path : str or path
            The file to write.
        format : "fv" or "fasttext", default "fv"
            "fv" is for `fv.load`, and "fasttext" writes a `.bin` file that fastText opens.
        """
        check_choice("format", format, ["fv", "fasttext"])
        if format == "fv":
            return super().save(path)
        vectors = self.vectors_
        fitted = self.options_
        settings = fasttext.TrainingSettings(
            window=fitted["window"] or MAX_WINDOW,
            epochs=fitted["epochs"],
            min_count=fitted["min_count"],
            negatives=fitted["negatives"],
            loss=fasttext.LOSSES[fitted["objective"]],
            model=fasttext.MODELS["skipgram" if fitted["architecture"] == "skipgram" else "cbow"],
            subsample=fitted["subsample"],
        )
        # fastText builds a tree of its own, which our nodes would not fit.
        outputs = None if self._fit.tree else self._fit.outputs
        with ThreadLimit(self.n_jobs):
            return save_fasttext(vectors, path, outputs, settings)

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("architecture", self.architecture, ARCHITECTURES)
        check_choice("objective", self.objective, OBJECTIVES)
        if not self._is_auto("epochs"):
            check_integer("epochs", self.epochs, 1)
        if not self._is_auto("noise_exponent"):
            check_number("noise_exponent", self.noise_exponent)
        if not self._is_auto("subsample"):
            check_number("subsample", self.subsample, low=0, high=1)
        if not self._is_auto("window") and self.window is not None:
            check_integer("window (None is the whole line)", self.window, 1, MAX_WINDOW)
        if not self._is_auto("learning_rate"):
            check_number("learning_rate", self.learning_rate, above=0, high=1e30)
        if not self._is_auto("negatives"):
            check_integer("negatives", self.negatives, 0, MAX_NEGATIVES)
        if self.architecture == MINIBATCH and (
            self.objective != "negative"
            or self.window is None
            or self.init is not None
            or self.dim < 2
        ):
            raise ValueError(
                f'architecture={MINIBATCH!r} needs objective="negative", a window that is a '
                'number, no init, and 2 or more dimensions; use "cbow" or "skipgram"'
            )
        if self.objective == "negative" and self.negatives == 0:
            raise ValueError(
                'negatives=0 leaves objective="negative" nothing to learn from; '
                'use at least 1, or objective="hierarchical"'
            )
        if self.subwords is not None:
            check_ngram_lengths(self.subwords)
        check_integer("buckets", self.buckets, 1, MAX_BUCKETS)
        if self.half_life is not None:
            check_number("half_life", self.half_life, above=0)
        check_init(self.init, self.freeze, self.dim)
        check_run_options(self.checkpoint, self.callback)
        if self.client is not None and (self.subwords or self.objective != "negative"):
            option = "subwords" if self.subwords else f"objective={self.objective!r}"
            raise ValueError(f"client= trains plain negative sampling only, and not {option}")

    def _check_fixed_options(self) -> None:
        """Raise if an option that shapes the weights has changed since the last fit."""
        options = self._storable_options()
        for name in FIXED_OPTIONS:
            fitted = self._fitted_options[name]
            if options[name] != fitted:
                raise ValueError(
                    f"{name} is {options[name]!r}, but the model was trained with {fitted!r}"
                )

    def _is_auto(self, name: str) -> bool:
        if name == "learning_rate" and self.learning_rate is None:
            return True
        return name != "progress" and super()._is_auto(name)

    def _given_options(self) -> State:
        """Return the options that training reads, without those that are left to the fit."""
        names = Word2VecOptions._fields
        return {name: getattr(self, name) for name in names if not self._is_auto(name)}

    def _training_options(self, choices: State) -> tuple[Word2VecOptions, RunOptions]:
        """Return the plain records that training takes, with `choices` in place of each "auto"."""
        resolved = self._resolve_options(choices)
        options = Word2VecOptions(**resolved._given_options())
        if self._is_auto("learning_rate"):
            resolved.learning_rate = None  # A checkpoint records a chosen rate as None.
        return options, RunOptions.from_trainer(resolved)

    def _tokens_of(self, corpus: Corpus) -> NDArray[np.int32] | Shards:
        """Return the corpus's token ids: an array, or with a `client` shards on its cluster."""
        return corpus.ids if self.client is None else corpus._shards_on(self.client)

    def _read_further_text(self, source: Corpus | Source) -> Corpus:
        """Return a corpus with the model's own tokens and phrases, or raise if it cannot train."""
        tokenizer = tokenizer_of(self.vectors_)
        corpus = as_corpus(source, self.n_jobs, self.progress, self.client, tokenizer)
        given = corpus._tokenizer  # It can differ only if `source` is already a corpus.
        are_both_named = tokenizer.splitter.name and given.splitter.name
        if are_both_named and (
            given.splitter.name != tokenizer.splitter.name or given.lowercase != tokenizer.lowercase
        ):
            raise ValueError(
                f"the model's text was read with tokenizer={tokenizer.splitter.name!r} and "
                f"lowercase={tokenizer.lowercase}; make this Corpus with the same"
            )
        corpus._vocabulary.check_not_empty()
        n_ids = len(corpus.ids if corpus._shards is None else corpus._shards)
        if n_ids == 2 * corpus.n_tokens:  # A line end follows every token.
            raise no_pairs_error(self.min_count)
        if given.phrases == tokenizer.phrases:
            return corpus
        return corpus._join_phrases(tokenizer.phrases, count_threads(self.n_jobs))

    def _train_further(self, corpus: Corpus) -> TrainedWord2Vec:
        """Return the model that results from adding a text to the vocabulary and training on it."""
        earlier = self._fit
        tokenizer = tokenizer_of(earlier.vectors)
        vocabulary, rows = earlier.vocabulary.add_text(
            corpus._vocabulary, tokenizer, min_count=self.min_count, max_vocab=self.max_vocab
        )
        n_words = len(vocabulary.words.keys)
        text_counts = np.bincount(rows, corpus.counts, n_words)[:n_words]
        log_info(
            "Word2Vec: %d words, of which %d are new, cover %d of %d tokens",
            n_words,
            n_words - len(earlier.vectors),
            text_counts.sum(),
            corpus.n_tokens,
        )
        tokens = self._tokens_of(corpus)
        choices = choose_for_update(self._given_options(), self.options_, vocabulary.words.counts)
        trained = fit_word2vec(
            *self._training_options(choices),
            map_ids(tokens, rows) if isinstance(tokens, np.ndarray) else tokens.map_ids(rows),
            vocabulary=vocabulary,
            text_counts=text_counts,
            tokenizer=tokenizer,
            earlier=earlier,
        )
        if any(trained.losses):
            return trained
        # No two words met, so the new words go on waiting, and only the counts change.
        vocabulary, _ = earlier.vocabulary.add_text(
            corpus._vocabulary, tokenizer, min_count=self.min_count, max_vocab=len(earlier.vectors)
        )
        return earlier._replace(
            vectors=with_counts(earlier.vectors, vocabulary.words.counts),
            vocabulary=vocabulary,
            losses=trained.losses,
            run_id=trained.run_id,
        )

    def _nothing_trained_error(self, corpus: Corpus, n_words: int) -> ValueError:
        """Return the error for a fit without one example, blaming the text or the subsampling."""
        is_word = corpus.ids[corpus.ids < n_words] >= 0  # The rest are line ends.
        if not (is_word[1:] & is_word[:-1]).any():
            return no_pairs_error(self.min_count)
        subsample = self._chosen_options.get("subsample", self.subsample)
        return ValueError(
            f"subsample={subsample} left no two words on one line of so small a corpus; "
            "pass subsample=0"
        )

    def _set_trained(self, trained: TrainedWord2Vec) -> None:
        """Set every fitted attribute from the result of training or loading."""
        self._set_vectors(trained.vectors)
        self._fit = trained
        self.loss_curve_ = trained.losses
        counts = trained.vocabulary.words.counts
        self._objective = make_objective(self.options_, counts, trained.tree)

    def __setstate__(self, state: State) -> None:
        """Restore a pickle, and bring one from an earlier version up to date."""
        super().__setstate__(state)
        if "_fit" not in state:
            return
        words, waiting = self._fit.vocabulary
        if isinstance(waiting, Vocabulary):  # Pickles from the time of format 1 spell these out.
            vocabulary = GrowingVocabulary(words, HashedCounts.from_vocabulary(waiting))
            self._fit = self._fit._replace(vocabulary=vocabulary)
        # The pickled objective may have attributes under earlier names, so it is made anew.
        self._objective = make_objective(self.options_, words.counts, self._fit.tree)

    def _state(self) -> State:
        return super()._state() | trained_state(self._fit)

    @classmethod
    def _load_foreign(cls, name: str, file: io.BufferedReader) -> Self:
        """Open a model that gensim or fastText trained."""
        from fastvec.embed.word2vec.importing import import_model

        options, trained = import_model(name, file)
        model = cls._from_options(options)
        model._set_trained(trained)
        return model

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model.subwords = model.subwords and tuple(model.subwords)  # JSON has only lists.
        model._set_trained(read_trained(state, model.vectors_, model.options_))
        return model
