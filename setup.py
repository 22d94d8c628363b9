"""Build the kernels: `src_c/*.pyx` once, and `src_c/vector/*.pyx` once per instruction set."""

import os
import platform
import re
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
    "-fno-fast-math",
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
    FLAGS += ["-march=x86-64", "-mtune=generic"]  # some compilers assume a later processor
    INSTRUCTION_SETS = {
        "avx512": ["-DFASTVEC_AVX512", *AVX512],
        "avx2": ["-DFASTVEC_AVX2", *AVX2],
        "baseline": [],
    }
elif TARGET.endswith(("aarch64", "arm64")):
    INSTRUCTION_SETS = {"neon": ["-DFASTVEC_NEON"], "baseline": []}
else:
    INSTRUCTION_SETS = {"baseline": []}

# These patterns match the flags that are dropped from CC, CFLAGS, LDFLAGS and Python's own. A later
# flag cannot undo them all: -march leaves -mavx2 in force, and linking with -Ofast makes the whole
# process round tiny numbers to zero.
UNSAFE_MATH = re.compile(
    r"-Ofast|-f(fast-math|unsafe-math-optimizations|finite-math-only|associative-math"
    r"|reciprocal-math|no-signed-zeros|no-honor-\w+|approx-func|single-precision-constant"
    r"|fp-model=.*|denormal-fp-math=.*)"
)
ADDS_INSTRUCTIONS = re.compile(
    r"-m(arch|cpu|fpmath|recip)=.*|-m(?!(32|64|x32|llvm|retpoline|.*frame-pointer)$)[^=]+"
)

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


def is_allowed(flag: str) -> bool:
    """Return whether a flag from the environment leaves the instructions and results alone."""
    chosen_at_import = len(INSTRUCTION_SETS) > 1  # other processors may need the user's -march
    return not (
        UNSAFE_MATH.fullmatch(flag) or (chosen_at_import and ADDS_INSTRUCTIONS.fullmatch(flag))
    )


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        for step in ("compiler_so", "linker_so"):
            command = getattr(self.compiler, step)
            self.compiler.set_executable(step, list(filter(is_allowed, command)))
        super().build_extensions()

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        if self.inplace:
            for isa in INSTRUCTION_SETS:
                Path(*PACKAGE.split("."), isa).mkdir(exist_ok=True)
        super().run()


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
