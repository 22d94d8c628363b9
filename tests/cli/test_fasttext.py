"""`fastvec fasttext`, against what fastText's own library gives for the same files."""

import subprocess
import sys
from pathlib import Path

import fasttext
import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from tests.helpers import topic_lines
from tests.labelled import FASTTEXT_OPTIONS, LABELS, NEW_LABELS, NEW_TEXTS, TEXTS, label_lines

QUERIES = [*NEW_TEXTS, "", "__label__art the\rof", "arta sporta"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.txt").write_text(label_lines(TEXTS, LABELS))
    Path("texts.txt").write_bytes("".join(f"{text}\n" for text in QUERIES).encode())


@pytest.fixture
def run(capfd):
    def run(command, status=0):
        capfd.readouterr()
        assert main(["fasttext", *command.split()]) == status
        return capfd.readouterr()

    return run


@pytest.fixture
def theirs():
    model = fasttext.train_supervised("train.txt", dim=8, epoch=20, lr=0.5, **FASTTEXT_OPTIONS)
    model.save_model("theirs.bin")
    return model


@pytest.mark.parametrize("flags", ["", "-loss hs -wordNgrams 2", "-loss ova -minn 2 -maxn 3"])
def test_supervised_writes_a_model_and_its_vectors(run, flags):
    printed = run(f"supervised -input train.txt -output m -bucket 500 -saveOutput {flags}")
    model = fasttext.load_model("m.bin")
    assert (model.get_dimension(), model.test("train.txt")[1]) == (100, 1)
    assert f"Number of words:  {len(model.words)}\nNumber of labels: 3\n" in printed.err
    vectors = fv.load("m.vec")
    assert list(vectors) == model.words
    np.testing.assert_allclose(vectors["arta"], model["arta"], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(fv.load("m.output")[model.labels], model.get_output_matrix(), 1e-4)


def test_supervised_passes_over_what_fasttext_does(run):
    lines = label_lines([*TEXTS, "odd"], [*LABELS, "rare"], "#") + "no label here\n"
    Path("train.csv").write_text(lines)
    printed = run("supervised -input train.csv -output m -label # -minCountLabel 2 -verbose 0")
    assert printed.err == "fastvec: warning: passed over 1 of the lines for having no # word\n"
    assert sorted(fasttext.load_model("m.bin").labels) == ["#art", "#news", "#sport"]
    assert run("test m.bin train.csv").out == "N\t150\nP@1\t1\nR@1\t1\n"
    assert fv.TextClassifier.load("m.bin").predict("arta") == "#art"
    assert fv.TextClassifier.load("m.bin", label_prefix="#").predict("arta") == "art"


def test_one_thread_repeats_a_run(run):
    for name in "ab":
        run(f"supervised -input train.txt -output {name} -thread 1")
    assert Path("a.bin").read_bytes() == Path("b.bin").read_bytes()


def test_autotune_gives_a_small_model(run):
    flags = "-autotune-validation train.txt -autotune-modelsize 100K"
    assert "there is no search" in run(f"supervised -input train.txt -output m {flags}").err
    assert Path("m.ftz").stat().st_size <= 100_000
    assert fasttext.load_model("m.ftz").test("train.txt")[1] == 1


def test_quantize(run):
    run("supervised -input train.txt -output m -dim 8 -wordNgrams 2 -bucket 1000")
    run("quantize -input train.txt -output m -cutoff 300 -qnorm -dsub 4")
    model = fasttext.load_model("m.ftz")
    assert (model.is_quantized(), model.test("train.txt")[1]) == (True, 1)


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_word_vectors(run, architecture):
    Path("text.txt").write_text("\n".join(map(" ".join, topic_lines(200))))
    run(f"{architecture} -input text.txt -output v -dim 8 -bucket 500 -ws 3 -saveOutput")
    model = fasttext.load_model("v.bin")
    options = model.f.getArgs()
    assert (options.ws, options.minn, options.maxn, options.t) == (3, 3, 6, 1e-4)
    assert options.model.name == architecture
    np.testing.assert_allclose(fv.load("v.vec")["t1w1"], model["t1w1"], rtol=1e-4, atol=1e-6)
    assert len(fv.load("v.output")) == len(fv.load("v.vec"))


@pytest.mark.parametrize(("k", "threshold"), [(1, 0), (2, 0), (-1, 0.3), (1, 0.9)])
def test_predictions_are_fasttexts(run, theirs, k, threshold):
    labels, probabilities = theirs.predict(QUERIES, k, threshold)
    printed = run(f"predict theirs.bin texts.txt {k} {threshold}").out
    assert printed == "".join(" ".join(own) + "\n" for own in labels)
    lines = run(f"predict-prob theirs.bin texts.txt {k} {threshold}").out.splitlines()
    assert [line.split()[::2] for line in lines] == labels
    found = [float(item) for line in lines for item in line.split()[1::2]]
    np.testing.assert_allclose(found, np.concatenate(probabilities), atol=1e-5)


def test_a_program_can_ask_one_line_at_a_time(theirs):
    command = [sys.executable, "-m", "fastvec", "fasttext", "predict", "theirs.bin", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as own:
        for line, label in (b"arta \xff\n", b"__label__art\n"), (b"newsb\n", b"__label__news\n"):
            own.stdin.write(line)
            assert own.stdout.readline() == label
    assert own.returncode == 0


@pytest.mark.parametrize(("k", "threshold"), [(1, 0), (2, 0.01)])
def test_scores_are_fasttexts(run, theirs, k, threshold):
    y = ["other", ["art", "other"], ["news", "sport"], *NEW_LABELS[3:]]
    Path("test.txt").write_text(label_lines(NEW_TEXTS, y) + "no label\n")
    n, precision, recall = theirs.test("test.txt", k, threshold)
    printed = run(f"test theirs.bin test.txt {k} {threshold}").out
    assert printed == f"N\t{n}\nP@{k}\t{precision:.3g}\nR@{k}\t{recall:.3g}\n"
    *rows, _, last, _ = run(f"test-label theirs.bin test.txt {k} {threshold}").out.splitlines()
    assert last == f"P@{k}\t{precision:.3f}"
    scores = theirs.test_label("test.txt", k, threshold)
    for row, label in zip(rows, theirs.labels, strict=True):
        own = scores[label]
        assert row.startswith(
            f"F1-Score : {own['f1score']:.6f}  Precision : {own['precision']:.6f}"
        )
        assert row.endswith(f"   {label}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("supervised -input train.txt -output m -loss ns", "-loss ns is not supported"),
        ("supervised -input train.txt -output m -minCountLabel 999", "removes every label"),
        ("supervised -input texts.txt -output m -label #", "there are no labelled texts"),
        ("supervised -input missing.txt -output m", "matches no file"),
        ("cbow -input train.txt -output m -loss ova", "is for a classifier"),
        ("quantize -output m", "m.bin"),
    ],
)
def test_an_error_names_its_cause(run, command, message):
    assert message in run(command, 1).err


def test_an_unknown_flag_is_wrong_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fasttext", "supervised", "-input", "train.txt", "-output", "m", "-size", "3"])
    assert "unrecognized arguments: -size 3" in capsys.readouterr().err
