"""`Vectors` reaches its rows only through a storage, and other packages only through `internal`."""

import ast
import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.core.keys import Keys
from fastvec.vectors.internal import storage_name
from fastvec.vectors.storage import STORAGES
from fastvec.vectors.storage.base import ALL_ROWS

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


@pytest.fixture(params=["int8", "int4", "pq"])
def compressed(vectors, request):
    return vectors.compress(request.param)


@pytest.mark.parametrize(
    "ask",
    [
        lambda v: v["w1"],
        lambda v: v[["w2", "w1"]],
        lambda v: v.similarity("w1", ["w2", "w3"]),
        lambda v: v.search(["w1", "w2"]).scores,
        lambda v: v.search("w1", among=["w2", "w9"]).scores,
        lambda v: v.embed([["w1", "w2", "unknown"]], weighting="sif"),
        lambda v: v.similarity_matrix(None, ["w1"]),
        lambda v: v.to_pandas().to_numpy(),
        lambda v: fv.bias.direction(v, ("w1", "w2")),
    ],
)
def test_compressed_vectors_answer_as_their_decoded_rows_do(compressed, ask):
    np.testing.assert_allclose(ask(compressed), ask(compressed.astype("float32")), atol=1e-6)


@pytest.mark.parametrize(
    ("derive", "stays_compressed"),
    [
        (lambda v: v.head(9), True),
        (lambda v: v.head(0), True),
        (lambda v: v.subset(["w9", "w2"]), True),
        (lambda v: v.extend("new", np.ones(17)).drop("new"), True),
        (lambda v: v.normalize(), True),
        (lambda v: pickle.loads(pickle.dumps(v)), True),
        (copy.deepcopy, True),
        (lambda v: v.center(), False),
        (lambda v: v.reduce(fv.PCA(3)), False),
        (lambda v: fv.align(v, v.center()).vectors, False),
        (lambda v: fv.bias.debias(v, [("w1", "w2")]), False),
    ],
)
def test_derived_vectors_lose_no_further_precision(compressed, derive, stays_compressed):
    derived = derive(compressed)
    assert storage_name(derived) == (storage_name(compressed) if stays_compressed else "float32")
    expected = derive(compressed.astype("float32"))
    np.testing.assert_allclose(derived.matrix, expected.matrix, atol=1e-5)


@pytest.mark.parametrize("format", ["fv", "text", "binary", "fasttext", "npy", "csv"])
def test_compressed_vectors_are_saved(compressed, tmp_path, format):
    path = tmp_path / f"saved.{format}"
    compressed.save(path, format)
    loaded = fv.load(path)
    assert loaded == compressed
    assert storage_name(loaded) == (storage_name(compressed) if format == "fv" else "float32")


@pytest.mark.parametrize("name", STORAGES)
def test_storages_of_any_kinds_are_concatenated(vectors, name):
    parts = [kind.encode(vectors.matrix, vectors.keys()) for kind in STORAGES.values()]
    joined = STORAGES[name].concatenate(parts, Keys.of(range(300 * len(parts))))
    assert (joined.name, len(joined)) == (name, 300 * len(parts))
    expected = np.concatenate([part.rows(ALL_ROWS) for part in parts])
    assert np.square(joined.rows(ALL_ROWS) - expected).sum() < 0.06 * np.square(expected).sum()
    assert joined.make_index(coded=False).state() is None


def test_rows_that_are_encoded_like_a_storage_join_it_unchanged(compressed, rng):
    base, keys = compressed._storage, Keys.of(range(50))
    floats = STORAGES["float32"].encode(rng.standard_normal((50, 17), np.float32), keys)
    new = base.concatenate([floats], keys, like=base)
    joined = base.concatenate([base, new], Keys.of(range(350)))
    np.testing.assert_array_equal(joined.rows(slice(300, None)), new.rows(ALL_ROWS))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_pickle_keeps_the_storage_and_stays_read_only(vectors, dtype):
    copied = pickle.loads(pickle.dumps(vectors.astype(dtype), protocol=4))
    assert storage_name(copied) == dtype
    assert not copied._storage.to_floats().flags.writeable
