import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.text.encoding import encode
from fastvec.text.sources import file_splits
from fastvec.text.sources.reading import FileName, read_source
from fastvec.text.tokenizer import DEFAULT_TOKENIZER

PIECES = ["a", "é", "word ", " ", "\n", "\r\n", "\r", "\ufeff", "a long line " * 3]


@pytest.fixture(autouse=True)
def _short_splits(monkeypatch):
    monkeypatch.setattr(file_splits, "MIN_SPLIT_BYTES", 4)
    monkeypatch.setattr(file_splits, "BLOCK_BYTES", 16)


def tokens(blocks):
    text = encode(blocks, DEFAULT_TOKENIZER, 1)
    return [text.keys[i] if i >= 0 else None for i in text.ids.tolist()]


@given(st.lists(st.sampled_from(PIECES), min_size=5, max_size=40), st.integers(2, 9))
def test_splits_hold_the_lines_of_their_file(tmp_path, pieces, n_readers):
    (path := tmp_path / "text").write_bytes("".join(pieces).encode())
    parts = file_splits.split_files([str(path)], "utf-8", n_readers)
    found = [token for part in parts for token in tokens(part.read_blocks())]
    assert found == tokens(read_source(path, None, "utf-8", blocks=True))


def test_only_plain_utf8_is_cut(tmp_path):
    text = "a b\n" * 50
    files = {"plain": text.encode(), "packed": gzip.compress(text.encode())}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    plain, packed = (str(tmp_path / name) for name in files)
    assert len(file_splits.split_files([plain], "UTF8", 4)) == 4
    assert file_splits.split_files([plain], "latin-1", 4) == [FileName(plain)]
    assert file_splits.split_files([packed], "utf-8", 4) == [FileName(packed)]


def test_errors_are_those_of_the_whole_file(tmp_path):
    (path := tmp_path / "text").write_bytes(b"a b\n" * 50 + b"\xff")
    with pytest.raises(ValueError, match="at byte 200"):
        tokens(file_splits.split_files([str(path)], "utf-8", 4)[-1].read_blocks())
    with pytest.raises(ValueError, match="holds a table"):
        file_splits.split_files([str(path.rename(tmp_path / "table.csv"))], "utf-8", 4)
