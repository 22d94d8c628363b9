"""Places vectors in the plane."""

from __future__ import annotations

import numpy as np

import fastvec as fv
from fastvec.core.keys import Key
from fastvec.core.random import Seed
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.vectors import Vectors

MIN_TSNE_WORDS = 20  # fewer are shown by their principal components


def embed_in_plane(vectors: Vectors, keys: list[Key], random_state: Seed) -> np.ndarray:
    """Return an x and y for each key: by t-SNE on cosine distances, or for a few keys, by PCA."""
    if len(keys) < 2:
        raise ValueError(f"a map needs at least two words; got {len(keys)}")
    if len(keys) < MIN_TSNE_WORDS:
        return principal_scores(l2_normalize(vectors[keys]), n_components=2)
    tsne = fv.TSNE(perplexity=min(30, len(keys) / 5), metric="cosine", random_state=random_state)
    return tsne.fit_transform(vectors[keys])


def principal_scores(rows: np.ndarray, n_components: int) -> np.ndarray:
    """Return the rows' PCA scores, padded with columns of zeros if the matrix is too small."""
    scores = fv.PCA(min(n_components, *rows.shape)).fit_transform(rows)
    return np.pad(scores, [(0, 0), (0, n_components - scores.shape[1])])
