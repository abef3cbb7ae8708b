"""A table that is analysed on a sample: the passes over all its rows, before and after the fit."""
