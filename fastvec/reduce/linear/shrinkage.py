"""Rules for how far LDA shrinks a covariance that was estimated from few rows."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special

from fastvec.core.memory import row_blocks
from fastvec.linalg.covariance import CovarianceEigen, standard_scales
from fastvec.linalg.matmul import dense_block
from fastvec.linalg.sparse import DenseOrCsr

MAX_HELD_OUT_ROWS = 1000
SMOOTHING = 0.5  # Margins are blurred by this share of their deviation before errors are counted.
MAX_MARGIN = 3  # Margins are cut to this size, so that outliers do not set their deviation.
ROUNDED_LEVERAGE = 1e-6  # A leverage this close to 1 is taken to be 1.


def ledoit_wolf(rows: DenseOrCsr, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the rows' covariance, shrunk as Ledoit and Wolf (2004) do, in standard units."""
    n, d = rows.shape
    scales = standard_scales(covariance.diagonal())
    correlations = covariance / scales / scales[:, None]
    fourth_moment = 0.0  # the mean of |x|^4 over the standardised rows
    for block in row_blocks(n, d):
        squared_lengths = dense_block(rows[block], np.float64, mean) ** 2 @ scales**-2
        fourth_moment += (squared_lengths**2).sum() / n
    mean_variance = correlations.trace() / d
    squared_norm = (correlations**2).sum()
    distance_to_target = squared_norm - d * mean_variance**2
    sampling_error = (fourth_moment - squared_norm) / n
    shrinkage = min(max(sampling_error / distance_to_target, 0), 1) if distance_to_target > 0 else 0
    return (1 - shrinkage) * covariance + np.diag(shrinkage * mean_variance * scales**2)


class HeldOutRows(NamedTuple):
    """Training rows that are left out in turn, each with all its copies, to judge a shrinkage."""

    rows: DenseOrCsr
    classes: np.ndarray
    copies: np.ndarray  # the estimated number of training rows that equal each, with itself
    class_weights: np.ndarray  # of each class's covariance in the one that they share

    @classmethod
    def sample(cls, X: DenseOrCsr, classes: np.ndarray, class_weights: np.ndarray) -> HeldOutRows:
        """Take all the rows, or a fixed sample if there are many. Both arrays may be Dask's."""
        n = X.shape[0]
        n_sampled = min(n, MAX_HELD_OUT_ROWS)
        chosen = np.sort(np.random.default_rng(0).choice(n, n_sampled, replace=False))
        rows = X[chosen] if scipy.sparse.issparse(X) else np.asarray(X[chosen])
        classes = np.asarray(classes[chosen])
        keys = list(zip(classes.tolist(), _row_bytes(rows), strict=True))
        counts = Counter(keys)
        other_copies = np.array([counts[key] - 1 for key in keys]) * (n - 1) / (n_sampled - 1)
        return cls(rows, classes, 1 + other_copies, class_weights)


def _row_bytes(rows: DenseOrCsr) -> list[bytes]:
    """Return bytes for each row, which are equal for equal rows."""
    if not scipy.sparse.issparse(rows):
        return [row.tobytes() for row in rows]
    rows = rows.copy()
    rows.sum_duplicates()
    rows.eliminate_zeros()
    columns = np.split(rows.indices, rows.indptr[1:-1])
    values = np.split(rows.data, rows.indptr[1:-1])
    return [a.tobytes() + b.tobytes() for a, b in zip(columns, values, strict=True)]


