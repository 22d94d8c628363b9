"""The base of the maps that keep neighbours together, which is what t-SNE and UMAP share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from fastvec.base.inputs import Matrix
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.logging import log_info
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_integer
from fastvec.reduce.manifold.euclidean_search import EuclideanSearch
from fastvec.reduce.manifold.metrics import search_from_state
from fastvec.reduce.manifold.neighbor_search import NeighborSearch
from fastvec.reduce.manifold.pairwise_search import Metric
from fastvec.reduce.manifold.principal_start import principal_start

if TYPE_CHECKING:
    from typing_extensions import Self

INPUT_DTYPES = np.float64, np.float32, np.uint8
MAX_COORDINATE = 1e18  # Its square still fits in float32.


class NeighborMap(SklearnTransformer):
    """Holds a map, and the search that finds a new point's neighbours among its points."""

    metric: Metric
    verbose: int
    embedding_: np.ndarray
    _search: NeighborSearch

    def _principal_scores(self, data: Matrix, k: int, rng: np.random.Generator) -> np.ndarray:
        """Return the training rows along `k` principal axes, by the metric if it is Euclidean."""
        search = self._search
        if not isinstance(search, EuclideanSearch):
            search = EuclideanSearch.from_data(data, "euclidean")
        return principal_start(search.points, k, count_threads(-1), rng)

    def _report(self, message: str) -> None:
        """Log a line about the fit, and print it too if `verbose` is set."""
        log_info("%s: %s", self._kind, message)
        if self.verbose:
            print(f"{self._kind}: {message}", flush=True)

    def _check_options(self) -> None:
        if not isinstance(self.verbose, bool | np.bool_):
            check_integer("verbose", self.verbose, 0)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _state(self) -> State:
        return {**super()._state(), "space": self._search.to_state()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model._search = search_from_state(state["space"])
        n_points = model._search.count_points(model.n_features_in_)
        is_bounded = np.abs(model.embedding_).max(initial=0) < MAX_COORDINATE
        if not (is_bounded and 0 < len(model.embedding_) == n_points):
            raise ValueError("its map is damaged")
        return model


def check_start(init: ArrayLike, shape: tuple[int, int]) -> NDArray[np.float32]:
    """Return the positions that a user gave as `init`, if they are finite and have this shape."""
    start = check_array(init, dtype=np.float32, input_name="init")
    if start.shape != shape:
        raise ValueError(f"init must have shape {shape}; got {start.shape}")
    return start


def result_dtype(data: Matrix) -> type[np.floating]:
    return np.float64 if data.dtype == np.float64 else np.float32
