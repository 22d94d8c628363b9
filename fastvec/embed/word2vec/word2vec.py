"""Word2vec (Mikolov et al. 2013), with fastText's subwords (Bojanowski et al. 2017)."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastvec.core.keys import Key
from fastvec.core.state import Absent, State, check_layout, checked_array
from fastvec.core.threads import ThreadLimit, blas_threads, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.checkpoint import check_run_options
from fastvec.embed.pretrained import check_init
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.trainer import MAX_WINDOW, no_pairs
from fastvec.embed.word2vec.fitting import DEFAULT_RATES, Fit, fit_word2vec, new_objective
from fastvec.embed.word2vec.lexicon import HashedTally, Lexicon, Tally
from fastvec.embed.word2vec.parameters import Word2VecParameters
from fastvec.io.checksums import verify_mapped
from fastvec.io.files import PathLike
from fastvec.io.formats import fasttext
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoded_text import map_ids
from fastvec.text.sources.reading import Source
from fastvec.vectors.internal import tokenizer_of, with_counts, wrap_vectors
from fastvec.vectors.sentences import find_context_rows
from fastvec.vectors.subwords.fasttext import save_fasttext
from fastvec.vectors.subwords.subwords import MAX_BUCKETS, MAX_NGRAM
from fastvec.vectors.vectors import Vectors

OBJECTIVES = ["negative", "hierarchical", "softmax"]
MAX_NEGATIVES = 1000
FIXED_OPTIONS = ["dim", "objective", "subwords", "buckets"]  # they shape the weights


@dataclass(eq=False, repr=False)
class Word2Vec(Word2VecParameters):
    """Learns vectors by predicting words from their neighbours.

    With a `random_state`, the same text, threads and instruction set give the same bytes.

    Attributes:
        architecture: "skipgram" predicts from each neighbour, "cbow" from their mean.
        objective: "negative" sampling, a "hierarchical" Huffman softmax, or the full "softmax",
            which suits up to about 10,000 words.
        window: the most neighbours on either side; None is the whole line.
        negatives: noise words for each prediction.
        noise_exponent: they are drawn in proportion to this power of their count.
        subsample: words with a larger share of the text are thinned out; 0 keeps all.
        learning_rate: where the linear fall starts; None is 0.025, or 0.05 for CBOW or subwords.
            A single epoch without subwords holds it, up to 0.05, until the last fifth of the text.
        subwords: the shortest and longest character n-grams that make up a word, such as (3, 6).
        buckets: n-grams are hashed into this many, of which only those in use take memory.
        init: vectors to start from; words that they lack start at random.
        freeze: keys whose vectors must not move; True is all that are in `init`.
        checkpoint: a file to save the run in, and to resume it from if it exists.
        callback: gets `(epoch, loss, vectors)` after each epoch; True stops the run.
        client: a `distributed.Client`, to train on its cluster.
        vectors_: the result of `fit`.
        loss_curve_: the mean loss of a prediction in each epoch of the latest call.
    """

    def fit(self, source: Corpus | Source, y: object = None) -> "Word2Vec":
        """Learn a vector for each frequent word. An earlier fit is replaced only on success."""
        with self._fitting(reset=False):
            corpus = as_corpus(source, self.n_jobs, self.progress, self.client)
            n_words = corpus._vocabulary.count_frequent(self.min_count, self.max_vocab)
            if n_words < 2:
                raise ValueError(
                    f"only {corpus.keys[0]!r} is left by min_count={self.min_count} and "
                    f"max_vocab={self.max_vocab}; word2vec needs two words to tell apart"
                )
            lexicon = Lexicon.of(corpus, n_words)
            fit = fit_word2vec(
                self, self._tokens(corpus), lexicon, lexicon.words.counts, corpus._tokenizer, None
            )
            if not any(fit.losses):
                raise self._nothing_trained(corpus, n_words)
            return self._keep(fit)

    def partial_fit(self, source: Corpus | Source) -> "Word2Vec":
        """Go on training with a further text, which is split as the first was.

        Old words keep their rows. Words join them once their count over all texts reaches
        `min_count`. After an error the model is as it was.
        """
        if not hasattr(self, "vectors_"):
            return self.fit(source)
        with self._fitting(reset=False):
            for name in FIXED_OPTIONS:
                if (fitted := self._fitted_options[name]) != (
                    given := self._storable_options()[name]
                ):
                    raise ValueError(
                        f"{name} is {given!r}, but the model was trained with {fitted!r}"
                    )
            verify_mapped(self._fit.outputs)  # An update reads all of a loaded model.
            corpus, earlier = self._further_text(source), self._fit
            rules = tokenizer_of(self.vectors_)
            lexicon, rows = earlier.lexicon.grown(corpus, self.min_count, self.max_vocab, rules)
            n_words, tokens = len(lexicon.words.keys), self._tokens(corpus)
            tokens = map_ids(tokens, rows) if self.client is None else tokens.map_ids(rows)
            counts = np.bincount(rows, corpus.counts, n_words)[:n_words]
            fit = fit_word2vec(self, tokens, lexicon, counts, rules, earlier)
            if not any(
                fit.losses
            ):  # no two words met, so the new ones wait, and only counts change
                lexicon, old = (
                    earlier.lexicon.grown(corpus, self.min_count, 1, rules)[0],
                    earlier.vectors,
                )
                vectors = with_counts(old, lexicon.words.counts)
                fit = Fit(vectors, earlier.outputs, lexicon, earlier.tree, fit.losses, fit.name)
            return self._keep(fit)

    @property
    def context_vectors_(self) -> Vectors:
        """The output row of each word: what its neighbours' vectors are multiplied by."""
        words = self.vectors_
        if self._fit.tree:
            raise AttributeError("the hierarchical objective has rows for tree nodes, not words")
        return wrap_vectors(
            words.keys(), self._fit.outputs, counts=words.counts, tokenizer=tokenizer_of(words)
        )

    def predict(self, context: Key | Iterable[Key], k: int = 10) -> list[tuple[Key, float]]:
        """Return the `k` likeliest words amid the given ones, with their probabilities.

        Unknown words are passed over, as in training, unless no word is known. A string is split
        by the training tokenizer. The probabilities are those of the text after subsampling.
        """
        words = self.vectors_
        rows = find_context_rows(words, context)
        mean = np.add.reduce(words.matrix.take(rows, axis=0)) / len(rows)
        # Setting BLAS's threads takes as long as a small prediction, so the default leaves them.
        with nullcontext() if self.n_jobs == -1 else blas_threads(count_threads(self.n_jobs)):
            scores = self._fit.outputs @ mean
        return self._objective.logits(scores).top_k(words.keys(), k)

    def save(self, path: PathLike, format: str = "fv") -> None:
        """Write the whole trainer as `.fv`, or with `format="fasttext"` as fastText's `.bin`."""
        check_choice("format", format, ["fv", "fasttext"])
        if format == "fv":
            return super().save(path)
        words, options = self.vectors_, Word2Vec(**self._fitted_options)
        settings = fasttext.TrainingSettings(
            options.window or MAX_WINDOW,
            options.epochs,
            options.min_count,
            options.negatives,
            fasttext.LOSSES[options.objective],
            fasttext.MODELS[options.architecture],
            options.subsample,
        )
        # fastText builds a tree of its own, which our nodes would not fit.
        outputs = None if self._fit.tree else self._fit.outputs
        with ThreadLimit(self.n_jobs):
            return save_fasttext(words, path, outputs, settings)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        fit = state.get("_fit")
        if fit and isinstance(fit.lexicon.waiting, Tally):
            # Pickles from the time of format 1 spell the waiting words out.
            lexicon = Lexicon(fit.lexicon.words, HashedTally.of(*fit.lexicon.waiting))
            self._fit: Fit = self._fit._replace(lexicon=lexicon)

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("architecture", self.architecture, DEFAULT_RATES)
        check_choice("objective", self.objective, OBJECTIVES)
        check_integer("epochs", self.epochs, 1)
        check_number("noise_exponent", self.noise_exponent)
        check_number("subsample", self.subsample, low=0, high=1)
        if self.window is not None:
            check_integer("window (None is the whole line)", self.window, 1, MAX_WINDOW)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, above=0, high=1e30)
        check_integer("negatives", self.negatives, 0, MAX_NEGATIVES)
        if self.objective == "negative" and self.negatives == 0:
            raise ValueError(
                'negatives=0 leaves objective="negative" nothing to learn from; '
                'use at least 1, or objective="hierarchical"'
            )
        if self.subwords is not None:
            if not isinstance(self.subwords, tuple | list) or len(self.subwords) != 2:
                raise TypeError(
                    f"subwords must be None or two lengths, as (3, 6); got {self.subwords!r}"
                )
            shortest = check_integer("subwords' shortest length", self.subwords[0], 1, MAX_NGRAM)
            check_integer("subwords' longest length", self.subwords[1], shortest, MAX_NGRAM)
        check_integer("buckets", self.buckets, 1, MAX_BUCKETS)
        check_init(self.init, self.freeze, self.dim)
        check_run_options(self.checkpoint, self.callback)
        if self.client is not None and (self.subwords or self.objective != "negative"):
            option = "subwords" if self.subwords else f"objective={self.objective!r}"
            raise ValueError(f"client= trains plain negative sampling only, and not {option}")

    def _further_text(self, source: Corpus | Source) -> Corpus:
        rules = tokenizer_of(self.vectors_)
        corpus = as_corpus(source, self.n_jobs, self.progress, self.client, rules)
        theirs = corpus._tokenizer
        is_comparable = rules.splitter.name and theirs.splitter.name
        if is_comparable and (theirs.splitter.name, theirs.lowercase) != (
            rules.splitter.name,
            rules.lowercase,
        ):
            raise ValueError(
                f"the model's text was read with tokenizer={rules.splitter.name!r} and "
                f"lowercase={rules.lowercase}; make this Corpus with the same"
            )
        corpus._vocabulary.check_not_empty()
        if len(corpus.ids if corpus._shards is None else corpus._shards) == 2 * corpus.n_tokens:
            raise no_pairs(self.min_count)
        if theirs.phrases == rules.phrases:
            return corpus
        return corpus._join_phrases(rules.phrases, count_threads(self.n_jobs))

    def _tokens(self, corpus: Corpus) -> Any:
        return corpus.ids if self.client is None else corpus._shards_on(self.client)

    def _keep(self, fit: Fit) -> "Word2Vec":
        self._set_vectors(fit.vectors)
        self._fit, self.loss_curve_ = fit, fit.losses
        self._objective = new_objective(self, fit.lexicon.words.counts, fit.tree)
        return self

    def _nothing_trained(self, corpus: Corpus, n_words: int) -> ValueError:
        is_word = corpus.ids[corpus.ids < n_words] >= 0
        if not (is_word[1:] & is_word[:-1]).any():
            return no_pairs(self.min_count)
        return ValueError(
            f"subsample={self.subsample} left no two words on one line of so small a corpus; "
            "pass subsample=0"
        )

    def _state(self) -> State:
        state, fit = super()._state(), self._fit
        return state | {
            "loss_curve": fit.losses,
            "outputs": fit.outputs,
            "waiting": fit.lexicon.waiting.state(),
            "tree": fit.tree and fit.tree._asdict(),
            "run": fit.name,
        }

    @classmethod
    def _from_state(cls, state: State) -> "Word2Vec":
        model = super()._from_state(state)
        vectors, tree = model.vectors_, None
        model.subwords = model.subwords and tuple(model.subwords)
        words = Tally(vectors.keys(), checked_array(vectors.counts, np.int64, len(vectors)))
        if len(vectors) < 2 or words.counts.min() < 1 or vectors.dim != model.dim:
            raise ValueError("its vectors do not fit its options")
        if model.objective == "hierarchical":
            check_layout(state, {"tree": (dict, Absent)})
            tree = (
                HuffmanTree(**state["tree"])
                if "tree" in state
                else HuffmanTree.huffman(words.counts)
            )
            checked_array(tree.paths()[0], np.int64, len(vectors) + 1)
        outputs = checked_array(state["outputs"], np.float32, *vectors.matrix.shape)
        lexicon = Lexicon(words, HashedTally.from_state(state.get("waiting")))
        return model._keep(
            Fit(vectors, outputs, lexicon, tree, state["loss_curve"], state.get("run"))
        )
