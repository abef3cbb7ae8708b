"""What matters of the processor that Numba compiles for."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_GIVEN = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURES = _GIVEN.split(",")

# The tile's four accumulators then fill half of the registers: two of AVX2's 16 each, or four of
# the 32 that AVX-512 and NEON have.
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 64

PAIR_INSTRUCTION: tuple[str, int] | None = None
"""LLVM's name for the instruction that multiplies pairs of 16-bit integers, and its lanes."""
if "+avx512bw" in _FEATURES:
    PAIR_INSTRUCTION = "llvm.x86.avx512.pmaddw.d.512", 16
elif "+avx2" in _FEATURES:
    PAIR_INSTRUCTION = "llvm.x86.avx2.pmadd.wd", 8
