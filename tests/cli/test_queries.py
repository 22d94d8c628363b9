"""Queries from standard input, and what a pipe and a terminal get."""

import io
import json
import os
import select
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import fastvec as fv
from fastvec.cli import main, queries
from tests.helpers import assert_same_neighbors, topic_lines

FASTVEC = [sys.executable, "-m", "fastvec"]
PATIENCE = 60  # seconds to wait for an answer that is due at once


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, vectors):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    vectors.save("v.fv")


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command on some standard input; return its status, output and errors."""

    def run(command, given=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        return main(shlex.split(command)), *capsys.readouterr()

    return run


def answers(out):
    records = [json.loads(line)["neighbors"] for line in out.splitlines()]
    return [[(item["key"], item["score"]) for item in record] for record in records]


@pytest.mark.parametrize("method", ["add", "multiply"])
@pytest.mark.parametrize("negative", [[], ["w9", "w8"]])
def test_each_line_gets_the_librarys_answer_in_order(run, vectors, monkeypatch, method, negative):
    monkeypatch.setattr(queries, "MAX_BATCH_VALUES", 500)
    monkeypatch.setattr(queries, "READ_SIZE", 101)
    asked = [vectors.keys()[i : i + 1 + i % 3] for i in range(60)]
    flags = f"--method {method} {'--negative' if negative else ''} {' '.join(negative)}"
    status, out, _ = run(f"similar v.fv --json {flags}", "\n".join(map(" ".join, asked)).encode())
    assert status == 0
    for words, found in zip(asked, answers(out), strict=True):
        assert_same_neighbors(found, vectors.most_similar(words, negative=negative, method=method))


@pytest.mark.parametrize("method", ["add", "multiply", "direction"])
def test_analogies_come_from_standard_input(run, vectors, method):
    _, out, _ = run(f"analogy v.fv - --json --method {method}", b"w1 w2 w3\nw4\tw5\tw6\n")
    for words, found in zip(["w1 w2 w3", "w4 w5 w6"], answers(out), strict=True):
        assert_same_neighbors(found, vectors.analogy(*words.split(), 5, method=method))


def test_words_may_follow_an_option(run):
    assert run("similar v.fv -k 2 w1") == run("similar v.fv w1 -k 2")
    assert run("analogy v.fv -k 2 w1 w2 w3")[1].count("\n") == 2


@pytest.mark.parametrize(
    "given", [b"w1\r\nw2\r\n", b"w1\rw2", b"\xef\xbb\xbfw1\nw2", b"\n w1 \n \t\nw2\t\n\n"]
)
def test_lines_may_be_saved_in_any_usual_way(run, monkeypatch, given):
    expected = run("similar v.fv", b"w1\nw2\n")
    assert run("similar v.fv", given) == expected
    monkeypatch.setattr(queries, "READ_SIZE", 1)
    assert run("similar v.fv", given) == expected


def test_keys_may_hold_spaces_or_be_integers_or_unseen(run):
    fv.Vectors(["new york", "new", "york", "-"], [[1, 0], [0, 1], [0, 2], [2, 0]]).save("s.fv")
    assert run("similar s.fv -k 1", b"new york\nnew\tyork\n-\n")[1].splitlines() == [
        "new york\t-\t1.0000",
        "new york\tnew york\t0.0000",
        "-\tnew york\t1.0000",
    ]
    fv.Vectors([5, -7], [[1, 0], [2, 0]]).save("i.fv")
    assert run("similar i.fv", b"5\n-7\n")[1] == "5\t-7\t1.0000\n-7\t5\t1.0000\n"
    words = fv.Word2Vec(4, subwords=(2, 3), buckets=99).fit(topic_lines(99)).vectors_
    words.save("w.fv")
    assert_same_neighbors(
        answers(run("similar w.fv --json", b"t1")[1])[0], words.most_similar("t1")
    )


def test_a_bad_line_is_reported_and_the_others_are_answered(run):
    status, out, err = run("analogy v.fv -k 1", b"w1 w2\n\nw1 w2 new\nw1 w2 w3\n")
    assert (status, out.count("\n"), out.split("\t")[0]) == (1, 1, "w1 w2 w3")
    assert "line 1: an analogy needs three words" in err
    assert "line 3: 'new' is not in the vocabulary" in err
    assert "error: 2 of the lines got no answer" in err
    assert "not in the vocabulary" in json.loads(run("similar v.fv --json", b"new")[1])["error"]


def test_skip_unknown_passes_over_words_and_lines(run):
    status, out, err = run("similar v.fv --json --skip-unknown --negative old", b"new\nnew w1\n")
    assert (status, err) == (0, "")
    assert answers(out) == [[], *answers(run("similar v.fv --json", b"w1")[1])]
    assert run("similar v.fv new w1 --skip-unknown") == run("similar v.fv w1")


@pytest.mark.parametrize(
    ("command", "given", "message"),
    [
        ("similar v.fv", b"w" * 2_000_000, "line 1 is longer than 1,048,576"),
        ("similar v.fv --negative new", b"w1", "'new' is not in the vocabulary"),
        ("similar v.fv -k -1", b"", "k must be at least 0"),
        ("similar v.fv --method direction", b"", "method must be one of"),
    ],
    ids=["long line", "negative", "k", "method"],
)
def test_an_error_of_the_whole_command_is_one_line(run, command, given, message):
    status, out, err = run(command, given)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_odd_keys_stay_in_their_cells(run):
    keys = ["a\x1b[2J", "tab\there", "two\nlines", "\u2028", "half\udcd1"]
    fv.Vectors(keys, [[1]] * 5).save("odd.fv")
    rows = [line.split("\t") for line in run("similar odd.fv", b"a\x1b[2J")[1].splitlines()]
    escaped = [r"tab\there", r"two\nlines", r"\u2028", r"half\udcd1"]
    assert rows == [[r"a\x1b[2J", key, "1.0000"] for key in escaped]
    assert run("similar odd.fv -k 1", b"half\xd1")[0] == 0


@pytest.mark.parametrize(
    "command",
    ["similar v.fv w1", "analogy v.fv w1 w2 w3", "info v.fv", "debias v.fv f.fv --pair w0 w1"],
)
def test_a_pipe_gets_tabs_and_a_terminal_columns(run, monkeypatch, command):
    rows = [line.split("\t") for line in run(command)[1].splitlines()]
    assert len({len(row) for row in rows}) == 1 < len(rows[0])
    assert all(cell == cell.strip() for row in rows for cell in row)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = run(command)[1].splitlines()
    assert [line.split() for line in lines] == [" ".join(row).split() for row in rows]
    assert not any("\t" in line for line in lines)


def test_each_line_is_answered_before_the_next_arrives():
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([*FASTVEC, "similar", "v.fv", "-k1"], bufsize=0, **pipes) as process:
        for key in b"w1", b"w2":
            process.stdin.write(key + b"\n")
            assert select.select([process.stdout], [], [], PATIENCE)[0]
            assert process.stdout.readline().startswith(key + b"\t")
    assert process.returncode == 0


@pytest.mark.parametrize("command", ["similar v.fv", "info v.fv", "--help"])
def test_a_closed_pipe_is_silent(command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        arguments = [*FASTVEC, *command.split()]
        done = subprocess.run(arguments, input=b"w1\n", stdout=closed, stderr=subprocess.PIPE)
    assert done.stderr == b""


def test_standard_input_holds_the_vectors_or_the_queries():
    with open("v.fv", "rb") as file:
        done = subprocess.run([*FASTVEC, "similar", "/dev/stdin"], stdin=file, capture_output=True)
    assert b"both the vectors and the queries" in done.stderr


def test_a_word_finds_its_token_in_a_bpe_model(run):
    pytest.importorskip("tokenizers")
    path = Path(__file__).parents[1] / "stored/static-models/bpe.fv"
    model = fv.load(path)
    # "ting" is a key that only ends words, and "▁cat" is typed as the model spells it.
    _, out, _ = run(f"similar {shlex.quote(str(path))} --json", "cat\nting\n▁cat\n".encode())
    queries = [json.loads(line)["query"] for line in out.splitlines()]
    assert queries == [["▁cat"], ["ting"], ["▁cat"]]
    _, out, _ = run(f"similar {shlex.quote(str(path))} cat -k 1")
    assert out.split()[0] == model.most_similar("▁cat", 1)[0][0]
