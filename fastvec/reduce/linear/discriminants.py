"""Fisher's discriminants and the Gaussian classifier, from class means and a shared covariance."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from fastvec.linalg.components import pad_columns
from fastvec.linalg.covariance import CovarianceEigen, standard_scales
from fastvec.reduce.linear.shrinkage import HeldOutRows, LeaveOneOut

# No direction sets classes more deviations apart, so that float32 scores keep the other directions.
MAX_SEPARATION = 100
SIGNIFICANT_F = 10  # an F statistic that chance seldom reaches
MIN_ROWS_PER_DIRECTION = 3  # With fewer, a singular covariance is too noisy to invert as it is.
RIDGES = np.logspace(2, -12, 29)  # tried for a singular covariance of standardised features
# With one unit for all features, the faintest are lost to rounding, and must not be relied on.
COMMON_UNIT_RIDGES = RIDGES[RIDGES > 1e-5]


def feature_scales(variances: np.ndarray, means: np.ndarray, shrinkage: float | None) -> np.ndarray:
    """Return the features' units, in which shrinkage pulls the covariance towards the identity.

    A given shrinkage has one unit for all features, as in scikit-learn. Otherwise each has its
    deviation within the classes or, if that is zero, between them.
    """
    if shrinkage:
        return common_scales(variances)
    return standard_scales(np.where(variances > 0, variances, (means - means[0]).var(axis=0)))


def common_scales(variances: np.ndarray) -> np.ndarray:
    """Return one unit for all features: the root of their mean variance."""
    return standard_scales(np.full(len(variances), variances.mean()))


class GaussianClasses:
    """Gaussian classes that share a covariance, in the coordinates of its eigenvectors.

    Parameters:
        within: the covariance within the classes, before shrinkage.
        shrinkage: a given amount, or None to leave it to `choose_shrinkage`.
        tol: the deviation, in the units of `within`, below which a direction may be dropped.

    Attributes:
        center: the mean of the classes' means, weighted by their priors.
        basis: the eigenpairs that the model uses.
        coordinates: each class's mean less `center`, in that basis.
        variances: along each vector of the basis, after shrinkage.
        shrinkage: the amount that was used.
        needs_shrinkage: whether none was given for a singular covariance that either has few rows
            for its rank, or lacks a direction along which the classes differ.
    """

    def __init__(
        self,
        means: np.ndarray,
        counts: np.ndarray,
        priors: np.ndarray,
        within: CovarianceEigen,
        *,
        shrinkage: float | None,
        tol: float,
    ) -> None:
        self.means = means
        self.counts = counts
        self.priors = priors
        self.center = means[0] + priors @ (means - means[0])
        gaps = (means - self.center) / within.scales
        null_directions = _separating_null_directions(within, gaps, shrinkage, tol)
        rank = len(within.values)
        has_few_rows = counts.sum() - len(counts) < MIN_ROWS_PER_DIRECTION * rank
        is_poor = bool(null_directions.size) or (rank < len(self.center) and has_few_rows)
        self.needs_shrinkage = shrinkage is None and is_poor
        if null_directions.size:
            self.basis = within.with_null_directions(null_directions)
        elif shrinkage or self.needs_shrinkage:
            self.basis = within
        else:
            self.basis = _drop_faint_directions(within, gaps, priors, int(counts.sum()), tol)
        self.coordinates = gaps @ self.basis.vectors

        self.shrinkage = shrinkage or 0.0
        self.variances = self._shrunk_variances(self.shrinkage)

    def choose_shrinkage(self, held_out: HeldOutRows, ridges: np.ndarray) -> float:
        """Shrink by the ridge that errs least on rows left out, and return the log of its error."""
        judge = LeaveOneOut(
            held_out, self.basis, self.means, self.coordinates, self.counts, self.priors
        )
        amounts = ridges / (1 + ridges)
        errors = [judge.log_error(amount, self._shrunk_variances(amount)) for amount in amounts]
        self.shrinkage = float(amounts[np.argmin(errors)])
        self.variances = self._shrunk_variances(self.shrinkage)
        return min(errors)

    def _shrunk_variances(self, shrinkage: float) -> np.ndarray:
        variances = (1 - shrinkage) * self.basis.values + shrinkage
        if not self.needs_shrinkage:
            return variances
        # Faint directions get the floor too, since they would otherwise outweigh the null ones.
        return np.maximum(variances, (np.ptp(self.coordinates, axis=0) / MAX_SEPARATION) ** 2)

    def discriminants(self) -> tuple[np.ndarray, np.ndarray]:
        """Return Fisher's directions in columns, and the variance of the classes' means along each.

        There are `min(n_classes - 1, n_features)`, which are zero past the rank of the means. The
        variance within the classes is 1 along the others. Their signs are those of scikit-learn's
        "svd" solver, because LAPACK gets the same matrix up to the signs of its columns.
        """
        n_classes, n_basis = self.coordinates.shape
        width = min(n_classes - 1, len(self.center))
        if n_basis == 0:
            return np.zeros((len(self.center), width)), np.zeros(width)
        deviations = np.sqrt(self.variances)
        white_means = np.sqrt(self.priors)[:, None] * self.coordinates / deviations
        _, singular_values, axes = scipy.linalg.svd(white_means, full_matrices=False)
        rank = min(width, int(np.count_nonzero(singular_values > 1e-10 * singular_values[0])))
        directions = (axes[:rank] / deviations) @ self.basis.vectors.T / self.basis.scales
        variances = pad_columns(singular_values[:rank] ** 2, width, np.float64)
        return pad_columns(directions.T, width, np.float64), variances

    def classifier(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `coef` and `intercept` that give log posteriors, up to a term for each row.

        A row `x` scores `(x - center) @ coef.T + intercept`.
        """
        weights = self.coordinates / self.variances
        coef = weights @ self.basis.vectors.T / self.basis.scales
        squared_distances = (weights * self.coordinates).sum(axis=1)
        log_priors = np.log(np.maximum(self.priors, np.finfo(float).tiny))
        return coef, log_priors - squared_distances / 2

    def precision_times_center(self, has_given_shrinkage: bool) -> np.ndarray:
        """Return the inverse covariance times `center`: what each `coef` lacks without centring.

        Outside the basis, the covariance is a given shrinkage alone, or else counts as empty.
        """
        center = self.center[None] / self.basis.scales
        coordinates = center @ self.basis.vectors
        product = (coordinates / self.variances) @ self.basis.vectors.T
        if has_given_shrinkage and len(self.variances) < len(self.center):
            product += (center - coordinates @ self.basis.vectors.T) / self.shrinkage
        return product[0] / self.basis.scales


