"""From texts to the rows of their words, and to a vector for each whole text."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Key, Keys, MissingKey, as_list, is_key
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice
from fastvec.linalg.norms import l2_normalize
from fastvec.linalg.pooling import mean_rows
from fastvec.text.encoding import check_texts, encode, split_listed_texts, tokenize_few
from fastvec.text.sources.columns import (
    check_one_text_column,
    check_tokens_are_not_texts,
    unwrap_single_column,
)
from fastvec.text.spelling import lower
from fastvec.text.splitters import FunctionSplitter, SplitFunction
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer, is_subword
from fastvec.text.unspaced_scripts import (
    check_segmented,
    count_scripts,
    may_be_clause,
    weights_for_model,
)
from fastvec.vectors.mapping import VectorMapping

SIF_SMOOTHING = 1e-3  # the parameter a of Arora, Liang and Ma (2017)
MAX_SINGLE_LOOKUPS = 64  # Up to this many words are quicker to look up one at a time.
LANGUAGE_SAMPLE_BYTES = 1000  # of the first keys, which show the script of the vectors
# Other programs' keys may be in any Unicode form. A look-up finds the one that a token spells.
NON_NORMALIZING_TOKENIZER = replace(UNKNOWN_TOKENIZER, nfc=False)


class TokenizedTexts(NamedTuple):
    """All tokens are `words[ids]`. Text `i` has the tokens from `offsets[i]` to the next."""

    words: list[Any]
    ids: NDArray[np.int32] | slice  # For a few texts, `words` lists every token and this takes all.
    offsets: NDArray[np.int64]
    split_natively: bool  # whether a built-in rule split strings at spaces or punctuation


def choose_tokenizer(
    vectors: VectorMapping, split: str | SplitFunction | None, lowercase: bool | None
) -> Tokenizer:
    """Return the training tokenizer, with whatever the caller overrides."""
    tokenizer = vectors._tokenizer
    if tokenizer == UNKNOWN_TOKENIZER and not vectors.keys().are_nfc:
        tokenizer = NON_NORMALIZING_TOKENIZER
    return tokenizer.with_overrides(split, lowercase)


def split_lists(texts: Iterable[Any], tokenizer: Tokenizer) -> Iterable[Any]:
    """Return the texts with each list of strings as one text to split, as `Corpus` reads it."""
    if type(texts) is list and set(map(type, texts)) <= {str}:
        return texts
    texts = unwrap_single_column(texts)
    check_texts(texts)
    check_one_text_column(texts)
    return split_listed_texts(texts, tokenizer, "utf-8")


def embed_texts(
    vectors: VectorMapping,
    texts: Iterable[Any],
    tokenizer: Tokenizer,
    weighting: str,
    n_jobs: int | None,
) -> NDArray[np.float32]:
    """Return the weighted mean of each text's word vectors, as `Vectors.embed` describes."""
    check_choice("weighting", weighting, ["mean", "sif"])
    own_splitter = vectors._tokenizer.splitter
    if not is_subword(own_splitter):
        return _embed_words(vectors, texts, tokenizer, weighting, n_jobs)
    if tokenizer.splitter is own_splitter:
        from fastvec.vectors.subword_texts import embed_subword_texts

        weigh = _sif_weights if weighting == "sif" else None
        return embed_subword_texts(
            vectors, own_splitter, texts, n_jobs, lowercase=tokenizer.lowercase, weigh=weigh
        )
    means = _embed_words(vectors, texts, tokenizer, weighting, n_jobs)
    return l2_normalize(means) if own_splitter.unit_length else means


def tokenize_text(vectors: VectorMapping, text: str, tokenizer: Tokenizer) -> list[Key]:
    """Return the tokens that `embed_texts` looks up for a text."""
    if is_subword(tokenizer.splitter):
        return [*tokenizer.splitter.split(lower(text) if tokenizer.lowercase else text)]
    tokens = _tokenize([text], tokenizer, n_threads=1)
    if tokenizer.phrases and tokens.words and not vectors._subwords:
        tokens = _split_unknown_phrases(vectors.keys(), tokenizer, tokens)
    return [tokens.words[i] for i in np.arange(len(tokens.words))[tokens.ids].tolist()]


