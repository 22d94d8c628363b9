from cpython.exc cimport PyErr_CheckSignals


cdef inline int check_signals(Py_ssize_t position, Py_ssize_t* last) except -1 nogil:
    """Let Ctrl-C stop a scan that cannot be cut into jobs: of a mapped file, or one long text."""
    if position - last[0] > 1 << 25:
        last[0] = position
        with gil:
            PyErr_CheckSignals()
    return 0
