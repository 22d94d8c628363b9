"""The word embedding association tests (Caliskan et al. 2017), and a report on two sets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.analysis.bias.arguments import BIAS_ENTRIES, NEGLIGIBLE
from fastvec.analysis.bias.directions import scores
from fastvec.analysis.bias.results import BiasReport, WeatResult, WefatResult
from fastvec.analysis.evaluate.conventions import Z_95
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.memory import row_blocks
from fastvec.core.random import Seed, check_random_state, make_generator
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import known_keys
from fastvec.vectors.vectors import Vectors

TIE_TOLERANCE = 1e-12  # The same terms, summed in another order, must count as an equal sum.


@fill_docstring(BIAS_ENTRIES)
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

    Parameters
    ----------
    {vectors}
    x, y : iterable of keys
        The two sets of target words, such as flowers and insects.
    a, b : iterable of keys
        The two sets of attribute words, such as pleasant and unpleasant ones.
    n_permutations : int, default 100_000
        The p-value counts all splits of the targets if there are at most this many, and otherwise
        this many random ones.
    skip_unknown : bool, default False
        Whether to leave out the words that have no vector, in place of raising `KeyError`. With
        subwords, an unseen word has one.
    {random_state}

    Returns
    -------
    WeatResult
        The effect size with its interval, the one-sided p-value, the test statistic and the sizes
        of the lists. It prints as a table.

    Examples
    --------
    >>> import fastvec as fv
    >>> keys = ["rose", "lily", "wasp", "flea", "good", "bad"]
    >>> vectors = fv.Vectors(keys, [[4, 3], [4, 3], [3, 4], [3, 4], [1, 0], [0, 1]])
    >>> result = fv.bias.weat(vectors, ["rose", "lily"], ["wasp", "flea"], ["good"], ["bad"])
    >>> round(result.effect_size, 2), round(result.p_value, 2)
    (1.73, 0.17)
    """
    check_integer("n_permutations", n_permutations, 1)
    check_random_state(random_state)
    known, missing = _known_lists(vectors, [x, y, a, b], skip_unknown)
    if not all(known):
        raise ValueError("each of x, y, a and b needs at least one known word")
    x_units, y_units, a_units, b_units = (l2_normalize(vectors[keys]) for keys in known)
    # A target's association is its mean cosine with a, less its mean cosine with b.
    contrast = a_units.mean(axis=0, dtype=np.float64) - b_units.mean(axis=0, dtype=np.float64)
    associations = _without_rounding((np.concatenate([x_units, y_units]) @ contrast)[None])
    n_x = len(x_units)
    effect_size, low, high = (float(values[0]) for values in _effect_sizes(associations, n_x))
    return WeatResult(
        effect_size=effect_size,
        p_value=float(_permutation_p_values(associations, n_x, n_permutations, random_state)[0]),
        statistic=float(associations[0, :n_x].sum() - associations[0, n_x:].sum()),
        missing=missing,
        interval=(low, high),
        sizes=tuple(map(len, known)),
    )


@fill_docstring(BIAS_ENTRIES)
def wefat(
    vectors: Vectors,
    keys: Key | Iterable[Key],
    a: Iterable[Key],
    b: Iterable[Key],
    *,
    n_permutations: int = 10_000,
    skip_unknown: bool = False,
    random_state: Seed = 0,
) -> WefatResult:
    """Test, for each word on its own, whether it leans to the attributes `a` rather than `b`.

    This is the single-word form of `weat`. Its effect sizes can be correlated with a fact about
    each word, such as the share of women in an occupation.

    Parameters
    ----------
    {vectors}
    keys : key or iterable of keys
        The words to measure.
    a, b : iterable of keys
        The two sets of attribute words, such as female and male ones.
    n_permutations : int, default 10_000
        A p-value counts all splits of the attributes if there are at most this many, and otherwise
        this many random ones.
    skip_unknown : bool, default False
        Whether to leave out the words that have no vector, in place of raising `KeyError`. With
        subwords, an unseen word has one.
    {random_state}

    Returns
    -------
    WefatResult
        Each word's effect size, interval, one-sided p-value and statistic. It prints as a table.

    Examples
    --------
    >>> import fastvec as fv
    >>> keys = ["rose", "wasp", "good", "fine", "bad", "vile"]
    >>> vectors = fv.Vectors(keys, [[4, 1], [1, 4], [1, 0], [3, 1], [0, 1], [1, 3]])
    >>> result = fv.bias.wefat(vectors, ["rose", "wasp"], ["good", "fine"], ["bad", "vile"])
    >>> result.effect_size.round(1).tolist()
    [1.6, -1.6]
    """
    check_integer("n_permutations", n_permutations, 1)
    check_random_state(random_state)
    known, missing = _known_lists(vectors, [keys, a, b], skip_unknown)
    if not all(known):
        raise ValueError("each of keys, a and b needs at least one known word")
    units, a_units, b_units = (l2_normalize(vectors[words]) for words in known)
    cosines = _without_rounding(units @ np.concatenate([a_units, b_units], dtype=np.float64).T)
    n_a = len(a_units)
    effect_sizes, low, high = _effect_sizes(cosines, n_a)
    return WefatResult(
        keys=known[0],
        effect_size=effect_sizes,
        low=low,
        high=high,
        p_value=_permutation_p_values(cosines, n_a, n_permutations, random_state),
        statistic=cosines[:, :n_a].mean(axis=1) - cosines[:, n_a:].mean(axis=1),
        sizes=(n_a, len(b_units)),
        missing=missing,
    )


