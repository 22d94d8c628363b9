"""Word2vec (Mikolov et al. 2013)."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from fastvec.core.checks import check_choice, check_integer, check_number
from fastvec.core.container import State, checked
from fastvec.core.keys import Key
from fastvec.core.memory import check_fits, padded_rows, unpad
from fastvec.core.progress import progress_bar
from fastvec.core.threads import blas_threads, count_threads, map_threads
from fastvec.embed.objectives import OBJECTIVES, Objective, keep_probabilities
from fastvec.embed.schedule import Job, Schedule
from fastvec.embed.trainer import (
    MAX_WINDOW,
    Trainer,
    check_not_diverged,
    no_pairs,
    random_start,
    word_vectors,
)
from fastvec.text.corpus import Corpus, as_corpus
from fastvec.text.sources import Source
from fastvec.vectors.sentences import known_rows
from fastvec.vectors.vectors import Vectors

DEFAULT_RATES = {"skipgram": 0.025, "cbow": 0.05}
MAX_NEGATIVES = 1000
LINE_CONTEXTS = 100  # as in windows.pxd; only to estimate the work


@dataclass(eq=False, repr=False)
class Word2Vec(Trainer):
    """Learns vectors by predicting words from their neighbours.

    One thread and a `random_state` give the same vectors every time. Several threads race, so
    their vectors differ from run to run, at the same quality.

    Attributes:
        architecture: "skipgram" predicts from each neighbour, "cbow" from their mean.
        objective: "negative" sampling, a "hierarchical" Huffman softmax, or the full "softmax",
            which suits up to about 10,000 words.
        window: the most neighbours on either side; None is the whole line.
        negatives: noise words for each prediction.
        noise_exponent: they are drawn in proportion to this power of their count.
        subsample: words with a larger share of the text are thinned out; 0 keeps all.
        learning_rate: where the linear fall starts; None is 0.025, or 0.05 for CBOW.
        vectors_: the result of `fit`.
        loss_curve_: the mean loss of a prediction in each epoch.
    """

    _kind = "Word2Vec"

    _: KW_ONLY
    architecture: Literal["skipgram", "cbow"] = "skipgram"
    objective: Literal["negative", "hierarchical", "softmax"] = "negative"
    window: int | None = 5
    negatives: int = 5
    noise_exponent: float = 0.75
    subsample: float = 1e-3
    epochs: int = 5
    learning_rate: float | None = None

    def fit(self, source: Corpus | Source) -> "Word2Vec":
        """Learn a vector for each frequent word. An earlier fit is replaced only on success."""
        self.check_options()
        corpus = as_corpus(source, self.n_jobs, self.progress)
        n_words = corpus.count_words(self.min_count, self.max_vocab)
        if n_words < 2:
            raise ValueError(
                f"only {corpus.keys[0]!r} is left by min_count={self.min_count} and "
                f"max_vocab={self.max_vocab}; word2vec needs two words to tell apart"
            )
        check_fits(8 * n_words * self.dim, "the weights", "raise min_count or lower dim")
        rng = np.random.default_rng(self.random_state)
        inputs, outputs = padded_rows(n_words, self.dim), padded_rows(n_words, self.dim)
        random_start(inputs, self.dim, rng)
        objective = self._new_objective(corpus.counts[:n_words].copy())
        losses = self._train(corpus, objective, inputs, outputs, rng)

        self._finish(word_vectors(corpus, unpad(inputs, self.dim)))
        self.loss_curve_, self._outputs = losses, unpad(outputs, self.dim)
        return self

    @property
    def context_vectors_(self) -> Vectors:
        """The output row of each word: what its neighbours' vectors are multiplied by."""
        words = self.vectors_
        if self._fitted_options["objective"] == "hierarchical":
            raise AttributeError("the hierarchical objective has rows for tree nodes, not words")
        return Vectors._wrap(words.keys(), self._outputs, words.counts, words._tokenizer)

    def predict(self, context: Key | Iterable[Key], k: int = 10) -> list[tuple[Key, float]]:
        """Return the `k` likeliest words amid the given ones, with their probabilities.

        Unknown words are passed over, as in training, unless no word is known. A string is split
        by the training tokenizer. The probabilities are those of the text after subsampling.
        """
        check_integer("k", k, 0)
        words = self.vectors_
        rows = known_rows(words, context)
        assert words.counts is not None
        objective = Word2Vec(**self._fitted_options)._new_objective(words.counts)
        scores = self._outputs @ words.matrix[rows].mean(axis=0)
        logs = objective.log_weights(scores.astype(np.float64))
        weights = np.exp(logs - logs.max())
        best = np.argsort(-weights, kind="stable")[:k]
        return list(
            zip(words.keys().at(best), (weights[best] / weights.sum()).tolist(), strict=True)
        )

    def check_options(self) -> None:
        super().check_options()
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

    def _new_objective(self, counts: np.ndarray) -> Objective:
        return OBJECTIVES[self.objective](counts, self.negatives, self.noise_exponent)

    def _train(
        self,
        corpus: Corpus,
        objective: Objective,
        inputs: np.ndarray,
        outputs: np.ndarray,
        rng: np.random.Generator,
    ) -> list[float]:
        """Run every epoch on the padded matrices, in place, and return the epochs' losses."""
        cbow = self.architecture == "cbow"
        rate = self.learning_rate or DEFAULT_RATES[self.architecture]
        n_contexts = LINE_CONTEXTS if self.window is None else self.window + 1
        n_pairs = 1 if cbow else n_contexts
        cost = inputs.shape[1] * (n_contexts + objective.rows_per_word(n_pairs))
        schedule = Schedule(len(corpus.ids), self.epochs, cost)
        n_threads = min(count_threads(self.n_jobs), schedule.jobs_per_epoch)

        keep = keep_probabilities(objective.counts, self.subsample)
        shares = keep * objective.counts / (keep * objective.counts).sum()
        new_worker = objective.worker_type(shares, self.dim, n_pairs, n_threads)
        arrays = corpus.ids, (keep * (2**32 - 1)).astype(np.uint32), inputs, outputs
        options = {"dim": self.dim, "window": self.window or 0, "cbow": cbow}
        workers = [
            new_worker(*arrays, **options, max_segment=schedule.segment) for _ in range(n_threads)
        ]

        def work(worker: Any, job: Job) -> tuple[Job, tuple[float, int]]:
            return job, worker.train(job.segments, job.rates, job.seed)

        totals: list[np.ndarray] = []  # of each epoch: the loss, and the predictions
        with (
            blas_threads(1) if objective.uses_blas else nullcontext(),
            progress_bar(self.progress, "training", self.epochs * len(corpus.ids), "words") as bar,
            map_threads(work, schedule.jobs(rate, rng), workers) as results,
        ):
            for job, result in results:
                if job.epoch == len(totals):
                    totals.append(np.zeros(2))
                totals[-1] += result
                check_not_diverged(rate, inputs[0], outputs[0])
                bar.set_postfix_str(f"loss {result[0] / max(result[1], 1):.3f}", refresh=False)
                bar.update(int(np.diff(job.segments).sum()))
        for worker in workers:
            worker.flush()
        check_not_diverged(rate, inputs, outputs)
        if not any(n for _, n in totals):
            raise self._nothing_trained(corpus, len(inputs))
        return [float(loss / max(n, 1)) for loss, n in totals]

    def _nothing_trained(self, corpus: Corpus, n_words: int) -> ValueError:
        is_word = corpus.ids[corpus.ids < n_words] >= 0
        if not (is_word[1:] & is_word[:-1]).any():
            return no_pairs(self.min_count)
        return ValueError(
            f"subsample={self.subsample} left no two words on one line of so small a corpus; "
            "pass subsample=0"
        )

    def _state(self) -> State:
        return super()._state() | {"loss_curve": self.loss_curve_, "outputs": self._outputs}

    @classmethod
    def _from_state(cls, state: State) -> "Word2Vec":
        model = super()._from_state(state)
        model._outputs = checked(state["outputs"], np.float32, *model.vectors_.matrix.shape)
        model.loss_curve_ = state["loss_curve"]
        return model
