"""The word embedding association test (Caliskan et al. 2017), and a report on two sets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.analysis.bias.arguments import BIAS_ENTRIES, NEGLIGIBLE
from fastvec.analysis.bias.directions import scores
from fastvec.analysis.bias.results import BiasReport, WeatResult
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
        The effect size, the one-sided p-value and the test statistic.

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
    lists = [vectors.keys().list_in_order(keys) for keys in (x, y, a, b)]
    known = [known_keys(vectors, keys, skip_unknown) for keys in lists]
    answered = set(itertools.chain(*known))
    missing = [key for key in itertools.chain(*lists) if key not in answered]
    groups = [l2_normalize(vectors[keys]) for keys in known]
    if not all(map(len, groups)):
        raise ValueError("each of x, y, a and b needs at least one known word")
    x_units, y_units, a_units, b_units = groups
    # A target's association is its mean cosine with a, less its mean cosine with b.
    contrast = a_units.mean(axis=0, dtype=np.float64) - b_units.mean(axis=0, dtype=np.float64)
    associations = np.concatenate([x_units, y_units]) @ contrast
    deviation = associations.std(ddof=1)
    if deviation < NEGLIGIBLE:
        return WeatResult(effect_size=0.0, p_value=1.0, statistic=0.0, missing=missing)
    of_x, of_y = np.split(associations, [len(x_units)])
    return WeatResult(
        effect_size=float((of_x.mean() - of_y.mean()) / deviation),
        p_value=_permutation_p_value(associations, len(x_units), n_permutations, random_state),
        statistic=float(of_x.sum() - of_y.sum()),
        missing=missing,
    )


def _permutation_p_value(
    values: NDArray[np.float64], n: int, n_permutations: int, random_state: Seed
) -> float:
    """Return the share of the subsets of `n` values whose sum reaches that of the first `n`.

    If there are more than `n_permutations` subsets, it is estimated from that many.
    """
    observed = values[:n].sum() - TIE_TOLERANCE
    if math.comb(len(values), n) <= n_permutations:
        sums = np.fromiter(map(sum, itertools.combinations(values.tolist(), n)), float)
        return int((sums >= observed).sum()) / len(sums)
    rng = make_generator(random_state)
    n_reaching = 0
    for rows in row_blocks(n_permutations, len(values)):
        permutations = rng.permuted(np.tile(values, (rows.stop - rows.start, 1)), axis=1)
        n_reaching += int((permutations[:, :n].sum(axis=1) >= observed).sum())
    return (n_reaching + 1) / (int(n_permutations) + 1)  # The observed split counts too.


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
