"""A work and span profile, which finds a call's serial share without needing the cores.

The call runs with all its threads on whatever cores there are. Only CPU time is counted, so other
load on the machine matters little. `run_threads` and `map_threads` are wrapped, and the time that
their jobs spend without the GIL is scheduled again as if each thread had a core. The jobs of
a `thread_team` are timed one by one, and scheduled alike. All else is serial.
docs/benchmarks/threads.md says what this cannot see.
"""

import ctypes
import heapq
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any
from unittest import mock

from benchmarks.harness import in_new_process
from fastvec._native.threads.team import SPIN_MICROSECONDS
from fastvec.core import threads
from fastvec.core.threads import map_threads, run_threads, thread_team

SAMPLE_SECONDS = 0.002
# A team's helpers spin while they wait, which shared cores would distort. So these costs of a step
# are assumed: one for helpers that are spinning, and one for helpers that have gone to sleep.
STEP_SECONDS, WAKE_SECONDS = 5e-6, 1e-4

Prepare = Callable[[int], Callable[[], object]]
"""Takes `n_jobs`, loads the input, warms up, and returns the call to measure."""


@dataclass
class Site:
    """The totals, in seconds, of the parallel regions that one line of code opens."""

    calls: int = 0
    jobs: int = 0
    parallel: float = 0.0  # without the GIL
    gil: float = 0.0
    imbalance: float = 0.0  # the serial time that would cost as much as the idle threads do


@dataclass
class Profile:
    """Where a call's CPU time went, in seconds."""

    n_threads: int
    work: float = 0.0
    outside: float = 0.0
    sites: dict[str, Site] = field(default_factory=lambda: defaultdict(Site))
    lines: Counter[str] = field(default_factory=Counter)  # the calling thread's time outside jobs

    def serial_parts(self) -> dict[str, float]:
        """Return the serial seconds by kind. Start-up is what neither a job nor its caller used."""
        parallel, gil, imbalance = (
            sum(getattr(site, name) for site in self.sites.values())
            for name in ("parallel", "gil", "imbalance")
        )
        start_up = max(0.0, self.work - self.outside - parallel - gil)
        return {"outside": self.outside, "GIL": gil, "start-up": start_up, "imbalance": imbalance}

    @property
    def serial_share(self) -> float:
        return sum(self.serial_parts().values()) / self.work

    @property
    def projected_seconds(self) -> float:
        """The time with a core for each thread, by Amdahl's law."""
        return self.work * (self.serial_share + (1 - self.serial_share) / self.n_threads)

    def report(self, n_rows: int = 15) -> str:
        """Return the totals, the most serial regions, and the costliest lines outside jobs."""
        parts = (f"{name} {part / self.work:.1%}" for name, part in self.serial_parts().items())
        rows = [
            f"{self.n_threads} threads: {self.work:.3f} s of work, "
            f"{self.serial_share:.1%} serial ({', '.join(parts)})",
            "   calls     jobs  parallel ms   GIL ms  imbalance ms  region",
        ]
        sites = sorted(self.sites.items(), key=lambda item: -item[1].gil - item[1].imbalance)
        rows += [
            f"{site.calls:8} {site.jobs:8} {1e3 * site.parallel:12.1f} {1e3 * site.gil:8.1f} "
            f"{1e3 * site.imbalance:13.1f}  {name}"
            for name, site in sites[:n_rows]
        ]
        rows.append("      ms  the calling thread outside jobs, sampled")
        rows += [f"{1e3 * part:8.1f}  {line}" for line, part in self.lines.most_common(n_rows)]
        return "\n".join(rows)


@dataclass
class Strand:
    """Code that runs in order: the measured call itself, or one job."""

    site: Site | None = None  # the innermost open region
    clock: float = 0.0  # the critical path so far, of time without the GIL
    parallel: float = 0.0  # all time without the GIL, including that of the jobs it waited for


class Schedule:
    """Gives a region's jobs, in order, to whichever of its threads would be free first."""

    def __init__(self, caller: Strand, n_threads: int) -> None:
        self._caller = caller
        self._free_at = [caller.clock] * n_threads

    def wait_for(self, job: Strand, submitted_at: float) -> None:
        """Place a finished job, and move the caller's clock to its end."""
        end = max(self._free_at[0], submitted_at) + job.clock
        heapq.heapreplace(self._free_at, end)
        self._caller.clock = max(self._caller.clock, end)
        self._caller.parallel += job.parallel


