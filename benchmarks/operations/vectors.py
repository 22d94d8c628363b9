"""Files of vectors, the methods of `Vectors`, evaluation and bias."""

import sys
from functools import partial
from typing import Any

import faiss
import fasttext
import numpy as np
import pandas
import scipy.linalg
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from sklearn.decomposition import PCA

import fastvec as fv
from benchmarks.operations.commands import OPENING, program
from benchmarks.operations.inputs import CLASSIC, Inputs, Operations


def files(given: Inputs) -> Operations:
    ours, theirs = given.vectors, given.keyed
    path, native = given.path("vectors.fv"), given.path("vectors.kv")
    yield "save `.fv`", partial(ours.save, path), {"gensim": partial(theirs.save, native)}
    mapping = {"gensim": partial(KeyedVectors.load, native, mmap="r")}
    yield "load `.fv`", partial(fv.load, path), mapping
    for name, format, suffix in [
        ("text", "text", ".txt"),
        ("GloVe text", "glove", ".txt"),
        ("binary", "binary", ".bin"),
        ("gzipped binary", "binary", ".bin.gz"),
    ]:
        path, binary, header = given.path(f"vectors{suffix}"), format == "binary", format != "glove"
        save = partial(theirs.save_word2vec_format, path, binary=binary, write_header=header)
        yield f"save {name}", partial(ours.save, path, format), {"gensim": save}
        load = partial(KeyedVectors.load_word2vec_format, path, binary=binary, no_header=not header)
        yield f"load {name}", partial(fv.load, path), {"gensim": load}
    for format in "spacy", "projector", "model2vec":
        yield f"save for {format}", partial(ours.save, given.path(format), format), {}

    buckets = given.pick(20_000, 500_000)
    trainer = fv.Word2Vec(75, subwords=(3, 6), buckets=buckets, **CLASSIC | {"epochs": 1})
    words, path = trainer.fit(given.text).vectors_, given.path("fasttext.bin")
    words.save(path, "fasttext")
    loaders = {"fastText": fasttext.load_model, "gensim": load_facebook_vectors}
    yield "load fastText", partial(fv.load, path), {k: partial(f, path) for k, f in loaders.items()}
    model = fasttext.load_model(path)
    save = {"fastText": partial(model.save_model, path)}
    yield "save fastText", partial(words.save, path, "fasttext"), save
    unseen = {"fastText": lambda: model["unheard"]}
    yield "`vectors[unseen word]`", lambda: words["unheard"], unseen


def queries(given: Inputs) -> Operations:
    ours, theirs, many = given.vectors, given.keyed, given.some_keys(500)
    (a, b, c), few = many[:3], many[:6]
    pairs: dict[str, tuple[Any, Any]] = {
        "`key in vectors`": (lambda: a in ours, lambda: a in theirs),
        "`vectors[key]`": (lambda: ours[a], lambda: theirs[a]),
        "`vectors[500 keys]`": (lambda: ours[many], lambda: theirs[many]),
        "`similarity`": (lambda: ours.similarity(a, b), lambda: theirs.similarity(a, b)),
        "`similarity` of lists": (
            lambda: ours.similarity(few, many[6:20]),
            lambda: theirs.n_similarity(few, many[6:20]),
        ),
        "`most_similar`": (lambda: ours.most_similar(a), lambda: theirs.most_similar(a)),
        "`most_similar`, k=1,000": (
            lambda: ours.most_similar(a, 1000),
            lambda: theirs.most_similar(a, topn=1000),
        ),
        "`most_similar` among 500": (
            lambda: ours.most_similar(a, 1, among=many[1:]),
            lambda: theirs.most_similar_to_given(a, many[1:]),
        ),
        "`analogy`": (
            lambda: ours.analogy(a, b, c),
            lambda: theirs.most_similar([b, c], [a], topn=1),
        ),
        "`analogy`, multiply": (
            lambda: ours.analogy(a, b, c, method="multiply"),
            lambda: theirs.most_similar_cosmul([b, c], [a], topn=1),
        ),
        "`odd_one_out`": (lambda: ours.odd_one_out(few), lambda: theirs.doesnt_match(few)),
    }
    for name, (call, peer) in pairs.items():
        yield name, call, {"gensim": peer}
    yield "`analogy`, direction", lambda: ours.analogy(a, b, c, method="direction"), {}
    index, asked = faiss.IndexFlatIP(ours.dim), ours[many]
    index.add(ours.normalize().matrix)
    for k in 10, 300:
        peers = {"faiss": partial(index.search, asked, k)}
        yield f"`search`, 500 queries, k={k}", partial(ours.search, asked, k), peers

    def means(texts: list[str]) -> list[np.ndarray]:
        return [theirs.get_mean_vector(text.split(), pre_normalize=False) for text in texts]

    for name, texts in {"one text": given.sentences[2:3], "many texts": given.sentences}.items():
        embed = partial(ours.embed, texts, "whitespace")
        yield f"`embed`, {name}", embed, {"gensim": partial(means, texts)}
    embedder = fv.TextEmbedder(ours, tokenizer="whitespace", weighting="sif")
    yield "`TextEmbedder.fit_transform`", partial(embedder.fit_transform, given.sentences), {}


