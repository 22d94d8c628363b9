"""What the measurements of `fv.bias` return.

Some annotations are quoted, so that signatures print short names. Postponing all of them would make
the named tuple print `ForwardRef`.
"""

from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.formatting import MAX_SHOWN_ROWS, Table, TabularResult
from fastvec.core.keys import Key
from fastvec.vectors.queries import ScoredKeys

if TYPE_CHECKING:
    from pandas import DataFrame

N_SHOWN_AT_EACH_END = 10  # keys of a printed report
N_SHOWN_MISSING = 5


class Extremes(NamedTuple):
    """The keys at the two ends of a direction, as `rank` returns them.

    Attributes
    ----------
    toward : list of (key, float)
        The keys with the highest cosines, highest first.
    away : list of (key, float)
        The keys with the lowest cosines, lowest first.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["hot", "mild", "cold"], [[1, 0], [0, 1], [-1, 0]])
    >>> toward, away = fv.bias.rank(vectors, [1, 0], k=1)
    >>> toward[0][0], away[0][0]
    ('hot', 'cold')
    """

    toward: ScoredKeys
    away: ScoredKeys

    def to_pandas(self) -> "DataFrame":
        """Return both ends as one pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each key, with the columns `key`, `score`, and `end`: "toward" or "away".
        """
        ends = ["toward"] * len(self.toward) + ["away"] * len(self.away)
        return ScoredKeys(self.toward + self.away).to_pandas().assign(end=ends)

    def _table(self) -> Table:
        ends = ([(key, _figure(score)) for key, score in end[:MAX_SHOWN_ROWS]] for end in self)
        rows = [[*toward, *away] for toward, away in zip_longest(*ends, fillvalue=("", ""))]
        return Table([["toward", "cosine", "away", "cosine"], *rows], n_rows=len(self.toward))

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table().to_html()


@dataclass(frozen=True, repr=False)
class WeatResult(TabularResult):
    """The outcome of a word embedding association test, as `weat` returns it.

    A target word's association is its mean cosine with the words `a`, less that with the words `b`.

    Attributes
    ----------
    effect_size : float
        The mean association of `x` less that of `y`, in sample standard deviations of all targets.
    p_value : float
        The share of the splits of the targets whose statistic is at least as high.
    statistic : float
        The summed associations of `x`, less those of `y`.
    missing : list of keys
        The words that `skip_unknown` left out.
    interval : (float, float)
        A 95% interval for the effect size, for other targets of the same two kinds.
    sizes : (int, int, int, int)
        The number of words that were used of `x`, `y`, `a` and `b`.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["rose", "wasp", "good", "bad"], [[4, 3], [3, 4], [1, 0], [0, 1]])
    >>> result = fv.bias.weat(
    ...     vectors, ["rose", "tulip"], ["wasp"], ["good"], ["bad"], skip_unknown=True
    ... )
    >>> round(result.statistic, 2), result.missing
    (0.4, ['tulip'])
    """

    effect_size: float
    p_value: float
    statistic: float
    missing: list[Key]
    interval: tuple[float, float]
    sizes: tuple[int, ...]

    def to_pandas(self) -> "DataFrame":
        """Return the outcome as a pandas table.

        Returns
        -------
        pandas.DataFrame
            One row, with a column for each attribute. The interval is `low` and `high`, and the
            sizes are `n_x`, `n_y`, `n_a` and `n_b`.
        """
        import pandas

        row = asdict(self)
        row["low"], row["high"] = row.pop("interval")
        row |= zip(["n_x", "n_y", "n_a", "n_b"], row.pop("sizes"), strict=True)
        return pandas.DataFrame([row])

    def _cells(self) -> "dict[str, str]":
        """Return the text of each figure, by its name."""
        return {
            "effect size": _figure(self.effect_size),
            "95% interval": _interval(*self.interval),
            "p-value": f"{self.p_value:.3g}",
            "statistic": _figure(self.statistic),
            "words in x, y, a, b": ", ".join(map(str, self.sizes)),
        }

    def _table(self) -> Table:
        cells = self._cells()
        return Table([list(cells), list(cells.values())], _missing_note(self.missing), 0)


