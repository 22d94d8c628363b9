/* A library for LD_PRELOAD that counts the CPU time for which each thread holds the GIL.
It also times the jobs of a team, which Python could not do without slowing them.

CPython signals one condition variable whenever a thread takes the GIL, and another whenever it
drops it. Wrapping `pthread_cond_signal` therefore sees every change, whatever code makes it.
*/
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

static pthread_cond_t *on_take, *on_drop;
static __thread pthread_cond_t *last_signalled;
static __thread double taken_at, seconds_held;

static double thread_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int pthread_cond_signal(pthread_cond_t *condition) {
    static int (*original)(pthread_cond_t *);
    if (!original) original = dlsym(RTLD_NEXT, "pthread_cond_signal");
    last_signalled = condition;
    if (condition == on_take) taken_at = thread_time();
    int status = original(condition);
    if (condition == on_drop) seconds_held += thread_time() - taken_at;
    return status;
}

/* The two variables are found by calling these in turn: the first without the GIL, and the second
with it. */
void note_drop(void) { on_drop = last_signalled; }

int note_take(void) {
    on_take = last_signalled;
    taken_at = thread_time();
    seconds_held = 0;
    return on_take && on_drop && on_take != on_drop;
}

/* Return the calling thread's CPU time without the GIL. The caller must hold the GIL. */
double seconds_without_gil(void) { return taken_at - seconds_held; }

/* This is `Jobs` of src_c/threads/tasks.pxd. */
typedef struct {
    void (*run)(void *owner, long job, int thread);
    void *owner;
    long count;
} Jobs;

/* Run the jobs in turn, and add each one's time to the least of `n_threads` loads. */
void schedule_jobs(const Jobs *jobs, double *loads, int n_threads) {
    double start = thread_time();
    for (long job = 0; job < jobs->count; job++) {
        int thread = 0;
        for (int other = 1; other < n_threads; other++)
            if (loads[other] < loads[thread]) thread = other;
        jobs->run(jobs->owner, job, thread);
        double end = thread_time();
        loads[thread] += end - start;
        start = end;
    }
}
