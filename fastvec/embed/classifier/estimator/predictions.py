"""What `TextClassifier.top_k` returns."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.formatting import ranked_table

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_SHOWN = 5  # texts, and labels of each, in a `repr`


class Predictions(NamedTuple):
    """The likeliest labels of each text, best first.

    It is a named tuple, so `labels, probabilities = model.top_k(...)` works. Where fewer than `k`
    labels reach the threshold, a text's list is shorter, and its row of the array is padded. For a
    single string, both fields lack the first axis, and there is no padding.

    Attributes
    ----------
    labels : list of lists
        The labels of each text.
    probabilities : ndarray of shape (n_texts, k), float32
        Their probabilities, padded with 0.
    """

    labels: list[Any]
    probabilities: NDArray[np.float32]

    def to_pandas(self) -> DataFrame:
        """Return the predictions as a pandas table, without the padding.

        Returns
        -------
        pandas.DataFrame
            A row for each label. `text` is the text's position, from 0, and `rank` the label's,
            from 1. The other columns are `label` and `probability`.
        """
        import pandas

        labels, probabilities = self._as_batch()
        lengths = np.fromiter(map(len, labels), np.intp, len(labels))
        texts, places = np.nonzero(np.arange(probabilities.shape[1]) < lengths[:, None])
        return pandas.DataFrame(
            {
                "text": texts,
                "rank": places + 1,
                "label": list(chain.from_iterable(labels)),
                "probability": probabilities[texts, places],
            }
        )

    def _as_batch(self) -> Predictions:
        if self.probabilities.ndim == 2:
            return self
        return Predictions([self.labels], self.probabilities[None])

    def _title(self) -> str:
        n_texts = len(self._as_batch().labels)
        return f"Predictions for {n_texts:,} {'text' if n_texts == 1 else 'texts'}"

    def _repr_html_(self) -> str:
        header = ["text", "rank", "label", "probability"]
        labels, probabilities = self._as_batch()
        return ranked_table(header, labels, probabilities, self._title()).to_html()

    def __repr__(self) -> str:
        labels, probabilities = self._as_batch()
        lines = [self._title()]
        for text, own in enumerate(labels[:MAX_SHOWN]):
            shown = zip(own[:MAX_SHOWN], probabilities[text], strict=False)
            pairs = ", ".join(f"{label!r} {probability:.4f}" for label, probability in shown)
            lines.append(f"{text}: {pairs or 'no label'}{', ...' if len(own) > MAX_SHOWN else ''}")
        if len(labels) > MAX_SHOWN:
            lines.append("...")
        return "\n".join(lines)
