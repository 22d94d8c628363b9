"""For each reader: whole files that fastvec wrote, and what a user would do with one.

A target takes a folder to write in, and returns pairs of a file's bytes and a generator function.
That gets a path and a `Random`, and yields calls that may each fail without ending the case.
"""

import io
import json
import pickle
import struct
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

import fastvec as fv
from fastvec.cli.matrix_files import TableOptions, read_table
from fastvec.io.tables.writing import write_table
from fastvec.vectors.internal import subwords_of
from fastvec.vectors.subwords.transformed import ngrams_and_steps
from tests import gensim_layouts
from tests.fuzz.classifiers import classifiers
from tests.fuzz.indexes import indexes
from tests.fuzz.pickles import saved_models
from tests.fuzz.static_models import static_models

STORED = Path(__file__).parents[1] / "stored/format-1"
LINES = [
    "The cat sat down, didn’t it?",
    "new york dog ran",
    "café 日本 a-long-word-of-many-bytes",
] * 6
IMAGES = np.arange(24.0).reshape(4, 2, 3) % 5
QUICK = {"epochs": 1, "n_jobs": 1, "progress": False}
SMALL = {"min_count": 1, "random_state": 0, **QUICK}
KERNELS = ["linear", "rbf"]
PHRASES = {"min_count": 1, "threshold": 0.01, "passes": 2}


def _saved(model, folder, **options):
    """Return the bytes of the file that a model saves."""
    model.save(folder / "seed.fv", **options)
    return (folder / "seed.fv").read_bytes()


def _vector_sets():
    rng = np.random.default_rng(0)
    for n, dim in (1, 1), (3, 2), (6, 17), (70, 5):
        keys = ["the", "café", "日本", "</s>", "12", *(f"w{i}" * (i % 7 + 1) for i in range(5, n))]
        yield fv.Vectors(keys[:n], rng.normal(size=(n, dim)) * 10.0 ** rng.integers(-9, 9, (n, 1)))
    yield fv.Vectors([5, -7], [[1, 2], [3, 4]])


def _trainers():
    yield fv.Word2Vec(3, subsample=0, subwords=(2, 4), buckets=11, **SMALL).fit(LINES)
    for objective in "hierarchical", "softmax":
        yield fv.Word2Vec(17, subsample=0, objective=objective, **SMALL).fit(LINES)


def _query(vectors):
    """Yield a few quick queries on vectors."""
    yield lambda: vectors.most_similar(np.ones(vectors.dim))
    yield lambda: vectors.search(list(vectors)[:9], 3, metric="dot")
    yield lambda: vectors[["unseen", "cat"]]
    yield lambda: vectors.embed([line.split() for line in LINES[:3]], weighting="sif")


def _use_vectors(vectors, path):
    """Yield queries, transforms and saves of vectors, in the folder of `path`."""
    yield from _query(vectors)
    yield lambda: vectors.embed(LINES[:3])
    yield lambda: vectors.most_similar(list(vectors)[:2], negative=list(vectors)[-1:])
    yield lambda: vectors.most_similar(list(vectors)[:2], method="multiply")
    yield lambda: vectors.analogy(*(list(vectors) * 3 or "abc")[:3], 2, method="direction")
    yield lambda: vectors.similarity(*(list(vectors) * 2 or "ab")[:2])
    yield lambda: vectors.head(2).normalize().extend(vectors.subset(list(vectors)[2:]))
    yield lambda: vectors.compress(max_bytes=4000)
    for format in "text", "binary", "fv":
        yield partial(vectors.save, path.with_name("copy"), format)
    subwords = subwords_of(vectors)
    if not subwords or ngrams_and_steps(subwords)[0].n_buckets < 10_000:  # a row each
        yield partial(vectors.save, path.with_name("copy"), "fasttext")


def _load_vectors(path, rng):
    limit, key_type = rng.choice([None, None, None, 0, 2]), rng.choice([str] * 9 + [int])
    vectors = fv.load(path, limit, key_type)
    yield from _use_vectors(vectors, path) if rng.random() < 0.1 else _query(vectors)


