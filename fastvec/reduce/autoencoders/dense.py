"""The dense autoencoder."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from fastvec.base import schema
from fastvec.base.inputs import check_rows
from fastvec.core.memory import check_fits_memory
from fastvec.linalg.matmul import result_dtype
from fastvec.linalg.sparse import SparseRows
from fastvec.nn.network import Network, Value
from fastvec.nn.scaling import as_scale, norm, outlier_factors
from fastvec.nn.weights import Shape
from fastvec.reduce.autoencoders.base import (
    LAST_GAIN,
    BaseAutoencoder,
    Data,
    Generator,
    Widths,
    add_hidden,
    widths,
)


@dataclass(eq=False, repr=False, kw_only=True)
class Autoencoder(BaseAutoencoder):
    """Reduces rows, dense or sparse, through layers of rectified units.

    Attributes:
        hidden: the widths of the encoder's layers, which the decoder mirrors. None is (256, 128),
            or more for long codes. `BaseAutoencoder` describes the other options.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = BaseAutoencoder._stored | {
        "n_features_in_": schema.length("d"),
        "mean_": schema.floats("d"),
        "hidden_": schema.plain(tuple),
        "sparse_": schema.plain(bool),
    }

    hidden: Widths = None

    def _read(self, X: Any, fitting: bool) -> Data:
        X = check_rows(self, X, reset=fitting)
        if fitting:
            narrow = max(128, 2 * self.n_components_)
            given = (2 * narrow, narrow) if self.hidden is None else self.hidden
            self.hidden_, self.sparse_ = widths("hidden", given), scipy.sparse.issparse(X)
        if self.sparse_:
            return self._sparse_data(X, fitting)
        if scipy.sparse.issparse(X):
            check_fits_memory(8 * X.shape[0] * X.shape[1], "X as dense rows", "pass fewer of them")
            X = X.toarray()
        return self._dense_data(X, fitting)

    def _sparse_data(self, X: Any, fitting: bool) -> Data:
        """Sparse rows are scaled, but not centred."""
        matrix = scipy.sparse.csr_array(X, dtype=result_dtype(X), copy=True)
        matrix.sum_duplicates()
        if fitting:
            if self.noise:
                raise ValueError("noise would make sparse rows dense; denoise with dropout instead")
            reaches = abs(matrix).max(axis=1).toarray().ravel()
            matrix.data *= outlier_factors(reaches).repeat(np.diff(matrix.indptr))
            self.mean_ = np.zeros(X.shape[1])
            self.scale_ = as_scale(norm(matrix.data), X.shape[0] * X.shape[1])
        with np.errstate(over="ignore"):
            matrix.data /= self.scale_
        return Data(SparseRows.from_scipy(matrix), result_dtype(X))

    def _encode(self, network: Network, data: Data, rng: Generator = None) -> Value:
        if self.sparse_:
            x = network.sparse_product(
                "input", data.rows, self.hidden_[0], self.dropout * bool(rng)
            )
            x = add_hidden(network, "encoder", network.relu(x), self.hidden_[1:])
        else:
            x = add_hidden(network, "encoder", self._add_input(network, data, rng), self.hidden_)
        return network.dense("code", x, Shape.of(self.n_components_))

    def _decode(self, network: Network, code: Value) -> Value:
        x = add_hidden(network, "decoder", code, self.hidden_[::-1])
        return network.dense("output", x, Shape.of(len(self.mean_)), LAST_GAIN)

    def _blank(self) -> Data:
        widths("its layers", self.hidden_)
        rows = super()._blank().rows
        return self._sparse_data(rows, False) if self.sparse_ else super()._blank()

    def _check_options(self) -> None:
        super()._check_options()
        if self.hidden is not None:
            widths("hidden", self.hidden)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
