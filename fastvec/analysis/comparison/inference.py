"""Each word's change, with its interval, its control and a permutation test."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.analysis.comparison.contexts import Contexts
from fastvec.analysis.evaluate.conventions import Z_95
from fastvec.core.memory import row_blocks
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import map_threads

# Is added to the denominator of a change. Words such as "the" occur in every context, so their
# mean contexts are near zero, and the angle between those is only noise.
SIMILARITY_FLOOR = 0.1
TIE_TOLERANCE = 1e-4  # The same rows, summed in another order, must count as an equal change.
N_EXCEEDING = 5  # A word's test ends when this many shuffles have reached its change.
JOB_RESAMPLES = 1 << 14  # in one job, so that Ctrl-C is prompt


class Estimates(NamedTuple):
    """An entry for each word. One with too few contexts has False in `is_measured`."""

    is_measured: NDArray[np.bool_]
    change: NDArray[np.float32]
    margin: NDArray[np.float32]  # half the width of the 95% interval
    control: NDArray[np.float32]
    n_exceeding: NDArray[np.int64]  # of the shuffles, those that reach the change
    means: NDArray[np.float32]  # the mean context on each side, padded


def change_of(similarities: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the change for the three similarities of `Resampler`, along the last axis.

    It is the squared distance between the two mean contexts, over the sum of their squared lengths,
    each without the part that is due to sampling.
    """
    within = similarities[..., 0] + similarities[..., 1]
    return (within - 2 * similarities[..., 2]) / (np.maximum(within, 0) + SIMILARITY_FLOOR)


def benjamini_hochberg(p_values: NDArray[np.float64], error_rate: float) -> NDArray[np.bool_]:
    """Return which hypotheses are rejected at this false discovery rate."""
    ordered = np.sort(p_values)
    limits = error_rate * np.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= ordered[ordered <= limits].max(initial=0)


class Experiment:
    """Resamples the contexts of all words. Each word has seeds of its own, whatever the threads."""

    def __init__(
        self,
        contexts: Contexts,
        n_resamples: int,
        rng: np.random.Generator,
        n_threads: int,
        progress: Progress,
    ) -> None:
        self.contexts = contexts
        self.n_resamples = n_resamples
        self.rng = rng
        self.progress = progress
        self.workspaces = [contexts.new_rows() for _ in range(n_threads)]

    def estimate(self) -> Estimates:
        """Measure each word's change, and draw `n_resamples` shuffles and half-samples of it."""
        n_words = len(self.contexts.words)
        seeds = self.rng.integers(2**63, size=(n_words, 2)).tolist()
        means = self.contexts.new_rows(2 * n_words).reshape(n_words, 2, -1)

        def estimate_block(workspace: np.ndarray, block: slice) -> tuple[np.ndarray, ...]:
            words = range(n_words)[block]
            is_measured = np.zeros(len(words), bool)
            observed = np.zeros((len(words), 3), np.float32)
            shuffled, halved = np.zeros((2, len(words), self.n_resamples, 3), np.float32)
            for i, word in enumerate(words):
                if resampler := self.contexts.resampler(word, workspace):
                    is_measured[i] = True
                    resampler.observe(observed[i], means[word])
                    resampler.shuffle(seeds[word][0], shuffled[i])
                    resampler.halve(seeds[word][1], halved[i])
            change = change_of(observed)
            by_chance = change_of(shuffled)
            # Halves vary around the whole sample as samples vary around the population.
            margin = Z_95 * change_of(halved).std(axis=1, ddof=1)
            n_exceeding = (by_chance >= change[:, None] - TIE_TOLERANCE).sum(axis=1)
            return is_measured, change, margin, np.quantile(by_chance, 0.95, axis=1), n_exceeding

        blocks = row_blocks(n_words, self.n_resamples, JOB_RESAMPLES)
        parts = []
        with (
            progress_bar(self.progress, "resampling", n_words, "words") as bar,
            map_threads(estimate_block, blocks, self.workspaces) as results,
        ):
            for part in results:
                parts.append(part)
                bar.update(len(part[0]))
        is_measured, change, margin, control, n_exceeding = map(
            np.concatenate, zip(*parts, strict=True)
        )
        return Estimates(is_measured, change, margin, control, n_exceeding, means)

    def test(self, estimates: Estimates, error_rate: float) -> NDArray[np.float64]:
        """Return each word's p-value, after as many more shuffles as decide whether it changed.

        Among thousands of words, a p-value must be far below `1 / n_resamples`. So a word is
        shuffled until `N_EXCEEDING` shuffles have reached its change, and its p-value is that
        number over the number of shuffles (Besag and Clifford 1991). Until then, the p-value is
        the largest that can still come out. A word that passes with that one needs no more.
        """
        n_exceeding = estimates.n_exceeding.copy()
        n_shuffles = np.full(len(n_exceeding), self.n_resamples)
        p_values = (n_exceeding + 1) / (self.n_resamples + 1)
        measured = np.flatnonzero(estimates.is_measured)
        is_open = n_exceeding < N_EXCEEDING
        p_values[is_open] = N_EXCEEDING / (self.n_resamples + N_EXCEEDING - n_exceeding[is_open])

        def shuffle_more(workspace: np.ndarray, job: tuple[int, int, int]) -> NDArray[np.intp]:
            word, n_more, seed = job
            resampler = self.contexts.resampler(word, workspace)
            assert resampler is not None
            shuffled = np.empty((n_more, 3), np.float32)
            resampler.shuffle(seed, shuffled)
            return np.flatnonzero(change_of(shuffled) >= estimates.change[word] - TIE_TOLERANCE)

        while True:
            has_passed = benjamini_hochberg(p_values[measured], error_rate)
            words = measured[(n_exceeding[measured] < N_EXCEEDING) & ~has_passed]
            if not len(words):
                return p_values
            sizes = n_shuffles[words].clip(max=JOB_RESAMPLES)
            seeds = self.rng.integers(2**63, size=len(words))
            jobs = list(zip(words.tolist(), sizes.tolist(), seeds.tolist(), strict=True))
            with map_threads(shuffle_more, jobs, self.workspaces) as results:
                for (word, n_more, _), exceeding in zip(jobs, results, strict=True):
                    exceeding = exceeding[: N_EXCEEDING - n_exceeding[word]]
                    n_exceeding[word] += len(exceeding)
                    n_lacking = N_EXCEEDING - n_exceeding[word]
                    n_shuffles[word] += n_more if n_lacking else exceeding[-1] + 1
                    p_values[word] = N_EXCEEDING / (n_shuffles[word] + n_lacking)
