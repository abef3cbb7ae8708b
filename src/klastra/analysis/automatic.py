"""Let `AutoCluster` choose the algorithm and the number of clusters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from klastra.analysis.candidates import Candidate, Clustering, Decision, search_sample
from klastra.analysis.method import Method
from klastra.analysis.plain import plain_parameter
from klastra.selection import AutoCluster


@dataclass(frozen=True)
class AutoCandidate(Candidate):
    algorithm: str
    parameters: dict[str, Any]
    view: str
    dbcv: float
    reason: str


def cluster_automatically(matrix: np.ndarray, method: Method) -> Clustering:
    if method.counts is not None:
        search_sample(matrix, method.counts[:1])  # which refuses more clusters than distinct rows
    model = AutoCluster(method.counts, random_state=method.seed).fit(matrix)
    candidates = tuple(
        AutoCandidate(
            one.n_clusters,
            one.scores["wcss"],
            one.scores["silhouette"],
            one.chosen,
            one.algorithm,
            plain_parameter(one.parameters),
            one.view,
            one.scores["dbcv"],
            one.reason,
        )
        for one in model.candidates_
    )
    decision = Decision(model.n_clusters_, "auto", candidates, model.n_searched_rows_)
    view = model._labeller.view
    return Clustering(model.labels_, candidates[0].parameters, decision, model, view=view)


def with_winning_reason(clustering: Clustering, reason: str) -> Clustering:
    candidates = tuple(
        replace(one, reason=reason) if isinstance(one, AutoCandidate) and one.chosen else one
        for one in clustering.decision.candidates
    )
    return clustering._replace(decision=clustering.decision._replace(candidates=candidates))
