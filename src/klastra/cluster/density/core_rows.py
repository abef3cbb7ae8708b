"""DBSCAN's core rows with their labels, which label any other row."""

from functools import cached_property
from typing import Any

import numpy as np

from klastra.compute.pairs import require_finite_values
from klastra.compute.rows import Rows, as_rows, values_of
from klastra.neighbors.index import Labels
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.lowest import find_lowest_labels
from klastra.neighbors.metric import Metric


class CoreRows(KeptRows):
    def __init__(self, matrix: Any, metric: Metric, labels: np.ndarray) -> None:
        super().__init__(matrix, metric)
        self.labels = labels.astype(np.int32, copy=False)

    def label(self, X: Rows, eps: float) -> np.ndarray:
        """The lowest label within `eps` of each row, or -1."""
        if not self.labels.size:
            require_finite_values(X, self.metric.name)
            return np.full(X.shape[0], -1, np.intp)
        queries, found = self.index.arrange(X), np.empty(X.shape[0], np.int32)
        limits = np.array([self.index.limit(eps)])
        find_lowest_labels(self.index, limits, self._by_position, found, None, queries)
        return queries.by_row(found, np.intp)

    @cached_property
    def _by_position(self) -> Labels:
        return self.index.labels(self.index.by_position(self.labels))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"labels": self.labels}

    def __sizeof__(self) -> int:
        """Dask decides by this what to move, and what to spill. An index takes as much again."""
        return 2 * (values_of(as_rows(self.matrix)).nbytes + self.labels.nbytes)
