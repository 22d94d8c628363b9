from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

def mean_rows(
    matrix: Any,
    rows: NDArray[np.int32],
    offsets: NDArray[np.int64],
    weights: NDArray[np.float32] | None,
    means: NDArray[np.float32],
    unit_length: bool = False,
) -> None: ...

@disjoint_base
class NgramPooler:
    def __init__(
        self,
        matrix: Any,
        used: NDArray[np.int32] | None,
        shortest: int,
        longest: int,
        n_buckets: int,
        code_points: bool = False,
        skips_unused: bool = False,
    ) -> None: ...
    def mean(self, word: bytes) -> NDArray[np.float32]: ...
    def means(
        self, text: NDArray[np.uint8], offsets: NDArray[np.int64], means: NDArray[np.float32]
    ) -> NDArray[np.int64]: ...
