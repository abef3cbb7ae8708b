"""A group of queries at a leaf: tiles find the rows within reach, and the task takes them."""

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.tile import TILE_POINTS, Tile, lowest_of, product_tile, zero_tile
from klastra.neighbors.screen import Screen, first_useful_stage
from klastra.neighbors.space import Group, Space, minkowski, set_limit, true_distance
from klastra.neighbors.task import Task, first_bits, pop_bit, take, take_run, wanted
from klastra.neighbors.terms import Four, extend_tile


@helper
def meet(
    space: Space, screen: Screen | None, start: int, size: int, group: Group, slots: int
) -> int:
    """Measure a leaf's rows against the slots. Return those that have hits."""
    struck, present = 0, first_bits(size)
    while slots:
        a, slots = pop_bit(slots)
        b, slots = _pop_or(slots, a)
        c, slots = _pop_or(slots, a)
        d, slots = _pop_or(slots, a)
        four, hits = (a, b, c, d), (0, 0, 0, 0)
        stage = first_useful_stage(screen, simd.read(group.reaches, a))
        for at in range(0, size, simd.lane_count(group.found)):
            bits = _measure(space, screen, start, size, at, stage, group, four)
            hits = (
                hits[0] | bits[0] << at,
                hits[1] | bits[1] << at,
                hits[2] | bits[2] << at,
                hits[3] | bits[3] << at,
            )
        for member in range(TILE_POINTS):
            simd.write(group.hits, four[member], hits[member] & present)
            struck |= np.int64(hits[member] & present != 0) << four[member]
    return struck


@helper
def _pop_or(bits: int, otherwise: int) -> tuple[int, int]:
    place, rest = pop_bit(bits)
    return place if bits else otherwise, rest


@helper
def _measure(
    space: Space,
    screen: Screen | None,
    start: int,
    size: int,
    at: int,
    stage: int,
    group: Group,
    four: Four,
) -> Four:
    """Which of a vector of a leaf's rows each of four slots reaches."""
    run, first, stages = space.tree.values, start * space.tree.columns + at, space.stages
    tile, done = zero_tile(run), 0
    while True:
        columns = done, simd.read(stages, stage)
        if screen is not None:
            tile = product_tile(run, first, size, group.points, four, columns, tile)
        else:
            tile = extend_tile(space.metric, run, first, size, group.points, four, columns, tile)
        simd.write(group.work, 0, simd.read(group.work, 0) + columns[1] - done)
        if screen is not None or stages.size > 1:
            reached = _reached(screen, tile, stage, start + at, group, four)
            if not reached & first_bits(size - at):
                return 0, 0, 0, 0
        stage, done = stage + 1, columns[1]
        if stage == stages.size:
            break
    a, b, c, d = _add_norms(screen, tile, stage - 1, start + at, group, four)
    return (
        _keep(a, group, four[0], at),
        _keep(b, group, four[1], at),
        _keep(c, group, four[2], at),
        _keep(d, group, four[3], at),
    )


@helper
def _reached(
    screen: Screen | None, tile: Tile, stage: int, position: int, group: Group, four: Four
) -> int:
    """The rows that any of the four slots may yet reach."""
    excess = lowest_of(
        (
            tile[0] - _leeway(screen, group, stage, four[0]),
            tile[1] - _leeway(screen, group, stage, four[1]),
            tile[2] - _leeway(screen, group, stage, four[2]),
            tile[3] - _leeway(screen, group, stage, four[3]),
        )
    )
    if screen is not None:
        excess += simd.load(screen.norms, (stage, position))
    return simd.mask_bits(excess < 0)


@helper
def _leeway(screen: Screen | None, group: Group, stage: int, slot: int) -> float:
    reach = simd.read(group.reaches, slot)
    return reach if screen is None else reach - simd.read(group.norms, (stage, slot))


@helper
def _add_norms(
    screen: Screen | None, tile: Tile, stage: int, position: int, group: Group, four: Four
) -> Tile:
    if screen is None:
        return tile
    norms = simd.load(screen.norms, (stage, position))
    return (
        tile[0] + (norms + simd.read(group.norms, (stage, four[0]))),
        tile[1] + (norms + simd.read(group.norms, (stage, four[1]))),
        tile[2] + (norms + simd.read(group.norms, (stage, four[2]))),
        tile[3] + (norms + simd.read(group.norms, (stage, four[3]))),
    )


@helper
def _keep(distances: simd.Vector, group: Group, slot: int, at: int) -> int:
    simd.store(group.found, (slot, at), distances)
    return simd.mask_bits(distances < simd.read(group.reaches, slot))


@helper
def hand_over(
    space: Space,
    screen: Screen | None,
    is_self: bool,
    start: int,
    size: int,
    group: Group,
    struck: int,
    task: Task,
) -> int:
    """Give the task the hits in a leaf. Return the slots that have finished."""
    finished = 0
    while struck:
        slot, struck = pop_bit(struck)
        query, limit = simd.read(group.positions, slot), simd.read(group.limits, slot)
        hits = simd.read(group.hits, slot) & wanted(task, slot, query, start)
        is_void = simd.read(group.are_void, slot)
        is_exact = screen is None and not (is_void or space.is_void.size or space.power)
        if is_exact:
            hits, has_ended = take_run(task, slot, start, hits)
            limit = 0.0 if has_ended else limit
        while hits and limit > 0:
            at, hits = pop_bit(hits)
            distance = float(simd.read(group.found, (slot, at)))
            if not is_exact:
                has_met_itself = is_void and is_self and query == start + at
                if has_met_itself or distance >= simd.read(group.reaches, slot):
                    continue
                distance = true_distance(space, screen, group, slot, start + at, distance)
                if space.power:
                    distance = minkowski(space, start, size, at, group.points[slot], distance)
            if distance < limit:
                limit = set_limit(
                    screen, group, slot, take(task, slot, query, start + at, distance)
                )
        finished |= np.int64(limit <= 0) << slot
    return finished
