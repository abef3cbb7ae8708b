"""DBSCAN on rows that are spread over Dask's partitions."""
