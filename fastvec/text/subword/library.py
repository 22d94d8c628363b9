"""Builds objects of the `tokenizers` library, and turns its errors into `ValueError`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fastvec.core.state import State
from fastvec.core.validation import import_extra
from fastvec.text.subword.definition import Definition

if TYPE_CHECKING:
    from tokenizers import Tokenizer

EMPTY_MODEL = {"type": "WordLevel", "vocab": {}, "unk_token": ""}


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


def load_steps(definition: Definition) -> Tokenizer:
    """Return a tokenizer with only the normalizer and the pre-tokenizer, which is quick."""
    steps = {name: definition.settings.get(name) for name in ("normalizer", "pre_tokenizer")}
    return _load(steps | {"model": EMPTY_MODEL})


def _load(document: State) -> Tokenizer:
    tokenizers = import_extra("tokenizers", "static")
    if not tokenizers.__version__.startswith("0."):  # Later ones cannot run a step alone.
        raise ImportError(
            f"static sentence models need a version of tokenizers before 1.0, and this is "
            f'{tokenizers.__version__}; run `pip install "tokenizers<1"`'
        )
    with library_errors():
        return tokenizers.Tokenizer.from_str(json.dumps(document))
