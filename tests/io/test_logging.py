"""Each file that is read or written is logged, with its size and format."""

import pytest

import fastvec as fv
from fastvec.io.paths import without_credentials
from tests.helpers import run_python


@pytest.mark.parametrize(
    ("name", "format", "content", "codec"),
    [
        ("v.bin", "binary", "300 vectors of 17 dimensions in the binary format", "uncompressed"),
        ("v.gz", "glove", "300 vectors of 17 dimensions in the glove format", "gzip"),
        ("v", "fasttext", "a fastText model: 300 words, 0 buckets, 17 dimensions", "uncompressed"),
        ("v.fv", "fv", "Vectors in the .fv format, version 2", "uncompressed"),
    ],
)
def test_a_save_and_a_load_are_logged(tmp_path, vectors, caplog, name, format, content, codec):
    caplog.set_level("INFO", "fastvec")
    vectors.save(path := tmp_path / name, format)
    loaded = fv.load(path)
    file = f"{path} ({path.stat().st_size:,} bytes, {codec})"
    expected = [f"writing {content}", f"wrote {file}", f"reading {file}", f"read {content}"]
    assert caplog.messages == expected
    loaded.most_similar(loaded["w1"])
    assert caplog.messages == expected


def test_opening_a_file_does_not_import_logging(tmp_path, vectors):
    vectors.save(path := tmp_path / "v.fv")
    code = f"""
        import sys, numpy
        before = "logging" in sys.modules
        import fastvec as fv
        fv.load({str(path)!r}).most_similar("w1")
        print(before == ("logging" in sys.modules))
    """
    assert run_python(code) == "True\n"


def test_a_logged_url_has_no_password_or_token():
    assert without_credentials("https://ann:pass@host/v.fv?token=1") == "https://host/v.fv"
    assert without_credentials("folder/a@b?.fv") == "folder/a@b?.fv"
    assert without_credentials("s3://key:se/cret@bucket/part-?.txt") == "s3://bucket/part-?.txt"
    assert (
        without_credentials("zip://?.txt::http://host:80/a@b?x")
        == "zip://?.txt::http://host:80/a@b"
    )
