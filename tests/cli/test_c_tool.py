"""Under the C tool's flags, the keys, their order and the vocabulary file are that program's."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.cli import main
from fastvec.text.corpus import c_tool

TRAIN = "-output out -binary 1 -size 4 -sample 0 -min-count 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(text, flags):
    Path("text").write_bytes(text)
    return main(f"-train text {flags}".split())


def read_output():
    """Read the binary file as the C tool's programs do, with a key up to each space."""
    header, _, rest = Path("out").read_bytes().partition(b"\n")
    rows = {}
    for _ in range(int(header.split()[0])):
        key, _, rest = rest.partition(b" ")
        rows[key.removeprefix(b"\n")] = np.frombuffer(rest[:16], np.float32)
        rest = rest[16:]
    return rows


def test_a_vocabulary_alone_starts_with_the_line_end_and_keeps_ties_in_order():
    assert run(b"z b a\r\n\na\tb z rare a </s> y y\n", "-save-vocab vocab -min-count 2") == 0
    assert Path("vocab").read_bytes() == b"</s> 4\na 3\nz 2\nb 2\ny 2\n"
    assert sorted(path.name for path in Path().iterdir()) == ["text", "vocab"]


@pytest.mark.parametrize(
    "words",
    [
        ["päivä".encode("latin-1"), b"\xff\xfe", b"a\x85b", b"\xa0"],
        ["é".encode(), "e\u0301".encode(), "a\u00a0b".encode(), "\u3000".encode(), b"a\vb\f"],
        ["我们喜欢这个酒店的房间".encode(), "日本語".encode("shift-jis")],
    ],
)
def test_keys_are_the_bytes_of_the_text(words):
    text = (b" ".join(words) + b"\n") * 9
    assert run(text, f"{TRAIN} -save-vocab vocab") == 0
    rows = read_output()
    assert list(rows) == [b"</s>", *words]
    assert all(np.linalg.norm(row) > 0 for row in rows.values())
    assert Path("vocab").read_bytes() == b"".join(key + b" 9\n" for key in rows)
    assert run(text, "-output out -size 4 -sample 0") == 0
    assert [line.split(b" ")[0] for line in Path("out").read_bytes().split(b"\n")[1:-1]] == [*rows]


pieces = st.sampled_from([b"a", b"b" * 60, b"\xe4", b" ", b"\t", b"\r", b"\n", b"\0", b"</s>"])


@given(st.lists(pieces, max_size=30).map(b"".join), st.integers(1, 9))
def test_words_are_counted_as_by_a_plain_reader_in_blocks_of_any_size(tmp_path_factory, text, size):
    spaced = text.replace(b"\r", b"").replace(b"\t", b" ").replace(b"\n", b" </s> ")
    words = [token[:98].split(b"\0")[0] for token in spaced.split(b" ")]
    expected = Counter(filter(None, words))
    path = tmp_path_factory.getbasetemp() / "blocks"
    path.write_bytes(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(c_tool, "BLOCK_BYTES", size)
        raw = c_tool.read_text([str(path)], False)
    vocabulary = c_tool.sort_vocabulary(raw.counts, 1)
    assert [*vocabulary.items()] == [(b"</s>", expected.pop(b"</s>", 0)), *expected.most_common()]
    documents = c_tool.to_corpus(raw, vocabulary)
    found = [key.encode(errors="surrogateescape") for line in documents for key in line]
    assert found == [word for word in words if word in expected]


@pytest.mark.parametrize("head", [b"</s> 2\n", b"\xef\xbb\xbf</s> 2\r\n\r\n", b""])
def test_a_given_vocabulary_sets_the_keys_and_their_order(head):
    Path("given").write_bytes(head + b"b 7\nabsent 9\nrare 4\n\xe4\t7\na 8")
    flags = "-read-vocab given -save-vocab vocab -output out -binary 1 -size 4 -sample 0 -iter 20"
    assert run(b"a b unlisted rare \xe4\nb b a\n" * 99, flags) == 0
    rows = read_output()
    assert list(rows) == [b"</s>", b"absent", b"a", b"b", b"\xe4"]
    assert Path("vocab").read_bytes().partition(b"\n")[2] == b"absent 9\na 8\nb 7\n\xe4 7\n"
    is_trained = [bool(np.abs(row).max() > 0.5 / 4) for row in rows.values()]
    assert is_trained == [False, False, True, True, True]


def test_fastvecs_own_flags_add_no_row():
    Path("text").write_text("a b\n" * 9)
    assert main(["train", "text", "-o", "out", "--format=binary", "--dim=4", "--subsample=0"]) == 0
    assert list(read_output()) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-size 4", "-output or -save-vocab is required"),
        ("-output out -alpha fast", "-alpha needs a number"),
        ("-output out -min-count 99", "needs two words"),
        ("-output out -read-vocab text", "line 1 of text is not a word and its count"),
        ("-save-vocab out -read-vocab /dev/null", "no line with a word"),
        ("-output out -read-vocab nowhere", "nowhere"),
        ("-save-vocab given -read-vocab given", "named twice"),
    ],
)
def test_an_error_writes_nothing(flags, message, capsys):
    Path("given").write_text("a 9\nb 9\n")
    assert run(b"a b\n" * 9, flags) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["given", "text"]


def test_classes_are_written_in_the_order_of_the_vocabulary(rng):
    topics = [[b"a%d" % i for i in range(8)], [b"\xe9%d" % i for i in range(8)]]
    text = b"".join(b" ".join(rng.choice(topics[i % 2], 10)) + b"\n" for i in range(2000))
    assert run(text, f"{TRAIN} -classes 2 -save-vocab vocab") == 0
    classes = dict(line.split() for line in Path("out").read_bytes().splitlines())
    assert list(classes) == Path("vocab").read_bytes().split()[::2]
    assert sorted(b"".join(classes[word] for word in topic) for topic in topics) == [
        b"0" * 8,
        b"1" * 8,
    ]


def test_classes_may_outnumber_the_words():
    assert run(b"a b c\n" * 9, f"{TRAIN} -classes 500") == 0
    assert sorted(Path("out").read_bytes().split()[1::2]) == [b"0", b"1", b"2", b"3"]
