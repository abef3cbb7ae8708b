"""What is timed: the input, our call, the peers' calls, and what makes their answers agree.

A contender takes the input and returns an answer. It imports its library itself, since each one
runs in a process of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

OURS = "klastra"
OLD_SKLEARN = "scikit-learn 1.7.2"

CLUSTER_MODULES = {
    OURS: "klastra.cluster",
    "scikit-learn": "sklearn.cluster",
    OLD_SKLEARN: "sklearn.cluster",
    "intelex": "sklearnex.cluster",
}


@dataclass(frozen=True)
class Workload:
    description: str
    target: float
    make_input: Callable
    contenders: dict[str, Callable]
    measure: Callable = lambda given, answer: float(answer)
    """Turns an answer into plain data, after the timing."""
    agrees: Callable = lambda ours, theirs: bool(np.isclose(ours, theirs, rtol=1e-5, atol=0))
    describe: Callable = lambda ours, theirs: f"{theirs:.9g}"
