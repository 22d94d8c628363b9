"""Keeps pickles opening after the classes in them have moved or been renamed.

A pickle names each class by its module, and `pickle` imports that module. An import hook therefore
stands in for the modules that are gone, with only the names that pickles hold.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

# Both sides are relative to `fastvec`. A module that still exists, but has lost a name that is
# listed here, sets `__getattr__ = moved_names(__name__)`.
MOVED_NAMES = {
    "core.memory.rebuilt": "core.memory.call_aligned",
    "core.moments.Moments": "linalg.moments.Moments",
    "core.scatter_root.ScatterRoot": "linalg.scatter_root.ScatterRoot",
    "embed.counting.Cooccurrence": "embed.cooccurrence.cooccurrence.Cooccurrence",
    "embed.fitting.Fit": "embed.word2vec.records.TrainedWord2Vec",
    "embed.glove.GloVe": "GloVe",
    "embed.growth.HashedTally": "embed.word2vec.growing_vocabulary.HashedCounts",
    "embed.growth.Lexicon": "embed.word2vec.growing_vocabulary.GrowingVocabulary",
    "embed.growth.Tally": "text.vocabulary.Vocabulary",
    "embed.objectives.Hierarchical": "embed.sgd.objectives.HierarchicalSoftmax",
    "embed.objectives.Negative": "embed.sgd.objectives.NegativeSampling",
    "embed.objectives.Softmax": "embed.sgd.objectives.FullSoftmax",
    "embed.tree.Tree": "embed.sgd.huffman.HuffmanTree",
    "embed.word2vec.Word2Vec": "Word2Vec",
    "nn.weights.Shape": "nn.parameters.PaddedShape",
    "nn.weights.Weights": "nn.parameters.NetworkParameters",
    "reduce.affinities.Space": "reduce.manifold.euclidean_search.EuclideanSearch",
    "reduce.autoencoder.Autoencoder": "Autoencoder",
    "reduce.cca.CCA": "CCA",
    "reduce.conv_autoencoder.ConvAutoencoder": "ConvAutoencoder",
    "reduce.fourier.RandomFourierFeatures": "RandomFourierFeatures",
    "reduce.ica.FastICA": "FastICA",
    "reduce.kernel_pca.KernelPCA": "KernelPCA",
    "reduce.lda.LinearDiscriminantAnalysis": "LinearDiscriminantAnalysis",
    "reduce.nmf.NMF": "NMF",
    "reduce.pca.PCA": "PCA",
    "reduce.projections.GaussianRandomProjection": "GaussianRandomProjection",
    "reduce.projections.SparseRandomProjection": "SparseRandomProjection",
    "reduce.recurrent_autoencoder.RecurrentAutoencoder": "RecurrentAutoencoder",
    "reduce.sne.SNE": "SNE",
    "reduce.sne.TSNE": "TSNE",
    "reduce.truncated_svd.TruncatedSVD": "TruncatedSVD",
    "text.collocations.Scored": "text.phrases.collocations.ScoredPhrases",
    "text.corpus.Corpus": "Corpus",
    "text.joining.PhraseSet": "text.phrases.phrase_set.PhraseSet",
    "text.phrases.Phrases": "Phrases",
    "text.subwords.Subwords": "vectors.subwords.subwords.Subwords",
    "text.termcounts.Terms": "text.vectorizers.terms.Terms",
    "text.vectorizers.CountVectorizer": "CountVectorizer",
    "text.vectorizers.TfidfVectorizer": "TfidfVectorizer",
    "text.vocabulary.Encoded": "text.encoded_text.PickledText",
    "vectors.shifted._shifted": "vectors.subwords.shifted.with_shift",
    "vectors.transformer.TextEmbedder": "TextEmbedder",
    "vectors.unseen.Affine": "vectors.subwords.steps.AffineStep",
    "vectors.unseen.Normalize": "vectors.subwords.steps.NormalizeStep",
    "vectors.unseen.Override": "vectors.subwords.steps.OverrideStep",
    "vectors.unseen.StoredTransform": "vectors.subwords.steps.SavedReducerStep",
    "vectors.unseen.Transform": "vectors.subwords.steps.ForeignReducerStep",
    "vectors.unseen.TransformedSubwords": "vectors.subwords.transformed.TransformedSubwords",
}
MOVED_MODULES = {"fastvec.bias": "bias", "fastvec.evaluate": "evaluate"}


def resolve(path: str) -> object:
    """Return the object at a dotted path below `fastvec`."""
    module, _, name = f"fastvec.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def moved_names(module: str) -> Callable[[str], object]:
    """Return a module's `__getattr__`, which finds the names that have left it."""

    def find(name: str) -> object:
        path = MOVED_NAMES.get(f"{module}.{name}".removeprefix("fastvec."))
        if path is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return resolve(path)

    return find


class MovedModuleImporter:
    """A finder and loader for `sys.meta_path`. It comes last, so real modules take precedence."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_known = name in MOVED_MODULES or any(
            name == f"fastvec.{old}".rpartition(".")[0] for old in MOVED_NAMES
        )
        return ModuleSpec(name, self) if is_known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let the import system make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in MOVED_MODULES:
            sys.modules[name] = resolve(MOVED_MODULES[name])  # type: ignore[assignment]
        else:
            vars(module)["__getattr__"] = moved_names(name)


def install() -> None:
    sys.meta_path.append(MovedModuleImporter())
