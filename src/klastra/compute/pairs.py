"""Distances among the rows themselves: tiles for the tuned metrics, and chunks for all others."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.inputs import require_computable, require_finite
from klastra.compute.points import accurate_origin
from klastra.compute.progress import report
from klastra.compute.rows import Rows, SparseRows, as_matrix, take_points, values_of
from klastra.compute.simd import LANES_64
from klastra.compute.sparse_pairs import Index
from klastra.compute.tile import (
    TILE_POINTS,
    Tile,
    chebyshev_tile,
    count_up,
    four_from,
    manhattan_tile,
    pack,
    squared_tile,
    zero_tile,
)

EUCLIDEAN, MANHATTAN, CHEBYSHEV = range(3)
MOST_STRIP_ROWS = 256

_NAMES = {
    "euclidean": EUCLIDEAN,
    "l2": EUCLIDEAN,
    "manhattan": MANHATTAN,
    "l1": MANHATTAN,
    "cityblock": MANHATTAN,
    "chebyshev": CHEBYSHEV,
}
_POWERS = {2: EUCLIDEAN, 1: MANHATTAN, np.inf: CHEBYSHEV}
_STRIP_BYTES = 2**18
CHUNK_VALUES = 2**22


def tuned_metric(metric: Any, options: dict[str, Any]) -> int | None:
    """The tile that computes a metric named as in scikit-learn, if there is one."""
    if metric == "minkowski" and options.keys() <= {"p"}:
        return _POWERS.get(options.get("p", 2))
    return _NAMES.get(metric) if isinstance(metric, str) and not options else None


def suits_tiles(X: Rows) -> bool:
    """Whether the rows are dense, or sparse in name only."""
    return X.shape[0] * X.shape[1] <= 8 * values_of(X).size


class Table(NamedTuple):
    """Rows in float64, shifted as the tile wants them, followed by a tile's worth of padding."""

    rows: np.ndarray
    norms: np.ndarray
    origin: np.ndarray
    """Zeros, for `pack`."""
    metric: int
    strip_rows: int
    """As many rows as stay in the processor's cache once packed."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, X: Rows, order: np.ndarray, metric: int) -> "Table":
        rows = take_points(X, np.pad(order, (0, TILE_POINTS), "edge"))
        if metric == EUCLIDEAN:
            rows -= accurate_origin(rows)
        extents = rows.max(axis=0) - rows.min(axis=0)
        require_computable(X, np.square(extents).sum())
        return cls.of_shifted(rows, metric)

    @classmethod
    def of_shifted(cls, rows: np.ndarray, metric: int) -> "Table":
        strip_rows = min(max(_STRIP_BYTES // rows[0].nbytes // 32 * 32, 32), MOST_STRIP_ROWS)
        return cls(
            rows, np.einsum("ij,ij->i", rows, rows), np.zeros(rows.shape[1]), metric, strip_rows
        )


@helper
def strip_height(table: Table) -> int:
    """Vectors that the panels of a strip take."""
    return table.strip_rows // LANES_64 * table.rows.shape[1]


@helper
def pack_strip(table: Table, start: int, stop: int, panels: np.ndarray, norms: np.ndarray) -> None:
    """Pack some rows into consecutive panels. The last row is repeated to fill the last panel."""
    offsets = simd.stack_array(MOST_STRIP_ROWS, np.uint32)
    count_up(offsets, stop - start)
    for at in range(0, stop - start, LANES_64):
        rows = simd.row_numbers(start, offsets, at, panels)
        panel = panels[at // LANES_64 * table.rows.shape[1] :]
        simd.store(norms, at, pack(table.rows, rows, table.origin, 1.0, panel))


@helper
def strip_tile(table: Table, panels: np.ndarray, norms: np.ndarray, at: int, first: int) -> Tile:
    """From the strip's vector of rows at `at` to four rows from `first`; if Euclidean, squared."""
    top = np.int64(np.uint64(at) // np.uint64(LANES_64)) * table.rows.shape[1]
    four, columns = four_from(first), (0, table.rows.shape[1])
    if table.metric == MANHATTAN:
        return manhattan_tile(
            panels, top * LANES_64, LANES_64, table.rows, four, columns, zero_tile(panels)
        )
    if table.metric == CHEBYSHEV:
        return chebyshev_tile(
            panels, top * LANES_64, LANES_64, table.rows, four, columns, zero_tile(panels)
        )
    return squared_tile(panels, top, simd.load(norms, at), table.rows, table.norms, first)


@np.errstate(all="ignore")
def require_finite_values(X: Rows, metric: Any) -> None:
    if metric != "nan_euclidean":
        require_finite(X, abs(values_of(X).sum(dtype=np.float64)))


def distance_chunks(
    X: Rows, metric: Any, options: dict[str, Any]
) -> Iterator[tuple[slice, np.ndarray]]:
    """The full distance matrix for any metric of scikit-learn, a few of its rows at a time."""
    count = X.shape[0]
    require_finite_values(X, metric)
    starts = range(0, count, max(1, CHUNK_VALUES // count))
    squared = metric == "sqeuclidean" and not options
    if metric == "precomputed":
        chunks = _precomputed_chunks(as_matrix(X), starts)
    elif isinstance(X, SparseRows) and (squared or tuned_metric(metric, options) == EUCLIDEAN):
        index, rows = Index.of(X), np.arange(count)
        chunks = (
            index.distances(index, rows[at : at + starts.step], squared, count) for at in starts
        )
    else:
        chunks = _library_chunks(X, metric, options)
    done = 0
    for chunk in chunks:
        yield slice(done, done + len(chunk)), chunk
        done += len(chunk)
        report("distances", done, count)


def library_chunk_rows(X: Rows, metric: Any) -> int:
    """For how many rows at a time to ask scikit-learn for the distances to all of `X`."""
    # Ctrl-C is seen only between chunks, and most metrics are far slower than a matrix product.
    work = 5e9 if metric in ("cosine", "nan_euclidean") else 5e7
    return max(1, min(CHUNK_VALUES // X.shape[0], int(work / (values_of(X).size + X.shape[0]))))


def _library_chunks(X: Rows, metric: Any, options: dict[str, Any]) -> Iterator[np.ndarray]:
    from sklearn.metrics import pairwise_distances_chunked

    rows = library_chunk_rows(X, metric)
    options = options | {"working_memory": (rows + 0.5) * X.shape[0] / 2**17}
    for chunk in pairwise_distances_chunked(as_matrix(X), metric=metric, **options):
        if not np.isfinite(chunk).all():
            raise ValueError(f"The metric {metric!r} gives NaN or infinity for some rows of X.")
        yield chunk


def _precomputed_chunks(matrix: Any, starts: range) -> Iterator[np.ndarray]:
    if np.abs(matrix.diagonal()).max() > 100 * np.finfo(matrix.dtype).eps:
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. "
            "Use np.fill_diagonal(X, 0)."
        )
    for start in starts:
        chunk = matrix[start : start + starts.step]
        if (lowest := chunk.min()) < 0:
            raise ValueError(f"Precomputed distances must not be negative. Got {lowest}.")
        yield chunk if isinstance(chunk, np.ndarray) else chunk.toarray()
