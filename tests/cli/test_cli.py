import importlib
import json
import logging
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec import cli
from fastvec.cli import main
from tests.helpers import run_python, topic_lines, topic_purity


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, vectors):
    """Run a command beside text.txt and v.fv; return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("\n".join(map(" ".join, topic_lines())))
    vectors.save("v.fv")

    def run(command):
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "options", ["--subsample 0", "--subsample 0 --window line", "--model eigenwords"]
)
def test_train_and_similar(run, options):
    assert run(f"train text.txt -o out.bin --dim 7 --save-model model.fv {options}")[0] == 0
    assert topic_purity(fv.load("out.bin")) > 0.99
    status, out, _ = run("similar model.fv t2w0 -k 3")
    assert (status, [line[:2] for line in out.splitlines()]) == (0, ["t2"] * 3)


def test_train_glove_gives_the_librarys_vectors(run):
    run("train text.txt -o out.fv --model glove --dim 5 --x-max 10 --random-state 1")
    assert fv.load("out.fv") == fv.GloVe(5, x_max=10, random_state=1).fit("text.txt").vectors_


def test_verbose_logs_to_standard_error_for_that_command_alone(run):
    command = "train text.txt -o out.fv --model window-lm --dim 4 --hidden 4 --epochs 2 --json"
    status, out, err = run(f"{command} --verbose")
    assert (status, json.loads(out)["dim"]) == (0, 4)
    assert "fastvec: WindowLM: epoch 2 of 2, training loss" in err
    assert run(command)[2] == ""
    assert not logging.getLogger("fastvec").isEnabledFor(logging.INFO)


def test_text_can_be_piped_in(tmp_path):
    command = [
        sys.executable,
        "-m",
        "fastvec",
        "train",
        "-",
        "-o",
        tmp_path / "v.fv",
        "--lowercase",
        "--subsample=0",
    ]
    done = subprocess.run(command, input=b"A b\n" * 9, capture_output=True, check=True)
    assert (list(fv.load(tmp_path / "v.fv")), done.stderr) == (["a", "b"], b"")


@pytest.mark.parametrize("prefix", ["", "train"])
def test_the_c_tools_flags(run, prefix):
    flags = "-cbow 0 -size 9 -window 8 -negative 0 -hs 1 -sample 0 -threads 20 -binary 1 -iter 3"
    assert run(f"{prefix} -train text.txt -output out {flags} -save-vocab vocab -classes 0")[0] == 0
    loaded = fv.load("out")
    assert (loaded.dim, topic_purity(loaded.subset(loaded.keys()[1:]))) == (9, 1)
    assert Path("out").stat().st_size < 97 * (4 * 9 + 8)
    assert Path("vocab").read_text().split()[0] == loaded.keys()[0]


def test_queries_print_json(run, vectors):
    def pairs(command):
        return [(item["key"], item["score"]) for item in json.loads(run(f"{command} --json")[1])]

    assert pairs("similar v.fv w1 w2 --negative w3") == vectors.most_similar(
        ["w1", "w2"], negative="w3"
    )
    assert pairs("analogy v.fv w1 w2 w3 --method multiply") == vectors.analogy(
        "w1", "w2", "w3", 5, method="multiply"
    )
    fv.Vectors([5, 7], [[1, 0], [2, 0]]).save("items.fv")
    assert pairs("similar items.fv 5") == [(7, 1)]


def test_evaluate_tells_the_kinds_of_set_apart(run, vectors):
    Path("q.txt").write_text(f": s\nw1 w2 w3 {vectors.analogy('w1', 'w2', 'w3')[0][0]}\n")
    Path("p.txt").write_text("w1 w1 9\nw1 w2 1\n")
    reports = json.loads(run("evaluate v.fv q.txt p.txt --json")[1])
    assert (reports["q.txt"]["accuracy"], reports["p.txt"]["spearman"]) == (1, pytest.approx(1))
    Path("r.txt").write_text("w1 w1 1\nw1 w2 9\n")
    rows = [line.split("\t") for line in run("evaluate v.fv q.txt p.txt r.txt")[1].splitlines()]
    assert [row[0] for row in rows] == ["set", "q.txt", "q.txt", "set", "p.txt", "r.txt"]
    assert set(map(len, rows)) == {6}
    assert (rows[1][2], rows[4][1], rows[5][1]) == ("100.0%", "1.000", "-1.000")


def test_debias_convert_and_info(run, vectors):
    assert "direct bias of 296 keys" in run("debias v.fv fair.fv --pair w0 w1 --equal w2 w3")[1]
    assert fv.load("fair.fv") == fv.bias.debias(vectors, ("w0", "w1"), equal=("w2", "w3"))
    run("convert v.fv v.txt.gz --limit 10")
    run("convert v.txt.gz half.fv --dtype float16")
    facts = json.loads(run("info half.fv --json")[1])
    assert (facts["keys"], facts["dim"], facts["dtype"]) == (10, 17, "float16")


def test_convert_compresses(run):
    vectors = fv.Vectors(range(500), np.random.default_rng(0).normal(size=(500, 16)))
    vectors.save("large.fv")
    assert run("convert large.fv small.fv --compress int4")[0] == 0
    assert fv.load("small.fv") == vectors.compress("int4")
    assert run("convert large.fv tiny.fv --max-bytes 9kB")[0] == 0
    assert 0 < len(fv.load("tiny.fv")) < 500
    assert Path("tiny.fv").stat().st_size <= 9000
    assert "only a .fv file" in run("convert large.fv small.txt --compress pq")[2]
    assert "not --dtype" in run("convert large.fv small.fv --dtype float16 --max-bytes 9kB")[2]


def test_keys_cannot_steer_the_terminal(run):
    fv.Vectors(["a", "\x1b[2J\udcd1"], [[1], [1]]).save("odd.fv")
    assert run("similar odd.fv a")[1] == "\\x1b[2J\\udcd1\t1.0000\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("similar v.fv W1", "did you mean 'w1'"),
        ("similar missing.fv a", "missing.fv"),
        ("similar text.txt a", "no known kind"),
        ("analogy v.fv w1 w2", "three words"),
        ("train missing.txt -o out.fv", "missing.txt"),
        ("train text.txt -o text.txt", "overwritten"),
        ("train text.txt -o out.fv --save-vocab out.fv", "overwritten"),
        ("train text.txt -o v.fv --stop-words v.fv", "overwritten"),
        ("train v.fv -o out.fv", "saved Corpus"),
        ("convert v.fv out.txt.zip", ".gz, .bz2 or .xz"),
        ("train text.txt -o out.model", "format"),
        ("train text.txt -o nowhere/out.fv", "folder does not exist"),
        ("train text.txt -o out.fv --dim 0", "dim must be"),
        ("train text.txt -o out.fv --model glove --negatives 3", "--negatives does not apply"),
        ("-train text.txt -output out -sise 5", "-sise is not supported"),
        ("-train text.txt -output out -hs 1", "-negative 0"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, command, message):
    status, out, err = run(command)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err
    assert sorted(os.listdir()) == ["text.txt", "v.fv"]


def test_the_demo_finds_sensible_neighbours(run):
    neighbors = json.loads(run("demo --json")[1])["neighbors"]
    assert "matrices" in neighbors["matrix"]
    assert {"two", "four"} & set(neighbors["three"])


def test_each_command_is_listed_under_its_module():
    for name, listed in cli.COMMANDS.items():
        commands = cli.OneLineErrorParser().add_subparsers()
        importlib.import_module(f"fastvec.cli.{name}").register(commands)
        assert list(commands.choices) == listed


def test_numpy_is_imported_only_after_main_has_begun():
    """`main` first makes the garbage collector run seldom, which shortens NumPy's import."""
    assert run_python("import sys, fastvec.cli; print('numpy' in sys.modules)") == "False\n"
