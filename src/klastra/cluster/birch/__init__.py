"""BIRCH: rows summarised in one pass, and the summaries clustered."""
