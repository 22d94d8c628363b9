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
    from fastvec.embed.word2vec import Word2Vec as Word2Vec
    from fastvec.loading import load as load
    from fastvec.reduce.sne import SNE as SNE
    from fastvec.reduce.sne import TSNE as TSNE
    from fastvec.text.corpus import Corpus as Corpus
    from fastvec.vectors.alignment import align as align
    from fastvec.vectors.transformer import TextEmbedder as TextEmbedder
    from fastvec.vectors.vectors import Vectors as Vectors

# Names are imported on first use, so that serving a file of vectors needs NumPy alone.
_MODULES = ["bias", "evaluate", "plot"]
_HOMES = {
    "Corpus": "text.corpus",
    "Eigenwords": "embed.eigenwords",
    "GloVe": "embed.glove",
    "SNE": "reduce.sne",
    "TSNE": "reduce.sne",
    "TextEmbedder": "vectors.transformer",
    "Vectors": "vectors.vectors",
    "Word2Vec": "embed.word2vec",
    "align": "vectors.alignment",
    "cooccurrence": "embed.counting",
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
