"""Packed keys sort as Python's strings do."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import sort_keys


@given(st.lists(st.tuples(st.integers(0, 16), st.text("\0aé😀", max_size=9)), max_size=200))
def test_keys_sort_as_strings_do(pieces):
    keys = ["a" * shared + rest for shared, rest in pieces]
    order = sort_keys(*key_table.pack(keys, False), np.arange(len(keys)))
    assert order.tolist() == sorted(range(len(keys)), key=keys.__getitem__)


def test_keys_may_share_megabytes():
    keys = ["a" * 3_000_000 + end for end in "cab"]
    assert sort_keys(*key_table.pack(keys, False), np.arange(3)).tolist() == [1, 2, 0]
