"""The paths that only large texts take, with their limits lowered."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.core.memory import is_mapped
from fastvec.text import encoding, word_counts
from fastvec.text.sources import reading
from tests.helpers import prose_lines


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n".join([*map(" ".join, prose_lines(300)), "", "x" * 1000 + " The end"]))
    return path


@pytest.mark.parametrize("max_memory", [0, 9000])
@pytest.mark.parametrize("can_allocate", [True, False])
@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_corpus_is_the_same_in_small_pieces(monkeypatch, path, n_jobs, can_allocate, max_memory):
    wanted = fv.Corpus(path, lowercase=True, n_jobs=1)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 300)
    monkeypatch.setattr(encoding, "BATCH_TOKENS", 1)
    monkeypatch.setattr(encoding, "MAX_IDS_IN_MEMORY", max_memory)
    monkeypatch.setattr(encoding, "MIN_PARALLEL_KEYS", 5)
    monkeypatch.setattr(word_counts, "MIN_PARALLEL_KEYS", 5)
    if not can_allocate:
        monkeypatch.delattr(os, "posix_fallocate", raising=False)
    found = fv.Corpus(path, lowercase=True, n_jobs=n_jobs)
    assert is_mapped(found.ids)
    assert found.keys == wanted.keys
    assert found.n_documents == wanted.n_documents
    np.testing.assert_array_equal(found.ids, wanted.ids)
    np.testing.assert_array_equal(found.counts, wanted.counts)


def test_an_invalid_byte_is_located(monkeypatch, path):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 300)
    path.write_bytes(b"word " * 200 + b"bad\xff " + b"word " * 200)
    with pytest.raises(ValueError, match=r"at byte 1,003, near b'.*bad\\xff"):
        fv.Corpus(path, n_jobs=2)


@given(st.text("ab é\t\r\n", max_size=60), st.integers(1, 9))
def test_unread_blocks_end_between_words(monkeypatch, tmp_path, text, block_bytes):
    monkeypatch.setattr(reading, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(reading, "PROBE_BYTES", 2)
    (tmp_path / "text").write_bytes(data := text.encode() + b"\n")
    planned = list(reading.read_source(tmp_path / "text", None, "utf-8", blocks=True))
    buffer = reading.block_buffer()
    blocks = [
        b if isinstance(b, reading.Block) else reading.Block(bytes(b.read(buffer)), "", b.offset)
        for b in planned
    ]
    assert b"".join(block.data for block in blocks) == data
    for block in filter(lambda block: block.data, blocks):
        assert data.startswith(block.data, block.offset)
        assert block.data[-1:].isspace()
        assert not data.startswith(b"\r\n", block.offset + len(block.data) - 1)


def test_a_file_that_shrinks_is_an_error_and_its_descriptor_is_closed(monkeypatch, path):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 300)
    block = list(reading.read_source(path, None, "utf-8", blocks=True))[1]
    os.truncate(path, block.offset + 5)
    with pytest.raises(ValueError, match="became shorter"):
        block.read(reading.block_buffer())
    number = block.descriptor.number
    del block
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(number)
