import numpy as np
from numpy.typing import NDArray

def find_lines(
    data: NDArray[np.uint8], start: int, limit: int, line_end: int
) -> NDArray[np.int64]: ...
def parse_text(
    data: NDArray[np.uint8],
    lines: NDArray[np.int64],
    separator: int,
    matrix: NDArray[np.float32],
    key_stops: NDArray[np.int64],
) -> None: ...
def find_keys(
    data: NDArray[np.uint8], start: int, limit: int, key_end: int, payload: int
) -> NDArray[np.int64]: ...
def find_spaced_key(
    data: NDArray[np.uint8], keys: NDArray[np.int64], dim: int
) -> tuple[int, int] | None: ...
def copy_binary(
    data: NDArray[np.uint8], keys: NDArray[np.int64], matrix: NDArray[np.float32]
) -> int: ...
def write_rows(
    text: NDArray[np.uint8],
    keys: NDArray[np.int64],
    matrix: NDArray[np.float32],
    binary: bool,
    separator: int,
) -> NDArray[np.uint8]: ...
