"""Agglomerative clustering of the columns, as a transformer that pools each cluster of them."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from klastra.cluster.hierarchy.agglomerative import AgglomerativeClustering
from klastra.compute.inputs import check_rows, refuse_dask, require
from klastra.compute.rows import UNWEIGHTED, Rows
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import Metric


class FeatureAgglomeration(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, AgglomerativeClustering
):
    """Fewer columns, made by merging the two most alike, again and again.

    Parameters and attributes are those of `AgglomerativeClustering`, with columns for rows.

    Parameters
    ----------
    pooling_func : function, default=np.mean
        Called with a cluster's columns and `axis=1`, it returns their one value for each row.
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        pooling_func: Callable[..., Any] = np.mean,
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_clusters,
            metric=metric,
            memory=memory,
            connectivity=connectivity,
            compute_full_tree=compute_full_tree,
            linkage=linkage,
            distance_threshold=distance_threshold,
            compute_distances=compute_distances,
            n_jobs=n_jobs,
        )
        self.pooling_func = pooling_func

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Cluster the columns of `X`, which is dense."""
        with self._fitting():
            columns = self._read(X, ensure_min_features=max(self.n_clusters or 0, 2)).T
            self._cluster(check_rows(columns), UNWEIGHTED)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The pooled values, of shape (n_samples, n_clusters)."""
        self._require_fitted()
        X = self._read(X, reset=False)
        groups = (X[:, self.labels_ == label] for label in range(self.n_clusters_))
        return np.column_stack([self.pooling_func(group, axis=1) for group in groups])

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Each of the original columns, filled with its cluster's value."""
        self._require_fitted()
        refuse_dask(X, "X", self)
        return np.asarray(X)[..., self.labels_]

    @property
    def fit_predict(self) -> NoReturn:
        raise AttributeError("FeatureAgglomeration labels columns, not rows: read labels_.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require(callable(self.pooling_func), "pooling_func", self.pooling_func, "a function")

    def _can_predict(self) -> bool:
        raise AttributeError("FeatureAgglomeration labels columns, not rows: call transform.")

    def _read(self, X: Any, **checks: Any) -> np.ndarray:
        refuse_dask(X, "X", self)
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        return validate_data(self, X, ensure_all_finite=finite, **checks)

    def _rows_to_keep(self, X: Rows, metric: Metric, weights: np.ndarray) -> KeptRows:
        return KeptRows(None, metric)
