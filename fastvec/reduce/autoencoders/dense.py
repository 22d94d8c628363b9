"""The dense autoencoder."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.utils import Tags

from fastvec.base import schema
from fastvec.base.inputs import Matrix, check_rows
from fastvec.core.docstrings import fill_docstring
from fastvec.core.memory import check_fits_memory
from fastvec.linalg.matmul import result_dtype
from fastvec.linalg.sparse import SparseRows
from fastvec.nn.layer_stack import Activations
from fastvec.nn.network import Network
from fastvec.nn.parameters import PaddedShape
from fastvec.nn.scaling import euclidean_norm, outlier_shrink_factors, scale_from_norm
from fastvec.reduce.autoencoders.base import (
    OUTPUT_GAIN,
    BaseAutoencoder,
    EncoderInput,
    LayerWidths,
    NoiseRng,
    add_hidden_layers,
    check_layer_widths,
    linear_learning_rate,
)
from fastvec.reduce.autoencoders.docstrings import AUTOENCODER_ENTRIES


@fill_docstring(AUTOENCODER_ENTRIES)
@dataclass(eq=False, repr=False, kw_only=True)
class Autoencoder(BaseAutoencoder):
    """Reduces rows, dense or sparse, through fully connected layers with ReLUs.

    An integer `random_state` gives the same model with any number of threads.

    Parameters
    ----------
    {n_components}
    hidden : int, sequence of int or None, default None
        The widths of the encoder's hidden layers, which the decoder mirrors. None is (256, 128),
        or four times and twice `n_components` if that is more. With `()`, the encoder and the
        decoder are each one linear layer, and the error approaches PCA's.
    {training_parameters}
    {validation_fraction}
    {patience}
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    hidden_ : tuple of int
        The widths of the encoder's hidden layers.
    sparse_ : bool
        Whether the model was fitted on a sparse matrix. Either kind takes both kinds of input.
    {fitted_attributes}
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> angles = np.linspace(0, 3, 80)
    >>> arc = np.column_stack([np.cos(angles), np.sin(angles), angles])
    >>> model = fv.Autoencoder(1, hidden=32, random_state=0).fit(arc)
    >>> model.transform(arc).shape
    (80, 1)
    >>> -model.score(arc) < 0.01  # the mean squared error
    True
    """

    _stored: ClassVar[dict[str, schema.Rule]] = BaseAutoencoder._stored | {
        "n_features_in_": schema.length("d"),
        "mean_": schema.floats("d"),
        "hidden_": schema.plain(tuple),
        "sparse_": schema.plain(bool),
    }

    hidden: LayerWidths | None = None

    if TYPE_CHECKING:
        hidden_: tuple[int, ...] = field(init=False)
        sparse_: bool = field(init=False)
        feature_names_in_: np.ndarray = field(init=False)

    def _prepare_input(self, X: Any, fitting: bool) -> EncoderInput:
        """Check rows, and make them sparse or dense, as those of the fit were."""
        X = check_rows(self, X, reset=fitting)
        if fitting:
            last_width = max(128, 2 * self.n_components_)
            hidden = (2 * last_width, last_width) if self.hidden is None else self.hidden
            self.hidden_ = check_layer_widths("hidden", hidden)
            self.sparse_ = scipy.sparse.issparse(X)
        if self.sparse_:
            return self._prepare_sparse_rows(X, fitting)
        if scipy.sparse.issparse(X):
            check_fits_memory(8 * X.shape[0] * X.shape[1], "X as dense rows", "pass fewer of them")
            X = X.toarray()
        return self._prepare_dense_rows(X, fitting)

    def _prepare_sparse_rows(self, X: Matrix, fitting: bool) -> EncoderInput:
        """Return a sparse copy of the rows, divided by `scale_`. Centring would make them dense.

        If `fitting`, also shrink outliers, and set `mean_` and `scale_`.
        """
        matrix = scipy.sparse.csr_array(X, dtype=result_dtype(X), copy=True)
        matrix.sum_duplicates()
        if fitting:
            if self.noise:
                raise ValueError("noise would make sparse rows dense; denoise with dropout instead")
            deviations = abs(matrix).max(axis=1).toarray().ravel()
            matrix.data *= outlier_shrink_factors(deviations).repeat(np.diff(matrix.indptr))
            self.mean_ = np.zeros(X.shape[1])
            self.scale_ = scale_from_norm(euclidean_norm(matrix.data), X.shape[0] * X.shape[1])
        with np.errstate(over="ignore"):
            matrix.data /= self.scale_
        return EncoderInput(SparseRows.from_scipy(matrix), result_dtype(X))

    def _add_encoder(
        self, network: Network, data: EncoderInput, rng: NoiseRng = None
    ) -> Activations:
        if self.sparse_:  # The first layer reads the sparse rows itself, and has no bias.
            dropout = 0 if rng is None else self.dropout
            if not self.hidden_:
                return network.sparse_linear("code", data.rows, self.n_components_, dropout)
            x = network.relu(network.sparse_linear("input", data.rows, self.hidden_[0], dropout))
            x = add_hidden_layers(network, "encoder", x, self.hidden_[1:])
        else:
            x = self._add_noisy_input(network, data, rng)
            x = add_hidden_layers(network, "encoder", x, self.hidden_)
        return network.dense("code", x, PaddedShape.aligned(self.n_components_))

    def _add_decoder(self, network: Network, code: Activations) -> Activations:
        x = add_hidden_layers(network, "decoder", code, self.hidden_[::-1])
        return network.dense("output", x, PaddedShape.aligned(len(self.mean_)), OUTPUT_GAIN)

    def _default_learning_rate(self) -> float:
        if self.hidden_:
            return super()._default_learning_rate()
        return linear_learning_rate(len(self.mean_))

    def _check_loaded_sizes(self) -> None:
        super()._check_loaded_sizes()
        check_layer_widths("its layers", self.hidden_)

    def _dummy_input(self) -> EncoderInput:
        dense = super()._dummy_input()
        return self._prepare_sparse_rows(dense.rows, fitting=False) if self.sparse_ else dense

    def _check_options(self) -> None:
        super()._check_options()
        if self.hidden is not None:
            check_layer_widths("hidden", self.hidden)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
