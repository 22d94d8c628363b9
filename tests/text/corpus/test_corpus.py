import bz2
import gzip
import json
import lzma
import tarfile
import unicodedata
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.text import encoding
from fastvec.text.sources import reading
from fastvec.text.splitters import AlphabetSplitter
from tests.helpers import lines_of, topic_lines

TEXT = "b a c\nc café\nc b\n"
LINES = [line.split() for line in TEXT.splitlines()]


def write(path, content):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_keys_go_by_falling_count_and_then_by_key():
    corpus = fv.Corpus(TEXT.splitlines())
    assert corpus.keys == ["c", "b", "a", "café"]
    assert (corpus.counts.tolist(), corpus.n_tokens) == ([3, 2, 1, 1], 7)


def test_strings_are_split_and_ready_tokens_are_not():
    assert lines_of(fv.Corpus(["hi there", ["hi there"], "a\nb"])) == [
        ["hi", "there"],
        ["hi there"],
        ["a", "b"],
    ]


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\ufeff\0", max_codepoint=0x3100))
    )
)
def test_whitespace_splits_as_python_does(lines):
    expected = [unicodedata.normalize("NFC", line).split() for line in lines]
    corpus = fv.Corpus(lines)
    assert lines_of(corpus) == list(filter(None, expected))
    assert dict(zip(corpus.keys, corpus.counts, strict=True)) == Counter(
        w for ws in expected for w in ws
    )


@given(st.binary(max_size=12).filter(lambda data: b"\0" not in data))
def test_bytes_are_refused_exactly_when_python_refuses_them(tmp_path, data):
    path = write(tmp_path / "text", b"a " + data)
    try:
        expected = (b"a " + data).decode().split()
    except UnicodeDecodeError as error:
        with pytest.raises(
            ValueError, match=f"text: invalid utf-8 at byte {error.start},.*encoding"
        ):
            fv.Corpus(path)
    else:
        assert fv.Corpus(path).n_tokens == len(expected)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT.strip(),
        "\n \n" + TEXT.replace("\n", " \n\n"),
        TEXT.replace(" ", "\t\u00a0\u3000"),
        unicodedata.normalize("NFD", TEXT),
        gzip.compress(TEXT.encode()),
        bz2.compress(TEXT.encode()),
        lzma.compress(TEXT.encode()),
    ],
)
@pytest.mark.parametrize("tokenizer", ["whitespace", str.split])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content, tokenizer):
    assert lines_of(fv.Corpus(write(tmp_path / "text", content), tokenizer=tokenizer)) == LINES


@pytest.mark.parametrize("name", ["latin-1", "utf-16", "gb18030"])
def test_other_encodings(tmp_path, name):
    path = write(tmp_path / "text", TEXT.encode(name))
    assert lines_of(fv.Corpus(path, encoding=name)) == LINES
    with pytest.raises(ValueError, match="encoding="):
        fv.Corpus(path)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_blocks_threads_and_spilling_change_nothing(tmp_path, monkeypatch, n_jobs):
    lines = [
        [*line, f"a-rather-long-wörd-{i}"]
        for i, line in enumerate(topic_lines(length=600, n_lines=60))
    ]
    for module, name in [
        (reading, "BLOCK_BYTES"),
        (AlphabetSplitter, "batch_characters"),
        (encoding, "BATCH_TOKENS"),
        (encoding, "MAX_IDS_IN_MEMORY"),
    ]:
        monkeypatch.setattr(module, name, 5000)
    texts = list(map(" ".join, lines))
    for source in [write(tmp_path / "text", "\n".join(texts)), iter(texts), iter(lines)]:
        assert lines_of(fv.Corpus(source, n_jobs=n_jobs)) == lines


def test_folders_globs_lists_zips_and_urls(tmp_path, served):
    paths = [
        write(tmp_path / f"in/{name}.txt", line)
        for name, line in zip(["a", "b", "c/d"], TEXT.splitlines(), strict=True)
    ]
    write(tmp_path / "in/.DS_Store", b"\xff")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in paths:
            archive.write(path)
    write(tmp_path / "all.gz", gzip.compress(TEXT.encode()))
    for source in [
        tmp_path / "in",
        f"{tmp_path}/in/**/*.txt",
        paths,
        iter(paths),
        tmp_path / "all.zip",
        f"file://{tmp_path}/in",
        f"{served}/all.gz",
        f"{served}/all.zip",
    ]:
        assert lines_of(fv.Corpus(source)) == LINES, source
    with pytest.raises(ValueError, match=r"pathlib\.Path"):
        fv.Corpus(list(map(str, paths)))


