"""Vectors from gensim's files and objects: those of gensim 4 against gensim, and old layouts."""

import bz2
import functools
import http.server
import threading
import zipfile

import numpy as np
import pytest
from gensim import models
from hypothesis import given, settings
from hypothesis import strategies as st

import fastvec as fv
from fastvec.core.memory import is_mapped
from tests import gensim_layouts as old
from tests.helpers import run_python, topic_lines

LINES = [[*line, "café", "日本語", "</s>"] for line in topic_lines(40, 6)]
UNSEEN = ["t1w99", "cafés", "日本", "x"]
SMALL = {"vector_size": 6, "min_count": 1, "workers": 1, "epochs": 1}


def assert_same(ours, theirs):
    assert ours.keys() == theirs.index_to_key
    np.testing.assert_allclose(ours.matrix, theirs.vectors, atol=1e-7)
    assert ours.counts.tolist() == theirs.expandos["count"].tolist()


def load_bytes(tmp_path, data, **options):
    (tmp_path / "old.model").write_bytes(data)
    return fv.load(tmp_path / "old.model", **options)


@pytest.fixture(scope="module")
def word2vec():
    return models.Word2Vec(LINES, **SMALL)


@pytest.fixture(params=["object", "file"])
def convert(request, tmp_path):
    """Each of the two ways in which a `KeyedVectors` becomes `Vectors`."""

    def through_file(theirs):
        theirs.save(str(tmp_path / "v.kv"))
        return fv.load(tmp_path / "v.kv")

    return through_file if request.param == "file" else fv.Vectors.from_gensim


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("name", ["m.model", "m.gz", "m.bz2"])
@pytest.mark.parametrize("sep_limit", [1, 10**9])
def test_a_model_and_its_vectors_load(word2vec, tmp_path, protocol, name, sep_limit):
    for saved in word2vec, word2vec.wv:
        saved.save(str(tmp_path / name), sep_limit=sep_limit, pickle_protocol=protocol)
        assert_same(fv.load(tmp_path / name), word2vec.wv)
        first = fv.Vectors.load(tmp_path / name, limit=3)
        assert first == fv.Vectors.from_gensim(word2vec).head(3)
        assert first.counts.tolist() == word2vec.wv.expandos["count"][:3].tolist()
        assert len(fv.load(tmp_path / name, limit=0)) == 0


@pytest.mark.parametrize("options", [{}, {"min_n": 1, "max_n": 2}, {"min_n": 0}])
@pytest.mark.parametrize("sep_limit", [1, 10**9])
def test_fasttext_gives_unseen_words(tmp_path, options, sep_limit):
    model = models.FastText(LINES, bucket=500, **SMALL, **options)
    for saved in model, model.wv:
        saved.save(str(tmp_path / "m"), sep_limit=sep_limit)
        assert_same(fv.load(tmp_path / "m"), model.wv)
        np.testing.assert_allclose(fv.load(tmp_path / "m", 2)[UNSEEN], model.wv[UNSEEN], atol=1e-7)


def test_fasttext_without_ngrams_has_no_unseen_words(convert):
    theirs = models.FastText(LINES, max_n=0, **SMALL).wv
    assert_same(convert(theirs), theirs)
    with pytest.raises(KeyError):
        convert(theirs)["unseen"]


def test_loading_does_not_import_gensim(word2vec, tmp_path):
    word2vec.save(path := str(tmp_path / "m"))
    code = f"""
        import sys
        import fastvec as fv
        print(len(fv.load({path!r})), fv.Word2Vec.load({path!r}).dim, "gensim" in sys.modules)
    """
    assert run_python(code).split() == [str(len(word2vec.wv)), "6", "False"]


def test_side_files_are_found_beside_a_url_and_in_a_zip(word2vec, tmp_path):
    for name in "m.model", "m.gz":
        word2vec.save(str(tmp_path / name), sep_limit=1)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in tmp_path.glob("m.model*"):
            archive.write(path, path.name)
    assert_same(fv.load(f"zip://m.model::{tmp_path}/all.zip"), word2vec.wv)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            for name in "m.model", "m.model?download=true", "m.gz":
                assert_same(fv.load(f"{url}/{name}"), word2vec.wv)
            (tmp_path / "m.model.wv.vectors.npy").unlink()
            with pytest.raises(ValueError, match=r"m\.model\.wv\.vectors\.npy is missing"):
                fv.load(f"{url}/m.model")
        finally:
            server.shutdown()


