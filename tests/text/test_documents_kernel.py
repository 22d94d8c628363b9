"""The kernels that renumber, find and copy documents, against plain Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec._native.text.documents import copy_documents, find_document_offsets, renumber

lines = st.lists(st.lists(st.integers(0, 3), max_size=3), max_size=8)


def with_line_ends(documents):
    return np.array([token for document in documents for token in (*document, -1)], np.int32)


@given(lines, st.booleans())
def test_renumbering_drops_words_and_empty_lines_but_the_first(documents, keep):
    new_ids = np.array([2, -1, 0, 1], np.int32)
    mapped = [[new_ids[token] for token in document if token != 1] for document in documents]
    removed = [i for i, document in enumerate(mapped) if i and not document and not keep]
    ids = with_line_ends(documents)
    n_kept, n_lines, removed_lines = renumber(ids, new_ids, keep_empty_lines=keep)
    expected = with_line_ends(document for i, document in enumerate(mapped) if i not in removed)
    assert ids[:n_kept].tolist() == expected.tolist()
    assert (n_lines, removed_lines.tolist()) == (len(documents), removed)


@given(lines)
def test_an_empty_document_gets_an_empty_range(documents):
    empty = np.flatnonzero([not document for document in documents])
    offsets = find_document_offsets(with_line_ends(filter(None, documents)), empty, 4)
    sizes = [len(document) + 1 if document else 0 for document in documents]
    assert offsets.tolist() == np.cumsum([0, *sizes]).tolist()


def test_documents_are_copied_and_counted():
    counts = np.zeros(3, np.int64)
    ids = np.array([2, 0, 2], np.int32)
    copied = copy_documents(ids, np.array([1, 1, 0]), np.array([3, 1, 1]), counts)
    assert (copied.tolist(), counts.tolist()) == ([0, 2, -1, -1, 2, -1], [1, 0, 2])


@pytest.mark.parametrize(
    ("start", "stop", "message"),
    [(-1, 1, "outside"), (1, 0, "outside"), (0, 4, "outside"), (1, 2, "id 3"), (2, 3, "id -1")],
)
def test_copying_checks_its_ranges_and_ids(start, stop, message):
    ids = np.array([0, 3, -1], np.int32)
    with pytest.raises(ValueError, match=message):
        copy_documents(ids, np.array([start]), np.array([stop]), np.zeros(3, np.int64))
