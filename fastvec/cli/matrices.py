"""The files that `fastvec reduce` reads and writes: arrays, CSV and vectors."""

import os
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field
from tokenize import TokenError
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import get_tags

import fastvec as fv
from fastvec.cli.common import open_vectors
from fastvec.core.memory import check_fits_memory
from fastvec.core.sparse import check_sparse
from fastvec.io.csv_cells import NUMBER, unescape_formula
from fastvec.io.files import is_regular_file, open_seekable, open_single, uncompressed_suffix
from fastvec.io.formats import csv_table
from fastvec.io.formats.csv_table import Column, CsvTable
from fastvec.io.outputs import atomic_output
from fastvec.io.paths import exists, is_stream, resolve
from fastvec.vectors.files import SUFFIXES

SEPARATORS = {".csv": ",", ".tsv": "\t"}
OUTPUTS = [".npy", ".npz", *SEPARATORS, *SUFFIXES]
SHAPED = ("ConvAutoencoder", "RecurrentAutoencoder")  # the others take flat rows
DAMAGE = (ValueError, EOFError, KeyError, TokenError, zipfile.BadZipFile, zlib.error)


@dataclass
class Table:
    values: Any  # an array, or a sparse matrix
    names: list[str] | None = None  # of its columns
    kept: list[Column] = field(default_factory=list)
    vectors: "fv.Vectors | None" = None

    def column(self, name: str) -> Any:
        """Return the kept column of this name, or None."""
        found = [values for own, values in self.kept if own.casefold() == name.casefold()]
        if len(found) > 1:
            raise ValueError(f"more than one column is named {name!r}")
        return found[0] if found else None


def read(
    path: str,
    keep: list[str],
    has_header: bool | None = None,
    array: str | None = None,
    dtype: str | None = None,
) -> Table:
    suffix = uncompressed_suffix(path)
    if array is not None and suffix != ".npz":
        raise ValueError(f"--array picks from a .npz file, and {path} is none")
    if suffix not in (".npy", ".npz", *SEPARATORS):
        return _read_vectors(path)
    try:
        if suffix == ".npz":
            table = _read_archive(path, array)
        else:
            with open_single(path) as (_, file):
                if suffix != ".npy":
                    table = Table(*csv_table.read(file, keep, has_header, dtype or "float64"))
                elif is_regular_file(file):
                    table = Table(np.lib.format.open_memmap(file.name, "r"))
                else:
                    table = Table(np.lib.format.read_array(file, allow_pickle=False))
                    file.read(1)  # a compressed file's checksum comes after its last value
    except DAMAGE as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    if not table.values.ndim:
        raise ValueError(f"{path} holds one value, and no rows")
    return table


def _read_archive(path: str, wanted: str | None) -> Table:
    with open_seekable(path) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive):
            file.seek(0)
            return Table(check_sparse(scipy.sparse.load_npz(file)))
        arrays = {}
        for name in archive:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:  # Python objects, most often
                if name == wanted or len(archive) == 1:
                    raise
                warnings.warn(f"leaving out {name} in {path}: {error}", stacklevel=1)
    if not arrays:
        raise ValueError("it holds no arrays")
    choices = [name for name in arrays if arrays[name].ndim > 1] or list(arrays)
    if wanted is None and len(choices) == 1:
        wanted = choices[0]
    if wanted not in arrays:
        raise ValueError(f"pass --array with one of its arrays: {', '.join(arrays):.200}")
    values = arrays.pop(wanted)
    return Table(values, kept=[(n, a) for n, a in arrays.items() if a.shape == values.shape[:1]])


def _read_vectors(path: str) -> Table:
    if os.path.isfile(resolve(path)):  # a pipe can be read only once
        with open_single(path) as (_, file):
            rows = [line.split() for line in file.read(1 << 16).decode("latin-1").splitlines()]
        if rows and len(rows[0]) > 2 and all(NUMBER.fullmatch(row[0]) for row in rows if row):
            raise ValueError(
                f"{path} has numbers in place of keys; end its name in .csv, and pass --keep 1 if "
                "they are ids"
            )
    vectors = open_vectors(path)
    return Table(vectors.matrix, kept=[("key", vectors.keys())], vectors=vectors)