def _separating_null_directions(
    within: CovarianceEigen, gaps: np.ndarray, shrinkage: float | None, tol: float
) -> np.ndarray:
    """Return orthonormal columns along which the classes differ, although no class varies.

    `gaps` holds the classes' centred means. A shrinkage of 0 leaves such directions out.
    """
    n_features = len(within.scales)
    if len(within.values) == n_features or shrinkage == 0:
        return np.zeros((n_features, 0))
    outside = gaps
    for _ in range(2):  # The second pass removes the rounding error of the first.
        outside = outside - outside @ within.vectors @ within.vectors.T
    _, lengths, directions = scipy.linalg.svd(outside, full_matrices=False)
    min_length = 1e-12 * abs(gaps).max() if shrinkage else 10 * max(tol, 1e-7)
    return directions[lengths > min_length].T


def _drop_faint_directions(
    within: CovarianceEigen, gaps: np.ndarray, priors: np.ndarray, n_rows: int, tol: float
) -> CovarianceEigen:
    """Drop each direction with a deviation of at most `tol`, unless the classes clearly differ."""
    is_faint = within.values <= tol**2
    if not is_faint.any():
        return within
    n_classes = len(gaps)
    between = priors @ (gaps @ within.vectors) ** 2
    is_significant = n_rows * between > SIGNIFICANT_F * (n_classes - 1) * within.values
    # With few rows for each feature, chance alone makes some eigenvalues tiny.
    has_enough_rows = n_rows - n_classes > 2 * len(within.values)
    return within.select(~is_faint | (is_significant & has_enough_rows))


def shrink_covariance(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return a covariance pulled towards the multiple of the identity that has its trace."""
    shrunk = (1 - shrinkage) * covariance
    shrunk.flat[:: len(shrunk) + 1] += shrinkage * covariance.diagonal().mean()
    return shrunk


def between_covariance(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the covariance that the rows would have if each lay at the mean of its class."""
    shares = counts / counts.sum()
    gaps = means - means[0]
    gaps -= shares @ gaps
    return gaps.T * shares @ gaps