def comparisons(given: Inputs) -> Operations:
    ours, theirs, many = given.vectors, given.keyed, given.some_keys(500)
    a, b, c = many[:3]
    weighted = [(a, 2.0), (b, -0.5), (c, 1.0)]
    with_unknown = [*many, "not a key"]
    dropped = set(many)
    kept = [key for key in ours if key not in dropped]

    def their_matrix() -> list[np.ndarray]:
        others = theirs[many]
        return [theirs.cosine_similarities(vector, others) for vector in others]

    pairs: dict[str, tuple[Any, Any]] = {
        "`rank`": (lambda: ours.rank(a, b), lambda: theirs.rank(a, b)),
        "`distances`": (lambda: ours.distances(a), lambda: theirs.distances(a)),
        "`distances` to 500": (lambda: ours.distances(a, many), lambda: theirs.distances(a, many)),
        "`similarity_matrix` of 500": (lambda: ours.similarity_matrix(many), their_matrix),
        "`most_similar`, weighted": (
            lambda: ours.most_similar(weighted),
            lambda: theirs.most_similar(weighted),
        ),
        "`mean_vector` of 500": (
            lambda: ours.mean_vector(with_unknown, normalize=True, skip_unknown=True),
            lambda: theirs.get_mean_vector(with_unknown),
        ),
        "`drop` 500": (lambda: ours.drop(many), lambda: theirs.vectors_for_all(kept)),
    }
    tokens = " ".join(given.sentences).split()
    for n in 15, 300:
        texts = tokens[200 : 200 + n], tokens[200 + n : 200 + 2 * n]
        pairs[f"`wmd` of {n} words"] = partial(ours.wmd, *texts), partial(theirs.wmdistance, *texts)
    ours.wmd([a], [b])  # This imports POT, for both programs.
    for name, (call, peer) in pairs.items():
        yield name, call, {"gensim": peer}

    ours.save(path := given.path("vectors.bin"))
    typed = "\n".join(many * 10)
    loop = OPENING + "[print(vectors.most_similar(word.strip())) for word in sys.stdin]"
    command = program(sys.executable, "-m", "fastvec", "similar", path, typed=typed)
    script = program(sys.executable, "-c", loop, path, typed=typed)
    yield "`fastvec similar`, 5,000 lines", command, {"gensim": script}


