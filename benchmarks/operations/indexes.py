"""The search index, compressed vectors and k-means."""

from functools import partial

import faiss
import numpy as np
from sklearn.cluster import KMeans

import fastvec as fv
from benchmarks.operations.inputs import Inputs, Operations
from benchmarks.operations.matrices import beside


def indexes(given: Inputs) -> Operations:
    rows = given.vectors.normalize().matrix
    (n, dim), queries = rows.shape, rows[:500] + np.float32(0.01)

    def build(recall: float = 1, rows: np.ndarray = rows) -> fv.Index:
        index = fv.Index(dim, metric="dot", recall=recall)
        index.add(range(len(rows)), rows)
        return index

    def build_peer(factory: str = "IDMap2,Flat", rows: np.ndarray = rows) -> faiss.Index:
        index = faiss.index_factory(dim, factory, faiss.METRIC_INNER_PRODUCT)
        index.train(rows)
        index.add_with_ids(rows, np.arange(len(rows)))
        return index

    def replace_in_peer(keys: np.ndarray) -> None:
        theirs.remove_ids(keys)
        theirs.add_with_ids(rows[keys], keys)

    ours, theirs = build(), build_peer()
    yield "`Index.add`", build, {"faiss": build_peer}
    yield "`Index.add`, approximate", partial(build, 0.95), {}
    for label, some in [("", queries), (", one query", queries[:1])]:
        searching = {"faiss": partial(theirs.search, some, 10)}
        yield f"`Index.search`{label}", partial(ours.search, some), searching
        yield f"`Index.search`{label}, approximate", partial(build(0.95).search, some), {}
    keys = np.arange(0, n, 7)
    among = faiss.SearchParameters(sel=faiss.IDSelectorBatch(keys))
    yield (
        "`Index.search` among a seventh",
        partial(ours.search, queries, among=keys),
        {"faiss": partial(theirs.search, queries, 10, params=among)},
    )
    within = {"faiss": partial(theirs.range_search, queries, 0.6)}
    yield "`Index.within`", partial(ours.within, queries, 0.6), within
    few = rows[:20_000]
    pairs = {"faiss": partial(build_peer(rows=few).range_search, few, 0.8)}
    yield "`Index.duplicates`", partial(build(rows=few).duplicates, 0.8), pairs
    for label, some in [("one", keys[:1]), ("a seventh", keys)]:
        replacing = {"faiss": partial(replace_in_peer, some)}
        yield f"`Index.add`, replacing {label}", partial(ours.add, some, rows[some]), replacing
    own_file, their_file = given.path("index.fv"), given.path("index.faiss")
    saving = {"faiss": partial(faiss.write_index, theirs, their_file)}
    yield "save `Index`", partial(ours.save, own_file), saving
    loading = {"faiss": partial(faiss.read_index, their_file)}
    yield "load `Index`", partial(fv.load, own_file), loading

    for storage, factory in {"int8": "SQ8", "int4": "SQ4", "pq": f"PQ{dim // 5}np"}.items():
        compress = partial(given.vectors.compress, storage)
        compress_peer = partial(build_peer, f"IDMap,{factory}")
        yield f"`compress` to {storage}", compress, {"faiss": compress_peer}
        searching = {"faiss": partial(compress_peer().search, queries, 10)}
        yield f"`search` in {storage}", partial(compress().search, queries), searching


def clusters(given: Inputs) -> Operations:
    sparse = fv.TfidfVectorizer().fit_transform(given.sentences)
    for label, X in [("", given.matrix), (", sparse", sparse)]:
        models = [kind(given.pick(5, 40), random_state=0) for kind in (fv.KMeans, KMeans)]
        for method in "fit", "predict", "transform":
            yield beside("KMeans", models, method, X, label=label)
