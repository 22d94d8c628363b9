"""One line at a time and many at once give the keys that the rules describe."""

import sys
import unicodedata

import pytest
import rjieba
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.text import encoding
from fastvec.text.splitters import ChineseSplitter
from fastvec.text.tokenizer import Tokenizer, never_combines
from tests.helpers import lines_of

texts = st.text(
    "aAeÉΣİ’'_-1 \n\r\0\u00ad\u0301\u095b\u1100\u1161\u0307\u200c\u200e\u202f·\"צกี北京大学，Ａ😀",
    max_size=20,
)
lines = st.lists(texts | st.lists(texts, max_size=4), max_size=6)


@pytest.mark.parametrize("split", ["whitespace", "words", "chinese", "icu", str.split])
@given(lines, st.booleans(), st.lists(st.sampled_from(["a", "E\u0301", "北京", 7])))
def test_a_line_alone_is_split_and_spelled_as_among_many(split, lines, lowercase, stop_words):
    rules = Tokenizer.from_options(split, lowercase, stop_words)
    expected = []
    for line in lines:
        tokens = rules.split_line(line) if isinstance(line, str) else line
        expected.append([k for k in map(rules.spell, tokens) if k and k not in rules.stop_keys])
    assert encoding.tokenize_few(lines, rules) == expected
    text = encoding.encode(lines, rules, 1)
    assert lines_of(text) == list(filter(None, expected))
    assert text.counts.sum() == sum(map(len, expected))


def test_no_character_that_never_combines_composes_with_an_earlier_one():
    for character in map(chr, range(sys.maxunicode + 1)):
        assert not (unicodedata.combining(character) and never_combines(character))
        parts = unicodedata.normalize("NFD", character)
        if len(parts) > 1 and unicodedata.normalize("NFC", parts) == character:
            assert not never_combines(parts[-1])


def test_chinese_is_segmented_on_threads_as_line_by_line(monkeypatch):
    monkeypatch.setattr(ChineseSplitter, "batch_characters", 40)
    lines = [f"第{i}个学生\r\n来到北京大学" + "读书" * (i % 3) for i in range(200)]
    expected = [[word for word in rjieba.cut(line) if word.strip()] for line in lines]
    assert lines_of(fv.Corpus(lines, tokenizer="chinese", n_jobs=3)) == expected


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        (["a", 1.5], TypeError, "a token must be"),
        (["a", 1], TypeError, "all strings or all integers"),
        ("a \ud83d", ValueError, "half of a character"),
        (["\ud83d"], ValueError, "half of a character"),
    ],
)
def test_a_bad_line_alone_is_explained(line, error, message):
    with pytest.raises(error, match=message):
        fv.Phrases().fit(["a b"])[line]
