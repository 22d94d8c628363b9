"""Compressed rows against NumPy: their codes, their searches and their means."""

import numpy as np
import pytest

import fastvec.search.compressed.encoding as encoding
import fastvec.search.compressed.rows
import fastvec.search.exact
from fastvec.search.compressed.encoding import RowTooLongError, compress_rows
from fastvec.search.compressed.rows import CODE_NAMES, Codec, CompressedRows, code_width
from fastvec.search.exact import QueryTerms
from tests.helpers import unit_rows

# The squared error of a row of normal values, as a share of its squared length.
MAX_ERRORS = {"int8": 1e-4, "int4": 0.013, "pq": 0.11}
DIMS = [1, 2, 7, 16, 50, 65, 129, 301]


@pytest.fixture
def isa(kernels, monkeypatch):
    """Encode, decode and search with the kernels of one instruction set."""
    quantization = kernels("vectors.quantization")
    monkeypatch.setattr(fastvec.search.exact, "kernel", kernels("search.knn"))
    monkeypatch.setattr(fastvec.search.compressed.rows, "Decoder", quantization.Decoder)
    monkeypatch.setattr(encoding, "round_rows", quantization.round_rows)
    monkeypatch.setattr(encoding, "fit_factors", quantization.fit_factors)
    return kernels


