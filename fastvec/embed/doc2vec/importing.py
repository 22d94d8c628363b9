"""Reads a `Doc2Vec` that gensim saved, so that it can infer vectors as gensim does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.state import State
from fastvec.embed.doc2vec.inference import Inference, InferenceSettings
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.word2vec.importing import gensim_tree, root_first, with_positive_counts
from fastvec.io.formats.gensim import training
from fastvec.io.formats.gensim.documents import read_documents
from fastvec.io.formats.gensim.keyed_vectors import read_vectors
from fastvec.io.formats.gensim.saved_object import SavedObject
from fastvec.io.formats.gensim.training import GensimOptions
from fastvec.linalg.pooling import mean_rows
from fastvec.vectors.exchange.gensim import to_vectors
from fastvec.vectors.internal import with_matrix
from fastvec.vectors.validation import check_finite
from fastvec.vectors.vectors import Vectors

GENSIM_RATE = 0.025  # its default, for a model whose own rate a loop of epochs has run down to 0
GENSIM_MAX_WORDS = 10_000  # gensim reads no more of a text. A longer one gets no more steps here.
GENSIM_MAX_SCORE = 6  # Its table of the sigmoid ends there, and it skips a pair past that.
# gensim rounds twice in indexing that table, which lowers each score. Its rows are trained to that.
GENSIM_SCORE_SHIFT = -0.03
MAX_DRAWS = 4000  # The noise of more negative samples is below that of gensim's own result.
CONCATENATES = (
    "gensim trained this model with dm_concat=1, for which fastvec has no inference; documents_ "
    "and vectors_ work, and fit trains a model that transforms"
)
NO_OUTPUTS = (
    "gensim saved this model without its output rows, which inference needs; documents_ and "
    "vectors_ work"
)


class ImportedModel(NamedTuple):
    """A model's parts. Its options for `Doc2Vec` are not yet checked."""

    options: State
    documents: Vectors
    words: Vectors
    inference: Inference | str  # or why there is none


def import_model(model: SavedObject) -> ImportedModel:
    """Read gensim's object. Raises `ValueError`, without the name of its file."""
    if model.kind != "Doc2Vec":
        raise ValueError(f"it holds gensim's {model.kind}, and no Doc2Vec; open it with fv.load")
    saved = read_vectors(model, limit=None)
    words = with_positive_counts(to_vectors(Vectors, saved))
    assert words.counts is not None
    documents = to_vectors(Vectors, read_documents(model, words.dim))
    theirs = training.read_options(model)
    trains_words = bool(model.integer("dbow_words", default=0))
    has_word_vectors = trains_words or not theirs.sg
    options = {
        "dim": words.dim,
        "architecture": "dbow" if theirs.sg else "dm",
        "train_words": trains_words and bool(theirs.sg),
        "window": max(1, theirs.window),
        **({"negatives": theirs.negative} if theirs.negative > 0 else {}),
        "noise_exponent": theirs.ns_exponent,
        "subsample": theirs.subsample(int(words.counts.sum())),
        "epochs": theirs.epochs,
        "learning_rate": theirs.alpha if theirs.alpha > 0 else GENSIM_RATE,
        "min_count": max(0, theirs.min_count),
        "max_vocab": theirs.max_final_vocab or None,
        "random_state": theirs.seed,
    }
    if model.integer("dm_concat", default=0) and not theirs.sg:
        return ImportedModel(options, documents, words, CONCATENATES)
    weights = model.part("trainables")
    needed = ["syn1neg"] * (theirs.negative > 0) + ["syn1"] * bool(theirs.hs)
    if not needed or any(weights.array(name) is None for name in needed):
        if not has_word_vectors:  # They are still at their random start, and nothing can stand in.
            words = with_matrix(words, np.zeros_like(words.matrix))
        return ImportedModel(options, documents, words, NO_OUTPUTS)

    outputs = nodes = tree = None
    if theirs.negative > 0:
        outputs = training.read_word_outputs(model, saved.vocabulary, words.dim)
        check_finite(words.keys(), outputs)
    if theirs.hs:
        nodes = root_first(training.read_node_outputs(model, len(words), words.dim))
        check_finite(words.keys(), nodes)
        tree = gensim_tree(training.read_tree_paths(model, saved.vocabulary))
    if not has_word_vectors:
        words = with_matrix(words, _trained_directions(outputs, nodes, tree))
    biases = np.full(len(words), GENSIM_SCORE_SHIFT, np.float32)
    inference = Inference(words, _settings_of(theirs, options), biases, outputs, nodes, tree)
    return ImportedModel(options, documents, words, inference)


def _settings_of(theirs: GensimOptions, options: State) -> InferenceSettings:
    """Return the settings of gensim's `infer_vector`: plain SGD at the rate of training."""
    n_steps = GENSIM_MAX_WORDS * max(1, theirs.epochs)
    return InferenceSettings.from_state(
        {
            "window": 0 if theirs.sg else theirs.window,
            "shrinks_windows": bool(theirs.shrink_windows),
            "sums_inputs": not theirs.cbow_mean,
            "negatives": max(0, theirs.negative),
            "noise_exponent": theirs.ns_exponent,
            "subsample": options["subsample"],
            "epochs": theirs.epochs,
            "max_examples": n_steps,
            "max_draws": MAX_DRAWS,
            "first_rate": options["learning_rate"],
            # A loop of epochs leaves the two rates equal. gensim then holds the rate, as this does.
            "last_rate": max(0, theirs.min_alpha),
            "full_rate_examples": n_steps,
            "weight_decay": 0,
            "max_score": GENSIM_MAX_SCORE,
            "seed": theirs.seed,
        }
    )


def _trained_directions(
    outputs: NDArray[np.float32] | None, nodes: NDArray[np.float32] | None, tree: HuffmanTree | None
) -> NDArray[np.float32]:
    """Return for each word the direction in which a document's vector makes it likelier.

    That is its output row, or the sum of the nodes on its path with the signs of its branches.
    gensim has no bias, so the rows share a large direction, which is taken out.
    """
    if outputs is None:
        assert nodes is not None
        assert tree is not None
        offsets, steps = tree.paths()
        signs = np.where(steps & 1, np.float32(1), np.float32(-1))
        outputs = mean_rows(nodes, (steps >> 1).astype(np.int32), offsets, signs, 1)
    return outputs - outputs.mean(axis=0, dtype=np.float64).astype(np.float32)
