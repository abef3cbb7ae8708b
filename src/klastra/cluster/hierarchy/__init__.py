"""Clusters from a sequence of merges."""
