"""A vector for a whole text, from the vectors of its words."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Keys, MissingKey, as_list, is_key
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice
from fastvec.linalg.pooling import mean_rows
from fastvec.text.chinese import check_segmented, has_han, may_be_clause
from fastvec.text.encoding import check_texts, encode, tokenize_few
from fastvec.text.sources.columns import check_tokens_are_not_texts, unwrap_single_column
from fastvec.text.splitters import FunctionSplitter, SplitFunction
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer
from fastvec.vectors.storage import VectorTable

SIF_SMOOTHING = 1e-3  # the parameter a of Arora, Liang and Ma (2017)
IN_ORDER = slice(None)
FEW_WORDS = 64  # which are quicker to look up one at a time
# Other programs' keys may be in any Unicode form. A look-up finds the one that a token spells.
AS_WRITTEN = replace(UNKNOWN_TOKENIZER, nfc=False)


class Texts(NamedTuple):
    """`words[ids]` are all the tokens, and text `i` has those from `offsets[i]` to the next."""

    words: list[Any]
    ids: NDArray[np.int32] | slice
    offsets: NDArray[np.int64]
    split_natively: bool


def choose_tokenizer(
    table: VectorTable, split: str | SplitFunction | None, lowercase: bool | None
) -> Tokenizer:
    """Return the training tokenizer, with whatever the caller overrides."""
    as_written = table._tokenizer == UNKNOWN_TOKENIZER and not table.keys().are_nfc
    rules = AS_WRITTEN if as_written else table._tokenizer
    return rules.with_overrides(split, lowercase)


def embed(
    table: VectorTable, texts: Iterable[Any], rules: Tokenizer, weighting: str, n_jobs: int | None
) -> NDArray[np.float32]:
    check_choice("weighting", weighting, ["mean", "sif"])
    keys, n_threads = table.keys(), count_threads(n_jobs)
    if type(texts) is not list and (
        rules.splitter.is_known or not _is_column_of_tokens(texts, keys)
    ):
        texts = unwrap_single_column(texts)
    text = _read(texts, rules, n_threads)
    if text.words and isinstance(text.words[0], str) == keys.integer:
        raise MissingKey(text.words[0], keys)
    matrix, rows = table._values, keys.find(text.words)
    has_unknown = -1 in rows.tolist()
    if has_unknown:
        _check_segmented(keys, text, rows)
        if not text.split_natively and not (
            isinstance(rules.splitter, FunctionSplitter) and _are_strings(texts)
        ):
            n_rows = len(text.offsets) - 1
            check_tokens_are_not_texts(keys, text.words, text.ids, n_rows, bool(table._subwords))
        if rules.phrases and not table._subwords:
            text = _split_unknown_phrases(table, rules, text)
            rows = keys.find(text.words)
    weights = None
    if weighting == "sif":
        shares = _shares(table, rows)
        weights = (SIF_SMOOTHING / (SIF_SMOOTHING + shares)).astype(np.float32)[text.ids]
    if table._subwords and has_unknown:
        few = len(rows) <= FEW_WORDS
        matrix = np.array([table[word] for word in text.words]) if few else table[text.words]
        rows = np.arange(len(rows))
    return mean_rows(matrix, rows.astype(np.int32)[text.ids], text.offsets, weights, n_threads)


def _read(texts: Any, rules: Tokenizer, n_threads: int) -> Texts:
    if (lines := tokenize_few(texts, rules)) is not None:
        offsets = np.array([0, *accumulate(map(len, lines))], np.int64)
        split_natively = rules.splits_natively and str in map(type, texts)
        return Texts(list(chain(*lines)), IN_ORDER, offsets, split_natively)
    check_texts(texts)
    text = encode(texts, rules, n_threads, keep_empty_lines=True)
    ends = np.flatnonzero(text.ids < 0)
    offsets = np.append(0, ends - np.arange(len(ends)))
    return Texts(text.keys[:], text.ids[text.ids >= 0], offsets, text.split_natively)


def _is_column_of_tokens(texts: Any, keys: Keys) -> bool:
    """Say whether an array has one token in each row, and so needs no tokenizer."""
    if not isinstance(texts, np.ndarray) or texts.shape[1:] != (1,):
        return False
    cells = texts.ravel().tolist()
    return all(isinstance(cell, str) and (" " not in cell or cell in keys) for cell in cells)


def _are_strings(texts: Any) -> bool:
    """Say whether texts came as strings. One that can be read only once is taken to have."""
    return isinstance(next(iter(texts), ""), str) if isinstance(texts, Collection) else True


def _check_segmented(keys: Keys, text: Texts, rows: NDArray[np.int64]) -> None:
    """To vectors of another language, a Chinese text is merely unknown."""
    if not text.split_natively:
        return
    unknown = compress(text.words, (rows < 0).tolist())
    if any(map(may_be_clause, unknown)) and has_han(keys.text[:1000]):
        counts = np.bincount(np.arange(len(rows))[text.ids], minlength=len(rows))
        check_segmented(Keys(*key_table.pack(text.words, False)), counts, rows < 0)


def _split_unknown_phrases(table: VectorTable, rules: Tokenizer, text: Texts) -> Texts:
    """A phrase that was too rare for a vector still has its words' meaning."""
    groups = [[word] for word in text.words]
    for phrases in reversed(rules.phrases):
        for group in groups:
            group[:] = [p for key in group for p in ([key] if key in table else phrases.parts(key))]
    sizes = np.array([*map(len, groups)])
    repeats = sizes[text.ids]
    starts = np.append(0, repeats.cumsum())
    ids = np.repeat(sizes.cumsum()[text.ids] - starts[1:], repeats) + np.arange(starts[-1])
    return text._replace(words=list(chain(*groups)), ids=ids, offsets=starts[text.offsets])


def find_token_rows(table: VectorTable, sentence: Any) -> NDArray[np.int64]:
    """Return the row of each token of a text or list, or -1, spelled as in training."""
    if not isinstance(sentence, str):
        sentence = as_list(sentence)
        rows = table.keys().find(sentence)
        if not table._tokenizer.phrases and -1 not in rows.tolist():  # keys are spelled already
            return rows
    rules = table._tokenizer.or_whitespace()
    text = _read([sentence], replace(rules, stop_words=None) if rules.stop_words else rules, 1)
    return table.keys().find(text.words)[text.ids]


def find_context_rows(table: VectorTable, context: Any) -> NDArray[np.int64]:
    """Return the rows of the known words of a key, text or list; raise if there are none."""
    if is_key(context) and (context in table or not isinstance(context, str)):
        return table.keys().rows(context)
    context = context if isinstance(context, str) else as_list(context)
    rows = find_token_rows(table, context)
    if not len(rows):
        raise ValueError(f"the context has no words: {context!r}")
    if rows.max() < 0:
        raise MissingKey(context if isinstance(context, str) else context[0], table.keys())
    return rows[rows >= 0]


def _shares(table: VectorTable, rows: NDArray[np.int64]) -> np.ndarray:
    """Return each row's share of the training text; without counts, Zipf's law guesses it."""
    if table.counts is None or not len(table):
        shares = 1 / ((np.abs(rows) + 1) * (np.log(max(len(table), 1)) + np.euler_gamma))
    else:
        shares = table.counts[rows] / max(table._n_tokens, 1)
    return shares * (rows >= 0)
