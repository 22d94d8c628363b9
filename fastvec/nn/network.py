"""Builds a neural network, one layer at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from fastvec._native.nn import neural
from fastvec._native.sgd import alias
from fastvec.core.memory import ceil_div, check_fits_memory
from fastvec.linalg.sparse import SparseRows
from fastvec.nn.layer_stack import Activations, LayerStack
from fastvec.nn.parameters import PaddedShape

NOISE_POOL_SIZE = 1 << 13  # random numbers that are drawn once, and reused for noise and dropout
FILTER_SIZE = 3
NEGATIVE_SAMPLING_EXPONENT = 0.75  # words are drawn in proportion to this power of their count
GATES_PER_CELL = {"tanh": 1, "gru": 3}
ONE_ROW = PaddedShape.packed()  # the shape of a bias's rows


class Network(LayerStack):
    """Each method adds a layer and returns its activations. `run` then applies all the layers.

    A layer called `name` uses the parameters `name` and, if it has a bias, `name_bias`. `gain` is
    the standard deviation of a new layer's outputs, relative to that of its inputs.
    """

    def input(
        self,
        data: np.ndarray | SparseRows,
        mean: NDArray[np.float64] | None = None,
        scale: float = 1,
        *,
        shape: PaddedShape | None = None,
        per_sample: bool = False,
    ) -> Activations:
        """Read the rows of `(data - mean) / scale`, or those of `SparseRows` as they are.

        `data` has a row for each step or, with `per_sample`, for each sample. It is not copied, so
        each `run` sees its values at that time.
        """
        shape = shape or PaddedShape.aligned(data.shape[1])
        x = self._new_activations(shape, per_sample, requires_grad=False)
        if isinstance(data, SparseRows):
            return self._append(neural.SparseInput(neural.CsrInput(*data), x.tensor), x)
        mean = np.zeros(data.shape[1]) if mean is None else mean
        return self._append(neural.DenseInput(data, mean, scale, x.tensor), x)

    def output(self, x: Activations) -> NDArray[np.float32]:
        """Return an array of shape `(n_rows, *x.shape.axes)`, which `run` fills with `x`."""
        n_rows = self.batching.n_samples if x.tensor.per_sample else self.batching.n_steps
        check_fits_memory(4 * n_rows * x.shape.size, "the result", "ask for fewer rows at a time")
        # The kernel copies the start of each row, so any padding between values is copied too.
        copied_axes = x.shape.axes if len(x.shape.axes) == 1 else x.shape.padded
        result = np.empty((n_rows, *copied_axes), np.float32)
        self._append(neural.DenseOutput(x.tensor, result.reshape(n_rows, -1)), x)
        return result[..., : x.shape.axes[-1]]

    def dense(self, name: str, x: Activations, shape: PaddedShape, gain: float = 1) -> Activations:
        """Add a fully connected layer, whose output has `shape`."""
        weights = self._parameter(name, x.shape, shape, gain / math.sqrt(x.shape.n_values))
        bias = self._parameter(f"{name}_bias", ONE_ROW, shape, init_std=0)
        y = self._new_activations(shape, x.tensor.per_sample)
        layer = neural.Dense(x.tensor, y.tensor, weights, bias)
        return self._append(layer, y, work_per_row=x.shape.size * shape.size)

    def sparse_linear(
        self, name: str, data: SparseRows, width: int, dropout: float = 0
    ) -> Activations:
        """Add a fully connected layer without a bias, which reads only the entries of `data`."""
        shape = PaddedShape.aligned(width)
        rows = PaddedShape.packed(data.n_columns)
        weights = self._parameter(name, rows, shape, init_std=1 / math.sqrt(data.n_columns))
        y = self._new_activations(shape)
        layer = neural.SparseLinear(neural.CsrInput(*data), y.tensor, weights, dropout)
        entries_per_row = 1 + len(data.values) // data.shape[0]
        return self._append(layer, y, work_per_row=entries_per_row * shape.size)

    def embedding(
        self,
        name: str,
        tokens: NDArray[np.int32],
        *,
        n_words: int,
        dim: int,
        end_token: int,
        init_std: float,
        left: int = 0,
        right: int = 0,
        dropout: float = 0,
        frozen: NDArray[np.bool_] | None = None,
    ) -> Activations:
        """Look up the `left` tokens before each token and the `right` after it, or else its own.

        `end_token` closes each line, and pads a window that reaches outside its line. `dropout` is
        the probability of hiding a whole token, and `frozen` marks the words that are not trained.
        """
        weights = self._parameter(
            name, PaddedShape.packed(n_words), PaddedShape.aligned(dim), init_std
        )
        y = self._new_activations(PaddedShape.aligned(max(1, left + right), dim))
        frozen_bytes = None if frozen is None else frozen.view(np.uint8)
        layer = neural.WindowEmbedding(
            tokens, y.tensor, weights, left, right, end_token, dropout, frozen_bytes
        )
        return self._append(layer, y)

    def relu(self, x: Activations) -> Activations:
        """Replace `x` by max(x, 0), in place."""
        return self._append(neural.ReLU(x.tensor), x)

    def dropout_and_noise(
        self, x: Activations, rng: np.random.Generator | None, dropout: float, noise_std: float = 0
    ) -> Activations:
        """Zero a fraction `dropout` of `x`, scale up the rest, and add Gaussian noise, in place.

        Without an `rng`, as in prediction, no layer is added.
        """
        if rng is None or not (dropout or noise_std):
            return x
        # The pools have exactly the right fraction of zeros, and exactly the right mean and spread.
        n_dropped = min(round(dropout * NOISE_POOL_SIZE), NOISE_POOL_SIZE - 1)
        mask = (rng.permutation(NOISE_POOL_SIZE) >= n_dropped) / (1 - n_dropped / NOISE_POOL_SIZE)
        noise = rng.standard_normal(NOISE_POOL_SIZE)
        noise = (noise - noise.mean()) * (noise_std / noise.std())
        layer = neural.DropoutAndNoise(
            x.tensor,
            size=x.shape.n_values if noise_std else x.shape.size,  # Padding must get no noise.
            mask_pool=mask.astype(np.float32),
            noise_pool=noise.astype(np.float32),
            salt=int(rng.integers(2**63)),
        )
        return self._append(layer, x)

    def convolution(
        self, name: str, x: Activations, n_filters: int, gain: float = 1
    ) -> Activations:
        """Add a 3 × 3 convolution, which keeps the height and width of the images `x`."""
        shape = PaddedShape.aligned(*x.shape.axes[:2], n_filters)
        return self._convolution(name, x, shape, gain, transposed=False)

    def transposed_convolution(
        self, name: str, x: Activations, shape: PaddedShape, gain: float = 1
    ) -> Activations:
        """Add a transposed 3 × 3 convolution, from the feature maps `x` to images of `shape`."""
        return self._convolution(name, x, shape, gain, transposed=True)

    def max_pool(self, x: Activations) -> Activations:
        """Add 2 × 2 max pooling, which halves the height and width, rounding up."""
        height, width, channels = x.shape.axes
        shape = PaddedShape.aligned(ceil_div(height, 2), ceil_div(width, 2), channels)
        y = self._new_activations(shape)
        return self._append(neural.MaxPool(x.tensor, y.tensor, x.shape.padded), y)

    def unpool(self, x: Activations, height: int, width: int) -> Activations:
        """Repeat each pixel 2 × 2 times, up to the `height` and `width` from before the pooling."""
        y = self._new_activations(PaddedShape.aligned(height, width, x.shape.axes[2]))
        return self._append(neural.Unpool(x.tensor, y.tensor, y.shape.padded), y)

    def repeat_over_steps(self, x: Activations, add_to: Activations | None = None) -> Activations:
        """Give each step its sample's row of `x`: as new activations, or added to `add_to`."""
        y = add_to or self._new_activations(x.shape)
        layer = neural.RepeatOverSteps(x.tensor, y.tensor, accumulate=add_to is not None)
        return self._append(layer, y)

    def recurrent(
        self,
        name: str,
        x: Activations,
        *,
        last_only: bool = False,
        initial_state: Activations | None = None,
    ) -> Activations:
        """Add a recurrent layer, and return its state at each step or, with `last_only`, the last.

        `x` has been through the cell's input weights, and has the shape (n_gates, state_width).
        """
        state_width = x.shape.axes[1]
        state_shape = PaddedShape.aligned(state_width)
        weights = self._parameter(name, state_shape, x.shape, 1 / math.sqrt(2 * state_width))
        bias = self._parameter(f"{name}_bias", ONE_ROW, x.shape, init_std=0)
        # The layer keeps each step's previous state and its projection, with their gradients.
        self._reserve_floats(2 * self._max_steps * (state_shape.size + x.shape.size))
        y = self._new_activations(state_shape, per_sample=last_only)
        initial = None if initial_state is None else initial_state.tensor
        layer = neural.Recurrent(x.tensor, y.tensor, weights, bias, initial)
        self._append(layer, x, work_per_row=state_shape.size * x.shape.size)
        return y

    def squared_error(self, prediction: Activations, target: Activations) -> None:
        """End the network with a loss: each step's squared distance from its target."""
        self._append(neural.SquaredError(prediction.tensor, target.tensor), prediction)

    def softmax_cross_entropy(
        self,
        name: str,
        x: Activations,
        tokens: NDArray[np.int32],
        counts: NDArray[np.int64],
        n_negatives: int | None = None,
    ) -> None:
        """End the network with a softmax over the words, and the loss -log P(each step's token).

        `counts` has each word's count in the training text. Training uses a sampled softmax with
        `n_negatives` negative samples a batch, unless there are at most twice as many words.
        """
        n_words = len(counts)
        rows = PaddedShape.packed(n_words)
        is_new = name not in self.parameters.matrices
        weights = self._parameter(name, rows, x.shape, init_std=0.1 / math.sqrt(x.shape.n_values))
        bias = self._parameter(f"{name}_bias", rows, PaddedShape.aligned(1), init_std=0)
        alias_table = probabilities = None
        max_candidates = n_words
        if self.trainable:
            unigram = np.maximum(counts, 0.5) / counts.sum()
            if is_new:  # Start as the unigram model.
                self.parameters[f"{name}_bias"][:, 0] = np.log(unigram)
            if n_negatives is not None and 2 * n_negatives < n_words:
                smoothed = unigram**NEGATIVE_SAMPLING_EXPONENT
                smoothed /= smoothed.sum()
                alias_table = alias.alias_table(smoothed)
                probabilities = np.stack([unigram, smoothed], axis=1, dtype=np.float32)
                max_candidates = min(n_words, self._max_steps + n_negatives)
            self._reserve_floats(max_candidates * self._max_steps)  # the logits' gradients
        layer = neural.SoftmaxCrossEntropy(
            x.tensor, tokens, weights, bias, alias_table, probabilities, n_negatives or 0
        )
        self._append(layer, x, work_per_row=max_candidates * x.shape.size)

    def _convolution(
        self, name: str, x: Activations, shape: PaddedShape, gain: float, transposed: bool
    ) -> Activations:
        """Add a convolution from images to feature maps, or its transpose. The output has `shape`.

        Either way, the weights have a row for each value of an image's patch, and a column a map.
        """
        image, maps = (shape, x.shape) if transposed else (x.shape, shape)
        patch = PaddedShape(
            axes=(FILTER_SIZE, FILTER_SIZE, image.axes[2]),
            padded=(FILTER_SIZE, FILTER_SIZE, image.padded[2]),
        )
        init_std = gain / (FILTER_SIZE * math.sqrt(x.shape.axes[2]))
        weights = self._parameter(name, patch, PaddedShape.aligned(maps.axes[2]), init_std)
        bias_shape = PaddedShape.aligned(shape.axes[2])
        bias = self._parameter(f"{name}_bias", ONE_ROW, bias_shape, init_std=0)
        # The layer keeps a padded copy of each image, and tables of offsets for each pixel.
        self._reserve_floats(self._max_steps * (image.size + 10 * math.prod(image.axes[:2])))
        y = self._new_activations(shape)
        layer_class = neural.TransposedConvolution if transposed else neural.Convolution
        layer = layer_class(x.tensor, y.tensor, weights, bias, image.padded, FILTER_SIZE)
        return self._append(layer, y, work_per_row=patch.size * maps.size)
