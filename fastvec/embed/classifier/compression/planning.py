"""Chooses the rows that a compressed classifier keeps, their basis, and their quantiser.

An error in a row is judged by what it changes in the logits. The constants were compared on nine
models of topics, intents, sentiment and languages, which fastText and fastvec had trained.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.logging import log_info
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.embed.classifier.compression.pruning import Usage
from fastvec.embed.classifier.compression.sizes import FileSizes
from fastvec.embed.classifier.features import END_TOKEN, Features
from fastvec.io.formats.quantized_rows import Rows, transform_rows
from fastvec.search.lloyd import draw_in_proportion
from fastvec.search.product_quantizer import product_quantize, row_lengths

# A row's gain is its energy, the squared length of its logits, times this power of its count. The
# power is low since training has already made the commoner rows longer.
GAIN_POWER = 0.2
WEIGHT_POWER = 0.5  # of its count, by which a row's error weighs in a codebook
# A plan is worth the gains of its rows, times the shares of their energy that it keeps, to these
# powers. A lost axis errs in the same way for each word of a text, while noise averages out.
AXES_POWER = 4
NOISE_POWER = 1.5
PART_WIDTHS = 1, 2, 3, 4, 6, 8, 12, 16
TRIAL_ROWS = 4096  # on which each quantiser is tried
TRIAL_PARTS = 3
RANK_TOLERANCE = 1e-5
MAX_WEIGHT = 1e15  # Sums and products of smaller weights stay within float32.


class Layers(NamedTuple):
    """The parts of a `ClassifierModel` that compression changes."""

    features: Features
    inputs: Rows
    outputs: Rows


class Plan(NamedTuple):
    """A way to store rows: as their products with the orthonormal columns of `axes`, quantised."""

    axes: NDArray[np.float64]
    dsub: int

    @property
    def dim(self) -> int:
        return self.axes.shape[1]

    @property
    def with_norms(self) -> bool:
        return self.dim > 1

    def file_sizes(self, sizes: FileSizes, key_bytes: NDArray[np.int64]) -> NDArray[np.int64]:
        n_parts = ceil_div(self.dim, self.dsub)
        return sizes.running_totals(key_bytes, self.dim, n_parts, self.with_norms)


def quantize(
    layers: Layers, loss: str, cutoff: int, dsub: int, qnorm: bool, qout: bool, n_threads: int
) -> Layers:
    """Do the work of `ClassifierModel.quantize`."""
    features, inputs, _ = layers
    outputs = np.asarray(layers.outputs)
    usage = Usage(features)
    counts = usage.counts
    gains = _energies(inputs, _logit_space(outputs, loss)[0]) * counts**GAIN_POWER
    n_all_rows = features.n_rows if features.is_pruned else len(features.words) + features.n_buckets
    if 0 < cutoff < n_all_rows and len(inputs):
        kept = np.sort(_best_first(features, gains)[:cutoff])
        features, share = usage.prune(kept)
        inputs = usage.kept_rows(inputs, kept, n_threads)
        outputs = outputs * np.float32(share)
        counts = counts[kept]
    inputs = product_quantize(np.asarray(inputs), counts**WEIGHT_POWER, dsub, qnorm, n_threads)
    if qout:  # fastText's `dsub` applies to the inputs alone.
        weights = np.ones(len(outputs))
        return Layers(features, inputs, product_quantize(outputs, weights, 2, qnorm, n_threads))
    return Layers(features, inputs, outputs)


def compress(layers: Layers, loss: str, sizes: FileSizes, max_bytes: int, n_threads: int) -> Layers:
    """Do the work of `ClassifierModel.compress`, for a model that does not fit as it is."""
    usage = Usage(layers.features)
    to_logits, mapped_outputs = _logit_space(np.asarray(layers.outputs), loss)
    gains = _energies(layers.inputs, to_logits) * usage.counts**GAIN_POWER
    order = _best_first(layers.features, gains / sizes.keys)
    smallest = Plan(np.ones((1, 1)), 1).file_sizes(sizes, sizes.keys[order])
    order = order[smallest <= max_bytes]
    if not len(order):
        least = f"at least {smallest[0]:,}" if len(smallest) else "larger"
        raise ValueError(f"max_bytes must be {least} for this model; got {max_bytes:,}")

    # Plans are tried on rows that are drawn by their gain, so each counts alike at unit length.
    drawn = order[draw_in_proportion(gains[order], TRIAL_ROWS, np.random.default_rng(0))]
    sample = np.asarray(layers.inputs[drawn]) @ to_logits
    sample /= row_lengths(sample).clip(np.finfo(np.float32).tiny)[:, None]
    plan, n_rows = _best_plan(sample, gains[order], sizes.keys[order], sizes, max_bytes, n_threads)
    log_info("keeping %d rows of %d columns, with a byte for %d", n_rows, plan.dim, plan.dsub)

    kept = np.sort(order[:n_rows])
    features, share = usage.prune(kept)
    rows = transform_rows(usage.kept_rows(layers.inputs, kept, n_threads), to_logits @ plan.axes)
    weights = usage.counts[kept] ** WEIGHT_POWER
    inputs = product_quantize(rows, weights, plan.dsub, plan.with_norms, n_threads)
    outputs = np.asarray(mapped_outputs @ plan.axes * share, np.float32)
    as_floats, as_bytes = sizes.of_outputs(plan.dim)
    if as_bytes < as_floats:
        weights = np.ones(len(outputs))
        return Layers(features, inputs, product_quantize(outputs, weights, 1, True, n_threads))
    return Layers(features, inputs, outputs)


def _logit_space(outputs: np.ndarray, loss: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a map of the input rows that keeps the distances of their logits, and its outputs.

    The map has no column for a direction that changes no probability.
    """
    _check_weights(outputs)
    outputs = outputs.astype(np.float64)
    if loss == "softmax":
        outputs -= outputs.mean(axis=0)
    elif loss == "hierarchical":
        outputs[-1] = 0  # The tree has no node for this row.
    mapped, scales, axes = np.linalg.svd(outputs, full_matrices=False)
    rank = max(1, np.count_nonzero(scales > RANK_TOLERANCE * scales[0]))
    return axes[:rank].T * scales[:rank], mapped[:, :rank]


