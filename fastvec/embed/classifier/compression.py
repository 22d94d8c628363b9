"""Prunes and quantises a classifier, with no data beyond the counts of its words.

An error in a row costs what it changes in the logits, as often as the row's feature occurs. Rows,
a basis and a quantiser are chosen to keep that cost low.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.classifier.bigram_counts import likely_bigrams
from fastvec._native.vectors.ngrams import hash_ngrams
from fastvec.core.logging import log_info
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.state import State
from fastvec.embed.classifier.features import END_TOKEN, Features, narrow
from fastvec.io.formats.quantized_rows import N_CENTROIDS, Rows, transform_rows
from fastvec.search.lloyd import draw_in_proportion
from fastvec.search.product_quantizer import product_quantize, row_lengths

HEADER_BYTES = 4096  # for a file's options, the names of its arrays, and its checksums
CODEBOOK_BYTES = 4 * N_CENTROIDS  # for each column
DISCOUNT = 0.7  # New text has a word about so much less often than training had (Good-Turing).
MAX_BIGRAMS = 2_000_000  # whose counts are estimated
COUNT_POWER = 1.0
NOISE_COST = 0.5
RARE_BUCKET = 0.3
TRIAL_ROWS = 4096  # on which each quantiser is tried
TRIAL_PARTS = 3


class Parts(NamedTuple):
    """A model's layers. `output_weights` says how much an error in each logit matters."""

    features: Features
    inputs: Rows
    outputs: NDArray[np.float32]
    output_weights: NDArray[np.float64]


class FileSizes:
    """Upper bounds on the bytes that a model's parts take in a `.fv` file and in a `.ftz` file."""

    def __init__(self, features: Features, labels: tuple[str, ...], label_prefix: str) -> None:
        features.words.check()
        self.features = features
        self.n_labels = len(labels)
        # A `.fv` header lists the labels for the model and for its estimator, as JSON in JSON.
        listed = len(json.dumps(json.dumps(labels)))
        self.fixed = HEADER_BYTES + 2 * listed + (16 + len(label_prefix.encode())) * len(labels)
        lengths = np.diff(features.words.offsets)
        word_bytes = narrow(lengths).itemsize + narrow(features.word_counts).itemsize
        bucket_bytes = 4
        if features.tokenizer is None:  # Only such a model can be saved for fastText.
            word_bytes = max(word_bytes, 10)
            bucket_bytes = 8
        else:
            self.fixed += _state_bytes(features.tokenizer.state())
        # what each input row takes beside its values
        self.keys = np.append(
            lengths + word_bytes, np.full(features.n_rows - len(lengths), bucket_bytes)
        )

    def of(self, inputs: Rows, outputs: Rows) -> int:
        """Return the size of the model as it is."""
        features = self.features
        n_words = len(features.words)
        n_rows = features.n_rows
        total = self.fixed + int(self.keys[: n_words if features.buckets is None else None].sum())
        if features.tokenizer is None and not features.is_pruned:
            n_rows = n_words + features.n_buckets  # fastText's file has a row for every bucket.
        if isinstance(inputs, np.ndarray):
            total += _state_bytes(features.words.state()) + features.word_counts.nbytes
            n_logits = self.n_labels if 2 * self.n_labels <= inputs.shape[1] else 0
            total += 4 * n_logits * len(inputs)
        return total + _matrix_bytes(inputs, n_rows) + _matrix_bytes(outputs, len(outputs))

    def n_rows_within(self, max_bytes: int, key_bytes: np.ndarray, plan: Plan) -> int:
        """Return how many rows fit, where `key_bytes` sums `keys` in the order they are kept."""
        spare = max_bytes - self.overhead(plan)
        row_bytes = ceil_div(plan.dim, plan.dsub) + plan.with_norms
        totals = key_bytes + row_bytes * np.arange(1, len(key_bytes) + 1)
        return int(np.searchsorted(totals, spare, "right"))

    def overhead(self, plan: Plan) -> int:
        """Return the size of a quantised model that has no input rows."""
        codebooks = CODEBOOK_BYTES * (plan.dim + plan.with_norms)
        return self.fixed + codebooks + min(self.output_bytes(plan.dim))

    def output_bytes(self, dim: int) -> tuple[int, int]:
        """Return the size of the output rows as floats, and with a byte for each value."""
        return 4 * self.n_labels * dim, self.n_labels * (dim + 1) + CODEBOOK_BYTES * (dim + 1)


def _matrix_bytes(rows: Rows, n_rows: int) -> int:
    if isinstance(rows, np.ndarray):
        return 4 * n_rows * rows.shape[1]
    has_norms = rows.norms is not None
    return n_rows * (rows.codes.shape[1] + has_norms) + CODEBOOK_BYTES * (rows.dim + has_norms)


