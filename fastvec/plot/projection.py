"""Places vectors and texts in the plane."""

from __future__ import annotations

from typing import Any

import numpy as np

import fastvec as fv
from fastvec.core.progress import Progress
from fastvec.core.random import Seed
from fastvec.linalg.norms import l2_normalize
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.stop_words import english_stop_words
from fastvec.text.tokenizer import is_subword
from fastvec.vectors.internal import tokenizer_of
from fastvec.vectors.vectors import Vectors

METHODS = ["umap", "tsne", "pca"]
MIN_NEIGHBOR_ROWS = 20  # fewer rows are shown by their principal components
MIN_TRAINING_TEXTS = 200  # fewer are compared by TF-IDF, and not by a Doc2Vec
TEXT_DIM = 48
# More neighbours and repulsion than UMAP's defaults give a map with fewer tiny islands, on which
# the regions have room for their names.
UMAP_NEIGHBORS = 30
UMAP_OPTIONS: dict[str, Any] = {"repulsion_strength": 2.0, "n_epochs": 500, "metric": "cosine"}


def project(matrix: np.ndarray, method: str, random_state: Seed) -> np.ndarray:
    """Return an x and y for each row, by one of `METHODS` on the rows' cosines."""
    n_rows = len(matrix)
    if method == "pca" or n_rows < MIN_NEIGHBOR_ROWS:
        return principal_scores(l2_normalize(matrix), n_components=2)
    if method == "tsne":
        tsne = fv.TSNE(perplexity=min(30, n_rows / 5), metric="cosine", random_state=random_state)
        return tsne.fit_transform(matrix)
    n_neighbors = int(np.clip(n_rows**0.5, 5, UMAP_NEIGHBORS))
    umap = fv.UMAP(n_neighbors=n_neighbors, random_state=random_state, **UMAP_OPTIONS)
    return umap.fit_transform(matrix)


def principal_scores(rows: np.ndarray, n_components: int) -> np.ndarray:
    """Return the rows' PCA scores, padded with columns of zeros if the matrix is too small."""
    if len(rows) < 2:
        return np.zeros((len(rows), n_components))
    scores = fv.PCA(min(n_components, *rows.shape)).fit_transform(rows)
    return np.pad(scores, [(0, 0), (0, n_components - scores.shape[1])])


def project_texts(matrix: np.ndarray, method: str, random_state: Seed) -> np.ndarray:
    """Do as `project`, but put the rows of zeros, which have no cosines, beside the map."""
    is_known = matrix.any(axis=1)
    points = np.zeros((len(matrix), 2))
    if is_known.any():
        known_points = points[is_known] = project(matrix[is_known], method, random_state)
        extent = np.ptp(known_points, axis=0).max() or 1
        points[~is_known] = known_points.min(axis=0) - 0.02 * extent
    return points


def learn_text_vectors(corpus: Corpus, random_state: Seed, progress: Progress) -> np.ndarray:
    """Return a vector for each text, from the texts alone. One without a usable word gets zeros."""
    if len(corpus.keys) < 2:
        return np.array([[len(tokens)] for tokens in corpus], np.float32)
    if len(corpus) < MIN_TRAINING_TEXTS:
        stop_words = english_stop_words() if {*corpus.keys} - english_stop_words() else ()
        vectorizer = fv.TfidfVectorizer(
            analyzer=lambda tokens: [token for token in tokens if token not in stop_words],
            sublinear_tf=True,
        )
        return vectorizer.fit_transform(corpus).toarray()
    model = fv.Doc2Vec(TEXT_DIM, random_state=random_state, progress=progress)
    if corpus.counts[1] == 1:
        model.set_params(min_count=1)
    matrix = np.array(model.fit(corpus).documents_.matrix)
    is_known = matrix.any(axis=1)
    matrix[is_known] -= matrix[is_known].mean(axis=0)  # All vectors share one large component.
    return matrix


def reduce_sparse(matrix: Any) -> np.ndarray:
    """Return a sparse matrix, such as one of TF-IDF, as dense rows with about the same cosines."""
    if min(matrix.shape) <= 2 * TEXT_DIM:
        return matrix.toarray()
    return fv.TruncatedSVD(2 * TEXT_DIM).fit_transform(matrix)


def embed_texts(model: Any, texts: list[str], tokenizer: Any) -> np.ndarray:
    """Return a model's vector for each text. `tokenizer` serves vectors that do not know theirs."""
    if not isinstance(model, Vectors):
        return model.transform(texts)
    own_tokenizer = tokenizer_of(model)
    if is_subword(own_tokenizer.splitter):
        return model.embed(texts)
    if own_tokenizer.splitter.is_known:
        return model.embed(texts, weighting="sif")
    has_capitals = any(str(key) != str(key).lower() for key in model.keys()[:5000])
    return model.embed(texts, tokenizer, lowercase=not has_capitals, weighting="sif")
