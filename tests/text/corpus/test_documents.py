"""A `Corpus` is a sequence of documents, one for each input line or row."""

import copy
import csv
import io
import json
import logging
import pickle
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.io.container import write_state
from fastvec.text import encoding
from fastvec.text.corpus import documents
from fastvec.text.sources import reading
from fastvec.text.splitters import AlphabetSplitter
from tests.helpers import lines_of, topic_lines

STORED = Path(__file__).parents[2] / "stored"
DOCUMENTS = [[], ["b", "a"], [], [], ["c", "b"], ["b"], []]
TEXTS = list(map(" ".join, DOCUMENTS))

token_lists = st.lists(st.lists(st.sampled_from(["a", "b", "é", "word"]), max_size=4), max_size=12)


def assert_holds(corpus, expected):
    """Check everything that a corpus shows against plain lists of tokens."""
    assert len(corpus) == corpus.n_documents == len(expected)
    assert list(corpus) == expected
    assert [corpus[i] for i in range(-len(expected), len(expected))] == 2 * expected
    counts = Counter(token for document in expected for token in document)
    assert corpus.keys == sorted(counts, key=lambda key: (-counts[key], key))
    assert corpus.counts.tolist() == [counts[key] for key in corpus.keys]
    assert corpus.n_tokens == counts.total()
    assert lines_of(corpus) == list(filter(None, expected))


@given(token_lists, st.integers(1, 9), st.integers(1, 3), st.data())
def test_each_item_is_a_document(monkeypatch, expected, batch_size, n_jobs, data):
    monkeypatch.setattr(encoding, "BATCH_TOKENS", batch_size)
    monkeypatch.setattr(AlphabetSplitter, "batch_characters", batch_size)
    lines = [
        data.draw(st.sampled_from([tokens, " ".join(tokens), "\r\n".join(tokens), tokens or None]))
        for tokens in expected
    ]
    assert_holds(fv.Corpus(iter(lines), n_jobs=n_jobs), expected)
    without_a = [[token for token in tokens if token != "a"] for tokens in expected]
    assert_holds(fv.Corpus(iter(lines), stop_words=["a"], n_jobs=n_jobs), without_a)


@pytest.mark.parametrize(
    "options", [{}, {"tokenizer": str.split}, {"encoding": "utf-16"}, {"tokenizer": "chinese"}]
)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b ", " ", "\t", "\n", "\r", "\r\n"])), min_size=1),
    st.integers(1, 7),
    st.booleans(),
)
def test_each_line_of_each_file_is_a_document(
    tmp_path, monkeypatch, options, files, block_bytes, has_bom
):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 3 + block_bytes if has_bom else block_bytes)
    texts = list(map("".join, files))
    paths = [tmp_path / f"{i}.txt" for i in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode(options.get("encoding", "utf-8-sig" if has_bom else "utf-8")))
    expected = [line.split() for text in texts for line in text.splitlines()]
    assert_holds(fv.Corpus(paths, n_jobs=2, **options), expected)


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("columns", [["text"], ["text", "label"], ["label", "text"]])
@given(st.lists(st.sampled_from(["", " ", "a b", "b\n\na", "text"]), min_size=1, max_size=6))
def test_each_row_of_csv_is_a_document(tmp_path, delimiter, columns, texts):
    content = io.StringIO()
    writer = csv.DictWriter(content, columns, delimiter=delimiter, extrasaction="ignore")
    writer.writeheader()
    writer.writerows({"text": text, "label": ""} for text in texts)
    (path := tmp_path / "table.csv").write_bytes(content.getvalue().encode())
    assert_holds(fv.Corpus(path, field="text"), [text.split() for text in texts])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("text\na\n\nb\n", [["a"], [], ["b"]]),
        ("text,id\na,1\n\n  \nb,2\n\n", [["a"], ["b"]]),
        ("id,kind,text\n,\n1,x,a\n", [[], ["a"]]),
        ('{"text": "a"}\n\n{"text": ""}\n\n', [["a"], []]),
    ],
)
def test_a_blank_line_is_a_row_only_in_a_single_column(tmp_path, content, expected):
    (path := tmp_path / "records").write_text(content)
    assert_holds(fv.Corpus(path, field="text"), expected)


@pytest.mark.parametrize("cells", [TEXTS, DOCUMENTS], ids=["texts", "tokens"])
def test_each_row_of_a_table_is_a_document(tmp_path, cells):
    cells = [None, *cells[1:-1], None]
    frame = pd.DataFrame({"id": range(len(cells)), "text": cells})
    records = [{"text": cell} for cell in cells]
    frame.to_parquet(tmp_path / "table.parquet")
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "array.json").write_text(json.dumps(records))
    with_gap = pd.Series([np.nan, *records[1:]])
    for source in [frame, pa.Table.from_pandas(frame), records, with_gap, *tmp_path.iterdir()]:
        assert_holds(fv.Corpus(source, field="text"), DOCUMENTS)
    for source in [frame["text"], frame[["text"]], pa.array(cells), [pd.NA, *cells[1:-1], pd.NaT]]:
        assert_holds(fv.Corpus(source), DOCUMENTS)


