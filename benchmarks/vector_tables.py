"""Loading vectors from tables, beside pandas or NumPy followed by gensim's `add_vectors`."""

from functools import partial
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed

N_ROWS, DIM = 400_000, 100
IMPORTS = "gensim.models", "pandas", "pyarrow.dataset", "fastvec.vectors.exchange.readers"
PEER = "pandas or NumPy, and gensim"


def write(path: Path) -> None:
    """Write random vectors as other programs do. A `.npy` file gets its keys in a text file."""
    matrix = np.random.default_rng(0).standard_normal((N_ROWS, DIM), np.float32)
    vectors = fv.Vectors([f"word{i}" for i in range(N_ROWS)], matrix)
    if path.suffix == ".npy":
        np.save(path, matrix)
        path.with_suffix(".txt").write_text("\n".join(map(str, vectors)))
    elif path.stem == "columns":
        vectors.to_pandas().add_prefix("d").reset_index(names="key").to_parquet(path)
    else:
        vectors.save(path)


def load_with_peers(path: Path) -> np.ndarray:
    import pandas
    from gensim.models import KeyedVectors

    if path.suffix == ".npy":
        keys = path.with_suffix(".txt").read_text().split("\n")
        matrix = np.load(path)
    else:
        read = {".parquet": pandas.read_parquet, ".arrow": pandas.read_feather}.get(path.suffix)
        frame = read(path) if read else pandas.read_csv(path, engine="pyarrow")
        keys = frame.pop("key").to_list()
        matrix = np.stack(frame["vector"]) if "vector" in frame else frame.to_numpy(np.float32)
    vectors = KeyedVectors(DIM)
    vectors.add_vectors(keys, matrix)
    return vectors.vectors


def time_load(program: str, path: Path) -> Figures:
    keys = path.with_suffix(".txt") if path.suffix == ".npy" else None
    with timed(*IMPORTS) as figures:
        matrix = load_with_peers(path) if program == PEER else fv.load(path, keys=keys).matrix
    assert matrix.shape == (N_ROWS, DIM)
    return figures


def compare(setup: Setup, name: str) -> dict[str, Figures]:
    write(path := setup.scratch / name)
    return {p: measure(time_load, p, path, repeats=setup.repeats) for p in (PEER, "fastvec")}


CASES: dict[str, Case] = {
    title: partial(compare, name=name)
    for title, name in {
        "Parquet of lists": "lists.parquet",
        "Parquet of columns": "columns.parquet",
        "Arrow of lists": "lists.arrow",
        "`.npy` and a file of keys": "matrix.npy",
        "CSV": "table.csv",
    }.items()
}
