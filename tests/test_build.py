"""The build, under the flags that users and distributions put in their environment."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastvec._native.common.cpu import instruction_sets

ROOT = Path(__file__).parent.parent
# It stands in for the kernels, which take minutes to build. Its loop invites the widest registers.
PROBE = """
#include "simd.h"
int lanes(void) { return LANES; }
int is_nan(float x) { return x != x; }
float rounded(float x) { return v_round(v_fill(x))[0]; }
void add(float *a, float *b, int n) { for (int i = 0; i < n; i++) a[i] += b[i] * b[i]; }
void dot(vint *x) { x[0] = v_dot_bytes(x[0], x[1], x[2]); }
uint64_t shift(uint64_t x, int n) { return x << n | highest_bit(x); }
"""
BUILD = """
import runpy, setuptools, Cython.Build
from pathlib import Path

def translate(modules, **options):
    modules[-1].sources = ["linalg/cosine.c"]
    return modules[-1:]

Cython.Build.cythonize = translate
runpy.run_path("setup.py", run_name="__main__")
"""


def build(folder, **environment):
    """Return the machine code of the probe for each instruction set, built by setup.py."""
    for name in ("src_c/common", "src_c/linalg", "linalg"):
        (folder / name).mkdir(parents=True)
    (folder / "src_c/linalg/cosine.pyx").touch()
    (folder / "linalg/cosine.c").write_text(PROBE)
    shutil.copy(ROOT / "setup.py", folder)
    shutil.copy(ROOT / "src_c/common/simd.h", folder / "src_c/common")
    command = [sys.executable, "-c", BUILD, "-q", "build_ext", "--build-lib", "lib"]
    subprocess.run(
        command, cwd=folder, env=os.environ | {"FASTVEC_BUILD_ISA": ""} | environment, check=True
    )
    return {
        path.parents[1].name: subprocess.check_output(["objdump", "-d", path.name], cwd=path.parent)
        for path in folder.glob("lib/**/*.so")
    }


pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it reads x86 instructions"
)


def test_a_development_build_has_only_the_instruction_set_that_import_picks(tmp_path):
    pytest.importorskip("Cython")
    assert list(build(tmp_path, FASTVEC_BUILD_ISA="host")) == instruction_sets()[:1]


def test_flags_from_the_environment_do_not_change_the_kernels(tmp_path):
    pytest.importorskip("Cython")
    flags = "-march=skylake-avx512 -mavx512vbmi -mbmi2 -mlzcnt -Ofast -ffast-math -mfpmath=387"
    plain = build(tmp_path / "plain", CFLAGS="-O2", LDFLAGS="")
    assert build(tmp_path / "tuned", CFLAGS=flags, LDFLAGS="-ffast-math") == plain
    assert b"vpdpbusd" in plain["avx512"]
    assert b"%ymm" in plain["avx2"]
    assert not re.search(b"vpdpbusd|%zmm", plain["avx2"])
    assert not re.search(b"%[yz]mm|shlx|lzcnt", plain["baseline"])
