"""Measuring and removing a direction of bias (Bolukbasi et al. 2016; Caliskan et al. 2017).

Removing a direction does not remove the bias: words that lay along it still cluster together
(Gonen and Goldberg 2019).

A `direction` is one vector, or a matrix whose rows span a subspace.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.linalg import cosine
from fastvec.core.formatting import format_table
from fastvec.core.keys import SETS, Key, Keys, as_list, is_key
from fastvec.core.memory import row_blocks
from fastvec.core.random import Seed, check_random_state, make_generator
from fastvec.core.validation import check_choice, check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import (
    copy_matrix,
    subwords_of,
    unseen_spelling,
    with_matrix,
    wrap_vectors,
)
from fastvec.vectors.storage import check_finite
from fastvec.vectors.subwords import transformed
from fastvec.vectors.vectors import Neighbors, Vectors

__all__ = [
    "BiasReport",
    "Extremes",
    "WeatResult",
    "axis",
    "debias",
    "direction",
    "equalize",
    "neutralize",
    "rank",
    "report",
    "scores",
    "weat",
]

Sets = Iterable[Sequence[Key]] | Sequence[Key]
NEGLIGIBLE = 1e-6  # of a unit length: what float32 rounding leaves of a zero


class Extremes(NamedTuple):
    toward: Neighbors
    away: Neighbors


@dataclass(frozen=True)
class WeatResult:
    effect_size: float
    p_value: float
    statistic: float
    missing: list[Key]


@dataclass(frozen=True, repr=False)
class BiasReport:
    """Each key's cosine with the direction, and the mean of their sizes (the direct bias)."""

    keys: list[Key]
    before: list[float]
    after: list[float]
    direct_bias: tuple[float, float]
    weat: tuple[WeatResult, WeatResult] | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        rows: list[tuple[Any, ...]] = list(zip(self.keys, self.before, self.after, strict=True))
        rows = sorted(rows, key=lambda row: -row[1])
        rows = rows if len(rows) <= 20 else rows[:10] + rows[-10:]
        rows.append((f"direct bias of {len(self.keys):,} keys", *self.direct_bias))
        if self.weat:
            rows.append(("WEAT effect size", *(test.effect_size for test in self.weat)))
            rows.append(("WEAT p-value", *(test.p_value for test in self.weat)))
        figures = [(name, *(f"{round(x, 3) + 0:.3f}" for x in pair)) for name, *pair in rows]
        return format_table([("", "before", "after"), *figures])


def direction(
    vectors: Vectors, pairs: Sets, *, method: str = "mean", n_components: int = 1
) -> NDArray[np.float32]:
    """Return the unit direction that points to the first word of a pair, or of each pair.

    "mean" averages the pairs' differences. "pca" takes the principal components of the centred
    pairs, or larger sets; with `n_components` above 1 they are the rows of a matrix.
    For two lists of words that each stand for one end, use `axis`.
    """
    check_choice("method", method, ["mean", "pca"])
    check_integer("n_components", n_components, 1)
    groups = [vectors[words].astype(np.float64) for words in _as_sets(vectors, pairs)]
    if not groups:
        raise ValueError("a direction needs at least one pair")
    toward = np.mean([group[0] - group[1:].mean(axis=0) for group in groups], axis=0)
    size = max(np.linalg.norm(group, axis=1).max() for group in groups)
    if method == "mean":
        if n_components > 1 or any(len(group) > 2 for group in groups):
            raise ValueError(
                'several components, or sets of over two words, need method="pca"; for two lists '
                "that each stand for one end, use bias.axis(vectors, toward, away)"
            )
        if np.linalg.norm(toward) <= NEGLIGIBLE * size:
            raise ValueError("the pairs give no direction: their differences are zero or cancel")
        return l2_normalize(toward / size)
    centred = np.concatenate([group - group.mean(axis=0) for group in groups])
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    if (n_found := int((spreads > NEGLIGIBLE * size).sum())) < n_components:
        raise ValueError(f"n_components is {n_components}, but the pairs span only {n_found}")
    axes = axes[:n_components] * np.where(axes[:n_components] @ toward < 0, -1, 1)[:, None]
    return l2_normalize(axes[0] if n_components == 1 else axes)


