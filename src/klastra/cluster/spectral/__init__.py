"""Clusters from the leading eigenvectors of a graph of affinities."""
