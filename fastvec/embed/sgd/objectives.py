"""The three ways in which word2vec predicts a word, each as workers and as probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import alias
from fastvec._native.word2vec import word2vec
from fastvec.embed.prediction import Logits
from fastvec.embed.sgd.hot_rows import HotRows, plan_hot_rows
from fastvec.embed.sgd.huffman import HuffmanTree

NODE_CURVATURE = 0.2  # of the logistic loss at a node of the tree, which is 0.25 at most
MAX_SOFTMAX_BATCH = 128
BATCH_PAIRS = 6  # of the commonest word, in one batch of the softmax


class Load(NamedTuple):
    """What a team's kernels will meet."""

    shares: NDArray[np.float64]  # word frequencies after subsampling
    dim: int
    n_contexts: int  # of each word
    n_pairs: int  # predictions for each word
    n_words: float  # in the whole run, after subsampling
    n_threads: int
    owned: slice  # the words to predict

    def hot_rows(self, shares: NDArray[np.float64], curvature: float) -> HotRows:
        return plan_hot_rows(shares, curvature, self.dim, self.n_words, self.n_threads)


def keep_probabilities(counts: NDArray[np.int64], subsample: float) -> NDArray[np.float64]:
    """Return each word's chance to survive subsampling, in the C tool's form."""
    if not subsample:
        return np.ones(len(counts))
    ratio = subsample * counts.sum() / counts
    return np.minimum(1, np.sqrt(ratio) + ratio)


def noise_probabilities(counts: NDArray[np.int64], exponent: float) -> NDArray[np.float64]:
    logs = exponent * np.log(counts)
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _log_sigmoid(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """`np.logaddexp` takes one value at a time."""
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


@dataclass(frozen=True, eq=False)
class Negative:
    counts: NDArray[np.int64]
    negatives: int
    noise_exponent: float

    def rows_per_word(self, n_pairs: int) -> float:
        """Estimate the products of two rows that one word costs, to size jobs and threads."""
        return n_pairs * (1 + self.negatives)

    def row_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return how often each output row leads to a word, given how often the words occur."""
        return counts

    def worker_type(self, load: Load) -> Callable[..., Any]:
        noise = noise_probabilities(self.counts[load.owned], self.noise_exponent)
        # A prediction's curvature is about 1, half from its target and half from its noise words.
        targets = load.shares[load.owned]
        uses = (targets / (targets.sum() or 1) + noise) / 2
        return partial(
            word2vec.Worker,
            noise=alias.alias_table(noise),
            negatives=self.negatives,
            hot_inputs=load.hot_rows(load.shares, load.n_contexts / load.owned.step),
            hot_outputs=load.hot_rows(uses, load.n_pairs),
            rank=load.owned.start,
            n_ranks=load.owned.step,
        )

    def logits(self, scores: NDArray[np.float32]) -> Logits:
        """Turn a context's products with the output rows into what gives P(word)."""
        # A word is noise only when it is not the target, so its best score is
        # log(P / (1 - P)) - log(negatives * P_noise).
        return Logits(scores + self._log_noise, sigmoid=True)

    @cached_property
    def _log_noise(self) -> NDArray[np.float32]:
        noise = self.negatives * noise_probabilities(self.counts, self.noise_exponent)
        return np.log(noise.clip(1e-300)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Hierarchical:
    tree: HuffmanTree

    def rows_per_word(self, n_pairs: int) -> float:
        return n_pairs * np.log2(1 + len(self.tree.word_steps))

    def row_counts(self, counts: np.ndarray) -> np.ndarray:
        offsets, steps = self._paths
        return np.bincount(steps >> 1, counts.repeat(np.diff(offsets)), len(counts))

    def worker_type(self, load: Load) -> Callable[..., Any]:
        nodes = self.row_counts(load.shares)  # sums to the mean length of a path
        return partial(
            word2vec.Worker,
            paths=self._paths,
            hot_inputs=load.hot_rows(load.shares, NODE_CURVATURE * nodes.sum() * load.n_contexts),
            hot_outputs=load.hot_rows(nodes, NODE_CURVATURE * load.n_pairs),
        )

    def logits(self, scores: NDArray[np.float32]) -> Logits:
        offsets, steps = self._paths
        branches = _log_sigmoid(np.stack([-scores, scores], axis=1)).ravel()
        return Logits(np.add.reduceat(branches[steps], offsets[:-1]))

    @cached_property
    def _paths(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        return self.tree.paths()


@dataclass(frozen=True)
class Softmax:
    n_words: int

    def rows_per_word(self, n_pairs: int) -> float:
        return self.n_words

    def row_counts(self, counts: np.ndarray) -> np.ndarray:
        return counts

    def worker_type(self, load: Load) -> Callable[..., Any]:
        from fastvec._native.word2vec import full_softmax

        # A batch that held one word many times would add up as many stale steps on its row.
        n_pairs = max(BATCH_PAIRS, min(load.n_pairs, full_softmax.FULL_RATE_TARGETS))
        batch = BATCH_PAIRS / max(load.shares.max() * n_pairs, 1e-9)
        return partial(full_softmax.Worker, batch=int(np.clip(batch, 1, MAX_SOFTMAX_BATCH)))

    def logits(self, scores: NDArray[np.float32]) -> Logits:
        return Logits(scores)


Objective = Negative | Hierarchical | Softmax
