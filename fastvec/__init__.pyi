# The one list of public names. Type checkers read it as a stub, and `__init__.py` reads it to find
# each name's module. A class that is listed here can be opened by `fv.load`, and the tests of every
# estimator cover it. Write each as `from module import name as name`.

from fastvec import datasets as datasets
from fastvec import plot as plot
from fastvec.analysis import bias as bias
from fastvec.analysis import evaluate as evaluate
from fastvec.analysis.comparison.compare import compare as compare
from fastvec.embed.classifier.classifier import TextClassifier as TextClassifier
from fastvec.embed.cooccurrence.cooccurrence import cooccurrence as cooccurrence
from fastvec.embed.doc2vec.doc2vec import Doc2Vec as Doc2Vec
from fastvec.embed.eigenwords import Eigenwords as Eigenwords
from fastvec.embed.glove.glove import GloVe as GloVe
from fastvec.embed.ppmi import PPMI as PPMI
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
from fastvec.reduce.kmeans import KMeans as KMeans
from fastvec.reduce.linear.cca import CCA as CCA
from fastvec.reduce.linear.ica import FastICA as FastICA
from fastvec.reduce.linear.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
from fastvec.reduce.linear.pca import PCA as PCA
from fastvec.reduce.linear.truncated_svd import TruncatedSVD as TruncatedSVD
from fastvec.reduce.manifold.sne import SNE as SNE
from fastvec.reduce.manifold.tsne import TSNE as TSNE
from fastvec.reduce.manifold.umap.umap import UMAP as UMAP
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
from fastvec.vectors.index.index import Index as Index
from fastvec.vectors.text_embedder import TextEmbedder as TextEmbedder
from fastvec.vectors.vectors import Vectors as Vectors

__version__: str
_MODULES: dict[str, str]
