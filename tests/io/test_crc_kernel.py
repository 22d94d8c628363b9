import zlib

from fastvec._native.io.crc import crc32


def test_the_checksum_is_zlibs_at_any_length_and_alignment(rng):
    data = memoryview(rng.bytes(100_000))
    edges = [size + step for size in (9, 4800, 9600, 4800 + 16384) for step in range(-9, 10)]
    for size in [*edges, *rng.integers(0, 99_000, 100)]:
        piece = data[size % 7 :][:size]
        assert crc32(piece) == zlib.crc32(piece)
