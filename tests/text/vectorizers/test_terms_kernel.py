"""The kernels under the vectorizers, against plain Python."""

from collections import Counter

import numpy as np
import pytest

from fastvec._native.text import terms
from fastvec._native.text.encoder import Encoder
from fastvec._native.text.term_rows import TermCounts


@pytest.mark.parametrize("n_columns", [1, 64, 5000, 2**31 - 1])
def test_rows_are_counted_and_sorted(n_columns, rng):
    lines = [rng.integers(0, n_columns, size).tolist() for size in (0, 1, 48, 49, 0, 300, 5000)]
    ids = np.array([token for line in lines for token in (*line, -2, -1)], np.int32)
    counts, columns, ends = TermCounts(ids, n_columns).arrays()
    found = zip(np.split(columns, ends[:-1]), np.split(counts, ends[:-1]), strict=True)
    assert [list(zip(*row, strict=True)) for row in found] == [
        sorted(Counter(line).items()) for line in lines
    ]


@pytest.mark.parametrize("span", [[-1, 1], [2, 2], [4, -1]])
def test_spans_outside_the_text_are_refused(span):
    text, spans = np.zeros(3, np.uint8), np.array([span])
    for call in (
        lambda: Encoder().encode_spans(text, spans),
        lambda: terms.drop_short(text, spans, 2),
        lambda: terms.word_ngrams(text, spans, 1, 2),
        lambda: terms.character_ngrams(text, spans, 1, 2, True),
    ):
        with pytest.raises(ValueError, match="outside"):
            call()
