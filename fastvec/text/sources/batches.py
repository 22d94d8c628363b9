"""Cuts a stream of texts into lists of a bounded size."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any

BATCH_TEXTS = 1 << 14
BATCH_CHARACTERS = 1 << 23


def in_batches(
    texts: Iterable[Any], max_texts: int = BATCH_TEXTS, max_characters: int = BATCH_CHARACTERS
) -> Iterator[list[Any]]:
    """Yield lists that end at `max_texts` texts, or once they have `max_characters`."""
    batch = []
    n_characters = 0
    for text in texts:
        batch.append(text)
        n_characters += len(text) if type(text) is str or isinstance(text, Sized) else 0
        if len(batch) == max_texts or n_characters >= max_characters:
            yield batch
            batch = []
            n_characters = 0
    if batch:
        yield batch
