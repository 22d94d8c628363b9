"""The compiled kernels, in a namespace package for each subject.

The SIMD kernels of a subject lie under the folder of each instruction set. Import adds the chosen
folder to this package's path, which merges its subjects with the ones here.
"""

import os

from fastvec._native.common.cpu import instruction_sets

SUPPORTED = instruction_sets()
ISA = os.environ.get("FASTVEC_ISA") or SUPPORTED[0]
if ISA not in SUPPORTED:
    raise ImportError(f"FASTVEC_ISA is {ISA!r}, but this processor runs {', '.join(SUPPORTED)}")
__path__.append(os.path.join(__path__[0], ISA))
