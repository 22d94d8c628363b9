import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec._native.sgd import gather_segments


def merged(changes):
    total = changes.sum(axis=0)
    return total * min(1, (changes**2).sum() / (total @ total)) if total.any() else total


@pytest.mark.parametrize("n_copies", [1, 2, 5])
def test_copies_merge_by_the_rule(kernels, rng, n_copies):
    matrix, rows = rng.standard_normal((9, 48), np.float32), np.array([7, 0, 3], np.int32)
    changes = rng.standard_normal((n_copies, 3, 48), np.float32)
    changes[:, 1], changes[:, 2] = changes[0, 1], 0
    expected = matrix.copy()
    expected[rows] += [merged(changes[:, i]) for i in range(3)]
    np.testing.assert_allclose(expected[0] - matrix[0], changes[0, 1], atol=1e-5)  # counts once
    kernels("sgd.merge_updates").merge_copies(matrix, rows, list(matrix[rows] + changes))
    np.testing.assert_allclose(matrix, expected, atol=1e-5)


def test_rows_compose_words_and_take_their_changes(kernels, rng):
    uses = rng.integers(3, size=(5, 7)) + np.eye(5, 7, dtype=int)
    uses[0] += 1
    matrix = rng.standard_normal((7, 80), np.float32)
    starts = np.append(0, uses.sum(axis=1).cumsum())
    lists = starts, np.concatenate([np.arange(7, dtype=np.int32).repeat(row) for row in uses])
    composer, words = (
        kernels("sgd.merge_updates").WordComposer(matrix, *lists),
        np.array([1, 4], np.int32),
    )
    vectors, copies = np.zeros((5, 80), np.float32), np.zeros((2, 80), np.float32)
    composer.compose(words, vectors, copies)
    np.testing.assert_allclose(copies, (uses @ matrix / uses.sum(1)[:, None])[words], atol=1e-5)
    np.testing.assert_array_equal(vectors[words], copies)

    shared = uses - np.eye(7, dtype=int)[uses.astype(bool).argmax(axis=1)]  # less the own rows
    expected = matrix + [merged(copies.repeat(column, axis=0)) for column in shared[words].T]
    composer.add_changes(np.sort(composer.list_uses(words, 0, 1)), copies)
    np.testing.assert_allclose(matrix, expected, atol=1e-5)


def test_a_word_that_shares_no_row_keeps_its_whole_change(kernels, rng):
    matrix, words = rng.standard_normal((7, 32), np.float32), np.arange(3, dtype=np.int32)
    before, offsets = matrix.copy(), np.array([0, 1, 3, 7])
    composer = kernels("sgd.merge_updates").WordComposer(
        matrix, offsets, np.arange(7, dtype=np.int32)
    )
    vectors, steps = np.zeros((2, 3, 32), np.float32)
    composer.compose(words, vectors, steps)
    trained = vectors + rng.standard_normal((3, 32), np.float32)
    composer.update_own_rows(words, trained, steps, 0.25)
    composer.add_changes(np.sort(composer.list_uses(words, 0, 1)), steps)
    np.testing.assert_allclose(matrix[3] - before[3], 0.25 * (matrix[4] - before[4]), atol=1e-5)
    composer.compose(words, vectors, steps)
    np.testing.assert_allclose(vectors, trained, atol=1e-5)


def test_each_row_goes_to_one_thread(kernels, rng):
    rows, words = rng.integers(2000, size=300, dtype=np.int32), np.arange(0, 100, 2, dtype=np.int32)
    composer = kernels("sgd.merge_updates").WordComposer(
        np.zeros((2000, 16), np.float32), np.arange(0, 301, 3), rows
    )
    by_thread = [composer.list_uses(words, thread, 3) for thread in range(3)]
    expected = rows.reshape(-1, 3)[words, 1:].astype(np.int64) << 32 | np.arange(50)[:, None]
    assert sorted(np.concatenate(by_thread)) == sorted(expected.ravel())
    owned = [set(uses >> np.uint64(32)) for uses in by_thread]
    assert all(owned)
    assert sum(map(len, owned)) == len(set.union(*owned))


@given(st.lists(st.integers(-1, 6), max_size=30), st.integers(1, 9), st.integers(0, 4))
def test_an_excerpt_keeps_each_segment_and_its_line_around_it(tokens, length, margin):
    text = np.array([*tokens, -1], np.int32)
    segments = np.array([(i, min(i + length, len(text))) for i in range(0, len(text), length)])[
        ::-1
    ]
    excerpt, places = gather_segments.copy_segments(text, segments.copy(), margin)

    def around(ids, start, stop):
        ids = ids.tolist()
        left, right = [*ids[:start][::-1][:margin], -1], [*ids[stop:][:margin], -1]
        return left[: left.index(-1)], ids[start:stop], right[: right.index(-1)]

    assert [around(excerpt, *p) for p in places] == [around(text, *s) for s in segments]
    assert gather_segments.distinct_ids(excerpt, 5).tolist() == sorted(set(tokens) & set(range(5)))
