"""Under NUMBA_BOUNDSCHECK=1, every kind of access fails just past the end, wherever it runs."""

import sys

import cloudpickle
import numba
import numpy as np
import pytest

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel

pytestmark = pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="Needs NUMBA_BOUNDSCHECK=1.")

SIZE = 64
LAST_VALID = {
    "X[0, at]": SIZE - 1,
    "X[at][0]": SIZE - 1,
    "X[0, np.uint64(at)] = 1": SIZE - 1,
    "simd.read(X, (at, 0))": SIZE - 1,
    "simd.write(X, (0, at), 1)": SIZE - 1,
    "simd.increment(counts, at)": SIZE - 1,
    "simd.replace_if(counts, at, 0, 1)": SIZE - 1,
    "simd.load(X, (0, at))": SIZE - simd.LANES_64,
    "simd.load(X, at)": SIZE * SIZE - simd.LANES_64,
    "simd.load(X, (0, at), 2)": SIZE - 2,
    "simd.store(X, (0, at), simd.zeros_for(X))": SIZE - simd.LANES_64,
    "simd.row_numbers(0, counts, at, X)": SIZE - simd.LANES_64,
    "simd.load_columns(X, (0, 1, 2, at), 0, 4)": SIZE - 1,
    "simd.load_columns(X, (0, 1, 2, 3), at, 4)": SIZE - 4,
    "simd.load_run(pairs, (at, at + 1, at + 2, at + 3), 2)": SIZE - 4,
    "simd.stack_array(5, np.float64)[at] = 1": 4,
    "simd.heap_array(1, 5, X)[0, at] = 1": 4,
}


def check_limit(access, is_in_helper):
    names = {"__name__": __name__, "np": np, "simd": simd}
    exec(f"def inner(X, pairs, counts, at): {access}", names)
    exec("def outer(X, pairs, counts, at): inner(X, pairs, counts, at)", names)
    helper(names["inner"])
    run = kernel(names["outer" if is_in_helper else "inner"])
    arrays = np.zeros((SIZE, SIZE)), np.zeros((SIZE, 2)), np.zeros(SIZE, np.int32)
    run(*arrays, LAST_VALID[access])
    with pytest.raises(IndexError):
        run(*arrays, LAST_VALID[access] + 1)


@pytest.mark.parametrize("is_in_helper", [False, True])
@pytest.mark.parametrize("access", LAST_VALID)
def test_kernels_and_helpers_check_bounds(access, is_in_helper):
    check_limit(access, is_in_helper)


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("access", ["X[0, at]", "simd.load(X, (0, at))"])
def test_dask_workers_check_bounds(access, client):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import it.
    assert len(client.run(check_limit, access, True)) == 2
