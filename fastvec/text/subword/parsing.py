"""Makes a `Definition` of the content of a `tokenizer.json`, with no object for each token."""

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.state import Absent, Fields, State, check_layout, is_sorted
from fastvec.core.validation import check_choice
from fastvec.io.formats.tokenizer_json import PackedList, TokenizerJson
from fastvec.text.subword.definition import (
    ADDED_TOKEN_LAYOUT,
    KEPT_STEPS,
    MODEL_LAYOUT,
    MODEL_TYPES,
    UNIGRAM_UNKNOWN,
    Definition,
    encode_settings,
)

MAX_ID = 2**32 - 1  # The library's ids have 32 bits.
SPACE = ord(" ")
FILE_LAYOUT: Fields = {
    "model": MODEL_LAYOUT | {"vocab": (dict, list), "merges": (list, Absent)},
    "added_tokens": ([ADDED_TOKEN_LAYOUT], Absent),
}


def parse_definition(content: TokenizerJson) -> tuple[Definition, NDArray[np.int64]]:
    """Return the tokenizer in a `tokenizer.json`, and the id that each token has there.

    The ids differ from the new ones only if the file's ids have gaps, or a token is repeated.
    """
    document = content.document
    check_layout(document, FILE_LAYOUT, "the tokenizer")
    model = dict(document["model"])
    # An earlier library would ignore these entries, and give other tokens.
    if document.get("piece_normalizer") or model.get("byte_level"):
        raise ValueError(
            "its tokenizer is in the format of tokenizers 1.0, which fastvec cannot read; "
            "use the tokenizer.json that an earlier version saved"
        )
    model["type"] = model.get("type") or _infer_type(model)
    check_choice("the tokenizer's model", model["type"], MODEL_TYPES)
    is_unigram = model["type"] == "Unigram"
    added = [
        {name: value for name, value in token.items() if name != "id"}
        for token in document.get("added_tokens", [])
        if token["content"]
    ]
    try:
        if isinstance(model["vocab"], list) != is_unigram:
            raise ValueError(f"it does not have the form of {model['type']}'s")
        listed, listed_ids = _list_tokens(content.vocabulary, is_unigram)
        if is_unigram:
            unknown_id = model.pop(UNIGRAM_UNKNOWN, None)
            model["unk_token"] = None if unknown_id is None else listed[unknown_id]
        tokens, ids = _order_by_id(listed, listed_ids)
        # The library numbers the added tokens itself, whatever ids the file gives them.
        contents = dict.fromkeys(token["content"] for token in added)
        extra = [
            text for text in contents if text not in tokens or tokens[tokens.row(text)] != text
        ]
        tokens = tokens.concatenate(Keys.of(extra))
        tokens.text.tobytes().decode()  # This refuses half characters, as the library does.
        prefix = (model.get("continuing_subword_prefix") or "").encode()
        merges = _parse_merges(content.merges, len(prefix), tokens, len(ids))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"the tokenizer's vocabulary is damaged: {error}") from None
    # Dropout serves training, and would make the tokens random.
    options = {name: model[name] for name in model if name not in ("vocab", "merges", "dropout")}
    settings = {name: document.get(name) for name in KEPT_STEPS} | {
        "model": options,
        "added": added,
    }
    scores = content.vocabulary.numbers[ids] if is_unigram else np.empty(0)
    definition = Definition(encode_settings(settings), tokens, len(ids), scores, merges)
    first_extra_id = len(listed) if is_unigram else len(ids)
    return definition, np.append(ids, first_extra_id + np.arange(len(extra)))


def _infer_type(model: State) -> str:
    """Return the type of a model from an early version of the library, which did not write it."""
    if isinstance(model["vocab"], list):
        return "Unigram"
    if "merges" in model:
        return "BPE"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def _list_tokens(vocabulary: PackedList, is_unigram: bool) -> tuple[Keys, NDArray[np.int64]]:
    """Return the tokens in the file's order, and their ids. Unigram's numbers are scores."""
    numbers = vocabulary.numbers
    if not vocabulary.n_items == vocabulary.n_strings == len(numbers):
        raise ValueError("a token does not have one number")
    tokens = Keys(vocabulary.text, vocabulary.offsets)
    if is_unigram:
        return tokens, np.arange(len(tokens))
    ids = numbers.clip(0, MAX_ID).astype(np.int64)
    if (ids != numbers).any():
        raise ValueError(f"an id is no whole number from 0 to {MAX_ID:,}")
    return tokens, ids


def _order_by_id(tokens: Keys, ids: NDArray[np.int64]) -> tuple[Keys, NDArray[np.int64]]:
    """Sort tokens and their ids by id. A token that is listed again has the later id."""
    if is_sorted(ids) and not len(tokens.repeats):
        return tokens, ids
    backwards = np.arange(len(ids))[::-1]
    rows = np.delete(backwards, tokens.take(backwards).repeats)[::-1]
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return tokens.take(rows), ids[rows]


def _parse_merges(
    merges: PackedList, prefix_bytes: int, tokens: Keys, n_model_tokens: int
) -> NDArray[np.int32]:
    """Return the three ids of each merge. The merged token lacks the second part's prefix."""
    text, offsets = _split_merges(merges)
    ids = np.empty((merges.n_items, 3), np.int32)
    ids[:, :2] = tokens.find_packed(text, offsets).reshape(-1, 2)
    if prefix_bytes:
        starts = offsets[:-1].copy()
        starts[1::2] = np.minimum(starts[1::2] + prefix_bytes, offsets[2::2])
        text, offsets = key_table.gather(text, starts, offsets[1:])
    ids[:, 2] = tokens.find_packed(text, offsets[::2].copy())
    if ((ids < 0) | (ids >= n_model_tokens)).any():
        raise ValueError("a merge has a token that is not in the vocabulary")
    return ids


def _split_merges(merges: PackedList) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the packed parts of merges, which a file writes as ["a", "b"] or as "a b"."""
    n_merges, text, offsets, numbers = merges
    if merges.n_strings == 2 * n_merges:
        return text, offsets
    spaces = np.flatnonzero(text == SPACE)
    are_strings = merges.n_strings == n_merges and not len(numbers)
    if not are_strings or not np.array_equal(spaces.searchsorted(offsets), np.arange(n_merges + 1)):
        raise ValueError("a merge does not have two tokens")
    starts = np.column_stack([offsets[:-1], spaces + 1])
    stops = np.column_stack([spaces, offsets[1:]])
    return key_table.gather(text, starts.ravel(), stops.ravel())
