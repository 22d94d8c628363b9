"""What the three autoencoders share."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.memory import align_arrays
from fastvec.core.progress import Progress
from fastvec.core.random import Seed, make_generator
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.linalg.matmul import result_dtype
from fastvec.nn.batches import Batches
from fastvec.nn.network import Network, Value
from fastvec.nn.scaling import MAX_SCALE, mean_and_scale, shrink_outliers
from fastvec.nn.training import MAX_BATCH, MAX_WIDTH, Task, check_training, hold_out, train
from fastvec.nn.weights import Shape, Weights

T = TypeVar("T", bound="BaseAutoencoder")
Widths = int | Sequence[int] | None
Generator = np.random.Generator | None

LEAST_EPOCHS, LEAST_STEPS = 20, 3000
MAX_LAYERS = 32
MAX_NOISE = 1000  # times the data's spread
RELU_GAIN = math.sqrt(2)
LAST_GAIN = 0.3  # an untrained model answers with little more than the mean


class Data(NamedTuple):
    """Rows as the layers read them. `bounds` groups them into sequences."""

    rows: Any
    dtype: Any  # of results
    bounds: NDArray[np.int64] | None = None

    def batches(self, size: int) -> Batches:
        n_samples = self.rows.shape[0] if self.bounds is None else len(self.bounds) - 1
        return Batches(n_samples, self.bounds, size)


@dataclass(eq=False, repr=False)
class BaseAutoencoder(SklearnTransformer):
    """An encoder and a decoder, trained with Adam to reproduce the input through a code.

    A `random_state` gives the same model with any number of threads.

    Attributes:
        n_components: the length of a code.
        noise: for denoising, the standard deviation of Gaussian noise that is added to the input
            in training, in the data's own units.
        dropout: for denoising, the share of the input's values that is hidden in training.
        epochs: the most passes; None is 20, or more for few samples.
        batch_size: None suits the data.
        learning_rate: the peak, from which the rate falls to zero; None suits the model.
        validation_fraction: samples held out; "auto" is 10%, up to 5,000, or none of under 100.
        patience: stop after so many epochs without a better held-out loss; None is a quarter of
            the epochs. The best epoch is kept.
        loss_curve_: the mean squared error of a value in each epoch; for tokens, -log P.
        validation_curve_: the same for the held-out samples, after each epoch.
        mean_, scale_: the network sees `(X - mean_) / scale_`.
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
    _fewest_components: ClassVar[int] = 1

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

    def fit(self: T, X: Any, y: Any = None) -> T:
        """Learn to reproduce clean `X`. An earlier fit is replaced only on success."""
        with self._fitting():
            self.n_components_ = int(self.n_components)
            data, rng = self._read(X, fitting=True), make_generator(self.random_state)
            if self.noise > MAX_NOISE * self.scale_:
                raise ValueError(
                    f"noise={self.noise:g} drowns data whose spread is {self.scale_:g}; "
                    "noise is in the data's own units"
                )
            self.batch_size_ = int(self.batch_size or self._usual_batch_size())
            self.learning_rate_ = float(self.learning_rate or self._usual_rate())
            self._weights, batches = Weights(rng), data.batches(self.batch_size_)
            network = Network(self._weights, batches, count_threads(self.n_jobs), learns=True)
            self._add_loss(network, data, rng)
            split = hold_out(batches.n_samples, self.validation_fraction, rng)
            task = Task(
                self.learning_rate_,
                LEAST_EPOCHS,
                LEAST_STEPS,
                self._ignorant_loss(data),
                self._loss_unit(),
                noisy_validation=True,
            )
            self.loss_curve_, self.validation_curve_ = train(network, self, task, *split, rng)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return a code for each sample."""
        data = self._read_fitted(X)
        network = self._network(data.batches(self.batch_size_))
        return self._result(network, self._encode(network, data)).astype(data.dtype, copy=False)

    def inverse_transform(self, X: Any) -> Any:
        """Return the sample that each code stands for."""
        codes = self._read_codes(X)
        network = self._network(Batches(len(codes), None, self.batch_size_))
        rows = self._result(network, self._decode(network, network.read(codes)))
        return self._restore(rows, codes.dtype)

    def reconstruct(self, X: Any) -> Any:
        """Encode and decode, which denoises."""
        return self.inverse_transform(np.asarray(self.transform(X)))

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Return minus each sample's mean squared error, which is low for an outlier."""
        return self._scores(self._read_fitted(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`: higher is better."""
        return float(self.score_samples(X).mean())

    @property
    def weights_(self) -> dict[str, NDArray[np.float32]]:
        """Each layer's weights, with the axes of its input and then those of its output."""
        self._check_fitted()
        return self._weights.arrays()

    def _read(self, X: Any, fitting: bool) -> Data:
        """Check samples. If `fitting`, also set the attributes that depend on them."""
        raise NotImplementedError

    def _encode(self, network: Network, data: Data, rng: Generator = None) -> Value:
        """Add the layers from the data to the code; with `rng`, noise and dropout too."""
        raise NotImplementedError

    def _decode(self, network: Network, code: Value) -> Value:
        raise NotImplementedError

    def _blank(self) -> Data:
        """Return any one sample."""
        return Data(np.zeros((1, len(self.mean_)), np.float32), np.float32)

    def _usual_batch_size(self) -> int:
        return 128

    def _usual_rate(self) -> float:
        return 0.004

    def _add_loss(self, network: Network, data: Data, rng: Generator = None) -> None:
        guess = self._decode(network, self._encode(network, data, rng))
        network.squared_error(guess, network.read(data.rows, self.mean_, self.scale_))

    def _ignorant_loss(self, data: Data) -> float:
        """Return a step's loss under a model that answers with `mean_`."""
        return len(self.mean_)

    def _loss_unit(self) -> float:
        """Return the factor from the network's loss to one in the data's units."""
        return self.scale_**2 / len(self.mean_)

    def _scores(self, data: Data) -> NDArray[np.float64]:
        network = self._network(data.batches(self.batch_size_))
        self._add_loss(network, data)
        return -_finite(network.run()) * self._loss_unit()

    def _dense_data(self, X: np.ndarray, fitting: bool, bounds: Any = None) -> Data:
        dtype = X.dtype if X.dtype == np.uint8 else np.result_type(X, np.float32)
        rows = np.require(X, dtype if dtype.itemsize < 8 else np.float64, ["C", "ALIGNED"])
        if fitting:
            rows = shrink_outliers(rows, bounds)
            self.mean_, self.scale_ = mean_and_scale(rows)
        return Data(rows, result_dtype(X), bounds)

    def _restore(self, rows: NDArray[np.float32], dtype: Any) -> np.ndarray:
        result = rows.astype(dtype, copy=False)
        result *= self.scale_
        result += self.mean_
        return result

    def _add_input(self, network: Network, data: Data, rng: Generator, shape: Any = None) -> Value:
        x = network.read(data.rows, self.mean_, self.scale_, shape)
        return network.corrupt(x, rng, self.dropout, self.noise / self.scale_)

    def _read_fitted(self, X: Any) -> Data:
        self._check_fitted()
        return self._read(X, fitting=False)

    def _read_codes(self, X: Any) -> np.ndarray:
        self._check_fitted()
        codes = check_array(X, dtype=[np.float64, np.float32], order="C", ensure_min_features=0)
        if codes.shape[1] != self.n_components_:
            raise ValueError(f"a code has {self.n_components_} values; got {codes.shape[1]}")
        return align_arrays(codes)

    def _network(self, batches: Batches) -> Network:
        return Network(self._weights, batches, count_threads(self.n_jobs))

    def _result(self, network: Network, x: Value) -> NDArray[np.float32]:
        rows = network.write(x)
        network.run()
        return _finite(rows)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, self._fewest_components, MAX_WIDTH)
        check_number("noise", self.noise, low=0)
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1, MAX_BATCH)
        check_training(self)

    def _state(self) -> State:
        return super()._state() | {"weights": self._weights.arrays()}

    @classmethod
    def _from_state(cls, state: State) -> Any:
        model = super()._from_state(state)
        model._load(state)
        return model

    def _load(self, state: State) -> None:
        check_number("its scale_", self.scale_, above=1 / MAX_SCALE, high=MAX_SCALE)
        check_integer("its batch_size_", self.batch_size_, 1, MAX_BATCH)
        self._weights, data = Weights(None, state["weights"]), self._blank()
        self._add_loss(self._network(data.batches(1)), data)  # checks every matrix's shape


def widths(name: str, given: Widths) -> tuple[int, ...]:
    """Return the widths of some layers, given one or several."""
    listed = list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
    if not 0 < len(listed) <= MAX_LAYERS:
        raise ValueError(f"{name} must have 1 to {MAX_LAYERS} widths; got {given!r:.60}")
    return tuple(check_integer(f"a width in {name}", width, 1, MAX_WIDTH) for width in listed)


def add_hidden(network: Network, name: str, x: Value, sizes: Sequence[int]) -> Value:
    for i, size in enumerate(sizes):
        x = network.relu(network.dense(f"{name}_{i}", x, Shape.of(size), RELU_GAIN))
    return x


def _finite(result: np.ndarray) -> Any:
    if not np.isfinite(result).all():
        raise ValueError("X has values too far outside the range of the training data")
    return result
