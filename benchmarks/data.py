"""Synthetic inputs for the benchmarks. Every generator is seeded."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize


def labelled_blobs(rows, columns, groups, spread=1.0, dtype=np.float64):
    """Gaussian groups whose centres are uniform in [-10, 10] in every column."""
    X, labels = make_blobs(rows, columns, centers=groups, cluster_std=spread, random_state=0)
    return X.astype(dtype), labels


def blobs(*shape, **options):
    return labelled_blobs(*shape, **options)[0]


def embeddings(rows, columns):
    """300 overlapping groups with a decaying spectrum, rotated, of unit length, in float32."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((300, columns), dtype=np.float32)
    X = random.standard_normal((rows, columns), dtype=np.float32)
    X += centres[random.integers(300, size=rows)]
    X *= np.arange(1, columns + 1, dtype=np.float32) ** -0.6
    rotation = np.linalg.qr(random.standard_normal((columns, columns)))[0]
    return normalize(X @ rotation.astype(np.float32))


def uniform(rows, columns, dtype=np.float64):
    return np.random.default_rng(0).random((rows, columns), dtype=dtype)


def normal(rows, columns):
    return np.random.default_rng(0).standard_normal((rows, columns))


def categories(rows):
    """Three categorical columns, one-hot: 24 distinct rows."""
    random = np.random.default_rng(0)
    return np.hstack([np.eye(count)[random.integers(count, size=rows)] for count in (2, 3, 4)])


def ratings(rows, columns):
    """Answers from 1 to 5: many duplicates and exact ties."""
    return np.random.default_rng(0).integers(1, 6, (rows, columns)).astype(np.float64)


def slabs(rows, columns, groups):
    """The unit cube cut into touching slabs along its first column."""
    X = uniform(rows, columns)
    return X, (X[:, 0] * groups).astype(np.int64)


def documents(rows, words, topics=20, length=60):
    """Sparse unit rows of word counts: half common words, half words of the row's topic."""
    random = np.random.default_rng(0)
    topic = random.integers(topics, size=rows)
    word = (words ** random.random((rows, length))).astype(np.int32)
    word[:, ::2] = (word[:, ::2] + (topic[:, None] + 1) * (words // (topics + 1))) % words
    row = np.repeat(np.arange(rows, dtype=np.int32), length)
    counts = sparse.csr_array((np.ones(row.size), (row, word.ravel())), shape=(rows, words))
    return normalize(counts.log1p()), topic


def places(rows):
    """Latitude and longitude in radians: towns of very unequal size, and countryside."""
    random = np.random.default_rng(0)
    towns, sizes = random.uniform([35, -10], [60, 30], (500, 2)), 1 / np.arange(1, 501)
    town = random.choice(500, rows, p=sizes / sizes.sum())
    degrees = towns[town] + random.standard_t(4, (rows, 2)) * 0.1 * sizes[town, None] ** 0.3
    degrees[::10] = random.uniform([35, -10], [60, 30], degrees[::10].shape)
    return np.radians(degrees)


def skewed(rows, columns):
    """Blobs whose spreads run from 0.001 to 1, so that densities differ by many powers of ten."""
    return blobs(rows, columns, 20, np.geomspace(0.001, 1, 20))