def _state_bytes(state: State | np.ndarray | object) -> int:
    if isinstance(state, dict):
        return sum(map(_state_bytes, state.values()))
    return state.nbytes if isinstance(state, np.ndarray) else 0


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


def quantize(
    parts: Parts, cutoff: int, dsub: int, qnorm: bool, qout: bool, n_threads: int
) -> tuple[Features, Rows, Rows]:
    """Return the features, inputs and outputs for `ClassifierModel.quantize`."""
    features, inputs, outputs, _ = parts
    counts = expected_counts(features)
    gains = _energies(inputs, _logit_space(parts)[0]) * counts**COUNT_POWER
    n_all_rows = features.n_rows if features.is_pruned else len(features.words) + features.n_buckets
    if 0 < cutoff < n_all_rows:
        kept = np.sort(_best_first(features, gains)[:cutoff])
        features, share = _prune(features, kept, counts)
        inputs = inputs[kept]
        counts = counts[kept]
        outputs = outputs * np.float32(share)
    quantized = product_quantize(np.asarray(inputs), counts**COUNT_POWER, dsub, qnorm, n_threads)
    if qout:  # fastText's `dsub` applies to the inputs alone.
        weights = np.ones(len(outputs))
        return features, quantized, product_quantize(outputs, weights, 2, qnorm, n_threads)
    return features, quantized, outputs


def compress(
    parts: Parts, sizes: FileSizes, max_bytes: int, n_threads: int
) -> tuple[Features, Rows, Rows]:
    """Return the features, inputs and outputs for `ClassifierModel.compress`."""
    counts = expected_counts(parts.features)
    to_logits, mapped_outputs = _logit_space(parts)
    energies = _energies(parts.inputs, to_logits)
    gains = energies * counts**COUNT_POWER
    order = _best_first(parts.features, gains / sizes.keys)
    key_bytes = sizes.keys[order].cumsum()
    kept_gains = gains[order].cumsum()

    # The plans are tried on rows that are drawn by their gain, so each counts alike at unit length.
    rng = np.random.default_rng(0)
    candidates = order[: max(1, int(np.searchsorted(key_bytes, max_bytes)))]
    drawn = candidates[draw_in_proportion(gains[candidates], TRIAL_ROWS, rng)]
    sample = transform_rows(parts.inputs[drawn], to_logits).astype(np.float64)
    sample /= row_lengths(sample).clip(np.finfo(np.float32).tiny)[:, None]

    best: tuple[float, Plan, int] | None = None
    for plan in _plans(sample):
        if n_rows := sizes.n_rows_within(max_bytes, key_bytes, plan):
            gain = kept_gains[n_rows - 1] * np.square(sample @ plan.axes).sum() / len(sample)
            if best is None or gain > best[0]:  # Noise can only lower the gain.
                gain *= 1 - NOISE_COST * _noise_share(sample, plan, n_rows, n_threads)
            if best is None or gain > best[0]:
                best = gain, plan, n_rows
    if best is None:
        least = sizes.overhead(Plan(np.ones((1, 1)), 1)) + key_bytes[0] + 1
        raise ValueError(f"max_bytes must be at least {least:,} for this model; got {max_bytes:,}")
    _, plan, n_rows = best
    log_info("keeping %d rows of %d columns, with a byte for %d", n_rows, plan.dim, plan.dsub)

    kept = np.sort(order[:n_rows])
    features, share = _prune(parts.features, kept, counts)
    rows = transform_rows(parts.inputs[kept], to_logits @ plan.axes)
    inputs = product_quantize(
        rows, counts[kept] ** COUNT_POWER, plan.dsub, plan.with_norms, n_threads
    )
    outputs = (mapped_outputs @ plan.axes * share).astype(np.float32)
    as_floats, as_bytes = sizes.output_bytes(plan.dim)
    if as_bytes < as_floats:
        return (
            features,
            inputs,
            product_quantize(outputs, np.ones(len(outputs)), 1, True, n_threads),
        )
    return features, inputs, outputs


