import json
from argparse import ArgumentParser

import pytest

import fastvec as fv
from fastvec.cli import language_model

LINES = ["the café opens", "the shop shuts"] * 50


def run(*words):
    parser = ArgumentParser()
    language_model.register(parser.add_subparsers())
    args = parser.parse_args(list(map(str, words)))
    data, text = args.run(args)
    return json.loads(json.dumps(data)), text


def saved(tmp_path, lines=LINES, **options):
    model = fv.WindowLM(8, hidden=16, epochs=200, random_state=0, **options).fit(lines)
    model.save(tmp_path / "model.fv")
    return model, tmp_path / "model.fv"


@pytest.mark.parametrize(("right", "name"), [(0, "perplexity"), (1, "pseudo-perplexity")])
def test_perplexity(tmp_path, right, name):
    model, path = saved(tmp_path, right=right)
    (tmp_path / "test.csv").write_bytes("id,text\r\n1,the café shuts\r\n".encode("latin-1"))
    options = "--field", "text", "--encoding", "latin-1"
    expected = model.perplexity(["the café shuts"])
    data, text = run("perplexity", path, tmp_path / "test.csv", *options)
    assert (data, text) == ({name: expected}, f"{name}  {expected:.2f}")


def test_predict(tmp_path):
    _, path = saved(tmp_path)
    data, text = run("predict", path, "the", "café", "-k", 2)
    assert (len(data), data[0]["key"], text.split()[0]) == (2, "opens", "opens")
    assert run("predict", path)[0][0] == {"key": "the", "probability": pytest.approx(1, abs=0.2)}
    _, path = saved(tmp_path, [[5, 6, 7]] * 100)
    assert run("predict", path, "5 6")[0][0]["key"] == 7


def test_vectors_are_no_model(tmp_path, vectors):
    vectors.save(tmp_path / "vectors.fv")
    with pytest.raises(ValueError, match="--save-model"):
        run("predict", tmp_path / "vectors.fv", "w1")
