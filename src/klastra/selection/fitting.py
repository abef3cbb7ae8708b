"""The winning candidate as a fitted estimator, which labels any rows and can be fitted again."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from klastra import cluster
from klastra.cluster.mixture.em import Mixture
from klastra.compute.blocks import Blocks
from klastra.compute.progress import listening, quietly, report
from klastra.compute.rows import Rows, as_matrix, as_rows
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import choose_metric
from klastra.selection.labels import by_size, cross_table, means_of
from klastra.selection.mixtures import regularisation_for
from klastra.selection.views import MOST_AXES, View, workable

_ESTIMATORS = {
    "kmeans": "KMeans",
    "mixture": "GaussianMixture",
    "hdbscan": "HDBSCAN",
    "genie": "Genie",
    "ward": "AgglomerativeClustering",
    "spectral": "SpectralClustering",
}
_MODELS = ("kmeans", "mixture")  # which label new rows without the old ones
_BLOCK_VALUES = 2**21


class Recipe(NamedTuple):
    algorithm: str
    parameters: dict[str, Any]
    seed: int

    def fit(self, rows: Any, start: np.ndarray | None = None) -> Any:
        """Centres and mixtures start from the labels `start`, if given."""
        estimator = getattr(cluster, _ESTIMATORS[self.algorithm])(**self.parameters)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self.seed)
        if self.algorithm == "mixture":
            estimator.set_params(reg_covar=regularisation_for(rows))
        if self.algorithm == "kmeans":
            estimator.set_params(refine=start is None)
        if start is not None and self.algorithm in _MODELS:
            estimator.set_params(**self._starting_at(rows, by_size(start)))
        with quietly(), listening(None):
            return estimator.fit(rows)

    def fit_well(self, rows: Any, start: np.ndarray) -> Any:
        """The better of a fresh fit and one from `start`, by the algorithm's own measure."""
        fresh = self.fit(rows)
        if self.algorithm not in _MODELS:
            return fresh
        return max(fresh, self.fit(rows, start), key=lambda fitted: fitted.score(rows))

    def for_share(self, share: float) -> "Recipe":
        """The same, for that share of the rows."""
        smaller = {
            name: max(round(size * share), min(size, 3))
            for name, size in self.parameters.items()
            if name in ("min_cluster_size", "min_samples")
        }
        return self._replace(parameters=self.parameters | smaller)

    def _starting_at(self, rows: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        count = int(labels.max()) + 1
        if self.algorithm == "kmeans":
            return {"n_clusters": count, "init": means_of(rows, labels), "n_init": 1}
        kind = self.parameters["covariance_type"]
        start = Mixture.of_labels(rows, labels, count, kind, regularisation_for(rows))
        factors = start.factors
        return {
            "n_components": count,
            "weights_init": start.weights,
            "means_init": start.means,
            "precisions_init": factors @ factors.mT if kind in ("full", "tied") else factors**2,
        }


class Labeller(NamedTuple):
    """A row's piece is told by a model, or is its nearest searched row. A piece has a cluster."""

    view: View | None
    pieces: Any
    owners: np.ndarray

    def label(self, X: Rows) -> np.ndarray:
        matrix, labels = as_matrix(X), np.empty(X.shape[0], np.intp)
        is_dense = isinstance(X, np.ndarray)
        blocks = Blocks(
            X.shape[0], max(_BLOCK_VALUES // (X.shape[1] if is_dense else MOST_AXES), 1)
        )
        for start, stop in map(blocks.edges, blocks.starts):
            report("labelling the rows", start, blocks.rows)
            with listening(None):
                labels[start:stop] = self.owners[self._pieces_of(matrix[start:stop])]
        return labels

    def _pieces_of(self, matrix: Any) -> np.ndarray:
        rows = self.view.of(matrix) if self.view else workable(matrix)
        if isinstance(self.pieces, KeptRows):
            return self.pieces.nearest(as_rows(rows))[1]
        return self.pieces.predict(rows)


class Fitted(NamedTuple):
    """A recipe, and its fit to the searched rows in a view, or as they are."""

    recipe: Recipe
    rows: Any
    estimator: Any
    labeller: Labeller

    @classmethod
    def of(
        cls, recipe: Recipe, view: View | None, rows: Any, pieces: np.ndarray, labels: np.ndarray
    ) -> "Fitted":
        """`labels` are the clusters that the search made of the algorithm's `pieces`."""
        labels = by_size(labels)
        is_plain = len(np.unique(pieces)) == labels.max() + 1  # Then both are numbered alike.
        estimator = recipe.fit(rows, labels if is_plain else pieces)
        if recipe.algorithm in _MODELS:
            count = getattr(estimator, "n_clusters", None) or estimator.n_components
            table = cross_table(estimator.labels_, labels, (count, labels.max() + 1))
            labeller = Labeller(view, estimator, table.argmax(axis=1))
        else:
            kept = KeptRows(rows, choose_metric(as_rows(rows), "euclidean", {}))
            labeller = Labeller(view, kept, labels)
        return cls(recipe, rows, estimator, labeller)

    def labels(self) -> np.ndarray:
        """Of the rows of the fit."""
        owners = self.labeller.owners
        return owners[self.estimator.labels_] if self.recipe.algorithm in _MODELS else owners

    def for_data(self) -> Any:
        """An estimator that takes the data's own columns."""
        if (view := self.labeller.view) is None:
            return self.estimator
        viewer = FunctionTransformer(view.of).fit(view.origin[None])
        return Pipeline([("view", viewer), ("cluster", self.estimator)])
