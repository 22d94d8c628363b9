"""Every transformation treats an unseen word as it treats a stored word with the same vector."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from gensim.models import FastText
from sklearn import decomposition, manifold, preprocessing
from sklearn.pipeline import make_pipeline

import fastvec as fv
from fastvec.vectors.internal import storage_name
from tests.helpers import run_python, topic_lines, unit_rows

UNSEEN, TWIN = "t1w3zq", "twin"
PAIRS = [("t0w0", "t1w0"), ("t0w1", "t1w1")]
AXIS = np.arange(8.0)


class RenamedPCA(fv.PCA):
    pass


class RenamedKernelPCA(fv.KernelPCA):
    pass


class ClippedPCA(decomposition.PCA):
    def transform(self, X):
        return super().transform(X).clip(-0.05, 0.05)

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X)


def reduced_by(make):
    return lambda v: v.reduce(make())


def aligned(v):
    turn = np.linalg.qr(np.random.default_rng(1).standard_normal((v.dim, v.dim)))[0]
    return fv.align(v, fv.Vectors(v.keys(), v.matrix @ turn)).vectors


def scaled_and_normalized():
    steps = preprocessing.StandardScaler(), "passthrough", fv.PCA(4), preprocessing.Normalizer()
    return make_pipeline(*steps).set_output(transform="pandas")


AFFINE = {
    "center": fv.Vectors.center,
    "align": aligned,
    "neutralize all": lambda v: fv.bias.neutralize(v, v.keys(), AXIS),
    "neutralize one": lambda v: fv.bias.neutralize(v, ["t0w0"], AXIS),
    "neutralize unseen": lambda v: fv.bias.neutralize(v, [UNSEEN, TWIN], AXIS),
    "equalize": lambda v: fv.bias.equalize(v, PAIRS, AXIS),
    "subclass": reduced_by(lambda: RenamedPCA(4, whiten=True)),
    "scaler": reduced_by(preprocessing.StandardScaler),
    "affine chain": lambda v: aligned(v.center()).reduce(fv.PCA(5)).center(),
}
NORMALIZED = {
    "normalize": fv.Vectors.normalize,
    "debias": lambda v: fv.bias.debias(v, PAIRS),
    "debias, keeping": lambda v: fv.bias.debias(v, PAIRS, keep=[UNSEEN, TWIN]),
    "debias some": lambda v: fv.bias.debias(v, PAIRS, neutral=["t2w2"]),
    "pipeline": reduced_by(scaled_and_normalized),
    "linear chain": lambda v: aligned(v.center().normalize()).reduce(fv.TruncatedSVD(5)),
}
NONLINEAR = {
    "chain": lambda v: v.normalize().center().reduce(fv.PCA(5)).normalize(),
    "kernel": reduced_by(lambda: fv.KernelPCA(4, kernel="rbf")),
    "kernel subclass": reduced_by(lambda: RenamedKernelPCA(4, kernel="rbf")),
    "fourier": reduced_by(lambda: fv.RandomFourierFeatures(12)),
}
ALL = AFFINE | NORMALIZED | NONLINEAR


@pytest.fixture(scope="module")
def trained():
    model = fv.Word2Vec(8, subwords=(2, 4), buckets=5000, subsample=0, random_state=0)
    vectors = model.fit(topic_lines(300)).vectors_
    return vectors.extend(TWIN, vectors[UNSEEN])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ALL)
def test_an_unseen_word_follows_its_stored_twin(trained, name, dtype, tmp_path):
    result = ALL[name](trained.astype(dtype))
    result.save(tmp_path / "v.fv")
    tolerance = np.abs(result.matrix).max() * (1e-4 if dtype == "float32" else 0.05)
    for vectors in result, fv.load(tmp_path / "v.fv"), pickle.loads(pickle.dumps(result)):
        assert vectors.keys() == trained.keys()
        assert storage_name(vectors) == dtype
        for found in vectors[UNSEEN], vectors[[TWIN, UNSEEN]][1], vectors.embed([[UNSEEN]])[0]:
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, vectors[TWIN], atol=tolerance)


@pytest.mark.parametrize("name", AFFINE | NORMALIZED)
def test_a_fasttext_file_keeps_unseen_words(trained, name, tmp_path):
    result = ALL[name](trained)
    result.save(tmp_path / "v.bin", "fasttext")
    loaded = fv.load(tmp_path / "v.bin")
    np.testing.assert_allclose(loaded[result.keys()], result.matrix, atol=1e-4)
    scaled = np.asarray if name in AFFINE else unit_rows
    np.testing.assert_allclose(scaled(loaded[UNSEEN]), scaled(result[UNSEEN]), atol=1e-4)
    assert 0.25 < np.linalg.norm(loaded[UNSEEN]) / np.linalg.norm(result[UNSEEN]) < 4


def test_a_fasttext_file_never_gives_a_wrong_unseen_word(trained, tmp_path):
    with pytest.warns(UserWarning, match="only the stored keys"):
        trained.normalize().center().save(tmp_path / "v.bin", "fasttext")
    with pytest.raises(KeyError):
        fv.load(tmp_path / "v.bin")[UNSEEN]


def test_another_librarys_nonlinear_reducer_is_pickled_but_not_saved(trained, tmp_path):
    reducer = ClippedPCA(4)
    result = trained.reduce(reducer)
    reducer.fit(-(trained.matrix**2))
    for vectors in result, pickle.loads(pickle.dumps(result)):
        np.testing.assert_allclose(vectors[UNSEEN], result[TWIN], atol=1e-5)
    with pytest.warns(UserWarning, match="cannot hold this ClippedPCA"):
        result.save(tmp_path / "v.fv")
    assert fv.load(tmp_path / "v.fv") == result


def test_a_reducer_that_cannot_place_new_points_keeps_the_stored_keys(trained):
    with pytest.raises(KeyError):
        trained.head(20).reduce(manifold.SpectralEmbedding(n_neighbors=19))[UNSEEN]


def test_stored_words_of_a_reduced_file_need_numpy_alone(trained, tmp_path):
    ALL["kernel"](trained).save(tmp_path / "v.fv")
    code = f"""
        import sys, fastvec
        fastvec.load({str(tmp_path / "v.fv")!r}).most_similar("twin")
        print("scipy" in sys.modules)
    """
    assert run_python(code).strip() == "False"


def test_float16_halves_the_ngrams_and_stays(trained):
    def n_bytes(vectors):
        ngrams = getattr(vectors._subwords, "ngrams", vectors._subwords)
        return vectors._state()["matrix"].nbytes + ngrams.matrix.nbytes

    half = trained.astype("float16")
    for same in half, half.normalize(), half.center(), half.astype("float32").astype("float16"):
        assert 2 * n_bytes(same) == n_bytes(trained)
    assert 4 * n_bytes(half.reduce(fv.PCA(4))) == n_bytes(trained)
    assert storage_name(half.extend("new", np.ones(8))) == "float16"
    assert n_bytes(half.astype("float32")) == n_bytes(trained)
    assert "matrix" not in vars(half)


@pytest.mark.parametrize("name", ["center", "normalize"])
def test_training_starts_from_the_transformed_ngrams(trained, name):
    start = ALL[name](trained.astype("float16"))
    model = fv.Word2Vec(8, subwords=(2, 4), buckets=5000, init=start, learning_rate=1e-9)
    found = model.fit(topic_lines(300)).vectors_[UNSEEN]
    np.testing.assert_allclose(unit_rows(found), unit_rows(start[UNSEEN]), atol=1e-3)


def test_gensims_ngrams_come_along():
    model = FastText(topic_lines(50), vector_size=8, bucket=500, epochs=1, workers=1)
    np.testing.assert_allclose(fv.Vectors.from_gensim(model)[UNSEEN], model.wv[UNSEEN], atol=1e-6)


def test_stored_steps_still_apply():
    """Every n-gram is (3, 4) in float16, and so (0.6, 0.8) once normalised. Centring subtracts
    (0.5, 0.5), "named" then loses its first value, and a kernel PCA comes last."""
    loaded = fv.load(Path(__file__).parents[2] / "stored/format-2/transformed-subwords.fv")
    reducer = fv.KernelPCA(1, kernel="rbf", gamma=1).fit([[0.5, -0.5], [-0.5, 0.5]])
    sign = np.sign(reducer.transform([[0.5, -0.5]]) * loaded["a"])
    wanted = sign * reducer.transform([[0.1, 0.3], [0, 0.3]])
    np.testing.assert_allclose(loaded[["unseen", "named"]], wanted, atol=1e-5)
