"""Reads a `tokenizer.json`, with its vocabulary and merges as arrays and all else as plain data."""

import json
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io.json_lists import cut_lists
from fastvec.core.state import State, check_layout


class PackedList(NamedTuple):
    """All the strings and all the numbers in the items of a JSON array or object, in order."""

    n_items: int
    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]  # String `i` is `text[offsets[i] : offsets[i + 1]]`.
    numbers: NDArray[np.float64]

    @property
    def n_strings(self) -> int:
        return len(self.offsets) - 1


class TokenizerJson(NamedTuple):
    """The content of a `tokenizer.json`. In `document`, the model's two lists are empty."""

    document: State
    vocabulary: PackedList
    merges: PackedList


NO_ITEMS = 0, np.empty(0, np.uint8), np.zeros(1, np.int64), np.empty(0)


def parse_tokenizer_json(data: bytes, name: str) -> TokenizerJson:
    """Parse the bytes of the file `name`, or raise `ValueError`."""
    try:
        if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
            data = data.decode(encoding).encode()
        rest, lists = cut_lists(data, b"model", [b"vocab", b"merges"])
        document = json.loads(rest)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file {name} is damaged, or is not JSON: {error}") from None
    check_layout(document, dict, name)
    vocabulary = PackedList(*lists.get(b"vocab", NO_ITEMS))
    return TokenizerJson(document, vocabulary, PackedList(*lists.get(b"merges", NO_ITEMS)))
