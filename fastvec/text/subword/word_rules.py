"""Decides whether a tokenizer gives a word the same tokens alone as inside a text.

Only steps that are known to act within a word are allowed. Any other tokenizer gets whole texts.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastvec._native.subword.encoding import PieceRule
from fastvec.core.state import State
from fastvec.text.spelling import exported_patterns
from fastvec.text.subword.definition import Definition

Normalize = Callable[[str], str]

BYTE_LEVEL_SPACE = "Ġ"
ASCII_SPACES = " \t\n\r"
LOCAL_NORMALIZERS = {
    *("BertNormalizer", "Lowercase", "StripAccents", "Nmt", "Precompiled"),
    *("NFC", "NFD", "NFKC", "NFKD", "Strip", "Prepend"),
}
# These neither change ASCII punctuation, nor join it to a neighbour.
PUNCTUATION_KEEPERS = {"BertNormalizer", "Lowercase", "StripAccents", "NFD"}
ASCII_PUNCTUATION = bytes(code for code in range(0x21, 0x7F) if not chr(code).isalnum())
SPACE_RUN_PATTERNS = " {2,}", r"\s+"
# The pre-tokenizers that drop white space, and how they cut a plain word, if the kernel knows.
SPACE_DROPPERS = {
    "BertPreTokenizer": PieceRule.BERT,
    "WhitespaceSplit": PieceRule.WHOLE_WORD,
    "Whitespace": None,
}
# The patterns of GPT-4 and Llama 3, and of Qwen. Neither matches across a single space.
WORD_PATTERNS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for number in (r"\p{N}{1,3}", r"\p{N}")
]


class WordRules(NamedTuple):
    """How texts are cut into words that can be tokenized one by one.

    Attributes:
        piece_rule: how the pre-tokenizer cuts a plain word, or None if only the library knows.
        marker: the character that stands for the space before a word, if any.
        keeps_space: whether a word needs its space, since a text's first word gets no marker.
        separators: the bytes that the tokenizer drops as white space. If there are none, texts are
            cut only at single spaces.
        prefix: what the normalizer puts before a text.
        joins_graphemes: whether the normalizer reads a space and a mark after it as one.
        word_starts: the bytes that begin a new word wherever they stand. Cutting there leaves
            fewer distinct words, as "film" then serves for "film," and "film." too.
    """

    piece_rule: PieceRule | None
    marker: str = ""
    keeps_space: bool = False
    separators: bytes = b""
    prefix: str = ""
    joins_graphemes: bool = False
    word_starts: bytes = b""


def find_word_rules(definition: Definition, steps: State, normalize: Normalize) -> WordRules | None:
    """Return the rules of a tokenizer, or None if it needs whole texts.

    `steps` has the normalizer and the pre-tokenizer as the library writes them.
    """
    normalizers = _flatten(steps["normalizer"], "normalizers")
    pre_tokenizers = _flatten(steps["pre_tokenizer"], "pretokenizers")
    local_patterns = set(SPACE_RUN_PATTERNS)
    dropped = ""
    if [step["type"] for step in pre_tokenizers] == ["WhitespaceSplit"]:
        # fastvec's own exports are of this kind, and may put a space after the text.
        local_patterns |= exported_patterns()
        dropped = " "
    if not all(_is_local(step, local_patterns) for step in normalizers):
        return None
    prefix = normalize("a").rstrip(dropped).removesuffix("a")
    if not pre_tokenizers:
        rules = _rules_of_marking_normalizer(definition, normalize)
    elif prefix or normalize("a a").rstrip(dropped) != "a a":
        return None
    else:
        rules = _rules_of_pre_tokenizers(definition, pre_tokenizers, normalize, bool(normalizers))
    if rules is None or (rules.keeps_space and not normalize(" a").startswith((" ", rules.marker))):
        return None
    spaces = {*ASCII_SPACES, rules.marker}
    added = added_texts(definition, normalize, rules.prefix)
    if any(spaces & set(text) for text in added):
        return None  # An added token may span several words.
    kinds = {step["type"] for step in normalizers}
    if rules.piece_rule == PieceRule.BERT and kinds <= PUNCTUATION_KEEPERS:
        inside_added = "".join(text[1:] for text in added).encode()
        rules = rules._replace(word_starts=ASCII_PUNCTUATION.translate(None, inside_added))
    return rules._replace(joins_graphemes="Precompiled" in kinds)


def added_texts(definition: Definition, normalize: Normalize, prefix: str) -> list[str]:
    """Return the text of each added token, and for those that are matched so, its normal form."""
    added = definition.settings["added"]
    normalized = [normalize(token["content"]) for token in added if token["normalized"]]
    return [token["content"] for token in added] + [x.removeprefix(prefix) for x in normalized]


def _flatten(step: State | None, members: str) -> list[State]:
    """Return the steps inside any sequences, whose lists have the name `members`."""
    if step is None:
        return []
    if step["type"] != "Sequence":
        return [step]
    return [inner for member in step[members] for inner in _flatten(member, members)]


def _is_local(normalizer: State, local_patterns: set[str]) -> bool:
    """Return whether a normalizer's changes to a word do not depend on other words."""
    if normalizer["type"] != "Replace":
        return normalizer["type"] in LOCAL_NORMALIZERS
    pattern = normalizer["pattern"]
    return len(pattern.get("String", "")) == 1 or pattern.get("Regex") in local_patterns


