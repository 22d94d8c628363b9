"""Which characters make up a word, and how a word is lowered, in each version of these rules.

A saved model names its version, so that it goes on splitting text as it did in training.
"""

import unicodedata

from fastvec._native.text.alphabet import Kind
from fastvec.core.patterns import lazy_pattern
from fastvec.core.unicode import normalize

FIRST_RULES = 1  # of files and pickles that name no version
LATEST_RULES = 2

FIRST_JOINERS = "'’_\u00ad\u200c\u200d"  # apostrophes, underscore, soft hyphen, zero-width joiners

# These sets follow the word-break classes of Unicode's annex 29. Its full stops, commas, colons and
# narrow space are left out, since they often stand between two words.
APOSTROPHES = "'’‘＇"
JOINERS = APOSTROPHES + "_‿⁀⁔︳︴﹍﹎﹏＿\u058a"  # also ExtendNumLet, and the Armenian hyphen
MID_LETTERS = "\u00b7\u0387\u055f\u05f4\u2027"  # middle dots, and signs of abbreviation
# Signs that count as letters: modifiers, tones, Armenian accents, the geresh and kana's voicing.
LETTER_SIGNS = (
    r"\u02c2-\u02d7\u02de-\u02ff\ua708-\ua721\ua789\ua78a\uab5b"
    r"\u055a-\u055c\u055e\u05f3\u309b\u309c"
)
ZERO_WIDTH_SPACES = "\u200b\ufeff"
# The soft hyphen, marks of direction and invisible operators, which are no part of a spelling.
INVISIBLE = r"\u00ad\u061c\u200e\u200f\u202a-\u202e\u2060-\u206f"

_LETTER_SIGN = lazy_pattern(f"[{LETTER_SIGNS}]")
_INVISIBLE = lazy_pattern(f"[{INVISIBLE}]")
_IDLE_NON_JOINER = lazy_pattern(r"\u200c(?!\w)")  # It keeps no two letters apart.
_DOTTED_I = lazy_pattern("i\u0307+")

# The same rules as regular expressions of the `tokenizers` library, for exported models.
_LETTER = r"[\p{L}\p{N}]"
_NO_MID = r"[0-9\x{2e80}-\x{10ffff}]"
_HEBREW = r"[\u0591-\u05f2]"
_MARK = rf"(?![{ZERO_WIDTH_SPACES}])[\p{{M}}\p{{Cf}}{LETTER_SIGNS}]"
_JOINER = rf'[{JOINERS}]|(?<!{_NO_MID})[{MID_LETTERS}](?!{_NO_MID})|(?<={_HEBREW})"(?={_HEBREW})'
WORD_PATTERNS = {
    FIRST_RULES: rf"{_LETTER}(?:{_LETTER}|\p{{M}}|[{FIRST_JOINERS}]{_LETTER})*",
    LATEST_RULES: rf"{_LETTER}(?:{_LETTER}|{_MARK}|(?:{_JOINER}){_LETTER})*",
}
# These match each character that no word takes. In them, `\K` moves the start of a match.
GAP_PATTERNS = {version: rf"(?>{word}|)\K(?:[\s\S]|\z)" for version, word in WORD_PATTERNS.items()}
OTHER_SPACES = r"[\x00\x1c-\x1f\ufeff]"  # at which fastvec splits, and the library does not
_CASED = r"[\p{Cased}&&\P{Case_Ignorable}]"
# Python lowers a sigma at the end of a word to its final form, and the library does not.
FINAL_SIGMA = rf"{_CASED}\p{{Case_Ignorable}}*\KΣ(?!\p{{Case_Ignorable}}*{_CASED})"


def spelling_replacements(version: int, words: bool, lowercase: bool) -> list[tuple[str, str]]:
    """Return the patterns and replacements by which `tokenizers` respells lowered text."""
    if version == FIRST_RULES:
        return [("’", "'"), ("\u00ad", "")] if words else []
    replacements = [(_DOTTED_I.pattern, "i")] if lowercase else []
    if words:
        idle_non_joiner = rf"\u200c(?!{_LETTER}|_)"
        replacements += [(f"[{APOSTROPHES}]", "'"), (f"[{INVISIBLE}]", ""), (idle_non_joiner, "")]
    return replacements


def exported_patterns() -> set[str]:
    """Return the patterns that split and respell an export's text. None reads past a space."""
    patterns = {OTHER_SPACES, FINAL_SIGMA, *GAP_PATTERNS.values()}
    for version in WORD_PATTERNS:
        patterns.update(pattern for pattern, _ in spelling_replacements(version, True, True))
    return patterns


def first_kind_for_words(character: str) -> Kind:
    """Classify a character as `tokenizer="words"` does under `FIRST_RULES`."""
    if character.isalnum():
        return Kind.LETTER
    if character in FIRST_JOINERS:
        return Kind.JOINER
    return Kind.MARK if unicodedata.category(character).startswith("M") else Kind.SPACE


def kind_for_words(character: str) -> Kind:
    """Classify a character for `tokenizer="words"`, to which punctuation is a space."""
    if character.isalnum():
        return Kind.LETTER
    if character in JOINERS:
        return Kind.JOINER
    if character in MID_LETTERS:
        return Kind.MID_LETTER
    if character == '"':
        return Kind.HEBREW_QUOTE
    is_mark_or_format = unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf")
    if (is_mark_or_format and character not in ZERO_WIDTH_SPACES) or _LETTER_SIGN.match(character):
        return Kind.MARK
    return Kind.SPACE


def first_respell_word(text: str) -> str:
    """Straighten curly apostrophes, and remove soft hyphens."""
    return text.replace("’", "'").replace("\u00ad", "")


def respell_word(text: str) -> str:
    """Straighten apostrophes, and remove the invisible characters that change no word."""
    for apostrophe in APOSTROPHES[1:]:
        text = text.replace(apostrophe, "'")
    return _IDLE_NON_JOINER.sub("", _INVISIBLE.sub("", text))


def lower(text: str, rules_version: int = LATEST_RULES) -> str:
    """Lower a text. "İ" becomes "i", where Python gives a look-alike with a second dot."""
    text = text.lower()
    if "\u0307" in text and rules_version > FIRST_RULES:
        return _DOTTED_I.sub("i", normalize("NFC", text))
    return text


def stored_rules_version(version: int | None) -> int:
    """Return the version that a file names, which must be a known one."""
    if version is not None and version not in (FIRST_RULES, LATEST_RULES):
        raise ValueError(
            f"it splits text by unknown rules, of version {version!r:.9}; upgrade fastvec"
        )
    return version or FIRST_RULES
