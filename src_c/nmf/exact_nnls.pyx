"""Solves rows of an NMF's W to rounding error, in float64, while H is held.

Coordinate descent and multiplicative updates crawl where the components are nearly parallel, as
they are for data with a large mean. These second-order methods do not.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, log, log1p, sqrt
from libc.stdint cimport int32_t, int64_t

from common.blas cimport gemm
from common.real cimport real

cdef enum:
    # A few sweeps of coordinate descent find most zeros far more cheaply than pivots do.
    WARM_START_SWEEPS = 8
    MAX_NEWTON_STEPS = 50
    MAX_HALVINGS = 30

cdef double DAMPING = 1e-13  # This share is added to the diagonal, in case the Hessian is singular.
cdef double MIN_FIT_SHARE = 1e-12  # A fitted value counts as at least this share of its data.
cdef double GAP_TOLERANCE = 0.02  # A row whose duality gap is under this share of its loss stays.
cdef double STEP_TOLERANCE = 1e-7  # A Newton step must promise to remove this share of the loss.


@cython.internal
cdef class ActiveSetSolver:
    """Minimises `gradient . step + step . hessian . step / 2` subject to `start + step >= 0`.

    The caller fills `hessian` and `gradient`. `free` lists the coordinates not held at zero.
    """

    cdef Py_ssize_t k
    cdef double[:, ::1] hessian, cholesky
    cdef double[::1] gradient, point, direction
    cdef int64_t[::1] free

    def __cinit__(self, Py_ssize_t k):
        self.k = k
        self.hessian, self.cholesky = np.zeros((2, k, k))
        self.gradient, self.point, self.direction = np.zeros((3, k))
        self.free = np.zeros(k, np.int64)

    cdef void minimize(self, const double* start) noexcept nogil:
        """Leave the minimum in `point`, by an active-set method (Lawson and Hanson 1974)."""
        cdef Py_ssize_t j, blocker
        cdef Py_ssize_t n_free = 0
        for j in range(self.k):
            self.point[j] = start[j]
        for _ in range(WARM_START_SWEEPS):
            for j in range(self.k):
                if self.hessian[j, j] > 0:
                    self.move_coordinate(j, -self.gradient[j] / self.hessian[j, j])
                elif self.gradient[j] > 0:
                    self.point[j] = 0
        for j in range(self.k):
            if self.point[j] > 0 and self.hessian[j, j] > 0:
                self.free[n_free] = j
                n_free += 1
        # Rounding can make the free set cycle, so the pivots are counted.
        for _ in range(3 * self.k):
            self.find_newton_direction(n_free)
            blocker = self.step_to_boundary(n_free)
            if blocker >= 0:
                n_free -= 1
                self.free[blocker] = self.free[n_free]
                continue
            j = self.best_zero_to_free()
            if j < 0 or n_free == self.k:
                return
            self.free[n_free] = j
            n_free += 1

    cdef void move_coordinate(self, Py_ssize_t j, double change) noexcept nogil:
        """Change one coordinate, stopping at zero, and keep the gradient up to date."""
        cdef Py_ssize_t i
        change = max(change, -self.point[j])
        if change != 0:
            self.point[j] += change
            for i in range(self.k):
                self.gradient[i] += change * self.hessian[j, i]

    cdef void find_newton_direction(self, Py_ssize_t n_free) noexcept nogil:
        """Set `direction` to Newton's step in the free coordinates, by Cholesky's method."""
        cdef Py_ssize_t i, j, m
        cdef double total, damping
        for i in range(n_free):
            for j in range(i + 1):
                total = self.hessian[self.free[i], self.free[j]]
                damping = DAMPING * total
                for m in range(j):
                    total -= self.cholesky[i, m] * self.cholesky[j, m]
                if j < i:
                    self.cholesky[i, j] = total / self.cholesky[j, j]
                else:
                    self.cholesky[i, i] = sqrt(max(total, 0) + damping)
            total = -self.gradient[self.free[i]]
            for m in range(i):
                total -= self.cholesky[i, m] * self.direction[m]
            self.direction[i] = total / self.cholesky[i, i]
        for i in range(n_free - 1, -1, -1):
            self.direction[i] /= self.cholesky[i, i]
            for m in range(i):
                self.direction[m] -= self.cholesky[i, m] * self.direction[i]

    cdef Py_ssize_t step_to_boundary(self, Py_ssize_t n_free) noexcept nogil:
        """Take the step `direction`, or the part of it before a coordinate reaches zero.

        Return that coordinate's index in `free`, or -1 if the whole step was taken.
        """
        cdef Py_ssize_t i, blocker = -1
        cdef double change
        cdef double length = 1
        for i in range(n_free):
            if self.point[self.free[i]] + length * self.direction[i] < 0:
                length = -self.point[self.free[i]] / self.direction[i]
                blocker = i
        for i in range(n_free):
            change = -INFINITY if i == blocker else length * self.direction[i]
            self.move_coordinate(self.free[i], change)
        return blocker

    cdef Py_ssize_t best_zero_to_free(self) noexcept nogil:
        """Return the coordinate at zero that gains most by growing, or -1 if none gains."""
        cdef Py_ssize_t j, best = -1
        cdef double gain, best_gain = 0
        for j in range(self.k):
            if self.point[j] == 0 and self.gradient[j] < 0 and self.hessian[j, j] > 0:
                gain = self.gradient[j] * self.gradient[j] / self.hessian[j, j]
                if gain > best_gain:
                    best = j
                    best_gain = gain
        return best


def minimize_least_squares(
    const double[:, ::1] gram, const double[:, ::1] targets, double[:, ::1] rows
):
    """Move each row w to the non-negative minimum of `w . gram . w / 2 - target . w`."""
    cdef Py_ssize_t row, i, j, k = rows.shape[1]
    if not 0 < k == gram.shape[0] == gram.shape[1] == targets.shape[1]:
        raise ValueError(f"the Gram matrix and the targets do not fit {k} components")
    if targets.shape[0] != rows.shape[0]:
        raise ValueError(f"got {targets.shape[0]} targets for {rows.shape[0]} rows")
    cdef ActiveSetSolver solver = ActiveSetSolver(k)
    solver.hessian[:, :] = gram
    with nogil:
        for row in range(rows.shape[0]):
            for i in range(k):
                solver.gradient[i] = -targets[row, i]
                for j in range(k):
                    solver.gradient[i] += gram[i, j] * rows[row, j]
            solver.minimize(&rows[row, 0])
            for i in range(k):
                rows[row, i] = solver.point[i]


@cython.internal
cdef class KlNewtonSolver:
    """Minimises one row's KL divergence and penalties by a projected Newton method.

    The caller puts the row's `n_entries` positive values in `values`, and their `columns`.
    """

    cdef ActiveSetSolver quadratic  # Newton's model of the loss
    cdef const double[:, ::1] h
    cdef double[:, ::1] weighted  # holds the entries' rows of `h`, whose Gram matrix is the Hessian
    cdef double[::1] linear, gradient  # have a value for each component
    cdef double[::1] values, fitted, changes  # have a value for each entry
    cdef int32_t[::1] columns
    cdef Py_ssize_t k, n_entries
    cdef double l2

    def __cinit__(self, const double[:, ::1] h, double[::1] linear, double l2, Py_ssize_t longest):
        """`longest` is the most entries that any row has."""
        self.k = h.shape[1]
        self.quadratic = ActiveSetSolver(self.k)
        self.h = h
        self.linear = linear
        self.l2 = l2
        self.weighted = np.empty((longest + 1, self.k))
        self.values, self.fitted, self.changes = np.empty((3, longest + 1))
        self.columns = np.empty(longest + 1, np.int32)
        self.gradient = np.empty(self.k)

    cdef void minimize(self, double* w) noexcept nogil:
        """Move `w` to the minimum in place, unless its duality gap shows that it is near enough."""
        cdef Py_ssize_t j
        cdef int step
        cdef double loss, slope, length
        for step in range(MAX_NEWTON_STEPS):
            loss = self.evaluate_loss(w)
            if step == 0 and self.duality_gap(w) <= GAP_TOLERANCE * loss:
                return
            self.fill_quadratic()
            self.quadratic.minimize(w)
            slope = 0
            for j in range(self.k):
                self.quadratic.direction[j] = self.quadratic.point[j] - w[j]
                slope += self.gradient[j] * self.quadratic.direction[j]
            if not slope < 0:
                return
            length = self.line_search(w, &self.quadratic.direction[0], slope)
            for j in range(self.k):
                w[j] = max(w[j] + length * self.quadratic.direction[j], 0)
            if length == 0 or -slope <= STEP_TOLERANCE * loss:
                return

    cdef double evaluate_loss(self, const double* w) noexcept nogil:
        """Fill `fitted`, and `gradient` at `w`, and return the loss with its penalties."""
        cdef Py_ssize_t i, j
        cdef const double* column
        cdef double fit, ratio, loss = 0
        for j in range(self.k):
            self.gradient[j] = self.linear[j] + self.l2 * w[j]
            loss += w[j] * (self.linear[j] + self.l2 * w[j] / 2)
        for i in range(self.n_entries):
            column = &self.h[self.columns[i], 0]
            fit = 0
            for j in range(self.k):
                fit += w[j] * column[j]
            self.fitted[i] = max(fit, MIN_FIT_SHARE * self.values[i])
            ratio = self.values[i] / self.fitted[i]
            for j in range(self.k):
                self.gradient[j] -= ratio * column[j]
            if fit > 0:  # A column that no component has is no part of the problem.
                loss += self.values[i] * (log(ratio) - 1)
        return loss

    cdef double duality_gap(self, const double* w) noexcept nogil:
        """Return a bound, by convexity, on how far the loss can still fall from `w`.

        The minimum has `linear . w <= mass`, so no step can gain more than `mass` times the
        steepest descent for each unit of `linear`. Call `evaluate_loss` first.
        """
        cdef Py_ssize_t j
        cdef double gap = 0, mass = 0, steepest = 0
        for j in range(self.k):
            gap += w[j] * self.gradient[j]
            mass += w[j] * (self.linear[j] + self.l2 * w[j] - self.gradient[j])
            if self.linear[j] > 0:
                steepest = max(steepest, -self.gradient[j] / self.linear[j])
        return gap + mass * steepest

    cdef void fill_quadratic(self) noexcept nogil:
        """Give `quadratic` the gradient and Hessian at the point of the last `evaluate_loss`.

        The Hessian is the sum of `x / fit**2 * outer(column, column)` over the entries.
        """
        cdef Py_ssize_t i, j, k = self.k
        cdef double weight
        for i in range(self.n_entries):
            weight = sqrt(self.values[i]) / self.fitted[i]
            for j in range(k):
                self.weighted[i, j] = weight * self.h[self.columns[i], j]
        cdef const double* weighted = &self.weighted[0, 0]
        cdef double* hessian = &self.quadratic.hessian[0, 0]
        gemm(b"T", b"N", k, k, self.n_entries, weighted, k, weighted, k, 0, hessian, k)
        for j in range(k):
            self.quadratic.hessian[j, j] += self.l2
            self.quadratic.gradient[j] = self.gradient[j]

    cdef double line_search(
        self, const double* w, const double* direction, double slope
    ) noexcept nogil:
        """Return the share of `direction` to step by, or 0 if none lowers the loss enough.

        The step is halved until the loss falls by a tenth of what `slope` promises (Armijo's rule).
        """
        cdef Py_ssize_t i, j
        cdef double rise, ridge = 0, length = 1
        for j in range(self.k):
            ridge += self.l2 * direction[j] * direction[j] / 2
        for i in range(self.n_entries):
            self.changes[i] = 0
            for j in range(self.k):
                self.changes[i] += direction[j] * self.h[self.columns[i], j]
            self.changes[i] /= self.fitted[i]
        for _ in range(MAX_HALVINGS):
            # `rise` is the loss's height above its tangent, which needs no difference of totals.
            rise = ridge * length * length
            for i in range(self.n_entries):
                rise += self.values[i] * (
                    length * self.changes[i] - log1p(length * self.changes[i])
                )
            if rise <= -0.9 * length * slope:
                return length
            length /= 2
        return 0


def minimize_kl(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const double[:, ::1] h, double[::1] linear, double l2, double[:, ::1] rows,
):
    """Move each row w that is not yet near it to the minimum of the KL loss of CSR data.

    `h` is H transposed, and the columns must lie within it. For dense data, `columns` is None.
    `linear` holds the sums of `h`'s columns, plus the L1 penalty.
    """
    cdef Py_ssize_t row, i, n_rows = rows.shape[0]
    cdef bint is_dense = columns is None
    if row_starts.shape[0] != n_rows + 1 or not 0 < h.shape[1] == rows.shape[1] == linear.shape[0]:
        raise ValueError("the factors do not fit the data")
    lengths = np.diff(row_starts)
    cdef Py_ssize_t longest = lengths.max(initial=0)
    if row_starts[0] < 0 or lengths.min(initial=0) < 0 or row_starts[n_rows] > values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    if longest > h.shape[0] if is_dense else columns.shape[0] != values.shape[0]:
        raise ValueError("the columns do not fit the entries")
    cdef KlNewtonSolver solver = KlNewtonSolver(h, linear, l2, longest)
    with nogil:
        for row in range(n_rows):
            solver.n_entries = 0
            for i in range(row_starts[row], row_starts[row + 1]):
                solver.values[solver.n_entries] = values[i]
                solver.columns[solver.n_entries] = i - row_starts[row] if is_dense else columns[i]
                solver.n_entries += values[i] > 0
            solver.minimize(&rows[row, 0])
