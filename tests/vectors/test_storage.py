"""`Vectors` reaches its rows only through a storage, and other packages only through `internal`."""

import ast
import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.linalg.pooling import mean_rows
from fastvec.search.exact import ExactIndex
from fastvec.vectors.internal import storage_name
from fastvec.vectors.storage import STORAGES
from fastvec.vectors.storage.base import ALL_ROWS, Storage

PACKAGE = Path(fv.__file__).parent
# Other classes have private members of these names too, so the source cannot tell whose they are.
SHARED_NAMES = {
    "_note_source",
    "_from_state",
    "_keys",
    "_kind",
    "_load_foreign",
    "_rebuild",
    "_state",
    "_tokenizer",
}


def nodes(kind, *, inside=PACKAGE, outside):
    for path in sorted(inside.rglob("*.py")):
        if outside not in path.parents:
            tree = ast.parse(path.read_text("utf-8"))
            yield from ((path.name, node) for node in ast.walk(tree) if isinstance(node, kind))


def foreign_accesses(names, **where):
    """Return where an object other than `self` or `cls` is asked for one of these attributes."""
    return [
        f"{file}:{node.lineno} {node.attr}"
        for file, node in nodes(ast.Attribute, **where)
        if node.attr in names and ast.unparse(node.value) not in ("self", "cls")
    ]


def test_no_other_package_uses_a_private_member(vectors):
    private = {name for name in dir(vectors) if name[0] == "_" and name[1] != "_"} - SHARED_NAMES
    assert "_storage" in private
    assert foreign_accesses(private, outside=PACKAGE / "core")  # The search finds those inside.
    assert foreign_accesses(private, outside=PACKAGE / "vectors") == []


def test_no_other_package_imports_a_storage():
    imported = {node.module for _, node in nodes(ast.ImportFrom, outside=PACKAGE / "vectors")}
    assert "fastvec.vectors.internal" in imported
    assert not [name for name in imported if name.startswith("fastvec.vectors.storage")]


def test_only_a_storage_touches_its_array(vectors):
    arrays = {name for name, x in vars(vectors._storage).items() if isinstance(x, np.ndarray)}
    assert arrays
    where = {"inside": PACKAGE / "vectors", "outside": PACKAGE / "vectors/storage"}
    assert foreign_accesses(arrays, **where) == []


class FixedPointStorage(Storage):
    """Holds multiples of 1/1024 as integers, and so has no float matrix to reach for."""

    name = "int32"

    def __init__(self, codes):
        self.codes = codes
        self.dim = codes.shape[1]

    @classmethod
    def encode(cls, matrix, keys):
        return cls(np.round(matrix * 1024).astype(np.int32))

    @classmethod
    def wrote(cls, state):
        return state["matrix"].dtype == np.int32

    @classmethod
    def from_state(cls, state, n_rows):
        return cls(state["matrix"])

    def state(self):
        return {"matrix": self.codes}

    def rows(self, rows):
        return (self.codes[rows] / 1024).astype(np.float32)

    row = rows

    def to_floats(self):
        return self.rows(ALL_ROWS)

    def take(self, rows):
        return type(self)(self.codes[rows])

    def append(self, matrix, keys):
        return type(self)(np.concatenate([self.codes, self.encode(matrix, keys).codes]))

    def mean_rows(self, *arguments):
        return mean_rows(self.to_floats(), *arguments)

    def make_index(self, state=None):
        return ExactIndex(self.to_floats(), state)


@pytest.fixture
def fixed_point(vectors, monkeypatch):
    monkeypatch.setitem(STORAGES, "int32", FixedPointStorage)
    return vectors.astype("int32")


@pytest.mark.parametrize(
    "ask",
    [
        lambda v: v["w1"],
        lambda v: v[["w2", "w1"]],
        lambda v: v.similarity("w1", ["w2", "w3"]),
        lambda v: v.search(["w1", "w2"]).scores,
        lambda v: v.search("w1", among=["w2", "w9"]).scores,
        lambda v: v.embed([["w1", "w2", "unknown"]], weighting="sif"),
        lambda v: v.to_pandas().to_numpy(),
        lambda v: fv.bias.direction(v, ("w1", "w2")),
    ],
)
def test_a_new_storage_answers_as_float32_does(fixed_point, ask):
    np.testing.assert_array_equal(ask(fixed_point), ask(fixed_point.astype("float32")))


@pytest.mark.parametrize(
    "derive",
    [
        lambda v: v.head(9),
        lambda v: v.subset(["w9", "w2"]),
        lambda v: v.extend("new", np.ones(17)),
        lambda v: v.normalize(),
        lambda v: v.center(),
        lambda v: v.reduce(fv.PCA(3)),
        lambda v: fv.align(v, v.center()).vectors,
        lambda v: fv.bias.debias(v, [("w1", "w2")]),
        lambda v: pickle.loads(pickle.dumps(v)),
        copy.deepcopy,
    ],
)
def test_derived_vectors_keep_a_new_storage(fixed_point, derive):
    derived = derive(fixed_point)
    assert storage_name(derived) == "int32"
    expected = derive(fixed_point.astype("float32"))
    np.testing.assert_allclose(derived.matrix, expected.matrix, atol=2e-3)


@pytest.mark.parametrize("format", ["fv", "text", "binary", "fasttext"])
def test_a_new_storage_is_saved(fixed_point, tmp_path, format):
    fixed_point.save(tmp_path / "saved", format)
    loaded = fv.load(tmp_path / "saved")
    assert loaded == fixed_point
    assert storage_name(loaded) == ("int32" if format == "fv" else "float32")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_pickle_keeps_the_storage_and_stays_read_only(vectors, dtype):
    copied = pickle.loads(pickle.dumps(vectors.astype(dtype), protocol=4))
    assert storage_name(copied) == dtype
    assert not copied._storage.to_floats().flags.writeable
