"""`Vectors`: what trainers return and `fv.load` opens."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.linalg.cosine import cosine
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import SETS, Key, as_keys, is_key
from fastvec.core.memory import align_arrays
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_choice, check_integer
from fastvec.io.files import PathLike, open_single
from fastvec.linalg.norms import l2_normalize
from fastvec.search.exact import ExactIndex
from fastvec.text.splitters import SplitFunction
from fastvec.vectors.analogy import METHODS, rank_by_examples
from fastvec.vectors.loading import LOAD_ENTRIES, check_load_options, load_opened
from fastvec.vectors.storage import VectorTable, check_not_vanished
from fastvec.vectors.subwords.subwords import Subwords

Query = Key | Iterable[Any] | ArrayLike
"""A key, a vector, or several of either. Integers are always keys, and floats vectors."""

Neighbors = list[tuple[Key, float]]


class SearchResult(NamedTuple):
    """For each query, best first. Where exclusions leave fewer than `k`, the list of keys is
    shorter, and the arrays are filled up with -1 and minus infinity."""

    keys: list[list[Key]]
    rows: NDArray[np.int64]
    scores: NDArray[np.float32]


class Vectors(VectorTable):
    """An immutable mapping from keys, which are strings or integers, to the rows of a matrix.

    Every query is exact, and safe from many threads at once. A zero vector has a cosine of 0
    with everything. Equal scores come in row order.
    """

    def similarity(self, a: Query, b: Query) -> float:
        """Return the cosine of two keys or vectors. A list stands for the mean of its vectors."""
        return cosine(self._mean(a), self._mean(b))

    def most_similar(
        self,
        query: Query,
        k: int = 10,
        *,
        negative: Query = (),
        method: str = "add",
        among: Iterable[Key] | None = None,
    ) -> Neighbors:
        """Return the `k` best `(key, score)`, leaving out the keys that were asked with.

        "add" scores by the cosine with the sum of the examples at unit length, less the
        `negative` ones; "multiply" is 3CosMul. `among` lists the only keys that may answer.
        """
        check_choice("method", method, ["add", "multiply"])
        return self._rank(query, negative, k, method, among)

    def analogy(
        self, a: Query, b: Query, c: Query, k: int = 1, *, method: str = "add"
    ) -> Neighbors:
        """Answer `a` is to `b` as `c` is to what, never with one of the three.

        "direction" scores `d` by cos(b - a, d - c); the other methods are `most_similar`'s.
        """
        check_choice("method", method, METHODS)
        if not all(is_key(word) or len(self._resolve(word)[0]) == 1 for word in (a, b, c)):
            raise ValueError("a, b and c must each be one key or vector; most_similar takes lists")
        return self._rank([b, c], [a], k, method, None)

    def odd_one_out(self, keys: Iterable[Key]) -> Key:
        """Return the key whose direction is farthest from the mean direction of all."""
        listed = self._keys.list_in_order(keys)
        if isinstance(keys, str) or len(listed) < 3:
            raise ValueError(f"odd_one_out needs a list of at least three keys; got {keys!r}")
        units = l2_normalize(self[listed])
        return listed[int((units @ units.mean(axis=0)).argmin())]

    def search(
        self,
        queries: Query,
        k: int = 10,
        *,
        metric: str = "cosine",
        among: Iterable[Key] | None = None,
        exclude: Iterable[Iterable[Key]] | None = None,
        n_jobs: int | None = -1,
    ) -> SearchResult:
        """Return the best `k` for each of many keys or vectors, by "cosine" or "dot" product.

        A key finds itself. `exclude` holds, for each query, the keys that must not answer it.
        """
        check_choice("metric", metric, ["cosine", "dot"])
        check_integer("k", k, 0)
        with ThreadLimit(n_jobs):  # these may compose unseen words, and build the search codes
            matrix = self._resolve(list(queries) if isinstance(queries, SETS) else queries)[0]
            index, candidates = self._candidates(among)
        excluded = None
        if exclude is not None:
            excluded = [_places(self._keys.find(as_keys(keys)), candidates) for keys in exclude]
            if isinstance(exclude, str) or len(excluded) != len(matrix):
                raise ValueError(f"exclude needs a list of keys for each of {len(matrix)} queries")
        rows, scores = index.search(matrix, k, metric=metric, exclude=excluded, n_jobs=n_jobs)
        if candidates is not None:
            rows = np.where(rows < 0, -1, candidates[rows])
        return SearchResult(self._keys.lists_at(rows), rows, scores)

    def embed(
        self,
        texts: str | Iterable[str | Sequence[Key]],
        tokenizer: str | SplitFunction | None = None,
        *,
        lowercase: bool | None = None,
        weighting: str = "mean",
        n_jobs: int | None = -1,
    ) -> NDArray[np.float32]:
        """Return a row for each text or list of tokens: the mean of its known words, or zeros.

        A table or array of one column holds texts too. They are split as in training, unless
        `tokenizer` or `lowercase` says otherwise. `weighting="sif"` gives common words less weight.
        One string gives one vector.
        """
        from fastvec.vectors import sentences

        rules = sentences.choose_tokenizer(self, tokenizer, lowercase)
        with ThreadLimit(n_jobs):
            if isinstance(texts, str):
                return sentences.embed(self, [texts], rules, weighting, n_jobs)[0]
            return sentences.embed(self, texts, rules, weighting, n_jobs)

    def one_hot(self, keys: Key | Iterable[Key]) -> Any:
        """Return a sparse row for each key, so that `one_hot(keys) @ matrix` is `self[keys]`."""
        from scipy.sparse import csr_array

        rows = self._keys.rows(keys)
        entries = np.ones(len(rows), np.float32), rows, np.arange(len(rows) + 1)
        return csr_array(entries, shape=(len(rows), len(self)))

    def reduce(self, reducer: Any, y: Any = None) -> "Vectors":
        """Return the same keys with their vectors reduced by a scikit-learn transformer.

        A new reducer is fitted to these vectors, with `y` if it needs one, and stays fitted. A
        fitted one is only applied, so that several sets can share its axes. The unseen words of
        subword vectors go through it too.
        """
        from fastvec.vectors import reduction

        return reduction.reduce(self, reducer, y)

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write the format that the suffix implies: `.fv`, `.txt` or `.vec` (text), `.bin`.

        `format` may also be "glove", "spacy", or for a folder "projector" or "model2vec".
        If saving fails, an earlier file at `path` stays whole.
        """
        from fastvec.vectors import files

        files.save(self, path, format)

    @classmethod
    @fill_docstring(LOAD_ENTRIES)
    def load(
        cls, path: PathLike, limit: int | None = None, key_type: type = str, *, verify: bool = False
    ) -> "Vectors":
        """Open vectors in any format that `fv.load` reads. A model's file gives its `vectors_`.

        Parameters
        ----------
        {load_options}

        Returns
        -------
        Vectors
            The vectors. A file without any raises `ValueError`.
        """
        check_load_options(limit, key_type, verify)
        with open_single(path) as (name, file):
            return load_opened(
                cls, name, file, limit=limit, key_type=key_type, verify=verify, only_vectors=True
            )

    def to_pandas(self) -> Any:
        """Return a `DataFrame` with the keys as its index."""
        from fastvec.vectors import frames

        return frames.data_frame(self._keys, self._values)

    def to_gensim(self) -> Any:
        """Return a copy as gensim's `KeyedVectors`."""
        from gensim.models import KeyedVectors

        converted = KeyedVectors(self.dim)
        converted.index_to_key, converted.vectors = self._keys[:], self._values.astype(np.float32)
        converted.key_to_index = {key: row for row, key in enumerate(converted.index_to_key)}
        converted.next_index = len(self)
        if self.counts is not None:
            converted.expandos["count"] = self.counts.copy()
        return converted

    @classmethod
    def from_gensim(cls, source: Any) -> "Vectors":
        """Copy gensim's `KeyedVectors`, or those of one of its models, with any n-grams."""
        source = getattr(source, "wv", source)
        counts = source.expandos.get("count")
        invented = np.array_equal(counts, np.arange(len(source), 0, -1))  # for a file without any
        vectors = cls(source.index_to_key, source.vectors, None if invented else counts)
        if getattr(source, "bucket", 0) and source.max_n >= max(source.min_n, 1):  # FastText
            rows = np.array(source.vectors_ngrams, np.float32, order="C")
            vectors._subwords = Subwords(source.min_n, source.max_n, len(rows), rows)
        return vectors

    def _resolve(self, query: Any) -> tuple[NDArray[np.float32], list[Key]]:
        """Return a query's vectors as a matrix, and the keys among it."""
        if is_key(query):
            return self[query][None], [query]
        if type(query) in (list, tuple) and all(map(is_key, query)):
            return self._look_up(list(query)), list(query)
        if not isinstance(query, Iterable):
            raise TypeError(f"expected a key, a vector or a list of them; got {query!r}")
        if not (hasattr(query, "__array__") and np.asarray(query).dtype.kind == "f"):
            query = self._keys.list_in_order(query)
            if all(map(is_key, query)):
                return self._look_up(query), query
            if not any(isinstance(item, float | np.floating) for item in query):
                parts = [self._resolve(item) for item in query]
                keys = [key for _, part in parts for key in part]
                return np.concatenate([matrix for matrix, _ in parts]), keys
        with np.errstate(over="ignore"):
            matrix = align_arrays(np.ascontiguousarray(np.atleast_2d(query), np.float32))
        if matrix.ndim != 2 or matrix.shape[1] != self.dim:
            raise ValueError(f"expected vectors of {self.dim} values; got shape {np.shape(query)}")
        if not np.isfinite(matrix).all():
            raise ValueError("the query holds NaN, infinity or a value too large for float32")
        check_not_vanished("the query", query, matrix)
        return matrix, []

    def _some(self, query: Any) -> tuple[NDArray[np.float32], list[Key]]:
        matrix, keys = self._resolve(query)
        if not len(matrix):
            raise ValueError("the query is empty; give at least one key or vector")
        return matrix, keys

    def _mean(self, query: Any) -> NDArray[np.float32]:
        if is_key(query):
            return self[query]
        matrix = self._some(query)[0]
        return (np.add.reduce(matrix, dtype=np.float64) / len(matrix)).astype(np.float32)

    def _candidates(self, among: Iterable[Key] | None) -> tuple[ExactIndex, np.ndarray | None]:
        if among is None:
            return self._index, None
        rows = np.unique(self._keys.rows(among))
        return ExactIndex(self._values[rows]), rows

    def _rank(
        self, positive: Any, negative: Any, k: int, method: str, among: Iterable[Key] | None
    ) -> Neighbors:
        check_integer("k", k, 0)
        index, candidates = self._candidates(among)
        if is_key(positive) and method == "add" and type(negative) is tuple and not negative:
            # The commonest query skips the arithmetic, which takes as long as a small scan.
            excluded = [_places(self._keys.find([positive]), candidates)]
            rows, scores = index.search(self[positive][None], k, exclude=excluded)
        else:
            minus, minus_keys = self._resolve(negative)
            plus, plus_keys = (self._resolve if len(minus) else self._some)(positive)
            excluded = [_places(self._keys.find(plus_keys + minus_keys), candidates)]
            examples = l2_normalize(np.concatenate([minus, plus]))[None]
            rows, scores = rank_by_examples(
                index, examples, k, n_negative=len(minus), method=method, exclude=excluded
            )
        found = rows[rows >= 0]
        keys = self._keys.at(found if candidates is None else candidates[found])
        return list(zip(keys, scores[0].tolist(), strict=False))


def _places(rows: np.ndarray, candidates: np.ndarray | None) -> list[int]:
    """Return where those of `rows` that are candidates stand among the sorted candidates."""
    if candidates is None:
        return [row for row in rows.tolist() if row >= 0]
    places = np.searchsorted(candidates, rows)
    return places[places < np.searchsorted(candidates, rows, side="right")].tolist()
