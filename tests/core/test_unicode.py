import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.core.unicode import normalize

pieces = st.text("aé\u1ec7 !\u0301\u0316\u0323\u0344\u034f\u0f73\uff9e\u1100\u1161≠", max_size=6)


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
@given(st.lists(st.tuples(pieces, st.sampled_from([1, 70, 150])), max_size=4))
def test_the_result_is_that_of_unicodedata(form, repeats):
    text = "".join(piece * n for piece, n in repeats)
    assert normalize(form, text) == unicodedata.normalize(form, text)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0344\u0316"])
def test_unicodedata_never_has_to_sort_a_long_run_of_marks(marks, monkeypatch):
    original = unicodedata.normalize

    def checked(form, text):
        assert len(text) < 300 or original("NFD", text)[-200:] == text[-200:]
        return original(form, text)

    word = "x" * 4000 + marks * 500
    expected = original("NFC", word)
    monkeypatch.setattr(unicodedata, "normalize", checked)
    for tokenizer in "whitespace", "words", str.split:
        assert fv.Corpus([word], tokenizer=tokenizer)[0] == [expected]
    assert word in fv.Vectors([expected], [[1.0]])
    assert expected in fv.Vectors([word], [[1.0]])
    fv.CountVectorizer(strip_accents="unicode", tokenizer="words").fit([word])
