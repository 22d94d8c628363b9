import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec._native.text.label_lines import take_labels

PIECES = [b"#:", b"#", b":", b"a", b"\xc3\xa9", b" ", b"\t", b"\r", b"\0", b"\x0b", b"\x1c"]
LINES = st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join), max_size=6)


def words_of(line):
    return re.findall(rb"[^ \t\r\v\f\0]+", line)


@given(LINES, st.sampled_from([b"#:", b"#"]))
def test_labels_leave_the_text_and_nothing_moves(lines, prefix):
    original = b"".join(line + b"\n" for line in lines)
    text = bytearray(original)
    labels, n_lines, unlabelled = take_labels(text, prefix)

    def is_label(word):
        return word.startswith(prefix) and word != prefix

    words = list(map(words_of, lines))
    labelled = [own for own in words if any(map(is_label, own))]
    assert n_lines == len(lines)
    assert unlabelled == [i for i, own in enumerate(words) if own and own not in labelled]
    assert list(map(words_of, labels.split(b"\n")[:-1])) == [
        [word[len(prefix) :] for word in own if is_label(word)] for own in labelled
    ]
    assert list(map(words_of, bytes(text).split(b"\n")[:-1])) == [
        [word for word in own if not is_label(word)] for own in labelled
    ]
    assert all(new in (old, ord(" ")) for old, new in zip(original, text, strict=True))
    assert b"\r" not in text


@pytest.mark.parametrize(
    ("text", "prefix", "message"), [(b"#a b", b"#", "has no end"), (b"a\n", b"", "is empty")]
)
def test_wrong_arguments_are_refused(text, prefix, message):
    with pytest.raises(ValueError, match=message):
        take_labels(bytearray(text), prefix)
