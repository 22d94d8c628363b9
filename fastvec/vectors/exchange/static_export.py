"""Makes a static sentence model of any vectors, with a tokenizer that splits as `embed` does."""

import warnings

import numpy as np

from fastvec.core.keys import Keys
from fastvec.core.state import State
from fastvec.core.unicode import normalize
from fastvec.io.formats.static_model import StaticModel
from fastvec.text.spelling import FINAL_SIGMA, GAP_PATTERNS, OTHER_SPACES, spelling_replacements
from fastvec.text.splitters import FunctionSplitter, SegmentingSplitter, WordSplitter
from fastvec.text.subword.splitter import NO_LIMIT, SubwordSplitter
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.mapping import VectorMapping

UNKNOWN_TOKEN = "[UNK]"


def to_static_model(vectors: VectorMapping) -> StaticModel:
    """Return the model, with a warning for each step of `embed` that model2vec cannot take."""
    splitter = vectors._tokenizer.splitter
    if isinstance(splitter, SubwordSplitter):
        return _subword_model(vectors, splitter)
    if vectors._tokenizer.phrases:
        _warn("join phrases; pass it texts whose phrases are joined already")
    if vectors._subwords:
        _warn("compose unseen words from n-grams, and leaves such words out")
    if isinstance(splitter, SegmentingSplitter | FunctionSplitter):
        _warn("run this tokenizer; pass it texts with spaces between the words")
    return _word_model(vectors)


def _warn(problem: str) -> None:
    warnings.warn(f"model2vec cannot {problem}", stacklevel=7)  # the caller of `save`


def _subword_model(vectors: VectorMapping, splitter: SubwordSplitter) -> StaticModel:
    """Put the rows in the order of the tokens. A token without a vector gets zeros."""
    has_row = (splitter.rows >= 0) & (splitter.rows < len(vectors))
    floats = vectors._storage.to_floats()
    table = np.zeros((len(has_row), vectors.dim), floats.dtype)
    table[has_row] = floats[splitter.rows[has_row]]
    placeholder_ids = tuple(np.flatnonzero(~has_row).tolist())
    if set(placeholder_ids) - {splitter.definition.unknown_id} and not splitter.unit_length:
        _warn("pass over the removed tokens that the tokenizer needs, and counts them as zeros")
    return StaticModel(
        splitter.definition.to_document(),
        table,
        max_tokens=None if splitter.max_tokens == NO_LIMIT else splitter.max_tokens,
        unit_length=splitter.unit_length,
        placeholder_ids=placeholder_ids,
    )


def _word_model(vectors: VectorMapping) -> StaticModel:
    """Make each key a token, and add a row of zeros for the unknown token."""
    keys = vectors.keys()
    tokenizer = vectors._tokenizer
    spellings = [_vocabulary_spelling(str(key), row, keys) for row, key in enumerate(keys)]
    vocabulary = dict(zip(spellings, range(len(keys)), strict=True))
    unknown = UNKNOWN_TOKEN
    while unknown in vocabulary:  # model2vec would leave a key of this name out of every mean.
        unknown += "_"
    vocabulary[unknown] = len(keys)
    normalizers = _normalizers(tokenizer)
    if tokenizer.stop_words:  # A stop word has a vector only if `extend` has added one.
        is_stop_word = tokenizer.is_stop_word(keys.text, keys.offsets, keys.integer)
        for row in np.flatnonzero(is_stop_word).tolist():
            word = "".join(rf"\x{{{ord(character):x}}}" for character in spellings[row])
            normalizers.append(_replace(rf"(?<!\S){word}(?!\S)", " "))
    document = {
        "version": "1.0",
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": unknown},
    }
    floats = vectors._storage.to_floats()
    table = np.concatenate([floats, np.zeros((1, vectors.dim), floats.dtype)])
    return StaticModel(document, table, placeholder_ids=(len(keys),))


def _normalizers(tokenizer: Tokenizer) -> list[State]:
    """Return steps that put spaces between the tokens, and then spell each as `tokenizer` does."""
    version = tokenizer.rules_version
    between_tokens = GAP_PATTERNS[version] if tokenizer.splitter.drops_punctuation else OTHER_SPACES
    steps = [_replace(between_tokens, " ")]
    if tokenizer.lowercase:
        steps += [_replace(FINAL_SIGMA, "ς"), {"type": "Lowercase"}]
    steps.append({"type": "NFC"})
    respells = isinstance(tokenizer.splitter, WordSplitter)
    for pattern, new in spelling_replacements(version, respells, tokenizer.lowercase):
        steps += [_replace(pattern, new), {"type": "NFC"}]
    return steps


def _replace(pattern: str, new: str) -> State:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": new}


def _vocabulary_spelling(key: str, row: int, keys: Keys) -> str:
    """Return a key in NFC, the form that the exported tokenizer looks up.

    The key stays as it is if its NFC form is the key of another row.
    """
    normalized = normalize("NFC", key)
    return normalized if normalized != key and keys.find_one(normalized) == row else key
