"""Choosing among clusterings."""

from klastra.selection.elbows import Elbow, elbow, find_elbow

__all__ = ["Elbow", "elbow", "find_elbow"]
