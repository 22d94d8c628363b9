"""Reads a model that gensim or fastText trained, so that its training can go on."""

import io
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.state import State
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.trainer import MAX_WINDOW
from fastvec.embed.word2vec.growing_vocabulary import GrowingVocabulary, HashedCounts
from fastvec.embed.word2vec.records import TrainedWord2Vec
from fastvec.io.formats import fasttext
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.formats.gensim import keyed_vectors, training
from fastvec.io.formats.gensim.saved_object import SavedObject, read_object
from fastvec.io.formats.gensim.signature import is_pickle
from fastvec.io.formats.gensim.training import GensimOptions, TreePaths
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.exchange.gensim import to_vectors
from fastvec.vectors.internal import subwords_of, with_counts, wrap_vectors
from fastvec.vectors.subwords.fasttext import compose_fasttext
from fastvec.vectors.subwords.subwords import Subwords
from fastvec.vectors.vectors import Vectors

FASTTEXT_NOISE_EXPONENT = 0.5
MAX_FINAL_RATE = 0.1  # A `min_alpha` up to this share of `alpha` is as good as our 0.
AS_START = "open it with fv.load, and pass the vectors to fv.Word2Vec as init="


class ImportedModel(NamedTuple):
    """A model's weights, and its options for `Word2Vec`, which are not yet checked."""

    options: State
    trained: TrainedWord2Vec


def import_model(name: str, file: io.BufferedReader) -> ImportedModel:
    """Read the open file `name`. Raises `ValueError`, without that name."""
    if is_pickle(file):
        return _from_gensim(read_object(name, file))
    with FileBuffer(file) as content:
        if fasttext.is_model(content.head(64)):
            return _from_fasttext(content.read())
    raise ValueError(
        "it is not a .fv file, gensim's model or fastText's .bin, and so holds no Word2Vec; "
        f"if it holds vectors, {AS_START}"
    )


def _from_gensim(model: SavedObject) -> ImportedModel:
    if model.kind == "KeyedVectors":
        raise ValueError(f"it holds gensim's KeyedVectors, and no whole model; {AS_START}")
    if model.kind not in ("Word2Vec", "FastText"):
        raise ValueError(f"it holds gensim's {model.kind}, and no Word2Vec or FastText")
    saved = keyed_vectors.read_vectors(model, limit=None)
    vectors = with_positive_counts(to_vectors(Vectors, saved))
    theirs = training.read_options(model)
    tree = None
    if theirs.negative > 0:
        outputs = training.read_word_outputs(model, saved.vocabulary, vectors.dim)
    else:
        outputs = root_first(training.read_node_outputs(model, len(vectors), vectors.dim))
        tree = gensim_tree(training.read_tree_paths(model, saved.vocabulary))
    trained = _as_trained(vectors, outputs, tree)._replace(corrects_for_noise=False)

    lock_factors = training.read_lock_factors(model, saved.vocabulary)
    options = _options_of(vectors) | {
        "architecture": "skipgram" if theirs.sg else "cbow",
        "objective": "hierarchical" if tree else "negative",
        "window": theirs.window,
        "negatives": max(0, theirs.negative),
        "noise_exponent": theirs.ns_exponent,
        "subsample": theirs.subsample(trained.vocabulary.words.n_tokens),
        "epochs": theirs.epochs,
        "learning_rate": theirs.alpha if theirs.alpha > 0 else None,
        "min_count": max(0, theirs.min_count),
        "max_vocab": theirs.max_final_vocab or None,
        "random_state": theirs.seed,
        "freeze": vectors.keys().at(np.flatnonzero(lock_factors == 0)) or False,
    }
    if lost := _lost_options(theirs, lock_factors):
        warnings.warn(
            f"some of gensim's options do not carry over: {'; '.join(lost)}", stacklevel=5
        )
    return ImportedModel(options, trained)


def _lost_options(theirs: GensimOptions, lock_factors: np.ndarray) -> list[str]:
    """Name each option that `Word2Vec` has no equal for, and what happens in its place."""
    is_lost = {
        f"hs=1 beside negative={theirs.negative} (only negative sampling goes on)": (
            theirs.hs and theirs.negative > 0
        ),
        "cbow_mean=0 (the neighbours are averaged, and not summed)": (
            not theirs.sg and not theirs.cbow_mean
        ),
        "shrink_windows=False (nearer neighbours count more)": not theirs.shrink_windows,
        f"alpha={theirs.alpha:g} (the default rate is used)": theirs.alpha <= 0,
        f"min_alpha={theirs.min_alpha:g} (the rate falls to nearly 0)": (
            theirs.min_alpha > MAX_FINAL_RATE * theirs.alpha > 0
        ),
        "vectors_lockf other than 0 and 1 (those words train at the full rate)": (
            not np.isin(lock_factors, [0, 1]).all()
        ),
    }
    return [option for option, applies in is_lost.items() if applies]