def _energies(inputs: Rows, to_logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the squared length of each row's logits."""
    energies = np.empty(len(inputs))
    matrix = to_logits.astype(np.float32)
    for block in row_blocks(*inputs.shape):
        rows = np.asarray(inputs[block])
        _check_weights(rows)
        energies[block] = row_lengths(rows @ matrix) ** 2
    return energies


def _check_weights(rows: np.ndarray) -> None:
    if not -MAX_WEIGHT <= rows.min() <= rows.max() <= MAX_WEIGHT:
        raise ValueError(f"this classifier has a weight that is NaN, or beyond {MAX_WEIGHT:g}")


def _best_first(features: Features, values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the rows by falling value. The end token, which stands in for a bias, is first."""
    is_end = np.arange(len(values)) == features.words.find_one(END_TOKEN)
    return np.argsort(np.where(is_end, -np.inf, -values), kind="stable")


def _best_plan(
    sample: NDArray[np.float64],
    gains: NDArray[np.float64],
    key_bytes: NDArray[np.int64],
    sizes: FileSizes,
    max_bytes: int,
    n_threads: int,
) -> tuple[Plan, int]:
    """Return the plan that is worth most, and how many of the ordered rows it keeps."""
    kept_gains = gains.cumsum()
    best_worth = -1.0
    for plan in _plans(sample):
        n_rows = int(np.searchsorted(plan.file_sizes(sizes, key_bytes), max_bytes, "right"))
        if not n_rows:
            continue
        rows = sample @ plan.axes
        worth = kept_gains[n_rows - 1] * (np.square(rows).sum() / len(rows)) ** AXES_POWER
        if worth > best_worth:  # Noise can only lower the worth, so most plans need no trial.
            worth *= (1 - _noise_share(rows, plan.dsub, n_threads)) ** NOISE_POWER
        if worth > best_worth:
            best_worth = worth
            best = plan, n_rows
    return best


def _plans(sample: NDArray[np.float64]) -> Iterator[Plan]:
    """Yield the plans to try: ever fewer of the principal axes, in parts of each width."""
    axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    dim = len(axes)
    while dim:
        places = np.arange(dim)
        for n_parts in sorted({ceil_div(dim, width) for width in PART_WIDTHS}):
            dsub = ceil_div(dim, n_parts)
            # The axes are dealt out, so that each part has a like share of strong and weak ones.
            dealt = np.argsort(np.lexsort((places // dsub, places % dsub)))
            yield Plan(axes[:, dealt], dsub)
        dim = dim * 3 // 4


def _noise_share(rows: NDArray[np.float64], dsub: int, n_threads: int) -> float:
    """Return the share of the rows' energy that quantising loses, judged by their first parts."""
    parts = rows[:, : TRIAL_PARTS * dsub].astype(np.float32)
    quantized = product_quantize(parts, np.ones(len(parts)), dsub, False, n_threads)
    return float(np.square(parts - np.asarray(quantized)).sum() / (np.square(parts).sum() or 1))
