"""What a `.fv` file holds of a trained word2vec model, beside its vectors and options."""

import numpy as np

from fastvec.core.state import Absent, State, check_layout, check_stored_array
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.word2vec.blending import Trends
from fastvec.embed.word2vec.defaults import CLASSIC
from fastvec.embed.word2vec.growing_vocabulary import GrowingVocabulary, HashedCounts
from fastvec.embed.word2vec.mixing import Mixing
from fastvec.embed.word2vec.records import TrainedWord2Vec
from fastvec.text.vocabulary import Vocabulary
from fastvec.vectors.vectors import Vectors


def trained_state(trained: TrainedWord2Vec) -> State:
    """Return the entries that `read_trained` reads."""
    return {
        "loss_curve": trained.losses,
        "outputs": trained.outputs,
        "waiting": trained.vocabulary.waiting.state(),
        "tree": trained.tree._asdict() if trained.tree else None,
        "run": trained.run_id,
        "corrects_for_noise": trained.corrects_for_noise,
        "trends": trained.trends and trained.trends._asdict(),
        "mixing": trained.mixing and trained.mixing._asdict(),
    }


def read_trained(state: State, vectors: Vectors, options: State) -> TrainedWord2Vec:
    """Return the model in a file, checked against its `vectors` and the `options` of its fit."""
    words = Vocabulary(vectors.keys(), check_stored_array(vectors.counts, np.int64, len(vectors)))
    if len(vectors) < 2 or words.counts.min() < 1 or vectors.dim != options["dim"]:
        raise ValueError("its vectors do not fit its options")
    if any(options[name] == "auto" for name in ["architecture", *CLASSIC]):
        raise ValueError("it does not say which options were chosen")
    trends, mixing = state.get("trends"), state.get("mixing")
    return TrainedWord2Vec(
        vectors=vectors,
        outputs=check_stored_array(state["outputs"], np.float32, *vectors.matrix.shape),
        vocabulary=GrowingVocabulary(words, HashedCounts.from_state(state.get("waiting"))),
        tree=_read_tree(state, words) if options["objective"] == "hierarchical" else None,
        losses=state["loss_curve"],
        run_id=state.get("run"),
        corrects_for_noise=state.get("corrects_for_noise", True),
        trends=Trends.from_state(trends, *vectors.matrix.shape) if trends else None,
        mixing=Mixing.from_state(mixing, vectors.dim) if mixing else None,
    )


def _read_tree(state: State, words: Vocabulary) -> HuffmanTree:
    """Return a file's checked tree. The earliest files have none, and use that of their counts."""
    check_layout(state, {"tree": (dict, Absent)})
    tree = (
        HuffmanTree(**state["tree"]) if "tree" in state else HuffmanTree.from_counts(words.counts)
    )
    path_offsets, _ = tree.paths()
    check_stored_array(path_offsets, np.int64, len(words.keys) + 1)
    return tree
