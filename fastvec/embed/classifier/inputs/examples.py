"""The arguments of `fit` and `score`: texts with `y`, or a source that holds its own labels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from fastvec.embed.classifier.inputs.labels import Labels, read_labels
from fastvec.embed.classifier.inputs.sources import LabelledReader
from fastvec.embed.classifier.inputs.texts import as_texts
from fastvec.embed.classifier.inputs.tokenizing import lines_of
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.sources.batches import in_batches
from fastvec.text.sources.fields import make_field
from fastvec.text.sources.reading import Block, read_source


class Examples:
    """Texts, which can be read once, and their labels, which are known after that at the latest."""

    def __init__(self, texts: Any, y: Any, reader: LabelledReader) -> None:
        if hasattr(texts, "tocsr"):
            raise TypeError("TextClassifier takes the texts themselves, and no matrix of features")
        if y is not None and reader.label is not None:
            raise ValueError("pass the labels as y or name their column with label=, but not both")
        if y is None and isinstance(texts, Corpus):
            raise ValueError("a Corpus holds no labels; pass them as y")
        self.texts = texts
        self._reader = reader
        self._given = None if y is None else read_labels(y)
        if self._given and isinstance(texts, list | tuple) and not _starts_with_path(texts):
            self.labels(len(texts))  # Lengths that differ are refused before any work.

    def lines(self) -> Iterable[Any]:
        """Return the texts as `encode` takes them. Those of files may come as `Block`s."""
        reader = self._reader
        if self._given:
            field = make_field(reader.field, reader.header, reader.delimiter)
            return read_source(self.texts, field, reader.encoding, blocks=False)
        batches = reader.batches(self.texts)
        return chain.from_iterable([b] if isinstance(b, Block) else b for b in batches)

    def batches(self) -> Iterator[list[Any]]:
        """Return the texts as lists that a model takes."""
        if self._given:
            return map(as_texts, in_batches(self.lines()))
        batches = self._reader.batches(self.texts)
        return (lines_of(b) if isinstance(b, Block) else as_texts(b) for b in batches)

    def labels(self, n_texts: int) -> Labels:
        """Return the labels of the texts, of which `n_texts` have been read."""
        labels = self._given or self._reader.labels()
        if labels.n_texts != n_texts:
            lacking = "label" if labels.n_texts < n_texts else "text"
            raise ValueError(
                f"there are {n_texts:,} texts, but y has {labels.n_texts:,} rows, so row "
                f"{min(n_texts, labels.n_texts):,} has no {lacking}"
            )
        if not n_texts:
            raise ValueError("there are no labelled texts")
        return labels


def _starts_with_path(texts: list[Any] | tuple[Any, ...]) -> bool:
    return bool(texts) and isinstance(texts[0], os.PathLike)
