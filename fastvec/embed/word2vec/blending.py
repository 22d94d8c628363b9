"""How much of an update each old row keeps.

Training alone would make the latest text outweigh all the earlier ones. So a row keeps only the new
text's share of all its text, unless its changes show that the earlier text no longer holds. Changes
are compared by direction and with each other, so the tests do not depend on the rate or the epochs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.state import State, check_stored_array

TREND_DIM = 32  # So many columns tell whether changes agree, and keep a model's trends small.
TREND_DECAY = 0.8  # the weight of a word's earlier changes, at each further one
# A trend's squared length over that which chance would give it: drift is suspected, and certain.
DRIFT_RATIOS = 2, 3
MIN_PEERS = 16  # Fewer words with a like count cannot show what size of change is usual.
DRIFT_STEP = 0.3  # A drifting vector moves by this fraction of its length in an update.
MAX_STRETCH = 10  # of a change, to make that step
FULL_AGREEMENT = 0.14  # At this mean cosine of changes and trends, words take their whole change.


class Trends(NamedTuple):
    """Decaying sums of each word's changes in the updates so far, and of their squared lengths.

    Changes that are noise cancel, which leaves the squared length of a sum near its `variance`.
    """

    sums: NDArray[np.float32]
    variances: NDArray[np.float32]

    @classmethod
    def zeros(cls, n_words: int, dim: int) -> "Trends":
        sums = np.zeros((n_words, min(dim, TREND_DIM)), np.float32)
        return cls(sums, np.zeros(n_words, np.float32))

    @classmethod
    def from_state(cls, state: State, n_words: int, dim: int) -> "Trends":
        return cls(
            check_stored_array(state["sums"], np.float32, n_words, min(dim, TREND_DIM)),
            check_stored_array(state["variances"], np.float32, n_words),
        )

    def take(self, rows: np.ndarray) -> "Trends":
        return Trends(self.sums[rows], self.variances[rows])


class Blend(NamedTuple):
    """The outcome of blending word vectors, which the other matrices and the next update follow."""

    weighed_counts: np.ndarray  # each word's total count, less the part that it has forgotten
    trends: Trends


def blend_words(
    trained: NDArray[np.float32],
    earlier: NDArray[np.float32],
    *,
    earlier_outputs: NDArray[np.float32],
    earlier_trends: Trends | None,
    text_counts: np.ndarray,
    total_counts: np.ndarray,
    half_life: float | None,
) -> Blend:
    """Decide how far each old word moves from `earlier`, and put it there in place in `trained`."""
    trends = Trends.zeros(*trained.shape)
    if earlier_trends:
        trends.sums[: len(earlier)], trends.variances[: len(earlier)] = earlier_trends
    words = np.flatnonzero(text_counts[: len(earlier)])
    common = _unit_rows(earlier_outputs.mean(axis=0, keepdims=True))[0]

    def changes_of(rows: NDArray[np.intp]) -> NDArray[np.float32]:
        # Along the outputs' common direction, a change shifts all of a word's scores alike. That
        # part says nothing of the word's neighbours, and overshoots if it is stretched.
        changes = trained[rows] - earlier[rows]
        return changes - np.einsum("ij,j->i", changes, common)[:, None] * common

    samples = np.empty((len(words), trends.sums.shape[1]), np.float32)
    relative_sizes = np.empty(len(words))
    for block in row_blocks(len(words), trained.shape[1]):
        changes = changes_of(words[block])
        samples[block] = changes[:, :TREND_DIM]
        relative_sizes[block] = _lengths(changes) / _lengths(earlier[words[block]])

    agreement = _mean_agreement(samples, trends.sums[words])
    # One large change may be a burst of a topic, so a word's first change is never stretched.
    max_stretches = np.where(trends.sums[words].any(axis=1), MAX_STRETCH, 1)
    drift = _add_to_trends(trends, words, samples, text_counts[words])
    least_step = 1 - 0.5 ** (1 / half_life) if half_life else 0
    shares = text_counts[words] / total_counts[words]
    fractions = np.maximum(shares, least_step / relative_sizes)
    fractions = np.maximum(fractions, agreement / FULL_AGREEMENT).clip(max=1)
    drift_fractions = (max(DRIFT_STEP, least_step) / relative_sizes).clip(1, max_stretches)
    fractions += drift * (drift_fractions - fractions)

    # A stretched vector only turns. It keeps its length, or the lengths would grow without bound.
    is_stretched = fractions > 1
    stretched, extras = words[is_stretched], fractions[is_stretched, None] - 1
    for block in row_blocks(len(stretched), trained.shape[1]):
        rows = stretched[block]
        directions = _unit_rows(trained[rows] + extras[block] * changes_of(rows))
        trained[rows] = directions * _lengths(trained[rows])[:, None]

    weighed_counts = total_counts.astype(np.float64)
    weighed_counts[words] = text_counts[words] / fractions.clip(max=1)
    blend_rows(trained, earlier, text_counts, weighed_counts)
    return Blend(weighed_counts, trends)


def blend_rows(
    trained: NDArray[np.float32],
    earlier: NDArray[np.float32],
    text_counts: np.ndarray,
    total_counts: np.ndarray,
) -> None:
    """Scale each old row's change by `text_counts / total_counts`, in place in `trained`."""
    fractions = (text_counts / total_counts.clip(1)).astype(np.float32)[:, None]
    for rows in row_blocks(*earlier.shape):
        trained[rows] = earlier[rows] + fractions[rows] * (trained[rows] - earlier[rows])


def _mean_agreement(changes: NDArray[np.float32], trend_sums: NDArray[np.float32]) -> float:
    """Return the mean cosine of changes with the earlier ones, less twice its error by chance.

    It is above 0 if updates keep asking for what the earlier ones did, so the model lags its text.
    """
    has_both = changes.any(axis=1) & trend_sums.any(axis=1)
    if not has_both.any():
        return 0
    changes, trend_sums = changes[has_both], trend_sums[has_both]
    cosines = np.einsum("ij,ij->i", _unit_rows(changes), _unit_rows(trend_sums))
    return float(cosines.mean() - 2 / np.sqrt(changes.size))


def _add_to_trends(
    trends: Trends, words: NDArray[np.intp], changes: NDArray[np.float32], counts: np.ndarray
) -> NDArray[np.float64]:
    """Add the words' changes to `trends` in place, and return how surely each drifts, from 0 to 1.

    A change counts as noise only up to the median size among words with about its count in the
    text. So a word drifts if its changes agree with each other, or if they are unusually large.
    """
    variances = _lengths(changes) ** 2
    has_changed = changes.any(axis=1)  # Frozen words have not.
    octaves = np.where(has_changed, np.log2(counts).astype(int), -1)
    for octave in np.flatnonzero(np.bincount(octaves[has_changed]) >= MIN_PEERS):
        peers = octaves == octave
        variances[peers] = variances[peers].clip(max=np.median(variances[peers]))
    trends.sums[words] = TREND_DECAY * trends.sums[words] + changes
    trends.variances[words] = TREND_DECAY**2 * trends.variances[words] + variances
    ratios = _lengths(trends.sums[words]) ** 2 / trends.variances[words]
    return np.interp(ratios, DRIFT_RATIOS, [0, 1]) * has_changed


def _lengths(rows: np.ndarray) -> np.ndarray:
    """Return the rows' lengths, with a tiny one in place of 0, so that they can be divided by."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-12)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / _lengths(rows)[:, None]
