"""A dense factor whose rows are rounded to bytes, which a sparse product reads much faster."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg import quantized_matmul as kernel
from fastvec.core.memory import aligned_empty
from fastvec.linalg.sparse import SparseRows

MIN_BYTES = 1 << 21  # A smaller factor stays in the cache as floats, so its product is exact.


@dataclass(frozen=True)
class QuantizedRows:
    """A matrix with a byte for each value, and a scale for each row.

    A value is off by at most 1/254 of the largest in its row. Slicing gives a view of some rows.
    """

    codes: NDArray[np.uint8]
    scales: NDArray[np.float32]

    @classmethod
    def empty(cls, n_rows: int, width: int) -> QuantizedRows:
        """Return rows to be assigned. The `width` must fill whole cache lines of floats."""
        return cls(aligned_empty((n_rows, width), np.uint8), np.empty(n_rows, np.float32))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""
        return self.codes.shape

    def __getitem__(self, rows: slice) -> QuantizedRows:
        return QuantizedRows(self.codes[rows], self.scales[rows])

    def assign(self, values: NDArray[np.float32], factors: NDArray[np.float32]) -> None:
        """Overwrite the rows with `values`, each row of which is multiplied by its factor."""
        kernel.quantize(values, self.codes, self.scales)
        self.scales[:] *= factors

    def multiply(self, sparse: SparseRows, out: NDArray[np.float32], *, adds: bool) -> None:
        """Set `out` to `sparse @ self`, or with `adds` add that to it."""
        if sparse.n_columns != len(self.codes):
            raise ValueError(f"cannot multiply shapes {sparse.shape} and {self.shape}")
        kernel.multiply(*sparse[:3], self.codes, self.scales, out, adds)


def is_worth_quantizing(dense: np.ndarray) -> bool:
    """Return whether a sparse product with this factor is faster if the factor is rounded."""
    return kernel.IS_FASTER_THAN_FLOATS and dense.nbytes >= MIN_BYTES
