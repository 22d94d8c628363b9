import numpy as np
import pytest

from fastvec.io.spill_array import SpillArray, append_in_threads, release_pages


@pytest.mark.parametrize("max_memory", [0, 1000, 1 << 21, 1 << 30])
def test_a_spill_array_gives_back_its_pieces(max_memory):
    with SpillArray(np.int64, max_memory) as spill:
        assert len(spill.array()) == 0
        for piece in np.split(np.arange(400_000), [0, 3, 100, 200_000]):
            spill.append(piece)
        array = spill.array()
    np.testing.assert_array_equal(array, np.arange(400_000))


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("max_memory", [0, 1000, 3 << 20, 1 << 30])
def test_threads_append_in_the_order_of_the_jobs(max_memory, n_threads):
    values = np.arange(600_000)
    pieces = np.split(values, [0, 3, 3, *range(100, 600_000, 30_000)])
    results = []
    with SpillArray(np.int64, max_memory) as wide, SpillArray(np.int32, max_memory) as narrow:
        append_in_threads(
            lambda _, piece: ([piece, piece.astype(np.int32)], len(piece)),
            pieces,
            [None] * n_threads,
            [wide, narrow],
            results.append,
        )
        arrays = wide.array(), narrow.array()
    assert results == [len(piece) for piece in pieces]
    for array in arrays:
        release_pages(array)
        np.testing.assert_array_equal(array, values)


def test_another_mapping_keeps_its_changes_when_pages_are_released(tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros(10))
    private = np.load(tmp_path / "zeros.npy", mmap_mode="c")
    private += 1
    release_pages(private)
    assert private.sum() == 10
