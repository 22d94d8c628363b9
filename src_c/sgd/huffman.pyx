"""The Huffman tree of the hierarchical softmax, and each word's path through it."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t

cdef enum:
    MAX_DEPTH = 1000  # 64-bit counts give a Huffman tree of under 100 levels


def huffman_tree(const int64_t[::1] counts, bint nodes_win_ties=False):
    """Return the step that leads to each of the `n` words, and to each of the `n - 1` inner nodes.

    Counts must not rise. A step is `2 * node + branch`. Nodes are numbered by falling count, so
    the root is 0 and the busiest rows come first, as words do. Of a word and an inner node with
    equal counts, the word is merged first, unless `nodes_win_ties`.
    """
    cdef Py_ssize_t node, n = counts.shape[0]
    cdef Py_ssize_t leaf = n - 1, unmerged = n - 2  # the lightest of each kind without a parent
    cdef int branch
    if n < 2:
        raise ValueError("a tree needs at least two words")
    tree = np.zeros(n, np.int32), np.zeros(n - 1, np.int32)
    cdef int32_t[::1] word_steps = tree[0], node_steps = tree[1]
    cdef int64_t[::1] weights = np.zeros(n - 1, np.int64)
    with nogil:
        # Inner nodes arise in order of rising weight, so two queues replace a heap.
        for node in range(n - 2, -1, -1):
            for branch in range(2):
                if leaf >= 0 and (
                    unmerged == node or counts[leaf] <= weights[unmerged] - nodes_win_ties
                ):
                    weights[node] += counts[leaf]
                    word_steps[leaf] = 2 * node + branch
                    leaf -= 1
                else:
                    weights[node] += weights[unmerged]
                    node_steps[unmerged] = 2 * node + branch
                    unmerged -= 1
    return tree


def tree_paths(const int32_t[::1] word_steps, const int32_t[::1] node_steps):
    """Return `(offsets, steps)`: word `i` is reached by `steps[offsets[i]:offsets[i + 1]]`.

    The arguments are as `huffman_tree` returns them. They may come from a file, so are checked.
    """
    cdef Py_ssize_t i, position, n = word_steps.shape[0]
    cdef int32_t step
    cdef int64_t[::1] depths = np.ones(node_steps.shape[0], np.int64)  # of a node's children
    parents = np.concatenate([node_steps[1:], word_steps]) >> 1
    # A node's parent must have a lower number than the node, which rules out cycles.
    if len(parents) != 2 * n - 2 or not (
        (parents >= 0) & (parents < np.arange(1, 2 * n - 1).clip(max=n - 1))
    ).all():
        raise ValueError("the tree is damaged")
    with nogil:
        for i in range(1, n - 1):
            depths[i] = depths[node_steps[i] >> 1] + 1
    if np.max(depths) > MAX_DEPTH:  # or the paths would take memory as the square of the words
        raise ValueError("the tree is damaged")
    all_offsets = np.concatenate([[0], np.cumsum(np.take(depths, parents[n - 2:]))])
    all_steps = np.empty(all_offsets[n], np.uint32)
    cdef int64_t[::1] offsets = all_offsets
    cdef uint32_t[::1] steps = all_steps
    with nogil:
        for i in range(n):
            step = word_steps[i]
            for position in range(offsets[i + 1] - 1, offsets[i] - 1, -1):
                steps[position] = step
                step = node_steps[step >> 1]
    return all_offsets, all_steps
