import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

class Layout:
    n_samples: int
    n_steps: int
    max_samples: int
    max_steps: int
    max_threads: int
    def __init__(
        self,
        n_samples: int,
        bounds: NDArray[np.int64] | None,
        max_samples: int,
        max_steps: int,
        max_threads: int,
    ) -> None: ...

class Tensor:
    per_sample: bool
    def __init__(self, layout: Layout, size: int, per_sample: bool, learns: bool) -> None: ...

class Parameter:
    def __init__(self, values: _Floats, width: int, moments: _Floats | None) -> None: ...

class Sparse:
    def __init__(
        self, starts: NDArray[np.int64], columns: NDArray[np.int32], values: _Floats, n_columns: int
    ) -> None: ...

class Layer: ...

class Read(Layer):
    def __init__(
        self, data: np.ndarray, mean: NDArray[np.float64], scale: float, output: Tensor
    ) -> None: ...

class ReadSparse(Layer):
    def __init__(self, data: Sparse, output: Tensor) -> None: ...

class Write(Layer):
    def __init__(self, input: Tensor, data: _Floats) -> None: ...

class SparseProduct(Layer):
    def __init__(
        self, data: Sparse, output: Tensor, weights: Parameter, dropout: float
    ) -> None: ...

class Window(Layer):
    def __init__(
        self,
        tokens: NDArray[np.int32],
        output: Tensor,
        weights: Parameter,
        left: int,
        right: int,
        end: int,
        dropout: float,
        frozen: NDArray[np.uint8] | None,
    ) -> None: ...

class Dense(Layer):
    def __init__(
        self, input: Tensor, output: Tensor, weights: Parameter, bias: Parameter
    ) -> None: ...

class Rectify(Layer):
    def __init__(self, tensor: Tensor) -> None: ...

class Corrupt(Layer):
    def __init__(
        self, tensor: Tensor, size: int, factors: _Floats, terms: _Floats, salt: int
    ) -> None: ...

class Filters(Layer):
    def __init__(
        self,
        input: Tensor,
        output: Tensor,
        weights: Parameter,
        bias: Parameter,
        shape: tuple[int, ...],
        size: int,
    ) -> None: ...

class Convolution(Filters): ...
class TransposedConvolution(Filters): ...

class Halving(Layer):
    def __init__(self, input: Tensor, output: Tensor, shape: tuple[int, ...]) -> None: ...

class MaxPool(Halving): ...
class Unpool(Halving): ...

class Repeat(Layer):
    def __init__(self, input: Tensor, output: Tensor, add: bool) -> None: ...

class Recurrence(Layer):
    def __init__(
        self,
        input: Tensor,
        output: Tensor,
        weights: Parameter,
        bias: Parameter,
        initial: Tensor | None,
    ) -> None: ...

class SquaredError(Layer):
    def __init__(self, guess: Tensor, target: Tensor) -> None: ...

class Softmax(Layer):
    def __init__(
        self,
        input: Tensor,
        tokens: NDArray[np.int32],
        weights: Parameter,
        bias: Parameter,
        noise: NDArray[np.uint32] | None,
        rates: _Floats | None,
        n_draws: int,
    ) -> None: ...

class Network:
    def __init__(
        self, layout: Layout, layers: list[Layer], n_threads: int, weight_decay: float
    ) -> None: ...
    def start(
        self,
        samples: NDArray[np.int64],
        edges: NDArray[np.int64],
        losses: NDArray[np.float64],
        rates: NDArray[np.float64] | None,
        seeds: NDArray[np.uint64] | None,
    ) -> None: ...
    def work(self, thread: int) -> None: ...
