"""Input past each limit is refused with little memory, and offsets pass 2**31."""

import os
import struct

import numpy as np
import pytest

import fastvec as fv
from fastvec.core import memory
from fastvec.core.keys import Keys
from fastvec.io import container
from fastvec.vectors.internal import wrap_vectors
from tests.helpers import run_python

REFUSED = {
    "fv.Corpus(folder / 'run.txt')": "over 16 MiB",
    "fv.Corpus([['x' * (2**24 + 1)]])": "over 16 MiB",
    "fv.CountVectorizer().fit(['x' * (2**24 + 1)])": "over 16 MiB",
    "fv.load(folder / 'run.txt')": "no known kind",
    "fv.load(folder / 'wide.txt')": "32,768",
    "fv.load(folder / 'promise.txt')": "cut short",
    "fv.load(folder / 'row.txt')": "row 3 (line 3, 'c 1 1",
    "fv.load(folder / 'header.fv')": "100,000,000",
    "fv.Vectors(['a'], np.zeros((1, 32_769)))": "32,768",
    "fv.Vectors(range(2**30 + 1), [[0]])": "at most 1,073,741,824",
    "fv.Word2Vec(32_769).fit(text)": "32,768",
    "fv.Word2Vec(window=10_001).fit(text)": "between 1 and 10,000;",
    "fv.Word2Vec(negatives=1001).fit(text)": "between 0 and 1,000;",
    "fv.Word2Vec(subwords=(3, 101)).fit(text)": "between 3 and 100;",
    "fv.Word2Vec(buckets=2**31).fit(text)": "2,147,483,647",
    "fv.Word2Vec(n_jobs=4097).fit(text)": "4,096",
    "fv.Eigenwords(window=21).fit(text)": "between 1 and 20;",
    "fv.WindowLM(left=1001).fit(text)": "between 0 and 1,000;",
    "fv.WindowLM(1000, hidden=2**20, left=100, min_count=1).fit(text)": "would take",
    "fv.Phrases(passes=17).fit(text)": "between 1 and 16;",
    "fv.Autoencoder(hidden=[2] * 33).fit(rows)": "at most 32 widths",
    "fv.Autoencoder(hidden=2**20 + 1).fit(rows)": "1,048,576",
    "fv.Autoencoder(hidden=[2**20] * 2).fit(rows)": "would take",
    "fv.SparseRandomProjection(2**30).fit(rows)": "1,073,741,823",
    "fv.RandomFourierFeatures(10**12).fit(rows)": "would take",
    "fv.NMF(10**7).fit(rows)": "would take",
    "fv.TSNE(4).fit(rows)": "between 1 and 3;",
    "fv.TSNE(perplexity=10**5).fit(np.ones((10**6, 2)))": "would take",
}


def sparse_file(path, start, size):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)


def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    sparse_file(tmp_path / "run.txt", b"x" * 600, 1 << 27)
    sparse_file(tmp_path / "header.fv", struct.pack("<q", 10**8) + b"{", 1 << 27)
    (tmp_path / "wide.txt").write_text("1 32769\na" + " 0" * 32_769)
    (tmp_path / "row.txt").write_text("a 1 2\nb 3 4\nc" + " 1" * 10**7)
    (tmp_path / "promise.txt").write_text(f"{10**15} 2\na 1 2")
    code = f"""
        import pathlib
        import numpy as np
        import fastvec as fv
        from tests.helpers import cap_memory
        folder, text, rows = pathlib.Path({str(tmp_path)!r}), ["a b"] * 9, np.eye(4)
        [getattr(fv, name) for name in fv.__all__]
        cap_memory(1 << 29)
        for call in {list(REFUSED)}:
            try:
                eval(call)
            except (ValueError, MemoryError) as error:
                print(error)
    """
    # AddressSanitizer would hold on to what each call frees, and fill the cap with that.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    messages = run_python(code, ASAN_OPTIONS=options).splitlines()
    for (call, wanted), message in zip(REFUSED.items(), messages, strict=True):
        assert wanted in message, call


@pytest.mark.parametrize("format", ["text", "binary", "fasttext"])
def test_a_file_that_is_larger_than_the_memory(tmp_path, vectors, monkeypatch, format):
    vectors.save(tmp_path / "file", format)
    monkeypatch.setattr(memory, "installed_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="would take"):
        fv.load(tmp_path / "file")
    assert fv.load(tmp_path / "file", limit=3) == vectors.head(3)


def test_a_header_that_could_not_be_read_is_not_written(tmp_path, vectors, monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER", 100)
    with pytest.raises(ValueError, match="allows 100;"):
        vectors.save(tmp_path / "v.fv")


def test_the_last_row_of_a_matrix_with_over_two_billion_values(tmp_path):
    n, dim = 2**16 + 64, 2**15
    matrix = np.memmap(tmp_path / "matrix", np.float32, "w+", shape=(n, dim))
    matrix[-1] = np.arange(dim)
    vectors = wrap_vectors(Keys.of(range(n)), np.asarray(matrix))
    np.testing.assert_array_equal(vectors.embed([[n - 1]])[0], np.arange(dim))
    assert vectors.most_similar(np.arange(float(dim)), 1, among=[0, n - 1])[0][0] == n - 1
