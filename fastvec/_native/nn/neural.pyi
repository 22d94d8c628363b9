from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Floats: TypeAlias = NDArray[np.float32]

@disjoint_base
class BufferOwner: ...

@final
class DatasetSizes:
    @property
    def n_samples(self) -> int: ...
    @property
    def n_steps(self) -> int: ...
    @property
    def max_samples(self) -> int: ...
    @property
    def max_steps(self) -> int: ...
    @property
    def max_threads(self) -> int: ...
    def __init__(
        self,
        n_samples: int,
        bounds: NDArray[np.int64] | None,
        max_samples: int,
        max_steps: int,
        max_threads: int,
    ) -> None: ...

@final
class Tensor(BufferOwner):
    @property
    def per_sample(self) -> bool: ...
    def __init__(
        self, sizes: DatasetSizes, size: int, per_sample: bool, requires_grad: bool
    ) -> None: ...

@final
class Parameter(BufferOwner):
    def __init__(self, values: _Floats, width: int, moments: _Floats | None) -> None: ...

@final
class CsrInput:
    def __init__(
        self, starts: NDArray[np.int64], columns: NDArray[np.int32], values: _Floats, n_columns: int
    ) -> None: ...

@disjoint_base
class Layer(BufferOwner): ...

@disjoint_base
class AffineLayer(Layer): ...

@disjoint_base
class LookupLayer(Layer): ...

@disjoint_base
class ConvolutionLayer(AffineLayer): ...

@disjoint_base
class PoolingLayer(Layer): ...

@final
class DenseInput(Layer):
    def __init__(
        self, data: np.ndarray, mean: NDArray[np.float64], scale: float, output: Tensor
    ) -> None: ...

@final
class SparseInput(Layer):
    def __init__(self, data: CsrInput, output: Tensor) -> None: ...

@final
class DenseOutput(Layer):
    def __init__(self, input: Tensor, result: _Floats) -> None: ...

@final
class SparseLinear(LookupLayer):
    def __init__(
        self, data: CsrInput, output: Tensor, weights: Parameter, dropout: float
    ) -> None: ...

@final
class WindowEmbedding(LookupLayer):
    def __init__(
        self,
        tokens: NDArray[np.int32],
        output: Tensor,
        weights: Parameter,
        left: int,
        right: int,
        end_token: int,
        dropout: float,
        frozen: NDArray[np.uint8] | None,
    ) -> None: ...

@final
class Dense(AffineLayer):
    def __init__(
        self, input: Tensor, output: Tensor, weights: Parameter, bias: Parameter
    ) -> None: ...

@final
class ReLU(Layer):
    def __init__(self, tensor: Tensor) -> None: ...

@final
class DropoutAndNoise(Layer):
    def __init__(
        self, tensor: Tensor, size: int, mask_pool: _Floats, noise_pool: _Floats, salt: int
    ) -> None: ...

@final
class Convolution(ConvolutionLayer):
    def __init__(
        self,
        input: Tensor,
        output: Tensor,
        weights: Parameter,
        bias: Parameter,
        shape: tuple[int, ...],
        filter_size: int,
    ) -> None: ...

@final
class TransposedConvolution(ConvolutionLayer):
    def __init__(
        self,
        input: Tensor,
        output: Tensor,
        weights: Parameter,
        bias: Parameter,
        shape: tuple[int, ...],
        filter_size: int,
    ) -> None: ...

@final
class MaxPool(PoolingLayer):
    def __init__(self, input: Tensor, output: Tensor, shape: tuple[int, ...]) -> None: ...

@final
class Unpool(PoolingLayer):
    def __init__(self, input: Tensor, output: Tensor, shape: tuple[int, ...]) -> None: ...

@final
class RepeatOverSteps(Layer):
    def __init__(self, input: Tensor, output: Tensor, accumulate: bool) -> None: ...

@final
class Recurrent(AffineLayer):
    def __init__(
        self,
        input: Tensor,
        output: Tensor,
        weights: Parameter,
        bias: Parameter,
        initial_state: Tensor | None,
    ) -> None: ...

@final
class SquaredError(Layer):
    def __init__(self, prediction: Tensor, target: Tensor) -> None: ...

@final
class SoftmaxCrossEntropy(Layer):
    def __init__(
        self,
        input: Tensor,
        tokens: NDArray[np.int32],
        weights: Parameter,
        bias: Parameter,
        alias_table: NDArray[np.uint32] | None,
        probabilities: _Floats | None,
        n_negatives: int,
    ) -> None: ...

@final
class BatchRunner(BufferOwner):
    def __init__(
        self, sizes: DatasetSizes, layers: list[Layer], n_threads: int, weight_decay: float
    ) -> None: ...
    def set_batches(
        self,
        samples: NDArray[np.int64],
        edges: NDArray[np.int64],
        losses: NDArray[np.float64],
        learning_rates: NDArray[np.float64] | None,
        seeds: NDArray[np.uint64] | None,
    ) -> None: ...
    def work(self, thread: int) -> None: ...
