"""The update step of k-means on sparse rows. Its matrices have a column for each cluster."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t


def add_rows(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const double[::1] values,
    const int32_t[::1] labels, const double[::1] shares, double[:, ::1] means,
):
    """Add each CSR row, times its share, to the column of `means` that its label names.

    The caller must ensure that `columns` are rows of `means`, and `labels` its columns.
    """
    cdef Py_ssize_t row, i, n_rows = labels.shape[0], k = means.shape[1]
    if row_starts.shape[0] != n_rows + 1 or shares.shape[0] != n_rows:
        raise ValueError("each row needs a label and a share")
    if not row_starts[n_rows] <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    cdef double* mean
    cdef double share
    with nogil:
        for row in range(n_rows):
            mean = &means[0, labels[row]]
            share = shares[row]
            for i in range(row_starts[row], row_starts[row + 1]):
                mean[columns[i] * k] += share * values[i]


def move_centers(
    double[:, ::1] means, const double[::1] totals, const double[::1] origin, double scale,
    bint is_spherical, bint is_single, double[:, ::1] centers, double[:, ::1] centroids,
):
    """Move the centres to the `means`, clear those, and return the sum of the squared shifts.

    `means` and `centroids` are points, and `centers` are the rows `origin + point / scale`. A
    centre stays if its total weight is zero, or if it is spherical and its mean has no direction.
    """
    cdef Py_ssize_t i, j, dim = means.shape[0], k = means.shape[1]
    if not (
        dim == origin.shape[0] == centers.shape[0] == centroids.shape[0]
        and k == totals.shape[0] == centers.shape[1] == centroids.shape[1]
    ):
        raise ValueError("the means, the origin and the centres do not fit together")
    cdef double[::1] factors = np.zeros(k), shifts = np.zeros(k)
    cdef double value, point, unit = 1 / scale
    with nogil:
        for i in range(dim if is_spherical else 0):
            for j in range(k):
                value = origin[i] + means[i, j] * unit
                factors[j] += value * value
        for j in range(k):
            if totals[j] == 0:
                factors[j] = 0
            elif not is_spherical:
                factors[j] = 1
            elif factors[j]:
                factors[j] = 1 / sqrt(factors[j])
        for i in range(dim):
            for j in range(k):
                if factors[j]:
                    value = (origin[i] + means[i, j] * unit) * factors[j]
                    centers[i, j] = <float>value if is_single else value
                    point = (centers[i, j] - origin[i]) * scale
                    shifts[j] += (point - centroids[i, j]) * (point - centroids[i, j])
                    centroids[i, j] = point
                means[i, j] = 0
    return float(np.sum(shifts))
