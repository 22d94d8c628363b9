# The base of the kernels that a `Team` runs. Each module includes its own copy.

from cpython.pycapsule cimport PyCapsule_New

from threads.tasks cimport Jobs


cdef class Task:
    """Jobs that may run in any order, on any threads. A subclass sets `n_jobs`."""

    cdef Py_ssize_t n_jobs
    cdef Jobs jobs

    cdef void run_job(self, Py_ssize_t job, int thread) noexcept nogil:
        """Do one job. `thread` is the number of the thread in its team."""

    def capsule(self):
        """Return a pointer to the `Jobs`, which is valid as long as this object lives."""
        self.jobs = Jobs(run_task_job, <void*>self, self.n_jobs)
        return PyCapsule_New(&self.jobs, "fastvec.Jobs", NULL)


cdef void run_task_job(void* task, Py_ssize_t job, int thread) noexcept nogil:
    (<Task>task).run_job(job, thread)
