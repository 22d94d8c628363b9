"""Pictures of vectors. Each function returns a `Picture` to save or to show in a notebook."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastvec as fv
from fastvec.core.keys import Key, as_iterated, as_keys, as_list
from fastvec.core.random import Seed
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.plot.picture import Picture
from fastvec.vectors.vectors import Vectors

__all__ = ["Picture", "analogies", "bias", "loss", "points", "words"]

MIN_TSNE = 20  # words; fewer are shown by their principal components


def points(
    points: ArrayLike,
    labels: Iterable[Any] | None = None,
    *,
    names: Iterable[Any] | None = None,
    write_names: bool = True,
    title: str = "",
) -> Picture:
    """Draw rows of two coordinates. `labels` colour them: by class, or on a scale if they are
    floats. `names` are written beside them where there is room, the first ones first. Without
    `write_names`, only an HTML page shows them: under the pointer, and when they are searched for.
    """
    given = np.asarray(points, float), _listed(labels), _listed(names)
    return Picture(*given, title=title, write_names=write_names)


def words(
    vectors: Vectors,
    top: int = 2000,
    *,
    keys: Iterable[Key] | None = None,
    points: ArrayLike | None = None,
    labels: Iterable[Any] | None = None,
    title: str = "",
    random_state: Seed = 0,
) -> Picture:
    """Map the first `top` words, or `keys`, by t-SNE on their cosines, or at the given `points`."""
    top = check_integer("top", top, 1) if points is None else len(np.asarray(points))
    listed = vectors.keys().list_in_order if points is None and labels is None else as_keys
    names = vectors.keys()[:top] if keys is None else listed(keys)
    if points is None and len(names) < MIN_TSNE:
        points = _flatten(vectors, names)
    elif points is None:
        perplexity = min(30, len(names) / 5)
        model = fv.TSNE(perplexity=perplexity, metric="cosine", random_state=random_state)
        points = model.fit_transform(vectors[names])
    return Picture(np.asarray(points, float), _listed(labels), names, title=title)


def analogies(vectors: Vectors, pairs: Iterable[Sequence[Key]], *, title: str = "") -> Picture:
    """Draw an arrow from the first word of each pair to the second.

    The horizontal axis is the mean arrow, and the vertical one the words' widest spread across it.
    """
    listed = as_list(pairs)
    if not listed or any(isinstance(pair, str) or len(pair) != 2 for pair in listed):
        raise ValueError(f"expected a list of pairs of keys; got {listed!r:.80}")
    listed = list(map(vectors.keys().list_in_order, listed))
    names = list(dict.fromkeys(key for pair in listed for key in pair))
    arrows = [(names.index(a), names.index(b)) for a, b in listed]
    units, (tails, heads) = l2_normalize(vectors[names]), np.transpose(arrows)
    axis = l2_normalize((units[heads] - units[tails]).sum(axis=0))
    across = _principal_scores(units - np.outer(units @ axis, axis), 1)
    return Picture(np.column_stack([units @ axis, across]), None, names, arrows, title=title)


def bias(
    before: Vectors, after: Vectors, keys: Iterable[Key], direction: ArrayLike, *, title: str = ""
) -> Picture:
    """Show where words lie along a direction before and after debiasing, one word to a row."""
    report = fv.bias.report(before, after, keys, direction)
    n, order = len(report.keys), np.argsort(report.before)
    cosines = np.array([report.before, report.after])[:, order].ravel()
    return Picture(
        np.stack([cosines, np.tile(np.arange(n), 2)], axis=1),
        ["before"] * n + ["after"] * n,
        [report.keys[i] for i in order] + [None] * n,
        [(i, n + i) for i in range(n)],
        axes=("cosine with the direction", ""),
        title=title,
    )


def loss(*models: Any, title: str = "", **named: Any) -> Picture:
    """Draw the `loss_curve_` of fitted models. Pass them as keywords to name the curves."""
    curves = [(f"{i}. {model!r}", model) for i, model in enumerate(models, 1)] + list(named.items())
    rows = [(name, i, y) for name, model in curves for i, y in enumerate(model.loss_curve_, 1)]
    table = np.array([row[1:] for row in rows], float)
    return Picture(table, [row[0] for row in rows], axes=("epoch", "loss"), lines=True, title=title)


def _listed(values: Any) -> list[Any] | None:
    if values is None:
        return None
    if getattr(values, "shape", ())[1:] == (1,):  # a table of one column
        values = np.asarray(values)[:, 0]
    if getattr(values, "ndim", 1) != 1:
        raise ValueError(f"labels and names must have one axis; got shape {np.shape(values)}")
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return list(values)  # `tolist` would turn fine dates into integers
    return as_iterated(values)


def _flatten(vectors: Vectors, keys: list[Key]) -> np.ndarray:
    if len(keys) < 2:
        raise ValueError(f"a map needs at least two words; got {len(keys)}")
    return _principal_scores(l2_normalize(vectors[keys]), 2)


def _principal_scores(rows: np.ndarray, k: int) -> np.ndarray:
    """Return `k` columns of scores, with zeros for the axes that the rows lack."""
    scores = fv.PCA(min(k, *rows.shape)).fit_transform(rows)
    return np.pad(scores, [(0, 0), (0, k - scores.shape[1])])
