import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.io.formats import csv_table
from fastvec.io.formats.csv_table import CsvTable

CLEAN = "name,a,b\nann,1.5,-2\nbob,3,4e2\ncy,0.25,7\n"
VALUES = [[1.5, -2], [3, 400], [0.25, 7]]


def read(text, keep=(), has_header=None, dtype="float64"):
    data = text.encode() if isinstance(text, str) else text
    return csv_table.read(io.BufferedReader(io.BytesIO(data)), keep, has_header, dtype)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n,,\n\n"),
        "Results for 2024,,\nsep=,\n\n" + CLEAN,
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_a_table_reads_alike_however_it_was_saved(text):
    matrix, names, kept = read(text)
    assert (matrix.tolist(), names, kept) == (VALUES, ["a", "b"], [("name", ["ann", "bob", "cy"])])


@pytest.mark.parametrize(
    ("text", "names", "kept", "values"),
    [
        ("1,5\n3,9\n", None, [], [[1, 5], [3, 9]]),
        ("1,2\n3,4\n", None, [], [[1, 2], [3, 4]]),
        ("7\n8\n", None, [], [[7], [8]]),
        ("1,5,x\n3,9,y\n", None, [("3", ["x", "y"])], [[1, 5], [3, 9]]),
        ("a,b\n1,5\n", ["a", "b"], [], [[1, 5]]),
        ("0,1\n0.5,2.5\n", ["0", "1"], [], [[0.5, 2.5]]),
        (",0,1\n0,7,3\n1,5,5\n", ["0", "1"], [("", ["0", "1"])], [[7, 3], [5, 5]]),
        ("Label,a\n1,5\n0,9\n", ["a"], [("Label", ["1", "0"])], [[5], [9]]),
        ('"a","b"\n"r",1,5\n', ["a", "b"], [("", ["r"])], [[1, 5]]),
        (
            "a,b,note\n1,5,\n3,9,x\n2,2\n",
            ["a", "b"],
            [("note", ["", "x", ""])],
            [[1, 5], [3, 9], [2, 2]],
        ),
    ],
)
def test_headers_and_labels_are_told_from_data(text, names, kept, values):
    cells = read(text)
    assert (cells.names, cells.kept, cells.matrix.tolist()) == (names, kept, values)


def test_a_first_row_of_years_needs_a_decision():
    text = "land,2020,2021\nx,5,3\n"
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(text)
    assert read(text, has_header=True).names == ["2020", "2021"]
    assert read(text, ["2"], has_header=False).matrix.tolist() == [[2021], [3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        (CLEAN.replace("3,", ","), "line 3, column a, is empty"),
        (CLEAN.replace("1.5", "NaN"), "line 2, column a, holds 'NaN'"),
        (CLEAN.replace("-2", "two"), "line 2, column b, holds 'two'"),
        (CLEAN.replace("4e2", "4e400"), "line 3, column b, holds '4e400'"),
        (CLEAN + "dee,1,2,3\n", "line 5 has 4 cells in place of 3"),
        (CLEAN + "dee,1\n", "line 5, column b, is empty"),
        (CLEAN + '"dee,1,2\n', "line 5, column name, has a quotation mark"),
        ("NA,NA\n1,5\n3,9\n", "line 1, column 1, holds 'NA'"),
        ("a,b\n$5,1\n$7,3\n", r"line 2, column a, holds '\$5'"),
        (CLEAN + "Total,4.75,405\n", "total of the others"),
        ("about 1,5\n3,9\n", "--header or --no-header"),
        ("a;b\n1,234;5\n", "decimals or thousands"),
    ],
)
def test_a_wrong_cell_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_rows_may_be_longer_than_the_part_that_is_examined(rng):
    matrix, file = rng.random((7, 9000), np.float32), io.BytesIO()
    names = [f"gene {i}" for i in range(9000)]
    csv_table.write(file, CsvTable(matrix, names, []), "\t")
    cells = read(b"A title\n" + file.getvalue(), dtype="float32")
    assert cells.names == names
    np.testing.assert_array_equal(cells.matrix, matrix)


def test_a_wrong_cell_far_down_is_named():
    with pytest.raises(ValueError, match="line 200,001, column 2"):
        read("1,5\n" * 200_000 + "1,x\n")


@given(st.lists(st.floats(-1e300, 1e300).filter(lambda x: not 0 < abs(x) < 1e-280), min_size=1))
def test_doubles_are_read_to_their_last_bits(numbers):
    found = read("x\n" + "\n".join(map(repr, numbers))).matrix[:, 0]
    np.testing.assert_allclose(found, numbers, rtol=1e-15)


@given(
    st.lists(st.text('ab é",;\t\n\r', max_size=6), min_size=1, max_size=9), st.sampled_from(",\t")
)
def test_any_labels_are_written_and_read_back(labels, separator):
    matrix = np.random.default_rng(0).standard_normal((len(labels), 3), np.float32)
    file = io.BytesIO()
    csv_table.write(file, CsvTable(matrix, ["x", "y", "z"], [("label", labels)]), separator)
    rows = csv.reader(io.StringIO(file.getvalue().decode(), newline=""), delimiter=separator)
    assert [row[0] for row in rows] == ["label", *labels]
    cells = read(file.getvalue(), dtype="float32")
    assert cells.kept == [("label", labels)]
    np.testing.assert_array_equal(cells.matrix, matrix)


def test_any_text_is_read_or_refused(rng):
    n_read = 0
    for _ in range(400):
        try:
            cells = read("".join(rng.choice(list('1122.,;" \n\ra'), rng.integers(25))))
        except ValueError:
            continue
        n_read += 1
        assert np.isfinite(cells.matrix).all()
        assert all(len(values) == len(cells.matrix) for _, values in cells.kept)
    assert 20 < n_read < 380


def test_doubles_are_written_exactly(rng):
    powers = np.r_[10.0 ** np.arange(-323, 309), 2.0 ** np.arange(-1074, 1024)]
    any_bits = rng.integers(2**63 - 2**52, size=20_000).view(np.float64)
    values = np.r_[0, powers, np.nextafter(powers, 0), any_bits, rng.lognormal(0, 9, 20_000)]
    matrix, file = np.c_[values, -values], io.BytesIO()
    csv_table.write(file, CsvTable(matrix, None, []), ",")
    lines = file.getvalue().splitlines()
    assert [list(map(float, line.split(b","))) for line in lines] == matrix.tolist()
    assert {b"0,-0", b"1000,-1000", b"0.25,-0.25"} < set(lines)


@given(
    st.lists(st.text("=+-@'\" \ta1#", max_size=4), min_size=1, max_size=5), st.sampled_from(",\t")
)
def test_labels_like_formulas_are_read_back(labels, separator):
    matrix, file = np.full((len(labels), 2), 1.5), io.BytesIO()
    csv_table.write(file, CsvTable(matrix, ["x", "y"], [("label", labels)]), separator)
    assert read(file.getvalue()).kept == [("label", labels)]
