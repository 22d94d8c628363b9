"""Build each `src_c/SUBJECT/NAME.pyx` into the module `fastvec._native.SUBJECT.NAME`.

The modules in `VECTORIZED` are built once for each instruction set. For development, one is enough:
set `FASTVEC_BUILD_ISA` to its name, or to `host` for the best that this processor runs.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("src_c")
GENERATED = Path("build/cython")
PACKAGE = "fastvec._native"
VECTORIZED = {
    "classifier.prediction",
    "classifier.training_loss",
    "compare.resampling",
    "cooccurrence.glove",
    "doc2vec.inference",
    "ivf.assignment",
    "ivf.encoding",
    "ivf.probing",
    "kmeans.dense",
    "linalg.cosine",
    "linalg.elementwise",
    "linalg.moments",
    "linalg.pooling",
    "linalg.quantized_matmul",
    "linalg.skinny_gemm",
    "linalg.sparse_matmul",
    "manifold.affinities",
    "manifold.fuzzy_graph",
    "manifold.grid_fft",
    "manifold.grid_interp",
    "manifold.kd_tree",
    "manifold.minkowski_knn",
    "manifold.symmetric_graph",
    "manifold.tsne_forces",
    "manifold.umap_layout",
    "nmf.beta_divergence",
    "nmf.nmf",
    "nn.neural",
    "projection.sparse_jl",
    "replicas.supersteps",
    "search.knn",
    "search.nearest_centroid",
    "search.row_topk",
    "search.softmax_topk",
    "search.sparse_knn",
    "sgd.full_softmax",
    "sgd.logistic",
    "sgd.merge_updates",
    "subword.encoding",
    "vectors.convert",
    "vectors.quantization",
    "word2vec.minibatch_cbow",
}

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
DOTPROD = "-march=armv8.2-a+dotprod"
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
    INSTRUCTION_SETS = {
        "dotprod": ["-DFASTVEC_NEON", "-DFASTVEC_DOTPROD", DOTPROD],
        "neon": ["-DFASTVEC_NEON"],
        "baseline": [],
    }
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
        include_dirs=[str(SOURCES / "common")],
        depends=[str(SOURCES / "common/simd.h")],
        extra_compile_args=[*FLAGS, *flags],
    )


def kernel_name(source: Path) -> str:
    return f"{source.parent.name}.{source.stem}"


def variant(module: Extension, isa: str) -> Extension:
    """Return a module's build for one instruction set, which needs an object file of its own."""
    translated = Path(module.sources[0])
    alias = translated.with_name(f"{translated.stem}_{isa}.c")
    if not alias.exists():
        alias.write_text(f'#include "{translated.name}"\n')
    built = extension(f"{isa}.{kernel_name(translated)}", [alias], INSTRUCTION_SETS[isa])
    built.depends.append(str(translated))
    return built


def host_runs(isa: str) -> bool:
    """Return whether the compiler finds all the features of `isa` on this processor."""
    needed = {
        "__ARM_FEATURE_DOTPROD" if flag == DOTPROD else f"__{flag[2:].upper()}__"
        for flag in INSTRUCTION_SETS[isa]
        if flag.startswith("-m")
    }
    if not needed:
        return True
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    command = [*compiler, "-march=native", "-dM", "-E", "-x", "c", os.devnull]
    return needed <= set(subprocess.check_output(command, text=True).split())


def wanted_instruction_sets() -> list[str]:
    wanted = os.environ.get("FASTVEC_BUILD_ISA")
    if not wanted:
        return list(INSTRUCTION_SETS)
    if wanted == "host":
        return [next(filter(host_runs, INSTRUCTION_SETS))]
    if wanted not in INSTRUCTION_SETS:
        choices = ", ".join(["host", *INSTRUCTION_SETS])
        raise ValueError(f"FASTVEC_BUILD_ISA must be one of {choices}; got {wanted!r}")
    return [wanted]


def extensions() -> list[Extension]:
    instruction_sets = wanted_instruction_sets()
    sources = sorted(SOURCES.rglob("*.pyx"))
    vectorized = {f"{PACKAGE}.{name}" for name in VECTORIZED}
    # Memoryview support is compiled once, not into every module: that halves the build.
    # Cython also enters it in sys.modules under its last name, which must shadow nobody's module.
    runtime = extension("_fastvec_cython", [], [])
    translated = cythonize(
        [runtime, *(extension(kernel_name(path), [path], []) for path in sources)],
        build_dir=str(GENERATED),
        include_path=[str(SOURCES)],
        nthreads=os.cpu_count(),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=runtime.name,
    )
    plain = [module for module in translated if module.name not in vectorized]
    return plain + [
        variant(module, isa)
        for module in translated
        if module.name in vectorized
        for isa in instruction_sets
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
            # An editable install builds in a temporary folder, so the next build would start anew.
            self.build_lib = f"build/lib.{self.plat_name}-{sys.implementation.cache_tag}"
            for module in self.extensions:
                Path(*module.name.split(".")).parent.mkdir(parents=True, exist_ok=True)
        super().run()


if __name__ == "__main__":  # Cython's worker processes may import this file.
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
