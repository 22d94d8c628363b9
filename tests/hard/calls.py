"""One of each long call, on two threads. Each returns an array or number that a seed fixes."""

from functools import partial

import numpy as np

import fastvec as fv

SEEDED = {"n_jobs": 2, "random_state": 0}


def long_calls(folder):
    rng = np.random.default_rng(0)
    lines = [" ".join(f"w{i}" for i in line) for line in rng.integers(300, size=(200, 50))]
    (folder / "corpus.txt").write_text("\n".join(lines * 50))
    corpus, rows = fv.Corpus(lines), rng.random((300, 64))
    vectors = fv.Vectors([f"w{i}" for i in range(10_000)], rng.normal(size=(10_000, 64)))
    vectors.save(folder / "vectors.txt")

    def save():
        vectors.save(folder / "vectors.txt")
        return (folder / "vectors.txt").stat().st_size

    def train(kind, **options):
        return lambda: kind(8, **SEEDED, **options).fit(corpus).vectors_.matrix

    def reduce(kind, data=rows, y=None, **options):
        options |= {name: x for name, x in SEEDED.items() if name in kind().get_params()}
        return lambda: kind(2, **options).fit(data, y).transform(data[:20])

    images = rows.reshape(-1, 8, 8)
    return {
        "read": lambda: fv.Corpus(folder / "corpus.txt", n_jobs=2).ids,
        "count": lambda: fv.cooccurrence(corpus, n_jobs=2).matrix.data,
        "phrases": lambda: fv.Phrases(min_count=1, threshold=1).fit_transform(corpus).ids,
        "vectorize": lambda: fv.TfidfVectorizer(n_jobs=2).fit_transform(lines * 20).data,
        "search": lambda: vectors.search(vectors.matrix[:500], n_jobs=2).rows,
        "embed": lambda: vectors.embed(lines * 20, "whitespace", n_jobs=2),
        "save": save,
        "load": lambda: fv.load(folder / "vectors.txt").matrix,
        "word2vec": train(fv.Word2Vec),
        "subwords": train(fv.Word2Vec, subwords=(2, 3), epochs=1),
        "doc2vec": train(fv.Doc2Vec, epochs=2),
        "glove": train(fv.GloVe, epochs=2),
        "ppmi": train(fv.PPMI),
        "eigenwords": train(fv.Eigenwords),
        "language model": train(fv.WindowLM, hidden=8, epochs=1),
        "pca": reduce(fv.PCA),
        "svd": reduce(fv.TruncatedSVD),
        "ica": reduce(fv.FastICA, tol=0.1),
        "nmf": reduce(fv.NMF, tol=0.1),
        "kmeans": reduce(fv.KMeans),
        "cca": reduce(fv.CCA, y=rng.random((300, 5))),
        "lda": lambda: fv.LinearDiscriminantAnalysis().fit_transform(rows, np.arange(300) % 3),
        "kernel pca": reduce(fv.KernelPCA, kernel="rbf"),
        "gaussian": reduce(fv.GaussianRandomProjection),
        "sparse": reduce(fv.SparseRandomProjection),
        "fourier": reduce(fv.RandomFourierFeatures),
        "umap": reduce(partial(fv.UMAP, 15), n_epochs=20),
        "tsne": reduce(fv.TSNE, max_iter=20),
        "sne": reduce(fv.SNE, max_iter=20),
        "dense": reduce(fv.Autoencoder, epochs=1),
        "convolutional": reduce(fv.ConvAutoencoder, images, epochs=1),
        "recurrent": reduce(fv.RecurrentAutoencoder, images, hidden=8, epochs=1),
    }
