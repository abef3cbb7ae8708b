"""Rows on their way from a bundle of partitions to the regions, and labels on their way back."""

from typing import NamedTuple

import numpy as np

from klastra.cluster.density.spread.plan import Plan
from klastra.compute.exchange import Mail
from klastra.compute.partitions import Part
from klastra.compute.rows import UNWEIGHTED
from klastra.neighbors.regions import by_region
from klastra.neighbors.weights import summable

_NONE = np.empty(0, np.intp)


class Parcel(NamedTuple):
    """What one bundle sends to one region: first the rows at home there, then the guests."""

    rows: np.ndarray
    weights: np.ndarray
    origins: np.ndarray
    """Where in the bundle the rows at home stand."""
    is_shared: np.ndarray
    """Whether they are guests elsewhere."""


class Piles(NamedTuple):
    """Rows that stay behind, and for each the first equal row, which travels with their weight."""

    copies: np.ndarray = _NONE
    firsts: np.ndarray = _NONE


def send_rows(plan: Plan, place: int, *parts: Part) -> tuple[Mail, Piles]:
    if not (parts := tuple(part for part in parts if part.size)):
        return {}, Piles()
    X, piles, weights = np.concatenate([part.matrix for part in parts]), Piles(), UNWEIGHTED
    if parts[0].companions[0] is not None:
        weights = np.concatenate([np.asarray(part.companions[0], np.float64) for part in parts])
    homes, is_shared = plan.regions.homes(X)
    if plan.piles.size:
        piles = _find_piles(X, plan.piles)
        weights = summable(weights, plan.min_samples) if weights.size else np.ones(len(X))
        np.add.at(weights, piles.firsts, weights[piles.copies])
        homes[piles.copies], is_shared[piles.copies] = len(plan.places), False  # to nowhere
    at_home, shared, mail = by_region(homes), np.flatnonzero(is_shared), {}
    held = {region: shared[rows] for region, rows in plan.regions.hosts(X[shared])}
    for region in (at_home.keys() | held.keys()) - {len(plan.places)}:
        own, others = at_home.get(region, _NONE), held.get(region, _NONE)
        rows = np.concatenate([own, others[homes[others] != region]], dtype=np.intp)
        mail[place, region] = Parcel(
            X.take(rows, axis=0), weights[rows] if weights.size else weights, own, is_shared[own]
        )
    return mail, piles


def _find_piles(X: np.ndarray, first_values: np.ndarray) -> Piles:
    rows = np.flatnonzero(np.isin(X[:, 0], first_values))
    rows = rows[np.lexsort(X[rows].T)]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (X[rows[1:]] != X[rows[:-1]]).any(axis=1)
    return Piles(rows[~is_first], rows[is_first][is_first.cumsum()[~is_first] - 1])


class Found(NamedTuple):
    """For the rows of a bundle, whose partitions lie between the `edges`."""

    labels: np.ndarray
    is_core: np.ndarray
    edges: np.ndarray


def put_in_order(sizes: tuple[int, ...], mail: Mail, piles: Piles) -> Found:
    labels, is_core = np.empty(sum(sizes), np.intp), np.empty(sum(sizes), bool)
    for origins, *found in mail.values():
        rows = origins.astype(np.intp)
        labels[rows], is_core[rows] = found
    labels[piles.copies], is_core[piles.copies] = labels[piles.firsts], is_core[piles.firsts]
    return Found(labels, is_core, np.cumsum([0, *sizes]))


def chunk_of(found: Found, name: str, chunk: int) -> np.ndarray:
    return getattr(found, name)[found.edges[chunk] : found.edges[chunk + 1]]


def count_cores(found: Found) -> np.ndarray:
    chunks = (chunk_of(found, "is_core", chunk) for chunk in range(len(found.edges) - 1))
    return np.fromiter(map(np.count_nonzero, chunks), int)
