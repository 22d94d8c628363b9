"""The classifier of linear discriminant analysis: its weights, scores and probabilities."""

from __future__ import annotations

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin

from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.linalg.matmul import FloatType, project
from fastvec.reduce.linear.discriminants import GaussianClasses
from fastvec.reduce.reducer import Reducer

METHOD_DOCS = {
    "X": """
        X : array or sparse matrix of shape (n_samples, n_features_in_)
            The rows to classify.
    """
}


class GaussianClassifier(ClassifierMixin, Reducer):
    """The part of `LinearDiscriminantAnalysis` that classifies rows."""

    solver: str
    shrinkage: float | str | None
    classes_: np.ndarray
    priors_: np.ndarray
    means_: np.ndarray
    xbar_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray

    @fill_docstring(METHOD_DOCS)
    def decision_function(self, X: Matrix) -> np.ndarray:
        """Return `X @ coef_.T + intercept_`, a score for each class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes the shape is (n_samples,), and it holds the log odds of the second.
        """
        X = self._check_new_rows(X)
        if vars(self).get("_centered_coef") is not None:
            return project(X, self.coef_.T, self._n_threads, offset=self.intercept_)
        scores = self._centered_scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @fill_docstring(METHOD_DOCS)
    def predict(self, X: Matrix) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    @fill_docstring(METHOD_DOCS)
    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Return the probability of each class for each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return scipy.special.softmax(self._logits(X), axis=1)

    @fill_docstring(METHOD_DOCS)
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        """Return the logarithms of `predict_proba`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            None is below the logarithm of the smallest normal number of its type.
        """
        logs = scipy.special.log_softmax(self._logits(X), axis=1)
        return np.maximum(logs, np.log(np.finfo(logs.dtype).tiny))

    def _logits(self, X: Matrix) -> np.ndarray:
        """Check rows, and return a column for each class whose softmax is the probabilities."""
        scores = self._centered_scores(self._check_new_rows(X))
        return np.hstack([np.zeros_like(scores), scores]) if len(self.classes_) == 2 else scores

    def _centered_scores(self, X: Matrix) -> np.ndarray:
        """Return a column of scores for each row of `coef_`, computed from `X - xbar_`."""
        coef = vars(self).get("_centered_coef")
        coef = self.coef_ if coef is None else coef
        return project(X, coef.T, self._n_threads, self.xbar_, offset=self._centred_intercept)

    @property
    def _pooled_shrinkage(self) -> float | None:
        """The shrinkage of the pooled covariance. "auto" has none, since it shrinks each class."""
        if self.shrinkage is None:
            return None
        return 0.0 if self.shrinkage == "auto" else float(self.shrinkage)

    def _set_classifier(self, gaussians: GaussianClasses, dtype: FloatType) -> None:
        """Set the classes' parameters, and the weights of `decision_function`."""
        means = gaussians.means
        center = gaussians.center
        self.priors_ = self.priors_.astype(dtype)
        self.means_ = means.astype(dtype)
        self.xbar_ = center.astype(dtype)

        coef, intercept = gaussians.classifier()
        if len(means) == 2:
            coef = coef[1:] - coef[:1]
            intercept = intercept[1:] - intercept[:1]
        self._centred_intercept = (intercept + coef @ (self.xbar_ - center)).astype(dtype)
        intercept = intercept - coef @ center
        if self.solver != "svd" and len(means) > 2:
            # There, scikit-learn's scores have one more term, which all classes share.
            self._centered_coef = coef.astype(dtype)
            shared_coef = gaussians.precision_times_center(bool(self._pooled_shrinkage))
            coef = coef + shared_coef
            intercept = intercept - shared_coef @ center / 2
        self.coef_ = coef.astype(dtype)
        self.intercept_ = intercept.astype(dtype)
