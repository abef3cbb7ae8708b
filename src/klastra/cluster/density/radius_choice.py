"""DBSCAN's `eps`, chosen from the data.

The spanning tree under mutual reachability holds DBSCAN's clusters for every radius. Between two
radii at which sizeable clusters merge, the clusters only grow. Each such span is scored by its
length on a log scale, weighted by the share of the rows that are in a cluster; the last span, with
everything merged, counts only up to the knee of the k-distance curve (Ester et al. 1996). Within
the best span, `eps` is as near as it can be to a little above that knee.
"""

import numpy as np

from klastra.cluster.density.condensed import condense
from klastra.neighbors.choice import made_undirected
from klastra.neighbors.index import Index
from klastra.neighbors.spanning import find_spanning_tree
from klastra.neighbors.weights import summable

_SIZEABLE = 0.01  # of the rows
_ABOVE_KNEE = 1.3
_MARGIN = 1e-6  # Keeps eps clear of distances that are equal but for rounding.


def choose_eps(index: Index, min_samples: int, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """`eps`, and the k-distance curve."""
    weights = summable(index.by_position(weights), min_samples)
    tree = find_spanning_tree(made_undirected(index), min_samples, weights)
    curve, shares = _distribution(index.metric.radii(tree.reduced_cores), weights)
    apart = tree.weights[(tree.weights > 0) & (tree.weights < np.inf)]
    if not apart.size:  # Every radius gives the same clusters.
        return 1.0, curve
    least = apart[0] / 2  # Equal rows count as half as far apart as the nearest others.
    knee = max(_knee(curve, shares), least)

    total = weights.sum() if weights.size else len(index)
    condensed = condense(tree, weights, max(2 * min_samples, _SIZEABLE * total))
    levels, shares = _distribution(condensed.levels.clip(least, apart[-1]), weights)
    merges = np.unique(condensed.births[np.isfinite(condensed.births)])
    starts = np.append(levels[0], merges)
    # The integral of the share over the log of the radius, from the first level to each.
    logs = np.log(np.append(levels, max(knee, levels[-1])))
    areas = np.append(0, np.cumsum(np.diff(logs) * shares))
    best = np.diff(np.interp(np.log(np.append(starts, knee)), logs, areas)).argmax()
    low, high = starts[best], np.append(merges, np.inf)[best]
    return float(min(max(_ABOVE_KNEE * knee, low * (1 + _MARGIN)), high * (1 - _MARGIN))), curve


def _distribution(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in rising order, and the share of the weight up to each."""
    if not weights.size:
        return np.sort(values), np.arange(1, len(values) + 1) / len(values)
    order = values.argsort()
    return values[order], weights[order].cumsum() / weights.sum()


def _knee(curve: np.ndarray, shares: np.ndarray) -> float:
    """The value that lies farthest below the straight line between the curve's ends."""
    curve = curve[: curve.searchsorted(np.inf)]
    return curve[np.argmax(shares[: len(curve)] * (curve[-1] - curve[0]) - curve)]
