"""The column of a table that `field` picks is the text, however the table is given."""

import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastvec as fv
from fastvec.cli import main
from tests.helpers import run_python

TEXTS = ["the cat sat", "a dog ran", "the end"]
DOCUMENTS = [text.split() for text in TEXTS]
FRAME = pd.DataFrame({"label": [1, 0, 1], "text": TEXTS})


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "table").write_text(content)
        return list(fv.Corpus(path, **options))

    return read


def test_a_table_may_come_in_chunks():
    def chunks(**options):
        return pd.read_csv(io.StringIO(FRAME.to_csv(index=False)), chunksize=2, **options)

    table = pa.Table.from_pandas(FRAME)
    for source in chunks(), table.to_batches(2), table.to_reader(2):
        assert list(fv.Corpus(source, field="text")) == DOCUMENTS
    assert list(fv.Corpus(chunks(usecols=["text"]))) == DOCUMENTS
    for columns in (chunk["text"] for chunk in chunks()), table["text"].chunks:
        with pytest.raises(ValueError, match="for chunks of a column"):
            fv.Corpus(columns)
    for call in fv.Word2Vec().fit, fv.Vectors(["text"], [[1]]).embed, fv.CountVectorizer().fit:
        with pytest.raises((TypeError, ValueError), match=r"column of text|must be a string"):
            call(chunks())


@pytest.mark.parametrize("name", ["book.xlsx", "letter.docx", "download"])
@pytest.mark.parametrize("field", [None, "text"])
def test_an_office_file_is_refused(tmp_path, name, field):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types>text</Types>")
    (tmp_path / "old.xls").write_bytes(b"\xd0\xcf\x11\xe0 text")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} is a spreadsheet"):
            fv.Corpus(path, field=field)


def test_an_integer_is_a_position(read):
    for content in [
        FRAME.to_csv(index=False, header=False),
        FRAME.assign(label="pos").to_csv(index=False, header=False, sep="\t"),
        FRAME.to_csv(index=False),
        FRAME.set_axis([0, 1], axis=1).to_csv(index=False),
        FRAME.to_json(orient="records", lines=True),
        FRAME.to_json(orient="values"),
    ]:
        assert read(content, field=1) == read(content, field=-1) == DOCUMENTS
    for source in FRAME, FRAME.to_dict("records"), FRAME.to_numpy().tolist():
        assert list(fv.Corpus(source, field=1)) == DOCUMENTS
    assert read("kind,text\npos,a\n", field=1, header=True) == [["a"]]
    with pytest.raises(ValueError, match="no column at position 2"):
        read("1,a\n", field=2)
    with pytest.raises(ValueError, match="position as an integer"):
        read("1,a\n", field="1")


def test_the_command_takes_a_position_too(tmp_path):
    FRAME.to_csv(path := tmp_path / "t.csv", index=False, header=False, sep=":")
    flags = ["--field", "1", "--delimiter", ":", "--no-header", "--stop-words", "english"]
    flags += ["--min-count", "1", "--subsample", "0", "-o", str(tmp_path / "v.fv")]
    assert main(["train", str(path), *flags]) == 0
    assert set(fv.load(tmp_path / "v.fv")) == {"cat", "sat", "dog", "ran", "end"}


@pytest.mark.parametrize("first", ["text", "a b", "a; b"])
def test_a_lone_column_loses_no_row(read, first):
    rows = [first, "text", "c; d", "e; f", "g; h"]
    assert read("\n".join(["text", *rows]), field="text") == [row.split() for row in rows]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", str.split])
def test_a_tokenizer_that_was_asked_for_splits_the_texts_in_a_list(read, tokenizer):
    wanted = [DOCUMENTS[0] + DOCUMENTS[1]]
    record = json.dumps({"sections": TEXTS[:2]})
    assert read(record, field="sections", tokenizer=tokenizer) == wanted
    for source in [TEXTS[:2]], pa.array([TEXTS[:2]]), pd.Series([np.array(TEXTS[:2])]):
        assert list(fv.Corpus(source, tokenizer=tokenizer)) == wanted
    assert read(record, field="sections") == [TEXTS[:2]]
    assert list(fv.Corpus([[7, 8]], tokenizer=tokenizer)) == [[7, 8]]


def test_a_missing_field_is_an_empty_document_and_a_number_is_a_token(read):
    records = [{"id": 1}, {"text": 5}, {"text": "a b"}, {"text": 2.5}, {"text": None}]
    wanted = [[], ["5"], ["a", "b"], ["2.5"], []]
    assert read("\n".join(map(json.dumps, records)), field="text") == wanted
    assert list(fv.Corpus(records, field="text")) == wanted
    assert list(fv.Corpus(FRAME, field="label")) == [["1"], ["0"], ["1"]]


