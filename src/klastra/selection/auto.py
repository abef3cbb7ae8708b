"""`AutoCluster`: scikit-learn's contract around `choosing`."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from klastra.cluster.base import Clusterer, require_enough_rows
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.partitioned import PartitionedData
from klastra.compute.inputs import check_rows, is_dask, require
from klastra.compute.lazy import check_dask, lazy_on_dask, map_method
from klastra.compute.pairs import require_finite_values
from klastra.compute.partitions import Part, Partitions
from klastra.compute.rows import Rows
from klastra.compute.threads import single_blas_thread, thread_limit
from klastra.selection.choosing import choose
from klastra.selection.families import ALGORITHMS, USUAL_CLUSTERS
from klastra.selection.fitting import Labeller
from klastra.selection.labels import ranks_by_size, ranks_of


class AutoCluster(Clusterer):
    """Chooses the algorithm and the number of clusters, and says whether the groups are real.

    Parameters
    ----------
    n_clusters : int, range or (int, int), optional
        The number of clusters, the numbers to choose from, or the least and the most. By default
        2 to 64.
    algorithms : str or list of str, optional
        Some of "kmeans", "mixture", "genie", "ward", "hdbscan" and "spectral". By default all.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        The number of threads. By default every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Every row is in a cluster, and 0 is the largest. Without structure these are segments.
        Lazy for Dask input.
    n_clusters_ : int
    structure_ : {"clear", "weak", "none"}
    has_structure_ : bool
    stability_ : ndarray of shape (n_clusters_,)
        Each cluster's mean Jaccard index with its like in fits to other rows.
    candidates_ : list of Candidate
        The chosen one, then the best of each algorithm: `algorithm`, `parameters`, `n_clusters`,
        `view`, `scores`, `seconds`, `chosen` and `reason`.
    best_estimator_ : estimator
        The chosen one, fitted to the searched rows. `labels_` gives its noise and outliers to the
        nearest cluster, and may join some of its clusters.
    n_searched_rows_ : int
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        n_clusters: int | range | tuple[int, int] | None = None,
        *,
        algorithms: str | Sequence[str] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.algorithms = algorithms
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of `X`: an array, data frame or sparse matrix, or one of Dask's."""
        with self._fitting(), single_blas_thread():
            rows, allowed = self._read(X), self._allowed()
            require_enough_rows(rows.shape[0], 1 if self.n_clusters is None else allowed[0])
            seed = int(check_random_state(self.random_state).randint(2**31))
            choice = choose(rows, allowed, self._algorithms(), seed)

            labeller, count = choice.fitted.labeller, len(choice.stability)
            if isinstance(rows, Partitions):
                ranks = ranks_of(np.sum(rows.map(_count_labels, labeller, count), axis=0))
            else:
                ranks = ranks_by_size(labels := labeller.label(rows), count)
            self._labeller = labeller._replace(owners=ranks[labeller.owners])
            if isinstance(rows, Partitions):
                self.labels_ = map_method(self, "predict", rows.source)
            else:
                self.labels_ = ranks[labels]
            self.n_clusters_ = count
            self.stability_ = choice.stability[ranks.argsort()]
            self.structure_, self.has_structure_ = choice.structure, choice.structure != "none"
            self.candidates_, self.n_searched_rows_ = choice.candidates, choice.searched_rows
            self.best_estimator_ = choice.fitted.for_data()
        if self.n_clusters is not None and count < allowed[0]:
            message = f"X has only {count} distinct rows: fewer than n_clusters={self.n_clusters}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row, by the rule that gave `labels_`."""
        self._require_fitted()
        with thread_limit(self.n_jobs), single_blas_thread():
            rows = check_rows(X, self, reset=False)
            require_finite_values(rows, "euclidean")
            return self._labeller.label(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Any) -> Rows | Partitions:
        if not is_dask(X):
            Data(rows := check_rows(X, self)).check()
            return rows
        partitions = Partitions.of(check_dask(X, self)).require_rows()
        PartitionedData(partitions).check()
        return partitions

    def _check_parameters(self) -> None:
        self._allowed()
        self._algorithms()

    def _allowed(self) -> range:
        given: Any = (2, USUAL_CLUSTERS) if self.n_clusters is None else self.n_clusters
        ends = (given, given) if isinstance(given, Integral) else given
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2
        if is_pair and all(isinstance(end, Integral) for end in ends):
            given = range(int(ends[0]), int(ends[1]) + 1)
        is_valid = isinstance(given, range) and given and given.step > 0 and given[0] > 0
        expected = "None, an integer of at least 1, a rising range, or a pair (least, most)"
        require(is_valid, "n_clusters", self.n_clusters, expected)
        return given

    def _algorithms(self) -> list[str]:
        given: Any = ALGORITHMS if self.algorithms is None else self.algorithms
        names = [given] if isinstance(given, str) else given
        is_listed = isinstance(names, list | tuple | set | frozenset) and len(names) > 0
        is_valid = is_listed and all(name in ALGORITHMS for name in names)
        require(is_valid, "algorithms", self.algorithms, f"None or a list of some of {ALGORITHMS}")
        return [name for name in ALGORITHMS if name in names]


def _count_labels(part: Part, labeller: Labeller, count: int) -> np.ndarray:
    with single_blas_thread():
        return np.bincount(labeller.label(part.rows), minlength=count)