def test_an_existing_name_wins_over_its_reading_as_a_glob(tmp_path):
    write(tmp_path / "a1.txt", "wrong")
    assert fv.Corpus(str(write(tmp_path / "a[1].txt", "right"))).keys == ["right"]


@pytest.mark.parametrize(
    "content",
    [
        "".join(json.dumps({"id": 1, "text": " ".join(line)}) + "\n\n" for line in LINES),
        "\ufeff" + "".join(json.dumps({"text": line}) + "\r\n" for line in [*LINES, None]),
        json.dumps([{"text": line} for line in LINES], indent=1),
        'id,text\n1,"b a\nc"\n2,c café\n3,c b\n',
        "\ufeffMy export\r\n\r\nid; Text \r\n1;b a c\r\n;\r\n2;c café\r\n3;c b",
        "text\tid\nb a c\t1\nc café\t2\ntext\tid\nc b\t3\n",
        "text\n" + TEXT,
        "Text\n\nid\ttext\n1\tb a c\n2\tc café\n3\tc b\n",
        'text\tid\n"b a\nc"\t1\n"c café"\t2\nc b\t3\n',
    ],
)
def test_a_field_of_json_or_csv(tmp_path, content):
    assert lines_of(fv.Corpus(write(tmp_path / "records", content), field="text")) == LINES


@pytest.mark.parametrize("column", [[*TEXT.splitlines(), None], [*LINES, None]])
def test_a_column_of_a_table(tmp_path, column):
    frame = pd.DataFrame({"id": range(4), "text": column})
    frame.to_parquet(tmp_path / "table.parquet")
    for source in [frame, tmp_path / "table.parquet", frame.to_dict("records")]:
        assert lines_of(fv.Corpus(source, field="text")) == LINES
        with pytest.raises((ValueError, TypeError), match="field="):
            fv.Corpus(source)
    assert lines_of(fv.Corpus(frame["text"])) == LINES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n{"text": \n', "line 2 .* not valid JSON"),
        ('{"text": "a"} {"text": "b"}\n', "line 1 .* Extra data"),
        ('{"id": "a"}\n{"body": "b"}\n', "no column 'text'.*body"),
        ('{"text": {"a": "b"}}\n' * 2, "holds records"),
        ("id,body\n1,a\n", "no column 'text'"),
        ("id,text\n1,a, b\n", "line 2 has 3 cells"),
        ('id,text\n1,"a\n2,b\n', "not valid CSV"),
        ("kind,body\ntext,a\nmail,b\n", "no column 'text'"),
        ('{"text": "cut \\ud83d"}', "cut .*half of a character"),
        ("text,text\na,b\n", "more than one column"),
    ],
)
def test_bad_records_name_their_place(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        fv.Corpus(write(tmp_path / "records", content), field="text")


def test_a_lone_column_may_hold_its_own_name(tmp_path):
    corpus = fv.Corpus(write(tmp_path / "tags.csv", "tags\na\nb|tags\nc\n"), field="tags")
    assert lines_of(corpus) == [["a"], ["b|tags"], ["c"]]


def test_a_stray_zero_byte_is_a_space(tmp_path):
    assert lines_of(fv.Corpus(write(tmp_path / "text", TEXT.replace("c\n", "c\0\n")))) == LINES


def test_quotation_marks_in_unquoted_tsv_are_text(tmp_path):
    path = write(tmp_path / "x.tsv", 'id\ttext\tlabel\n1\t"a\tP\n2\t"b" c\tN\n3\td"\tP\n')
    assert lines_of(fv.Corpus(path, field="text")) == [['"a'], ['"b"', "c"], ['d"']]


def test_integer_tokens_stay_integers():
    lines = [[7, -(2**63), 7], np.array([2**63 - 1, 7]), (np.int32(3),), {10, 9}]
    assert fv.Corpus(lines).keys == [7, -(2**63), 3, 9, 10, 2**63 - 1]
    assert fv.Corpus(lines, stop_words=[7, 3], lowercase=True).keys == [-(2**63), 9, 10, 2**63 - 1]


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("no such file", {}, FileNotFoundError, "no such file.*list"),
        ([Path("missing")], {}, FileNotFoundError, "missing"),
        ([["a", 1]], {}, TypeError, "all strings or all integers"),
        ([[1.5]], {}, TypeError, "1.5"),
        ([[2**64]], {}, ValueError, "64 signed bits"),
        ([1, 2], {}, TypeError, "a line must be"),
        (5, {}, TypeError, "iterable"),
        (["a"], {"tokenizer": "word"}, ValueError, "tokenizer must be one of"),
        (["a"], {"tokenizer": str.lower}, TypeError, "list of tokens"),
        (["a"], {"encoding": "nope"}, ValueError, "encoding"),
        (["a"], {"stop_words": "french"}, ValueError, "stop_words"),
        (["a"], {"user_dictionary": ["a"]}, ValueError, "chinese"),
    ],
)
def test_bad_sources_and_options(source, options, error, message):
    with pytest.raises(error, match=message):
        fv.Corpus(source, **options)


