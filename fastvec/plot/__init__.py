"""Pictures of vectors. Each function returns a `Picture` to save or to show in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

import fastvec as fv
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_iterated, as_keys, as_list
from fastvec.core.random import Seed
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.plot.picture import Picture
from fastvec.vectors.internal import known_keys
from fastvec.vectors.vectors import Vectors

__all__ = ["Picture", "analogies", "bias", "loss", "points", "words"]

MIN_TSNE_WORDS = 20  # fewer are shown by their principal components
PLOT_ENTRIES = {
    "labels": """
        labels : iterable or None, default None
            A label for each point, which sets its colour: by class, or on a scale if the labels
            are floats with more than ten distinct values. Up to 30 classes get a legend.
    """,
    "title": """
        title : str, default ""
            The text above the picture.
    """,
}


class HasLossCurve(Protocol):
    """A fitted model that recorded its loss as it trained."""

    @property
    def loss_curve_(self) -> Iterable[float]: ...


@fill_docstring(PLOT_ENTRIES)
def points(
    points: ArrayLike,
    labels: Iterable[Any] | None = None,
    *,
    names: Iterable[Any] | None = None,
    write_names: bool = True,
    title: str = "",
) -> Picture:
    """Draw a scatter plot of any points.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        The x and y of each point.
    {labels}
    names : iterable or None, default None
        A name for each point. Names are written where there is room, the first ones first.
    write_names : bool, default True
        If False, only an HTML page shows the names: under the pointer, and in search.
    {title}

    Returns
    -------
    Picture
        The points, on a map without axes.

    Examples
    --------
    >>> import fastvec as fv
    >>> fv.plot.points([[0, 0], [1, 2], [3, 1]], ["cat", "cat", "dog"])
    <Picture: 3 points>
    """
    return Picture(
        np.asarray(points, float),
        labels=_column_as_list(labels),
        names=_column_as_list(names),
        title=title,
        write_names=write_names,
    )


@fill_docstring(PLOT_ENTRIES)
def words(
    vectors: Vectors,
    top: int = 2000,
    *,
    keys: Iterable[Key] | None = None,
    points: ArrayLike | None = None,
    labels: Iterable[Any] | None = None,
    title: str = "",
    random_state: Seed = 0,
    skip_unknown: bool = False,
) -> Picture:
    """Draw a map on which similar words lie close together.

    The map is made by t-SNE on the words' cosine distances. Fewer than 20 words are placed by
    their first two principal components.

    Parameters
    ----------
    vectors : Vectors
        The words and their vectors.
    top : int, default 2000
        How many of the first words to draw, unless `keys` or `points` is given.
    keys : iterable of str or int, or None, default None
        The words to draw.
    points : array-like of shape (n_words, 2) or None, default None
        Positions to use in place of t-SNE's: one for each of `keys`, or else for the first words.
    {labels}
    {title}
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed of t-SNE.
    skip_unknown : bool, default False
        Whether to leave out unknown `keys`, with their labels and points.

    Returns
    -------
    Picture
        A named point for each word.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["cat", "dog", "car"], [[3, 1, 0], [3, 2, 0], [0, 1, 3]])
    >>> fv.plot.words(vectors).names
    ['cat', 'dog', 'car']
    """
    top = check_integer("top", top, 1) if points is None else len(np.asarray(points))
    if keys is None:
        names = vectors.keys()[:top]
    elif points is None and labels is None:
        names = vectors.keys().list_in_order(keys)  # Nothing is paired with them, so a set will do.
    else:
        names = as_keys(keys)
    labels = _column_as_list(labels)
    if skip_unknown:
        known = set(known_keys(vectors, names, skip_unknown))
        is_known = [name in known for name in names]
        names = list(compress(names, is_known))
        labels = labels and _keep_known("labels", labels, is_known)
        if points is not None:
            points = _keep_known("points", list(np.asarray(points)), is_known)
    if points is None:
        points = _embed_in_plane(vectors, names, random_state)
    return Picture(np.asarray(points, float), labels, names, title=title)


def _keep_known(name: str, values: list[Any], is_known: list[bool]) -> list[Any]:
    """Return those of the values, one for each key, that belong to known keys."""
    if len(values) != len(is_known):
        raise ValueError(f"{len(is_known)} keys need as many {name}; got {len(values)}")
    return list(compress(values, is_known))


@fill_docstring(PLOT_ENTRIES)
def analogies(
    vectors: Vectors, pairs: Iterable[Sequence[Key]], *, title: str = "", skip_unknown: bool = False
) -> Picture:
    """Draw an arrow from the first word of each pair to the second.

    The horizontal axis is the mean arrow, which flatters how parallel the arrows are. The vertical
    axis is the direction, at right angles to that, in which the words are most spread out.

    Parameters
    ----------
    vectors : Vectors
        The words and their vectors.
    pairs : iterable of pairs of keys
        The words at the tail and the head of each arrow.
    {title}
    skip_unknown : bool, default False
        Whether to leave out each pair that has an unknown key, in place of raising `KeyError`.

    Returns
    -------
    Picture
        A named point for each distinct word, and the arrows.

    Examples
    --------
    >>> import fastvec as fv
    >>> matrix = [[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]]
    >>> vectors = fv.Vectors(["man", "woman", "king", "queen"], matrix)
    >>> fv.plot.analogies(vectors, [("man", "woman"), ("king", "queen")]).arrows
    [(0, 1), (2, 3)]
    """
    pair_list = as_list(pairs)
    if not pair_list or any(isinstance(pair, str) or len(pair) != 2 for pair in pair_list):
        raise ValueError(f"expected a list of pairs of keys; got {pair_list!r:.80}")
    pair_list = list(map(vectors.keys().list_in_order, pair_list))
    pair_list = [pair for pair in pair_list if known_keys(vectors, pair, skip_unknown) == pair]
    if not pair_list:
        raise ValueError("every pair has a key that is not in the vocabulary")
    names = list(dict.fromkeys(key for pair in pair_list for key in pair))
    arrows = [(names.index(tail), names.index(head)) for tail, head in pair_list]
    tails, heads = np.transpose(arrows)
    unit_rows = l2_normalize(vectors[names])
    mean_arrow = l2_normalize((unit_rows[heads] - unit_rows[tails]).sum(axis=0))
    x = unit_rows @ mean_arrow
    y = _principal_scores(unit_rows - np.outer(x, mean_arrow), n_components=1)
    return Picture(np.column_stack([x, y]), names=names, arrows=arrows, title=title)


@fill_docstring(PLOT_ENTRIES)
def bias(
    before: Vectors,
    after: Vectors,
    keys: Iterable[Key],
    direction: ArrayLike,
    *,
    title: str = "",
    skip_unknown: bool = False,
) -> Picture:
    """Draw where words lie along a direction of bias, before and after debiasing.

    Parameters
    ----------
    before : Vectors
        The original vectors.
    after : Vectors
        The debiased vectors.
    keys : iterable of str or int
        The words to draw.
    direction : array-like of shape (dim,)
        The direction, as `fastvec.bias.direction` returns it.
    {title}
    {skip_unknown}

    Returns
    -------
    Picture
        A row for each word, with an arrow from its old cosine with the direction to its new one.

    Examples
    --------
    >>> import fastvec as fv
    >>> before = fv.Vectors(["nurse", "pilot"], [[1, 2], [-1, 2]])
    >>> after = fv.bias.neutralize(before, ["nurse", "pilot"], [1, 0])
    >>> fv.plot.bias(before, after, ["nurse", "pilot"], [1, 0]).labels
    ['before', 'before', 'after', 'after']
    """
    report = fv.bias.report(before, after, keys, direction, skip_unknown=skip_unknown)
    n_words = len(report.keys)
    order = np.argsort(report.before)
    cosines = np.array([report.before, report.after])[:, order].ravel()
    heights = np.tile(np.arange(n_words), 2)
    return Picture(
        np.stack([cosines, heights], axis=1),
        labels=["before"] * n_words + ["after"] * n_words,
        names=[report.keys[i] for i in order] + [None] * n_words,
        arrows=[(i, n_words + i) for i in range(n_words)],
        axes=("cosine with the direction", ""),
        title=title,
    )


@fill_docstring(PLOT_ENTRIES)
def loss(*models: HasLossCurve, title: str = "", **named: HasLossCurve) -> Picture:
    """Draw the `loss_curve_` of fitted models.

    Parameters
    ----------
    *models : fitted models
        Models whose curves are labelled with their number and their `repr`.
    {title}
    **named : fitted models
        Models whose curves are labelled with their keyword.

    Returns
    -------
    Picture
        A line for each model, with a point for each epoch.

    Examples
    --------
    >>> import fastvec as fv
    >>> model = fv.WindowLM(4, epochs=3).fit(["the cat sat down"] * 20)
    >>> fv.plot.loss(small=model).labels
    ['small', 'small', 'small']
    """
    numbered = [(f"{number}. {model!r}", model) for number, model in enumerate(models, 1)]
    labels = []
    epochs_and_losses = []
    for label, model in [*numbered, *named.items()]:
        for epoch, value in enumerate(model.loss_curve_, 1):
            labels.append(label)
            epochs_and_losses.append((epoch, value))
    coordinates = np.array(epochs_and_losses, float)
    return Picture(coordinates, labels, axes=("epoch", "loss"), lines=True, title=title)


def _column_as_list(values: Iterable[Any] | None) -> list[Any] | None:
    """Return labels or names as a list. They may come as any iterable, or a table of one column."""
    if values is None:
        return None
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if getattr(values, "ndim", 1) != 1:
        shape = np.asarray(values).shape
        raise ValueError(f"labels and names must have one axis; got shape {shape}")
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return list(values)  # `tolist` would turn dates in nanoseconds into integers.
    return as_iterated(values)


def _embed_in_plane(vectors: Vectors, keys: list[Key], random_state: Seed) -> np.ndarray:
    """Return an x and y for each key: by t-SNE on cosine distances, or for a few keys, by PCA."""
    if len(keys) < 2:
        raise ValueError(f"a map needs at least two words; got {len(keys)}")
    if len(keys) < MIN_TSNE_WORDS:
        return _principal_scores(l2_normalize(vectors[keys]), n_components=2)
    tsne = fv.TSNE(perplexity=min(30, len(keys) / 5), metric="cosine", random_state=random_state)
    return tsne.fit_transform(vectors[keys])


def _principal_scores(rows: np.ndarray, n_components: int) -> np.ndarray:
    """Return the rows' PCA scores, padded with columns of zeros if the matrix is too small."""
    scores = fv.PCA(min(n_components, *rows.shape)).fit_transform(rows)
    return np.pad(scores, [(0, 0), (0, n_components - scores.shape[1])])