def tables(given: Inputs) -> Operations:
    ours, theirs = given.vectors, given.keyed
    keys, matrix, half = ours.keys()[:], ours.matrix, given.some_keys(len(ours) // 2)
    new = [f"new{i}" for i in range(100)]

    def build(*parts: tuple[list[Any], np.ndarray]) -> None:
        built = KeyedVectors(ours.dim)
        for part in parts:
            built.add_vectors(*part)

    def extend() -> None:
        grown = KeyedVectors(ours.dim)
        grown.index_to_key, grown.key_to_index = keys.copy(), theirs.key_to_index.copy()
        grown.vectors = matrix
        grown.add_vectors(new, matrix[:100])

    yield "`Vectors`", lambda: fv.Vectors(keys, matrix), {"gensim": partial(build, (keys, matrix))}
    yield "`extend`", lambda: ours.extend(new, matrix[:100]), {"gensim": extend}
    yield "`subset`", lambda: ours.subset(half), {"gensim": lambda: theirs.vectors_for_all(half)}
    yield "`head`", lambda: ours.head(len(half)), {}
    yield "`normalize`", ours.normalize, {"gensim": lambda: matrix / _norms(matrix)}
    yield "`center`", ours.center, {"NumPy": lambda: matrix - matrix.mean(axis=0)}
    yield "`astype`", lambda: ours.astype("float16"), {"NumPy": lambda: matrix.astype("float16")}
    yield "`one_hot`", lambda: ours.one_hot(half), {}
    yield (
        "`to_pandas`",
        ours.to_pandas,
        {"pandas": lambda: pandas.DataFrame(matrix, keys, copy=True)},
    )
    yield "`to_gensim`", ours.to_gensim, {}
    yield "`from_gensim`", lambda: fv.Vectors.from_gensim(theirs), {}
    reduce = {"scikit-learn": lambda: PCA(9).fit_transform(matrix)}
    yield "`reduce`", lambda: ours.reduce(fv.PCA(9)), reduce
    target = fv.Vectors(keys[::-1], matrix[::-1, ::-1])
    rows = {key: row for row, key in enumerate(target)}

    def procrustes() -> np.ndarray:
        units = (m / _norms(m) for m in (matrix, target.matrix[[rows[key] for key in keys]]))
        return matrix @ scipy.linalg.orthogonal_procrustes(*units)[0]

    yield "`align`", lambda: fv.align(ours, target), {"SciPy": procrustes}
    yield "`Alignment.moved`", fv.align(ours, target).moved, {}


def _norms(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.norm(matrix, axis=1, keepdims=True)


def judging(given: Inputs) -> Operations:
    ours, theirs = given.vectors, given.keyed
    analogies = partial(fv.evaluate.analogies, ours, given.analogies)
    peers = {"gensim": partial(theirs.evaluate_word_analogies, given.analogies)}
    yield "`evaluate.analogies`", analogies, peers
    yield "`evaluate.analogies`, multiply", partial(analogies, method="multiply"), {}
    peers = {"gensim": partial(theirs.evaluate_word_pairs, given.word_pairs)}
    yield "`evaluate.similarity`", partial(fv.evaluate.similarity, ours, given.word_pairs), peers

    pairs, keys, bias = given.some_keys(10, 2), ours.keys()[:], fv.bias
    axis = bias.direction(ours, pairs)
    yield "`bias.direction`", partial(bias.direction, ours, pairs, method="pca"), {}
    cosines = {"gensim": lambda: theirs.cosine_similarities(axis, theirs[keys])}
    yield "`bias.scores`", partial(bias.scores, ours, keys, axis), cosines
    ends = {"gensim": lambda: [theirs.similar_by_vector(end) for end in (axis, -axis)]}
    yield "`bias.rank`", partial(bias.rank, ours, axis), ends

    def neutralize() -> None:
        matrix, rows = ours.matrix.copy(), [theirs.key_to_index[key] for key in keys]
        matrix[rows] -= np.outer(matrix[rows] @ axis, axis)

    yield "`bias.neutralize`", partial(bias.neutralize, ours, keys, axis), {"NumPy": neutralize}
    yield "`bias.equalize`", partial(bias.equalize, ours, pairs, axis), {}
    yield "`bias.debias`", partial(bias.debias, ours, pairs), {}
    yield "`bias.weat`", partial(bias.weat, ours, *given.some_keys(4, given.pick(8, 25))), {}
    yield "`bias.report`", partial(bias.report, ours, ours, keys, axis), {}