class Tracer:
    """Stands in for `run_threads`, `map_threads` and `thread_team`, and fills a `Profile`."""

    def __init__(self, n_threads: int) -> None:
        self.profile = Profile(n_threads)
        self._seconds_without_gil = _open_gil_clock()
        self._root = Strand()
        self._local = threading.local()
        self._unsampled = 0.0
        self._is_switching = False
        self._extra_work = 0.0  # the assumed cost of teams' steps, less the cost of tracing them

    def trace(self, call: Callable[[], object], with_lines: bool) -> Profile:
        """Run `call` on the main thread, and return its profile. The stand-ins stay in place."""
        _replace_everywhere("run_threads", self._run_threads)
        _replace_everywhere("map_threads", self._map_threads)
        _replace_everywhere("thread_team", self._thread_team)
        signal.signal(signal.SIGPROF, self._sample)
        start = time.process_time()
        with self._running(self._root):
            signal.setitimer(signal.ITIMER_PROF, SAMPLE_SECONDS * with_lines, SAMPLE_SECONDS)
            try:
                result = call()  # Freeing the result is no part of the call.
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        self.profile.work = time.process_time() - start + self._extra_work
        del result
        return self.profile

    def _switch(self, strand: Strand | None) -> Strand | None:
        """Charge this thread's time since the last switch to its strand, and return that strand.

        The thread goes on with `strand`. None stands for the machinery of the threads themselves.
        """
        self._is_switching = True
        now, free_now = time.thread_time(), self._seconds_without_gil()
        previous, then, free_then = getattr(self._local, "state", (None, 0.0, 0.0))
        self._local.state = strand, now, free_now
        seconds, free = now - then, free_now - free_then
        if previous is self._root:
            self._unsampled += seconds
        if previous and previous.site:
            previous.clock += free
            previous.parallel += free
            previous.site.parallel += free
            previous.site.gil += seconds - free
        elif previous:
            self.profile.outside += seconds
        self._is_switching = False
        return previous

    @contextmanager
    def _running(self, strand: Strand | None) -> Iterator[None]:
        previous = self._switch(strand)
        try:
            yield
        finally:
            self._switch(previous)

    def _sample(self, signal_number: int, frame: FrameType | None) -> None:
        """Charge the calling thread's own time since the last sample to the line that it is on."""
        if not self._is_switching and self._local.state[0] is self._root:
            self._switch(self._root)
            self.profile.lines[_describe(frame)] += self._unsampled
            self._unsampled = 0.0

    @contextmanager
    def _region(self, n_threads: int) -> Iterator[tuple[Strand, Site, Schedule]]:
        """Open a region. The imbalance of nested regions is charged to the outermost."""
        caller = self._switch(None) or Strand()
        site = self.profile.sites[_describe(sys._getframe())]
        site.calls += 1
        outer, clock, parallel = caller.site, caller.clock, caller.parallel
        caller.site = site
        try:
            yield caller, site, Schedule(caller, n_threads)
        finally:
            self._switch(caller)
            caller.site = outer
            if outer is None:
                self._charge_imbalance(site, caller.clock - clock, caller.parallel - parallel)

    def _charge_imbalance(self, site: Site, span: float, work: float) -> None:
        n = self.profile.n_threads
        site.imbalance += max(0.0, n * span - work) / max(n - 1, 1)

    def _traced(self, work: Callable[..., Any], site: Site) -> Callable[..., tuple[Any, Strand]]:
        """Return a function that gives the result of `work` with the strand that computed it."""

        def run_job(*arguments: Any) -> tuple[Any, Strand]:
            site.jobs += 1
            strand = Strand(site)
            previous = self._switch(strand)
            try:
                return work(*arguments), strand
            finally:
                self._switch(previous)

        return run_job

    def _run_threads(self, work: Callable[..., Any], jobs: Sequence[Any], n_threads: int) -> Any:
        if n_threads == 1 or len(jobs) <= 1:
            return run_threads(work, jobs, n_threads)
        with self._region(n_threads) as (caller, site, schedule):
            pairs = run_threads(self._traced(work, site), jobs, n_threads)
            start = caller.clock
            for _, job in pairs:
                schedule.wait_for(job, start)
            return [result for result, _ in pairs]

    @contextmanager
    def _map_threads(
        self, work: Callable[..., Any], jobs: Iterable[Any], states: Sequence[Any]
    ) -> Iterator[Iterator[Any]]:
        if len(states) == 1:
            with map_threads(work, jobs, states) as results:
                yield results
            return
        submitted: deque[float] = deque()
        remaining = iter(jobs)

        def draw_job() -> Any:
            with self._running(caller):
                job = next(remaining, submitted)
            submitted.append(caller.clock)
            return job

        def draw_jobs() -> Iterator[Any]:
            while (job := draw_job()) is not submitted:
                yield job

        def unpack(pairs: Iterator[tuple[Any, Strand]]) -> Iterator[Any]:
            while True:
                with self._running(None):
                    result, job = next(pairs, (None, None))
                if job is None:
                    return
                schedule.wait_for(job, submitted.popleft())
                yield result

        with (
            self._region(len(states)) as (caller, site, schedule),
            map_threads(self._traced(work, site), draw_jobs(), states) as pairs,
            self._running(caller),
        ):
            yield unpack(pairs)

    @contextmanager
    def _thread_team(self, n_threads: int) -> Iterator[Any]:
        """Start real helpers, so that their cost counts, but run every job on this thread."""
        if n_threads == 1:
            with thread_team(1) as team:
                yield team
            return
        schedule_jobs = ctypes.CDLL(None).schedule_jobs
        open_capsule = ctypes.pythonapi.PyCapsule_GetPointer
        open_capsule.restype = ctypes.c_void_p
        last_end = time.thread_time()

        def run(*tasks: Any) -> None:
            nonlocal last_end
            caller = self._switch(None) or Strand()
            start = self._local.state[1]
            loads = (ctypes.c_double * n_threads)()
            for task in tasks:
                jobs = open_capsule(ctypes.py_object(task.capsule()), b"fastvec.Jobs")
                schedule_jobs(ctypes.c_void_p(jobs), loads, n_threads)
            work = sum(loads)
            site = self.profile.sites[_describe(sys._getframe())]
            site.calls += 1
            site.parallel += work
            caller.parallel += work
            caller.clock += max(loads)
            if caller.site is None:
                self._charge_imbalance(site, max(loads), work)
            is_asleep = start - last_end > 1e-6 * SPIN_MICROSECONDS
            self._switch(caller)
            last_end = self._local.state[1]
            tracing = last_end - start - work
            self._extra_work += (WAKE_SECONDS if is_asleep else STEP_SECONDS) - tracing

        with thread_team(n_threads):
            yield SimpleNamespace(run=run)


