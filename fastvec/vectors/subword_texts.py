"""Embeds texts with a static sentence model, whose tokenizer splits words into subwords."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.subword.encoding import TextPooler, plan_jobs
from fastvec.core.threads import count_threads, run_threads
from fastvec.text.subword.splitter import SubwordSplitter
from fastvec.vectors.mapping import VectorMapping

JOB_TEXTS = 256  # if some texts are lists of tokens
PASS_STRINGS = "pass the texts as strings, which a static sentence model splits by itself"

RowWeights = Callable[[VectorMapping, NDArray[np.int32]], NDArray[np.float32]]


def make_pooler(vectors: VectorMapping, splitter: SubwordSplitter) -> TextPooler:
    """Return the kernel that takes strings straight to their vectors."""
    encoder, counted_rows = splitter.prepare()
    limits = splitter.max_characters, splitter.max_tokens
    matrix = vectors._storage.kernel_rows
    return TextPooler(encoder, matrix, counted_rows, *limits, splitter.unit_length)


def embed_subword_texts(
    vectors: VectorMapping,
    splitter: SubwordSplitter,
    texts: Iterable[Any],
    n_jobs: int | None,
    *,
    pooler: TextPooler | None = None,
    lowercase: bool = False,
    weigh: RowWeights | None = None,
) -> NDArray[np.float32]:
    """Return the mean of each text's rows, times any weights that `weigh` gives for the rows.

    `pooler` is what `make_pooler` gave earlier, if the caller has kept that.
    """
    listed, string_jobs = _list_texts(texts, lowercase, splitter.max_characters)
    jobs = string_jobs or [slice(i, i + JOB_TEXTS) for i in range(0, len(listed), JOB_TEXTS)]
    pooler = (pooler or make_pooler(vectors, splitter)) if string_jobs and not weigh else None
    embeddings = np.empty((len(listed), vectors.dim), np.float32)

    def embed_job(job: slice) -> None:
        some = listed[job]
        if pooler:
            return pooler.means(some, embeddings[job])
        rows, offsets = (
            splitter.find_rows(some) if string_jobs else _find_mixed_rows(vectors, splitter, some)
        )
        weights = None if weigh is None else weigh(vectors, rows)
        embeddings[job] = vectors._storage.mean_rows(
            rows, offsets, weights, 1, splitter.unit_length
        )

    splitter.prepare()  # Otherwise each thread would.
    # Counting the processors takes longer than a few texts do.
    n_threads = 1 if len(jobs) < 2 and n_jobs == -1 else count_threads(n_jobs)
    run_threads(embed_job, jobs, n_threads)
    return embeddings


def _list_texts(
    texts: Iterable[Any], lowercase: bool, max_characters: int
) -> tuple[list[Any], list[slice] | None]:
    """Return the texts as a list, and if all are strings the slice of each job."""
    if type(texts) is list and not lowercase and (jobs := plan_jobs(texts, max_characters)):
        return texts, jobs
    listed = _as_strings_or_tokens(texts, lowercase)
    return listed, plan_jobs(listed, max_characters)


def _as_strings_or_tokens(texts: Iterable[Any], lowercase: bool) -> list[Any]:
    """Return each text as a plain string or a list of tokens. A missing one is empty."""
    from fastvec.text.corpus.corpus import Corpus
    from fastvec.text.encoding import check_texts, convert_line
    from fastvec.text.sources.columns import unwrap_single_column
    from fastvec.text.spelling import lower

    if isinstance(texts, Corpus):
        raise TypeError(f"a Corpus holds words, and not this model's tokens; {PASS_STRINGS}")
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
    if unknown := next((token for token in tokens if token not in keys), None):
        raise ValueError(f"{unknown!r:.80} is no token of this model; {PASS_STRINGS}")
    rows = [keys.find(x) if type(x) is list else splitter.find_rows([x])[0] for x in texts]
    return np.concatenate(rows).astype(np.int32), np.cumsum([0, *map(len, rows)])
