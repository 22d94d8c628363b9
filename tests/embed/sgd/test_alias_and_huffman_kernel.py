import heapq

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastvec._native.sgd.alias import alias_table
from fastvec.embed.sgd.huffman import HuffmanTree


def huffman_paths(counts):
    return HuffmanTree.from_counts(counts).paths()


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=40))
def test_the_alias_table_holds_each_probability(counts):
    probabilities = np.array(counts) / sum(counts)
    thresholds, aliases = alias_table(probabilities).T
    kept = thresholds / 2**32
    found = (kept + np.bincount(aliases, 1 - kept, len(counts))) / len(counts)
    np.testing.assert_allclose(found, probabilities, atol=1e-8)


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=40))
def test_the_huffman_tree_is_an_optimal_prefix_code(counts):
    counts = sorted(counts, reverse=True)
    offsets, steps = huffman_paths(np.array(counts))
    heap, best_cost = sorted(counts), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        best_cost += merged
        heapq.heappush(heap, merged)
    assert np.diff(offsets) @ counts == best_cost
    assert len(set(steps[offsets[1:] - 1])) == len(counts)
    assert (steps[offsets[:-1]] // 2 == 0).all()


def test_the_huffman_tree_has_no_cap_on_depth():
    counts = [1, 1]
    while len(counts) < 80:
        counts.insert(0, counts[0] + counts[1])
    assert np.diff(huffman_paths(np.array(counts))[0]).max() == 79
