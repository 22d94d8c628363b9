"""Decides whether fastvec is worse than a peer by more than the spread between seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

THREADS = (1, 2, 16)
N_SEEDS = 2
N_FRESH_SEEDS = 4  # a suspected shortfall must show again on these

Scores = dict[str, float]
"""Named scores of one run. Higher is better, so errors and losses are negated."""


@dataclass(frozen=True)
class Case:
    """One method on one data set, with the same settings for fastvec and for its peer.

    Attributes:
        ours: takes a seed and a number of threads, and returns fastvec's scores.
        peer: takes a seed, and returns the peer's scores under the same names.
        resolution: the least spread that is assumed, since a few seeds can agree by chance.
            It is a number, or a function of the score's name.
        n_peer_seeds: fewer than all, for a peer that takes minutes. Its runs are then reused
            when fastvec gets fresh seeds.
        in_ci: whether the tests run it too. It must then be seeded, quick and need no data folder.
    """

    ours: Callable[[int, int], Scores]
    peer: Callable[[int], Scores]
    resolution: float | Callable[[str], float] = 0.01
    n_peer_seeds: int | None = None
    in_ci: bool = False


class Comparison(NamedTuple):
    """The means of one score over some seeds, and the larger of the two programs' ranges."""

    score: str
    n_threads: int
    ours: float
    peer: float
    spread: float

    @property
    def is_worse(self) -> bool:
        """A score of NaN counts as worse."""
        return not self.ours >= self.peer - self.spread

    def __str__(self) -> str:
        return (
            f"{self.score} on {self.n_threads} threads is {self.ours:.4g}, "
            f"against the peer's {self.peer:.4g} (spread {self.spread:.2g})"
        )


def compare(case: Case, seeds: Sequence[int], threads: Iterable[int]) -> list[Comparison]:
    """Compare every score on each number of threads."""
    peer_seeds = seeds if case.n_peer_seeds is None else range(case.n_peer_seeds)
    peer_runs = [case.peer(seed) for seed in peer_seeds]
    comparisons = []
    for n_threads in threads:
        our_runs = [case.ours(seed, n_threads) for seed in seeds]
        for score in peer_runs[0]:
            ours = [run[score] for run in our_runs]
            peer = [run[score] for run in peer_runs]
            least = case.resolution(score) if callable(case.resolution) else case.resolution
            spread = float(max(np.ptp(ours), np.ptp(peer), least))
            means = float(np.mean(ours)), float(np.mean(peer))
            comparisons.append(Comparison(score, n_threads, *means, spread))
    return comparisons


def judge(
    case: Case, threads: Iterable[int] = THREADS, first_seed: int = 0
) -> tuple[list[Comparison], list[Comparison]]:
    """Return all comparisons, and the shortfalls among them that show again on fresh seeds."""
    first_fresh = first_seed + N_SEEDS
    comparisons = compare(case, range(first_seed, first_fresh), threads)
    suspects = {(found.score, found.n_threads) for found in comparisons if found.is_worse}
    if not suspects:
        return comparisons, []
    fresh_seeds = range(first_fresh, first_fresh + N_FRESH_SEEDS)
    repeated = compare(case, fresh_seeds, sorted({n_threads for _, n_threads in suspects}))
    shortfalls = [
        found for found in repeated if found.is_worse and (found.score, found.n_threads) in suspects
    ]
    return comparisons, shortfalls
