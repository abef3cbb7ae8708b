"""How well each cluster comes back when its algorithm is fitted to other rows (Hennig 2007).

A cluster's stability is its mean Jaccard index with the most like cluster of each new fit. A fit
gets half of the rows. That varies as much as a bootstrap does, whose copies would look like dense
spots. Algorithms that follow chains of neighbours get four fifths, since halving the density tears
thin shapes. Pieces that the search joined are joined again, each to the cluster that holds most of
it. Rows that a fit calls noise are left out.
"""

import numpy as np

from klastra.compute.progress import report
from klastra.selection.fitting import Fitted
from klastra.selection.labels import cross_table

_BY_NEIGHBORS = ("genie", "hdbscan", "spectral")
_FEW_ROWS = 2000


def find_stability(fitted: Fitted, is_joined: bool, seed: int) -> np.ndarray:
    labels, count = fitted.labels(), fitted.labeller.owners.max() + 1
    size, pieces = len(labels), fitted.estimator.labels_
    share = 0.8 if fitted.recipe.algorithm in _BY_NEIGHBORS else 0.5
    taken = max(int(share * size), min(int(pieces.max()) + 12, size))
    recipe = fitted.recipe.for_share(taken / size)
    draws, random, total = 8 if size <= _FEW_ROWS else 4, np.random.default_rng(seed), 0.0
    for draw in range(draws):
        report("testing stability", draw, draws)
        drawn = np.sort(random.choice(size, taken, replace=False))
        found = recipe.fit_well(fitted.rows[drawn], pieces[drawn]).labels_
        table = cross_table(found + 1, labels[drawn], (found.max() + 2, count))[1:]
        if is_joined:
            table = np.eye(count, dtype=int)[table.argmax(axis=1)].T @ table
        unions = table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table
        total += (table / np.maximum(unions, 1)).max(axis=0, initial=0)
    return np.asarray(total / draws)