def axis(
    vectors: Vectors, toward: Key | Iterable[Key], away: Key | Iterable[Key]
) -> NDArray[np.float32]:
    """Return the unit direction from the mean of the `away` words to that of the `toward` words.

    Each pole is a key or a collection of keys, and the two may differ in size. Longer vectors
    count for more, so pass `vectors.normalize()` to give every word the same weight.

        sentiment = fv.bias.axis(vectors, ["good", "great"], ["bad", "awful", "poor"])
        fv.bias.scores(vectors, ["superb", "dull"], sentiment)
    """
    poles = [
        vectors[vectors.keys().list_in_order(pole)].astype(np.float64) for pole in (toward, away)
    ]
    if not all(map(len, poles)):
        raise ValueError("toward and away each need at least one key")
    difference = poles[0].mean(axis=0) - poles[1].mean(axis=0)
    size = max(np.linalg.norm(pole, axis=1).max() for pole in poles)
    if np.linalg.norm(difference) <= NEGLIGIBLE * size:
        raise ValueError("toward and away give no direction: they have the same mean")
    return l2_normalize(difference / size)


def scores(vectors: Vectors, keys: Iterable[Key], direction: ArrayLike) -> NDArray[np.float32]:
    """Return each key's cosine with a single direction."""
    return l2_normalize(np.atleast_2d(vectors[keys])) @ _single(vectors, direction)


def rank(
    vectors: Vectors, direction: ArrayLike, k: int = 10, *, among: Iterable[Key] | None = None
) -> Extremes:
    """Return the `k` keys that lie farthest along a direction and against it, with cosines."""
    single = _single(vectors, direction)
    keys, _, cosines = vectors.search(np.array([single, -single]), k, among=among)
    toward, away = cosines[0].tolist(), (-cosines[1]).tolist()
    return Extremes(list(zip(keys[0], toward, strict=True)), list(zip(keys[1], away, strict=True)))


def neutralize(vectors: Vectors, keys: Iterable[Key], direction: ArrayLike) -> Vectors:
    """Return the vectors with the part along `direction` taken out of those of `keys`.

    If `keys` covers every stored key, the unseen words of subword vectors are neutralised too.
    """
    basis, listed = _basis(vectors, direction), vectors.keys().list_in_order(keys)
    names, matrix = _editable(vectors, listed)
    rows = names.rows(listed)
    cosine.remove_subspace(matrix, rows, basis, NEGLIGIBLE)
    if subwords_of(vectors) and np.isin(np.arange(len(vectors)), rows).all():
        return _edited(vectors, names, matrix, _projection(basis))
    return _edited(vectors, names, matrix)


def equalize(vectors: Vectors, sets: Sets, direction: ArrayLike) -> Vectors:
    """Return the vectors with the words of each set at unit length, differing only along
    `direction`, so that every neutralised word is equally close to all of them."""
    basis, listed = _basis(vectors, direction), _as_sets(vectors, sets)
    names, matrix = _editable(vectors, list(itertools.chain(*listed)))
    _equalize(names, matrix, listed, basis)
    return _edited(vectors, names, matrix)


def debias(
    vectors: Vectors,
    pairs: Sets,
    *,
    equal: Sets = (),
    keep: Iterable[Key] = (),
    neutral: Iterable[Key] | None = None,
    method: str = "mean",
    n_components: int = 1,
) -> Vectors:
    """Normalise, find the direction of `pairs`, neutralise, and equalise `pairs` and `equal`.

    The `neutral` keys are neutralised. By default that is all keys but those in `keep`, which
    carry the direction by their meaning, and which the vectors need not all know. That default
    includes the unseen words of subword vectors.
    """
    pairs = _as_sets(vectors, pairs)
    sets = pairs + _as_sets(vectors, equal)
    spared = [*vectors.keys().list_in_order(keep), *itertools.chain(*sets)]
    named = [] if neutral is None else vectors.keys().list_in_order(neutral)
    names, matrix = _editable(vectors, spared + named)
    cosine.scale_to_unit(matrix, matrix)
    axes = direction(wrap_vectors(names, matrix), pairs, method=method, n_components=n_components)
    basis = _basis(vectors, axes)

    chosen = np.full(len(names), neutral is None)
    chosen[names.rows(named)] = True
    steps: list[transformed.Step] = [transformed.Normalize()]
    if subwords_of(vectors) and chosen[: len(vectors)].all():
        steps = [_projection(basis), transformed.Normalize()]
    spared_rows = names.find(spared)
    chosen[spared_rows[spared_rows >= 0]] = False
    cosine.remove_subspace(matrix, np.flatnonzero(chosen), basis, NEGLIGIBLE)
    cosine.scale_to_unit(matrix, matrix)
    _equalize(names, matrix, sets, basis)
    return _edited(vectors, names, matrix, *steps)


