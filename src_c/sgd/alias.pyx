"""The alias table from which negative samples are drawn in constant time."""

import numpy as np

from libc.stdint cimport UINT32_MAX, int32_t, uint32_t


def alias_table(const double[::1] probabilities):
    """Return a row of `(threshold, alias)` for each probability, by Vose's method (1991).

    To draw, pick a row uniformly; keep it if 32 random bits are below its threshold, and
    otherwise take its alias.
    """
    cdef Py_ssize_t i, n = probabilities.shape[0], n_light = 0, first_heavy = n
    cdef int32_t light, heavy
    result = np.empty((n, 2), np.uint32)
    cdef uint32_t[:, ::1] table = result
    cdef double[::1] mass = np.multiply(probabilities, n)
    # Rows with a mass below 1 are stacked from the front, and the others from the back.
    cdef int32_t[::1] stacks = np.empty(n, np.int32)
    with nogil:
        for i in range(n):
            table[i, 0] = UINT32_MAX
            table[i, 1] = i
            if mass[i] < 1:
                stacks[n_light] = i
                n_light += 1
            else:
                first_heavy -= 1
                stacks[first_heavy] = i
        # Each light row is topped up to a mass of 1 from a heavy row, which becomes its alias.
        while n_light and first_heavy < n:
            n_light -= 1
            light, heavy = stacks[n_light], stacks[first_heavy]
            table[light, 0] = <uint32_t>(max(mass[light], 0) * UINT32_MAX)
            table[light, 1] = heavy
            mass[heavy] -= 1 - mass[light]
            if mass[heavy] < 1:
                first_heavy += 1
                stacks[n_light] = heavy
                n_light += 1
    return result