def test_damaged_and_binary_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"cut\.gz is damaged or cut short"):
        fv.Corpus(write(tmp_path / "cut.gz", gzip.compress(TEXT.encode())[:-9]))
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(write(tmp_path / "text", TEXT))
    assert fv.Corpus(tmp_path / "all.tar.gz").n_tokens == len(TEXT.split())
    with pytest.raises(ValueError, match="16 MiB"):
        fv.Corpus(write(tmp_path / "run", b"a" * (18 << 20)))


def test_words_drops_punctuation_and_keeps_scripts_whole():
    text = "“Don’t,” SHE said—don't! 'x_1' (हिन्दी) ❤️ e\u0301 well-known"
    corpus = fv.Corpus([text], tokenizer="words", lowercase=True, stop_words=["Said"])
    assert lines_of(corpus) == [["don't", "she", "don't", "x_1", "हिन्दी", "é", "well", "known"]]


def test_chinese_is_segmented_and_folded(tmp_path):
    text = ["我爱北京天安门，ＡＢＣ１２３！"]
    assert lines_of(fv.Corpus(text, tokenizer="chinese")) == [
        ["我", "爱", "北京", "天安门", "ABC123"]
    ]
    options = {
        "user_dictionary": write(tmp_path / "words", "北京天安门 100000 ns\n"),
        "stop_words": ["我"],
    }
    corpus = fv.Corpus(text, tokenizer="chinese", lowercase=True, **options)
    assert lines_of(corpus) == [["爱", "北京天安门", "abc123"]]
    assert "北京" in fv.Corpus(text, tokenizer="chinese").keys


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
def test_unsegmented_chinese_points_to_its_tokenizer(tokenizer):
    with pytest.raises(ValueError, match='tokenizer="chinese"'):
        fv.Corpus(["这家酒店的房间很干净，服务也不错。"], tokenizer=tokenizer)
    assert fv.Corpus(["这家 酒店 的 房间 很 干净"], tokenizer=tokenizer).n_tokens == 6


def test_a_corpus_saves_and_loads(tmp_path):
    fv.Corpus(TEXT.upper().splitlines(), lowercase=True).save(tmp_path / "corpus.fv")
    corpus = fv.load(tmp_path / "corpus.fv")
    assert lines_of(corpus) == LINES
    vectors = fv.Word2Vec(4, min_count=1, subsample=0).fit(corpus).vectors_
    np.testing.assert_array_equal(vectors.embed("B"), vectors["b"])


def test_large_counts_are_ranked_too():
    counts = {"a": 65535, "b": 70000, "c": 65534, "d": 70000, "e": 65536, "f": 1}
    corpus = fv.Corpus([[key] * count for key, count in counts.items()])
    assert corpus.keys == list("bdeacf")


def test_stop_words_match_however_they_are_given(tmp_path):
    ids = fv.Corpus([[1, 2, -3], [2]], stop_words=write(tmp_path / "stop", "2\n-3\nthe\n"))
    assert ids.keys == [1]
    options = {"tokenizer": "chinese", "stop_words": ["ＤＮＡ"], "user_dictionary": [""]}
    assert fv.Corpus(["研究ＤＮＡ"], **options).keys == ["研究"]
    with pytest.raises(TypeError, match="pick its column"):
        fv.Corpus(["a b"], stop_words=pd.DataFrame({"word": ["a"]}))


def test_other_forms_of_a_line():
    assert lines_of(fv.Corpus([bytearray(b"a b")])) == [["a", "b"]]
    assert lines_of(fv.Corpus(["\ufeffa b"], tokenizer=str.split)) == [["a", "b"]]
    for cell in "a b", ["a", "b"]:
        assert lines_of(fv.Corpus(pyarrow.array([cell, None]))) == [["a", "b"]]


@pytest.mark.parametrize(
    ("rows", "index"),
    [
        (["good phone", "fast delivery", "call; text; email", "audio; video; photo"], False),
        (["text", "hello world"], True),
        (["first line\nsee, text\nmore, lines", "last"], False),
    ],
)
def test_a_row_below_a_lone_column_is_not_its_header(tmp_path, rows, index):
    pd.DataFrame({"text": rows}).to_csv(tmp_path / "t.csv", index=index)
    assert fv.Corpus(tmp_path / "t.csv", field="text").keys == fv.Corpus(rows).keys
