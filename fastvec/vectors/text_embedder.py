"""Sentence vectors as a step of a scikit-learn pipeline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Tags

from fastvec.base import schema
from fastvec.base.encoding import encode_options
from fastvec.base.estimator import Estimator
from fastvec.base.saving import rebuild
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import SETS, Key, as_list
from fastvec.core.state import State
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import DaskCollection, check_choice, is_dask_collection
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.sources.columns import unwrap_single_column
from fastvec.text.tokenizer import SplitFunction
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from typing_extensions import Self

Texts = Iterable[str | Sequence[Key]]

ENTRIES = {
    "X": """
        X : iterable of str, or of lists of tokens
            The texts. A `Corpus`, or a table or array of one column, holds texts too.
    """,
    "rows": """
        ndarray of float32, shape (n_texts, dim)
            A row for each text. A text without a known word gets zeros.
    """,
}


@fill_docstring()
class TextEmbedder(SklearnTransformer):
    """Turns each text into the mean of its words' vectors, as `Vectors.embed` does.

    Parameters
    ----------
    vectors : Vectors, or a trainer such as Word2Vec
        Vectors are used as they are. A trainer is cloned and trained on the texts by `fit`, and a
        grid search reaches its options as `vectors__dim` and so on.
    tokenizer : "whitespace", "words", "chinese", "icu", callable or None, default None
        Splits a string into tokens. None splits as the vectors' training text was split, and for
        a trainer at whitespace.
    lowercase : bool or None, default None
        Whether to lower the case first. None does as was done to the vectors' training text, and
        for a trainer keeps the case.
    weighting : "mean" or "sif", default "mean"
        "sif" gives common words less weight, and removes the direction that all texts share
        (Arora, Liang and Ma 2017).
    {n_jobs}

    Attributes
    ----------
    vectors_ : Vectors
        The word vectors in use: the given ones, or those of `trainer_`.
    trainer_ : trainer or None
        The fitted clone of a trainer, or None if `vectors` are `Vectors`.
    common_component_ : ndarray of shape (dim,) or None
        With "sif", the first singular vector of the training texts' rows, which is removed.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["good", "film"], [[1, 0], [0, 1]])
    >>> embedder = fv.TextEmbedder(vectors, tokenizer="whitespace")
    >>> embedder.fit_transform(["good film", "good"]).tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    >>> trained = fv.TextEmbedder(fv.Word2Vec(8, subsample=0)).fit(["a good film"] * 10)
    >>> trained.transform(["good film"]).shape
    (1, 8)
    """

    _stored: ClassVar = {"common_component_": schema.nullable(schema.floats(None))}

    trainer_: Any
    common_component_: NDArray[np.float32] | None

    def __init__(
        self,
        vectors: Vectors | Estimator,
        *,
        tokenizer: str | SplitFunction | None = None,
        lowercase: bool | None = None,
        weighting: Literal["mean", "sif"] = "mean",
        n_jobs: int | None = -1,
    ) -> None:
        self.vectors = vectors
        self.tokenizer = tokenizer
        self.lowercase = lowercase
        self.weighting = weighting
        self.n_jobs = n_jobs

    @fill_docstring(ENTRIES)
    def fit(self, X: Texts, y: object = None) -> Self:
        """Train the vectors if a trainer was given, and with "sif" learn the common component.

        Parameters
        ----------
        {X}
        {ignored_y}

        Returns
        -------
        self
            This embedder.
        """
        with self._fitting():
            texts = self._fit_vectors(as_list(X) if isinstance(X, SETS) else X)
            # Even without texts, embedding checks the tokenizer's options.
            self._fit_common_component(self._embed(texts if self.weighting == "sif" else []))
        return self

    @fill_docstring(ENTRIES)
    def fit_transform(self, X: Texts, y: object = None) -> NDArray[np.float32]:
        """Fit, and return the rows of the same texts.

        Parameters
        ----------
        {X}
        {ignored_y}

        Returns
        -------
        {rows}
        """
        with self._fitting():
            rows = self._embed(self._fit_vectors(X))
            self._fit_common_component(rows)
        return _remove_component(rows, self.common_component_)

    @overload
    def transform(self, X: DaskCollection) -> Any: ...
    @overload
    def transform(self, X: Texts) -> NDArray[np.float32]: ...
    @fill_docstring(ENTRIES)
    def transform(self, X: Any) -> Any:
        """Return a vector for each text.

        Parameters
        ----------
        {X}

        Returns
        -------
        {rows}
            A Dask collection gives a lazy one, as in `Vectors.embed`.
        """
        self._check_fitted()
        if is_dask_collection(X):
            from fastvec.vectors.dask import embed_lazily

            options = {
                name: getattr(self, name) for name in ("tokenizer", "lowercase", "weighting")
            }
            transform = partial(_transform_partition, options, self.common_component_)
            return embed_lazily(self.vectors_, X, transform)
        return _remove_component(self._embed(X), self.common_component_)

    @property
    def vectors_(self) -> Vectors:
        """The word vectors in use."""
        if self.trainer_ is not None:
            return self.trainer_.vectors_
        if not isinstance(self.vectors, Vectors):  # The option was changed after the fit.
            raise self._not_fitted_error()
        return self.vectors

    @property
    def _n_features_out(self) -> int:
        return self.vectors_.dim

    def _check_options(self) -> None:
        if not (isinstance(self.vectors, Vectors) or _is_trainer(self.vectors)):
            raise TypeError(
                "vectors must be fastvec.Vectors, or a trainer such as fv.Word2Vec(); "
                f"got {type(self.vectors).__name__}"
            )
        check_choice("weighting", self.weighting, ["mean", "sif"])
        count_threads(self.n_jobs)

    def _fit_vectors(self, texts: Texts) -> Texts:
        """Set `trainer_`, and return the texts in a form that can be read again."""
        _check_not_string(texts)
        if isinstance(self.vectors, Vectors):
            self.trainer_ = None
            return texts
        corpus: Corpus
        if isinstance(texts, Corpus) and self.tokenizer is None and self.lowercase is None:
            corpus = texts
        else:
            texts = as_list(unwrap_single_column(texts))
            corpus = Corpus(
                texts,
                tokenizer=self.tokenizer,
                lowercase=bool(self.lowercase),
                n_jobs=self.n_jobs,
            )
        self.trainer_ = clone(self.vectors).fit(corpus)
        return texts

    def _embed(self, texts: Texts) -> NDArray[np.float32]:
        _check_not_string(texts)
        return self.vectors_.embed(
            cast(Any, texts).compute() if is_dask_collection(texts) else texts,  # A fit needs rows.
            self.tokenizer,
            lowercase=self.lowercase,
            weighting=self.weighting,
            n_jobs=self.n_jobs,
        )

    def _fit_common_component(self, rows: NDArray[np.float32]) -> None:
        self.common_component_ = None
        if self.weighting == "sif" and rows.any():
            scaled = rows / np.abs(rows).max()  # Unscaled squares could overflow float32.
            with blas_threads(count_threads(self.n_jobs)):
                _, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
            self.common_component_ = eigenvectors[:, -1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __setstate__(self, state: State) -> None:
        if "_n_features_out" in state:  # The pickle is of a fit from before trainers were taken.
            state = {**state, "trainer_": None}
            del state["_n_features_out"]
        super().__setstate__(state)

    def _encoded_options(self) -> State:
        """Return the options but `vectors`, which `encode` would take for a plain mapping."""
        options = self.get_params(deep=False)
        del options["vectors"]
        return encode_options(options)

    def _state(self) -> State:
        source = self.vectors_ if self.trainer_ is None else self.trainer_
        return super()._state() | {"source_kind": source._kind, "source": source._state()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        source = rebuild(state["source_kind"], state["source"])
        is_trained = _is_trainer(source)
        if not (is_trained or isinstance(source, Vectors)):
            raise ValueError(f"it holds a {source._kind} in place of vectors or a trainer")
        model = cls._from_schema(state, vectors=clone(source) if is_trained else source)
        model.trainer_ = source if is_trained else None
        component = model.common_component_
        if component is not None and len(component) != model.vectors_.dim:
            raise ValueError("its common_component_ does not fit its vectors")
        return model


def _remove_component(
    rows: NDArray[np.float32], component: NDArray[np.float32] | None
) -> NDArray[np.float32]:
    """Subtract each row's projection on a unit vector, if there is one, in place."""
    if component is not None:
        with blas_threads(1):
            rows -= np.outer(rows @ component, component)
    return rows


def _transform_partition(
    options: State, component: NDArray[np.float32] | None, vectors: Vectors, texts: Texts
) -> NDArray[np.float32]:
    """Do as `TextEmbedder.transform` for one partition of a Dask collection, on one thread."""
    return _remove_component(vectors.embed(texts, **options, n_jobs=1), component)


def _is_trainer(value: object) -> bool:
    """Return whether this is an estimator whose `fit` learns word vectors from a `Corpus`."""
    return isinstance(value, Estimator) and getattr(value, "_learns_vectors", False)


def _check_not_string(texts: object) -> None:
    if isinstance(texts, str):
        raise ValueError("expected a list of texts; got one string")
