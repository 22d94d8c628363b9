"""The binary tree of the hierarchical softmax."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import huffman


class HuffmanTree(NamedTuple):
    """A tree with a leaf for each word, stored as the last step to each word and inner node.

    A step is `2 * parent + branch`, where the parent is an inner node and the branch is 0 or 1.
    """

    word_steps: NDArray[np.int32]
    node_steps: NDArray[np.int32]

    @classmethod
    def from_counts(cls, counts: NDArray[np.int64], nodes_win_ties: bool = False) -> "HuffmanTree":
        """Return the tree with the shortest mean path. The counts must not rise.

        With `nodes_win_ties`, it is the very tree that fastText builds.
        """
        return cls(*huffman.huffman_tree(counts, nodes_win_ties))

    @classmethod
    def from_paths(cls, offsets: NDArray[np.int64], steps: NDArray[np.int64]) -> "HuffmanTree":
        """Return the tree that has these `paths`. They come from a file, and so are checked."""
        n_nodes = len(offsets) - 2
        if (np.diff(offsets) < 1).any() or not ((steps >= 0) & (steps < 2 * n_nodes)).all():
            raise ValueError("the tree is damaged")
        # Each step leads to the node of the next one. The next path starts at the root, to which
        # no step leads.
        node_steps = np.zeros(n_nodes, np.int32)
        node_steps[steps[1:] >> 1] = steps[:-1]
        node_steps[0] = 0
        tree = cls(steps[offsets[1:] - 1].astype(np.int32), node_steps)
        found_offsets, found_steps = tree.paths()
        if not (np.array_equal(found_offsets, offsets) and np.array_equal(found_steps, steps)):
            raise ValueError("the tree is damaged")
        return tree

    def paths(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """Return `(offsets, steps)`: word `i` is reached by `steps[offsets[i]:offsets[i + 1]]`."""
        return huffman.tree_paths(self.word_steps, self.node_steps)

    def with_new_leaves(self, counts: NDArray[np.int64]) -> "HuffmanTree":
        """Return a tree with a leaf for every count, in which the old nodes keep their meaning.

        For each new word, the leaf of a rare word is split into a new node with both words below.
        """
        tree = self
        while (n_leaves := len(tree.word_steps)) < len(counts):
            # A leaf's depth counts too, or each update would split the same leaves again.
            depths = np.diff(tree.paths()[0])
            split_costs = depths + 2 * np.log2(counts[:n_leaves])
            split_words = np.argsort(split_costs, kind="stable")[: len(counts) - n_leaves]
            new_nodes = n_leaves - 1 + np.arange(len(split_words), dtype=np.int32)
            tree = HuffmanTree(
                word_steps=np.concatenate([tree.word_steps, 2 * new_nodes + 1]),
                node_steps=np.concatenate([tree.node_steps, tree.word_steps[split_words]]),
            )
            tree.word_steps[split_words] = 2 * new_nodes
        return tree

    def with_only_leaves(
        self, is_kept: NDArray[np.bool_]
    ) -> tuple["HuffmanTree", NDArray[np.bool_]]:
        """Return the tree of at least two of the words, and which of the old nodes it still has.

        A node stays, with its meaning, if it has a kept word below each of its branches.
        """
        offsets, steps = self.paths()
        depths = np.diff(offsets)
        steps = steps[is_kept.repeat(depths)].astype(np.int64)
        is_taken = np.bincount(steps, minlength=2 * len(self.node_steps)) > 0
        is_node_kept = is_taken[::2] & is_taken[1::2]
        is_step_kept = is_node_kept[steps >> 1]
        new_offsets = np.append([0], is_step_kept.cumsum()[depths[is_kept].cumsum() - 1])
        steps = steps[is_step_kept]
        new_nodes = is_node_kept.cumsum() - 1
        return self.from_paths(new_offsets, 2 * new_nodes[steps >> 1] + (steps & 1)), is_node_kept
