"""Threads that wait without the GIL for the short parallel steps of a long loop.

A step may take less time than it takes to wake a thread, or to pass the GIL round. So the helpers
stay in `serve`, and spin for a moment before they sleep. A thread waits only for jobs that another
has begun, so a step never depends on a helper that has no core.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from common.atomics cimport ACQUIRE, RELEASE, atomic_add, atomic_load, wait_for
from threads.tasks cimport Jobs


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_mutex_init(pthread_mutex_t* mutex, void* attributes)
    int pthread_mutex_destroy(pthread_mutex_t* mutex)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_cond_init(pthread_cond_t* condition, void* attributes)
    int pthread_cond_destroy(pthread_cond_t* condition)
    int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex)
    int pthread_cond_broadcast(pthread_cond_t* condition)
    bint compare_and_swap "__sync_bool_compare_and_swap"(int64_t* value, int64_t old, int64_t new)

cpdef enum:
    SPIN_MICROSECONDS = 200  # before an idle helper sleeps

cdef enum:
    MAX_TASKS = 4
    MAX_SPINS = 200000  # before the caller sleeps while it waits for the last jobs
    SIGNAL_MICROSECONDS = 50000  # between two looks for Ctrl-C
    NO_JOB = -1


cdef inline int64_t microseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1000000 + now.tv_nsec // 1000


@cython.final
cdef class Team:
    """One thread that calls `run`, and any number of helpers that call `serve`."""

    cdef Jobs[MAX_TASKS] tasks  # of the current step, which has the jobs from `first_job` on
    cdef int64_t first_job
    cdef int64_t n_published, n_taken, n_finished  # Jobs are numbered through all steps.
    cdef bint is_closed
    cdef pthread_mutex_t mutex  # guards `is_closed` and the rise of `n_published`
    cdef pthread_cond_t has_news

    def __cinit__(self):
        pthread_mutex_init(&self.mutex, NULL)
        pthread_cond_init(&self.has_news, NULL)

    def __dealloc__(self):
        pthread_cond_destroy(&self.has_news)
        pthread_mutex_destroy(&self.mutex)

    def run(self, *tasks):
        """Do all jobs of some `Task`s, which start in the order given, and wait for their end."""
        cdef int64_t job, last_look
        cdef int64_t n_jobs = 0
        cdef Py_ssize_t i
        if len(tasks) > MAX_TASKS:
            raise ValueError(f"a step has at most {MAX_TASKS} tasks; got {len(tasks)}")
        for i, task in enumerate(tasks):
            self.tasks[i] = (<Jobs*>PyCapsule_GetPointer(task.capsule(), "fastvec.Jobs"))[0]
            n_jobs += self.tasks[i].count
        self.first_job = self.n_published
        with nogil:
            pthread_mutex_lock(&self.mutex)
            atomic_add(&self.n_published, n_jobs, RELEASE)
            pthread_mutex_unlock(&self.mutex)
            if n_jobs > 1:
                pthread_cond_broadcast(&self.has_news)
            last_look = microseconds()
            try:
                while (job := self.take_job()) != NO_JOB:
                    self.run_job(job, 0)
                    if microseconds() - last_look > SIGNAL_MICROSECONDS:
                        last_look = microseconds()
                        with gil:
                            PyErr_CheckSignals()
            finally:
                while self.take_job() != NO_JOB:  # Ctrl-C cancels the waiting jobs.
                    atomic_add(&self.n_finished, 1, RELEASE)
                wait_for(&self.n_finished, self.n_published, MAX_SPINS)

    def serve(self, int thread):
        """Help with every step until `close`. Each helper has its own number, from 1 on."""
        cdef int64_t job
        with nogil:
            while self.wait_for_jobs():
                while (job := self.take_job()) != NO_JOB:
                    self.run_job(job, thread)

    def close(self):
        """Tell the helpers to return from `serve`."""
        with nogil:
            pthread_mutex_lock(&self.mutex)
            self.is_closed = True
            pthread_mutex_unlock(&self.mutex)
            pthread_cond_broadcast(&self.has_news)

    cdef inline bint has_jobs(self) noexcept nogil:
        return atomic_load(&self.n_taken, ACQUIRE) < atomic_load(&self.n_published, ACQUIRE)

    cdef bint wait_for_jobs(self) noexcept nogil:
        """Return True once there are jobs to take, or False once the team is closed."""
        cdef int64_t start = microseconds()
        cdef bint is_open
        while microseconds() - start < SPIN_MICROSECONDS:
            if self.has_jobs():
                return True
        pthread_mutex_lock(&self.mutex)
        while not (self.is_closed or self.has_jobs()):
            pthread_cond_wait(&self.has_news, &self.mutex)
        is_open = not self.is_closed
        pthread_mutex_unlock(&self.mutex)
        return is_open

    cdef int64_t take_job(self) noexcept nogil:
        """Return the next job, or `NO_JOB`. Its step, and so `tasks`, lasts until it is done."""
        cdef int64_t job
        while True:
            job = atomic_load(&self.n_taken, ACQUIRE)
            if job >= atomic_load(&self.n_published, ACQUIRE):
                return NO_JOB
            if compare_and_swap(&self.n_taken, job, job + 1):
                return job

    cdef void run_job(self, int64_t job, int thread) noexcept nogil:
        cdef Jobs* task = self.tasks
        job -= self.first_job
        while job >= task.count:
            job -= task.count
            task += 1
        task.run(task.owner, job, thread)
        atomic_add(&self.n_finished, 1, RELEASE)
