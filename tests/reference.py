"""Slow, obvious answers to test against, and awkward inputs to test on."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

KINDS = ["blobs", "ties", "duplicates", "offset", "outliers", "scales"]


def awkward(kind, seed, rows=None, columns=None, dtype=np.float64):
    """Seeded rows of an odd shape that stress one weakness of fast distance code."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    rows = rows or int(random.choice([17, 63, 129, 517, 1031, 2203]))
    columns = columns or int(random.choice([1, 2, 3, 4, 5, 7, 16, 37, 70]))
    X = random.normal(size=(rows, columns))
    X += random.uniform(-6, 6, (7, columns))[random.integers(7, size=rows)]
    if kind == "ties":
        X = np.round(X / 3)
    elif kind == "duplicates":
        X = X[random.integers(13, size=rows)]
    elif kind == "offset":
        X += 1e9 if dtype == np.float64 else 1e4
    elif kind == "outliers":
        X[random.integers(rows, size=3)] *= 1e9
    elif kind == "scales":
        X *= 10.0 ** random.integers(-25, 25) * 10.0 ** random.integers(-3, 3, columns)
    return X.astype(dtype)


def sparse_counts(seed, rows=300, columns=200):
    random = np.random.default_rng(seed)
    X = random.random((rows, columns)) * (random.random((rows, columns)) < 0.05)
    X[:, :6] += 2 * np.eye(6)[random.integers(6, size=rows)]
    return sparse.csr_array(X)


def squared_distances(X, centres):
    return cdist(X.toarray() if sparse.issparse(X) else X, centres, "sqeuclidean")


def assert_nearest(X, centres, labels):
    distances = squared_distances(X, centres)
    own = distances[np.arange(len(labels)), labels]
    np.testing.assert_allclose(own, distances.min(axis=1), rtol=1e-13, atol=0)


def lloyd_step(X, centres, weights):
    labels = squared_distances(X, centres).argmin(axis=1)
    groups = [labels == label for label in range(len(centres))]
    return np.array([np.average(X[group], axis=0, weights=weights[group]) for group in groups])


def silhouettes(distances, labels):
    values = np.zeros(len(labels))
    names, sizes = np.unique(labels, return_counts=True)
    sums = np.column_stack([distances[:, labels == name].sum(axis=1) for name in names])
    for row, own in enumerate(np.searchsorted(names, labels)):
        if sizes[own] > 1:
            inside = sums[row, own] / (sizes[own] - 1)
            outside = np.delete(sums[row] / sizes, own).min()
            values[row] = (outside - inside) / (max(inside, outside) or 1)
    return values


def dunn(distances, labels):
    is_same = labels[:, None] == labels
    return distances[~is_same].min() / distances[is_same].max()


SEARCHES = {
    "tree": (2, np.float64, "euclidean"),
    "tree-float32": (3, np.float32, "euclidean"),
    "tree-one-column": (1, np.float64, "euclidean"),
    "tree-manhattan": (5, np.float64, "cityblock"),
    "tree-chebyshev": (3, np.float64, "chebyshev"),
    "tree-canberra": (3, np.float64, "canberra"),
    "staged-manhattan": (70, np.float64, "cityblock"),
    "staged-chebyshev": (41, np.float64, "chebyshev"),
    "screen": (37, np.float64, "euclidean"),
    "screen-float32": (50, np.float32, "euclidean"),
    "screen-remainder": (130, np.float64, "euclidean"),
    "library": (4, np.float64, "braycurtis"),
    "sparse": (90, np.float64, "euclidean"),
    "given": (3, np.float64, "precomputed"),
}
"""For each way to search: the columns, the type and the metric that lead to it."""


def searchable(search, kind, seed, rows=801):
    """Input that is searched in the named way, its metric, and its true distances."""
    columns, dtype, metric = SEARCHES[search]
    X = awkward(kind, seed, rows, columns, dtype)
    X = np.abs(X) + 1 if search == "library" else X
    if search == "sparse":
        X[np.abs(X - np.median(X, axis=0)).argsort(axis=1).argsort(axis=1) < columns - 9] = 0
    distances = cdist(X, X, "euclidean" if search == "given" else metric)
    X = distances if search == "given" else sparse.csr_array(X) if search == "sparse" else X
    return X, metric, distances


def gap_near(distances, share):
    """A radius that takes in about that share of the pairs, and is not close to any distance."""
    values = np.unique(distances)
    at = min(values.searchsorted(np.quantile(distances, share)), len(values) - 2)
    at += np.argmax(values[at + 1 :] > values[at:-1] * (1 + 1e-7))
    return (values[at] + values[at + 1]) / 2