def _known_lists(
    vectors: Vectors, given: list[Key | Iterable[Key]], skip_unknown: bool
) -> tuple[list[list[Key]], list[Key]]:
    """Return the words to use of each list, and those that `skip_unknown` leaves out."""
    lists = [vectors.keys().list_in_order(keys) for keys in given]
    known = [known_keys(vectors, keys, skip_unknown) for keys in lists]
    answered = set(itertools.chain(*known))
    return known, [key for key in itertools.chain(*lists) if key not in answered]


def _without_rounding(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the values, with zeros for each row whose values differ only by rounding."""
    return np.where(values.std(axis=1, ddof=1, keepdims=True) < NEGLIGIBLE, 0, values)


def _effect_sizes(values: NDArray[np.float64], n: int) -> list[NDArray[np.float64]]:
    """Return each row's effect size of its first `n` values against the rest, and a 95% interval.

    Caliskan's effect size divides by the deviation of all values, and Cohen's d by that within the
    two groups. Each is a rising function of the other, so the interval is the usual one for d
    (Hedges and Olkin 1985), converted.
    """
    size = values.shape[1]
    first, rest = np.split(values, [n], axis=1)
    difference = first.mean(axis=1) - rest.mean(axis=1)
    effect_sizes = difference / values.std(axis=1, ddof=1).clip(min=NEGLIGIBLE)
    if size == 2:  # Nothing shows the spread within a group, so the interval holds every value.
        return [effect_sizes, *(np.full(len(values), sign * math.sqrt(2)) for sign in (-1, 1))]
    squares_within = n * first.var(axis=1) + (size - n) * rest.var(axis=1)
    d = difference / np.sqrt(squares_within / (size - 2)).clip(min=NEGLIGIBLE**2)
    balance = n * (size - n) / size
    margin = Z_95 * np.sqrt(1 / balance + d**2 / (2 * (size - 2)))
    ends = d - margin, d + margin
    return [effect_sizes, *(x / np.sqrt((size - 2 + balance * x**2) / (size - 1)) for x in ends)]


def _permutation_p_values(
    values: NDArray[np.float64], n: int, n_permutations: int, random_state: Seed
) -> NDArray[np.float64]:
    """Return, for each row, the share of the subsets of `n` values that reach the first `n` in sum.

    If there are more than `n_permutations` subsets, it is estimated from that many.
    """
    n_rows, size = values.shape
    observed = values[:, :n].sum(axis=1) - TIE_TOLERANCE
    n_subsets = math.comb(size, n)
    is_exact = n_subsets <= n_permutations
    blocks = row_blocks(min(n_subsets, int(n_permutations)), max(size, n_rows))
    n_reaching = np.zeros(n_rows)
    for subsets in _subsets(size, n, blocks, None if is_exact else make_generator(random_state)):
        is_member = np.zeros((len(subsets), size))
        np.put_along_axis(is_member, subsets, 1, axis=1)
        n_reaching += (is_member @ values.T >= observed).sum(axis=0)
    if is_exact:
        return n_reaching / n_subsets
    return (n_reaching + 1) / (int(n_permutations) + 1)  # The observed split counts too.


def _subsets(
    size: int, n: int, blocks: list[slice], rng: np.random.Generator | None
) -> Iterator[NDArray[np.intp]]:
    """Yield a row of `n` numbers below `size` for each row of a block: random, or all in turn."""
    combinations = itertools.combinations(range(size), n)
    for block in blocks:
        n_rows = block.stop - block.start
        if rng is None:
            yield np.array(list(itertools.islice(combinations, n_rows)))
        else:
            yield rng.permuted(np.tile(np.arange(size), (n_rows, 1)), axis=1)[:, :n]


@fill_docstring(BIAS_ENTRIES)
def report(
    before: Vectors,
    after: Vectors,
    keys: Iterable[Key],
    direction: ArrayLike,
    *,
    weat_sets: Sequence[Sequence[Key]] | None = None,
    skip_unknown: bool = False,
) -> BiasReport:
    """Compare the bias of some words in two sets of vectors.

    Parameters
    ----------
    before, after : Vectors
        The two sets, such as the input and the result of `debias`.
    keys : iterable of keys
        The words that should be neutral.
    {single_direction}
    weat_sets : four lists of keys or None, default None
        The arguments `x`, `y`, `a` and `b` of `weat`, to run that test on both sets as well.
    {skip_unknown}

    Returns
    -------
    BiasReport
        Each word's cosine with the direction, and the direct bias. It prints as a table.

    Examples
    --------
    >>> import fastvec as fv
    >>> before = fv.Vectors(["nurse", "pilot"], [[3, 4], [-4, 3]])
    >>> after = fv.bias.neutralize(before, ["nurse", "pilot"], [1, 0])
    >>> fv.bias.report(before, after, ["nurse", "pilot"], [1, 0])
                           before  after
    nurse                   0.600  0.000
    pilot                  -0.800  0.000
    direct bias of 2 keys   0.700  0.000
    """
    listed = known_keys(before, before.keys().list_in_order(keys), skip_unknown)
    listed = known_keys(after, listed, skip_unknown)
    if not listed:
        raise ValueError("a report needs at least one key that is known")
    cosines_before = scores(before, listed, direction)
    cosines_after = scores(after, listed, direction)
    tests = None
    if weat_sets is not None:
        x, y, a, b = weat_sets
        tests = (
            weat(before, x, y, a, b, skip_unknown=skip_unknown),
            weat(after, x, y, a, b, skip_unknown=skip_unknown),
        )
    return BiasReport(
        keys=listed,
        before=cosines_before.tolist(),
        after=cosines_after.tolist(),
        direct_bias=(float(np.abs(cosines_before).mean()), float(np.abs(cosines_after).mean())),
        weat=tests,
    )