class LeaveOneOut:
    """Estimates the error on new rows, by classifying each row with a fit to the others.

    Leaving a row out moves its class's mean, and takes a term of rank one from the covariance. The
    Sherman-Morrison formula gives that fit's distances from the full fit's (Friedman 1989).

    Parameters:
        basis: the eigenpairs of the covariance within the classes, with any null directions.
        means: each class's mean.
        coordinates: each class's centred mean, in that basis.
    """

    def __init__(
        self,
        held_out: HeldOutRows,
        basis: CovarianceEigen,
        means: np.ndarray,
        coordinates: np.ndarray,
        counts: np.ndarray,
        priors: np.ndarray,
    ) -> None:
        is_usable = held_out.copies < counts[held_out.classes] - 0.5  # Its class must keep a row.
        self.classes = held_out.classes[is_usable]
        self.coordinates = coordinates
        self.is_varying = basis.values > 0
        self.eigenvalues = basis.values[self.is_varying]
        self.log_priors = np.log(np.maximum(priors, np.finfo(float).tiny))
        self.error_weights = priors[self.classes] / counts[self.classes]
        residuals = basis.project_residuals(held_out.rows[is_usable], means, self.classes)
        self.residuals = residuals[:, self.is_varying]
        self.squares = self.residuals**2

        sizes = counts[self.classes]
        row_weights = held_out.class_weights[self.classes] / sizes
        leverages = row_weights * (self.squares @ (1 / self.eigenvalues))
        # With more copies than this, leaving them out would make a variance negative.
        copies = np.minimum(held_out.copies[is_usable], sizes / (1 + sizes * leverages))
        self.stretch = sizes / (sizes - copies)  # of a residual, when the mean moves away from it
        self.downdate = row_weights * copies * self.stretch  # the weight of the term of rank one
        self.spare = 1 - copies * self.stretch * leverages
        self.spare[self.spare < ROUNDED_LEVERAGE] = 0

    def log_error(self, shrinkage: float, variances: np.ndarray) -> float:
        """Return the log of the smoothed error rate, given the shrunk variances along the basis."""
        if not len(self.classes):
            return 0.0
        margins = self._margins(shrinkage, variances)
        sizes = np.maximum(np.bincount(self.classes), 1)
        deviations = margins - (np.bincount(self.classes, margins) / sizes)[self.classes]
        bandwidth = max(SMOOTHING * np.sqrt(np.mean(deviations**2)), 1e-9)
        log_errors = scipy.special.log_ndtr(-margins / bandwidth)
        return float(scipy.special.logsumexp(log_errors, b=self.error_weights))

    def _margins(self, shrinkage: float, variances: np.ndarray) -> np.ndarray:
        """Return how far each row is from its class's nearest boundary, or past it if negative.

        The unit is the distance between the two classes' means.
        """
        own = np.arange(len(self.classes)), self.classes
        precisions = 1 / variances[self.is_varying]
        mean_products = (self.coordinates / variances) @ self.coordinates.T
        mean_squares = mean_products.diagonal()
        # These are the products of each residual with itself, and with each gap between its class's
        # mean and another, and of each gap with itself; all under the full fit's precision.
        lengths = (self.squares @ precisions)[:, None]
        crossed = self.residuals @ (self.coordinates[:, self.is_varying] * precisions).T
        crossed = crossed[own][:, None] - crossed
        gaps = (mean_squares + mean_squares[:, None] - 2 * mean_products)[self.classes]
        # This is `1 - downdate * (1 - shrinkage) * lengths`, without that difference's rounding.
        unshrunk = (1 - shrinkage) * self.eigenvalues
        added_shares = (variances[self.is_varying] - unshrunk) * precisions
        remainders = self.spare + self.downdate * (self.squares @ (added_shares / self.eigenvalues))
        gains = ((1 - shrinkage) * self.downdate / np.maximum(remainders, 1e-15))[:, None]

        stretch = self.stretch[:, None]
        to_own = stretch**2 * lengths * (1 + gains * lengths)
        to_other = lengths + 2 * crossed + gaps + gains * (lengths + crossed) ** 2
        shift = stretch - 1  # The row's own mean moves by this share of its residual.
        between = gaps - 2 * shift * crossed + shift**2 * lengths
        between += gains * (crossed - shift * lengths) ** 2
        log_odds = (to_other - to_own) / 2 + self.log_priors[self.classes, None] - self.log_priors
        margins = (log_odds / np.maximum(between, 1e-100)).clip(-MAX_MARGIN, MAX_MARGIN)
        margins[own] = np.inf
        return margins.min(axis=1)
