import numpy as np
from numpy.typing import NDArray

def renumber(
    ids: NDArray[np.int32], new_ids: NDArray[np.int32], *, keep_empty_lines: bool
) -> tuple[int, int, NDArray[np.int64]]: ...
def find_document_offsets(
    ids: NDArray[np.int32], empty_documents: NDArray[np.int64], n_keys: int
) -> NDArray[np.int64]: ...
def copy_documents(
    ids: NDArray[np.int32],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> NDArray[np.int32]: ...
