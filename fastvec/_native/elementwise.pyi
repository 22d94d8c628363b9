import numpy as np
from numpy.typing import NDArray

CONTRASTS: list[str]

def cosines(block: np.ndarray, offsets: np.ndarray, scale: float) -> None: ...
def contrast(block: np.ndarray, slopes: NDArray[np.float64], name: str, alpha: float) -> None: ...
