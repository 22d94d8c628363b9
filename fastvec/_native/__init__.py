"""The compiled kernels. Vector kernels come from the folder of the chosen instruction set."""

import os

from fastvec._native.cpu import instruction_sets

SUPPORTED = instruction_sets()
ISA = os.environ.get("FASTVEC_ISA") or SUPPORTED[0]
if ISA not in SUPPORTED:
    raise ImportError(f"FASTVEC_ISA is {ISA!r}, but this processor runs {', '.join(SUPPORTED)}")
__path__.append(os.path.join(__path__[0], ISA))
