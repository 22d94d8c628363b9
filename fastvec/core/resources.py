"""How many CPUs and how much memory this process may use.

joblib counts CPUs too, but it misses nested control groups, and a process that only queries vectors
does not import it.
"""

import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

from fastvec._native.common.cpu import set_variables

PROCESS_FOLDER = "/proc/self"
# Each of these limits all the threads of a process. Those of one library, such as
# OPENBLAS_NUM_THREADS, are often set to 1 to make room for other threads, and limit BLAS alone.
THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",
    "SLURM_CPUS_PER_TASK",
]


def usable_cpus() -> int:
    """Return the least that affinity, control groups and the environment allow."""
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [n_cpus or 1, *_cpu_quotas()]
    for name in set_variables(THREAD_VARIABLES):
        # OpenMP takes a list, whose first number is for the outermost threads.
        value = _users_environment(name).get(name, "").partition(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            limits.append(int(value))
    return min(limits)


@cache
def installed_memory() -> int:
    """Return the machine's memory in bytes, or the share of it that control groups allow."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups("memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _users_environment(name: str) -> Mapping[str, str]:
    """Return the environment in which to look up a variable.

    A Dask cluster on this machine sets OMP_NUM_THREADS=1 for its workers, together with
    MALLOC_TRIM_THRESHOLD_, and leaves both in the process that started it. The value that this
    process began with counts then.
    """
    has_cluster = "distributed.nanny" in sys.modules and "MALLOC_TRIM_THRESHOLD_" in os.environ
    if has_cluster and name == "OMP_NUM_THREADS" and os.environ.get(name) == "1":
        return _first_environment()
    return os.environ


@cache
def _first_environment() -> Mapping[str, str]:
    import psutil  # Dask depends on it

    return psutil.Process().environ()


@cache
def _cpu_quotas() -> list[int]:
    """Return how many CPUs' worth of time each control group with a quota allows."""
    quotas = []
    for group in _control_groups("cpu"):
        numbers = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2:
            quota, period = numbers
            quotas.append(math.ceil(quota / period))
    return quotas


def _control_groups(controller: str) -> Iterator[str]:
    """Yield the folder of this process's group and of each above it, in cgroups v1 and v2.

    Slurm and systemd put a limit on a group that is neither the process's own nor the root.
    """
    groups = {}  # by the type of the file system that shows them
    for line in _read(PROCESS_FOLDER, "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = group
    for line in _read(PROCESS_FOLDER, "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, options = source.partition(" ")[0], source.rpartition(" ")[2].split(",")
        if kind in groups and (kind == "cgroup2" or controller in options):
            # A container is shown only the part of the tree below `root`.
            root, folder = mount.split()[3:5]
            yield folder
            if f"{groups[kind]}/".startswith(f"{root.rstrip('/')}/"):
                for name in filter(None, groups[kind].removeprefix(root).split("/")):
                    folder = os.path.join(folder, name)
                    yield folder


def _numbers(folder: str, *names: str) -> list[int]:
    """Return the numbers in some files. "max" and -1, which mean no limit, are left out."""
    words = [word for name in names for word in _read(folder, name).split()]
    return [int(word) for word in words if word.isdecimal()]


def _read(folder: str, name: str) -> str:
    with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read())
    return ""
