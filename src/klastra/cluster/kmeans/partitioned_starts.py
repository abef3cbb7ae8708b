"""Starting centres on Dask: k-means||, farthest-first and random rows.

k-means++ needs a pass for each centre. k-means|| (Bahmani et al. 2012) draws many candidates in
each of a few passes, by their squared distance from those before. Each is then weighted by the rows
nearest to it, and k-means on the candidates gives the start. Unlike the paper, a round draws a
fixed number, with replacement. The draws depend on the partitions' edges only through rounding.
"""

import uuid
from typing import Any

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.partitioned import PartitionedData, data_of, share_out
from klastra.cluster.kmeans.restarts import best_run
from klastra.cluster.kmeans.starts import plan_plus_plus
from klastra.compute.partitions import Part
from klastra.compute.progress import listening, report
from klastra.compute.rows import as_rows, read_only

_STAGE = "k-means starting centres"
_ROUNDS = 4
_LEAST_DRAWS = 16
_TRIES = 5  # of k-means on the candidates
_REDRAWS = 20
_NONE = np.empty(0)


def parallel_plus_plus(
    data: PartitionedData, count: int, random: np.random.RandomState
) -> np.ndarray:
    key, partitions = uuid.uuid4().hex, data.partitions
    candidates = data.points(data.draw_rows(random.random_sample(1)))
    costs, weights = zip(*partitions.map(_weigh, key, candidates), strict=True)
    for done in range(_ROUNDS):
        if not sum(costs):
            break
        uniforms = random.random_sample(max(count, _LEAST_DRAWS))
        drawn = partitions.fetch(_draw, *share_out(np.array(costs), uniforms), key, candidates)
        candidates = np.vstack([candidates, np.unique(drawn, axis=0)])
        costs, weights = zip(*partitions.map(_weigh, key, candidates), strict=True)
        report(_STAGE, done + 1, _ROUNDS)
    rows = as_rows(candidates.astype(data.dtype))
    summary = Data(rows, read_only(np.sum(weights, axis=0)), data.spherical).present()
    with listening(None):
        starts = [summary.points(plan_plus_plus(summary, count, random)()) for _ in range(_TRIES)]
        return best_run(summary, count, [start.copy for start in starts], 100, 0.0).centres


def farthest_first(data: PartitionedData, count: int, random: np.random.RandomState) -> np.ndarray:
    key, centres = uuid.uuid4().hex, data.points(data.draw_rows(random.random_sample(1)))
    while len(centres) < count:
        distances, points = zip(*data.partitions.map(_farthest, key, centres), strict=True)
        centres = np.vstack([centres, points[np.argmax(distances)]])
        report(_STAGE, len(centres), count)
    return centres


def random_rows(data: PartitionedData, count: int, random: np.random.RandomState) -> np.ndarray:
    """Different rows drawn by weight, as far as some redraws find them."""
    rows: dict[int, None] = {}
    for _ in range(_REDRAWS):
        if lacking := count - len(rows):
            rows |= dict.fromkeys(data.draw_rows(random.random_sample(lacking)).tolist())
    return data.points(np.resize(list(rows), count))


PARTITIONED_STARTS = {
    "k-means++": parallel_plus_plus,
    "random": random_rows,
    "farthest": farthest_first,
}


def _closest(part: Part, key: str, candidates: np.ndarray) -> tuple[Data, np.ndarray, np.ndarray]:
    """Each row's nearest candidate and squared distance. Only new candidates are measured."""
    data = data_of(part)
    seen, labels, closest = part.memo.take(key) or (0, _NONE, _NONE)
    if seen != len(candidates):
        seen = seen if seen < len(candidates) else 0
        new = candidates[seen:].copy()
        nearest = data.nearest(new)
        distances = data.distances(new, nearest)
        # In new arrays, since a twin of this task may be reading the old ones.
        labels = np.where(distances < closest, nearest + seen, labels) if seen else nearest
        closest = np.minimum(distances, closest, out=distances) if seen else distances
    part.memo.keep(key, (len(candidates), labels, closest))
    return data, labels, closest


def _weigh(part: Part, key: str, candidates: np.ndarray) -> tuple[float, np.ndarray]:
    data, labels, closest = _closest(part, key, candidates)
    weights = np.bincount(labels, data.weights if data.weights.size else None, len(candidates))
    return data.weighted(closest).sum(), weights.astype(np.float64)


def _draw(part: Part, uniforms: np.ndarray, key: str, candidates: np.ndarray) -> Any:
    data, _, closest = _closest(part, key, candidates)
    return data.points(Data(data.X, data.weighted(closest)).draw_rows(uniforms))


def _farthest(part: Part, key: str, centres: np.ndarray) -> tuple[float, np.ndarray]:
    data, _, closest = _closest(part, key, centres)
    return closest.max(), data.points(np.array([closest.argmax()]))
