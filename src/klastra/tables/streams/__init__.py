"""A table of any size, or in many files, as pieces that are read one by one, here or on a cluster.

A format cuts its files into pieces, which the readers of whole files then read. `stream` joins
the formats and the runners.
"""
