"""Doc2Vec, or paragraph vectors (Le and Mikolov 2014)."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys
from fastvec.core.logging import log_info
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.checkpoint import Callback, RunOptions, check_run_options
from fastvec.embed.doc2vec.defaults import choose_min_count, choose_options
from fastvec.embed.doc2vec.fitting import Doc2VecOptions, fit_doc2vec
from fastvec.embed.doc2vec.inference import MAX_EPOCHS, MAX_NEGATIVES, MAX_RATE, Inference
from fastvec.embed.doc2vec.sources import check_keys, untag
from fastvec.embed.docstrings import TRAINER_ENTRIES
from fastvec.embed.trainer import MAX_WINDOW, Auto, AutoTrainer
from fastvec.io.paths import PathLike
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoded_text import map_ids
from fastvec.text.sources.reading import Source
from fastvec.text.splitters import SplitFunction
from fastvec.text.tokenizer import DEFAULT_TOKENIZER
from fastvec.vectors.internal import wrap_vectors
from fastvec.vectors.sentences import choose_tokenizer, look_up_texts, split_lists
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from sklearn.utils import Tags
    from typing_extensions import Self

    from fastvec.io.formats.gensim.saved_object import SavedObject

ENTRIES = {
    "source": """
        source : Corpus, path or iterable
            The documents: a `Corpus`, or anything that `Corpus` reads, such as a file with one on
            each line, or an iterable of strings, of lists of tokens or of gensim's
            `TaggedDocument`.
    """,
    "keys": """
        keys : iterable of str or of int, optional
            A distinct key for each document. By default it is the document's number from 0, or its
            tag.
    """,
}


@fill_docstring(TRAINER_ENTRIES)
@dataclass(eq=False, repr=False)
class Doc2Vec(AutoTrainer):
    """Learns a vector for each document, by predicting the document's words from it.

    Training learns the rows of the words. `transform` then finds any text's vector against those,
    and `documents_` holds what it gives for the training texts, so the two are in one space.

    The options that are "auto" follow the text, and `options_` shows what was chosen. With an
    integer `random_state`, the same text, threads and instruction set give the same bytes.

    Parameters
    ----------
    dim : int, default 100
        The length of a vector.
    min_count : int or "auto", default "auto"
        Words that occur less often are ignored. "auto" is 1 below 20,000 tokens, 2 below 10
        million, and otherwise 5.
    {max_vocab}
    {n_jobs}
    {random_state}
    {progress}
    architecture : "dbow" or "dm", default "dbow"
        In DBOW, the distributed bag of words, a document's vector alone predicts its words. In DM,
        distributed memory, it is averaged with the vectors of each word's neighbours.
    train_words : bool, default False
        Whether DBOW also trains word vectors by skip-gram, which takes several times as long. DM
        always trains them.
    window : int, default 5
        The most neighbours on either side of a word, in DM and with `train_words`.
    negatives : int, default 5
        The number of negative samples for each prediction.
    noise_exponent : float, default 0.5
        Negative samples are drawn with probability proportional to `count ** noise_exponent`.
    subsample : float or "auto", default "auto"
        Words that make up a larger fraction of the text are randomly thinned out. 0 keeps all.
        "auto" is 1.5 over the number of words, but at least 1e-4.
    epochs : int or "auto", default "auto"
        The number of passes over the text. "auto" falls from 60 at 30,000 tokens to 5 at a hundred
        million, and is higher for short documents.
    learning_rate : float, default 0.06
        The rate at the start, from which it falls linearly. Rare words and short documents take
        larger steps, and frequent words smaller ones.
    tokenizer : "whitespace", "words", "chinese", "icu", callable or None, default None
        Splits a string into tokens, as in `Corpus`. None splits as a given `Corpus` was split, and
        otherwise at white space.
    lowercase : bool or None, default None
        Whether every token is lowered. None does as a given `Corpus` did, and otherwise keeps the
        case.
    {checkpoint}
    callback : callable or None, default None
        Is called with `(epoch, loss, word_vectors)` after each epoch, counting from 1. If it
        returns True, training stops.

    Attributes
    ----------
    documents_ : Vectors
        The vector of each document under its key, in their order. One without a known word has
        zeros.
    vectors_ : Vectors
        The vector of each word, in the space of the documents. In plain DBOW it is the word's
        output row, which is near the documents that favour the word.
    loss_curve_ : list of float
        The mean loss of a prediction in each epoch.
    options_ : dict
        The options of the fit, with the chosen value in place of each "auto".

    Examples
    --------
    >>> import fastvec as fv
    >>> texts = ["the cat purrs", "a cat naps and purrs", "the car honks", "a car stops and honks"]
    >>> model = fv.Doc2Vec(8, random_state=0).fit(texts, keys=["purr", "nap", "honk", "stop"])
    >>> model.documents_.matrix.shape
    (4, 8)
    >>> new = model.transform(["my cat naps"])
    >>> model.documents_.most_similar(new[0], 1)[0][0]
    'nap'
    """

    client: ClassVar[None] = (
        None  # `RunOptions` asks for it, and there is no training on a cluster.
    )

    _: KW_ONLY
    min_count: int | Auto = "auto"  # type: ignore[assignment]
    architecture: Literal["dbow", "dm"] = "dbow"
    train_words: bool = False
    window: int = 5
    negatives: int = 5
    noise_exponent: float = 0.5
    subsample: float | Auto = "auto"
    epochs: int | Auto = "auto"
    learning_rate: float = 0.06
    tokenizer: str | SplitFunction | None = None
    lowercase: bool | None = None
    checkpoint: PathLike | None = None
    callback: Callback | None = None

    if TYPE_CHECKING:
        documents_: Vectors = field(init=False)
        loss_curve_: list[float] = field(init=False)
        _inference: Inference | str = field(init=False)  # or why gensim's model has none

    @fill_docstring(ENTRIES)
    def fit(self, source: Corpus | Source, keys: Iterable[Key] | None = None) -> Self:
        """Learn a vector for each document. An earlier fit is replaced only on success.

        Parameters
        ----------
        {source}
        {keys}

        Returns
        -------
        self
            This model, with `documents_` and `vectors_`.
        """
        with self._fitting(reset=False):
            corpus, document_keys = self._read_documents(source, keys)
            min_count = choose_min_count(corpus) if self._is_auto("min_count") else self.min_count
            n_words = corpus._vocabulary.count_frequent(int(min_count), self.max_vocab)
            if n_words < 2:
                raise ValueError(
                    f"only {corpus.keys[0]!r} is left by min_count={min_count} and "
                    f"max_vocab={self.max_vocab}; Doc2Vec needs two words to tell apart"
                )
            log_info("Doc2Vec: %d documents, %d words", corpus.n_documents, n_words)
            resolved = self._resolve_options(choose_options(corpus, n_words))
            options = Doc2VecOptions(*(getattr(resolved, name) for name in Doc2VecOptions._fields))
            inference, losses = fit_doc2vec(
                options, RunOptions.from_trainer(resolved), corpus, n_words
            )
            if not any(losses):
                raise ValueError(
                    f"subsample={options.subsample} left no word of so small a corpus; "
                    "pass subsample=0"
                )
            matrix = inference.infer(
                corpus.ids, corpus._offsets, count_threads(self.n_jobs), progress=self.progress
            )
            self._set_vectors(inference.words)
            self.documents_ = wrap_vectors(document_keys, matrix)
            self.loss_curve_ = losses
            self._inference = inference
        return self

    @fill_docstring(ENTRIES)
    def fit_transform(
        self, source: Corpus | Source, y: object = None, *, keys: Iterable[Key] | None = None
    ) -> NDArray[np.float32]:
        """Fit, and return the documents' vectors, which are those that `transform` gives.

        Parameters
        ----------
        {source}
        {ignored_y}
        {keys}

        Returns
        -------
        ndarray of float32, shape (n_documents, dim)
            A copy of `documents_.matrix`.
        """
        return self.fit(source, keys).documents_.matrix.copy()

    def transform(
        self, texts: Corpus | Iterable[str | Sequence[Key]], *, epochs: int | None = None
    ) -> NDArray[np.float32]:
        """Return a vector for each text, in the space of `documents_`.

        A vector depends only on the text's known words. It has the same bytes in any batch, on any
        number of threads, and in any process with the same instruction set.

        Parameters
        ----------
        texts : Corpus, or iterable of str or of lists of tokens
            Strings are split as the training text was, unless `tokenizer` is set.
        epochs : int, optional
            The number of passes over each text. By default a shorter text gets more, and a model
            from gensim takes its own number.

        Returns
        -------
        ndarray of float32, shape (n_texts, dim)
            A row for each text. A text without a known word gets zeros.
        """
        self._check_fitted()
        if isinstance(self._inference, str):
            raise ValueError(self._inference)
        if isinstance(texts, str):
            raise ValueError("expected a list of texts; got one string, so write transform([text])")
        if epochs is not None:
            check_integer("epochs", epochs, 1, MAX_EPOCHS)
        with ThreadLimit(self.n_jobs):
            n_threads = count_threads(self.n_jobs)
            tokens, offsets = self._encode(texts, n_threads)
            return self._inference.infer(tokens, offsets, n_threads, epochs=epochs)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : None
            Not used. It lets the estimator stand in a scikit-learn pipeline.

        Returns
        -------
        ndarray of str
            "doc2vec0", "doc2vec1" and so on.
        """
        return np.array([f"doc2vec{column}" for column in range(self.vectors_.dim)], object)

    def _read_documents(
        self, source: Corpus | Source, keys: Iterable[Key] | None
    ) -> tuple[Corpus, Keys]:
        """Return the documents as a corpus, and the checked key of each."""
        given = None if keys is None else check_keys(keys)  # Reading may take far longer.
        tags: list[Key] = []
        source = untag(source, tags if given is None else None)
        if self.tokenizer is None and self.lowercase is None:
            corpus = as_corpus(source, self.n_jobs, self.progress)
        else:
            corpus = Corpus(
                source,
                tokenizer=self.tokenizer,
                lowercase=bool(self.lowercase),
                n_jobs=self.n_jobs,
                progress=self.progress,
            )
        if given is None:
            return corpus, check_keys(tags or range(corpus.n_documents))
        if len(given) != corpus.n_documents:
            raise ValueError(
                f"there are {len(given):,} keys for {corpus.n_documents:,} documents; each line or "
                "row is a document, an empty one too"
            )
        return corpus, given

    def _encode(self, texts: Any, n_threads: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return each token's row among the words or -1, and where each text starts."""
        words = self.vectors_
        tokenizer = choose_tokenizer(words, self.tokenizer, self.lowercase)
        is_encoded = isinstance(texts, Corpus) and texts._tokenizer == tokenizer
        if is_encoded and texts.keys.integer == words.keys().integer:
            corpus = as_corpus(texts, self.n_jobs, progress=False)
            return map_ids(corpus.ids, words.keys().find(corpus.keys)), corpus._offsets
        texts = untag(texts)
        if self.tokenizer is not None:
            texts = split_lists(texts, tokenizer)
        tokens, rows, _ = look_up_texts(words, texts, tokenizer, n_threads)
        return rows.astype(np.int32)[tokens.ids], tokens.offsets

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("architecture", self.architecture, ["dbow", "dm"])
        check_choice("train_words", self.train_words, [False, True])
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_integer("negatives", self.negatives, 1, MAX_NEGATIVES)
        check_number("noise_exponent", self.noise_exponent, low=-100, high=100)
        if not self._is_auto("subsample"):
            check_number("subsample", self.subsample, low=0, high=1)
        if not self._is_auto("epochs"):
            check_integer("epochs", self.epochs, 1)
        check_number("learning_rate", self.learning_rate, above=0, high=MAX_RATE)
        check_choice("lowercase", self.lowercase, [None, False, True])
        DEFAULT_TOKENIZER.with_overrides(self.tokenizer)
        check_run_options(self.checkpoint, self.callback)

    def _check_min_count(self) -> None:
        if not self._is_auto("min_count"):
            super()._check_min_count()

    def _is_auto(self, name: str) -> bool:
        return name not in ("progress", "tokenizer") and super()._is_auto(name)

    def _storable_options(self) -> State:
        """Leave out a tokenizer that is a function, as a saved `Corpus` does."""
        options = super()._storable_options()
        return options | {"tokenizer": None} if callable(self.tokenizer) else options

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import TransformerTags  # Only scikit-learn calls this method.

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _state(self) -> State:
        state = super()._state()
        inference = self._inference
        # These two say how `transform` splits, so they may be set after the fit.
        splitting = {name: self._storable_options()[name] for name in ("tokenizer", "lowercase")}
        return state | {
            "options": state["options"] | splitting,
            "documents": self.documents_._state(),
            "loss_curve": self.loss_curve_,
            "inference": inference if isinstance(inference, str) else inference.state(),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model.documents_ = Vectors._from_state(state["documents"])
        if not model.documents_.dim == model.vectors_.dim == model.dim:
            raise ValueError("its vectors do not fit its options")
        model.loss_curve_ = state["loss_curve"]
        inference = state["inference"]
        if not isinstance(inference, str):
            inference = Inference.from_state(inference, model.vectors_)
        model._inference = inference
        return model

    @classmethod
    def _load_foreign(cls, name: str, file: io.BufferedReader) -> Self:
        """Open a model that gensim saved."""
        from fastvec.io.formats.gensim.saved_object import read_object
        from fastvec.io.formats.gensim.signature import is_pickle

        if not is_pickle(file):
            raise ValueError("it is not a .fv file or gensim's model, and so holds no Doc2Vec")
        return cls._from_gensim(read_object(name, file))

    @classmethod
    def _from_gensim(cls, saved: SavedObject) -> Self:
        from fastvec.embed.doc2vec.importing import import_model

        imported = import_model(saved)
        model = cls._from_options(imported.options)
        model._set_vectors(imported.words)
        model.documents_ = imported.documents
        model.loss_curve_ = []
        model._inference = imported.inference
        return model
