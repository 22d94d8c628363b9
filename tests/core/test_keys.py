import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.core.keys import Keys

WORDS = st.lists(st.text("ae\u0301é\udcd1", max_size=3), max_size=12, unique=True)


@given(WORDS, WORDS)
def test_joined_keys_equal_those_indexed_at_once(first, second):
    ours, theirs = Keys.of(first), Keys.of(second)
    joined = ours.concatenate(theirs)
    whole = Keys(joined.text, joined.offsets)
    assert (joined[:], ours[:]) == (first + second, first)
    np.testing.assert_array_equal(joined.slots, whole.slots)
    assert joined.at(joined.repeats) == [key for key in second if key in first]
    assert ours.find(theirs).tolist() == ours.find(second).tolist()


def test_integers_are_not_found_among_strings_of_the_same_bytes():
    numbers = Keys.of([5])
    assert Keys(numbers.text, numbers.offsets).find(numbers).tolist() == [-1]


def test_keys_are_not_added_to_a_damaged_table():
    keys = Keys.of(["a", "b", "c", "d", "e"])
    keys.slots[:] = 99
    with pytest.raises(ValueError, match="damaged"):
        keys.concatenate(Keys.of(["f"]))
