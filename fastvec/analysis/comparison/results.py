"""What `fv.compare` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.formatting import Table, TabularResult
from fastvec.core.keys import Key
from fastvec.core.validation import check_integer

if TYPE_CHECKING:
    from pandas import DataFrame

N_SHOWN = 15  # words of a printed comparison
N_SHOWN_NEIGHBORS = 3
NUMERIC_COLUMNS = "change", "low", "high", "control", "p_value", "changed"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(TabularResult):
    """How the use of each shared word differs between two corpora, as `compare` returns it.

    The words come with the surest change first: those that are flagged as `changed` before the
    others, and each group by the lower end of its interval. It prints its first rows as a table.

    Attributes
    ----------
    keys : list of keys
        The words that were compared. Each array below has an entry for each.
    change : ndarray of float32
        How far the word's mean contexts lie apart, beyond sampling noise. It is 0 for the same
        contexts, and up to about 1 for unrelated ones.
    low, high : ndarray of float32
        The ends of a 95% interval for the change.
    control : ndarray of float32
        The change that one in twenty shuffles of the documents between the corpora exceeds.
    p_value : ndarray of float64
        The chance that a shuffle gives as large a change. Shuffling stops once a word is flagged,
        so for such a word this is an upper bound.
    changed : ndarray of bool
        Whether the word is flagged at the `error_rate`.
    counts, documents : ndarray of shape (n_keys, 2), int64
        How often the word occurs in each corpus, and in how many documents.
    neighbors_a, neighbors_b : list of lists of keys
        The five words of each corpus that are nearest to the word as that corpus uses it.
    error_rate : float
        The expected share of the flagged words that did not change, at most.

    Examples
    --------
    >>> import fastvec as fv
    >>> same = ["the cat eats cheese", "click the button twice"] * 20
    >>> old = same + ["the mouse eats cheese"] * 20
    >>> result = fv.compare(old, same + ["click the mouse twice"] * 20)
    >>> result.keys[0], bool(result.changed[0]), result.documents[0].tolist()
    ('mouse', True, [20, 20])
    """

    keys: list[Key]
    change: NDArray[np.float32]
    low: NDArray[np.float32]
    high: NDArray[np.float32]
    control: NDArray[np.float32]
    p_value: NDArray[np.float64]
    changed: NDArray[np.bool_]
    counts: NDArray[np.int64]
    documents: NDArray[np.int64]
    neighbors_a: list[list[Key]]
    neighbors_b: list[list[Key]]
    error_rate: float

    def __len__(self) -> int:
        return len(self.keys)

    def to_pandas(self) -> DataFrame:
        """Return the comparison as a pandas table, with the surest change first.

        Returns
        -------
        pandas.DataFrame
            A row for each word, with the columns `key`, `change`, `low`, `high`, `control`,
            `p_value`, `changed`, `count_a`, `count_b`, `documents_a`, `documents_b`, `neighbors_a`
            and `neighbors_b`.
        """
        import pandas

        return pandas.DataFrame(self._columns())

    def to_dict(self, k: int | None = None) -> dict[str, Any]:
        """Return the comparison as plain values, which JSON can hold.

        Parameters
        ----------
        k : int or None, default None
            The number of words to list, at most. None is all.

        Returns
        -------
        dict
            `n_compared`, `n_changed`, `error_rate`, and `words`, which has a dictionary with the
            columns of `to_pandas` for each word.
        """
        first = slice(None if k is None else check_integer("k", k, 0))
        columns = {name: values[first] for name, values in self._columns().items()}
        lists = [x if isinstance(x, list) else x.tolist() for x in columns.values()]
        return {
            "n_compared": len(self),
            "n_changed": int(self.changed.sum()),
            "error_rate": self.error_rate,
            "words": [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)],
        }

    def _columns(self) -> dict[str, Any]:
        return {
            "key": self.keys,
            **{name: getattr(self, name) for name in NUMERIC_COLUMNS},
            "count_a": self.counts[:, 0],
            "count_b": self.counts[:, 1],
            "documents_a": self.documents[:, 0],
            "documents_b": self.documents[:, 1],
            "neighbors_a": self.neighbors_a,
            "neighbors_b": self.neighbors_b,
        }

    def _table(self, k: int = N_SHOWN) -> Table:
        rows = [["key", "near in a", "near in b", "change", "95% interval", "control", "changed"]]
        for word in self.to_dict(k)["words"]:
            neighbors = word["neighbors_a"], word["neighbors_b"]
            rows.append(
                [
                    word["key"],
                    *(", ".join(map(str, keys[:N_SHOWN_NEIGHBORS])) for keys in neighbors),
                    f"{word['change']:.2f}",
                    f"{word['low']:.2f} - {word['high']:.2f}",
                    f"{word['control']:.2f}",
                    "yes" if word["changed"] else "no",
                ]
            )
        title = (
            f"{self.changed.sum():,} of {len(self):,} words changed, at a false discovery rate of "
            f"{100 * self.error_rate:g}%"
        )
        return Table(rows, title, n_flush_left=3)