def gensim_tree(paths: TreePaths) -> HuffmanTree:
    """Return gensim's tree, with its nodes numbered from the root and its branches swapped."""
    root = len(paths.offsets) - 3
    return HuffmanTree.from_paths(paths.offsets, 2 * (root - paths.points) + (paths.codes == 0))


def _from_fasttext(data: NDArray[np.uint8]) -> ImportedModel:
    model = fasttext.read(data, limit=None)
    settings = model.settings
    architectures = {number: name for name, number in fasttext.MODELS.items()}
    objectives = {number: name for name, number in fasttext.LOSSES.items()}
    if settings.model not in architectures or settings.loss not in objectives:
        raise ValueError(f"it is a fastText classifier, or has the one-vs-all loss; {AS_START}")
    stored_outputs = np.asarray(fasttext.read_outputs(data, model))
    if not stored_outputs.any():
        raise ValueError(training.NO_OUTPUTS)
    if len(model.keys.repeats):
        raise ValueError(f"it repeats the word {model.keys[model.keys.repeats[0]]!r:.80}")
    matrix, subwords = compose_fasttext(model)
    vectors = wrap_vectors(model.keys, matrix, counts=model.counts, subwords=subwords)
    vectors = with_positive_counts(vectors)
    if objectives[settings.loss] == "hierarchical":
        tree = HuffmanTree.from_counts(model.counts, nodes_win_ties=True)
        trained = _as_trained(vectors, root_first(stored_outputs[:-1]), tree)
    else:
        trained = _as_trained(vectors, stored_outputs.astype(np.float32), tree=None)
    options = _options_of(vectors) | {
        "architecture": architectures[settings.model],
        "objective": objectives[settings.loss],
        "window": min(settings.window, MAX_WINDOW),
        "negatives": settings.negatives,
        "noise_exponent": FASTTEXT_NOISE_EXPONENT,
        "subsample": min(settings.subsample, 1),
        "epochs": settings.epochs,
        "min_count": max(0, settings.min_count),
    }
    return ImportedModel(options, trained)


def with_positive_counts(vectors: Vectors) -> Vectors:
    """Give a count of 1 to each key that has none, as one that was added after training."""
    if len(vectors) < 2:
        raise ValueError("it has fewer than two words, so it cannot be trained")
    counts = np.ones(len(vectors), np.int64) if vectors.counts is None else vectors.counts.clip(1)
    if counts.sum(dtype=np.float64) >= 2**63:
        raise ValueError("its counts are too large")
    return with_counts(vectors, counts)


def root_first(node_rows: np.ndarray) -> NDArray[np.float32]:
    """Reverse the rows of a tree's nodes, and add the unused row that gives one for each word."""
    outputs = np.zeros((len(node_rows) + 1, node_rows.shape[1]), np.float32)
    with np.errstate(over="ignore"):  # `_as_trained` refuses infinite values.
        outputs[:-1] = node_rows[::-1]
    return outputs


def _as_trained(
    vectors: Vectors, outputs: NDArray[np.float32], tree: HuffmanTree | None
) -> TrainedWord2Vec:
    """Return the record of a model. Neither program keeps the counts of words below `min_count`."""
    if not all(np.isfinite(outputs[rows]).all() for rows in row_blocks(*outputs.shape)):
        raise ValueError("its output rows hold NaN or infinity")
    assert vectors.counts is not None
    words = Vocabulary(vectors.keys(), vectors.counts)
    vocabulary = GrowingVocabulary(words, HashedCounts.from_vocabulary(words, first=len(vectors)))
    return TrainedWord2Vec(vectors, outputs, vocabulary, tree, losses=[], run_id=None)


def _options_of(vectors: Vectors) -> State:
    """Return the options that the shape of the vectors settles."""
    options: State = {"dim": vectors.dim}
    if isinstance(subwords := subwords_of(vectors), Subwords):
        options["subwords"] = subwords.shortest, subwords.longest
        options["buckets"] = subwords.n_buckets
    return options
