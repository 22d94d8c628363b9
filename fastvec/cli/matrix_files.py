"""The files that `fastvec reduce` reads and writes: NumPy arrays, tables and vectors."""

from __future__ import annotations

import glob
import os
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse

import fastvec as fv
from fastvec.cli.common import open_vectors
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory
from fastvec.core.sparse import check_sparse
from fastvec.core.threads import count_threads
from fastvec.io.csv_cells import NUMBER, unescape_formula
from fastvec.io.files import is_regular_file, open_seekable, open_single, uncompressed_suffix
from fastvec.io.outputs import atomic_output
from fastvec.io.paths import exists, is_stream, resolve
from fastvec.io.tables.recognition import FORMAT_OF_SUFFIX, TABLE_SUFFIXES, BadCellError, is_missing
from fastvec.vectors.exchange.files import SUFFIXES as VECTOR_SUFFIXES
from fastvec.vectors.exchange.table_columns import COUNT_NAMES, DIMENSION_PREFIX

if TYPE_CHECKING:
    from fastvec.io.tables.writing import Column


OUTPUT_SUFFIXES = list(dict.fromkeys([".npy", ".npz", *FORMAT_OF_SUFFIX, *VECTOR_SUFFIXES]))
# Columns with these names are kept, even if they hold numbers. The last two are pandas's index.
LABEL_NAMES = {"", "class", "id", "index", "key", "label", "labels", "target"}
LABEL_NAMES |= {"unnamed: 0", "__index_level_0__"}
# What the readers of NumPy, zipfile and zlib raise for a damaged file.
DAMAGED_FILE_ERRORS = (ValueError, EOFError, KeyError, TokenError, zipfile.BadZipFile, zlib.error)


class TableOptions(NamedTuple):
    """The flags that say how a table is read."""

    keep: tuple[str, ...] = ()
    header: bool | None = None
    delimiter: str | None = None
    dtype: str | None = None
    n_jobs: int | None = None


@dataclass
class LabeledMatrix:
    """The numbers of a file, with whatever else came with its rows and columns."""

    values: Any  # an array with a row for each sample, or a SciPy sparse matrix
    column_names: list[str] | None = None
    # Columns such as ids and labels, which are not reduced but are carried over to the output.
    kept_columns: list[Column] = field(default_factory=list)
    vectors: fv.Vectors | None = None  # set if `values` is the matrix of these vectors

    def kept_column(self, name: str) -> Any:
        """Return the values of the kept column with this name, in any letter case, or None."""
        found = [values for own, values in self.kept_columns if own.casefold() == name.casefold()]
        if len(found) > 1:
            raise ValueError(f"more than one column is named {name!r}")
        return found[0] if found else None


def read_matrix(path: str, options: TableOptions, array_name: str | None = None) -> LabeledMatrix:
    """Read a file in the format that its suffix names. Any other suffix means vectors.

    `array_name` applies to a .npz archive. A folder holds the Parquet files of one table.
    """
    suffix = uncompressed_suffix(path)
    if array_name is not None and suffix != ".npz":
        raise ValueError(f"--array picks from a .npz file, and {path} is none")
    if suffix in TABLE_SUFFIXES or _is_parquet_folder(path):
        return read_table(path, options)
    if suffix not in (".npy", ".npz"):
        return _read_vectors(path)
    try:
        matrix = _read_npz(path, array_name) if suffix == ".npz" else LabeledMatrix(_read_npy(path))
    except DAMAGED_FILE_ERRORS as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    if not matrix.values.ndim:
        raise ValueError(f"{path} holds one value, and no rows")
    return matrix


def _is_parquet_folder(path: str) -> bool:
    pattern = os.path.join(glob.escape(resolve(path)), "**", "*.parquet")
    return any(glob.iglob(pattern, recursive=True))


