"""Limits on CPUs and memory, from the environment and from control groups."""

import os
import sys
import types

import joblib
import pytest

from fastvec.core import resources
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_bytes

NO_V1_LIMIT = 9223372036854771712


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A machine of 64 CPUs. Call it to describe its control groups."""

    def describe(groups, mounts, files):
        (tmp_path / "cgroup").write_text(groups)
        lines = (
            f"30 20 0:26 {root} {tmp_path}/{at} rw shared:4 - {kind}\n" for root, at, kind in mounts
        )
        (tmp_path / "mountinfo").write_text("".join(lines))
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    def forget():
        resources._cpu_quotas.cache_clear()
        resources._environment_at_start.cache_clear()
        resources.installed_memory.cache_clear()

    for name in [*resources.THREAD_VARIABLES, "MALLOC_TRIM_THRESHOLD_"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(resources, "PROCESS_FOLDER", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    forget()
    yield describe
    forget()


@pytest.mark.usefixtures("host")
@pytest.mark.parametrize("name", resources.THREAD_VARIABLES)
def test_the_environment_limits_the_default(monkeypatch, name):
    for value, expected in {"3": 3, " 4,2": 4, "999": 64, "": 64, "0": 64, "all": 64}.items():
        monkeypatch.setenv(name, value)
        assert [count_threads(n) for n in (-1, -2, 5)] == [expected, expected - 1, 5]


def test_joblibs_workers_share_the_cpus():
    with joblib.parallel_backend("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(count_threads)(-1) for _ in range(2)) == [1, 1]


@pytest.mark.usefixtures("host")
@pytest.mark.parametrize(("at_start", "expected"), [({}, 64), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_what_dask_sets_for_its_workers_does_not_limit_the_client(monkeypatch, at_start, expected):
    monkeypatch.setattr(pytest.importorskip("psutil").Process, "environ", lambda _: at_start)
    monkeypatch.setitem(sys.modules, "distributed.nanny", types.ModuleType("nanny"))
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_threads(-1) == expected


@pytest.mark.parametrize("limited", ["", "slurm/", "slurm/job/", "slurm/job/step/"])
def test_a_limit_at_any_level_of_cgroups_v2(host, limited):
    files = {"v2/slurm/job/step/cpu.max": "max 100000", "v2/slurm/job/step/memory.max": "max"}
    files |= {"v2/slurm/cpu.max": "800000 100000", "v2/slurm/other/memory.max": 5}
    files |= {f"v2/{limited}cpu.max": "250000 100000", f"v2/{limited}memory.max": 12345}
    host("0::/slurm/job/step\n", [("/", "v2", "cgroup2 cgroup2 rw")], files)
    assert (count_threads(-1), resources.installed_memory()) == (3, 12345)


@pytest.mark.parametrize(("root", "job"), [("/", "docker/job"), ("/docker", "job")])
def test_a_limit_above_the_process_in_cgroups_v1(host, root, job):
    host(
        "5:cpuset:/\n4:memory:/docker/job/step\n2:cpu,cpuacct:/docker/job/step\n0::/\n",
        [(root, "cpu", "cgroup cgroup rw,cpu,cpuacct"), (root, "memory", "cgroup none rw,memory")],
        {
            f"cpu/{job}/cpu.cfs_quota_us": 200000,
            f"cpu/{job}/cpu.cfs_period_us": 100000,
            f"cpu/{job}/step/cpu.cfs_quota_us": -1,
            f"cpu/{job}/step/cpu.cfs_period_us": 100000,
            f"memory/{job}/memory.limit_in_bytes": 4 * 10**8,
            f"memory/{job}/step/memory.limit_in_bytes": NO_V1_LIMIT,
        },
    )
    assert (count_threads(-1), resources.installed_memory()) == (2, 4 * 10**8)
    assert [check_bytes("max_memory", x, 10) for x in ("1GB", "50MB")] == [2 * 10**8, 5 * 10**7]
