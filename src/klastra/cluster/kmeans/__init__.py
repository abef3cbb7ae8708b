"""k-means: starts, the nearest-centre search, Lloyd's and mini-batch steps, and refinement."""
