"""Spectral clustering under scikit-learn's contract."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels
from sklearn.utils import check_random_state

from klastra.cluster.base import Clusterer, require_enough_rows
from klastra.cluster.kmeans.estimator import KMeans
from klastra.cluster.searching import if_rows_are_known
from klastra.cluster.spectral import affinities
from klastra.cluster.spectral.embedding import embed
from klastra.cluster.spectral.graph import Graph
from klastra.cluster.spectral.landmarks import find_landmarks
from klastra.cluster.spectral.rounding import by_pivots, by_turning
from klastra.compute.inputs import (
    check_rows,
    require,
    require_choice,
    require_integer,
    require_memory,
    require_number,
)
from klastra.compute.lazy import lazy_on_dask
from klastra.compute.progress import say
from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix
from klastra.compute.threads import thread_limit
from klastra.neighbors.choice import build_index
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import choose_metric, require_square

_GIVEN = ("precomputed", "precomputed_nearest_neighbors")
_TOLERANCE = 1e-5


class SpectralClustering(Clusterer):
    """Clusters of any shape, as the parts of a graph of affinities that are cheapest to cut apart.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {"arpack", "lobpcg", "amg"}, optional
        Accepted as in scikit-learn, and without effect.
    n_components : int, optional
        The number of eigenvectors. By default `n_clusters`.
    random_state : int or RandomState, optional
    n_init : int, default=10
        The number of starts of k-means.
    gamma : float or "auto", default=1.0
        The kernel's coefficient. "auto" fits that of "rbf" to the data, whatever its unit.
    affinity : str or function of two rows, default="rbf"
        A kernel of scikit-learn, "nearest_neighbors", "precomputed" for affinities, or
        "precomputed_nearest_neighbors" for distances.
    n_neighbors : int, default=10
        For the graphs of neighbours. A row counts itself.
    eigen_tol : float or "auto", default="auto"
        About how far off an eigenvector of length 1 may be. "auto" is 1e-5.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
    degree, coef0, kernel_params
        Further options of the kernel.
    n_landmarks : int, optional
        Approximate: cluster only this many k-means centres, and give each row its nearest's label.
    n_jobs : int, optional
        The number of threads. By default every core.
    verbose : bool, default=False

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        Those of the normalised Laplacian, rising.
    gamma_ : float
    affinity_matrix_ : array or sparse matrix of shape (n_samples, n_samples)
        Built anew on each access. With `n_landmarks`, it is among the landmarks.
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float | str = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of `X`, or of the graph that it gives."""
        with self._fitting():
            rows, random = check_rows(X, self), check_random_state(self.random_state)
            count = int(self.n_components or self.n_clusters)
            require_enough_rows(rows.shape[0], max(self.n_clusters, count))
            self.gamma_ = (
                affinities.choose_gamma(rows) if self.gamma == "auto" else float(self.gamma)
            )
            owners, weights = None, UNWEIGHTED
            if self.n_landmarks and self.n_landmarks < rows.shape[0]:
                rows, owners, weights = find_landmarks(rows, int(self.n_landmarks), random)
                if rows.shape[0] < max(self.n_clusters, count):
                    raise ValueError(f"X has only {len(rows)} distinct rows: fewer than clusters.")
            tolerance = _TOLERANCE if isinstance(self.eigen_tol, str) else float(self.eigen_tol)
            places = None if self.affinity in _GIVEN else rows
            self.eigenvalues_, vectors = embed(self._graph(rows, weights), count, tolerance, places)
            self._kept_labels = self._assign(vectors, weights, random)
            self.embedding_ = vectors if owners is None else vectors.take(owners, axis=0)
            self.labels_ = self._kept_labels if owners is None else self._kept_labels.take(owners)
            matrix = as_matrix(rows) if places is None else as_matrix(rows).copy()
            self._kept = KeptRows(matrix, choose_metric(rows, "euclidean", {}))
        return self

    @if_rows_are_known
    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The label of each row's nearest training row, or nearest landmark."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            return self._kept_labels[self._kept.nearest(check_rows(X, self, reset=False))[1]]

    @property
    def affinity_matrix_(self) -> Any:
        self._require_fitted()
        matrix = self._kept.matrix
        if self.affinity == "precomputed":
            return matrix
        if self.affinity in ("nearest_neighbors", "precomputed_nearest_neighbors"):
            links, order = self._neighbors(check_rows(matrix))
            positions = order.argsort()
            return sparse.csr_matrix(links[positions][:, positions])
        require_memory(8.0 * matrix.shape[0] ** 2, "The affinity matrix")
        matrix = matrix.astype(np.float64)
        if self.affinity == "rbf" and isinstance(matrix, np.ndarray):
            matrix -= matrix[0].copy()  # Far from the origin, scikit-learn's would lose its digits.
        return self._kernel(matrix, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.affinity in _GIVEN
        return tags

    def _can_predict(self) -> bool:
        if self.affinity in _GIVEN:
            raise AttributeError("predict needs rows, and is not available for a given graph.")
        return True

    def _check_parameters(self) -> None:
        for name in ("n_clusters", "n_init", "n_neighbors"):
            require_integer(name, getattr(self, name), 1)
        require_integer("n_components", self.n_components, 1, (None,))
        require_integer(
            "n_landmarks", self.n_landmarks, max(self.n_clusters, self.n_components or 1), (None,)
        )
        require_number("gamma", self.gamma, alternative="auto")
        require_number("eigen_tol", self.eigen_tol, alternative="auto")
        require_number("degree", self.degree)
        require_choice("eigen_solver", self.eigen_solver, (None, "arpack", "lobpcg", "amg"))
        require_choice("assign_labels", self.assign_labels, ("kmeans", "discretize", "cluster_qr"))
        require(
            isinstance(self.kernel_params, dict | None),
            "kernel_params",
            self.kernel_params,
            "a dict or None",
        )
        if not callable(self.affinity):
            require_choice(
                "affinity", self.affinity, (*kernel_metrics(), "nearest_neighbors", *_GIVEN)
            )
        is_valid = self.gamma != "auto" or self.affinity in ("rbf", "nearest_neighbors")
        require(is_valid, "gamma", self.gamma, "a number, unless the affinity is 'rbf'")
        is_valid = self.n_landmarks is None or self.affinity not in _GIVEN
        require(is_valid, "n_landmarks", self.n_landmarks, "None for a precomputed affinity")

    def _graph(self, X: Rows, weights: np.ndarray) -> Graph:
        if self.affinity == "rbf":
            return affinities.gaussian_graph(X, self.gamma_, weights)
        if self.affinity == "precomputed":
            require_square(X)
            return affinities.given_graph(X)
        if self.affinity in ("nearest_neighbors", "precomputed_nearest_neighbors"):
            return Graph.of_sparse(*self._neighbors(X))
        return affinities.kernel_graph(X, self._kernel, weights)

    def _neighbors(self, X: Rows) -> tuple[Any, np.ndarray]:
        index = build_index(X, "precomputed" if self.affinity in _GIVEN else "euclidean", {})
        count = min(int(self.n_neighbors), len(index) + 1)
        # As in scikit-learn, a row of a given matrix counts itself only if it stores its diagonal.
        queries = index.arrange(X) if self.affinity in _GIVEN else None
        return affinities.neighbor_matrix(index, count, queries), index.order

    def _kernel(self, rows: Any, others: Any) -> Any:
        options = dict(self.kernel_params or {})
        if not callable(self.affinity):
            options |= {"gamma": self.gamma_, "degree": self.degree, "coef0": self.coef0}
        return pairwise_kernels(rows, others, self.affinity, filter_params=True, **options)

    def _assign(self, vectors: np.ndarray, weights: np.ndarray, random: Any) -> np.ndarray:
        say("Computing label assignment using {}", self.assign_labels)
        random.uniform(size=len(vectors))  # As scikit-learn's solver does, so that starts agree.
        if self.assign_labels == "cluster_qr":
            return by_pivots(vectors)
        if self.assign_labels == "discretize":
            return by_turning(vectors, random)
        model = KMeans(self.n_clusters, n_init=self.n_init, random_state=random)
        return model.fit_predict(vectors, sample_weight=weights if weights.size else None)


def spectral_clustering(affinity: Any, **parameters: Any) -> np.ndarray:
    """The labels for a matrix of affinities. The parameters are those of `SpectralClustering`."""
    return SpectralClustering(affinity="precomputed", **parameters).fit(affinity).labels_
