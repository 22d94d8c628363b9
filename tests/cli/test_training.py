"""`fastvec train` with subwords, phrases, updates and other models."""

import pytest

import fastvec as fv
from fastvec.cli import main
from tests.helpers import topic_lines


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [" ".join(line) for line in topic_lines(300)] + ["New York"] * 9
    (tmp_path / "text").write_text("\n".join(lines))
    (tmp_path / "more").write_text("Fresh t1w1 t1w2 New York\n" * 9)
    return lambda words: main(["train", *words.split()])


def test_subwords_go_to_a_fasttext_file(train):
    assert train("text --dim 4 --subwords 3-4 --buckets 999 -o m.bin --format fasttext") == 0
    assert fv.load("m.bin")["t1w99"].any()


def test_an_update_splits_and_joins_as_the_model_did(train, capsys):
    assert train("text --dim 4 --lowercase --phrases 1 -o v.fv --save-model m.fv") == 0
    before = fv.load("v.fv")
    assert train("more --update m.fv --freeze -o v.fv --save-model m.fv") == 0
    after = fv.load("m.fv").vectors_
    assert (list(after)[len(before) :], after.head(len(before))) == (["fresh"], before)
    assert after.counts.sum() == before.counts.sum() + 9 * 4
    for wrong in "--update v.fv", "--update m.fv --lowercase", "--update m.fv --save-vocab m.fv":
        assert train(f"more {wrong} -o w.fv") == 1
    assert fv.load("m.fv").vectors_ == after
    assert train("more --update m.fv -o w.fv") == 0
    assert fv.load("w.fv") != after


def test_init_and_checkpoint(train, capsys):
    assert train("text --dim 4 -o start.fv --checkpoint run") == 0
    assert train("text --dim 4 -o again.fv --checkpoint run") == 0
    assert train("text --dim 4 -o frozen.fv --init start.fv --freeze") == 0
    assert fv.load("start.fv") == fv.load("again.fv") == fv.load("frozen.fv")
    assert train("text --dim 4 -o start.fv --init start.fv") == 1
    assert train("text --model eigenwords -o v.fv --checkpoint run") == 1
    assert "--checkpoint does not apply" in capsys.readouterr().err


def test_the_window_model(train):
    options = "--model window-lm --dim 4 --left 2 --hidden 8 --epochs 1"
    assert train(f"text {options} -o v.fv --save-model lm.fv") == 0
    assert fv.load("lm.fv").left == 2