def random_codes(rng, name, n, dim, has_axis):
    """Return rows of arbitrary codes and factors, some of which are zero."""
    width = rng.integers(-(-dim // 8), dim + 1) if name == "pq" else code_width(name, dim)
    axis = unit_rows(rng.standard_normal((1, dim)))[0].astype(np.float32) if has_axis else None
    centroids = rng.integers(256, size=(256, dim), dtype=np.uint8) if name == "pq" else None
    scales, weights = rng.standard_normal((2, n), np.float32) * (rng.random(n) > 0.05)
    codes = rng.integers(256, size=(n, width), dtype=np.uint8)
    codec = Codec(name, dim, int(width), axis, centroids)
    return CompressedRows(codec, codes, scales, 30 * weights if has_axis else None)


def decode(rows):
    """Read the codes as docs/internals/fv-format.md describes them."""
    codec, codes = rows.codec, rows.codes.astype(int)
    if codec.name == "int8":
        levels = codes - 128
    elif codec.name == "int4":
        words = codes.reshape(len(codes), -1, 4)
        levels = np.concatenate([words & 15, words >> 4], axis=2).reshape(len(codes), -1) - 8
    else:
        widths = [len(part) for part in np.array_split(range(codec.dim), codec.width)][::-1]
        levels = codec.centroids[codes.repeat(widths, axis=1), np.arange(codec.dim)] - 128.0
    values = levels[:, : codec.dim] * rows.scales[:, None].astype(float)
    return values if codec.axis is None else values + np.outer(rows.weights, codec.axis)


def relative_errors(rows, matrix):
    matrix = matrix.astype(np.float64)
    return np.square(rows[:] - matrix).sum(axis=1) / np.square(matrix).sum(axis=1)


@pytest.mark.parametrize("has_axis", [False, True])
@pytest.mark.parametrize("name", CODE_NAMES)
def test_rows_and_their_means_are_read_as_the_format_says(isa, rng, name, has_axis):
    for dim in DIMS:
        rows = random_codes(rng, name, 40, dim, has_axis)
        expected = decode(rows)
        np.testing.assert_allclose(rows[:], expected, atol=1e-4)
        chosen, weights = rng.integers(40, size=30, dtype=np.int32), rng.random(30, np.float32)
        means = np.empty((1, dim), np.float32)
        isa("linalg.pooling").mean_rows(rows, chosen, np.array([0, 30]), weights, means)
        np.testing.assert_allclose(means[0], weights @ expected[chosen] / 30, atol=1e-3)


@pytest.mark.parametrize("has_axis", [False, True])
@pytest.mark.parametrize("name", CODE_NAMES)
def test_a_search_gives_what_one_of_the_decoded_rows_does(isa, rng, name, has_axis):
    for dim in DIMS:
        n = int(rng.integers(1, 600))
        rows = random_codes(rng, name, n, dim, has_axis)
        rows = rows.divided_by(rng.choice([1, 1, 1e-25, 1e25, 1e42], n))
        index, reference = map(fastvec.search.exact.ExactIndex, (rows, rows[:]))
        every_row = isa("search.knn").RowSet(n)
        for n_queries, share in (1, 1), (1, 0.3), (2, 0.8), (3, 0.3), (23, 1), (23, 0.3):
            options = {"allowed": every_row.among_mask(rng.random(n) < share)}
            examples = unit_rows(rng.standard_normal((2 * n_queries, dim))).astype(np.float32)
            for metric in "cosine", "dot", "euclidean", "multiply", "direction":
                has_pairs = metric in ("multiply", "direction")
                queries = examples.reshape(-1, 2, dim) if has_pairs else examples[:n_queries]
                found = index.search(queries, 6, metric=metric, **options)
                expected = reference.search(queries, 6, metric=metric, **options)
                np.testing.assert_array_equal(found[0], expected[0])
                np.testing.assert_array_equal(found[1], expected[1])
        np.testing.assert_array_equal(index.cosines(examples[0]), reference.cosines(examples[0]))
        terms = QueryTerms(examples[:5], rng.integers(5, size=(4, 3)))
        sums = examples[terms.indices].sum(axis=1)
        np.testing.assert_array_equal(index.search(sums, 2, terms=terms), reference.search(sums, 2))


@pytest.mark.parametrize("name", CODE_NAMES)
@pytest.mark.parametrize(("n", "dim"), [(300, 1), (300, 3), (1, 40), (100, 40), (600, 37)])
def test_rows_of_any_length_keep_it_and_have_a_small_error(isa, rng, name, n, dim):
    lengths = 10 ** rng.uniform(-36, 35, (n, 1))
    matrix = (rng.standard_normal((n, dim)) * lengths).astype(np.float32)
    rows = compress_rows([matrix, np.zeros((2, dim), np.float16)], name)
    assert not rows[n:].any()
    assert relative_errors(rows.take(slice(n)), matrix).mean() < MAX_ERRORS[name]
    norms = [np.linalg.norm(x / lengths, axis=1) for x in (rows[:n], matrix)]
    np.testing.assert_allclose(*norms, rtol=1e-4)


@pytest.mark.parametrize("name", CODE_NAMES)
@pytest.mark.parametrize("shape", ["offset column", "wide column", "cone"])
def test_what_all_rows_share_does_not_drown_the_rest(rng, name, shape):
    matrix = rng.standard_normal((500, 48), np.float32)
    if shape == "cone":
        matrix += 20 * rng.standard_normal(48, np.float32)
    else:
        matrix[:, 5] = 1000 * (matrix[:, 5] if shape == "wide column" else 1)
    errors = np.square(compress_rows([matrix], name)[:] - matrix)
    assert errors.mean() < 2 * MAX_ERRORS[name]


@pytest.mark.parametrize("name", CODE_NAMES)
def test_the_smallest_floats_do_not_vanish_and_the_largest_are_refused(name):
    matrix = np.array([[1e-45, 0, 0], [0, -3e-44, 1e-44], [1, 2, 3], [3e38, 3e38, 0]], np.float32)
    assert compress_rows([matrix[:3]], name)[:].any(axis=1).all()
    with pytest.raises(RowTooLongError) as raised:
        compress_rows([matrix[:3], matrix], name)
    assert raised.value.row == 6


@pytest.mark.parametrize("name", CODE_NAMES)
def test_no_rows_can_be_compressed_and_then_added_to(rng, name):
    empty = compress_rows([np.zeros((0, 12), np.float32)], name)
    assert empty[:].shape == (0, 12)
    matrix = rng.standard_normal((400, 12), np.float32)
    assert relative_errors(compress_rows([empty, matrix], name), matrix).mean() < MAX_ERRORS[name]


@pytest.mark.parametrize("name", CODE_NAMES)
def test_merging_again_and_again_changes_no_row(rng, name, monkeypatch):
    monkeypatch.setitem(encoding.SETTLED_ROWS, "pq", 1000)
    matrix = rng.standard_normal((3000, 16), np.float32)
    rows = compress_rows([matrix[:1000]], name)
    for start in range(1000, 3000, 200):
        merged = compress_rows([matrix[start : start + 200], rows.take(slice(None))], name)
        np.testing.assert_array_equal(merged[200:], rows[:])
        rows = merged


@pytest.mark.parametrize("name", CODE_NAMES)
def test_rows_that_arrive_a_few_at_a_time_get_a_codec_that_suits_them(rng, name):
    matrix = rng.standard_normal((1200, 16), np.float32)
    matrix[:, 3] += 50
    rows = compress_rows([matrix[:1]], name)
    for start in range(1, 1200, 20):
        rows = compress_rows([rows, matrix[start : start + 20]], name)
    assert np.square(rows[:] - matrix).mean() < 2 * MAX_ERRORS[name]


def test_a_kernel_refuses_arrays_that_do_not_fit(rng):
    rows = random_codes(rng, "int4", 5, 9, has_axis=True)
    for codes, scales, weights in [
        (rows.codes[:, :4].copy(), rows.scales, rows.weights),
        (rows.codes, rows.scales[:4], rows.weights),
        (rows.codes, rows.scales, None),
    ]:
        with pytest.raises(ValueError, match="do not fit"):
            CompressedRows(rows.codec, codes, scales, weights)[:]
    with pytest.raises(IndexError):
        rows[np.array([5])]
