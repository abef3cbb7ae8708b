"""Choose the algorithm and the number of clusters, or find that the rows are one cloud.

1. Take a sample, and undo its rounding.
2. In each view of it, gather partitions from all algorithms, and judge every border in them.
3. Rank the partitions by their own borders, and by the borders that their clusters hide.
4. If one cloud often gives as good a partition as the best, offer stable segments instead.

Of equal partitions, that of the first algorithm in `families.ALGORITHMS` wins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from klastra.compute.partitions import Partitions
from klastra.compute.rows import Rows, as_rows
from klastra.selection.candidates import Candidate, list_candidates
from klastra.selection.fitting import Fitted, Recipe
from klastra.selection.looks import Contender, in_order_of_merit, look_at
from klastra.selection.sampling import SEARCHED_ROWS, choose_rows, matrix_of
from klastra.selection.segments import cut_into_segments, segment_counts
from klastra.selection.stability import find_stability
from klastra.selection.verdicts import Structure, verdict_on

_TRIES = 5
_ROWS_PER_SEGMENT = 20


class Choice(NamedTuple):
    fitted: Fitted
    stability: np.ndarray
    candidates: list[Candidate]
    structure: Structure
    searched_rows: int


def choose(X: Rows | Partitions, allowed: range, algorithms: Sequence[str], seed: int) -> Choice:
    most = SEARCHED_ROWS // _ROWS_PER_SEGMENT
    if isinstance(X, Partitions) and X.shape[0] > SEARCHED_ROWS and allowed[0] > most:
        raise ValueError(
            f"For more than {most} clusters AutoCluster runs k-means on all rows, which would "
            "gather them from Dask. Use KMeans, which runs distributed."
        )
    sample = matrix_of(X, choose_rows(X, seed))
    looks, contenders = look_at(sample, allowed, algorithms, seed), []
    if verdict_on(looks) != "none":
        contenders = in_order_of_merit(looks, allowed)
    elif "kmeans" not in algorithms:
        contenders = in_order_of_merit(looks, segment_counts(allowed))

    for winner in contenders[:_TRIES]:
        fitted = _fit(winner, seed)
        # With their rounding back, the rows may leave a cluster empty.
        if len(np.unique(fitted.labeller.label(as_rows(sample)))) == winner.n_clusters:
            stability = find_stability(fitted, winner.entry.is_joined, seed)
            candidates = list_candidates(looks, winner, allowed)
            return Choice(fitted, stability, candidates, verdict_on(looks, winner), sample.shape[0])

    if sample.shape[0] < _ROWS_PER_SEGMENT * allowed[0]:
        sample = matrix_of(X, np.arange(X.shape[0]))
    fitted, stability, tried = cut_into_segments(sample, allowed, bool(looks), seed)
    candidates = [*tried, *list_candidates(looks, None, allowed)]
    return Choice(fitted, stability, candidates, verdict_on(looks), sample.shape[0])


def _fit(winner: Contender, seed: int) -> Fitted:
    """Where a view changes nothing that matters, the estimator works in the data's own units."""
    look, entry = winner.look, winner.entry
    recipe = Recipe(entry.algorithm, entry.proposal.parameters, seed)
    view, rows = (None, look.rows) if look.view.is_whole else (look.view, look.search.survey.rows)
    order = look.sources.argsort(kind="stable")  # so that its labels are in the data's order
    return Fitted.of(recipe, view, rows[order], entry.proposal.pieces[order], entry.labels[order])
