"""What the three autoencoders share: their options, training, scoring and saving."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.docstrings import fill_docstring
from fastvec.core.memory import align_arrays
from fastvec.core.progress import Progress
from fastvec.core.random import Seed, make_generator
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.linalg.matmul import result_dtype
from fastvec.nn.batches import Batching, Indices
from fastvec.nn.layer_stack import Activations
from fastvec.nn.network import Network
from fastvec.nn.parameters import NetworkParameters, PaddedShape
from fastvec.nn.scaling import MAX_SCALE, mean_and_scale, shrink_outliers
from fastvec.nn.training import (
    MAX_BATCH_SIZE,
    MAX_LAYER_WIDTH,
    TrainingSetup,
    check_training_options,
    split_for_validation,
    train,
)
from fastvec.reduce.autoencoders.docstrings import AUTOENCODER_ENTRIES

if TYPE_CHECKING:
    from typing_extensions import Self

Samples: TypeAlias = ArrayLike | Iterable[Any]
LayerWidths: TypeAlias = int | Sequence[int]
NoiseRng: TypeAlias = np.random.Generator | None  # None leaves out noise and dropout

MIN_AUTO_EPOCHS = 20
MIN_AUTO_UPDATES = 3000
MAX_LAYERS = 32
MAX_RELATIVE_NOISE = 1000  # times the data's scale
DEFAULT_LEARNING_RATE = 0.004
MAX_LINEAR_LEARNING_RATE = 0.03
RELU_GAIN = math.sqrt(2)  # He's initialisation, which makes up for the half that a ReLU removes
OUTPUT_GAIN = 0.3  # small, so that an untrained model answers with little more than the mean


class EncoderInput(NamedTuple):
    """Checked samples, in the form that the network reads."""

    rows: Any  # a matrix or `SparseRows` with a row for each step, or an array of token ids
    result_dtype: DTypeLike  # of the codes that the caller gets
    bounds: Indices | None = None  # sequence i has the rows from bounds[i] to bounds[i + 1]

    def batching(self, batch_size: int) -> Batching:
        n_samples = self.rows.shape[0] if self.bounds is None else len(self.bounds) - 1
        return Batching(n_samples, batch_size, self.bounds)


@dataclass(eq=False, repr=False)
class BaseAutoencoder(SklearnTransformer):
    """An encoder and a decoder, trained with Adam to reproduce the input through a code.

    A subclass defines `_prepare_input`, `_add_encoder` and `_add_decoder`. Each call builds a new
    `Network` around the fitted parameters, with buffers that suit that call's samples.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {
        "n_components_": schema.plain(int),
        "batch_size_": schema.plain(int),
        "learning_rate_": schema.plain(float),
        "mean_": schema.floats(None),
        "scale_": schema.plain(float),
        "loss_curve_": schema.plain(list),
        "validation_curve_": schema.plain(list),
    }
    _min_components: ClassVar[int] = 1

    n_components: int = 16
    _: KW_ONLY
    noise: float = 0.0
    dropout: float = 0.0
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    validation_fraction: float | Literal["auto"] = "auto"
    patience: int | None = None
    n_jobs: int | None = -1
    random_state: Seed = None
    progress: Progress = "auto"

    if TYPE_CHECKING:
        n_components_: int = field(init=False)
        n_features_in_: int = field(init=False)
        batch_size_: int = field(init=False)
        learning_rate_: float = field(init=False)
        mean_: NDArray[np.float64] = field(init=False)
        scale_: float = field(init=False)
        loss_curve_: list[float] = field(init=False)
        validation_curve_: list[float] = field(init=False)

    @fill_docstring(AUTOENCODER_ENTRIES)
    def fit(self, X: Samples, y: object = None) -> Self:
        """Learn to reproduce `X`, which for denoising is the clean data.

        Parameters
        ----------
        {X}
        {ignored_y}

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ValueError
            If training diverges. An earlier fit is then kept.
        """
        with self._fitting():
            self.n_components_ = int(self.n_components)
            data = self._prepare_input(X, fitting=True)
            rng = make_generator(self.random_state)
            if self.noise > MAX_RELATIVE_NOISE * self.scale_:
                raise ValueError(
                    f"noise={self.noise:g} drowns data whose spread is {self.scale_:g}; "
                    "noise is in the data's own units"
                )
            self.batch_size_ = int(self.batch_size or self._default_batch_size())
            self.learning_rate_ = float(self.learning_rate or self._default_learning_rate())
            self._weights = NetworkParameters(rng)
            batching = data.batching(self.batch_size_)
            network = Network(self._weights, batching, count_threads(self.n_jobs), trainable=True)
            self._add_layers_and_loss(network, data, rng)
            split = split_for_validation(batching.n_samples, self.validation_fraction, rng)
            setup = TrainingSetup(
                learning_rate=self.learning_rate_,
                min_epochs=MIN_AUTO_EPOCHS,
                min_updates=MIN_AUTO_UPDATES,
                baseline_loss=self._baseline_loss(data),
                loss_scale=self._loss_scale(),
                noisy_validation=True,
            )
            self.loss_curve_, self.validation_curve_ = train(network, self, setup, split, rng)
        return self

    @fill_docstring(AUTOENCODER_ENTRIES)
    def transform(self, X: Samples) -> np.ndarray:
        """Encode each sample.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The codes: float32 if `X` is float32 or tokens, and otherwise float64.
        """
        return self._encode(self._prepare_new_input(X))

    @fill_docstring(AUTOENCODER_ENTRIES)
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Decode each code.

        Parameters
        ----------
        {codes}

        Returns
        -------
        ndarray
            The sample that each code stands for, with the shape and units of those in training.
        """
        codes = self._check_codes(X)
        network = self._new_network(Batching(len(codes), self.batch_size_))
        rows = compute_rows(network, self._add_decoder(network, network.input(codes)))
        return self._to_data_units(rows, codes.dtype)

    @fill_docstring(AUTOENCODER_ENTRIES)
    def reconstruct(self, X: Samples) -> np.ndarray:
        """Encode and then decode each sample, which denoises it.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray
            The reconstructed samples, which are dense even if `X` is sparse.
        """
        return self.inverse_transform(np.asarray(self.transform(X)))

    @fill_docstring(AUTOENCODER_ENTRIES)
    def score_samples(self, X: Samples) -> NDArray[np.float64]:
        """Score how well each sample is reconstructed.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Minus each sample's mean squared error, which is low for an outlier.
        """
        return -self._sample_losses(self._prepare_new_input(X))

    @fill_docstring(AUTOENCODER_ENTRIES)
    def score(self, X: Samples, y: object = None) -> float:
        """Score how well the samples are reconstructed on average.

        Parameters
        ----------
        {X}
        {ignored_y}

        Returns
        -------
        float
            The mean of `score_samples`. Higher is better.
        """
        return float(self.score_samples(X).mean())

    @property
    def weights_(self) -> dict[str, NDArray[np.float32]]:
        """Each layer's weights, with the axes of its input and then those of its output."""
        self._check_fitted()
        return self._weights.arrays()

    def _prepare_input(self, X: Any, fitting: bool) -> EncoderInput:
        """Check and convert samples. If `fitting`, also set the attributes that depend on them."""
        raise NotImplementedError

    def _add_encoder(
        self, network: Network, data: EncoderInput, rng: NoiseRng = None
    ) -> Activations:
        """Add the layers from the data to the code, and return the code."""
        raise NotImplementedError

    def _add_decoder(self, network: Network, code: Activations) -> Activations:
        """Add the layers from the code to the standardised reconstruction, and return that."""
        raise NotImplementedError

    def _add_layers_and_loss(
        self, network: Network, data: EncoderInput, rng: NoiseRng = None
    ) -> None:
        """Add the encoder, the decoder, and the squared error from the input without its noise."""
        prediction = self._add_decoder(network, self._add_encoder(network, data, rng))
        network.squared_error(prediction, target=network.input(data.rows, self.mean_, self.scale_))

    def _add_noisy_input(
        self, network: Network, data: EncoderInput, rng: NoiseRng, shape: PaddedShape | None = None
    ) -> Activations:
        """Add the layers that read and standardise dense rows, and corrupt them in training."""
        x = network.input(data.rows, self.mean_, self.scale_, shape=shape)
        return network.dropout_and_noise(x, rng, self.dropout, noise_std=self.noise / self.scale_)

    def _default_batch_size(self) -> int:
        return 128

    def _default_learning_rate(self) -> float:
        return DEFAULT_LEARNING_RATE

    def _baseline_loss(self, data: EncoderInput) -> float:
        """Return a step's loss under a model that answers with `mean_`: 1 for each feature."""
        return len(self.mean_)

    def _loss_scale(self) -> float:
        """Return the factor from a step's loss to its mean squared error in the data's units."""
        return self.scale_**2 / len(self.mean_)

    def _new_network(self, batching: Batching) -> Network:
        """Return a network without layers, for prediction with the fitted parameters."""
        return Network(self._weights, batching, count_threads(self.n_jobs))

    def _encode(self, data: EncoderInput) -> np.ndarray:
        """Return the code of each sample."""
        network = self._new_network(data.batching(self.batch_size_))
        codes = compute_rows(network, self._add_encoder(network, data))
        return codes.astype(data.result_dtype, copy=False)

    def _sample_losses(self, data: EncoderInput) -> NDArray[np.float64]:
        """Return each sample's loss in the data's units, summed over its steps."""
        network = self._new_network(data.batching(self.batch_size_))
        self._add_layers_and_loss(network, data)
        losses = network.run()
        _check_no_overflow(losses)
        return losses * self._loss_scale()

    def _prepare_dense_rows(
        self, X: np.ndarray, fitting: bool, bounds: Indices | None = None
    ) -> EncoderInput:
        """Make rows contiguous uint8, float32 or float64, copying them only if they are not.

        If `fitting`, also shrink outliers, and set `mean_` and `scale_`.
        """
        dtype = X.dtype if X.dtype == np.uint8 else np.result_type(X, np.float32)
        rows = np.require(X, dtype if dtype.itemsize < 8 else np.float64, ["C", "ALIGNED"])
        if fitting:
            rows = shrink_outliers(rows, bounds)
            self.mean_, self.scale_ = mean_and_scale(rows)
        return EncoderInput(rows, result_dtype(X), bounds)

    def _prepare_new_input(self, X: Samples) -> EncoderInput:
        """Check and convert samples for a fitted model."""
        self._check_fitted()
        return self._prepare_input(X, fitting=False)

    def _to_data_units(self, rows: NDArray[np.float32], dtype: DTypeLike) -> np.ndarray:
        """Undo the standardisation of the decoder's output, which may be overwritten."""
        result = rows.astype(dtype, copy=False)
        result *= self.scale_
        result += self.mean_
        return result

    def _check_codes(self, X: ArrayLike) -> np.ndarray:
        """Return the input of `inverse_transform` as a contiguous matrix of floats."""
        self._check_fitted()
        codes = check_array(X, dtype=[np.float64, np.float32], order="C", ensure_min_features=0)
        if codes.shape[1] != self.n_components_:
            raise ValueError(f"a code has {self.n_components_} values; got {codes.shape[1]}")
        return align_arrays(codes)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, self._min_components, MAX_LAYER_WIDTH)
        check_number("noise", self.noise, low=0)
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1, MAX_BATCH_SIZE)
        check_training_options(self)

    def _state(self) -> State:
        return super()._state() | {"weights": self._weights.arrays()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model._load_network(state)
        return model

    def _load_network(self, state: State) -> None:
        """Load a file's weights by building the whole network, which checks each one's shape."""
        self._check_loaded_sizes()
        self._weights = NetworkParameters(rng=None, stored=state["weights"])
        data = self._dummy_input()
        self._add_layers_and_loss(self._new_network(data.batching(batch_size=1)), data)

    def _check_loaded_sizes(self) -> None:
        """Raise unless a network can be built from the fitted attributes that a file gave."""
        check_number("its scale_", self.scale_, above=1 / MAX_SCALE, high=MAX_SCALE)
        check_integer("its batch_size_", self.batch_size_, 1, MAX_BATCH_SIZE)

    def _dummy_input(self) -> EncoderInput:
        """Return one sample of zeros, of the kind that the fitted model takes."""
        return EncoderInput(np.zeros((1, len(self.mean_)), np.float32), np.float32)


def linear_learning_rate(n_features: int) -> float:
    """Return the default learning rate of a model without hidden layers.

    At the usual rate, such a model misses the weaker components of features with unequal scales.
    But one step of Adam can move a code by about `rate * n_features`, so wide rows keep that rate.
    """
    return min(max(3 / n_features, DEFAULT_LEARNING_RATE), MAX_LINEAR_LEARNING_RATE)


def check_layer_widths(name: str, widths: LayerWidths) -> tuple[int, ...]:
    """Return an option that gives the widths of no layer, one or several, as a tuple."""
    is_sequence = isinstance(widths, list | tuple | range | np.ndarray)
    width_list = list(widths) if is_sequence else [widths]  # type: ignore[arg-type]
    if len(width_list) > MAX_LAYERS:
        raise ValueError(f"{name} must have at most {MAX_LAYERS} widths; got {widths!r:.60}")
    return tuple(check_integer(f"a width in {name}", w, 1, MAX_LAYER_WIDTH) for w in width_list)


def add_hidden_layers(
    network: Network, name: str, x: Activations, widths: Sequence[int]
) -> Activations:
    """Add a dense layer and a ReLU for each width. The layers are called `name_0`, `name_1`, ..."""
    for i, width in enumerate(widths):
        x = network.relu(network.dense(f"{name}_{i}", x, PaddedShape.aligned(width), RELU_GAIN))
    return x


def compute_rows(network: Network, x: Activations) -> NDArray[np.float32]:
    """Run a network on all its samples, and return the activations `x` as flat rows."""
    result = network.output(x)
    network.run()
    _check_no_overflow(result)
    return result.reshape(len(result), -1)


def _check_no_overflow(result: np.ndarray) -> None:
    """Raise if a result is not finite. The input was, so it must have overflowed float32."""
    if not np.isfinite(result).all():
        raise ValueError("X has values too far outside the range of the training data")
