import numpy as np

def add_product(
    large: np.ndarray,
    origin: np.ndarray | None,
    factor: np.ndarray,
    result: np.ndarray,
    offset: np.ndarray | None = None,
) -> None: ...