def expected_counts(features: Features) -> NDArray[np.float64]:
    """Return how often each input row is likely to occur in as much new text as training had."""
    words = features.words
    words.check()
    word_counts = features.word_counts.clip(1) - DISCOUNT
    bucket_counts = np.full(features.n_rows - len(words), RARE_BUCKET)

    def add(buckets: NDArray[np.int32], counts: NDArray[np.float64]) -> None:
        if features.buckets is not None:
            places = np.searchsorted(features.buckets[:-1], buckets)
            counts = counts * (features.buckets[places] == buckets)
            buckets = places.astype(np.int32)
        bucket_counts[:] += np.bincount(buckets, counts, len(bucket_counts))

    if features.subwords is not None and len(bucket_counts):
        for rows in row_blocks(len(words), 1):
            offsets = words.offsets[rows.start : rows.stop + 1]
            buckets, starts = hash_ngrams(
                words.text, offsets, *features.subwords, features.n_buckets
            )
            add(buckets, word_counts[rows].repeat(np.diff(starts)))
    if features.word_ngrams > 1 and len(bucket_counts) and len(words):
        add(*_bigram_counts(features, word_counts))
    return np.append(word_counts, bucket_counts)


def _bigram_counts(
    features: Features, word_counts: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return the buckets of the likeliest bigrams, and their counts if words were independent."""
    order = np.argsort(-word_counts, kind="stable")
    # Under Zipf's law, the likeliest pairs are those with the lowest product of ranks.
    max_product = int(MAX_BIGRAMS / np.log(MAX_BIGRAMS))
    n_partners = (max_product // np.arange(1, len(order) + 1)).clip(max=len(order))
    words = features.words.take(order)
    counts = word_counts[order]
    partners = np.arange(n_partners.sum()) - (n_partners.cumsum() - n_partners).repeat(n_partners)
    buckets = likely_bigrams(words.text, words.offsets, n_partners, features.n_buckets)
    return buckets, counts.repeat(n_partners) * counts[partners] / counts.sum()


def _logit_space(parts: Parts) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a map of the input rows under which distances are those of the weighted logits.

    The second result has the output rows for the mapped inputs. Directions that change no logit are
    dropped. The map is as near to the logits themselves, or else to the identity, as it can be.
    """
    outputs = parts.outputs.astype(np.float64)
    if not np.isfinite(outputs).all():
        raise ValueError("this classifier's weights are damaged: they hold NaN or infinity")
    weighted = outputs * parts.output_weights[:, None]
    _, scales, axes = np.linalg.svd(weighted, full_matrices=False)
    rank = max(1, np.count_nonzero(scales > 1e-5 * scales[0]))
    scales = scales[:rank] if scales[0] else np.ones(1)
    return axes[:rank].T * scales, outputs @ axes[:rank].T / scales


def _energies(inputs: Rows, to_logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the squared length of each mapped row."""
    energies = np.empty(len(inputs))
    matrix = to_logits.astype(np.float32)
    for rows in row_blocks(*inputs.shape):
        energies[rows] = row_lengths(transform_rows(inputs[rows], matrix)) ** 2
    if not np.isfinite(energies).all():
        raise ValueError("this classifier's weights are damaged: they hold NaN or infinity")
    return energies


def _best_first(features: Features, values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the rows by falling value. The end token, which stands in for a bias, is first."""
    is_end = np.arange(len(values)) == features.words.find_one(END_TOKEN)
    return np.argsort(np.where(is_end, -np.inf, -values), kind="stable")


def _prune(
    features: Features, kept: NDArray[np.int64], counts: NDArray[np.float64]
) -> tuple[Features, float]:
    """Return the features with these rows, and the share of a mean's terms that still count."""
    is_pruned = features.is_pruned or features.tokenizer is None
    n_words = len(features.words)
    is_counted = np.zeros(len(counts), bool)
    is_counted[kept] = True
    is_counted[n_words:] |= not is_pruned
    return features.take(kept, is_pruned), counts[is_counted].sum() / counts.sum()


def _plans(sample: NDArray[np.float64]) -> Iterator[Plan]:
    """Yield the plans to try: the leading principal axes, and each width of a part."""
    axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    dim = len(axes)
    while dim:
        for n_parts in sorted({ceil_div(dim, dsub) for dsub in (1, 2, 3, 4, 6, 8, 12, 16)}):
            dsub = ceil_div(dim, n_parts)
            # The axes are dealt out, so that each part has a like share of strong and weak ones.
            places = np.arange(dim)
            dealt = np.argsort(np.lexsort((places // dsub, places % dsub)))
            yield Plan(axes[:, dealt], dsub)
        dim = dim * 3 // 4


def _noise_share(sample: NDArray[np.float64], plan: Plan, n_rows: int, n_threads: int) -> float:
    """Return the share of the rows' energy that quantising loses, judged by the first parts."""
    rows = (sample @ plan.axes[:, : TRIAL_PARTS * plan.dsub]).astype(np.float32)
    quantized = product_quantize(rows, np.ones(len(rows)), plan.dsub, False, n_threads)
    return float(np.square(rows - np.asarray(quantized)).sum() / (np.square(rows).sum() or 1))
