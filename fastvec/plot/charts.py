"""Charts of analogies, of bias and of loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

import fastvec as fv
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_list
from fastvec.linalg.norms import l2_normalize
from fastvec.plot.colors import in_order
from fastvec.plot.docstrings import PLOT_ENTRIES
from fastvec.plot.picture import Picture, drawn_in
from fastvec.plot.projection import principal_scores
from fastvec.plot.scene import Palette
from fastvec.vectors.internal import known_keys
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HasLossCurve(Protocol):
    """A fitted model that recorded its loss as it trained."""

    @property
    def loss_curve_(self) -> Iterable[float]: ...


@fill_docstring(PLOT_ENTRIES)
def analogies(
    vectors: Vectors,
    pairs: Iterable[Sequence[Key]],
    *,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
    skip_unknown: bool = False,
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
    {palette}
    {size}
    {ax}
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
    y = principal_scores(unit_rows - np.outer(x, mean_arrow), n_components=1)
    picture = Picture(
        np.column_stack([x, y]), names=names, arrows=arrows, title=title, palette=palette, size=size
    )
    return drawn_in(ax, picture)


@fill_docstring(PLOT_ENTRIES)
def bias(
    before: Vectors,
    after: Vectors,
    keys: Iterable[Key],
    direction: ArrayLike,
    *,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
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
    {palette}
    {size}
    {ax}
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
    picture = Picture(
        np.stack([cosines, heights], axis=1),
        labels=["before"] * n_words + ["after"] * n_words,
        names=[report.keys[i] for i in order] + [None] * n_words,
        arrows=[(i, n_words + i) for i in range(n_words)],
        axes=("cosine with the direction", ""),
        title=title,
        palette=in_order(["before", "after"], palette),
        size=size,
    )
    return drawn_in(ax, picture)


@fill_docstring(PLOT_ENTRIES)
def loss(
    *models: HasLossCurve,
    title: str = "",
    palette: Palette = None,
    size: tuple[float, float] | None = None,
    ax: Axes | None = None,
    **named: HasLossCurve,
) -> Picture:
    """Draw the `loss_curve_` of fitted models.

    Parameters
    ----------
    *models : fitted models
        Models whose curves are labelled with their number and their `repr`.
    {title}
    {palette}
    {size}
    {ax}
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
    picture = Picture(
        coordinates,
        labels,
        axes=("epoch", "loss"),
        lines=True,
        title=title,
        palette=in_order(labels, palette),
        size=size,
    )
    return drawn_in(ax, picture)
