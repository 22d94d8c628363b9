"""A vector for a whole text, from the vectors of its words."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.checks import check_choice
from fastvec.core.keys import MissingKey, as_list, is_key
from fastvec.core.pooling import mean_rows
from fastvec.core.threads import count_threads
from fastvec.text.chinese import check_segmented, has_han
from fastvec.text.encoding import encode
from fastvec.text.tokenizer import Splitter, Tokenizer
from fastvec.vectors.table import VectorTable

SIF_SMOOTHING = 1e-3  # the parameter a of Arora, Liang and Ma (2017)


def choose_tokenizer(
    table: VectorTable, split: str | Splitter | None, lowercase: bool | None
) -> Tokenizer:
    """Return the training tokenizer, with whatever the caller overrides."""
    rules = table._tokenizer.splitting(split)
    return rules if lowercase is None else replace(rules, lowercase=lowercase)


def embed(
    table: VectorTable, texts: Iterable[Any], rules: Tokenizer, weighting: str, n_jobs: int | None
) -> NDArray[np.float32]:
    check_choice("weighting", weighting, ["mean", "sif"])
    if hasattr(texts, "columns"):
        raise TypeError("expected texts; got a table, so pick its column of text")
    text = encode(texts, rules, count_threads(n_jobs), keep_empty_lines=True)
    if len(text.keys) and text.keys.integer != table.keys().integer:
        raise MissingKey(text.keys[0], table.keys())
    words, ids = text.keys[:], text.ids
    matrix, rows = table._values, table.keys().find(words)
    # To vectors of another language, a Chinese text is merely unknown.
    has_unknown = rows.min(initial=0) < 0
    if has_unknown and text.split_natively and has_han(table.keys().text[:1000]):
        check_segmented(text.keys, text.counts, rows < 0)
    if rules.phrases and not table._subwords and has_unknown:
        words, ids = _split_unknown_phrases(table, rules, words, ids)
        rows = table.keys().find(words)
    weights = None
    if weighting == "sif":
        shares = np.append(_shares(table, rows), 0)
        weights = (SIF_SMOOTHING / (SIF_SMOOTHING + shares)).astype(np.float32)[ids]
    if table._subwords and has_unknown:
        matrix, rows = table[words], np.arange(len(words))
    offsets = np.concatenate([[0], np.flatnonzero(ids < 0) + 1])
    tokens = np.append(rows, np.int32(-1)).astype(np.int32)[ids]  # a line end picks the last entry
    return mean_rows(matrix, tokens, offsets, weights, n_jobs)


def _split_unknown_phrases(
    table: VectorTable, rules: Tokenizer, words: list[Any], ids: NDArray[np.int32]
) -> tuple[list[Any], NDArray[np.int32]]:
    """A phrase that was too rare for a vector still has its words' meaning."""
    groups = [[word] for word in words]
    for phrases in reversed(rules.phrases):
        for group in groups:
            group[:] = [p for key in group for p in ([key] if key in table else phrases.parts(key))]
    sizes = np.array([*map(len, groups), 1])  # a line end picks the last entry
    repeats = sizes[ids]
    rows = np.repeat(sizes.cumsum()[ids] - repeats.cumsum(), repeats) + np.arange(repeats.sum())
    parts = [part for group in groups for part in group]
    return parts, np.where(rows < len(parts), rows, -1).astype(np.int32)


def token_rows(table: VectorTable, sentence: Any) -> NDArray[np.int64]:
    """Return the row of each token of a text or list, or -1, spelled as in training."""
    if not isinstance(sentence, str):
        sentence = as_list(sentence)
        rows = table.keys().find(sentence)
        if not table._tokenizer.phrases and -1 not in rows.tolist():  # keys are spelled already
            return rows
    text = encode([sentence], replace(table._tokenizer.or_whitespace(), stop_words=()), 1)
    return table.keys().find(text.keys)[text.ids[:-1]]


def known_rows(table: VectorTable, context: Any) -> NDArray[np.int64]:
    """Return the rows of the known words of a key, text or list; raise if there are none."""
    if is_key(context) and (context in table or not isinstance(context, str)):
        return table.keys().rows(context)
    context = context if isinstance(context, str) else as_list(context)
    rows = token_rows(table, context)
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
        shares = table.counts[rows] / max(table.counts.sum(), 1)
    return shares * (rows >= 0)
