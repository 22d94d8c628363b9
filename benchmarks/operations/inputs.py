"""The small and the larger input of each kind, in the forms that each program takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Setup

Call = Callable[[], object]
Operations = Iterator[tuple[str, Call, dict[str, Call]]]
"""Each operation's name, fastvec's call, and its peers' calls by their names."""

# Word2vec's classic settings, which are also those of the peers.
CLASSIC = {"architecture": "skipgram", "window": 5, "negatives": 5, "subsample": 1e-3, "epochs": 5}


@dataclass
class Inputs:
    setup: Setup
    is_larger: bool

    def pick(self, small: Any, larger: Any) -> Any:
        return larger if self.is_larger else small

    def path(self, name: str) -> str:
        return str(self.setup.scratch / name)

    def written(self, name: str, lines: Any) -> str:
        Path(self.path(name)).write_text("".join(f"{line}\n" for line in lines))
        return self.path(name)

    @property
    def text(self) -> str:
        return str(self.setup.data / self.pick("ptb/valid.txt", "zh/segmented.txt"))

    @cached_property
    def lines(self) -> list[str]:
        return Path(self.text).read_text().splitlines()

    @cached_property
    def sentences(self) -> list[str]:
        return (self.setup.data / "ptb/train.txt").read_text().splitlines()[: self.pick(70, 30_000)]

    @cached_property
    def labelled(self) -> str:
        """The sentences in fastText's format. Each run of ten has the next of seven labels."""
        lines = (f"__label__{i // 10 % 7} {text}" for i, text in enumerate(self.sentences))
        return self.written("labelled.txt", lines)

    @cached_property
    def vectors(self) -> fv.Vectors:
        """Noise around 300 centres, under the words of both texts and some made-up ones."""
        n, dim = self.pick((1_500, 25), (90_000, 75))
        keys = fv.Corpus([self.setup.data / "ptb/train.txt", self.setup.data / "zh/segmented.txt"])
        names = [*keys.keys[:n], *(f"key{i}" for i in range(n - len(keys.keys)))]
        rng = np.random.default_rng(0)
        matrix = rng.normal(size=(300, dim))[rng.integers(300, size=n)] + rng.normal(size=(n, dim))
        return fv.Vectors(names, matrix, 10**7 // np.arange(1, n + 1))

    @cached_property
    def keyed(self) -> Any:
        return self.vectors.to_gensim()

    def some_keys(self, *shape: int) -> list[Any]:
        """Return distinct keys, as nested lists of this shape."""
        words = [key for key in self.vectors if key.isalnum()]
        return np.random.default_rng(1).choice(np.array(words, object), shape, False).tolist()

    @cached_property
    def analogies(self) -> str:
        questions = map(" ".join, self.some_keys(self.pick(100, 1000), 4))
        return self.written("analogies.txt", [": all", *questions])

    @cached_property
    def word_pairs(self) -> str:
        pairs = enumerate(self.some_keys(self.pick(100, 3000), 2))
        return self.written("pairs.tsv", (f"{a}\t{b}\t{i % 10}" for i, (a, b) in pairs))

    @cached_property
    def matrix(self) -> np.ndarray:
        """Mixed sources of falling strength, and noise."""
        (n, dim), rng = self.pick((330, 37), (30_000, 211)), np.random.default_rng(0)
        sources = rng.laplace(size=(n, dim)) * 0.9 ** np.arange(dim)
        mixed = sources @ rng.normal(size=(dim, dim)) / 8 + 0.05 * rng.normal(size=(n, dim))
        return mixed.astype(self.pick(np.float64, np.float32))

    @cached_property
    def labels(self) -> np.ndarray:
        return self.matrix[:, :13].argmax(axis=1)
