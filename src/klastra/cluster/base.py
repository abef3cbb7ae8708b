"""What all estimators share of scikit-learn's contract."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from numbers import Integral
from typing import Any

from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError

from klastra.compute.inputs import is_dask, require
from klastra.compute.progress import listening, print_progress
from klastra.compute.threads import thread_limit


class Estimator(BaseEstimator):
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __getstate__(self) -> dict[str, Any]:
        """A lazy attribute would take the data along, or a cluster's futures."""
        return {name: one for name, one in super().__getstate__().items() if not is_dask(one)}

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            )

    def _check_parameters(self) -> None:
        raise NotImplementedError

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters and apply `n_jobs` and `verbose`. A failed fit changes nothing."""
        self._check_parameters()
        is_valid = self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0)
        require(is_valid, "n_jobs", self.n_jobs, "None or an integer other than 0")
        before = vars(self).copy()
        try:
            with (
                thread_limit(self.n_jobs),
                listening(print_progress) if getattr(self, "verbose", 0) else nullcontext(),
            ):
                yield
        except BaseException:
            self.__dict__ = before
            raise


class Clusterer(ClusterMixin, Estimator):
    """One that scikit-learn counts as a clusterer; to it a mixture is a density estimator."""


class CentreClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """One that transforms rows into their distances from some centres."""

    _CENTRES: str
    """The attribute that holds them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._CENTRES)

    @property
    def _n_features_out(self) -> int:
        return len(getattr(self, self._CENTRES))


def require_enough_rows(rows: int, n_clusters: int) -> None:
    if rows < n_clusters:
        raise ValueError(
            f"n_samples={rows} should be >= n_clusters={n_clusters}: "
            "there cannot be more clusters than rows."
        )
