"""Document-term matrices of counts and of TF-IDF, with scikit-learn's options and values."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.sparse import csr_array, csr_matrix, issparse, sparray, spmatrix
from sklearn import get_config
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from fastvec._native.text.term_rows import TermCounts
from fastvec.base import schema
from fastvec.base.encoding import encode_options
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.sparse import check_sparse
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.io.paths import PathLike
from fastvec.text.spelling import FIRST_RULES, LATEST_RULES, stored_rules_version
from fastvec.text.vectorizers import term_counts
from fastvec.text.vectorizers.analyzer import Analyzer, decode_spans
from fastvec.text.vectorizers.docstrings import VECTORIZER_ENTRIES
from fastvec.text.vectorizers.hooks import AnalyzerHooks, is_stop_word_file
from fastvec.text.vectorizers.terms import Terms

if TYPE_CHECKING:
    from typing_extensions import Self

TOKEN_PATTERN = r"(?u)\b\w\w+\b"
NORMS = [None, "l1", "l2"]  # The kernel takes a norm by its index here.


@fill_docstring(VECTORIZER_ENTRIES)
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class CountVectorizer(AnalyzerHooks, SklearnTransformer, auto_wrap_output_keys=None):
    """Turns documents into a sparse matrix of term counts, as scikit-learn's class does.

    A subclass may override `decode`, `get_stop_words` and the three `build_` methods.

    Parameters
    ----------
    {vectorizer_parameters}
    dtype : dtype, default numpy.int64
        The type of the matrix. A count that does not fit is an error.
    {n_jobs}

    Attributes
    ----------
    {vectorizer_attributes}

    Examples
    --------
    >>> import fastvec as fv
    >>> vectorizer = fv.CountVectorizer()
    >>> vectorizer.fit_transform(["The cat saw the dog", "A dog"]).toarray()
    array([[1, 1, 1, 2],
           [0, 1, 0, 0]])
    >>> vectorizer.vocabulary_
    {'cat': 0, 'dog': 1, 'saw': 2, 'the': 3}
    """

    input: str = "content"
    encoding: str = "utf-8"
    decode_error: str = "strict"
    strip_accents: str | Callable[[str], str] | None = None
    lowercase: bool = True
    preprocessor: Callable[[Any], Any] | None = None
    tokenizer: str | Callable[[Any], Iterable[str]] | None = None
    stop_words: PathLike | Collection[str] | None = None
    token_pattern: str | None = TOKEN_PATTERN
    ngram_range: tuple[int, int] = (1, 1)
    analyzer: str | Callable[[Any], Iterable[str]] = "word"
    max_df: float = 1.0
    min_df: float = 1
    max_features: int | None = None
    vocabulary: Iterable[str] | None = None
    binary: bool = False
    dtype: DTypeLike = np.int64
    n_jobs: int | None = -1

    fixed_vocabulary_: bool = dataclasses.field(init=False)

    @fill_docstring(VECTORIZER_ENTRIES)
    def fit(self, raw_documents: Iterable[Any], y: object = None) -> Self:
        """Learn the terms of documents, and any weights, replacing an earlier fit.

        Parameters
        ----------
        {raw_documents}
        {ignored_y}

        Returns
        -------
        self
            This vectorizer.
        """
        is_overridden = type(self).fit_transform is not CountVectorizer.fit_transform
        if is_overridden and not isinstance(self, TfidfVectorizer):
            self.fit_transform(raw_documents)  # as scikit-learn's CountVectorizer does
        else:
            self._fit(raw_documents)
        return self

    @fill_docstring(VECTORIZER_ENTRIES)
    def fit_transform(self, raw_documents: Iterable[Any], y: object = None) -> csr_matrix:
        """Do `fit` and `transform` in one reading of the documents.

        Parameters
        ----------
        {raw_documents}
        {ignored_y}

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_documents, n_terms)
            A row for each document.
        """
        return self._build_matrix(self._fit(raw_documents))

    @fill_docstring(VECTORIZER_ENTRIES)
    def transform(self, raw_documents: Iterable[Any]) -> csr_matrix:
        """Turn documents into rows. Terms outside the vocabulary are left out.

        Parameters
        ----------
        {raw_documents}

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_documents, n_terms)
            A row for each document.
        """
        terms = self._current_terms()
        n_threads = count_threads(self.n_jobs)
        blocks = term_counts.count_known_terms(self._analyzer(), raw_documents, terms, n_threads)
        return self._build_matrix(blocks)

    def inverse_transform(self, X: ArrayLike | sparray | spmatrix) -> list[NDArray[np.str_]]:
        """Return the terms that each row has.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_terms)
            Rows as `transform` gives them.

        Returns
        -------
        list of ndarray of str
            For each row, the terms whose value is not zero.
        """
        names = self.get_feature_names_out()
        matrix = check_array(check_sparse(X) if issparse(X) else X, accept_sparse="csr")
        rows = csr_array(matrix != 0)
        if rows.shape[1] != len(names):
            raise ValueError(f"X has {rows.shape[1]} columns, and there are {len(names)} terms")
        return [names[row].astype(str) for row in np.split(rows.indices, rows.indptr[1:-1])]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the term of each column.

        Parameters
        ----------
        input_features : None
            Not used. It lets the vectorizer stand in a scikit-learn pipeline.

        Returns
        -------
        ndarray of str
            The terms, as Python objects.
        """
        return np.array(self._current_terms().names(), object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Let a pipeline ask its steps for tables. This step's output stays sparse.

        Parameters
        ----------
        transform : str or None
            Not used.

        Returns
        -------
        self
            This vectorizer.
        """
        return self

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each term. It may be changed in place, or replaced."""
        self._check_fitted()
        return self._terms.columns

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: Iterable[str]) -> None:
        self._terms = Terms.from_option(vocabulary)
        self.fixed_vocabulary_ = True

    def _current_terms(self) -> Terms:
        """Return the terms with any changes to `vocabulary_`. Given terms need no fit."""
        if "_terms" not in vars(self):
            if self.vocabulary is None:
                raise self._not_fitted_error()
            self.vocabulary_ = self.vocabulary
        self._terms.apply_changes()
        return self._terms

    def _check_options(self) -> None:
        self._analyzer_from_options()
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

    def _warn_of_unused_options(self) -> None:
        """Warn of each option that is set, but that `analyzer` makes pointless."""
        unused = [] if self.analyzer == "word" else ["stop_words", "tokenizer", "token_pattern"]
        unused += ["preprocessor", "ngram_range"] if callable(self.analyzer) else []
        for name in unused:
            value = getattr(self, name)
            if value is not None and not np.array_equal(value, getattr(CountVectorizer, name)):
                warnings.warn(f"{name} is not used with analyzer={self.analyzer!r}", stacklevel=4)

    def _fit(self, documents: Iterable[Any]) -> list[TermCounts]:
        """Learn the terms and weights, and return the documents' counts in the kept columns."""
        self._check_hooks()
        with self._fitting():
            self._rules_version = LATEST_RULES
            self._keep_stop_word_file()
            analyzer = self._analyzer()
            n_threads = count_threads(self.n_jobs)
            self._warn_of_unused_options()
            _warn_of_unmatched_stop_words(analyzer)
            self.fixed_vocabulary_ = self.vocabulary is not None
            if self.vocabulary is not None:
                terms = Terms.from_option(self.vocabulary)
                blocks = term_counts.count_known_terms(analyzer, documents, terms, n_threads)
            else:
                blocks, terms, totals = term_counts.count_all_terms(
                    analyzer, documents, n_threads, min_df=partial(_as_count, self.min_df)
                )
            n_documents = sum(block.n_rows for block in blocks)
            frequencies = term_counts.document_frequencies(blocks, len(terms), n_threads)
            if self.vocabulary is None:
                kept = self._select_columns(frequencies, totals, n_documents)
                if len(kept) < len(terms):
                    term_counts.keep_columns(blocks, kept, len(terms), n_threads)
                    terms = terms.take(kept)
                    frequencies = frequencies[kept]
            self._terms = terms
            self._learn_weights(frequencies, n_documents)
        log_info("%s: %d terms from %d documents", type(self).__name__, len(terms), n_documents)
        return blocks

    def _select_columns(
        self, frequencies: NDArray[np.int64], totals: NDArray[np.int64], n_documents: int
    ) -> NDArray[np.int64]:
        """Return the sorted columns that `min_df`, `max_df` and `max_features` keep.

        `frequencies` count the documents that have each term, and `totals` its occurrences.
        """
        low = _as_count(self.min_df, n_documents)
        high = _as_count(self.max_df, n_documents)
        kept = np.flatnonzero((low <= frequencies) & (frequencies <= high))
        if not len(kept):
            raise ValueError(
                f"no term is in at least min_df={self.min_df} and at most max_df={self.max_df} of "
                f"the {n_documents:,} documents; lower min_df or raise max_df"
            )
        if self.max_features is not None and len(kept) > self.max_features:
            # An unstable sort in the matrix's own type breaks ties as scikit-learn's does.
            dtype = self.dtype if np.dtype(self.dtype).kind == "f" else np.int64
            column_sums = (frequencies if self.binary else totals)[kept].astype(dtype)
            kept = np.sort(kept[np.argsort(-column_sums)[: self.max_features]])
        return kept

    def _learn_weights(self, frequencies: NDArray[np.int64], n_documents: int) -> None:
        """Learn from the number of documents that have each term. Plain counts need nothing."""

    def _write_values(self, block: TermCounts, values: np.ndarray) -> None:
        """Write the matrix's value for each entry of a block to `values`."""
        counts = block.arrays()[0]
        values[:] = 1 if self.binary else counts
        may_overflow = values.dtype.kind in "iu" and values.itemsize < counts.itemsize
        if may_overflow and not self.binary and (values != counts).any():
            raise ValueError(f"a count of {counts.max():,} does not fit dtype={values.dtype}")

    def _build_matrix(self, blocks: list[TermCounts]) -> csr_matrix:
        """Return the blocks' rows as the kind of CSR that scikit-learn is set to give."""
        n_threads = count_threads(self.n_jobs) if len(blocks) > 1 else 1
        arrays = term_counts.stack_blocks(blocks, self.dtype, self._write_values, n_threads)
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        n_rows = len(arrays[2]) - 1
        if n_rows == 1:  # SciPy's constructor would add half to the time for one document.
            matrix = copy.copy(_empty_row(kind, len(self._terms)))
            matrix.data, matrix.indices, matrix.indptr = arrays
        else:
            matrix = kind(arrays, shape=(n_rows, len(self._terms)))
        matrix.has_canonical_format = True
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        return "_terms" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _stored_rules(self) -> dict[str, schema.Rule]:
        return {"fixed_vocabulary_": schema.plain(bool), **self._stored}

    def _encoded_options(self) -> State:
        """Return the options, with a list of its words in place of a file of stop words."""
        options = self.get_params(deep=False)
        if is_stop_word_file(options.get("stop_words")):
            options["stop_words"] = sorted(self._stop_words)
        return encode_options(options, self._fit_options)

    @classmethod
    def _from_options(cls, options: State) -> Self:
        if is_stop_word_file(options.get("stop_words")):  # Loading must open no other file or URL.
            raise ValueError("its stop_words are damaged")
        return super()._from_options(options)

    def _state(self) -> State:
        terms = self._current_terms()
        return super()._state() | {"terms": terms.state(), "rules_version": self._rules_version}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model._terms = Terms.from_state(state["terms"])
        model._rules_version = stored_rules_version(state.get("rules_version"))
        return model

    def __getstate__(self) -> State:
        return super().__getstate__() | {"_rules_version": self._rules_version}

    def __setstate__(self, state: State) -> None:
        super().__setstate__({"_rules_version": FIRST_RULES} | state)


