"""The short way in gives what scikit-learn's own validation gives."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from klastra.compute.inputs import check_rows
from klastra.compute.rows import as_matrix

X = np.arange(12.0).reshape(4, 3)
NAMED = pd.DataFrame(X, columns=list("abc"))
INPUTS = {
    "array": X,
    "integers": X.astype(np.int8),
    "booleans": X > 4,
    "float16": X.astype(np.float16),
    "swapped bytes": X.astype(">f4"),
    "strided": np.arange(24, dtype=np.float32).reshape(4, 6)[:, ::2],
    "many blocks": np.asfortranarray(np.arange(300_003.0).reshape(-1, 3)),
    "pandas": NAMED,
    "other order": NAMED[["b", "a", "c"]],
    "numbered": pd.DataFrame(X),
    "mixed names": pd.DataFrame(X, columns=["a", 1, "c"]),
    "twice named": pd.DataFrame(X, columns=list("aab")),
    "float32": NAMED.astype(np.float32),
    "mixed": NAMED.astype({"a": np.float32, "b": np.int8, "c": bool}),
    "wide integers": NAMED.astype({"a": np.float32, "b": np.int64}),
    "nullable": NAMED.astype("Float64").mask(NAMED > 9),
    "sparse": NAMED.astype(pd.SparseDtype(float, 0)),
    "text": NAMED.assign(a="one"),
    "no rows": NAMED[:0],
    "no columns": NAMED[[]],
    "polars": pl.DataFrame(X, list("abc")),
    "polars with blanks": pl.DataFrame({"a": [1, None], "b": [2, 3], "c": [0.5, 1]}),
    "polars float32": pl.DataFrame(X.astype(np.float32), list("abc")),
}


def theirs(given, estimator, reset):
    types = [np.float64, np.float32]
    return validate_data(
        estimator, given, reset=reset, accept_sparse="csr", dtype=types, ensure_all_finite=False
    )


def ours(given, estimator, reset):
    return as_matrix(check_rows(given, estimator, reset))


def outcome(check, earlier, given, reset):
    estimator = BaseEstimator()
    check(earlier, estimator, True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            matrix = check(given, estimator, reset)
        except Exception as error:
            return type(error)
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    attributes = {name: np.array(value).tolist() for name, value in vars(estimator).items()}
    return sparse.issparse(matrix), dense.dtype, dense.tobytes(), attributes, len(caught)


@pytest.mark.parametrize("name", INPUTS)
def test_values_types_names_warnings_and_errors(name):
    for earlier in (X, NAMED):
        for reset in (True, False):
            arguments = earlier, INPUTS[name], reset
            assert outcome(ours, *arguments) == outcome(theirs, *arguments)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(17, 16_001), (16_387, 17), (3001, 131)])
def test_a_large_matrix_stored_by_column_keeps_its_values(shape, dtype):
    X = np.random.default_rng(0).random(shape).astype(dtype, order="F")
    rows = check_rows(X)
    assert rows.flags.c_contiguous
    np.testing.assert_array_equal(rows, X, strict=True)
