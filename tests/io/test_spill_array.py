import numpy as np
import pytest

from fastvec.io.spill_array import SpillArray


@pytest.mark.parametrize("max_memory", [0, 1000, 1 << 21, 1 << 30])
def test_a_spill_array_gives_back_its_pieces(max_memory):
    with SpillArray(np.int64, max_memory) as spill:
        assert len(spill.array()) == 0
        for piece in np.split(np.arange(400_000), [0, 3, 100, 200_000]):
            spill.append(piece)
        array = spill.array()
    np.testing.assert_array_equal(array, np.arange(400_000))
