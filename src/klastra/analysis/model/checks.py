"""Refuse a loaded model whose parts do not fit: kernels would read outside their arrays."""

import math
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
import polars as pl

from klastra.analysis.model.baseline import LEVELS, Baseline
from klastra.analysis.model.frozen import Frozen
from klastra.analysis.model.layout import Layout
from klastra.analysis.model.norms import Norms
from klastra.analysis.model.pieces import Centres, Gaussians
from klastra.analysis.model.predictor import METRIC_OPTIONS, Predictor
from klastra.metrics.partition import NOISE
from klastra.tables import Encoding
from klastra.tables.dates import SECONDS_OF_CALENDAR
from klastra.tables.values import Conventions

_MOST_NUMBERS, _MOST_ROWS = 2**24, 2**40
_FARTHEST = 1e152  # beyond any cell that is read


def check_model(model: Frozen, layout: Layout, baseline: Baseline) -> None:
    for part in (model, layout, baseline):
        _check_types(part)
    encoding = model.encoding
    _check_encoding(encoding)
    _require(list(model.vocabulary) == [one.column for one in encoding.indicators], "vocabulary")
    _require(0 <= model.next_number <= _MOST_NUMBERS, "next_number")
    categories = sum(len(keys) + 1 for keys in model.vocabulary.values())
    _check_predictor(model.predictor, len(encoding.sources), model.next_number)
    _check_norms(model.norms, encoding, categories)
    _check_baseline(baseline, model, categories)
    _require(layout.positions.keys() == encoding.roles.keys(), "layout")
    _require(all(0 <= place < layout.width for place in layout.positions.values()), "layout")
    measures = {one.column for one in encoding.scalings}
    _require(
        all(name in measures or not one.placeholders for name, one in layout.notations.items()),
        "layout",
    )
    Conventions(layout.decimal, layout.date_order).check()
    # What is left, such as a metric's options, shows when a row is labelled.
    with np.errstate(all="ignore"):
        model.label(pl.DataFrame([model.blanks(name, 1) for name in encoding.roles]))


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} is not valid")


def _check_types(part: Any) -> None:
    for field in fields(part):
        _require(_is_a(getattr(part, field.name), field.type), field.name)


def _is_a(value: Any, kind: Any) -> bool:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_is_a(value, one) for one in inner)
    if origin is tuple:
        return isinstance(value, tuple | list) and all(_is_a(one, inner[0]) for one in value)
    if origin is dict:
        return isinstance(value, dict) and all(_is_a(one, inner[1]) for one in value.values())
    if is_dataclass(kind) and type(value) is kind:
        _check_types(value)
    if kind is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is kind


def _shaped(part: Any, kind: str = "f", **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        array = getattr(part, name)
        _require(array.shape == shape and array.dtype.kind == kind, f"array of {name}")


def _check_encoding(encoding: Encoding) -> None:
    numbers, width = len(encoding.scalings), len(encoding.sources)
    _require(0 < len(encoding.roles) == numbers + len(encoding.indicators), "list of columns")
    for scaling in encoding.scalings:
        _require(scaling.spread > 0 and (scaling.knee is None or scaling.knee > 0), "scaling")
        times = list(scaling.uncovered)
        _require(times == sorted(times) and len(times) % 2 == 0, "list of times")
    for one in encoding.indicators:
        _require(0 < len(one.keys) == len(set(one.keys)) == len(one.shares), "list of categories")
    if filling := encoding.filling:
        count = len(filling.sizes)
        _shaped(filling, centres=(count, numbers), sizes=(count,), spreads=(numbers,))
        _require(count and filling.sizes.min() > 0 and filling.spreads.min() > 0, "filling")
    if patterns := encoding.patterns:
        count, width = len(patterns.loadings), width - numbers
        _shaped(patterns, middle=(width,), axes=(width, count), loadings=(count, width))


def _check_predictor(predictor: Predictor, width: int, next_number: int) -> None:
    pieces, owners, count = predictor.pieces, predictor.owners, len(predictor.owners)
    _shaped(predictor, "i", owners=(count,))
    _require(count and owners.min() >= NOISE and owners.max() < next_number, "array of owners")
    if projection := predictor.projection:
        _shaped(projection, origin=(width,), axes=(width, width := projection.axes.shape[-1]))
    _require(width, "projection")
    _shaped(pieces, points=(count, width))
    _require(np.abs(pieces.points).max() < _FARTHEST, "array of points")
    if isinstance(pieces, Centres):
        _require(pieces.variance > 0, "variance")
    elif isinstance(pieces, Gaussians):
        factors = pieces.factors
        _shaped(pieces, weights=(count,), factors=(count, width, width)[: max(factors.ndim, 2)])
        diagonals = factors.diagonal(0, 1, 2) if factors.ndim == 3 else factors
        _require(pieces.weights.min() > 0 and diagonals.min() > 0, "mixture")
    else:
        _shaped(pieces, reaches=(count,), spacings=(count,))
        _require(pieces.reaches.min() >= 0 and pieces.spacings.min() > 0, "set of prototypes")
        _require(pieces.metric != "precomputed", "metric")
        for name, option in pieces.options.items():
            is_fitting = np.shape(option) in ((), (width,), (width, width))
            _require(name in METRIC_OPTIONS and is_fitting, "metric")


def _check_norms(norms: Norms, encoding: Encoding, categories: int) -> None:
    count, numbers = len(norms.owners), len(encoding.scalings)
    _shaped(norms, "i", owners=(count,))
    _shaped(norms, centres=(count, numbers), spreads=(count, numbers))
    _shaped(norms, places=(count, len(encoding.sources)), surprises=(count, categories))
    _require(count and (norms.spreads > 0).all() and (norms.surprises >= 0).all(), "set of norms")
    if norms.precisions is not None:
        _shaped(norms, precisions=(count, numbers, numbers))
        _require((np.linalg.eigvalsh(norms.precisions) > 0).all(), "array of precisions")


def _check_baseline(baseline: Baseline, model: Frozen, categories: int) -> None:
    numbers, columns = len(model.encoding.scalings), len(model.encoding.roles)
    _shaped(baseline, edges=(numbers, len(LEVELS)))
    days = baseline.edges[[one.is_date for one in model.encoding.scalings]]
    first, last = (seconds / 86_400 for seconds in SECONDS_OF_CALENDAR)
    _require(((first <= days) & (days <= last)).all(), "array of edges")
    _shaped(baseline, "i", below=baseline.edges.shape, at_most=baseline.edges.shape)
    _shaped(baseline, "i", sizes=(len(model.clusters) + 1,), known=(columns,))
    _shaped(baseline, "i", held_out_sizes=baseline.sizes.shape)
    _shaped(baseline, "i", categories=(categories,))
    counts = [one for name, one in vars(baseline).items() if name not in ("edges", "far_score")]
    every = np.concatenate([*map(np.ravel, counts)])
    _require(every.min() >= 0 and every.max() <= baseline.rows, "baseline")
    _require(0 < baseline.rows < _MOST_ROWS, "baseline")
