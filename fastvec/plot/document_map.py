"""`documents`: from texts to a map whose regions have names."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import as_list
from fastvec.core.patterns import lazy_pattern
from fastvec.core.progress import Progress
from fastvec.core.random import Seed, check_random_state
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_choice
from fastvec.plot.colors import choose_coloring
from fastvec.plot.docstrings import PLOT_ENTRIES
from fastvec.plot.naming import TextNamer
from fastvec.plot.picture import Picture, drawn_in
from fastvec.plot.projection import (
    METHODS,
    embed_texts,
    learn_text_vectors,
    project_texts,
    reduce_sparse,
)
from fastvec.plot.regions import choose_n_regions, densest_point, find_regions
from fastvec.plot.scene import (
    NO_WORDS,
    Palette,
    Region,
    as_columns,
    axis_titles,
    check_length,
    column_as_list,
    is_missing,
)
from fastvec.text.corpus.corpus import Corpus
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastvec.text.splitters import SplitFunction

# HTML's tags and web addresses, whose pieces would otherwise be taken for words.
MARKUP = lazy_pattern(r"""</?[a-zA-Z][a-zA-Z0-9]*(\s+[\w-]+=[^<>]{0,500})?\s*/?>|https?://[!-~]+""")


@fill_docstring(PLOT_ENTRIES)
def documents(
    texts: Iterable[Any],
    *,
    points: ArrayLike | None = None,
    vectors: Any = None,
    labels: Iterable[Any] | None = None,
    columns: Any = None,
    n_regions: int | Literal["auto"] = "auto",
    method: Literal["umap", "tsne", "pca"] = "umap",
    tokenizer: str | SplitFunction = "words",
    stop_words: Iterable[str] = (),
    axes: bool | tuple[str, str] = False,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progress: Progress = "auto",
) -> Picture:
    """Draw a map of texts, on which each region is named by its distinctive terms.

    Without `points` or `vectors`, a `Doc2Vec` is trained on the texts, so no model is needed. An
    HTML page shows finer names on zooming. It holds every text in full, for hover and search.

    Parameters
    ----------
    texts : iterable of str
        The texts. A missing value is an empty text, and a list of tokens is joined by spaces.
    points : array-like of shape (n_texts, 2) or None, default None
        The place of each text, if you have made the map.
    vectors : array-like of shape (n_texts, dim), model or None, default None
        A vector for each text, from which the map is made. It may also be what gives them: word
        vectors, a static sentence model, or a fitted `Doc2Vec` or `TextEmbedder`.
    {labels}
    {columns}
    n_regions : int or "auto", default "auto"
        The most regions at the first level. "auto" grows with the texts, up to 30, and 0 is none.
        Without `labels`, these regions set the colours.
    method : "umap", "tsne" or "pca", default "umap"
        How the map is made from the vectors' cosines. Fewer than 20 texts are always placed by PCA.
    tokenizer : "words", "whitespace", "chinese", "icu" or callable, default "words"
        How to split a text into words, as in `Corpus`.
    stop_words : iterable of str, default ()
        Words that must not name a region. Common English words never do.
    {axes}
    {title}
    {palette}
    {size}
    {ax}
    {map_seed}
    {n_jobs}
    {progress}

    Returns
    -------
    Picture
        A point for each text, in order. Its `regions` hold the names, and `to_pandas()` gives
        each text's.

    Examples
    --------
    >>> import fastvec as fv
    >>> texts = ["Cats purr", "My cats purr", "Cats nap", "Taxes rise", "Taxes fall", "No taxes"]
    >>> picture = fv.plot.documents(texts)
    >>> sorted(region.name for region in picture.regions)
    ['Cats, purr', 'Taxes']
    >>> picture.save("map.html")
    """
    text_list = _as_texts(texts)
    n_regions = choose_n_regions(n_regions, len(text_list))
    check_choice("method", method, METHODS)
    check_random_state(random_state)
    if points is not None and vectors is not None:
        raise ValueError("give points or vectors, not both: vectors serve only to make the points")
    # Making and colouring the picture first finds mistakes in its parts before the work.
    picture = Picture(
        np.zeros((len(text_list), 2)) if points is None else np.asarray(points, float),
        column_as_list(labels),
        axes=axis_titles(axes),
        title=title,
        palette=palette,
        size=size,
        texts=text_list,
        columns=as_columns(columns),
    )
    choose_coloring(picture)
    with ThreadLimit(n_jobs):
        plain_texts = list(map(_plain_text, text_list))
        corpus = cache(lambda: Corpus(iter(plain_texts), tokenizer=tokenizer, lowercase=True))
        is_known = np.ones(len(text_list), bool)
        if points is None:
            if vectors is None:
                rows, copies = _distinct_rows(plain_texts)
                matrix = learn_text_vectors(corpus()[rows], random_state, progress)
            elif isinstance(vectors, Vectors) or hasattr(vectors, "fit"):
                rows, copies = _distinct_rows(plain_texts)
                matrix = embed_texts(vectors, [plain_texts[row] for row in rows], tokenizer)
            else:
                copies = np.arange(len(text_list))
                matrix = _check_vectors(vectors, len(text_list))
            is_known = np.take(matrix.any(axis=1), copies)
            picture = replace(picture, points=project_texts(matrix, method, random_state)[copies])
        if n_regions:
            namer = TextNamer(corpus(), plain_texts, as_list(stop_words))
            regions = _name_regions(picture.points, is_known, namer, n_regions, random_state)
            picture = replace(picture, regions=regions)
    return drawn_in(ax, picture)


