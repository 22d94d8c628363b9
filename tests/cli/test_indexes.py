"""`fastvec index`, `search` and `duplicates`, and the other commands when they get an index."""

import io
import json
import select
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastvec as fv
from fastvec.cli import main
from fastvec.cli.indexes import searching

WORDS = fv.Vectors(["good", "bad", "film", "book"], np.eye(4) + 0.1)
TEXTS = {"a": "good film", "b": "bad book", "007": "film good", "d": "bad film"}
MATRIX = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
KEYS = [f"k{i}" for i in range(40)]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fv.TextEmbedder(WORDS, tokenizer="words").fit([]).save("model.fv")
    pd.DataFrame({"id": list(TEXTS), "text": TEXTS.values()}).to_csv("texts.csv", index=False)
    np.save("m.npy", MATRIX)
    fv.Vectors(KEYS, MATRIX).save("v.fv")
    fv.Vectors(KEYS, MATRIX).to_index().save("i.fv")
    fv.Vectors(range(40), MATRIX).to_index().save("numbered.fv")


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command on some standard input; return its status, output and errors."""

    def run(command, given=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        try:
            status = main(shlex.split(command))
        except SystemExit as usage:
            status = usage.code
        return status, *capsys.readouterr()

    return run


def found_keys(out):
    return [[item["key"] for item in json.loads(line)["neighbors"]] for line in out.splitlines()]


def test_an_index_has_the_rows_and_settings_that_were_given(run):
    Path("keys.txt").write_text("\n".join(KEYS))
    assert run("index m.npy --keys keys.txt -o a.fv --metric dot --recall 0.9")[0] == 0
    assert run("index a.fv -o b.fv --storage float16 --json")[1] == (
        '{"output": "b.fv", "keys": 40, "dim": 4}\n'
    )
    index = fv.load("b.fv")
    assert (index.metric, index.recall, index.storage) == ("dot", 0.9, "float16")
    np.testing.assert_array_equal(index[KEYS], MATRIX.astype(np.float16))


def test_the_rows_of_several_matrices_are_numbered_through(run):
    np.save("queries.npy", np.tile(MATRIX, (3, 1)))
    assert run("index m.npy m.npy -o a.fv --recall 0.9 --calibrate queries.npy")[0] == 0
    facts = json.loads(run("info a.fv --json")[1])
    assert (facts["keys"], facts["key_type"], facts["calibration_queries"]) == (80, "int", 120)
    np.testing.assert_array_equal(fv.load("a.fv")[range(40, 80)], MATRIX)


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_texts_are_indexed_under_their_keys(run, name):
    table = pd.DataFrame({"body": TEXTS.values(), "ID": list(TEXTS)})
    table.to_csv("t.csv", sep=";", index=False)
    table.to_json("t.jsonl", orient="records", lines=True)
    table.to_parquet("t.parquet")
    assert run(f"index {name} --field body --model model.fv -o a.fv")[0] == 0
    assert fv.load("a.fv").keys() == list(TEXTS)
    np.testing.assert_allclose(fv.load("a.fv")[list(TEXTS)], WORDS.embed(TEXTS.values(), "words"))


def test_lines_get_numbers_and_an_update_goes_on_from_them(run):
    Path("lines.txt").write_text("good\nunheard\nbad\n")
    assert "1 of the texts have no known word" in run("index lines.txt --model model.fv -o a.fv")[2]
    assert run("index lines.txt --model model.fv --update a.fv --number-rows --remove 2")[0] == 0
    assert fv.load("a.fv").keys() == [0, 1, 3, 4, 5]


def test_an_update_removes_replaces_and_adds(run):
    fv.Vectors(["k0", "new"], np.ones((2, 4))).save("more.txt")
    Path("old.txt").write_text("\ufeffk2\r\nabsent\r\nk1\r\n")
    flags = "--remove k1 --remove-file old.txt --skip-unknown"
    assert run(f"index more.txt --update i.fv {flags}")[1].endswith(
        "39 vectors of 4 dimensions to i.fv: 1 added, 1 replaced, 2 removed\n"
    )
    assert run("index --update i.fv --compact -o copy.fv")[0] == 0
    assert fv.load("copy.fv").keys() == [*KEYS[3:], "k0", "new"]
    assert json.loads(run("info copy.fv --json")[1])["segments"] == [39]


def test_new_keys_take_the_type_of_the_indexes(run):
    Path("new.csv").write_text("key,text\n 3 ,good\n,\n99,bad\n")
    assert "1 added, 1 replaced" in run("index new.csv --model model.fv --update numbered.fv")[1]
    assert found_keys(run("search numbered.fv 99 -k 1 --json")[1]) == [[99]]


@pytest.mark.parametrize("name", ["i.fv", "v.fv"])
def test_keys_vectors_and_files_get_the_librarys_answers(run, name, monkeypatch):
    monkeypatch.setattr(searching, "MAX_BATCH_VALUES", 50)
    Path("some.txt").write_text("\n".join(KEYS[::2]))
    expected = fv.load("i.fv").search(MATRIX, 3, among=KEYS[::2]).keys
    numbers = "\n".join(json.dumps(row) for row in MATRIX.tolist())
    for flags, given in [
        (" ".join(KEYS), ""),
        ("", " \r\n".join(KEYS)),
        ("--vectors", numbers),
        ("--queries m.npy", ""),
    ]:
        status, out, _ = run(f"search {name} -k 3 --among some.txt --json {flags}", given)
        assert (status, found_keys(out)) == (0, expected)


@pytest.mark.parametrize(("metric", "threshold"), [("cosine", 0.2), ("euclidean", 2.5)])
def test_a_threshold_lists_all_or_cuts_k(run, metric, threshold):
    run(f"index v.fv -o a.fv --metric {metric}")
    expected = fv.load("a.fv").within(KEYS, threshold).keys
    command = f"search a.fv --queries v.fv --json --threshold {threshold}"
    assert found_keys(run(command)[1]) == expected
    assert found_keys(run(f"{command} -k 15")[1]) == [keys[:15] for keys in expected]
    assert min(map(len, expected)) < 15 < max(map(len, expected))


def test_texts_are_searched_and_paired(run):
    run("index texts.csv --model model.fv -o a.fv")
    assert run("search a.fv --model model.fv 'book, bad' -k 1")[1] == "book, bad\tb\t1.0000\n"
    assert "b\tb\t1.0000\n" in run("search a.fv --model model.fv --queries texts.csv -k 1")[1]
    for source in "a.fv", "a.fv --metric euclidean --threshold 0", "texts.csv --model model.fv":
        assert run(f"duplicates {source}")[1].split()[:-1] == ["a", "007"]
    pairs = json.loads(run("duplicates v.fv --threshold 0.8 --recall 0.9 --json")[1])
    assert [tuple(pair.values()) for pair in pairs] == fv.load("i.fv").duplicates(0.8)


@pytest.mark.parametrize(
    ("flags", "lines", "skipped_status"),
    [
        ("", ["k1", "absent", "k2"], 0),
        ("--model model.fv", ["good", "unheard", "bad"], 0),
        *(("--vectors", ["1 2 3 4", bad, "1,2,3,4"], 1) for bad in ("1 2", "1 2 3 x", "1 2 3 nan")),
    ],
)
def test_a_bad_query_leaves_the_others_answered(run, flags, lines, skipped_status):
    status, out, err = run(f"search i.fv -k 2 --json {flags}", "\n".join(lines))
    assert (status, [*map(len, found_keys(out))], err.count("warning")) == (1, [2, 0, 2], 1)
    assert "error" in json.loads(out.splitlines()[1])
    assert run(f"search i.fv --skip-unknown {flags}", lines[1])[:2] == (skipped_status, "")


def test_a_line_is_answered_before_the_next_arrives():
    command = [sys.executable, "-m", "fastvec", "search", "i.fv", "-k", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"k5\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline() == b"k5\tk5\t1.0000\n"


def test_a_matrix_can_be_piped_in():
    command = [sys.executable, "-m", "fastvec", "index", "-", "-o", "a.fv"]
    subprocess.run(command, input=Path("m.npy").read_bytes(), check=True, capture_output=True)
    np.testing.assert_array_equal(fv.load("a.fv")[range(40)], MATRIX)


def test_a_table_of_texts_without_a_model_gets_advice(run):
    Path("priced.csv").write_text("id,text,price\na,good,1.5\nb,bad,2.5\n")
    for name in "texts.csv", "priced.csv":
        assert "texts need --model" in run(f"index {name} -o a.fv")[2]


def test_other_commands_take_an_index_as_its_vectors(run):
    for command in "similar {} k1", "analogy {} k1 k2 k3 --limit 9":
        assert run(command.format("i.fv")) == run(command.format("v.fv"))
    assert run("convert i.fv out.npy")[0] == 0
    np.testing.assert_array_equal(np.load("out.npy"), MATRIX)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("index v.fv", "give a source and -o"),
        ("index v.fv -o v.fv", "would be overwritten"),
        ("index v.fv -o a.txt", ".fv"),
        ("index absent.npy -o a.fv --recall 2", "recall must be"),
        ("index v.fv -o a.fv --remove k1", "--remove needs --update"),
        ("index v.fv -o a.fv --calibrate m.npy", "needs a --recall below 1"),
        ("index v.fv v.fv -o a.fv", "'k0' is repeated"),
        ("index texts.csv --field text -o a.fv", "needs --model"),
        ("index texts.csv texts.csv --model model.fv -o a.fv", "'a' is repeated"),
        ("index texts.csv --model model.fv -o a.fv --integer-keys", "the key 'a'"),
        ("index keyless.csv --model model.fv -o a.fv", "row 2 of keyless.csv has no key"),
        ("index v.fv --update i.fv --metric dot", "cannot change in an update"),
        ("index m.npy --update v.fv", "needs an index"),
        ("index m.npy --update numbered.fv", "only row numbers"),
        ("index m.npy --update i.fv --number-rows", "needs integer keys"),
        ("index v.fv --update numbered.fv", "are integers; got 'k0'"),
        ("index wide.npy --update i.fv", "5 dimensions, and the index has 4"),
        ("index --update i.fv --remove k1 absent", "'absent' to remove is not in the index"),
        ("index --update numbered.fv --remove 1 k1", "'k1' to remove is not in the index"),
        ("search i.fv k1 --among keyless.csv", "in --among is not in the index"),
        ("search i.fv --among -", "only once"),
        ("search i.fv k1 --threshold 2", "threshold must be"),
        ("search i.fv k1 --no-header", "--no-header needs --queries"),
        ("search i.fv --queries wide.npy", "5 dimensions"),
        ("duplicates v.fv --metric dot", "give a --threshold"),
        ("embed i.fv texts.csv", "cannot embed texts"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, command, message):
    Path("keyless.csv").write_text("id,text\na,good\n,bad\n")
    np.save("wide.npy", np.ones((2, 5)))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(command)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
