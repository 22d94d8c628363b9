"""What the measurements of `fv.bias` return.

Some annotations are quoted, so that signatures print short names. Postponing all of them would make
the named tuple print `ForwardRef`.
"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from fastvec.core.formatting import format_table
from fastvec.core.keys import Key
from fastvec.vectors.queries import ScoredKeys

if TYPE_CHECKING:
    from pandas import DataFrame

N_SHOWN_AT_EACH_END = 10  # keys of a printed report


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


@dataclass(frozen=True)
class WeatResult:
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

    def to_pandas(self) -> "DataFrame":
        """Return the outcome as a pandas table.

        Returns
        -------
        pandas.DataFrame
            One row, with a column for each attribute.
        """
        import pandas

        return pandas.DataFrame([asdict(self)])


@dataclass(frozen=True, repr=False)
class BiasReport:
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

    def __repr__(self) -> str:
        rows: list[tuple[Any, ...]] = list(zip(self.keys, self.before, self.after, strict=True))
        rows.sort(key=lambda row: -row[1])
        del rows[N_SHOWN_AT_EACH_END:-N_SHOWN_AT_EACH_END]
        rows.append((f"direct bias of {len(self.keys):,} keys", *self.direct_bias))
        if self.weat:
            rows.append(("WEAT effect size", *(test.effect_size for test in self.weat)))
            rows.append(("WEAT p-value", *(test.p_value for test in self.weat)))
        # Adding 0 keeps a tiny negative value from printing as -0.000.
        cells = [(name, *(f"{round(x, 3) + 0:.3f}" for x in pair)) for name, *pair in rows]
        return format_table([("", "before", "after"), *cells])
