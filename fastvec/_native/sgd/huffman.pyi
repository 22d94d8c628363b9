import numpy as np
from numpy.typing import NDArray

def huffman_tree(
    counts: NDArray[np.int64], nodes_win_ties: bool = False
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
def tree_paths(
    word_steps: NDArray[np.int32], node_steps: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]: ...