@fill_docstring(VECTORIZER_ENTRIES)
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TfidfVectorizer(CountVectorizer, auto_wrap_output_keys=None):
    """Weights the counts of `CountVectorizer` by how rare each term is, and normalises each row.

    Parameters
    ----------
    {vectorizer_parameters}
    dtype : numpy.float64 or numpy.float32, default numpy.float64
        The type of the matrix.
    {n_jobs}
    norm : "l2", "l1" or None, default "l2"
        The norm in which each row is scaled to 1.
    use_idf : bool, default True
        Whether each count is multiplied by its term's `idf_`.
    smooth_idf : bool, default True
        Whether `idf_` counts one more document that has every term.
    sublinear_tf : bool, default False
        Whether a count is replaced by `1 + log(count)`.

    Attributes
    ----------
    {vectorizer_attributes}
    idf_ : ndarray of shape (n_terms,)
        `1 + log(n / df)` for a term in `df` of `n` documents. It is set only with `use_idf`.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectorizer = fv.TfidfVectorizer().fit(["good film", "bad film"])
    >>> vectorizer.get_feature_names_out().tolist()
    ['bad', 'film', 'good']
    >>> vectorizer.transform(["A good film"]).toarray().round(2)
    array([[0.  , 0.58, 0.81]])
    """

    _stored: ClassVar[dict[str, schema.Rule]] = {"idf_": schema.optional(schema.floats(None))}

    dtype: DTypeLike = np.float64
    norm: str | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False

    idf_: NDArray[np.floating[Any]] = dataclasses.field(init=False)

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("dtype", np.dtype(self.dtype).name, ["float64", "float32"])
        check_choice("norm", self.norm, NORMS)
        for name in ("use_idf", "smooth_idf", "sublinear_tf"):
            check_choice(name, getattr(self, name), [True, False])

    def _learn_weights(self, frequencies: NDArray[np.int64], n_documents: int) -> None:
        """Set `idf_` from the number of documents that have each term."""
        if self.use_idf:
            # A given term that no document has counts as in one, since infinity would give NaN.
            frequencies = np.maximum(frequencies + self.smooth_idf, 1)
            ratios = max(n_documents + self.smooth_idf, 1) / frequencies
            self.idf_ = (1 + np.log(ratios)).astype(self.dtype, copy=False)

    def _check_idf(self) -> None:
        """Raise if `idf_` is needed, but is missing or does not fit the terms. Users may set it."""
        if not self.use_idf:
            return
        if not hasattr(self, "idf_"):
            raise self._not_fitted_error()
        if len(self.idf_) != len(self._terms):
            raise ValueError(f"idf_ has {len(self.idf_)} values for {len(self._terms)} terms")

    def _write_values(self, block: TermCounts, values: np.ndarray) -> None:
        """Write the TF-IDF weight of each entry of a block to `values`."""
        block.write_tfidf(
            values,
            np.ascontiguousarray(self.idf_, self.dtype) if self.use_idf else None,
            binary=self.binary,
            sublinear=self.sublinear_tf,
            norm=NORMS.index(self.norm),
        )

    def _build_matrix(self, blocks: list[TermCounts]) -> csr_matrix:
        self._check_idf()
        return super()._build_matrix(blocks)

    def _state(self) -> State:
        state = super()._state()
        self._check_idf()
        return state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model._check_idf()
        return model


def _warn_of_unmatched_stop_words(analyzer: Analyzer) -> None:
    """Warn if a user's stop words, split and lowered as text is, give words that the list lacks."""
    stop_words = analyzer.stop_words
    if stop_words is None or isinstance(stop_words, str) or analyzer.preprocessor is not None:
        return
    if not analyzer.splits_words_natively:
        return
    for batch in dataclasses.replace(analyzer, input="content", decoder=None).batches(stop_words):
        if missed := sorted(set(decode_spans(*analyzer.split_words(batch)))):
            message = f"stop_words split or are lowered to {missed!r:.200}, which they lack"
            warnings.warn(message, stacklevel=4)


@lru_cache(maxsize=16)
def _empty_row(kind: type[csr_matrix], n_columns: int) -> csr_matrix:
    """Return a matrix of one empty row, for copying. It is shared, and must not be changed."""
    return kind((1, n_columns))


def _as_count(limit: float, n_documents: int) -> float:
    """Return `min_df` or `max_df` as a number of documents. A float is a share of them."""
    return limit if isinstance(limit, Integral) else limit * n_documents
