import io
import json
import subprocess
import sys

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import embed, main

TEXTS = ["good film", "", "unknown", "Good, bad", "bad film film"]
VECTORS = fv.Vectors(["good", "bad", "film"], np.random.default_rng(0).normal(size=(3, 4)))
EXPECTED = VECTORS.embed(TEXTS, "words", lowercase=True)
OPTIONS = ["--tokenizer", "words", "--lowercase"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(embed, "BATCH_VALUES", 8)
    VECTORS.save("v.fv")
    (tmp_path / "texts.txt").write_text("\ufeff" + "\r\n".join(TEXTS), "utf-8")
    records = [json.dumps({"id": 1, "text": text or None}) for text in TEXTS]
    (tmp_path / "texts.jsonl").write_text("\n".join(records))


@pytest.mark.parametrize("suffix", embed.FORMATS)
@pytest.mark.parametrize("source", [["texts.txt"], ["texts.jsonl", "--field", "text"]])
def test_every_text_gets_a_row(source, suffix, capsys):
    assert main(["embed", "v.fv", *source, "-o", f"out.{suffix}", *OPTIONS]) == 0
    assert "wrote 5 vectors of 4 dimensions" in capsys.readouterr().out
    written = fv.load(f"out.{suffix}")
    assert list(written) == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(written.matrix, EXPECTED)


def test_a_doc2vec_model_infers_its_vectors(tmp_path):
    texts = ["the cat purrs", "a car honks"]
    model = fv.Doc2Vec(4).fit(texts * 9)
    model.save("doc2vec.fv")
    (tmp_path / "new.txt").write_text("\n".join(texts))
    assert main(["embed", "doc2vec.fv", "new.txt", "-o", "new.npy"]) == 0
    np.testing.assert_array_equal(np.load("new.npy"), model.transform(texts))


def test_a_pipe_gets_tab_separated_lines():
    fv.TextEmbedder(VECTORS, tokenizer="words", lowercase=True).fit([]).save("embedder.fv")
    command = [sys.executable, "-m", "fastvec", "embed", "embedder.fv"]
    done = subprocess.run(command, input="\n".join(TEXTS), capture_output=True, text=True)
    assert done.stderr == ""
    lines = io.StringIO(done.stdout)
    np.testing.assert_array_equal(np.loadtxt(lines, np.float32, delimiter="\t"), EXPECTED)


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_no_texts_give_no_rows(tmp_path, suffix):
    (tmp_path / "none.txt").touch()
    assert main(["embed", "v.fv", "none.txt", "-o", f"out.{suffix}", *OPTIONS]) == 0
    assert len(fv.load(f"out.{suffix}")) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out.npy"], "give --tokenizer"),
        (["-o", "out.xyz"], "give --format"),
        (["-o", "texts.txt", "--format", "tsv"], "would be overwritten"),
    ],
)
def test_mistakes_are_named(arguments, message, capsys):
    assert main(["embed", "v.fv", "texts.txt", *arguments]) == 1
    assert message in capsys.readouterr().err
