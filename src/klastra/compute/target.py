"""The width of a vector on the processor that Numba compiles for."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# The tile's four accumulators then fill half of the registers: two of AVX2's 16 each, or four of
# the 32 that AVX-512 and NEON have.
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES.split(",") else 64