def prepared(table: Table, path: str, model: Any, dtype: str | None) -> Any:
    """Return the values as the model takes them."""
    values, accepts = table.values, get_tags(model).input_tags
    if values.dtype.kind not in "biuf" or 0 in values.shape:
        raise ValueError(f"{path} has no numbers to reduce")
    if scipy.sparse.issparse(values) and not accepts.sparse:
        values = as_dense(values, "reduce it with --model svd first")
    if type(model).__name__ not in SHAPED:
        values = values if values.ndim == 2 else values.reshape(len(values), -1)
        if not dtype and values.dtype.itemsize <= 2:  # pixels: exact, and twice as fast
            dtype = "float32"
    return values.astype(dtype, copy=False) if dtype else values


def labels_of(table: Table, name: str) -> np.ndarray:
    """Return the kept column of this name, or else the labels in the file."""
    labels = table.column(name)
    if labels is None and not exists(name):
        raise ValueError(f"--labels {name} is neither a column of the input nor a file")
    labels = np.asarray(_read_labels(name, table.values.shape[0]) if labels is None else labels[:])
    if labels.dtype.kind == "U" and (labels == "").any():
        raise ValueError(f"row {(labels == '').argmax() + 1:,} of the data has no label")
    return labels


def _read_labels(path: str, n_rows: int) -> Any:
    """Read an array, or a label on each line, below a header if there is one line too many."""
    if uncompressed_suffix(path) in (".npy", ".npz"):
        return read(path, []).values
    with open_single(path) as (_, file):
        lines = file.read().decode("utf-8-sig", "surrogateescape").splitlines()
    labels = [line.strip() for line in lines if line.strip()]
    if uncompressed_suffix(path) in SEPARATORS:
        labels = list(map(unescape_formula, labels))
    has_header = len(labels) == n_rows + 1 and labels.count(labels[0]) == 1
    return labels[has_header:]


def _output_suffix(path: str) -> str:
    return uncompressed_suffix(path) or (".csv" if is_stream(path) else "")


def check_suffix(path: str) -> None:
    if _output_suffix(path) not in OUTPUTS:
        raise ValueError(f"cannot tell a format from {path!r}; end it in {', '.join(OUTPUTS)}")
    if uncompressed_suffix(path) == ".npz" and not path.lower().endswith(".npz"):
        raise ValueError(f"cannot write {path}: a .npz file is an archive already")


def check_keys(path: str, table: Table) -> None:
    """Refuse before the work a table that cannot be written as vectors."""
    if uncompressed_suffix(path) in SUFFIXES and table.kept and table.vectors is None:
        name, keys = table.kept[0]
        if len(set(keys)) < len(keys):
            raise ValueError(f"{path} needs keys, and the column {name!r} repeats; write a .csv")


def as_dense(values: Any, remedy: str) -> np.ndarray:
    size = values.shape[0] * values.shape[1] * values.dtype.itemsize
    check_fits_memory(size, "the matrix with its zeros", remedy)
    return values.toarray()


def write(path: str, table: Table) -> None:
    suffix, values = _output_suffix(path), table.values
    if scipy.sparse.issparse(values):
        if suffix == ".npz" and not table.kept:
            with atomic_output(path) as file:
                return scipy.sparse.save_npz(file, values, compressed=False)
        values = as_dense(values, "write a .npz file")
    if suffix in SUFFIXES:
        keys = table.kept[0][1] if table.kept else range(len(values))
        return (table.vectors or fv.Vectors(keys, values)).save(path)
    with atomic_output(path) as file:
        if suffix == ".npy":
            np.save(file, values)
        elif suffix == ".npz":
            _write_archive(file, [("x", values), *table.kept])
        else:
            csv_table.write(file, CsvTable(values, table.names, table.kept), SEPARATORS[suffix])


def _write_archive(file: Any, arrays: list[Column]) -> None:
    """`np.savez` takes names as keywords, and a column may have any name, or another's."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays:
            name = name.encode(errors="replace").decode() or "index"
            while f"{name}.npy" in archive.namelist():
                name += "_"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values[:]), allow_pickle=False)
