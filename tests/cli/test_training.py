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


@pytest.mark.parametrize("name", ["g.model", "f.bin"])
def test_an_update_takes_other_programs_models(train, tmp_path, capsys, name):
    if name == "g.model":
        from gensim import models

        models.Word2Vec(topic_lines(300), vector_size=4, epochs=1).save(name)
    else:
        fv.Word2Vec(4, subwords=(3, 4), buckets=99).fit(topic_lines(300)).save(name, "fasttext")
    assert train(f"more --update {name} --tokenizer words --lowercase -o v.fv") == 0
    assert set(fv.load("v.fv")) - set(fv.load(name)) == {"fresh", "new", "york"}
    before = (tmp_path / name).read_bytes()
    assert train(f"more --update {name} --tokenizer words -o v.fv --save-model {name}") == 1
    assert (tmp_path / name).read_bytes() == before


def test_an_update_asks_how_an_unknown_text_was_split(train, capsys):
    fv.Word2Vec(4).fit(topic_lines(300)).save("m.fv")
    assert train("more --update m.fv -o v.fv") == 1
    assert "give --tokenizer" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"partial_fit takes fv.Corpus\(text, tokenizer="):
        fv.load("m.fv").partial_fit(["t1w1 t1w2"] * 9)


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
