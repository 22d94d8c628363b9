"""Estimates of the covariance within classes of dense or sparse rows, for LDA."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from sklearn.base import clone

from fastvec.core.memory import check_fits_memory
from fastvec.linalg.covariance import CenteredSparseRows, invertible_moments
from fastvec.linalg.moments import MAX_SPARSE_DENSITY, Moments, check_scatter_fits
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.reduce.linear.shrinkage import ledoit_wolf


def scatter_within(
    X: DenseOrCsr, classes: np.ndarray, n_classes: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' means, and the scatter of all the rows about those means."""
    if scipy.sparse.issparse(X) and X.nnz <= MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1]:
        centered = CenteredSparseRows.from_rows(X, classes, n_classes)
        return centered.means, centered.scatter()
    moments = invertible_moments([X], n_threads, classes, n_classes)
    return moments.means, moments.scatter


@dataclass(frozen=True)
class ClassCovariances:
    """Estimates each class's covariance: by a user's `estimator`, Ledoit and Wolf's, or plainly."""

    estimator: object
    use_ledoit_wolf: bool
    n_threads: int

    def average(
        self, X: DenseOrCsr, classes: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes' means, and the sum of their covariances times `weights`."""
        d = X.shape[1]
        check_scatter_fits(d)
        means = np.empty((len(weights), d))
        average = np.zeros((d, d))
        class_rows = np.split(np.argsort(classes), np.bincount(classes).cumsum()[:-1])
        for i, rows in enumerate(class_rows):
            means[i], covariance = self.estimate(X[rows])
            average += weights[i] * covariance
        return means, average

    def estimate(self, rows: DenseOrCsr) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the covariance of one set of rows."""
        n, d = rows.shape
        is_sparse = scipy.sparse.issparse(rows)
        summarize = Moments.from_sparse if is_sparse else Moments.from_rows
        moments = summarize(rows, n_threads=self.n_threads)
        covariance = moments.scatter / n
        if self.estimator is not None:
            if is_sparse:
                check_fits_memory(8 * n * d, "dense rows", "set shrinkage, and no estimator")
                rows = rows.toarray()
            covariance = clone(self.estimator, safe=False).fit(rows).covariance_
        elif self.use_ledoit_wolf:
            covariance = ledoit_wolf(rows, moments.mean, covariance)
        return moments.mean, covariance
