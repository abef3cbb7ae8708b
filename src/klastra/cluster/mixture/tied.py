"""A short cut for tied covariances: the rows' products about a fixed point never change.

They are the products about the anchors, summed over the components, plus a part that follows from
the components' weights and sums. So after one full pass, the others need only sums and squares.
The subtraction cancels if components lie far apart next to their spread; passes then stay full.
"""

from collections.abc import Callable

import numpy as np

from klastra.cluster.mixture.components import Components
from klastra.cluster.mixture.partitioned import AnyGiven, AnyRows
from klastra.compute.blocks import Blocks

_MOST_RATIO = 2.0**10  # of a column's whole variance to that within components: three digits


class Scatter:
    """What one run remembers of the rows."""

    def __init__(self, find: Callable[..., float]) -> None:
        """`find` is the plain pass, in memory or over partitions."""
        self._find = find
        self._origin = self._total = np.empty(0)

    @np.errstate(all="ignore")  # The driver names the cause of values that are not finite.
    def find_moments(
        self,
        blocks: Blocks,
        X: AnyRows,
        components: Components,
        given: AnyGiven,
        anchors: np.ndarray,
        moments: np.ndarray,
    ) -> float:
        """As the plain pass, but products of two columns are right only when summed."""
        columns, each = X.shape[1], np.arange(X.shape[1])
        products, sums = moments[:, :columns, :columns], moments[:, columns, : columns + 1]
        if self._total.size:
            brief = np.empty((len(moments), 2, moments.shape[2]))
            result = self._find(blocks, X, components, given, anchors, brief)
            squares, sums[:] = brief[:, 0, :columns], brief[:, 1, : columns + 1]
            if self._keeps_digits(squares, sums):
                products[0], products[1:] = self._total - self._rest(anchors, sums), 0
                products[:, each, each] = squares
                return result
        result = self._find(blocks, X, components, given, anchors, moments)
        self._origin = (sums[:, -1:] * anchors + sums[:, :-1]).sum(axis=0) / X.shape[0]
        self._total = products.sum(axis=0) + self._rest(anchors, sums)
        if not self._keeps_digits(products[:, each, each], sums):
            self._total = np.empty(0)
        return result

    def _rest(self, anchors: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The products about the origin, less those about the anchors."""
        offsets = anchors - self._origin
        # Unlike the BLAS, einsum rounds alike on any number of threads.
        half = np.einsum("ci,cj->ij", offsets, sums[:, :-1] + sums[:, -1:] * offsets / 2)
        return half + half.T

    def _keeps_digits(self, squares: np.ndarray, sums: np.ndarray) -> bool:
        within = (squares - sums[:, :-1] ** 2 / np.maximum(sums[:, -1:], 1e-300)).sum(axis=0)
        return bool((self._total.diagonal() <= _MOST_RATIO * within).all())
