"""A compressed file that is cut short or damaged is an error, for every codec and reader."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import zipfile

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli.matrix_files import TableOptions, read_matrix
from fastvec.io import compression
from fastvec.io.files import open_single
from fastvec.io.outputs import atomic_output

TEXT = b"".join(b"w%d 1 %d\n" % (i, i * i) for i in range(40))


@pytest.fixture(params=["gz", "bz2", "xz", "backports.zstd", "compression.zstd", "zstandard"])
def codec(request, monkeypatch):
    """A suffix and its function to compress, with only one of the zstd packages in reach."""
    if "zst" not in request.param:
        return request.param, {"gz": gzip, "bz2": bz2, "xz": lzma}[request.param].compress
    module = pytest.importorskip(request.param)
    for other in {"backports.zstd", "compression.zstd", "zstandard"} - {request.param}:
        monkeypatch.setitem(sys.modules, other, None)
    return "zst", module.compress


def read(path, data):
    path.write_bytes(data)
    with open_single(path) as (_, file):
        return file.read()


def test_a_cut_inside_any_frame_is_an_error(tmp_path, codec):
    path, frame = tmp_path / f"file.{codec[0]}", codec[1](TEXT)
    assert read(path, frame * 2) == TEXT * 2
    for size in set(range(1, 2 * len(frame))) - {len(frame)}:
        with pytest.raises(ValueError, match="damaged or cut short"):
            read(path, (frame * 2)[:size])


def test_a_damaged_later_frame_is_not_taken_for_the_end(tmp_path, codec):
    frame = codec[1](TEXT)
    with pytest.raises(ValueError, match="damaged or cut short"):
        read(tmp_path / "file", frame + b"?" + frame[1:] + frame)


def test_long_empty_and_padded_frames_are_read_whole(tmp_path, codec, rng):
    parts = [rng.bytes(150_000), b"", bytes(1_000_000), TEXT]
    assert read(tmp_path / "file", bytes(4).join(map(codec[1], parts))) == b"".join(parts)


def test_a_line_end_after_the_last_frame_is_no_damage(tmp_path):
    assert read(tmp_path / "file.bz2", bz2.compress(TEXT) + b"\r\n") == TEXT


def test_an_empty_shard_does_not_stop_a_corpus(tmp_path):
    (tmp_path / "0.gz").touch()
    (tmp_path / "1.gz").write_bytes(gzip.compress(TEXT))
    with pytest.warns(UserWarning, match="0.gz has no bytes"):
        assert fv.Corpus(tmp_path).n_tokens == 120


def test_no_cut_of_a_saved_gzip_file_is_valid(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "PIECE_BYTES", 100)
    with atomic_output(tmp_path / "file.gz") as file:
        file.write(TEXT)
    data = (tmp_path / "file.gz").read_bytes()
    for size in range(1, len(data)):
        with pytest.raises(ValueError, match="damaged or cut short"):
            read(tmp_path / "file.gz", data[:size])


def saved(path, vectors, format=None):
    vectors.save(path, format)
    return path.read_bytes()


def array_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_every_reader_notices_a_missing_end(tmp_path, codec, vectors):
    few = vectors.head(20)
    readers = [
        ("txt", TEXT, fv.Corpus),
        ("txt", TEXT, lambda path: fv.Corpus(path, encoding="latin-1")),
        ("txt", TEXT, lambda path: fv.Corpus(["a b"], stop_words=path)),
        ("jsonl", b'{"text": "a b"}\n' * 99, lambda path: fv.Corpus(path, field="text")),
        ("csv", b"id,text\n" + b"1,a b\n" * 99, lambda path: fv.Corpus(path, field="text")),
        ("txt", b"w1 w2 1\nw2 w3 2\nw3 w4 5\n", lambda path: fv.evaluate.similarity(few, path)),
        ("csv", b"a,b\n" + b"1.5,2\n" * 99, lambda path: read_matrix(str(path), TableOptions())),
        ("npy", array_bytes(few.matrix), lambda path: read_matrix(str(path), TableOptions())),
    ]
    for format in ["fv", "text", "binary", "glove", "fasttext"]:
        readers.append((format, saved(tmp_path / "plain", few, format), fv.load))
    for suffix, content, reader in readers:
        path, data = tmp_path / f"file.{suffix}.{codec[0]}", codec[1](content)
        path.write_bytes(data)
        reader(path)
        for size in len(data) // 2, len(data) - 1:
            path.write_bytes(data[:size])
            with pytest.raises(ValueError, match="damaged or cut short"):
                reader(path)


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "tar.bz2", "tar.xz"])
def test_a_cut_archive_is_an_error(tmp_path, kind, rng):
    path, member = tmp_path / f"whole.{kind}", tmp_path / "member.txt"
    member.write_text(rng.bytes(20_000).hex(" "))
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(member, member.name)
    else:
        with tarfile.open(path, f"w:{kind[4:]}") as archive:
            archive.add(member, member.name)
    assert fv.Corpus(f"{kind[:3]}://*.txt::{path}").n_tokens == 20_000
    (cut := tmp_path / f"cut.{kind}").write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for source in f"{kind[:3]}://*.txt::{cut}", f"{kind[:3]}://member.txt::{cut}":
        with pytest.raises(ValueError, match="damaged or cut short"):
            fv.Corpus(source)
