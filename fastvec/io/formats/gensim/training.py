"""What a saved `Word2Vec` or `FastText` holds for further training: options and output rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.io.formats.gensim.arrays import array_content, read_numbers
from fastvec.io.formats.gensim.saved_object import SavedObject
from fastvec.io.formats.gensim.vocabulary import GensimVocabulary

NO_OUTPUTS = (
    "it has no output rows, so its training cannot go on; open it with fv.load, and pass the "
    "vectors to fv.Word2Vec as init="
)


class GensimOptions(NamedTuple):
    """The options of a model, under the names of gensim 4."""

    sg: int
    hs: int
    negative: int
    ns_exponent: float
    window: int
    sample: float
    epochs: int
    alpha: float
    min_alpha: float
    min_count: int
    max_final_vocab: int  # 0 for None
    seed: int
    cbow_mean: int
    shrink_windows: int

    def subsample(self, n_tokens: int) -> float:
        """Return `sample` as a share of the text. From 1 up, gensim takes it for a count."""
        if self.sample < 1:
            return self.sample
        return min(1, self.sample * (3 + 5**0.5) / 2 / n_tokens)


class TreePaths(NamedTuple):
    """Word `i` passes the nodes `points[offsets[i]:offsets[i + 1]]`, by the branches in `codes`.

    The root has the highest number, and a node's score is the logit of branch 0.
    """

    offsets: NDArray[np.int64]
    points: NDArray[np.int64]
    codes: NDArray[np.uint8]


def read_options(model: SavedObject) -> GensimOptions:
    """Return the options. Those that an old version lacks get the values that it worked with."""
    vocabulary = model.part("vocabulary")  # gensim 3.3 to 3.8 keep some options in two parts.
    return GensimOptions(
        sg=model.integer("sg"),
        hs=model.integer("hs"),
        negative=model.integer("negative", default=0),
        ns_exponent=model.number("ns_exponent", default=0.75),
        window=model.integer("window"),
        sample=vocabulary.number("sample", default=0),
        epochs=model.integer("epochs", "iter", default=1),
        alpha=model.number("alpha"),
        min_alpha=model.number("min_alpha", default=0),
        min_count=vocabulary.integer("min_count", default=0),
        max_final_vocab=model.integer("max_final_vocab", default=0),
        seed=model.part("trainables").integer("seed", default=1),
        cbow_mean=model.integer("cbow_mean", default=0),
        shrink_windows=model.integer("shrink_windows", default=1),
    )


def read_word_outputs(
    model: SavedObject, vocabulary: GensimVocabulary, dim: int
) -> NDArray[np.float32]:
    """Return each key's row for negative sampling. A key that was added later gets zeros."""
    stored = model.part("trainables").matrix("syn1neg", dim=dim)
    if stored is None:
        raise ValueError(NO_OUTPUTS)
    outputs = stored.float_rows(vocabulary.rows[vocabulary.rows < len(stored.array)])
    n_added = len(vocabulary.rows) - len(outputs)
    return np.pad(outputs, [(0, n_added), (0, 0)]) if n_added else outputs


def read_node_outputs(model: SavedObject, n_words: int, dim: int) -> np.ndarray:
    """Return a view of the rows of the tree's inner nodes, which are one fewer than the words."""
    stored = model.part("trainables").matrix("syn1", dim=dim)
    if stored is None:
        raise ValueError(NO_OUTPUTS)
    if len(stored.array) != n_words:
        raise ValueError(
            "keys were added or removed after its tree was built; open it with fv.load"
        )
    return stored.array[:-1]


def read_tree_paths(model: SavedObject, vocabulary: GensimVocabulary) -> TreePaths:
    """Return the path of each key through the Huffman tree that the model was trained with."""
    vectors = model.part("wv")
    if vectors.get("key_to_index").is_none:
        entries = vectors.get("vocab").entries()[1].state()
        entries = entries[np.argsort(read_numbers(entries.get("index")), kind="stable")]
        code_arrays = entries.get("code")
        point_arrays = entries.get("point")
    else:
        code_arrays = array_content(vectors.get("expandos").get("code")).items()
        point_arrays = array_content(vectors.get("expandos").get("point")).items()
    codes, offsets = array_content(code_arrays).packed()
    points, point_offsets = array_content(point_arrays).packed()
    if len(offsets) != len(vocabulary.keys) + 1 or not np.array_equal(point_offsets, 4 * offsets):
        raise point_arrays.damaged()
    return TreePaths(offsets, points.view("<u4").astype(np.int64), codes)


def read_lock_factors(model: SavedObject, vocabulary: GensimVocabulary) -> np.ndarray:
    """Return the factor on each key's learning rate, which is 1 unless the user has locked it."""
    names = "vectors_lockf", "syn0_lockf"
    stored = model.part("wv").array(*names) or model.part("trainables").array(*names)
    if stored is None or stored.array.ndim != 1 or not len(stored.array):
        return np.ones(len(vocabulary.rows))
    return stored.array[vocabulary.rows % len(stored.array)]  # gensim 4 repeats a short array.
