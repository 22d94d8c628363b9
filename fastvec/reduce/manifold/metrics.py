"""The metrics that a map takes, and the choice of a neighbour search for each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.state import State
from fastvec.core.validation import check_choice, check_number
from fastvec.reduce.manifold.euclidean_search import EUCLIDEAN_METRICS, EuclideanSearch
from fastvec.reduce.manifold.neighbor_search import DenseOrCsr, NeighborSearch, to_dense
from fastvec.reduce.manifold.pairwise_search import PAIRWISE_METRICS, Metric, PairwiseSearch
from fastvec.reduce.manifold.precomputed_search import PrecomputedSearch

# A map refuses NaN, as scikit-learn's does, so "nan_euclidean" has no missing values to skip.
SYNONYMS = {
    "cityblock": "manhattan",
    "l1": "manhattan",
    "l2": "euclidean",
    "matching": "hamming",
    "nan_euclidean": "euclidean",
}
METRICS = sorted(
    {*EUCLIDEAN_METRICS, *PAIRWISE_METRICS, *SYNONYMS, "mahalanobis", "precomputed", "seuclidean"}
)
# These are the keys of `metric_params`. Other metrics take only "w", a weight for each column.
METRIC_PARAMS = {
    "cosine": [],
    "haversine": [],
    "hellinger": [],
    "mahalanobis": ["V", "VI"],
    "minkowski": ["p", "w"],
    "precomputed": [],
    "seuclidean": ["V"],
}
RANK_TOLERANCE = 1e-12  # An eigenvalue below this share of the largest is rounding error.


def check_metric(
    metric: Metric,
    params: Mapping[str, Any] | None,
    name: str = "metric",
    params_name: str = "metric_params",
) -> None:
    """Raise unless `metric` is a function or a known name, and takes these parameters.

    The message calls the two options `name` and `params_name`.
    """
    if not (params is None or isinstance(params, Mapping)):
        raise TypeError(f"{params_name} must be a dictionary or None; got {params!r}")
    if callable(metric):
        return
    check_choice(name, metric, METRICS)
    allowed = METRIC_PARAMS.get(SYNONYMS.get(metric, metric), ["w"])
    for key in params or ():
        if key not in allowed:
            raise ValueError(
                f"{params_name} has {key!r}, but {name}={metric!r} takes "
                f"{' and '.join(map(repr, allowed)) or 'none'}"
            )
    if params and "p" in params and not np.array_equal(params["p"], np.inf):
        check_number(f"{params_name}['p']", params["p"], above=0)


def make_search(
    data: DenseOrCsr, metric: Metric, params: Mapping[str, Any] | None
) -> NeighborSearch:
    """Return a search among the rows of `data`, with our own kernels wherever the metric allows."""
    params = dict(params or {})
    if callable(metric):
        return PairwiseSearch.from_data(data, metric, params)
    metric = SYNONYMS.get(metric, metric)
    if metric == "minkowski" and params.get("p", 2) == 2:
        metric = "euclidean"
    if metric == "precomputed":
        return PrecomputedSearch()
    if metric == "seuclidean":
        return EuclideanSearch.from_data(data, "euclidean", _inverse_deviations(data, params))
    if metric == "mahalanobis":
        return EuclideanSearch.from_data(data, "euclidean", _mahalanobis_whitening(data, params))
    weights = _check_weights(params, data.shape[1])
    if metric in ("euclidean", "sqeuclidean") and weights is not None:
        return EuclideanSearch.from_data(data, metric, np.sqrt(weights))
    # Centring would fill in the zeros of sparse rows, and weights change the centre.
    if metric == "correlation" and (params or not isinstance(data, np.ndarray)):
        return PairwiseSearch.from_data(data, metric, params)
    if metric == "manhattan" and params:  # scikit-learn's function of that name has no weights.
        return PairwiseSearch.from_data(data, "minkowski", params | {"p": 1})
    if metric in EUCLIDEAN_METRICS:
        return EuclideanSearch.from_data(data, metric)
    return PairwiseSearch.from_data(data, metric, params)


def search_from_state(state: State) -> NeighborSearch:
    """Undo the `to_state` of any search."""
    if "params" in state:
        search = PairwiseSearch.from_state(state)
        check_metric(search.metric, search.params)
        _check_weights(search.params, search.points.shape[1])
        return search
    if state["metric"] in EUCLIDEAN_METRICS:
        return EuclideanSearch.from_state(state)
    if state["metric"] != "precomputed" or state["points"] is not None:
        raise ValueError("its points do not fit its metric")
    return PrecomputedSearch()


def _check_weights(params: dict[str, Any], n_columns: int) -> np.ndarray | None:
    """Return the columns' weights "w", if there are any, or raise if they are wrong."""
    if params.get("w") is None:
        return None
    weights = _check_array_param(params, "w", shape=(n_columns,))
    if weights.min(initial=0) < 0:
        raise ValueError("metric_params['w'] must have no negative weights")
    return weights


