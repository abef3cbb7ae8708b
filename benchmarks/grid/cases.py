"""Which inputs each call is timed on: every value of every axis, but not every combination."""

import itertools
import random
from typing import NamedTuple

import data
import numpy as np
import pandas as pd
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.text import TfidfTransformer

ROWS = (100, 10_000, 1_000_000)
COLUMNS = (2, 16, 128, 768)
KINDS = ("blobs", "uniform", "skewed", "repeats", "real")
TYPES = ("float64", "float32")
FORMS = ("array", "frame")
THREADS = (2, 1)
WORDS = 30_000


class Case(NamedTuple):
    call: str
    rows: int
    columns: int
    kind: str
    dtype: str
    form: str
    threads: int
    metric: str

    def __str__(self):
        return " ".join(map(str, (self.call, f"{self.rows}x{self.columns}", *self[3:])))


def cases_of(name, call, seed):
    """A case for each value of the longest axis. Other seeds combine the values otherwise."""
    shuffler = random.Random(f"{name} {seed}")

    def cycled(values):
        return itertools.cycle(shuffler.sample(values, len(values)))

    widths = shuffler.sample(COLUMNS, 4)
    shapes = [(100, widths[0]), *((10_000, width) for width in widths[1:])]
    shapes.append((ROWS[-1], shuffler.choice([one for one in COLUMNS if one <= call.widest])))
    kinds, types, forms, threads = map(cycled, (KINDS, TYPES, (*FORMS, "array"), (*THREADS, 2)))
    for (rows, columns), metric in zip(shapes, cycled(call.metrics), strict=False):
        axes = next(kinds), next(types), next(forms), next(threads)
        is_slow = call.widest == 2 and columns == COLUMNS[-1]  # These compare every pair.
        yield Case(name, min(rows, 3000 if is_slow else call.most_rows), columns, *axes, metric)
    if call.sparse_rows:
        metric = "cosine" if "cosine" in call.metrics else "euclidean"
        yield Case(name, call.sparse_rows, WORDS, "text", next(types), "sparse", 2, metric)


def make_input(case):
    X = _GENERATORS[case.kind](case.rows, case.columns).astype(case.dtype)
    return pd.DataFrame(X).add_prefix("x") if case.form == "frame" else X


def _patches(rows, columns):
    """Blocks of pixels from scikit-learn's two photographs."""
    images, random = np.stack(load_sample_images().images), np.random.default_rng(0)
    side = int(np.ceil(np.sqrt(columns / 3)))
    windows = np.lib.stride_tricks.sliding_window_view(images, (side, side), (1, 2))
    places = (random.integers(size, size=rows) for size in windows.shape[:3])
    return np.ascontiguousarray(windows[*places].reshape(rows, -1)[:, :columns]) + 1.0


def _repeats(rows, columns):
    """A twentieth of the rows are distinct, and the commonest fills about a tenth of the table."""
    distinct = data.blobs(max(rows // 20, 30), columns, 10, 2)
    chosen = len(distinct) ** np.random.default_rng(0).random(rows)
    return distinct[chosen.astype(int) - 1]


_GENERATORS = {
    "blobs": lambda rows, columns: data.blobs(rows, columns, 20, 2),
    "uniform": data.uniform,
    "skewed": lambda rows, columns: np.exp(data.blobs(rows, columns, 20, 3) / 5),
    "repeats": _repeats,
    "real": _patches,
    "text": lambda rows, words: TfidfTransformer().fit_transform(data.documents(rows, words)[0]),
}
