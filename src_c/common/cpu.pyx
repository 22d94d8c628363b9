"""Which builds of the vector kernels this processor can run, and limits on their threads."""

from libc.stdlib cimport getenv

from common.simd cimport cpu_has_avx2, cpu_has_avx512, cpu_has_neon


def instruction_sets():
    """Return their names, fastest first."""
    present = {"avx512": cpu_has_avx512(), "avx2": cpu_has_avx2(), "neon": cpu_has_neon()}
    return [name for name in present if present[name]] + ["baseline"]


def set_variables(list names):
    """Return those of these environment variables that are set.

    Every call that may start threads asks this, and `os.environ` would slow the shortest by half.
    """
    return [name for name in names if getenv((<str?>name).encode()) != NULL]
