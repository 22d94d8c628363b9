"""The binary tree of the hierarchical objective."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import huffman


class HuffmanTree(NamedTuple):
    """The step, `2 * node + branch`, that leads to each word and to each inner node."""

    word_steps: NDArray[np.int32]
    node_steps: NDArray[np.int32]

    @classmethod
    def huffman(cls, counts: NDArray[np.int64]) -> "HuffmanTree":
        return cls(*huffman.huffman_tree(counts))

    def paths(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """Return `(offsets, steps)`: word `i` is reached by `steps[offsets[i]:offsets[i + 1]]`."""
        return huffman.tree_paths(*self)

    def grown(self, counts: NDArray[np.int64]) -> "HuffmanTree":
        """Return a tree with a leaf for every count, in which the old nodes keep their meaning.

        Each new word shares the place of a rare one, under a new node.
        """
        tree = self
        while (n := len(tree.word_steps)) < len(counts):
            # Depth counts too, or each update would split the same leaves again.
            costs = np.diff(tree.paths()[0]) + 2 * np.log2(counts[:n])
            hosts = np.argsort(costs, kind="stable")[: len(counts) - n]
            branches = 2 * np.arange(n - 1, n - 1 + len(hosts), dtype=np.int32)
            node_steps = np.concatenate([tree.node_steps, tree.word_steps[hosts]])
            tree = HuffmanTree(np.concatenate([tree.word_steps, branches + 1]), node_steps)
            tree.word_steps[hosts] = branches
        return tree
