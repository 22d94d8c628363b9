"""Open files, pipes, archives and remote stores, as sources and as targets."""

import codecs
import gzip
import io
import os
import pickle
import tarfile
import tempfile
import threading
import time
import zipfile

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import fastvec as fv

FORMATS = ["fv", "text", "binary", "glove", "fasttext"]
PETS = fv.Vectors(["cat", "café"], [[1, 0.5], [0.25, 2]])


class Trickle:
    """A stream with nothing but `read`, which gives two bytes at a time."""

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def read(self, size):
        return self.file.read(min(size, 2))


def saved(vectors, format):
    file = io.BytesIO()
    vectors.save(file, format)
    return file.getvalue()


def tarred(mode="w:gz", **members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        folder = tarfile.TarInfo("./data")
        folder.type = tarfile.DIRTYPE
        archive.addfile(folder)
        for name, content in members.items():
            entry = tarfile.TarInfo(f"./data/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize("format", FORMATS)
def test_open_files_load_and_save_as_paths_do(tmp_path, format):
    PETS.save(tmp_path / "file", format)
    data = saved(PETS, format)
    assert data == (tmp_path / "file").read_bytes()
    for file in io.BytesIO(data), Trickle(data), Trickle(gzip.compress(data)):
        assert fv.load(file) == PETS
    with open(tmp_path / "file", "rb") as file:
        file.peek(1)
        assert fv.Vectors.load(file) == PETS
        assert file.read() == b""
        file.seek(0)
        assert file.read() == data


@pytest.mark.parametrize("format", FORMATS)
def test_an_open_file_is_used_from_its_position(format):
    with tempfile.TemporaryFile() as file:
        file.write(b"prefix")
        PETS.save(file, format)
        file.seek(6)
        assert fv.load(file) == PETS


def test_vectors_outlive_the_file_that_they_are_mapped_from(tmp_path, rng):
    large = fv.Vectors(range(1000), rng.random((1000, 100)))
    with tempfile.NamedTemporaryFile() as file:
        large.save(file)
        with open(file.name, "rb") as reader:
            loaded = fv.load(reader)
    assert pickle.loads(pickle.dumps(loaded)) == large


def test_text_files_go_through_their_own_encoding(tmp_path):
    with open(tmp_path / "file", "w", encoding="utf-16") as file:
        PETS.save(file)
    assert (tmp_path / "file").read_text("utf-16") == "2 2\ncat 1 0.5\ncafé 0.25 2\n"
    with open(tmp_path / "file", encoding="utf-16") as file:
        assert fv.load(file) == PETS
    assert fv.load(io.StringIO("é" * 100_000 + " 1.5\n")).keys()[0] == "é" * 100_000
    PETS.save(codecs.getwriter("latin-1")(latin := io.BytesIO()))
    assert b"caf\xe9" in latin.getvalue()


def test_an_open_file_is_named_for_its_format_and_not_compressed_again(tmp_path):
    with gzip.open(tmp_path / "v.txt.gz", "wb") as file:
        PETS.save(file)
    assert gzip.decompress((tmp_path / "v.txt.gz").read_bytes()) == saved(PETS, "text")


def test_other_classes_take_open_files():
    fv.Corpus(["a b c"]).save(file := io.BytesIO())
    file.seek(0)
    assert fv.Corpus.load(file).n_tokens == 3


def test_a_file_in_the_wrong_mode_is_explained(tmp_path):
    PETS.save(tmp_path / "v.bin")
    with open(tmp_path / "v.bin", encoding="utf-8") as file:
        with pytest.raises(ValueError, match="mode 'rb'"):
            fv.load(file)
        with pytest.raises(ValueError, match="not writable"):
            PETS.save(file, "text")
    with pytest.raises(ValueError, match="is closed"):
        fv.load(file)
    with pytest.raises(ValueError, match="open it with 'wb'"):
        PETS.save(io.StringIO(), "binary")
    with pytest.raises(ValueError, match="needs a path"):
        PETS.save(io.BytesIO(), "projector")
    with pytest.raises(TypeError, match="a path, a URL or an open file; got bytes"):
        fv.load(b"1 1\na 1\n")


def test_a_pipe_whose_first_piece_is_short(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    data = gzip.compress(saved(PETS, "fv"))

    def write():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            pipe.write(data[:2])
            time.sleep(0.05)
            pipe.write(data[2:])

    threading.Thread(target=write, daemon=True).start()
    assert fv.load(tmp_path / "pipe") == PETS


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("format", ["fv", "binary"])
def test_a_tar_of_one_file_loads(mode, format):
    data = saved(PETS, format)
    assert fv.load(io.BytesIO(tarred(mode, v=data, **{"._v": b"of macOS"}))) == PETS
    assert fv.load(io.BytesIO(tarred(mode, v=gzip.compress(data)))) == PETS


def test_a_tar_of_several_files_names_them(tmp_path):
    (tmp_path / "all.tgz").write_bytes(tarred(v=saved(PETS, "glove"), README=b"two words\n"))
    with pytest.raises(ValueError, match="several files") as caught:
        fv.load(tmp_path / "all.tgz")
    assert fv.load(str(caught.value).split("'")[1]) == PETS
    assert fv.Corpus(tmp_path / "all.tgz").n_tokens == 8


@pytest.mark.parametrize("size", [512, 1024, 1030, 1536, 1700])
def test_a_cut_tar_is_an_error(size):
    with pytest.raises(ValueError, match="damaged or cut short"):
        fv.load(io.BytesIO(tarred("w", v=saved(PETS, "glove"), other=b"x")[:size]))


def test_storage_options_reach_the_file_system_for_one_call(monkeypatch):
    class Locked(MemoryFileSystem):
        def __init__(self, token=None):
            super().__init__()
            if token != "right":
                raise PermissionError("no token")

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("locked://"))

    monkeypatch.setattr(MemoryFileSystem, "store", {})
    fsspec.register_implementation("locked", Locked, clobber=True)
    PETS.save("locked://bucket/v.fv.gz", storage_options={"token": "right"})
    assert fv.load("locked://bucket/v.fv.gz", storage_options={"token": "right"}) == PETS
    with pytest.raises(PermissionError, match="no token"):
        fv.load("locked://bucket/v.fv.gz")
    with fsspec.open("memory://bucket/v.fv.gz") as file:
        assert fv.load(file) == PETS


def zipped(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, b"\x80\x02")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "an image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "an image"),
        (b"%PDF-1.7\n%\xe2\xe3\n1 0 obj\n", "a PDF"),
        (b"\n<!DOCTYPE html>\n<title>Error 404</title>", "a web page"),
        (b'<?xml version="1.0"?><Error/>', "XML"),
        (b'{"cat": "dog"}', "JSON"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12\n", "git lfs pull"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a spreadsheet"),
        (zipped("[Content_Types].xml", "xl/workbook.xml"), "a spreadsheet"),
        (zipped("model/data.pkl", "model/version"), "a PyTorch file"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a PyTorch file|pickle"),
        (bytes(range(256)) * 4, "no known kind"),
        (b"\x9c\x01\x02 1\n\xf7\x03\xfe\n", "not UTF-8 text|row 2"),
    ],
    ids=range(13),
)
def test_a_file_of_another_kind_is_named_without_its_bytes(data, kind):
    with pytest.raises(ValueError, match=kind) as caught:
        fv.load(io.BytesIO(data))
    assert "\\x" not in str(caught.value)
    assert str(caught.value).isprintable()
