"""Arrays at odd addresses, as Dask's messages give. `tests/sanitized` sees any misaligned read."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.core.memory import align_arrays
from fastvec.linalg.sparse import SparseRows

SEEDED = {"random_state": 0}
MODELS = [
    fv.PCA(2),
    fv.TruncatedSVD(2, **SEEDED),
    fv.KernelPCA(2, kernel="rbf", **SEEDED),
    fv.FastICA(2, **SEEDED),
    fv.LinearDiscriminantAnalysis(),
    fv.CCA(1),
    fv.NMF(2, **SEEDED),
    fv.GaussianRandomProjection(2, **SEEDED),
    fv.SparseRandomProjection(2, **SEEDED),
    fv.RandomFourierFeatures(**SEEDED),
    fv.TSNE(perplexity=5, max_iter=2, **SEEDED),
    fv.Autoencoder(2, epochs=1, **SEEDED),
]


def shifted(value):
    """Return a copy whose arrays start one byte off."""
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[memoryview(bytearray(1) + x.raw())[1:] for x in buffers])


def test_only_misaligned_arrays_are_copied():
    whole, odd = np.arange(5), shifted(np.arange(5))
    assert not odd.flags.aligned
    found = align_arrays([None, (whole, SparseRows(odd, odd, odd, 5))])
    assert found[1][0] is whole
    assert all(array.flags.aligned and (array == whole).all() for array in found[1][1][:3])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_columns", [4, 32])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_reducers_and_their_input_may_be_misaligned(rng, model, n_columns):
    dense, y = rng.random((1100, n_columns), np.float32), np.arange(1100) % 3
    takes_sparse = model.__sklearn_tags__().input_tags.sparse
    for X in [dense, scipy.sparse.csr_array(dense)][: 1 + takes_sparse]:
        expected = model.fit(X, y).transform(X)
        found = shifted(model.fit(shifted(X), shifted(y))).transform(shifted(X))
        assert abs(found - expected).max() <= 1e-3 * abs(expected).max()


def test_vectors_and_corpora_may_be_misaligned(vectors):
    queries, corpus = vectors.matrix[:3].copy(), fv.Corpus(["a b c"] * 9)
    assert shifted(vectors).search(shifted(queries)).keys == vectors.search(queries).keys
    assert shifted(vectors).most_similar(shifted(queries[0])) == vectors.most_similar(queries[0])
    ours, theirs = (fv.cooccurrence(text).matrix for text in (shifted(corpus), corpus))
    assert (ours != theirs).nnz == 0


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
        assert use(shifted(model.fit(lines))) == use(model)
