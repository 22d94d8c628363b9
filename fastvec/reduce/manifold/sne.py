"""Stochastic neighbour embedding (Hinton and Roweis 2002)."""

from typing import ClassVar

from fastvec.core.docstrings import fill_docstring
from fastvec.reduce.manifold.docstrings import MAP_ENTRIES
from fastvec.reduce.manifold.tsne import TSNE


@fill_docstring(MAP_ENTRIES)
class SNE(TSNE):
    """Classic SNE, whose map has Gaussian similarities too, so that clusters crowd together.

    The forces are always exact, so the time grows with the square of the number of points.

    Parameters
    ----------
    {size_options}
    early_exaggeration : float or "auto", default "auto"
        Multiplies the attraction in the first steps. "auto" is 1, which is no exaggeration.
    learning_rate : float or "auto", default "auto"
        The step size, in the units of `TSNE`. "auto" is `n_samples / (16 * exaggeration)` at each
        step. Fewer than 100 points get at most `n_samples / 8`, since more would scatter them.
    {stopping_options}
    {input_options}
    method : "auto", "exact" or "barnes_hut", default "auto"
        All three sum the repulsion exactly, over all pairs of points.
    angle : float, default 0.5
        From 0 to 1. It bounds the error of approximate forces, and SNE's have none.
    {reporting_options}
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    {map_attributes}
    kl_divergence_ : float
        The mean of the points' KL divergences.
    method_ : str
        Always "gaussian".
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(60, 5))
    >>> model = fv.SNE(perplexity=10, random_state=0)
    >>> model.fit_transform(rows).shape
    (60, 2)
    """

    _method_choices: ClassVar[list[str]] = ["auto", "exact", "barnes_hut"]
    # Gaussian attraction does not weaken with distance, so steps must be shorter than t-SNE's.
    _auto_step_size: ClassVar[float] = 0.25
    # Python 3.10 would otherwise show the signature of the inherited `__new__`.
    __init__ = TSNE.__init__

    def _choose_method(self, n_points: int) -> str:
        return "gaussian"

    def _choose_exaggeration(self, n_points: int) -> float:
        return 1.0 if self.early_exaggeration == "auto" else float(self.early_exaggeration)
