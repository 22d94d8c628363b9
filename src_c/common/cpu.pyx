"""Which builds of the vector kernels this processor can run, and limits on their threads."""

from libc.stdlib cimport getenv

from common.simd cimport cpu_has_avx2, cpu_has_avx512, cpu_has_dotprod, cpu_has_neon


def instruction_sets():
    """Return the names of the instruction sets that this processor runs, fastest first."""
    present = {
        "avx512": cpu_has_avx512(),
        "avx2": cpu_has_avx2(),
        "dotprod": cpu_has_dotprod(),
        "neon": cpu_has_neon(),
    }
    return [name for name in present if present[name]] + ["baseline"]


def set_variables(list names):
    """Return the names, among these, of the environment variables that are set.

    Every call that may start threads asks this. `os.environ` would take microseconds, which a
    single query would notice.
    """
    return [name for name in names if getenv((<str?>name).encode()) != NULL]