def test_a_column_of_paths_may_have_gaps(tmp_path):
    (path := tmp_path / "text").write_text("a\n\n")
    assert_holds(fv.Corpus(pd.Series([None, path, None])), [["a"], []])


@given(token_lists)
def test_phrases_keep_the_documents(lines):
    phrases = fv.Phrases(min_count=1, threshold=0.1).fit([["a", "b"]] * 5)
    expected = [re.sub(r"\ba b\b", "a_b", " ".join(line)).split() for line in lines]
    assert_holds(phrases.transform(lines), expected)
    assert_holds(phrases.transform(fv.Corpus(lines)), expected)


@given(token_lists, st.integers(1, 9), st.data())
def test_a_selection_is_the_corpus_of_its_documents(monkeypatch, lines, piece_tokens, data):
    monkeypatch.setattr(documents, "PIECE_TOKENS", piece_tokens)
    corpus = fv.Corpus(lines)
    n = len(lines)
    part = data.draw(st.slices(n))
    assert_holds(corpus[part], lines[part])
    mask = data.draw(st.lists(st.booleans(), min_size=n, max_size=n))
    assert_holds(corpus[mask], [line for line, keep in zip(lines, mask, strict=True) if keep])
    rows = data.draw(st.lists(st.integers(-n, n - 1))) if n else []
    for index in [rows, np.array(rows, np.int8), pd.Series(rows, dtype=int)]:
        assert_holds(corpus[index], [lines[row] for row in rows])


def test_a_selection_keeps_the_tokenizer_and_no_other_word(tmp_path):
    corpus = fv.Corpus(["Secret plans", "The CAT, the dog"], tokenizer="words", lowercase=True)
    corpus[1:].save(tmp_path / "part.fv")
    for data in (tmp_path / "part.fv").read_bytes(), pickle.dumps(corpus[1:]):
        assert b"dog" in data
        assert b"secret" not in data
    vectors = fv.Word2Vec(4, min_count=1, subsample=0).fit(corpus[1:]).vectors_
    np.testing.assert_array_equal(vectors.embed("Cat!"), vectors["cat"])


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (7, IndexError, "no document 7 among 7"),
        (-8, IndexError, "no document -8 among 7"),
        ([0, 7], IndexError, "no document 7"),
        ([-8, 0], IndexError, "no document -8"),
        (np.array([2**64 - 1], np.uint64), IndexError, "no document 18446744073709551615"),
        ([True, False], IndexError, "mask has 2 values for 7"),
        *[(bad, TypeError, "is indexed by") for bad in ["a", 1.0, True, [0.5], [[0]], {0}, None]],
    ],
)
def test_a_bad_index_is_refused(index, error, message):
    with pytest.raises(error, match=message):
        fv.Corpus(DOCUMENTS)[index]


@pytest.mark.parametrize("keys", [["x", "b", "é", "a"], [5, -1, 2**40, 0]])
@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=9))
def test_a_corpus_from_ids_is_that_of_their_tokens(keys, lines):
    ids = [number for line in lines for number in line]
    offsets = np.cumsum([0, *map(len, lines)], dtype=np.uint16)
    expected = [[keys[number] for number in line] for line in lines]
    assert_holds(fv.Corpus.from_ids(ids, offsets, keys), expected)


def test_ids_are_copied_and_their_keys_normalised():
    ids = np.array([0, 9, 1, 9], np.int32)
    corpus = fv.Corpus.from_ids(ids[::2], [0, 2], np.array(["e\u0301", "é"]))
    ids[:] = 5
    assert_holds(corpus, [["é", "é"]])


@pytest.mark.parametrize(
    ("ids", "offsets", "keys", "error", "message"),
    [
        ([0, 2], [0, 2], ["a", "b"], ValueError, "rows of the 2 keys; got 2"),
        ([0, -1], [0, 2], ["a", "b"], ValueError, "rows of the 2 keys; got -1"),
        ([2**32], [0, 1], ["a"], ValueError, "got 4294967296"),
        ([0.0], [0, 1], ["a"], TypeError, "ids must be integers"),
        ([True], [0, 1], ["a", "b"], TypeError, "ids must be integers"),
        ([[0]], [0, 1], ["a"], ValueError, "ids must have one dimension"),
        ([0], [0.0, 1.0], ["a"], TypeError, "offsets must be integers"),
        ([0], [], ["a"], ValueError, "offsets must run .* got none"),
        ([0], [1, 1], ["a"], ValueError, "offsets must run .* got 1 to 1"),
        ([0, 0], [0, 1], ["a"], ValueError, r"len\(ids\) = 2; got 0 to 1"),
        ([0, 0], [0, 3, 2], ["a"], ValueError, "never decrease"),
        ([0], [0, 1], ["a", "a"], ValueError, "'a' is repeated"),
        ([0], [0, 1], ["a", ""], ValueError, "that of id 1 is"),
        ([0], [0, 1], ["a", 1], TypeError, "all strings or all"),
        ([0], [0, 1], "ab", TypeError, "got the string"),
        ([0], [0, 1], {"a": 0}, TypeError, "the key of each id"),
        ([0], [0, 1], {"a"}, TypeError, "the key of each id"),
    ],
)
def test_bad_ids_offsets_and_keys_are_refused(ids, offsets, keys, error, message):
    with pytest.raises(error, match=message):
        fv.Corpus.from_ids(ids, offsets, keys)


