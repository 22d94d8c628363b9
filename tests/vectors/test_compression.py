"""`Vectors.compress`: its sizes, what it prunes, and what works on its result."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import fastvec as fv
from fastvec.core.keys import Keys
from fastvec.core.memory import is_mapped
from fastvec.vectors.internal import storage_name, subwords_of, wrap_vectors
from fastvec.vectors.subwords.subwords import Subwords
from tests.helpers import unit_rows
from tests.stored.test_stored_static_models import ANSWERS, STORED

STORAGES = ["float16", "int8", "int4", "pq"]
MIN_COSINES = {"float16": 0.9999, "int8": 0.999, "int4": 0.98, "pq": 0.9}
UNSEEN = ["abcabc", "ddeeff", "fedcba"]


def saved_size(vectors, folder):
    vectors.save(folder / "sized.fv")
    return (folder / "sized.fv").stat().st_size


def cosines(a, b):
    return (unit_rows(a) * unit_rows(b)).sum(axis=1)


def with_ngrams(rng, n_words=400, dim=24, n_buckets=3000, is_dense=True):
    """Return words of the letters a to f, with random rows for n-grams of three letters."""
    words = sorted({"".join(rng.choice(list("abcdef"), 5)) for _ in range(n_words)})
    used = None if is_dense else np.arange(n_buckets, dtype=np.int32)
    ngrams = Subwords(3, 3, n_buckets, rng.standard_normal((n_buckets, dim), np.float32), used)
    matrix = rng.standard_normal((len(words), dim), np.float32)
    counts = rng.integers(1, 1000, len(words))
    return wrap_vectors(Keys.of(words), matrix, counts=counts, subwords=ngrams)


@pytest.mark.parametrize("storage", STORAGES)
def test_words_and_ngrams_are_compressed_and_survive_each_kind_of_copy(rng, tmp_path, storage):
    vectors = with_ngrams(rng, n_buckets=30_000)
    small = vectors.compress(storage)
    assert storage_name(small) == storage
    assert (small.keys(), small.counts.tolist()) == (vectors.keys(), vectors.counts.tolist())
    words = [*vectors, *UNSEEN]
    assert cosines(small[words], vectors[words]).mean() > MIN_COSINES[storage]
    bits = {"float16": 16, "int8": 8, "int4": 4, "pq": 2}[storage]
    assert saved_size(small, tmp_path) < saved_size(vectors, tmp_path) * (bits + 2) / 32
    small.save(tmp_path / "small.fv")
    loaded = fv.load(tmp_path / "small.fv")
    copies = [pickle.loads(pickle.dumps(loaded)), copy.deepcopy(loaded), loaded.compress(storage)]
    for other in loaded, *copies:
        np.testing.assert_array_equal(other[words], small[words])
        assert other.most_similar("abcabc") == small.most_similar("abcabc")
    assert all(map(is_mapped, loaded._storage.arrays()))
    assert not copies[1]._mapped_arrays()


@pytest.mark.parametrize("storage", ["int4", "pq"])
@pytest.mark.parametrize(
    "transform",
    [
        lambda v: v.normalize(),
        lambda v: v.center(),
        lambda v: v.reduce(fv.PCA(3)),
        lambda v: v.drop(v.keys()[0]).extend("new", np.zeros(24)),
    ],
)
def test_unseen_words_follow_a_transformation(rng, storage, transform):
    small = with_ngrams(rng).compress(storage)
    expected = transform(small.astype("float32"))[UNSEEN]
    np.testing.assert_allclose(transform(small)[UNSEEN], expected, atol=1e-4)
    assert not isinstance(subwords_of(transform(small)).state().get("matrix"), np.ndarray)


def test_transformed_ngrams_are_compressed(rng):
    vectors = with_ngrams(rng, is_dense=False).reduce(fv.PCA(16)).normalize()
    small = vectors.compress(max_bytes="40kB")
    assert cosines(small[UNSEEN], vectors[UNSEEN]).min() > 0.8


def test_compressed_ngrams_are_exported_and_start_a_training(rng, tmp_path):
    small = with_ngrams(rng).compress(max_bytes="40kB")
    small.save(tmp_path / "model.bin", "fasttext")
    words = [*small, *UNSEEN]
    np.testing.assert_allclose(fv.load(tmp_path / "model.bin")[words], small[words], atol=1e-4)
    options = {"subwords": (3, 3), "buckets": 3000, "min_count": 1, "epochs": 1, "subsample": 0}
    model = fv.Word2Vec(24, init=small, **options).fit([f"xyz {small.keys()[0]}"] * 20)
    assert cosines(model.vectors_[UNSEEN], small[UNSEEN]).min() > 0.9


@pytest.mark.parametrize("storage", ["auto", *STORAGES])
def test_a_file_fits_its_size_and_nearly_fills_it_if_anything_is_dropped(rng, tmp_path, storage):
    for _ in range(8):
        dim = int(rng.choice([1, 3, 24, 70]))
        vectors = with_ngrams(rng, 500, dim, n_buckets=500, is_dense=rng.random() < 0.5)
        if rng.random() < 0.5:
            vectors = fv.Vectors(vectors.keys(), vectors.matrix + rng.choice([0, 100]))
        max_bytes = int(rng.integers(5000, 25_000)) + 400 * dim
        small = vectors.compress(storage, max_bytes)
        size = saved_size(small, tmp_path)
        assert size <= max_bytes
        assert len(small) == len(vectors) or size > 0.7 * max_bytes
        assert storage in ("auto", storage_name(small))


def test_codes_get_shorter_before_any_word_is_dropped(rng):
    vectors = fv.Vectors(range(2000), rng.standard_normal((2000, 200)))
    sizes = ["3MB", "500kB", "300kB", "220kB", "180kB"]
    results = [vectors.compress(max_bytes=size) for size in sizes]
    assert list(map(storage_name, results)) == ["float32", "int8", "int4", "pq", "pq"]
    assert [len(small) == 2000 for small in results] == [True, True, True, True, False]
    assert results[-1].keys() == list(range(len(results[-1])))
    assert results[3].compress(max_bytes="200kB").keys() <= vectors.keys()
    assert results[3].compress("pq", "3MB") == results[3]


def test_the_rarest_words_and_the_least_used_ngrams_go_first(rng, tmp_path):
    vectors = with_ngrams(rng, 2000)
    small = vectors.compress("int8", "60kB")
    is_kept = np.array([key in small for key in vectors])
    assert 0 < is_kept.sum() < len(vectors)
    assert vectors.counts[is_kept].min() >= vectors.counts[~is_kept].max()
    assert small.keys() == [key for key in vectors if key in small]
    assert len(subwords_of(small).matrix) < 600
    assert cosines(small[UNSEEN], vectors[UNSEEN]).min() > 0.999


@pytest.mark.parametrize("name", ["wordpiece", "bpe", "unigram"])
def test_a_static_model_embeds_its_texts(tmp_path, name):
    model = fv.load(STORED / f"{name}.fv")
    small = model.compress("int8")
    np.testing.assert_allclose(
        small.embed(ANSWERS["texts"]), small.astype("float32").embed(ANSWERS["texts"]), atol=1e-5
    )
    max_bytes = saved_size(small, tmp_path) * 3 // 4
    pruned = model.compress(max_bytes=max_bytes)
    assert saved_size(pruned, tmp_path) <= max_bytes
    assert pruned.embed(ANSWERS["texts"]).any()


@pytest.mark.parametrize("storage", ["int8", "int4", "pq"])
def test_no_query_unpacks_the_matrix(rng, storage):
    keys = [f"w{i}" for i in range(40_000)]
    matrix = np.tile(rng.standard_normal((200, 64), np.float32), (200, 1))
    small = fv.Vectors(keys[:200], matrix[:200]).compress(storage)
    small = small._take(Keys.of(keys), np.arange(40_000) % 200)

    def ask():
        small.most_similar("w1", among=np.arange(40_000) % 3 == 0)
        small.most_similar(["w1", "w2"], method="multiply")
        small.search(keys[:50], metric="dot")
        small.analogy("w1", "w2", "w3", method="direction")
        small.rank("w1", "w2"), small.distances("w1"), small.similarity_matrix(None, "w1")
        small.embed([["w1", "w2"], ["w3"]], weighting="sif")
        fv.evaluate.analogies(small, [("w1", "w2", "w3", "w4")], fold_case=False)
        assert small == small.head(10**6)

    ask()  # This imports what the queries need.
    tracemalloc.start()
    ask()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2
    assert "matrix" not in vars(small)


@pytest.mark.parametrize("storage", ["auto", *STORAGES])
def test_no_vectors_can_be_compressed(vectors, storage):
    assert len(vectors.head(0).compress(storage)) == 0
    assert vectors.head(0).compress(storage, "20kB").most_similar(np.ones(17)) == []


def test_mistakes_are_named(vectors):
    with pytest.raises(ValueError, match="storage must be one of"):
        vectors.compress("int2")
    with pytest.raises(TypeError, match="max_bytes="):
        vectors.compress(50_000)
    with pytest.raises(TypeError, match="max_bytes="):
        vectors.compress("50kB")
    with pytest.raises(ValueError, match="a size like"):
        vectors.compress(max_bytes="small")
    with pytest.raises(ValueError, match="no room for a single vector"):
        vectors.compress(max_bytes=1000)
    with pytest.raises(ValueError, match="without centroids"):
        vectors.compress("pq", 4000)
    with pytest.raises(ValueError, match=r"call compress\('int4'\)"):
        vectors.astype("int4")
    with pytest.raises(ValueError, match="'huge' is too long for int8"):
        vectors.compress().extend("huge", np.full(17, 3e38))


def test_damage_in_a_mapped_file_is_found_before_it_is_compressed(rng, tmp_path):
    fv.Vectors(range(3000), rng.standard_normal((3000, 32))).save(path := tmp_path / "v.fv")
    data = bytearray(path.read_bytes())
    data[100_000] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        fv.load(path).compress()
