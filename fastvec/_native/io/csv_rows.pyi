import numpy as np

def find_rows(data: np.ndarray, separator: int, line_end: int) -> np.ndarray: ...
def parse_rows(
    data: np.ndarray,
    rows: np.ndarray,
    separator: int,
    point: int,
    places: np.ndarray,
    matrix: np.ndarray,
    spans: np.ndarray,
) -> tuple[int, int] | None: ...