def _in_formats(folder, *formats):
    """Return a seed for each small set of vectors in each of these formats."""
    seeds = [_saved(vectors, folder, format=f) for f in formats for vectors in _vector_sets()]
    return [(seed, _load_vectors) for seed in seeds]


def word2vec(folder):
    return _in_formats(folder, "text", "binary")


def glove(folder):
    spaced = fv.Vectors(["a", "new york", ". . ."], np.eye(3))
    seeds = [*_in_formats(folder, "glove"), (_saved(spaced, folder, format="glove"), _load_vectors)]
    return seeds + [(seed.replace(b" ", b"\t"), use) for seed, use in seeds[1:3]]


def vector_tables(folder):
    seeds = _in_formats(folder, "csv", "tsv", "jsonl", "parquet", "arrow", "npy")
    # Other programs' tables have no header, and their matrices have no keys.
    seeds += [(seed.partition(b"\n")[2], use) for seed, use in _in_formats(folder, "csv", "tsv")]
    for vectors in _vector_sets():
        for dtype in "<f2", ">f8", "i1":
            np.save(file := io.BytesIO(), np.sign(vectors.matrix).astype(dtype))
            seeds.append((file.getvalue(), _load_vectors))
    return seeds


def fasttext(folder):
    seed = _saved(model := next(_trainers()), folder, format="fasttext")
    # The oldest layout has no signature, no count of pruned n-grams, and no flag for quantising.
    flag = seed.index(struct.pack("<?2q", False, len(model.vectors_) + model.buckets, model.dim))
    oldest = seed[8:84] + seed[92:flag] + seed[flag + 1 :]
    return _in_formats(folder, "fasttext") + [(data, _load_vectors) for data in (seed, oldest)] * 3


def _read_text(path, rng, encoding="utf-8", field=None):
    options = {"tokenizer": rng.choice(["whitespace", "words", str.split])}
    options |= {"lowercase": rng.random() < 0.5, "stop_words": rng.choice([None, ["the"]])}
    corpus = fv.Corpus(path, encoding=encoding, field=field, n_jobs=rng.choice([1, 2]), **options)
    counts = np.bincount(corpus.ids[corpus.ids >= 0], minlength=len(corpus.keys))
    assert counts.tolist() == corpus.counts.tolist()
    text = path.read_bytes().decode(errors="replace").splitlines()[:200]
    analyzer, use = rng.choice(["word", "char", "char_wb"]), rng.random()
    if use < 0.1:
        yield lambda: fv.Phrases(**PHRASES).fit_transform(corpus)
    elif use < 0.2:
        yield lambda: fv.TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 3)).fit_transform(text)


def corpus(folder):
    text = "\n".join(LINES)
    records = [json.dumps({"id": 1, "text": line}) for line in LINES[:4]]
    tables = [f"id{s}text\n" + "".join(f'1{s}"{line}"\n' for line in LINES[:4]) for s in ",\t"]
    tables += ["\n".join(records), f"[{','.join(records)}]", '{"text": ["a", "b"]}\n' * 3]
    return [
        *((data.encode(), _read_text) for data in (text, text[:40], "a b " * 600, text * 9)),
        *((text.encode(e), partial(_read_text, encoding=e)) for e in ("utf-16", "gb18030")),
        *((table.encode(), partial(_read_text, field="text")) for table in tables),
    ]


def _read_labelled(path, rng):
    tokenizer = rng.choice(["auto", "whitespace", str.split])
    columns = rng.choice([{}, {}, {"field": "text"}])
    model = fv.TextClassifier(2, tokenizer=tokenizer, buckets=11, **SMALL).fit(path, **columns)
    yield lambda: model.score(path, **columns)