@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table"])
def test_json_as_pandas_writes_it(read, orient):
    assert read(FRAME.to_json(orient=orient), field="text") == DOCUMENTS


def test_a_parquet_folder_with_its_marker_files(tmp_path):
    table = pa.Table.from_pandas(FRAME)
    for i in 0, 2:
        pq.write_table(table.slice(i, 2), tmp_path / f"part-{i}.parquet")
    for name in "_metadata", "_common_metadata":
        pq.write_metadata(table.schema, tmp_path / name)
    (tmp_path / "_SUCCESS").write_text('{"name": "committer"}')
    for source in tmp_path, f"{tmp_path}/*", f"file://{tmp_path}":
        assert list(fv.Corpus(source, field="text")) == DOCUMENTS


def test_an_open_file_may_hold_a_table():
    for file in io.StringIO(FRAME.to_csv()), io.BytesIO(FRAME.to_parquet()):
        assert list(fv.Corpus(file, field="text")) == DOCUMENTS


def test_long_cells_of_many_lines(read):
    texts = ['say "a", b; c\n' * 200_000, "d", "e, f\n" * 300]
    csv.writer(content := io.StringIO()).writerows([("id", "text"), *enumerate(texts)])
    assert read(content.getvalue(), field="text") == [text.split() for text in texts]


@pytest.mark.parametrize("arrow", [pa.array, lambda values: pa.chunked_array([values])])
def test_arrow_strings_are_strings(arrow):
    vectors = fv.Vectors(arrow(["a", "b"]), np.eye(2))
    assert vectors.keys() == ["a", "b"]
    assert vectors[arrow(["b"])].tolist() == [[0, 1]]
    assert vectors.subset(arrow(["b"])).keys() == ["b"]
    assert fv.Vectors(arrow([7, 8]), np.eye(2)).keys() == [7, 8]
    assert fv.Corpus(TEXTS[:1], stop_words=arrow(["the"])).keys == ["cat", "sat"]
    vectorizer = fv.CountVectorizer(stop_words=arrow(["the"]), vocabulary=arrow(["the", "cat"]))
    assert vectorizer.fit_transform(arrow(TEXTS)).toarray().tolist() == [[0, 1], [0, 0], [0, 0]]


def test_english_stop_words_are_those_of_the_vectorizers():
    terms = fv.CountVectorizer(stop_words="english").fit(TEXTS).get_feature_names_out()
    assert sorted(fv.Corpus(TEXTS, stop_words="english").keys) == list(terms)


def test_fit_gives_advice_that_it_can_take(tmp_path):
    FRAME.to_parquet(path := tmp_path / "r.parquet")
    model = fv.Word2Vec(4, min_count=1, subsample=0)
    for source in path, FRAME, FRAME.to_dict("records"):
        with pytest.raises((TypeError, ValueError), match=r"fv\.Corpus\(source, field='text'\)"):
            model.fit(source)
        assert "cat" in model.fit(fv.Corpus(source, field="text")).vectors_


def test_plain_text_needs_no_pyarrow():
    code = "import sys, fastvec as fv; fv.Corpus(['a b']); print('pyarrow' in sys.modules)"
    assert run_python(code).strip() == "False"


@pytest.mark.parametrize("text", ['["a b", null, "c"]', '{"4": "a b", "7": null, "9": "c"}'])
def test_json_of_one_column_gives_every_row(tmp_path, text):
    (tmp_path / "column.json").write_text(text)
    (tmp_path / "row.jsonl").write_text(text)
    assert list(fv.Corpus(tmp_path / "column.json", field=0)) == [["a", "b"], [], ["c"]]
    assert list(fv.Corpus(tmp_path / "row.jsonl", field=0)) == [["a", "b"]]


@pytest.mark.parametrize("field", [None, "text"])
def test_a_pickle_or_an_array_is_named(tmp_path, field):
    FRAME.to_pickle(tmp_path / "frame.pkl")
    np.save(tmp_path / "texts.npy", TEXTS)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="is a pickle or a NumPy file"):
            fv.Corpus(path, field=field)


@pytest.mark.parametrize("n_beside", [1, 2])
def test_a_cell_of_two_lines_in_the_middle_of_tsv_is_one_cell(n_beside):
    texts = ["the cat\nsat", 'a "dog"\r\nran', "the\nend"]
    before, after = ({f"{side}{i}": 1 for i in range(n_beside)} for side in "ab")
    content = pd.DataFrame({**before, "text": texts, **after}).to_csv(sep="\t", index=False)
    corpus = fv.Corpus(io.StringIO(content, newline=""), field="text")
    assert list(corpus) == [text.split() for text in texts]