def _name_regions(
    points: np.ndarray, is_known: np.ndarray, namer: TextNamer, n_regions: int, random_state: Seed
) -> list[Region]:
    """Return the regions of the texts with words, and one for those that got no vector."""
    rows = np.flatnonzero(is_known & namer.has_words)
    regions = find_regions(points, rows, namer, n_regions, random_state)
    if not is_known.all():
        rows = np.flatnonzero(~is_known)
        regions.append(Region(NO_WORDS, 0, densest_point(points[rows]), rows))
    return sorted(regions, key=lambda region: (region.level, -len(region.rows)))


def _distinct_rows(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct text, and each text's index among those rows."""
    first_row: dict[str, int] = {}
    firsts = [first_row.setdefault(text, row) for row, text in enumerate(texts)]
    return np.unique(firsts, return_inverse=True)


def _as_texts(texts: Iterable[Any]) -> list[str]:
    if isinstance(texts, str | bytes | os.PathLike):
        raise TypeError(
            f"texts must be a list or column of texts; got {texts!r:.60}. To map a file, use the "
            "command `fastvec map`"
        )
    text_list = list(map(_as_text, column_as_list(texts) or ()))
    if not text_list:
        raise ValueError("a map needs at least one text")
    return text_list


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return str(value)  # It may be NumPy's subclass.
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(str, value))
    if isinstance(value, Iterable):
        raise TypeError(f"each text must be a string or a list of tokens; got {value!r:.60}")
    return "" if is_missing(value) else str(value)


def _plain_text(text: str) -> str:
    """Return a text without markup, and without halves of characters, as in a clipped post."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    if "<" in text or "://" in text:
        text = MARKUP.sub(" ", text)
    return html.unescape(text) if "&" in text and ";" in text else text


def _check_vectors(vectors: Any, n_texts: int) -> np.ndarray:
    """Return a matrix with a finite row for each text. A sparse one is reduced by an SVD."""
    if hasattr(vectors, "toarray"):
        vectors = reduce_sparse(vectors)
    matrix = np.asarray(vectors)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise TypeError(
            "vectors must be a matrix of numbers with a row for each text, or a model such as "
            f"fv.load gives; got {vectors!r:.60}"
        )
    check_length("vectors", matrix, n_texts)
    if not np.isfinite(matrix).all():
        row = np.isfinite(matrix).all(axis=1).argmin()
        raise ValueError(f"the vectors hold NaN or infinity, first in row {row}")
    return matrix.astype(np.float32, copy=False)
