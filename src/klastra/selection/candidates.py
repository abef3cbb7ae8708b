"""The leading candidates of a search as plain data, each with the reason why it won or lost."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from klastra.metrics import dbcv_score, silhouette_score, wcss
from klastra.selection.looks import Contender, Look

_LISTED = 2  # partitions of each algorithm and view
_SCORED_ROWS = 1000


@dataclass(frozen=True)
class Candidate:
    """One way to cluster the rows that was tried."""

    algorithm: str
    parameters: dict[str, Any]
    """Of the algorithm's estimator."""
    n_clusters: int
    view: str
    scores: dict[str, float]
    seconds: float
    chosen: bool
    reason: str


def list_candidates(looks: list[Look], winner: Contender | None, allowed: range) -> list[Candidate]:
    """The winner, then the best of each algorithm. Without a winner, the rows are one cloud."""
    listed = [contender for look in looks for contender in _leaders(look, allowed)]
    if winner is not None:
        others = [contender for contender in listed if contender.entry is not winner.entry]
        listed = [winner, *sorted(others, key=lambda other: other.look is not winner.look)]
    distinct = {(id(one.look), one.place): one for one in listed}
    scores = {key: plain_scores(one.look.rows, one.entry.labels) for key, one in distinct.items()}
    return [_describe(one, scores[id(one.look), one.place], winner, allowed) for one in listed]


def plain_scores(rows: Any, labels: np.ndarray) -> dict[str, float]:
    scores = {"wcss": wcss(rows, labels), "silhouette": np.nan, "dbcv": np.nan}
    if 1 < len(np.unique(labels)) < min(len(labels), _SCORED_ROWS / 2):
        size = _SCORED_ROWS if len(labels) > _SCORED_ROWS else None
        scores["silhouette"] = silhouette_score(rows, labels, sample_size=size, random_state=0)
        with suppress(ValueError):  # Sparse rows may be too wide for it.
            scores["dbcv"] = dbcv_score(rows, labels, sample_size=size, random_state=0)
    return scores


def _leaders(look: Look, allowed: range) -> Iterator[Contender]:
    """The best of all is listed even if it is not allowed, since the user would want to know."""
    places: dict[str, set[int]] = {}
    for rank, contender in enumerate(look.ranked()):
        taken = places.setdefault(contender.entry.algorithm, set())
        is_new = len(taken) < _LISTED and contender.place not in taken
        if is_new and (rank == 0 or contender.n_clusters in allowed):
            taken.add(contender.place)
            yield contender


def _describe(
    contender: Contender, plain: dict[str, float], winner: Contender | None, allowed: range
) -> Candidate:
    look, entry, place, count = contender
    scores = {
        "preference": float(softmax(look.merits)[place]),
        "weakest_border": contender.measure("weakest border"),
        "hidden_border": contender.measure("hidden border"),
        **plain,
    }
    is_chosen = winner is not None and entry is winner.entry
    reason = _why_it_won(contender) if is_chosen else _why_it_lost(contender, winner, allowed)
    parameters = dict(entry.proposal.parameters)
    return Candidate(
        entry.algorithm, parameters, count, look.view.name, scores, entry.seconds, is_chosen, reason
    )


def _faults(contender: Contender) -> dict[str, str]:
    """By the measure that counts the pairs of rows which each fault gets wrong."""
    faults = {}
    if contender.measure("weakest border") < 0.5:
        faults["split pairs"] = "some of its clusters have no clear gap between them"
    if contender.measure("hidden border") > 0.5:
        faults["hidden pairs"] = "one of its clusters may have a gap inside"
    return faults


def _why_it_won(winner: Contender) -> str:
    joined = " (pieces with no gap between them were joined)" if winner.entry.is_joined else ""
    if faults := _faults(winner):
        return f"won: it is the best on balance, though {', and '.join(faults.values())}"
    return f"won: its clusters have gaps between them, and none inside{joined}"


def _why_it_lost(loser: Contender, winner: Contender | None, allowed: range) -> str:
    if loser.n_clusters not in allowed:
        return "lost: its number of clusters was not allowed"
    if winner is None:
        return "lost: one cloud could have given such clusters by chance"
    if loser.look is not winner.look:
        return f"lost: the groups show better in the rows {winner.look.view.name}"
    if loser.place == winner.place:
        return "tied: it found the winner's clusters too"
    worse = [
        fault
        for name, fault in _faults(loser).items()
        if loser.measure(name) >= winner.measure(name)
    ]
    return f"lost: {', and '.join(worse) or 'the winner is the better on balance'}"
