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
    """Return how many CPUs to use: the fewest that affinity, cgroups and the environment allow."""
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [n_cpus or 1, *_cpu_quotas()]
    for name in set_variables(THREAD_VARIABLES):
        # OpenMP takes a list, whose first number is for the outermost threads.
        value = _environment_set_by_user(name).get(name, "").partition(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            limits.append(int(value))
    return min(limits)


@cache
def installed_memory() -> int:
    """Return the machine's memory in bytes, or the share of it that control groups allow."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroup_folders("memory"):
        limits += _read_limits(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _environment_set_by_user(name: str) -> Mapping[str, str]:
    """Return the environment that holds the user's own value of the variable `name`.

    A Dask cluster on this machine sets OMP_NUM_THREADS=1 for its workers, together with
    MALLOC_TRIM_THRESHOLD_, and leaves both in the process that started it. In that case the user's
    value is the one that this process began with.
    """
    has_cluster = "distributed.nanny" in sys.modules and "MALLOC_TRIM_THRESHOLD_" in os.environ
    if has_cluster and name == "OMP_NUM_THREADS" and os.environ.get(name) == "1":
        return _environment_at_start()
    return os.environ


@cache
def _environment_at_start() -> Mapping[str, str]:
    """Return the environment variables that this process was started with."""
    import psutil  # It is installed, since Dask depends on it.

    return psutil.Process().environ()


@cache
def _cpu_quotas() -> list[int]:
    """Return how many CPUs' worth of time each control group with a quota allows."""
    quotas = []
    for group in _cgroup_folders("cpu"):
        numbers = _read_limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2:
            quota, period = numbers
            quotas.append(math.ceil(quota / period))
    return quotas


def _cgroup_folders(controller: str) -> Iterator[str]:
    """Yield the folders of this process's control group and of its ancestors, from the root down.

    `controller` is "cpu" or "memory". Both cgroups v1 and v2 are searched. The ancestors matter, as
    Slurm and systemd put a limit on a group that is neither the process's own nor the root.
    """
    group_paths = {}  # by the type of file system: "cgroup" for v1, and "cgroup2"
    for line in _read_text(PROCESS_FOLDER, "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group_paths["cgroup" if controllers else "cgroup2"] = group
    for line in _read_text(PROCESS_FOLDER, "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        fs_type = source.partition(" ")[0]
        options = source.rpartition(" ")[2].split(",")
        if fs_type in group_paths and (fs_type == "cgroup2" or controller in options):
            # A container is shown only the part of the tree below `root`.
            root, folder = mount.split()[3:5]
            yield folder
            group = group_paths[fs_type]
            if f"{group}/".startswith(f"{root.rstrip('/')}/"):
                for name in filter(None, group.removeprefix(root).split("/")):
                    folder = os.path.join(folder, name)
                    yield folder


def _read_limits(folder: str, *names: str) -> list[int]:
    """Return the integers in a cgroup's files, leaving out "max" and -1, which mean no limit."""
    words = [word for name in names for word in _read_text(folder, name).split()]
    return [int(word) for word in words if word.isdecimal()]


def _read_text(folder: str, name: str) -> str:
    """Return a file's text, or an empty string if it cannot be read."""
    with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read())
    return ""