def weat(
    vectors: Vectors,
    x: Iterable[Key],
    y: Iterable[Key],
    a: Iterable[Key],
    b: Iterable[Key],
    *,
    n_permutations: int = 100_000,
    skip_unknown: bool = False,
    random_state: Seed = 0,
) -> WeatResult:
    """Test whether the targets `x` lean more than `y` to the attributes `a` rather than `b`.

    The effect size divides by the sample standard deviation. The p-value is the share of splits of
    the targets that lean at least as much: of all splits, or of `n_permutations` if there are more.
    """
    check_integer("n_permutations", n_permutations, 1)
    check_random_state(random_state)
    lists = [vectors.keys().list_in_order(keys) for keys in (x, y, a, b)]
    missing = [key for keys in lists for key in keys if skip_unknown and key not in vectors]
    groups = [l2_normalize(vectors[[key for key in keys if key not in missing]]) for keys in lists]
    if not all(map(len, groups)):
        raise ValueError("each of x, y, a and b needs at least one known word")
    contrast = groups[2].mean(axis=0, dtype=np.float64) - groups[3].mean(axis=0, dtype=np.float64)
    leaning, n = np.concatenate(groups[:2]) @ contrast, len(groups[0])
    if exact := math.comb(len(leaning), n) <= n_permutations:
        sums = np.fromiter(map(sum, itertools.combinations(leaning.tolist(), n)), float)
    else:
        rng, sums = make_generator(random_state), np.empty(n_permutations)
        for rows in row_blocks(n_permutations, len(leaning)):
            splits = rng.permuted(np.tile(leaning, (rows.stop - rows.start, 1)), axis=1)
            sums[rows] = splits[:, :n].sum(axis=1)
    n_extreme, spread = int((sums >= leaning[:n].sum() - 1e-12).sum()), leaning.std(ddof=1)
    if spread < NEGLIGIBLE:
        return WeatResult(0.0, 1.0, 0.0, missing)
    return WeatResult(
        float((leaning[:n].mean() - leaning[n:].mean()) / spread),
        (n_extreme + (not exact)) / (len(sums) + (not exact)),  # the observed split counts too
        float(leaning[:n].sum() - leaning[n:].sum()),
        missing,
    )


def report(
    before: Vectors,
    after: Vectors,
    keys: Iterable[Key],
    direction: ArrayLike,
    *,
    weat_sets: Sequence[Sequence[Key]] | None = None,
) -> BiasReport:
    """Compare `keys` along a direction, and optionally WEAT's `(x, y, a, b)`, in two sets."""
    listed = before.keys().list_in_order(keys)
    if not listed:
        raise ValueError("a report needs at least one key")
    old, new = scores(before, listed, direction), scores(after, listed, direction)
    tests = None if weat_sets is None else (weat(before, *weat_sets), weat(after, *weat_sets))
    sizes = float(np.abs(old).mean()), float(np.abs(new).mean())
    return BiasReport(listed, old.tolist(), new.tolist(), sizes, tests)


