"""Which builds of the vector kernels this processor can run."""

from simd cimport cpu_has_avx2, cpu_has_avx512, cpu_has_neon


def instruction_sets():
    """Return their names, fastest first."""
    present = {"avx512": cpu_has_avx512(), "avx2": cpu_has_avx2(), "neon": cpu_has_neon()}
    return [name for name in present if present[name]] + ["baseline"]
