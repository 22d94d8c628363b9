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


class LibrarySteps:
    """A normalizer and a pre-tokenizer, which are quick to build without their model.

    Attributes:
        settings: both steps, as the library writes them.
    """

    def __init__(self, settings: State) -> None:
        tokenizer = _load(settings | {"model": EMPTY_MODEL})
        with library_errors():
            self.settings: State = json.loads(tokenizer.to_str())
        self.normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
        self._pre_tokenizer = tokenizer.pre_tokenizer

    def cut(self, normalized: str) -> list[str]:
        """Return the pieces of a normalised text that the model would be given."""
        if not (self._pre_tokenizer and normalized):
            return [normalized]
        return [piece for piece, _ in self._pre_tokenizer.pre_tokenize_str(normalized)]


class BertSteps:
    """BERT's steps. They do so little to ASCII that the library's import waits for other text."""

    def __init__(self, settings: State) -> None:
        self.settings = settings
        self._built: LibrarySteps | None = None

    def normalize(self, text: str) -> str:
        if not text.isascii():
            return (self._built or self._build()).normalize(text)
        text = text.translate(BERT_CONTROLS)
        return text.lower() if self.settings["normalizer"]["lowercase"] else text

    def cut(self, normalized: str) -> list[str]:
        return (self._built or self._build()).cut(normalized)

    def _build(self) -> LibrarySteps:
        self._built = LibrarySteps(self.settings)
        return self._built


def load_steps(definition: Definition) -> LibrarySteps | BertSteps:
    """Return a tokenizer's normalizer and pre-tokenizer. A missing library is named at once."""
    steps = {name: definition.settings.get(name) for name in ("normalizer", "pre_tokenizer")}
    is_bert = (
        steps["normalizer"] in BERT_NORMALIZERS and steps["pre_tokenizer"] == BERT_PRE_TOKENIZER
    )
    return BertSteps(steps) if is_bert and find_spec("tokenizers") else LibrarySteps(steps)


def _load(document: State) -> Tokenizer:
    tokenizers = import_extra("tokenizers", "static")
    if not tokenizers.__version__.startswith("0."):  # Later ones cannot run a step alone.
        raise ImportError(
            f"static sentence models need a version of tokenizers before 1.0, and this is "
            f'{tokenizers.__version__}; run `pip install "tokenizers<1"`'
        )
    with library_errors():
        return tokenizers.Tokenizer.from_str(json.dumps(document))