def _inverse_deviations(data: DenseOrCsr, params: dict[str, Any]) -> np.ndarray:
    """Return one over each column's standard deviation, from the variances "V" or from the data."""
    if params.get("V") is None:
        from sklearn.preprocessing import StandardScaler

        # The scaler gives a constant column a scale of 1, and so does not magnify its rounding.
        unit = _power_of_two_below(data)
        return 1 / StandardScaler(with_mean=False).fit(data / unit).scale_.astype(float) / unit
    variances = _check_array_param(params, "V", shape=data.shape[1:])
    if variances.min() <= 0:
        raise ValueError("metric_params['V'] must have only positive variances")
    return 1 / np.sqrt(variances)


def _mahalanobis_whitening(data: DenseOrCsr, params: dict[str, Any]) -> np.ndarray:
    """Return a matrix `L` such that `L @ L.T` is the inverse covariance.

    That is "VI", or the pseudo-inverse of "V" or of the data's own covariance.
    """
    n_columns = data.shape[1]
    check_fits_memory(32 * n_columns**2, "the covariance", "reduce the dimension first")
    name = next((name for name in ("VI", "V") if params.get(name) is not None), None)
    if name is None:
        unit = _power_of_two_below(data)
        matrix = _scatter_matrix(data, unit)
    else:
        unit = 1.0
        matrix = _check_array_param(params, name, shape=(n_columns, n_columns))
    # A unit diagonal keeps the columns with small units from being taken for rounding error.
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(scales, scales))
    if values[0] < -1e-6 * abs(values[-1]):
        raise ValueError(f"metric_params[{name!r}] must be positive semi-definite")
    if name == "VI":
        return scales[:, None] * vectors * np.sqrt(values.clip(0))
    values[values <= RANK_TOLERANCE * values[-1]] = np.inf
    return vectors / np.sqrt(values) / scales[:, None] / unit


def _power_of_two_below(data: DenseOrCsr) -> float:
    """Return a unit near the data's largest magnitude, in which its squares cannot overflow."""
    largest = max(float(data.max()), -float(data.min()))
    return 2.0 ** (math.frexp(largest)[1] - 1)


def _scatter_matrix(data: DenseOrCsr, unit: float) -> np.ndarray:
    """Return the sum of the outer products of the centred rows of `data / unit`."""
    blocks = row_blocks(*data.shape)
    origin = to_dense(data[:1]).astype(float)  # Subtracting it makes constant columns exact zeros.
    mean = sum((to_dense(data[rows]) - origin).sum(axis=0) for rows in blocks) / data.shape[0]
    scatter = np.zeros((data.shape[1], data.shape[1]))
    for rows in blocks:
        centered = (to_dense(data[rows]) - origin - mean) / unit
        scatter += centered.T @ centered
    return scatter


def _check_array_param(params: dict[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return `params[name]` as a float64 array, or raise unless it is finite and has `shape`."""
    array = np.asarray(params[name])
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise ValueError(
            f"metric_params[{name!r}] must have shape {shape} and hold numbers; got shape "
            f"{array.shape} of {array.dtype}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"metric_params[{name!r}] holds NaN or infinity")
    return array.astype(float)
