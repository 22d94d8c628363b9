"""The parameters of word2vec."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from fastvec.embed.checkpoint import Callback
from fastvec.embed.pretrained import Freeze
from fastvec.embed.trainer import Trainer
from fastvec.io.files import PathLike
from fastvec.vectors.vectors import Vectors


@dataclass(eq=False, repr=False)
class Word2VecParameters(Trainer):
    _: KW_ONLY
    architecture: Literal["skipgram", "cbow"] = "skipgram"
    objective: Literal["negative", "hierarchical", "softmax"] = "negative"
    window: int | None = 5
    negatives: int = 5
    noise_exponent: float = 0.75
    subsample: float = 1e-3
    epochs: int = 5
    learning_rate: float | None = None
    subwords: Sequence[int] | None = None
    buckets: int = 2_000_000
    init: Vectors | None = None
    freeze: Freeze = False
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    client: Any = None
