"""Fast word vectors: train, query, evaluate and debias them; map high-dimensional data."""

import importlib
from typing import TYPE_CHECKING

from fastvec import _old_pickles

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fastvec import plot as plot
    from fastvec.analysis import bias as bias
    from fastvec.analysis import evaluate as evaluate
    from fastvec.embed.cooccurrence.cooccurrence import cooccurrence as cooccurrence
    from fastvec.embed.eigenwords import Eigenwords as Eigenwords
    from fastvec.embed.glove.glove import GloVe as GloVe
    from fastvec.embed.window_lm import WindowLM as WindowLM
    from fastvec.embed.word2vec.word2vec import Word2Vec as Word2Vec
    from fastvec.loading import load as load
    from fastvec.reduce.autoencoders.convolutional import ConvAutoencoder as ConvAutoencoder
    from fastvec.reduce.autoencoders.dense import Autoencoder as Autoencoder
    from fastvec.reduce.autoencoders.recurrent import RecurrentAutoencoder as RecurrentAutoencoder
    from fastvec.reduce.kernel.fourier_features import (
        RandomFourierFeatures as RandomFourierFeatures,
    )
    from fastvec.reduce.kernel.kernel_pca import KernelPCA as KernelPCA
    from fastvec.reduce.linear.cca import CCA as CCA
    from fastvec.reduce.linear.ica import FastICA as FastICA
    from fastvec.reduce.linear.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fastvec.reduce.linear.pca import PCA as PCA
    from fastvec.reduce.linear.truncated_svd import TruncatedSVD as TruncatedSVD
    from fastvec.reduce.manifold.tsne import SNE as SNE
    from fastvec.reduce.manifold.tsne import TSNE as TSNE
    from fastvec.reduce.nmf.nmf import NMF as NMF
    from fastvec.reduce.projection.random_projection import (
        GaussianRandomProjection as GaussianRandomProjection,
    )
    from fastvec.reduce.projection.random_projection import (
        SparseRandomProjection as SparseRandomProjection,
    )
    from fastvec.reduce.projection.random_projection import (
        johnson_lindenstrauss_min_dim as johnson_lindenstrauss_min_dim,
    )
    from fastvec.text.corpus.corpus import Corpus as Corpus
    from fastvec.text.phrases.phrases import Phrases as Phrases
    from fastvec.text.vectorizers.vectorizers import CountVectorizer as CountVectorizer
    from fastvec.text.vectorizers.vectorizers import TfidfVectorizer as TfidfVectorizer
    from fastvec.vectors.alignment import align as align
    from fastvec.vectors.text_embedder import TextEmbedder as TextEmbedder
    from fastvec.vectors.vectors import Vectors as Vectors

# Names are imported on first use, so that serving a file of vectors needs NumPy alone.
_MODULES = {"bias": "analysis.bias", "evaluate": "analysis.evaluate", "plot": "plot"}
_HOMES = {
    "Autoencoder": "reduce.autoencoders.dense",
    "CCA": "reduce.linear.cca",
    "ConvAutoencoder": "reduce.autoencoders.convolutional",
    "Corpus": "text.corpus.corpus",
    "CountVectorizer": "text.vectorizers.vectorizers",
    "Eigenwords": "embed.eigenwords",
    "FastICA": "reduce.linear.ica",
    "GaussianRandomProjection": "reduce.projection.random_projection",
    "GloVe": "embed.glove.glove",
    "KernelPCA": "reduce.kernel.kernel_pca",
    "LinearDiscriminantAnalysis": "reduce.linear.lda",
    "NMF": "reduce.nmf.nmf",
    "PCA": "reduce.linear.pca",
    "Phrases": "text.phrases.phrases",
    "RandomFourierFeatures": "reduce.kernel.fourier_features",
    "RecurrentAutoencoder": "reduce.autoencoders.recurrent",
    "SNE": "reduce.manifold.tsne",
    "SparseRandomProjection": "reduce.projection.random_projection",
    "TSNE": "reduce.manifold.tsne",
    "TextEmbedder": "vectors.text_embedder",
    "TfidfVectorizer": "text.vectorizers.vectorizers",
    "TruncatedSVD": "reduce.linear.truncated_svd",
    "Vectors": "vectors.vectors",
    "WindowLM": "embed.window_lm",
    "Word2Vec": "embed.word2vec.word2vec",
    "align": "vectors.alignment",
    "cooccurrence": "embed.cooccurrence.cooccurrence",
    "johnson_lindenstrauss_min_dim": "reduce.projection.random_projection",
    "load": "loading",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"fastvec.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastvec' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"fastvec.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_old_pickles.install()