def _replace_everywhere(name: str, replacement: object) -> None:
    """Replace a function of `fastvec.core.threads`, also in the modules that have imported it."""
    current = getattr(threads, name)
    for module in list(sys.modules.values()):
        namespace = getattr(module, "__dict__", {})
        if namespace is not globals() and namespace.get(name) is current:
            namespace[name] = replacement


def _describe(frame: FrameType | None) -> str:
    """Return the innermost line of fastvec or of a benchmark that led to `frame`."""
    while frame:
        module = frame.f_globals.get("__name__", "")
        is_ours = module.startswith(("fastvec", "benchmarks"))
        if is_ours and module not in (__name__, threads.__name__):
            return f"{module}:{frame.f_lineno} {frame.f_code.co_name}"
        frame = frame.f_back
    return "elsewhere"


def _build_gil_clock(folder: str) -> str:
    """Compile the library to preload, and return its path."""
    source, kernels = Path(__file__).with_name("gil_clock.pyx"), Path(__file__).parents[2] / "src_c"
    translated, library = f"{folder}/gil_clock.c", f"{folder}/gil_clock.so"
    subprocess.check_call([sys.executable, "-m", "cython", "-I", kernels, source, "-o", translated])
    flags = "-O2", "-shared", "-fPIC", "-I", sysconfig.get_path("include")
    subprocess.check_call(["cc", *flags, translated, "-o", library, "-ldl"])
    return library


def _open_gil_clock() -> Callable[[], float]:
    """Return the preloaded function that gives a thread's CPU time without the GIL."""
    dropping, holding = ctypes.CDLL(None), ctypes.PyDLL(None)
    dropping.note_drop()
    if not holding.note_take():
        raise RuntimeError("this Python does not signal when it takes and drops the GIL")
    holding.seconds_without_gil.restype = ctypes.c_double
    return holding.seconds_without_gil


def _trace(prepare: Prepare, n_threads: int, repeats: int, with_lines: bool) -> Profile:
    with mock.patch.object(threads, "usable_cpus", partial(int, n_threads)):
        call = prepare(n_threads)
        profiles = [Tracer(n_threads).trace(call, with_lines) for _ in range(repeats)]
    profiles.sort(key=lambda profile: profile.serial_share)
    return profiles[repeats // 2]


def profile(prepare: Prepare, n_threads: int, repeats: int = 1, with_lines: bool = True) -> Profile:
    """Profile a call in a new process, and return the run with the median serial share.

    BLAS is held to one thread, so a BLAS call outside a region counts as serial. Imports are
    serial too, so `prepare` should warm the call up. Sampling `with_lines` adds a little too.
    """
    with tempfile.TemporaryDirectory() as folder:
        library = _build_gil_clock(folder)
        with mock.patch.dict(os.environ, LD_PRELOAD=library, OPENBLAS_NUM_THREADS="1"):
            return in_new_process(_trace, prepare, n_threads, repeats, with_lines)
