"""Topic coherence: how often the top words of a topic occur in the same documents."""

from __future__ import annotations

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec.base.inputs import Matrix

MEASURES = ["npmi", "umass", "uci", "cv"]
EPSILON = 1e-12  # is added to a joint probability, as in Röder et al. (2015) and gensim


def topic_coherence(X: Matrix, topics: list[NDArray[np.intp]], measure: str) -> NDArray[np.float64]:
    """Return the coherence of each list of columns, heaviest first, in the documents `X`."""
    columns = np.unique(np.concatenate(topics))
    is_present = scipy.sparse.csc_matrix(X[:, columns] > 0, dtype=np.float64)
    scores = []
    for number, topic in enumerate(topics):
        selected = is_present[:, np.searchsorted(columns, topic)]
        joint = (selected.T @ selected).toarray() / X.shape[0]
        if not joint.diagonal().all():
            raise ValueError(
                f"no document has the word of column {topic[joint.diagonal().argmin()]}, which is "
                f"a top word of topic {number}; pass more documents, such as those of the fit"
            )
        scores.append(_score(joint if len(topic) > 1 else np.eye(2) / 2, measure))
    return np.array(scores)


def _score(joint: NDArray[np.float64], measure: str) -> float:
    """Return a measure, given the share of the documents that have each two words of a topic."""
    single = joint.diagonal()
    later, earlier = np.tril_indices(len(joint), -1)
    log_joint = np.log(joint + EPSILON)
    if measure == "umass":
        return float((log_joint - np.log(single))[later, earlier].mean())
    pmi = log_joint - np.log(np.outer(single, single))
    if measure == "uci":
        return float(pmi[later, earlier].mean())
    # For two words that are in every document, the quotient is 0 / 0. They always come together.
    npmi = np.divide(pmi, -log_joint, out=np.ones_like(pmi), where=joint < 1)
    if measure == "npmi":
        return float(npmi[later, earlier].mean())
    total = npmi.sum(axis=0)
    return float((npmi @ total / np.linalg.norm(npmi, axis=1)).mean() / np.linalg.norm(total))
