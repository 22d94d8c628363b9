import fastvec as fv
from fastvec.analysis.evaluate.conventions import match_words


def test_a_key_with_a_line_end_does_not_shift_the_rows_of_later_keys():
    vectors = fv.Vectors(["two\nlines", "Straße", "cat", "CAT"], [[1.0]] * 4)
    found = match_words(vectors, ["Cat", "lines", "STRASSE", "TWO\nLINES"], None, fold_case=True)
    assert found.rows.tolist() == [2, -1, 1, 0]
    assert found.representatives.tolist() == [0, 1, 2, 2]
