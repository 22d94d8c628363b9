import gzip
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from fastvec.embed.classifier.inputs.examples import Examples
from fastvec.embed.classifier.inputs.sources import LabelledReader
from fastvec.text.sources import reading
from tests.embed.classifier.inputs.test_labels import lists_of

LINES = "__label__b one two\nthree __label__a-Ü four\n\n__label__b\n"
EXPECTED = [(["one", "two"], ["b"]), (["three", "four"], ["a-Ü"]), ([], ["b"])]
FRAME = pd.DataFrame({"text": ["one two", "three four", None], "label": ["b", "a-Ü", "b"]})


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **options):
    """Return the words and the labels of each text."""
    examples = Examples(source, None, LabelledReader(**options))
    texts = [text.split() for batch in examples.batches() for text in batch]
    return list(zip(texts, lists_of(examples.labels(len(texts))), strict=True))


@pytest.mark.parametrize("block_bytes", [1 << 20, 23, 31])
@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        LINES.encode("utf-8-sig"),
        LINES.rstrip().encode(),
        LINES.replace("\n", "\r\n").encode(),
        LINES.replace(" ", "\t").encode(),
        gzip.compress(LINES.encode()),
    ],
)
def test_lines_as_people_save_them(data, block_bytes, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", block_bytes)
    Path("lines.txt").write_bytes(data)
    assert read("lines.txt") == EXPECTED


@pytest.mark.parametrize("text", [LINES.replace("\n", "\r"), LINES.replace("one ", "one\r")])
def test_a_lone_cr_ends_a_line_only_where_nothing_else_does(text):
    Path("lines.txt").write_bytes(text.encode())
    assert read("lines.txt") == EXPECTED


def test_lines_from_any_source():
    Path("a.tsv").write_text(LINES, "utf-8")
    Path("b.tsv").write_text(LINES.rstrip(), "utf-8")
    Path("wide.txt").write_text(LINES.replace("__label__", "#"), "utf-16")
    assert read("*.tsv") == read([Path("b.tsv"), Path("a.tsv")]) == 2 * EXPECTED
    assert read("wide.txt", prefix="#", encoding="utf-16") == EXPECTED
    for source in LINES.split("\n"), io.StringIO(LINES), io.BytesIO(LINES.encode()):
        assert read(source) == EXPECTED


def test_a_line_may_have_several_labels():
    lines = ["__label__b __label__a x __label__b", "y__label__c __label__a"]
    assert read(lines) == [(["x"], ["a", "b"]), (["y__label__c"], ["a"])]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"__label__a x\n\n" * 9 + b"y z\n", "line 19 of lines.txt has no label, .*remove the"),
        (b"__label__a x\n__label__ b x\n", "line 2 of lines.txt has no label"),
        (b"#a x\n", "line 1 of lines.txt has no label, .*label_prefix="),
        (b"__label__a x\n__label__b caf\xe9\n", "cannot decode lines.txt: .* at byte 27"),
        (b"__label__caf\xe9 x\n", "cannot decode lines.txt"),
        (b"\n\n", "there are no labelled texts"),
    ],
)
def test_wrong_lines_are_refused_by_their_number(data, message, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 16)
    Path("lines.txt").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read("lines.txt")


def test_tables_of_every_format():
    FRAME.to_csv("t.csv.gz", index=False)
    FRAME.to_csv("t.tsv", sep="\t")
    FRAME.to_json("t.jsonl", orient="records", lines=True)
    FRAME.to_parquet("t.parquet")
    in_memory = FRAME, pa.table(FRAME), FRAME.to_dict("records"), [FRAME[:1], FRAME[1:]]
    for source in "t.csv.gz", "t.tsv", "t.jsonl", "t.parquet", *in_memory:
        assert read(source) == EXPECTED
    FRAME.to_parquet("parts", partition_cols=["label"])
    assert sorted(read("parts")) == sorted(EXPECTED)


def test_columns_by_name_or_position():
    Path("t.csv").write_text("Reviews\n\nStars;Body\n b ;one two\n;\na-Ü;three four\nb;\n", "utf-8")
    assert read("t.csv", field="body", label="stars") == EXPECTED
    Path("bare.txt").write_text("b|one two\na-Ü|three four\nb|\n", "utf-8")
    assert read("bare.txt", field=1, label=0, header=False) == EXPECTED
    assert read([("b", "one two")], field=1, label=0) == EXPECTED[:1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "-1"], [[10], [-1]]),
        (["007", "7"], [["007"], ["7"]]),
        (["True", "False"], [[True], [False]]),
        (["['b', \"it's\"]", "[]"], [["b", "it's"], []]),
        (["['a' 'é']", '["\\u00e9"]'], [["a", "é"], ["é"]]),
        (["[3, 12]", "[3]"], [[3, 12], [3]]),
        (["[bug]", "a, b"], [["[bug]"], ["a, b"]]),
    ],
)
def test_csv_gives_the_labels_that_were_written(cells, expected):
    pd.DataFrame({"text": ["x", "y"], "labels": cells}).to_csv("t.csv", index=False)
    found = [labels for _, labels in read("t.csv")]
    assert repr(found) == repr(expected)


def test_columns_of_zeros_and_ones_are_labels():
    frame = pd.DataFrame({"text": ["x", "y", "z"], "rude": [1, 0, 0], "long": [True, True, False]})
    frame.to_csv("t.csv", index=False)
    for source in frame, "t.csv":
        found = read(source, label=["rude", "long"])
        assert [labels for _, labels in found] == [["long", "rude"], ["long"], []]
    with pytest.raises(ValueError, match="row 1 of the table has 2 in the column 'rude'"):
        read(frame.assign(rude=2), label=["rude", "long"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("text,label\nx,a\n,\ny,\n", {}, "row 3 of t.csv has no label"),
        ('{"text": "x", "label": 1}\n{"text": "y"}\n', {}, "row 2 of t.csv has no label"),
        ("text,stars\nx,1\n", {}, "no column 'label'; name the one .* with label="),
        ("body,label\nx,1\n", {}, "has no column 'text'"),
        ("text,label\nx,1\n", {"label": "text"}, "must name different columns"),
        ("", {}, "there are no labelled texts"),
    ],
)
def test_a_wrong_table_is_refused(text, options, message):
    Path("t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read("t.csv", **options)
