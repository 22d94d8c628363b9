"""The plain records that go into word2vec's training, and that come out of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.progress import Progress
from fastvec.embed.pretrained import Freeze
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.embed.word2vec.blending import Trends
from fastvec.embed.word2vec.growing_vocabulary import GrowingVocabulary
from fastvec.embed.word2vec.mixing import Mixing
from fastvec.vectors.vectors import Vectors

MINIBATCH = "minibatch-cbow"
CLASSIC_RATES = {"skipgram": 0.025, "cbow": 0.05}


class Word2VecOptions(NamedTuple):
    """Those options of `Word2Vec`, checked and with no "auto" left, that training reads."""

    dim: int
    architecture: str
    objective: str
    window: int | None
    negatives: int
    noise_exponent: float
    subsample: float
    epochs: int
    learning_rate: float
    subwords: Sequence[int] | None
    buckets: int
    half_life: float | None
    init: Vectors | None
    freeze: Freeze
    n_jobs: int | None
    progress: Progress


class TrainedWord2Vec(NamedTuple):
    """All that one call of `fit` or `partial_fit` leaves for predictions and for the next call."""

    vectors: Vectors
    outputs: NDArray[np.float32]  # a row for each word, or for each node of the tree
    vocabulary: GrowingVocabulary
    tree: HuffmanTree | None  # only for the hierarchical softmax
    losses: list[float]  # of each epoch
    run_id: str | None  # of the call's checkpoint, which the next call may overwrite
    corrects_for_noise: bool = True  # the default of `predict`, which a model from gensim turns off
    trends: Trends | None = None  # only after an update
    mixing: Mixing | None = None  # only after training in minibatches
