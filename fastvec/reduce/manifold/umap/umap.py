"""Uniform manifold approximation and projection (McInnes, Healy and Melville 2018)."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from fastvec.base import schema
from fastvec.base.inputs import Matrix, check_rows, check_scores
from fastvec.base.spellings import ExplainsOptions
from fastvec.core.docstrings import fill_docstring
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.random import Seed, make_generator
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit, blas_threads, count_threads, reusing_threads
from fastvec.core.validation import MAX_DIM, check_choice, check_integer, check_number
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold.docstrings import MAP_ENTRIES
from fastvec.reduce.manifold.euclidean_search import EuclideanSearch
from fastvec.reduce.manifold.metrics import check_metric, make_search
from fastvec.reduce.manifold.neighbor_map import (
    INPUT_DTYPES,
    NeighborMap,
    check_start,
    result_dtype,
)
from fastvec.reduce.manifold.pairwise_search import Metric
from fastvec.reduce.manifold.precomputed_search import PrecomputedSearch
from fastvec.reduce.manifold.umap import fuzzy_graph, inputs, original_rows
from fastvec.reduce.manifold.umap.docstrings import UMAP_ENTRIES
from fastvec.reduce.manifold.umap.layout import Forces, Schedule, fit_curve, optimize_layout
from fastvec.reduce.manifold.umap.spectral import spectral_start, to_unit_box
from fastvec.search.knn_graph import KnnGraph

if TYPE_CHECKING:
    from typing_extensions import Self

SPECTRAL_STARTS = ["spectral", "auto", "tswspectral"]
# These three lengths are in units of `spread`. The first two give umap-learn's size of map.
START_WIDTH = 15
STEP_SIZE = 2.0  # at a learning rate of 1
PLACEMENT_STEP_SIZE = 0.25
START_NOISE = 1e-4  # It separates equal points.
MAX_SMALL_POINTS = 10_000
SMALL_EPOCHS = 500
LARGE_EPOCHS = 300
PLACEMENT_EPOCHS = 100
BYTES_PER_NEIGHBOR = 48  # peak memory for the graph and its samples
BYTES_PER_COORDINATE = 48


@fill_docstring(UMAP_ENTRIES)
class UMAP(NeighborMap, ExplainsOptions):
    """Maps points to a few dimensions so that neighbours stay neighbours, and clusters stay apart.

    It takes the options of umap-learn's class. A `random_state` gives the same map on any number of
    threads, and `transform` places a point alike in any batch.

    Parameters
    ----------
    {options}
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The map of the training points. Without `y`, equal rows get the same place.
    graph_ : scipy.sparse.csr_matrix of shape (n_samples, n_samples)
        The symmetric weights between neighbours, from 0 to 1. With `unique`, a repeated row has
        edges only where it first occurs.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(60, 5))
    >>> rows[30:] += 10
    >>> model = fv.UMAP(random_state=0)
    >>> points = model.fit_transform(rows)
    >>> points.shape
    (60, 2)

    A new point lands in its own cluster, and its place leads back there:

    >>> new = model.transform([[10, 10, 10, 10, 10]])
    >>> int(np.linalg.norm(points - new, axis=1).argmin()) >= 30
    True
    >>> bool(model.inverse_transform(new).min() > 8)
    True
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {
        "embedding_": schema.floats("n", "axes"),
        "_graph": schema.floats("m", "m", sparse=True),  # with its points in the search's order
        "_graph_rows": schema.array("m", kinds="i"),  # the training row of each of those points
        "_lost": schema.nullable(schema.floats("n", None, sparse=True)),  # see `lost_by_search`
        "_n_neighbors": schema.plain(int),
        "_a": schema.plain(float),
        "_b": schema.plain(float),
    }
    _input_name = "rows"
    _fit_options = (
        *NeighborMap._fit_options,
        "precomputed_knn",
        "target_metric",
        "target_metric_kwds",
    )

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        *,
        metric: Metric = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: str | ArrayLike = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        a: float | None = None,
        b: float | None = None,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: float = 5,
        target_metric: Metric = "categorical",
        target_metric_kwds: dict[str, Any] | None = None,
        target_n_neighbors: int = -1,
        target_weight: float = 0.5,
        transform_seed: int = 42,
        unique: bool = False,
        precomputed_knn: tuple[Any, ...] | None = None,
        low_memory: bool = True,
        angular_rp_forest: bool = False,
        force_approximation_algorithm: bool = False,
        transform_queue_size: float = 4.0,
        output_metric: str = "euclidean",
        densmap: bool = False,
        output_dens: bool = False,
        verbose: int = False,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.a = a
        self.b = b
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.target_metric = target_metric
        self.target_metric_kwds = target_metric_kwds
        self.target_n_neighbors = target_n_neighbors
        self.target_weight = target_weight
        self.transform_seed = transform_seed
        self.unique = unique
        self.precomputed_knn = precomputed_knn
        self.low_memory = low_memory
        self.angular_rp_forest = angular_rp_forest
        self.force_approximation_algorithm = force_approximation_algorithm
        self.transform_queue_size = transform_queue_size
        self.output_metric = output_metric
        self.densmap = densmap
        self.output_dens = output_dens
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    @fill_docstring(MAP_ENTRIES, UMAP_ENTRIES)
    def fit(self, X: Matrix, y: ArrayLike | None = None) -> Self:
        """Compute the map of some points, and keep it as `embedding_`.

        Parameters
        ----------
        {training_points}
        {labels}

        Returns
        -------
        self
            This estimator.
        """
        with self._fitting(), blas_threads(1), reusing_threads():
            data = check_rows(self, X, reset=True, min_rows=2, dtypes=INPUT_DTYPES)
            if y is None:
                self._fit(data, target=None)
            else:
                self._fit(data, inputs.check_target(y, self.target_metric, data.shape[0]))
        return self

    @fill_docstring(MAP_ENTRIES, UMAP_ENTRIES)
    def fit_transform(self, X: Matrix, y: ArrayLike | None = None) -> np.ndarray:
        """Compute the map of some points, and return it.

        Parameters
        ----------
        {training_points}
        {labels}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A copy of `embedding_`. It is float64 for float64 input, and otherwise float32.
        """
        return self.fit(X, y).embedding_.copy()

    def transform(self, X: Matrix) -> np.ndarray:
        """Place new points in the finished map, each on its own.

        A point at a distance of zero from a training point gets that point's place.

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
        with ThreadLimit(self.n_jobs):
            graph = self._search.find_neighbors(X, self._n_neighbors, n_threads)
        places = self.embedding_[graph.rows[:, 0]]
        is_new = graph.squared_distances[:, 0] > 0
        if is_new.any():
            new = KnnGraph(graph.rows[is_new], graph.squared_distances[is_new])
            places[is_new] = self._place(new, n_threads)
        return places.astype(result_dtype(X), copy=False)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return a row for each place in the map: a weighted mean of the training rows near it.

        Parameters
        ----------
        X : array of shape (n_places, n_components)
            Places in the map.

        Returns
        -------
        ndarray of shape (n_places, n_features)
            Dense rows in the units of the training rows.
        """
        places = check_scores(self, X)
        n_threads = count_threads(self.n_jobs)
        with ThreadLimit(self.n_jobs):
            in_map = EuclideanSearch.from_data(self.embedding_, "euclidean")
            graph = in_map.find_neighbors(places, self._n_neighbors, n_threads)
        weights = fuzzy_graph.membership_weights(graph, self._n_neighbors, 1, n_threads)
        weights /= weights.sum(axis=1, keepdims=True)
        result = np.empty((len(weights), self.n_features_in_), result_dtype(places))
        for block in row_blocks(len(result), self._n_neighbors * self.n_features_in_):
            neighbors = graph.rows[block]
            rows = original_rows.restore_rows(self._search, self._lost, neighbors.ravel())
            result[block] = (weights[block, None] @ rows.reshape(*neighbors.shape, -1))[:, 0]
        return result

    @cached_property
    def graph_(self) -> scipy.sparse.csr_matrix:
        """The weights between the training rows, which are put in their order on first use."""
        self._check_fitted()
        edges = self._graph.tocoo()
        ends = self._graph_rows[edges.row], self._graph_rows[edges.col]
        return scipy.sparse.csr_matrix((edges.data, ends), shape=(len(self.embedding_),) * 2)

    def _fit(self, data: Matrix, target: np.ndarray | None) -> None:
        """Set the fitted attributes from checked rows, and the result of `check_target`."""
        n_rows = data.shape[0]
        n_threads = count_threads(self.n_jobs)
        rng = make_generator(self.random_state)
        self._a, self._b = self._curve()
        self._search = make_search(data, self.metric, self.metric_kwds)
        twins = original_rows.first_equal_rows(data) if self.unique else np.arange(n_rows)
        mapped = np.flatnonzero(twins == np.arange(n_rows))
        self._n_neighbors = self._count_neighbors(len(mapped))
        neighbors, rows = self._find_neighbors(data, mapped, n_threads, rng)
        if target is None and not self.unique:
            repeated = np.sort(rows[neighbors.squared_distances[:, 0] == 0])
            twins[repeated] = repeated[original_rows.first_equal_rows(data[repeated])]
        graph = fuzzy_graph.symmetric_graph(
            neighbors, self.local_connectivity, self.set_op_mix_ratio, n_threads
        )
        del neighbors
        if target is not None:
            graph = self._supervise(graph, target[rows], n_threads, rng)
        start = self._initial_embedding(data, graph, rows, n_threads, rng)
        embedding = np.empty((n_rows, self.n_components), result_dtype(data))
        embedding[rows] = self._lay_out(graph, start, n_threads, rng)
        self.embedding_ = embedding[twins]
        self._graph = graph.to_scipy()
        self._graph_rows = rows
        self._lost = original_rows.lost_by_search(self._search, data)

    def _curve(self) -> tuple[float, float]:
        if self.a is None or self.b is None:
            return fit_curve(float(self.min_dist), float(self.spread))
        return float(self.a), float(self.b)

    def _count_neighbors(self, n_points: int) -> int:
        """Return the size of a neighbourhood, after checking that the map can be made."""
        if n_points < 2:
            raise ValueError("all rows are equal, and unique=True leaves too few to map")
        if self.n_neighbors > n_points:
            message = f"n_neighbors is {self.n_neighbors}, and is lowered to the {n_points} points"
            warnings.warn(message, stacklevel=4)
        n_neighbors = int(min(self.n_neighbors, n_points))
        per_point = n_neighbors * BYTES_PER_NEIGHBOR + int(self.n_components) * BYTES_PER_COORDINATE
        check_fits_memory(n_points * per_point, "the map", "lower n_neighbors, or map a sample")
        return n_neighbors

    def _find_neighbors(
        self, data: Matrix, mapped: np.ndarray, n_threads: int, rng: np.random.Generator
    ) -> tuple[KnnGraph, np.ndarray]:
        """Return the graph of the `mapped` rows, and the row of each of its points."""
        k = self._n_neighbors - 1
        if inputs.has_neighbors(self.precomputed_knn):
            distances = inputs.distance_graph(self.precomputed_knn, data.shape[0])
            return PrecomputedSearch().find_training_neighbors(distances, k, n_threads, rng)[:2]
        if len(mapped) == data.shape[0]:
            graph, order, self._search = self._search.find_training_neighbors(
                data, k, n_threads, rng
            )
            return graph, order
        search = make_search(data[mapped], self.metric, self.metric_kwds)
        graph, order, _ = search.find_training_neighbors(data[mapped], k, n_threads, rng)
        return graph, mapped[order]

    def _supervise(
        self, graph: SparseRows, target: np.ndarray, n_threads: int, rng: np.random.Generator
    ) -> SparseRows:
        """Return the graph with less weight between points whose targets differ."""
        if self.target_metric == "categorical":
            return fuzzy_graph.intersect_with_labels(graph, target, self.target_weight, n_threads)
        size = self._n_neighbors if self.target_n_neighbors == -1 else self.target_n_neighbors
        search = make_search(target, self.target_metric, self.target_metric_kwds)
        k = min(size, len(target)) - 1
        neighbors, order, _ = search.find_training_neighbors(target, k, n_threads, rng)
        places = np.argsort(order)
        neighbors = KnnGraph(
            order[neighbors.rows[places]].astype(np.int32), neighbors.squared_distances[places]
        )
        target_graph = fuzzy_graph.symmetric_graph(neighbors, 1, 1, n_threads)
        return fuzzy_graph.intersect_with_graph(graph, target_graph, self.target_weight, n_threads)

    def _initial_embedding(
        self,
        data: Matrix,
        graph: SparseRows,
        rows: np.ndarray,
        n_threads: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return where the graph's points start, as `init` asks. They are these `rows` of data."""
        shape = len(rows), self.n_components

        def principal_coordinates() -> np.ndarray:
            """Return random values for precomputed distances, and on axes that the data lacks."""
            noise = rng.standard_normal(shape, np.float32)
            if isinstance(self._search, PrecomputedSearch):
                return noise
            scores = self._principal_scores(data, self.n_components, rng)[rows]
            return scores + START_NOISE * (scores[:, 0].std() or 1) * noise

        if not isinstance(self.init, str):
            start = check_start(self.init, (data.shape[0], self.n_components))[rows].astype(float)
        elif self.init == "random":
            start = rng.random(shape, np.float32)
        elif self.init == "pca":
            start = principal_coordinates()
        else:
            start = spectral_start(graph, self.n_components, principal_coordinates, n_threads, rng)
        start = START_WIDTH / 2 * (to_unit_box(start) + 1)
        return self.spread * (start + START_NOISE * rng.random(shape, np.float32))

    def _lay_out(
        self, graph: SparseRows, start: np.ndarray, n_threads: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Run the descent of a fit, and report it."""
        n_epochs = self.n_epochs
        if n_epochs is None:
            n_epochs = SMALL_EPOCHS if len(start) <= MAX_SMALL_POINTS else LARGE_EPOCHS
        self._report(
            f"{len(start):,} points, {len(graph.values) // 2:,} edges, a={self._a:.4g}, "
            f"b={self._b:.4g}, {n_epochs} epochs, {n_threads} threads"
        )
        seed = int(rng.integers(2**63))
        step_size = STEP_SIZE * self.learning_rate * self.spread
        schedule = Schedule(int(n_epochs), step_size, self._n_neighbors, seed)
        with progress_bar(self.progress, self._kind, n_epochs, "epochs") as bar:
            return optimize_layout(
                graph, start, self._forces(), schedule, n_threads, on_epochs=bar.update
            )

    def _place(self, neighbors: KnnGraph, n_threads: int) -> np.ndarray:
        """Return the places of new points that have these neighbours among the training points."""
        connectivity = max(self.local_connectivity - 1, 0)
        n_points, k = neighbors.rows.shape
        weights = fuzzy_graph.membership_weights(
            neighbors, self._n_neighbors, connectivity, n_threads
        )
        starts = np.arange(n_points + 1) * k
        graph = SparseRows(starts, neighbors.rows.ravel(), weights.ravel(), len(self.embedding_))
        n_epochs = PLACEMENT_EPOCHS if self.n_epochs is None else int(self.n_epochs) // 3
        step_size = PLACEMENT_STEP_SIZE * self.learning_rate * self.spread
        schedule = Schedule(n_epochs, step_size, self._n_neighbors, self.transform_seed)
        start = self.embedding_[neighbors.rows[:, 0]]
        return optimize_layout(
            graph, start, self._forces(), schedule, n_threads, fixed=self.embedding_
        )

    def _forces(self) -> Forces:
        return Forces(self._a, self._b, self.repulsion_strength, self.negative_sample_rate)

    def _check_options(self) -> None:
        super()._check_options()
        check_integer("n_neighbors", self.n_neighbors, 2)
        check_integer("n_components", self.n_components, 1, MAX_DIM)
        check_metric(self.metric, self.metric_kwds, params_name="metric_kwds")
        if self.n_epochs is not None:
            check_integer("n_epochs", self.n_epochs, 0, 10**7)
        check_number("learning_rate", self.learning_rate, above=0, high=1000)
        if isinstance(self.init, str):
            check_choice("init", self.init, [*SPECTRAL_STARTS, "pca", "random"])
        spread = check_number("spread", self.spread, low=1e-3, high=1000)
        check_number("min_dist, which spread limits,", self.min_dist, low=0, high=spread)
        if self.a is not None:
            check_number("a", self.a, low=1e-15, high=1e15)
        if self.b is not None:
            check_number("b", self.b, above=0, high=100)
        check_number("set_op_mix_ratio", self.set_op_mix_ratio, low=0, high=1)
        check_number("local_connectivity", self.local_connectivity, low=0)
        check_number("repulsion_strength", self.repulsion_strength, low=0, high=1e6)
        check_number("negative_sample_rate", self.negative_sample_rate, low=0, high=1000)
        if self.target_metric != "categorical":
            check_metric(
                self.target_metric, self.target_metric_kwds, "target_metric", "target_metric_kwds"
            )
        if self.target_n_neighbors != -1:
            check_integer("target_n_neighbors, unless it is -1,", self.target_n_neighbors, 2)
        check_number("target_weight", self.target_weight, low=0, high=1)
        check_integer("transform_seed", self.transform_seed, 0, 2**63)
        check_choice("unique", self.unique, [False, True])
        self._refuse_unsupported_options()

    def _refuse_unsupported_options(self) -> None:
        is_precomputed = inputs.has_neighbors(self.precomputed_knn) or self.metric == "precomputed"
        if self.unique and is_precomputed:
            raise ValueError("unique=True needs the rows, and not precomputed distances")
        if self.target_metric == "precomputed":
            raise ValueError("target_metric cannot be 'precomputed'; pass the targets themselves")
        check_choice("output_metric", self.output_metric, ["euclidean", "l2"])
        if self.densmap or self.output_dens:
            raise ValueError("densmap and output_dens must be False, since fastvec has no densMAP")

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        n_rows = len(model.embedding_)
        check_integer("its number of neighbours", model._n_neighbors, 2, n_rows)
        check_number("its a", model._a, low=1e-15, high=1e15)
        check_number("its b", model._b, above=0, high=100)
        rows = model._graph_rows
        if not (scipy.sparse.issparse(model._graph) and 0 <= rows.min() <= rows.max() < n_rows):
            raise ValueError("its graph is damaged")
        original_rows.check_lost(model._search, model._lost, model.n_features_in_)
        return model
