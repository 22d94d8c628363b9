"""Tokenizes texts as the `tokenizers` library does, but each distinct word only once.

A new word takes the cheapest of three ways:

1. A word of printable ASCII stays in the kernel, if the tokenizer is of a usual kind.
2. The library normalises and cuts any other word, and the kernel's model splits the pieces.
3. The library tokenizes the whole text, if the word may hold an added token or depends on its
   neighbours.

Only the last, and a piece that the kernel declines, need the library to load the vocabulary.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from fastvec._native.subword import encoding
from fastvec.core.patterns import lazy_pattern
from fastvec.core.threads import count_threads
from fastvec.text.subword import library
from fastvec.text.subword.definition import BYTE_TOKENS, Definition
from fastvec.text.subword.word_rules import (
    BYTE_LEVEL_SPACE,
    WordRules,
    added_texts,
    find_word_rules,
)

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# The bounds of one thread's cache: its words, and the bytes of its long words and lists of ids.
MAX_CACHED_WORDS = 200_000
MAX_CACHED_BYTES = 1 << 23
PRINTABLE_ASCII = range(0x21, 0x7F)


class SubwordEncoder(encoding.Encoder):
    """Turns texts into tokens' rows. It holds no lock, so threads and forks may share it."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._steps = library.load_steps(definition)
        self._normalize = self._steps.normalize
        self._model = _native_model(definition)
        self._plain_words = None
        self._whole: Tokenizer | None = None
        with library.library_errors():
            self.rules = find_word_rules(definition, self._steps.settings, self._normalize)
            if self.rules:
                self._added = added_texts(definition, self._normalize, self.rules.prefix)
                # Without added tokens, the pattern is one that matches nothing.
                self._added_pattern = lazy_pattern("|".join(map(re.escape, self._added)) or "(?!)")
                self._plain_words = self._make_plain_words(self.rules)
        super().__init__(by_words=self.rules is not None, max_caches=count_threads(-1) + 1)

    def _new_cache(self) -> encoding.WordCache:
        rules = self.rules or WordRules(None)
        return encoding.WordCache(
            self._plain_words,
            rules.separators,
            rules.word_starts,
            rules.keeps_space,
            MAX_CACHED_WORDS,
            MAX_CACHED_BYTES,
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        from fastvec.text.sources.surrogates import explaining_surrogates

        with library.library_errors(), explaining_surrogates():
            yield

    def _whole_tokenizer(self) -> Tokenizer:
        """Return the library's tokenizer, which is built on first use.

        This is no `cached_property`, whose lock a fork could inherit while it is held.
        """
        if self._whole is None:
            self._whole = library.load_whole(self._definition)
        return self._whole

    def _tokenize_text(self, text: str) -> list[int]:
        """Return the ids of a whole text."""
        if self._whole is None and self.rules and (ids := self._tokenize_pieces(text)) is not None:
            return ids
        # A batch of one releases the GIL, and stays on this thread, so `n_jobs` holds.
        return self._whole_tokenizer().encode_batch_fast([text], add_special_tokens=False)[0].ids

    def _tokenize_word(self, word: str) -> list[int] | None:
        """Return the ids of a word, or None if they may differ inside a text."""
        return self._tokenize_pieces(word) if self._stands_alone(word) else None

    def _tokenize_pieces(self, text: str) -> list[int] | None:
        """Take a text through the tokenizer's steps. Return None if it may hold an added token."""
        normalized = self._normalize(text)
        if self._added_pattern.search(text) or self._added_pattern.search(normalized):
            return None
        ids = []
        for piece in filter(None, self._steps.cut(normalized)):
            piece_ids = self._model.tokenize(piece) if self._model else None
            if piece_ids is None:
                piece_ids = [token.id for token in self._whole_tokenizer().model.tokenize(piece)]
            ids += piece_ids
        return ids

    def _stands_alone(self, word: str) -> bool:
        """Return whether a word neither changes the spaces around it, nor is changed by them.

        A word that begins or ends with a control character or space does so at an end of its text,
        unless the tokenizer drops white space.
        """
        rules = self.rules
        assert rules is not None
        if rules.separators and not rules.joins_graphemes:
            return True
        word = word.removeprefix(" ") if rules.keeps_space else word
        core = self._normalize(word).removeprefix(rules.prefix)
        if rules.separators:
            return self._normalize(f"a {word} a").split() == ["a", *core.split(), "a"]
        has_pre_tokenizer = self._steps.settings["pre_tokenizer"] is not None
        space = " " if has_pre_tokenizer else rules.marker
        left = "a " if word[:1] > " " else ""
        right = " a" if word[-1:] > " " else ""
        edges = core[: bool(left)] + core[len(core) - bool(right) :]
        if not core or " " in edges or rules.marker in edges:
            return False
        if rules.marker == BYTE_LEVEL_SPACE and any(map(str.isspace, edges)):
            return False  # These tokenizers' patterns match runs of any white space.
        expected = rules.prefix + left.replace(" ", space) + core + right.replace(" ", space)
        return self._normalize(left + word + right) == expected

    def _make_plain_words(self, rules: WordRules) -> encoding.PlainWords | None:
        """Return what tokenizes ASCII words, with a table of what the normalizer does to them."""
        if self._model is None or rules.piece_rule is None:
            return None
        if rules.marker and rules.marker.isascii():  # The marker could occur inside a plain word.
            return None
        normalized = np.zeros(256, np.uint8)
        for code in PRINTABLE_ASCII:
            result = self._normalize(f"a{chr(code)}a").removeprefix(rules.prefix)
            if len(result) == 3 and ord(result[1]) in PRINTABLE_ASCII:
                normalized[code] = ord(result[1])

        is_reserved = np.zeros((128, 128), np.uint8)
        for start in {text[:2] for text in self._added if text.isascii()}:
            # A token is looked for before or after normalisation, so both forms are reserved.
            for pair in list(start.encode()), normalized[list(start.encode())].tolist():
                is_reserved[tuple(pair)] = True
        marker = rules.marker.encode()
        return encoding.PlainWords(
            self._model, normalized, is_reserved, rules.piece_rule, marker, not rules.keeps_space
        )


def _native_model(definition: Definition) -> encoding.Model | None:
    """Return the kernel's version of a model, or None if it has options that the kernel lacks."""
    options = definition.settings["model"]
    tokens = definition.tokens
    n_tokens = definition.n_model_tokens
    unknown_id = definition.unknown_id if definition.unknown_id < n_tokens else -1
    vocabulary = tokens.text, tokens.offsets[: n_tokens + 1]
    prefix = options.get("continuing_subword_prefix") or ""
    if definition.model_type == "WordPiece":
        max_characters = min(max(options.get("max_input_chars_per_word", 100), 0), 1 << 30)
        return encoding.WordPiece(*vocabulary, unknown_id, prefix.encode(), max_characters)
    if definition.model_type == "Unigram":
        unknown_id = -1 if options.get("byte_fallback") else unknown_id
        return encoding.Unigram(*vocabulary, unknown_id, definition.scores)
    if definition.model_type != "BPE" or prefix or options.get("end_of_word_suffix"):
        return None
    byte_ids = tokens.find(BYTE_TOKENS).astype(np.int32)
    byte_ids[(byte_ids >= n_tokens) | (not options.get("byte_fallback"))] = -1
    prefers_whole = bool(options.get("ignore_merges"))
    return encoding.BytePairs(*vocabulary, unknown_id, definition.merges, byte_ids, prefers_whole)
