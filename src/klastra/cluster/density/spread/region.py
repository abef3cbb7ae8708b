"""What a region does by itself: find the pieces of clusters, and later label its rows."""

from typing import NamedTuple

import numpy as np

from klastra.cluster.density.core_rows import CoreRows
from klastra.cluster.density.dbscan import find_clusters
from klastra.cluster.density.spread.plan import Plan
from klastra.cluster.density.spread.prediction import RegionCores
from klastra.compute.exchange import Mail
from klastra.compute.inputs import check_rows
from klastra.compute.rows import UNWEIGHTED, read_only


class Region(NamedTuple):
    """The rows at home in a region, in the order of `X`."""

    rows: np.ndarray
    pieces: np.ndarray
    """The first piece that reaches each row, or -1."""
    is_core: np.ndarray
    is_shared: np.ndarray
    heads: np.ndarray
    """By piece, and rising."""
    origins: dict[int, np.ndarray]
    """By bundle, where in it the rows stand."""


def find_pieces(plan: Plan, starts: np.ndarray, mail: Mail) -> Region | None:
    origins = {bundle: parcel.origins for (bundle, _), parcel in mail.items()}
    if not mail:
        return None
    counts = [len(own) for own in origins.values()]
    size, (rows, given, _, is_shared) = sum(counts), zip(*mail.values(), strict=True)
    X, weights = _own_first(rows, counts), _own_first(given, counts)
    pieces, is_core = cluster(plan, X, plan.min_samples, weights)
    X, pieces, is_core = X[:size], pieces[:size].astype(np.int32), is_core[:size]
    # A guest lacks some of its neighbours. If those can only add weight, one that seems core is.
    if size and weights.min(initial=0) < 0:
        cores = CoreRows(X[is_core], plan.metric, cluster(plan, X[is_core], 1)[0])
        pieces = cores.label(check_rows(X), plan.eps).astype(np.int32)
    highest = np.maximum.accumulate(np.where(is_core, pieces, -1))
    firsts = highest.searchsorted(np.arange(highest[-1] + 1 if size else 0, dtype=np.int32))
    pieces[pieces >= len(firsts)] = -1  # Those are made of guests alone.
    senders = np.repeat(
        starts[list(origins)], np.diff(firsts.searchsorted(np.cumsum([0, *counts])))
    )
    heads = senders + np.concatenate(list(origins.values()))[firsts].astype(np.int64)
    return Region(X, pieces, is_core, np.concatenate(is_shared), heads, origins)


def _own_first(arrays: tuple[np.ndarray, ...], counts: list[int]) -> np.ndarray:
    pairs = list(zip(arrays, counts, strict=True))
    return np.concatenate([one[:own] for one, own in pairs] + [one[own:] for one, own in pairs])


def cluster(
    plan: Plan, X: np.ndarray, min_samples: int, weights: np.ndarray = UNWEIGHTED
) -> tuple[np.ndarray, np.ndarray]:
    if not len(X):
        return np.empty(0, np.intp), np.empty(0, bool)
    weights = UNWEIGHTED if (weights == 1).all() else read_only(weights)
    return find_clusters(check_rows(X), plan.metric, plan.eps, min_samples, weights, None)


def lowest_heads(heads: np.ndarray, merged: np.ndarray) -> np.ndarray:
    """The lowest head of each head's cluster. `merged` lists the pairs that differ, in order."""
    if not len(merged):
        return heads
    listed, lowest = merged[merged[:, 0].searchsorted(heads).clip(max=len(merged) - 1)].T
    return np.where(listed == heads, lowest, heads)


def label_rows(
    plan: Plan,
    place: int,
    region: Region | None,
    border: Mail,
    merged: np.ndarray,
    ranks: Mail,
    offsets: np.ndarray,
) -> tuple[Mail, RegionCores | None]:
    """The labels for each bundle, and the core rows within reach of the region."""
    if region is None:
        return {}, None
    X, is_core, none = region.rows, region.is_core, np.empty(0, np.int64)
    # Here a cluster goes by its place among those that the region knows; the last is noise.
    known = np.concatenate([none, *(heads for heads, _ in ranks.values())])
    ranked = [offsets[bundle] + own for (bundle, _), (_, own) in ranks.items()]
    numbers = np.concatenate([*ranked, [-1]]).astype(np.min_scalar_type(-1 - offsets[-1]))
    guests = [letter for (sender, _), letter in border.items() if sender != place]
    guest_rows = np.concatenate([X[:0], *(rows for rows, _ in guests)])
    guest_heads = np.concatenate([none, *(heads for _, heads in guests)])
    guest_labels = known.searchsorted(lowest_heads(guest_heads, merged))
    by_piece = np.append(known.searchsorted(lowest_heads(region.heads, merged)), len(known))
    labels = by_piece.astype(np.int32).take(region.pieces)

    def cores_among(chosen: np.ndarray) -> CoreRows:
        rows = np.concatenate([X.compress(chosen, axis=0), guest_rows])
        own = labels.compress(chosen)
        return CoreRows(rows, plan.metric, np.concatenate([own, guest_labels], dtype=np.int32))

    # A row that is not core has the first piece that reaches it. It can do better only through a
    # guest, or through a later piece that the joins have moved ahead of its own.
    is_ahead = by_piece < np.maximum.accumulate(by_piece)
    is_behind = by_piece > np.minimum.accumulate(by_piece[::-1])[::-1]
    others = np.flatnonzero(~is_core)
    doubtful = others[region.is_shared[others] | is_behind[region.pieces[others]]]
    if doubtful.size:
        rivals = cores_among(is_core & is_ahead.take(region.pieces))
        found = rivals.label(check_rows(X[doubtful]), plan.eps)
        labels[doubtful] = np.minimum(labels[doubtful], np.where(found < 0, len(known), found))

    edges = np.cumsum([len(own) for own in region.origins.values()])[:-1]
    letters = zip(np.split(numbers.take(labels), edges), np.split(is_core, edges), strict=True)
    addressed = zip(region.origins.items(), letters, strict=True)
    mail = {(place, bundle): (own, *letter) for (bundle, own), letter in addressed}
    return mail, RegionCores(cores_among(is_core), numbers)
