"""The whole job in one call: file, table, matrix, clustering, analysis.

Names load on first use, so that labelling new rows brings in nothing of the search for clusters.
"""

from typing import TYPE_CHECKING

from klastra.compute.exports import loader

if TYPE_CHECKING:
    from klastra.api.analyzed import Analysis as Analysis
    from klastra.api.comparing import Comparison as Comparison
    from klastra.api.comparing import compare as compare
    from klastra.api.compiling import warmup as warmup
    from klastra.api.pages import check_page as check_page
    from klastra.api.pipeline import analyze as analyze
    from klastra.api.predicting import Assignments as Assignments
    from klastra.api.predicting import Model as Model
    from klastra.api.predicting import check_output as check_output
    from klastra.api.predicting import load as load
    from klastra.api.results import check_folder as check_folder
    from klastra.api.scoring import score as score

_HOMES = {
    "Analysis": "analyzed",
    "Assignments": "predicting",
    "Comparison": "comparing",
    "Model": "predicting",
    "analyze": "pipeline",
    "check_folder": "results",
    "check_output": "predicting",
    "check_page": "pages",
    "compare": "comparing",
    "load": "predicting",
    "score": "scoring",
    "warmup": "compiling",
}

__all__ = [*_HOMES]

if not TYPE_CHECKING:  # Else a checker would take any name for one that exists.
    __getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
