"""What a `tokenizer.json` defines, with its vocabulary and merges as arrays."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.state import Absent, Fields, State, check_layout, check_stored_array
from fastvec.core.validation import check_choice
from fastvec.io.container import parse_json_object

MODEL_TYPES = ["WordPiece", "BPE", "Unigram", "WordLevel"]
# The post-processor and the padding only add tokens that static models leave out.
KEPT_STEPS = "normalizer", "pre_tokenizer", "decoder"
UNIGRAM_UNKNOWN = "unk_id"
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]  # They spell unknown characters.
MODEL_LAYOUT: Fields = {
    "type": (str, Absent),
    "unk_token": (str, None, Absent),
    "continuing_subword_prefix": (str, None, Absent),
    "max_input_chars_per_word": (int, Absent),
}
ADDED_TOKEN_LAYOUT: Fields = {"content": str, "normalized": bool}
SETTINGS_LAYOUT: Fields = {"model": MODEL_LAYOUT | {"type": str}, "added": [ADDED_TOKEN_LAYOUT]}


@dataclass(frozen=True, eq=False)
class Definition:
    """A subword tokenizer as plain data, which a file can map without parsing the vocabulary.

    Attributes:
        settings_json: the UTF-8 of `settings`.
        tokens: all tokens, by id. Those of the model come first, and then the added ones.
        n_model_tokens: how many of `tokens` the model has.
        scores: for Unigram, the log probability of each of the model's tokens.
        merges: for BPE, a row for each merge in order: the two ids, and the id that they give.
    """

    settings_json: NDArray[np.uint8]
    tokens: Keys
    n_model_tokens: int
    scores: NDArray[np.float64]
    merges: NDArray[np.int32]

    @cached_property
    def settings(self) -> State:
        """The `KEPT_STEPS`, the "added" tokens, and the options of the "model". None has an id."""
        settings = parse_json_object(self.settings_json.tobytes())
        check_layout(settings, SETTINGS_LAYOUT, "the tokenizer")
        check_choice("the tokenizer's model", settings["model"]["type"], MODEL_TYPES)
        return settings

    @property
    def model_type(self) -> str:
        return self.settings["model"]["type"]

    @property
    def unknown_id(self) -> int:
        """The id that the model gives to what it cannot split, or -1."""
        return self.tokens.find_one(self.settings["model"].get("unk_token"))

    def median_token_length(self) -> int:
        """Return the median number of characters in a token, rounded down."""
        offsets = self.tokens.offsets
        continuation_bytes = np.flatnonzero(self.tokens.text & 0xC0 == 0x80)
        lengths = np.sort(np.diff(offsets - continuation_bytes.searchsorted(offsets)))
        return int(lengths[len(lengths) // 2] + lengths[(len(lengths) - 1) // 2]) // 2

    def to_document(self) -> State:
        """Return the content of a `tokenizer.json`."""
        tokens = self.tokens[: self.n_model_tokens]
        model = dict(self.settings["model"])
        if self.model_type == "Unigram":
            model["vocab"] = list(zip(tokens, self.scores.tolist(), strict=True))
            model[UNIGRAM_UNKNOWN] = None if self.unknown_id < 0 else self.unknown_id
            model.pop("unk_token", None)
        else:
            model["vocab"] = dict(zip(tokens, range(len(tokens)), strict=True))
        if self.model_type == "BPE":
            model["merges"] = self.tokens.lists_at(self.merges[:, :2].astype(np.int64))
        added = [
            token | {"id": self.tokens.find_one(token["content"])}
            for token in self.settings["added"]
        ]
        steps = {name: self.settings.get(name) for name in KEPT_STEPS}
        return {"version": "1.0", "added_tokens": added, **steps, "model": model}

    def state(self) -> State:
        return {
            "settings": self.settings_json,
            "tokens": self.tokens.state(),
            "n_model_tokens": self.n_model_tokens,
            "scores": self.scores,
            "merges": self.merges,
        }

    @classmethod
    def from_state(cls, state: State) -> Definition:
        definition = cls(
            check_stored_array(state["settings"], np.uint8, None),
            Keys.from_state(state["tokens"]),
            state["n_model_tokens"],
            check_stored_array(state["scores"], np.float64, None),
            check_stored_array(state["merges"], np.int32, None, 3),
        )
        n_tokens = definition.n_model_tokens
        merges = definition.merges
        if (
            definition.tokens.integer
            or not 0 <= n_tokens <= len(definition.tokens)
            or len(definition.scores) != (n_tokens if definition.model_type == "Unigram" else 0)
            or (merges.size and not 0 <= merges.min() <= merges.max() < n_tokens)
        ):
            raise ValueError("the tokenizer is damaged")
        return definition


def encode_settings(settings: State) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(settings).encode(), np.uint8)