def labelled(folder):
    rows = [(line, ["a", "é"][: 1 + i % 2]) for i, line in enumerate(LINES[:5])]
    lines = [f"__label__{own[0]} {text} __label__{own[-1]}" for text, own in rows]
    table = ["text,labels", *(f'"{text}","{own}"' for text, own in rows)]
    records = [json.dumps({"text": text, "label": len(own)}) for text, own in rows]
    return [("\n".join(seed).encode(), _read_labelled) for seed in (lines, lines, table, records)]


def _read_table(path, rng):
    header, dtype = rng.choice([None, None, True, False]), rng.choice(["f4", "f8"])
    table = read_table(str(path), TableOptions(rng.choice([(), ("b",)]), header, None, dtype))
    assert np.isfinite(table.values).all()
    assert all(len(values) == len(table.values) for _, values in table.kept_columns)
    yield lambda: write_table(
        io.BytesIO(), "csv", table.kept_columns, table.values, table.column_names
    )


def csv(folder):
    seeds, labels = [], ("label", ["x", 'say "y"', "a,b\nc", "é"])
    for format in "csv", "tsv", "jsonl":  # Parquet and Arrow are parsed by pyarrow alone.
        for names, kept in (None, []), (list("abcdef"), [labels]), ("vector", [labels]):
            write_table(file := io.BytesIO(), format, kept, IMAGES.reshape(4, 6) / 3, names)
            seeds.append((file.getvalue(), _read_table))
    return [*seeds, (seeds[1][0].replace(b",", b";").replace(b".", b","), _read_table)]


def _use_corpus(corpus):
    yield lambda: list(corpus[::-1])
    yield lambda: fv.Word2Vec(2, subsample=0, subwords=(1, 2), **SMALL).fit(corpus)
    yield lambda: fv.Word2Vec(2, subsample=0, objective="hierarchical", **SMALL).fit(corpus)
    yield lambda: fv.GloVe(2, **SMALL).fit(corpus)
    yield lambda: fv.cooccurrence(corpus, min_count=1)
    yield lambda: fv.Eigenwords(1, min_count=1, random_state=0).fit(corpus)
    yield lambda: fv.WindowLM(2, hidden=2, **SMALL).fit(corpus)
    yield lambda: fv.Phrases(**PHRASES).fit_transform(corpus)


def _calls(model):
    """Return what a whole model can do, as a method's name and its arguments."""
    rows = np.random.default_rng(0).random((8, getattr(model, "n_features_in_", 1)))
    calls = [("predict", "dog"), ("states", "cat sat"), ("perplexity", LINES)]
    calls += [("top_k", LINES, 2), ("partial_fit", LINES, [3, 7, 5] * 6), ("compress", 9000)]
    calls += [("apply", LINES), ("get_feature_names_out",), ("get_precision",)]
    methods = "transform", "predict", "predict_proba", "score", "reconstruct", "partial_fit"
    for data in LINES, rows, scipy.sparse.csr_array(rows), IMAGES:
        calls += [(name, data) for name in methods]
    width = len(model.get_feature_names_out()) if hasattr(model, "get_feature_names_out") else 1
    calls += [("inverse_transform", np.ones((2, width))), ("transform", rows, rows[:, :3])]
    return [call for call in calls if _works(pickle.loads(pickle.dumps(model)), *call)]


def _works(model, name, *arguments):
    """Return whether a model's method accepts these arguments."""
    try:
        getattr(model, name)(*arguments)
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
    return True


def _load_model(calls, path, rng):
    """Load a `.fv` file, and yield each use of what it holds. `calls` come from `_calls`."""
    model = fv.load(path)
    yield partial(repr, model)
    if isinstance(model, fv.Corpus):
        yield from _use_corpus(model)
    if isinstance(vectors := getattr(model, "vectors_", model), fv.Vectors):
        yield from _use_vectors(vectors, path)
    if isinstance(model, fv.Word2Vec | fv.TextClassifier):  # It may rightly ask for many epochs.
        model.set_params(**QUICK)
    yield lambda: getattr(model, "phrases_", None)
    for name, *arguments in calls:
        if hasattr(model, name):
            yield partial(getattr(model, name), *arguments)
    yield lambda: model.save(path.with_name("copy.fv"))


