"""Learns a codec from some rows, and encodes rows with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.nearest_centroid import nearest_centroids
from fastvec._native.vectors.quantization import fit_factors, round_rows
from fastvec.core.memory import row_blocks
from fastvec.core.threads import count_threads, run_threads
from fastvec.linalg.norms import l2_normalize
from fastvec.search.compressed.rows import (
    N_CENTROIDS,
    Codec,
    CompressedRows,
    Rows,
    code_width,
    part_columns,
)
from fastvec.search.lloyd import kmeans

MAX_LENGTH = 1e37  # of a row, so that decoding it cannot overflow
ZERO_CODE = 128  # the 8-bit code of the level 0
AXIS_SAMPLE = 512  # rows
AXIS_ITERATIONS = 8
MIN_AXIS_GAIN = 2  # An axis costs four bytes a row, so it must divide the squared error by this.
CENTROID_SAMPLE = 64 * N_CENTROIDS  # rows
CENTROID_ITERATIONS = 16
# A codec that was learned from fewer rows is learned again whenever their number has doubled.
SETTLED_ROWS = {"int8": 64, "int4": 64, "pq": 32 * N_CENTROIDS}
MIN_KEPT_SHARE = 0.2  # A codec is also learned again if it holds less than this of the rows.


class RowTooLongError(ValueError):
    """The row with the number `row` is longer than `MAX_LENGTH`."""

    def __init__(self, row: int) -> None:
        super().__init__(f"a vector is longer than {MAX_LENGTH:g}, and cannot be compressed")
        self.row = row


def compress_rows(parts: Sequence[Rows], name: str, width: int | None = None) -> CompressedRows:
    """Return the rows of one or more matrices in the codes of `name`, with `width` bytes for "pq".

    The largest part that has such codes keeps them, and so does each part that shares its codec.
    Rows therefore lose nothing by being merged again and again. The exceptions are those that
    `SETTLED_ROWS` and `MIN_KEPT_SHARE` describe.
    """
    n_rows = sum(map(len, parts))
    compressed = [part for part in parts if isinstance(part, CompressedRows)]
    alike = [x for x in compressed if x.codec.name == name and width in (None, x.codec.width)]
    if alike:
        codec = max(alike, key=len).codec
        n_kept = sum(len(part) for part in alike if part.codec.reads_like(codec))
        is_outgrown = codec.n_learned < SETTLED_ROWS[name] and n_rows >= 2 * codec.n_learned
        if n_kept == n_rows or not (is_outgrown or n_kept < MIN_KEPT_SHARE * n_rows):
            return encode_rows(parts, codec)
        width = codec.width
    return encode_rows(parts, learn_codec(parts, name, width))


def learn_codec(parts: Sequence[Rows], name: str, width: int | None = None) -> Codec:
    """Return a codec that suits the rows of some matrices. The same rows give the same codec."""
    dim = parts[0].shape[1]
    width = width or code_width(name, dim)
    axis = find_axis(parts)
    codec = Codec(name, dim, width, axis, n_learned=sum(map(len, parts)))
    if name != "pq":
        return codec
    centroids = _learn_centroids(_across(_sample_units(parts, CENTROID_SAMPLE), axis), width)
    unit_length = (ZERO_CODE - 1) / float(np.abs(centroids).max())
    codes = (np.rint(centroids * unit_length) + ZERO_CODE).astype(np.uint8)
    return replace(codec, centroids=codes, unit_length=unit_length)


def encode_rows(parts: Sequence[Rows], codec: Codec) -> CompressedRows:
    """Return the rows of some matrices in a codec. Those that have it already are only copied."""
    result = CompressedRows.empty(codec, sum(map(len, parts)))
    jobs = []
    start = 0
    for part in parts:
        if isinstance(part, CompressedRows) and part.codec.reads_like(codec):
            result.take(slice(start, start + len(part))).fill(part)
        else:
            jobs += [(part, rows, start + rows.start) for rows in row_blocks(*part.shape)]
        start += len(part)

    def encode(job: tuple[Rows, slice, int]) -> None:
        part, rows, first = job
        block = np.ascontiguousarray(part[rows], np.float32)
        lengths = _encode_block(block, result.take(slice(first, first + len(block))))
        if not (fits := lengths <= MAX_LENGTH).all():
            raise RowTooLongError(first + int(fits.argmin()))

    run_threads(encode, jobs, count_threads(-1))
    return result


def _encode_block(block: NDArray[np.float32], target: CompressedRows) -> NDArray[np.float64]:
    """Fill the arrays of `target` with the rows of `block`, and return their lengths."""
    codec = target.codec
    units = l2_normalize(block)
    directions = _across(units, codec.axis)
    if codec.centroids is None:
        target.codes[:] = round_rows(directions, bits=8 if codec.name == "int8" else 4)
    else:
        levels = codec.centroids.astype(np.float32) - ZERO_CODE
        directions = directions * np.float32(codec.unit_length)
        for part, columns in enumerate(part_columns(codec.dim, codec.width)):
            centroids = np.ascontiguousarray(levels[:, columns])
            target.codes[:, part] = nearest_centroids(directions[:, columns], centroids)[0]
    return fit_factors(block, units, target)


def find_axis(parts: Sequence[Rows]) -> NDArray[np.float32] | None:
    """Return the rows' main direction if taking it out makes their codes much more precise.

    That is so if one column dominates, or if all rows lie in a narrow cone, as those of many
    sentence models do. Otherwise the codes would be spent on what the rows share.
    """
    units = _sample_units(parts, AXIS_SAMPLE)
    if not len(units):
        return None
    axis = l2_normalize(np.random.default_rng(0).standard_normal(units.shape[1:]))
    for _ in range(AXIS_ITERATIONS):  # These are power iterations.
        axis = l2_normalize(np.einsum("i,ij->j", np.einsum("ij,j->i", units, axis), units))
    is_worthwhile = MIN_AXIS_GAIN * _int4_error(units, axis) + 1e-9 < _int4_error(units, None)
    return axis if is_worthwhile else None


def _int4_error(units: NDArray[np.float32], axis: NDArray[np.float32] | None) -> float:
    """Return the mean squared error of some rows in 4-bit codes."""
    n_rows, dim = units.shape
    rows = CompressedRows.empty(Codec("int4", dim, code_width("int4", dim), axis), n_rows)
    _encode_block(units, rows)
    return float(np.square(rows[:] - units).sum()) / n_rows


def _sample_units(parts: Sequence[Rows], size: int) -> NDArray[np.float32]:
    """Return up to `size` of the rows at unit length, without any that is zero."""
    starts = np.cumsum([0, *map(len, parts)])
    chosen = np.sort(np.random.default_rng(0).choice(starts[-1], min(size, starts[-1]), False))
    places = np.searchsorted(chosen, starts)
    pieces = [part[chosen[places[i] : places[i + 1]] - starts[i]] for i, part in enumerate(parts)]
    units = l2_normalize(np.concatenate(pieces))
    return units[units.any(axis=1)]


def _across(units: NDArray[np.float32], axis: NDArray[np.float32] | None) -> NDArray[np.float32]:
    """Return the directions of what is left of some rows without their part along an axis."""
    if axis is None:
        return units
    return l2_normalize(units - np.outer(np.einsum("ij,j->i", units, axis), axis))


def _learn_centroids(directions: NDArray[np.float32], n_parts: int) -> NDArray[np.float32]:
    """Return a matrix whose row `i` has centroid `i` of every part of some unit rows."""
    n_rows, dim = directions.shape
    # Places that too few rows leave empty get random centroids, which serve rows added later.
    centroids = np.random.default_rng(0).standard_normal((N_CENTROIDS, dim), np.float32)
    centroids = (centroids / np.float32(np.sqrt(dim))).clip(-1, 1)
    parts = part_columns(dim, n_parts)

    def learn(part: int) -> None:
        rng = np.random.default_rng(part)
        points = directions[:, parts[part]]
        found = kmeans(points, np.ones(n_rows), N_CENTROIDS, CENTROID_ITERATIONS, rng)
        centroids[: len(found), parts[part]] = found

    run_threads(learn, range(n_parts), count_threads(-1))
    return centroids
