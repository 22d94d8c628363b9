"""t-SNE (van der Maaten and Hinton 2008), and all that SNE shares with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.base import schema
from fastvec.base.inputs import Matrix, check_rows
from fastvec.base.spellings import ExplainsOptions
from fastvec.core.docstrings import fill_docstring
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.random import Seed, make_generator
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit, blas_threads, count_threads, reusing_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold.affinities import (
    check_enough_neighbors,
    conditional_probabilities,
    count_neighbors,
    mean_row_entropy,
    symmetrize,
)
from fastvec.reduce.manifold.descent import (
    DescentPlan,
    DescentResult,
    MapSnapshot,
    fit_map,
    place_points,
)
from fastvec.reduce.manifold.docstrings import MAP_ENTRIES
from fastvec.reduce.manifold.metrics import check_metric, make_search
from fastvec.reduce.manifold.neighbor_map import (
    INPUT_DTYPES,
    NeighborMap,
    check_start,
    result_dtype,
)
from fastvec.reduce.manifold.optimizer import INITIAL_SCALE, MapOptimizer
from fastvec.reduce.manifold.pairwise_search import Metric
from fastvec.reduce.manifold.precomputed_search import PrecomputedSearch

if TYPE_CHECKING:
    from typing_extensions import Self


Callback: TypeAlias = Callable[[int, float, NDArray[np.float32]], object]

FITTED_METHODS = ["exact", "grid", "gaussian"]
# The grid is faster than exact repulsion past this many points, by the number of axes.
MAX_EXACT_POINTS = {1: 3000, 2: 11_000, 3: 25_000}
BYTES_PER_NEIGHBOR = 32  # peak memory while the affinities are computed
# New points have few neighbours, since they have no later steps in which to sort out far ones.
MAX_PLACEMENT_PERPLEXITY = 5
# Data without structure ends about where it began, so the loss may rise by this many nats.
ALLOWED_LOSS_RISE = 0.02
# With fewer points, the usual rates of 200 or 1,000 throw each point across the whole map. A given
# rate is then limited to a multiple of the "auto" one.
MIN_POINTS_FOR_ANY_RATE = 100
MAX_RATE_OVER_AUTO = 2


@fill_docstring(MAP_ENTRIES)
class TSNE(NeighborMap, ExplainsOptions):
    """Maps points to one, two or three dimensions so that neighbours stay neighbours.

    It takes all options of scikit-learn's class, and can also place new points in a finished map.
    A `random_state` gives the same map on any number of threads.

    Parameters
    ----------
    {size_options}
    early_exaggeration : float or "auto", default "auto"
        Multiplies the attraction in the first steps. "auto" is `n_samples / (4 * perplexity)`, kept
        between 4 and 12.
    learning_rate : float or "auto", default "auto"
        The step size, in scikit-learn's units. "auto" is `n_samples / (4 * exaggeration)` at each
        step. Fewer than 100 points get at most `n_samples / 2`, since more would scatter them.
    {stopping_options}
    {input_options}
    method : "auto", "exact", "grid" or "barnes_hut", default "auto"
        How the repulsion is summed: "exact" over all pairs, or "grid" by FFT in linear time. "auto"
        takes the faster. There is no tree: "barnes_hut" is served by "auto", which is exact for up
        to 11,000 points in two dimensions, and the grid for more.
    angle : float, default 0.5
        Trades accuracy for speed, from 0 to 1. The grid's spacing is multiplied by `0.5 + angle`.
        With 0, "auto" and "barnes_hut" are exact for any number of points.
    {reporting_options}
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    {map_attributes}
    kl_divergence_ : float
        The map's loss.
    method_ : str
        The repulsion that was used: "exact" or "grid".
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(60, 5))
    >>> rows[30:] += 10
    >>> model = fv.TSNE(perplexity=10, random_state=0)
    >>> points = model.fit_transform(rows)
    >>> points.shape, model.method_
    ((60, 2), 'exact')

    A new point lands in its own cluster:

    >>> new = model.transform([[10, 10, 10, 10, 10]])
    >>> int(np.linalg.norm(points - new, axis=1).argmin()) >= 30
    True
    """

    kl_divergence_: float
    learning_rate_: float
    method_: str
    n_iter_: int

    _input_name = "rows"
    _once_unchecked = ("method",)
    _stored: ClassVar[dict[str, schema.Rule]] = {
        "embedding_": schema.floats(None, None),
        "kl_divergence_": schema.plain(float),
        "n_iter_": schema.plain(int),
        "method_": schema.plain(str),
        "learning_rate_": schema.optional(schema.plain(float)),
        "_new_perplexity": schema.plain(float),  # the perplexity of `transform`
    }
    _method_choices: ClassVar[list[str]] = ["auto", "exact", "grid", "barnes_hut"]
    _auto_step_size: ClassVar[float] = 1.0  # Exaggeration divides it.

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float | str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int = 750,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: str | ArrayLike = "pca",
        method: str = "auto",
        angle: float = 0.5,
        callback: Callback | None = None,
        verbose: int = 0,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.method = method
        self.angle = angle
        self.callback = callback
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    @fill_docstring(MAP_ENTRIES)
    def fit(self, X: Matrix, y: object = None) -> Self:
        """Compute the map of some points, and keep it as `embedding_`.

        Parameters
        ----------
        {training_points}
        {ignored_y}

        Returns
        -------
        self
            This estimator.
        """
        with self._fitting(), blas_threads(1), reusing_threads():
            self._fit(check_rows(self, X, reset=True, min_rows=2, dtypes=INPUT_DTYPES))
        return self

    @fill_docstring(MAP_ENTRIES)
    def fit_transform(self, X: Matrix, y: object = None) -> np.ndarray:
        """Compute the map of some points, and return it.

        Parameters
        ----------
        {training_points}
        {ignored_y}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A copy of `embedding_`. It is float64 for float64 input, and otherwise float32.
        """
        return self.fit(X).embedding_.copy()

    def transform(self, X: Matrix) -> np.ndarray:
        """Place new points in the finished map, each on its own.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_new, n_features)
            The new points or, with a precomputed metric, their distances to the training points.

        Returns
        -------
        ndarray of shape (n_new, n_components)
            Their places in the map.
        """
        X = check_rows(self, X, reset=False, dtypes=INPUT_DTYPES)
        n_threads = count_threads(self.n_jobs)
        k = count_neighbors(self._new_perplexity, len(self.embedding_))
        with ThreadLimit(self.n_jobs):
            graph = self._search.find_neighbors(X, k, n_threads)
        check_enough_neighbors(graph, self._new_perplexity, k)
        optimizer = MapOptimizer(
            conditional_probabilities(graph, self._new_perplexity, len(self.embedding_), n_threads),
            start=self.embedding_[graph.rows[:, 0]],
            method=self.method_,
            n_threads=n_threads,
            fixed=self.embedding_,
            coarseness=self._grid_coarseness(),
        )
        return place_points(optimizer).astype(result_dtype(X), copy=False)

    def _fit(self, data: Matrix) -> None:
        """Set the fitted attributes from checked rows."""
        n_points = data.shape[0]
        n_threads = count_threads(self.n_jobs)
        if self.perplexity >= n_points:
            raise ValueError(
                f"perplexity is {self.perplexity:g}, but must be below the {n_points} points"
            )
        n_neighbors = count_neighbors(self.perplexity, n_points - 1)
        n_bytes = n_points * n_neighbors * BYTES_PER_NEIGHBOR
        check_fits_memory(n_bytes, "the affinities", "lower perplexity, or map a sample")
        self.method_ = self._choose_method(n_points)
        self.learning_rate_ = self._first_learning_rate(n_points)
        plan = self._plan_descent(n_points)
        self._report(
            f"{n_points:,} points, {n_neighbors} neighbours each, "
            f"method {self.method_}, learning rate {self.learning_rate_:.4g}, exaggeration "
            f"{plan.exaggeration:.3g} for {plan.n_exaggerated_steps} steps, {n_threads} threads"
        )
        rng = make_generator(self.random_state)
        with progress_bar(self.progress, self._kind, self.max_iter, "steps") as bar:
            self._search = make_search(data, self.metric, self.metric_params)
            start = self._initial_embedding(data, rng)
            affinities, entropy, order = self._compute_affinities(data, n_threads, rng)
            optimizer = MapOptimizer(
                affinities,
                start[order],
                self.method_,
                n_threads,
                coarseness=self._grid_coarseness(),
            )
            data_order = np.argsort(order)

            def on_check(snapshot: MapSnapshot) -> object:
                step, loss, embedding = snapshot
                self._report(f"step {step}, KL divergence {loss:.5f}")
                return self.callback and self.callback(step, loss, embedding[data_order])

            with optimizer.threads():
                result = fit_map(optimizer, entropy, plan, lambda: bar.update(1), on_check)
        self._check_not_diverged(result, collapsed_loss=np.log(n_points - 1) - entropy)
        self.embedding_ = result.embedding[data_order].astype(result_dtype(data), copy=False)
        self.kl_divergence_ = max(result.loss, 0.0)
        self.n_iter_ = result.n_steps
        self._new_perplexity = min(self.perplexity, MAX_PLACEMENT_PERPLEXITY)
        self._report(
            f"stopped by {result.stop_reason} after {self.n_iter_} steps, "
            f"KL divergence {self.kl_divergence_:.5f}"
        )

    def _initial_embedding(self, data: Matrix, rng: np.random.Generator) -> np.ndarray:
        """Return the map that the optimiser starts from, as `init` asks."""
        shape = data.shape[0], self.n_components
        if not isinstance(self.init, str):
            return check_start(self.init, shape)
        noise = rng.standard_normal(shape)
        if self.init == "random" or isinstance(self._search, PrecomputedSearch):
            return INITIAL_SCALE * noise
        scores = self._principal_scores(data, self.n_components, rng)
        # A little noise separates equal points, and fills any axis that the data lacks.
        return INITIAL_SCALE * (scores / (scores[:, 0].std() or 1) + 0.01 * noise)

    def _compute_affinities(
        self, data: Matrix, n_threads: int, rng: np.random.Generator
    ) -> tuple[SparseRows, float, np.ndarray]:
        """Return the symmetric affinities, the entropy in the loss, and the rows' order in them."""
        k = count_neighbors(self.perplexity, data.shape[0] - 1)
        graph, order, self._search = self._search.find_training_neighbors(data, k, n_threads, rng)
        check_enough_neighbors(graph, self.perplexity, k)
        conditionals = conditional_probabilities(graph, self.perplexity, data.shape[0], n_threads)
        if self.method_ == "gaussian":  # SNE's loss is over the conditionals, and not their mean.
            entropy = mean_row_entropy(conditionals, n_threads)
            return symmetrize(conditionals, n_threads), entropy, order
        affinities = symmetrize(conditionals, n_threads)
        return affinities, mean_row_entropy(affinities, n_threads), order

    def _check_not_diverged(self, result: DescentResult, collapsed_loss: float) -> None:
        """Raise if the map is clearly worse than its start, unless the callback stopped the run.

        Exaggeration undoes part of a good start on purpose. So such a start may lose half of its
        lead over `collapsed_loss`, which is that of a map with all points in one place.
        """
        initial = result.initial_loss
        highest = max(initial, (initial + collapsed_loss) / 2) + ALLOWED_LOSS_RISE
        is_worse = result.loss > highest and result.stop_reason != "callback"
        if is_worse or not np.isfinite(result.loss):
            raise ValueError(
                f"the map diverged with learning_rate={self.learning_rate}: its loss rose from "
                f"{initial:.3g} to {result.loss:.3g}; lower learning_rate, or raise max_iter"
            )

    def _choose_method(self, n_points: int) -> str:
        """Return the optimiser's method, which is one of `FITTED_METHODS`."""
        if self.method in ("exact", "grid"):
            return self.method
        is_exact = self.angle == 0 or n_points <= MAX_EXACT_POINTS[self.n_components]
        return "exact" if is_exact else "grid"

    def _grid_coarseness(self) -> float:
        """Return the factor of the grid's spacing, which is 1 at the default `angle`."""
        return 0.5 + float(self.angle)

    def _plan_descent(self, n_points: int) -> DescentPlan:
        exaggeration = self._choose_exaggeration(n_points)
        return DescentPlan(
            exaggeration=exaggeration,
            exaggerated_step_size=self._choose_step_size(n_points, exaggeration),
            step_size=self._choose_step_size(n_points, exaggeration=1),
            max_iter=self.max_iter,
            n_iter_without_progress=self.n_iter_without_progress,
            min_grad_norm=self.min_grad_norm,
        )

    def _choose_exaggeration(self, n_points: int) -> float:
        if self.early_exaggeration == "auto":
            return float(np.clip(n_points / (4 * self.perplexity), 4, 12))
        return float(self.early_exaggeration)

    def _choose_step_size(self, n_points: int, exaggeration: float) -> float:
        """Return the optimiser's step size, which is `4 / n_points` times the learning rate."""
        if self.learning_rate == "auto":
            return self._auto_step_size / exaggeration
        step_size = 4 * float(self.learning_rate) / n_points
        if n_points < MIN_POINTS_FOR_ANY_RATE:
            return min(step_size, MAX_RATE_OVER_AUTO * self._auto_step_size)
        return step_size

    def _first_learning_rate(self, n_points: int) -> float:
        """Return the rate of the first step in scikit-learn's units, and a given one unrounded."""
        plan = self._plan_descent(n_points)
        step_size = plan.exaggerated_step_size if plan.n_exaggerated_steps else plan.step_size
        if self.learning_rate != "auto" and step_size == 4 * float(self.learning_rate) / n_points:
            return float(self.learning_rate)
        return step_size * n_points / 4

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1, 3)
        check_number("perplexity", self.perplexity, low=1)
        if self.early_exaggeration != "auto":
            check_number("early_exaggeration", self.early_exaggeration, low=1, high=1e6)
        if self.learning_rate != "auto":
            check_number("learning_rate", self.learning_rate, above=0, high=1e12)
        check_integer("max_iter", self.max_iter, 1)
        check_integer("n_iter_without_progress", self.n_iter_without_progress, -1)
        check_number("min_grad_norm", self.min_grad_norm, low=0)
        check_metric(self.metric, self.metric_params)
        if isinstance(self.init, str):
            check_choice("init", self.init, ["pca", "random"])
        check_choice("method", self.method, self._method_choices)
        check_number("angle", self.angle, low=0, high=1)
        super()._check_options()

    def __setstate__(self, state: State) -> None:
        """Restore a pickle. An older one lacks some options, and names its search `_space`."""
        if "angle" not in state:
            state = vars(TSNE()) | state
        super().__setstate__(state)
        if search := state.get("_space"):
            delattr(self, "_space")
            self._search = PrecomputedSearch() if search.metric == "precomputed" else search
            self.learning_rate_ = self._first_learning_rate(len(self.embedding_))

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        check_number("its perplexity", model._new_perplexity, low=1, high=MAX_PLACEMENT_PERPLEXITY)
        check_integer("its number of axes", model.embedding_.shape[1], 1, 3)
        if model.method_ not in FITTED_METHODS:
            raise ValueError("its map is damaged")
        if "learning_rate_" not in state["fitted"]:  # An older file lacks it.
            model.learning_rate_ = model._first_learning_rate(len(model.embedding_))
        return model
