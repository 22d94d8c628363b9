# cython: language_level=3
"""A library for LD_PRELOAD that counts the CPU time for which each thread holds the GIL.

CPython signals one condition variable whenever a thread takes the GIL, and another whenever it
drops it. Wrapping `pthread_cond_signal` therefore sees every change, whatever code makes it. The
library is never imported, so it uses no Python object.
"""

from libc.stdlib cimport calloc
from posix.dlfcn cimport dlsym
from posix.time cimport CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec

from threads.tasks cimport Jobs


cdef extern from "<dlfcn.h>" nogil:
    void* RTLD_NEXT

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_cond_t:
        pass
    ctypedef unsigned int pthread_key_t
    int pthread_key_create(pthread_key_t* key, void* destructor)
    void* pthread_getspecific(pthread_key_t key)
    int pthread_setspecific(pthread_key_t key, void* value)

ctypedef int (*Signal)(pthread_cond_t*) noexcept nogil

ctypedef struct Clock:  # of one thread
    pthread_cond_t* last_signalled
    double taken_at
    double seconds_held

cdef Signal original
cdef pthread_key_t clock_key
cdef pthread_cond_t* on_take
cdef pthread_cond_t* on_drop


cdef double thread_time() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef Clock* own_clock() noexcept nogil:
    if pthread_getspecific(clock_key) == NULL:
        pthread_setspecific(clock_key, calloc(1, sizeof(Clock)))
    return <Clock*>pthread_getspecific(clock_key)


cdef public int pthread_cond_signal(pthread_cond_t* condition) noexcept nogil:
    global original
    if original == NULL:  # The first call comes while Python starts, and so has one thread.
        original = <Signal>dlsym(RTLD_NEXT, "pthread_cond_signal")
        pthread_key_create(&clock_key, NULL)
    cdef Clock* clock = own_clock()
    clock.last_signalled = condition
    if condition == on_take:
        clock.taken_at = thread_time()
    cdef int status = original(condition)
    if condition == on_drop:
        clock.seconds_held += thread_time() - clock.taken_at
    return status


cdef public void note_drop() noexcept nogil:
    """Find the variable that signals a drop. Call this first, and without the GIL."""
    global on_drop
    on_drop = own_clock().last_signalled


cdef public bint note_take() noexcept nogil:
    """Find the variable that signals a take, and return whether both are known. Hold the GIL."""
    global on_take
    cdef Clock* clock = own_clock()
    on_take = clock.last_signalled
    clock.taken_at = thread_time()
    clock.seconds_held = 0
    return on_take != NULL and on_drop != NULL and on_take != on_drop


cdef public double seconds_without_gil() noexcept nogil:
    """Return the calling thread's CPU time without the GIL. The caller must hold the GIL."""
    return own_clock().taken_at - own_clock().seconds_held


cdef public void schedule_jobs(const Jobs* jobs, double* loads, int n_threads) noexcept nogil:
    """Run the jobs in turn, and add each one's time to the least of `n_threads` loads."""
    cdef double end, start = thread_time()
    cdef Py_ssize_t job
    cdef int thread, other
    for job in range(jobs.count):
        thread = 0
        for other in range(1, n_threads):
            if loads[other] < loads[thread]:
                thread = other
        jobs.run(jobs.owner, job, thread)
        end = thread_time()
        loads[thread] += end - start
        start = end