def read_table(path: str, options: TableOptions) -> LabeledMatrix:
    """Read a table. Columns of text, of ids, and those that --keep names stay out of the matrix.

    If there is a column of lists of numbers, such as embeddings, the lists alone are the matrix.
    """
    from fastvec.io.tables.opening import open_table
    from fastvec.io.tables.table import ends_in_total

    with open_table(
        path,
        numeric=True,
        header=options.header,
        delimiter=options.delimiter,
        errors="surrogateescape",  # Labels in any encoding reach the output unchanged.
    ) as table:
        names = table.names or [str(i + 1) for i in range(table.n_columns)]
        asked = LABEL_NAMES | {name.casefold() for name in options.keep}
        asked |= {names[i].casefold() for i in table.index_columns}
        if names[1:3] == [COUNT_NAMES[0], f"{DIMENSION_PREFIX}0"]:  # as `Vectors.save` writes CSV
            asked.add(names[1])
        lists = [i for i in table.list_columns if names[i].casefold() not in asked]
        numbers = lists or [i for i in table.number_columns if names[i].casefold() not in asked]
        if len(lists) > 1:
            found = ", ".join(names[i] for i in lists)
            raise ValueError(f"{path} has lists in {found:.200}; pass all but one to --keep")
        if not numbers:
            raise ValueError(
                f"{path} has no columns of numbers to reduce; if its cells are not split, pass "
                "--delimiter"
            )
        kept = sorted(set(range(table.n_columns)) - set(numbers))
        n_threads = count_threads(options.n_jobs or -1)
        try:
            cells, matrix = table.read(kept, numbers, options.dtype or "float64", n_threads)
        except BadCellError as error:
            raise ValueError(f"{error}; mend it, or pass the column to --keep") from None
    if ends_in_total(cells, matrix):
        raise ValueError(f"the last row of {path} is the total of the others; remove it")
    log_info("read a table of %d rows and %d columns of numbers", *matrix.shape)
    column_names = [names[i] for i in numbers] if table.names and not lists else None
    kept_columns = [(names[i], column) for i, column in zip(kept, cells, strict=True)]
    return LabeledMatrix(matrix, column_names, kept_columns)


def _read_npy(path: str) -> np.ndarray:
    """Map a .npy file into memory, or read it if it is compressed, remote or a pipe."""
    with open_single(path) as (_, file):
        if is_regular_file(file):
            return np.lib.format.open_memmap(file.name, "r")
        array = np.lib.format.read_array(file, allow_pickle=False)
        file.read(1)  # This checks a compressed file's checksum, which follows its last value.
        return array


def _read_npz(path: str, array_name: str | None) -> LabeledMatrix:
    """Read a SciPy sparse matrix, or one array of an archive: the named one, or the only matrix.

    The archive's other arrays become kept columns if they have one value for each row.
    """
    with open_seekable(path) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive):
            file.seek(0)
            return LabeledMatrix(check_sparse(scipy.sparse.load_npz(file)))
        arrays = {}
        for name in archive:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:  # Most often, the array holds Python objects.
                if name == array_name or len(archive) == 1:
                    raise
                warnings.warn(f"leaving out {name} in {path}: {error}", stacklevel=1)
    if not arrays:
        raise ValueError("it holds no arrays")
    candidates = [name for name in arrays if arrays[name].ndim > 1] or list(arrays)
    if array_name is None and len(candidates) == 1:
        array_name = candidates[0]
    if array_name not in arrays:
        raise ValueError(f"pass --array with one of its arrays: {', '.join(arrays):.200}")
    values = arrays.pop(array_name)
    columns = [(name, array) for name, array in arrays.items() if array.shape == values.shape[:1]]
    return LabeledMatrix(values, kept_columns=columns)


def _read_vectors(path: str) -> LabeledMatrix:
    """Read a file of vectors, whose keys become a kept column.

    A text file with nothing but numbers is refused: its first column would be taken for keys.
    """
    if os.path.isfile(resolve(path)):  # A pipe cannot be read twice.
        with open_single(path) as (_, file):
            rows = [line.split() for line in file.read(1 << 16).decode("latin-1").splitlines()]
        if rows and len(rows[0]) > 2 and all(NUMBER.fullmatch(row[0]) for row in rows if row):
            raise ValueError(
                f"{path} has numbers in place of keys; end its name in .csv, and pass --keep 1 if "
                "they are ids"
            )
    vectors = open_vectors(path)
    return LabeledMatrix(vectors.matrix, kept_columns=[("key", vectors.keys())], vectors=vectors)


def find_labels(matrix: LabeledMatrix, name: str) -> np.ndarray:
    """Return the labels that --labels names: a kept column of the matrix, or else a file."""
    column = matrix.kept_column(name)
    if column is not None:
        labels = np.asarray(["" if is_missing(label) else label for label in column[:]])
    elif exists(name):
        labels = np.asarray(_read_labels(name, n_rows=matrix.values.shape[0]))
    else:
        raise ValueError(f"--labels {name} is neither a column of the input nor a file")
    if labels.dtype.kind == "U" and (labels == "").any():
        raise ValueError(f"row {(labels == '').argmax() + 1:,} of the data has no label")
    return labels


