"""The whole job in one call: file, table, matrix, clustering, analysis."""

from klastra.api.compiling import warmup
from klastra.api.pipeline import Analysis, analyze
from klastra.api.results import check_folder

__all__ = ["Analysis", "analyze", "check_folder", "warmup"]
