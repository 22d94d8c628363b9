"""The texts that a user gives to a fitted classifier, as lists that its model takes."""

from collections.abc import Iterable
from typing import Any

from fastvec._native.classifier.prediction import are_strings
from fastvec.core.keys import SETS, as_iterated
from fastvec.text.encoding import check_texts, convert_line
from fastvec.text.sources.batches import in_batches
from fastvec.text.sources.columns import check_one_text_column, unwrap_single_column


def text_batches(texts: Any) -> Iterable[list[Any]]:
    """Return any column of texts as lists, of strings and of lists of tokens.

    An iterator is read a batch at a time, so that its texts need not fit in memory.
    """
    texts = unwrap_single_column(texts)
    check_texts(texts)
    check_one_text_column(texts)
    if isinstance(texts, SETS) or not isinstance(texts, Iterable) or not getattr(texts, "ndim", 1):
        raise TypeError(f"expected a text or a list of texts; got {texts!r:.60}")
    if isinstance(texts, list | tuple) or hasattr(texts, "tolist"):
        return [as_texts(texts.tolist() if hasattr(texts, "tolist") else as_iterated(texts))]
    return map(as_texts, in_batches(texts))


def as_texts(cells: list[Any]) -> list[Any]:
    """Return cells as strings and lists of tokens. A missing one is an empty text."""
    if are_strings(cells):
        return cells
    lines = (cell if type(cell) is str else convert_line(cell, "utf-8", "") for cell in cells)
    return [str(line) if isinstance(line, str) else list(line) for line in lines]
