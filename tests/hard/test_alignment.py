"""No kernel is given an array at an odd address, such as Dask's messages produce.

Such arrays can come in a user's input, inside a pickled model, and in our own tasks on a cluster.
"""

import enum
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec._native.linalg import cosine
from fastvec.core.memory import align_arrays
from fastvec.linalg.sparse import SparseRows
from fastvec.search.exact import ExactIndex

SEEDED = {"random_state": 0}
MODELS = [
    fv.PCA(2),
    fv.TruncatedSVD(2, **SEEDED),
    fv.KernelPCA(2, kernel="rbf", **SEEDED),
    fv.FastICA(2, **SEEDED),
    fv.LinearDiscriminantAnalysis(),
    fv.CCA(1),
    fv.NMF(2, **SEEDED),
    fv.KMeans(2, **SEEDED),
    fv.GaussianRandomProjection(2, **SEEDED),
    fv.SparseRandomProjection(2, **SEEDED),
    fv.RandomFourierFeatures(**SEEDED),
    fv.TSNE(perplexity=5, max_iter=2, **SEEDED),
    fv.UMAP(5, n_epochs=6, **SEEDED),
    fv.Autoencoder(2, epochs=1, **SEEDED),
]


def misaligned(value):
    """Return a copy whose arrays start one byte off, made by pickling as Dask does."""
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[memoryview(bytearray(1) + x.raw())[1:] for x in buffers])


def assert_aligned(value):
    if isinstance(value, np.ndarray):
        assert value.flags.aligned, "a kernel was given a misaligned array"
    elif isinstance(value, list | tuple):
        for item in value:
            assert_aligned(item)


def with_check(function):
    """Return a version of a function or class that refuses misaligned arrays."""

    def call(*arguments, **keywords):
        assert_aligned([*arguments, *keywords.values()])
        return function(*arguments, **keywords)

    if not isinstance(function, type):
        return call

    class StandIn(type):
        """Acts as a kernel's class, most of which are final and so cannot be subclassed."""

        __call__ = staticmethod(call)
        __instancecheck__ = staticmethod(lambda value: isinstance(value, function))
        __getattr__ = staticmethod(lambda name: getattr(function, name))

    return StandIn(function.__name__, (), {})


@pytest.fixture(autouse=True)
def _checking_kernels(monkeypatch):
    """Check what kernels' functions and constructors get, as processors read odd addresses too."""
    for name in fv.__all__:
        getattr(fv, name)  # This imports the kernels that it uses.
    for name, module in list(sys.modules.items()):
        for attribute, value in list(vars(module).items()) if name.startswith("fastvec.") else []:
            is_kernel = str(getattr(value, "__module__", "")).startswith("fastvec._native")
            if is_kernel and callable(value) and not isinstance(value, enum.EnumMeta):
                monkeypatch.setattr(module, attribute, with_check(value))
    # The methods of a kernel's class cannot be replaced, so this one is checked at its caller.
    monkeypatch.setattr(ExactIndex, "search", with_check(ExactIndex.search))


def test_the_check_notices_a_misaligned_array():
    kernel = next(x for x in vars(cosine).values() if getattr(x, "__name__", "") == "call")
    with pytest.raises(AssertionError, match="misaligned array"):
        kernel(misaligned(np.ones(4)))


def test_only_misaligned_arrays_are_copied():
    whole = np.arange(5)
    odd = misaligned(whole)
    untouched = {"a": [whole]}
    found = align_arrays([untouched, (whole, SparseRows(odd, odd, odd, 5))])
    assert found[0] is untouched
    assert found[1][0] is whole
    assert all(array.flags.aligned and (array == whole).all() for array in found[1][1][:3])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_columns", [4, 32])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_reducers_and_their_input_may_be_misaligned(rng, model, n_columns):
    dense = rng.random((1100, n_columns), np.float32)
    y = np.arange(1100, dtype=np.float32) % 3
    takes_sparse = model.__sklearn_tags__().input_tags.sparse
    for X in [dense, scipy.sparse.csr_array(dense)][: 1 + takes_sparse]:
        expected = model.fit(X, y).transform(X)
        shipped = misaligned(model.fit(misaligned(X), misaligned(y)))
        assert abs(shipped.transform(misaligned(X)) - expected).max() <= 1e-3 * abs(expected).max()
    if isinstance(model, fv.PCA | fv.NMF | fv.Autoencoder):
        restored = shipped.inverse_transform(misaligned(expected))
        np.testing.assert_array_equal(restored, model.inverse_transform(expected))


@pytest.mark.parametrize("kind", [fv.ConvAutoencoder, fv.RecurrentAutoencoder])
def test_images_and_sequences_may_be_misaligned(rng, kind):
    X = rng.random((20, 4, 4), np.float32)
    expected = kind(2, epochs=1, **SEEDED).fit(X).transform(X)
    shipped = misaligned(kind(2, epochs=1, **SEEDED).fit(misaligned(X)))
    np.testing.assert_array_equal(shipped.transform(misaligned(X)), expected)


@pytest.mark.parametrize("model", [fv.PCA(2), fv.LinearDiscriminantAnalysis()], ids=repr)
def test_the_blocks_of_a_dask_array_may_be_misaligned(rng, model):
    da = pytest.importorskip("dask.array")
    X = rng.random((300, 4))
    y = np.arange(300) % 3
    lazy = da.from_array(X, chunks=(100, 4)).map_blocks(misaligned, meta=X[:0])
    found = model.fit(lazy, y).transform(lazy).compute()
    np.testing.assert_allclose(found, model.fit(X, y).transform(X), atol=1e-9)


def test_vectors_and_corpora_may_be_misaligned(vectors):
    queries = vectors.matrix[:3].copy()
    shipped = misaligned(vectors)
    assert shipped.search(misaligned(queries)).keys == vectors.search(queries).keys
    assert shipped.most_similar(misaligned(queries[0])) == vectors.most_similar(queries[0])
    corpus = fv.Corpus(["a b c"] * 9)
    assert (fv.cooccurrence(misaligned(corpus)).matrix != fv.cooccurrence(corpus).matrix).nnz == 0


def test_models_of_text_may_be_misaligned():
    lines = ["new york is large", "a dog ran in new york"] * 20
    options = {"dim": 4, "epochs": 1, "random_state": 0}
    words = fv.Word2Vec(subsample=0, subwords=(2, 3), objective="hierarchical", **options)
    uses = [
        (words, lambda model: (model.predict("dog"), model.vectors_["dogs"].tolist())),
        (fv.WindowLM(**options), lambda model: model.predict("new")),
        (fv.Phrases(min_count=1, threshold=0.01), lambda model: model.apply(lines * 9)),
        (fv.TfidfVectorizer(), lambda model: model.transform(lines).toarray().tolist()),
    ]
    for model, use in uses:
        assert use(misaligned(model.fit(lines))) == use(model)
