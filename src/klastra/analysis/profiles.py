"""Describe each cluster in the table's own units."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from klastra.tables import standard_deviation

_MOST_TRAITS = 3
_LEAST_DIFFERENCE = 0.3


@dataclass(frozen=True)
class Trait:
    """A column that sets a cluster apart. `difference` is in standard deviations of the column."""

    column: str
    mean: float
    overall_mean: float
    difference: float


@dataclass(frozen=True)
class Profile:
    """One cluster. Blanks count towards no mean or median, which is None if all are blank."""

    cluster: int
    size: int
    share: float
    traits: list[Trait]
    means: dict[str, float | None]
    medians: dict[str, float | None]


def profile_clusters(values: pl.DataFrame, labels: np.ndarray) -> tuple[Profile, ...]:
    """Noise has no profile and sways none, though a share is that of all rows."""
    is_clustered = labels >= 0
    overall = _means_and_deviations(values.filter(is_clustered))
    # Sorted once, since a density or a threshold can give thousands of clusters.
    by_cluster = np.argsort(labels, kind="stable")
    _noise, *clusters = np.split(by_cluster, np.bincount(labels + 1).cumsum()[:-1])
    profiles = []
    for cluster, rows in enumerate(clusters):
        members = values[rows]
        means = members.mean().row(0, named=True)
        medians = members.median().row(0, named=True)
        share = members.height / values.height
        traits = _traits(means, overall)
        profiles.append(Profile(cluster, members.height, share, traits, means, medians))
    return tuple(profiles)


def _means_and_deviations(values: pl.DataFrame) -> dict[str, tuple[float, float]]:
    """Of the columns that still vary without the noise."""
    filled = {column.name: column.drop_nulls().to_numpy() for column in values}
    return {
        name: (float(cells.mean()), standard_deviation(cells))
        for name, cells in filled.items()
        if cells.size and np.ptp(cells)
    }


def _traits(means: dict[str, float | None], overall: dict[str, tuple[float, float]]) -> list[Trait]:
    traits = [
        Trait(name, mean, overall_mean, (mean - overall_mean) / deviation)
        for name, (overall_mean, deviation) in overall.items()
        if (mean := means[name]) is not None
    ]
    traits.sort(key=lambda trait: -abs(trait.difference))
    return [trait for trait in traits[:_MOST_TRAITS] if abs(trait.difference) >= _LEAST_DIFFERENCE]
