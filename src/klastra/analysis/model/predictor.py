"""Any fitted clusterer in one form: perhaps a projection, then pieces that each have a cluster."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from klastra.analysis.model.pieces import Assignment, Centres, Gaussians
from klastra.analysis.model.prototypes import UNLIMITED, Prototypes, condense, most_prototypes
from klastra.compute.blocks import Blocks
from klastra.compute.progress import listening, report
from klastra.metrics.partition import NOISE
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import Metric

if TYPE_CHECKING:  # Labelling rows needs nothing of the search for clusters.
    from klastra.analysis.candidates import Clustering

METRIC_OPTIONS = ("p", "w", "V", "VI")

_BLOCK_VALUES = 2**21
_MEASURED_ROWS = 5_000
_FARTHEST = 1e150  # Sums of squares stay finite below this.


@dataclass(frozen=True, eq=False)
class Projection:
    origin: np.ndarray
    axes: np.ndarray

    def of(self, rows: np.ndarray) -> np.ndarray:
        # Unlike the BLAS, einsum rounds a row alike in any company.
        return np.einsum("ij,jk->ik", rows - self.origin, self.axes)


@dataclass(frozen=True, eq=False)
class Predictor:
    projection: Projection | None
    pieces: Centres | Gaussians | Prototypes
    owners: np.ndarray
    """The cluster of each piece, or -1 for a prototype of noise."""

    def assign(self, matrix: np.ndarray) -> Assignment:
        found = Assignment(np.empty(len(matrix), np.intp), np.empty(len(matrix)))
        costs = 0 if isinstance(self.pieces, Prototypes) else len(self.owners)
        blocks = Blocks(len(matrix), max(_BLOCK_VALUES // max(matrix.shape[1], costs), 1))
        for start, stop in map(blocks.edges, blocks.starts):
            report("labelling the rows", start, len(matrix))
            rows = np.ascontiguousarray(matrix[start:stop])
            rows = self.projection.of(rows) if self.projection else rows
            with listening(None):
                part = self.pieces.assign(rows.clip(-_FARTHEST, _FARTHEST), self.owners)
            found.labels[start:stop], found.log_odds[start:stop] = part
        return found

    @property
    def may_bend(self) -> bool:
        """Whether a cluster can be of another shape than one piece has."""
        return len(self.owners) > len(np.unique(self.owners))

    def only(self, clusters: np.ndarray) -> Self:
        """Without the pieces of any other cluster."""
        kept = np.isin(self.owners, [NOISE, *clusters])
        return replace(self, pieces=self.pieces.only(kept), owners=self.owners[kept])


def freeze_clusterer(clustering: "Clustering", matrix: np.ndarray, rows: int) -> Predictor:
    """`matrix` has the fit's rows as new ones would be encoded. `rows` are to be labelled."""
    most = most_prototypes(rows, matrix.shape[1])
    sample = matrix[:: -(-len(matrix) // _MEASURED_ROWS)]
    if clustering.automatic:
        view, (_, fitted, owners) = clustering.view, clustering.automatic._labeller
        projection = Projection(view.origin, view.axes) if view else None
        if isinstance(fitted, KeptRows):
            return Predictor(projection, *_prototypes(fitted.matrix, owners, most))
        pieces = _pieces(fitted, projection.of(sample) if projection else sample)
        return Predictor(projection, pieces, owners)
    fitted, labels = clustering.estimator, clustering.labels
    if hasattr(fitted, "cluster_centers_") or hasattr(fitted, "weights_"):
        pieces = _pieces(fitted, sample)
        used, firsts = np.unique(fitted.labels_, return_index=True)
        return Predictor(None, pieces.only(used), labels[firsts])
    if 0 < len(centres := getattr(fitted, "subcluster_centers_", sample[:0])) <= most:
        _, nearest = Prototypes.at(centres).nearest(clustering.rows)
        used, firsts = np.unique(nearest, return_index=True)
        return Predictor(None, *_prototypes(centres[used], labels[firsts], most))
    metric, options = _saved_metric(fitted, clustering.rows)
    every = Prototypes.at(clustering.rows, _reaches(fitted), metric, options)
    kept, owners = condense(every, labels, most)
    return Predictor(None, kept.with_spacings(owners), owners)


def has_own_metric(estimator: Any) -> bool:
    """Whether it measures in a way that a file cannot hold, such as by a function."""
    metric = _metric_of(estimator)
    if metric is None:
        return False
    is_function = callable(metric.name) or callable(getattr(estimator, "metric", None))
    return is_function or not metric.options.keys() <= set(METRIC_OPTIONS)


def _pieces(fitted: Any, sample: np.ndarray) -> Centres | Gaussians:
    if hasattr(fitted, "weights_"):
        return Gaussians.of(fitted._mixture())
    return Centres.around(fitted.cluster_centers_, fitted.metric == "cosine", sample)


def _prototypes(points: np.ndarray, owners: np.ndarray, most: int) -> tuple[Prototypes, np.ndarray]:
    every = Prototypes.at(points)
    kept, owners = (every, owners) if len(owners) <= most else condense(every, owners, most)
    return kept.with_spacings(owners), owners


def _metric_of(estimator: Any) -> Metric | None:
    kept = getattr(estimator, "_cores", None) or getattr(estimator, "_kept", None)
    return kept.metric if kept else None


def _saved_metric(estimator: Any, rows: np.ndarray) -> tuple[str, dict[str, Any]]:
    """With the options that were taken from all rows, which prototypes alone would not give."""
    metric = _metric_of(estimator)
    if metric is None or has_own_metric(estimator):
        return "euclidean", {}
    options = dict(metric.options)
    if metric.name == "seuclidean" and not options:
        options["V"] = rows.var(axis=0, ddof=1)
    if metric.name == "mahalanobis" and not options:
        options["V"] = np.atleast_2d(np.cov(rows.T))
    if options.get("p") == np.inf and "w" not in options:
        return "chebyshev", {}
    arrays = {name: np.asarray(value, np.float64) for name, value in options.items()}
    return metric.name, {name: one if one.ndim else float(one) for name, one in arrays.items()}


def _reaches(estimator: Any) -> np.ndarray | float:
    """For each row: how far beyond it the algorithm would let its cluster extend."""
    if has_own_metric(estimator):
        return UNLIMITED
    if hasattr(estimator, "_reaches"):
        reaches = estimator._reaches[estimator.labels_] * estimator.alpha
        return reaches.clip(0, UNLIMITED)
    return min(getattr(estimator, "eps_", UNLIMITED), UNLIMITED)
