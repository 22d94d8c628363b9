from pathlib import Path

import pytest

import fastvec as fv
from fastvec.analysis.evaluate.conventions import match_words


def test_a_key_with_a_line_end_does_not_shift_the_rows_of_later_keys():
    vectors = fv.Vectors(["two\nlines", "Straße", "cat", "CAT"], [[1.0]] * 4)
    found = match_words(vectors, ["Cat", "lines", "STRASSE", "TWO\nLINES"], None, fold_case=True)
    assert found.rows.tolist() == [2, -1, 1, 0]
    assert found.representatives.tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize(("kind", "token"), [("bpe", "▁cat"), ("wordpiece", "cat")])
@pytest.mark.parametrize("fold_case", [False, True])
def test_a_static_model_knows_the_words_that_are_one_token(kind, token, fold_case):
    pytest.importorskip("tokenizers")
    model = fv.load(Path(__file__).parents[1] / f"stored/static-models/{kind}.fv")
    # "ting" is a key of the BPE model, but only as the end of a word.
    found = match_words(model, ["cat", "ting"], None, fold_case)
    assert found.rows.tolist() == [model.keys().row(token), -1]


def test_keys_are_folded_whatever_their_bytes():
    keys = ["", "caf\udce9", "e\u0301te\u0301", "İz", "ÉTÉ", "CAF\udce9"]
    words = ["été", "Caf\udce9", "iz", "\ud800"]
    found = match_words(fv.Vectors(keys, [[1.0]] * 6), words, None, fold_case=True)
    assert found.rows.tolist() == [2, 1, 3, -1]
    assert found.variants == {2: [2, 4], 1: [1, 5], 3: [3]}
