"""Counters by which the threads in a kernel share out jobs, and wait for each other's results."""

from libc.stdint cimport int64_t
from posix.time cimport nanosleep, timespec


cdef extern from * nogil:
    enum:
        ACQUIRE "__ATOMIC_ACQUIRE"
        RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_add "__atomic_fetch_add"(int64_t* value, int64_t step, int order)
    int64_t atomic_load "__atomic_load_n"(int64_t* value, int order)


cdef inline void wait_for(int64_t* counter, int64_t value, int max_spins) noexcept nogil:
    """Return once other threads have raised `counter` to `value`. Spin at first, and then sleep."""
    cdef timespec pause = timespec(0, 1000)
    cdef int n_spins = 0
    while atomic_load(counter, ACQUIRE) < value:
        n_spins += 1
        if n_spins > max_spins:
            nanosleep(&pause, NULL)
