import csv
import io
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastvec.io.tables import delimited
from fastvec.io.tables.opening import open_table, read_rows
from fastvec.io.tables.writing import write_table

CLEAN = "name,a,b\nann,1.5,-2\nbob,3,4e2\ncy,0.25,7\n"
VALUES = [[1.5, -2], [3, 400], [0.25, 7]]


class Found(NamedTuple):
    matrix: np.ndarray
    names: list[str] | None
    kept: list[tuple[str, list[str]]]


def read(text, dtype="float64", n_threads=1, **options):
    """Read the columns of numbers as a matrix, and the others and any `label` as text."""
    data = text.encode() if isinstance(text, str) else text
    with open_table(io.BytesIO(data), numeric=True, **options) as table:
        names = table.names or [str(i + 1) for i in range(table.n_columns)]
        numbers = [i for i in table.number_columns if names[i].lower() not in ("", "label")]
        others = [i for i in range(table.n_columns) if i not in numbers]
        cells, matrix = table.read(others, numbers, dtype, n_threads)
    kept = [(names[i], column) for i, column in zip(others, cells, strict=True)]
    return Found(matrix, table.names and [names[i] for i in numbers], kept)


def write(matrix, names, columns=(), separator=","):
    write_table(file := io.BytesIO(), {",": "csv", "\t": "tsv"}[separator], columns, matrix, names)
    return file.getvalue()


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


@pytest.mark.parametrize(
    "text",
    [
        "land,2020,2021\nx,5,3\n",
        "country,1952,1957,1962\nChad,38.1,39.9,41.7\nPeru,43.9,46.3,49.1\n",
        "country,2007,1952\nChad,10238807,2682462\nPeru,28674757,8025700\n",
        "country,1952.0\nChad,2682462\nPeru,8025700\n",
        "sample,400,402,404\ns1,0.5,0.25,0.75\ns2,0.5,0.5,0.25\n",
        "400.5,402.5,404.5\n900,300,700\n800,950,100\n",
        "gene,7157,672,1956\nx,0.5,1.5,0.25\ny,2.5,0.5,1\n",
        "gene,7157,672,1956\nx,5,15,25\ny,25,5,1\n",
    ],
)
def test_a_first_row_of_numbers_that_stands_out_needs_a_decision(text):
    with pytest.raises(ValueError, match=r"header=True or header=False.*--header or --no-header"):
        read(text)
    assert read(text, header=True).names[-1] == text.splitlines()[0].split(",")[-1]
    assert len(read(text, header=True).matrix) == text.count("\n") - 1
    assert len(read(text, header=False).matrix) == text.count("\n")


@pytest.mark.parametrize("width", [1, 2, 3, 4, 50])
def test_a_matrix_of_measurements_needs_no_decision(width):
    for seed in range(20):
        matrix = np.random.default_rng(seed).standard_normal((60, width))
        np.testing.assert_array_equal(read(write(matrix, None)).matrix, matrix)


@pytest.mark.parametrize("cell", ["x|1007|2001|y", "x;1007;2001;y", "x 1007 2001 y"])
@pytest.mark.parametrize("header", ["", "name,a,b\n"])
def test_another_separator_inside_a_cell_does_not_split_it(cell, header):
    found = read(header + f"{cell},1.5,2.5\n{cell},3.5,0.5\n")
    assert (found.matrix.tolist(), found.kept[0][1]) == ([[1.5, 2.5], [3.5, 0.5]], [cell] * 2)


def test_a_separator_may_be_named():
    assert read("1,5;2,5\n3,5;0,5\n").matrix.tolist() == [[1.5, 2.5], [3.5, 0.5]]
    assert read("a:b\n1:2\n", delimiter=":").names == ["a", "b"]
    assert read("a\tb\n1\t2\n", delimiter="tab").names == ["a", "b"]
    with pytest.raises(ValueError, match="delimiter must be one"):
        read(CLEAN, delimiter="::")


def test_rows_of_any_width_come_as_strings():
    text = '# pairs, scored\n\nword 1\tword 2\tscore\n"a\tb\t1\nc\td"\t2\n'
    assert read_rows(io.StringIO(text))[1] == [
        (1, ["# pairs, scored"]),
        (3, ["word 1", "word 2", "score"]),
        (4, ['"a', "b", "1"]),
        (5, ["c", 'd"', "2"]),
    ]
    rows = read_rows(io.StringIO(': capitals\na  b "c d" e\n'))[1]
    assert [row.cells for row in rows] == [[":", "capitals"], ["a", "b", "c d", "e"]]


