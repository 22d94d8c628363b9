"""Where outputs go: never over an input, and to URLs and streams as well as to files."""

import csv
import io
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from fastvec.cli.matrix_files import (
    LabeledMatrix,
    TableOptions,
    find_labels,
    read_matrix,
    write_matrix,
)
from fastvec.io.outputs import atomic_output
from fastvec.vectors.exchange.files import FORMATS
from tests.helpers import topic_lines

FORMULAS = ["=1+1", "@SUM(1+1)", "+1", "-2+3", " =A1", "\t=A1", "'=1+1", "''@a", '"=1+1"', "＝1"]
HARMLESS = ["'tis", "'", "a=b", "a;=1+1", "plain"]


@pytest.fixture(autouse=True)
def _beside_inputs(tmp_path, monkeypatch, vectors):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("texts").mkdir()
    Path("texts/c.txt").write_text("\n".join(map(" ".join, topic_lines(200))))
    vectors.save("v.fv")


@pytest.fixture
def memory():
    system = fsspec.filesystem("memory")
    yield system
    if system.exists("/bucket"):
        system.rm("/bucket", recursive=True)


def run(command):
    return main(shlex.split(command))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "train ~/texts/c.txt --output=~/texts/c.txt",
        "train texts -o link.txt",
        "train 'texts/*' -o hard.txt",
        "train file://{here}/texts/c.txt -o texts/../texts/c.txt",
        "train file://{here}/texts -o new.fv --save-vocab file://{here}/link.txt",
        "train simplecache::file://{here}/hard.txt -o missing/../link.txt",
        "train texts -o new.fv --checkpoint=~/hard.txt",
        "train texts -o new.fv --save-model=~/new.fv",
        "train texts -o v.fv --dim 17 --init=~/v.fv",
        "train texts -o out --format model2vec --save-model out/config.json",
        "train texts -o new --format model2vec --save-model new",
        "train texts -o - --save-vocab /dev/stdout",
        "-train ~/link.txt -output texts/c.txt",
        "-train texts/c.txt -output new.txt -save-vocab ~/hard.txt",
        "convert out/vectors.tsv out --format projector",
        "convert memory://bucket/v.fv memory:///bucket/v.fv",
        "debias v.fv ~/v.fv --pair w1 w2",
        "plot v.fv -o link.html",
        "reduce ~/v.fv -o new.npy --save-model v.fv",
    ],
)
def test_no_command_overwrites_an_input_or_its_other_output(command, vectors, memory, capfd):
    os.symlink("texts/c.txt", "link.txt")
    os.symlink("v.fv", "link.html")
    os.link("texts/c.txt", "hard.txt")
    os.mkdir("out")
    vectors.save("out/vectors.tsv", "glove")
    vectors.save("memory://bucket/v.fv")
    before = contents()
    assert run(command.format(here=os.getcwd())) == 1
    assert "is named twice" in capfd.readouterr().err
    assert contents() == before


def test_an_update_may_replace_its_model_under_any_spelling():
    assert run("train texts -o /dev/null --save-vocab /dev/null --dim 4 --save-model m.fv") == 0
    before = fv.load("m.fv").vectors_
    assert run("train texts -o new.fv --update m.fv --save-model=~/m.fv") == 0
    assert fv.load("m.fv").vectors_ == fv.load("new.fv") != before


@pytest.mark.parametrize("format", [*FORMATS, "gz"])
def test_every_format_is_saved_to_a_url(format, memory):
    name, format = f"out.{format}", format.replace("gz", "text")
    os.mkdir("local")
    for output in f"memory://bucket/{name}", f"file://{os.getcwd()}/local/{name}":
        assert run(f"convert v.fv {output} --format {format}") == 0
    local = {
        f"/bucket/{p.relative_to('local')}": x for p, x in contents().items() if "local" in p.parts
    }
    assert local == {path: memory.cat(path) for path in memory.find("/bucket")} != {}
    assert sorted(os.listdir()) == ["local", "texts", "v.fv"]


def test_arrays_models_pictures_and_checkpoints_go_to_urls(memory):
    assert run("reduce v.fv -k 3 -o memory://bucket/x.npz --save-model memory://bucket/m.fv") == 0
    assert run("reduce memory://bucket/x.npz -k 2 -o memory://bucket/y.npy") == 0
    assert np.load(memory.open("/bucket/y.npy")).shape == (300, 2)
    assert fv.load("memory://bucket/m.fv").n_components_ == 3
    assert run("plot v.fv --pair w1 w2 --pair w3 w4 -o memory://bucket/map.svg") == 0
    assert b"<svg" in memory.cat("/bucket/map.svg")

    epochs = []
    model = fv.Word2Vec(4, epochs=2, checkpoint="memory://bucket/run")
    model.set_params(callback=lambda epoch, *_: epochs.append(epoch) or True)
    model.fit("texts").fit("texts")
    assert epochs == [1, 2]


