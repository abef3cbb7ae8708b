"""Cluster an encoded table and describe the clusters; results are plain data."""

from klastra.analysis.clustering import Candidate, Choice, find_clusters
from klastra.analysis.profiles import Profile, Trait, profile_clusters
from klastra.analysis.summary import Summary, score_clusters

__all__ = [
    "Candidate",
    "Choice",
    "Profile",
    "Summary",
    "Trait",
    "find_clusters",
    "profile_clusters",
    "score_clusters",
]
