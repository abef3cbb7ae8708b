"""Exact searches among rows: nearest neighbours, neighbours within a radius, spanning trees."""

from klastra.neighbors.functions import (
    k_distances,
    minimum_spanning_tree,
    nearest_neighbors,
    radius_neighbors,
)

__all__ = ["k_distances", "minimum_spanning_tree", "nearest_neighbors", "radius_neighbors"]