def test_only_a_side_file_that_cannot_be_overwritten_is_mapped(word2vec, tmp_path):
    word2vec.wv.save(str(tmp_path / "v.kv"), sep_limit=1)
    copied = fv.load(tmp_path / "v.kv")
    np.save(tmp_path / "v.kv.vectors.npy", 2 * word2vec.wv.vectors)
    assert_same(copied, word2vec.wv)
    (tmp_path / "v.kv.vectors.npy").chmod(0o444)
    mapped = fv.load(tmp_path / "v.kv")
    assert is_mapped(mapped.matrix)
    assert mapped.most_similar("café") == copied.most_similar("café")


def test_doc2vec_gives_only_trained_word_vectors_and_only_when_asked(tmp_path):
    documents = [models.doc2vec.TaggedDocument(line, [i]) for i, line in enumerate(LINES)]
    model = models.Doc2Vec(documents, **SMALL)
    model.save(path := str(tmp_path / "m"))
    assert_same(fv.Vectors.load(path), model.wv)
    assert type(fv.load(path)) is fv.Doc2Vec
    models.Doc2Vec(documents, dm=0, **SMALL).save(path)
    with pytest.raises(ValueError, match="has not trained its word vectors"):
        fv.Vectors.load(path)


@pytest.mark.filterwarnings("ignore:gensim's keys are not all strings")
@pytest.mark.parametrize("tags", [[0, 2, 1], ["a", "b", "c"], [0, "b", 1]])
def test_document_tags_are_keys(convert, tags):
    documents = map(models.doc2vec.TaggedDocument, LINES, [[tag] for tag in tags])
    theirs = models.Doc2Vec(list(documents), **SMALL).dv
    ours = convert(theirs)
    keys = tags if ours.keys().integer else list(map(str, tags))
    assert len(ours) == 3
    np.testing.assert_array_equal(ours[keys], theirs[tags])


@pytest.mark.filterwarnings("ignore:Adding single vectors")
def test_keys_that_were_added_have_the_count_zero(convert):
    theirs = models.Word2Vec(LINES, **SMALL).wv
    counts = theirs.expandos["count"].tolist()
    theirs.add_vector("<unk>", np.ones(6))
    theirs["<pad>"] = np.zeros(6)
    theirs.add_vectors(["twice", "twice"], np.eye(2, 6))
    ours = convert(theirs)
    assert ours.counts.tolist() == [*counts, 0, 0, 0]
    np.testing.assert_array_equal(ours.matrix, theirs[list(ours)])


@pytest.mark.parametrize("n_words", [2, 30])
def test_a_repeated_key_leaves_no_empty_row_and_no_invented_counts(convert, tmp_path, n_words):
    words = [f"w{i}" for i in range(n_words)]
    rows = [f"{word} {i} 1" for i, word in enumerate([words[0], *words])]
    (tmp_path / "v.txt").write_text("\n".join([f"{len(rows)} 2", *rows]))
    theirs = models.KeyedVectors.load_word2vec_format(tmp_path / "v.txt")
    theirs["<pad>"] = np.zeros(2)
    ours = convert(theirs)
    assert ours.keys() == [*words, "<pad>"]
    assert ours.counts is None
    np.testing.assert_array_equal(ours.matrix, theirs[list(ours)])


def test_unused_slots_and_deleted_keys_are_left_out(convert):
    theirs = models.KeyedVectors(2, count=5, dtype=np.float16)
    assert len(convert(theirs)) == 0
    for row, key in enumerate("abc"):
        theirs.add_vector(key, [row, 1])
    del theirs.key_to_index["b"]
    assert convert(theirs) == fv.Vectors(["a", "c"], [[0, 1], [2, 1]])


def test_a_vocabulary_file_of_other_keys_gives_no_counts(convert, tmp_path):
    (tmp_path / "v.txt").write_text("2 1\na 1\nb 2\n")
    (tmp_path / "counts.txt").write_text("c 9\n")
    theirs = models.KeyedVectors.load_word2vec_format(tmp_path / "v.txt", tmp_path / "counts.txt")
    assert convert(theirs).counts is None


def test_real_counts_that_fall_by_one_are_kept(convert):
    assert convert(models.Word2Vec([[*"aaabbc"]], **SMALL).wv).counts.tolist() == [3, 2, 1]


@pytest.mark.parametrize("keys", [np.array(["é", "日本", ""]), np.array([5, -7, 2**40])])
def test_keys_may_be_numpy_scalars(convert, keys):
    theirs = models.KeyedVectors(3)
    theirs.add_vectors(keys, np.eye(3))
    assert convert(theirs) == fv.Vectors(keys.tolist(), np.eye(3))


