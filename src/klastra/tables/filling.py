"""Fill a row's blanks from the rows that are like it in its other columns.

The rows are summed up as a few dozen centres with one spread for each column. A blank gets the
centres' mean, weighted by how well each fits the row's other values. Such means lie in thin sheets,
which look like clusters. So the rows that clusters are sought in get a random draw instead.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from klastra import cluster
from klastra.compute.progress import quietly

_MOST_CENTRES, _ROWS_PER_CENTRE = 48, 12
_FITTED_ROWS, _BLOCK_ROWS = 5000, 20_000
_GROWTH = (8, 8, 4, 4, 2, 1, 1)  # what the number of centres is divided by, round by round


@dataclass(frozen=True, eq=False)
class Filling:
    centres: np.ndarray
    sizes: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray) -> "Filling":
        """Blanks are NaN. Each round fills them by the centres of the round before.

        The first rounds have few centres, so that none settles where the medians put the blanks.
        """
        random = np.random.default_rng(0)
        middles = np.nanmedian(rows[:: -(-len(rows) // _BLOCK_ROWS)], axis=0)
        rows = rows[:: -(-len(rows) // _FITTED_ROWS)]
        rows = rows[np.lexsort(rows.T)]
        most = min(max(len(rows) // _ROWS_PER_CENTRE, 1), _MOST_CENTRES)
        filled = np.where(np.isnan(rows), np.nan_to_num(middles), rows)
        for count in (-(-most // share) for share in (_GROWTH if np.isnan(rows).any() else [1])):
            with quietly():  # There may be fewer distinct rows than centres
                model = cluster.KMeans(count, n_init=1, max_iter=15, random_state=0).fit(filled)
            errors = np.nan_to_num(rows - model.cluster_centers_[model.labels_]) ** 2
            spreads = np.sqrt(errors.mean(axis=0) + 0.05 * filled.var(axis=0))
            sizes = np.bincount(model.labels_, minlength=count) + 0.5
            found = cls(model.cluster_centers_, sizes, np.where(spreads > 0, spreads, 1))
            filled = found.fill(rows.copy(), random)
        return found

    def fill(self, rows: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """In place: with means, or with `random` draws among the values that the column has."""
        is_blank = np.isnan(rows)
        lacking = np.flatnonzero(is_blank.any(axis=1))
        for start in range(0, len(lacking), _BLOCK_ROWS):
            block = lacking[start : start + _BLOCK_ROWS]
            guesses = self._guess(rows[block], random)
            rows[block] = np.where(is_blank[block], guesses, rows[block])
        for column in (
            np.flatnonzero(is_blank.any(axis=0) & ~is_blank.all(axis=0)) if random else ()
        ):
            values, blanks = rows[:, column], is_blank[:, column]
            values[blanks] = _nearest(np.unique(values[~blanks]), values[blanks])
        return rows

    def _guess(self, rows: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        # Column by column, since a matrix product would round by the number of rows.
        fits = np.tile(np.log(self.sizes), (len(rows), 1))
        for values, centres, spread in zip(rows.T, self.centres.T, self.spreads, strict=True):
            fits -= np.nan_to_num(((values[:, None] - centres) / spread).clip(-1e6, 1e6) ** 2) / 2
        if random is None:
            return np.einsum("rk,kc->rc", softmax(fits, axis=1), self.centres)
        drawn = (fits + random.gumbel(size=fits.shape)).argmax(axis=1)
        return random.normal(self.centres[drawn], self.spreads)


def _nearest(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """So that a column of ratings stays one."""
    return known[np.searchsorted((known[1:] + known[:-1]) / 2, values)]
