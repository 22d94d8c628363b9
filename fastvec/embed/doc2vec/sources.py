"""Takes the tags off gensim's `TaggedDocument`s, and checks the keys of documents."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from fastvec.core.keys import SETS, Key, Keys, is_key
from fastvec.io.tables.recognition import is_table
from fastvec.text.corpus.corpus import Corpus

UNTAGGED = (str, bytes, Corpus, Mapping, *SETS)
SHARED_VECTORS = "for one vector of several texts, join them, or average their rows"


def untag(source: Any, tags: list[Key] | None = None) -> Any:
    """Return the source, or its items' `words` if they are tagged. Reading it then fills `tags`."""
    if isinstance(source, UNTAGGED) or not isinstance(source, Iterable) or hasattr(source, "read"):
        return source
    if is_table(source) or isinstance(source, np.ndarray):
        return source
    items = iter(source)
    head = list(islice(items, 1))
    if head and _is_tagged(head[0]):
        return _words_of(chain(head, items), tags)
    # A list or a column can be read again, and any other iterable may have lost its first item.
    is_repeatable = isinstance(source, Sequence) or hasattr(source, "shape")
    return source if is_repeatable else chain(head, items)


def _is_tagged(item: object) -> bool:
    return hasattr(item, "words") and hasattr(item, "tags")


def _words_of(documents: Iterator[Any], tags: list[Key] | None) -> Iterator[Any]:
    """Yield the words of each document, and add its one tag to `tags` unless that is None."""
    for number, document in enumerate(documents):
        if not _is_tagged(document):
            raise TypeError(f"document {number:,} has no tags, unlike the first: {document!r:.60}")
        if tags is not None:
            own = [document.tags] if is_key(document.tags) else list(document.tags)
            if len(own) != 1:
                raise ValueError(
                    f"document {number:,} has {len(own)} tags, and needs exactly one; pass keys= "
                    f"in their place; {SHARED_VECTORS}"
                )
            tags.append(own[0])
        yield document.words


def check_keys(keys: Iterable[Key]) -> Keys:
    """Pack the keys of documents, which must have an order and differ."""
    if isinstance(keys, (str, *SETS)) or not isinstance(keys, Iterable):
        raise TypeError(f"keys must be a list with the key of each document; got {keys!r:.60}")
    try:
        return Keys.of(keys)
    except ValueError as error:
        raise ValueError(
            f"{error}; a key names one document, and is no label; {SHARED_VECTORS}"
        ) from None