def _embed_words(
    vectors: VectorMapping,
    texts: Iterable[Any],
    tokenizer: Tokenizer,
    weighting: str,
    n_jobs: int | None,
) -> NDArray[np.float32]:
    """Do as `embed_texts`, with a tokenizer that gives words."""
    keys = vectors.keys()
    n_threads = count_threads(n_jobs)
    tokens, rows, has_unknown = look_up_texts(vectors, texts, tokenizer, n_threads)
    if has_unknown and tokenizer.phrases and not vectors._subwords:
        tokens = _split_unknown_phrases(keys, tokenizer, tokens)
        rows = keys.find(tokens.words)
    weights = _sif_weights(vectors, rows)[tokens.ids] if weighting == "sif" else None

    if has_unknown and vectors._subwords:
        # Every word has a vector then, so they are pooled from a matrix of just these words.
        if len(rows) <= MAX_SINGLE_LOOKUPS:
            matrix = np.array([vectors[word] for word in tokens.words])
        else:
            matrix = vectors[tokens.words]
        token_rows = np.arange(len(rows), dtype=np.int32)[tokens.ids]
        return mean_rows(matrix, token_rows, tokens.offsets, weights, n_threads)
    token_rows = rows.astype(np.int32)[tokens.ids]
    return vectors._storage.mean_rows(token_rows, tokens.offsets, weights, n_threads)


def look_up_texts(
    vectors: VectorMapping, texts: Iterable[Any], tokenizer: Tokenizer, n_threads: int
) -> tuple[TokenizedTexts, NDArray[np.int64], bool]:
    """Return the texts' tokens, the row of each of their `words` or -1, and whether any is -1."""
    keys = vectors.keys()
    if type(texts) is not list and (
        tokenizer.splitter.is_known or not _is_column_of_tokens(texts, keys)
    ):
        texts = unwrap_single_column(texts)
    tokens = _tokenize(texts, tokenizer, n_threads)
    if tokens.words and isinstance(tokens.words[0], str) == keys.integer:
        raise MissingKey(tokens.words[0], keys)  # Its message names the type of the keys.
    rows = keys.find(tokens.words)
    has_unknown = -1 in rows.tolist()
    if has_unknown:
        _check_well_split(vectors, texts, tokenizer, tokens, rows)
    return tokens, rows, has_unknown


def _tokenize(texts: Any, tokenizer: Tokenizer, n_threads: int) -> TokenizedTexts:
    """Split texts into tokens. A few short ones skip the set-up of the bulk encoder."""
    if (lines := tokenize_few(texts, tokenizer)) is not None:
        offsets = np.array([0, *accumulate(map(len, lines))], np.int64)
        split_natively = tokenizer.splits_natively and str in map(type, texts)
        return TokenizedTexts(list(chain(*lines)), slice(None), offsets, split_natively)
    check_texts(texts)
    encoded = encode(texts, tokenizer, n_threads, keep_empty_lines=True)
    line_ends = np.flatnonzero(encoded.ids < 0)  # A negative id marks the end of each text.
    offsets = np.append([0], line_ends - np.arange(len(line_ends)))
    ids = encoded.ids[encoded.ids >= 0]
    return TokenizedTexts(encoded.keys[:], ids, offsets, encoded.split_natively)


def _is_column_of_tokens(texts: Any, keys: Keys) -> bool:
    """Return whether `texts` is an array with one token in each row, which needs no tokenizer."""
    if not isinstance(texts, np.ndarray) or texts.shape[1:] != (1,):
        return False
    cells = texts.ravel().tolist()
    return all(isinstance(cell, str) and (" " not in cell or cell in keys) for cell in cells)