def _rules_of_marking_normalizer(definition: Definition, normalize: Normalize) -> WordRules | None:
    """Return the rules for Llama's way: the normalizer marks spaces, and nothing cuts the text."""
    prefix, _, rest = normalize("a a").partition("a")
    marker = rest.removesuffix("a")
    if len(marker) != 1 or prefix not in ("", marker) or not _never_crosses(definition, marker):
        return None
    return WordRules(PieceRule.WHOLE_WORD, marker, keeps_space=not prefix, prefix=prefix)


def _rules_of_pre_tokenizers(
    definition: Definition, steps: list[State], normalize: Normalize, has_normalizer: bool
) -> WordRules | None:
    """Return the rules that the first step sets. Later steps see one piece at a time."""
    first, *later = steps
    kind = first["type"]
    # With this scheme, the marker depends on where a piece lies in the text as it was typed.
    if any(step.get("prepend_scheme") == "first" for step in steps) and (later or has_normalizer):
        return None
    if kind in SPACE_DROPPERS:
        separators = "".join(c for c in ASCII_SPACES if normalize(f"a{c}a").split() == ["a", "a"])
        rules = WordRules(None if later else SPACE_DROPPERS[kind], separators=separators.encode())
        schemes = [step.get("prepend_scheme") for step in later]
        if kind == "WhitespaceSplit" and schemes == ["always"]:
            return rules._replace(piece_rule=PieceRule.WHOLE_WORD, marker=later[0]["replacement"])
        return rules
    if kind == "Metaspace" and not later:
        marker = first["replacement"]
        if not (first["split"] or _never_crosses(definition, marker)):
            return None
        return WordRules(PieceRule.WHOLE_WORD, marker, first["prepend_scheme"] == "never")
    if _is_gpt2(first) and not later:
        return WordRules(PieceRule.GPT2, BYTE_LEVEL_SPACE, not first["add_prefix_space"])
    is_known_split = kind == "Split" and first["pattern"].get("Regex") in WORD_PATTERNS
    if is_known_split and first["behavior"] == "Isolated":
        return WordRules(None, BYTE_LEVEL_SPACE, keeps_space=True)
    if kind == "Digits" and later and _is_gpt2(later[0]) and not later[0]["add_prefix_space"]:
        return WordRules(None, BYTE_LEVEL_SPACE, keeps_space=True)
    return None


def _is_gpt2(step: State) -> bool:
    """Return whether a pre-tokenizer cuts with GPT-2's pattern."""
    return step["type"] == "ByteLevel" and step["use_regex"]


def _never_crosses(definition: Definition, marker: str) -> bool:
    """Return whether a model that gets an uncut text starts a token at each word's marker.

    That holds if the marker is a token, and follows only other markers inside tokens.
    """
    options = definition.settings["model"]
    whole_piece_options = "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"
    if definition.model_type not in ("BPE", "Unigram") or any(
        map(options.get, whole_piece_options)
    ):
        return False
    if not 0 <= definition.tokens.find_one(marker) < definition.n_model_tokens:
        return False
    text = definition.tokens.text
    code = marker.encode()
    starts = np.flatnonzero(text[: len(text) - len(code) + 1] == code[0])
    for place in range(1, len(code)):
        starts = starts[text[starts + place] == code[place]]
    is_allowed = np.zeros(len(text) + 1, bool)
    definition.tokens.check()
    is_allowed[definition.tokens.offsets] = True
    is_allowed[starts + len(code)] = True
    return bool(is_allowed[starts].all())
