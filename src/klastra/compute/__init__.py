"""The engine: compilation, threads, blocks of rows, SIMD and distances. It knows no algorithm."""
