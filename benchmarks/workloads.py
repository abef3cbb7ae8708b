"""All workloads, by name."""

import kmeans_workloads
import search_workloads

WORKLOADS = kmeans_workloads.WORKLOADS | search_workloads.WORKLOADS