def _read_labels(path: str, n_rows: int) -> np.ndarray | list[str]:
    """Read labels from an array, or from a text file with one on each line.

    The first line is taken for a header if there is one line too many, and no other line equals it.
    """
    if uncompressed_suffix(path) in (".npy", ".npz"):
        return read_matrix(path, TableOptions()).values
    with open_single(path) as (_, file):
        lines = file.read().decode("utf-8-sig", "surrogateescape").splitlines()
    labels = [line.strip() for line in lines if line.strip()]
    if uncompressed_suffix(path) in (".csv", ".tsv"):
        labels = list(map(unescape_formula, labels))
    has_header = len(labels) == n_rows + 1 and labels.count(labels[0]) == 1
    return labels[1:] if has_header else labels


def _output_suffix(path: str) -> str:
    """Return the suffix that gives an output's format. A stream without one gets CSV."""
    return uncompressed_suffix(path) or (".csv" if is_stream(path) else "")


def check_output_suffix(path: str) -> None:
    """Refuse an output whose name gives no format that `write_matrix` can write."""
    if _output_suffix(path) not in OUTPUT_SUFFIXES:
        suffixes = ", ".join(OUTPUT_SUFFIXES)
        raise ValueError(f"cannot tell a format from {path!r}; end it in {suffixes}")
    if uncompressed_suffix(path) == ".npz" and not path.lower().endswith(".npz"):
        raise ValueError(f"cannot write {path}: a .npz file is an archive already")


def _holds_vectors(suffix: str) -> bool:
    """Return whether an output with this suffix is written as vectors, which need keys."""
    return suffix in VECTOR_SUFFIXES and suffix not in (".npy", ".npz", *FORMAT_OF_SUFFIX)


def check_keys_are_unique(path: str, matrix: LabeledMatrix) -> None:
    """If `path` is a file of vectors, check that the first kept column can serve as its keys."""
    is_vector_file = _holds_vectors(uncompressed_suffix(path))
    if is_vector_file and matrix.kept_columns and matrix.vectors is None:
        name, keys = matrix.kept_columns[0]
        if len(set(keys)) < len(keys):
            raise ValueError(f"{path} needs keys, and the column {name!r} repeats; write a .csv")


def to_dense(values: scipy.sparse.csr_array, remedy: str) -> np.ndarray:
    """Return a sparse matrix as an array, or raise a MemoryError that suggests `remedy`."""
    n_bytes = values.shape[0] * values.shape[1] * values.dtype.itemsize
    check_fits_memory(n_bytes, "the matrix with its zeros", remedy)
    return values.toarray()


def write_matrix(path: str, matrix: LabeledMatrix) -> None:
    """Write a matrix in the format that the suffix names, with the kept columns if it has room."""
    suffix = _output_suffix(path)
    values = matrix.values
    if scipy.sparse.issparse(values):
        if suffix == ".npz" and not matrix.kept_columns:
            with atomic_output(path) as file:
                scipy.sparse.save_npz(file, values, compressed=False)
            return
        values = to_dense(values, "write a .npz file")
    if _holds_vectors(suffix):
        keys = matrix.kept_columns[0][1] if matrix.kept_columns else range(len(values))
        (matrix.vectors or fv.Vectors(keys, values)).save(path)
        return
    with atomic_output(path) as file:
        if suffix == ".npy":
            np.save(file, values)
        elif suffix == ".npz":
            _write_npz(file, [("x", values), *matrix.kept_columns])
        else:
            from fastvec.io.tables.writing import write_table

            format = FORMAT_OF_SUFFIX[suffix]
            write_table(file, format, matrix.kept_columns, values, matrix.column_names)


def _write_npz(file: IO[bytes], arrays: list[Column]) -> None:
    """Write named arrays as a .npz archive, adding "_" to a name until it is unique.

    `np.savez` will not do: it takes names as keywords, and a column may have any name.
    """
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays:
            name = name.encode(errors="replace").decode() or "index"
            while f"{name}.npy" in archive.namelist():
                name += "_"
            array = np.asarray(values[:])
            if array.dtype == object:  # Such a column of a table has dates, or empty cells.
                array = np.array(["" if is_missing(value) else str(value) for value in array])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
