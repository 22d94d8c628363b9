"""A product-quantised matrix (Jégou, Douze and Schmid 2011), as fastText's `.ftz` files hold it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec.core.memory import aligned_zeros, ceil_div, check_fits_memory, row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import MAX_DIM, check_integer

N_CENTROIDS = 256


@dataclass(frozen=True, eq=False)
class QuantizedRows:
    """Rows that are cut into parts of `dsub` columns, each stored as the number of a centroid.

    Indexing picks rows and leaves them quantised. `np.asarray` decodes them to float32.

    Attributes:
        dim: the number of columns. The last part may have fewer than `dsub`.
        codes: `(n_rows, n_parts)`.
        centroids: `(n_parts, 256, dsub)`, with zeros past the last column.
        norm_codes, norms: row `i` is multiplied by `norms[norm_codes[i]]`, unless both are None.
    """

    dim: int
    codes: NDArray[np.uint8]
    centroids: NDArray[np.float32]
    norm_codes: NDArray[np.uint8] | None = None
    norms: NDArray[np.float32] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.dim

    @property
    def dsub(self) -> int:
        return self.centroids.shape[2]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> QuantizedRows:
        norm_codes = None if self.norm_codes is None else self.norm_codes[rows]
        return replace(self, codes=self.codes[rows], norm_codes=norm_codes)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        check_fits_memory(4 * len(self) * self.dim, "the decoded rows", "prune the model")
        matrix = np.empty(self.shape, np.float32)
        table = self.centroids.reshape(-1, self.dsub)
        first_centroids = np.arange(0, len(table), N_CENTROIDS)
        for rows in row_blocks(*self.shape):
            parts = table.take(self.codes[rows] + first_centroids, axis=0)
            matrix[rows] = parts.reshape(len(parts), -1)[:, : self.dim]
            if self.norms is not None and self.norm_codes is not None:
                matrix[rows] *= self.norms[self.norm_codes[rows], None]
        return matrix

    def state(self) -> State:
        """Return the parts as both kinds of file hold them: the centroids flat, with no padding."""
        last = self.centroids[-1, :, : self.dim - (len(self.centroids) - 1) * self.dsub]
        return {
            "dim": self.dim,
            "dsub": self.dsub,
            "codes": self.codes,
            "centroids": np.append(self.centroids[:-1], last),
            "norm_codes": self.norm_codes,
            "norms": self.norms,
        }

    @classmethod
    def from_state(cls, state: State) -> QuantizedRows:
        """Check and join the parts that `state` gives."""
        dim = check_integer("the number of quantised columns", state["dim"], 1, MAX_DIM)
        dsub = min(check_integer("dsub", state["dsub"], 1), dim)
        n_parts = ceil_div(dim, dsub)
        codes = check_stored_array(state["codes"], np.uint8, None, n_parts)
        flat = check_stored_array(state["centroids"], np.float32, N_CENTROIDS * dim)
        norm_codes = state["norm_codes"]
        norms = state["norms"]
        largest_norm = 1.0
        if norm_codes is not None or norms is not None:
            check_stored_array(norm_codes, np.uint8, len(codes))
            largest_norm = float(np.abs(check_stored_array(norms, np.float32, N_CENTROIDS)).max())
        if not float(np.abs(flat).max()) * largest_norm <= float(np.finfo(np.float32).max):
            raise ValueError("its quantised rows hold NaN or infinity")
        n_whole = (n_parts - 1) * N_CENTROIDS * dsub
        last = flat[n_whole:].reshape(N_CENTROIDS, -1)
        centroids = np.zeros((n_parts, N_CENTROIDS, dsub), np.float32)
        centroids.reshape(-1)[:n_whole] = flat[:n_whole]
        centroids[-1, :, : last.shape[1]] = last
        return cls(dim, codes, centroids, norm_codes, norms)


Rows = NDArray[np.float32] | QuantizedRows


def transform_rows(rows: Rows, matrix: np.ndarray | None = None) -> NDArray[np.float32]:
    """Return `rows @ matrix`, or the rows themselves, as float32 that starts on a cache line."""
    width = rows.shape[1] if matrix is None else matrix.shape[1]
    result = aligned_zeros((len(rows), width), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # Whoever reads such a value refuses it.
        for block in row_blocks(*rows.shape):
            values = np.asarray(rows[block])
            result[block] = values if matrix is None else values @ matrix
    return result