@given(
    st.lists(st.text("ab \"',\t\n\r", max_size=5), min_size=1, max_size=40),
    st.sampled_from([",", "\t", ";"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 40),
)
def test_blocks_and_threads_change_nothing(labels, separator, line_end, block_size):
    labels = [label.lstrip("'") for label in labels]
    quoted = ('"' + label.replace('"', '""') + '"' for label in labels)
    rows = [f"{cell}{separator}{i}.5" for i, cell in enumerate(quoted)]
    text = line_end.join([f"label{separator}x", *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
        patch.setattr(delimited, "CHARACTERS_PER_COLUMN", 0)
        patch.setattr(delimited, "HEAD_ROWS", 2)
        found = read(text, delimiter=separator, header=True, n_threads=2)
    assert found.kept[0] == ("label", labels)
    assert found.matrix[:, 0].tolist() == [i + 0.5 for i in range(len(labels))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("3,", ","), "line 3, column a, is empty"),
        (CLEAN.replace("1.5", "NaN"), "line 2, column a, holds 'NaN'"),
        (CLEAN.replace("-2", "two"), "line 2, column b, holds 'two'"),
        (CLEAN.replace("4e2", "4e400"), "line 3, column b, holds '4e400'"),
        (CLEAN + "dee,1,2,3\n", "line 5 has 4 cells in place of 3"),
        (CLEAN + "dee,1\n", "line 5, column b, is empty"),
        (CLEAN + '"dee,1,2\n', "line 5, .* quotation mark"),
        ("NA,NA\n1,5\n3,9\n", "line 1, column 1, holds 'NA'"),
        ("a,b\n$5,1\n$7,3\n", r"line 2, column a, holds '\$5'"),
        ("about 1,5\n3,9\n", "--header or --no-header"),
        ("a;b\n1,234;5\n", "decimals or thousands"),
    ],
)
def test_a_wrong_cell_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_rows_may_be_longer_than_the_part_that_is_examined(rng):
    matrix = rng.random((7, 9000), np.float32)
    names = [f"gene {i}" for i in range(9000)]
    cells = read(b"A title\n" + write(matrix, names, separator="\t"), dtype="float32")
    assert cells.names == names
    np.testing.assert_array_equal(cells.matrix, matrix)


def test_a_wrong_cell_far_down_is_named():
    with pytest.raises(ValueError, match="line 200,001, column 2"):
        read("1,5\n" * 200_000 + "1,x\n")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_doubles_are_read_to_their_last_bits(numbers):
    numbers.append(1.2345678901234567e-300)
    for blank in "", " \n":  # A line of blanks is more than pyarrow takes.
        assert read("x\n" + blank + "\n".join(map(repr, numbers))).matrix[:, 0].tolist() == numbers


@given(
    st.lists(st.text('ab é",;\t\n\r', max_size=6), min_size=1, max_size=9), st.sampled_from(",\t")
)
def test_any_labels_are_written_and_read_back(labels, separator):
    matrix = np.random.default_rng(0).standard_normal((len(labels), 3), np.float32)
    data = write(matrix, ["x", "y", "z"], [("label", labels)], separator)
    rows = csv.reader(io.StringIO(data.decode(), newline=""), delimiter=separator)
    assert [row[0] for row in rows] == ["label", *labels]
    cells = read(data, dtype="float32")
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
    matrix = np.c_[values, -values]
    lines = write(matrix, None).splitlines()
    assert [list(map(float, line.split(b","))) for line in lines] == matrix.tolist()
    assert {b"0,-0", b"1000,-1000", b"0.25,-0.25"} < set(lines)


@given(
    st.lists(st.text("=+-@'\" \ta1#", max_size=4), min_size=1, max_size=5), st.sampled_from(",\t")
)
def test_labels_like_formulas_are_read_back(labels, separator):
    data = write(np.full((len(labels), 2), 1.5), ["x", "y"], [("label", labels)], separator)
    assert read(data).kept == [("label", labels)]


@pytest.mark.parametrize("cell", ["7", "-0", "-3", "+4", "2.5", "1e3", "4294967296", "16777217"])
def test_any_number_may_follow_many_counts(cell):
    matrix = read("a,b\n" + "1,2\n" * 300 + f"3,{cell}\n").matrix
    assert matrix.tobytes() == np.array([[1, 2]] * 300 + [[3, float(cell)]]).tobytes()


@pytest.mark.parametrize("cell", ["", "0x1F", "0X1"])
def test_a_cell_that_is_no_number_is_refused_after_many_counts(cell):
    with pytest.raises(ValueError, match="line 302, column b"):
        read("a,b\n" + "1,2\n" * 300 + f"3,{cell}\n")
