"""Cluster an encoded table and describe the clusters; results are plain data.

Nothing is imported here, so that the command's help can read `algorithms` without the engine.
"""
