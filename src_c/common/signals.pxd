"""Ctrl-C during a long loop without the GIL."""

from cpython.exc cimport PyErr_CheckSignals


cdef inline int check_signals(Py_ssize_t position, Py_ssize_t* last) except -1 nogil:
    """Raise `KeyboardInterrupt` if Ctrl-C was pressed, looking once for every 32 MiB scanned.

    This is for a scan that cannot be cut into jobs. `position` is the current byte, and `last`
    holds the position of the previous look.
    """
    if position - last[0] > 1 << 25:
        last[0] = position
        with gil:
            PyErr_CheckSignals()
    return 0