@dataclass(frozen=True, eq=False, repr=False)
class WefatResult(TabularResult):
    """How each of some words leans between two lists of attributes, as `wefat` returns it.

    Attributes
    ----------
    keys : list of keys
        The words that were measured. Each array below has an entry for each.
    effect_size : ndarray of float64
        The mean cosine with `a` less that with `b`, in sample standard deviations of all of them.
    low, high : ndarray of float64
        The ends of a 95% interval for the effect size, for other attributes of the same two kinds.
    p_value : ndarray of float64
        The share of the splits of the attributes whose statistic is at least as high. It is near 1
        for a word that leans to `b`.
    statistic : ndarray of float64
        The mean cosine with `a`, less that with `b`.
    sizes : (int, int)
        The number of words that were used of `a` and of `b`.
    missing : list of keys
        The words that `skip_unknown` left out.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["rose", "good", "bad"], [[4, 3], [1, 0], [0, 1]])
    >>> result = fv.bias.wefat(vectors, ["rose", "tulip"], ["good"], ["bad"], skip_unknown=True)
    >>> result.keys, result.statistic.round(2).tolist(), result.missing
    (['rose'], [0.2], ['tulip'])
    """

    keys: list[Key]
    effect_size: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    p_value: NDArray[np.float64]
    statistic: NDArray[np.float64]
    sizes: tuple[int, int]
    missing: list[Key]

    def to_pandas(self) -> "DataFrame":
        """Return the outcome as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each word, with the columns `key`, `effect_size`, `low`, `high`, `p_value`,
            `statistic`, and the sizes `n_a` and `n_b`.
        """
        import pandas

        names = "effect_size", "low", "high", "p_value", "statistic"
        table = pandas.DataFrame({"key": self.keys} | {name: getattr(self, name) for name in names})
        return table.assign(n_a=self.sizes[0], n_b=self.sizes[1])

    def _table(self) -> Table:
        rows = [
            [
                key,
                _figure(self.effect_size[i]),
                _interval(self.low[i], self.high[i]),
                f"{self.p_value[i]:.3g}",
                _figure(self.statistic[i]),
            ]
            for i, key in enumerate(self.keys[:MAX_SHOWN_ROWS])
        ]
        notes = "words in a, b: {}, {}".format(*self.sizes), _missing_note(self.missing)
        header = ["key", "effect size", "95% interval", "p-value", "statistic"]
        return Table([header, *rows], "; ".join(filter(None, notes)), n_rows=len(self.keys))


@dataclass(frozen=True, repr=False)
class BiasReport(TabularResult):
    """The bias of some keys in two sets of vectors, as `report` returns it. It prints as a table.

    Attributes
    ----------
    keys : list of keys
        The keys that were measured.
    before, after : list of float
        Each key's cosine with the direction, in each set.
    direct_bias : (float, float)
        The mean absolute cosine, before and after.
    weat : (WeatResult, WeatResult) or None
        The association test before and after, if `weat_sets` was given.

    Examples
    --------
    >>> import fastvec as fv
    >>> before = fv.Vectors(["nurse", "pilot"], [[3, 4], [-4, 3]])
    >>> after = fv.bias.neutralize(before, ["nurse"], [1, 0])
    >>> report = fv.bias.report(before, after, ["nurse", "pilot"], [1, 0])
    >>> [round(bias, 2) for bias in report.direct_bias]
    [0.7, 0.4]
    """

    keys: list[Key]
    before: list[float]
    after: list[float]
    direct_bias: tuple[float, float]
    weat: "tuple[WeatResult, WeatResult] | None"

    def to_dict(self) -> "dict[str, Any]":
        """Return the report as plain values, which JSON can hold.

        Returns
        -------
        dict
            An entry for each attribute.
        """
        return asdict(self)

    def to_pandas(self) -> "DataFrame":
        """Return each key's cosines as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each key, with the columns `key`, `before` and `after`.
        """
        import pandas

        return pandas.DataFrame({"key": self.keys, "before": self.before, "after": self.after})

    def _table(self) -> Table:
        rows: list[tuple[Any, ...]] = list(zip(self.keys, self.before, self.after, strict=True))
        rows.sort(key=lambda row: -row[1])
        del rows[N_SHOWN_AT_EACH_END:-N_SHOWN_AT_EACH_END]
        rows.append((f"direct bias of {len(self.keys):,} keys", *self.direct_bias))
        cells = [(name, *map(_figure, pair)) for name, *pair in rows]
        if self.weat:
            before, after = (test._cells() for test in self.weat)
            cells += [(f"WEAT {name}", before[name], after[name]) for name in before]
        return Table([("", "before", "after"), *cells])


def _figure(value: float) -> str:
    return f"{round(value, 3) + 0:.3f}"  # Adding 0 keeps a tiny negative value from being -0.000.


def _interval(low: float, high: float) -> str:
    return f"{_figure(low)} to {_figure(high)}"


def _missing_note(missing: list[Key]) -> str:
    """Return a line that names the first of the words that were left out, if there are any."""
    more = f" and {len(missing) - N_SHOWN_MISSING:,} more" * (len(missing) > N_SHOWN_MISSING)
    return f"left out: {', '.join(map(str, missing[:N_SHOWN_MISSING]))}{more}" if missing else ""
