"""Fast word vectors: train, query, evaluate and debias them; map high-dimensional data."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fastvec import bias as bias
    from fastvec import evaluate as evaluate
    from fastvec import plot as plot
    from fastvec.embed.counting import cooccurrence as cooccurrence
    from fastvec.embed.eigenwords import Eigenwords as Eigenwords
    from fastvec.embed.glove import GloVe as GloVe
    from fastvec.embed.window_lm import WindowLM as WindowLM
    from fastvec.embed.word2vec import Word2Vec as Word2Vec
    from fastvec.loading import load as load
    from fastvec.reduce.autoencoder import Autoencoder as Autoencoder
    from fastvec.reduce.cca import CCA as CCA
    from fastvec.reduce.conv_autoencoder import ConvAutoencoder as ConvAutoencoder
    from fastvec.reduce.fourier import RandomFourierFeatures as RandomFourierFeatures
    from fastvec.reduce.ica import FastICA as FastICA
    from fastvec.reduce.kernel_pca import KernelPCA as KernelPCA
    from fastvec.reduce.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fastvec.reduce.nmf import NMF as NMF
    from fastvec.reduce.pca import PCA as PCA
    from fastvec.reduce.projections import GaussianRandomProjection as GaussianRandomProjection
    from fastvec.reduce.projections import SparseRandomProjection as SparseRandomProjection
    from fastvec.reduce.projections import (
        johnson_lindenstrauss_min_dim as johnson_lindenstrauss_min_dim,
    )
    from fastvec.reduce.recurrent_autoencoder import RecurrentAutoencoder as RecurrentAutoencoder
    from fastvec.reduce.sne import SNE as SNE
    from fastvec.reduce.sne import TSNE as TSNE
    from fastvec.reduce.truncated_svd import TruncatedSVD as TruncatedSVD
    from fastvec.text.corpus import Corpus as Corpus
    from fastvec.text.phrases import Phrases as Phrases
    from fastvec.text.vectorizers import CountVectorizer as CountVectorizer
    from fastvec.text.vectorizers import TfidfVectorizer as TfidfVectorizer
    from fastvec.vectors.alignment import align as align
    from fastvec.vectors.transformer import TextEmbedder as TextEmbedder
    from fastvec.vectors.vectors import Vectors as Vectors

# Names are imported on first use, so that serving a file of vectors needs NumPy alone.
_MODULES = ["bias", "evaluate", "plot"]
_HOMES = {
    "Autoencoder": "reduce.autoencoder",
    "CCA": "reduce.cca",
    "ConvAutoencoder": "reduce.conv_autoencoder",
    "Corpus": "text.corpus",
    "CountVectorizer": "text.vectorizers",
    "Eigenwords": "embed.eigenwords",
    "FastICA": "reduce.ica",
    "GaussianRandomProjection": "reduce.projections",
    "GloVe": "embed.glove",
    "KernelPCA": "reduce.kernel_pca",
    "LinearDiscriminantAnalysis": "reduce.lda",
    "NMF": "reduce.nmf",
    "PCA": "reduce.pca",
    "Phrases": "text.phrases",
    "RandomFourierFeatures": "reduce.fourier",
    "RecurrentAutoencoder": "reduce.recurrent_autoencoder",
    "SNE": "reduce.sne",
    "SparseRandomProjection": "reduce.projections",
    "TSNE": "reduce.sne",
    "TextEmbedder": "vectors.transformer",
    "TfidfVectorizer": "text.vectorizers",
    "TruncatedSVD": "reduce.truncated_svd",
    "Vectors": "vectors.vectors",
    "WindowLM": "embed.window_lm",
    "Word2Vec": "embed.word2vec",
    "align": "vectors.alignment",
    "cooccurrence": "embed.counting",
    "johnson_lindenstrauss_min_dim": "reduce.projections",
    "load": "loading",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"fastvec.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastvec' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"fastvec.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
