"""Settings that count rows are meant for all rows, and are scaled to a sample of them."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from klastra.analysis.method import Method
from klastra.tables.budget import in_words

_COUNTS = ("min_samples", "min_cluster_size", "max_cluster_size")
_LEAST_COUNT = 5  # Among fewer rows, chance decides.
_REACHES = {"dbscan": "eps", "hdbscan": "cluster_selection_epsilon", "single": "distance_threshold"}


@dataclass(frozen=True)
class Thinned:
    asked: Method
    share: float
    """Of all rows, in the sample."""
    need: float
    """The memory that all rows would take."""

    @property
    def counts(self) -> dict[str, Any]:
        settings = self.asked.settings
        return {name: settings[name] for name in _COUNTS if isinstance(settings.get(name), Real)}

    def method(self) -> Method:
        """As it is to be applied to the sample."""
        settings = dict(self.asked.settings)
        for name, count in self.counts.items():
            settings[name] = round(count * self.share)
            if settings[name] < _LEAST_COUNT:
                raise ValueError(
                    f"--set {name}={count} is too few rows to show in a sample of one row in "
                    f"{1 / self.share:,.1f}: set {round(_LEAST_COUNT / self.share)} or more, leave "
                    f"it out, or fit all rows with --memory {_ample(self.need)}"
                )
        if self._is_ward_cut:  # Ward's distance grows with the root of the clusters' sizes.
            settings["distance_threshold"] *= self.share**0.5
        return replace(self.asked, settings=settings)

    def for_all_rows(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Those of the fit, as they would be set to get it again."""
        counts = {name: parameters[name] for name in _COUNTS if parameters.get(name)}
        scaled = {name: round(count / self.share) for name, count in counts.items()}
        asked = {name: self.asked.settings[name] for name in self._scaled_names}
        return parameters | ({} if self.asked.name == "auto" else scaled | asked)

    def notes(self, parameters: dict[str, Any]) -> list[str]:
        """`parameters` are those for all rows."""
        notes, reach = [], _REACHES.get(self.asked.name, "")
        if self._scaled_names:
            notes.append(f"Scaled to the size of the sample: {', '.join(self._scaled_names)}.")
        if not isinstance(self.asked.settings.get(reach), Real) or "min_samples" in self.counts:
            return notes
        note = f"{reach} was applied to the sample, whose rows lie farther apart than all rows do"
        if count := parameters.get("min_samples"):
            note += f", so that min_samples amounts to {count:,}"
        return [*notes, f"{note}. To fit all rows, pass --memory {_ample(self.need)}."]

    @property
    def _is_ward_cut(self) -> bool:
        return self.asked.name == "ward" and bool(self.asked.settings.get("distance_threshold"))

    @property
    def _scaled_names(self) -> list[str]:
        return [*self.counts, *["distance_threshold"] * self._is_ward_cut]


def _ample(need: float) -> str:
    return in_words(1.1 * need).replace(" ", "")
