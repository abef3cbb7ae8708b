"""DBSCAN's time and memory on 1 and 10 million rows of 2 columns, from a tiny radius to a huge."""

import time

import data
from run import memory, reset_peak_memory

from klastra import DBSCAN


def measure(X, eps):
    """The best of three times, and the peak memory as a multiple of the input's."""
    seconds = []
    reset_peak_memory()
    before = memory("VmRSS")
    for _ in range(3):
        start = time.perf_counter()
        DBSCAN(eps, min_samples=10).fit(X)
        seconds.append(time.perf_counter() - start)
    return min(seconds), (memory("VmHWM") - before) * 2**20 / X.nbytes


def main():
    small, large = data.blobs(1_000_000, 2, 20), data.blobs(10_000_000, 2, 20)
    print("     eps    1M, s   10M, s    ratio   10M, memory over input")
    for eps in (0.0001, 0.003, 0.006, 0.01, 0.03, 0.3, 3, 100):
        measure(small, eps)
        (quick, _), (slow, share) = measure(small, eps), measure(large, eps)
        print(f"{eps:8g} {quick:8.3f} {slow:8.3f} {slow / quick:8.1f} {share:8.1f}")


if __name__ == "__main__":
    main()
