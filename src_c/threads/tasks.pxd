"""The form in which a `Team` gets jobs from a kernel in another module."""

ctypedef struct Jobs:  # `run(owner, job, thread)` must be called for each job below `count`.
    void (*run)(void* owner, Py_ssize_t job, int thread) noexcept nogil
    void* owner
    Py_ssize_t count