def _resume(path, rng):
    yield lambda: fv.Word2Vec(2, subsample=0, checkpoint=path).fit(["cat sat", "dog ran"] * 50)


def containers(folder):
    """Return a seed for each stored `.fv` file, and for a new model of each further layout."""
    rows = np.random.default_rng(0).random((20, 4))
    phrased = fv.Phrases(**PHRASES, connector_words=["sat"]).fit_transform(LINES)
    quick = {"perplexity": 3, "max_iter": 9, "random_state": 0}
    models = [*_trainers(), phrased, list(_vector_sets())[3], fv.PCA(2).partial_fit(rows)]
    models += [fv.Word2Vec(2, subsample=0, **SMALL).fit(phrased)]
    subword_vectors = next(_trainers()).vectors_
    models += [subword_vectors.compress(name) for name in ("int8", "int4", "pq")]
    models += [subword_vectors.center().compress("int4"), list(_vector_sets())[3].compress("pq")]
    models += [fv.TSNE(**quick).fit(scipy.sparse.csr_array(rows))]
    models += [fv.TSNE(metric="minkowski", metric_params={"p": 3}, **quick).fit(rows)]
    models += [fv.TSNE(metric="mahalanobis", **quick).fit(rows)]
    models += [fv.TSNE(method="grid", metric="cosine", **quick).fit(rows)]
    models += [fv.UMAP(5, n_epochs=9, random_state=0).fit(scipy.sparse.csr_array(rows))]
    models += [fv.KernelPCA(2, kernel=k, fit_inverse_transform=True).fit(rows) for k in KERNELS]
    files = [path.read_bytes() for path in sorted(STORED.parent.glob("*/*.fv"))]
    seeds = [((STORED / "word2vec.checkpoint").read_bytes(), _resume)]
    for number, data in enumerate(files + [_saved(model, folder) for model in models]):
        (path := folder / f"{number}.fv").write_bytes(data)
        seeds.append((data, partial(_load_model, _calls(fv.load(path)))))
    return seeds


def _load_gensim(path, rng):
    load = rng.choice([fv.load, fv.load, fv.Word2Vec.load, partial(fv.load, limit=2)])
    model = load(path)
    if isinstance(model, fv.Phrases):
        yield lambda: model.apply([["cat", "of", "dog", "a", "a"]] * rng.choice([1, 999]))
        yield lambda: model.phrases_
    else:
        yield from _query(getattr(model, "vectors_", model))
    if isinstance(model, fv.Word2Vec):
        yield lambda: model.predict(["cat"])
        yield lambda: model.set_params(**QUICK).partial_fit([line.split() for line in LINES])
    if isinstance(model, fv.Doc2Vec):
        yield lambda: model.transform([["the", "cat", "the"]], epochs=2)
    yield lambda: model.save(path.with_name("copy.fv"))


def _load_side_file(path, rng):
    saved = gensim_layouts.keyed_vectors(**{"__numpys": ["vectors"]})
    path.with_name("model").write_bytes(gensim_layouts.dumps(saved))
    path.with_name("model.vectors.npy").write_bytes(path.read_bytes())
    yield from _query(fv.load(path.with_name("model")))


def gensim(folder):
    np.save(side_file := io.BytesIO(), gensim_layouts.VECTORS)
    seeds = [(data, _load_gensim) for data in saved_models()]
    return seeds + [(side_file.getvalue(), _load_side_file)] * 4


TARGETS = {
    "corpus": corpus,
    "labelled": labelled,
    "word2vec": word2vec,
    "glove": glove,
    "fasttext": fasttext,
    "classifiers": classifiers,
    "gensim": gensim,
    "fv": containers,
    "indexes": indexes,
    "csv": csv,
    "vector_tables": vector_tables,
    "static_models": static_models,
}
