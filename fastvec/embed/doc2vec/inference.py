"""Finds the vector of any text, given the trained rows of the words."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.doc2vec.inference import Inferrer
from fastvec._native.sgd import alias
from fastvec.core.memory import align_arrays, check_fits_memory, padded_rows
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import run_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.sgd.objectives import negative_probabilities
from fastvec.embed.sgd.schedule import JOB_PRODUCTS
from fastvec.embed.trainer import MAX_WEIGHT, MAX_WINDOW
from fastvec.embed.word2vec.windows import WindowExamples
from fastvec.io.checksums import verify_mapped
from fastvec.vectors.vectors import Vectors

MAX_NEGATIVES = 1000
MAX_EPOCHS = 1_000_000
MAX_RATE = 1000
INFERENCE_JOB_PRODUCTS = JOB_PRODUCTS / 16  # Short jobs let a small batch use every thread.


class InferenceSettings(NamedTuple):
    """All the numbers that decide a text's vector. src_c/doc2vec/inference.pyx explains them.

    A model keeps its own, so that later defaults do not move its vectors.
    """

    window: int  # 0 for DBOW
    shrinks_windows: bool
    sums_inputs: bool
    negatives: int  # 0 for a model that has only a tree
    noise_exponent: float
    subsample: float
    epochs: int
    max_examples: float
    max_draws: float
    first_rate: float
    last_rate: float
    full_rate_examples: float
    weight_decay: float
    max_score: float
    seed: int

    @classmethod
    def from_state(cls, state: State) -> InferenceSettings:
        """Return settings that come from a file. Wrong ones raise `ValueError`."""
        try:
            settings = cls(**state)
            check_integer("window", settings.window, 0, MAX_WINDOW)
            check_integer("negatives", settings.negatives, 0, MAX_NEGATIVES)
            check_integer("epochs", settings.epochs, 1, MAX_EPOCHS)
            check_integer("seed", settings.seed, 0, 2**63)
            check_number("noise_exponent", settings.noise_exponent, low=-100, high=100)
            check_number("subsample", settings.subsample, low=0, high=1)
            check_number("first_rate", settings.first_rate, low=0, high=MAX_RATE)
            check_number("last_rate", settings.last_rate, low=0, high=MAX_RATE)
            check_number("weight_decay", settings.weight_decay, low=0, high=1e6)
            for name in "shrinks_windows", "sums_inputs":
                check_choice(name, state[name], [False, True])
            for name in "max_examples", "max_draws", "full_rate_examples", "max_score":
                check_number(name, state[name], low=1)
        except TypeError as error:  # This is how the checks refuse a value of the wrong type.
            raise ValueError(f"its settings for inference are damaged: {error}") from error
        return settings


@dataclass(eq=False)
class Inference:
    """The frozen part of a model. Threads may share it.

    Attributes:
        words: The words with their counts. In DM, their vectors are the input rows.
        outputs: Each word's row for negative sampling. None means its vector in `words`.
        biases: Added to the score of each output row, and of each node.
        nodes, tree: The rows and the tree of a hierarchical softmax, in a model from gensim.
    """

    words: Vectors
    settings: InferenceSettings
    biases: NDArray[np.float32]
    outputs: NDArray[np.float32] | None = None
    nodes: NDArray[np.float32] | None = None
    tree: HuffmanTree | None = None

    def infer(
        self,
        tokens: NDArray[np.int32],
        offsets: NDArray[np.int64],
        n_threads: int,
        *,
        epochs: int | None = None,
        progress: Progress = False,
    ) -> NDArray[np.float32]:
        """Return the vector of each text `tokens[offsets[i]:offsets[i + 1]]` of word ids.

        Ids that name no word are ignored. With `epochs`, every text gets so many passes.
        """
        shape = len(offsets) - 1, self.words.dim
        check_fits_memory(4 * shape[0] * shape[1], "the vectors", "pass fewer texts at a time")
        vectors = np.empty(shape, np.float32)
        max_examples = np.inf if epochs else self.settings.max_examples
        n_epochs = epochs or self.settings.epochs
        new_inferrer, idle = self._new_inferrer, self._idle_inferrers

        def infer_texts(bounds: tuple[int, int]) -> None:
            first, stop = bounds
            try:
                inferrer = idle.pop()
            except IndexError:
                inferrer = new_inferrer()
            inferrer.infer(
                tokens,
                offsets[first : stop + 1],
                vectors[first:stop],
                epochs=n_epochs,
                max_examples=max_examples,
            )
            idle.append(inferrer)
            bar.update(stop - first)

        with progress_bar(progress, "inferring", len(vectors), "documents") as bar:
            run_threads(infer_texts, self._plan_jobs(offsets, n_epochs, max_examples), n_threads)
        return vectors

    def _plan_jobs(
        self, offsets: NDArray[np.int64], epochs: int, max_examples: float
    ) -> list[tuple[int, int]]:
        """Return ranges of texts that each take a millisecond or two."""
        if len(offsets) == 2:
            return [(0, 1)]
        lengths = np.diff(offsets).astype(np.float64)
        n_examples = np.minimum(lengths * epochs, lengths + max_examples)
        rows_per_example = 2 + self.settings.negatives + self.settings.window
        products = n_examples.cumsum() * rows_per_example * (self.words.dim + 16)
        firsts = np.flatnonzero(np.diff(products // INFERENCE_JOB_PRODUCTS, prepend=-1))
        return list(pairwise([*firsts.tolist(), len(lengths)]))

    @cached_property
    def _idle_inferrers(self) -> deque[Inferrer]:
        """Scratch space from earlier calls, which takes longer to make than a short text does."""
        return deque()

    @cached_property
    def _new_inferrer(self) -> Callable[[], Inferrer]:
        """Makes one thread's kernel. All share one padded copy of the rows."""
        settings, counts = self.settings, self.words.counts
        assert counts is not None
        verify_mapped(counts)  # The copies read all the rows of a loaded model.
        outputs = self.words.matrix if self.outputs is None else self.outputs
        noise = negative_probabilities(counts, settings.noise_exponent)
        examples = WindowExamples.from_counts(
            counts, counts, window=1, cbow=True, subsample=settings.subsample
        )
        return partial(
            Inferrer,
            examples.keep_thresholds,
            dim=self.words.dim,
            outputs=_padded(outputs, self.biases) if settings.negatives else None,
            alias_table=alias.alias_table(noise),
            negatives=settings.negatives,
            nodes=None if self.nodes is None else _padded(self.nodes, self.biases),
            paths=self.tree and self.tree.paths(),
            contexts=_padded(self.words.matrix, 1) if settings.window else None,
            window=settings.window,
            shrinks_windows=settings.shrinks_windows,
            sums_inputs=settings.sums_inputs,
            max_draws=settings.max_draws,
            first_rate=settings.first_rate,
            last_rate=settings.last_rate,
            full_rate_examples=settings.full_rate_examples,
            weight_decay=settings.weight_decay,
            max_score=settings.max_score,
            seed=settings.seed,
        )

    def __getstate__(self) -> State:
        """Pickle the fields without the cached copies."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __setstate__(self, state: State) -> None:
        vars(self).update(align_arrays(state))

    def state(self) -> State:
        """Return what a file holds beside the words."""
        return {
            "settings": self.settings._asdict(),
            "outputs": self.outputs,
            "biases": self.biases,
            "nodes": self.nodes,
            "tree": self.tree and self.tree._asdict(),
        }

    @classmethod
    def from_state(cls, state: State, words: Vectors) -> Inference:
        """Return the record in a file, checked against the model's words."""
        n_words, dim = words.matrix.shape
        if check_stored_array(words.counts, np.int64, n_words).min(initial=1) < 1 or n_words < 2:
            raise ValueError("its words or their counts are damaged")
        shapes = {"outputs": (n_words, dim), "biases": (n_words,), "nodes": (n_words, dim)}
        arrays = {
            name: check_stored_array(state[name], np.float32, *shape)
            for name, shape in shapes.items()
            if state[name] is not None
        }
        settings = InferenceSettings.from_state(state["settings"])
        tree = HuffmanTree(**state["tree"]) if state["tree"] else None
        if bool(tree) != ("nodes" in arrays) or not (tree or settings.negatives):
            raise ValueError("its output rows do not fit its loss")
        if tree:
            check_stored_array(tree.paths()[0], np.int64, n_words + 1)
        return cls(words, settings, tree=tree, **arrays)


def _padded(rows: np.ndarray, last_column: np.ndarray | int) -> NDArray[np.float32]:
    """Return a padded copy of some rows, with one more column for the bias."""
    padded = padded_rows(len(rows), rows.shape[1] + 1)
    padded[:, : rows.shape[1]] = rows
    padded[:, rows.shape[1]] = last_column
    if not -MAX_WEIGHT < padded.min() <= padded.max() < MAX_WEIGHT:
        raise ValueError("the model's rows hold NaN or huge values; its training has diverged")
    return padded
