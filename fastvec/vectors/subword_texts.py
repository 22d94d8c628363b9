"""Embeds texts with a static sentence model, whose tokenizer splits words into subwords."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg.cosine import scale_to_unit
from fastvec.core.threads import count_threads, run_threads
from fastvec.text.subword.splitter import SubwordSplitter
from fastvec.vectors.mapping import VectorMapping

JOB_CHARACTERS = 1 << 17  # which one thread tokenizes and pools in about a millisecond
TEXT_OVERHEAD = 16  # characters that cost as much as the work for each text
FEW_TEXTS = 256
ONLY_STRINGS = frozenset([str])

RowWeights = Callable[[VectorMapping, NDArray[np.int32]], NDArray[np.float32]]


def embed_subword_texts(
    vectors: VectorMapping,
    splitter: SubwordSplitter,
    texts: Iterable[Any],
    n_jobs: int | None,
    *,
    lowercase: bool = False,
    weigh: RowWeights | None = None,
) -> NDArray[np.float32]:
    """Return the mean of each text's rows, times any weights that `weigh` gives for the rows."""
    if type(texts) is list and not lowercase and ONLY_STRINGS.issuperset(map(type, texts)):
        listed = texts
        are_strings = True
    else:
        listed = _as_strings_or_tokens(texts, lowercase)
        are_strings = ONLY_STRINGS.issuperset(map(type, listed))

    def embed_some(some: list[Any]) -> NDArray[np.float32]:
        rows, offsets = (
            splitter.find_rows(some) if are_strings else _find_mixed_rows(vectors, splitter, some)
        )
        weights = None if weigh is None else weigh(vectors, rows)
        means = vectors._storage.mean_rows(rows, offsets, weights, 1)
        if splitter.unit_length:
            scale_to_unit(means, means)
        return means

    if len(listed) <= FEW_TEXTS and sum(map(len, listed)) < JOB_CHARACTERS:
        if n_jobs != -1:
            count_threads(n_jobs)  # This checks the option.
        return embed_some(listed)
    sizes = np.fromiter(map(len, listed), np.int64, len(listed))
    ends = np.cumsum(np.minimum(sizes, splitter.max_characters) + TEXT_OVERHEAD)
    starts = np.flatnonzero(np.diff(ends // JOB_CHARACTERS)) + 1
    embeddings = np.empty((len(listed), vectors.dim), np.float32)

    def embed_job(job: slice) -> None:
        embeddings[job] = embed_some(listed[job])

    splitter.prepare()  # Otherwise each thread would.
    jobs = [slice(*bounds) for bounds in pairwise([0, *starts.tolist(), len(listed)])]
    run_threads(embed_job, jobs, count_threads(n_jobs))
    return embeddings


def _as_strings_or_tokens(texts: Iterable[Any], lowercase: bool) -> list[Any]:
    """Return each text as a plain string or a list of tokens. A missing one is empty."""
    from fastvec.text.encoding import check_texts, convert_line
    from fastvec.text.sources.columns import unwrap_single_column
    from fastvec.text.spelling import lower

    texts = unwrap_single_column(texts)
    check_texts(texts)
    listed: list[Any] = []
    for text in texts:
        text = text if type(text) is str else convert_line(text, "utf-8", empty="")
        if isinstance(text, str):
            listed.append(lower(text) if lowercase else str(text))
        else:
            listed.append(list(map(lower, text) if lowercase else text))
    return listed


def _find_mixed_rows(
    vectors: VectorMapping, splitter: SubwordSplitter, texts: list[Any]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Do as `splitter.find_rows`, where some texts are lists of keys, which are not split again."""
    from fastvec.text.sources.columns import check_tokens_are_not_texts

    tokens = [token for text in texts if type(text) is list for token in text]
    if not all(isinstance(token, str) for token in tokens):
        raise TypeError("the tokens of a static sentence model are strings, and not their ids")
    keys = vectors.keys()
    check_tokens_are_not_texts(keys, tokens, slice(None), len(texts))
    rows = [keys.find(x) if type(x) is list else splitter.find_rows([x])[0] for x in texts]
    return np.concatenate(rows).astype(np.int32), np.cumsum([0, *map(len, rows)])
