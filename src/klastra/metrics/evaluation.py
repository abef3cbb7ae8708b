"""All scores of one clustering at once."""

import math
from typing import Any, TypedDict

import numpy as np

from klastra.metrics.centroid_scores import Centroids, sum_by_cluster
from klastra.metrics.dbcv import can_be_dense, validities
from klastra.metrics.dunn import dunn
from klastra.metrics.partition import is_scorable
from klastra.metrics.parts import read_labelled, require_sample_size
from klastra.metrics.sampling import draw_sample
from klastra.metrics.silhouette import silhouettes


class Scores(TypedDict):
    """The dict that `evaluate` returns."""

    n_clusters: int
    noise_share: float
    silhouette: float
    calinski_harabasz: float
    davies_bouldin: float
    dunn: float
    wcss: float
    dbcv: float


def evaluate(
    X: Any, labels: Any, *, sample_size: int | None = None, random_state: Any = 0
) -> Scores:
    """The Euclidean scores, without the noise (rows labelled -1), and the share of that noise.

    A score that is undefined, as with a single cluster, is NaN. DBCV counts the noise against the
    clustering. `sample_size` limits the rows that it, the silhouette and the Dunn index see; a
    sample can only overstate the last. Dask input needs it.
    """
    require_sample_size(X, sample_size, "evaluate's DBCV")
    labelled = read_labelled(X, labels, "exclude", summary=sum_by_cluster)
    sizes = labelled.sizes
    centroids = Centroids.of(labelled) if len(sizes) else None
    scores = Scores(
        n_clusters=len(sizes),
        noise_share=1 - int(sizes.sum()) / labelled.total,
        silhouette=math.nan,
        calinski_harabasz=math.nan,
        davies_bouldin=math.nan,
        dunn=math.nan,
        wcss=centroids.wcss() if centroids else 0.0,
        dbcv=math.nan,
    )
    if centroids and is_scorable(sizes):
        scores["calinski_harabasz"] = centroids.calinski_harabasz()
        scores["davies_bouldin"] = centroids.davies_bouldin()
        shares = sizes / labelled.total
        rows, partition, weights = draw_sample(labelled, sample_size, random_state)
        values = silhouettes(rows, partition, "euclidean", {})
        scores["silhouette"] = float(np.average(values, weights=weights))
        scores["dunn"] = dunn(rows, partition, "euclidean", {})
        if can_be_dense(rows):
            scores["dbcv"] = float(np.sum(shares * validities(rows, partition)))
    return scores
