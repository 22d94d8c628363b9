"""Puts layers together, and runs them over a data set."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.nn import neural
from fastvec._native.sgd import alias
from fastvec.core.memory import aligned_zeros, check_fits_memory
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.nn.batches import Batches
from fastvec.nn.weights import Shape, Weights

THREAD_PRODUCTS = 1 << 20  # in a batch's forward pass; fewer do not pay for another thread
THREAD_STEPS = 4  # likewise
START_COST = 32  # in `THREAD_PRODUCTS`, over a whole run, that repay starting a thread
LEARNING_COST = 3  # of a batch, in forward passes
CALL_PRODUCTS = 1 << 30  # between two looks at the progress bar and Ctrl-C
CALL_BATCHES = 512
POOL_SIZE = 1 << 13  # of the random numbers behind noise and dropout
FILTER_SIZE = 3
NOISE_EXPONENT = 0.75
GATES = {"tanh": 1, "gru": 3}
ROW = Shape.exact()


class Value(NamedTuple):
    """What flows between two layers."""

    tensor: neural.Tensor
    shape: Shape


class Network:
    """Each method adds a layer; `run` then takes samples through all of them, in that order.

    With `learns`, the network can change `weights`, and keeps Adam's moments.
    """

    def __init__(
        self,
        weights: Weights,
        batches: Batches,
        n_threads: int,
        learns: bool = False,
        weight_decay: float = 0,
    ) -> None:
        self.weights, self.batches, self.n_threads = weights, batches, n_threads
        self.learns, self.weight_decay = learns, weight_decay
        self.moments: dict[str, NDArray[np.float32]] = {}
        self._max_samples, self._max_steps = batches.largest()
        self._layout = neural.DatasetSizes(
            batches.n_samples, batches.bounds, self._max_samples, self._max_steps, n_threads
        )
        self._layers: list[neural.Layer] = []
        self._kernel: neural.BatchRunner | None = None
        self._products = self._floats = 0  # for the largest batch

    def read(
        self,
        data: Any,
        mean: Any = None,
        scale: float = 1,
        shape: Shape | None = None,
        per_sample: bool = False,
    ) -> Value:
        """The rows of `(data - mean) / scale`, or those of `SparseRows` as they are."""
        x = self._value(shape or Shape.of(data.shape[1]), per_sample, learns=False)
        if isinstance(data, SparseRows):
            return self._add(neural.SparseInput(neural.CsrInput(*data), x.tensor), x)
        mean = np.zeros(data.shape[1]) if mean is None else mean
        return self._add(neural.DenseInput(data, mean, scale, x.tensor), x)

    def write(self, x: Value) -> NDArray[np.float32]:
        """Return the matrix that `run` fills with the rows of `x`."""
        n_rows = self.batches.n_samples if x.tensor.per_sample else self.batches.n_steps
        check_fits_memory(4 * n_rows * x.shape.size, "the result", "ask for fewer rows at a time")
        result = np.empty((n_rows, math.prod(x.shape.axes)), np.float32)
        self._add(neural.DenseOutput(x.tensor, result), x)
        return result

    def dense(self, name: str, x: Value, shape: Shape, gain: float = 1) -> Value:
        """`gain` is the size of a new layer's outputs, relative to its inputs'."""
        spread = gain / math.sqrt(math.prod(x.shape.axes))
        weights = self._parameter(name, x.shape, shape, spread)
        bias = self._parameter(f"{name}_bias", ROW, shape, 0)
        y = self._value(shape, x.tensor.per_sample)
        layer = neural.Dense(x.tensor, y.tensor, weights, bias)
        return self._add(layer, y, x.shape.size * shape.size)

    def sparse_product(self, name: str, data: SparseRows, width: int, dropout: float = 0) -> Value:
        """`dense` on sparse rows, without a bias."""
        rows, shape = Shape.exact(data.n_columns), Shape.of(width)
        weights = self._parameter(name, rows, shape, 1 / math.sqrt(data.n_columns))
        y = self._value(shape)
        layer = neural.SparseLinear(neural.CsrInput(*data), y.tensor, weights, dropout)
        return self._add(layer, y, (1 + len(data.values) // data.shape[0]) * shape.size)

    def window(
        self,
        name: str,
        tokens: NDArray[np.int32],
        table: tuple[int, int],
        end: int,
        left: int = 0,
        right: int = 0,
        *,
        spread: float,
        dropout: float = 0,
        frozen: NDArray[np.bool_] | None = None,
    ) -> Value:
        """The embeddings of each token's neighbours or, with none, its own: in a row."""
        n_words, dim = table
        weights = self._parameter(name, Shape.exact(n_words), Shape.of(dim), spread)
        y = self._value(Shape.of(max(1, left + right), dim))
        marks = None if frozen is None else frozen.view(np.uint8)
        layer = neural.WindowEmbedding(tokens, y.tensor, weights, left, right, end, dropout, marks)
        return self._add(layer, y)

    def relu(self, x: Value) -> Value:
        return self._add(neural.ReLU(x.tensor), x)

    def corrupt(
        self, x: Value, rng: np.random.Generator | None, dropout: float, noise: float = 0
    ) -> Value:
        """Drop a share of the values, scale up the others, and add Gaussian noise; given `rng`."""
        if rng is None or not (dropout or noise):
            return x
        # A pool has exactly the right share of zeros, and noise with a mean of zero.
        n_dropped = min(round(dropout * POOL_SIZE), POOL_SIZE - 1)
        factors = (rng.permutation(POOL_SIZE) >= n_dropped) / (1 - n_dropped / POOL_SIZE)
        terms = rng.standard_normal(POOL_SIZE)
        terms = (terms - terms.mean()) * (noise / terms.std())
        pools = factors.astype(np.float32), terms.astype(np.float32)
        size = math.prod(x.shape.axes) if noise else x.shape.size
        return self._add(
            neural.DropoutAndNoise(x.tensor, size, *pools, int(rng.integers(2**63))), x
        )

    def convolve(self, name: str, x: Value, n_filters: int, gain: float = 1) -> Value:
        shape = Shape.of(*x.shape.axes[:2], n_filters)
        return self._filter(neural.Convolution, name, x, shape, x.shape, shape, gain)

    def convolve_transposed(self, name: str, x: Value, shape: Shape, gain: float = 1) -> Value:
        return self._filter(neural.TransposedConvolution, name, x, shape, shape, x.shape, gain)

    def pool(self, x: Value) -> Value:
        height, width, channels = x.shape.axes
        y = self._value(Shape.of(-(-height // 2), -(-width // 2), channels))
        return self._add(neural.MaxPool(x.tensor, y.tensor, x.shape.padded), y)

    def unpool(self, x: Value, height: int, width: int) -> Value:
        y = self._value(Shape.of(height, width, x.shape.axes[2]))
        return self._add(neural.Unpool(x.tensor, y.tensor, y.shape.padded), y)

    def repeat(self, x: Value, onto: Value | None = None) -> Value:
        """Give each step its sample's row of `x`, added to `onto` if there is one."""
        y = onto or self._value(x.shape)
        return self._add(neural.RepeatOverSteps(x.tensor, y.tensor, onto is not None), y)

    def recur(self, name: str, x: Value, last: bool = False, initial: Value | None = None) -> Value:
        """Each state, or the `last`, of a cell whose input has the shape (gates, width)."""
        shape = Shape.of(x.shape.axes[1])
        weights = self._parameter(name, shape, x.shape, 1 / math.sqrt(2 * shape.axes[0]))
        bias = self._parameter(f"{name}_bias", ROW, x.shape, 0)
        self._reserve(2 * self._max_steps * (shape.size + x.shape.size))
        y = self._value(shape, per_sample=last)
        layer = neural.Recurrent(x.tensor, y.tensor, weights, bias, initial and initial.tensor)
        self._add(layer, x, shape.size * x.shape.size)
        return y

    def squared_error(self, guess: Value, target: Value) -> None:
        self._add(neural.SquaredError(guess.tensor, target.tensor), guess)

    def softmax(
        self,
        name: str,
        x: Value,
        tokens: NDArray[np.int32],
        counts: NDArray[np.int64],
        n_draws: int | None = None,
    ) -> None:
        """The loss of predicting `tokens`. Training samples the words, unless they are few."""
        rows, is_new = Shape.exact(len(counts)), name not in self.weights.matrices
        weights = self._parameter(name, rows, x.shape, 0.1 / math.sqrt(x.shape.axes[0]))
        bias = self._parameter(f"{name}_bias", rows, Shape.of(1), 0)
        noise = rates = None
        n_scored = len(counts)
        if self.learns:
            shares = np.maximum(counts, 0.5) / counts.sum()
            if is_new:  # start as the unigram model
                self.weights[f"{name}_bias"][:, 0] = np.log(shares)
            if n_draws is not None and 2 * n_draws < len(counts):
                draws = shares**NOISE_EXPONENT / (shares**NOISE_EXPONENT).sum()
                noise = alias.alias_table(draws)
                rates = np.stack([shares, draws], axis=1, dtype=np.float32)
                n_scored = min(n_scored, self._max_steps + n_draws)
            self._reserve(n_scored * self._max_steps)
        layer = neural.SoftmaxCrossEntropy(
            x.tensor, tokens, weights, bias, noise, rates, n_draws or 0
        )
        self._add(layer, x, n_scored * x.shape.size)

    def run(
        self,
        samples: NDArray[np.int64] | None = None,
        rate: Callable[[np.ndarray], np.ndarray] | None = None,
        rng: np.random.Generator | None = None,
        report: Callable[[NDArray[np.float64]], None] = lambda losses: None,
    ) -> NDArray[np.float64]:
        """Return the loss of each of the samples, by default all.

        `rate` turns on learning: it maps the share of the samples that is done to Adam's rate.
        `rng` turns on noise and dropout. `report` gets the losses as they come.
        """
        samples = np.arange(self.batches.n_samples) if samples is None else samples
        edges, losses = self.batches.edges(samples), np.empty(len(samples))
        rates: Any = rate and rate((edges[:-1] + edges[1:]) / (2 * len(samples)))
        seeds: Any = rng and rng.integers(2**64, size=len(edges) - 1, dtype=np.uint64)
        useful = min(self._products // THREAD_PRODUCTS, self._max_steps // THREAD_STEPS)
        n_threads = max(1, min(self.n_threads, useful))
        if self._kernel is None:
            self._kernel = neural.BatchRunner(
                self._layout, self._layers, n_threads, self.weight_decay
            )
        products = self._products * (len(edges) - 1) * (LEARNING_COST if rate else 1)
        n_threads = max(1, min(n_threads, products // (START_COST * THREAD_PRODUCTS)))
        step = max(1, min(CALL_BATCHES, CALL_PRODUCTS * n_threads // (1 + self._products)))
        for first in range(0, len(edges) - 1, step):
            part = edges[first : first + step + 1]
            given = (x if x is None else x[first : first + step] for x in (rates, seeds))
            self._kernel.set_batches(samples, part, losses, *given)
            run_threads(self._kernel.work, range(n_threads), n_threads)
            report(losses[part[0] : part[-1]])
        return losses

    def _filter(
        self, kind: Any, name: str, x: Value, shape: Shape, image: Shape, maps: Shape, gain: float
    ) -> Value:
        taps = Shape(*((FILTER_SIZE, FILTER_SIZE, axes[2]) for axes in image))
        spread = gain / (FILTER_SIZE * math.sqrt(x.shape.axes[2]))
        weights = self._parameter(name, taps, Shape.of(maps.axes[2]), spread)
        bias = self._parameter(f"{name}_bias", ROW, Shape.of(shape.axes[2]), 0)
        self._reserve(self._max_steps * (image.size + 10 * math.prod(image.axes[:2])))
        y = self._value(shape)
        layer = kind(x.tensor, y.tensor, weights, bias, image.padded, FILTER_SIZE)
        return self._add(layer, y, taps.size * maps.size)

    def _parameter(self, name: str, rows: Shape, columns: Shape, spread: float) -> neural.Parameter:
        matrix = self.weights.matrix(name, rows, columns, spread)
        if self.learns:
            self.moments[name] = aligned_zeros((2, *matrix.shape), np.float32)
        return neural.Parameter(matrix, columns.size, self.moments.get(name))

    def _value(self, shape: Shape, per_sample: bool = False, learns: bool = True) -> Value:
        learns = learns and self.learns
        self._reserve((1 + learns) * self._count_rows(per_sample) * shape.size)
        return Value(neural.Tensor(self._layout, shape.size, per_sample, learns), shape)

    def _count_rows(self, per_sample: bool) -> int:
        return self._max_samples if per_sample else self._max_steps

    def _reserve(self, n_floats: int) -> None:
        self._floats += n_floats
        check_fits_memory(4 * self._floats, "one batch", "lower batch_size, or use smaller samples")

    def _add(self, layer: neural.Layer, y: Value, products: int = 0) -> Value:
        self._layers.append(layer)
        self._products += (products + y.shape.size) * self._count_rows(y.tensor.per_sample)
        return y
