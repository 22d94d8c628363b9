"""A model's prediction of one word."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search import softmax_topk
from fastvec.core.keys import Keys
from fastvec.core.validation import check_integer
from fastvec.vectors.queries import ScoredKeys


class Logits(NamedTuple):
    """A score for each word, whose probability is proportional to `exp` or `sigmoid` of it."""

    values: NDArray[np.float32]
    sigmoid: bool = False

    def top_k(self, keys: Keys, k: int) -> ScoredKeys:
        """Return the `k` likeliest keys with their probabilities. Ties go to the earlier key."""
        k = min(check_integer("k", k, 0), len(keys))
        rows, probabilities = softmax_topk.top_probabilities(self.values, k, self.sigmoid)
        return ScoredKeys(zip(keys.at(rows), probabilities.tolist(), strict=True))