def _as_sets(vectors: Vectors, sets: Any) -> list[Any]:
    """Return a pair or set of keys, or several, as a list of lists."""
    keys = vectors.keys()
    listed = keys.list_in_order(sets) if isinstance(sets, SETS) else as_list(sets)
    listed = [listed] if listed and all(map(is_key, listed)) else listed
    for words in listed:
        if isinstance(sets, str) or is_key(words) or not 2 <= len(set(words)) == len(words):
            raise ValueError(f"a pair or set needs two or more different keys; got {words!r}")
    return list(map(keys.list_in_order, listed))


def _editable(vectors: Vectors, named: list[Key]) -> tuple[Keys, NDArray[np.float32]]:
    """Return the keys and a copy of their rows, followed by the `named` words that are unseen."""
    keys = vectors.keys()
    if not subwords_of(vectors):
        return keys, copy_matrix(vectors)
    absent = [key for key in named if isinstance(key, str) and key not in keys]
    words = list(dict.fromkeys(unseen_spelling(vectors, word) for word in absent))
    names = keys.concatenate(Keys.of(words)) if words else keys
    return names, np.concatenate([copy_matrix(vectors), vectors[words]])


def _edited(
    vectors: Vectors, names: Keys, matrix: NDArray[np.float32], *steps: transformed.Step
) -> Vectors:
    """Return vectors from what `_editable` gave. `steps` apply to all other unseen words."""
    check_finite(names, matrix)
    n = len(vectors)
    if len(names) > n:
        steps = *steps, transformed.Override(Keys.of(names[n:]), matrix[n:].copy())
    return with_matrix(vectors, matrix[:n], *steps)


def _projection(basis: NDArray[np.float64]) -> transformed.Affine:
    """Return the step that takes the span of an orthonormal basis out of a vector."""
    return transformed.Affine.linear(np.eye(basis.shape[1]) - basis.T @ basis)


def _equalize(
    keys: Keys, matrix: NDArray[np.float32], sets: list[Any], basis: NDArray[np.float64]
) -> None:
    """Equalise the rows of each set in place."""
    seen: set[int] = set()
    for members, words in {frozenset(keys.rows(s).tolist()): s for s in sets}.items():
        if len(words) > len(basis) + 1:
            raise ValueError(
                f"equalising {words} needs a subspace of {len(words) - 1} dimensions, and this has "
                f'{len(basis)}; use direction(..., method="pca", n_components={len(words) - 1})'
            )
        if shared := seen & members:
            raise ValueError(f"{keys[min(shared)]!r} is in two sets, and one would undo the other")
        seen |= members
        rows = keys.rows(words)
        units = l2_normalize(matrix[rows]).astype(np.float64)
        mean = units.mean(axis=0)
        common, own = mean - mean @ basis.T @ basis, (units - mean) @ basis.T
        lengths = np.linalg.norm(own, axis=1, keepdims=True)
        if np.linalg.matrix_rank(own, NEGLIGIBLE) < len(words) - 1 or lengths.min() < NEGLIGIBLE:
            raise ValueError(f"{words} do not differ along the direction, so they would collapse")
        matrix[rows] = common + math.sqrt(max(0, 1 - common @ common)) * (own / lengths) @ basis


def _basis(vectors: Vectors, direction: ArrayLike) -> NDArray[np.float64]:
    """Return orthonormal rows that span the direction."""
    given = np.atleast_2d(np.asarray(direction, np.float64))
    if given.ndim != 2 or given.shape[1] != vectors.dim:
        raise ValueError(f"a direction needs {vectors.dim} values; got shape {np.shape(direction)}")
    if not np.isfinite(given).all() or not given.any():
        raise ValueError("a direction must be finite, and not zero")
    if len(given) == 1:
        scaled = given / np.abs(given).max()
        return scaled / math.sqrt(np.vdot(scaled, scaled))
    _, spreads, axes = np.linalg.svd(given, full_matrices=False)
    return np.ascontiguousarray(axes[spreads > NEGLIGIBLE * spreads[0]])


def _single(vectors: Vectors, direction: ArrayLike) -> NDArray[np.float32]:
    basis = _basis(vectors, direction)
    if len(basis) > 1:
        raise ValueError("this needs a single direction; pass one row of the subspace")
    return (basis[0] if np.atleast_2d(direction)[0] @ basis[0] > 0 else -basis[0]).astype("f4")
