"""Build the kernels: `src_c/*.pyx` once, and `src_c/vector/*.pyx` once per instruction set."""

import os
import platform
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("src_c")
GENERATED = Path("build/cython")
PACKAGE = "fastvec._native"

# No -march=native and no -ffast-math: a wheel must run anywhere, and NaN must stay NaN.
FLAGS = [
    "-O3",
    "-g0",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-ffp-contract=fast",
    "-Wno-unused-function",
]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni", "-mprfchw"]
TARGET = sysconfig.get_platform()
if TARGET.endswith("universal2"):  # macOS: the flags of the two architectures do not mix
    TARGET = platform.machine()
    os.environ["ARCHFLAGS"] = f"-arch {TARGET}"
if TARGET.endswith("x86_64"):
    INSTRUCTION_SETS = {"avx512": AVX512, "avx2": AVX2, "baseline": []}
elif TARGET.endswith(("aarch64", "arm64")):
    INSTRUCTION_SETS = {"neon": ["-DFASTVEC_NEON"], "baseline": []}
else:
    INSTRUCTION_SETS = {"baseline": []}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extension(name: str, sources: list[Path], flags: list[str]) -> Extension:
    return Extension(
        f"{PACKAGE}.{name}",
        list(map(str, sources)),
        include_dirs=[str(SOURCES)],
        depends=[str(SOURCES / "simd.h")],
        extra_compile_args=[*FLAGS, *flags],
    )


def variant(module: Extension, isa: str) -> Extension:
    """Return a module's build for one instruction set, which needs an object file of its own."""
    translated = Path(module.sources[0])
    alias = translated.with_name(f"{translated.stem}_{isa}.c")
    if not alias.exists():
        alias.write_text(f'#include "{translated.name}"\n')
    built = extension(f"{isa}.{translated.stem}", [alias], INSTRUCTION_SETS[isa])
    built.depends.append(str(translated))
    return built


def extensions() -> list[Extension]:
    sources = sorted(SOURCES.rglob("*.pyx"))
    vectorised = {f"{PACKAGE}.{path.stem}" for path in sources if path.parent != SOURCES}
    # Memoryview support is compiled once, not into every module: that halves the build.
    # Cython also enters it in sys.modules under its last name, which must shadow nobody's module.
    runtime = extension("_fastvec_cython", [], [])
    translated = cythonize(
        [runtime, *(extension(path.stem, [path], []) for path in sources)],
        build_dir=str(GENERATED),
        include_path=[str(SOURCES)],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=runtime.name,
    )
    plain = [module for module in translated if module.name not in vectorised]
    return plain + [
        variant(module, isa)
        for module in translated
        if module.name in vectorised
        for isa in INSTRUCTION_SETS
    ]


class BuildKernels(build_ext):
    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        if self.inplace:
            for isa in INSTRUCTION_SETS:
                Path(*PACKAGE.split("."), isa).mkdir(exist_ok=True)
        super().run()


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
