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

from fastvec._native import angles
from fastvec.core.checks import check_choice, check_integer
from fastvec.core.keys import Key, as_keys, as_list, is_key
from fastvec.core.memory import row_blocks
from fastvec.core.tables import format_table
from fastvec.vectors.units import unit
from fastvec.vectors.vectors import Neighbors, Vectors

__all__ = [
    "BiasReport",
    "Extremes",
    "WeatResult",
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
    """
    check_choice("method", method, ["mean", "pca"])
    check_integer("n_components", n_components, 1)
    groups = [vectors[words].astype(np.float64) for words in _as_sets(pairs)]
    if not groups:
        raise ValueError("a direction needs at least one pair")
    toward = np.mean([group[0] - group[1:].mean(axis=0) for group in groups], axis=0)
    size = max(np.linalg.norm(group, axis=1).max() for group in groups)
    if method == "mean":
        if n_components > 1 or any(len(group) > 2 for group in groups):
            raise ValueError('several components, or sets of over two words, need method="pca"')
        if np.linalg.norm(toward) <= NEGLIGIBLE * size:
            raise ValueError("the pairs give no direction: their differences are zero or cancel")
        return unit(toward / size)
    centred = np.concatenate([group - group.mean(axis=0) for group in groups])
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    if (n_found := int((spreads > NEGLIGIBLE * size).sum())) < n_components:
        raise ValueError(f"n_components is {n_components}, but the pairs span only {n_found}")
    axes = axes[:n_components] * np.where(axes[:n_components] @ toward < 0, -1, 1)[:, None]
    return unit(axes[0] if n_components == 1 else axes)


def scores(vectors: Vectors, keys: Iterable[Key], direction: ArrayLike) -> NDArray[np.float32]:
    """Return each key's cosine with a single direction."""
    return unit(np.atleast_2d(vectors[keys])) @ _axis(vectors, direction)


def rank(
    vectors: Vectors, direction: ArrayLike, k: int = 10, *, among: Iterable[Key] | None = None
) -> Extremes:
    """Return the `k` keys that lie farthest along a direction and against it, with cosines."""
    axis = _axis(vectors, direction)
    keys, _, cosines = vectors.search(np.array([axis, -axis]), k, among=among)
    toward, away = cosines[0].tolist(), (-cosines[1]).tolist()
    return Extremes(list(zip(keys[0], toward, strict=True)), list(zip(keys[1], away, strict=True)))


def neutralize(vectors: Vectors, keys: Iterable[Key], direction: ArrayLike) -> Vectors:
    """Return the vectors with the part along `direction` taken out of those of `keys`."""
    matrix = vectors.matrix.copy()
    angles.remove(matrix, vectors.keys().rows(keys), _basis(vectors, direction), NEGLIGIBLE)
    return vectors._with(matrix)


def equalize(vectors: Vectors, sets: Sets, direction: ArrayLike) -> Vectors:
    """Return the vectors with the words of each set at unit length, differing only along
    `direction`, so that every neutralised word is equally close to all of them."""
    basis, matrix = _basis(vectors, direction), vectors.matrix.copy()
    seen: set[Key] = set()
    for words in {frozenset(words): words for words in _as_sets(sets)}.values():
        if len(words) > len(basis) + 1:
            raise ValueError(
                f"equalising {words} needs a subspace of {len(words) - 1} dimensions, and this has "
                f'{len(basis)}; use direction(..., method="pca", n_components={len(words) - 1})'
            )
        if shared := seen.intersection(words):
            raise ValueError(f"{shared.pop()!r} is in two sets, and one would undo the other")
        seen.update(words)
        rows = vectors.keys().rows(words)
        units = unit(matrix[rows]).astype(np.float64)
        mean = units.mean(axis=0)
        common, own = mean - mean @ basis.T @ basis, (units - mean) @ basis.T
        lengths = np.linalg.norm(own, axis=1, keepdims=True)
        if np.linalg.matrix_rank(own, NEGLIGIBLE) < len(words) - 1 or lengths.min() < NEGLIGIBLE:
            raise ValueError(f"{words} do not differ along the direction, so they would collapse")
        matrix[rows] = common + math.sqrt(max(0, 1 - common @ common)) * (own / lengths) @ basis
    return vectors._with(matrix)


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
    carry the direction by their meaning, and which the vectors need not all know.
    """
    units, pairs = vectors.normalize(), _as_sets(pairs)
    sets = pairs + _as_sets(equal)
    axes = direction(units, pairs, method=method, n_components=n_components)
    chosen = np.full(len(units), neutral is None)
    chosen[units.keys().rows(() if neutral is None else neutral)] = True
    spared = units.keys().find([*as_keys(keep), *itertools.chain(*sets)])
    chosen[spared[spared >= 0]] = False
    matrix = units.matrix.copy()
    angles.remove(matrix, np.flatnonzero(chosen), _basis(units, axes), NEGLIGIBLE)
    return equalize(units._with(unit(matrix)), sets, axes)


def weat(
    vectors: Vectors,
    x: Iterable[Key],
    y: Iterable[Key],
    a: Iterable[Key],
    b: Iterable[Key],
    *,
    n_permutations: int = 100_000,
    skip_unknown: bool = False,
    random_state: int | None = 0,
) -> WeatResult:
    """Test whether the targets `x` lean more than `y` to the attributes `a` rather than `b`.

    The effect size divides by the sample standard deviation. The p-value is the share of splits of
    the targets that lean at least as much: of all splits, or of `n_permutations` if there are more.
    """
    check_integer("n_permutations", n_permutations, 1)
    lists = [as_keys(keys) for keys in (x, y, a, b)]
    missing = [key for keys in lists for key in keys if skip_unknown and key not in vectors]
    groups = [unit(vectors[[key for key in keys if key not in missing]]) for keys in lists]
    if not all(map(len, groups)):
        raise ValueError("each of x, y, a and b needs at least one known word")
    contrast = groups[2].mean(axis=0, dtype=np.float64) - groups[3].mean(axis=0, dtype=np.float64)
    leaning, n = np.concatenate(groups[:2]) @ contrast, len(groups[0])
    if exact := math.comb(len(leaning), n) <= n_permutations:
        sums = np.fromiter(map(sum, itertools.combinations(leaning.tolist(), n)), float)
    else:
        rng, sums = np.random.default_rng(random_state), np.empty(n_permutations)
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
    listed = as_keys(keys)
    if not listed:
        raise ValueError("a report needs at least one key")
    old, new = scores(before, listed, direction), scores(after, listed, direction)
    tests = None if weat_sets is None else (weat(before, *weat_sets), weat(after, *weat_sets))
    sizes = float(np.abs(old).mean()), float(np.abs(new).mean())
    return BiasReport(listed, old.tolist(), new.tolist(), sizes, tests)


def _as_sets(sets: Any) -> list[Any]:
    listed = as_list(sets)
    listed = [listed] if listed and all(map(is_key, listed)) else listed
    for words in listed:
        if isinstance(sets, str) or is_key(words) or not 2 <= len(set(words)) == len(words):
            raise ValueError(f"a pair or set needs two or more different keys; got {words!r}")
    return list(map(as_list, listed))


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


def _axis(vectors: Vectors, direction: ArrayLike) -> NDArray[np.float32]:
    basis = _basis(vectors, direction)
    if len(basis) > 1:
        raise ValueError("this needs a single direction; pass one row of the subspace")
    return (basis[0] if np.atleast_2d(direction)[0] @ basis[0] > 0 else -basis[0]).astype("f4")
