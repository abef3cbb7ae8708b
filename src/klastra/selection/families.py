"""The partitions that each algorithm proposes, from the neighbours and trees that they share.

Each tries all small numbers of clusters, and the larger ones that k-means' curve suggests.
Mixtures, Genie and HDBSCAN also cut the rows into more pieces than needed, which are joined later.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from klastra.cluster.density.condensed import condense
from klastra.cluster.density.extraction import Rule, choose_clusters
from klastra.cluster.kmeans.data import Data
from klastra.cluster.mixture.em import assign
from klastra.cluster.spectral.affinities import linked_neighbors
from klastra.cluster.spectral.embedding import embed
from klastra.cluster.spectral.graph import Graph
from klastra.cluster.spectral.rounding import by_pivots
from klastra.compute.progress import quietly
from klastra.compute.rows import UNWEIGHTED, read_only
from klastra.compute.threads import map_threads
from klastra.selection import mixtures
from klastra.selection.proposals import (
    FEW,
    Proposal,
    genie_tree,
    kmeans_path,
    promising_counts,
    ward_tree,
)
from klastra.selection.survey import Survey

ALGORITHMS = ("kmeans", "mixture", "genie", "ward", "hdbscan", "spectral")
"""Of those that find the same partition, the first is said to have found it."""
USUAL_CLUSTERS, MOST_CLUSTERS = 64, 128
"""The most clusters that are searched for: by default, and when more are asked for."""

_MODEL_ROWS = 3000
_FINE = 22  # pieces
_SPECTRAL_NEIGHBORS = 10
_USUAL_GINI = 0.3


class Families:
    """A method for each of `ALGORITHMS`. Centres and mixtures are fitted to a share of the rows."""

    def __init__(self, survey: Survey, wanted: range, seed: int) -> None:
        self.survey, self.seed, size = survey, seed, len(survey.rows)
        self.step = -(-size // _MODEL_ROWS)
        self.rows = read_only(survey.rows[:: self.step].copy())
        usual = min(USUAL_CLUSTERS, size // survey.least_size)
        asked = wanted[-1] if wanted[-1] > USUAL_CLUSTERS else wanted[0]
        self.most = max(usual, min(asked, MOST_CLUSTERS, size // 2), 2)
        self.tree = ward_tree(self.rows)
        self.path = kmeans_path(self.rows, self.tree, self.most, seed)
        self.counts = promising_counts(self.path, wanted)
        self.fine = min(_FINE, self.most)
        self._genie_tree = cache(partial(genie_tree, survey.trees[1].spanning))

    def kmeans(self) -> Iterator[Proposal]:
        everything = Data(self.survey.rows)
        for count in self.counts:
            yield Proposal({"n_clusters": count}, everything.label(self.path[count].centres)[0])

    def mixture(self) -> Iterator[Proposal]:
        """For each count, the two covariance types with the best BIC."""
        rows, added = self.rows, mixtures.regularisation_for(self.rows)
        whitened = read_only(mixtures.whitened(rows))
        white = kmeans_path(whitened, ward_tree(whitened), min(FEW, self.most), self.seed)
        genie = self._genie_tree(_USUAL_GINI)
        last: dict[str, mixtures.Scored] = {}

        def fit(kind: str) -> mixtures.Scored:
            starts = [self.path[count].labels]
            if count <= FEW and kind in ("full", "tied"):
                starts.append(white[count].labels)
            if count <= FEW and kind == "full":
                starts.append(genie.cut(count)[:: self.step])
            if kind in last and len(last[kind].mixture.weights) == count - 1:
                starts.append(mixtures.halve_loosest(rows, last[kind].labels))
            return mixtures.best_mixture(rows, starts, kind, added)

        counts = sorted({*self.counts, self.fine}) if rows.shape[1] < 4 else self.counts
        for count in counts:
            kinds = mixtures.affordable_types(rows, count)
            last = dict(zip(kinds, map_threads(fit, kinds), strict=True))
            for rank, kind in enumerate(sorted(kinds, key=lambda kind: last[kind].bic)[:2]):
                yield Proposal(
                    {"n_components": len(last[kind].mixture.weights), "covariance_type": kind},
                    assign(self.survey.rows, last[kind].mixture)[0],
                    rank == 0 and count in (6, FEW, self.fine, counts[-1]),
                )

    def hdbscan(self) -> Iterator[Proposal]:
        """The smoothest first: of settings that give equal clusters, those are the most stable."""
        size, least = len(self.survey.rows), self.survey.least_size
        sizes = {max(int(size * share), least) for share in (0, 0.006, 0.015, 0.04, 0.1)}
        for mass in reversed(self.survey.trees):
            pairs = [self._extract(mass, smallest) for smallest in sorted(sizes, reverse=True)]
            stable, leaves = zip(*pairs, strict=True)
            few = [one for one in leaves if len(np.unique(one.pieces)) <= USUAL_CLUSTERS]
            yield from stable
            yield from (one._replace(is_fine=bool(few) and one is few[-1]) for one in leaves)

    def _extract(self, mass: int, smallest: int) -> Iterator[Proposal]:
        """The most stable clusters, and then the leaves, of one condensed tree."""
        condensed = condense(self.survey.trees[mass].spanning, UNWEIGHTED, smallest)
        for method in ("eom", "leaf"):
            rule = Rule(float(smallest), np.inf, method == "leaf", False, 0.0)
            parameters = {
                "min_cluster_size": smallest,
                "min_samples": mass,
                "cluster_selection_method": method,
            }
            yield Proposal(parameters, choose_clusters(condensed, UNWEIGHTED, rule))

    def genie(self) -> Iterator[Proposal]:
        """The least forced first: of equal cuts, that is the most stable."""
        for threshold in (0.7, 0.5, _USUAL_GINI, 0.1):
            tree = self._genie_tree(threshold)
            for count in sorted({*self.counts, self.fine}):
                parameters = {"n_clusters": count, "gini_threshold": threshold}
                is_fine = count == self.fine and threshold == _USUAL_GINI
                yield Proposal(parameters, tree.cut(count), is_fine)

    def ward(self) -> Iterator[Proposal]:
        tree = self.tree if self.step == 1 else ward_tree(self.survey.rows)
        for count in self.counts:
            yield Proposal({"n_clusters": count, "linkage": "ward"}, tree.cut(count))

    def spectral(self) -> Iterator[Proposal]:
        links = linked_neighbors(self.survey.neighbors[:, :_SPECTRAL_NEIGHBORS])
        graph = Graph.of_sparse(links, np.arange(len(self.survey.rows)))
        parts = int(graph.components().max()) + 1
        counts = [count for count in self.counts if parts <= count <= FEW] or [parts]
        if counts[-1] <= self.most:
            with quietly():
                vectors = embed(graph, counts[-1], 1e-3, self.survey.rows).vectors
            for count in counts:
                parameters = {
                    "n_clusters": count,
                    "affinity": "nearest_neighbors",
                    "n_neighbors": _SPECTRAL_NEIGHBORS,
                    "assign_labels": "cluster_qr",
                }
                yield Proposal(parameters, by_pivots(vectors[:, :count]))
