"""The compiled kernels, in a namespace package for each subject.

The SIMD kernels of a subject lie under the folder of each instruction set. Import adds the chosen
folder to this package's path, which merges its subjects with the ones here.
"""

import os

from fastvec._native.common.cpu import instruction_sets

# A development build may hold only one of the instruction sets that the processor runs.
SUPPORTED = [isa for isa in instruction_sets() if os.path.isdir(os.path.join(__path__[0], isa))]
if not SUPPORTED:
    raise ImportError("fastvec's kernels were built for another processor; build them again")
ISA = os.environ.get("FASTVEC_ISA") or SUPPORTED[0]
if ISA not in SUPPORTED:
    raise ImportError(f"FASTVEC_ISA is {ISA!r}, but this build runs {', '.join(SUPPORTED)} here")
__path__.append(os.path.join(__path__[0], ISA))