def test_a_failed_save_leaves_a_url_as_it_was(memory):
    def write():
        with atomic_output("memory://bucket/file") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    memory.pipe("/bucket/file", b"old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert memory.cat("/bucket/file") == b"old"


@pytest.mark.parametrize("format", ["text", "model2vec"])
@pytest.mark.parametrize("url", ["unknown://a/b", "zip://a::b.bin", Path("memory://bucket/out")])
def test_a_url_that_cannot_be_written_is_no_local_path(vectors, url, format):
    with pytest.raises(ValueError, match=r"not known|only be read|URL as a string"):
        vectors.save(url, format)
    assert sorted(os.listdir()) == ["texts", "v.fv"]


@pytest.mark.parametrize(
    "ending", ["/dev/stdout >> all", "- --json 2>&1 | cat >> all", "/dev/fd/3 3>> all"]
)
def test_a_stream_gets_the_file_and_nothing_else(vectors, ending):
    vectors.save("v.txt")
    Path("all").write_bytes(b"earlier\n")
    subprocess.run(f"{sys.executable} -m fastvec convert v.fv {ending}", shell=True, check=True)
    assert Path("all").read_bytes() == b"earlier\n" + Path("v.txt").read_bytes()
    assert sorted(os.listdir()) == ["all", "texts", "v.fv", "v.txt"]


def test_tables_and_pictures_go_to_standard_output(capfdbinary):
    assert run("reduce v.fv -k 2 -o -") == 0
    assert capfdbinary.readouterr().out.splitlines()[0] == b"key,pca0,pca1"
    assert run("plot v.fv --pair w1 w2 --pair w3 w4 -o -") == 0
    assert capfdbinary.readouterr().out.endswith(b"IEND\xaeB`\x82")


def test_a_stream_that_is_the_input_or_is_not_writable_is_refused(capfd):
    before = contents()
    with open("v.fv", "ab") as appended, open("texts/c.txt", "rb") as read_only:
        assert run(f"convert v.fv /dev/fd/{appended.fileno()}") == 1
        assert run(f"convert v.fv /dev/fd/{read_only.fileno()}") == 1
    assert run("convert v.fv - --format projector") == 1
    assert (contents(), capfd.readouterr().out) == (before, "")


@pytest.mark.parametrize("name", ["pipe.npy", "pipe.npz"])
def test_arrays_go_through_a_named_pipe(name):
    os.mkfifo(name)
    received = []
    reader = threading.Thread(target=lambda: received.append(Path(name).read_bytes()), daemon=True)
    reader.start()
    assert run(f"reduce v.fv -k 2 -o {name}") == 0
    reader.join()
    loaded = np.load(io.BytesIO(received[0]))
    assert (loaded["x"] if name == "pipe.npz" else loaded).shape == (300, 2)


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.tsv", "\t")])
def test_text_stays_text_in_a_spreadsheet_and_is_read_back(name, separator, rng):
    keys = FORMULAS + HARMLESS
    labels = ["-1", "+1", "2"] * 5
    kept = [("=key", keys), ("label", labels)]
    write_matrix(name, LabeledMatrix(rng.normal(size=(15, 2)), ["@x", "'-y"], kept))
    with open(name, newline="") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert header == ["'=key", "label", "'@x", "''-y"]
    assert [row[0] for row in rows] == ["'" + key for key in FORMULAS] + HARMLESS
    assert [row[1] for row in rows] == labels
    assert '"a;=1+1"' in Path(name).read_text()
    table = read_matrix(name, TableOptions())
    assert (table.column_names, table.kept_columns) == (["@x", "'-y"], kept)
    assert set(fv.Corpus(name, field="=key").keys) == {key.strip() for key in keys}


def test_the_projectors_labels_stay_text(rng):
    keys = [key for key in FORMULAS if "\t" not in key]
    fv.Vectors(keys, rng.normal(size=(len(keys), 2))).save("out", "projector")
    assert Path("out/metadata.tsv").read_text().splitlines() == ["'" + key for key in keys]
    table = read_matrix("out/vectors.tsv", TableOptions())
    assert find_labels(table, "out/metadata.tsv").tolist() == keys


@pytest.mark.parametrize(
    "command",
    [
        "convert m.kv m.kv.vectors.npy",
        "convert ~/m.kv link.npy",
        "reduce m.kv -k 2 -o m.kv.vectors.npy",
        "embed m.kv texts -o m.kv.vectors.npy",
        "convert shown shown/metadata.tsv",
        "convert memory://bucket/shown memory://bucket/shown/vectors.tsv",
        "convert static static/tokenizer.json --format jsonl",
        "convert parts parts/a=1/0.parquet",
        "reduce parts -k 2 -o parts/a=1/0.parquet",
        "convert m.kv.vectors.npy shown --format projector --keys shown/metadata.tsv",
        "embed static/model.safetensors texts --tokenizer-file t.csv -o t.csv",
    ],
)
def test_no_command_overwrites_a_part_of_an_input(command, vectors, memory, capfd):
    pytest.importorskip("gensim")
    vectors.to_gensim().save("m.kv", sep_limit=0)
    os.symlink("m.kv.vectors.npy", "link.npy")
    vectors.save("shown", "projector")
    vectors.save("memory://bucket/shown", "projector")
    vectors.save("static", "model2vec")
    Path("t.csv").write_bytes(Path("static/tokenizer.json").read_bytes())
    os.makedirs("parts/a=1")
    vectors.save("parts/a=1/0.parquet")
    before = contents()
    assert run(command) == 1
    assert "would be overwritten" in capfd.readouterr().err
    assert contents() == before


def test_an_output_named_like_a_side_file_may_be_written_again():
    assert run("convert v.fv v.fv.copy.npy") == run("convert v.fv v.fv.copy.npy") == 0
