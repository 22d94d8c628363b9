"""Builds objects of the `tokenizers` library, and turns its errors into `ValueError`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fastvec.core.state import State
from fastvec.core.validation import import_extra
from fastvec.text.subword.definition import Definition

if TYPE_CHECKING:
    from tokenizers import Tokenizer

EMPTY_MODEL = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
BERT_NORMALIZERS = [
    {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
    | {"strip_accents": None, "lowercase": lowercase}
    for lowercase in (False, True)
]
BERT_PRE_TOKENIZER = {"type": "BertPreTokenizer"}
# What BERT's normalizer makes of ASCII's control characters.
BERT_CONTROLS = dict.fromkeys([*range(0x20), 0x7F]) | dict.fromkeys(b"\t\n\r", " ")


@contextmanager
def library_errors() -> Iterator[None]:
    """Raise `ValueError` for the library's bare `Exception`, and for a panic of its Rust code."""
    try:
        yield
    except BaseException as error:
        if type(error) is not Exception and type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"the tokenizers library cannot use this tokenizer: {error}") from None


def load_whole(definition: Definition) -> Tokenizer:
    """Return the whole tokenizer, which takes tens of milliseconds to build."""
    return _load(definition.to_document())


class Steps:
    """A tokenizer's normalizer and pre-tokenizer, which are quick to build without its model.

    BERT's do so little to ASCII that the library waits for other text. That spares a short process
    its import, which takes about 5 ms.

    Attributes:
        settings: both steps, as the library writes them.
    """

    def __init__(self, definition: Definition) -> None:
        normalizer = definition.settings.get("normalizer")
        pre_tokenizer = definition.settings.get("pre_tokenizer")
        self.settings: State = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer}
        self._is_bert = normalizer in BERT_NORMALIZERS and pre_tokenizer == BERT_PRE_TOKENIZER
        self._built: Tokenizer | None = None
        if not (self._is_bert and find_spec("tokenizers")):  # A missing library is named at once.
            with library_errors():
                self.settings = json.loads(self._tokenizer().to_str())

    def normalize(self, text: str) -> str:
        if self._is_bert and text.isascii():
            text = text.translate(BERT_CONTROLS)
            return text.lower() if self.settings["normalizer"]["lowercase"] else text
        normalizer = self._tokenizer().normalizer
        return normalizer.normalize_str(text) if normalizer else text

    def cut(self, normalized: str) -> list[str]:
        """Return the pieces of a normalised text that the model would be given."""
        pre_tokenizer = self._tokenizer().pre_tokenizer
        if not (pre_tokenizer and normalized):
            return [normalized]
        return [piece for piece, _ in pre_tokenizer.pre_tokenize_str(normalized)]

    def _tokenizer(self) -> Tokenizer:
        """Return the library's form of the steps, which is built on first use."""
        if self._built is None:
            self._built = _load(self.settings | {"model": EMPTY_MODEL})
        return self._built


def _load(document: State) -> Tokenizer:
    tokenizers = import_extra("tokenizers", "static")
    if not tokenizers.__version__.startswith("0."):  # Later ones cannot run a step alone.
        raise ImportError(
            f"static sentence models need a version of tokenizers before 1.0, and this is "
            f'{tokenizers.__version__}; run `pip install "tokenizers<1"`'
        )
    with library_errors():
        return tokenizers.Tokenizer.from_str(json.dumps(document))
