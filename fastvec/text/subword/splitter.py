"""`SubwordSplitter`: the tokenizer of a static sentence model, with the rules of its owner."""

from __future__ import annotations

import sys
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import call_aligned
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import check_integer
from fastvec.text.splitters import Splitter
from fastvec.text.subword.definition import Definition

if TYPE_CHECKING:
    from fastvec.text.subword.encoder import SubwordEncoder

NO_LIMIT = sys.maxsize


@dataclass(frozen=True, eq=False)
class SubwordSplitter(Splitter):
    """Splits as a `tokenizer.json` defines. It belongs to one set of vectors, and knows their rows.

    Attributes:
        rows: for each id, the token's row in the vectors, or -1.
        max_characters, max_tokens: a text is cut to so many characters, and then tokens.
        skips_unknown: whether the unknown token is left out of a text's mean.
        unit_length: whether a text's vector is scaled to length 1.
    """

    name = "subword"

    definition: Definition
    rows: NDArray[np.int32]
    max_characters: int = NO_LIMIT
    max_tokens: int = NO_LIMIT
    skips_unknown: bool = False
    unit_length: bool = False

    # A splitter equals only itself, since arrays have no plain comparison.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def prepare(
        self, encoder: SubwordEncoder | None = None
    ) -> tuple[SubwordEncoder, NDArray[np.int32]]:
        """Return the encoder, and the row that counts for each id. They are made on first use.

        `encoder` is one that has been made of `definition` already.
        """
        if (prepared := vars(self).get("_prepared")) is None:
            from fastvec.text.subword.encoder import SubwordEncoder

            counted_rows = self.rows.copy()
            if self.skips_unknown and self.definition.unknown_id >= 0:
                counted_rows[self.definition.unknown_id] = -1
            encoder = encoder or SubwordEncoder(self.definition)
            prepared = vars(self)["_prepared"] = encoder, counted_rows
        return prepared

    def find_rows(self, texts: list[str]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return `(rows, offsets)`, where text `i` has `rows[offsets[i]:offsets[i + 1]]`.

        A token that does not count has the row -1.
        """
        encoder, counted_rows = self.prepare()
        return encoder.encode(texts, counted_rows, self.max_characters, self.max_tokens)

    def split(self, line: str) -> list[str]:
        """Return the tokens that count in a text's mean."""
        encoder, counted_rows = self.prepare()
        ids, _ = encoder.encode([line], self._all_ids(), self.max_characters, self.max_tokens)
        return list(map(str, self.definition.tokens.at(ids[counted_rows[ids] >= 0])))

    def whole_tokens(self, words: list[str]) -> list[str | None]:
        """Return the one token that each word becomes after a space, or None if it becomes several.

        A word with a space stays as it is, and so does one that has no token but the unknown one.
        """
        encoder, _ = self.prepare()
        texts = ["a", *(f"a {word}" if _is_one_word(word) else "a" for word in words)]
        ids, offsets = encoder.encode(texts, self._all_ids(), NO_LIMIT, NO_LIMIT)
        n_before = offsets[1]
        tokens: list[str | None] = []
        for word, start, stop in zip(words, offsets[1:-1] + n_before, offsets[2:], strict=True):
            own = ids[start:stop].tolist()
            if own in ([], [self.definition.unknown_id]):
                tokens.append(word)
            else:
                tokens.append(str(self.definition.tokens[own[0]]) if len(own) == 1 else None)
        return tokens

    def _all_ids(self) -> NDArray[np.int32]:
        """Return the table with which the encoder gives ids in place of rows."""
        if (ids := vars(self).get("_ids")) is None:
            ids = vars(self)["_ids"] = np.arange(len(self.rows), dtype=np.int32)
        return ids

    def for_keys(self, keys: Keys) -> SubwordSplitter:
        from fastvec.text.subword.editing import add_tokens, prune

        if keys.integer:
            raise ValueError("the keys of a static sentence model are its tokens, and not integers")
        definition = self.definition
        rows = keys.find_exactly(definition.tokens).astype(np.int32)
        if (rows[self.rows >= 0] < 0).any():
            definition, old_ids = prune(definition, rows >= 0)
            rows = rows[old_ids]
        is_new = np.ones(len(keys), bool)
        is_new[rows[rows >= 0]] = False
        if is_new.any():
            definition = add_tokens(definition, list(map(str, keys.at(np.flatnonzero(is_new)))))
            rows = keys.find_exactly(definition.tokens).astype(np.int32)
        return replace(self, definition=definition, rows=rows)

    def arrays(self) -> list[np.ndarray]:
        return [self.rows, self.definition.tokens.text]

    def state(self) -> State:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        return super().state() | {"subword": options | {"definition": self.definition.state()}}

    @classmethod
    def from_state(cls, state: State) -> SubwordSplitter:
        if (saved := state.get("subword")) is None:
            raise ValueError("the tokenizer is damaged")
        definition = Definition.from_state(saved["definition"])
        return cls(
            definition,
            check_stored_array(saved["rows"], np.int32, len(definition.tokens)),
            check_integer("max_characters", saved["max_characters"], 0, NO_LIMIT),
            check_integer("max_tokens", saved["max_tokens"], 0, NO_LIMIT),
            saved["skips_unknown"],
            saved["unit_length"],
        )

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle and copy the definition, without the caches, which hold words of users' texts."""
        return call_aligned, (SubwordSplitter.from_state, self.state())


def _is_one_word(text: str) -> bool:
    """Return whether a text is not empty, and has neither a space nor half of a character."""
    return bool(text) and " " not in text and text.encode(errors="ignore").decode() == text
