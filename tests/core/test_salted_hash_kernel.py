import numpy as np
import pytest

from fastvec._native.keys import key_table
from fastvec._native.keys.salted_hash import HashIndex, salted_hashes

SALT = bytes(range(16))


@pytest.mark.parametrize(
    ("length", "expected"), [(0, 0x726FDB47DD0E0E31), (15, 0xA129CA6149BE45E5)]
)
def test_the_published_values_of_siphash(length, expected):
    hashes = salted_hashes(SALT, np.arange(length, dtype=np.uint8), np.array([0, length]))
    assert hashes.view(np.uint64).tolist() == [expected]


def test_an_index_finds_the_first_row_of_each_key():
    keys = [f"é{i % 700}" * (i % 7) for i in range(1000)]
    hashes = salted_hashes(SALT, *key_table.pack(keys, False))
    index = HashIndex(SALT, hashes)
    assert index.find_hashes(hashes).tolist() == list(map(keys.index, keys))
    assert (index.find_hashes(hashes + 1) == -1).all()
    assert [key in index for key in ("é1", "é2", "\ud800")] == [True, False, False]
    assert "é1" not in HashIndex(bytes(16), hashes)


def test_substrings():
    text, offsets = key_table.pack(["北京", "京a", "上海", "a"], False)
    index, wanted = HashIndex(SALT, salted_hashes(SALT, text, offsets)), np.uint8([1, 1, 1, 0])
    lengths = np.array([1, 4, 6, -1, 2**63 - 1])
    assert index.find_substrings("在北京a上".encode(), lengths, wanted) == {0: "北京", 1: "京a"}
