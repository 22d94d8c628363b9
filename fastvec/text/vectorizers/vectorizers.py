"""Document-term matrices of counts and of TF-IDF, with scikit-learn's options and values."""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from numbers import Integral
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.utils.validation import check_array

from fastvec._native.text.term_rows import Rows
from fastvec.base import schema
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.sparse import check_sparse
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.text.vectorizers import term_counts
from fastvec.text.vectorizers.analyzer import Analyzer, stop_list, strings
from fastvec.text.vectorizers.term_counts import Terms

TEXT_OPTIONS = attrgetter(*(field.name for field in dataclasses.fields(Analyzer)))
STEPS = ("build_preprocessor", "build_tokenizer", "build_analyzer")
TOKEN_PATTERN = r"(?u)\b\w\w+\b"
NORMS = [None, "l1", "l2"]


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class CountVectorizer(SklearnTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns documents into a sparse matrix of term counts, as scikit-learn's class does.

    `tokenizer` may also be "whitespace", "words" or "chinese", as for `Corpus`, and `n_jobs`
    sets the threads.

    Attributes:
        vocabulary_: the column of each term. It is built on first use, and may be changed.
        fixed_vocabulary_: whether the terms were given as `vocabulary`.
    """

    input: str = "content"
    encoding: str = "utf-8"
    decode_error: str = "strict"
    strip_accents: str | Callable[[str], str] | None = None
    lowercase: bool = True
    preprocessor: Callable[[Any], Any] | None = None
    tokenizer: str | Callable[[Any], Iterable[str]] | None = None
    stop_words: str | Collection[str] | None = None
    token_pattern: str | None = TOKEN_PATTERN
    ngram_range: tuple[int, int] = (1, 1)
    analyzer: str | Callable[[Any], Iterable[str]] = "word"
    max_df: float = 1.0
    min_df: float = 1
    max_features: int | None = None
    vocabulary: Iterable[str] | None = None
    binary: bool = False
    dtype: Any = np.int64
    n_jobs: int | None = -1

    def fit(self, raw_documents: Iterable[Any], y: object = None) -> Any:
        """Learn the vocabulary, replacing any earlier fit."""
        self._fit(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[Any], y: object = None) -> Any:
        """Learn the vocabulary and return a CSR row for each document, reading each once."""
        return self._matrix(self._fit(raw_documents))

    def transform(self, raw_documents: Iterable[Any]) -> Any:
        """Return a CSR row for each document. Terms outside the vocabulary are left out."""
        terms, n_threads = self._vocabulary(), count_threads(self.n_jobs)
        return self._matrix(
            term_counts.count_known(self._analyzer(), raw_documents, terms, n_threads)
        )

    def inverse_transform(self, X: ArrayLike) -> list[np.ndarray]:
        """Return the terms that each row has."""
        names = self.get_feature_names_out()
        X = check_sparse(X) if scipy.sparse.issparse(X) else X
        rows = scipy.sparse.csr_array(check_array(X, accept_sparse="csr") != 0)
        if rows.shape[1] != len(names):
            raise ValueError(f"X has {rows.shape[1]} columns, and there are {len(names)} terms")
        return [names[row].astype(str) for row in np.split(rows.indices, rows.indptr[1:-1])]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the term of each column."""
        return np.array(self._vocabulary().names(), object)

    def get_stop_words(self) -> frozenset[str] | None:
        return stop_list(self.stop_words)

    def decode(self, doc: Any) -> Any:
        """Read and decode one document, as `input` and `encoding` say."""
        return self._analyzer(overridable=[]).decode(doc)

    def build_preprocessor(self) -> Callable[[Any], Any]:
        return self._analyzer(overridable=[]).preprocess

    def build_tokenizer(self) -> Callable[[Any], list[str]]:
        return self._analyzer(overridable=[]).tokenize  # type: ignore[return-value]

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """Return a function from one document to its terms."""
        return self._analyzer(overridable=STEPS[:2]).analyze

    def set_output(self, *, transform: str | None = None) -> Any:
        """Let a pipeline ask its steps for tables. This step's output stays sparse."""
        return self

    @property
    def vocabulary_(self) -> dict[str, int]:
        if not hasattr(self, "_terms"):
            raise self._not_fitted_error()
        return self._terms.columns

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: Iterable[str]) -> None:
        self._terms, self.fixed_vocabulary_ = Terms.of(vocabulary), True

    def _vocabulary(self) -> Terms:
        if not hasattr(self, "_terms"):
            if self.vocabulary is None:
                raise self._not_fitted_error()
            self.vocabulary_ = self.vocabulary
        self._terms.apply_changes()
        return self._terms

    def _analyzer(self, overridable: Iterable[str] = STEPS) -> Analyzer:
        analyzer = Analyzer.of(TEXT_OPTIONS(self))
        for step in overridable:  # subclasses of scikit-learn's vectorizers customise these
            if (build := getattr(type(self), step)) is not getattr(CountVectorizer, step):
                changes = {step.removeprefix("build_"): build(self)}
                changes |= {"input": "content"} if "analyzer" in changes else {}  # it reads itself
                analyzer = dataclasses.replace(analyzer, **changes)
        return analyzer

    def _check_options(self) -> None:
        self._analyzer()
        count_threads(self.n_jobs)
        check_choice("binary", self.binary, [False, True])
        for name, value in [("min_df", self.min_df), ("max_df", self.max_df)]:
            if isinstance(value, Integral):
                check_integer(name, value, 0 if name == "min_df" else 1)
            else:
                check_number(f"{name}, as a share of the documents,", value, low=0, high=1)
        if self.max_features is not None:
            check_integer("max_features", self.max_features, 1)
        if np.dtype(self.dtype).kind not in "biuf" or np.dtype(self.dtype) == np.float16:
            raise ValueError(f"dtype must be a type that sparse matrices hold; got {self.dtype!r}")

    def _warn_of_idle_options(self, analyzer: Analyzer) -> None:
        idle = [] if self.analyzer == "word" else ["stop_words", "tokenizer", "token_pattern"]
        idle += ["preprocessor", "ngram_range"] if callable(self.analyzer) else []
        for name in idle:
            value = getattr(self, name)
            if value is not None and not np.array_equal(value, getattr(CountVectorizer, name)):
                warnings.warn(f"{name} is not used with analyzer={self.analyzer!r}", stacklevel=4)
        listed = self.stop_words is not None and not isinstance(self.stop_words, str)
        if listed and analyzer.splits_words_natively and self.preprocessor is None:
            for batch in dataclasses.replace(analyzer, input="content").batches(
                analyzer.stop_words
            ):
                if missed := sorted(set(strings(*analyzer.words(batch)))):
                    message = f"stop_words split or are lowered to {missed!r:.200}, which they lack"
                    warnings.warn(message, stacklevel=4)

    def _fit(self, documents: Iterable[Any]) -> list[Rows]:
        with self._fitting():
            analyzer, n_threads = self._analyzer(), count_threads(self.n_jobs)
            self._warn_of_idle_options(analyzer)
            self.fixed_vocabulary_ = self.vocabulary is not None
            if self.fixed_vocabulary_:
                self._terms = Terms.of(self.vocabulary)
                blocks = term_counts.count_known(analyzer, documents, self._terms, n_threads)
            else:
                blocks, self._terms, totals = term_counts.count_all(
                    analyzer, documents, n_threads, lambda n: _documents(self.min_df, n)
                )
            n_documents = sum(block.n_rows for block in blocks)
            frequencies = term_counts.document_counts(blocks, len(self._terms), n_threads)
            if not self.fixed_vocabulary_:
                kept = self._choose(frequencies, totals, n_documents)
                if len(kept) < len(frequencies):
                    term_counts.keep_columns(blocks, kept, len(frequencies), n_threads)
                    self._terms, frequencies = self._terms.take(kept), frequencies[kept]
            self._learn_weights(frequencies, n_documents)
        return blocks

    def _choose(self, frequencies: np.ndarray, totals: np.ndarray, n_documents: int) -> np.ndarray:
        """Return the columns that `min_df`, `max_df` and `max_features` keep."""
        low, high = _documents(self.min_df, n_documents), _documents(self.max_df, n_documents)
        kept = np.flatnonzero((low <= frequencies) & (frequencies <= high))
        if not len(kept):
            raise ValueError(
                f"no term is in at least min_df={self.min_df} and at most max_df={self.max_df} of "
                f"the {n_documents:,} documents; lower min_df or raise max_df"
            )
        if self.max_features is not None and len(kept) > self.max_features:
            # An unstable sort in the matrix's own type breaks ties as scikit-learn's does.
            dtype = self.dtype if np.dtype(self.dtype).kind == "f" else np.int64
            totals = (frequencies if self.binary else totals)[kept].astype(dtype)
            kept = np.sort(kept[np.argsort(-totals)[: self.max_features]])
        return kept

    def _learn_weights(self, frequencies: NDArray[np.int64], n_documents: int) -> None:
        pass

    def _fill(self, block: Rows, values: np.ndarray) -> None:
        counts = block.arrays()[0]
        values[:] = 1 if self.binary else counts
        small = values.dtype.kind in "iu" and values.itemsize < 4
        if small and not self.binary and (values != counts).any():
            raise ValueError(f"a count of {counts.max():,} does not fit dtype={values.dtype}")

    def _matrix(self, blocks: list[Rows]) -> Any:
        n_threads = count_threads(self.n_jobs) if len(blocks) > 1 else 1
        arrays = term_counts.join_rows(blocks, self.dtype, self._fill, n_threads)
        as_array = get_config().get("sparse_interface") == "sparray"
        kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
        if (n_rows := len(arrays[2]) - 1) == 1:  # SciPy's checks would take a third of the call
            matrix = copy.copy(_empty_row(kind, len(self._terms)))
            matrix.data, matrix.indices, matrix.indptr = arrays
        else:
            matrix = kind(arrays, shape=(n_rows, len(self._terms)))
        matrix.has_canonical_format = True
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        return "_terms" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _stored_rules(self) -> dict[str, schema.Rule]:
        return {"fixed_vocabulary_": schema.plain(bool), **self._stored}

    def _state(self) -> State:
        terms = self._vocabulary()
        return super()._state() | {"terms": terms.state()}

    @classmethod
    def _from_state(cls, state: State) -> Any:
        model = super()._from_state(state)
        model._terms = Terms.from_state(state["terms"])
        return model


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TfidfVectorizer(CountVectorizer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Weights the counts of `CountVectorizer` by how rare each term is, and normalises each row.

    Attributes:
        idf_: `1 + log(n / df)` for each term, with 1 added to both if `smooth_idf`.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {"idf_": schema.optional(schema.floats(None))}

    dtype: Any = np.float64
    norm: str | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("dtype", np.dtype(self.dtype).name, ["float64", "float32"])
        check_choice("norm", self.norm, NORMS)
        for name in ("use_idf", "smooth_idf", "sublinear_tf"):
            check_choice(name, getattr(self, name), [True, False])

    def _learn_weights(self, frequencies: NDArray[np.int64], n_documents: int) -> None:
        if self.use_idf:
            # A given term that no document has counts as in one, since infinity would give NaN.
            frequencies = np.maximum(frequencies + self.smooth_idf, 1)
            ratios = max(n_documents + self.smooth_idf, 1) / frequencies
            self.idf_ = (1 + np.log(ratios)).astype(self.dtype, copy=False)

    def _matrix(self, blocks: list[Rows]) -> Any:
        if self.use_idf:
            self._check_weights()
        return super()._matrix(blocks)

    def _state(self) -> State:
        state = super()._state()
        if self.use_idf:
            self._check_weights()
        return state

    def _check_weights(self) -> None:
        if not hasattr(self, "idf_"):
            raise self._not_fitted_error()
        if len(self.idf_) != len(self._terms):
            raise ValueError(f"idf_ has {len(self.idf_)} values for {len(self._terms)} terms")

    def _fill(self, block: Rows, values: np.ndarray) -> None:
        weights = np.ascontiguousarray(self.idf_, self.dtype) if self.use_idf else None
        block.weigh(values, weights, self.binary, self.sublinear_tf, NORMS.index(self.norm))

    @classmethod
    def _from_state(cls, state: State) -> Any:
        model = super()._from_state(state)
        if model.use_idf:
            model._check_weights()
        return model


@lru_cache(maxsize=16)
def _empty_row(kind: type, n_columns: int) -> Any:
    return kind((1, n_columns))


def _documents(limit: float, n_documents: int) -> float:
    return limit if isinstance(limit, Integral) else limit * n_documents
