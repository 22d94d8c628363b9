import json
import subprocess
import sys
from pathlib import Path

import fasttext
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.metrics import precision_recall_fscore_support

import fastvec as fv
from fastvec.cli import main
from fastvec.cli.classify import records
from tests.labelled import (
    LABELS,
    NEW_LABELS,
    NEW_TEXTS,
    TEXTS,
    classifier,
    label_lines,
    multilabelled_texts,
)

MODEL = classifier().fit(TEXTS, LABELS)
QUERIES = [*NEW_TEXTS, "", "the of", "arta sporta", '=1, "é"']
FRAME = pd.DataFrame({"id": range(-2, len(QUERIES) - 2), "text": QUERIES})
BEST = MODEL.top_k(QUERIES, 3)
READERS = {
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "csv": lambda path: pd.read_csv(path, keep_default_na=False).replace("^'=", "=", regex=True),
    "parquet": pd.read_parquet,
    "arrow": pd.read_feather,
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(records, "BATCH_TEXTS", 7)
    MODEL.save("model.fv")
    Path("train.txt").write_text(label_lines(TEXTS, LABELS))
    Path("texts.txt").write_text("\n".join(QUERIES), "utf-8")
    FRAME.to_json("in.jsonl", orient="records", lines=True)
    FRAME.to_csv("in.csv", index=False)
    FRAME.to_parquet("in.parquet")


@pytest.fixture
def run(capfd):
    """Run `fastvec classify`, check its status, and return what it printed for that status."""

    def run(command, status=0):
        assert main(["classify", *command.split()]) == status
        printed = capfd.readouterr()
        return printed.err if status else printed.out

    return run


def test_train_gives_the_librarys_model(run):
    report = json.loads(run("train train.txt -o new.fv --random-state 0 --n-jobs 1 --json"))
    assert (report["labels"], report["options"]["epochs"]) == (3, MODEL.options_["epochs"])
    np.testing.assert_array_equal(
        fv.load("new.fv").predict_proba(TEXTS), MODEL.predict_proba(TEXTS)
    )


def test_train_takes_tables_options_and_updates(run):
    pd.DataFrame({"topic": LABELS, "body": TEXTS}).to_csv("t.csv", sep=";")
    run("train t.csv --field body --label topic -o a.fv --dim 5 --subwords none --lowercase")
    options = fv.load("a.fv").options_
    assert (options["dim"], options["subwords"], options["lowercase"]) == (5, None, True)
    Path("more.txt").write_text("#food bread\n")
    assert "of 4 labels" in run("train more.txt --update a.fv --label-prefix # -o b.fv")


def test_train_writes_fasttexts_formats(run):
    Path("raw.txt").write_text(label_lines([f"Well, {text}" for text in TEXTS], LABELS))
    run("train raw.txt -o model.ftz --max-bytes 50kB")
    assert Path("model.ftz").stat().st_size <= 50_000
    assert fasttext.load_model("model.ftz").test("train.txt")[1] == 1
    assert "neither --lowercase" in run("train raw.txt -o model.bin --lowercase", 1)


def test_test_gives_scikit_learns_measures(run):
    y = ["other", "art", *NEW_LABELS[2:]]
    Path("test.txt").write_text(label_lines(NEW_TEXTS, y))
    report = json.loads(run("test model.fv test.txt --per-label --json"))
    expected = precision_recall_fscore_support(y, NEW_LABELS, zero_division=np.nan)
    found = pd.DataFrame(report["labels"])[["precision", "recall", "f1", "count"]]
    np.testing.assert_allclose(found.to_numpy().T, expected)
    accuracy = MODEL.score(NEW_TEXTS, y)
    assert (report["texts"], report["f1"]) == (len(y), accuracy)
    assert run("test model.fv test.txt").splitlines() == [
        "label\tcount\tprecision\trecall\tf1",
        "all\t40" + f"\t{accuracy:.4f}" * 3,
    ]


def test_each_line_gets_a_line_of_labels(run):
    lines = [line.split("\t") for line in run("predict model.fv texts.txt -k 2").splitlines()]
    assert [line[::2] for line in lines] == [own[:2] for own in BEST.labels]
    found = np.array([line[1::2] for line in lines], float)
    np.testing.assert_allclose(found, BEST.probabilities[:, :2], atol=1e-6)
    threshold = BEST.probabilities[:, 0].mean()
    lines = run(f"predict model.fv texts.txt --threshold {threshold}").splitlines()
    assert list(map(bool, lines)) == (BEST.probabilities[:, 0] >= threshold).tolist()


@pytest.mark.parametrize("output", READERS)
@pytest.mark.parametrize("source", ["jsonl", "csv", "parquet"])
def test_records_keep_their_fields_in_every_format(run, source, output):
    report = run(f"predict model.fv in.{source} -o out.{output} --n-jobs 2")
    assert report == f"wrote 44 of 44 texts to out.{output}\n"
    found = READERS[output](f"out.{output}").astype({"id": int})
    assert found.columns.tolist() == ["id", "text", "prediction", "probability"]
    assert found[["id", "text"]].to_numpy().tolist() == FRAME.to_numpy().tolist()
    assert found["prediction"].tolist() == [own[0] for own in BEST.labels]
    np.testing.assert_allclose(found["probability"], BEST.probabilities[:, 0], atol=1e-6)


@pytest.mark.parametrize("source", ["texts.txt", "in.jsonl", "in.parquet"])
def test_keep_filters_by_the_probability_of_a_label(run, source):
    art = MODEL.predict_proba(QUERIES)[:, 0]
    threshold = art[-2] * 0.99  # "art" need not be a text's best label.
    run(f"predict model.fv {source} --keep art --threshold {threshold} -o out.parquet")
    kept = pd.read_parquet("out.parquet")
    assert kept["text"].tolist() == FRAME["text"][art >= threshold].tolist()
    np.testing.assert_allclose(kept["probability"], art[art >= threshold], atol=1e-6)
    assert set(kept["prediction"]) == {"art"}


def test_a_filter_of_lines_writes_the_lines(run):
    expected = [text for text, own in zip(QUERIES, BEST.labels, strict=True) if own[0] != "art"]
    printed = run("predict model.fv texts.txt --keep __label__news --keep sport")
    assert printed.splitlines() == expected
    threshold = BEST.probabilities[:, 0].mean()
    printed = run(f"predict model.fv texts.txt --drop-unlabelled --threshold {threshold}")
    assert printed.splitlines() == FRAME["text"][BEST.probabilities[:, 0] >= threshold].tolist()


def test_several_labels_are_lists(run):
    texts, lists = multilabelled_texts()
    model = classifier().fit(texts, lists)
    model.save("several.fv")
    for format in "jsonl", "parquet":
        run(f"predict several.fv in.csv -o out.{format} --columns tags odds")
        assert list(map(list, READERS[format](f"out.{format}")["tags"])) == model.predict(QUERIES)


def test_json_keeps_what_it_held(run):
    rows = [{"text": "arta \ud83d", "meta": {"a": [1, 2**70]}}, {"n": 1.5}, {"text": 12}]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = list(map(json.loads, run("predict model.fv odd.jsonl").splitlines()))
    assert found[0]["prediction"] == "art"
    assert [{k: v for k, v in row.items() if not k.startswith("p")} for row in found] == rows


def test_parquet_keeps_its_schema_even_if_no_row_is_kept(run):
    table = pa.table({"text": ["the"], "day": pa.array([3], pa.date32())})
    parquet.write_table(table, "typed.parquet")
    run("predict model.fv typed.parquet --keep art --threshold 1 -o out.parquet")
    found = parquet.read_table("out.parquet")
    assert (len(found), found.schema.types[:2]) == (0, table.schema.types)


@pytest.mark.parametrize(
    ("later", "output", "message"),
    [
        ({"new": 1}, "out.csv", "a later record has the field 'new'"),
        ({"new": 1}, "out.parquet", "a later record has the field 'new'"),
        ({"meta": {"a": 1, "b": 2}}, "out.parquet", "does not keep one type"),
        ({"meta": "text"}, "out.parquet", "does not keep one type"),
        ({"prediction": 1}, "out.jsonl", "have a field 'prediction' already"),
    ],
)
def test_no_field_is_lost_in_silence(run, later, output, message):
    rows = [{"text": "a", "meta": {"a": 1}}] * 7 + [{"text": "b", **later}]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert message in run(f"predict model.fv odd.jsonl -o {output}", 1)
    assert not Path(output).exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model.fv texts.txt --keep food", "has no label 'food'; its labels are ['art'"),
        ("predict model.fv texts.txt --threshold 50", "--threshold must be"),
        ("predict model.fv texts.txt -k 0", "-k must be at least 1"),
        ("predict model.fv in.jsonl --field body", "has no column 'body'"),
        ("predict model.fv in.csv -o in.csv", "would be overwritten"),
        ("predict texts.txt texts.txt", "holds no TextClassifier"),
        ("train train.txt -o train.txt", "would be overwritten"),
        ("train texts.txt -o new.fv", "line 1 of texts.txt has no label"),
        ("train train.txt -o new.fv --max-bytes big", "--max-bytes must be"),
    ],
)
def test_an_error_names_its_cause(run, command, message):
    assert message in run(command, 1)


def test_records_stream_through_pipes():
    command = [
        sys.executable,
        "-m",
        "fastvec",
        "classify",
        "predict",
        "model.fv",
        "--field",
        "text",
    ]
    done = subprocess.run(command, input=Path("in.jsonl").read_bytes(), capture_output=True)
    found = [json.loads(line)["prediction"] for line in done.stdout.splitlines()]
    assert (found, done.stderr) == ([own[0] for own in BEST.labels], b"")