def _check_well_split(
    vectors: VectorMapping,
    texts: Any,
    tokenizer: Tokenizer,
    tokens: TokenizedTexts,
    rows: NDArray[np.int64],
) -> None:
    """Raise if the unknown tokens look like whole clauses, or like texts that were never split.

    `rows` has the row of each of `tokens.words`, or -1.
    """
    keys = vectors.keys()
    if tokens.split_natively:
        unknown = compress(tokens.words, (rows < 0).tolist())
        if not any(map(may_be_clause, unknown)):
            return
        scripts = count_scripts(keys.text[:LANGUAGE_SAMPLE_BYTES])
        if scripts.any():
            weights = weights_for_model(scripts, tokenizer.rules_version)
            counts = np.bincount(np.arange(len(rows))[tokens.ids], minlength=len(rows))
            check_segmented(Keys(*key_table.pack(tokens.words, False)), counts, rows < 0, weights)
    elif not (isinstance(tokenizer.splitter, FunctionSplitter) and _are_strings(texts)):
        n_texts = len(tokens.offsets) - 1
        has_subwords = bool(vectors._subwords)
        check_tokens_are_not_texts(keys, tokens.words, tokens.ids, n_texts, has_subwords)


def _are_strings(texts: Any) -> bool:
    """Return whether the first text is a string. An iterator is used up, and counts as strings."""
    return isinstance(next(iter(texts), ""), str) if isinstance(texts, Collection) else True


def _split_unknown_phrases(
    keys: Keys, tokenizer: Tokenizer, tokens: TokenizedTexts
) -> TokenizedTexts:
    """Replace each phrase that was too rare to get a vector by its words, which may have one."""
    expansions = [[word] for word in tokens.words]
    for phrases in reversed(tokenizer.phrases):  # A later pass may have joined earlier phrases.
        for expansion in expansions:
            expansion[:] = [
                part for key in expansion for part in ([key] if key in keys else phrases.parts(key))
            ]
    word_sizes = np.array([*map(len, expansions)])
    token_sizes = word_sizes[tokens.ids]
    token_starts = np.append([0], token_sizes.cumsum())  # among the new tokens
    # A token becomes the run of new words that ends where its word's expansion ends.
    shifts = word_sizes.cumsum()[tokens.ids] - token_starts[1:]
    ids = np.repeat(shifts, token_sizes) + np.arange(token_starts[-1])
    offsets = token_starts[tokens.offsets]
    return tokens._replace(words=list(chain(*expansions)), ids=ids, offsets=offsets)


def _sif_weights(vectors: VectorMapping, rows: NDArray[np.integer]) -> NDArray[np.float32]:
    """Return the smooth inverse frequency a / (a + p) of each row; for row -1 it is 1.

    p is the word's share of the training text. Without counts, Zipf's law guesses it from the row.
    """
    if vectors.counts is None or not len(vectors):
        harmonic_number = np.log(max(len(vectors), 1)) + np.euler_gamma
        frequencies = 1 / ((np.abs(rows) + 1) * harmonic_number)
    else:
        frequencies = vectors.counts[rows] / max(vectors._n_tokens, 1)
    return (SIF_SMOOTHING / (SIF_SMOOTHING + frequencies * (rows >= 0))).astype(np.float32)


def find_token_rows(vectors: VectorMapping, sentence: str | Iterable[Key]) -> NDArray[np.int64]:
    """Return the row of each token of a text or list, or -1.

    Tokens are spelled and joined into phrases as in training, but stop words are kept.
    """
    tokenizer = vectors._tokenizer
    if not isinstance(sentence, str):
        sentence = as_list(sentence)
        rows = vectors.keys().find(sentence)
        if not tokenizer.phrases and -1 not in rows.tolist():  # Keys need no respelling.
            return rows
    tokenizer = tokenizer.or_whitespace()
    if tokenizer.stop_words:
        tokenizer = replace(tokenizer, stop_words=None)
    tokens = _tokenize([sentence], tokenizer, n_threads=1)
    return vectors.keys().find(tokens.words)[tokens.ids]


def find_context_rows(vectors: VectorMapping, context: Any) -> NDArray[np.int64]:
    """Return the rows of the known words of a key, text or list; raise if there are none."""
    if is_key(context) and (context in vectors or not isinstance(context, str)):
        return vectors.keys().rows(context)
    context = context if isinstance(context, str) else as_list(context)
    rows = find_token_rows(vectors, context)
    if not len(rows):
        raise ValueError(f"the context has no words: {context!r}")
    if rows.max() < 0:
        raise MissingKey(context if isinstance(context, str) else context[0], vectors.keys())
    return rows[rows >= 0]