def test_integers_among_strings_become_strings(convert):
    theirs = models.KeyedVectors(2)
    theirs.add_vectors([7, "<pad>"], np.eye(2))
    with pytest.warns(UserWarning, match="integers become strings"):
        assert convert(theirs).keys() == ["7", "<pad>"]


@pytest.mark.parametrize("key", [float("nan"), ("a", "b")])
def test_a_key_of_another_type_is_refused(convert, key):
    theirs = models.KeyedVectors(2)
    theirs.add_vectors(["a", key], np.eye(2))
    with pytest.raises(ValueError, match="key of row 2 is neither a string nor an integer"):
        convert(theirs)


def test_from_gensim_copies_and_refuses_a_path(word2vec):
    assert not np.shares_memory(fv.Vectors.from_gensim(word2vec).matrix, word2vec.wv.vectors)
    with pytest.raises(TypeError, match=r"fv\.load takes a file"):
        fv.Vectors.from_gensim("my.model")


@pytest.mark.parametrize("python2", [False, True])
@pytest.mark.parametrize("version", ["0.12", "1.0", "3.3"])
def test_old_layouts_load(tmp_path, version, python2):
    vectors = load_bytes(tmp_path, bz2.compress(old.dumps(old.word2vec(version), python2)))
    assert vectors == fv.Vectors(old.WORDS, old.VECTORS)
    assert vectors.counts.tolist() == old.COUNTS


@pytest.mark.parametrize("dtype", [">f4", "<f8"])
@pytest.mark.parametrize("protocol", [2, 5])
def test_any_order_of_bytes_and_axes_loads(tmp_path, dtype, protocol):
    saved = old.keyed_vectors(vectors=np.asfortranarray(old.VECTORS, dtype))
    vectors = load_bytes(tmp_path, old.dumps(saved, protocol=protocol))
    assert vectors == fv.Vectors(old.WORDS, old.VECTORS)


def test_the_bytes_of_python_2_may_have_another_encoding(tmp_path):
    data = old.dumps(old.keyed_vectors(key_to_index={"päivä".encode("latin1"): 0}), python2=True)
    assert load_bytes(tmp_path, data, encoding="latin1").keys() == ["päivä"]
    with pytest.warns(UserWarning, match="encoding="):
        load_bytes(tmp_path, data)


def old_hash(ngram):
    fnv = 2166136261
    for character in ngram:
        fnv = (fnv ^ ord(character)) * 16777619 % 2**32
    return fnv


def new_hash(ngram):
    return models.fasttext.ft_hash_bytes(ngram.encode())


BY_SPELLING = {"<é": 2, "té>": 0, "zz": 1}
BY_BUCKET = {9: 1, 2: 3, 5: 0, 0: 2}


@pytest.mark.parametrize(
    ("attributes", "find_row"),
    [
        ({"ngrams": BY_SPELLING}, BY_SPELLING.get),
        ({"hash2index": BY_BUCKET, "bucket": 10}, lambda n: BY_BUCKET.get(old_hash(n) % 10)),
        (
            {"hash2index": BY_BUCKET, "bucket": 10, "compatible_hash": True},
            lambda n: BY_BUCKET.get(new_hash(n) % 10),
        ),
        ({"bucket": 4, "compatible_hash": False}, lambda n: old_hash(n) % 4),
        ({"bucket": 4, "compatible_hash": True}, lambda n: new_hash(n) % 4),
    ],
    ids=["3.3", "3.6", "3.7.1", "3.8 with the old hash", "3.8"],
)
def test_old_fasttext_models_compose_as_their_version_did(tmp_path, attributes, find_row):
    vectors = load_bytes(tmp_path, old.dumps(old.fasttext_vectors(**attributes)))
    assert vectors == fv.Vectors(old.WORDS, old.VECTORS)
    for word in "été", "é日本語😀":
        found = map(find_row, models.fasttext_inner.compute_ngrams(word, 2, 3))
        rows = [row for row in found if row is not None]
        np.testing.assert_allclose(vectors[word], old.NGRAMS[rows].mean(axis=0), atol=1e-6)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.text(), unique=True, min_size=1)
    | st.lists(st.integers(-(2**63), 2**63 - 1), unique=True, min_size=1),
    st.integers(2, 5),
)
def test_any_keys_and_values_come_back(tmp_path_factory, keys, protocol):
    vectors = fv.Vectors(keys, np.random.default_rng(len(keys)).normal(size=(len(keys), 3)))
    path = str(tmp_path_factory.mktemp("keys") / "v.kv")
    vectors.to_gensim().save(path, pickle_protocol=protocol)
    assert fv.load(path) == vectors