@given(token_lists)
def test_documents_survive_files_and_pickles(tmp_path, lines):
    corpus = fv.Corpus(lines)
    corpus.save(tmp_path / "corpus.fv")
    loaded = fv.load(tmp_path / "corpus.fv")
    for kept in pickle.loads(pickle.dumps(loaded)), loaded, copy.deepcopy(corpus):
        assert_holds(kept, lines)
        assert_holds(kept[::-1], lines[::-1])


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_an_older_file_has_a_document_for_each_line(folder):
    corpus = fv.load(STORED / folder / "corpus.fv")
    assert_holds(corpus, lines_of(corpus))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("empty_documents", [2, 0]),
        ("empty_documents", [0, 0]),
        ("empty_documents", [-1]),
        ("empty_documents", [9]),
        ("ids", [0, 1, -1, 3, 0, -1]),
        ("ids", [0, 1, -2, 2, 0, -1]),
        ("ids", [0, 1, -1, 2, 0, 0]),
    ],
)
def test_damaged_documents_are_refused(tmp_path, name, values):
    state = fv.Corpus(DOCUMENTS)._state()
    write_state(tmp_path / "bad.fv", "Corpus", state | {name: np.array(values, state[name].dtype)})
    with pytest.raises(ValueError, match="the corpus is damaged"):
        fv.load(tmp_path / "bad.fv")[0]


@pytest.mark.parametrize("trainer", [fv.Word2Vec, fv.GloVe])
def test_empty_documents_do_not_change_training(trainer):
    lines = topic_lines(100)
    spaced = [document for line in lines for document in ([], line)]
    model = trainer(4, epochs=1, random_state=0, n_jobs=1)
    expected = model.fit(lines).vectors_.matrix
    np.testing.assert_array_equal(model.fit(fv.Corpus(spaced)).vectors_.matrix, expected)


def test_a_corpus_stands_in_for_its_lists_of_tokens():
    lines = [[], *topic_lines(100), []]
    corpus = fv.Corpus(lines)
    vectors = fv.Word2Vec(4, subsample=0, random_state=0).fit(corpus).vectors_
    vectorizer = fv.CountVectorizer(tokenizer=list, lowercase=False)
    autoencoder = fv.RecurrentAutoencoder(2, epochs=1, random_state=0, n_jobs=1)
    for call in [
        vectors.embed,
        fv.TextEmbedder(vectors).fit_transform,
        fv.Phrases(min_count=1, threshold=1).fit(corpus).apply,
        fv.WindowLM(4, hidden=4, epochs=1, random_state=0).fit(corpus).predict_proba,
        lambda texts: vectorizer.fit_transform(texts).toarray(),
        lambda texts: autoencoder.fit_transform(texts[1:-1]),
        lambda texts: list(fv.Corpus(texts, stop_words=["t0w0"])),
    ]:
        np.testing.assert_equal(call(corpus), call(lines))


def test_a_corpus_of_a_corpus_keeps_its_tokenizer():
    corpus = fv.Corpus(fv.Corpus(["A, b!", ""], tokenizer="words", lowercase=True))
    assert_holds(corpus, [["a", "b"], []])
    assert fv.Phrases().fit(corpus)["B; A"] == ["b", "a"]


def test_what_was_read_and_found_is_logged_without_its_text(tmp_path, caplog):
    (path := tmp_path / "text").write_text("new york\n" * 9 + "\n")
    with caplog.at_level(logging.INFO, "fastvec"):
        fv.Phrases(threshold=0.1).fit(path)
        fv.CountVectorizer(min_df=2).fit(["new york", "new delhi"]).transform(["new"])
    assert "82 bytes" in caplog.messages[0]
    assert caplog.messages[1:] == [
        "read 10 documents (1 empty): 18 tokens, 2 distinct",
        "Phrases: pass 1 found 1 phrases that score above 0.1",
        "CountVectorizer: 1 terms from 2 documents",
    ]
