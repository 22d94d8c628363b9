"""`fastvec convert` and `fastvec info` on tables, matrices and folders."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main

PETS = fv.Vectors(["cat", "café"], [[0.5, 0.25], [1.5, 2]])


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_vectors_survive_a_chain_of_formats(capsys):
    PETS.save(source := "v.fv")
    for output in "v.csv", "v.parquet", "v.npy", "v.arrow", "v.tsv.gz", "folder --format projector":
        assert main(["convert", source, *output.split()]) == 0
        source = output.split()[0]
        capsys.readouterr()
        assert main(["info", source, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["first"] == list(PETS)
    assert fv.load(source) == PETS


@pytest.mark.parametrize(
    ("text", "options", "keys"),
    [
        ("0.5,0.25\n1.5,2\n", "--number-rows", [0, 1]),
        ("0.5,0.25\n1.5,2\n", "--keys keys.txt", list(PETS)),
        ("a,b,x,y\ncat,p,0.5,0.25\ncafe,q,1.5,2\n", "--key-column b --columns x 3", ["p", "q"]),
        ("0,0.5,0.25\n3,1.5,2\n", "--key-column 0 --integer-keys", [0, 3]),
        ("pet,1952,1957\na,0.5,0.25\nb,1.5,2\n", "--header", ["a", "b"]),
        ("cat 0.5 0.25\ncafé 1.5 2\n", "--encoding latin-1", list(PETS)),
    ],
)
def test_an_error_names_the_option_that_mends_it(capsys, text, options, keys):
    Path("input").write_text(text, "latin-1")
    Path("keys.txt").write_text("cat\ncafé\n", "utf-8")
    assert main(["convert", "input", "v.fv"]) == 1
    assert options.split()[0].removeprefix("--") in capsys.readouterr().err
    assert main(["info", "input", *options.split()]) == 0
    assert main(["convert", "input", "v.fv", *options.split()]) == 0
    assert fv.load("v.fv") == fv.Vectors(keys, PETS.matrix)


def test_an_unusual_separator_can_be_named():
    Path("input").write_text("cat:0.5:0.25\ncafé:1.5:2\n", "utf-8")
    assert main(["convert", "input", "v.fv", "--delimiter", ":"]) == 0
    assert fv.load("v.fv") == PETS


def test_the_file_of_keys_is_not_overwritten():
    np.save("m.npy", PETS.matrix)
    Path("keys.txt").write_text("a\nb\n")
    assert main(["convert", "m.npy", "keys.txt", "--keys", "keys.txt"]) == 1
    assert Path("keys.txt").read_text() == "a\nb\n"
