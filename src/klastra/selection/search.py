"""One search of one view: gather the proposals, judge their borders, join pieces, and rank them."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from klastra.compute.progress import report
from klastra.compute.threads import map_threads
from klastra.selection.evidence import Evidence, Measures
from klastra.selection.families import MOST_CLUSTERS, Families
from klastra.selection.labels import in_order
from klastra.selection.network import Network
from klastra.selection.proposals import Proposal
from klastra.selection.ranking import Judged, compare_partitions
from klastra.selection.survey import Survey

_HOPELESS, _CERTAIN = 0.1, 0.85  # chances that a border is real
_ONE_BY_ONE = 4  # clusters, from which down no two borders are crossed at once


class Entry(NamedTuple):
    algorithm: str
    proposal: Proposal
    labels: np.ndarray
    is_joined: bool
    seconds: float


class Search(NamedTuple):
    survey: Survey
    entries: list[Entry]
    places: np.ndarray
    """Each entry's place among the distinct partitions."""
    partitions: list[Judged]
    measures: Measures
    """By partition."""


def gather(survey: Survey, algorithms: Sequence[str], wanted: range, seed: int) -> list[Entry]:
    """Work that proposals share counts as the first one's."""
    clock, entries = time.perf_counter(), []
    families = Families(survey, wanted, seed)
    for done, algorithm in enumerate(algorithms):
        report("trying algorithms", done, len(algorithms))
        for proposal in getattr(families, algorithm)():
            started, clock = clock, time.perf_counter()
            entries += entries_for(survey, algorithm, proposal, clock - started)
    return entries


def entries_for(survey: Survey, algorithm: str, proposal: Proposal, seconds: float) -> list[Entry]:
    """Its entry, unless it leaves a single cluster or too many."""
    labels = survey.completed(proposal.pieces)
    is_fit = 0 < labels.max() < MOST_CLUSTERS
    return [Entry(algorithm, proposal, labels, False, seconds)] if is_fit else []


def search(survey: Survey, entries: list[Entry], borders: Network, most: int) -> Search:
    """`most` is a number of clusters that joining must reach, however real the borders."""
    judge = _Judge(survey, borders)
    report("judging the candidates", 0, 2)
    judge.all([entry.labels for entry in entries])
    report("judging the candidates", 1, 2)
    fine = {entry.labels.tobytes(): entry for entry in entries if entry.proposal.is_fine}
    joined = map_threads(lambda entry: list(_join(entry, judge, most)), list(fine.values()))
    entries = [*entries, *(entry for path in joined for entry in path)]
    keys = [entry.labels.tobytes() for entry in entries]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    partitions = [judge.known[key] for key in places]
    measures = compare_partitions(partitions)
    return Search(survey, entries, np.array([places[key] for key in keys]), partitions, measures)


class _Judge:
    """Judges each partition once."""

    def __init__(self, survey: Survey, borders: Network) -> None:
        self.survey, self.borders = survey, borders
        self.known: dict[bytes, Judged] = {}

    def __call__(self, labels: np.ndarray) -> Judged:
        if (key := labels.tobytes()) not in self.known:
            evidence = Evidence.of(self.survey, labels)
            self.known[key] = Judged(labels, evidence, expit(self.borders(evidence.borders)))
        return self.known[key]

    def all(self, partitions: list[np.ndarray]) -> None:
        map_threads(self, list({labels.tobytes(): labels for labels in partitions}.values()))


def _join(entry: Entry, judge: _Judge, most: int) -> Iterator[Entry]:
    """Join across the weakest borders until all are real. Each plausible step is a candidate."""
    started, current = time.perf_counter(), judge(entry.labels)
    while (count := len(current.evidence.sizes)) > 2:
        if current.chances.min() > _CERTAIN and count <= most:
            break
        floor = max(most if count > most else 0, _ONE_BY_ONE)
        current = judge(_across_weakest(current, count - floor))
        if current.chances.min() > _HOPELESS or current.labels.max() + 1 == most:
            seconds = entry.seconds + time.perf_counter() - started
            yield entry._replace(labels=current.labels, is_joined=True, seconds=seconds)


def _across_weakest(partition: Judged, most_joins: int) -> np.ndarray:
    """Join across the weakest border, and other hopeless ones between untouched clusters."""
    owners, touched = np.arange(len(partition.evidence.sizes), dtype=np.int32), set[int]()
    for border in partition.chances.argsort(kind="stable"):
        if touched and (partition.chances[border] > _HOPELESS or len(touched) >= 2 * most_joins):
            break
        one, other = partition.evidence.pairs[border].tolist()
        if touched.isdisjoint((one, other)):
            owners[other] = one
            touched |= {one, other}
    return in_order(owners.take(partition.labels))
